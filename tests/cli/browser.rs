//! The HTML report in Chromium, with real clicks and keys.

use serde_json::json;

use crate::chromium::Page;
use crate::html::long_script;
use crate::project::{FAILS, Project, leaks, trace};

const RULES: &str = "--select failed-call,leaked-object";
const BACKGROUND: &str = "getComputedStyle(document.body).backgroundColor";

fn open(page: &mut Page, project: &Project, traces: &str) {
    project.run(&format!("{traces} --html out {RULES}"));
    page.open(&project.path("out/index.html"));
}

/// A leak, and long after it an error.
fn project() -> Project {
    let script = format!(
        "{}\nrepeat 200\nFlush\nend\n{FAILS} stack=2\nrepeat 200\nFlush\nend",
        leaks(20, "stack=1 device=900")
    );
    let project = Project::with_trace(&script, &["1|step|a.c|1|app", "2|upload|a.c|2|app"]);
    project.write("a.c", "launch(kernel);\nwrite(buffer);\n");
    project
}

fn status(page: &mut Page) -> String {
    page.texts("#timeline-status").concat()
}

/// The tooltips along the lane that lies this far below the top of the timeline.
fn tooltips(page: &mut Page, depth: f64) -> String {
    let [x, y, width, _] = page.bounds("canvas");
    let hover = |step| {
        page.mouse("mouseMoved", x + width * f64::from(step) / 80.0, y + depth);
        page.texts("#tooltip").concat()
    };
    (30..60).map(hover).collect::<Vec<_>>().join("\n")
}

#[test]
fn findings_filter_and_tables_sort() {
    let Some(mut page) = Page::new() else { return };
    open(&mut page, &project(), "app.atp");
    let shown = |page: &mut Page| page.texts(".finding .meta span:first-child");
    assert_eq!(shown(&mut page), ["failed-call", "leaked-object"]);
    assert_eq!(page.texts("#finding-1 mark")[0].trim(), "write(buffer);");
    page.click("#filters [value=error]");
    assert_eq!(shown(&mut page), ["leaked-object"]);
    page.click("#first li a");
    assert_eq!(shown(&mut page).len(), 2, "a link to a hidden finding clears the filters");

    page.eval("document.querySelector('#filter-rule').focus()");
    page.press("l");
    assert_eq!(shown(&mut page), ["leaked-object"]);
    page.click("#filter-text");
    page.send("Input.insertText", json!({"text": "invalid_VALUE"}));
    assert_eq!(page.texts("#no-match").len(), 1);

    let table = "#summary details:first-of-type";
    page.click(&format!("{table} th:nth-child(2) button"));
    assert_eq!(page.texts(&format!("{table} td:nth-child(2)"))[..2], ["400", "20"]);
    page.press("Enter");
    assert_eq!(page.texts(&format!("{table} td:nth-child(2)")).last().unwrap(), "400");
    page.click(&format!("{table} th:nth-child(1) button"));
    assert_eq!(page.texts(&format!("{table} td:nth-child(1)"))[0], "clBuildProgram");
    page.assert_quiet();
}

#[test]
fn the_timeline_and_the_findings_lead_to_each_other_also_by_keyboard() {
    let Some(mut page) = Page::new() else { return };
    open(&mut page, &project(), "app.atp");
    let whole = status(&mut page);
    for _ in 0..30 {
        if page.eval("document.activeElement.matches('#finding-2 > summary')") == false {
            page.press("Tab");
        }
    }
    page.press("Enter");
    assert!(status(&mut page).starts_with("leaked-object: "));
    assert_eq!(page.texts("#finding-2 .help").len(), 1);

    page.click("#finding-1 .advice button");
    let zoomed = status(&mut page);
    assert!(zoomed.starts_with("failed-call: ") && !zoomed.ends_with(&whole));
    assert!(tooltips(&mut page, 53.0).contains("clEnqueueWriteBuffer (failed)"));
    for key in ["+", "ArrowRight", "-"] {
        let before = status(&mut page);
        page.press(key);
        assert_ne!(status(&mut page), before, "{key}");
    }
    page.press("0");
    assert!(status(&mut page).ends_with(&whole));

    let [x, y, ..] = page.bounds("canvas");
    let flag = (17..60).map(|step| x + f64::from(step) * 10.0).find(|&x| {
        page.mouse("mouseMoved", x, y + 30.0);
        page.texts("#tooltip").concat().contains("leaked-object")
    });
    page.click_at(flag.unwrap(), y + 30.0);
    assert_eq!(page.eval("document.querySelector('.selected').id"), "finding-2");
    page.assert_quiet();
}

#[test]
fn a_finding_deep_in_one_of_several_long_traces_has_its_neighbours() {
    let Some(mut page) = Page::new() else { return };
    let project = Project::with_trace(&long_script(), &[]);
    project.write("clean.atp", trace("", &[]));
    open(&mut page, &project, "clean.atp app.atp missing.atp");
    assert!(status(&mut page).contains("summed up"));
    assert!(page.texts("#unread li")[0].starts_with("missing.atp"));
    page.click("#first li a");
    assert!(!status(&mut page).contains("summed up"));
    let seen = tooltips(&mut page, 75.0);
    assert!(seen.contains("(failed)") && seen.contains("clFlush"), "{seen}");
    assert!(tooltips(&mut page, 53.0).contains("first-half"));
    page.assert_quiet();
}

#[test]
fn it_fits_both_themes_and_a_phone_and_reads_without_script() {
    let Some(mut page) = Page::new() else { return };
    let project = project();
    open(&mut page, &project, "app.atp");
    let backgrounds = ["light", "dark"].map(|scheme| {
        page.send(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        page.eval(BACKGROUND)
    });
    assert_ne!(backgrounds[0], backgrounds[1]);
    page.click("#theme");
    assert_eq!(page.eval(BACKGROUND), backgrounds[0]);
    page.resize(360, 700);
    assert_eq!(page.eval("document.documentElement.scrollWidth <= innerWidth"), true);

    page.send("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    open(&mut page, &project, "app.atp");
    assert!(page.texts("#filters, #timeline, #theme").is_empty());
    page.click("#finding-2 > summary");
    assert!(page.texts("#finding-2 .help")[0].contains("clReleaseEvent"));
}

#[test]
fn text_from_a_trace_stays_text() {
    let Some(mut page) = Page::new() else { return };
    let markup = "</script><!--<script>\"'><img/src/onerror=window.ran=1>";
    let script = format!(
        "%device PLACE\nK2 = CreateKernel name=PLACE\nbegin PLACE\n{}\nclose\n{FAILS} stack=1",
        leaks(20, "kernel=K2 stack=1")
    );
    let project = Project::new();
    project.write("a.c", markup);
    project.write(
        "app.atp",
        trace(&script, &["1|PLACE|a.c|1|PLACE", "1|f|PLACE|1|app"]).replace("PLACE", markup),
    );
    open(&mut page, &project, "app.atp");
    page.click("#finding-2 > summary");
    assert_eq!(
        page.eval("[window.ran, document.images.length, document.scripts.length]"),
        json!([null, 0, 2])
    );
    assert_eq!(page.texts("#finding-1 mark")[0].trim(), markup);
    assert!(page.texts("#summary td").contains(&markup.to_owned()));
    assert!(tooltips(&mut page, 53.0).contains(markup));
    page.assert_quiet();
}
