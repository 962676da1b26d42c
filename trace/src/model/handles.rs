//! Leads from a handle to the slot of its newest object, for one kind of object.

use std::cell::Cell;
use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;

use super::object::Slot;

pub(super) struct Handles {
    /// Each with the digest of its handle. The object has the handle itself.
    table: HashTable<(u32, Slot)>,
    /// The latest answer. A call's handles are looked up several times.
    recent: Cell<(u64, Slot)>,
}

impl Default for Handles {
    fn default() -> Self {
        Self { table: HashTable::new(), recent: Cell::new((0, Slot::NONE)) }
    }
}

/// Puts the handles of one page in neighbouring buckets. Drivers hand out addresses in order, so a
/// table of a million objects then misses the cache once a page, not once an object.
#[inline]
fn digest(handle: u64) -> u32 {
    (FxBuildHasher.hash_one(handle >> 12) as u32).wrapping_add((handle as u32 & 0xFFF) >> 4)
}

/// The table tells the keys of neighbouring buckets apart by the highest bits.
#[inline]
fn hash(digest: u32) -> u64 {
    u64::from(digest.wrapping_mul(0x9E37_79B9)) << 32 | u64::from(digest)
}

impl Handles {
    #[inline]
    pub fn recent(&self, handle: u64) -> Option<Slot> {
        let (recent, slot) = self.recent.get();
        (recent == handle).then_some(slot)
    }

    /// `has_it` says whether the object in a slot has the handle.
    #[inline]
    pub fn look_up(&self, handle: u64, has_it: impl Fn(Slot) -> bool) -> Slot {
        let digest = digest(handle);
        let found = self.table.find(hash(digest), |&(own, slot)| own == digest && has_it(slot));
        let slot = found.map_or(Slot::NONE, |&(_, slot)| slot);
        self.recent.set((handle, slot));
        slot
    }

    /// The handle must lead nowhere yet.
    #[inline]
    pub fn insert(&mut self, handle: u64, slot: Slot) {
        let digest = digest(handle);
        self.table.insert_unique(hash(digest), (digest, slot), |&(digest, _)| hash(digest));
        self.recent.set((handle, slot));
    }

    /// Does nothing if the handle leads to another slot by now.
    #[inline]
    pub fn remove(&mut self, handle: u64, slot: Slot) {
        if let Ok(entry) = self.table.find_entry(hash(digest(handle)), |&(_, own)| own == slot) {
            entry.remove();
            self.recent.set((handle, Slot::NONE));
        }
    }
}
