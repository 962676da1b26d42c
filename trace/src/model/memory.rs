//! Buffers, images and SVM: where their bytes lie, and what is mapped.

use std::cell::Cell;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::object::Data;
use super::{AddressMap, Bytes, Command, CommandId, Model, Object, ObjectId, Order};
use crate::api::constants::*;
use crate::api::{Api, Arg, CommandKind, Interop, ObjectKind};
use crate::{Call, Place};

/// Per allocation. Older ones are dropped, which can only hide a finding.
const MAX_MAPPINGS: usize = 256;

const VENDOR_FLAGS: u64 = u64::MAX << 16;
const KERNEL_ACCESS: u64 = CL_MEM_READ_WRITE | CL_MEM_WRITE_ONLY | CL_MEM_READ_ONLY;
const HOST_ACCESS: u64 = CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Buffer,
    /// Its size is known unless `element` is 0.
    Image {
        element: u8,
        row_pitch: u32,
        rows: u32,
    },
    Pipe,
    Svm,
    /// Foreign, or shared with another API.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Memory {
    pub shape: Shape,
    /// With those that it inherits.
    pub flags: u64,
    pub size: Option<u64>,
    pub context: Option<ObjectId>,
    /// The buffer or SVM allocation that it is a part or a view of.
    pub parent: Option<ObjectId>,
    /// The object that owns the bytes: itself, or its outermost parent.
    pub root: ObjectId,
    /// Of its first byte in the root.
    pub offset: u64,
    /// The host memory that it lives in, under `CL_MEM_USE_HOST_PTR` or as SVM; else 0.
    pub host_address: u64,
    pub interop: Option<Interop>,
    /// Created with properties or vendor flags that can import it from another API, which may
    /// then read and write it unseen.
    pub is_external: bool,
    /// Where a root's unfinished accesses were last listed.
    pub(super) unfinished: Cell<u32>,
}

impl Memory {
    #[inline]
    pub fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }

    /// The flag that forbids the host such an access, given as the flags of a map.
    #[inline]
    pub fn forbidding(&self, access: u64) -> Option<u64> {
        let (reads, writes) = (access & CL_MAP_READ != 0, access & !CL_MAP_READ != 0);
        let flags = [
            (CL_MEM_HOST_NO_ACCESS, reads || writes),
            (CL_MEM_HOST_WRITE_ONLY, reads),
            (CL_MEM_HOST_READ_ONLY, writes),
        ];
        flags.into_iter().find(|&(flag, applies)| applies && self.has(flag)).map(|(flag, _)| flag)
    }

    pub fn is_image(&self) -> bool {
        matches!(self.shape, Shape::Image { .. })
    }

    /// All of it, in the root.
    #[inline]
    pub fn bytes(&self) -> Bytes {
        Bytes::run(self.offset, self.size.unwrap_or(u64::MAX))
    }

    pub fn host_range(&self) -> Option<Range<u64>> {
        (self.host_address != 0)
            .then_some(self.host_address..self.host_address.saturating_add(self.size?))
    }

    pub fn noun(&self) -> &'static str {
        match self.shape {
            Shape::Buffer if self.parent.is_some() && self.offset > 0 => "sub-buffer",
            Shape::Buffer => "buffer",
            Shape::Image { .. } => "image",
            Shape::Pipe => "pipe",
            Shape::Svm => "SVM allocation",
            Shape::Unknown => "memory object",
        }
    }

    fn new(shape: Shape, flags: u64, context: Option<ObjectId>) -> Self {
        let root = ObjectId::default();
        Self {
            shape,
            flags,
            size: None,
            context,
            parent: None,
            root,
            offset: 0,
            host_address: 0,
            interop: None,
            is_external: false,
            unfinished: Cell::new(0),
        }
    }

    fn derive_from(&mut self, id: ObjectId, parent: &Memory, origin: u64) {
        let inherited = |group: u64| if self.has(group) { 0 } else { parent.flags & group };
        self.flags |= inherited(KERNEL_ACCESS)
            | inherited(HOST_ACCESS)
            | parent.flags & !(KERNEL_ACCESS | HOST_ACCESS);
        (self.parent, self.root, self.context) = (Some(id), parent.root, parent.context);
        self.offset = parent.offset.saturating_add(origin);
        self.host_address =
            if parent.host_address == 0 { 0 } else { parent.host_address.saturating_add(origin) };
        (self.interop, self.is_external) = (parent.interop, parent.is_external);
    }
}

