//! The timeline, and how it and the findings lead to each other.

use super::{ERROR, FLAGS, LEAK, Page, SELECTION, open, project};
use crate::html::long_script;
use crate::project::{FAILS, Project, leaks};

#[test]
fn a_launch_and_its_host_call_lead_to_each_other() {
    let script = "EnqueueNDRangeKernel thread=7 stack=1 took=2000 device=9000\nFinish";
    let project = Project::with_trace(script, &["1|step|a.c|1|app"]);
    project.write("a.c", "  launch(kernel);\n");
    let Some(mut page) = open(&project, "app.atp") else { return };
    page.click_in_row(2, "k on queue 0");
    page.assert_shows(SELECTION, "Enqueued by clEnqueueNDRangeKernel on thread 7");
    page.assert_shows(SELECTION, "step (a.c:1): launch(kernel);");
    page.click_action("Go to its call");
    assert!(page.text(SELECTION).starts_with("clEnqueueNDRangeKernel on thread 7, 2.00 µs"));

    page.click("#zoom-fit");
    page.click_in_row(0, "clFinish");
    page.click_in_row(1, "clEnqueueNDRangeKernel");
    page.assert_shows(SELECTION, "Its command: k on queue 0, Tahiti, 9.00 µs");
    page.click_action("Go to its command");
    assert!(page.text(SELECTION).starts_with("k on queue 0"));
    page.assert_quiet();
}

#[test]
fn a_stack_of_flags_opens_its_error_and_leads_to_the_others() {
    let note =
        |stack| format!("CL_INVALID_MEM_OBJECT = ReleaseMemObject memory=NULL stack={stack}");
    let pause = "Flush after=9000000";
    let script = format!("{pause}\n{}\n{FAILS}\n{}\n{pause}", note(91), note(92));
    let Some(mut page) = open(&Project::with_trace(&script, &[]), "app.atp") else { return };
    let stack = page.points(FLAGS, "3 findings");
    assert_eq!(stack, page.points(FLAGS, "failed-call"));
    for [x, _] in [stack[0], stack[stack.len() - 1]] {
        page.click("#zoom-fit");
        let [_, top, ..] = page.bounds("canvas");
        page.click_at(x, top + 33.0);
        assert!(page.selected().contains("CL_INVALID_VALUE"));
    }
    page.click_action("Next of 3 findings here");
    assert_eq!(page.text(".selected .pill"), "note");
    page.assert_quiet();
}

#[test]
fn a_short_call_in_a_long_pause_is_wide_enough_to_read_and_stays_in_view() {
    let pause = "after=900000000";
    let script = format!("{FAILS} took=300 {pause}\nFlush after=5000000\nFlush {pause}");
    let project = Project::with_trace(&format!("{script}\n{}", leaks(20, "")), &[]);
    let Some(mut page) = open(&project, "app.atp") else { return };
    page.click_card(ERROR);
    let mut width = 150;
    for _ in 0..3 {
        let now = page.points(0, "clEnqueueWriteBuffer (failed)").len();
        assert!(now > width, "{now} after {width}");
        width = now;
        page.press("+");
    }
    // Also from the whole trace, where the call is not in the middle.
    page.click_card(LEAK);
    page.press("0");
    (0..20).for_each(|_| page.press("+"));
    assert!(page.points(0, "clEnqueueNDRangeKernel").len() > 400);
    page.assert_quiet();
}

/// On 8 threads with a queue each, the last thread writes a buffer while the first reads it.
fn race_on_sixteen_lanes() -> Project {
    let script = "repeat 8
        R$i = CreateCommandQueueWithProperties
        EnqueueMarkerWithWaitList queue=R$i thread=1$i
        end
        EnqueueWriteBuffer queue=R7 thread=17 device=300000
        Flush queue=R7 thread=17
        EnqueueReadBuffer queue=R0 thread=10 host_ptr=Other blocking=1 after=900000 device=200000
        Flush after=900000000";
    Project::with_trace(script, &[])
}

fn assert_timeline_is_on_screen(page: &mut Page) {
    let ([_, top, _, height], [_, canvas_top, ..]) =
        (page.bounds("#timeline"), page.bounds("canvas"));
    let [_, scroller_top, ..] = page.bounds("#timeline-scroller");
    assert!(top >= 0.0 && top + height < 625.0, "{top}");
    assert_eq!(canvas_top, scroller_top, "the axis and the flags have scrolled away");
}

