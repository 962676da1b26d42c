//! Hashes transferred bytes, but only while they exist and are final.
//!
//! Bytes are not final while an unfinished command may still write them, or while the program can
//! hold their transfer back with a user event. Where that is in doubt there is no hash.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard};

use crate::allocations::{Allocations, Location};
use crate::arguments::Call;
use crate::hash::Digest;
use crate::layout::{self, Layout, Trust};
use crate::log::Words;
use crate::process::Thread;
use crate::sys::{self, lock};
use crate::table::{Api, Arg, cl};
use crate::wire::outcome;
use crate::{commands, describe};

const LARGEST: u64 = 1 << 30;
/// A process may hash this many bytes, and one more for each `NANOSECONDS_PER_BYTE` that it runs.
const ALLOWANCE: u64 = 32 << 30;
const NANOSECONDS_PER_BYTE: u64 = 2;
/// Bounds the search for overlaps. Writers beyond it count as overlapping everything.
const MOST_WRITERS: usize = 512;
const UNLISTED: u64 = 0;
const DESTINATIONS: usize = 16;
const EVERYTHING: Range<u64> = 0..u64::MAX;

pub struct Transfers {
    /// Locked while a finished read is hashed, which keeps other threads from freeing it.
    state: Mutex<State>,
    /// Set once unknown commands can write host memory that we know nothing of.
    shared_memory: AtomicBool,
    started: u64,
    hashed: AtomicU64,
}

#[derive(Default)]
struct State {
    allocations: Allocations,
    writers: Vec<Writer>,
    unlisted: u64,
    /// Of recent reads.
    destinations: [Range<u64>; DESTINATIONS],
    reads: usize,
}

/// An unfinished command that writes host memory.
struct Writer {
    id: u64,
    queue: u64,
    range: Range<u64>,
    /// Of a read that is to be hashed when it finishes.
    read: Option<(Layout, Words)>,
}

/// A read or write that is being enqueued.
pub struct Transfer {
    layout: Option<Layout>,
    reads: bool,
    host_hash: u64,
    /// Whether the bytes of a write that does not block were final before the call.
    settled: bool,
}

impl Transfers {
    pub fn new() -> Self {
        let (shared_memory, hashed) = Default::default();
        Self { state: Mutex::default(), shared_memory, started: sys::now(), hashed }
    }

