//! Times `trace-lint TRACE --html` against `md5sum` on the same file, and prints a Markdown table.
//!
//! `cargo bench --bench scale` generates one trace at a time in `target/tmp`, of up to 4 GB;
//! `cargo bench --bench scale -- FILE...` measures those files instead. It needs GNU `time`.

mod kineto;
mod shapes;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use shapes::Shape;

const RUNS: usize = 5;
/// A trace of exactly a million calls would look as if the legacy profiler had stopped it.
const MILLION: u64 = 1_002_000;
/// They make a file of 93 MB.
const PROFILED_LAUNCHES: u64 = 30_000;
/// Each with its lengths, in millions of calls.
const CASES: [(&str, Shape, &[u64]); 6] = [
    ("frames", Shape::Frames, &[1, 10]),
    ("1000-threads", Shape::Threads, &[1, 10]),
    ("leaked-events", Shape::LeakedEvents, &[1]),
    ("live-buffers", Shape::LiveBuffers(100_000), &[1, 10]),
    ("more-live-buffers", Shape::LiveBuffers(400_000), &[10]),
    ("never-awaited", Shape::NeverAwaited, &[1, 10]),
];

/// Wall seconds and peak resident KiB.
fn run(command: &[&Path]) -> Result<(f64, u64)> {
    let started = Instant::now();
    let output = Command::new("time")
        .args(["-f", "%M"])
        .args(command)
        .stdout(Stdio::null())
        .output()
        .context("GNU time is needed")?;
    let seconds = started.elapsed().as_secs_f64();
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed: {errors}");
    Ok((seconds, errors.lines().last().unwrap_or_default().parse()?))
}

fn least_and_median(mut values: Vec<f64>) -> (f64, f64) {
    values.sort_by(f64::total_cmp);
    (values[0], values[values.len() / 2])
}

fn measure(trace: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let report = folder.path().join("report.json");
    let mut ours: Vec<&Path> =
        [env!("CARGO_BIN_EXE_trace-lint"), "--fail-on=never", "--format=json", "-o"]
            .map(Path::new)
            .to_vec();
    let html = folder.path().join("html");
    ours.extend([&report, Path::new("--html"), &html, trace]);
    let (mut yardstick, mut times, mut peak) = (Vec::new(), Vec::new(), 0);
    // In turns, so that both see the same machine.
    for _ in 0..RUNS {
        yardstick.push(run(&[Path::new("md5sum"), trace])?.0);
        let (seconds, kib) = run(&ours)?;
        times.push(seconds);
        peak = peak.max(kib);
    }
    let report: serde_json::Value = serde_json::from_slice(&std::fs::read(report)?)?;
    let calls = report["traces"][0]["records"].as_u64().context("the report has no count")?;
    let ((least_yardstick, yardstick), (least, time)) =
        (least_and_median(yardstick), least_and_median(times));
    println!(
        "| {} | {calls} | {yardstick:.2} s | {time:.2} s | {:.2} | {:.2} | {:.0} | {} MiB |",
        trace.file_stem().unwrap_or_default().display(),
        time / yardstick,
        least / least_yardstick,
        time * 1e9 / calls as f64,
        peak.div_ceil(1024),
    );
    Ok(())
}

fn main() -> Result<()> {
    let traces: Vec<PathBuf> =
        std::env::args_os().skip(1).filter(|arg| arg != "--bench").map(PathBuf::from).collect();
    println!(
        "| Trace | Calls | `md5sum` | trace-lint | Ratio | Of the fastest | ns per call | Peak memory |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    if !traces.is_empty() {
        return traces.iter().try_for_each(|trace| measure(trace));
    }
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let profile = folder.path().join("kineto.json");
    kineto::write(&profile, PROFILED_LAUNCHES)?;
    measure(&profile)?;
    for (name, shape, lengths) in CASES {
        let path = folder.path().join(name).with_extension("atp");
        for millions in lengths {
            shapes::write(&path, shape, millions * MILLION)?;
            measure(&path)?;
        }
        std::fs::remove_file(path)?;
    }
    Ok(())
}
