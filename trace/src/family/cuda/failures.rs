//! What CUDA's error codes mean.

use crate::Call;
use crate::api::constants::*;
use crate::api::{Arg, Effect, ObjectKind, Status};
use crate::family::{Failure, Family};

/// A query answers with the first. The second meets what static destructors release at exit.
pub(in crate::family) fn is_error(status: Status) -> bool {
    status != Status::UNRECORDED
        && !matches!(status.0, CUDA_ERROR_NOT_READY | CUDA_ERROR_DEINITIALIZED)
}

/// Whether a kernel has faulted, after which its context refuses every call with the same code.
pub(super) fn is_sticky(status: Status) -> bool {
    let faults = CUDA_ERROR_HARDWARE_STACK_ERROR..=CUDA_ERROR_LAUNCH_FAILED;
    faults.contains(&status.0)
        || matches!(
            status.0,
            CUDA_ERROR_ILLEGAL_ADDRESS | CUDA_ERROR_LAUNCH_TIMEOUT | CUDA_ERROR_ASSERT
        )
}

pub(in crate::family) fn failure(call: &Call) -> Failure {
    let effect = call.api().effect();
    match call.status.0 {
        _ if is_sticky(call.status) => Failure::ContextLost,
        // A profile has every query, and libraries probe with those.
        _ if effect == Effect::Query => Failure::NoAnswer,
        CUDA_ERROR_NO_DEVICE => Failure::NotFound(ObjectKind::Device),
        CUDA_ERROR_OUT_OF_MEMORY if matches!(effect, Effect::Create(_)) => Failure::TooLarge,
        CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES | CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE => {
            Failure::TooLarge
        }
        CUDA_ERROR_INVALID_VALUE | CUDA_ERROR_INVALID_CONFIGURATION if effect.launches() => {
            Failure::TooLarge
        }
        CUDA_ERROR_NO_BINARY_FOR_GPU | CUDA_ERROR_INVALID_IMAGE if call.api().compiles() => {
            Failure::Unsupported
        }
        // The answer tells the program to instantiate the graph again.
        CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE => Failure::NoAnswer,
        CUDA_ERROR_INVALID_CONTEXT | CUDA_ERROR_CONTEXT_IS_DESTROYED => {
            Failure::Invalid(ObjectKind::Context)
        }
        CUDA_ERROR_INVALID_HANDLE if call.api().has(Arg::Event) => {
            Failure::Invalid(ObjectKind::Event)
        }
        CUDA_ERROR_INVALID_HANDLE => Failure::Invalid(ObjectKind::Queue),
        _ => Failure::Other,
    }
}

/// The name that the runtime has for the status, if the program called the runtime.
pub(in crate::family) fn runtime_status_name(call: &Call) -> Option<String> {
    if call.api().family() != Family::Cuda || !super::is_runtime(call.api()) {
        return None;
    }
    let own = match call.status.0 {
        CUDA_SUCCESS => "cudaSuccess",
        CUDA_ERROR_OUT_OF_MEMORY => "cudaErrorMemoryAllocation",
        CUDA_ERROR_NOT_INITIALIZED => "cudaErrorInitializationError",
        CUDA_ERROR_DEINITIALIZED => "cudaErrorCudartUnloading",
        CUDA_ERROR_INVALID_IMAGE => "cudaErrorInvalidKernelImage",
        CUDA_ERROR_INVALID_CONTEXT => "cudaErrorDeviceUninitialized",
        CUDA_ERROR_NO_BINARY_FOR_GPU => "cudaErrorNoKernelImageForDevice",
        CUDA_ERROR_ECC_UNCORRECTABLE => "cudaErrorECCUncorrectable",
        CUDA_ERROR_INVALID_HANDLE => "cudaErrorInvalidResourceHandle",
        CUDA_ERROR_NOT_FOUND => "cudaErrorSymbolNotFound",
        CUDA_ERROR_LAUNCH_FAILED => "cudaErrorLaunchFailure",
        // The other names have the driver's words.
        code => {
            let words = CUDA_STATUSES.name(code)?.strip_prefix("CUDA_ERROR_")?.split('_');
            let capitalized = |word: &str| word[..1].to_owned() + &word[1..].to_lowercase();
            return Some(format!("cudaError{}", words.map(capitalized).collect::<String>()));
        }
    };
    Some(own.to_owned())
}
