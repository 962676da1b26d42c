//! The report in the terminal: where the time went, the findings, and what was not checked.

use std::io::{self, Write};

use indexmap::IndexMap;
use trace_lint_rules::{Severity, words};

use super::style::{self, BOLD, DIM, GAIN, paint};
use super::{diagnostic, table};
use crate::report::{Merged, Report, TraceReport, estimate, share, some_of};

/// Without `--verbose`: of each rule, the findings in full and those on a line.
const FULL: usize = 3;
const LISTED: usize = 5;
/// Without `--verbose`: the most traces, marked ranges, problems or reasons in one list.
const ITEMS: usize = 8;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub summary: bool,
    pub verbose: bool,
}

impl Options {
    fn limit(self, limit: usize) -> usize {
        if self.verbose { usize::MAX } else { limit }
    }
}

pub fn write(out: &mut dyn Write, report: &Report, options: Options) -> io::Result<()> {
    let readable: Vec<_> = report.traces.iter().filter(|trace| trace.error.is_none()).collect();
    let shown = if options.summary { usize::MAX } else { options.limit(ITEMS) };
    for trace in readable.iter().take(shown) {
        overview(out, trace, options)?;
    }
    if readable.len() > shown {
        writeln!(out, "{}\n", more(readable.len() - shown, "trace"))?;
    }
    let merged = report.merged();
    findings(out, report, &merged, options)?;
    report.traces.iter().try_for_each(|trace| damage(out, trace, options))?;
    skipped(out, report, options)?;
    verdict(out, report, &merged)
}

fn more(count: usize, noun: &str) -> String {
    paint(
        DIM,
        format!(
            "... and {}; --verbose shows all",
            words::count(count as u64, &format!("more {noun}"))
        ),
    )
}

fn overview(out: &mut dyn Write, trace: &TraceReport, options: Options) -> io::Result<()> {
    writeln!(out, "{}: {}", paint(BOLD, &trace.path), trace.headline())?;
    if let Some(times) = &trace.time {
        let time = &times.whole;
        let parts = time.parts().into_iter().filter(|(_, ns)| *ns > 0);
        let parts: Vec<_> =
            parts.map(|(name, ns)| format!("{name} {}", share(ns, time.total_ns))).collect();
        writeln!(out, "  time:      {} ({})", words::duration(time.total_ns), parts.join(", "))?;
        if time.avoidable_ns > 0 {
            let avoidable =
                paint(GAIN, estimate(time.avoidable_ns, times.avoidable_is_upper_bound));
            writeln!(
                out,
                "  avoidable: {avoidable} ({})",
                share(time.avoidable_ns, time.total_ns)
            )?;
        }
    }
    writeln!(out)?;
    if let Some(times) = &trace.time {
        let mut ranges = times.marked_table();
        let omitted = ranges.rows.len().saturating_sub(options.limit(ITEMS));
        ranges.rows.truncate(options.limit(ITEMS));
        table::write(out, &ranges)?;
        if omitted > 0 {
            writeln!(out, "{}\n", more(omitted, "marked range"))?;
        }
    }
    trace
        .summary
        .0
        .iter()
        .filter(|_| options.summary)
        .try_for_each(|table| table::write(out, table))
}

fn findings(
    out: &mut dyn Write,
    report: &Report,
    merged: &[Merged],
    options: Options,
) -> io::Result<()> {
    let mut by_rule = IndexMap::<_, Vec<_>>::new();
    for one in merged {
        let same = by_rule.entry((one.finding.rule.id, one.finding.severity)).or_default();
        if same.len() < options.limit(FULL) {
            writeln!(out, "{}\n", diagnostic::render(report, one, same.is_empty()))?;
        }
        same.push(one.finding);
    }
    for ((rule, severity), same) in by_rule {
        let Some(rest) = same.get(options.limit(FULL)..).filter(|rest| !rest.is_empty()) else {
            continue;
        };
        let title = paint(style::of(severity), format!("{}[{rule}]", severity.as_str()));
        writeln!(out, "{title}: {}", paint(BOLD, words::count(rest.len() as u64, "more finding")))?;
        for finding in rest.iter().take(LISTED) {
            writeln!(out, "  {}:{}: {}", finding.at.file, finding.at.line, finding.one_line())?;
        }
        if rest.len() > LISTED {
            writeln!(out, "  {}", more(rest.len() - LISTED, "finding"))?;
        }
        writeln!(out)?;
    }
    Ok(())
}

