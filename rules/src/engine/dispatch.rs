//! Hands what the model observes to the rules that ask for it.

use rustc_hash::FxHashMap;
use trace_lint_trace::api::{Api, CommandKind, ObjectKind};
use trace_lint_trace::device::DeviceKind;
use trace_lint_trace::family::Family;
use trace_lint_trace::model::{Command, Model, Object, Observer, Wait};
use trace_lint_trace::{Call, Outcome, Trace};

use super::context::{Reports, Shared};
use crate::{Context, Need, Registry, Rule, Settings, Timing};

/// A hook, with what selects its calls.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Topic {
    Stale,
    Call(Api),
    Created(ObjectKind),
    Released(ObjectKind),
    Command(CommandKind),
    Wait,
}

pub(super) struct Dispatcher<'t> {
    trace: &'t Trace,
    settings: &'t Settings,
    /// Every rule of the registry. One comes after those that supersede it.
    rules: Vec<(Box<dyn Rule>, Reports)>,
    /// The positions of the rules that run and ask for each topic.
    listeners: FxHashMap<(Family, Topic), Vec<usize>>,
    /// By [`Api`]: it is known that no rule watches it, as with most calls of a trace.
    is_unwatched: Vec<bool>,
    shared: Shared,
    /// Those that the trace has calls of.
    families: Vec<Family>,
}

impl<'t> Dispatcher<'t> {
    pub fn new(trace: &'t Trace, registry: &Registry, settings: &'t Settings) -> Self {
        let mut entries = registry.entries().to_vec();
        entries.sort_by_key(|entry| registry.rules().any(|other| other.supersedes(entry.meta)));
        let rules = entries.iter().map(|entry| {
            let mut reports = Reports::new(entry.meta);
            let lack = entry.meta.lack_in(trace.info());
            let is_enabled = settings.is_enabled(entry.meta);
            reports.has_run = is_enabled && lack.is_none();
            if is_enabled {
                // Its checks are an option of the recording, which an ordinary run does not lack.
                let is_optional = entry.meta.needs.contains(&Need::Sanitizer)
                    && !trace.info().is_sanitized
                    && !settings.enabled.contains_key(entry.meta.id);
                reports.skipped = lack.filter(|_| !is_optional);
            } else if entry.meta.on_by_default && lack.is_none() {
                reports.unchecked.insert(super::unchecked::SWITCHED_OFF.to_owned());
            }
            ((entry.new)(), reports)
        });
        let shared =
            Shared { timing: Timing::new(trace.info(), &settings.phase), ..Shared::default() };
        let (listeners, families) = Default::default();
        let (rules, is_unwatched) = (rules.collect(), vec![false; Api::ALL.len()]);
        Self { trace, settings, rules, listeners, is_unwatched, shared, families }
    }

    /// Returns whether any rule still listens.
    fn tell(
        &mut self,
        (family, topic): (Family, Topic),
        model: &Model,
        hook: impl Fn(&mut dyn Rule, &mut Context),
    ) -> bool {
        let Self { trace, settings, rules, listeners, shared, .. } = self;
        let listeners = listeners.entry((family, topic)).or_insert_with(|| {
            let listens = |(rule, reports): &(Box<dyn Rule>, Reports)| {
                let is_wanted = match topic {
                    Topic::Stale | Topic::Wait => true,
                    Topic::Call(api) => rule.watches(api),
                    Topic::Created(kind) | Topic::Released(kind) => rule.tracks(kind),
                    Topic::Command(kind) => rule.follows(kind),
                };
                is_wanted && reports.has_run && reports.meta.api_families.contains(&family)
            };
            (0..rules.len()).filter(|&position| listens(&rules[position])).collect()
        });
        listeners.retain(|&position| {
            let (rule, reports) = &mut rules[position];
            shared.has_unsubscribed = false;
            let cx = &mut Context { model, outcome: None, trace, settings, shared, reports };
            hook(rule.as_mut(), cx);
            !shared.has_unsubscribed
        });
        !listeners.is_empty()
    }

