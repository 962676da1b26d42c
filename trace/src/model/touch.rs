//! Works out from a call's arguments which bytes its command touches.

use super::command::product;
use super::{Access, Binding, Bytes, HostAccess, Kernel, Memory, Model, ObjectId, Shape, Touch};
use crate::api::constants::*;
use crate::api::{Arg, CommandKind};
use crate::{AddressSpace, ArgumentFacts, Call, ImageAccess};

/// The arguments that place one side of a command in its memory object.
struct Side {
    object: Arg,
    offset: Arg,
    origin: Arg,
    pitches: [Arg; 2],
}

const ONLY: Side = Side {
    object: Arg::Mem,
    offset: Arg::Offset,
    origin: Arg::Origin,
    pitches: [Arg::RowPitch, Arg::SlicePitch],
};
const SOURCE: Side = Side {
    object: Arg::SrcMem,
    offset: Arg::SrcOffset,
    origin: Arg::SrcOrigin,
    pitches: [Arg::SrcRowPitch, Arg::SrcSlicePitch],
};
const DESTINATION: Side = Side {
    object: Arg::DstMem,
    offset: Arg::DstOffset,
    origin: Arg::DstOrigin,
    pitches: [Arg::DstRowPitch, Arg::DstSlicePitch],
};

/// What a command touches, beyond its list of accesses.
pub(super) struct Touched {
    pub kind: CommandKind,
    pub host: Option<HostAccess>,
    pub bytes: Option<u64>,
    pub has_unseen: bool,
}

#[inline]
pub(super) fn triple(call: &Call, arg: Arg) -> Option<[u64; 3]> {
    call.list(arg)?.try_into().ok()
}

impl Model<'_> {
    /// For every command but a launch.
    #[inline]
    pub(super) fn touched(
        &mut self,
        kind: CommandKind,
        call: &Call,
        accesses: &mut Vec<Access>,
    ) -> Touched {
        use Touch::{May, No, Yes};
        let mut touched = Touched { kind, host: None, bytes: None, has_unseen: false };
        let (reads, writes) = match kind {
            CommandKind::Read => (Yes, No),
            CommandKind::Write | CommandKind::Fill => (No, Yes),
            CommandKind::Map => match call.number(Arg::MapFlags) {
                Some(CL_MAP_READ) => (Yes, No),
                Some(CL_MAP_WRITE_INVALIDATE_REGION) => (No, May),
                _ => (May, May),
            },
            CommandKind::NativeKernel | CommandKind::Other => (May, May),
            _ => (No, No),
        };
        let api = call.api();
        if api.has(Arg::Mem) {
            let id = self.memory_of(call.number(Arg::Mem).unwrap_or(0), call.place);
            let element = self.element(id);
            touched.bytes = transferred(call, element);
            accesses.extend(self.access(id, &ONLY, call, touched.bytes, reads, writes));
            touched.host = host_side(call, element, kind == CommandKind::Read);
        } else if api.has(Arg::SrcMem) {
            let [from, to] = [SOURCE, DESTINATION]
                .map(|side| self.memory_of(call.number(side.object).unwrap_or(0), call.place));
            touched.bytes = transferred(
                call,
                if api.has(Arg::SrcOrigin) { self.element(from) } else { self.element(to) },
            );
            accesses.extend(self.access(from, &SOURCE, call, touched.bytes, Yes, No));
            accesses.extend(self.access(to, &DESTINATION, call, touched.bytes, No, Yes));
        } else if api.has(Arg::Mems) {
            let handles = call.list(Arg::Mems);
            touched.has_unseen = handles.is_none() || kind == CommandKind::NativeKernel;
            for &handle in handles.unwrap_or_default() {
                let id = self.memory_of(handle, call.place);
                accesses.extend(self.whole(id, reads, writes));
            }
        } else if api.has(Arg::SrcPtr) {
            self.svm_copy(call, accesses, &mut touched);
        } else if api.has(Arg::SvmPtr) {
            touched.bytes = call.number(Arg::Size);
            let access = self.svm_access(call.number(Arg::SvmPtr), touched.bytes, reads, writes);
            accesses.extend(access);
            touched.has_unseen = access.is_none();
        } else if api.has(Arg::SvmPtrs) {
            let pointers = call.list(Arg::SvmPtrs);
            touched.has_unseen = pointers.is_none();
            let allocations =
                pointers.unwrap_or_default().iter().filter_map(|&pointer| self.svm_at(pointer));
            accesses.extend(allocations.filter_map(|(id, _)| self.whole(id, No, No)));
        }
        touched.bytes = touched
            .bytes
            .or(call.execution.and_then(|e| e.bytes).filter(|_| kind != CommandKind::Unmap));
        touched
    }

    /// The bytes per pixel: 1 for a buffer, and `None` if unknown.
    #[inline]
    fn element(&self, id: ObjectId) -> Option<u64> {
        match self.memory(id)?.shape {
            Shape::Image { element, .. } => (element != 0).then_some(element.into()),
            Shape::Unknown => None,
            _ => Some(1),
        }
    }

    fn whole(&self, object: ObjectId, reads: Touch, writes: Touch) -> Option<Access> {
        let memory = self.memory(object)?;
        Some(Access {
            object,
            root: memory.root,
            bytes: memory.bytes(),
            reads,
            writes,
            argument: None,
        })
    }

    #[inline]
    fn access(
        &self,
        object: ObjectId,
        side: &Side,
        call: &Call,
        len: Option<u64>,
        reads: Touch,
        writes: Touch,
    ) -> Option<Access> {
        let memory = self.memory(object)?;
        let bytes = place_in(memory, side, call, len)
            .unwrap_or_else(|| Bytes::somewhere_in(memory.offset, memory.size.unwrap_or(u64::MAX)));
        Some(Access { object, root: memory.root, bytes, reads, writes, argument: None })
    }

    fn svm_access(
        &self,
        pointer: Option<u64>,
        len: Option<u64>,
        reads: Touch,
        writes: Touch,
    ) -> Option<Access> {
        let (object, offset) = self.svm_at(pointer?)?;
        let bytes = Bytes::run(offset, len.unwrap_or(0));
        Some(Access { object, root: object, bytes, reads, writes, argument: None })
    }

    fn svm_copy(&self, call: &Call, accesses: &mut Vec<Access>, touched: &mut Touched) {
        let (from, to) = (call.number(Arg::SrcPtr), call.number(Arg::DstPtr));
        touched.bytes = call.number(Arg::Size);
        let source = self.svm_access(from, touched.bytes, Touch::Yes, Touch::No);
        let destination = self.svm_access(to, touched.bytes, Touch::No, Touch::Yes);
        accesses.extend(source.into_iter().chain(destination));
        let host = |address: Option<u64>, is_written| {
            Some(HostAccess { bytes: Bytes::run(address?, touched.bytes?), is_written })
        };
        (touched.kind, touched.host) = match (source, destination) {
            (Some(_), Some(_)) => (CommandKind::Copy, None),
            (None, Some(_)) => (CommandKind::Write, host(from, false)),
            (_, None) => (CommandKind::Read, host(to, true)),
        };
    }

    /// Adds what a launch can reach through its arguments, and says whether that may not be all.
    #[inline]
    pub(super) fn launch_accesses(&self, kernel: &Kernel, accesses: &mut Vec<Access>) -> bool {
        let mut has_unseen = kernel.uses_indirect_memory;
        for (index, argument) in kernel.bound() {
            let (id, offset) = match argument.binding {
                Binding::Plain => continue,
                Binding::Object(id) => (id, 0),
                Binding::Svm { allocation, offset } => (allocation, offset),
                Binding::Unknown => {
                    has_unseen = true;
                    continue;
                }
            };
            // A released object's address may belong to another by now.
            let Some(object) = self.object(id).filter(|object| object.is_live()) else {
                has_unseen = true;
                continue;
            };
            let Some(memory) = object.memory().filter(|memory| memory.shape != Shape::Pipe) else {
                continue;
            };
            // A pointer into the middle suggests that the program divides the block itself.
            let bytes = if offset == 0 {
                memory.bytes()
            } else {
                Bytes::somewhere_in(0, memory.size.unwrap_or(u64::MAX))
            };
            let (reads, writes) = kernel_touch(memory, kernel.declaration(index));
            accesses.push(Access {
                object: id,
                root: memory.root,
                bytes,
                reads,
                writes,
                argument: Some(index),
            });
        }
        has_unseen
    }
}

