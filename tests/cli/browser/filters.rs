//! The filters above the findings.

use super::{open, project};
use crate::project::{FAILS, Project, leaks};

#[test]
fn findings_filter_by_severity_rule_and_text() {
    let Some(mut page) = open(&project(), "app.atp") else { return };
    assert_eq!(page.shown_rules(), ["failed-call", "leaked-object"]);
    page.click("#filters [value=error]");
    assert_eq!(page.shown_rules(), ["leaked-object"]);
    page.click("#first li a");
    assert_eq!(page.shown_rules().len(), 2, "a link to a hidden finding clears the filters");

    page.eval("document.querySelector('#filter-rule').focus()");
    page.press("l");
    assert_eq!(page.shown_rules(), ["leaked-object"]);
    assert_eq!(page.eval("location.hash"), "", "the hidden finding is no longer selected");
    page.filter_by_text("invalid_VALUE");
    assert_eq!(page.texts("#no-match").len(), 1);
    page.assert_quiet();
}

#[test]
fn a_text_matches_what_a_finding_is_about_and_not_the_calls_around_it() {
    let leak = leaks(20, "stack=1");
    let script = format!("Finish\n{leak}\nFinish\nCL_OUT_OF_RESOURCES = Finish stack=2");
    let project = Project::with_trace(&script, &["1|step|a.c|1|app", "1|solve|a.c|9|app"]);
    project.write("a.c", "launch(kernel);\nclFinish(queue);\n");
    let Some(mut page) = open(&project, "app.atp") else { return };
    for (text, rule) in [("clFinish", "failed-call"), ("solve launch(", "leaked-object")] {
        page.filter_by_text(text);
        assert_eq!(page.shown_rules(), [rule], "{text}");
    }
}

/// So many failed calls and as many leaks, each from its own place.
fn many_findings(each: usize) -> Project {
    let calls = |id| format!("{FAILS} stack={id}\nEnqueueNDRangeKernel event=E{id} stack={id}\n");
    let frames: Vec<_> = (1..=each).map(|id| format!("{id}|step|a.c|{id}|app")).collect();
    let frames: Vec<_> = frames.iter().map(String::as_str).collect();
    Project::with_trace(&(1..=each).map(calls).collect::<String>(), &frames)
}

#[test]
fn the_total_stays_when_filters_are_cleared() {
    let Some(mut page) = open(&many_findings(901), "app.atp") else { return };
    assert_eq!(page.text("#findings-count"), "1,802");
    page.filter_by_text("leaked-object");
    assert_eq!(page.text("#findings-count"), "901 of 1,802");
    page.click("#clear-filters");
    assert_eq!(page.text("#findings-count"), "1,802");
    assert_eq!(page.shown_rules().len(), 1802);
    page.assert_quiet();
}

#[test]
fn findings_without_room_are_counted_and_announced() {
    let project = many_findings(1000);
    let long_path = "directory/".repeat(60);
    project.write("app.atp", project.read("app.atp").replace("a.c", &format!("{long_path}a.c")));
    let Some(mut page) = open(&project, "app.atp") else { return };
    let left_out = 2000 - page.shown_rules().len();
    page.assert_shows("#findings .notice", &format!("{left_out} findings"));
    page.filter_by_text("x");
    page.click("#clear-filters");
    assert_eq!(page.text("#findings-count"), "2,000");
}
