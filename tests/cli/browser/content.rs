//! What the cards and tables show.

use serde_json::json;

use super::{ERROR, LEAK, open, project};
use crate::project::{FAILS, Project, leaks, trace};

const KERNELS: &str = "#summary [aria-label=Kernels]";

#[test]
fn tables_sort_by_number_and_by_name() {
    let Some(mut page) = open(&project(), "app.atp") else { return };
    let table = "#summary details:first-of-type";
    page.click(&format!("{table} th:nth-child(2) button"));
    assert_eq!(page.texts(&format!("{table} td:nth-child(2)"))[..2], ["400", "40"]);
    page.press("Enter");
    assert_eq!(page.texts(&format!("{table} td:nth-child(2)")).last().unwrap(), "400");
    page.click(&format!("{table} th:nth-child(1) button"));
    assert_eq!(page.texts(&format!("{table} td:nth-child(1)"))[0], "clBuildProgram");
    assert_eq!(page.text("#summary .notice"), "");
    page.assert_quiet();
}

#[test]
fn a_shortened_table_says_so_right_above_its_headings() {
    let script = "repeat 400\nK$i = CreateKernel name=k$i\nEnqueueNDRangeKernel kernel=K$i\nend";
    let Some(mut page) = open(&Project::with_trace(script, &[]), "app.atp") else { return };
    let rows = page.texts(&format!("{KERNELS} tbody tr")).len();
    let notice = ".notice:has(+ [aria-label=Kernels])";
    page.assert_shows(notice, &format!("Only the first {rows} of 400 rows"));
    page.assert_shows(notice, "may not show the least");
}

#[test]
fn a_deep_stack_is_whole_and_has_one_line_for_each_frame() {
    let function = "solver<float>::step".repeat(15);
    let frames: Vec<_> = (1..=40).map(|line| format!("1|{function}|a.c|{line}|app")).collect();
    let frames: Vec<_> = frames.iter().map(String::as_str).collect();
    let project = Project::with_trace(&format!("{FAILS} stack=1"), &frames);
    let Some(mut page) = open(&project, "app.atp") else { return };
    let shown = page.texts(".frames li");
    assert_eq!((shown.len(), &shown[39]), (40, &format!("a.c:40\n{function}")));
    assert!(page.bounds(".frames li")[3] < 25.0);
    assert!(page.bounds(".frames")[2] > page.bounds(".finding")[2] - 50.0);
}

#[test]
fn a_build_log_is_shown_as_it_is() {
    let log = "error: no `x` here\n    y = x;\n        ^\n\n".repeat(8) + "the end";
    let text = trace("CL_BUILD_PROGRAM_FAILURE = BuildProgram stack=77", &[]);
    let details = "=====trace-lint Details";
    let logs = format!("=====trace-lint Build Logs=====\n1\t{}\n", log.replace('\n', r"\n"));
    let project = Project::new();
    project.write("app.atp", text.replace("=77", "=77 log=1").replace(details, &(logs + details)));
    let Some(mut page) = open(&project, "app.atp") else { return };
    assert_eq!(page.text(".log"), log);
    assert_eq!(page.text(".advice .remark"), "");
}

#[test]
fn a_missing_source_file_hints_at_the_source_root() {
    let project = Project::with_trace(&format!("{FAILS} stack=1"), &["1|f|/build/b.c|1|app"]);
    project.write("checkout/b.c", "write(buffer);");
    let Some(mut page) = open(&project, "app.atp") else { return };
    page.assert_shows(ERROR, "--source-root");
    page.open(&super::report(&project, "app.atp --source-root checkout"));
    assert_eq!(page.texts(".finding mark")[0].trim(), "write(buffer);");
    assert_eq!(page.text(".no-source"), "");
}

#[test]
fn long_kernel_names_that_differ_in_the_middle_are_told_apart() {
    let name = |functor| format!("run<{0}{functor}::{0}>", "View<double>::".repeat(40));
    let launch = |functor| {
        let name = name(functor);
        format!("K = CreateKernel name={name}\nEnqueueNDRangeKernel device=90000\nReleaseKernel\n")
    };
    let project = Project::with_trace(&(launch("Axpy") + &launch("Norm")), &[]);
    let Some(mut page) = open(&project, "app.atp") else { return };
    let mut shown = page.texts(&format!("{KERNELS} td:first-child"));
    shown.sort();
    for (shown, functor) in shown.iter().zip(["Axpy", "Norm"]) {
        assert!(shown.contains(functor) && shown.chars().count() < 80, "{shown}");
        assert!(page.points(1, shown).len() > 300);
    }
    page.click(&format!("{KERNELS} summary"));
    assert!(page.text(&format!("{KERNELS} code")).ends_with("View<double>::>"));
}

#[test]
fn a_range_on_two_threads_has_no_more_kernel_time_than_the_run() {
    let work = "EnqueueNDRangeKernel device=3000000\nFinish";
    let script = format!("begin step\nbegin step thread=2\n{work}\nclose\nclose thread=2");
    let Some(mut page) = open(&Project::with_trace(&script, &[]), "app.atp") else { return };
    assert_eq!(page.text(".ranges td:nth-child(4)"), "3 ms");
    assert_eq!(page.texts(".legend td")[0], "3 ms");
}

#[test]
fn text_from_a_trace_stays_text() {
    let markup = "</script><!--<script>\"'><img/src/onerror=window.ran=1>";
    let leak = leaks(20, "kernel=K2 stack=1");
    let script = format!(
        "%device PLACE\nK2 = CreateKernel name=PLACE\nbegin PLACE\n{leak}\nclose\n{FAILS} stack=1"
    );
    let project = Project::new();
    project.write("a.c", markup);
    let frames = ["1|PLACE|a.c|1|PLACE", "1|f|PLACE|1|app"];
    project.write("app.atp", trace(&script, &frames).replace("PLACE", markup));
    let Some(mut page) = open(&project, "app.atp") else { return };
    assert_eq!(page.texts(".finding mark")[0].trim(), markup);
    page.click_card(LEAK);
    assert!(page.texts("#summary td").contains(&markup.to_owned()));
    page.click_in_row(2, &format!("{markup} on queue 0"));
    page.assert_shows(super::SELECTION, &format!("{markup} (a.c:1): {markup}"));
    let traces_of_markup = "[window.ran, document.images.length, document.scripts.length]";
    assert_eq!(page.eval(traces_of_markup), json!([null, 0, 3]));
    page.assert_quiet();
}