#[test]
fn a_race_shows_both_commands_among_many_lanes_on_a_small_screen() {
    let Some(mut page) = open(&race_on_sixteen_lanes(), "app.atp") else { return };
    page.click_card(".finding[data-rule=unordered-access]");
    assert_timeline_is_on_screen(&mut page);
    assert!(page.bounds("#timeline")[3] < 625.0 / 2.0, "most of the screen is left to the cards");
    assert!(!page.points(FLAGS, "unordered-access").is_empty());
    assert!(page.points(0, "clEnqueueReadBuffer on thread 10").len() > 100);
    assert!(page.points(1, "clEnqueueReadBuffer on queue 2").len() > 100);
    assert!(page.points(2, "clEnqueueWriteBuffer on queue 9").len() > 100);

    page.click_card(".finding:last-of-type");
    page.eval("document.querySelector('#timeline-scroller').scrollTop = 1000");
    page.settle();
    assert_timeline_is_on_screen(&mut page);
    assert!(!page.points(FLAGS, "leaked-object").is_empty());
    page.assert_quiet();
}

#[test]
fn the_keyboard_steps_to_flags_and_spans_and_opens_them() {
    let Some(mut page) = open(&project(), "app.atp") else { return };
    for _ in 0..30 {
        if page.eval("document.activeElement.matches('canvas')") == false {
            page.press("Tab");
        }
    }
    for (key, expected) in [
        ("ArrowDown", "warning leaked-object: 40 events"),
        ("ArrowRight", "error failed-call"),
        ("ArrowDown", "clEnqueueWriteBuffer (failed) on thread 1"),
        ("ArrowLeft", "clFlush on thread 1"),
        ("ArrowDown", "k on queue 0"),
        ("ArrowUp", "clEnqueueNDRangeKernel on thread 1"),
        ("ArrowUp", "warning leaked-object"),
    ] {
        page.press(key);
        let selection = page.text(SELECTION);
        assert!(selection.starts_with(expected), "{key}: {selection}");
    }
    page.press("Enter");
    assert!(page.selected().starts_with("40 events"));

    page.click(&format!("{LEAK} button.show"));
    for key in ["-", "Shift+ArrowRight", "+", "Escape", "ArrowRight", "0"] {
        let before = page.text("#timeline-range");
        page.press(key);
        assert_eq!(page.text("#timeline-range") == before, key == "Escape", "{key}");
    }
    assert_eq!(page.selected(), "");
    page.assert_quiet();
}

#[test]
fn occurrences_that_are_not_marked_are_announced() {
    let project = project();
    let Some(mut page) = open(&project, "app.atp") else { return };
    let kept = project.findings("app.atp --select leaked-object", "occurrences");
    let kept = kept[0].as_array().unwrap().len();
    page.click_card(LEAK);
    page.assert_shows(SELECTION, &format!("Occurrence 1 of 40; only the first {kept} are marked"));
    let first = page.text("#timeline-range");
    page.click_action("Next occurrence");
    page.assert_shows(SELECTION, "Occurrence 2 of 40");
    assert_ne!(page.text("#timeline-range"), first);
}

#[test]
fn a_finding_deep_in_a_long_trace_has_its_neighbours_and_panning_does_little_work() {
    let Some(mut page) = open(&Project::with_trace(&long_script(), &[]), "app.atp") else { return };
    page.assert_shows("#timeline-range", "summed up");
    assert!(page.points(1, "Short spans").len() > 500);

    // Each read of an element's size can make the browser lay out the page.
    page.click("#zoom-in");
    let pan = "new Promise((done) => {
        let reads = 0;
        const size = Object.getOwnPropertyDescriptor(Element.prototype, 'clientWidth');
        const get = function () { reads++; return size.get.call(this); };
        Object.defineProperty(Element.prototype, 'clientWidth', {get});
        for (let step = 0; step < 50; step++) {
            document.querySelector('canvas').dispatchEvent(new WheelEvent('wheel', {deltaX: 2}));
        }
        requestAnimationFrame(() => done(reads));
    })";
    assert_eq!(page.eval(pan), 1, "fifty steps are drawn as one frame");

    page.click("#first li a");
    assert!(!page.text("#timeline-range").contains("summed up"));
    for (row, name) in [(0, "first-half"), (1, "(failed)"), (1, "clFlush")] {
        assert!(!page.points(row, name).is_empty(), "{name}");
    }
    page.assert_quiet();
}
