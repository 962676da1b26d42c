//! What a user sees of each rule. Review changes with `cargo insta review`.

use std::fs;

use trace_lint_rules::{Registry, testing};
use trace_lint_trace::script::Script;

use crate::project::{FAILS, Project, ROOT, trace};

/// `testdata/rules/RULE.txt` is a script with the rule's fault. It stands in for the source file.
#[test]
fn each_rules_finding() {
    let project = Project::new();
    for rule in Registry::default().rules() {
        let id = rule.id;
        let script = fs::read_to_string(format!("{ROOT}/testdata/rules/{id}.txt"));
        let script = script.unwrap_or_else(|_| panic!("testdata/rules lacks {id}.txt"));
        project.write("script.c", &script);
        let script = format!("{script}%source script.c");
        testing::fires(rule, &script);
        project.write("app.atp", Script::new(&script).text);
        let report = project.run(&format!("app.atp --select {id}")).stdout;
        let is_finding = |part: &&str| part.contains(&format!("[{id}]: "));
        let findings: Vec<_> = report.split("\n\n").filter(is_finding).collect();
        assert_eq!(findings.len(), 1, "{report}");
        insta::assert_snapshot!(id, findings[0]);
    }
}

#[test]
fn an_explanation() {
    insta::assert_snapshot!(Project::new().run("explain wait-between-launches").stdout);
}

#[test]
fn every_format_that_explains_a_rule_has_its_example() {
    let project = Project::new();
    project.write("app.atp", trace(FAILS, &[]));
    let (before, after) = ("4, BYTES, host", "4, BYTES - 4, host");
    for command in [
        "explain failed-call",
        "rules --format markdown",
        "rules --format json",
        "app.atp --format sarif",
    ] {
        project.run(command).prints(before).prints(after);
    }
    let page = project.html("app.atp");
    assert!(page.contains(before) && page.contains(after));
}
