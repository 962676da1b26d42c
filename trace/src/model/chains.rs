//! Which commands are complete.
//!
//! A chain is a sequence of commands in which each comes after the one before. An in-order queue is
//! one chain; an out-of-order queue has as many as it has independent commands in flight. A chain's
//! number is used again once all of it is complete.

use super::clock::Clock;
use super::{CommandId, QueueId};

struct Chain {
    queue: QueueId,
    /// The serial numbers of its newest command, and of its newest complete one.
    newest: u32,
    complete: u32,
}

#[derive(Default)]
pub(super) struct Chains {
    all: Vec<Chain>,
    free: Vec<u32>,
    serial: u32,
    /// Every command up to this serial number is assumed to be complete.
    assumed: u32,
}

impl Chains {
    /// Numbers a new command, which extends the chain of one of its `predecessors` if it can.
    pub fn add(
        &mut self,
        queue: QueueId,
        predecessors: impl IntoIterator<Item = CommandId>,
    ) -> CommandId {
        self.serial = self.serial.saturating_add(1);
        let serial = self.serial;
        let can_extend = |id: &CommandId| id.queue == queue && self.is_last_of_open_chain(*id);
        if let Some(last) = predecessors.into_iter().find(can_extend) {
            self.all[last.chain as usize].newest = serial;
            return CommandId { serial, ..last };
        }
        let new = Chain { queue, newest: serial, complete: serial - 1 };
        let chain = self.free.pop().unwrap_or(self.all.len() as u32);
        match self.all.get_mut(chain as usize) {
            Some(reused) => *reused = new,
            None => self.all.push(new),
        }
        CommandId { serial, queue, chain }
    }

    fn is_last_of_open_chain(&self, id: CommandId) -> bool {
        !self.is_complete(id) && self.all[id.chain as usize].newest == id.serial
    }

    pub fn open_count(&self) -> usize {
        self.all.len() - self.free.len()
    }

    /// The newest command of each chain that is not complete.
    pub fn unfinished(&self) -> impl Iterator<Item = CommandId> + '_ {
        let open = (0..).zip(&self.all).filter(|(_, own)| own.complete < own.newest);
        open.map(|(chain, own)| CommandId { serial: own.newest, queue: own.queue, chain })
    }

    pub fn is_complete(&self, id: CommandId) -> bool {
        self.has_reached(id.chain, id.serial)
    }

    fn has_reached(&self, chain: u32, serial: u32) -> bool {
        serial <= self.assumed || serial <= self.all[chain as usize].complete
    }

    pub fn is_assumed_complete(&self, id: CommandId) -> bool {
        id.serial <= self.assumed
    }

    pub fn are_complete(&self, clock: &Clock) -> bool {
        clock.all_complete(&mut |chain, serial| self.has_reached(chain, serial))
    }

    /// Marks a command and those before it in its chain as complete. Returns it if that is news.
    pub fn complete(&mut self, chain: u32, serial: u32) -> Option<CommandId> {
        if self.has_reached(chain, serial) {
            return None;
        }
        let own = &mut self.all[chain as usize];
        own.complete = serial;
        if own.newest == serial {
            self.free.push(chain);
        }
        Some(CommandId { serial, queue: own.queue, chain })
    }

    pub fn assume_all_complete(&mut self) {
        self.assumed = self.serial;
        self.all.clear();
        self.free.clear();
    }
}
