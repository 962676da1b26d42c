//! Why a CUDA call failed, as far as the trace shows it.

use super::failures::is_sticky;
use crate::api::constants::*;
use crate::api::{Arg, Effect, ObjectKind};
use crate::family::Explanation;
use crate::model::{Model, Object};
use crate::operation::{Placement, product};
use crate::{Call, words};

/// No device so far has other limits.
const MAX_BLOCK: [u64; 3] = [1024, 1024, 64];
const MAX_GRID: [u64; 3] = [i32::MAX as u64, 65_535, 65_535];
const MAX_THREADS: u64 = 1024;
/// A kernel must ask for more than this many bytes of shared memory.
const DEFAULT_SHARED_BYTES: u64 = 48 << 10;

pub(in crate::family) fn explain<'m>(model: &'m Model, call: &Call) -> Option<Explanation<'m>> {
    match (call.status.0, call.api().effect()) {
        _ if is_sticky(call.status) => Some(fault(model, call)),
        (CUDA_ERROR_NO_DEVICE, _) => Some(Explanation::new(
            "the driver finds no GPU",
            "check `nvidia-smi` and `CUDA_VISIBLE_DEVICES`",
        )),
        (CUDA_ERROR_NO_BINARY_FOR_GPU, _) => Some(Explanation::new(
            "the program has no code for this GPU",
            "compile it with `-arch=native`, or for this GPU's architecture",
        )),
        (CUDA_ERROR_UNSUPPORTED_PTX_VERSION, _) => Some(Explanation::new(
            "the PTX is from a newer toolkit than the driver",
            "compile it with `-arch=native`, or update the driver",
        )),
        (CUDA_ERROR_OUT_OF_MEMORY, Effect::Create(ObjectKind::Allocation)) => {
            out_of_memory(model, call)
        }
        (_, effect) if effect.launches() => launch(model, call),
        (CUDA_ERROR_INVALID_VALUE, Effect::Release(ObjectKind::Allocation)) => free(model, call),
        (CUDA_ERROR_INVALID_VALUE, Effect::Enqueue(_)) => {
            [("destination", Arg::DstPtr), ("source", Arg::SrcPtr)].into_iter().find_map(
                |(side, arg)| range(model, side, call.number(arg)?, call.number(Arg::Size)?),
            )
        }
        _ => None,
    }
}

/// The call only reports the fault. One of the kernels that were still running has caused it.
fn fault<'m>(model: &'m Model, call: &Call) -> Explanation<'m> {
    let help = "find the faulty line with `compute-sanitizer`; every later call in this context \
                fails too";
    let queues = model.live_objects().filter_map(Object::queue);
    let running = queues.filter(|queue| !model.order().is_idle(queue.id));
    let launches: Vec<_> = running.filter_map(|queue| queue.last_launch).collect();
    let what = match call.status.0 {
        CUDA_ERROR_ILLEGAL_ADDRESS => "has used an invalid address",
        CUDA_ERROR_MISALIGNED_ADDRESS => "has used a misaligned address",
        CUDA_ERROR_ASSERT => "has failed an assertion",
        CUDA_ERROR_LAUNCH_TIMEOUT => "has run for too long",
        _ => "has faulted",
    };
    let explanation = Explanation::new(format!("an earlier kernel {what}"), help);
    launches.into_iter().fold(explanation, |explanation, (name, place)| {
        let name = model.name(name);
        explanation.related(
            place,
            format!("kernel `{name}` was the last on its stream; it or one before it"),
        )
    })
}

