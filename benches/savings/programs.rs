//! The programs in `testdata/performance`, and what trace-lint says of their traces.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/performance");
pub const CUDA_SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/performance/cuda");
pub const PYTHON_SOURCES: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/performance/python");

/// A prediction is right if it is within this factor of the measurement.
const FACTOR: f64 = 1.5;

pub struct Program {
    pub name: String,
    pub source: PathBuf,
    /// From `// sizes:`.
    pub sizes: Vec<u64>,
    /// From `// devices:`, which names the devices that it is written for: `gpu`, `shared` or `amd`.
    pub devices: Option<String>,
    /// From `// libraries:`, those that a CUDA program links beside the runtime.
    libraries: Vec<String>,
    /// It has no `// untested:` line.
    #[allow(dead_code, reason = "only the test, which shares this file, reads it")]
    pub is_tested: bool,
    /// From `// finding:`, each rule with its line.
    pub findings: Vec<(String, u64)>,
}

impl Program {
    fn read(source: PathBuf) -> Result<Self> {
        let text = std::fs::read_to_string(&source)?.replace("# ", "// ");
        let field = |key| text.lines().find_map(|line| line.strip_prefix(key));
        let sizes = field("// sizes: ").with_context(|| format!("{source:?} has no sizes"))?;
        let marked =
            |(line, text): (u64, &str)| Some((text.split_once("// finding: ")?.1.to_owned(), line));
        Ok(Self {
            name: source.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            sizes: sizes.split(' ').map_while(|size| size.parse().ok()).collect(),
            devices: field("// devices: ").map(str::to_owned),
            libraries: field("// libraries: ")
                .iter()
                .flat_map(|all| all.split(' '))
                .map(str::to_owned)
                .collect(),
            is_tested: field("// untested: ").is_none(),
            findings: (1..).zip(text.lines()).filter_map(marked).collect(),
            source,
        })
    }

    /// Sorted by name.
    pub fn all(folder: &Path) -> Result<Vec<Self>> {
        let mut programs = Vec::new();
        for entry in folder.read_dir().with_context(|| format!("cannot list {folder:?}"))? {
            let path = entry?.path();
            let is_source =
                path.extension().is_some_and(|it| it == "c" || it == "cu" || it == "py");
            if is_source && !path.ends_with("harness.py") {
                programs.push(Self::read(path)?);
            }
        }
        programs.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(programs)
    }

    pub fn binary(&self, folder: &Path, is_fixed: bool) -> PathBuf {
        folder.join(format!("{}.{}", self.name, if is_fixed { "fixed" } else { "faulty" }))
    }

    pub fn build(&self, folder: &Path, is_fixed: bool) -> Result<PathBuf> {
        let binary = self.binary(folder, is_fixed);
        if self.source.extension().is_some_and(|extension| extension == "py") {
            let (fixed, source) = (if is_fixed { "FIXED=1" } else { "" }, self.source.display());
            let launcher = format!("#!/bin/sh\n{fixed} exec python3 '{source}' \"$@\"\n");
            std::fs::write(&binary, launcher)?;
            output(Command::new("chmod").arg("+x").arg(&binary))?;
            return Ok(binary);
        }
        let prefix_map = concat!("-ffile-prefix-map=", env!("CARGO_MANIFEST_DIR"), "=/opt/demo");
        let is_cuda = self.source.extension().is_some_and(|extension| extension == "cu");
        let mut compiler = Command::new(if is_cuda { "nvcc" } else { "cc" });
        compiler.args(["-g", "-O1"]).args(is_fixed.then_some("-DFIXED")).arg(&self.source);
        if is_cuda {
            compiler.args(["-arch=sm_90", "-cudart=shared", "-Xcompiler", prefix_map]);
            compiler.args(self.libraries.iter().map(|library| format!("-l{library}")));
        } else {
            compiler.args(["-Wall", "-Wextra", "-Werror", "-pthread", prefix_map, "-lOpenCL"]);
        }
        output(compiler.arg("-o").arg(&binary))?;
        Ok(binary)
    }

    /// The findings of the marked rules in a JSON report.
    pub fn reported<'a>(&self, report: &'a Value) -> Vec<&'a Value> {
        let findings = report["findings"].as_array().into_iter().flatten();
        findings
            .filter(|finding| self.findings.iter().any(|(rule, _)| finding["rule"] == *rule))
            .collect()
    }

    /// `None` if none of its findings has an estimate.
    pub fn predicted(&self, report: &Value) -> Option<u64> {
        let savings =
            self.reported(report).into_iter().filter_map(|finding| finding["saving_ns"].as_u64());
        savings.reduce(|a, b| a + b)
    }
}

pub fn is_right(predicted: Option<u64>, measured: i64) -> bool {
    predicted.is_some_and(|ns| (1.0 / FACTOR..=FACTOR).contains(&(ns as f64 / measured as f64)))
}

/// Runs a command that must succeed, and returns what it prints.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

pub fn record(trace_lint: &Path, binary: &Path, size: u64, trace: &Path) -> Result<()> {
    output(
        Command::new(trace_lint)
            .args(["record", "-o"])
            .arg(trace)
            .arg("--")
            .arg(binary)
            .arg(size.to_string()),
    )?;
    Ok(())
}

pub fn report(trace_lint: &Path, trace: &Path, options: &[&str]) -> Result<Value> {
    let mut command = Command::new(trace_lint);
    command.args(["--format", "json", "--fail-on", "never"]).args(options).arg(trace);
    // Traces that were recorded without measurements have those beside them.
    let devices = trace.with_file_name("devices.json");
    if devices.exists() {
        command.arg("--devices").arg(devices);
    }
    Ok(serde_json::from_str(&output(&mut command)?)?)
}

/// A line of `measured.tsv`: a program at one size, and what its two forms took.
pub struct Measurement {
    pub program: String,
    pub size: u64,
    pub faulty_ns: i64,
    pub fixed_ns: i64,
}

impl Measurement {
    pub const FILE: &str = "measured.tsv";

    pub fn all(folder: &Path) -> Result<Vec<Self>> {
        let parse = |line: &str| {
            let [program, size, faulty, fixed] = line.split('\t').collect::<Vec<_>>()[..] else {
                return None;
            };
            let (size, faulty_ns, fixed_ns) =
                (size.parse().ok()?, faulty.parse().ok()?, fixed.parse().ok()?);
            Some(Self { program: program.to_owned(), size, faulty_ns, fixed_ns })
        };
        let text = std::fs::read_to_string(folder.join(Self::FILE))?;
        text.lines()
            .map(|line| parse(line).with_context(|| format!("bad measurement: {line}")))
            .collect()
    }

    pub fn saved_ns(&self) -> i64 {
        self.faulty_ns - self.fixed_ns
    }

    /// The trace of the faulty form, which may have been compressed since.
    pub fn trace(&self, folder: &Path) -> PathBuf {
        let [plain, packed] = ["atp", "atp.gz"]
            .map(|end| folder.join(format!("{}.{}.{end}", self.program, self.size)));
        if packed.exists() { packed } else { plain }
    }
}
