//! Gives each call its device activities, and puts everything in time order.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::entry::Entry;
use super::events::{Activity, Events, HostCall, Name, Stream, Work};
use super::functions;
use crate::api::{Api, CommandKind, Effect};

#[derive(Default)]
struct Joiner {
    /// Each with the time by which it is sorted.
    entries: Vec<(u64, Entry)>,
    rows: FxHashMap<(Name, Option<CommandKind>), (Api, bool)>,
    /// The thread that last put something on each stream.
    feeders: FxHashMap<Stream, u64>,
}

/// `markers` are the edges of the marked ranges, those of one thread in their order.
pub(super) fn entries(events: &mut Events, markers: Vec<Entry>) -> Vec<Entry> {
    events.calls.sort_by_key(|call| (call.correlation, call.start, Reverse(call.end)));
    // The runtime's call into the driver has the same id.
    events.calls.dedup_by(|inner, outer| {
        (inner.correlation, inner.thread) == (outer.correlation, outer.thread)
            && inner.start < outer.end
    });
    events.activities.sort_by_key(|activity| (activity.correlation, activity.start));

    let mut joiner = Joiner::default();
    let (mut next, total) = (0, events.activities.len());
    let mut previous: Option<HostCall> = None;
    for position in 0..events.calls.len() {
        let call = events.calls[position];
        while next < total && events.activities[next].correlation < call.correlation {
            let process = events.activities[next].correlation.process;
            let before = previous.filter(|it| it.correlation.process == process);
            let neighbour = before.map_or((call.thread, call.start), |it| (it.thread, it.end));
            joiner.add_orphan(events, next, Some(neighbour));
            next += 1;
        }
        let own = events.activities[next..total].iter();
        let count = own.take_while(|activity| activity.correlation == call.correlation).count();
        joiner.add_call(events, &call, next..next + count);
        (next, previous) = (next + count, Some(call));
    }
    for activity in next..total {
        joiner.add_orphan(events, activity, previous.map(|call| (call.thread, call.end)));
    }

    let mut entries = joiner.entries;
    entries.extend(markers.into_iter().map(|marker| (marker.start, marker)));
    let last = events.activities.iter().map(|activity| activity.end).max();
    let end = last.zip(entries.last()).map(|(end, (_, entry))| (end, entry.thread));
    entries
        .extend(end.map(|(end, thread)| (u64::MAX, Entry::instant(Api::ProfileEnd, thread, end))));
    entries.sort_by_key(|&(time, _)| time);
    entries.into_iter().map(|(_, entry)| entry).collect()
}

fn with_activity(entry: Entry, events: &Events, position: usize) -> Entry {
    let Activity { stream, correlation, .. } = events.activities[position];
    let (context, activity) = (Some(events.describe(stream).0), Some(position as u32));
    Entry { activity, context, stream: Some(stream), correlation, ..entry }
}

/// A command that has no call of its own.
fn bare_command(events: &Events, position: usize, thread: u64, time: u64) -> Entry {
    let api = match events.activities[position].work {
        Work::Kernel { .. } => Api::BareKernel,
        Work::Copy { .. } => Api::BareCopy,
        Work::Fill { .. } => Api::BareFill,
        Work::Graph => Api::BareGraph,
    };
    with_activity(Entry::instant(api, thread, time), events, position)
}

impl Joiner {
    /// The activity's call is missing: it came before the profile began, or the profiler does not
    /// follow that function. `neighbour` is the thread and the time of the call next to it.
    fn add_orphan(&mut self, events: &Events, position: usize, neighbour: Option<(u64, u64)>) {
        let Activity { start, stream, .. } = events.activities[position];
        let (thread, time) = neighbour.unwrap_or((0, start));
        let (thread, time) = (self.feeders.get(&stream).map_or(thread, |&it| it), time.min(start));
        self.entries.push((time, bare_command(events, position, thread, time)));
    }

    fn add_call(&mut self, events: &mut Events, call: &HostCall, own: std::ops::Range<usize>) {
        let kind = own.clone().next().map(|first| events.activities[first].work.kind());
        let (api, may_order) = *self.rows.entry((call.name, kind)).or_insert_with(|| {
            let name = events.text(call.name);
            (functions::row(name, kind), functions::may_order(name))
        });
        let HostCall { start, end, thread, name, correlation, status, stack, .. } = *call;
        let mut entry = Entry {
            end,
            name: Some(name),
            status,
            stack,
            correlation,
            hides_order: api.is_catch_all() && may_order,
            ..Entry::instant(api, thread, start)
        };
        let is_it = |&position: &usize| {
            api.effect() == Effect::Enqueue(events.activities[position].work.kind())
        };
        let command = own.clone().rfind(is_it);
        // The others are the nodes of a graph, or the kernels with which a driver does a copy.
        for part in own.clone().filter(|&part| Some(part) != command) {
            self.entries.push((end, Entry { stack, ..bare_command(events, part, thread, start) }));
        }
        let parts = &events.activities[own];
        if let Some(&last) = parts.iter().max_by_key(|part| part.end) {
            entry.hides_order = parts.iter().any(|part| part.stream != last.stream);
            let position = command.or_else(|| add_end(events, api, last));
            entry = position.map_or(entry, |position| with_activity(entry, events, position));
            self.feeders.insert(last.stream, thread);
        }
        self.entries.push((end, entry));
    }
}

/// Where the device's time belongs to the parts of a call, the call's own command takes none, and
/// ends with the `last` of them.
fn add_end(events: &mut Events, api: Api, last: Activity) -> Option<usize> {
    let work = match api.effect() {
        Effect::Enqueue(CommandKind::Replay) => Work::Graph,
        Effect::Enqueue(CommandKind::Copy) => Work::Copy { from: 0, to: 0, bytes: None },
        Effect::Enqueue(CommandKind::Fill) => Work::Fill { bytes: None },
        _ => return None,
    };
    events.activities.push(Activity { start: last.end, work, ..last });
    Some(events.activities.len() - 1)
}
