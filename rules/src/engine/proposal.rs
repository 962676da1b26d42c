//! A change that would save time, and when it is worth a finding.

use crate::{Diagnostic, Estimate, Meta, Remedy, Settings, Severity, Threshold, Timing};

pub const MIN_SAVING: Threshold = Threshold {
    name: "min-saving-us",
    default: 1000,
    meaning: "The least time that is worth a finding, in microseconds",
};

pub const MIN_SHARE: Threshold = Threshold {
    name: "min-share-percent",
    default: 1,
    meaning: "The same, as a share of the time from the first command to the last",
};

pub const MIN_BYTES: Threshold = Threshold {
    name: "min-bytes",
    default: 8 << 20,
    meaning: "With `--sanitize`, which has no savings, the fewest bytes that are worth a finding",
};

/// This many times the floor is worth a warning however long the program takes to start.
const NOTICEABLE: u64 = 3;
/// Few would change working code for less than this many times [`MIN_BYTES`], or [`MIN_SHARE`]
/// short of a second.
pub(super) const WORTH_A_CHANGE: u64 = 5;
const SECOND: u64 = 1_000_000_000;

/// What becomes of a proposal that removes less time than the floor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BelowFloor {
    /// Only a verbose report shows it.
    Hidden,
    Note,
    /// It has no floor, and keeps its severity.
    Reported,
}

type Revision = Box<dyn FnOnce(Proposal, &Estimate) -> Option<Proposal>>;

/// The wording of a group's changes. See [`crate::Context::propose`].
pub struct Proposal {
    pub diagnostic: Diagnostic,
    pub(super) remedy: Remedy,
    pub(super) below_floor: BelowFloor,
    pub(super) is_upper_bound: bool,
    pub(super) bytes: u64,
    pub(super) withheld: Option<String>,
    pub(super) revision: Option<Revision>,
}

impl Proposal {
    pub fn new(remedy: Remedy, diagnostic: Diagnostic) -> Self {
        let (below_floor, is_upper_bound) = (BelowFloor::Hidden, false);
        let (bytes, withheld, revision) = (0, None, None);
        Self { diagnostic, remedy, below_floor, is_upper_bound, bytes, withheld, revision }
    }

    /// For changes that the trace cannot prove safe. It is [withheld](Self::withheld) for `reason`.
    pub fn unproven(remedy: Remedy, reason: String) -> Self {
        Self::new(remedy, Diagnostic::default()).withheld(Some(reason))
    }

    pub fn below_floor(self, below_floor: BelowFloor) -> Self {
        Self { below_floor, ..self }
    }

    /// It is about transfers of this many bytes in all. See [`MIN_BYTES`].
    pub fn moving(self, bytes: u64) -> Self {
        Self { bytes, ..self }
    }

    /// Its saving is an upper bound.
    pub fn at_most(self) -> Self {
        Self { is_upper_bound: true, ..self }
    }

    /// With a `reason`, it gives no finding. If it would have reached the floor, the report lists
    /// the rule as unchecked for that reason.
    pub fn withheld(self, reason: Option<impl Into<String>>) -> Self {
        Self { withheld: self.withheld.or(reason.map(Into::into)), ..self }
    }

    /// Lets the rule reword it, or take it back, once its estimate is known.
    pub fn revise(self, revision: impl FnOnce(Self, &Estimate) -> Option<Self> + 'static) -> Self {
        Self { revision: Some(Box::new(revision)), ..self }
    }
}

/// The savings that are worth a finding and a warning, in nanoseconds.
#[derive(Clone, Copy)]
pub(super) struct Floors {
    pub finding: u64,
    warning: u64,
}

impl Floors {
    pub fn of(rule: &Meta, settings: &Settings, timing: &Timing) -> Self {
        Self::over(timing.working_time(), rule, settings, timing)
    }

    /// A fault in the repeating step weighs more the longer the program runs, so start-up must not
    /// make it look small.
    pub fn for_estimate(
        estimate: &Estimate,
        rule: &Meta,
        settings: &Settings,
        timing: &Timing,
    ) -> Self {
        let steady = estimate.per_step_ns.and(timing.steady_time);
        Self::over(steady.unwrap_or(timing.working_time()), rule, settings, timing)
    }

    fn over(working_time: u64, rule: &Meta, settings: &Settings, timing: &Timing) -> Self {
        let share = |ns: u64| (ns / 100).saturating_mul(settings.threshold(rule, &MIN_SHARE));
        let (of_work, of_run) = (share(working_time), share(timing.whole_time()));
        let finding = of_work.max(settings.threshold(rule, &MIN_SAVING).saturating_mul(1000));
        // A few milliseconds are not worth a warning in a run that is mostly start-up.
        let noticeable = of_run.min(finding.saturating_mul(NOTICEABLE));
        Self {
            finding,
            warning: noticeable.max(of_work.saturating_mul(WORTH_A_CHANGE).min(SECOND)),
        }
    }

    /// Lowers the severity of a proposal that reaches the floor but gains little.
    pub fn grade(
        self,
        diagnostic: Diagnostic,
        saved: Option<u64>,
        has_device_times: bool,
    ) -> Diagnostic {
        match saved {
            Some(saved) if saved < self.finding => diagnostic
                .only_a_note("other work hides this time for now, so the fix alone gains little"),
            Some(saved) if saved < self.warning => diagnostic.severity(Severity::Note),
            None if !has_device_times => {
                diagnostic.only_a_note("the trace lacks the times to show what this costs")
            }
            _ => diagnostic,
        }
    }
}
