//! One finding in the terminal, in the manner of rustc.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use indexmap::IndexMap;
use trace_lint_rules::{Severity, words};

use super::style::{self, WIDTH};
use crate::report::{Caller, Finding, Frame, Location, Merged, Report, estimate};
use crate::text::Text;

const FRAMES: usize = 4;
/// The gutter and the longest label.
const MARGIN: usize = 16;

/// `explains` adds why the rule matters, which one finding of each rule is enough for.
pub fn render(report: &Report, merged: &Merged, explains: bool) -> String {
    let finding = merged.finding;
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let mut group =
        Group::with_title(level.primary_title(finding.message.to_string()).id(finding.rule.id));
    let count = (merged.count() > 1).then(|| words::count(merged.count(), "occurrence"));
    group = group.elements(excerpt(&finding.trace, &finding.at, AnnotationKind::Primary, count));
    for related in &finding.related {
        // A line in a helper function says little without the line that called the helper.
        let caller = related.at.caller().filter(|_| related.at.frames() != finding.at.frames());
        let label = Some(match caller {
            Some(caller) => format!("{}, from {caller}", related.label),
            None => related.label.to_string(),
        });
        group =
            group.elements(excerpt(&finding.trace, &related.at, AnnotationKind::Context, label));
    }

    let mut lines = Vec::new();
    lines.extend(
        finding
            .at
            .via
            .as_ref()
            .map(|via| ("via", format!("{via}, which calls `{}`", finding.at.place.api.name()))),
    );
    lines.extend(callers(finding).map(|callers| ("in", callers)));
    if report.traces.len() > 1 {
        let traces: Vec<_> = merged.all().map(|finding| &finding.trace).collect();
        lines
            .push((if traces.len() == 1 { "trace" } else { "traces" }, words::some_of(&traces, 4)));
    }
    lines.extend(explains.then(|| ("why", finding.rule.why.to_owned())));
    lines.extend(finding.notes.iter().map(|note| ("note", note.multiline())));
    if let Some(ns) = merged.saving_ns() {
        let saving = estimate(ns, merged.saving_is_upper_bound());
        let of_run = report.share_of_run(ns).map(|share| format!(" ({share})"));
        let per_step = report.saving_per_step(finding).map(|saving| format!(", or {saving}"));
        let shares: String = of_run.into_iter().chain(per_step).collect();
        lines.push(("saves", style::paint(style::GAIN, saving) + &shares));
    }
    lines.push(("help", finding.help.multiline()));
    let footers = lines
        .into_iter()
        .map(|(name, text)| Level::NOTE.with_name(name).message(style::wrap(&text, MARGIN, "")));
    Renderer::styled().term_width(WIDTH + 20).render(&[group.elements(footers)])
}

fn callers(finding: &Finding) -> Option<String> {
    let at = &finding.at;
    let (first, callers) = at.frames().split_first()?;
    if at.is_in_source() && first.function.is_none() && callers.is_empty() {
        return None;
    }
    let mut text = match &first.function {
        Some(function) if at.is_in_source() => function.to_string(),
        _ => first.to_string(),
    };
    // The frames that all callers share come first, and then those in which they part.
    let others = finding.callers.iter().map(Caller::frames);
    let shared = |other: &[Frame]| callers.iter().zip(other).take_while(|(a, b)| a == b).count();
    let fork = others.map(shared).min().unwrap_or(callers.len());
    let mut common: Vec<_> = callers[..fork].iter().map(ToString::to_string).collect();
    common.dedup();
    common.iter().take(FRAMES - 1).for_each(|caller| text += &format!("\ncalled from {caller}"));
    Some(text + &branches(&finding.callers, fork))
}

/// A line for each frame at this depth of the callers, with its share of the occurrences.
fn branches(callers: &[Caller], depth: usize) -> String {
    let mut counts = IndexMap::<_, u64>::new();
    for caller in callers {
        if let Some(frame) = caller.frames().get(depth) {
            *counts.entry(frame).or_default() += caller.count;
        }
    }
    counts.sort_by(|_, one, _, other| other.cmp(one));
    let line = |(frame, &count)| format!("\n{} from {frame}", words::times(count));
    let text: String = counts.iter().take(FRAMES).map(line).collect();
    match counts.len().saturating_sub(FRAMES) {
        0 => text,
        rest => format!("{text}\nand from {}", words::count(rest as u64, "more place")),
    }
}

/// The source line if it may be shown, else the place in the source and the line of the trace.
fn excerpt<'a>(
    trace: &Text,
    at: &Location,
    kind: AnnotationKind,
    label: Option<String>,
) -> Vec<Element<'a>> {
    let api = at.place.api.name();
    let snippet = |file: &Text, line: u32, text: &Text, column: u32| {
        let (text, span) = underline(text, api, column, at.is_in_python);
        let annotation = kind.span(span).label(label.clone());
        Element::from(
            Snippet::source(text)
                .path(file.to_string())
                .line_start(line as usize)
                .annotation(annotation),
        )
    };
    if let Some(text) = &at.source_line {
        return vec![snippet(&at.file, at.line, text, at.column)];
    }
    let origin =
        Origin::path(at.file.to_string()).line(at.line as usize).char_column(at.column as usize);
    match at.call() {
        Some(call) if at.is_in_source() => {
            vec![origin.into(), snippet(trace, at.place.line, call, 1)]
        }
        Some(call) => vec![snippet(trace, at.place.line, call, 1)],
        None => {
            let label = label.map(|label| format!(": {label}")).unwrap_or_default();
            vec![origin.into(), Level::NOTE.no_name().message(format!("`{api}`{label}")).into()]
        }
    }
}

/// The printable line, and in it the function's name, else what stands at `column`, else all of it.
fn underline(line: &Text, api: &str, column: u32, is_python: bool) -> (String, Range<usize>) {
    let text = line.to_string();
    let start = line.raw().char_indices().nth(column as usize - 1).map_or(0, |(at, _)| at);
    let column = Text::from(&line.raw()[..start]).to_string().len();
    let indentation = text.len() - text.trim_start().len();
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let named = text[column..].find(api).map(|at| column + at).or_else(|| text.find(api));
    let span = match named {
        Some(start) => start..start + api.len(),
        None if is_python && column >= indentation => {
            column..column + python_expression(&text[column..]).len()
        }
        None if column > 0 && text[column..].starts_with(is_name) => {
            column..text[column..].find(|c| !is_name(c)).map_or(text.len(), |len| column + len)
        }
        None => indentation..text.len(),
    };
    (text, span)
}

/// The expression or simple statement that `code` starts with. A trace has only its first column.
fn python_expression(code: &str) -> &str {
    let (mut depth, mut quote) = (0, None);
    let end = code.find(|c| {
        match c {
            _ if quote.is_some() => quote = quote.filter(|&quote| quote != c),
            '"' | '\'' => quote = Some(c),
            '(' | '[' | '{' => depth += 1,
            ')' | ']' | '}' => depth -= 1,
            _ => {}
        }
        quote.is_none() && (depth < 0 || c == '#' || depth == 0 && ",;".contains(c))
    });
    code[..end.unwrap_or(code.len())].trim_end()
}
