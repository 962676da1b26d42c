//! What the flags and formats of new memory mean.

use crate::Call;
use crate::api::constants::*;
use crate::api::{Api, Arg};
use crate::operation::{Interop, MemoryProperties, NewMemory, Permission, Placement, Shape};

const VENDOR_FLAGS: u64 = u64::MAX << 16;

const KERNEL_ACCESS: [(u64, Permission); 3] = [
    (CL_MEM_READ_ONLY, Permission::READ),
    (CL_MEM_WRITE_ONLY, Permission::WRITE),
    (CL_MEM_READ_WRITE, Permission::READ_WRITE),
];
const HOST_ACCESS: [(u64, Permission); 3] = [
    (CL_MEM_HOST_NO_ACCESS, Permission::NONE),
    (CL_MEM_HOST_WRITE_ONLY, Permission::WRITE),
    (CL_MEM_HOST_READ_ONLY, Permission::READ),
];

/// The flag that leaves the host only this access.
pub fn forbidding_flag(allowed: Permission) -> Option<u64> {
    HOST_ACCESS.into_iter().find(|(_, meaning)| *meaning == allowed).map(|(flag, _)| flag)
}

fn properties(flags: u64) -> MemoryProperties {
    let has = |flag| flags & flag != 0;
    let access = |all: [(u64, Permission); 3]| all.into_iter().find(|it| has(it.0)).map(|it| it.1);
    MemoryProperties {
        placement: match (has(CL_MEM_USE_HOST_PTR), has(CL_MEM_ALLOC_HOST_PTR)) {
            (true, _) => Placement::Borrowed,
            (false, true) => Placement::Pinned,
            (false, false) => Placement::Device,
        },
        kernel_access: access(KERNEL_ACCESS),
        host_access: access(HOST_ACCESS),
        is_host_visible: has(CL_MEM_USE_HOST_PTR | CL_MEM_SVM_FINE_GRAIN_BUFFER),
        is_initialized: has(CL_MEM_COPY_HOST_PTR),
        has_atomics: has(CL_MEM_SVM_ATOMICS),
        interop: None,
        is_external: has(VENDOR_FLAGS),
        is_queued: false,
        flags,
    }
}

/// SVM, or unified shared memory.
pub(super) fn allocation(call: &Call) -> NewMemory {
    let mut properties = properties(call.number(Arg::MemFlags).unwrap_or(0));
    (properties.placement, properties.is_host_visible) = match call.api() {
        Api::DeviceMemAllocINTEL => (Placement::Device, false),
        Api::HostMemAllocINTEL => (Placement::Pinned, true),
        Api::SharedMemAllocINTEL => (Placement::Managed, true),
        _ => (Placement::Managed, properties.is_host_visible),
    };
    let (size, address) = (call.number(Arg::Size), call.result);
    NewMemory { shape: Shape::Allocation, size, parent: None, address, properties }
}

/// A buffer, an image or a pipe.
pub(super) fn object(call: &Call) -> NewMemory {
    let api = call.api();
    let mut properties = properties(call.number(Arg::MemFlags).unwrap_or(0));
    properties.interop = interop(api);
    properties.is_external |= call.list(Arg::Properties).is_some_and(|list| list.len() > 1);
    let is_borrowed = properties.placement == Placement::Borrowed;
    let address = call.number(Arg::HostPtr).filter(|_| is_borrowed).unwrap_or(0);
    let size = call.number(Arg::Size);
    let buffer = NewMemory { shape: Shape::Buffer, size, parent: None, address, properties };
    match (call.handle(Arg::Mem), call.list(Arg::BufferRegion)) {
        (Some(parent), Some(&[origin, size])) => {
            NewMemory { size: Some(size), parent: Some((parent, origin)), ..buffer }
        }
        _ if api == Api::CreatePipe => NewMemory { shape: Shape::Pipe, ..buffer },
        _ if properties.interop.is_some() => NewMemory { shape: Shape::Unknown, ..buffer },
        _ if api.has(Arg::ImageFormat) => image(call, buffer),
        _ => buffer,
    }
}

