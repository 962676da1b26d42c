//! The regions that the host has mapped.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::{AddressMap, Bytes, CommandId, Memory, Model, ObjectId};
use crate::Place;
use crate::operation::{MapMode, Shape};

#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    pub object: ObjectId,
    pub root: ObjectId,
    /// In the root.
    pub bytes: Bytes,
    /// Where the host sees it.
    pub address: u64,
    /// How far the host's view reaches; 0 if unknown.
    pub host_len: u64,
    pub mode: MapMode,
    pub map: CommandId,
    pub mapped_at: Place,
}

impl Mapping {
    /// At least its first byte.
    pub fn host_range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.host_len.max(1))
    }

    /// The bytes of the root that it takes from the device. One region of a buffer takes all of it.
    pub fn taken(&self, memory: &Memory) -> Range<u64> {
        if memory.shape == Shape::Allocation { self.bytes.span() } else { memory.bytes().span() }
    }
}

#[derive(Default)]
pub(super) struct Mappings {
    by_address: AddressMap<CommandId, Mapping>,
    /// By root, then for reading and for writing, then by [`Mapping::taken`].
    by_root: FxHashMap<ObjectId, [AddressMap<CommandId, Mapping>; 2]>,
}

impl Mappings {
    /// `memory` is the mapping's object.
    pub fn open(&mut self, mapping: Mapping, memory: &Memory) {
        self.by_address.insert(mapping.host_range(), mapping.map, mapping);
        let of_root = self.by_root.entry(mapping.root).or_default();
        let alike = &mut of_root[usize::from(mapping.mode.access.writes)];
        alike.insert(mapping.taken(memory), mapping.map, mapping);
    }

    pub fn close(&mut self, mapping: &Mapping, memory: &Memory) {
        self.by_address.remove(mapping.host_range(), mapping.map);
        let Some(of_root) = self.by_root.get_mut(&mapping.root) else { return };
        of_root[usize::from(mapping.mode.access.writes)].remove(mapping.taken(memory), mapping.map);
        if of_root.iter().all(AddressMap::is_empty) {
            self.by_root.remove(&mapping.root);
        }
    }

    pub fn close_all_of(&mut self, object: ObjectId, memory: &Memory) {
        let meeting = self.meeting(memory.root, memory.bytes().span(), false);
        let own: Vec<Mapping> = meeting.filter(|open| open.object == object).copied().collect();
        own.iter().for_each(|mapping| self.close(mapping, memory));
    }

    fn meeting(
        &self,
        root: ObjectId,
        span: Range<u64>,
        only_for_writing: bool,
    ) -> impl Iterator<Item = &Mapping> {
        let maps = self.by_root.get(&root).map_or(&[][..], |maps| &maps[only_for_writing.into()..]);
        maps.iter().rev().flat_map(move |map| map.overlapping(span.clone())).map(|(_, open)| open)
    }
}

impl Model<'_> {
    /// The open mappings that take some of these bytes of `root` from the device.
    pub fn mappings(
        &self,
        root: ObjectId,
        span: Range<u64>,
        only_for_writing: bool,
    ) -> impl Iterator<Item = &Mapping> {
        self.mappings.meeting(root, span, only_for_writing)
    }

    pub fn is_mapped(&self, root: ObjectId) -> bool {
        self.mappings.by_root.contains_key(&root)
    }

    /// The open mappings that the host sees at this address.
    pub fn mapped_at(&self, address: u64) -> impl Iterator<Item = &Mapping> {
        self.mappings.by_address.containing(address).map(|(_, open)| open)
    }
}
