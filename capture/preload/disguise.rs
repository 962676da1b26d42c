//! Turns on profiling and argument information, and keeps the program from seeing either.

use std::collections::HashMap;
use std::sync::Mutex;

use crate::arguments::{self, Call};
use crate::driver::{self, Driver, address_of};
use crate::process::{self, Place, Thread};
use crate::sys::{Map, lock};
use crate::table::{Api, Arg, cl};
use crate::{commands, memory};

const PROFILING: u64 = cl::CL_QUEUE_PROFILING_ENABLE;
/// It goes first, where a dangling `-D` of the program's cannot swallow it.
const ARGUMENT_INFO: &[u8] = b"-cl-kernel-arg-info";
/// How Clang, which drivers compile with, begins a message about the source.
const SOURCE_ERROR: &[u8] = b"error: ";

/// Build options with their terminator. `None` is a null pointer, which some drivers tell apart.
type Options = Option<Vec<u8>>;

/// An entry outlives its object, and is replaced when the address is used again.
#[derive(Default)]
pub struct Disguise {
    /// Queues that profile only for the recorder, with the property list that the program gave.
    queues: Mutex<Map<Vec<u8>>>,
    programs: Mutex<Map<Program>>,
    /// Whether a device offers argument information unasked, under these options.
    generous: Mutex<HashMap<(u64, Options), bool>>,
}

#[derive(Clone, PartialEq)]
enum Program {
    Source,
    /// Built with `ARGUMENT_INFO` before the program's own options.
    Changed(Options),
}

/// What was done to a call. It owns what the new arguments point to.
pub enum Change {
    Profiling {
        _properties: Vec<u64>,
    },
    ArgumentInfo {
        _options: Vec<u8>,
    },
    /// The driver gets a size query, by which it checks the handles; then we answer.
    Answer {
        answer: Result<Vec<u8>, i32>,
        _size: Box<u64>,
    },
    QueueFlags {
        hidden: bool,
    },
}

/// A call as the driver gets it.
pub struct Changed {
    pub values: [u64; driver::MAX_ARGUMENTS],
    pub change: Change,
}

impl Changed {
    /// A failure is tried again unchanged, and the driver's complaints should be heard only once.
    pub fn is_trial(&self) -> bool {
        matches!(self.change, Change::Profiling { .. })
    }
}

#[inline]
pub fn before(thread: &Thread, call: &Call) -> Option<Changed> {
    if call.row.enqueues {
        return None;
    }
    let mut call = call.clone();
    change(thread, &mut call).map(|change| Changed { values: call.values, change })
}

