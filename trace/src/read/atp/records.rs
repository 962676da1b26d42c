//! Calls that are joined with their other lines, in a form that can pass between threads.

use super::additions::DetailLine;
use super::stamp::Executed;
use crate::api::Api;
use crate::call::{Arena, Stored};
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
    #[inline]
    pub fn add_entry(&mut self, entry: Entry) -> Listed {
        Listed { api: entry.api, index: listed(&mut self.entries, entry) }
    }

    #[inline]
    pub fn for_each(&self, sink: &mut impl FnMut(&Call)) {
        for row in &self.rows {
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

    /// Copies rows of several `sources`, each given as the index of its source and its own.
    pub fn gather(&mut self, sources: &[Self], picks: &[(u32, u32)]) {
        // Table by table, so that the processor can wait for many cache misses at once.
        let source = |&(source, _): &(u32, u32)| &sources[source as usize];
        let (first_row, first_entry) = (self.rows.len(), self.entries.len());
        self.rows.extend(picks.iter().map(|pick| source(pick).rows[pick.1 as usize]));
        let rows = self.rows[first_row..].iter().zip(picks);
        self.entries.extend(rows.map(|(row, pick)| source(pick).entries[row.entry as usize]));
        let first_value = self.arena.values.len();
        for (entry, pick) in self.entries[first_entry..].iter_mut().zip(picks) {
            entry.values = entry.values.copied(&source(pick).arena.values, &mut self.arena.values);
        }
        let mut values = first_value..first_value;
        for (offset, pick) in picks.iter().enumerate() {
            let (from, entry) = (source(pick), &mut self.entries[first_entry + offset]);
            values = values.end..values.end + entry.values.len as usize;
            let Arena { values: all, numbers, text } = &mut self.arena;
            for value in &mut all[values.clone()] {
                match value {
                    Stored::List(span) => *span = span.copied(&from.arena.numbers, numbers),
                    Stored::Text(span) => *span = span.copied(&from.arena.text, text),
                    _ => {}
                }
            }
            if entry.own_name.len > 0 {
                entry.own_name = entry.own_name.copied(&from.arena.text, text);
            }
            let row = &mut self.rows[first_row + offset];
            row.entry = (first_entry + offset) as u32;
            if let Some(executed) = from.executions.get(row.execution as usize) {
                let executed = executed.moved(&from.arena, &mut self.arena);
                row.execution = listed(&mut self.executions, executed);
            }
            if let Some(line) = from.details.get(row.details as usize) {
                row.details = listed(&mut self.details, line.clone());
            }
        }
    }
}
