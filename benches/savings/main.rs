//! Prints the saving that trace-lint predicts for each faulty program beside the measured one.

#[allow(dead_code, reason = "the tests use the rest")]
mod programs;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use programs::{CUDA_SOURCES, Measurement, PYTHON_SOURCES, Program, SOURCES};
use serde_json::Value;

/// A smaller saving is lost in the noise of the measurement.
const COUNTED_NS: i64 = 5_000_000;
const REPEATS: usize = 7;

#[derive(Parser)]
struct Options {
    /// Only the programs whose names start with one of these; a final `$` ends the name
    names: Vec<String>,
    /// The CUDA programs, which need nvcc, in place of the OpenCL ones
    #[arg(long)]
    cuda: bool,
    /// The PyTorch and CuPy programs, in place of the OpenCL ones
    #[arg(long, conflicts_with_all = ["cuda", "pack"])]
    python: bool,
    /// Keep the traces and the measured times here
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Run nothing, and use what `--keep` has kept
    #[arg(long, value_name = "DIR", conflicts_with = "keep")]
    replay: Option<PathBuf>,
    /// Run nothing, and put here all that another machine needs to run `savings --packed DIR`
    #[arg(long, value_name = "DIR")]
    pack: Option<PathBuf>,
    /// Use what `--pack` has built
    #[arg(long, value_name = "DIR", conflicts_with = "pack")]
    packed: Option<PathBuf>,
    /// Cargo passes it
    #[arg(long, hide = true)]
    bench: bool,
}

/// The median nanoseconds of a program with no recorder, and the checksum of its result.
fn time(binary: &Path, size: u64) -> Result<(i64, String)> {
    let text =
        programs::output(Command::new(binary).args([size.to_string(), REPEATS.to_string()]))?;
    let mut runs = Vec::new();
    for (ns, checksum) in text.lines().filter_map(|line| line.split_once(' ')) {
        runs.push((ns.parse()?, checksum.to_owned()));
    }
    runs.sort();
    runs.into_iter().nth(REPEATS / 2).with_context(|| format!("{binary:?} printed too little"))
}

fn measure(program: &Program, size: u64, binaries: &Path) -> Result<Measurement> {
    let (faulty_ns, result) = time(&program.binary(binaries, false), size)?;
    let (fixed_ns, fixed_result) = time(&program.binary(binaries, true), size)?;
    ensure!(result == fixed_result, "the fix changes the result of {}", program.name);
    Ok(Measurement { program: program.name.clone(), size, faulty_ns, fixed_ns })
}

#[derive(Default)]
struct Table {
    counted: u32,
    right: u32,
    device: String,
}

impl Table {
    fn row(&mut self, program: &Program, measurement: &Measurement, report: &Value) {
        let device = &report["traces"][0]["devices"][0];
        self.device = device["name"].as_str().unwrap_or_default().to_owned();
        let (measured, predicted) = (measurement.saved_ns(), program.predicted(report));
        let is_reported = !program.reported(report).is_empty();
        let is_for_others = !is_reported
            && match program.devices.as_deref() {
                Some("shared") => device["kind"] == "discrete",
                devices => devices == Some("amd"),
            };
        let ms = |ns: i64| format!("{:.1}", ns as f64 / 1e6);
        let mut ratio = String::new();
        if measured > COUNTED_NS && !is_for_others {
            let is_right = programs::is_right(predicted, measured);
            (self.counted, self.right) = (self.counted + 1, self.right + u32::from(is_right));
            let figure =
                predicted.map_or(String::new(), |ns| format!("{:.2}", ns as f64 / measured as f64));
            ratio = format!("{figure}{}", if is_right { "" } else { " miss" });
        }
        let predicted = match predicted {
            Some(ns) => ms(ns as i64),
            None if is_reported => "no estimate".to_owned(),
            None if is_for_others => "not for this device".to_owned(),
            None => "no finding".to_owned(),
        };
        let (faulty, fixed) = (ms(measurement.faulty_ns), ms(measurement.fixed_ns));
        println!(
            "| {} | {} | {faulty} | {fixed} | {} | {predicted} | {} |",
            program.name,
            measurement.size,
            ms(measured),
            ratio.trim()
        );
    }
}

