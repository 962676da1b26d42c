//! The lines of a script that are CUDA calls.

use std::collections::BTreeMap;

use crate::api::{Api, Arg, Effect};

pub(super) const PRELUDE: &str = "C = cuDevicePrimaryCtxRetain
    Q = cudaStreamCreate
    Q2 = cudaStreamCreate
    E = cudaEventCreate
    A = cudaMalloc
    B = cudaMalloc
    Pinned = cudaMallocHost";

pub(super) const SUCCESS: &str = "CUDA_SUCCESS";
const LEGACY_STREAM: &str = "0x1";

/// The location of each allocation, by its symbol.
#[derive(Default)]
pub(super) struct Locations(BTreeMap<String, &'static str>);

impl Locations {
    fn of(&self, pointer: &str) -> &'static str {
        self.0.get(pointer.split('+').next().unwrap_or_default()).unwrap_or(&"LOCATION_PAGEABLE")
    }

    /// Fills in the arguments that the line leaves out.
    pub fn complete<'a>(&mut self, api: Api, result: &'a str, given: &mut [Option<&'a str>]) {
        let (name, roles) = (api.name(), api.signature().args);
        let names_stream = !name.contains("Mem") || name.ends_with("Async");
        let mut all = BTreeMap::new();
        for (&arg, given) in roles.iter().zip(given) {
            let pointer = |arg: Arg| all.get(arg.name()).copied().flatten().unwrap_or_default();
            *given = given.or(match arg {
                Arg::Created => Some(result).filter(|result| !result.starts_with("CUDA_")),
                Arg::Stream => Some(if names_stream { "Q" } else { LEGACY_STREAM }),
                Arg::Event | Arg::StartEvent => Some("E"),
                Arg::DstPtr | Arg::Address => Some("A"),
                Arg::SrcPtr => Some("Host"),
                Arg::DstLocation => Some(self.of(pointer(Arg::DstPtr))),
                Arg::SrcLocation => Some(self.of(pointer(Arg::SrcPtr))),
                Arg::Location => {
                    Some(*self.0.entry(result.to_owned()).or_insert(location_from(name)))
                }
                Arg::Grid => Some("4096,1,1"),
                Arg::Block => Some("256,1,1"),
                Arg::SharedBytes => Some("0"),
                _ => None,
            });
            all.insert(arg.name(), *given);
        }
    }
}

fn location_from(allocator: &str) -> &'static str {
    match allocator {
        _ if allocator.contains("Host") => "LOCATION_PINNED",
        _ if allocator.contains("Managed") => "LOCATION_MANAGED",
        _ => "LOCATION_DEVICE",
    }
}

/// Whether a call on `stream`, or with no stream, waits for what `other` has been given. Every
/// stream counts as blocking.
pub(super) fn is_coupled(api: Api, stream: Option<&str>, other: &str) -> bool {
    match stream {
        Some(stream) => stream == LEGACY_STREAM || other == LEGACY_STREAM,
        None => !api.has(Arg::Event),
    }
}

/// Whether the call returns only when what it waits for has ended.
pub(super) fn blocks(api: Api) -> bool {
    let is_plain_copy = api.name().contains("Memcpy") && !api.name().ends_with("Async");
    is_plain_copy
        || api.effect() == Effect::Wait
        || (matches!(api.effect(), Effect::Release(_)) && api.has(Arg::Address))
}
