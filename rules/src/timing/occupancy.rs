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
    Begin,
    /// Of the thread's innermost range, which has this name.
    End(Option<usize>),
}

#[derive(Default)]
pub(super) struct Occupancy {
    /// Sorted, and apart from each other.
    waiting: [VecDeque<Range<u64>>; ACTIVITIES],
    edges: VecDeque<(u64, u32, Edge)>,
    /// All before this is in `sums`.
    cursor: u64,
    sums: Sums,
    /// By thread, the sums at the beginning of each open range.
    open: FxHashMap<u32, Vec<Sums>>,
    /// By name, the number of ranges and their sums.
    marked: Vec<(u64, Sums)>,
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

impl Occupancy {
    pub fn start(&mut self, time: u64) {
        self.cursor = time;
    }

    #[inline]
    pub fn add(&mut self, activity: Activity, mut interval: Range<u64>) {
        if interval.is_empty() || interval.end <= self.cursor {
            return;
        }
        let waiting = &mut self.waiting[activity as usize];
        if let Some(last) =
            waiting.back_mut().filter(|last| (last.start..=last.end).contains(&interval.start))
        {
            last.end = last.end.max(interval.end);
        } else if waiting.back().is_none_or(|last| last.end < interval.start) {
            waiting.push_back(interval);
        } else {
            let from = waiting.partition_point(|other| other.end < interval.start);
            let to = waiting.partition_point(|other| other.start <= interval.end);
            for joined in waiting.drain(from..to) {
                interval = interval.start.min(joined.start)..interval.end.max(joined.end);
            }
            waiting.insert(from, interval);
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
            let open = self.open.entry(thread).or_default();
            let Edge::End(name) = edge else {
                open.push(self.sums);
                continue;
            };
            let (Some(begun), Some(name)) = (open.pop(), name) else { continue };
            self.marked.resize(self.marked.len().max(name + 1), Default::default());
            let (count, sums) = &mut self.marked[name];
            *count += 1;
            *sums = std::array::from_fn(|at| sums[at].saturating_add(self.sums[at] - begun[at]));
        }
        self.sum_up(until);
    }

    fn sum_up(&mut self, until: u64) {
        while self.cursor < until {
            let (mut activity, mut next) = (ACTIVITIES, until);
            for (index, waiting) in self.waiting.iter_mut().enumerate() {
                while waiting.front().is_some_and(|first| first.end <= self.cursor) {
                    waiting.pop_front();
                }
                match waiting.front() {
                    Some(first) if activity == ACTIVITIES && first.start <= self.cursor => {
                        (activity, next) = (index, next.min(first.end));
                    }
                    Some(first) if activity == ACTIVITIES => next = next.min(first.start),
                    _ => {}
                }
            }
            self.sums[activity] += next - self.cursor;
            self.cursor = next;
        }
    }

    /// The whole, and by name the number of ranges and their times.
    pub fn finish(&mut self, end: u64) -> (Breakdown, Vec<(u64, Breakdown)>) {
        self.advance(end);
        let marked = self.marked.iter().map(|&(count, sums)| (count, breakdown(sums)));
        (breakdown(self.sums), marked.collect())
    }
}
