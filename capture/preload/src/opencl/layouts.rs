//! Where the bytes of an OpenCL transfer lie in host memory.

use super::arguments::Call;
use super::table::{Api, Arg, cl};
use crate::data::Layout;
use crate::os::memory;

fn host_pitches(call: &Call) -> [u64; 2] {
    [call.get(Arg::HostRowPitch), call.get(Arg::HostSlicePitch)]
}

/// Of a transfer to or from the host memory at `base`. `None` for an image's, which takes queries.
pub fn of_transfer(call: &Call, base: u64) -> Option<Layout> {
    if call.has(Arg::Size) {
        return Layout::linear(base, call.get(Arg::Size));
    }
    let origin = memory::triple(call.get(Arg::HostOrigin))?;
    Layout::new(base, origin, memory::triple(call.get(Arg::Region))?, host_pitches(call))
}

pub fn of_image_transfer(call: &Call, pixel: u64) -> Option<Layout> {
    let size = memory::triple(call.get(Arg::Region))?;
    of_image(call, call.get(Arg::Mem), pixel, size, host_pitches(call))
}

fn of_image(call: &Call, image: u64, pixel: u64, size: [u64; 3], gaps: [u64; 2]) -> Option<Layout> {
    let row = size[0].checked_mul(pixel)?;
    // Drivers disagree on which pitch separates the images of a 1D array.
    if gaps.iter().any(|&pitch| pitch != 0 && pitch != row) {
        let kind = call.driver.value::<u32>(Api::GetMemObjectInfo, &[image, cl::CL_MEM_TYPE])?;
        (u64::from(kind) != cl::CL_MEM_OBJECT_IMAGE1D_ARRAY).then_some(())?;
    }
    Layout::new(call.get(Arg::HostPtr), [0; 3], [row, size[1], size[2]], gaps)
}

/// Of the bytes that `CL_MEM_COPY_HOST_PTR` copied into the new `object`.
pub fn of_creation(call: &Call, object: u64) -> Option<Layout> {
    if call.has(Arg::Size) {
        return Layout::linear(call.get(Arg::HostPtr), call.get(Arg::Size));
    }
    let ask = |name| call.driver.value::<u64>(Api::GetImageInfo, &[object, name]);
    let description = call.get(Arg::ImageDescription);
    let (size, pitches) = if description == 0 {
        let size = [call.get(Arg::Width), call.get(Arg::Height), call.get(Arg::Depth).max(1)];
        (size, host_pitches(call))
    } else {
        let [width, height, depth] = memory::triple(description + 8)?;
        let [count, row_pitch, slice_pitch] = memory::triple(description + 32)?;
        let size = match memory::uint(description)?.into() {
            cl::CL_MEM_OBJECT_IMAGE1D => [width, 1, 1],
            cl::CL_MEM_OBJECT_IMAGE1D_ARRAY => [width, count, 1],
            cl::CL_MEM_OBJECT_IMAGE2D => [width, height, 1],
            cl::CL_MEM_OBJECT_IMAGE2D_ARRAY => [width, height, count],
            cl::CL_MEM_OBJECT_IMAGE3D => [width, height, depth],
            _ => return None,
        };
        (size, [row_pitch, slice_pitch])
    };
    of_image(call, object, ask(cl::CL_IMAGE_ELEMENT_SIZE)?, size, pitches)
}

/// Of the image in a successful command.
#[inline]
pub fn pixel_size(call: &Call) -> Option<u64> {
    use Api::*;
    let image = call.get(match call.api() {
        EnqueueReadImage | EnqueueWriteImage | EnqueueMapImage | EnqueueFillImage => Arg::Mem,
        EnqueueCopyImage | EnqueueCopyImageToBuffer => Arg::SrcMem,
        EnqueueCopyBufferToImage => Arg::DstMem,
        _ => return None,
    });
    call.driver.value(Api::GetImageInfo, &[image, cl::CL_IMAGE_ELEMENT_SIZE])
}

#[inline]
pub fn command_bytes(call: &Call, pixel: Option<u64>) -> u64 {
    match memory::triple(call.get(Arg::Region)) {
        Some(region) => region.into_iter().fold(pixel.unwrap_or(1), u64::saturating_mul),
        None => call.get(Arg::Size),
    }
}
