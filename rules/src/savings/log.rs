//! The steps of the whole run and the changes to them, kept until it is known which are proposed.
//! A long run's go to a temporary file, so memory does not grow with it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use serde::{Deserialize, Serialize};

use super::cost::{Change, Cost};
use super::markers::Scope;

/// How many steps are kept in memory.
const CHUNK: usize = 1 << 15;

/// The end of a command. Queues go by their index, and commands by their serial number.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum End {
    /// Of the last to finish on this queue.
    Queue(u32),
    Command {
        queue: u32,
        serial: u32,
    },
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) enum Action {
    /// A call that involves no queue.
    Host,
    /// `in_flight` counts the commands of its queue whose ends later steps can name.
    Command {
        queue: u32,
        serial: u32,
        is_ordered: bool,
        in_flight: u32,
    },
    Wait(End),
    /// The next command starts, or the next wait ends, no earlier.
    After(End),
    /// As `After`, unless the next command is detached.
    Coupled(End),
    /// The next command takes this share of an engine, such as that of a device's kernels.
    Occupy {
        engine: u32,
        share: f32,
    },
    /// The thread has been waiting for the others.
    Join,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct LoggedStep {
    /// The id of its call. Only a step with a cost is the call's own; others lead up to that.
    pub call: u32,
    pub thread: u32,
    pub action: Action,
    pub cost: Option<Cost>,
    pub scope: Scope,
    /// The trace has the times that the cost is made of.
    pub is_timed: bool,
    /// It is the wait that a framework adds to the thread's latest transfer.
    pub ends_transfer: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct LoggedChange {
    pub call: u32,
    pub group: u32,
    pub change: Change,
}

#[derive(Default, Serialize, Deserialize)]
struct Chunk {
    steps: Vec<LoggedStep>,
    changes: Vec<LoggedChange>,
}

#[derive(Default)]
pub(super) struct Log {
    newest: Chunk,
    file: Option<File>,
    /// The length of each chunk in the file.
    written: Vec<usize>,
    /// Changes to steps that are in the file already. Few faults show that late.
    late: Vec<LoggedChange>,
}

/// Takes the changes up to those of `call` off the front of `sorted`, and returns the call's own.
fn take_changes<'a>(sorted: &mut &'a [LoggedChange], call: u32) -> &'a [LoggedChange] {
    let (taken, rest) = sorted.split_at(sorted.iter().take_while(|it| it.call <= call).count());
    *sorted = rest;
    &taken[taken.partition_point(|change| change.call < call)..]
}

impl Log {
    pub fn add_step(&mut self, step: LoggedStep) {
        // Without a file to write to, the chunk just keeps growing.
        if self.newest.steps.len() == CHUNK && self.write_newest().is_ok() {
            self.newest.steps.clear();
            self.newest.changes.clear();
        }
        self.newest.steps.push(step);
    }

    fn write_newest(&mut self) -> io::Result<()> {
        self.newest.changes.sort_by_key(|change| change.call);
        let bytes = postcard::to_allocvec(&self.newest).map_err(io::Error::other)?;
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        file.write_all(&bytes)?;
        self.written.push(bytes.len());
        Ok(())
    }

    pub fn add_change(&mut self, change: LoggedChange) {
        let is_recent = self.newest.steps.first().is_none_or(|first| first.call <= change.call);
        if is_recent { &mut self.newest.changes } else { &mut self.late }.push(change);
    }

    pub fn latest_mut(&mut self) -> Option<&mut LoggedStep> {
        self.newest.steps.last_mut()
    }

    /// The cost of a recent call's step.
    pub fn cost_mut(&mut self, call: u32) -> Option<&mut Cost> {
        let steps = &mut self.newest.steps;
        let after = steps.partition_point(|step| step.call <= call);
        steps[..after].last_mut().filter(|step| step.call == call)?.cost.as_mut()
    }

    /// Shows `visit` every step in order, with the changes to it.
    pub fn read(&mut self, mut visit: impl FnMut(&LoggedStep, &[LoggedChange])) -> io::Result<()> {
        self.newest.changes.sort_by_key(|change| change.call);
        self.late.sort_by_key(|change| change.call);
        let (mut late, mut changes) = (self.late.as_slice(), Vec::new());
        let mut visit_chunk = |chunk: &Chunk| {
            let mut own = chunk.changes.as_slice();
            for step in &chunk.steps {
                changes.clear();
                if step.cost.is_some() {
                    changes.extend(take_changes(&mut own, step.call));
                    changes.extend(take_changes(&mut late, step.call));
                }
                visit(step, &changes);
            }
        };
        if let Some(file) = &mut self.file {
            file.seek(SeekFrom::Start(0))?;
            for &length in &self.written {
                let mut bytes = vec![0; length];
                file.read_exact(&mut bytes)?;
                visit_chunk(&postcard::from_bytes(&bytes).map_err(io::Error::other)?);
            }
        }
        visit_chunk(&self.newest);
        Ok(())
    }
}
