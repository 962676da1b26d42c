//! Asks the processor for records before they are read, so that the cache misses overlap.

use std::ops::Range;

use prefetch_index::prefetch_index;

use super::records::{ABSENT, Records, Row};
use crate::call::Span;

/// How many rows lie between two steps of a fetch.
const AHEAD: usize = 8;

impl Records {
    /// The steps that start to fetch some rows and their parts, the last step first. Each reads
    /// what the step before it has fetched.
    pub const FETCHES: [fn(&Self, Range<usize>); 3] = [
        |from, rows| from.rows[rows].iter().for_each(|row| from.fetch_values(row)),
        |from, rows| from.rows[rows].iter().for_each(|row| from.fetch_entry(row)),
        |from, rows| rows.for_each(|row| prefetch_index(&from.rows, row)),
    ];

    /// Starts to fetch the rows some way ahead, each part once the one that leads to it has come.
    #[inline]
    pub fn fetch_after(&self, index: usize) {
        prefetch_index(&self.rows, index + 3 * AHEAD);
        let Some([near, .., far]) = self.rows.get(index + AHEAD..=index + 2 * AHEAD) else {
            return;
        };
        self.fetch_entry(far);
        self.fetch_values(near);
    }

    #[inline]
    fn fetch_entry(&self, row: &Row) {
        prefetch_index(&self.entries, row.entry as usize);
        if row.execution != ABSENT {
            prefetch_index(&self.executions, row.execution as usize);
            prefetch_index(&self.executions, row.execution as usize + 1);
        }
    }

    #[inline]
    fn fetch_values(&self, row: &Row) {
        let Span { start, len } = self.entries[row.entry as usize].values;
        for offset in [0, len / 2, len] {
            prefetch_index(&self.arena.values, (start + offset) as usize);
        }
    }
}
