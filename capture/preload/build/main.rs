//! Builds this crate a second time, as the shared library that ships inside trace-lint's binary.
//!
//! Stable Cargo cannot depend on a shared library as a file, so this script runs Cargo itself. It
//! needs no network: the outer build has downloaded the same dependencies.

mod cuda;
mod table;

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-changed=Cargo.toml");
    let target = |key| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    let architecture = matches!(target("ARCH").as_str(), "x86_64" | "aarch64");
    if target("OS") != "linux" || target("ENV") != "gnu" || !architecture {
        return Ok(());
    }
    println!("cargo::rustc-cfg=recorder");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let package = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    write_if_changed(&out.join("opencl_rows.rs"), &table::opencl_rows())?;
    write_if_changed(&out.join("opencl_exports.rs"), &table::opencl_exports())?;
    write_if_changed(&out.join("cuda_rows.rs"), &cuda::rows())?;
    write_if_changed(&out.join("Cargo.toml"), &manifest(&package)?)?;

    // The locked versions come first. `cargo install` without `--locked` may have fetched others.
    let lock = package.ancestors().map(|folder| folder.join("Cargo.lock")).find(|f| f.exists());
    let own_lock = out.join("Cargo.lock");
    fs::write(&own_lock, lock.map(fs::read).transpose()?.unwrap_or_default())?;
    let library = compile(&out).or_else(|_| {
        fs::remove_file(&own_lock)?;
        compile(&out)
    })?;
    println!("cargo::rustc-env=INJECTED_LIBRARY={}", library.display());
    Ok(())
}

/// This script runs again after any change to the trace crate, and few of those matter here.
fn write_if_changed(path: &Path, text: &str) -> io::Result<()> {
    if fs::read_to_string(path).is_ok_and(|old| old == text) {
        Ok(())
    } else {
        fs::write(path, text)
    }
}

/// A package with this one's source and dependencies, and without a build script.
fn manifest(package: &Path) -> Result<String> {
    let own: toml::Table = fs::read_to_string(package.join("Cargo.toml"))?.parse()?;
    let dependencies = own["dependencies"].clone();
    let root = package.join("src/lib.rs").display().to_string();
    let manifest = toml::toml! {
        dependencies = dependencies

        [workspace]
        [package]
        name = "injected"
        edition = "2024"

        [lib]
        path = root
        crate-type = ["cdylib"]

        [profile.injected]
        inherits = "release"
        opt-level = 3
        lto = "fat"
        codegen-units = 1
        strip = "symbols"
        // The program's exceptions pass through the library.
        panic = "unwind"
    };
    Ok(manifest.to_string())
}

fn compile(out: &Path) -> Result<PathBuf> {
    let (target, folder) = (env::var("TARGET")?, out.join("target"));
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--offline", "--profile=injected", "--target", &target]);
    cargo.arg("--manifest-path").arg(out.join("Cargo.toml"));
    // The outer build holds the locks of its own folders.
    cargo.env("CARGO_TARGET_DIR", &folder).env("CARGO_BUILD_BUILD_DIR", &folder);
    // Neither Clippy nor the outer build's flags, such as a sanitizer's, may reach the library.
    let mut flags =
        Vec::from(["--cfg=recorder", "--cfg=injected", "--cap-lints=allow"].map(String::from));
    flags.extend(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    cargo.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")).env("RUSTC_WORKSPACE_WRAPPER", "");
    if !cargo.status()?.success() {
        return Err(format!("{cargo:?} failed").into());
    }
    Ok(folder.join(target).join("injected/libinjected.so"))
}
