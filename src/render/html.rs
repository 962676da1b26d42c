//! The HTML report: one file that needs nothing else. askama escapes all text.

use std::borrow::Borrow;
use std::io::{self, Write};

use askama::Template;
use indexmap::IndexSet;
use serde::Serialize;
use trace_lint_rules::{Severity, words};
use trace_lint_trace::Format;

use super::json;
use crate::output::HTML_MARK;
use crate::report::tables::{self, Cell, Table};
use crate::report::{
    Device, Finding, Location, Merged, Occurrence, Report, Time, TraceReport, file_name, share,
    some_of,
};
use crate::text::Text;
use crate::timeline::View;

/// The traces that get a timeline and tables, those with the most urgent findings first.
pub const DETAILED_TRACES: usize = 16;
/// These bounds and those of the timeline keep a report under 5 MB.
const FINDINGS_BYTES: usize = 1_800_000;
const TABLE_ROWS: usize = 240;
const LISTED_TRACES: usize = 500;
const LISTED_PROBLEMS: usize = 100;
const PROSE_CHARS: usize = 8000;
const FIX_FIRST: usize = 4;

const STYLE: &str = include_str!("../../templates/report.css");
const SCRIPT: &str =
    concat!(include_str!("../../templates/timeline.js"), include_str!("../../templates/report.js"));

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    report: &'a Report,
    title: String,
    /// Those of `shown`, as rendered.
    cards: Vec<String>,
    shown: Vec<&'a Merged<'a>>,
    merged: &'a [Merged<'a>],
    time: Option<Time>,
    is_upper_bound: bool,
    detailed: Vec<&'a TraceReport>,
    /// The names of the traces in `data`.
    timelines: Vec<&'a Text>,
    data: String,
}

#[derive(Template)]
#[template(path = "finding.html")]
struct Card<'a> {
    number: usize,
    finding: &'a Finding,
    /// The other traces that have it.
    others: Vec<&'a Text>,
    names_trace: bool,
    count: u64,
    gain: Option<Gain>,
}

struct Gain {
    is_upper_bound: bool,
    time: String,
    share: Option<String>,
}

/// What the script gets. `templates/timeline.js` has the same types.
#[derive(Serialize)]
struct Data<'a> {
    views: Vec<&'a View>,
    findings: Vec<Marks>,
}

#[derive(Serialize)]
struct Marks {
    number: usize,
    view: usize,
    calls: Vec<Mark>,
    related: Vec<Mark>,
}

#[derive(Serialize)]
struct Mark {
    thread: String,
    time: u64,
    line: u32,
}

pub fn write(out: &mut dyn Write, report: &Report, views: &[Option<View>]) -> io::Result<()> {
    let merged = report.merged();
    let urgent = merged.iter().map(|one| one.finding.trace_index);
    let readable = (0..report.traces.len()).filter(|&index| report.traces[index].error.is_none());
    let mut detailed: IndexSet<usize> = urgent.chain(readable).collect();
    detailed.truncate(DETAILED_TRACES);
    let drawn: IndexSet<usize> =
        detailed.iter().copied().filter(|&index| views[index].is_some()).collect();

    let cards = cards(report, &merged)?;
    let marks = |&(index, _): &(usize, String)| {
        let finding = merged[index].finding;
        let origin = views[finding.trace_index].as_ref()?.origin;
        let mark = |call: &Occurrence| Mark {
            thread: call.thread.to_string(),
            time: call.time.saturating_sub(origin),
            line: call.trace_line,
        };
        Some(Marks {
            number: index + 1,
            view: drawn.get_index_of(&finding.trace_index)?,
            calls: finding.occurrences.iter().map(mark).collect(),
            related: finding.related.iter().map(|related| mark(&related.call)).collect(),
        })
    };
    let data = Data {
        views: drawn.iter().filter_map(|&index| views[index].as_ref()).collect(),
        findings: cards.iter().filter_map(marks).collect(),
    };
    let times = || report.traces.iter().filter_map(|trace| trace.time.as_ref());
    let page = Page {
        report,
        title: match report.traces.as_slice() {
            [only] => Text::from(file_name(only.path.raw())).to_string(),
            all => words::count(all.len() as u64, "trace"),
        },
        shown: cards.iter().map(|(index, _)| &merged[*index]).collect(),
        cards: cards.into_iter().map(|(_, card)| card).collect(),
        merged: &merged,
        time: report.time(),
        is_upper_bound: times().any(|times| times.avoidable_is_upper_bound),
        detailed: detailed.iter().map(|&index| &report.traces[index]).collect(),
        timelines: drawn.iter().map(|&index| &report.traces[index].path).collect(),
        data: json::embedded(&data)?,
    };
    page.write_into(out)
}

/// As many findings as fit, with their positions. Rules take turns, so none crowds out another.
fn cards(report: &Report, merged: &[Merged]) -> io::Result<Vec<(usize, String)>> {
    let mut counts = rustc_hash::FxHashMap::<_, usize>::default();
    let mut turns: Vec<(usize, usize)> = (merged.iter().enumerate())
        .map(|(index, one)| {
            (*counts.entry(one.finding.rule.id).and_modify(|turn| *turn += 1).or_default(), index)
        })
        .collect();
    turns.sort_unstable();
    let (mut cards, mut bytes) = (Vec::new(), 0);
    for (_, index) in turns {
        let Merged { finding, others } = &merged[index];
        let card = Card {
            number: index + 1,
            finding,
            others: others.iter().map(|other| &other.trace).collect(),
            names_trace: report.traces.len() > 1,
            gain: gain(report, &merged[index]),
            count: merged[index].count(),
        };
        let card = card.render().map_err(io::Error::other)?;
        bytes += card.len();
        if bytes > FINDINGS_BYTES {
            break;
        }
        cards.push((index, card));
    }
    cards.sort_unstable();
    Ok(cards)
}

