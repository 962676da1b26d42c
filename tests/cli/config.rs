//! `trace-lint.toml`, the legacy rules file, `--select` and `--ignore`.

use std::fs;

use serde_json::Value;

use crate::project::{FAILS, Project, ROOT, Run, bundled, encodings, leaks};

const BOTH: [&str; 2] = ["failed-call", "leaked-object"];

/// An error in the program's own code, and a leak in a library.
fn project() -> Project {
    let script = format!("{FAILS} stack=1\n{}", leaks(20, "stack=2"));
    let frames = [
        "1|main|src/main.c|5|app",
        "2|gemm|third_party/blas/gemm.c|9|/lib/libclblast.so.1",
        "2|main|src/main.c|6|app",
    ];
    Project::with_trace(&script, &frames)
}

fn rules_with(config: &str) -> Vec<Value> {
    let project = project();
    project.write("trace-lint.toml", config);
    project.findings("app.atp", "rule")
}

#[test]
fn rules_and_categories_can_be_selected_and_ignored() {
    let project = project();
    let rules = |args| project.findings(&format!("app.atp {args}"), "rule");
    assert_eq!(rules("--select lifetime"), ["leaked-object"]);
    assert_eq!(rules("--select failed-call,leaked-object"), BOTH);
    assert_eq!(rules("--ignore lifetime"), ["failed-call"]);
    assert_eq!(rules("--select leaked-object --ignore lifetime"), ["leaked-object"]);
    assert_eq!(rules("--select lifetime,correctness --ignore leaked-object"), ["failed-call"]);
    project.run("app.atp --ignore leaked_object").refuses("did you mean `leaked-object`?");
}

#[test]
fn levels_apply_in_any_encoding() {
    let project = project();
    for bytes in
        encodings("[rules]\nleaked-object = 'error'\nlifetime = 'off'\nfailed-call = 'note'\n")
    {
        project.write("trace-lint.toml", bytes);
        assert_eq!(project.findings("app.atp", "rule"), ["leaked-object", "failed-call"]);
        assert_eq!(project.findings("app.atp", "severity"), ["error", "note"]);
    }
}

#[test]
fn the_nearest_file_applies_and_options_win() {
    let project = project();
    project.write("trace-lint.toml", "ignore = ['failed-call']\nfail-on = 'warning'");
    project.write("other.toml", "select = 'failed-call'");
    project.write("build/deep/keep", "");
    let below = project.command(["../../app.atp"]).current_dir(project.path("build/deep")).output();
    Run::from(below.unwrap()).exits(1).prints("1 warning.");
    project.run("app.atp --fail-on error").exits(0);
    assert_eq!(project.findings("app.atp --select failed-call", "rule"), ["failed-call"]);
    assert_eq!(project.findings("app.atp --config other.toml", "rule"), ["failed-call"]);
    assert_eq!(project.findings("app.atp --no-config", "rule"), BOTH);
    project.run("app.atp --config missing.toml").refuses("cannot read missing.toml");
}

#[test]
fn a_threshold_reaches_its_rule() {
    let project =
        Project::with_trace("%fact platform_version OpenCL 3.0 X\nQ3 = CreateCommandQueue", &[]);
    assert_eq!(project.findings("app.atp --select deprecated-call", "rule").len(), 1);
    project.write("trace-lint.toml", "[thresholds]\ndeprecated-call.target-version = 120");
    assert_eq!(project.findings("app.atp --select deprecated-call", "rule").len(), 0);
}

#[test]
fn findings_can_be_suppressed() {
    let hides = [
        "rule = 'lifetime'",
        "path = 'third_party/'",
        "path = './third_party/**/*.c'",
        "path = 'gemm.c'",
        "library = 'libclblast*'",
        "library = 'CLBlast'\nrule = 'leaked-object'\nreason = 'cached on purpose'",
    ];
    for fields in hides {
        assert_eq!(rules_with(&format!("[[suppress]]\n{fields}")), ["failed-call"], "{fields}");
    }
    for fields in [
        "kernel = 'x'",
        "path = 'third'",
        "path = 'tmp'",
        "library = 'clblast'\nrule = 'failed-call'",
    ] {
        assert_eq!(rules_with(&format!("[[suppress]]\n{fields}")), BOTH, "{fields}");
    }
    assert_eq!(
        rules_with("[[suppress]]\npath = 'src'"),
        ["leaked-object"],
        "a caller's path does not count"
    );
}