/// A region that the host has mapped.
#[derive(Clone, Copy, Debug)]
pub struct Mapping {
    pub object: ObjectId,
    /// In the root.
    pub bytes: Bytes,
    /// Where the host sees it.
    pub address: u64,
    /// How far the host's view reaches; 0 if unknown.
    pub host_len: u64,
    pub flags: u64,
    pub map: CommandId,
    pub mapped_at: Place,
    /// Once an unmap is enqueued, until it is known to be complete.
    pub unmap: Option<(CommandId, Place)>,
}

impl Mapping {
    pub fn is_for_writing(&self) -> bool {
        self.flags & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION) != 0
    }

    pub fn host_range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.host_len)
    }
}

#[derive(Default)]
pub(super) struct Storage {
    /// By root.
    mappings: FxHashMap<ObjectId, Vec<Mapping>>,
    mapped: AddressMap<(CommandId, ObjectId)>,
    host_backed: AddressMap<ObjectId>,
    svm: AddressMap<ObjectId>,
}

impl Storage {
    pub fn add(&mut self, id: ObjectId, memory: &mut Memory) {
        if memory.parent.is_some() {
            return;
        }
        memory.root = id;
        if let Some(range) = memory.host_range() {
            if memory.shape == Shape::Svm { &mut self.svm } else { &mut self.host_backed }
                .insert(range, id);
        }
    }

    pub fn release(&mut self, object: &Object, memory: &Memory) {
        self.svm.remove(memory.host_address, object.id);
        self.host_backed.remove(memory.host_address, object.id);
        self.drop_mappings(memory.root, |mapping| mapping.object == object.id);
    }

    pub fn forget_mappings(&mut self) {
        (self.mappings, self.mapped) = Default::default();
    }

    fn drop_mappings(&mut self, root: ObjectId, mut unwanted: impl FnMut(&Mapping) -> bool) {
        let Some(mappings) = self.mappings.get_mut(&root) else { return };
        for dropped in mappings.extract_if(.., |mapping| unwanted(mapping)) {
            self.mapped.remove(dropped.address, (dropped.map, dropped.object));
        }
        if mappings.is_empty() {
            self.mappings.remove(&root);
        }
    }

    /// Adds what a new command maps or unmaps.
    #[inline]
    pub fn record(&mut self, command: &Command, order: &Order) {
        if let (Some(mapping), Some(access)) = (command.mapping, command.accesses.first()) {
            self.record_mapping(command, mapping, access.root, order);
        }
    }

    fn record_mapping(
        &mut self,
        command: &Command,
        mapping: &Mapping,
        root: ObjectId,
        order: &Order,
    ) {
        self.drop_mappings(root, |old| {
            old.unmap.is_some_and(|(unmap, _)| order.is_complete(unmap))
        });
        let mappings = self.mappings.entry(root).or_default();
        if command.kind == CommandKind::Map {
            if mappings.len() == MAX_MAPPINGS {
                let oldest = mappings.remove(0);
                self.mapped.remove(oldest.address, (oldest.map, oldest.object));
            }
            mappings.push(*mapping);
            self.mapped.insert(mapping.host_range(), (mapping.map, mapping.object));
        } else if let Some(open) = mappings.iter_mut().find(|open| open.map == mapping.map) {
            open.unmap = Some((command.id, command.place));
            self.mapped.remove(open.address, (open.map, open.object));
        }
    }
}

