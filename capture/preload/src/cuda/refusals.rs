//! Logs the launches that the runtime refuses by itself.
//!
//! Before CUDA 13 the runtime checks a launch's sizes, so that a bad one never reaches the driver.
//! Only CUPTI's callback shows it. No function of the driver's may be called from there.

use super::bindings::Target;
use super::incoming::Incoming;
use super::kernels::{self, Launch};
use super::table::{Api, Arg, Call};
use crate::call::Arrival;
use crate::cupti::{self, Refusal};
use crate::os::arch::{self, SavedRegisters};
use crate::os::memory;

/// CUPTI's callback. It is an entry point, so that the program's stack can be walked from it.
// SAFETY: CUPTI calls it as a C function of integer arguments.
#[unsafe(naked)]
pub unsafe extern "C" fn callback() {
    arch::entry_point!(enter)
}

unsafe extern "C" fn enter(saved: *const SavedRegisters) {
    // SAFETY: the entry point passes what it has pushed, which are the callback's arguments.
    unsafe {
        let [_, domain, id, data, ..] = (*saved).arguments;
        if let Some(refusal) = cupti::on_call(domain as u32, id as u32, data) {
            log(&Arrival::new(saved), &refusal);
        }
    }
}

#[cold]
fn log(arrival: &Arrival, refusal: &Refusal) {
    let Some(thread) = arrival.thread() else { return };
    let target = Target::of_runtime(b"cuLaunchKernel", refusal.is_per_thread);
    let incoming = Incoming::new(arrival, thread, target, Default::default());
    // The host's function, the grid and the block, the parameters, shared bytes, the stream.
    let word = |index: u64| memory::word(refusal.arguments + 8 * index).unwrap_or(0);
    let mut sizes = Launch::sizes_at(refusal.arguments + 8);
    sizes[6] = word(5) as u32;

    let mut call = Call::new(Api::CuLaunchKernel);
    let symbol = memory::text(refusal.symbol).unwrap_or_default();
    call.set(Arg::Context, refusal.context);
    call.set(Arg::Stream, incoming.stream(word(6)));
    call.set(Arg::Kernel, kernels::id(thread, word(0), symbol, None, None));
    kernels::set_sizes(&mut call, sizes);
    incoming.add_failure(call, refusal.status.into());
}
