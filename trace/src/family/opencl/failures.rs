//! What OpenCL's error codes mean.

use crate::Call;
use crate::api::constants::*;
use crate::api::{Arg, Effect, ObjectKind, Status};
use crate::family::Failure;

pub(in crate::family) fn failure(call: &Call) -> Failure {
    let api = call.api();
    let is_query = matches!(api.effect(), Effect::Query | Effect::Poll);
    let allocates =
        matches!(api.effect(), Effect::Create(ObjectKind::Memory | ObjectKind::Allocation));
    if let Some(kind) = invalid_object(call.status.0).filter(|_| !super::is_unknown_query(call)) {
        return Failure::Invalid(kind);
    }
    match call.status.0 {
        CL_PLATFORM_NOT_FOUND_KHR => Failure::NotFound(ObjectKind::Platform),
        CL_DEVICE_NOT_FOUND => Failure::NotFound(ObjectKind::Device),
        CL_KERNEL_ARG_INFO_NOT_AVAILABLE => Failure::NoAnswer,
        CL_INVALID_VALUE | CL_INVALID_OPERATION | CL_INVALID_GL_OBJECT if is_query => {
            Failure::NoAnswer
        }
        _ if super::is_unknown_query(call) => Failure::NoAnswer,
        _ if api.effect() == Effect::Create(ObjectKind::Program)
            && (api.has(Arg::Binaries) || api.has(Arg::Data)) =>
        {
            Failure::BadBinary
        }
        CL_INVALID_QUEUE_PROPERTIES | CL_IMAGE_FORMAT_NOT_SUPPORTED | CL_DEVICE_NOT_AVAILABLE => {
            Failure::Unsupported
        }
        CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE | CL_OUT_OF_RESOURCES
            if api.effect().launches() =>
        {
            Failure::TooLarge
        }
        CL_INVALID_BUFFER_SIZE | CL_INVALID_IMAGE_SIZE => Failure::TooLarge,
        CL_MEM_OBJECT_ALLOCATION_FAILURE | CL_OUT_OF_RESOURCES | CL_OUT_OF_HOST_MEMORY
            if allocates =>
        {
            Failure::TooLarge
        }
        // `clSVMAlloc` has no error code.
        _ if allocates && call.status == Status::UNKNOWN_ERROR => Failure::TooLarge,
        CL_INVALID_PROGRAM_EXECUTABLE => Failure::NotBuilt,
        CL_INVALID_KERNEL_ARGS => Failure::UnsetArguments,
        CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST => Failure::CommandFailed,
        _ => Failure::Other,
    }
}

fn invalid_object(status: i32) -> Option<ObjectKind> {
    Some(match status {
        CL_INVALID_PLATFORM => ObjectKind::Platform,
        CL_INVALID_DEVICE => ObjectKind::Device,
        CL_INVALID_CONTEXT => ObjectKind::Context,
        CL_INVALID_COMMAND_QUEUE => ObjectKind::Queue,
        CL_INVALID_MEM_OBJECT => ObjectKind::Memory,
        CL_INVALID_SAMPLER => ObjectKind::Sampler,
        CL_INVALID_PROGRAM => ObjectKind::Program,
        CL_INVALID_KERNEL => ObjectKind::Kernel,
        CL_INVALID_EVENT | CL_INVALID_EVENT_WAIT_LIST => ObjectKind::Event,
        CL_INVALID_COMMAND_BUFFER_KHR => ObjectKind::Graph,
        _ => return None,
    })
}