fn change(thread: &Thread, call: &mut Call) -> Option<Change> {
    use Api::*;
    let disguise = &thread.process.disguise;
    let hidden = |queue| lock(&disguise.queues).get(&queue).cloned();
    let (driver, name) = (call.driver, call.get(Arg::ParamName));
    let answer = match call.api() {
        CreateCommandQueue | CreateCommandQueueWithProperties => return enable_profiling(call),
        CreateCommandQueueWithPropertiesKHR => return enable_profiling(call),
        BuildProgram | CompileProgram => return add_argument_info(disguise, call),
        SetCommandQueueProperty => {
            if call.get(Arg::Enabled) == 0 {
                call.set(Arg::QueueFlags, call.get(Arg::QueueFlags) & !PROFILING);
            }
            return Some(Change::QueueFlags { hidden: hidden(call.get(Arg::Queue)).is_some() });
        }
        GetCommandQueueInfo if name == cl::CL_QUEUE_PROPERTIES_ARRAY => {
            let (queue, given) = (call.get(Arg::Queue), hidden(call.get(Arg::Queue))?);
            Ok(properties_of_twin(driver, queue, &given).unwrap_or(given))
        }
        GetEventProfilingInfo if !lock(&disguise.queues).is_empty() => {
            let question = [call.get(Arg::Event), cl::CL_EVENT_COMMAND_QUEUE];
            hidden(driver.value(GetEventInfo, &question)?)?;
            Err(cl::CL_PROFILING_INFO_NOT_AVAILABLE)
        }
        GetProgramBuildInfo if name == cl::CL_PROGRAM_BUILD_OPTIONS => {
            let program = call.get(Arg::Program);
            original_options(disguise, program)?;
            let full =
                driver.bytes(GetProgramBuildInfo, &[program, call.get(Arg::Device), name])?;
            let rest = full.strip_prefix(ARGUMENT_INFO)?;
            Ok(rest.strip_prefix(b" ").unwrap_or(rest).to_vec())
        }
        GetKernelArgInfo if !lock(&disguise.programs).is_empty() => {
            let kernel = call.get(Arg::Kernel);
            let program = driver.value(GetKernelInfo, &[kernel, cl::CL_KERNEL_PROGRAM])?;
            // A bad index gets the driver's own error, which differs between drivers.
            let count: u32 = driver.value(GetKernelInfo, &[kernel, cl::CL_KERNEL_NUM_ARGS])?;
            (call.get(Arg::Index) < count.into()).then_some(())?;
            let options = original_options(disguise, program)?;
            (!is_generous(disguise, driver, program, options)).then_some(())?;
            Err(cl::CL_KERNEL_ARG_INFO_NOT_AVAILABLE)
        }
        _ => return None,
    };
    let mut size = Box::new(0);
    call.set(Arg::ParamSize, 0);
    call.set(Arg::ParamValue, 0);
    call.set(Arg::ParamAddress, 0);
    call.set(Arg::ParamSizeOut, address_of(&mut *size));
    Some(Change::Answer { answer, _size: size })
}

fn enable_profiling(call: &mut Call) -> Option<Change> {
    let mut properties = Vec::new();
    let mut flags = call.get(Arg::QueueFlags);
    if call.has(Arg::Properties) {
        let given = call.get(Arg::Properties);
        if given != 0 {
            properties.extend(driver::words(arguments::properties(given)?));
        }
        if !properties.iter().step_by(2).any(|&key| key == cl::CL_QUEUE_PROPERTIES) {
            properties.extend([cl::CL_QUEUE_PROPERTIES, 0]);
        }
        let pair = properties.chunks_mut(2).find(|pair| pair[0] == cl::CL_QUEUE_PROPERTIES)?;
        flags = pair[1];
        pair[1] |= PROFILING;
        properties.push(0);
    }
    (flags & (PROFILING | cl::CL_QUEUE_ON_DEVICE) == 0).then(|| {
        call.set(Arg::QueueFlags, flags | PROFILING);
        call.set(Arg::Properties, properties.as_ptr() as u64);
        Change::Profiling { _properties: properties }
    })
}

/// What the driver says of a queue with the list that the program gave. NVIDIA's does not simply
/// repeat it.
fn properties_of_twin(driver: &Driver, queue: u64, given: &[u8]) -> Option<Vec<u8>> {
    let ask = |name| driver.value::<u64>(Api::GetCommandQueueInfo, &[queue, name]);
    let list: Vec<u64> = driver::words(given).collect();
    list.first()?;
    let recipe = [ask(cl::CL_QUEUE_CONTEXT)?, ask(cl::CL_QUEUE_DEVICE)?, list.as_ptr() as u64];
    let twin = driver.call(Api::CreateCommandQueueWithProperties, &recipe).filter(|&q| q != 0)?;
    let answer = driver.bytes(Api::GetCommandQueueInfo, &[twin, cl::CL_QUEUE_PROPERTIES_ARRAY]);
    driver.call(Api::ReleaseCommandQueue, &[twin]);
    answer
}

