//! Where the time went.

use serde::Serialize;
use trace_lint_rules::{Breakdown, RepeatingStep, TimeReport};

use super::tables::{Cell, Table};
use crate::text::Text;

#[derive(Serialize)]
pub struct Times {
    #[serde(flatten)]
    pub whole: Time,
    pub avoidable_is_upper_bound: bool,
    pub step: Option<Step>,
    pub marked_ranges: Vec<MarkedRange>,
}

/// One round of the program's main loop.
#[derive(Clone, Copy, Serialize)]
pub struct Step {
    pub count: u64,
    pub ns: u64,
    pub avoidable_ns: u64,
    pub from_ns: u64,
}

#[derive(Serialize)]
pub struct MarkedRange {
    pub name: Text,
    pub count: u64,
    #[serde(flatten)]
    pub time: Time,
}

/// What the device did is `None` where most commands lack their device times.
#[derive(Clone, Copy, Serialize)]
pub struct Time {
    pub total_ns: u64,
    pub kernels_ns: Option<u64>,
    pub transfers_ns: Option<u64>,
    pub builds_ns: u64,
    pub host_waiting_ns: u64,
    pub idle_ns: Option<u64>,
    pub avoidable_ns: u64,
}

impl Time {
    pub fn plus(self, other: Self) -> Self {
        let sum = |part: fn(&Self) -> u64| part(&self).saturating_add(part(&other));
        let known =
            |part: fn(&Self) -> Option<u64>| Some(part(&self)?.saturating_add(part(&other)?));
        Self {
            total_ns: sum(|time| time.total_ns),
            kernels_ns: known(|time| time.kernels_ns),
            transfers_ns: known(|time| time.transfers_ns),
            builds_ns: sum(|time| time.builds_ns),
            host_waiting_ns: sum(|time| time.host_waiting_ns),
            idle_ns: known(|time| time.idle_ns),
            avoidable_ns: sum(|time| time.avoidable_ns),
        }
    }

    /// They add up to the total.
    pub fn parts(&self) -> [(&'static str, Option<u64>); 5] {
        [
            ("kernels", self.kernels_ns),
            ("transfers", self.transfers_ns),
            ("builds", Some(self.builds_ns)),
            ("host waiting", Some(self.host_waiting_ns)),
            ("device idle", self.idle_ns),
        ]
    }
}

impl Times {
    /// Takes over the avoidable times of `report`, which it was made from.
    pub fn update_savings(&mut self, report: &TimeReport) {
        let known = [self.whole.kernels_ns, self.whole.transfers_ns].map(|ns| ns.is_some());
        *self = Self::new(report, known);
    }

    pub fn marked_table(&self) -> Table {
        let figures = |time: &Time| {
            let avoidable =
                if self.avoidable_is_upper_bound { "Avoidable, at most" } else { "Avoidable" };
            let headings = [
                "Time",
                "Kernels",
                "Transfers",
                "Builds",
                "Host waiting",
                "Device idle",
                avoidable,
            ];
            let ns = [Some(time.total_ns)]
                .into_iter()
                .chain(time.parts().map(|(_, ns)| ns))
                .chain([Some(time.avoidable_ns)]);
            headings
                .into_iter()
                .zip(ns)
                .map(|(heading, ns)| ("", heading, ns.map_or(Cell::Missing, Cell::Ns)))
        };
        let rows = self.marked_ranges.iter().map(|range| {
            let head = [
                ("", "Range", Cell::Text(range.name.clone())),
                ("", "Count", Cell::Count(range.count)),
            ];
            head.into_iter().chain(figures(&range.time)).collect()
        });
        Table::new("marked_ranges", "Marked ranges", rows)
    }

    /// The flags say whether the device times of kernels and of transfers are known.
    pub fn new(report: &TimeReport, [has_kernels, has_transfers]: [bool; 2]) -> Self {
        let time = |time: &Breakdown| Time {
            total_ns: time.total_ns,
            kernels_ns: has_kernels.then_some(time.kernels_ns),
            transfers_ns: has_transfers.then_some(time.transfers_ns),
            builds_ns: time.builds_ns,
            host_waiting_ns: time.host_waiting_ns,
            idle_ns: (has_kernels && has_transfers).then_some(time.idle_ns),
            avoidable_ns: time.avoidable_ns,
        };
        let marked =
            report.marked.iter().filter(|range| range.count > 0).map(|range| MarkedRange {
                name: range.name.as_str().into(),
                count: range.count,
                time: time(&range.time),
            });
        Self {
            whole: time(&report.whole),
            avoidable_is_upper_bound: report.is_upper_bound,
            step: report.step.map(|RepeatingStep { count, ns, avoidable_ns, from_ns }| Step {
                count,
                ns,
                avoidable_ns,
                from_ns,
            }),
            marked_ranges: marked.collect(),
        }
    }
}
