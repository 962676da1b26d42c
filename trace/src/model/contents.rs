//! What ranges of buffers are known to hold: the bytes of their latest transfer.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;

use rustc_hash::FxBuildHasher;

use super::access::{Body, Unseen};
use super::blind_spot::BlindSpot;
use super::{Access, Bytes, CallId, CommandId, Model, Name, Object, ObjectId, Role, Touch};
use crate::api::CommandKind;
use crate::operation::{Placement, Shape, UseEffect};
use crate::{Call, Place};

/// In all buffers together.
pub(super) const MAX_RANGES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// The buffer was created with these bytes.
    Creation,
    Upload,
    Download,
}

/// The latest transfer of a range of a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Content {
    pub origin: Origin,
    pub place: Place,
    pub call: CallId,
    pub root: ObjectId,
    /// Of the bytes.
    pub hash: Option<u64>,
    /// Of the addresses on the host's side.
    pub host: u64,
    /// The transfer was the first command on the buffer.
    pub is_first_use: bool,
    start: u64,
    end: u64,
    /// 0 for a range without gaps, else a hash of where its rows lie.
    layout: u32,
    /// The buffer's count of reads at the time.
    reads: u32,
}

/// A launch that may have written a range, though it may as well only have read it.
#[derive(Clone, Copy, Debug)]
pub struct PossibleWriter {
    pub kernel: Name,
    /// `None` if it could reach the range only by following a pointer.
    pub argument: Option<u32>,
}

/// How a command changes what is known.
#[derive(Clone, Debug, Default)]
pub struct ContentChange {
    /// What the very range of a transfer held before it.
    pub before: Option<Content>,
    /// What it would have held, but for a kernel that may have written it.
    pub before_kernel: Option<(Content, PossibleWriter)>,
    /// What it holds from now on.
    pub after: Option<Content>,
    /// The uploads that the command replaces before anything could read them.
    pub unread: Vec<Content>,
    /// The contents that the command may change, other than by replacing them whole.
    pub modified: Vec<Content>,
}

impl Content {
    /// Whether both hashes are known, and equal.
    pub fn has_hash(&self, hash: Option<u64>) -> bool {
        hash.is_some() && self.hash == hash
    }

    /// From its first byte to its last.
    pub fn extent(&self) -> u64 {
        self.end - self.start
    }

    fn is_at(&self, bytes: &Bytes) -> bool {
        bytes.span() == (self.start..self.end) && bytes.is_exact() && self.layout == layout(bytes)
    }
}

fn layout(bytes: &Bytes) -> u32 {
    if bytes.as_run().is_some() { 0 } else { FxBuildHasher.hash_one(bytes) as u32 | 1 }
}

/// Contents by root and start, with some more data. No two overlap.
struct Ranges<T>(BTreeMap<(ObjectId, u64), (Content, T)>);

impl<T> Default for Ranges<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Copy> Ranges<T> {
    /// The highest that meets `span`.
    fn last_in(&self, root: ObjectId, span: &Range<u64>) -> Option<(Content, T)> {
        let (_, found) = self.0.range((root, 0)..(root, span.end)).next_back()?;
        (found.0.end > span.start).then_some(*found)
    }

    fn at(&self, root: ObjectId, bytes: &Bytes) -> Option<(Content, T)> {
        self.0.get(&(root, bytes.span().start)).filter(|found| found.0.is_at(bytes)).copied()
    }

    fn insert(&mut self, content: Content, data: T) {
        self.0.insert((content.root, content.start), (content, data));
    }

    fn remove(&mut self, root: ObjectId, span: Range<u64>, mut each: impl FnMut(Content)) {
        while let Some((content, _)) = self.last_in(root, &span) {
            self.0.remove(&(root, content.start));
            each(content);
        }
    }
}

#[derive(Default)]
pub(super) struct Contents {
    /// Of buffers, and of allocations. A kernel can follow pointers only to the second.
    known: [Ranges<()>; 2],
    before_kernel: Ranges<PossibleWriter>,
    /// Commands that a user event held back. Until they are complete, they may run at any time.
    held: Vec<CommandId>,
}

