//! Holds an event for each command until it has finished, then takes its device times.
//!
//! An event keeps its queue and context alive. So the recorder lets go of finished ones before the
//! program could notice, and of all before a queue's last release.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, Once};

use crate::arguments::{Call, Spare};
use crate::call::Ended;
use crate::driver::{Driver, address_of};
use crate::log::Words;
use crate::process::{self, Thread};
use crate::sys::{self, Map, lock};
use crate::table::{Api, Arg, cl};
use crate::wire::outcome;
use crate::{memory, transfers};

/// A program that never waits has its queue looked at after this many commands.
const UNWAITED: u32 = 4096;
/// How many unfinished commands of an unordered queue one look passes over.
const PATIENCE: usize = 32;

#[derive(Default)]
pub struct Commands {
    state: Mutex<State>,
    destructor_callbacks: AtomicBool,
}

#[derive(Default)]
struct State {
    queues: Map<Queue>,
    /// The events that the recorder has a reference to.
    held: Map<Held>,
    unset_user_events: Map<()>,
}

struct Held {
    queue: u64,
    /// The program's own references.
    references: u32,
}

struct Queue {
    driver: &'static Driver,
    /// The program's own references.
    references: u32,
    /// Whether commands finish in the order of `pending`: an in-order queue that one thread feeds.
    ordered: bool,
    feeder: Option<u64>,
    /// Whether a command may be waiting for a user event.
    gated: bool,
    pending: VecDeque<Pending>,
    since_look: u32,
    /// Whether a thread has taken `pending` out to look at it.
    taken: bool,
}

struct Pending {
    event: u64,
    outcome: Words,
    writer: Option<u64>,
    runs_kernels: bool,
}

impl Queue {
    fn new(driver: &'static Driver, handle: u64) -> Self {
        let question = [handle, cl::CL_QUEUE_PROPERTIES];
        let flags = driver.value::<u64>(Api::GetCommandQueueInfo, &question);
        let ordered = flags.is_some_and(|f| f & cl::CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0);
        let (feeder, pending) = (None, VecDeque::new());
        let (gated, since_look, taken) = (false, 0, false);
        Self { driver, references: 1, ordered, feeder, gated, pending, since_look, taken }
    }
}

fn state(thread: &Thread) -> MutexGuard<'static, State> {
    lock(&thread.process.commands.state)
}

/// Whether the recorder's reference is part of the event's count.
pub fn holds(thread: &Thread, event: u64) -> bool {
    state(thread).held.contains_key(&event)
}

/// Whether the program can still hold this command back, and meanwhile change its data.
pub fn may_be_gated(thread: &Thread, call: &Call) -> bool {
    let state = state(thread);
    let queue = state.queues.get(&call.get(Arg::Queue));
    !state.unset_user_events.is_empty()
        && (call.get(Arg::WaitCount) > 0 || queue.is_none_or(|queue| queue.gated))
}

pub fn may_be_running_kernels(thread: &Thread) -> bool {
    let is_busy = |queue: &Queue| {
        queue.taken || queue.pending.iter().rev().any(|command| command.runs_kernels)
    };
    state(thread).queues.values().any(is_busy)
}

#[inline]
pub fn lend_event(call: &mut Call, spare: &mut Spare) {
    // `clEnqueueMarker` without an event is an error, and must stay one.
    if call.get(Arg::EventOut) == 0 && call.api() != Api::EnqueueMarker {
        call.set(Arg::EventOut, address_of(&mut spare.event));
    }
}

#[inline]
pub fn before(thread: &Thread, call: &Call) {
    let destructors = &thread.process.commands.destructor_callbacks;
    match call.api() {
        Api::ReleaseCommandQueue => release_queue(thread, call.get(Arg::Queue)),
        Api::ReleaseContext => collect_all(thread),
        Api::SetMemObjectDestructorCallback | Api::SetProgramReleaseCallback => {
            destructors.store(true, Relaxed);
        }
        Api::ReleaseMemObject | Api::ReleaseKernel | Api::ReleaseProgram
            if destructors.load(Relaxed) =>
        {
            collect_all(thread);
        }
        _ => match call.get(Arg::ParamName) {
            cl::CL_CONTEXT_REFERENCE_COUNT
            | cl::CL_QUEUE_REFERENCE_COUNT
            | cl::CL_MEM_REFERENCE_COUNT
            | cl::CL_SAMPLER_REFERENCE_COUNT
            | cl::CL_PROGRAM_REFERENCE_COUNT
            | cl::CL_KERNEL_REFERENCE_COUNT
            | cl::CL_EVENT_REFERENCE_COUNT => collect_all(thread),
            _ => {}
        },
    }
}