#[test]
fn a_kernel_can_be_suppressed() {
    let project = Project::with_trace("CL_INVALID_KERNEL_ARGS = EnqueueNDRangeKernel", &[]);
    project.write("trace-lint.toml", "[[suppress]]\nkernel = 'x*'");
    project.run("app.atp").exits(1);
    project.write("trace-lint.toml", "[[suppress]]\nkernel = ['x', 'k*']");
    project.run("app.atp").exits(0).prints("1 finding suppressed");
}

#[test]
fn a_mistake_gets_its_line_and_the_nearest_name() {
    let project = project();
    let cases = [
        ("\nfail_on = 'note'", "trace-lint.toml:2: unknown key `fail_on`; did you mean `fail-on`?"),
        ("fail-on = 'warn'", "did you mean `warning`?"),
        ("[rule]", "did you mean `rules`?"),
        (
            "[rules]\nfailed-cal = 'off'",
            ":2: unknown rule or category `failed-cal`; did you mean `failed-call`?",
        ),
        ("[rules]\nfailed-call = 'eror'", "did you mean `error`?"),
        ("[rules]\nfailed-call = false", "expected a string, not this boolean"),
        ("[thresholds.deprecated-call]\ntarget = 1", "did you mean `target-version`?"),
        ("[thresholds.deprecated-call]\ntarget-version = -1", "0 or more"),
        ("[[suppress]]\nkernal = 'k'", "did you mean `kernel`?"),
        ("[[suppress]]\nreason = 'all'", "needs a `rule`"),
        ("[[suppress]]\nkernel = []", "the list is empty"),
        ("[[suppress]]\npath = '['", "bad pattern"),
        ("\n\nselect = [", "trace-lint.toml:3: "),
        ("version = 2\nfuture = 1", "newer trace-lint"),
    ];
    for (config, message) in cases {
        project.write("trace-lint.toml", config);
        project.run("app.atp").refuses(message);
    }
}

#[test]
fn the_stored_file_and_the_manuals_example_open() {
    let stored = fs::read_to_string(format!("{ROOT}/testdata/stored/trace-lint-1.toml")).unwrap();
    assert_eq!(rules_with(&stored), ["failed-call"]);
    let manual = fs::read_to_string(format!("{ROOT}/docs/configuration.md")).unwrap();
    let example = manual.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    assert_eq!(rules_with(example), ["failed-call"]);
}

#[test]
fn the_legacy_rules_file_works_in_any_encoding() {
    let project = project();
    let rules = "APITrace.APIRules.RetCodeAnalyzer=False\nAPITrace.APIRules.RefTracker=False\nAPITrace.APIRules.RetCodeAnalyzer=True\n";
    for bytes in encodings(rules) {
        project.write("rules.txt", bytes);
        assert_eq!(project.findings("app.atp --apirulesfile rules.txt", "rule"), ["failed-call"]);
    }
    project.write("rules.txt", "APITrace.APIRules.RefTraker=False");
    project
        .run("app.atp -R rules.txt")
        .tells("did you mean `RefTracker`?")
        .prints("1 error, 1 warning.");
    project.run("app.atp -R missing.txt").refuses("cannot read missing.txt");
    project.run("app.atp -R app.atp").refuses("not a rules file");
}

#[test]
fn the_legacy_switches_for_hsa_and_opencl_are_independent() {
    let project = project();
    project.write("hsa.atp", fs::read(bundled("hsa-two-threads.atp")).unwrap());
    for (prefix, remains) in [("HSA", "app.atp"), ("", "hsa.atp")] {
        let lines = ["RefTracker", "RetCodeAnalyzer"]
            .map(|name| format!("APITrace.APIRules.{prefix}{name}=False\n"));
        project.write("rules.txt", lines.concat());
        assert_eq!(project.findings("app.atp hsa.atp -R rules.txt", "trace"), [remains; 2]);
    }
}
