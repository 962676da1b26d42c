//! Makes each call's stack of the ranges that are open around it on its thread.

use std::cmp::Reverse;

use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::entry::Entry;
use super::events::{Events, HostRange, Name, RangeKind};
use super::frames;
use crate::api::Api;
use crate::{Frame, FrameKind, Outcome, StackId, TraceInfo};

/// A stack keeps this many of the innermost ranges of each kind.
const MAX_DEPTH: usize = 64;
/// Calls have no stack once all stacks together hold this many bytes.
const MAX_BYTES: usize = 1 << 30;

/// A position in [`Tree::nodes`], or `None` outside of all ranges.
type Node = Option<u32>;

/// Ranges within ranges. Those with the same names all the way out share a node.
#[derive(Default)]
struct Tree {
    nodes: IndexSet<(Node, Name), FxBuildHasher>,
}

impl Tree {
    /// Innermost first.
    fn names(&self, node: Node) -> impl Iterator<Item = Name> {
        let get = |node: Node| Some(self.nodes[node? as usize]);
        std::iter::successors(get(node), move |&(parent, _)| get(parent))
            .map(|(_, name)| name)
            .take(MAX_DEPTH)
    }
}

/// The ranges of one kind that are open on a thread, outermost first, each with its end. Kinds are
/// kept apart since they need not nest: a step of the profiler begins in one Python function and
/// ends in another.
#[derive(Default)]
struct Open(Vec<(u64, Node)>);

impl Open {
    fn innermost_at(&mut self, time: u64) -> Node {
        while self.0.pop_if(|(end, _)| *end < time).is_some() {}
        self.0.last()?.1
    }

    fn enter(&mut self, range: &HostRange, name: Option<Name>, tree: &mut Tree) {
        let parent = self.innermost_at(range.start + 1);
        let node = name.map(|name| tree.nodes.insert_full((parent, name)).0 as u32);
        self.0.push((range.end, node.or(parent)));
    }
}

/// Sets the stack of every call, and returns the edges of the marked ranges. Uses up the ranges.
pub(super) fn assign(
    events: &mut Events,
    info: &mut TraceInfo,
    outcome: &mut Outcome,
) -> Vec<Entry> {
    let mut ranges = std::mem::take(&mut events.ranges);
    ranges.sort_by_key(|range| (range.thread, range.start, Reverse(range.end)));
    // Times may be whole microseconds, so only a call's middle is surely inside its range.
    events.calls.sort_by_key(|call| (call.thread, call.start.midpoint(call.end)));

    let (mut tree, mut open) = (Tree::default(), <[Open; 3]>::default());
    let (mut ids, mut labels) = (FxHashMap::default(), FxHashMap::default());
    let (mut pending, mut thread, mut bytes) = (ranges.iter().peekable(), None, 0);
    for position in 0..events.calls.len() {
        let call = events.calls[position];
        let time = call.start.midpoint(call.end);
        if thread.replace(call.thread) != Some(call.thread) {
            open = Default::default();
        }
        while let Some(range) = pending.next_if(|it| (it.thread, it.start) <= (call.thread, time)) {
            if range.thread != call.thread || range.end < time {
                continue;
            }
            let name = match range.kind {
                RangeKind::Marked => *labels.entry(range.name).or_insert_with(|| {
                    frames::label(events.text(range.name)).map(|label| events.name(&label))
                }),
                _ => Some(range.name),
            };
            open[range.kind as usize].enter(range, name, &mut tree);
        }
        let [operator, python, marked] = open.each_mut().map(|open| open.innermost_at(time));
        // A line of Python says more than a range's name.
        let key = (call.callchain, [operator, marked.filter(|_| python.is_none()), python]);
        events.calls[position].stack = *ids.entry(key).or_insert_with(|| {
            let frames = if bytes < MAX_BYTES { stack(events, &tree, key) } else { Vec::new() };
            if frames.is_empty() {
                return StackId::NONE;
            }
            let size = |it: &Frame| size_of_val(it) + it.function.len() + it.file.len();
            bytes += frames.iter().map(|frame| size(frame) + frame.module.len()).sum::<usize>();
            info.has_definition_lines |= frames.iter().any(|it| it.kind != FrameKind::Native);
            let id = StackId(outcome.stacks.len() as u32 + 1);
            outcome.stacks.insert(id, frames);
            id
        });
    }
    ranges.retain(|range| range.kind == RangeKind::Marked);
    ranges.chunk_by(|one, other| one.thread == other.thread).flat_map(edges).collect()
}

fn stack(events: &Events, tree: &Tree, (callchain, nodes): (u32, [Node; 3])) -> Vec<Frame> {
    let [operators, marked, python] = nodes.map(|node| tree.names(node).map(|it| events.text(it)));
    let native = events.callchains.get(&callchain).into_iter().flatten().cloned();
    let named = operators.chain(marked).map(|it| Frame { function: it.into(), ..Frame::default() });
    native.chain(named).chain(python.filter_map(frames::python)).collect()
}

/// Of the sorted ranges of one thread. One that outlasts the range around it ends with that.
fn edges(ranges: &[HostRange]) -> Vec<Entry> {
    let (mut edges, mut ends) = (Vec::new(), Vec::<u64>::new());
    let end = |time| Entry::instant(Api::MarkerEnd, ranges[0].thread, time);
    for range in ranges {
        while let Some(time) = ends.pop_if(|end| *end <= range.start) {
            edges.push(end(time));
        }
        let begin = Entry::instant(Api::MarkerBegin, range.thread, range.start);
        edges.push(Entry { name: Some(range.name), ..begin });
        ends.push(ends.last().map_or(range.end, |&outer| outer.min(range.end)));
    }
    edges.extend(ends.into_iter().rev().map(end));
    edges
}
