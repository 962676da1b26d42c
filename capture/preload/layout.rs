//! Where the bytes of a transfer lie in host memory.

use std::ops::Range;

use crate::arguments::Call;
use crate::hash::{Digest, Hasher, Key};
use crate::memory;
use crate::table::{Api, Arg, cl};

/// Small enough to stay in the cache between the copy and the hash.
const PIECE: u64 = 256 << 10;
/// Up to here, remembering pages or copying is cheaper than a walk of the page tables.
const SMALL: u64 = 64 << 10;

/// What is known of the memory.
#[derive(Clone, Copy)]
pub enum Trust {
    /// The driver has read or written it during the running call.
    Touched,
    /// It is an argument of the running call, which the driver may not have looked at.
    Lent,
    /// It was an argument of an earlier call, and a faulty program may have freed it.
    Nothing,
}

/// Slices of rows. Only the rows are transferred, and not the gaps between them.
#[derive(Clone, Copy)]
pub struct Layout {
    start: u64,
    end: u64,
    /// Bytes of a row, rows of a slice, slices.
    region: [u64; 3],
    pitches: [u64; 2],
}

impl Layout {
    /// A pitch of 0 means no gap. `None` if the arguments make no sense.
    fn new(base: u64, origin: [u64; 3], region: [u64; 3], pitches: [u64; 2]) -> Option<Self> {
        let or =
            |pitch, tight| if pitch == 0 { Some(tight) } else { (pitch >= tight).then_some(pitch) };
        let row = or(pitches[0], region[0])?;
        let slice = or(pitches[1], row.checked_mul(region[1])?)?;
        let at = |base: u64, [x, y, z]: [u64; 3]| {
            base.checked_add(x)?
                .checked_add(y.checked_mul(row)?)?
                .checked_add(z.checked_mul(slice)?)
        };
        let start = at(base, origin).filter(|_| base != 0)?;
        let end = at(start, [region[0], region[1].checked_sub(1)?, region[2].checked_sub(1)?])?;
        Some(Self { start, end, region, pitches: [row, slice] })
    }

    pub fn linear(base: u64, size: u64) -> Option<Self> {
        Self::new(base, [0; 3], [size, 1, 1], [0; 2])
    }

    pub fn range(&self) -> Range<u64> {
        self.start..self.end
    }

    pub fn bytes(&self) -> u64 {
        self.region.iter().product()
    }

    /// Memory that may not be readable is copied through the kernel, which cannot fault.
    pub fn digest(&self, key: &Key, trust: Trust) -> Option<Digest> {
        let readable = match trust {
            Trust::Touched => true,
            _ if self.end - self.start > SMALL => memory::is_readable(self.range()),
            Trust::Lent => memory::bytes(self.start, self.end - self.start).is_some(),
            Trust::Nothing => false,
        };
        let [width, rows, slices] = match self.bytes() {
            bytes if bytes == self.end - self.start => [bytes, 1, 1],
            _ => self.region,
        };
        let mut hasher = Hasher::new(key);
        let mut buffer = vec![0; if readable { 0 } else { width.min(PIECE) as usize }];
        for row in 0..rows * slices {
            let start = self.start + row / rows * self.pitches[1] + row % rows * self.pitches[0];
            if readable {
                // SAFETY: they are readable, and the program must keep them until the call returns.
                hasher.write(unsafe { std::slice::from_raw_parts(start as _, width as usize) });
                continue;
            }
            for offset in (0..width).step_by(PIECE as usize) {
                let piece = &mut buffer[..(width - offset).min(PIECE) as usize];
                memory::copy(start + offset, piece).then(|| hasher.write(piece))?;
            }
        }
        Some(hasher.finish())
    }
}

fn host_pitches(call: &Call) -> [u64; 2] {
    [call.get(Arg::HostRowPitch), call.get(Arg::HostSlicePitch)]
}

pub fn of_buffer_transfer(call: &Call) -> Option<Layout> {
    let base = call.get(Arg::HostPtr);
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
        let size = match memory::half(description)?.into() {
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
