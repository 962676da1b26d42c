//! The probe's benchmark for CUDA. Here profiling is CUPTI's activity recording.
//!
//! It runs in a process that ends with it, so it releases nothing.

use std::ffi::CStr;
use std::path::Path;
use std::time::Duration;

use super::driver::{Driver, Function};
use crate::probe::Measurements;
use crate::probe::measure::{ROUND_TRIPS, RUN, TRANSFER, WORK_GROUPS, medians, per_second, timed};

/// In the oldest form that CUDA 12 and 13 both compile.
const EMPTY_KERNEL: &CStr = c".version 6.0\n.target sm_50\n.address_size 64\n\
                              .visible .entry empty(.param .u64 p) { ret; }\n";
const SMALL_WRITE: u64 = 16;

/// `cupti` is the library to use, in place of a search.
pub fn device(driver: &Driver, ordinal: u64, cupti: Option<&Path>) -> Option<Measurements> {
    let (bench, mut measured) = (Bench::new(driver, ordinal)?, Measurements::default());
    bench.transfers().into_iter().for_each(|times| measured.set_bandwidths(times));
    let [enqueue, command, round_trip] = bench.launches()?;
    let [_, write, blocking_write] = bench.small_writes()?;
    let [many] = medians(|| Some([timed(|| bench.launch(WORK_GROUPS).and(bench.wait()))?]))?;
    measured = Measurements {
        enqueue_ns: Some(enqueue),
        command_ns: Some(command),
        round_trip_ns: Some(round_trip),
        small_write_ns: Some(write),
        blocking_write_ns: Some(blocking_write),
        work_group_rate: per_second(WORK_GROUPS, many.saturating_sub(round_trip)),
        ..measured
    };

    // SAFETY: the answer is an `int`.
    let version = unsafe { driver.ask(c"cuDriverGetVersion", &[]) }?;
    let Some(durations) = trace_lint_preload::start_cupti(cupti, version) else {
        return Some(measured);
    };
    let added = |with: u64, without| Some(with.saturating_sub(without));
    let ([launch, _, launch_and_wait], [_, run, blocking]) =
        (bench.launches()?, bench.small_writes()?);
    let empty_kernel = medians(|| {
        bench.launch(1).and(bench.wait())?;
        Some([Duration::from_nanos(*durations().last()?)])
    });
    Some(Measurements {
        profiling_enqueue_ns: added(launch, enqueue),
        profiling_round_trip_ns: added(launch_and_wait, round_trip),
        profiling_write_ns: added(run, write),
        profiling_blocking_write_ns: added(blocking, blocking_write),
        empty_kernel_ns: empty_kernel.map(|[time]| time),
        ..measured
    })
}

/// All commands go to the legacy default stream, as most programs' do.
struct Bench {
    launch: Function,
    copy: Function,
    copy_async: Function,
    synchronize: Function,
    kernel: u64,
    /// Each has [`TRANSFER`] bytes.
    buffers: [u64; 2],
    pinned: u64,
    pageable: Vec<u8>,
}

impl Bench {
    fn new(driver: &Driver, ordinal: u64) -> Option<Self> {
        // SAFETY: each call gets C strings, sizes, and handles that the driver has just returned.
        unsafe {
            driver.call(
                c"cuCtxSetCurrent",
                &[driver.ask(c"cuDevicePrimaryCtxRetain", &[ordinal])?],
            )?;
            let module = driver.ask(c"cuModuleLoadData", &[EMPTY_KERNEL.as_ptr() as u64])?;
            let allocate = |name| driver.ask(name, &[TRANSFER as u64]);
            Some(Self {
                launch: driver.function(c"cuLaunchKernel")?,
                copy: driver.function(c"cuMemcpy")?,
                copy_async: driver.function(c"cuMemcpyAsync")?,
                synchronize: driver.function(c"cuStreamSynchronize")?,
                kernel: driver.ask(c"cuModuleGetFunction", &[module, c"empty".as_ptr() as u64])?,
                buffers: [allocate(c"cuMemAlloc_v2")?, allocate(c"cuMemAlloc_v2")?],
                pinned: allocate(c"cuMemAllocHost_v2")?,
                pageable: vec![1; TRANSFER],
            })
        }
    }

    fn wait(&self) -> Option<()> {
        // SAFETY: 0 is the default stream.
        unsafe { self.synchronize.call(&[0]) }
    }

    fn launch(&self, blocks: usize) -> Option<()> {
        let parameters = [self.buffers.as_ptr()];
        let arguments =
            [self.kernel, blocks as u64, 1, 1, 1, 1, 1, 0, 0, parameters.as_ptr() as u64];
        // SAFETY: the kernel has one parameter, of 8 bytes.
        unsafe { self.launch.call(&arguments) }
    }

    fn transfers(&self) -> Option<[u64; 4]> {
        let ([buffer, other], pageable) = (self.buffers, self.pageable.as_ptr() as u64);
        // SAFETY: all of this memory has that size, and is the bench's.
        let copy = |to, from| unsafe { self.copy.call(&[to, from, TRANSFER as u64]) };
        let time = |to, from| timed(|| copy(to, from).and(self.wait()));
        medians(|| {
            let pinned = [time(buffer, self.pinned)?, time(self.pinned, buffer)?];
            Some([pinned[0], pinned[1], time(buffer, pageable)?, time(other, buffer)?])
        })
    }

    fn launches(&self) -> Option<[u64; 3]> {
        self.costs(|| self.launch(1), || self.launch(1).and(self.wait()))
    }

    /// Only a copy from pinned memory blocks until it is complete.
    fn small_writes(&self) -> Option<[u64; 3]> {
        // SAFETY: as for `transfers`. The last argument of the asynchronous one is the stream.
        let write =
            |copy: Function| unsafe { copy.call(&[self.buffers[0], self.pinned, SMALL_WRITE, 0]) };
        self.costs(|| write(self.copy_async), || write(self.copy))
    }

    /// Per command: the enqueue alone, its share of a long run, and the command with a wait.
    fn costs(
        &self,
        enqueue: impl Fn() -> Option<()>,
        block: impl Fn() -> Option<()>,
    ) -> Option<[u64; 3]> {
        medians(|| {
            let enqueues = timed(|| (0..RUN).try_for_each(|_| enqueue()))?;
            let run = enqueues + timed(|| self.wait())?;
            let trips = timed(|| (0..ROUND_TRIPS).try_for_each(|_| block()))?;
            Some([enqueues / RUN, run / RUN, trips / ROUND_TRIPS])
        })
    }
}
