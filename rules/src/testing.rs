//! Tests a rule on a [`Script`]: trace text in, findings out, and no OpenCL driver.

use trace_lint_trace::script::Script;

use crate::{Analysis, Finding, Meta, Registry, Settings, analyze};

/// Runs `rule` beside all the default rules of `registry`, as a user would.
pub fn analysis(registry: &Registry, rule: &'static Meta, script: &Script) -> Analysis {
    let settings = Settings { enabled: [(rule.id, true)].into(), ..Settings::default() };
    analyze(&script.trace(), registry, &settings, &mut ()).expect("a script has calls")
}

/// Asserts that `rule` reports the lines marked `!`, and no others. Returns its findings.
#[track_caller]
pub fn check(registry: &Registry, rule: &'static Meta, script: &str) -> Vec<Finding> {
    let composed = Script::new(script);
    let Analysis { mut findings, outcome, .. } = analysis(registry, rule, &composed);
    assert!(outcome.problems.is_empty() || script.contains("damage"), "{:?}", outcome.problems);
    findings.retain(|finding| finding.rule.id == rule.id);
    let places = findings.iter().flat_map(|finding| &finding.occurrences);
    let mut reported: Vec<usize> = places.filter_map(|place| composed.origin(place.line)).collect();
    reported.sort_unstable();
    reported.dedup();
    let messages: Vec<_> = findings.iter().map(|finding| &finding.diagnostic.message).collect();
    assert_eq!(
        reported, composed.marked,
        "lines reported and marked differ: {messages:?}\n{script}"
    );
    findings
}

/// Asserts that a built-in rule reports the marked lines, and returns its first finding.
#[track_caller]
pub fn fires(rule: &'static Meta, script: &str) -> Finding {
    check(&Registry::default(), rule, script).into_iter().next().expect("the script marks a line")
}

/// Asserts that a built-in rule reports nothing. Marks are ignored, so that a case can be a small
/// change to one that fires.
#[track_caller]
pub fn silent(rule: &'static Meta, script: &str) {
    check(&Registry::default(), rule, &script.replace(" !", ""));
}
