//! Brings the many ways to describe a copy or a memset into one form.

use super::allocations::{self, allocations};
use super::driver::{ARRAY_MEMORY, DEVICE_MEMORY, HOST_MEMORY, Query};
use super::table::cu::{ARRAY, DEVICE, PAGEABLE, PINNED};
use super::table::{Arg, Call};
use crate::data::Layout;
use crate::os::memory;
use crate::wire::cuda::tag;

/// An upload of up to this many bytes is searched for pointers.
const SEARCHED: u64 = 64 << 10;
/// `CU_MEMCPY_OPERAND_TYPE_POINTER`.
const POINTER_OPERAND: u32 = 1;

#[derive(Clone, Copy, Default)]
pub struct Side {
    /// Of the first byte, or the handle of an array.
    pub address: u64,
    /// 0 for the source of a memset.
    pub location: u64,
    /// Of rows and of slices. 0 is no gap.
    pitches: [u64; 2],
}

#[derive(Clone, Copy, Default)]
pub struct Copy {
    pub to: Side,
    pub from: Side,
    /// Bytes of a row, rows of a slice, slices.
    region: [u64; 3],
}

/// Zeros if it cannot be read, since the driver will then refuse it.
fn structure<const N: usize>(address: u64) -> [u64; N] {
    let mut words = memory::words(memory::bytes(address, 8 * N as u64).unwrap_or_default());
    std::array::from_fn(|_| words.next().unwrap_or(0))
}

impl Side {
    pub fn new(address: u64, presumed_location: u64) -> Self {
        Self {
            address,
            location: allocations::location(address, presumed_location),
            pitches: [0; 2],
        }
    }

    /// `memory` is a `CUmemorytype`, a host's address, a device's and an array.
    fn of_box(memory: [u64; 4], [x, y, z]: [u64; 3], [pitch, height]: [u64; 2]) -> Self {
        let [kind, host, device, array] = memory;
        let (base, presumed) = match kind as u32 {
            ARRAY_MEMORY => return Self::new(array, ARRAY),
            HOST_MEMORY => (host, PAGEABLE),
            DEVICE_MEMORY => (device, DEVICE),
            _ => (device, PAGEABLE),
        };
        let offset = z.wrapping_mul(height).wrapping_add(y).wrapping_mul(pitch).wrapping_add(x);
        let pitches = [pitch, pitch.wrapping_mul(height)];
        Self { pitches, ..Self::new(base.wrapping_add(offset), presumed) }
    }

    pub fn is_on_host(&self) -> bool {
        matches!(self.location, PAGEABLE | PINNED)
    }
}

impl Copy {
    pub fn linear(to: Side, from: Side, size: u64) -> Self {
        Self { to, from, region: [size, 1, 1] }
    }

    pub fn fill(address: u64, pitch: u64, width: u64, height: u64) -> Self {
        let to = Side { pitches: [pitch, 0], ..Side::new(address, DEVICE) };
        Self { to, from: Side::default(), region: [width, height, 1] }
    }

    /// Reads a `CUDA_MEMSET_NODE_PARAMS`.
    pub fn of_memset_node(address: u64) -> Self {
        let [to, pitch, value_and_element, width, height] = structure(address);
        Self::fill(to, pitch, width.wrapping_mul(value_and_element >> 32), height)
    }

    /// Reads a `CUDA_MEMCPY2D`.
    pub fn of_2d(address: u64) -> Self {
        let side = |address| {
            let [x, y, kind, host, device, array, pitch] = structure(address);
            Side::of_box([kind, host, device, array], [x, y, 0], [pitch, 0])
        };
        let [width, height] = structure(address + 14 * 8);
        Self { from: side(address), to: side(address + 7 * 8), region: [width, height, 1] }
    }

    /// Reads a `CUDA_MEMCPY3D` or a `CUDA_MEMCPY3D_PEER`.
    pub fn of_3d(address: u64) -> Self {
        let side = |address| {
            let [x, y, z, _, kind, host, device, array, _, pitch, height] = structure(address);
            Side::of_box([kind, host, device, array], [x, y, z], [pitch, height])
        };
        Self {
            from: side(address),
            to: side(address + 11 * 8),
            region: structure(address + 22 * 8),
        }
    }

