//! Themes, paper, small screens, and the page without its script.

use serde_json::json;

use super::{LEAK, Page, open, project};

const COLORS: &str = "(s => `${s.color} on ${s.backgroundColor}`)(getComputedStyle(document.body))";
/// The canvas's background, from a copy of its corner. Chromium warns if it is read directly.
const CANVAS: &str = "(copy => {
    copy.drawImage(document.querySelector('canvas'), 0, 0);
    return copy.getImageData(0, 0, 1, 1).data.join();
})(new OffscreenCanvas(1, 1).getContext('2d'))";
const WHITE: &str = "255,255,255,255";

fn emulate(page: &mut Page, media: &str, scheme: &str) {
    let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
    page.send("Emulation.setEmulatedMedia", json!({"media": media, "features": features}));
    page.settle();
}

#[test]
fn the_theme_follows_the_system_until_one_is_chosen_which_outlasts_a_reload() {
    let project = project();
    let Some(mut page) = open(&project, "app.atp") else { return };
    let [dark, light] = ["dark", "light"].map(|scheme| {
        emulate(&mut page, "screen", scheme);
        [page.eval(COLORS), page.eval(CANVAS)]
    });
    assert!(dark[0] != light[0] && dark[1] != light[1]);
    page.click("#theme");
    assert_eq!([page.eval(COLORS), page.eval(CANVAS)], dark);
    page.reload();
    assert_eq!([page.eval(COLORS), page.eval(CANVAS)], dark);
    page.assert_quiet();
}

#[test]
fn a_dark_page_is_printed_dark_on_white() {
    let Some(mut page) = open(&project(), "app.atp") else { return };
    page.click("#theme");
    assert_ne!(page.eval(CANVAS), WHITE);
    page.eval(&format!("addEventListener('beforeprint', () => window.printed = {CANVAS})"));
    page.send("Page.printToPDF", json!({}));
    assert_eq!(page.eval("window.printed"), WHITE);
    page.settle();
    assert_ne!(page.eval(CANVAS), WHITE);
    emulate(&mut page, "print", "dark");
    assert_eq!(page.eval(COLORS), "rgb(26, 32, 41) on rgb(255, 255, 255)");
}

#[test]
fn it_fits_a_phone_and_reads_without_script() {
    let project = project();
    let Some(mut page) = open(&project, "app.atp") else { return };
    page.resize(360, 700);
    page.click_card(LEAK);
    assert_eq!(page.eval("document.documentElement.scrollWidth <= innerWidth"), true);

    page.send("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    page.open(&super::report(&project, "app.atp"));
    assert!(page.texts("#filters, #timeline, #theme, button").is_empty());
    page.click_card(LEAK);
    page.assert_shows(&format!("{LEAK} .help"), "clReleaseEvent");
}
