//! The part of a run that the user has chosen for judging performance.

use std::fmt;
use std::ops::Range;

use trace_lint_trace::words;

use super::occupancy::{Edge, Occupancy};

/// A moment lies in the phase if it meets every condition. The default is the whole run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Phase {
    /// Nanoseconds after the first call.
    pub from: Option<u64>,
    pub until: Option<u64>,
    /// The name of marked ranges, on any thread. A final `*` stands for any ending.
    pub range: Option<String>,
}

impl Phase {
    pub fn is_whole_run(&self) -> bool {
        *self == Self::default()
    }

    fn names(&self, name: &str) -> bool {
        self.range.as_deref().is_some_and(|range| {
            range.strip_suffix('*').map_or(range == name, |start| name.starts_with(start))
        })
    }
}

/// `range "train" from 2.00 s`.
impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [
            self.range.as_ref().map(|name| format!("range \"{name}\"")),
            self.from.map(|ns| format!("from {}", words::duration(ns))),
            self.until.map(|ns| format!("until {}", words::duration(ns))),
        ];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" "))
    }
}

/// When the run has been in the phase so far.
#[derive(Default)]
pub(super) struct PhaseClock {
    pub phase: Phase,
    /// The times at which `is_in_time` flips, the next one last.
    bounds: Vec<u64>,
    is_in_time: bool,
    open_ranges: u32,
    /// In order. One that has not ended yet ends at `u64::MAX`.
    spans: Vec<Range<u64>>,
}

impl PhaseClock {
    pub fn new(phase: &Phase) -> Self {
        Self { phase: phase.clone(), ..Self::default() }
    }

    pub fn start(&mut self, origin: u64) {
        let Phase { from, until, .. } = self.phase;
        if !self.phase.is_whole_run() {
            let bounds = until.into_iter().chain([from.unwrap_or(0)]);
            self.bounds = bounds.map(|ns| origin.saturating_add(ns)).collect();
        }
    }

    pub fn advance(&mut self, now: u64, occupancy: &mut Occupancy) {
        while let Some(bound) = self.bounds.pop_if(|bound| *bound <= now) {
            self.is_in_time = !self.is_in_time;
            self.update(bound, occupancy);
        }
    }

    /// A marked range begins or ends.
    pub fn mark(&mut self, name: &str, begins: bool, time: u64, occupancy: &mut Occupancy) {
        if self.phase.names(name) {
            self.open_ranges = self.open_ranges.saturating_add_signed(if begins { 1 } else { -1 });
            self.update(time, occupancy);
        }
    }

    fn update(&mut self, time: u64, occupancy: &mut Occupancy) {
        let is_inside = self.is_in_time && (self.phase.range.is_none() || self.open_ranges > 0);
        match self.spans.last_mut().filter(|span| span.end == u64::MAX) {
            Some(open) if !is_inside => open.end = time,
            None if is_inside => self.spans.push(time..u64::MAX),
            _ => return,
        }
        occupancy.mark(time, 0, Edge::Phase { begins: is_inside });
    }

    pub fn contains(&self, time: u64) -> bool {
        let next = || self.spans.get(self.spans.partition_point(|span| span.end <= time));
        self.phase.is_whole_run() || next().is_some_and(|span| span.start <= time)
    }

    /// How much of `whole` lies in the phase.
    pub fn length(&self, whole: &Range<u64>) -> u64 {
        let shared =
            |span: &Range<u64>| span.end.min(whole.end).saturating_sub(span.start.max(whole.start));
        if self.phase.is_whole_run() { shared(whole) } else { self.spans.iter().map(shared).sum() }
    }
}
