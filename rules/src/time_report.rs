//! Where the time went.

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
}
