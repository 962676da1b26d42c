//! Lays an image out as bytes, so that its regions compare like those of a buffer.

use super::Shape;
use crate::Call;
use crate::api::Arg;
use crate::api::constants::*;

pub(super) struct Image {
    pub shape: Shape,
    pub size: Option<u64>,
    /// The handle of the memory object that it is a view of.
    pub buffer: Option<u64>,
}

impl Image {
    pub fn created_by(call: &Call) -> Self {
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
                (extent, row_pitch, Some(buffer).filter(|&handle| handle != 0))
            }
            _ => (
                [number(Arg::Width), number(Arg::Height), number(Arg::Depth).max(1)],
                number(Arg::HostRowPitch),
                None,
            ),
        };
        // A pitch describes the image's own bytes only where it lives in the memory given.
        let is_view = buffer.is_some() || number(Arg::MemFlags) & CL_MEM_USE_HOST_PTR != 0;
        let known =
            layout(call.list(Arg::ImageFormat), extent, if is_view { row_pitch } else { 0 });
        let unknown = Shape::Image { element: 0, row_pitch: 0, rows: 0 };
        Self {
            shape: known.map_or(unknown, |(shape, _)| shape),
            size: known.map(|(_, size)| size),
            buffer,
        }
    }
}

fn layout(
    format: Option<&[u64]>,
    [width, rows, slices]: [u64; 3],
    row_pitch: u64,
) -> Option<(Shape, u64)> {
    let &[order, channel_type] = format? else { return None };
    let element = element_size(order, channel_type)?;
    let row_len = width.checked_mul(element.into())?;
    let row_pitch = row_pitch.max(row_len);
    // The padding after the last row is not the image's.
    let size =
        row_pitch.checked_mul(rows.checked_mul(slices)?.checked_sub(1)?)?.checked_add(row_len)?;
    Some((
        Shape::Image {
            element,
            row_pitch: row_pitch.try_into().ok()?,
            rows: rows.try_into().ok()?,
        },
        size,
    ))
}

#[allow(non_upper_case_globals)]
fn element_size(order: u64, channel_type: u64) -> Option<u8> {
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
