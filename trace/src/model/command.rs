//! A command on a queue, and the memory that it touches.

use super::{Bytes, Clock, CommandId, DeviceId, Kernel, Mapping, Name, ObjectId, Order, Queue};
use crate::api::CommandKind;
use crate::{DeviceTimes, Place};

/// How sure it is that a command reads, or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Touch {
    No,
    /// A kernel argument of which nothing more is known.
    May,
    /// A kernel argument that is declared or flagged for it. The kernel need not use it.
    Likely,
    /// Every byte, as a transfer does.
    Yes,
}

/// A command's use of one memory object. Unmap, migrate, acquire and release may touch no byte.
#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub object: ObjectId,
    pub root: ObjectId,
    /// In the root.
    pub bytes: Bytes,
    pub reads: Touch,
    pub writes: Touch,
    /// The index of the kernel argument.
    pub argument: Option<u32>,
}

impl Access {
    /// How sure it is that the command reads or writes at all.
    #[inline]
    pub fn touch(&self) -> Touch {
        self.reads.max(self.writes)
    }

    #[inline]
    pub fn touches(&self) -> bool {
        self.touch() != Touch::No
    }
}

/// The host's side of a transfer.
#[derive(Clone, Copy, Debug)]
pub struct HostAccess {
    /// As addresses. Inexact, and reaching to the end of memory, where the extent is unknown.
    pub bytes: Bytes,
    /// The command fills this memory.
    pub is_written: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    pub kernel_id: ObjectId,
    pub kernel: &'a Kernel,
    pub name: Name,
    /// From 1 to 3. Unused dimensions have the size 1.
    pub dimensions: usize,
    pub global: [u64; 3],
    /// `None` where the driver chooses.
    pub local: Option<[u64; 3]>,
    pub has_offset: bool,
}

impl Launch<'_> {
    pub fn work_items(&self) -> u64 {
        product(self.global)
    }

    pub fn group_size(&self) -> Option<u64> {
        self.local.map(product)
    }

    pub fn groups(&self) -> Option<u64> {
        let local = self.local?;
        Some(product([0, 1, 2].map(|axis| self.global[axis].div_ceil(local[axis].max(1)))))
    }
}

#[inline]
pub(super) fn product(sizes: [u64; 3]) -> u64 {
    sizes.into_iter().fold(1, u64::saturating_mul)
}

#[derive(Clone, Copy, Debug)]
pub struct Command<'a> {
    pub id: CommandId,
    /// An SVM copy from or to ordinary host memory is a write or a read.
    pub kind: CommandKind,
    pub place: Place,
    pub queue_id: ObjectId,
    pub queue: &'a Queue,
    pub blocking: bool,
    /// The program asked for its event.
    pub has_event: bool,
    /// A copy has its source first.
    pub accesses: &'a [Access],
    /// It may also touch memory that is not in `accesses`.
    pub has_unseen_accesses: bool,
    pub host: Option<HostAccess>,
    /// What it transfers, fills or maps.
    pub bytes: Option<u64>,
    pub launch: Option<Launch<'a>>,
    /// What a map opens, or what an unmap closes.
    pub mapping: Option<&'a Mapping>,
    pub times: Option<DeviceTimes>,
    /// The unfinished commands that it comes after, apart from those before it on an in-order queue.
    pub after: Option<&'a Clock>,
    /// It may come after more, or less: its wait list is hidden or has an event of unknown origin.
    pub has_unseen_dependencies: bool,
    /// A user event that holds it back.
    pub gate: Option<CommandId>,
}

impl Command<'_> {
    #[inline]
    pub fn device(&self) -> DeviceId {
        self.queue.device
    }

    /// Whether `earlier` happens before this command. Ask while the command is being reported.
    #[inline]
    pub fn follows(&self, order: &Order, earlier: CommandId) -> bool {
        (earlier.queue == self.id.queue
            && earlier.number < self.id.number
            && order.is_in_order(earlier.queue))
            || order.is_complete(earlier)
            || self.after.is_some_and(|after| after.contains(earlier))
    }

    /// Whether nothing orders `earlier` and this command. An unset user event may yet do so.
    #[inline]
    pub fn races_with(
        &self,
        order: &Order,
        earlier: CommandId,
        earlier_gate: Option<CommandId>,
    ) -> bool {
        !self.follows(order, earlier)
            && self.gate.is_none()
            && earlier_gate.is_none_or(|gate| order.is_complete(gate))
    }

    #[inline]
    pub(super) fn past(&self, access: Access) -> PastAccess {
        PastAccess {
            access,
            command: self.id,
            kind: self.kind,
            place: self.place,
            kernel: self.launch.map(|launch| launch.name),
            has_offset: self.launch.is_some_and(|launch| launch.has_offset),
            gate: self.gate,
        }
    }
}

/// An access by an earlier command.
#[derive(Clone, Copy, Debug)]
pub struct PastAccess {
    pub access: Access,
    pub command: CommandId,
    pub kind: CommandKind,
    pub place: Place,
    pub kernel: Option<Name>,
    pub has_offset: bool,
    pub gate: Option<CommandId>,
}

/// An HSA dispatch or asynchronous copy. Nothing in a trace orders these.
#[derive(Clone, Copy, Debug)]
pub struct HsaCommand<'a> {
    /// `None` for a copy.
    pub kernel: Option<Name>,
    /// Where it runs, or a copy's destination.
    pub device: DeviceId,
    pub source: Option<DeviceId>,
    pub global: &'a [u64],
    pub local: &'a [u64],
    pub bytes: Option<u64>,
    pub times: Option<DeviceTimes>,
}
