//! What changed between two traces of one program. Serialized, it is the JSON of `diff`.

use std::cmp::Reverse;

use indexmap::IndexMap;
use serde::Serialize;
use trace_lint_rules::Severity;
use trace_lint_trace::summary::Tally;

use crate::baseline::{Baseline, Verdict};
use crate::pipeline::Checked;
use crate::report::{self, Finding, TraceReport};
use crate::text::Text;
use crate::work::Growth;

#[derive(Clone, Copy, Default, Serialize)]
pub struct Change<T> {
    pub before: T,
    pub after: T,
}

impl<T> Change<T> {
    fn map<U>(&self, figure: impl Fn(&T) -> U) -> Change<U> {
        Change { before: figure(&self.before), after: figure(&self.after) }
    }
}

#[derive(Serialize)]
pub struct Diff {
    version: u32,
    #[serde(flatten)]
    pub traces: Change<TraceReport>,
    pub fixed: Vec<Finding>,
    /// Also those that have grown worse.
    pub new: Vec<Finding>,
    /// Gone, but only because the later trace could not be checked for them.
    pub unchecked: Vec<Finding>,
    /// Not fixed, but no longer reported.
    pub below_floor: Vec<Finding>,
    pub unchanged: usize,
    /// What has grown by more than `--max-growth`.
    pub growth: Vec<Growth>,
    pub calls: Change<u64>,
    pub launches: Change<u64>,
    pub bytes_moved: Change<u64>,
    pub kernel_ns: Change<Option<u64>>,
    pub total_ns: Change<Option<u64>>,
    pub kernels: Vec<Row>,
    pub apis: Vec<Row>,
}

/// A kernel's launches and device time, or a function's calls and host time.
#[derive(Serialize)]
pub struct Row {
    pub name: Text,
    pub count: Change<u64>,
    pub total_ns: Change<Option<u64>>,
    pub mean_ns: Change<Option<u64>>,
}

impl Diff {
    pub fn new(before: Checked, after: Checked, max_growth: Option<f64>) -> Self {
        let (earlier, later) = (Baseline::of(&before), Baseline::of(&after));
        let comparison = earlier.compare(std::slice::from_ref(&after)).remove(0);
        let growth = max_growth.map(|percent| earlier.growth_beyond(percent, &after.work));
        let summaries = Change { before: &before.summary, after: &after.summary };
        let kernels =
            rows(summaries.map(|summary| {
                summary.kernels.iter().map(|row| (&row.name, row.launches)).collect()
            }));
        let apis = rows(
            summaries
                .map(|summary| summary.apis.iter().map(|row| (&row.name, row.calls)).collect()),
        );
        let traces = Change { before: before.trace, after: after.trace };

        let (mut fixed, mut below_floor, mut unchecked) = (Vec::new(), Vec::new(), Vec::new());
        for (index, finding) in before.findings.into_iter().enumerate() {
            let may_be_chance =
                finding.rule.has_timed_trigger && later.has_work_of(&finding, &before.work);
            match () {
                _ if comparison.still_reported.contains(&index) => {}
                _ if comparison.still_there.contains(&index) => below_floor.push(finding),
                _ if may_be_chance || !traces.after.has_checked(finding.rule) => {
                    unchecked.push(finding)
                }
                _ => fixed.push(finding),
            }
        }
        let (mut new, count) = (Vec::new(), after.findings.len());
        for (mut finding, verdict) in after.findings.into_iter().zip(comparison.verdicts) {
            match verdict {
                Verdict::Known | Verdict::Undecided => continue,
                Verdict::Worse(reason) => {
                    finding.message = format!("{} ({reason})", finding.message.raw()).into()
                }
                Verdict::New => {}
            }
            new.push(finding);
        }
        Self {
            version: report::VERSION,
            fixed,
            below_floor,
            unchecked,
            unchanged: count - new.len(),
            new,
            growth: growth.unwrap_or_default(),
            calls: summaries.map(|summary| summary.apis.iter().map(|row| row.calls.count).sum()),
            launches: traces.map(|trace| trace.launches),
            bytes_moved: traces.map(|trace| trace.bytes_moved),
            kernel_ns: traces.map(|trace| trace.kernel_ns),
            total_ns: traces.map(|trace| trace.time.as_ref().map(|time| time.whole.total_ns)),
            kernels,
            apis,
            traces,
        }
    }

    /// Of what the later trace adds. Its unread lines count as a warning, as in any report.
    pub fn worst(&self) -> Option<Severity> {
        self.new.iter().map(|finding| finding.severity).chain(self.traces.after.damage()).max()
    }
}

/// By name, whatever the device, and with the largest change of time first.
fn rows(tallies: Change<Vec<(&String, Tally)>>) -> Vec<Row> {
    let mut by_name = IndexMap::<_, Change<Vec<Tally>>>::new();
    tallies
        .before
        .into_iter()
        .for_each(|(name, tally)| by_name.entry(name).or_default().before.push(tally));
    tallies
        .after
        .into_iter()
        .for_each(|(name, tally)| by_name.entry(name).or_default().after.push(tally));
    let mut rows: Vec<Row> = (by_name.into_iter())
        .map(|(name, tallies)| {
            let sums = tallies.map(|tallies| report::tables::sum(tallies));
            Row {
                name: name.into(),
                count: sums.map(|sum| sum.count),
                total_ns: sums.map(|sum| (sum.timed > 0 || sum.count == 0).then_some(sum.total_ns)),
                mean_ns: sums.map(Tally::mean_ns),
            }
        })
        .collect();
    rows.sort_by_key(|row| {
        Reverse(row.total_ns.before.unwrap_or(0).abs_diff(row.total_ns.after.unwrap_or(0)))
    });
    rows
}
