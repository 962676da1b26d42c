//! Replays a trace once, feeds every rule, and gathers the findings.

use std::cmp::Reverse;

use trace_lint_trace::api::{Api, ObjectKind};
use trace_lint_trace::device::DeviceKind;
use trace_lint_trace::model::{Command, Device, HsaCommand, Model, Object, Observer, Wait};
use trace_lint_trace::summary::{Summarizer, Summary};
use trace_lint_trace::{Call, Error, Outcome, Trace};

use crate::context::Reports;
use crate::subscriptions::{Request, Subscriptions, Topic};
use crate::timing::Timeline;
use crate::usage::Usage;
use crate::{Context, Finding, Need, Registry, Rule, Settings, Severity, TimeReport};

/// The rule whose finding any other rule's on the same failed call replaces.
const FALLBACK: &str = "failed-call";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub rule: &'static str,
    pub reason: String,
}

/// All that one trace gave.
#[derive(Clone, Debug)]
pub struct Analysis {
    pub outcome: Outcome,
    pub devices: Vec<Device>,
    pub summary: Summary,
    /// `None` for a trace without times.
    pub time: Option<TimeReport>,
    /// Errors first, then by saving.
    pub findings: Vec<Finding>,
    pub skipped: Vec<Skipped>,
}

/// Runs the enabled rules over `trace`. `observer` sees the same replay, for a timeline, say.
pub fn analyze(
    trace: &Trace,
    registry: &Registry,
    settings: &Settings,
    observer: &mut impl Observer,
) -> Result<Analysis, Error> {
    let mut model = Model::new(trace.info(), &settings.devices);
    let mut observers = ((Summarizer::default(), Engine::new(trace, registry, settings)), observer);
    let outcome = trace.replay(|call| model.apply(call, &mut observers))?;
    let ((summarizer, engine), _) = observers;
    let (findings, skipped, time) = engine.finish(&model, &outcome, settings);
    Ok(Analysis {
        devices: model.devices(),
        summary: summarizer.finish(&model),
        time,
        findings,
        skipped,
        outcome,
    })
}

struct Engine {
    rules: Rules,
    subscriptions: Subscriptions,
    skipped: Vec<Skipped>,
    /// A rule has reported a released handle in the current call.
    stale_reported: bool,
}

/// The rules, and what they share.
struct Rules {
    all: Vec<Box<dyn Rule>>,
    reports: Vec<Reports>,
    timeline: Timeline,
    usage: Usage,
    requests: Vec<Request>,
}

impl Engine {
    fn new(trace: &Trace, registry: &Registry, settings: &Settings) -> Self {
        let (mut rules, mut skipped) = (Vec::new(), Vec::new());
        for entry in registry.entries().iter().filter(|entry| settings.is_enabled(entry.meta)) {
            let meta = entry.meta;
            match meta.needs.iter().find_map(|need| need.lacking_in(trace.info())) {
                Some(reason) => skipped.push(Skipped { rule: meta.id, reason }),
                None => rules.push(((entry.new)(), Reports::new(meta, settings))),
            }
        }
        rules.sort_by_key(|(_, reports)| reports.meta.id == FALLBACK);
        let (timeline, usage) = (Timeline::new(trace.info()), Usage::default());
        let (all, reports): (Vec<_>, _) = rules.into_iter().unzip();
        let subscriptions = Subscriptions::new(&all);
        let rules = Rules { all, reports, timeline, usage, requests: Vec::new() };
        Self { rules, subscriptions, skipped, stale_reported: false }
    }

    /// Calls `hook` on the rules that subscribe to `topic`, and says whether any reported.
    #[inline]
    fn publish(
        &mut self,
        topic: Topic,
        model: &Model,
        mut hook: impl FnMut(&mut dyn Rule, &mut Context),
    ) -> bool {
        let chosen = self.subscriptions.of(topic);
        if chosen.is_empty() {
            return false;
        }
        let Rules { all, reports, timeline, usage, requests } = &mut self.rules;
        let (outcome, is_reported) = (None, false);
        let mut cx =
            Context { model, outcome, reports, rule: 0, timeline, usage, requests, is_reported };
        let all = all.as_mut_slice();
        for &index in chosen {
            cx.rule = index;
            hook(all[index].as_mut(), &mut cx);
        }
        let is_reported = cx.is_reported;
        if !requests.is_empty() {
            self.subscriptions.change(topic, requests, all);
        }
        is_reported
    }

