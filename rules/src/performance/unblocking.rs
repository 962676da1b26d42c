//! What the rules about blocking calls share.

use trace_lint_trace::api::CommandKind;
use trace_lint_trace::device::{DeviceKind, Vendor};
use trace_lint_trace::model::{Command, QueueId};

use super::waste::Transfer;
use crate::Context;
use crate::timing::{Account, Cost, Remedy, Route, Ticket};

/// NVIDIA's driver takes a non-blocking write of up to this many bytes of ordinary memory at once.
/// Larger writes, and all reads, are slower there when they do not block.
const NVIDIA_INLINE: u64 = 64 << 10;

/// A value for each queue.
pub struct PerQueue<T>(Vec<T>);

impl<T> Default for PerQueue<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T: Default> PerQueue<T> {
    #[inline]
    pub fn of(&mut self, queue: QueueId) -> &mut T {
        if self.0.len() <= queue.index() {
            self.0.resize_with(queue.index() + 1, T::default);
        }
        &mut self.0[queue.index()]
    }

    /// `None` for a queue that has no value yet.
    #[inline]
    pub fn get(&mut self, queue: QueueId) -> Option<&mut T> {
        self.0.get_mut(queue.index())
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

/// A blocking transfer that the queue's own order may make safe without blocking.
#[derive(Clone, Copy)]
pub struct Blocking {
    pub transfer: Transfer,
    ticket: Ticket,
    /// The time that the host spends copying, which it would also do in a non-blocking call.
    staging: f32,
    /// The time that the bytes then take on the bus.
    bus: f32,
}

impl Blocking {
    #[inline]
    pub fn of(cx: &Context, command: &Command) -> Option<Self> {
        // On a CPU the transfer is a copy that takes a core either way.
        if !command.blocking || command.host.is_none() || !cx.model.device(command.device()).is_gpu
        {
            return None;
        }
        // Only the wait orders it before later commands, or before those of another thread.
        if !cx.model.order().is_in_order(command.id.queue) || command.queue.is_shared {
            return None;
        }
        let (transfer, cost) = (Transfer::of(command)?, cx.timeline.cost);
        let (driver, device) = (cx.timeline.driver(), cx.model.device(command.device()));
        let is_staged = device.kind == DeviceKind::Discrete && !cx.usage.is_pinned;
        let is_small_write = command.kind == CommandKind::Write && transfer.bytes <= NVIDIA_INLINE;
        if is_staged && device.vendor == Vendor::Nvidia && !is_small_write {
            return None;
        }
        let staging = if is_staged { (cost.device - driver.empty_command()).max(0.0) } else { 0.0 };
        let bus = driver.transfer(Route::PinnedUpload, transfer.bytes).unwrap_or(0.0).min(staging);
        Some(Self { transfer, ticket: cx.timeline.ticket, staging, bus })
    }

    pub fn claim(&self, cx: &mut Context, account: Account, remedy: Remedy) {
        cx.timeline.claim(account, self.ticket, remedy, |cost| {
            let moved = self.staging - self.bus;
            Some(Cost { call: cost.call + moved, device: cost.device - moved, ..cost.unblocked() })
        });
    }
}
