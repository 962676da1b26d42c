//! What the rules about blocking transfers share.

use std::ops::Range;

use trace_lint_trace::api::CommandKind;
use trace_lint_trace::device::{DeviceKind, Vendor};
use trace_lint_trace::model::{CallId, Command};

use crate::patterns::Transfer;
use crate::{Change, Context, Cost, Route};

/// NVIDIA's driver takes a non-blocking write of up to this many bytes of ordinary memory at once.
/// Larger writes, and all reads, are slower there when they do not block.
const NVIDIA_INLINE: u64 = 64 << 10;

/// A blocking transfer that the queue's own order may make safe without blocking.
#[derive(Clone)]
pub(super) struct Blocking {
    pub transfer: Transfer,
    pub is_read: bool,
    pub host: Range<u64>,
    pub call: CallId,
    pub unblocked: Change,
}

impl Blocking {
    pub fn of(cx: &Context, command: &Command) -> Option<Self> {
        let (host, device) = (command.host?, cx.model.device(command.device()));
        // On a CPU the transfer is a copy that takes a core either way.
        if !command.blocking || !device.is_gpu {
            return None;
        }
        // Only the wait orders it before later commands, or before those of another thread.
        if !cx.model.order().is_in_order(command.id.queue) || command.queue.is_shared {
            return None;
        }
        let transfer = Transfer::of(command)?;
        let is_staged = device.kind == DeviceKind::Discrete && !host.is_pinned;
        let is_small_write = command.kind == CommandKind::Write && transfer.bytes <= NVIDIA_INLINE;
        if is_staged && device.vendor == Vendor::Nvidia && !is_small_write {
            return None;
        }
        // The host copies ordinary memory itself in a non-blocking call too. Only the time on the
        // bus runs in the background.
        let (driver, cost) = (cx.timing().driver(), cx.timing().step.cost);
        let staging = if is_staged { (cost.device - driver.empty_command()).max(0.0) } else { 0.0 };
        let bus = driver.transfer(Route::PinnedUpload, transfer.bytes).unwrap_or(0.0);
        let copying = (staging - bus).max(0.0);
        let cost =
            Cost { call: cost.call + copying, device: cost.device - copying, ..cost.unblocked() };
        Some(Self {
            transfer,
            is_read: host.is_written,
            host: host.bytes.span(),
            call: cx.model.call(),
            unblocked: Change::To(cost),
        })
    }
}