    fn finish(
        mut self,
        model: &Model,
        outcome: &Outcome,
        settings: &Settings,
    ) -> (Vec<Finding>, Vec<Skipped>, Option<TimeReport>) {
        self.publish(Topic::Rare, model, |rule, cx| rule.before_finish(cx));
        let Rules { all, reports, mut timeline, mut usage, mut requests } = self.rules;
        timeline.close();
        let damage =
            outcome.damaged_from.map(|_| "parts of the trace could not be read".to_owned());
        let incomplete = outcome.cut.clone().or(damage);
        let unknown_device = model
            .devices()
            .into_iter()
            .find(|device| device.is_used && device.kind == DeviceKind::Unknown);
        let mut findings = Vec::new();
        for (mut rule, mut reports) in all.into_iter().zip(reports) {
            let meta = reports.meta;
            if let (true, Some(cause)) = (meta.needs.contains(&Need::WholeRun), &incomplete) {
                self.skipped.push(Skipped {
                    rule: meta.id,
                    reason: format!("it needs a whole run, and {cause}"),
                });
                continue;
            }
            let mut cx = Context {
                model,
                outcome: Some(outcome),
                reports: std::slice::from_mut(&mut reports),
                rule: 0,
                timeline: &mut timeline,
                usage: &mut usage,
                requests: &mut requests,
                is_reported: false,
            };
            rule.finish(&mut cx);
            if let (true, Some(device)) = (meta.needs.contains(&Need::DeviceKind), &unknown_device)
            {
                cx.skip(&format!(
                    "the kind of {} is unknown; pass --device-kind or --devices",
                    device.name()
                ));
            }
            self.skipped.extend(reports.skipped.map(|reason| Skipped { rule: meta.id, reason }));
            for group in reports.grouped.drain().chain(reports.whole) {
                let configured = settings.severities.get(meta.id).copied();
                let mut finding = Finding {
                    rule: meta,
                    severity: configured.or(group.data.severity).unwrap_or(meta.severity),
                    diagnostic: group.data,
                    kernel: group.cause.kernel.map(|name| model.name(name).to_owned()),
                    variant: group.cause.variant,
                    count: group.count,
                    occurrences: group.occurrences,
                };
                soften_after_damage(&mut finding, outcome);
                findings.push(finding);
            }
        }
        findings.sort_by_key(|finding| {
            let saving = finding.diagnostic.saving.map(|saving| saving.ns);
            (
                Reverse((finding.severity == Severity::Error, saving, finding.severity)),
                finding.place().line,
                finding.rule.id,
            )
        });
        self.skipped.sort_by_key(|skipped| skipped.rule);
        let time = timeline.report(model, &findings);
        (findings, self.skipped, time)
    }
}

/// A failed call proves itself. Any other error rests on earlier calls, some of which may be lost.
fn soften_after_damage(finding: &mut Finding, outcome: &Outcome) {
    let follows_damage = outcome.damaged_from.is_some_and(|from| finding.place().time >= from);
    if follows_damage && finding.severity == Severity::Error && !finding.diagnostic.is_about_failure
    {
        finding.severity = Severity::Warning;
        finding
            .diagnostic
            .notes
            .push("part of the trace is unreadable, so this is not proven".to_owned());
    }
}

impl Observer for Engine {
    fn stale(&mut self, model: &Model, call: &Call, object: &Object) {
        self.stale_reported |=
            self.publish(Topic::Rare, model, |rule, cx| rule.stale(cx, call, object));
    }

    #[inline]
    fn call(&mut self, model: &Model, call: &Call) {
        self.rules.timeline.call(call);
        if call.api() == Api::BuildProgram {
            self.rules.usage.sweeps.build(model, call);
        }
        self.publish(Topic::Call(call.api()), model, |rule, cx| rule.call(cx, call));
        let is_explained = std::mem::take(&mut self.stale_reported);
        if call.status.is_error() && call.returned && !is_explained {
            self.publish(Topic::Rare, model, |rule, cx| {
                if !cx.is_reported {
                    rule.failed(cx, call);
                }
            });
        }
    }

    #[inline]
    fn created(&mut self, model: &Model, call: &Call, object: &Object) {
        if object.kind != ObjectKind::Event {
            self.rules.usage.created(model, call, object, self.rules.timeline.ticket);
        }
        self.publish(Topic::Created(object.kind), model, |rule, cx| rule.created(cx, call, object));
    }

    #[inline]
    fn released(&mut self, model: &Model, call: &Call, object: &Object) {
        if object.kind != ObjectKind::Event {
            self.rules.usage.released(model, object);
        }
        self.publish(Topic::Released(object.kind), model, |rule, cx| {
            rule.released(cx, call, object)
        });
    }

    #[inline]
    fn command(&mut self, model: &Model, call: &Call, command: &Command) {
        let Rules { timeline, usage, .. } = &mut self.rules;
        usage.locate_host_memory(model, command);
        timeline.command(model, call, command, usage.is_pinned);
        usage.command(model, call, command, timeline.ticket, &mut timeline.ledger);
        self.publish(Topic::Command(command.kind), model, |rule, cx| {
            rule.command(cx, call, command)
        });
    }

    #[inline]
    fn wait(&mut self, model: &Model, call: &Call, wait: &Wait) {
        self.rules.timeline.wait(model, call, wait);
        self.publish(Topic::Wait, model, |rule, cx| rule.wait(cx, call, wait));
    }

    fn hsa_command(&mut self, _: &Model, _: &Call, command: &HsaCommand) {
        self.rules.timeline.hsa_command(command);
    }

    fn gap(&mut self, model: &Model) {
        self.rules.usage.doubt();
        self.publish(Topic::Rare, model, |rule, cx| rule.gap(cx));
    }
}
