//! The calls from before a window that later calls cannot be understood without.

use super::arguments::Call;
use super::table::{Api, Arg, Effect};
use crate::log::Change;

/// The key of a program's latest build, for [`Change::Set`].
const BUILD: u64 = 0;

/// Events are left out, since their commands are. So are command buffers: their commands depend on
/// kernel arguments that later calls replace.
#[inline]
pub fn is_setup(call: &Call) -> bool {
    use Api::*;
    match call.api() {
        CreateUserEvent | CreateEventFromGLsyncKHR | RetainEvent | ReleaseEvent => false,
        CreateCommandBufferKHR | RetainCommandBufferKHR | ReleaseCommandBufferKHR => false,
        EnqueueSVMFree | EnqueueSVMFreeAMD => true,
        _ => {
            !matches!(call.row.effect, Effect::Enqueue | Effect::Other)
                || property(call, 0).is_some()
        }
    }
}

/// What a successful call does, by handle.
pub fn changes(call: &Call, result: u64) -> Vec<(u64, Change)> {
    let subject = if call.has(Arg::SvmPtr) { call.get(Arg::SvmPtr) } else { call.values[0] };
    match call.row.effect {
        Effect::Create => {
            call.created(result).into_iter().map(|new| (new, Change::Create)).collect()
        }
        Effect::Retain => vec![(subject, Change::Retain)],
        Effect::Release => vec![(subject, Change::Release)],
        _ if call.has(Arg::SvmPtrs) => {
            call.list(Arg::SvmPtrs, Arg::Count).map(|freed| (freed, Change::Release)).collect()
        }
        _ => Vec::from_iter(property(call, result)),
    }
}

#[inline]
fn property(call: &Call, result: u64) -> Option<(u64, Change)> {
    use Api::*;
    let (object, change) = match call.api() {
        SetKernelArg
        | SetKernelArgSVMPointer
        | SetKernelArgSVMPointerAMD
        | SetKernelArgMemPointerINTEL => (Arg::Kernel, Change::Set(call.get(Arg::Index))),
        SetKernelExecInfo | SetKernelExecInfoAMD => {
            (Arg::Kernel, Change::Set(call.get(Arg::ParamName) << 32))
        }
        BuildProgram | CompileProgram => (Arg::Program, Change::Set(BUILD)),
        SetCommandQueueProperty => (Arg::Queue, Change::Set(call.get(Arg::QueueFlags))),
        // Pinned memory is a buffer that stays mapped.
        EnqueueMapBuffer | EnqueueMapImage => (Arg::Mem, Change::Set(result)),
        EnqueueUnmapMemObject => (Arg::Mem, Change::Unset(call.get(Arg::MappedPtr))),
        _ => return None,
    };
    Some((call.get(object), change))
}
