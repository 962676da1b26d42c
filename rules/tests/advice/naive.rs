//! What a program means, by the specification alone: a graph of what happens before what, its
//! transitive closure, and the data that each read sees. It shares no code with the analyzer.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::ops::Range;

use fixedbitset::FixedBitSet;
use rustc_hash::FxBuildHasher;

use crate::program::{Action, Call, CallId, Kind, Memory, Program, QUEUES, Work};

/// The call at each position has two nodes: the host's part, and its command if it has one.
type Node = usize;
/// Half of a memory.
type Cell = (Memory, usize);

fn host(position: usize) -> Node {
    2 * position
}

fn device(position: usize) -> Node {
    2 * position + 1
}

#[derive(Debug)]
pub enum Fault {
    Deadlock,
    UseAfterFree,
    /// Two calls touch the same memory, one of them writes, and nothing orders them.
    Race {
        earlier: CallId,
        later: CallId,
        memory: Memory,
    },
}

/// A run of a valid program. Every order that it may run in gives the same.
#[derive(Default)]
pub struct Run {
    /// What each call has read.
    pub seen: BTreeMap<CallId, Vec<u64>>,
    /// What it has overwritten.
    replaced: BTreeMap<CallId, Vec<u64>>,
}

fn hash(value: impl Hash) -> u64 {
    FxBuildHasher.hash_one(value)
}

impl Run {
    /// Of a copy's destination, before and after.
    pub fn hashes(&self, copy: CallId) -> (u64, u64) {
        (hash(&self.replaced[&copy]), hash(&self.seen[&copy]))
    }
}

/// For each node, those that it waits for directly.
fn edges(program: &Program) -> Vec<Vec<Node>> {
    let calls = &program.calls;
    let end_of_event = |id: CallId| {
        let sets = |call: &Call| matches!(call.action, Action::SetUserEvent(event) if event == id);
        calls.iter().position(sets).map_or_else(|| device(program.position(id)), host)
    };
    let mut edges = vec![Vec::new(); 2 * calls.len() + 1];
    let mut enqueued = QUEUES.map(|_| Vec::new());
    let mut barriers = QUEUES.map(|_| None);
    for (position, call) in calls.iter().enumerate() {
        let (own, next) = (device(position), host(position + 1));
        edges[next].push(host(position));
        match &call.action {
            Action::Finish(queue) => edges[next].extend(&enqueued[*queue]),
            Action::WaitFor(event) | Action::Poll(event) => edges[next].push(end_of_event(*event)),
            Action::Enqueue(command) => {
                let queue = command.queue;
                edges[own].push(host(position));
                edges[own].extend(command.wait_list.iter().map(|&event| end_of_event(event)));
                edges[own].extend(barriers[queue]);
                if matches!(command.work, Work::Marker | Work::Barrier)
                    && command.wait_list.is_empty()
                {
                    edges[own].extend(&enqueued[queue]);
                }
                // On an in-order queue, each command is a barrier.
                if QUEUES[queue] != "OutOfOrder" || matches!(command.work, Work::Barrier) {
                    barriers[queue] = Some(own);
                }
                enqueued[queue].push(own);
                edges[next].extend(command.blocks.then_some(own));
            }
            _ => {}
        }
    }
    edges
}

/// The nodes in an order that they can run in, and for each all that happen before it.
fn closure(edges: &[Vec<Node>]) -> Result<(Vec<Node>, Vec<FixedBitSet>), Fault> {
    let mut before = vec![FixedBitSet::new(); edges.len()];
    let (mut order, mut is_done) = (Vec::new(), vec![false; edges.len()]);
    while order.len() < edges.len() {
        let progress = order.len();
        for (node, direct) in edges.iter().enumerate() {
            if is_done[node] || !direct.iter().all(|&earlier| is_done[earlier]) {
                continue;
            }
            let mut all = FixedBitSet::with_capacity(edges.len());
            for &earlier in direct {
                all.union_with(&before[earlier]);
                all.insert(earlier);
            }
            (before[node], is_done[node]) = (all, true);
            order.push(node);
        }
        if order.len() == progress {
            return Err(Fault::Deadlock);
        }
    }
    Ok((order, before))
}