    fn affords(&self, bytes: u64) -> bool {
        let budget = || ALLOWANCE + (sys::now() - self.started) / NANOSECONDS_PER_BYTE;
        let spend = |spent: u64| {
            Some(spent + bytes).filter(|&total| total <= ALLOWANCE || total <= budget())
        };
        bytes <= LARGEST && self.hashed.fetch_update(Relaxed, Relaxed, spend).is_ok()
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl State {
    fn is_being_written(&self, range: &Range<u64>) -> bool {
        self.unlisted > 0 || self.writers.iter().any(|writer| overlap(&writer.range, range))
    }

    /// Earlier reads into `range` will no longer hold their own bytes.
    fn overwrite(&mut self, range: &Range<u64>) {
        let overlapping = self.writers.iter_mut().filter(|writer| overlap(&writer.range, range));
        overlapping.for_each(|writer| writer.read = None);
    }
}

fn state(thread: &Thread) -> MutexGuard<'static, State> {
    lock(&thread.process.transfers.state)
}

fn is_hashing(thread: &Thread) -> bool {
    thread.process.options.hashes && thread.process.spool.is_open()
}

fn digest(thread: &Thread, layout: &Layout, trust: Trust) -> Option<Digest> {
    let process = thread.process;
    process.transfers.affords(layout.bytes()).then(|| layout.digest(&process.key, trust))?
}

fn note(outcome: Words, digest: Option<Digest>) {
    if let Some(Digest { hash, uniform }) = digest {
        outcome.set(outcome::HASH, hash);
        outcome.set(outcome::HASHED, outcome::PRESENT | if uniform { outcome::UNIFORM } else { 0 });
    }
}

#[inline]
pub fn creates_from_bytes(call: &Call) -> bool {
    describe::creates_program(call.api())
        || call.get(Arg::HostPtr) != 0 && call.get(Arg::MemFlags) & cl::CL_MEM_COPY_HOST_PTR != 0
}

pub fn runs_kernels(call: &Call) -> bool {
    matches!(
        call.api(),
        Api::EnqueueNDRangeKernel | Api::EnqueueTask | Api::EnqueueCommandBufferKHR
    )
}

/// Follows a successful call.
#[inline]
pub fn note_allocation(thread: &Thread, call: &Call, result: u64) {
    let location = match call.api() {
        Api::HostMemAllocINTEL => Location::Pinned,
        Api::SVMAlloc | Api::SVMAllocAMD | Api::DeviceMemAllocINTEL | Api::SharedMemAllocINTEL
            if result != 0 =>
        {
            Location::Device
        }
        _ => return,
    };
    state(thread).allocations.add(result, call.get(Arg::Size), location);
}

/// What a call other than a transfer means for the bytes of transfers.
fn note_other(thread: &Thread, call: &Call, name: &CStr) {
    use Api::*;
    match call.api() {
        SVMFree | SVMFreeAMD | MemFreeINTEL | MemBlockingFreeINTEL => {
            state(thread).allocations.remove(call.get(Arg::SvmPtr))
        }
        EnqueueSVMFree | EnqueueSVMFreeAMD => call
            .list(Arg::SvmPtrs, Arg::Count)
            .for_each(|start| state(thread).allocations.remove(start)),
        SetKernelArgSVMPointer
        | SetKernelArgSVMPointerAMD
        | SetKernelArgMemPointerINTEL
        | CommandSVMMemFillKHR
        | CommandSVMMemcpyKHR => {
            return state(thread).allocations.expose(call.get(Arg::SvmPtr) | call.get(Arg::DstPtr));
        }
        SetKernelExecInfo | SetKernelExecInfoAMD
            if call.get(Arg::ParamName) == cl::CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM
                && crate::memory::half(call.get(Arg::ParamValue)) != Some(0) =>
        {
            return state(thread).allocations.expose_everything();
        }
        Unknown if name.to_bytes().starts_with(b"clEnqueue") => {
            thread.process.transfers.shared_memory.store(true, Relaxed)
        }
        Unknown | EnqueueUnmapMemObject => {}
        _ if runs_kernels(call) => {
            let State { allocations, writers, .. } = &mut *state(thread);
            let reachable =
                writers.iter_mut().filter(|writer| allocations.kernels_can_write(&writer.range));
            return reachable.for_each(|writer| writer.read = None);
        }
        _ => return,
    }
    // An unknown call may be a wait, and the rest can take a read's destination away.
    give_up_reads(thread, |_| true);
}

#[inline]
pub fn before(thread: &Thread, call: &Call, name: &CStr) -> Option<Transfer> {
    use Api::*;
    let shared_memory = &thread.process.transfers.shared_memory;
    let location = |arg| state(thread).allocations.location(call.get(arg));
    let (reads, host) = match call.api() {
        EnqueueReadBuffer | EnqueueReadBufferRect | EnqueueReadImage => (true, Arg::HostPtr),
        EnqueueWriteBuffer | EnqueueWriteBufferRect | EnqueueWriteImage => (false, Arg::HostPtr),
        EnqueueSVMMemcpy | EnqueueSVMMemcpyAMD | EnqueueMemcpyINTEL => {
            match (location(Arg::SrcPtr), location(Arg::DstPtr)) {
                (source, destination) if source < destination => (false, Arg::SrcPtr),
                (source, destination) if source > destination => (true, Arg::DstPtr),
                _ => return None,
            }
        }
        _ => {
            note_other(thread, call, name);
            return None;
        }
    };
    if !is_hashing(thread) || location(host) == Location::Device {
        return None;
    }
    // An image's layout takes a query, which must wait until the driver has accepted the handle.
    let layout = match host {
        Arg::HostPtr => layout::of_buffer_transfer(call),
        _ => Layout::linear(call.get(host), call.get(Arg::Size)),
    };
    let mut transfer = Transfer { layout, reads, host_hash: 0, settled: false };
    let blocks = call.get(Arg::Blocking) != 0;
    if blocks && !reads {
        return Some(transfer);
    }
    transfer.settled = !shared_memory.load(Relaxed) && !commands::may_be_gated(thread, call);
    let reachable = state(thread).allocations.kernels_can_write(&(call.get(host)..u64::MAX));
    transfer.settled &= !(reachable && commands::may_be_running_kernels(thread));
    if let (true, Some(layout)) = (reads, layout) {
        let (range, mut state) = (layout.range(), state(thread));
        state.overwrite(&range);
        let again = state.destinations.contains(&range);
        let comparable = again && transfer.settled && !state.is_being_written(&range);
        if !again {
            let oldest = state.reads % DESTINATIONS;
            state.destinations[oldest] = range;
            state.reads += 1;
        }
        drop(state);
        let before = comparable.then(|| digest(thread, &layout, Trust::Lent)).flatten();
        transfer.host_hash = before.map_or(0, |digest| digest.hash);
    }
    Some(transfer)
}

/// Notes a successful command that will write host memory later, and returns its id if so.
#[inline]
pub fn enqueued(
    thread: &Thread,
    transfer: Option<&mut Transfer>,
    call: &Call,
    result: u64,
    outcome: Words,
) -> Option<u64> {
    if !call.row.enqueues || outcome.is_empty() {
        return None;
    }
    let pixel = layout::pixel_size(call);
    outcome.set(outcome::BYTES, layout::command_bytes(call, pixel));
    let pointed = |arg| call.get(arg)..call.get(arg).saturating_add(call.get(Arg::Size));
    let (range, mut read) = match (transfer, call.api()) {
        (None | Some(Transfer { reads: false, .. }), _) if call.has(Arg::DstPtr) => {
            (pointed(Arg::DstPtr), None)
        }
        (
            None,
            Api::EnqueueSVMMemFill
            | Api::EnqueueSVMMemFillAMD
            | Api::EnqueueMemFillINTEL
            | Api::EnqueueMemsetINTEL,
        ) => (pointed(Arg::SvmPtr), None),
        (Some(transfer), _) => {
            transfer.layout = transfer.layout.or_else(|| layout::of_image_transfer(call, pixel?));
            outcome.set(outcome::HOST_HASH, transfer.host_hash);
            let layout = transfer.reads.then_some(transfer.layout)?;
            let range = layout.map_or(EVERYTHING, |layout| layout.range());
            (range, layout.map(|layout| (layout, outcome)))
        }
        _ if !is_hashing(thread) || call.get(Arg::Blocking) != 0 => return None,
        (_, Api::EnqueueMapBuffer) => (result..result.saturating_add(call.get(Arg::Size)), None),
        (_, Api::EnqueueMapImage | Api::EnqueueNativeKernel) => (EVERYTHING, None),
        _ => return None,
    };
    let mut state = state(thread);
    state.overwrite(&range);
    if call.get(Arg::Blocking) != 0 {
        return None;
    }
    if state.writers.len() == MOST_WRITERS {
        state.unlisted += 1;
        return Some(UNLISTED);
    }
    if thread.process.transfers.shared_memory.load(Relaxed) {
        read = None;
    }
    let id = thread.process.new_id();
    state.writers.push(Writer { id, queue: call.get(Arg::Queue), range, read });
    Some(id)
}

/// Hashes what a successful call has transferred or is bound to transfer.
#[inline]
pub fn after(
    thread: &Thread,
    transfer: Option<Transfer>,
    call: &Call,
    result: u64,
    outcome: Words,
) {
    if outcome.is_empty() {
        return;
    }
    let layout = match transfer {
        Some(Transfer { layout, .. }) if call.get(Arg::Blocking) != 0 => layout,
        Some(Transfer { layout, reads: false, settled: true, .. }) => layout,
        None if describe::creates_program(call.api()) => {
            return describe::hash_program(thread, call, outcome);
        }
        None if !call.row.enqueues && is_hashing(thread) => layout::of_creation(call, result),
        _ => None,
    };
    let layout = layout.filter(|layout| !state(thread).is_being_written(&layout.range()));
    let touched = call.get(Arg::Blocking) != 0 && !call.has(Arg::DstPtr) || !call.row.enqueues;
    let trust = if touched { Trust::Touched } else { Trust::Lent };
    note(outcome, layout.and_then(|layout| digest(thread, &layout, trust)));
}

/// `hashable` says that the command succeeded, and that the program cannot know it yet.
pub fn finished(thread: &Thread, id: u64, hashable: bool) {
    let mut state = state(thread);
    let Some(index) = state.writers.iter().position(|writer| writer.id == id) else {
        state.unlisted = state.unlisted.saturating_sub(1);
        return;
    };
    let writer = state.writers.remove(index);
    // An earlier writer that is still unfinished may land on top of this one.
    let alone = !state.writers.iter().any(|other| overlap(&other.range, &writer.range));
    if let Some((layout, outcome)) = writer.read.filter(|_| hashable && alone) {
        note(outcome, digest(thread, &layout, Trust::Nothing));
    }
}

pub fn add_queues_with_reads(thread: &Thread, queues: &mut Vec<u64>) {
    let state = state(thread);
    queues.extend(state.writers.iter().filter(|w| w.read.is_some()).map(|writer| writer.queue));
}

/// Leaves the unfinished reads of the chosen queues without a hash.
pub fn give_up_reads(thread: &Thread, chosen: impl Fn(u64) -> bool) {
    let mut state = state(thread);
    state.writers.iter_mut().filter(|writer| chosen(writer.queue)).for_each(|w| w.read = None);
}
