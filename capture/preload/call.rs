//! The path of one call: log it, forward it, log how it ended.

use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;

use crate::arch::{ARGUMENT_REGISTERS, Frame};
use crate::arguments::{Call, Spare};
use crate::cfi::Registers;
use crate::driver::{self, MAX_ARGUMENTS};
use crate::link::{self, Target};
use crate::log::Words;
use crate::process::{self, Place, Thread};
use crate::table::{self, Api, Arg, CALLS, ROWS, Row, cl};
use crate::wire::{enter, header, kind, leave, outcome, tag};
use crate::{callbacks, commands, describe, disguise, memory, sys, transfers, unwind};

/// Where every stub arrives. `number` is a row of the table, or beyond them a binding.
pub unsafe extern "C-unwind" fn enter(frame: *const Frame, number: u32) -> u64 {
    let errno = sys::errno();
    let from = process::place();
    let back = process::go(Place::Recorder);
    process::start_clock();
    let entered = sys::ticks();
    // SAFETY: the entry point passes the frame that it pushed.
    let (Frame { registers, frame_pointer, return_address }, stack) =
        unsafe { (&*frame, frame.add(1).cast::<u64>()) };

    let mut name = c"";
    let (row, function, driver) = match ROWS.get(number as usize) {
        Some(row) => {
            let driver = link::driver_of_caller(*return_address);
            (row, driver.function(row.api), driver)
        }
        None => {
            let binding = link::binding(number as usize - CALLS);
            let row = match &binding.target {
                Target::Call(row) => row,
                Target::Unknown(own) => {
                    name = own;
                    &table::UNKNOWN
                }
                Target::NativeKernel => {
                    drop(back);
                    return callbacks::run_native_kernel(binding.function, registers[0]);
                }
            };
            (row, binding.function, binding.driver)
        }
    };
    if function == 0 {
        // The loader is too old for this call. Alone, the program would not even have linked.
        return if row.returns_status { cl::CL_INVALID_OPERATION as u64 } else { 0 };
    }

    let mut call = Call { row, driver, values: [0; MAX_ARGUMENTS] };
    let count = if row.api == Api::Unknown { MAX_ARGUMENTS } else { row.shapes.len() };
    call.values[..ARGUMENT_REGISTERS].copy_from_slice(registers);
    for position in ARGUMENT_REGISTERS..count {
        let address = stack.wrapping_add(position - ARGUMENT_REGISTERS) as u64;
        call.values[position] = memory::word(address).unwrap_or(0);
    }
    let adds_command = call.has(Arg::SyncPoints);
    if !adds_command {
        call.clear_unused_bits();
    }

    let thread = if from == Place::Program { Thread::current() } else { None };
    match thread.filter(|thread| !is_from_loader(thread, &call, *return_address)) {
        Some(thread) => {
            let (address, frame) = (*return_address, *frame_pointer);
            let caller = Registers { address, stack: stack as u64, frame, frame_source: 0 };
            let arrival = Arrival { call: &call, name, function, caller, entered, errno };
            match row.api {
                // Most calls of a hot loop are these, and they need nothing added or hidden.
                Api::SetKernelArg | Api::ReleaseEvent | Api::Flush => {
                    record_plain(thread, &arrival)
                }
                _ if adds_command => record_added_command(thread, &arrival),
                _ => record(thread, &arrival),
            }
        }
        None => {
            let _back = process::go(if from == Place::Program { Place::Driver } else { from });
            sys::set_errno(errno);
            // SAFETY: the call as it was made.
            unsafe { driver::invoke(function, &call.values) }
        }
    }
}