impl Contents {
    pub fn forget(&mut self, root: ObjectId) {
        self.known.iter_mut().for_each(|known| known.remove(root, 0..u64::MAX, drop));
        self.before_kernel.remove(root, 0..u64::MAX, drop);
    }
}

/// The serial numbers up to which objects may have been used by what the trace does not show.
#[derive(Default)]
pub(super) struct UnseenUse {
    pub any: u32,
    pub allocations: u32,
}

impl Model<'_> {
    /// Whether nothing can have written the range since that transfer.
    pub fn still_holds(&self, content: &Content) -> bool {
        let key = (content.root, content.start);
        let mut now = self.contents.known.iter().filter_map(|known| known.0.get(&key));
        now.any(|(now, _)| now.call == content.call)
    }

    /// What the ranges of this root are known to hold.
    pub fn contents_of(&self, root: ObjectId) -> impl Iterator<Item = &Content> {
        let all = self.contents.known.iter();
        all.flat_map(move |known| known.0.range((root, 0)..(root, u64::MAX)))
            .map(|(_, held)| &held.0)
    }

    /// The uploads that nothing has read, and that the release of `object` makes pointless.
    pub fn unread_uploads(&self, object: &Object) -> Vec<Content> {
        let Some(memory) = object.memory().filter(|_| self.is_freed_by_release(object)) else {
            return Vec::new();
        };
        let all = self.contents_of(object.id);
        all.filter(|content| is_unread(content, memory.usage.reads)).copied().collect()
    }

    pub(super) fn forget_contents(&mut self) {
        (self.contents.known, self.contents.before_kernel) = Default::default();
        let newest = self.objects.newest_serial();
        self.unseen_use = UnseenUse { any: newest, allocations: newest };
    }

    /// A buffer that is created from host memory holds those bytes.
    pub(super) fn note_initial_content(&mut self, id: ObjectId, call: &Call) {
        let is_filled = |it: &&super::Memory| it.properties.is_initialized && it.parent.is_none();
        let Some(bytes) = self.memory(id).filter(is_filled).map(|memory| memory.bytes()) else {
            return;
        };
        if let Some(content) = self.new_content(Origin::Creation, id, &bytes, call) {
            self.contents.known[0].insert(content, ());
        }
    }

    /// `None` if the call proves nothing about the range, since more than commands can write it.
    fn new_content(
        &mut self,
        origin: Origin,
        object: ObjectId,
        bytes: &Bytes,
        call: &Call,
    ) -> Option<Content> {
        let memory = self.memory(object)?;
        let (root, Range { start, end }) = (memory.root, bytes.span());
        let is_sealed = !matches!(memory.shape, Shape::Pipe | Shape::Unknown)
            && !memory.is_visible_outside()
            && memory.properties.placement != Placement::Managed
            && !self.is_mapped(root);
        let has_failed = call.details.is_some_and(|details| details.failed.is_some());
        if !is_sealed || has_failed || !bytes.is_exact() || start == end {
            return None;
        }
        while self.contents.held.pop_if(|held| self.order.is_complete(*held)).is_some() {}
        if !self.contents.held.is_empty() {
            self.blind_spots.insert(BlindSpot::HeldCommands);
            return None;
        }
        if self.contents.known.iter().any(|known| known.0.len() >= MAX_RANGES) {
            self.blind_spots.insert(BlindSpot::TooManyRanges);
            (self.contents.known, self.contents.before_kernel) = Default::default();
        }
        let usage = self.memory(root)?.usage;
        let (place, hash) = (call.place, call.details.and_then(|details| details.hash));
        let (is_first_use, reads, layout) = (!usage.is_used, usage.reads, layout(bytes));
        let (call, host) = (self.call, 0);
        Some(Content {
            origin,
            place,
            call,
            root,
            hash,
            host,
            is_first_use,
            start,
            end,
            layout,
            reads,
        })
    }

    pub(super) fn note_held_command(&mut self, id: CommandId) {
        (self.contents.known, self.contents.before_kernel) = Default::default();
        self.contents.held.pop_if(|held| held.chain == id.chain);
        self.contents.held.push(id);
    }

    /// Applies a command. `kernel` is its kernel's name, if it is a launch.
    pub(super) fn change_contents(
        &mut self,
        body: &Body,
        kernel: Option<Name>,
        call: &Call,
    ) -> ContentChange {
        let mut change = ContentChange::default();
        for access in &body.accesses {
            let transfer = body.host.filter(|_| access.role == Role::Operand).and_then(|host| {
                let origin = if host.is_written { Origin::Download } else { Origin::Upload };
                let content = self.new_content(origin, access.object, &access.bytes, call)?;
                Some(Content { host: FxBuildHasher.hash_one(host.bytes), ..content })
            });
            self.touch_contents(body, access, transfer, kernel, &mut change);
        }
        match (body.unseen, kernel) {
            (Unseen::Nothing, _) => {}
            (Unseen::Allocations, Some(kernel)) => {
                self.unseen_use.allocations = self.objects.newest_serial();
                for (content, ()) in std::mem::take(&mut self.contents.known[1].0).into_values() {
                    let writer = PossibleWriter { kernel, argument: None };
                    self.contents.before_kernel.insert(content, writer);
                }
            }
            _ => self.forget_contents(),
        }
        change
    }

    fn touch_contents(
        &mut self,
        body: &Body,
        access: &Access,
        transfer: Option<Content>,
        kernel: Option<Name>,
        change: &mut ContentChange,
    ) {
        let Some(root) = self.objects.get_mut(access.root).and_then(Object::memory_mut) else {
            return;
        };
        // Even a kernel that only writes may leave some of the bytes as they were.
        if access.writes != Touch::Yes {
            root.usage.reads = root.usage.reads.wrapping_add(1);
        }
        let (reads, span) = (root.usage.reads, access.bytes.span());
        let Contents { known, before_kernel, .. } = &mut self.contents;
        let known = &mut known[usize::from(root.shape == Shape::Allocation)];
        if let Some(new) = transfer {
            change.before = known.at(access.root, &access.bytes).map(|(content, ())| content);
            change.before_kernel = before_kernel.at(access.root, &access.bytes);
            // The first of equal uploads is the one that counts, so it is not dead.
            let is_repeat =
                |old: &Content| old.origin != Origin::Download && old.has_hash(new.hash);
            if new.origin == Origin::Upload && change.before.as_ref().is_some_and(is_repeat) {
                return change.after = change.before;
            }
            // A read of a part says less than what is known already.
            let is_known = known.last_in(access.root, &span).is_some();
            if new.origin == Origin::Download && change.before.is_none() && is_known {
                return;
            }
        } else if access.writes == Touch::No && body.effect != UseEffect::Discards {
            return;
        }
        let writer = kernel.filter(|_| body.kind == CommandKind::Launch);
        let writer = writer.map(|kernel| PossibleWriter { kernel, argument: access.argument() });
        if writer.is_none() {
            before_kernel.remove(access.root, span.clone(), drop);
        }
        known.remove(access.root, span, |old| {
            let is_covered = old.is_at(&access.bytes)
                || access.bytes.covers(&Bytes::run(old.start, old.extent()));
            let is_replaced = access.writes == Touch::Yes && is_covered;
            if is_replaced && is_unread(&old, reads) {
                change.unread.push(old);
            } else if !is_replaced && access.writes != Touch::No {
                change.modified.push(old);
            }
            if let Some(writer) = writer {
                before_kernel.insert(old, writer);
            }
        });
        if let Some(new) = transfer {
            known.insert(*change.after.insert(Content { reads, ..new }), ());
        }
    }
}

fn is_unread(content: &Content, reads: u32) -> bool {
    content.origin == Origin::Upload && content.reads == reads
}
