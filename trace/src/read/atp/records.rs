//! Calls that are joined with their other lines, in a form that can pass between threads.

use std::ops::Range;

use super::additions::DetailLine;
use super::stamp::Executed;
use crate::api::Api;
use crate::call::{Arena, Span, Stored};
use crate::read::batch::Store;
use crate::read::entry::{Entry, Position};
use crate::{Call, StackId};

/// An index that no table has.
pub(super) const ABSENT: u32 = u32::MAX;

/// Adds an item to a table, and returns its index.
#[inline]
pub(super) fn listed<T>(table: &mut Vec<T>, item: T) -> u32 {
    table.push(item);
    table.len() as u32 - 1
}

/// One call. Its parts are indices into the tables of its [`Records`].
#[derive(Clone, Copy)]
pub(super) struct Row {
    pub at: Position,
    pub stack: StackId,
    /// Equal lines can share one.
    pub entry: u32,
    pub execution: u32,
    pub details: u32,
}

impl Row {
    #[inline]
    pub fn new(at: Position, entry: u32) -> Self {
        Self { at, stack: StackId::NONE, entry, execution: ABSENT, details: ABSENT }
    }
}

/// An entry in [`Records`].
#[derive(Clone, Copy)]
pub(super) struct Listed {
    pub api: Api,
    pub index: u32,
}

#[derive(Default)]
pub(super) struct Records {
    pub rows: Vec<Row>,
    pub entries: Vec<Entry>,
    pub executions: Vec<Executed>,
    pub details: Vec<DetailLine>,
    pub arena: Arena,
}

impl Store for Records {
    fn clear(&mut self) {
        self.rows.clear();
        self.entries.clear();
        self.executions.clear();
        self.details.clear();
        self.arena.clear();
    }
}

impl Records {
    /// Leaves only that many rows, each to be overwritten.
    pub fn reset(&mut self, len: usize) {
        let mut rows = std::mem::take(&mut self.rows);
        rows.resize(len, Row::new(Position::default(), ABSENT));
        self.clear();
        self.rows = rows;
    }

    #[inline]
    pub fn add_entry(&mut self, entry: Entry) -> Listed {
        Listed { api: entry.api, index: listed(&mut self.entries, entry) }
    }

    #[inline]
    pub fn for_each(&self, sink: &mut impl FnMut(&Call)) {
        for (index, row) in self.rows.iter().enumerate() {
            // Another core wrote all this, and may be far away.
            self.fetch_after(index);
            let mut call = self.entries[row.entry as usize].call(&self.arena, row.at);
            call.place.stack = row.stack;
            if let Some(executed) = self.executions.get(row.execution as usize) {
                call.execution = Some(executed.view(&self.arena));
            }
            if let Some(line) = self.details.get(row.details as usize) {
                (call.returned, call.details) = (!line.running, Some(&line.details));
            }
            sink(&call);
        }
    }

    /// `names` is the arena that holds those of `executed`.
    #[inline]
    pub fn add_execution(&mut self, executed: &Executed, names: &Arena) -> u32 {
        listed(&mut self.executions, executed.moved(names, &mut self.arena))
    }

    /// Overwrites the rows at `positions` with those of `from`, and copies what they refer to.
    pub fn scatter(&mut self, from: &Self, rows: Range<usize>, positions: &[u64]) {
        let rows = &from.rows[rows];
        let mut copies = [(ABSENT, ABSENT); 32];
        for (&(mut row), &position) in rows.iter().zip(positions) {
            let slot = row.entry as usize % copies.len();
            let copy = &mut copies[slot];
            if copy.0 != row.entry {
                *copy = (row.entry, self.copy_entry(from, row.entry));
            }
            row.entry = copy.1;
            if let Some(executed) = from.executions.get(row.execution as usize) {
                row.execution = self.add_execution(executed, &from.arena);
            }
            if let Some(line) = from.details.get(row.details as usize) {
                row.details = listed(&mut self.details, line.clone());
            }
            self.rows[position as usize] = row;
        }
    }

    #[inline]
    fn copy_entry(&mut self, from: &Self, index: u32) -> u32 {
        let mut entry = from.entries[index as usize];
        let Arena { values, numbers, text } = &mut self.arena;
        let first_value = values.len();
        values.extend(entry.values.of(&from.arena.values).iter().map(|value| match *value {
            Stored::List(span) => Stored::List(span.copied(&from.arena.numbers, numbers)),
            Stored::Text(span) => Stored::Text(span.copied(&from.arena.text, text)),
            plain => plain,
        }));
        entry.values.start = first_value as u32;
        entry.own_name = match entry.own_name.len {
            0 => Span::default(),
            _ => entry.own_name.copied(&from.arena.text, text),
        };
        listed(&mut self.entries, entry)
    }
}