fn label(severity: Severity) -> String {
    paint(style::of(severity), severity.as_str())
}

pub(super) fn damage(out: &mut dyn Write, trace: &TraceReport, options: Options) -> io::Result<()> {
    if let Some(error) = &trace.error {
        return writeln!(
            out,
            "{}: {} was not checked: {error}\n",
            label(Severity::Error),
            trace.path
        );
    }
    if !trace.problems.is_empty() {
        writeln!(
            out,
            "{}: parts of {} could not be read, so findings may be missing",
            label(Severity::Warning),
            trace.path
        )?;
        let shown = trace.problems.len().min(options.limit(ITEMS));
        for problem in &trace.problems[..shown] {
            writeln!(out, "  {}:{}: {}", trace.path, problem.line, problem.message)?;
        }
        match (trace.problems.len() - shown) as u64 + trace.problems_omitted {
            0 => writeln!(out)?,
            rest => writeln!(out, "  ... and {}\n", words::count(rest, "more problem"))?,
        }
    }
    match &trace.cut {
        Some(reason) => {
            writeln!(out, "{}: {} ends early: {reason}\n", label(Severity::Note), trace.path)
        }
        None => Ok(()),
    }
}

/// Without `--verbose`, rules that one step would enable share an entry.
fn skipped(out: &mut dyn Write, report: &Report, options: Options) -> io::Result<()> {
    let mut skipped = IndexMap::<String, (String, Vec<_>)>::new();
    for (reason, rules) in report.skipped() {
        let reason = reason.to_string();
        let step =
            reason.rsplit("; ").next().filter(|_| !options.verbose).unwrap_or(&reason).to_owned();
        let shared = format!("the trace lacks their data; {step}");
        let entry = skipped.entry(step).and_modify(|entry| entry.0 = shared);
        entry.or_insert((reason, Vec::new())).1.extend(rules);
    }
    if skipped.is_empty() {
        return Ok(());
    }
    writeln!(out, "{}", paint(BOLD, "Skipped rules"))?;
    for (reason, rules) in skipped.values().take(options.limit(ITEMS)) {
        let text = format!("{}: {reason}", some_of(rules, options.limit(ITEMS)));
        writeln!(out, "  {}", style::wrap(&text, 0, "    ").trim_start())?;
    }
    if skipped.len() > options.limit(ITEMS) {
        writeln!(out, "  {}", more(skipped.len() - ITEMS, "reason"))?;
    }
    writeln!(out)
}

fn verdict(out: &mut dyn Write, report: &Report, merged: &[Merged]) -> io::Result<()> {
    let counts: Vec<_> = (Severity::ALL.into_iter())
        .map(|severity| {
            (severity, merged.iter().filter(|one| one.finding.severity == severity).count())
        })
        .filter(|(_, count)| *count > 0)
        .map(|(severity, count)| {
            paint(style::of(severity), words::count(count as u64, severity.as_str()))
        })
        .collect();
    let found =
        if counts.is_empty() { paint(BOLD, report.nothing_found()) } else { counts.join(", ") };
    let caveats: String = report.caveats().iter().map(|caveat| format!("; {caveat}")).collect();
    writeln!(out, "{found}{caveats}.")?;
    match merged.first() {
        Some(first) => {
            writeln!(out, "For more on a rule, run `trace-lint explain {}`.", first.finding.rule.id)
        }
        None => Ok(()),
    }
}
