//! What a rule declares about itself.

use crate::Need;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Severity {
    Note,
    /// A likely bug, or a cost worth fixing.
    Warning,
    /// A proven violation, or a failed call that matters.
    Error,
}

impl Severity {
    pub const ALL: [Self; 3] = [Self::Error, Self::Warning, Self::Note];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Category {
    Correctness,
    Lifetime,
    Synchronization,
    /// Transfers, and where memory is placed.
    Transfers,
    Kernels,
    Build,
    Portability,
}

impl Category {
    pub const ALL: [Self; 7] = [
        Self::Correctness,
        Self::Lifetime,
        Self::Synchronization,
        Self::Transfers,
        Self::Kernels,
        Self::Build,
        Self::Portability,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Correctness => "correctness",
            Self::Lifetime => "lifetime",
            Self::Synchronization => "synchronization",
            Self::Transfers => "transfers",
            Self::Kernels => "kernels",
            Self::Build => "build",
            Self::Portability => "portability",
        }
    }
}

/// A number in a rule's trigger that users can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Threshold {
    /// In kebab case, and unique within its rule.
    pub name: &'static str,
    pub default: u64,
    pub meaning: &'static str,
}

/// One text feeds `explain`, the HTML report and the rule reference. The prose is plain sentences,
/// with code in backticks.
#[derive(Debug)]
pub struct Meta {
    /// Names the problem, not the remedy.
    pub id: &'static str,
    pub category: Category,
    /// Of its findings, unless one says otherwise.
    pub severity: Severity,
    pub on_by_default: bool,
    pub needs: &'static [Need],
    pub thresholds: &'static [Threshold],
    /// One sentence: what it finds.
    pub summary: &'static str,
    /// Why that matters.
    pub why: &'static str,
    /// What to do, in general.
    pub fix: &'static str,
    /// The cases that it leaves alone, and its known limits.
    pub silent_when: &'static str,
    /// The section of a specification, the guide or the measurement that it rests on.
    pub basis: &'static str,
}
