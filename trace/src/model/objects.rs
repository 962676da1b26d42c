//! The table of objects: the live ones, and released ones for as long as a call may still name them.

use std::cmp::Reverse;
use std::num::NonZeroU32;

use rustc_hash::{FxHashMap, FxHashSet};

use super::object::{Data, Object, ObjectId};
use super::{CallId, LIMIT};
use crate::Place;
use crate::api::ObjectKind;
use crate::operation::Handle;

#[derive(Default)]
pub(super) struct Objects {
    slots: Vec<Option<Object>>,
    free: Vec<u32>,
    serial: u32,
    /// The slot of the newest object with each handle.
    by_handle: FxHashMap<Handle, u32>,
    /// At this many objects, those that nothing can name any more are dropped.
    sweep_at: usize,
    /// The kinds of which released objects were dropped though their handles had not come back.
    forgotten: FxHashSet<ObjectKind>,
    /// The latest call that may have created an object unseen: of each kind, and of any.
    unseen_creation: FxHashMap<ObjectKind, CallId>,
    any_unseen_creation: CallId,
    /// Objects up to this serial number lived through a gap in the trace.
    before_gap: u32,
}

impl Objects {
    pub fn get(&self, id: ObjectId) -> Option<&Object> {
        self.slots.get(id.slot as usize)?.as_ref().filter(|object| object.id == id)
    }

    pub fn get_mut(&mut self, id: ObjectId) -> Option<&mut Object> {
        self.slots.get_mut(id.slot as usize)?.as_mut().filter(|object| object.id == id)
    }

    pub fn find(&self, handle: Handle) -> Option<&Object> {
        self.slots[*self.by_handle.get(&handle)? as usize].as_ref()
    }

    pub fn find_mut(&mut self, handle: Handle) -> Option<&mut Object> {
        self.slots[*self.by_handle.get(&handle)? as usize].as_mut()
    }

    /// Like [`Self::find`], unless the handle may stand for a newer object that was never seen.
    pub fn find_current(&self, handle: Handle) -> Option<&Object> {
        self.find(handle).filter(|object| object.is_live() || self.is_surely_released(object))
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.slots.iter().flatten()
    }

    pub fn newest_serial(&self) -> u32 {
        self.serial
    }

    pub fn has_forgotten(&self, kind: ObjectKind) -> bool {
        self.forgotten.contains(&kind)
    }

    pub fn is_counted(&self, object: &Object) -> bool {
        !object.is_exempt && !self.lived_through_gap(object.id)
    }

    pub fn lived_through_gap(&self, id: ObjectId) -> bool {
        id.serial.get() <= self.before_gap
    }

    pub fn is_surely_released(&self, object: &Object) -> bool {
        let Some((_, release)) = object.recount.as_deref().filter(|_| !object.is_live()) else {
            return false;
        };
        let unseen = self.unseen_creation.get(&object.kind).copied().unwrap_or_default();
        self.is_counted(object) && unseen.max(self.any_unseen_creation) < *release
    }

    /// Handles that were released up to `call` may have come back, those of `kind` or all.
    pub fn note_unseen_creation(&mut self, kind: Option<ObjectKind>, call: CallId) {
        let latest = match kind {
            Some(kind) => self.unseen_creation.entry(kind).or_default(),
            None => &mut self.any_unseen_creation,
        };
        *latest = call.max(*latest);
    }

    pub fn note_gap(&mut self) {
        self.before_gap = self.serial;
    }

    /// Adds an object with one reference. The handle must not be live.
    pub fn insert(
        &mut self,
        (kind, handle): Handle,
        created: Place,
        owner: Option<ObjectId>,
        data: Data,
    ) -> &mut Object {
        self.serial = self.serial.saturating_add(1);
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.by_handle.insert((kind, handle), slot);
        self.slots[slot as usize].insert(Object {
            id: ObjectId { serial: NonZeroU32::MIN.saturating_add(self.serial - 1), slot },
            kind,
            handle,
            references: 1,
            is_foreign: false,
            created,
            launches_before: 0,
            data,
            is_exempt: false,
            owner,
            dependants: 0,
            recount: None,
        })
    }

    /// Keeps an object alive for the sake of another, until [`Self::let_go`].
    pub fn hold(&mut self, id: ObjectId) {
        self.get_mut(id).into_iter().for_each(|object| object.dependants += 1);
    }

    pub fn let_go(&mut self, id: ObjectId) {
        self.get_mut(id).into_iter().for_each(|object| object.dependants -= 1);
        self.collect(id);
    }

    /// If nothing keeps the object alive, lets go of what it keeps alive.
    pub fn collect(&mut self, id: ObjectId) {
        let mut next = self.get_mut(id);
        while let Some(object) = next.filter(|object| !object.is_live() && !object.has_dependants())
        {
            let Some(owner) = object.owner.take() else { return };
            next = self.get_mut(owner);
            next.iter_mut().for_each(|owner| owner.dependants -= 1);
        }
    }

    /// Now and then drops the released objects that no handle and no kernel argument leads to, and
    /// all but the latest [`LIMIT`] of each kind. `dropped` sees each.
    pub fn sweep(&mut self, mut dropped: impl FnMut(&Object)) {
        if self.slots.len() - self.free.len() < self.sweep_at {
            return;
        }
        let kernels = self.all().filter(|object| object.is_live()).filter_map(Object::kernel);
        let arguments = kernels.flat_map(|kernel| kernel.bound());
        let bound: FxHashSet<_> = arguments.filter_map(|(_, set)| set.binding.object()).collect();
        let is_dead = |object: &&Object| !object.is_live() && !object.has_dependants();
        let dead = self.all().filter(is_dead).filter(|object| !bound.contains(&object.id));
        let (mut named, mut unwanted): (Vec<_>, Vec<_>) = dead
            .map(|object| (object.kind, object.handle, object.counted().time, object.id.slot))
            .partition(|&(kind, handle, _, slot)| {
                self.by_handle.get(&(kind, handle)) == Some(&slot)
            });
        if named.len() > LIMIT {
            named.sort_by_key(|&(kind, _, released, _)| (kind, Reverse(released)));
        }
        for of_kind in named.chunk_by(|one, other| one.0 == other.0) {
            for &(kind, handle, released, slot) in of_kind.get(LIMIT..).unwrap_or_default() {
                self.forgotten.insert(kind);
                self.by_handle.remove(&(kind, handle));
                unwanted.push((kind, handle, released, slot));
            }
        }
        for (.., slot) in unwanted {
            self.slots[slot as usize].take().iter().for_each(&mut dropped);
            self.free.push(slot);
        }
        let count = self.slots.len() - self.free.len();
        self.sweep_at = (count + count / 2 + 1024).max(self.slots.len());
    }
}