fn launch<'m>(model: &'m Model, call: &Call) -> Option<Explanation<'m>> {
    let (grid, block) = (call.list(Arg::Grid)?, call.list(Arg::Block)?);
    let kernel = model.argument(call, Arg::Kernel).and_then(Object::kernel);
    let limit = kernel.and_then(|kernel| kernel.max_work_group_size).unwrap_or(MAX_THREADS);
    let (threads, shared) = (product(block), call.number(Arg::SharedBytes).unwrap_or(0));
    let beyond = |sizes: &[u64], limits: [u64; 3]| {
        let mut axes = ["x", "y", "z"].into_iter().zip(sizes).zip(limits);
        let ((axis, size), limit) = axes.find(|&((_, &size), limit)| size > limit)?;
        Some(format!(
            "{axis} is {}, and the limit is {}",
            words::grouped(*size),
            words::grouped(limit)
        ))
    };
    let check = "; check `cudaGetLastError` after each launch";
    let (cause, help) = if grid.contains(&0) || block.contains(&0) {
        let (grid, block) = (words::sizes(grid), words::sizes(block));
        (
            format!("the grid is {grid} and the block {block}"),
            "skip the launch when there is no work",
        )
    } else if threads > limit {
        let why = if limit < MAX_THREADS {
            "the kernel's registers or launch bounds allow"
        } else {
            "a block can have"
        };
        (
            format!("a block has {} threads, and {why} {limit}", words::grouped(threads)),
            "use more and smaller blocks",
        )
    } else if let Some(excess) = beyond(block, MAX_BLOCK) {
        (format!("the block's {excess}"), "use more and smaller blocks")
    } else if let Some(excess) = beyond(grid, MAX_GRID) {
        (format!("the grid's {excess}"), "put the long side in x, or loop over it in the kernel")
    } else if shared > DEFAULT_SHARED_BYTES {
        let cause = format!("it asks for {} of shared memory", words::bytes(shared));
        (cause, "use less, or raise `cudaFuncAttributeMaxDynamicSharedMemorySize` for the kernel")
    } else {
        return None;
    };
    Some(Explanation::new(format!("{cause}, so the kernel does not run"), format!("{help}{check}")))
}

fn out_of_memory<'m>(model: &'m Model, call: &Call) -> Option<Explanation<'m>> {
    let memories = model.live_objects().filter_map(Object::memory);
    let on_device = memories.filter(|memory| memory.properties.placement == Placement::Device);
    let held = on_device.filter_map(|memory| memory.size).fold(0, u64::saturating_add);
    let (wanted, held) = (words::bytes(call.number(Arg::Size)?), words::bytes(held));
    let cause = format!("it asks for {wanted}, and the program holds {held} on the device");
    Some(Explanation::new(cause, "check the size, and free what is no longer needed"))
}

fn free<'m>(model: &'m Model, call: &Call) -> Option<Explanation<'m>> {
    let Some((id, offset)) = model.allocation_at(call.number(Arg::Address)?) else {
        let help = "pass what the allocation returned; use `free` for ordinary memory";
        return Some(Explanation::new("the pointer is to no allocation of CUDA's", help));
    };
    let object = model.object(id)?;
    let (creator, releaser) = (object.created.api, object.created.api.releaser(object.kind)?);
    let explanation = match offset {
        0 => Explanation::new(
            format!("the memory is from `{}`", creator.name()),
            format!("free it with `{}`", releaser.name()),
        ),
        _ => Explanation::new(
            format!("the pointer is {} into an allocation", words::bytes(offset)),
            "pass what the allocation returned",
        ),
    };
    Some(explanation.object(object))
}

/// What is wrong with one side of a copy or a memset.
fn range<'m>(model: &'m Model, side: &str, address: u64, bytes: u64) -> Option<Explanation<'m>> {
    if address == 0 {
        return Some(Explanation::new(
            format!("the {side} is null"),
            "check that its allocation has succeeded",
        ));
    }
    let Some((id, offset)) = model.allocation_at(address) else {
        let freed = model.find(ObjectKind::Allocation, address)?;
        let explanation =
            Explanation::new(format!("the {side} has been freed"), "move the free after this call");
        return Some(explanation.related(freed.counted(), "it was freed here").object(freed));
    };
    let room = model.memory(id)?.size?.saturating_sub(offset);
    let (wanted, left) = (words::count(bytes, "byte"), words::grouped(room));
    let cause = format!("it is for {wanted}, and the {side} has {left} from that pointer on");
    let explanation = Explanation::new(cause, "check the size, which counts bytes, not elements");
    (bytes > room).then_some(explanation.object(model.object(id)?))
}
