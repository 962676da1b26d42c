//! Whether streams share memory, and so may need the order that the default stream gives them.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_lint_trace::model::{Access, Command, CommandId, ObjectId, PerQueue, QueueId, Touch};

/// What the trace shows of the need for an order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dependence {
    #[default]
    None,
    /// A command of the default stream shares memory with one other stream, and can move there.
    Partner,
    /// Streams have different pointers into one allocation.
    Parts,
    /// A command's memory is unknown, or kernels share an argument that they may only read.
    Unknown,
    Sure,
}

/// The stream that some commands of the default stream would move to, once one uses their memory.
type Partner = Rc<Cell<Option<QueueId>>>;

struct Use {
    command: CommandId,
    bytes: Range<u64>,
    writes: Touch,
    /// For a command of the default stream.
    partner: Option<Partner>,
}

#[derive(Default)]
pub(super) struct Sharing {
    /// By allocation, each stream's latest read and latest write.
    uses: FxHashMap<ObjectId, Vec<Use>>,
    /// The serial number up to which the host has waited, other than through the default stream.
    awaited: PerQueue<u32>,
}

/// Sets the partner. Returns whether it had no other.
fn pair(partner: &Partner, stream: QueueId) -> bool {
    partner.replace(Some(stream)).is_none_or(|old| old == stream)
}

impl Use {
    fn dependence(&self, access: &Access) -> Dependence {
        let own = access.sure_bytes().span();
        if own.end <= self.bytes.start || self.bytes.end <= own.start {
            Dependence::Parts
        } else if self.writes == access.writes && access.writes != Touch::Yes {
            Dependence::Unknown
        } else {
            Dependence::Sure
        }
    }
}

impl Sharing {
    /// Returns the command's strongest need for the default stream's order, and the serial number
    /// of the oldest command that it has one with.
    pub fn add(&mut self, command: &Command, is_default: bool) -> (Dependence, u32) {
        let (stream, mut partner) = (command.id.queue, is_default.then(Partner::default));
        let (mut strongest, mut since) = (Dependence::None, command.id.serial);
        for access in command.touching() {
            let uses = self.uses.entry(access.root).or_default();
            let awaited = |past: &Use| self.awaited.get(past.command.queue).copied().unwrap_or(0);
            uses.retain(|past| past.command.serial > awaited(past));
            for past in uses.iter().filter(|past| past.writes.max(access.writes) != Touch::No) {
                let keeps_order = match (&past.partner, &mut partner) {
                    (None, None) => past.command.queue == stream,
                    (Some(theirs), None) => pair(theirs, stream),
                    (None, Some(own)) => pair(own, past.command.queue),
                    (Some(theirs), Some(own)) => {
                        std::mem::replace(own, theirs.clone()).get().is_none_or(|to| pair(own, to))
                    }
                };
                let found = match keeps_order {
                    true if past.command.queue == stream => continue,
                    true => Dependence::Partner,
                    false => past.dependence(access),
                };
                (strongest, since) = (strongest.max(found), since.min(past.command.serial));
            }
            let (writes, bytes) = (access.writes, access.sure_bytes().span());
            let is_alike = |past: &Use| (past.writes == Touch::No) == (writes == Touch::No);
            uses.retain(|past| past.command.queue != stream || !is_alike(past));
            uses.push(Use { command: command.id, bytes, writes, partner: partner.clone() });
        }
        (strongest, since)
    }

    pub fn note_awaited(&mut self, newest: CommandId) {
        *self.awaited.of(newest.queue) = newest.serial;
    }

    pub fn forget(&mut self, allocation: ObjectId) {
        self.uses.remove(&allocation);
    }
}
