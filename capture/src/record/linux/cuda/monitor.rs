//! Asks NVML, while the program runs, whether its GPUs are throttled or shared. It changes nothing.

use std::ffi::CStr;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use libloading::Library;
use trace_lint_preload::wire::cuda::PROCESSES;

use crate::probe::{Conditions, Device};
use crate::record::linux::control::Control;
use crate::record::linux::{Plan, clock};

const PERIOD: Duration = Duration::from_millis(200);
/// Bits of `nvmlClocksEventReasons`: idle, and then the caps on power and the slowdowns for heat.
const IDLE: u64 = 0x1;
const THROTTLED: u64 = 0x4 | 0x8 | 0x20 | 0x40 | 0x80;
const CLOCK_SM: u64 = 1;
const INSUFFICIENT_SIZE: i32 = 7;

/// What was seen of one GPU.
#[derive(Default)]
pub struct Gpu {
    handle: u64,
    uuid: String,
    /// The samples in which it was not idle.
    busy: u64,
    throttled: u64,
    conditions: Conditions,
}

impl Gpu {
    /// Adds to a CUDA device what was seen of it.
    pub fn describe(all: &[Self], device: &mut Device) {
        let own = all.iter().find(|gpu| gpu.uuid.strip_prefix("GPU-") == device.uuid.as_deref());
        device.conditions = own.filter(|_| device.is_cuda()).map(|gpu| Conditions {
            throttled_percent: (gpu.throttled * 100).checked_div(gpu.busy).unwrap_or(0),
            ..gpu.conditions.clone()
        });
    }
}

/// It stays loaded, since it may have started threads.
struct Nvml(&'static Library);

impl Nvml {
    fn load() -> Option<Self> {
        // SAFETY: NVML is made to be opened by any program, and its first call has no arguments.
        unsafe {
            let nvml = Self(Box::leak(Box::new(Library::new("libnvidia-ml.so.1").ok()?)));
            (nvml.call(c"nvmlInit_v2", [0; 3])? == 0).then_some(nvml)
        }
    }

    /// # Safety
    /// The arguments must be as NVML documents them. Surplus ones are harmless.
    unsafe fn call(&self, name: &CStr, [a, b, c]: [u64; 3]) -> Option<i32> {
        type Function = unsafe extern "C" fn(u64, u64, u64) -> i32;
        // SAFETY: the caller's promise.
        unsafe { self.0.get::<Function>(name.to_bytes_with_nul()).ok().map(|it| it(a, b, c)) }
    }

    /// `arguments` puts the address for an answer of up to 64 bits among the others.
    ///
    /// # Safety
    /// As for [`Self::call`].
    unsafe fn ask(&self, name: &CStr, arguments: impl FnOnce(u64) -> [u64; 3]) -> Option<u64> {
        let mut answer = 0u64;
        // SAFETY: the caller's promise.
        let status = unsafe { self.call(name, arguments(&raw mut answer as u64)) }?;
        // A list that has no room gives its length.
        matches!(status, 0 | INSUFFICIENT_SIZE).then_some(answer)
    }

    fn gpus(&self) -> Vec<Gpu> {
        // SAFETY: the index is below the count, and the text has the stated room.
        unsafe {
            let gpu = |index| {
                let handle = self.ask(c"nvmlDeviceGetHandleByIndex_v2", |out| [index, out, 0])?;
                let mut text = [0u8; 96];
                self.call(
                    c"nvmlDeviceGetUUID",
                    [handle, text.as_mut_ptr() as u64, text.len() as u64],
                );
                let uuid = CStr::from_bytes_until_nul(&text).ok()?.to_string_lossy().into_owned();
                Some(Gpu { handle, uuid, ..Gpu::default() })
            };
            let count = self.ask(c"nvmlDeviceGetCount_v2", |out| [out, 0, 0]).unwrap_or(0);
            (0..count).filter_map(gpu).collect()
        }
    }

    /// Process ids differ in a container, so processes are only counted.
    fn sample(&self, gpu: &mut Gpu, own_processes: impl Fn() -> u64) {
        let Gpu { handle, busy, throttled, conditions, .. } = gpu;
        // SAFETY: the handle is NVML's, and the list of processes has no room.
        let (reasons, clock, processes) = unsafe {
            let ask = |name| self.ask(name, |out| [*handle, out, 0]);
            (
                ask(c"nvmlDeviceGetCurrentClocksEventReasons")
                    .or_else(|| ask(c"nvmlDeviceGetCurrentClocksThrottleReasons")),
                self.ask(c"nvmlDeviceGetClockInfo", |out| [*handle, CLOCK_SM, out]),
                ask(c"nvmlDeviceGetComputeRunningProcesses_v3"),
            )
        };
        let others = processes.unwrap_or(0).saturating_sub(own_processes());
        conditions.other_processes = conditions.other_processes.max(others);
        if let Some(reasons) = reasons.filter(|reasons| reasons & IDLE == 0) {
            *busy += 1;
            *throttled += u64::from(reasons & THROTTLED != 0);
            conditions.lowest_clock_mhz =
                conditions.lowest_clock_mhz.into_iter().chain(clock).min();
            conditions.highest_clock_mhz = conditions.highest_clock_mhz.max(clock);
        }
    }
}

pub struct Monitor {
    /// Dropping it ends the thread.
    stop: Sender<()>,
    thread: Option<JoinHandle<Option<Vec<Gpu>>>>,
}

impl Monitor {
    /// NVML is loaded only once a process of the command has made a context.
    pub fn start(plan: &Plan) -> Self {
        let (stop, stopped) = mpsc::channel();
        let (control, start) = (Control::open(&plan.directory), plan.window()[0].unwrap_or(0));
        let watch = move || {
            let control = control.ok()?;
            let sleep = |time| stopped.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
            while control.get(PROCESSES) == 0 || clock::now() < start {
                sleep(PERIOD / 4).then_some(())?;
            }
            let nvml = Nvml::load()?;
            let mut gpus = nvml.gpus();
            loop {
                gpus.iter_mut().for_each(|gpu| nvml.sample(gpu, || control.get(PROCESSES)));
                if !sleep(PERIOD) {
                    // SAFETY: it has no arguments.
                    unsafe { nvml.call(c"nvmlShutdown", [0; 3]) };
                    return Some(gpus);
                }
            }
        };
        Self { stop, thread: thread::Builder::new().spawn(watch).ok() }
    }

    pub fn finish(self) -> Vec<Gpu> {
        drop(self.stop);
        self.thread.and_then(|thread| thread.join().ok()?).unwrap_or_default()
    }
}