impl Model<'_> {
    /// The mappings of `root` and its parts: open ones, and those whose unmap may be unfinished.
    #[inline]
    pub fn mappings(&self, root: ObjectId) -> impl DoubleEndedIterator<Item = &Mapping> {
        let mappings = self.storage.mappings.get(&root);
        let is_current = |mapping: &&Mapping| {
            mapping.unmap.is_none_or(|(unmap, _)| !self.order.is_complete(unmap))
        };
        mappings.into_iter().flatten().filter(is_current)
    }

    #[inline]
    pub fn has_mappings(&self) -> bool {
        !self.storage.mappings.is_empty()
    }

    /// The object that has an open mapping at this host address.
    #[inline]
    pub fn mapped_at(&self, address: u64) -> Option<ObjectId> {
        self.storage.mapped.containing(address).map(|(_, (_, object))| object)
    }

    #[inline]
    pub fn has_host_backed_memory(&self) -> bool {
        !self.storage.host_backed.is_empty()
    }

    /// The live `CL_MEM_USE_HOST_PTR` objects, not counting their parts, that lie in this range.
    pub fn host_backed_in(&self, range: Range<u64>) -> impl Iterator<Item = ObjectId> + '_ {
        self.storage.host_backed.overlapping(range).map(|(_, id)| id)
    }

    /// The live SVM allocation at this address, and the offset in it.
    #[inline]
    pub fn svm_at(&self, address: u64) -> Option<(ObjectId, u64)> {
        self.storage.svm.containing(address).map(|(range, id)| (id, address - range.start))
    }

    /// The memory object with this handle, adopted if its creation is not in the trace.
    #[inline]
    pub(super) fn memory_of(&mut self, handle: u64, at: Place) -> ObjectId {
        if let Some(object) = self.objects.find_current(ObjectKind::Memory, handle) {
            return object.id;
        }
        let id = self.adopt(
            ObjectKind::Memory,
            handle,
            at,
            Data::Memory(Box::new(Memory::new(Shape::Unknown, 0, None))),
        );
        if let Some(memory) = self.objects.get_mut(id).and_then(Object::memory_mut) {
            memory.root = id;
        }
        id
    }

    pub(super) fn new_memory(&mut self, call: &Call, context: Option<ObjectId>) -> Memory {
        let api = call.api();
        let mut memory =
            Memory::new(Shape::Buffer, call.number(Arg::MemFlags).unwrap_or(0), context);
        memory.size = call.number(Arg::Size);
        memory.interop = api.interop();
        let has_properties = call.list(Arg::Properties).is_some_and(|list| list.len() > 1);
        memory.is_external = has_properties || memory.has(VENDOR_FLAGS);
        let mut parent = None;
        if api.has(Arg::Alignment) {
            (memory.shape, memory.host_address) = (Shape::Svm, call.result);
        } else if api == Api::CreatePipe {
            memory.shape = Shape::Pipe;
        } else if memory.interop.is_some() {
            memory.shape = Shape::Unknown;
        } else if let (Some(handle), Some(&[origin, size])) =
            (call.handle(Arg::Mem), call.list(Arg::BufferRegion))
        {
            memory.size = Some(size);
            parent = Some((self.memory_of(handle, call.place), origin));
        } else if api.has(Arg::ImageFormat) {
            let image = super::image::Image::created_by(call);
            (memory.shape, memory.size) = (image.shape, image.size);
            parent = image.buffer.map(|handle| (self.memory_of(handle, call.place), 0));
        }
        if memory.has(CL_MEM_USE_HOST_PTR) && parent.is_none() {
            memory.host_address = call.number(Arg::HostPtr).unwrap_or(0);
            parent = self.svm_at(memory.host_address);
        }
        if let Some((id, origin)) = parent
            && let Some(parent) = self.memory(id)
        {
            memory.derive_from(id, parent, origin);
        }
        memory
    }
}
