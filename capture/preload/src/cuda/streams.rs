//! Follows the commands that write host memory until the program has waited for them.
//!
//! A download is hashed in the wait for its stream, for an event after it, or for its context. A
//! wait that may cover it in any other way leaves it without a hash.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::incoming::{Incoming, Open};
use super::table::{Api, Arg, LEGACY_STREAM};
use super::watches;
use crate::data::{EVERYTHING, HostBytes, WriteId, transfers};
use crate::os::containers::{Map, PerProcess};
use crate::watch;

/// For a stream that is never waited for directly. `data` has given up long before.
const MAX_WRITES: usize = 4096;

/// It stays locked while downloads are hashed, so that no other wait for them returns meanwhile.
static STATE: PerProcess<Mutex<State>> = PerProcess::new();
static HAS_WRITES: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct State {
    /// The streams that have unfinished writes.
    streams: Map<Stream>,
    writes_so_far: u64,
    /// The stream of an event's latest record, and how many writes had been enqueued by then.
    events: Map<(u64, u64)>,
    /// Whether a stream may have to wait for another's writes.
    are_linked: bool,
}

#[derive(Default)]
struct Stream {
    context: u64,
    /// Each with its number.
    writes: VecDeque<(u64, WriteId)>,
}

fn is_on_legacy_stream(open: &Open) -> bool {
    open.call.get(Arg::Stream) == LEGACY_STREAM
}

/// Follows each command that the driver has accepted.
#[inline]
pub fn enqueued(open: &Open) {
    enqueued_transfer(open, false, None);
}

/// The same for one that may block, and may have host memory to watch.
#[inline]
pub fn enqueued_transfer(open: &Open, blocks: bool, transfer: Option<watch::Transfer>) {
    watches::enqueued(open, blocks, transfer);
    if !HAS_WRITES.load(Acquire) {
        return;
    }
    let mut state = STATE.lock();
    let may_link = matches!(open.call.api, Api::CuStreamWaitEvent | Api::CuGraphLaunch);
    state.are_linked |= may_link || is_on_legacy_stream(open);
    if open.call.api == Api::CuEventRecord {
        let position = (open.queue(), state.writes_so_far);
        state.events.insert(open.call.get(Arg::Event), position);
    }
}

/// Follows [`enqueued`] for a command that has yet to write `range`.
pub fn start_write(open: &Open, range: Range<u64>, download: Option<HostBytes>) {
    let (mut state, stream) = (STATE.lock(), open.queue());
    HAS_WRITES.store(true, Release);
    state.are_linked |= is_on_legacy_stream(open);
    state.writes_so_far += 1;
    let write = (state.writes_so_far, transfers().start_write(stream, range, download));
    let Stream { context, writes } = state.streams.entry(stream).or_default();
    *context = open.call.get(Arg::Context);
    writes.push_back(write);
    if writes.len() > MAX_WRITES {
        writes.pop_front().inspect(|&(_, id)| transfers().finish_write(id, false));
    }
}

pub fn forget_event(event: u64) {
    if HAS_WRITES.load(Acquire) {
        STATE.lock().events.remove(&event);
    }
}

/// Follows a call that shows its stream, its event or else its context to be complete.
#[inline]
pub fn waited(open: &Open) {
    watches::waited(open);
    if !HAS_WRITES.load(Acquire) {
        return;
    }
    let (mut state, call) = (STATE.lock(), &open.call);
    let awaited = match call.has(Arg::Event) {
        true => Some(state.events.get(&call.get(Arg::Event)).copied().unwrap_or_default()),
        false => call.has(Arg::Stream).then(|| (open.queue(), u64::MAX)),
    };
    state.streams.retain(|&stream, Stream { context, writes }| {
        let until = match awaited {
            Some((own, until)) if own == stream => until,
            None if *context == call.get(Arg::Context) => u64::MAX,
            _ => 0,
        };
        let finished = writes.partition_point(|&(number, _)| number <= until);
        writes.drain(..finished).for_each(|(_, id)| transfers().finish_write(id, true));
        !writes.is_empty()
    });
    if state.streams.is_empty() {
        *state = State::default();
        HAS_WRITES.store(false, Release);
    } else if state.are_linked || is_on_legacy_stream(open) {
        transfers().abandon_downloads(|stream| awaited.is_none_or(|(own, _)| own != stream));
    }
}

/// Leaves all unfinished downloads without a hash.
pub fn abandon_downloads() {
    if HAS_WRITES.load(Acquire) {
        STATE.lock().are_linked = true;
        transfers().abandon_downloads(|_| true);
    }
}

/// For a call or a callback after which the program may know that any command is complete.
pub fn may_have_waited() {
    abandon_downloads();
    watch::forget(EVERYTHING);
}

/// Comes before a release that may wait for the device, and take host memory away.
pub fn before_release(incoming: &Incoming) {
    watches::end_all(incoming);
    may_have_waited();
}
