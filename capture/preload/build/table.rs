//! Turns the table of calls into source, so that the library need not link the trace crate.

use std::fmt::Write as _;

use trace_lint_trace::api::{Api, Arg, ArgKind, Effect, Returns, constants};

/// The OpenCL rows come first in the table, so an index means the same on both sides.
fn opencl_calls() -> Vec<Api> {
    Api::ALL.iter().copied().take_while(|api| api.name().starts_with("cl")).collect()
}

/// A stub under the name of each call that a loader on Linux can export. The rest are reached by
/// address only.
pub fn opencl_exports() -> String {
    let is_exported = |api: &Api| {
        !api.name().ends_with("AMD") && !api.name().contains("D3D") && !api.is_recent_extension()
    };
    let export = |api: Api| format!("export!({}, {});\n", api.name(), api as usize);
    opencl_calls().into_iter().filter(is_exported).map(export).collect()
}

pub fn opencl_rows() -> String {
    let calls = opencl_calls();
    let mut roles: Vec<Arg> = calls.iter().flat_map(|api| api.signature().args).copied().collect();
    roles.sort_by_key(|&arg| arg as usize);
    roles.dedup();

    let mut rows = String::new();
    for &api in &calls {
        let signature = api.signature();
        let shapes: Vec<_> = signature.args.iter().map(|&arg| shape(api, arg)).collect();
        let positions: Vec<_> = roles.iter().map(|&arg| api.position(arg).unwrap_or(255)).collect();
        let _ = writeln!(
            rows,
            "Row {{ api: Api::{api:?}, name: c{:?}, returns_status: {}, effect: Effect::{}, \
             shapes: &[{}], positions: {positions:?} }},",
            signature.name,
            signature.returns == Returns::Status,
            effect(signature.effect),
            shapes.join(", "),
        );
    }

    let mut named = String::new();
    for (name, value) in constants::STATUSES.0 {
        let _ = writeln!(named, "pub const {name}: i32 = {value};");
    }
    for names in
        [constants::ENUMS, constants::QUEUE_FLAGS, constants::MEM_FLAGS, constants::MAP_FLAGS]
    {
        for (name, value) in names.0 {
            let _ = writeln!(named, "pub const {name}: u64 = {value};");
        }
    }

    let list = |names: String| names.trim_matches(['[', ']']).to_owned();
    format!(
        "#[allow(dead_code)] #[derive(Clone, Copy, PartialEq, Eq)] pub enum Api {{ {}, Unknown }}\n\
         #[allow(dead_code)] #[derive(Clone, Copy)] pub enum Arg {{ {} }}\n\
         const ROLES: usize = {};\n\
         pub const CALLS: usize = {};\n\
         pub static ROWS: [Row; CALLS] = [{rows}];\n\
         #[allow(dead_code, non_upper_case_globals)] pub mod cl {{ {named} }}\n",
        list(format!("{calls:?}")),
        list(format!("{roles:?}")),
        roles.len(),
        calls.len(),
    )
}

/// An `Effect` of `opencl/table.rs`.
fn effect(effect: Effect) -> &'static str {
    match effect {
        Effect::Create(_) => "Create",
        Effect::Retain(_) => "Retain",
        Effect::Release(_) => "Release",
        Effect::Enqueue(_) => "Enqueue",
        _ => "Other",
    }
}

/// What the injected library copies for an argument: a `Shape` of `opencl/table.rs`.
fn shape(api: Api, arg: Arg) -> String {
    let array = |count: Arg, size: usize| format!("Array(Arg::{count:?}, {size})");
    let shape = match *arg.kind() {
        ArgKind::Handle(_) | ArgKind::Pointer | ArgKind::Function => "Wide".into(),
        ArgKind::Size | ArgKind::Flags(_) => "Wide".into(),
        ArgKind::Uint | ArgKind::Enum(_) | ArgKind::ExecutionStatus => "Narrow".into(),
        ArgKind::ErrorOut => "Error".into(),
        ArgKind::UintOut => "Out(4)".into(),
        ArgKind::SizeOut | ArgKind::EventOut => "Out(8)".into(),
        ArgKind::Handles(_, count) | ArgKind::Pointers(count) | ArgKind::Sizes(count) => {
            array(count, 8)
        }
        ArgKind::Uints(count) => array(count, 4),
        ArgKind::HandlesOut(_) | ArgKind::ImageFormatsOut => "Listing".into(),
        ArgKind::StatusesOut(count) => format!("Statuses(Arg::{count:?})"),
        ArgKind::Triple => "Fixed(24)".into(),
        ArgKind::Text => "Text".into(),
        ArgKind::Properties if arg == Arg::PartitionProperties => "Partition".into(),
        ArgKind::Properties => "Properties".into(),
        ArgKind::ImageFormat => "Fixed(8)".into(),
        ArgKind::ImageDescription => "Fixed(72)".into(),
        ArgKind::BufferRegion => "Fixed(16)".into(),
        ArgKind::InfoValue if api.has(Arg::ParamSizeOut) => "Answer".into(),
        ArgKind::InfoValue => array(Arg::ParamSize, 1),
        ArgKind::ArgumentValue => "Value".into(),
    };
    format!("Shape::{shape}")
}