/// What a kernel reads and writes of an argument, by its declaration and then its flags.
#[inline]
fn kernel_touch(memory: &Memory, declared: Option<&ArgumentFacts>) -> (Touch, Touch) {
    use Touch::{Likely, May, No};
    match declared.map(|declared| {
        (declared.access, declared.is_const || declared.space == AddressSpace::Constant)
    }) {
        Some((Some(ImageAccess::WriteOnly), _)) => (No, Likely),
        Some((Some(ImageAccess::ReadOnly), _) | (None, true)) => (Likely, No),
        _ if memory.has(CL_MEM_READ_ONLY) => (Likely, No),
        _ if memory.has(CL_MEM_WRITE_ONLY) => (No, Likely),
        Some(_) => (May, Likely),
        None => (May, May),
    }
}

#[inline]
fn transferred(call: &Call, element: Option<u64>) -> Option<u64> {
    let element = if call.api().has(Arg::RowPitch) || call.api().has(Arg::SrcRowPitch) {
        Some(1)
    } else {
        element
    };
    call.number(Arg::Size).or_else(|| product(triple(call, Arg::Region)?).checked_mul(element?))
}

#[inline]
fn place_in(memory: &Memory, side: &Side, call: &Call, len: Option<u64>) -> Option<Bytes> {
    if let Some(offset) = call.number(side.offset) {
        return Some(Bytes::run(memory.offset.checked_add(offset)?, len?));
    }
    let (mut origin, mut region) = (triple(call, side.origin)?, triple(call, Arg::Region)?);
    let pitches = match memory.shape {
        Shape::Image { element, row_pitch, rows } => {
            origin[0] = origin[0].checked_mul(element.into())?;
            region[0] = region[0].checked_mul(element.into())?;
            [row_pitch.into(), u64::from(row_pitch) * u64::from(rows)]
        }
        _ => [call.number(side.pitches[0])?, call.number(side.pitches[1])?],
    };
    Bytes::rectangle(memory.offset, origin, region, pitches)
}

#[inline]
fn host_side(call: &Call, element: Option<u64>, is_written: bool) -> Option<HostAccess> {
    let address = call.handle(Arg::HostPtr)?;
    let rectangle = || {
        let mut region = triple(call, Arg::Region)?;
        let pitches = [call.number(Arg::HostRowPitch)?, call.number(Arg::HostSlicePitch)?];
        if call.api().has(Arg::HostOrigin) {
            return Bytes::rectangle(address, triple(call, Arg::HostOrigin)?, region, pitches);
        }
        region[0] = region[0].checked_mul(element?)?;
        Bytes::rectangle(address, [0; 3], region, pitches)
    };
    let bytes = call.number(Arg::Size).map(|len| Bytes::run(address, len)).or_else(rectangle);
    Some(HostAccess { bytes: bytes.unwrap_or(Bytes::somewhere_in(address, u64::MAX)), is_written })
}
