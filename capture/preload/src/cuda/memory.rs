//! Records the calls that allocate, free and share memory.

use super::allocations::{Allocation, allocations};
use super::incoming::{Incoming, Shown};
use super::table::cu::DEVICE;
use super::table::{Api, Arg};
use super::{capture, contexts, driver, guards, objects, streams};
use crate::call::Destination;
use crate::log::Slot;
use crate::os::memory;
use crate::wire;
use crate::wire::cuda::tag;

/// The values of `CUresourcetype` that have an address.
const LINEAR_RESOURCES: [u32; 2] = [2, 3];

/// `location` is 0 if it depends on a pool.
pub fn allocate(incoming: &Incoming, location: u64) -> u64 {
    let mut call = contexts::call(incoming);
    let [width, height] = [Arg::Width, Arg::Height].map(|arg| incoming.get(arg));
    if incoming.has(Arg::Height) {
        call.set(Arg::Size, width.wrapping_mul(height));
    }
    call.set(Arg::Location, if location == 0 { DEVICE } else { location });
    let shown = capture::shown(incoming, incoming.get(Arg::Stream));
    let mut open = incoming.begin(call, shown);
    let padding = guards::allocate(&mut open);
    let start = open.created;
    if let Some(pitch) = memory::word(incoming.get(Arg::DstRowPitch)).filter(|_| start != 0) {
        open.amend(Arg::Size, pitch.wrapping_mul(height));
    }
    if let Some(found) = (location == 0 && start != 0).then(|| driver::location(start)).flatten() {
        open.amend(Arg::Location, found);
    }
    let is_before_window = open.log.destination == Destination::Setup;
    let escapes = match padding.filter(|_| location == DEVICE) {
        Some(padding) => {
            padding.log(&open.log_result(Some((wire::tag::OUTCOME, wire::outcome::WORDS))));
            Slot::default()
        }
        None => open.log_result(is_before_window.then_some((tag::ESCAPES, 1))),
    };
    if start != 0 {
        let call = &open.call;
        let outlives_context = matches!(call.api, Api::CuMemAllocAsync | Api::CuMemMap);
        let allocation = Allocation {
            end: start.saturating_add(call.get(Arg::Size)),
            location: call.get(Arg::Location),
            context: if outlives_context { 0 } else { call.get(Arg::Context) },
            guard: padding.map(|padding| padding.guard),
            escapes,
            has_escaped: false,
            is_exposed: false,
            is_copied: false,
        };
        // What a graph allocates exists only once the graph has been launched.
        (shown != Shown::IfFailed).then(|| allocations().add(start, allocation));
        objects::created(&open);
    }
    open.finish()
}

pub fn free(incoming: &Incoming) -> u64 {
    let (call, start) = (contexts::call(incoming), incoming.get(Arg::Address));
    if capture::shown(incoming, incoming.get(Arg::Stream)) == Shown::IfFailed {
        return incoming.record(call, Shown::IfFailed, |_| {});
    }
    // One call can unmap several neighbours.
    let end = start.saturating_add(incoming.get(Arg::Size).max(1));
    let mut freed = allocations().take(start..end);
    let others: Vec<u64> = freed.iter().map(|&(own, _)| own).filter(|&own| own != start).collect();
    if !incoming.has(Arg::Stream) {
        streams::before_release(incoming);
    }
    let result = incoming.record(call.clone(), objects::release_shown(incoming, start), |open| {
        freed.clear();
        incoming.has(Arg::Stream).then(|| streams::enqueued(open));
    });
    if !freed.is_empty() {
        freed.into_iter().for_each(|(start, allocation)| allocations().add(start, allocation));
        return result;
    }
    let is_shown = |&other: &u64| objects::release_shown(incoming, other) == Shown::Always;
    for other in others.into_iter().filter(is_shown) {
        let mut call = call.clone();
        call.set(Arg::Address, other);
        incoming.add_line(call, 0);
    }
    result
}

/// A call through which kernels or other processes can reach memory without its pointer.
pub fn expose(incoming: &Incoming) -> u64 {
    let (mut call, resource) = (contexts::call(incoming), incoming.get(Arg::Description));
    if memory::uint(resource).is_some_and(|kind| LINEAR_RESOURCES.contains(&kind)) {
        call.set(Arg::Address, memory::word(resource + 8).unwrap_or(0));
    }
    let (address, mut open) = (call.get(Arg::Address), incoming.begin(call, incoming.shown()));
    open.forward();
    let escapes = open.log_result(Some((tag::ESCAPES, 1)));
    // The device's pointer to pinned memory is usually the host's, which the trace shows.
    if open.succeeded() && memory::word(incoming.get(Arg::Created)) != Some(address) {
        escapes.set(0, allocations().escape(address).unwrap_or(0));
    }
    open.finish()
}
