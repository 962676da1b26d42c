//! The table of objects: all that are live, and the most recently released.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::rc::Rc;

use prefetch_index::prefetch_index;

use super::Clock;
use super::handles::Handles;
use super::object::{Data, Object, ObjectId, Recount, Slot};
use crate::Place;
use crate::api::ObjectKind;

/// How many released objects of each kind are remembered, to recognise their handles.
const REMEMBERED: usize = 4096;
/// A driver's objects lie in one heap or a few. Past this many stretches of 4 GiB, half a handle is
/// not looked up.
const MAX_HIGH_HALVES: usize = 32;

#[derive(Default)]
pub(super) struct Objects {
    shelves: [Vec<Option<Object>>; Slot::SHELVES],
    free: [Vec<Slot>; Slot::SHELVES],
    serial: u32,
    pub newest: ObjectId,
    by_handle: [Handles; ObjectKind::COUNT],
    /// From the object that was last dropped, to spare the next ones an allocation.
    spare: Option<Box<Recount>>,
    pub spare_clock: Option<Rc<Clock>>,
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
    pub fn at(&self, slot: Slot) -> Option<&Object> {
        self.shelves[slot.shelf()].get(slot.position())?.as_ref()
    }

    #[inline]
    fn at_mut(&mut self, slot: Slot) -> Option<&mut Object> {
        self.shelves[slot.shelf()].get_mut(slot.position())?.as_mut()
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
        self.at_mut(id.slot).filter(|object| object.id.serial == id.serial)
    }

    #[inline]
    pub fn find(&self, kind: ObjectKind, handle: u64) -> Option<&Object> {
        match self.by_handle[kind as usize].recent(handle) {
            Some(slot) => self.at(slot),
            None => self.look_up(kind, handle),
        }
    }

    #[inline(never)]
    fn look_up(&self, kind: ObjectKind, handle: u64) -> Option<&Object> {
        let has_it = |slot| self.at(slot).is_some_and(|object| object.handle == handle);
        self.at(self.by_handle[kind as usize].look_up(handle, has_it))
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
            && (object.recount.as_ref())
                .is_some_and(|release| release.epoch == self.epochs[object.kind as usize])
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
        let owner = owner.and_then(|owner| self.get_mut(owner)).map_or(Slot::NONE, |owner| {
            owner.holders += 1;
            owner.id.slot
        });
        let slot = self.slot_for(kind, handle);
        let id = ObjectId { serial: NonZeroU32::new(self.serial).unwrap_or(NonZeroU32::MIN), slot };
        self.newest = id;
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
            recount: None,
            is_foreign: false,
            is_exempt: false,
            owner,
            holders: 0,
            data,
        })
    }

    /// An empty slot, to which the handle now leads.
    #[inline]
    fn slot_for(&mut self, kind: ObjectKind, handle: u64) -> Slot {
        if let Some(previous) = self.find(kind, handle) {
            let slot = previous.id.slot;
            // Only its handle leads to a released event. Reusing its slot keeps the table in cache.
            if kind == ObjectKind::Event && previous.holders == 0 {
                self.vacate(slot);
                return slot;
            }
            self.by_handle[kind as usize].remove(handle, slot);
        }
        let shelf = Slot::shelf_of(kind);
        let slot = self.free[shelf].pop().unwrap_or_else(|| {
            self.shelves[shelf].push(None);
            Slot::new(shelf, self.shelves[shelf].len() - 1)
        });
        self.by_handle[kind as usize].insert(handle, slot);
        slot
    }

    #[inline]
    fn vacate(&mut self, slot: Slot) {
        let Some(object) = self.place(slot).take() else { return };
        self.spare = object.recount;
        if let Data::Event(event) = object.data {
            self.spare_clock = event.after;
        }
    }

    /// Notes a retain or a release, and returns the object for its count to be changed.
    #[inline]
    pub fn recount(&mut self, id: ObjectId, place: Place) -> Option<&mut Object> {
        let object = self.shelves[id.slot.shelf()].get_mut(id.slot.position())?.as_mut()?;
        let recount = Recount { place, epoch: self.epochs[object.kind as usize] };
        let new = || self.spare.take().unwrap_or_else(|| Box::new(recount));
        **object.recount.get_or_insert_with(new) = recount;
        Some(object)
    }

    /// If nothing keeps the object alive, lets go of its owner and queues it to be forgotten.
    /// `forget` sees each object that drops out of the table.
    #[inline]
    pub fn collect(&mut self, id: ObjectId, mut forget: impl FnMut(&Object)) {
        let mut next = id.slot;
        while let Some(object) = self.at_mut(next) {
            if object.is_live() || object.holders > 0 {
                return;
            }
            let (id, kind) = (object.id, object.kind as usize);
            next = std::mem::replace(&mut object.owner, Slot::NONE);
            if let Some(owner) = self.at_mut(next) {
                owner.holders -= 1;
            }
            self.released[kind].push_back(id);
            if self.released[kind].len() > REMEMBERED
                && let Some(oldest) = self.released[kind].pop_front()
            {
                self.remove(oldest, &mut forget);
                // It goes next, and has long left the cache.
                let slot = self.released[kind][1].slot;
                prefetch_index(&self.shelves[slot.shelf()], slot.position());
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
        self.by_handle[kind as usize].remove(handle, id.slot);
        self.vacate(id.slot);
        self.free[id.slot.shelf()].push(id.slot);
    }
}