#[inline]
pub fn after(thread: &Thread, given: &Call, call: &Call, ended: Ended) {
    let (queue, event) = (call.get(Arg::Queue), call.get(Arg::Event));
    match call.api() {
        // A wait that fails because a command did has waited all the same.
        Api::Finish => waited(thread, vec![queue]),
        Api::WaitForEvents => waited_for(thread, call.list(Arg::WaitList, Arg::WaitCount)),
        _ if !ended.succeeded => {}
        _ if call.row.enqueues => enqueued(thread, given, call, &ended),
        Api::GetEventProfilingInfo => waited_for(thread, [event]),
        Api::GetEventInfo
            if call.get(Arg::ParamName) == cl::CL_EVENT_COMMAND_EXECUTION_STATUS
                && memory::half(call.get(Arg::ParamValue))
                    .is_some_and(|status| status as i32 <= 0) =>
        {
            waited_for(thread, [event]);
        }
        Api::CreateCommandQueue
        | Api::CreateCommandQueueWithProperties
        | Api::CreateCommandQueueWithPropertiesKHR => track(thread, call.driver, ended.result),
        Api::RetainCommandQueue => {
            state(thread).queues.entry(queue).and_modify(|queue| queue.references += 1);
        }
        Api::SetCommandQueueProperty => {
            state(thread).queues.entry(queue).and_modify(|queue| queue.ordered = false);
        }
        Api::RetainEvent => {
            state(thread).held.entry(event).and_modify(|held| held.references += 1);
        }
        Api::CreateUserEvent => _ = state(thread).unset_user_events.insert(ended.result, ()),
        Api::SetUserEventStatus => {
            let mut state = state(thread);
            state.unset_user_events.remove(&event);
            if state.unset_user_events.is_empty() {
                state.queues.values_mut().for_each(|queue| queue.gated = false);
            }
        }
        _ => {}
    }
}

fn track(thread: &Thread, driver: &'static Driver, handle: u64) {
    static AT_EXIT: Once = Once::new();
    AT_EXIT.call_once(|| _ = sys::atexit(process::collect_at_exit));
    let mut queue = Queue::new(driver, handle);
    let mut state = state(thread);
    // Events of an earlier queue at this address can still be the program's.
    if let Some(earlier) = state.queues.remove(&handle) {
        queue.ordered &= earlier.pending.is_empty();
        queue.pending = earlier.pending;
    }
    state.queues.insert(handle, queue);
}

fn enqueued(thread: &Thread, given: &Call, call: &Call, ended: &Ended) {
    let mut event = memory::word(call.get(Arg::EventOut)).filter(|&event| event != 0);
    let of_event =
        |event| call.driver.value(Api::GetEventInfo, &[event, cl::CL_EVENT_COMMAND_QUEUE]);
    let handle =
        if call.has(Arg::Queue) { Some(call.get(Arg::Queue)) } else { event.and_then(of_event) };
    let Some(handle) = handle else { return };
    ended.outcome.set(outcome::QUEUE, handle);
    let shared = given.get(Arg::EventOut) != 0;
    if shared {
        event = event.filter(|&event| call.driver.succeeds(Api::RetainEvent, &[event]));
    }

    let mut guard = state(thread);
    if !guard.queues.contains_key(&handle) {
        // An extension function created it.
        drop(guard);
        track(thread, call.driver, handle);
        guard = state(thread);
    }
    let State { queues, held, unset_user_events } = &mut *guard;
    let Some(queue) = queues.get_mut(&handle) else { return };
    queue.gated |= call.get(Arg::WaitCount) > 0 && !unset_user_events.is_empty();
    queue.ordered &= *queue.feeder.get_or_insert(thread.id) == thread.id;
    queue.since_look += 1;
    let overdue = queue.since_look >= UNWAITED;
    if let Some(event) = event {
        queue.pending.push_back(Pending {
            event,
            outcome: ended.outcome,
            writer: ended.writer,
            runs_kernels: transfers::runs_kernels(call),
        });
        held.insert(event, Held { queue: handle, references: shared.into() });
    }
    drop(guard);

    if call.get(Arg::Blocking) != 0 {
        waited(thread, vec![handle]);
    } else if overdue {
        collect(thread, handle, false);
    }
}

fn waited_for(thread: &Thread, events: impl IntoIterator<Item = u64>) {
    let state = state(thread);
    let queues = events.into_iter().filter_map(|event| Some(state.held.get(&event)?.queue));
    let queues = queues.collect();
    drop(state);
    waited(thread, queues);
}

/// The program is about to learn that commands have finished. It can conclude the same of reads in
/// any queue, so this is the last moment at which their destinations are sure to exist.
fn waited(thread: &Thread, mut queues: Vec<u64>) {
    transfers::add_queues_with_reads(thread, &mut queues);
    queues.sort_unstable();
    queues.dedup();
    queues.into_iter().for_each(|queue| collect(thread, queue, true));
}

pub fn collect_all(thread: &Thread) {
    let state = state(thread);
    let busy = state.queues.iter().filter(|(_, queue)| !queue.pending.is_empty());
    let busy: Vec<u64> = busy.map(|(&handle, _)| handle).collect();
    drop(state);
    busy.into_iter().for_each(|queue| collect(thread, queue, false));
}

