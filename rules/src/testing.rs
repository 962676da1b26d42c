//! Tests a rule on a [`Script`]: trace text in, findings out, and no OpenCL driver.

use trace_lint_trace::script::Script;

use crate::{Analysis, Finding, Meta, Registry, Settings, analyze};

/// Runs `rule` beside all the default rules of `registry`, as a user would.
pub fn analysis(registry: &Registry, rule: &'static Meta, script: &Script) -> Analysis {
    let settings = Settings { enabled: [(rule.id, true)].into(), ..Settings::default() };
    analyze(&script.trace(), registry, &settings, &mut ()).expect("a script has calls")
}

/// The findings of `rule`, and the lines of the script that they report.
#[track_caller]
fn reported(
    registry: &Registry,
    rule: &'static Meta,
    script: &Script,
) -> (Vec<Finding>, Vec<usize>) {
    let Analysis { mut findings, outcome, .. } = analysis(registry, rule, script);
    assert!(outcome.problems.is_empty() || script.is_damaged, "{:?}", outcome.problems);
    findings.retain(|finding| finding.rule.id == rule.id);
    let places = findings.iter().flat_map(|finding| &finding.occurrences);
    let mut lines: Vec<usize> = places.filter_map(|place| script.origin(place.line)).collect();
    lines.sort_unstable();
    lines.dedup();
    (findings, lines)
}

fn messages(findings: &[Finding]) -> Vec<&str> {
    findings.iter().map(|finding| finding.diagnostic.message.as_str()).collect()
}

/// Asserts that `rule` reports the lines marked `!`, and no others. Returns its findings.
#[track_caller]
pub fn check(registry: &Registry, rule: &'static Meta, script: &str) -> Vec<Finding> {
    let composed = Script::new(script);
    let (findings, lines) = reported(registry, rule, &composed);
    let messages = messages(&findings);
    assert_eq!(lines, composed.marked, "lines reported and marked differ: {messages:?}\n{script}");
    findings
}

/// Asserts that a built-in rule reports the marked lines, and returns its first finding.
#[track_caller]
pub fn fires(rule: &'static Meta, script: &str) -> Finding {
    check(&Registry::default(), rule, script).into_iter().next().expect("the script marks a line")
}

/// Asserts that a built-in rule reports nothing. Marks are ignored, so that one function can give
/// both a case that fires and its near miss.
#[track_caller]
pub fn silent(rule: &'static Meta, script: &str) {
    let (findings, lines) = reported(&Registry::default(), rule, &Script::new(script));
    assert!(findings.is_empty(), "lines {lines:?} give {:?}\n{script}", messages(&findings));
}

/// Asserts that a built-in rule reports nothing, and that the report lists it as not checked, for a
/// reason that contains `why`.
#[track_caller]
pub fn unchecked(rule: &'static Meta, script: &str, why: &str) {
    let analysis = analysis(&Registry::default(), rule, &Script::new(script));
    assert!(analysis.findings.iter().all(|finding| finding.rule.id != rule.id), "{script}");
    let mut entries = analysis.unchecked.iter().filter(|entry| entry.rules.contains(&rule.id));
    assert!(entries.any(|entry| entry.reason.contains(why)), "{:?}\n{script}", analysis.unchecked);
}