/// A loader that is linked into the program statically shows only by opening a driver. Its few
/// calls that we see would pass for the program's whole trace.
#[inline]
fn is_from_loader(thread: &Thread, call: &Call, caller: u64) -> bool {
    if call.api() == Api::GetExtensionFunctionAddress
        && memory::text(call.get(Arg::Name)) == Some(b"clIcdGetPlatformIDsKHR")
    {
        call.driver.behind_loader.store(true, Relaxed);
        // A shared loader may start up outside any call, and its calls are seen all the same.
        if !link::is_in_shared_loader(caller) {
            thread.process.spool.header.set(header::HIDDEN_LOADER, 1);
        }
    }
    call.driver.behind_loader.load(Relaxed)
}

struct Arrival<'a> {
    call: &'a Call,
    /// Of a call that has no row.
    name: &'static CStr,
    function: usize,
    caller: Registers,
    entered: u64,
    errno: i32,
}

impl Arrival<'_> {
    #[inline(always)]
    fn log(&self, thread: &Thread) -> Words {
        let recording = thread.process.spool.is_open();
        let stack = if recording { unwind::stack_id(thread, self.caller) } else { 0 };
        let api = self.call.api();
        let fields: [u64; enter::ARGUMENTS - 1] = [self.entered, 0, stack];
        let mut record = thread.record(kind::ENTER, api.on_wire(), &fields);
        record.words.extend_from_slice(&self.call.values[..self.call.row.shapes.len()]);
        self.call.log_inputs(&mut record);
        if api == Api::Unknown {
            record.blob(tag::NAME, self.name.to_bytes());
        }
        thread.append(record)
    }

    /// Returns the result, the time of the end, and `errno`.
    #[inline(always)]
    fn forward(&self, entry: Words, values: &[u64; MAX_ARGUMENTS], to: Place) -> (u64, u64, i32) {
        let _back = process::go(to);
        sys::set_errno(self.errno);
        let start = sys::ticks();
        entry.set(enter::START, start);
        entry.set(enter::OWN, start.saturating_sub(self.entered));
        // SAFETY: the program's call, in which only live variables of ours were substituted.
        let result = unsafe { driver::invoke(self.function, values) };
        (result, sys::ticks().max(start), sys::errno())
    }
}

#[inline]
fn record_plain(thread: &Thread, arrival: &Arrival) -> u64 {
    let call = arrival.call;
    if call.api() == Api::ReleaseEvent {
        commands::release_event(thread, call.get(Arg::Event));
    }
    let entry = arrival.log(thread);
    let (result, end, errno) = arrival.forward(entry, &call.values, Place::Driver);
    let exit =
        thread.append(thread.record(kind::LEAVE, call.api().on_wire(), &[end, 0, result, 0]));
    // Unless the spool had to grow, reading the clock would take longer than what it measures.
    if !entry.is_followed_by(exit) {
        exit.set(leave::OWN, sys::ticks().saturating_sub(end));
    }
    sys::set_errno(errno);
    result
}

/// The driver gets the arguments as they came, whatever the recorder makes of them.
fn record_added_command(thread: &Thread, arrival: &Arrival) -> u64 {
    let given = arrival.call;
    let call = thread.process.command_buffers.normalize(given);
    let call = call.unwrap_or(Call { row: &table::UNKNOWN, ..given.clone() });
    transfers::before(thread, &call, given.row.name);
    let entry = Arrival { call: &call, name: given.row.name, ..*arrival }.log(thread);
    let (result, end, errno) = arrival.forward(entry, &given.values, Place::Driver);
    let mut record = thread.record(kind::LEAVE, call.api().on_wire(), &[end, 0, result, 0]);
    call.log_outputs(&mut record, result as i32 == cl::CL_SUCCESS);
    thread.append(record);
    sys::set_errno(errno);
    result
}

