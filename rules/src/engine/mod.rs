//! What a rule is, how it is fed, and how what it reports becomes findings.

mod context;
mod dispatch;
mod finding;
mod groups;
mod lines;
mod meta;
mod needs;
mod proposal;
mod registry;
mod resolve;
mod rule;
mod settings;
mod unchecked;
mod variant;

use trace_lint_trace::family::Family;
use trace_lint_trace::model::{Device, Model, Observer};
use trace_lint_trace::summary::{Summarizer, Summary};
use trace_lint_trace::{Error, Outcome, Trace};

pub use context::Context;
pub use finding::{Brief, Diagnostic, Finding, History, Related, Saving};
pub use groups::{Caller, Cause, Group, GroupId, Groups};
pub use meta::{Category, Example, Meta, Severity, Threshold};
pub use needs::Need;
pub use proposal::{BelowFloor, MIN_BYTES, MIN_SAVING, MIN_SHARE, Proposal};
pub(crate) use registry::rules;
pub use registry::{Entry, Registry};
pub use rule::Rule;
pub use settings::{Settings, Subject, Suppressions};
pub use unchecked::{Skipped, Unchecked};
pub use variant::Variant;

use crate::TimeReport;

/// All that one trace gave.
#[derive(Clone, Debug)]
pub struct Analysis {
    pub outcome: Outcome,
    pub families: Vec<Family>,
    pub devices: Vec<Device>,
    pub summary: Summary,
    /// `None` for a trace without times.
    pub time: Option<TimeReport>,
    /// No call lies in [`Settings::phase`], so performance was not judged.
    pub misses_phase: bool,
    /// The most urgent first. See [`Finding::urgency`].
    pub findings: Vec<Finding>,
    /// Proposals that would save too little to be reported.
    pub below_floor: Vec<Finding>,
    /// Proposals that another supersedes, or that their rule took back once it had their estimate.
    /// They have no wording. With other times, they might have been findings.
    pub set_aside: Vec<Finding>,
    pub suppressed: Vec<Finding>,
    pub skipped: Vec<Skipped>,
    pub unchecked: Vec<Unchecked>,
}

/// Runs the enabled rules over `trace`. `observer` sees the same replay, for a timeline, say.
pub fn analyze(
    trace: &Trace,
    registry: &Registry,
    settings: &Settings,
    observer: &mut impl Observer,
) -> Result<Analysis, Error> {
    let mut model = Model::new(trace.info(), &settings.devices);
    let dispatcher = dispatch::Dispatcher::new(trace, registry, settings);
    let mut observers = ((Summarizer::default(), dispatcher), observer);
    let outcome = trace.replay(|call| model.apply(call, &mut observers))?;
    let ((summarizer, dispatcher), _) = observers;

    let (mut reports, timing, families) = dispatcher.finish(&model, &outcome);
    let misses_phase = timing.misses_phase();
    let resolver = resolve::Resolver { model: &model, outcome: &outcome, settings };
    let resolved = resolver.resolve(&mut reports, timing)?;
    let (skipped, unchecked) = unchecked::gather(&reports, &model, &families);
    Ok(Analysis {
        families,
        devices: model.devices(),
        summary: summarizer.finish(&model),
        time: resolved.time,
        misses_phase,
        findings: resolved.findings,
        below_floor: resolved.below_floor,
        set_aside: resolved.set_aside,
        suppressed: resolved.suppressed,
        skipped,
        unchecked,
        outcome,
    })
}
