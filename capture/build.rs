//! Compiles the library that `record` injects, so that it ships inside the binary.
//!
//! That library has no dependencies, so the table of calls reaches it as generated source.

use std::fmt::Write as _;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use trace_lint_trace::api::{Api, Arg, ArgKind, Effect, Returns, constants};

fn main() {
    println!("cargo::rerun-if-changed=preload");
    println!("cargo::rerun-if-changed=src/wire.rs");
    println!("cargo::rustc-check-cfg=cfg(recorder)");
    let target = |key| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    let architecture = matches!(target("ARCH").as_str(), "x86_64" | "aarch64");
    if target("OS") != "linux" || target("ENV") != "gnu" || !architecture {
        return;
    }
    println!("cargo::rustc-cfg=recorder");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
    let table = table();
    fs::write(out.join("table.rs"), &table).expect("OUT_DIR is writable");
    compile(&out, &table);
}

fn compile(out: &Path, table: &str) {
    let mut rustc = Command::new(env::var_os("RUSTC").expect("Cargo sets RUSTC"));
    rustc.args(["preload/lib.rs", "--edition=2024", "--crate-type=cdylib", "--cfg=recorder"]);
    rustc.args(["--crate-name=trace_lint_preload", "--cap-lints=allow"]);
    rustc.args(["-Copt-level=3", "-Clto=fat", "-Ccodegen-units=1", "-Cstrip=symbols"]);
    rustc.arg("--target").arg(env::var_os("TARGET").expect("Cargo sets TARGET"));
    if let Ok(linker) = env::var("RUSTC_LINKER") {
        rustc.arg(format!("-Clinker={linker}"));
    }
    rustc.arg("-o").arg(out.join("preload.so"));

    // Cargo reruns this script after any change to the trace crate, and few of them matter here.
    let sources = fs::read_dir("preload").expect("the package has this directory");
    let mut sources: Vec<_> = sources.flatten().map(|entry| entry.path()).collect();
    sources.push("src/wire.rs".into());
    sources.sort();
    let mut inputs = DefaultHasher::new();
    (table, format!("{rustc:?}")).hash(&mut inputs);
    sources.iter().for_each(|path| fs::read(path).ok().hash(&mut inputs));
    let (stamp, inputs) = (out.join("preload.stamp"), inputs.finish().to_string());
    if fs::read_to_string(&stamp).is_ok_and(|built| built == inputs) {
        return;
    }
    assert!(rustc.status().is_ok_and(|status| status.success()), "{rustc:?} failed");
    fs::write(stamp, inputs).expect("OUT_DIR is writable");
}

/// The OpenCL rows, which come first in the table, so an index means the same on both sides.
fn table() -> String {
    let calls: Vec<Api> = Api::ALL.iter().copied().take_while(|api| !api.is_hsa()).collect();
    let mut roles: Vec<Arg> = calls.iter().flat_map(|api| api.signature().args).copied().collect();
    roles.sort_by_key(|&arg| arg as usize);
    roles.dedup();

    let (mut rows, mut exports) = (String::new(), String::new());
    for (index, &api) in calls.iter().enumerate() {
        let signature = api.signature();
        let shapes: Vec<_> = signature.args.iter().map(|&arg| shape(api, arg)).collect();
        let positions: Vec<_> = roles.iter().map(|&arg| api.position(arg).unwrap_or(255)).collect();
        let _ = writeln!(
            rows,
            "Row {{ api: Api::{api:?}, name: c{:?}, returns_status: {}, enqueues: {}, \
             shapes: &[{}], positions: {positions:?} }},",
            signature.name,
            signature.returns == Returns::Status,
            matches!(signature.effect, Effect::Enqueue(_)),
            shapes.join(", "),
        );
        if is_exported(api) {
            let _ = writeln!(exports, "export!({}, {index});", signature.name);
        }
    }

    let mut named = String::new();
    for (name, value) in constants::STATUSES.0 {
        let _ = writeln!(named, "pub const {name}: i32 = {value};");
    }
    for names in [constants::ENUMS, constants::QUEUE_FLAGS, constants::MEM_FLAGS] {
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
         {exports}\n\
         #[allow(dead_code, non_upper_case_globals)] pub mod cl {{ {named} }}\n",
        list(format!("{calls:?}")),
        list(format!("{roles:?}")),
        roles.len(),
        calls.len(),
    )
}

/// Whether a loader on Linux can export the call. The rest is reached by address only.
fn is_exported(api: Api) -> bool {
    !api.name().ends_with("AMD") && !api.name().contains("D3D") && !api.is_recent_extension()
}

/// What the injected library copies for an argument: a `Shape` of `preload/table.rs`.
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
