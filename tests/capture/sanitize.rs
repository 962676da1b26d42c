//! What `--sanitize` finds, and what it hides from the program.

use serde_json::Value;

use crate::support::*;

const RULES: &str =
    "buffer-overrun,uninitialized-read,read-only-buffer-written,unmapped-host-access";

#[test]
fn each_fault_is_found_and_its_legal_form_is_not() {
    let bench = bench!();
    bench.build("sanitize");
    let (report, output) =
        bench.report("", &format!("--sanitize --select {RULES} ./sanitize faults"));
    assert_findings(&report, marks("sanitize.c", "finding"));
    assert!(stdout(&output).contains("read back 1023"));
    assert!(unchecked(&report, "buffer-overrun").contains("ever fewer"));
    assert_eq!(report["traces"][0]["time"], Value::Null);
}

#[test]
fn sizes_flags_errors_and_counts_stay_the_same() {
    let bench = bench!();
    for program in ["sanitize", "observe"] {
        let run = |prefix| bench.shell(&format!("{prefix} ./{program}"));
        bench.build(program);
        let (alone, checked) = (run(""), run("\"$0\" record --sanitize --"));
        assert!(alone.status.success() && checked.status.success(), "{}", stderr(&checked));
        assert_eq!(stdout(&checked), stdout(&alone));
    }
}

#[test]
fn an_ordinary_run_lacks_the_checks_only_if_their_rules_are_selected() {
    let bench = bench!();
    bench.build("sanitize");
    let asks = |options| {
        let (report, _) = bench.report("", &format!("{options} ./sanitize"));
        report["traces"][0]["skipped_rules"].to_string().contains("--sanitize")
    };
    assert_eq!([asks(""), asks("--select buffer-overrun")], [false, true]);
    let trace = bench.record("./sanitize");
    assert!(!trace.text.contains("guard=") && !trace.text.contains("checks="));
}