fn add_argument_info(disguise: &Disguise, call: &mut Call) -> Option<Change> {
    let program = call.get(Arg::Program);
    lock(&disguise.programs).get(&program)?;
    let given = match call.get(Arg::Options) {
        0 => None,
        address => Some(memory::text(address)?),
    };
    let text = given.unwrap_or_default();
    let asked = text.windows(ARGUMENT_INFO.len()).any(|part| part == ARGUMENT_INFO);
    let known = |device| call.driver.offers(device, b"1.2");
    // The option can break a build, which can be made again only if it ends within this call.
    let is_repeatable = call.api() == Api::BuildProgram && call.get(Arg::Callback) == 0;
    if asked || !is_repeatable || !call.driver.devices_of(program).into_iter().all(known) {
        lock(&disguise.programs).insert(program, Program::Source);
        return None;
    }
    let options = [ARGUMENT_INFO, if text.is_empty() { b"" } else { b" " }, text, b"\0"].concat();
    let original = given.map(|text| [text, b"\0"].concat());
    lock(&disguise.programs).insert(program, Program::Changed(original));
    call.set(Arg::Options, options.as_ptr() as u64);
    Some(Change::ArgumentInfo { _options: options })
}

fn original_options(disguise: &Disguise, program: u64) -> Option<Options> {
    match lock(&disguise.programs).get(&program)? {
        Program::Changed(options) => Some(options.clone()),
        Program::Source => None,
    }
}

/// Whether the driver would have had argument information without our option. Many do, and only
/// a build tells. It is made once, and only for a program that asks without having the option.
fn is_generous(disguise: &Disguise, driver: &Driver, program: u64, options: Options) -> bool {
    let Some(&device) = driver.devices_of(program).first() else { return false };
    let key = (device, options);
    if let Some(&known) = lock(&disguise.generous).get(&key) {
        return known;
    }
    let created = |api, arguments: &[u64]| driver.call(api, arguments).filter(|&new| new != 0);
    let build = || {
        let context = driver.value(Api::GetProgramInfo, &[program, cl::CL_PROGRAM_CONTEXT])?;
        let mut source = c"__kernel void trace_lint_k(__global int *trace_lint_p) {}".as_ptr();
        let probe = created(Api::CreateProgramWithSource, &[context, 1, address_of(&mut source)])?;
        let options = key.1.as_ref().map_or(0, |options| options.as_ptr() as u64);
        driver.call(Api::BuildProgram, &[probe, 1, address_of(&mut { device }), options]);
        let kernel = created(Api::CreateKernel, &[probe, c"trace_lint_k".as_ptr() as u64]);
        let answer = kernel.and_then(|kernel| {
            let answer = driver.bytes(Api::GetKernelArgInfo, &[kernel, 0, cl::CL_KERNEL_ARG_NAME]);
            driver.call(Api::ReleaseKernel, &[kernel]);
            answer
        });
        driver.call(Api::ReleaseProgram, &[probe]);
        answer
    };
    let generous = build().is_some();
    lock(&disguise.generous).insert(key, generous);
    generous
}

