//! Contexts and their devices. Each context has a creation in the log before its first use.

use std::os::unix::ffi::OsStrExt;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::allocations::allocations;
use super::driver::{self, Query};
use super::incoming::{Incoming, Open, Shown};
use super::table::{Api, Arg, Call, cu};
use super::{kernels, streams, timing};
use crate::os::containers::{Map, PerProcess};
use crate::wire::cuda::{self, FIRST_DEVICE, kind, query};

static STATE: PerProcess<Mutex<State>> = PerProcess::new();
/// One of the known contexts, which spares most programs the lock.
static LATEST: AtomicU64 = AtomicU64::new(0);

#[derive(Default)]
struct State {
    known: Map<()>,
    /// The primary context, by the device's ordinal.
    primaries: Map<u64>,
    described: Map<()>,
}

/// The call with all arguments that its row shares with the C function.
#[inline]
pub fn call(incoming: &Incoming) -> Call {
    let mut call = Call::new(incoming.target.function.api);
    for (&arg, value) in call.signature.args.iter().zip(call.values_mut()) {
        *value = match (arg, incoming.get(arg)) {
            (Arg::Context, 0) => current(incoming),
            (Arg::Device, ordinal) => FIRST_DEVICE + ordinal,
            (Arg::Created | Arg::Options, _) => 0,
            (_, value) => value,
        };
    }
    call
}

#[inline]
pub fn current(incoming: &Incoming) -> u64 {
    let context = driver::current_context();
    if context != 0 && context != LATEST.load(Acquire) {
        adopt(incoming, context);
    }
    context
}

/// Logs a creation for the current context, if it has had none.
#[cold]
fn adopt(incoming: &Incoming, context: u64) {
    if !STATE.lock().known.contains_key(&context) {
        // A context stays current after it has been destroyed.
        let Some(ordinal) = driver::current_device() else { return };
        timing::start(incoming.thread);
        describe_device(incoming, ordinal);
        let mut state = STATE.lock();
        if state.known.insert(context, ()).is_none() {
            let mut creation = Call::new(Api::CuDevicePrimaryCtxRetain);
            creation.set(Arg::Device, FIRST_DEVICE + ordinal);
            incoming.add_line(creation, context);
        }
    }
    LATEST.store(context, Release);
}

fn describe_device(incoming: &Incoming, ordinal: u64) {
    if STATE.lock().described.insert(ordinal, ()).is_some() {
        return;
    }
    let answers = cuda::describe_device(ordinal, |name, arguments| {
        // SAFETY: that function passes what CUDA documents.
        unsafe { Query::named(name).status(arguments) == Some(cu::CUDA_SUCCESS) }
    });
    let writer = &incoming.thread.writer;
    let mut record = writer.record(kind::DEVICE, 0, &[FIRST_DEVICE + ordinal]);
    answers.iter().for_each(|(query, answer)| record.blob(*query, answer));
    record.blob(query::DRIVER, driver::path().as_os_str().as_bytes());
    writer.append(record);
}

/// Each library retains the primary context, and only the first call does any work.
pub fn create(incoming: &Incoming) -> u64 {
    let (ordinal, call) = (incoming.get(Arg::Device), call(incoming));
    let is_primary = call.api == Api::CuDevicePrimaryCtxRetain;
    let exists = is_primary && STATE.lock().primaries.contains_key(&ordinal);
    timing::start(incoming.thread);
    incoming.record(call, if exists { Shown::IfFailed } else { Shown::Always }, |open| {
        describe_device(incoming, ordinal);
        let mut state = STATE.lock();
        state.known.extend((!exists).then_some((open.created, ())));
        state.primaries.extend(is_primary.then_some((ordinal, open.created)));
    })
}

fn end(open: &Open) {
    streams::may_have_waited();
    streams::waited(open);
    allocations().remove_context(open.call.get(Arg::Context));
    kernels::forget_handles();
}

pub fn destroy(incoming: &Incoming) -> u64 {
    let mut call = Call::new(Api::CuCtxDestroy);
    call.set(Arg::Context, incoming.get(Arg::Context));
    streams::before_release(incoming);
    incoming.record(call, Shown::Always, |open| {
        STATE.lock().known.remove(&open.call.subject());
        LATEST.store(0, Release);
        end(open);
    })
}

fn call_on_primary(incoming: &Incoming) -> Call {
    let mut call = Call::new(incoming.target.function.api);
    let primary = STATE.lock().primaries.get(&incoming.get(Arg::Device)).copied();
    call.set(Arg::Context, primary.unwrap_or(0));
    call
}

pub fn reset_primary(incoming: &Incoming) -> u64 {
    streams::before_release(incoming);
    incoming.record(call_on_primary(incoming), Shown::Always, end)
}

/// Only the last release has an effect.
pub fn release_primary(incoming: &Incoming) -> u64 {
    let mut is_last = false;
    let result = incoming.record(call_on_primary(incoming), Shown::Never, |open| {
        is_last = !driver::is_primary_context_active(incoming.get(Arg::Device));
        is_last.then(|| end(open));
    });
    if is_last {
        incoming.add_line(call_on_primary(incoming), 0);
    }
    result
}
