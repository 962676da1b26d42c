//! Where the time went.

use rustc_hash::FxHashSet;

use crate::Finding;

/// Wall time in nanoseconds, without the recorder's own. Each moment counts in the first of the
/// parts that applies, so that they add up to `total_ns`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Breakdown {
    pub total_ns: u64,
    /// A device ran a kernel.
    pub kernels_ns: u64,
    pub transfers_ns: u64,
    pub builds_ns: u64,
    /// The host waited, though no device worked.
    pub host_waiting_ns: u64,
    /// No device worked, and the host did other things.
    pub idle_ns: u64,
    /// The savings of the findings, with no interval counted twice.
    pub avoidable_ns: u64,
}

/// All the ranges that a program marked with one name.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MarkedRange {
    pub name: String,
    pub count: u64,
    pub time: Breakdown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TimeReport {
    pub whole: Breakdown,
    /// The recorder's overhead is unknown, so avoidable time is to be worded "at most".
    pub is_upper_bound: bool,
    pub marked: Vec<MarkedRange>,
    pub(crate) shares: Vec<Share>,
}

/// A finding's rule, its line in the trace and its variant.
pub(crate) type FindingKey = (&'static str, u32, u64);

/// A part of a finding's saving.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Share {
    pub finding: FindingKey,
    pub ns: u64,
    /// The ranges that it lies in, as indices into [`TimeReport::marked`].
    pub ranges: Vec<usize>,
}

impl TimeReport {
    /// Counts as avoidable only what these findings save, for when others are suppressed.
    pub fn count_savings_of<'a>(&mut self, findings: impl IntoIterator<Item = &'a Finding>) {
        let (mut kept, mut total) = (FxHashSet::default(), 0u64);
        for finding in findings {
            kept.insert((finding.rule.id, finding.place().line, finding.variant));
            total = total.saturating_add(finding.diagnostic.saving.map_or(0, |saving| saving.ns));
        }
        self.whole.avoidable_ns = total.min(self.whole.total_ns);
        self.marked.iter_mut().for_each(|range| range.time.avoidable_ns = 0);
        for share in self.shares.iter().filter(|share| kept.contains(&share.finding)) {
            for &range in &share.ranges {
                let time = &mut self.marked[range].time;
                time.avoidable_ns = time.avoidable_ns.saturating_add(share.ns).min(time.total_ns);
            }
        }
    }
}
