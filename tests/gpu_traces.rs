//! The rules on traces that were recorded on an NVIDIA H200, and on those of the field trial.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use rayon::prelude::*;
use serde_json::Value;

fn files(folder: &str, ending: &str) -> Vec<PathBuf> {
    let entries = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.to_str().unwrap().ends_with(ending));
    paths.sort();
    assert!(!paths.is_empty(), "{folder} has no {ending}");
    paths
}

fn errors_and_warnings(trace: &Path) -> Vec<Value> {
    let devices = concat!(env!("CARGO_MANIFEST_DIR"), "/trial/traces/devices.json");
    let mut command = Command::new(env!("CARGO_BIN_EXE_trace-lint"));
    let output = command.args(["--format", "json", "--devices", devices]).arg(trace).output();
    let report: Value = serde_json::from_slice(&output.unwrap().stdout).unwrap();
    assert_eq!(report["traces"][0]["problems"], Value::Array(Vec::new()), "{trace:?}");
    let findings = report["findings"].as_array().unwrap().iter();
    findings.filter(|finding| finding["severity"] != "note").cloned().collect()
}

/// The rule that a program marks, and the line to be reported.
fn mark(source: &str) -> (&str, u64) {
    let mut marks = (1..).zip(source.lines()).filter_map(|(number, line)| {
        let above = line.split_once("// next line: ").map(|(_, rule)| (rule, number + 1));
        above.or(line.split_once("# finding: ").map(|(_, rule)| (rule, number)))
    });
    marks.next().unwrap()
}

#[test]
fn each_bug_is_found_on_its_line_and_not_in_the_fix() {
    let sources =
        [files("testdata/programs/cuda", ".cu"), files("testdata/programs/python", ".py")];
    sources.concat().par_iter().for_each(|source| {
        let name = source.file_stem().unwrap().to_str().unwrap();
        let trace = |form| source.with_file_name(format!("traces/{name}.{form}.atp.gz"));
        let (text, faulty) =
            (fs::read_to_string(source).unwrap(), errors_and_warnings(&trace("faulty")));
        let (rule, line) = mark(&text);
        assert!(
            faulty.iter().any(|it| it["rule"] == rule && it["line"] == line),
            "{name}: {faulty:#?}"
        );
        assert_eq!(errors_and_warnings(&trace("fixed")), [] as [Value; 0], "{name}, fixed");
    });
}

/// Give each finding that is new here a verdict in `trial/labels.tsv`.
#[test]
fn real_programs() {
    let describe = |trace: &PathBuf| {
        let name =
            trace.file_name().unwrap().to_str().unwrap().trim_end_matches(".atp.gz").to_owned();
        errors_and_warnings(trace).into_iter().map(move |finding| {
            let [severity, rule, message] =
                ["severity", "rule", "message"].map(|key| finding[key].as_str().unwrap());
            format!("{name}:{}: {severity}: {message} [{rule}]\n", finding["line"])
        })
    };
    let findings: String =
        files("trial/traces", ".atp.gz").par_iter().flat_map_iter(describe).collect();
    insta::assert_snapshot!(findings);
}
