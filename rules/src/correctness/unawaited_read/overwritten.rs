//! Reads whose bytes a later read replaces before the host could have used them.

use rustc_hash::FxHashMap;
use trace_lint_trace::Place;
use trace_lint_trace::model::{Bytes, Command, CommandId, LIMIT, Model};

#[derive(Clone, Copy)]
pub(super) struct Read {
    pub id: CommandId,
    pub place: Place,
    pub bytes: Bytes,
    launches: u32,
    possible_uses: u64,
}

#[derive(Default)]
pub(super) struct LatestReads {
    /// By the first address that each fills.
    reads: FxHashMap<u64, Read>,
    /// Counts the polls, callbacks and commands that may pick up any read's bytes with no wait.
    pub possible_uses: u64,
}

impl LatestReads {
    /// Takes a read into `bytes`, and returns the one that it makes pointless.
    pub fn replace(&mut self, model: &Model, command: &Command, bytes: Bytes) -> Option<Read> {
        let (order, start) = (model.order(), bytes.span().start);
        let earlier = self.reads.remove(&start);
        if self.reads.len() >= LIMIT {
            self.reads.retain(|_, read| !order.is_complete(read.id));
            if self.reads.len() >= LIMIT / 2 {
                self.reads.clear();
            }
        }
        // A benchmark asks for the times of its reads, and not for their bytes.
        let is_timed = command.has_event && command.queue.mode.is_none_or(|mode| mode.is_profiled);
        if !command.blocking && !is_timed {
            let (id, place, launches) = (command.id, command.place, model.launches());
            let possible_uses = self.possible_uses;
            self.reads.insert(start, Read { id, place, bytes, launches, possible_uses });
        }
        earlier.filter(|earlier| {
            let is_replaced = bytes.covers(&earlier.bytes) && command.follows(order, earlier.id);
            // A bandwidth test reads again and again with no kernel in between.
            let has_computed = earlier.launches < model.launches();
            // The host can hold a read back until it has used the one before.
            let is_unused = earlier.possible_uses == self.possible_uses && !command.is_held;
            is_replaced && has_computed && is_unused && !order.is_complete(earlier.id)
        })
    }
}
