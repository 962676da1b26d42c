//! The table of objects: all that are live, and the most recently released.

use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, Hasher};
use std::num::NonZeroU32;

use rustc_hash::FxBuildHasher;

use super::object::{Data, Object, ObjectId, Slot};
use crate::Place;
use crate::api::ObjectKind;

/// How many released objects of each kind are remembered, to recognise their handles.
const REMEMBERED: usize = 4096;
/// A driver's objects lie in one heap or a few. Past this many stretches of 4 GiB, half a handle is
/// not looked up.
const MAX_HIGH_HALVES: usize = 32;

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
    shelves: [Vec<Option<Object>>; Slot::SHELVES],
    free: [Vec<Slot>; Slot::SHELVES],
    serial: u32,
    by_handle: [HashMap<u64, Slot, BuildHasherDefault<HandleHasher>>; ObjectKind::COUNT],
    /// The latest hit in `by_handle`. A call's handles are looked up several times.
    recent: [Cell<Option<(u64, Slot)>>; ObjectKind::COUNT],
    /// Those that the handles of memory objects and samplers have had.
    high_halves: Vec<(ObjectKind, u64)>,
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
    fn at(&self, slot: Slot) -> Option<&Object> {
        self.shelves[slot.shelf()].get(slot.position())?.as_ref()
    }

    #[inline]
    fn place(&mut self, slot: Slot) -> &mut Option<Object> {
        &mut self.shelves[slot.shelf()][slot.position()]
    }

    #[inline]
    pub fn get(&self, id: ObjectId) -> Option<&Object> {
        self.at(id.slot).filter(|object| object.id.serial == id.serial)
    }

    #[inline]
    pub fn get_mut(&mut self, id: ObjectId) -> Option<&mut Object> {
        let place = self.shelves[id.slot.shelf()].get_mut(id.slot.position())?;
        place.as_mut().filter(|object| object.id.serial == id.serial)
    }

    #[inline]
    pub fn find(&self, kind: ObjectKind, handle: u64) -> Option<&Object> {
        match self.recent[kind as usize].get() {
            Some((recent, slot)) if recent == handle => self.at(slot),
            _ => self.look_up(kind, handle),
        }
    }

    #[inline(never)]
    fn look_up(&self, kind: ObjectKind, handle: u64) -> Option<&Object> {
        let slot = *self.by_handle[kind as usize].get(&handle)?;
        self.recent[kind as usize].set(Some((handle, slot)));
        self.at(slot)
    }

    /// Like [`Self::find`], unless the handle may stand for a newer object that was never seen.
    #[inline]
    pub fn find_current(&self, kind: ObjectKind, handle: u64) -> Option<&Object> {
        self.find(kind, handle).filter(|object| object.is_live() || self.is_surely_released(object))
    }

    /// The live memory objects and samplers whose handles end so. `None` if they cannot be found.
    #[inline]
    pub fn with_low_half(&self, low_half: u32) -> Option<impl Iterator<Item = &Object>> {
        let found = move |&(kind, high): &_| self.find(kind, high | u64::from(low_half));
        (self.high_halves.len() <= MAX_HIGH_HALVES)
            .then(|| self.high_halves.iter().filter_map(found).filter(|object| object.is_live()))
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.shelves.iter().flatten().flatten()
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
        let shelf = Slot::shelf_of(kind);
        let slot = self.free[shelf].pop().unwrap_or_else(|| {
            self.shelves[shelf].push(None);
            Slot::new(shelf, self.shelves[shelf].len() - 1)
        });
        let id = ObjectId { serial: NonZeroU32::new(self.serial).unwrap_or(NonZeroU32::MIN), slot };
        if let Some(owner) = owner.and_then(|owner| self.get_mut(owner)) {
            owner.holders += 1;
        }
        let previous = self.by_handle[kind as usize].insert(handle, slot);
        self.recent[kind as usize].set(Some((handle, slot)));
        // Only its handle leads to a released event. Reusing its slot keeps the table in cache.
        if let (ObjectKind::Event, Some(previous)) = (kind, previous)
            && self.place(previous).take_if(|old| old.holders == 0).is_some()
        {
            self.free[shelf].push(previous);
        }
        let high_half = (kind, handle & !u64::from(u32::MAX));
        if is_kernel_argument(kind)
            && self.high_halves.len() <= MAX_HIGH_HALVES
            && !self.high_halves.contains(&high_half)
        {
            self.high_halves.push(high_half);
        }
        self.place(slot).insert(Object {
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
        if let Some(object) = &mut self.shelves[id.slot.shelf()][id.slot.position()] {
            (object.references, object.epoch) = (0, self.epochs[object.kind as usize]);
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
            self.recent[kind as usize].set(None);
        }
        *self.place(id.slot) = None;
        self.free[id.slot.shelf()].push(id.slot);
    }
}
