//! Records each program in `testdata/programs` on PoCL, in its faulty and its fixed form. The
//! file's name is its rule, and `// next line: RULE` stands above the line to be reported. A
//! program that PoCL cannot run says `// only compiled: REASON`, and one that needs options says
//! `// options: OPTIONS`.
#![cfg(target_os = "linux")]

mod common;

use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;
use serde_json::Value;
use trace_lint_rules::{Category, Registry, Severity};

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
    let text = std::fs::read_to_string(source).unwrap();
    let run = Command::new(BINARY)
        .arg("run")
        .args(text.lines().filter_map(|line| line.strip_prefix("// options: ")))
        .args(["--format", "json", "-o"])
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
        if text.contains("// only compiled:") {
            let program = tempfile::NamedTempFile::new().unwrap().into_temp_path();
            return assert!(build(source, &[], &program) && build(source, &["-DFIXED"], &program));
        }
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
        let is_note = registry.get(rule).unwrap().severity == Severity::Note;
        assert_eq!(finding["severity"] == "note", is_note, "{finding:#}");

        let fixed = findings(source, &["-DFIXED"]);
        let left: Vec<_> =
            fixed.iter().filter(|finding| is_fault(finding) || finding["rule"] == rule).collect();
        assert!(left.is_empty(), "{rule}, fixed: {left:#?}");
    });
}

/// Spells out what the programs abbreviate, so that an example can show the API's own calls.
const ABBREVIATIONS: &str = "
#define CHECK(call) call
#define made(call) call
#define release(buffer) clReleaseMemObject(buffer)
#define unmap(buffer, at) clEnqueueUnmapMemObject(queue, buffer, at, 0, NULL, NULL)
#define map(of, how, n) clEnqueueMapBuffer(queue, of, CL_TRUE, how, 0, n, 0, NULL, NULL, NULL)
";

fn without_spaces(code: &str) -> String {
    code.split_whitespace().collect()
}

/// Leaves out the line below `if FIXED:`, or the one below `else:`.
fn python_form(script: &str, is_fixed: bool) -> String {
    let (skipped, lines) = (if is_fixed { "else:" } else { "if FIXED:" }, script.lines());
    let kept = lines.clone().zip(lines.skip(1)).filter(|(above, _)| above.trim() != skipped);
    kept.map(|(_, line)| without_spaces(line)).collect()
}

/// The faulty or the fixed form of a rule's program, with no comments and no white space.
fn code_of(rule: &str, flags: &[&str]) -> String {
    let testdata = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata");
    let read = |path: String| std::fs::read_to_string(testdata.join(path));
    if let Ok(script) = read(format!("performance/python/{rule}.py")) {
        return python_form(&script, !flags.is_empty());
    }
    let program = read(format!("programs/{rule}.c")).or(read(format!("performance/{rule}.c")));
    let program = program.or(read(format!("performance/cuda/{rule}.cu")));
    let program = program.unwrap_or_else(|_| panic!("testdata has no program {rule}.c"));
    let harness = read("performance/harness.h".to_owned()).unwrap();
    let macros = &harness[harness.find("#define WRITE").unwrap()..harness.find("static").unwrap()];
    let lines: Vec<_> = program.lines().filter(|line| !line.starts_with("#include")).collect();
    let file = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    std::fs::write(&file, format!("{ABBREVIATIONS}{macros}{}\n", lines.join("\n"))).unwrap();
    let output = Command::new("cc").args(["-E", "-P"]).args(flags).arg(file.path()).output();
    without_spaces(&String::from_utf8(output.unwrap().stdout).unwrap())
}

/// The first line of `example` that is not in `code` after the lines before it.
fn missing_line<'a>(example: &'a str, mut code: &str) -> Option<&'a str> {
    example.lines().find(|line| {
        let wanted = without_spaces(line.split("//").next().unwrap());
        code.split_once(&wanted).map(|(_, rest)| code = rest).is_none()
    })
}

#[test]
fn each_example_is_lines_of_its_rules_program() {
    if !common::has_driver() {
        return;
    }
    for rule in Registry::default().rules() {
        let id = rule.id;
        let example = rule.example.unwrap_or_else(|| panic!("{id} has no example"));
        let (faulty, fixed) = (code_of(id, &[]), code_of(id, &["-DFIXED"]));
        assert_eq!(missing_line(example.before, &faulty), None, "{id}, before");
        assert_eq!(missing_line(example.after, &fixed), None, "{id}, after");
        let differs = missing_line(example.before, &fixed).or(missing_line(example.after, &faulty));
        assert!(differs.is_some(), "the example of {id} does not show its fix");
    }
}