    fn tell_failure(&mut self, model: &Model, call: &Call) {
        let Self { trace, settings, rules, shared, .. } = self;
        for position in 0..rules.len() {
            let meta = rules[position].1.meta;
            let is_explained = rules.iter().any(|(_, other)| {
                other.reported_in == Some(model.call()) && other.meta.supersedes(meta)
            });
            let (rule, reports) = &mut rules[position];
            if reports.has_run && !is_explained && meta.api_families.contains(&call.api().family())
            {
                let cx = &mut Context { model, outcome: None, trace, settings, shared, reports };
                rule.failed(cx, call);
            }
        }
    }

    pub fn finish(
        mut self,
        model: &Model,
        outcome: &Outcome,
    ) -> (Vec<Reports>, Timing, Vec<Family>) {
        let Self { trace, settings, ref mut shared, .. } = self;
        let incomplete = outcome.why_not_whole();
        let devices = model.devices();
        let unknown = devices.iter().find(|it| it.is_used && it.kind == DeviceKind::Unknown);
        for (rule, reports) in self.rules.iter_mut().filter(|(_, reports)| reports.has_run) {
            let needs = reports.meta.needs;
            if let Some(cause) = incomplete.filter(|_| needs.contains(&Need::WholeRun)) {
                let skipped = Some(format!("it needs a whole run, and {cause}"));
                *reports = Reports { skipped, ..Reports::new(reports.meta) };
                continue;
            }
            let cx =
                &mut Context { model, outcome: Some(outcome), trace, settings, shared, reports };
            rule.finish(cx);
            if let Some(name) =
                unknown.filter(|_| needs.contains(&Need::DeviceKind)).map(|it| it.name())
            {
                cx.skip(&format!("the kind of {name} is unknown; pass --device-kind or --devices"));
            }
        }
        self.families.sort();
        let reports = self.rules.into_iter().map(|(_, reports)| reports).collect();
        (reports, self.shared.timing, self.families)
    }
}

fn about(call: &Call, topic: Topic) -> (Family, Topic) {
    (call.api().family(), topic)
}

impl Observer for Dispatcher<'_> {
    fn stale(&mut self, model: &Model, call: &Call, object: &Object) {
        self.tell(about(call, Topic::Stale), model, |rule, cx| rule.stale(cx, call, object));
    }

    fn call(&mut self, model: &Model, call: &Call) {
        self.shared.timing.call(model, call);
        let api = call.api();
        if !self.is_unwatched[api as usize] {
            if call.is_record() && !self.families.contains(&api.family()) {
                self.families.push(api.family());
            }
            let topic = about(call, Topic::Call(api));
            self.is_unwatched[api as usize] =
                !self.tell(topic, model, |rule, cx| rule.call(cx, call));
        }
        if call.failed() {
            self.tell_failure(model, call);
        }
    }

    fn created(&mut self, model: &Model, call: &Call, object: &Object) {
        let topic = about(call, Topic::Created(object.kind));
        self.tell(topic, model, |rule, cx| rule.created(cx, call, object));
    }

    fn released(&mut self, model: &Model, call: &Call, object: &Object) {
        let topic = about(call, Topic::Released(object.kind));
        self.tell(topic, model, |rule, cx| rule.released(cx, call, object));
    }

    fn command(&mut self, model: &Model, call: &Call, command: &Command) {
        self.shared.timing.command(model, call, command);
        // No line of the program stands for it, so there would be nothing to point at.
        if !call.is_record() && model.info().is_profile() {
            return;
        }
        let topic = about(call, Topic::Command(command.kind));
        self.tell(topic, model, |rule, cx| rule.command(cx, call, command));
    }

    fn wait(&mut self, model: &Model, call: &Call, wait: &Wait) {
        self.shared.timing.wait(model, call, wait);
        self.tell(about(call, Topic::Wait), model, |rule, cx| rule.wait(cx, call, wait));
    }

    fn gap(&mut self, model: &Model) {
        let Self { trace, settings, rules, shared, .. } = self;
        for (rule, reports) in rules.iter_mut().filter(|(_, reports)| reports.has_run) {
            rule.gap(&mut Context { model, outcome: None, trace, settings, shared, reports });
        }
    }
}
