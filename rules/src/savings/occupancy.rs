//! Adds up where the time went, from intervals that overlap and come slightly out of order.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::Breakdown;

/// When this many intervals of a kind are waiting, the older half is added up.
const BACKLOG: usize = 4096;

/// A moment counts as the first of these that applies.
#[derive(Clone, Copy)]
pub(super) enum Activity {
    Kernel,
    Transfer,
    Build,
    Waiting,
    Recorder,
}

const ACTIVITIES: usize = Activity::Recorder as usize + 1;

/// Nanoseconds by [`Activity`], and then idle.
type Sums = [u64; ACTIVITIES + 1];

#[derive(Clone, Copy)]
pub(super) enum Edge {
    /// Of a range with this name, which its end may replace.
    Begin(Option<usize>),
    /// Of the thread's innermost range, which has this name.
    End(Option<usize>),
    Phase {
        begins: bool,
    },
}

#[derive(Default)]
pub(super) struct Occupancy {
    /// Sorted, and apart from each other.
    waiting: [VecDeque<Range<u64>>; ACTIVITIES],
    edges: VecDeque<(u64, u32, Edge)>,
    /// All before this is in `sums`.
    cursor: u64,
    sums: Sums,
    /// By thread, the sums at the beginning of each open range, and the name that it began with.
    open: FxHashMap<u32, Vec<(Sums, Option<usize>)>>,
    /// By name.
    marked: Vec<Marked>,
    /// The chosen phase, as if it were a marked range.
    phase: Marked,
}

/// The ranges of one name. They may nest, or overlap on several threads, and a moment that lies in
/// several counts once. The run's sums only grow, so they also serve as points in time.
#[derive(Clone, Default)]
struct Marked {
    count: u64,
    sums: Sums,
    open: usize,
    /// Since this point, at least one range has been open.
    open_since: Sums,
    counted_until: Sums,
}

impl Marked {
    fn begin(&mut self, now: Sums) {
        if self.open == 0 {
            self.open_since = now;
        }
        self.open += 1;
    }

    fn add(&mut self, begun: Sums, now: Sums) {
        let start = if self.open > 0 { begun.min(self.open_since) } else { begun };
        let start = start.max(self.counted_until);
        self.sums = std::array::from_fn(|at| self.sums[at] + (now[at] - start[at]));
        self.counted_until = now;
        self.count += 1;
    }
}

fn breakdown(sums: Sums) -> Breakdown {
    let [kernels_ns, transfers_ns, builds_ns, host_waiting_ns, _recorder, idle_ns] = sums;
    let parts = [kernels_ns, transfers_ns, builds_ns, host_waiting_ns, idle_ns];
    let total_ns = parts.into_iter().fold(0, u64::saturating_add);
    Breakdown {
        total_ns,
        kernels_ns,
        transfers_ns,
        builds_ns,
        host_waiting_ns,
        idle_ns,
        avoidable_ns: 0,
    }
}

fn insert(sorted: &mut VecDeque<Range<u64>>, mut interval: Range<u64>) {
    let from = sorted.partition_point(|other| other.end < interval.start);
    let to = sorted.partition_point(|other| other.start <= interval.end);
    for joined in sorted.drain(from..to) {
        interval = interval.start.min(joined.start)..interval.end.max(joined.end);
    }
    sorted.insert(from, interval);
}

impl Occupancy {
    pub fn start(&mut self, time: u64) {
        self.cursor = time;
    }

    pub fn add(&mut self, activity: Activity, interval: Range<u64>) {
        if !interval.is_empty() && interval.end > self.cursor {
            self.keep(activity, interval);
        }
    }

    fn keep(&mut self, activity: Activity, interval: Range<u64>) {
        let waiting = &mut self.waiting[activity as usize];
        match waiting.back_mut() {
            Some(last) if interval.start < last.start => insert(waiting, interval),
            Some(last) if interval.start <= last.end => last.end = last.end.max(interval.end),
            _ => waiting.push_back(interval),
        }
        if waiting.len() > BACKLOG {
            let time = waiting[BACKLOG / 2].start;
            self.advance(time);
        }
    }

    pub fn mark(&mut self, time: u64, thread: u32, edge: Edge) {
        self.edges.push_back((time, thread, edge));
        if self.edges.len() > BACKLOG {
            self.advance(self.edges[0].0);
        }
    }

    fn advance(&mut self, until: u64) {
        while let Some(&(time, thread, edge)) = self.edges.front().filter(|edge| edge.0 <= until) {
            self.edges.pop_front();
            self.sum_up(time);
            self.pass(thread, edge);
        }
        self.sum_up(until);
    }

    fn pass(&mut self, thread: u32, edge: Edge) {
        let name = match edge {
            Edge::Begin(name) | Edge::End(name) => name,
            Edge::Phase { begins: true } => return self.phase.begin(self.sums),
            Edge::Phase { begins: false } => return self.end_phase(),
        };
        let names = name.map_or(0, |name| name + 1);
        self.marked.resize(self.marked.len().max(names), Marked::default());
        let open = self.open.entry(thread).or_default();
        if let Edge::Begin(_) = edge {
            open.push((self.sums, name));
            name.inspect(|&name| self.marked[name].begin(self.sums));
        } else if let Some((begun, begun_as)) = open.pop() {
            name.inspect(|&name| self.marked[name].add(begun, self.sums));
            begun_as.inspect(|&name| self.marked[name].open -= 1);
        }
    }

    fn end_phase(&mut self) {
        if self.phase.open > 0 {
            self.phase.add(self.sums, self.sums);
            self.phase.open = 0;
        }
    }

    /// The chosen phase. Ask after [`Self::finish`].
    pub fn phase(&mut self) -> Breakdown {
        self.end_phase();
        breakdown(self.phase.sums)
    }

    fn sum_up(&mut self, until: u64) {
        const NEVER: Range<u64> = u64::MAX..u64::MAX;
        let front = |waiting: &VecDeque<Range<u64>>| waiting.front().cloned().unwrap_or(NEVER);
        let (mut fronts, mut cursor) = (self.waiting.each_ref().map(front), self.cursor);
        while cursor < until {
            let (mut activity, mut next) = (ACTIVITIES, until);
            for (index, first) in fronts.iter_mut().enumerate() {
                while first.end <= cursor {
                    self.waiting[index].pop_front();
                    *first = front(&self.waiting[index]);
                }
                if first.start <= cursor {
                    (activity, next) = (index, next.min(first.end));
                    break;
                }
                next = next.min(first.start);
            }
            self.sums[activity] += next - cursor;
            cursor = next;
        }
        self.cursor = cursor;
        // Those that an earlier activity hid.
        for waiting in &mut self.waiting {
            while waiting.front().is_some_and(|first| first.end <= cursor) {
                waiting.pop_front();
            }
        }
    }

    /// The whole, and by name the number of ranges and their times.
    pub fn finish(&mut self, end: u64) -> (Breakdown, Vec<(u64, Breakdown)>) {
        self.advance(end);
        let marked = self.marked.iter().map(|marked| (marked.count, breakdown(marked.sums)));
        (breakdown(self.sums), marked.collect())
    }
}