fn gain(report: &Report, merged: &Merged) -> Option<Gain> {
    let ns = merged.saving_ns()?;
    Some(Gain {
        is_upper_bound: merged.saving_is_upper_bound(),
        time: words::duration(ns),
        share: report.share_of_run(ns),
    })
}

/// The pieces of a text, and whether each stood in backticks.
fn pieces(text: impl ToString) -> Vec<(bool, String)> {
    let text: String = text.to_string().chars().take(PROSE_CHARS).collect();
    text.split('`').enumerate().map(|(index, piece)| (index % 2 == 1, piece.to_owned())).collect()
}

/// For a narrow column: the file without its directories, and the line.
fn short_place(at: &Location) -> String {
    format!("{}:{}", Text::from(file_name(at.file.raw())), at.line)
}

/// Diagnostics are worded in lower case. A name such as `clFinish` must stay as it is.
fn capitalized(text: &Text) -> String {
    let mut text = text.multiline();
    let word = text.split([' ', ',', ':']).next().unwrap_or_default();
    if !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase()) {
        text[..1].make_ascii_uppercase();
    }
    text
}

fn sentence(text: &Text) -> String {
    let text = capitalized(text);
    if text.ends_with('.') || text.contains('\n') { text } else { text + "." }
}

fn marked_ranges(trace: &TraceReport) -> Option<Table> {
    Some(trace.time.as_ref()?.marked_table()).filter(|table| !table.rows.is_empty())
}

impl Page<'_> {
    fn severities(&self) -> Vec<(&'static str, u64)> {
        let count = |severity| {
            self.merged.iter().filter(|one| one.finding.severity == severity).count() as u64
        };
        let counts = Severity::ALL.into_iter().map(|severity| (severity.as_str(), count(severity)));
        counts.filter(|(_, count)| *count > 0).collect()
    }

    fn rules(&self) -> Vec<&'static str> {
        let rules: std::collections::BTreeSet<_> =
            self.shown.iter().map(|one| one.finding.rule.id).collect();
        rules.into_iter().collect()
    }

    /// The first finding of each of the most urgent rules, with its number. Errors come first,
    /// but do not crowd out the largest saving.
    fn fix_first(&self) -> Vec<(usize, &Finding)> {
        let mut rules = IndexSet::new();
        let numbered = (1..).zip(self.merged.iter().map(|one| one.finding));
        let mut firsts: Vec<_> =
            numbered.filter(|(_, finding)| rules.insert(finding.rule.id)).collect();
        let best = (0..firsts.len()).rev().max_by_key(|&index| firsts[index].1.saving_ns);
        if let Some(best) = best.filter(|&best| best >= FIX_FIRST) {
            firsts.swap(FIX_FIRST - 1, best);
        }
        firsts.truncate(FIX_FIRST);
        firsts
    }

    fn only_marked_ranges(&self) -> Option<Table> {
        let [only] = self.report.traces.as_slice() else { return None };
        marked_ranges(only)
    }

    fn is_recorded(&self) -> bool {
        self.report.traces.iter().all(|trace| trace.format == Some(Format::Recorded.as_str()))
    }

    fn devices(&self) -> Vec<&Device> {
        let mut seen = IndexSet::new();
        let all = self.report.traces.iter().flat_map(|trace| &trace.devices);
        all.filter(|device| device.used && seen.insert((&device.name, device.kind)))
            .take(LISTED_PROBLEMS)
            .collect()
    }

    fn rows_per_table(&self) -> usize {
        TABLE_ROWS / self.detailed.len().max(1)
    }

    fn traces(&self) -> Table {
        let mut findings = vec![0; self.report.traces.len()];
        self.report.findings.iter().for_each(|finding| findings[finding.trace_index] += 1);
        let rows = self.report.traces.iter().zip(findings).map(|(trace, findings)| {
            let time = |part: fn(&Time) -> u64| {
                trace.time.as_ref().map_or(Cell::Missing, |times| Cell::Ns(part(&times.whole)))
            };
            let state = match (&trace.error, trace.problems.is_empty() && trace.cut.is_none()) {
                (Some(_), _) => "no",
                (None, false) => "in part",
                (None, true) => "whole",
            };
            vec![
                ("", "Trace", Cell::Text(trace.path.clone())),
                ("", "Read", tables::text(state)),
                ("", "Findings", Cell::Count(findings)),
                ("", "Calls", Cell::Count(trace.records)),
                ("", "Launches", Cell::Count(trace.launches)),
                ("", "Moved", Cell::Bytes(trace.bytes_moved)),
                ("", "Time", time(|time| time.total_ns)),
                ("", "Avoidable", time(|time| time.avoidable_ns)),
            ]
        });
        Table::new("", "Traces", rows)
    }

    /// What could not be read, a line each.
    fn unread(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for trace in &self.report.traces {
            let path = &trace.path;
            lines.extend(trace.cut.iter().map(|reason| format!("{path} ends early: {reason}")));
            lines.extend(
                trace
                    .problems
                    .iter()
                    .map(|problem| format!("{path}:{}: {}", problem.line, problem.message)),
            );
        }
        let omitted = self.report.traces.iter().map(|trace| trace.problems_omitted).sum::<u64>()
            + lines.len().saturating_sub(LISTED_PROBLEMS) as u64;
        lines.truncate(LISTED_PROBLEMS);
        lines.extend(
            (omitted > 0).then(|| format!("… and {}", words::count(omitted, "more problem"))),
        );
        lines
    }
}
