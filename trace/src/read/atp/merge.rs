//! Merges the records of all threads into one order by time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io;

use rustc_hash::FxHashSet;

use super::line_cache::LineCache;
use super::site::Sites;
use crate::Outcome;
use crate::read::record::{Invocation, Position, Record};

/// The records of one block, in file order.
pub(super) trait Stream {
    /// Overwrites `record` with the next one, and returns the time at which that takes effect.
    fn next(&mut self, record: &mut Record, shared: &mut Shared) -> io::Result<Option<u64>>;
}

/// What all streams add to.
pub(super) struct Shared<'a> {
    pub outcome: &'a mut Outcome,
    pub cache: LineCache,
    pub sites: Sites,
    /// The threads that made at least one call.
    pub threads: FxHashSet<u64>,
}

impl<'a> Shared<'a> {
    pub fn new(outcome: &'a mut Outcome) -> Self {
        Self {
            outcome,
            cache: LineCache::default(),
            sites: Sites::default(),
            threads: FxHashSet::default(),
        }
    }
}

/// Hands `sink` every record. Of two with the same time, that of the earlier stream comes first.
pub(super) fn by_time(
    mut streams: Vec<Box<dyn Stream + '_>>,
    shared: &mut Shared,
    sink: &mut dyn FnMut(&Record),
) -> io::Result<()> {
    // The next record of each stream that has any, and a heap of their times and indices.
    let mut heads = Vec::new();
    let mut heap = BinaryHeap::new();
    for stream in &mut streams {
        let mut record = Record::new(Invocation::gap(), Position::default());
        if let Some(time) = stream.next(&mut record, shared)? {
            heap.push(Reverse((time, heads.len())));
            heads.push((stream, record));
        }
    }
    while let Some(mut earliest) = heap.peek_mut() {
        let Reverse((time, index)) = &mut *earliest;
        let (stream, record) = &mut heads[*index];
        sink(record);
        match stream.next(record, shared)? {
            Some(next) => *time = next,
            None => _ = PeekMut::pop(earliest),
        }
    }
    Ok(())
}