/// Locks the state once no other thread has the queue's commands, if that is soon: the other one
/// may be waiting for a lock of the driver's that this one holds.
fn state_with_queue(thread: &Thread, handle: u64) -> Option<MutexGuard<'static, State>> {
    for _ in 0..1000 {
        let state = state(thread);
        if !state.queues.get(&handle)?.taken {
            return Some(state);
        }
        drop(state);
        std::thread::yield_now();
    }
    None
}

/// Takes the times of the queue's finished commands, and lets go of their events.
fn collect(thread: &Thread, handle: u64, in_wait: bool) {
    let give_up = || transfers::give_up_reads(thread, |queue| in_wait && queue == handle);
    // In a callback the driver may hold locks that a query about another event needs.
    let guard = (thread.callbacks.get() == 0).then(|| state_with_queue(thread, handle));
    let Some(mut guard) = guard.flatten() else { return give_up() };
    let Some(queue) = guard.queues.get_mut(&handle) else { return };
    if queue.pending.is_empty() {
        return;
    }
    let (driver, ordered) = (queue.driver, queue.ordered);
    let mut pending = std::mem::take(&mut queue.pending);
    (queue.taken, queue.since_look) = (true, 0);
    drop(guard);

    let (mut finished, mut passed) = (Vec::with_capacity(pending.len().min(1024)), Vec::new());
    while let Some(command) = pending.pop_front() {
        if let Some(succeeded) = take_times(driver, &command) {
            if let Some(writer) = command.writer {
                transfers::finished(thread, writer, in_wait && succeeded);
            }
            finished.push(command.event);
            continue;
        }
        passed.push(command);
        if ordered {
            break;
        } else if passed.len() == PATIENCE {
            give_up();
            break;
        }
    }
    passed.into_iter().rev().for_each(|command| pending.push_front(command));

    let mut state = state(thread);
    finished.retain(|event| state.held.remove(event).is_some());
    if let Some(queue) = state.queues.get_mut(&handle) {
        pending.append(&mut queue.pending);
        (queue.pending, queue.taken) = (pending, false);
    }
    drop(state);
    finished.into_iter().for_each(|event| _ = driver.call(Api::ReleaseEvent, &[event]));
}

/// Whether the command succeeded, or `None` while it is unfinished.
fn take_times(driver: &Driver, Pending { event, outcome, .. }: &Pending) -> Option<bool> {
    let time = |name| driver.value::<u64>(Api::GetEventProfilingInfo, &[*event, name]);
    if let Some(ended) = time(cl::CL_PROFILING_COMMAND_END) {
        for stage in 0..3 {
            let reached = time(cl::CL_PROFILING_COMMAND_QUEUED + stage).unwrap_or(0);
            outcome.set(outcome::TIMES + stage as usize, reached);
        }
        outcome.set(outcome::TIMES + 3, ended);
        return Some(true);
    }
    let question = [*event, cl::CL_EVENT_COMMAND_EXECUTION_STATUS];
    match driver.value::<i32>(Api::GetEventInfo, &question) {
        Some(1..) => None,
        // It finished between the two queries, or its queue does not profile.
        Some(0) if time(cl::CL_PROFILING_COMMAND_END).is_some() => take_times(
            driver,
            &Pending { event: *event, outcome: *outcome, writer: None, runs_kernels: false },
        ),
        Some(0) => Some(true),
        status => {
            outcome.set(outcome::FAILED, status.unwrap_or(0) as u64);
            Some(false)
        }
    }
}

/// Comes before the call.
pub fn release_event(thread: &Thread, event: u64) {
    let mut guard = state(thread);
    let State { queues, held, .. } = &mut *guard;
    let Some(Held { queue, references }) = held.get_mut(&event) else { return };
    let (handle, excess) = (*queue, *references == 0);
    *references = references.saturating_sub(1);
    let orphaned = *references == 0 && queues.get(&handle).is_none_or(|q| q.references == 0);
    drop(guard);
    // One release too many must meet the count that it would meet alone, and not take ours.
    if excess || orphaned {
        collect(thread, handle, false);
        let_go(thread, handle, |candidate, _| candidate == event);
    }
}

fn release_queue(thread: &Thread, handle: u64) {
    let mut state = state(thread);
    let Some(queue) = state.queues.get_mut(&handle) else { return };
    queue.references = queue.references.saturating_sub(1);
    if queue.references == 0 {
        drop(state);
        collect(thread, handle, false);
        let_go(thread, handle, |_, held| held.references == 0);
    }
}

/// Gives up on the times of unfinished commands.
fn let_go(thread: &Thread, handle: u64, chosen: impl Fn(u64, &Held) -> bool) {
    let Some(mut guard) = state_with_queue(thread, handle) else { return };
    let State { queues, held, .. } = &mut *guard;
    let Some(queue) = queues.get_mut(&handle) else { return };
    let (driver, mut events) = (queue.driver, Vec::new());
    queue.pending.retain(|&Pending { event, .. }| {
        let goes = held.get(&event).is_some_and(|held| chosen(event, held));
        events.extend(goes.then(|| held.remove(&event)).map(|_| event));
        !goes
    });
    drop(guard);
    events.into_iter().for_each(|event| _ = driver.call(Api::ReleaseEvent, &[event]));
}