/// After the recording has stopped, this still runs, since the disguises must hold.
#[inline(never)]
fn record(thread: &Thread, arrival: &Arrival) -> u64 {
    let &Arrival { call: given, name, function, .. } = arrival;
    let (api, row) = (given.api(), given.row);
    // This may run callbacks, whose calls must come before this one in the log.
    commands::before(thread, given);
    let entry = arrival.log(thread);

    let (mut call, mut spare) = (given.clone(), Spare::default());
    call.lend(&mut spare);
    commands::lend_event(&mut call, &mut spare);
    callbacks::wrap(&mut call);
    let mut transfer = transfers::before(thread, &call, name);
    let change = disguise::before(thread, &call);

    let values = change.as_ref().map_or(&call.values, |changed| &changed.values);
    let trial = change.as_ref().is_some_and(disguise::Changed::is_trial);
    let (mut result, end, errno) =
        arrival.forward(entry, values, if trial { Place::Recorder } else { Place::Driver });

    if let Some(changed) = &change {
        result = disguise::finish(thread, &changed.change, &call, function, result);
    }
    let status = call.status(result);
    let succeeded = status == cl::CL_SUCCESS;
    if succeeded {
        disguise::after(thread, &call, result, change.is_some());
        transfers::note_allocation(thread, &call, result);
        if api == Api::CreateCommandBufferKHR {
            thread.process.command_buffers.add(&call, result);
        }
    }

    let mut record = thread.record(kind::LEAVE, api.on_wire(), &[end, 0, result, 0]);
    call.log_outputs(&mut record, succeeded);
    let has_outcome = succeeded && (row.enqueues || transfers::creates_from_bytes(&call));
    let outcome = has_outcome.then(|| record.word_blob(tag::OUTCOME, &[0; outcome::WORDS]));
    if !entry.is_empty() {
        describe::results(thread, &call, result, status, &mut record);
    }
    let mut exit = thread.append(record);
    let outcome = outcome.map_or(Words::default(), |index| exit.from(index));
    if api == Api::GetEventInfo {
        exit = collapse(thread, Poll { entry, exit });
    }

    // The call is in the log by now, whatever happens during the slow parts.
    let writer = transfers::enqueued(thread, transfer.as_mut(), &call, result, outcome);
    commands::after(thread, given, &call, Ended { result, succeeded, outcome, writer });
    if succeeded {
        transfers::after(thread, transfer, &call, result, outcome);
    }
    if matches!(api, Api::GetExtensionFunctionAddress | Api::GetExtensionFunctionAddressForPlatform)
    {
        result = wrap_extension(&call, result);
    }
    exit.set(leave::OWN, sys::ticks().saturating_sub(end));
    sys::set_errno(errno);
    result
}

pub struct Ended {
    pub result: u64,
    pub succeeded: bool,
    pub outcome: Words,
    /// The command's entry among those that write host memory.
    pub writer: Option<u64>,
}

fn wrap_extension(call: &Call, function: u64) -> u64 {
    let name = memory::text(call.get(Arg::Name)).and_then(|name| std::ffi::CString::new(name).ok());
    let Some(name) = name else { return function };
    let target = Row::named(&name).map_or_else(|| Target::Unknown(name), Target::Call);
    link::bind(target, function as usize, call.driver) as u64
}

/// The records of a `clGetEventInfo`.
#[derive(Clone, Copy)]
pub struct Poll {
    entry: Words,
    exit: Words,
}

/// Counts a poll in the one before it if nothing differs: a spinning thread would fill the disk.
fn collapse(thread: &Thread, poll: Poll) -> Words {
    let repeats = |last: &Poll| {
        !poll.exit.is_empty()
            && last.exit.is_followed_by(poll.entry)
            && poll.entry.is_followed_by(poll.exit)
            && last.entry.equals(poll.entry, enter::STACK)
            && last.exit.get(leave::RESULT) as i32 == poll.exit.get(leave::RESULT) as i32
            && last.exit.equals(poll.exit, leave::BLOBS)
    };
    let Some(last) = thread.last_poll.get().filter(repeats) else {
        thread.last_poll.set(Some(poll));
        return poll.exit;
    };
    last.exit.set(leave::END, poll.exit.get(leave::END));
    last.exit.set(leave::REPEATS, last.exit.get(leave::REPEATS) + 1);
    thread.stream.borrow_mut().retract(poll.entry, poll.exit);
    last.exit
}
