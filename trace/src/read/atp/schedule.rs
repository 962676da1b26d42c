//! The order of the next calls, as it passes from the merge to the replay and back.
//!
//! The records themselves stay in the runs that they were parsed into. Those of many threads lie
//! far apart, so the replay asks the processor for each before its turn.

use std::{mem, slice};

use prefetch_index::prefetch_index;

use super::records::{ABSENT, Records, Row};
use crate::Call;
use crate::call::Span;

/// How many turns lie between two steps of a fetch.
const AHEAD: usize = 8;

/// Where the replay keeps a run.
pub(super) type Slot = u32;

#[derive(Clone, Copy)]
pub(super) struct Turn {
    pub slot: Slot,
    pub row: u32,
}

#[derive(Default)]
pub(super) struct Schedule {
    /// The runs that the replay has yet to get.
    pub begun: Vec<(Slot, Records)>,
    pub turns: Vec<Turn>,
    /// The runs whose last turn is here, and the size of their lists and texts.
    pub ended: Vec<Slot>,
    pub ended_bytes: usize,
    /// Those runs, on the way back.
    pub spent: Vec<Records>,
}

impl Schedule {
    /// Only very long lines make it so.
    pub fn is_large(&self) -> bool {
        self.ended_bytes >= 4 << 20
    }

    /// `runs` has, by slot, those that have begun and not ended.
    #[inline]
    pub fn play(&mut self, runs: &mut Vec<Records>, sink: &mut impl FnMut(&Call)) {
        for (slot, run) in self.begun.drain(..) {
            runs.resize_with(runs.len().max(slot as usize + 1), Records::default);
            runs[slot as usize] = run;
        }
        for (index, &turn) in self.turns.iter().enumerate() {
            fetch(runs, &self.turns[index..]);
            let (run, row) = find(runs, turn);
            sink(&run.call(row));
        }
        self.turns.clear();
        self.spent.extend(self.ended.drain(..).map(|slot| mem::take(&mut runs[slot as usize])));
    }
}

#[inline]
fn find(runs: &[Records], turn: Turn) -> (&Records, &Row) {
    let run = &runs[turn.slot as usize];
    (run, &run.rows[turn.row as usize])
}

/// An item may lie in two lines of the cache.
#[inline]
fn fetch_item<T>(items: &[T], index: u32) {
    prefetch_index(items, index as usize);
    prefetch_index(items, index as usize + 1);
}

/// Starts to fetch the parts of later calls, each once the one that leads to it has come.
#[inline]
fn fetch(runs: &[Records], turns: &[Turn]) {
    let Some(turns) = turns.first_chunk::<{ 4 * AHEAD + 1 }>() else { return };
    prefetch_index(turns, 8 * AHEAD);
    let run = &runs[turns[4 * AHEAD].slot as usize];
    prefetch_index(slice::from_ref(&run.rows), 0);
    fetch_item(slice::from_ref(&run.arena), 0);

    let Turn { slot, row } = turns[3 * AHEAD];
    fetch_item(&runs[slot as usize].rows, row);

    let (run, row) = find(runs, turns[2 * AHEAD]);
    fetch_item(&run.entries, row.entry);
    if row.execution != ABSENT {
        fetch_item(&run.executions, row.execution);
    }

    let (run, row) = find(runs, turns[AHEAD]);
    let Span { start, len } = run.entries[row.entry as usize].values;
    for offset in [0, len / 2, len] {
        prefetch_index(&run.arena.values, (start + offset) as usize);
    }
    if let Some(executed) = run.executions.get(row.execution as usize) {
        prefetch_index(&run.arena.text, executed.names.start as usize);
        prefetch_index(&run.arena.numbers, 0);
    }
}
