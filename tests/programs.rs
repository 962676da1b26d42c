//! Records each program in `testdata/programs` on PoCL, in its faulty and its fixed form. The
//! file's name is its rule, and `// next line: RULE` stands above the line to be reported.
#![cfg(target_os = "linux")]

mod common;

use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;
use serde_json::Value;
use trace_lint_rules::{Category, Registry};

const BINARY: &str = env!("CARGO_BIN_EXE_trace-lint");

fn build(source: &Path, flags: &[&str], program: &Path) -> bool {
    let mut compiler = Command::new("cc");
    compiler.args(["-g", "-O0", "-Wall", "-Wextra", "-Werror", "-pthread"]).args(flags).arg(source);
    compiler.arg("-o").arg(program).arg("-lOpenCL").status().is_ok_and(|status| status.success())
}

fn findings(source: &Path, flags: &[&str]) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let (program, report) = (folder.path().join("program"), folder.path().join("report.json"));
    assert!(build(source, flags, &program));
    let run = Command::new(BINARY)
        .args(["run", "--format", "json", "-o"])
        .arg(&report)
        .arg("--")
        .arg(program)
        .output()
        .unwrap();
    let report = std::fs::read(report)
        .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&run.stderr)));
    let report: Value = serde_json::from_slice(&report).unwrap();
    assert_eq!(report["traces"][0]["problems"], Value::Array(Vec::new()));
    report["findings"].as_array().unwrap().clone()
}

fn sources() -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/programs");
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|extension| extension == "c")).collect()
}

#[test]
fn each_rule_fires_on_its_line_and_not_on_the_fix() {
    if !common::has_driver() {
        return;
    }
    let registry = Registry::default();
    // Whether a cost is worth a finding depends on the machine.
    let is_fault = |finding: &&Value| {
        let category = registry.get(finding["rule"].as_str().unwrap()).unwrap().category;
        matches!(category, Category::Correctness | Category::Lifetime)
            && finding["severity"] != "note"
    };
    sources().par_iter().for_each(|source| {
        let rule = source.file_stem().unwrap().to_str().unwrap();
        let text = std::fs::read_to_string(source).unwrap();
        let marked =
            text.lines().position(|line| line.trim() == format!("// next line: {rule}")).unwrap()
                + 2;

        let faulty = findings(source, &[]);
        let finding = faulty
            .iter()
            .find(|finding| finding["rule"] == rule)
            .unwrap_or_else(|| panic!("{rule}: {faulty:#?}"));
        assert!(finding["file"].as_str().unwrap().ends_with(&format!("{rule}.c")), "{finding:#}");
        assert_eq!(finding["line"], marked, "{finding:#}");
        assert_ne!(finding["severity"], "note", "{finding:#}");

        let fixed = findings(source, &["-DFIXED"]);
        let left: Vec<_> =
            fixed.iter().filter(|finding| is_fault(finding) || finding["rule"] == rule).collect();
        assert!(left.is_empty(), "{rule}, fixed: {left:#?}");
    });
}
