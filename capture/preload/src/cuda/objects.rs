//! Creations and releases. The trace has both for an object, or neither.

use std::sync::Mutex;

use super::functions::Kind;
use super::incoming::{Incoming, Open, Shown};
use super::table::{Api, Arg};
use super::{capture, contexts, graphs, kernels, streams, watches};
use crate::data;
use crate::os::containers::{Map, PerProcess};
use crate::os::memory;
use crate::wire::{outcome, tag};

/// `CU_EVENT_INTERPROCESS`.
const INTERPROCESS: u64 = 4;

/// The live objects whose creation was left out, since it was the runtime's or a library's own.
static HIDDEN: PerProcess<Mutex<Map<()>>> = PerProcess::new();

/// Follows a successful creation.
pub fn created(open: &Open) {
    match open.shown {
        Shown::Always => HIDDEN.lock().remove(&open.created),
        _ => HIDDEN.lock().insert(open.created, ()),
    };
}

/// Comes before a release. What a library creates on first use and ends with its handle is shown,
/// since it would otherwise look leaked.
pub fn release_shown(incoming: &Incoming, handle: u64) -> Shown {
    match handle {
        0 => incoming.shown(),
        _ if HIDDEN.lock().remove(&handle).is_some() => Shown::Never,
        _ => Shown::Always,
    }
}

pub fn create(incoming: &Incoming) -> u64 {
    let (kind, mut call) = (incoming.target.function.kind, contexts::call(incoming));
    if kind == Kind::OpenEvent {
        call.set(Arg::CudaFlags, INTERPROCESS);
    }
    let mut open = incoming.begin(call, incoming.shown());
    open.forward();
    // A library can be the first to need a context.
    if open.call.get(Arg::Context) == 0 {
        open.amend(Arg::Context, contexts::current(incoming));
    }
    let is_plan = open.succeeded() && incoming.has(Arg::Number);
    let outcome = open.log_result(is_plan.then_some((tag::OUTCOME, outcome::WORDS)));
    is_plan.then(|| outcome.set(outcome::HASH, hash_plan(incoming)));
    open.succeeded().then(|| created(&open));
    if open.call.api == Api::CuStreamCreate {
        watches::note_stream(open.created, open.call.get(Arg::CudaFlags));
    }
    open.finish()
}

/// Equal for two plans of cuFFT's that can stand in for each other.
fn hash_plan(incoming: &Incoming) -> u64 {
    let function = incoming.target.function;
    let mut bytes = function.symbol.as_bytes().to_vec();
    for (arg, value) in function.signature.args.iter().zip(incoming.values) {
        match arg {
            Arg::Number | Arg::Count => bytes.extend((value as u32).to_ne_bytes()),
            Arg::Numbers => {
                bytes.extend(memory::bytes(value, 4 * incoming.get(Arg::Count)).unwrap_or(b"null"));
            }
            _ => {}
        }
    }
    data::hash(&bytes)
}

/// What the recorder knows of the handle goes first, since another thread can get it at once.
pub fn release(incoming: &Incoming) -> u64 {
    let call = contexts::call(incoming);
    let handle = call.subject();
    match call.api {
        Api::CuStreamDestroy => watches::note_stream(handle, 0),
        Api::CuEventDestroy => {
            capture::forget_event(handle);
            streams::forget_event(handle);
        }
        Api::CuGraphExecDestroy => graphs::forget(handle),
        Api::CuModuleUnload | Api::CuLibraryUnload => {
            kernels::forget_handles();
            streams::before_release(incoming);
        }
        _ => streams::before_release(incoming),
    }
    incoming.record(call, release_shown(incoming, handle), |_| {})
}