/// Undoes what the program could see of `change`, and returns the call's result.
pub fn finish(thread: &Thread, change: &Change, own: &Call, function: usize, result: u64) -> u64 {
    let disguise = &thread.process.disguise;
    let status = own.status(result);
    match change {
        // The program gets the error that its own arguments deserve, or a queue without times.
        Change::Profiling { .. } if result == 0 => {
            let _back = process::go(Place::Driver);
            // SAFETY: the program's own call.
            let queue = unsafe { driver::invoke(function, &own.values) };
            lock(&disguise.queues).remove(&queue);
            return queue;
        }
        Change::Profiling { .. } => {
            let given = arguments::properties(own.get(Arg::Properties));
            let given = given.map(|pairs| [pairs, &[0; 8]].concat());
            lock(&disguise.queues).insert(result, given.unwrap_or_default());
        }
        Change::ArgumentInfo { .. } if may_be_our_failure(own, status) => {
            lock(&disguise.programs).insert(own.get(Arg::Program), Program::Source);
            let _back = process::go(Place::Driver);
            // SAFETY: the program's own call.
            return unsafe { driver::invoke(function, &own.values) };
        }
        Change::ArgumentInfo { .. } => {}
        Change::Answer { answer: Err(refusal), .. } => {
            // Drivers check handles before availability, and the rest after it.
            let refused = matches!(status, cl::CL_SUCCESS | cl::CL_INVALID_VALUE);
            return if refused { *refusal as u64 } else { result };
        }
        _ if status != cl::CL_SUCCESS => {}
        Change::Answer { answer: Ok(answer), .. } => {
            let target = own.get(Arg::ParamValue) | own.get(Arg::ParamAddress);
            if target != 0 && own.get(Arg::ParamSize) < answer.len() as u64 {
                return cl::CL_INVALID_VALUE as u64;
            }
            // SAFETY: both are outputs of the query, and the first is large enough.
            unsafe {
                memory::write(target, answer);
                memory::write(own.get(Arg::ParamSizeOut), &answer.len().to_ne_bytes());
            }
        }
        Change::QueueFlags { hidden } => {
            if *hidden {
                hide_profiling(own.get(Arg::FlagsOut));
            }
            let mut queues = lock(&disguise.queues);
            match (own.get(Arg::QueueFlags) & PROFILING, own.get(Arg::Enabled)) {
                (0, _) => {}
                (_, 0) => _ = queues.entry(own.get(Arg::Queue)).or_default(),
                _ => _ = queues.remove(&own.get(Arg::Queue)),
            }
        }
    }
    result
}

/// NVIDIA's assembler rejects some programs under `ARGUMENT_INFO`. A fault in the source is not
/// built again, since compilers print their count of errors.
fn may_be_our_failure(build: &Call, status: i32) -> bool {
    let (driver, program) = (build.driver, build.get(Arg::Program));
    let blames_source = |device| {
        let log =
            driver.text(Api::GetProgramBuildInfo, &[program, device, cl::CL_PROGRAM_BUILD_LOG]);
        log.windows(SOURCE_ERROR.len()).any(|part| part == SOURCE_ERROR)
    };
    matches!(status, cl::CL_BUILD_PROGRAM_FAILURE | cl::CL_INVALID_BUILD_OPTIONS)
        && !driver.devices_of(program).into_iter().any(blames_source)
}

fn hide_profiling(output: u64) {
    if let Some(flags) = memory::word(output) {
        // SAFETY: the driver has just written the flags there.
        unsafe { memory::write(output, &(flags & !PROFILING).to_ne_bytes()) };
    }
}

/// Follows a successful call, whether or not it was `changed`.
#[inline]
pub fn after(thread: &Thread, call: &Call, result: u64, changed: bool) {
    use Api::*;
    let disguise = &thread.process.disguise;
    let (name, output) = (call.get(Arg::ParamName), call.get(Arg::ParamValue));
    match call.api() {
        CreateCommandQueue
        | CreateCommandQueueWithProperties
        | CreateCommandQueueWithPropertiesKHR
            if !changed =>
        {
            lock(&disguise.queues).remove(&result);
        }
        CreateProgramWithSource => _ = lock(&disguise.programs).insert(result, Program::Source),
        LinkProgram
        | CreateProgramWithBinary
        | CreateProgramWithBuiltInKernels
        | CreateProgramWithIL
        | CreateProgramWithILKHR => _ = lock(&disguise.programs).remove(&result),
        GetCommandQueueInfo
            if name == cl::CL_QUEUE_PROPERTIES
                && lock(&disguise.queues).contains_key(&call.get(Arg::Queue)) =>
        {
            hide_profiling(output);
        }
        GetEventInfo if name == cl::CL_EVENT_REFERENCE_COUNT => {
            let held = commands::holds(thread, call.get(Arg::Event));
            if let Some(count) = memory::half(output).filter(|_| held) {
                // SAFETY: the driver has just written the count there.
                unsafe { memory::write(output, &count.saturating_sub(1).to_ne_bytes()) };
            }
        }
        _ => {}
    }
}
