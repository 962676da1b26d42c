//! The address, and the Back button.

use super::{ERROR, LEAK, Page, SELECTION, open, project, report};
use crate::project::{FAILS, Project, leaks, trace};

#[test]
fn the_address_leads_to_the_open_card_also_in_a_later_report() {
    let project = project();
    let Some(mut page) = open(&project, "app.atp") else { return };
    page.click("#first li a");
    page.click_card(LEAK);
    let address = page.eval("location.href").as_str().unwrap().to_owned();
    let fingerprints = project.findings("app.atp --select leaked-object", "fingerprint");
    assert!(address.ends_with(&format!("#finding-{}", fingerprints[0].as_str().unwrap())));

    // The leak has moved in the source, has grown, and is now the fourth finding.
    let errors = format!("{FAILS} stack=2\n{FAILS} stack=3\n{FAILS} stack=4");
    let script = format!("{errors}\n{}", leaks(50, "stack=1"));
    project.write("app.atp", trace(&script, &["1|step|a.c|9|app"]));
    report(&project, "app.atp");
    page.open("about:blank");
    page.open(&address);
    assert!(page.selected().starts_with("50 events"));
    let ([_, timeline_top, _, timeline_height], [_, top, ..]) =
        (page.bounds("#timeline"), page.bounds(LEAK));
    assert!((timeline_top + timeline_height..600.0).contains(&top), "{top}");
    assert_eq!(page.text("#no-such-finding"), "");

    project.write("app.atp", trace(FAILS, &[]));
    report(&project, "app.atp");
    page.reload();
    page.assert_shows("#no-such-finding", "does not list");
    assert_eq!(page.selected(), "");
    page.assert_quiet();
}

#[test]
fn different_findings_with_one_fingerprint_have_their_own_links() {
    let project = Project::with_trace(&leaks(20, "stack=1"), &["1|step|a.c|1|app"]);
    project.write("other.atp", trace(&leaks(30, "stack=1"), &["1|step|a.c|7|app"]));
    let Some(mut page) = open(&project, "app.atp other.atp") else { return };
    page.click_card(".finding:last-of-type");
    let address = page.eval("location.href").as_str().unwrap().to_owned();
    for traces in ["other.atp app.atp", "other.atp"] {
        report(&project, traces);
        page.open("about:blank");
        page.open(&address);
        assert!(page.selected().starts_with("30 events"), "{traces}");
    }
}

#[test]
fn back_after_a_link_in_the_overview_returns_to_the_overview() {
    let project = project();
    let Some(mut page) = open(&project, "app.atp") else { return };
    let whole = page.text("#timeline-range");
    page.click("#first li:nth-child(2) a");
    assert!(page.selected().starts_with("40 events") && page.eval("scrollY") != 0);
    page.go_back();
    assert_eq!(page.eval("`${scrollY}${location.hash}`"), "0");
    assert_eq!([page.text(&format!("{LEAK} .help")), page.text(SELECTION)], ["", ""]);
    assert_eq!(page.text("#timeline-range"), whole);
    page.assert_quiet();
}

#[test]
fn back_and_reload_restore_the_filters_and_the_trace() {
    let project = project();
    project.write("clean.atp", trace("", &[]));
    project.write("elsewhere.html", "<p>Elsewhere");
    let Some(mut page) = open(&project, "app.atp clean.atp") else { return };
    page.click("#filters [value=error]");
    page.filter_by_text("events");
    page.choose_trace("c");
    let range = page.text("#timeline-range");
    page.open(&format!("file://{}", project.path("elsewhere.html").display()));
    for come_back in [Page::go_back, Page::reload] {
        come_back(&mut page);
        assert_eq!(page.eval("document.querySelector('#filters [value=error]').checked"), false);
        assert_eq!(page.eval("document.querySelector('#filter-text').value"), "events");
        assert_eq!([page.text(ERROR), page.text("#findings-count")], ["", "1 of 2"]);
        assert_eq!([page.chosen_trace(), page.text("#timeline-range")], ["clean.atp", &range]);
    }
    page.assert_quiet();
}
