//! How busy a row is in each bucket of time. This stands in for spans that are too many to keep.

use std::ops::Range;

use super::{Class, Span};

/// A bucket's load is rounded up to this many levels.
const LEVELS: u8 = 8;
/// A span is long if it reaches over this many buckets.
const LONG_BUCKETS: usize = 4;

/// Divides a trace's time into buckets, whose length is a power of two.
#[derive(Clone, Copy)]
pub struct Buckets {
    origin: u64,
    length_log2: u32,
    count: usize,
}

impl Buckets {
    pub fn new(extent: &Range<u64>, max_count: usize) -> Self {
        let duration = extent.end - extent.start;
        let length_log2 = (duration / max_count as u64 + 1).next_power_of_two().ilog2();
        Self { origin: extent.start, length_log2, count: (duration >> length_log2) as usize + 1 }
    }

    pub fn length_ns(self) -> u64 {
        1 << self.length_log2
    }

    pub fn is_long(self, span: &Span) -> bool {
        self.index(span.end) - self.index(span.start) >= LONG_BUCKETS
    }

    fn index(self, time: u64) -> usize {
        ((time - self.origin) >> self.length_log2) as usize
    }

    fn end(self, index: usize) -> u64 {
        self.origin + ((index as u64 + 1) << self.length_log2)
    }
}

pub struct Load {
    buckets: Buckets,
    /// By bucket and by [`Class`].
    busy_ns: Vec<[u64; Class::ALL.len()]>,
    /// The latest end of a long span so far.
    long_spans_end: u64,
}

impl Load {
    pub fn new(buckets: Buckets) -> Self {
        Self { buckets, busy_ns: vec![Default::default(); buckets.count], long_spans_end: 0 }
    }

    pub fn add(&mut self, span: &Span, class: Class) {
        let mut start = span.start;
        if self.buckets.is_long(span) {
            // Many long spans that overlap would each walk over the same full buckets.
            start = start.max(self.long_spans_end).min(span.end);
            self.long_spans_end = self.long_spans_end.max(span.end);
        }
        for index in self.buckets.index(start)..self.buckets.index(span.end) + 1 {
            let end = self.buckets.end(index).min(span.end);
            let busy = &mut self.busy_ns[index][class as usize];
            // A span without duration must show too.
            *busy = busy.saturating_add((end - start).max(1));
            start = end;
        }
    }

    /// One character for each bucket: a space if it is empty, else `?` plus [`LEVELS`] times the
    /// class that has most of its time, plus its level from 0.
    pub fn encode(&self) -> String {
        let character = |busy_ns: &[u64; Class::ALL.len()]| {
            let all_ns = busy_ns.iter().copied().fold(0, u64::saturating_add);
            let share = all_ns as f64 / self.buckets.length_ns() as f64;
            let level = ((share * f64::from(LEVELS)) as u8).min(LEVELS - 1);
            match Class::ALL.into_iter().max_by_key(|&class| busy_ns[class as usize]) {
                Some(class) if all_ns > 0 => char::from(b'?' + class as u8 * LEVELS + level),
                _ => ' ',
            }
        };
        self.busy_ns.iter().map(character).collect()
    }
}
