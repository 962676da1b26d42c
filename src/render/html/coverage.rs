//! What the report does not cover, and in which trace.

use std::hash::Hash;

use askama::Template;
use askama::filters::HtmlSafe;
use indexmap::IndexMap;
use trace_lint_rules::words::{self, some_of};

use super::PageContext;
use crate::report::{Hidden, HiddenBy, TraceReport};
use crate::text::Text;

/// The most entries of a list.
const ENTRIES: usize = 200;
/// The most traces that one entry names.
const NAMED_TRACES: usize = 40;
/// The traces in a list share these lines evenly, so that none crowds out the others.
const LINES: usize = 200;

#[derive(Template)]
#[template(path = "coverage.html")]
pub struct CoverageSection<'a> {
    context: &'a PageContext<'a>,
}

impl HtmlSafe for CoverageSection<'_> {}

/// Some rules, and the reason that they did not check everything.
type RulesAndReason<'a> = (Vec<&'static str>, &'a Text);

/// A device's name, its kind, and the evidence for that kind.
type DeviceAndKind<'a> = (&'a Text, &'static str, &'a Text);

/// A list that may be cut short.
struct Entries<T> {
    shown: Vec<T>,
    left_out: u64,
}

impl<T> Entries<T> {
    fn new(mut all: Vec<T>, limit: usize) -> Self {
        let left_out = all.len().saturating_sub(limit) as u64;
        all.truncate(limit);
        Self { shown: all, left_out }
    }
}

impl<'a> CoverageSection<'a> {
    pub fn new(context: &'a PageContext<'a>) -> Self {
        Self { context }
    }

    fn unread(&self) -> Entries<(&'a Text, Entries<String>)> {
        self.lines_by_trace(|trace| {
            if let Some(error) = &trace.error {
                return (vec![format!("Nothing could be read: {error}")], 0);
            }
            let cut = trace.cut.iter().map(|reason| format!("It ends early: {reason}"));
            let problems = trace.problems.iter();
            let problems = problems.map(|one| format!("Line {}: {}", one.line, one.message));
            (cut.chain(problems).collect(), trace.problems_omitted)
        })
    }

    fn hidden(&self) -> Entries<(&'a Text, Entries<&'a Hidden>)> {
        let is_listed = |hidden: &&Hidden| hidden.reason != HiddenBy::SetAside;
        self.lines_by_trace(|trace| (trace.hidden.iter().filter(is_listed).collect(), 0))
    }

    fn skipped(&self) -> Entries<(RulesAndReason<'a>, Option<String>)> {
        self.with_traces(|trace| {
            let mut by_reason = IndexMap::<_, Vec<_>>::new();
            for skipped in &trace.skipped_rules {
                by_reason.entry(&skipped.reason).or_default().push(skipped.rule);
            }
            by_reason.into_iter().map(|(reason, rules)| (rules, reason)).collect()
        })
    }

    fn unchecked(&self) -> Entries<(RulesAndReason<'a>, Option<String>)> {
        self.with_traces(|trace| {
            let unchecked = trace.unchecked.iter();
            unchecked.map(|unchecked| (unchecked.rules.clone(), &unchecked.reason)).collect()
        })
    }

    fn notices(&self) -> Entries<(&'a Text, Option<String>)> {
        self.with_traces(|trace| trace.notices.iter().collect())
    }

    fn devices(&self) -> Entries<(DeviceAndKind<'a>, Option<String>)> {
        self.with_traces(|trace| {
            let used = trace.devices.iter().filter(|device| device.used);
            used.map(|device| (&device.name, device.kind, &device.evidence)).collect()
        })
    }

    fn traces_without_times(&self) -> Option<String> {
        let traces = self.context.report.traces.iter();
        let lacking = traces.filter(|trace| trace.error.is_none() && trace.time.is_none());
        let paths: Vec<_> = lacking.map(|trace| &trace.path).collect();
        (!paths.is_empty()).then(|| some_of(&paths, NAMED_TRACES))
    }

    /// Each trace that has lines, with its share of them. `lines_of` gives a trace's lines, and how
    /// many more it had that were not kept.
    fn lines_by_trace<T>(
        &self,
        lines_of: impl Fn(&'a TraceReport) -> (Vec<T>, u64),
    ) -> Entries<(&'a Text, Entries<T>)> {
        let all = self.context.report.traces.iter().map(|trace| (&trace.path, lines_of(trace)));
        let all: Vec<_> = all.filter(|(_, (lines, _))| !lines.is_empty()).collect();
        let share = LINES.div_ceil(all.len().max(1));
        let limited = all.into_iter().map(|(path, (lines, not_kept))| {
            let Entries { shown, left_out } = Entries::new(lines, share);
            (path, Entries { shown, left_out: left_out + not_kept })
        });
        Entries::new(limited.collect(), ENTRIES)
    }

    /// Each entry that some trace has, once. In a report on several, it comes with their names.
    fn with_traces<T: Hash + Eq>(
        &self,
        entries_of: impl Fn(&'a TraceReport) -> Vec<T>,
    ) -> Entries<(T, Option<String>)> {
        let traces = &self.context.report.traces;
        let mut paths_by_entry = IndexMap::<T, Vec<&Text>>::new();
        for trace in traces {
            for entry in entries_of(trace) {
                paths_by_entry.entry(entry).or_default().push(&trace.path);
            }
        }
        let named = paths_by_entry.into_iter().map(|(entry, mut paths)| {
            paths.dedup();
            (entry, self.context.has_several_traces().then(|| some_of(&paths, NAMED_TRACES)))
        });
        Entries::new(named.collect(), ENTRIES)
    }
}