    /// Reads the `CUDA_MEMCPY3D_BATCH_OP` with this index. It counts elements, which are bytes
    /// unless one side is an array.
    pub fn of_3d_batch(list: u64, index: u64) -> Self {
        let address = list.wrapping_add(index * 14 * 8);
        let operands: [[u64; 4]; 2] = [0, 5 * 8].map(|offset| structure(address + offset));
        let [width, height, depth] = structure(address + 10 * 8);
        let array = operands.iter().find(|[kind, ..]| *kind as u32 != POINTER_OPERAND);
        let element = array.map_or(1, |&[_, array, ..]| element_size(array));
        let [from, to] = operands.map(|[kind, base, row, rows]| match kind as u32 {
            POINTER_OPERAND => {
                let pitches = [row.max(width).wrapping_mul(element), rows.max(height)];
                Side::of_box([0, 0, base, 0], [0; 3], pitches)
            }
            _ => Side::new(base, ARRAY),
        });
        Self { from, to, region: [width.wrapping_mul(element), height, depth] }
    }

    pub fn layout(&self, side: Side) -> Option<Layout> {
        Layout::new(side.address, [0; 3], self.region, self.pitches(side))
    }

    /// The driver ignores a pitch where there is only one row or slice.
    fn pitches(&self, side: Side) -> [u64; 2] {
        let ([width, rows, slices], [row, slice]) = (self.region, side.pitches);
        let row = if row == 0 || (rows, slices) == (1, 1) { width } else { row };
        [row, if slice == 0 || slices == 1 { row.wrapping_mul(rows) } else { slice }]
    }

    /// Fills in a call's arguments from its destination on.
    pub fn describe(&self, call: &mut Call) {
        use Arg::*;
        for (side, args) in [
            (self.to, [DstPtr, DstLocation, DstRowPitch, DstSlicePitch]),
            (self.from, [SrcPtr, SrcLocation, SrcRowPitch, SrcSlicePitch]),
        ] {
            let [row, slice] = self.pitches(side);
            let values = [side.address, side.location, row, slice];
            args.into_iter().zip(values).for_each(|(arg, value)| call.set(arg, value));
        }
        call.set(Size, self.region[0]);
        call.set_words(Region, &self.region);
    }

    /// Adds the allocations whose pointers an upload takes to the device for the first time.
    pub fn add_escapes(&self, call: &mut Call) {
        let is_upload = self.from.is_on_host() && !self.to.is_on_host();
        let source = self.layout(self.from).filter(|_| is_upload).map(|layout| layout.range());
        let source = source.filter(|range| range.end - range.start <= SEARCHED);
        let Some(bytes) = source.and_then(|it| memory::bytes(it.start, it.end - it.start)) else {
            return;
        };
        let mut allocations = allocations();
        let escapes: Vec<u64> =
            memory::words(bytes).filter_map(|word| allocations.escape(word)).collect();
        if !escapes.is_empty() {
            call.add_words(tag::ESCAPES, &escapes);
        }
    }
}

/// 1 for the formats whose elements are not channels of whole bytes.
fn element_size(array: u64) -> u64 {
    // SAFETY: the program is about to pass this handle. The answer is a `CUDA_ARRAY3D_DESCRIPTOR`.
    let answer = unsafe { Query::named(c"cuArray3DGetDescriptor_v2").ask(|out| [out, array]) };
    let [.., format_and_channels, _]: [u64; 5] = answer.unwrap_or_default();
    // Of `CUarray_format`: unsigned and signed integers, then `half` and `float`.
    let channel = match format_and_channels as u32 {
        0x01 | 0x08 => 1,
        0x02 | 0x09 | 0x10 => 2,
        0x03 | 0x0A | 0x20 => 4,
        _ => return 1,
    };
    channel * (format_and_channels >> 32)
}
