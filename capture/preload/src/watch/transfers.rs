//! The life of a watch, from the enqueue to the wait.

use std::ops::Range;
use std::sync::Arc;

use super::frames::Frame;
use super::frees;
use super::order::{Awaited, Command, Covered};
use super::protection::{Protectable, Protection};
use super::table::{self, Fingerprint, Key, Table, Watch, is_active};
use super::witness::Witness;
use crate::call::OpenCall;
use crate::data::{self, EVERYTHING, Layout, Readable};
use crate::log::Slot;
use crate::wire::{control, observation, outcome};

/// Of a larger source only a sample is compared.
const COMPARED_WHOLE: u64 = 64 << 10;
const COMPARED_WHOLE_WHEN_SANITIZING: u64 = 4 << 20;

/// The host's side of a non-blocking transfer.
pub struct Transfer<'a> {
    /// `None` if its extent is unknown.
    pub layout: Option<Layout>,
    pub is_download: bool,
    /// The program must not change the bytes from now on. That does not hold for an upload that
    /// it can still hold back.
    pub is_final: bool,
    pub protectable: Option<Protectable>,
    pub outcome: &'a Slot,
}

impl Transfer<'_> {
    fn watch(&self, call: &OpenCall) -> Option<Watch> {
        let (layout, is_download) = (self.layout?, self.is_download);
        let is_compared = self.is_final && !is_download;
        let launches = is_compared.then(|| data::transfers().launches_if_final(&layout)).flatten();
        let fingerprint = launches.and_then(|launches| {
            let limit = match call.thread.records(control::WITH_SANITIZER) {
                true => COMPARED_WHOLE_WHEN_SANITIZING,
                false => COMPARED_WHOLE,
            };
            let hash = layout.fingerprint(limit, Readable::Probably);
            self.outcome.set(outcome::WATCH_FLAGS, hash.map_or(outcome::UNCOMPARED, |_| 0));
            Some(Fingerprint { hash: hash?, limit, launches })
        });
        let frame = Frame::holding(layout.range().start, call).map(Arc::new);
        Some(Watch {
            layout,
            is_download,
            fingerprint,
            frame,
            protection: None,
            outcome: self.outcome.clone(),
        })
    }
}

/// Logs it, once, if the source of an upload has changed.
fn compare(watch: &mut Watch, id: u64, witness: Witness) {
    let Some(Fingerprint { hash, limit, launches }) = watch.fingerprint else { return };
    let now = watch.layout.fingerprint(limit, Readable::Doubtful);
    if now == Some(hash) {
        return;
    }
    watch.fingerprint = None;
    if now.is_none() {
        watch.outcome.set(outcome::WATCH_FLAGS, outcome::UNCOMPARED);
    } else if !data::transfers().kernels_may_have_written(&watch.layout, launches) {
        witness.log(observation::CHANGE, id);
    }
}

/// Comes before every call of the program.
#[inline]
pub fn check_frames(call: &OpenCall) {
    if table::has_frames() {
        let mut table = table::lock();
        for key @ (_, id) in table.keys_in_frame(|frame| frame.has_returned_before(call)) {
            table.remove(key);
            Witness::of_call(call).log(observation::RETURN, id);
        }
    }
}

/// Comes before a command that reads or writes this host memory.
#[inline]
pub fn before_use(call: &OpenCall, range: Range<u64>, is_written: bool) {
    if !is_active() {
        return;
    }
    let mut table = table::lock();
    for key @ (_, id) in table.keys_meeting(range) {
        let Some(watch) = table.get_mut(key) else { continue };
        compare(watch, id, Witness::of_call(call));
        watch.fingerprint.take_if(|_| is_written);
        watch.protection = None;
    }
}

/// Follows every command that the driver has accepted, if anything is watched or is to be.
pub fn enqueued(call: &OpenCall, command: &Command, mut transfer: Option<Transfer>) {
    let watch = transfer.as_ref().and_then(|transfer| transfer.watch(call));
    let mut table = table::lock();
    let id = watch.and_then(|watch| start(&mut table, call, command, watch));
    if let Some((id, pages)) = id.zip(transfer.as_mut().and_then(|it| it.protectable.take())) {
        protect(&mut table, (command.queue, id), pages);
    }
    let covered = table.order.enqueue(command, id);
    if command.blocks {
        end(&mut table, &covered, Witness::of_call(call));
    }
    let is_too_large = table.order.is_too_large();
    drop(table);
    match (transfer, id) {
        (Some(_), Some(_)) => frees::inspect_allocator(call.thread),
        (Some(transfer), None) => transfer.outcome.set(outcome::WATCH_FLAGS, outcome::UNWATCHED),
        (None, _) => {}
    }
    if is_too_large {
        forget(EVERYTHING);
    }
}

fn start(table: &mut Table, call: &OpenCall, command: &Command, watch: Watch) -> Option<u64> {
    // A transfer that repeats an earlier one of its queue lasts longer, and so takes its place.
    let repeated = table.meeting(watch.layout.range()).find(|&((queue, _), earlier)| {
        let is_same = (earlier.layout, earlier.is_download) == (watch.layout, watch.is_download);
        is_same && queue == command.queue && command.follows_queue
    });
    if let Some((key, _)) = repeated {
        table.remove(key);
    }
    let id = table.has_room().then(|| call.thread.writer.log.new_id())?;
    watch.outcome.set(outcome::WATCH, id);
    table.insert((command.queue, id), watch);
    Some(id)
}

/// Only pages that no other transfer uses.
fn protect(table: &mut Table, key @ (_, id): Key, protectable: Protectable) {
    let pages = protectable.pages.clone();
    let is_alone = table.meeting(pages.clone()).all(|(other, _)| other == key);
    let Some(watch) = table.get_mut(key).filter(|_| is_alone) else { return };
    let bytes = watch.layout.range();
    watch.protection = Protection::new(protectable, id, bytes.end);
    if watch.protection.is_some() && pages.start <= bytes.start && bytes.end <= pages.end {
        watch.outcome.set(outcome::WATCH_FLAGS, outcome::PROTECTED);
    }
}

/// The program is about to learn that these commands are complete.
#[inline]
pub fn waited(awaited: Awaited, witness: Witness) {
    if is_active() {
        let mut table = table::lock();
        let covered = table.order.covered_by(awaited);
        end(&mut table, &covered, witness);
    }
}

fn end(table: &mut Table, covered: &Covered, witness: Witness) {
    for key @ (_, id) in table.keys_among(covered) {
        let Some(mut watch) = table.remove(key) else { continue };
        if watch.frame.as_ref().is_some_and(|frame| frame.is_overwritten()) {
            witness.log(observation::RETURN, id);
        } else {
            compare(&mut watch, id, witness);
        }
    }
}

/// Ends the watches of this memory without a last look at it.
#[inline]
pub fn forget(range: Range<u64>) {
    if is_active() {
        let mut table = table::lock();
        table.keys_meeting(range).into_iter().for_each(|key| _ = table.remove(key));
    }
}
