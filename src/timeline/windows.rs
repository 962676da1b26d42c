//! The stretches of time around findings, in which a long trace keeps even its short spans.

use std::collections::BTreeSet;
use std::ops::Range;

use super::{LaneKind, SPANS_PER_CHECKPOINT, Span, Timeline};

/// Sorted, and apart from each other.
pub struct Windows(Vec<Window>);

struct Window {
    time: Range<u64>,
    /// The most spans that it keeps of each [`LaneKind`]. The host's pace sets a window's length,
    /// so a long backlog of commands that runs within one wait can exceed this.
    capacity: usize,
    /// By [`LaneKind`], the spans that touch it.
    counts: [usize; 3],
}

impl Windows {
    /// Each window reaches at least from one checkpoint to the next on either side of its time.
    /// The first of `times` get one, until the windows hold about `max_spans`.
    pub fn new(timeline: &Timeline, times: impl Iterator<Item = u64>, max_spans: usize) -> Self {
        let Timeline { checkpoints, extent, .. } = timeline;
        // Interval n is the time from checkpoint n to the next.
        let mut intervals = BTreeSet::new();
        for time in times {
            let next = checkpoints.partition_point(|&checkpoint| checkpoint <= time);
            intervals.extend(next.saturating_sub(2)..(next + 1).min(checkpoints.len()));
            if intervals.len() * SPANS_PER_CHECKPOINT >= max_spans {
                break;
            }
        }
        let start_of = |interval: usize| match checkpoints.get(interval) {
            Some(_) if interval == 0 => extent.start,
            Some(&time) => time.clamp(extent.start, extent.end),
            None => extent.end,
        };
        let mut windows = Vec::<Window>::new();
        for interval in intervals {
            let time = start_of(interval)..start_of(interval + 1);
            match windows.last_mut().filter(|last| last.time.end >= time.start) {
                Some(last) => {
                    last.time.end = time.end;
                    last.capacity += SPANS_PER_CHECKPOINT;
                }
                None => {
                    let capacity = 2 * SPANS_PER_CHECKPOINT;
                    windows.push(Window { time, capacity, counts: [0; 3] });
                }
            }
        }
        Self(windows)
    }

    /// Counts the span in the windows that it touches, and says whether one has room for it.
    pub fn admit(&mut self, span: &Span, kind: LaneKind) -> bool {
        let first = self.0.partition_point(|window| window.time.end < span.start);
        let mut has_room = false;
        for window in self.0[first..].iter_mut().take_while(|w| w.time.start <= span.end) {
            window.counts[kind as usize] += 1;
            has_room |= window.counts[kind as usize] <= window.capacity;
        }
        has_room
    }

    /// The windows that had room for every span of this kind.
    pub fn complete(&self, kind: LaneKind) -> Vec<Range<u64>> {
        let windows = self.0.iter();
        let complete = windows.filter(|window| window.counts[kind as usize] <= window.capacity);
        complete.map(|window| window.time.clone()).collect()
    }
}