fn interop(api: Api) -> Option<Interop> {
    let prefixes = [
        ("clCreateFromGL", Interop::Gl),
        ("clCreateFromEGL", Interop::Egl),
        ("clCreateFromD3D10", Interop::D3d10),
        ("clCreateFromD3D11", Interop::D3d11),
    ];
    prefixes.into_iter().find(|(prefix, _)| api.name().starts_with(prefix)).map(|it| it.1)
}

/// Lays an image out as bytes, so that its regions compare like those of a buffer.
fn image(call: &Call, base: NewMemory) -> NewMemory {
    let number = |arg| call.number(arg).unwrap_or(0);
    let (extent, row_pitch, buffer) = match call.list(Arg::ImageDescription) {
        Some(&[kind, width, height, depth, layers, row_pitch, _, mip_levels, _, buffer]) => {
            let extent = match kind {
                // A mip level is given as a further coordinate.
                _ if mip_levels > 1 => [0; 3],
                CL_MEM_OBJECT_IMAGE2D => [width, height, 1],
                CL_MEM_OBJECT_IMAGE3D => [width, height, depth],
                CL_MEM_OBJECT_IMAGE2D_ARRAY => [width, height, layers],
                CL_MEM_OBJECT_IMAGE1D_ARRAY => [width, layers, 1],
                _ => [width, 1, 1],
            };
            (extent, row_pitch, buffer)
        }
        _ => {
            let extent = [number(Arg::Width), number(Arg::Height), number(Arg::Depth).max(1)];
            (extent, number(Arg::HostRowPitch), 0)
        }
    };
    // A pitch describes the image's own bytes only where it lives in the memory given.
    let is_view = buffer != 0 || base.properties.placement == Placement::Borrowed;
    let known = lay_out(call.list(Arg::ImageFormat), extent, if is_view { row_pitch } else { 0 });
    NewMemory {
        shape: known.map_or(Shape::Image { pixel: 0, row_pitch: 0, rows: 0 }, |(shape, _)| shape),
        size: known.map(|(_, size)| size),
        parent: (buffer != 0).then_some((buffer, 0)),
        ..base
    }
}

fn lay_out(format: Option<&[u64]>, extent: [u64; 3], row_pitch: u64) -> Option<(Shape, u64)> {
    let (&[order, channel_type], [width, rows, slices]) = (format?, extent) else { return None };
    let pixel = pixel_size(order, channel_type)?;
    let row_len = width.checked_mul(pixel.into())?;
    let row_pitch = row_pitch.max(row_len);
    // The padding after the last row is not the image's.
    let full_rows = rows.checked_mul(slices)?.checked_sub(1)?;
    let size = row_pitch.checked_mul(full_rows)?.checked_add(row_len)?;
    let (row_pitch, rows) = (row_pitch.try_into().ok()?, rows.try_into().ok()?);
    Some((Shape::Image { pixel, row_pitch, rows }, size))
}

#[allow(non_upper_case_globals)]
fn pixel_size(order: u64, channel_type: u64) -> Option<u8> {
    let channel = match channel_type {
        CL_UNORM_SHORT_565 | CL_UNORM_SHORT_555 => return Some(2),
        CL_UNORM_INT_101010 | CL_UNORM_INT_101010_2 => return Some(4),
        CL_SNORM_INT8 | CL_UNORM_INT8 | CL_SIGNED_INT8 | CL_UNSIGNED_INT8 => 1,
        CL_SNORM_INT16 | CL_UNORM_INT16 | CL_SIGNED_INT16 | CL_UNSIGNED_INT16 | CL_HALF_FLOAT => 2,
        CL_SIGNED_INT32 | CL_UNSIGNED_INT32 | CL_FLOAT => 4,
        _ => return None,
    };
    let channels = match order {
        CL_R | CL_A | CL_INTENSITY | CL_LUMINANCE | CL_DEPTH => 1,
        CL_RG | CL_RA => 2,
        CL_RGBA | CL_BGRA | CL_ARGB | CL_ABGR | CL_sRGBA | CL_sBGRA => 4,
        _ => return None,
    };
    Some(channel * channels)
}
