//! Calls that are joined with their other lines, in a form that can pass between threads.

use super::additions::DetailLine;
use super::stamp::Executed;
use crate::api::Api;
use crate::call::Arena;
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
    pub fn call(&self, row: &Row) -> Call<'_> {
        let mut call = self.entries[row.entry as usize].call(&self.arena, row.at);
        call.place.stack = row.stack;
        if let Some(executed) = self.executions.get(row.execution as usize) {
            call.execution = Some(executed.view(&self.arena));
        }
        if let Some(line) = self.details.get(row.details as usize) {
            (call.returned, call.details) = (!line.running, Some(&line.details));
            if let Some(times) = call.execution.as_mut().and_then(|run| run.times.as_mut()) {
                times.is_estimate = line.details.has_estimated_times;
            }
        }
        call
    }

    /// `names` is the arena that holds those of `executed`.
    #[inline]
    pub fn add_execution(&mut self, executed: &Executed, names: &Arena) -> u32 {
        listed(&mut self.executions, executed.moved(names, &mut self.arena))
    }
}
