//! Finds the row in the table of calls for a function that a profiler names.

use crate::api::{Api, CommandKind, Effect};

/// Endings of variants that do the same as the plain function, as far as a profile shows.
const VARIANTS: [&str; 6] = ["WithFlags", "WithPriority", "WithParams", "ExC", "Ex", "FromPool"];

/// A function without a row orders nothing if its name has one of these.
const HARMLESS: [&str; 12] = [
    "Get",
    "Is",
    "Occupancy",
    "Peek",
    "Attribute",
    "SetDevice",
    "Current",
    "CaptureMode",
    "CallConfiguration",
    "Config",
    "Profiler",
    "Init",
];

/// Without endings such as `_v7000` and `_ptsz`, which the program does not write.
pub(super) fn plain_name(name: &str) -> &str {
    name.split('_').next().filter(|plain| !plain.is_empty()).unwrap_or(name)
}

/// The row for a call of `name`, which made the device do `work` if the profile shows any.
pub(super) fn row(name: &str, work: Option<CommandKind>) -> Api {
    let name = plain_name(name);
    let stems = VARIANTS.iter().filter_map(|ending| name.strip_suffix(ending));
    let mut rows = [name].into_iter().chain(stems).filter_map(|it| Api::from_name(it.as_bytes()));
    let named = rows.find(|api| api.family().has_streams());
    let [runtime, driver, hip] = match (named, work) {
        (Some(api), _) if work.is_none() || matches!(api.effect(), Effect::Enqueue(_)) => {
            return api;
        }
        (_, None) => [Api::CudaCall, Api::CudaCall, Api::HipCall],
        (_, Some(CommandKind::Launch)) => {
            [Api::CudaLaunchKernel, Api::CuLaunchKernel, Api::HipLaunchKernel]
        }
        (_, Some(CommandKind::Replay)) => {
            [Api::CudaGraphLaunch, Api::CuGraphLaunch, Api::HipGraphLaunch]
        }
        (_, Some(CommandKind::Fill)) => {
            [Api::CudaMemsetAsync, Api::CuMemsetAsync, Api::HipMemsetAsync]
        }
        _ if name.contains("Async") => {
            [Api::CudaMemcpyAsync, Api::CuMemcpyAsync, Api::HipMemcpyAsync]
        }
        _ => [Api::CudaMemcpy, Api::CuMemcpy, Api::HipMemcpy],
    };
    match name {
        _ if name.starts_with("hip") => hip,
        _ if name.starts_with("cu") && !name.starts_with("cuda") => driver,
        _ => runtime,
    }
}

/// Whether a function without a row may wait, or put something on a stream.
pub(super) fn may_order(name: &str) -> bool {
    !HARMLESS.iter().any(|word| name.contains(word))
}
