//! Turns CUDA's rows of the table of calls into source.

use std::fmt::Write as _;

use trace_lint_trace::api::{Api, Effect, constants};
use trace_lint_trace::family::Family;

/// The types that `cuda/table.rs` includes. A variant of `Api` has the number of its row.
pub fn rows() -> String {
    let (mut variants, mut signatures, mut effects) = <(String, String, String)>::default();
    for &api in Api::ALL.iter().filter(|api| api.family() == Family::Cuda) {
        let effect = match api.effect() {
            Effect::Create(_) => "Create",
            Effect::Release(_) => "Release",
            Effect::Poll => "Poll",
            _ => "Other",
        };
        let _ = writeln!(variants, "{api:?} = {},", api as usize);
        let args = api.signature().args;
        let _ = writeln!(signatures, "Self::{api:?} => &const {{ Signature::new(&{args:?}) }},");
        let _ = writeln!(effects, "Self::{api:?} => Effect::{effect},");
    }
    let mut named = String::new();
    for (name, value) in constants::CUDA_STATUSES.0 {
        let _ = writeln!(named, "pub const {name}: i32 = {value};");
    }
    for (name, value) in constants::LOCATIONS.0 {
        let _ = writeln!(named, "pub const {}: u64 = {value};", &name["LOCATION_".len()..]);
    }
    format!(
        "#[allow(dead_code)] #[derive(Clone, Copy, PartialEq, Eq)] pub enum Api {{ {variants} }}\n\
         impl Api {{\n\
         pub fn signature(self) -> &'static Signature {{\
         use Arg::*; match self {{ {signatures} }} }}\n\
         pub fn effect(self) -> Effect {{ match self {{ {effects} }} }}\n\
         }}\n\
         #[allow(dead_code)] pub mod cu {{ {named} }}\n"
    )
}
