//! The table of objects: all that are live, and the most recently released.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, Hasher};
use std::num::NonZeroU32;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::object::{Data, Object, ObjectId};
use crate::Place;
use crate::api::ObjectKind;

/// How many released objects of each kind are remembered, to recognise their handles.
const REMEMBERED: usize = 4096;

/// Puts the handles of one page in neighbouring buckets. Drivers hand out addresses in order, so a
/// table of a million objects then misses the cache once a page, not once an object.
#[derive(Default)]
struct HandleHasher(u64);

impl Hasher for HandleHasher {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = FxBuildHasher.hash_one(bytes);
    }

    #[inline]
    fn write_u64(&mut self, handle: u64) {
        // The table tells the keys of neighbouring buckets apart by the highest bits.
        let tag = handle.wrapping_mul(0x9E37_79B9_7F4A_7C15) & 0xFF << 56;
        self.0 = FxBuildHasher.hash_one(handle >> 12).wrapping_add((handle & 0xFFF) >> 4) ^ tag;
    }

    #[inline]
    fn finish(&self) -> u64 {
        self.0
    }
}

#[derive(Default)]
pub(super) struct Objects {
    slots: Vec<Option<Object>>,
    free: Vec<u32>,
    serial: u32,
    by_handle: [HashMap<u64, u32, BuildHasherDefault<HandleHasher>>; ObjectKind::COUNT],
    /// Live memory objects and samplers by the low half of their handles.
    by_low_half: FxHashMap<u32, SmallVec<[ObjectId; 2]>>,
    released: [VecDeque<ObjectId>; ObjectKind::COUNT],
    /// Goes up whenever an object of the kind may have been created unseen.
    epochs: [u32; ObjectKind::COUNT],
    /// The trace lacks some calls that create the kind, so any address may have come back.
    has_unseen_creations: [bool; ObjectKind::COUNT],
    /// Objects up to this serial number lived through a gap.
    doubted: u32,
}

fn is_kernel_argument(kind: ObjectKind) -> bool {
    matches!(kind, ObjectKind::Memory | ObjectKind::Sampler)
}

impl Objects {
    #[inline]
    pub fn get(&self, id: ObjectId) -> Option<&Object> {
        self.slots.get(id.slot as usize)?.as_ref().filter(|object| object.id == id)
    }

    #[inline]
    pub fn get_mut(&mut self, id: ObjectId) -> Option<&mut Object> {
        self.slots.get_mut(id.slot as usize)?.as_mut().filter(|object| object.id == id)
    }

    #[inline]
    pub fn find(&self, kind: ObjectKind, handle: u64) -> Option<&Object> {
        self.slots[*self.by_handle[kind as usize].get(&handle)? as usize].as_ref()
    }

    /// Like [`Self::find`], unless the handle may stand for a newer object that was never seen.
    #[inline]
    pub fn find_current(&self, kind: ObjectKind, handle: u64) -> Option<&Object> {
        self.find(kind, handle).filter(|object| object.is_live() || self.is_surely_released(object))
    }

    #[inline]
    pub fn with_low_half(&self, low_half: u32) -> &[ObjectId] {
        self.by_low_half.get(&low_half).map_or(&[], SmallVec::as_slice)
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.slots.iter().flatten()
    }

    #[inline]
    pub fn is_counted(&self, object: &Object) -> bool {
        !object.is_exempt && !self.lived_through_gap(object.id)
    }

    #[inline]
    pub fn lived_through_gap(&self, id: ObjectId) -> bool {
        id.serial.get() <= self.doubted
    }

    #[inline]
    pub fn is_surely_released(&self, object: &Object) -> bool {
        !object.is_live()
            && self.is_counted(object)
            && !self.has_unseen_creations[object.kind as usize]
            && object.epoch == self.epochs[object.kind as usize]
    }

    /// Released handles of this kind may have come back.
    pub fn doubt_released(&mut self, kind: ObjectKind) {
        self.epochs[kind as usize] += 1;
    }

    pub fn expect_unseen_creations(&mut self, kind: ObjectKind) {
        self.has_unseen_creations[kind as usize] = true;
    }

    pub fn doubt_all_released(&mut self) {
        self.epochs.iter_mut().for_each(|epoch| *epoch += 1);
    }

    pub fn doubt_all_counts(&mut self) {
        self.doubted = self.serial;
    }

    /// Adds an object with one reference. The handle must not be live.
    #[inline]
    pub fn insert(
        &mut self,
        kind: ObjectKind,
        handle: u64,
        at: Place,
        owner: Option<ObjectId>,
        data: Data,
    ) -> &mut Object {
        self.serial = self.serial.saturating_add(1);
        let slot = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        let id = ObjectId { serial: NonZeroU32::new(self.serial).unwrap_or(NonZeroU32::MIN), slot };
        if let Some(owner) = owner.and_then(|owner| self.get_mut(owner)) {
            owner.holders += 1;
        }
        let previous = self.by_handle[kind as usize].insert(handle, slot);
        // Only its handle leads to a released event. Reusing its slot keeps the table in cache.
        if let (ObjectKind::Event, Some(previous)) = (kind, previous)
            && self.slots[previous as usize].take_if(|old| old.holders == 0).is_some()
        {
            self.free.push(previous);
        }
        if is_kernel_argument(kind) {
            // Beyond two, it only matters that the match is not unique.
            let namesakes = self.by_low_half.entry(handle as u32).or_default();
            if namesakes.len() < 16 {
                namesakes.push(id);
            }
        }
        self.slots[slot as usize].insert(Object {
            id,
            kind,
            handle,
            references: 1,
            created: at,
            counted: at,
            is_foreign: false,
            is_exempt: false,
            owner,
            holders: 0,
            epoch: 0,
            data,
        })
    }

    /// Notes that the object has lost its last reference.
    #[inline]
    pub fn mark_released(&mut self, id: ObjectId) {
        let Some(object) = self.slots[id.slot as usize].as_mut() else { return };
        object.references = 0;
        object.epoch = self.epochs[object.kind as usize];
        if is_kernel_argument(object.kind)
            && let Some(ids) = self.by_low_half.get_mut(&(object.handle as u32))
        {
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                self.by_low_half.remove(&(object.handle as u32));
            }
        }
    }

    /// If nothing keeps the object alive, lets go of its owner and queues it to be forgotten.
    /// `forget` sees each object that drops out of the table.
    #[inline]
    pub fn collect(&mut self, id: ObjectId, mut forget: impl FnMut(&Object)) {
        let mut next = Some(id);
        while let Some(object) = next.and_then(|id| self.get_mut(id)) {
            if object.is_live() || object.holders > 0 {
                return;
            }
            let (id, kind) = (object.id, object.kind as usize);
            next = object.owner.take();
            if let Some(owner) = next.and_then(|owner| self.get_mut(owner)) {
                owner.holders -= 1;
            }
            self.released[kind].push_back(id);
            if self.released[kind].len() > REMEMBERED
                && let Some(oldest) = self.released[kind].pop_front()
            {
                self.remove(oldest, &mut forget);
            }
        }
    }

    #[inline]
    fn remove(&mut self, id: ObjectId, forget: &mut impl FnMut(&Object)) {
        // A retain may have revived it meanwhile.
        let Some(object) = self.get(id).filter(|object| !object.is_live() && object.holders == 0)
        else {
            return;
        };
        forget(object);
        let (kind, handle) = (object.kind, object.handle);
        if self.by_handle[kind as usize].get(&handle) == Some(&id.slot) {
            self.by_handle[kind as usize].remove(&handle);
        }
        self.slots[id.slot as usize] = None;
        self.free.push(id.slot);
    }
}
