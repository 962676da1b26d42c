//! The HTML report in Chromium, with real clicks and keys, on a laptop's screen of 1366 x 625.

mod appearance;
mod content;
mod filters;
mod links;
mod timeline;
mod traces;

use serde_json::json;

use crate::chromium::Page;
use crate::project::{FAILS, Project, leaks};

const RULES: &str = "--select failed-call,leaked-object,unordered-access,duplicate-upload";
const ERROR: &str = ".finding[data-rule=failed-call]";
const LEAK: &str = ".finding[data-rule=leaked-object]";
/// The lines under the canvas, which say what is selected in the timeline.
const SELECTION: &str = "#timeline-selection";
/// The timeline's row of flags. The other rows count from 0.
const FLAGS: i32 = -1;

/// A leak of 40 events, and long after it an error.
fn project() -> Project {
    let leak = leaks(40, "stack=1 device=900");
    let calls = "repeat 200\nFlush\nend";
    let script = format!("{leak}\n{calls}\n{FAILS} stack=2\n{calls}");
    let project = Project::with_trace(&script, &["1|step|a.c|1|app", "2|upload|a.c|2|app"]);
    project.write("a.c", "launch(kernel);\nwrite(buffer);\n");
    project
}

/// Writes the report, and gives its address.
fn report(project: &Project, args: &str) -> String {
    project.run(&format!("{args} --html out {RULES}")).tells("the HTML report is");
    format!("file://{}", project.path("out/index.html").display())
}

/// `None` where the test is skipped.
fn open(project: &Project, args: &str) -> Option<Page> {
    let mut page = Page::new()?;
    page.open(&report(project, args));
    Some(page)
}

/// What a user does with the report.
impl Page {
    fn click_card(&mut self, card: &str) {
        self.click(&format!("{card} > summary"));
    }

    fn click_action(&mut self, label: &str) {
        let labels = self.texts("#timeline-actions button");
        let index = labels.iter().position(|text| text == label).expect(label);
        self.click(&format!("#timeline-actions button:nth-child({})", index + 1));
    }

    fn filter_by_text(&mut self, text: &str) {
        self.click("#filter-text");
        self.eval("document.activeElement.select()");
        self.send("Input.insertText", json!({"text": text}));
    }

    /// Types the start of the trace's name into the list.
    fn choose_trace(&mut self, name: &str) {
        self.eval(
            "document.activeElement.blur(); document.querySelector('#timeline-trace').focus()",
        );
        name.chars().for_each(|key| self.press(&key.to_string()));
    }

    fn chosen_trace(&mut self) -> String {
        self.eval("document.querySelector('#timeline-trace').value").as_str().unwrap().to_owned()
    }

    /// The rule of each card that the filters leave.
    fn shown_rules(&mut self) -> Vec<String> {
        self.texts(".finding > summary .meta span:first-child")
    }

    /// The message of the selected card.
    fn selected(&mut self) -> String {
        self.text(".finding.selected[open] > summary .message")
    }

    /// The points of a row of the timeline, one for each pixel, whose tooltip has this text.
    fn points(&mut self, row: i32, text: &str) -> Vec<[f64; 2]> {
        let [left, top, width, _] = self.bounds("canvas");
        let y = top + f64::from(55 + 22 * row);
        let hover = format!(
            "Array.from({{length: {width}}}, (_, x) => [{left} + x, {y}]).filter(([x, y]) => {{
                const event = new PointerEvent('pointermove', {{clientX: x, clientY: y}});
                document.querySelector('canvas').dispatchEvent(event);
                return document.querySelector('#tooltip').textContent.includes({text:?});
            }})"
        );
        serde_json::from_value(self.eval(&hover)).unwrap()
    }

    /// Clicks the first thing in a row of the timeline whose tooltip has this text.
    fn click_in_row(&mut self, row: i32, text: &str) {
        let points = self.points(row, text);
        let mut adjoining = points.chunk_by(|a, b| b[0] - a[0] < 2.0);
        let first = adjoining.next().expect(text);
        let [x, y] = first[first.len() / 2];
        self.click_at(x, y);
    }

    #[track_caller]
    fn assert_shows(&mut self, selector: &str, part: &str) {
        let text = self.text(selector);
        assert!(text.contains(part), "no {part:?} in {selector}: {text:?}");
    }
}
