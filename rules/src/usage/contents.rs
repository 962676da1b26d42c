//! What the ranges of a buffer are known to hold.

use std::hash::BuildHasher;
use std::num::NonZeroU64;
use std::ops::Range;

use rustc_hash::FxBuildHasher;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::api::constants::*;
use trace_lint_trace::model::{Access, Bytes, Command, Memory, Model, Shape, Touch};
use trace_lint_trace::{Call, Place};

use crate::timing::Ticket;

/// Per buffer. Further ranges are not followed.
const MAX_HOLDINGS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Creation,
    Upload,
    Read,
}

/// The latest transfer of a range, which nothing can have written since.
#[derive(Clone, Copy, Debug)]
pub struct Holding {
    pub origin: Origin,
    pub place: Place,
    pub ticket: Ticket,
    pub hash: Option<NonZeroU64>,
    /// A hash of the addresses on the host's side.
    pub host: u64,
    pub is_first_use: bool,
    start: u64,
    end: u64,
    /// 0 for a range without gaps, else a hash of its rows.
    layout: u32,
    /// The buffer's count of reads when it was uploaded.
    reads: u32,
}

/// Sorted, and no two overlap.
#[derive(Default)]
pub(super) struct Contents {
    holdings: Vec<Holding>,
    reads: u32,
}

fn layout(bytes: &Bytes) -> u32 {
    if bytes.as_run().is_some() { 0 } else { FxBuildHasher.hash_one(bytes) as u32 | 1 }
}

/// Whether only commands can read and write it.
fn is_sealed(model: &Model, memory: &Memory) -> bool {
    matches!(memory.shape, Shape::Buffer | Shape::Image { .. })
        && !memory.has(CL_MEM_USE_HOST_PTR)
        && memory.interop.is_none()
        && model.mappings(memory.root).all(|mapping| mapping.unmap.is_some())
}

impl Holding {
    fn new(origin: Origin, call: &Call, bytes: &Bytes, ticket: Ticket) -> Self {
        let Range { start, end } = bytes.span();
        let hash = call.details.and_then(|details| NonZeroU64::new(details.hash?));
        let (place, layout) = (call.place, layout(bytes));
        Self {
            origin,
            place,
            ticket,
            hash,
            host: 0,
            is_first_use: false,
            start,
            end,
            layout,
            reads: 0,
        }
    }

    /// `None` for a transfer that proves nothing about the range.
    #[inline]
    pub(super) fn of(
        model: &Model,
        call: &Call,
        command: &Command,
        ticket: Ticket,
        is_first_use: bool,
    ) -> Option<Self> {
        let (access, host) = (command.accesses.first()?, command.host?);
        let has_failed = call.details.is_some_and(|details| details.failed.is_some());
        if has_failed || !access.bytes.is_exact() || !is_sealed(model, model.memory(access.object)?)
        {
            return None;
        }
        let origin = if host.is_written { Origin::Read } else { Origin::Upload };
        let host = FxBuildHasher.hash_one(host.bytes);
        Some(Self { host, is_first_use, ..Self::new(origin, call, &access.bytes, ticket) })
    }

    /// Whether both hashes are known, and equal.
    #[inline]
    pub fn has_hash(&self, hash: Option<u64>) -> bool {
        hash.is_some() && self.hash.map(u64::from) == hash
    }

    /// From its first byte to its last.
    pub fn extent(&self) -> u64 {
        self.end - self.start
    }

    fn is_at(&self, bytes: &Bytes) -> bool {
        bytes.span() == (self.start..self.end) && bytes.is_exact() && self.layout == layout(bytes)
    }
}

impl Contents {
    pub fn initial(model: &Model, call: &Call, memory: &Memory, ticket: Ticket) -> Option<Self> {
        let holding = Holding::new(Origin::Creation, call, &memory.bytes(), ticket);
        let is_known =
            memory.has(CL_MEM_COPY_HOST_PTR) && memory.parent.is_none() && holding.hash.is_some();
        (is_known && is_sealed(model, memory)).then(|| Self { holdings: vec![holding], reads: 0 })
    }

    #[inline]
    fn overlapping(&self, span: Range<u64>) -> Range<usize> {
        let from = self.holdings.partition_point(|holding| holding.end <= span.start);
        from..from + self.holdings[from..].partition_point(|holding| holding.start < span.end)
    }

    #[inline]
    pub fn at(&self, bytes: &Bytes) -> Option<Holding> {
        self.holdings[self.overlapping(bytes.span())]
            .first()
            .filter(|holding| holding.is_at(bytes))
            .copied()
    }

    pub fn has(&self, earlier: &Holding) -> bool {
        let found = self.holdings[self.overlapping(earlier.start..earlier.end)].first();
        found.is_some_and(|now| now.place == earlier.place)
    }

    fn is_unread(holding: &Holding, reads: u32) -> bool {
        holding.origin == Origin::Upload && holding.reads == reads
    }

    /// Drops what `access` may overwrite. Adds to `unread` the uploads that it certainly replaces.
    #[inline]
    fn overwrite(&mut self, access: &Access, unread: &mut Vec<Holding>) -> usize {
        let (touched, reads) = (self.overlapping(access.bytes.span()), self.reads);
        let is_replaced = |holding: &Holding| {
            access.writes == Touch::Yes
                && Self::is_unread(holding, reads)
                && (holding.is_at(&access.bytes)
                    || access.bytes.covers(&Bytes::run(holding.start, holding.extent())))
        };
        unread.extend(self.holdings.drain(touched.clone()).filter(is_replaced));
        touched.start
    }

    /// Any command but a transfer from or to the host.
    #[inline]
    pub fn touch(&mut self, kind: CommandKind, access: &Access, unread: &mut Vec<Holding>) {
        if self.holdings.is_empty() {
            return;
        }
        // Even a kernel that only writes may leave some of the bytes as they were.
        if access.writes != Touch::Yes {
            self.reads = self.reads.wrapping_add(1);
        }
        // A migration may leave the content undefined.
        if access.writes != Touch::No || kind == CommandKind::Migrate {
            self.overwrite(access, unread);
        }
    }

    /// Returns what the same range held before.
    #[inline]
    pub fn transfer(
        &mut self,
        access: &Access,
        new: Option<Holding>,
        unread: &mut Vec<Holding>,
    ) -> Option<Holding> {
        let held = new.and_then(|_| self.at(&access.bytes));
        if access.reads != Touch::No {
            self.reads = self.reads.wrapping_add(1);
            // A read of a part says less than what is known already.
            if held.is_none() && !self.overlapping(access.bytes.span()).is_empty() {
                return None;
            }
        }
        let is_repeat = new.zip(held).is_some_and(|(new, held)| {
            new.origin == Origin::Upload
                && held.origin != Origin::Read
                && new.hash.is_some()
                && new.hash == held.hash
        });
        // The first upload is the one that counts, so it is not dead.
        if is_repeat {
            return held;
        }
        let position = self.overwrite(access, unread);
        if let Some(new) = new.filter(|new| new.extent() > 0 && self.holdings.len() < MAX_HOLDINGS)
        {
            if self.holdings.is_empty() {
                self.holdings.reserve_exact(1);
            }
            self.holdings.insert(position, Holding { reads: self.reads, ..new });
        }
        held
    }

    /// The buffer is gone.
    pub fn discard(self, unread: &mut Vec<Holding>) {
        unread.extend(
            self.holdings.into_iter().filter(|holding| Self::is_unread(holding, self.reads)),
        );
    }
}