fn is_named(program: &Program, name: &str) -> bool {
    match name.strip_suffix('$') {
        Some(whole) => program.name == whole,
        None => program.name.starts_with(name),
    }
}

fn has_gpu(trace_lint: &Path) -> Result<bool> {
    let listing = programs::output(Command::new(trace_lint).args(["devices", "--format", "json"]))?;
    let listing: Value = serde_json::from_str(&listing)?;
    let mut devices = listing["devices"].as_array().into_iter().flatten();
    Ok(devices.any(|device| device["kind"] == "discrete" || device["kind"] == "integrated"))
}

fn pack(programs: &[Program], trace_lint: &Path, folder: &Path) -> Result<()> {
    fs::create_dir_all(folder)?;
    for program in programs {
        program.build(folder, false)?;
        program.build(folder, true)?;
        fs::copy(&program.source, folder.join(program.source.file_name().unwrap_or_default()))?;
    }
    fs::copy(trace_lint, folder.join("trace-lint"))?;
    fs::copy(std::env::current_exe()?, folder.join("savings"))?;
    Ok(())
}

fn main() -> Result<()> {
    let options = Options::parse();
    let built = PathBuf::from(env!("CARGO_BIN_EXE_trace-lint"));
    let trace_lint = options.packed.as_ref().map_or(built, |folder| folder.join("trace-lint"));
    let sources = Path::new(match options {
        Options { cuda: true, .. } => CUDA_SOURCES,
        Options { python: true, .. } => PYTHON_SOURCES,
        _ => SOURCES,
    });
    let mut programs = Program::all(options.packed.as_deref().unwrap_or(sources))?;
    programs.retain(|program| {
        options.names.is_empty() || options.names.iter().any(|name| is_named(program, name))
    });
    if let Some(folder) = &options.pack {
        return pack(&programs, &trace_lint, folder);
    }
    let mut table = Table::default();
    println!(
        "| Program | Size | Faulty, ms | Fixed, ms | Saved | Predicted | Ratio |\n|---|--:|--:|--:|--:|--:|--:|"
    );
    if let Some(folder) = &options.replay {
        for measurement in Measurement::all(folder)? {
            let Some(program) = programs.iter().find(|program| program.name == measurement.program)
            else {
                continue;
            };
            table.row(
                program,
                &measurement,
                &programs::report(&trace_lint, &measurement.trace(folder), &[])?,
            );
        }
    } else {
        if sources == Path::new(SOURCES) && !has_gpu(&trace_lint)? {
            programs.retain(|program| matches!(program.devices.as_deref(), None | Some("shared")));
        }
        let scratch = tempfile::tempdir()?;
        let binaries = options.packed.as_deref().unwrap_or(scratch.path());
        let traces = options.keep.as_deref().unwrap_or(scratch.path());
        fs::create_dir_all(traces)?;
        let mut log = File::create(traces.join(Measurement::FILE))?;
        for program in &programs {
            if options.packed.is_none() {
                program.build(binaries, false)?;
                program.build(binaries, true)?;
            }
            for &size in &program.sizes {
                let measurement = measure(program, size, binaries)?;
                let trace = measurement.trace(traces);
                programs::record(&trace_lint, &program.binary(binaries, false), size, &trace)?;
                writeln!(
                    log,
                    "{}\t{size}\t{}\t{}",
                    program.name, measurement.faulty_ns, measurement.fixed_ns
                )?;
                table.row(program, &measurement, &programs::report(&trace_lint, &trace, &[])?);
            }
        }
    }
    println!(
        "\n{}: {} of {} savings above 5 ms are predicted within a factor of 1.5.",
        table.device, table.right, table.counted
    );
    Ok(())
}
