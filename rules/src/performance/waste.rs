//! Findings that carry a saving: their accounts, and whether they are worth reporting.

use trace_lint_trace::Format;
use trace_lint_trace::model::{Command, ObjectId};

use crate::timing::Account;
use crate::{
    Category, Cause, Context, Diagnostic, Group, Groups, History, Saving, Severity, Threshold,
    words,
};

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

/// This many times the [`floor`] is worth a warning however long the program takes to start.
const NOTICEABLE: u64 = 3;
/// Few would change working code for less than this many times [`MIN_SHARE`], short of a second.
const WORTH_A_CHANGE: u64 = 5;
const SECOND: u64 = 1_000_000_000;
/// No host produces or consumes more bytes than this in a nanosecond.
pub const HOST_BYTES_PER_NS: u64 = 20;
/// Up to this many nanoseconds pass between two calls with nothing in between.
pub const IDLE_NS: u64 = 5_000;

/// The least time that is worth a finding.
pub fn floor(cx: &Context) -> u64 {
    let share = (cx.timeline.working_time() / 100).saturating_mul(cx.threshold(&MIN_SHARE));
    share.max(cx.threshold(&MIN_SAVING).saturating_mul(1000))
}

/// What becomes of a finding that costs less than the [`floor`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cheap {
    Dropped,
    Noted,
    Kept,
}

pub struct Waste<T> {
    pub account: Account,
    /// Over all occurrences, for the rules about transfers.
    pub bytes: u64,
    pub data: T,
    /// That of the first buffer involved.
    history: Vec<History>,
}

pub type Wasted<T> = Group<Waste<T>>;

pub struct Wastes<T = ()>(Groups<Waste<T>>);

impl<T> Default for Wastes<T> {
    fn default() -> Self {
        Self(Groups::default())
    }
}

impl<T> Wastes<T> {
    /// Counts an occurrence of a cause that needs `at_least` of them.
    #[inline]
    pub fn add(
        &mut self,
        cx: &mut Context,
        cause: Cause,
        at_least: u64,
        first: impl FnOnce() -> T,
    ) -> &mut Wasted<T> {
        let ledger = &mut cx.timeline.ledger;
        let group = self.0.add(cause, || Waste {
            account: ledger.open(at_least),
            bytes: 0,
            data: first(),
            history: Vec::new(),
        });
        ledger.count(group.data.account);
        group
    }

    /// Like [`Self::add`], but the cause counts only if a kernel runs in the life of one of its
    /// buffers. Bandwidth tests repeat transfers on purpose, and run none.
    #[inline]
    pub fn add_transfer(
        &mut self,
        cx: &mut Context,
        transfer: Transfer,
        at_least: u64,
        first: impl FnOnce() -> T,
    ) -> &mut Wasted<T> {
        let group = self.add(cx, transfer.cause, at_least, first);
        group.data.bytes = group.data.bytes.saturating_add(transfer.bytes);
        let (account, ledger) = (group.data.account, &mut cx.timeline.ledger);
        if group.count == 1 {
            ledger.doubt(account);
            if let Some(buffer) = cx.model.object(transfer.root) {
                group.data.history = Diagnostic::default().object(buffer).objects;
            }
        }
        if cx.usage.has_seen_launch(transfer.root) {
            ledger.lift_doubt(account);
        } else if ledger.is_in_doubt(account) {
            cx.usage.await_launch(account, transfer.root);
        }
        group
    }

    /// Reports the causes that `word` has a diagnostic for, with their savings. `word` may mark a
    /// saving as an upper bound, with [`at_most`].
    pub fn report(
        &mut self,
        cx: &mut Context,
        cheap: Cheap,
        mut word: impl FnMut(&Context, &Wasted<T>) -> Option<Diagnostic>,
    ) {
        let (floor, info) = (floor(cx), cx.model.info());
        // A few milliseconds are not worth a warning in a run that is mostly start-up.
        let share_of_run =
            (cx.timeline.whole_time() / 100).saturating_mul(cx.threshold(&MIN_SHARE));
        let share_of_work =
            (cx.timeline.working_time() / 100).saturating_mul(cx.threshold(&MIN_SHARE));
        let worth_a_change = share_of_work.saturating_mul(WORTH_A_CHANGE).min(SECOND);
        let noticeable = share_of_run.min(floor.saturating_mul(NOTICEABLE)).max(worth_a_change);
        // The host's times say nothing of what a kernel takes.
        let shows_cost = info.coverage.device_times
            || (info.coverage.host_times && cx.meta().category != Category::Kernels);
        for group in self.0.drain() {
            let account = group.data.account;
            let Some(balance) = cx.timeline.ledger.balance(account) else { continue };
            let is_cheap = shows_cost && balance.at_stake.max(balance.saved.unwrap_or(0)) < floor;
            if is_cheap && cheap == Cheap::Dropped {
                continue;
            }
            let Some(mut diagnostic) = word(cx, &group) else { continue };
            let is_upper_bound = info.format != Format::Recorded || diagnostic.saving.is_some();
            diagnostic.saving = balance.saved.map(|ns| Saving { ns, is_upper_bound });
            diagnostic.objects.extend(group.data.history.iter().cloned());
            diagnostic = match balance.saved {
                _ if cheap == Cheap::Kept => diagnostic,
                _ if is_cheap => diagnostic.severity(Severity::Note).saving(None),
                Some(saved) if saved < floor => (diagnostic.severity(Severity::Note))
                    .note("other work hides this time for now, so the fix alone gains little"),
                Some(saved) if saved < noticeable => diagnostic.severity(Severity::Note),
                None if !info.coverage.device_times => (diagnostic.severity(Severity::Note))
                    .note("the trace lacks the times to show what this costs"),
                _ => diagnostic,
            };
            if diagnostic.saving.is_some() {
                let Cause { place, variant, .. } = group.cause;
                cx.timeline.ledger.mark_reported(account, (cx.meta().id, place.line, variant));
            }
            cx.report_group(group, diagnostic);
        }
    }

    /// Like [`Self::report`], for what a tuner repeats on purpose around each variant it times.
    pub fn report_unless_tuning(
        &mut self,
        cx: &mut Context,
        word: impl FnMut(&Context, &Wasted<T>) -> Option<Diagnostic>,
    ) {
        if !cx.usage.sweeps.is_tuner() {
            self.report(cx, Cheap::Dropped, word);
        }
    }
}

/// `once`, `12 times`.
pub fn times(count: u64) -> String {
    if count == 1 { "once".to_owned() } else { words::count(count, "time") }
}

/// Marks the saving that a diagnostic will get as an upper bound.
pub fn at_most(diagnostic: Diagnostic) -> Diagnostic {
    diagnostic.saving(Some(Saving { ns: 0, is_upper_bound: true }))
}

/// An occurrence that moves bytes of a buffer.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub cause: Cause,
    pub root: ObjectId,
    pub bytes: u64,
}

impl Transfer {
    #[inline]
    pub fn of(command: &Command) -> Option<Self> {
        let root = command.accesses.first()?.root;
        Some(Self { cause: Cause::at(command.place), root, bytes: command.bytes? })
    }
}