fn cells(memory: Memory, halves: Range<usize>) -> Vec<Cell> {
    halves.map(|half| (memory, half)).collect()
}

/// The cells that a node reads, and those that it writes.
fn accesses(call: &Call, node: Node) -> (Vec<Cell>, Vec<Cell>) {
    let whole = |memory| cells(memory, 0..2);
    let command_buffer = (Memory { kind: Kind::CommandBuffer, number: 0 }, 0);
    let work = call.command().map(|command| &command.work);
    if node == host(node / 2) {
        return match (&call.action, work) {
            (Action::HostRead(memory), _) => (whole(*memory), Vec::new()),
            // A buffer lives on until its commands are complete.
            (Action::Free(memory), _) if memory.kind == Kind::Buffer => Default::default(),
            (Action::Allocate(memory) | Action::Free(memory) | Action::HostWrite(memory, _), _) => {
                (Vec::new(), whole(*memory))
            }
            (_, Some(Work::Replay(_))) => (Vec::new(), vec![command_buffer]),
            _ => Default::default(),
        };
    }
    match work {
        Some(Work::Copy { from, to, halves }) => {
            (cells(*from, halves.clone()), cells(*to, halves.clone()))
        }
        Some(Work::Launch(kernel) | Work::Unknown(kernel) | Work::Replay(kernel)) => {
            let mut writes = whole(kernel.output);
            writes.extend(matches!(work, Some(Work::Replay(_))).then_some(command_buffer));
            ([whole(kernel.input), whole(kernel.output)].concat(), writes)
        }
        Some(Work::Free(memory)) => (Vec::new(), whole(*memory)),
        _ => Default::default(),
    }
}

pub fn run(program: &Program) -> Result<Run, Fault> {
    let (order, before) = closure(&edges(program))?;
    let (mut run, mut values) = (Run::default(), BTreeMap::<Cell, u64>::new());
    // The latest writer of each cell, and those that have read it since.
    let mut users = BTreeMap::<Cell, (Option<Node>, Vec<Node>)>::new();
    let mut freed = Vec::new();
    for node in order {
        let Some(call) = program.calls.get(node / 2) else { continue };
        let (reads, writes) = accesses(call, node);
        for cell in reads.iter().chain(&writes) {
            let (writer, readers) = users.entry(*cell).or_default();
            let readers_in_the_way = if writes.contains(cell) { &readers[..] } else { &[] };
            let mut rivals = writer.iter().chain(readers_in_the_way);
            if let Some(&rival) = rivals.find(|&&rival| rival != node && !before[node][rival]) {
                let id = |node: Node| program.calls[node / 2].id;
                let (earlier, later) = (id(rival.min(node)), id(rival.max(node)));
                return Err(Fault::Race { earlier, later, memory: cell.0 });
            }
            if freed.contains(&cell.0) {
                return Err(Fault::UseAfterFree);
            }
            readers.push(node);
        }
        let value = |cell: &Cell| values.get(cell).copied().unwrap_or_else(|| hash(cell.0.number));
        let seen: Vec<u64> = reads.iter().map(value).collect();
        run.replaced.insert(call.id, writes.iter().map(value).collect());
        for (index, &cell) in writes.iter().enumerate() {
            let new = match (&call.action, call.command().map(|command| &command.work)) {
                (Action::Free(_), _) | (_, Some(Work::Free(_))) => {
                    freed.push(cell.0);
                    0
                }
                (Action::HostWrite(_, value), _) => hash((value, index)),
                (_, Some(Work::Copy { .. })) => seen[index],
                _ => hash((call.id, index, &seen)),
            };
            values.insert(cell, new);
            users.insert(cell, (Some(node), Vec::new()));
        }
        if !seen.is_empty() {
            run.seen.insert(call.id, seen);
        }
    }
    Ok(run)
}
