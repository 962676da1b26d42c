//! Counts the work of each call stack during a replay.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use trace_lint_trace::api::{Api, CommandKind, Effect, ObjectKind};
use trace_lint_trace::model::{Command, Model, Name, Object, Observer};
use trace_lint_trace::{Call, Place, StackId};

use super::{Calls, Counts};

/// The calls of one function from one call stack. The launches of each kernel have a further site.
pub struct Site {
    /// The first.
    pub place: Place,
    pub kernel: Option<String>,
    calls: u64,
    pub counts: Counts,
}

impl Site {
    /// Whether it has work, or a call at which a finding with a timed trigger can stand.
    pub fn is_worth_storing(&self) -> bool {
        let effect = self.place.api.effect();
        self.counts != Counts::default()
            || matches!(effect, Effect::Poll | Effect::Enqueue(_)) && !effect.launches()
    }
}

#[derive(Default)]
pub struct Counter(IndexMap<(StackId, Api, Option<Name>), Site, FxBuildHasher>);

impl Counts {
    /// What a successful call of this function counts for, whatever its arguments.
    pub fn of_call(api: Api) -> Self {
        let allocates =
            matches!(api.effect(), Effect::Create(ObjectKind::Memory | ObjectKind::Allocation));
        Self { builds: api.compiles().into(), allocations: allocates.into(), ..Self::default() }
    }
}

impl Counter {
    fn add(
        &mut self,
        model: &Model,
        place: Place,
        kernel: Option<Name>,
        counts: Counts,
    ) -> &mut Site {
        let site = self.0.entry((place.stack, place.api, kernel)).or_insert_with(|| {
            let kernel = kernel.map(|name| model.name(name).to_owned());
            Site { place, kernel, calls: 0, counts: Counts::default() }
        });
        site.counts = site.counts.plus(counts);
        site
    }

    pub fn sites(&self) -> impl Iterator<Item = &Site> {
        self.0.values()
    }

    /// Of the call stacks of these calls.
    pub fn calls_like(&self, places: impl Iterator<Item = Place>) -> Calls {
        let sites = places.filter_map(|place| self.0.get(&(place.stack, place.api, None)));
        sites.fold(Calls::default(), |sum, site| Calls {
            calls: sum.calls + site.calls,
            bytes_moved: sum.bytes_moved.saturating_add(site.counts.bytes_moved),
        })
    }
}

impl Observer for Counter {
    fn call(&mut self, model: &Model, call: &Call) {
        // Most calls are of these kinds, and are neither work nor the place of a leak.
        if matches!(call.api().effect(), Effect::Query | Effect::SetArgument) {
            return;
        }
        let waits = (call.api().effect() == Effect::Wait).into();
        let counts = Counts { waits, ..Counts::of_call(call.api()) };
        let counts = if call.succeeded() { counts } else { Counts::default() };
        self.add(model, call.place, None, counts).calls += 1;
    }

    fn created(&mut self, model: &Model, call: &Call, object: &Object) {
        let memory =
            object.memory().filter(|it| it.properties.is_initialized && it.parent.is_none());
        if let Some(bytes_moved) = memory.and_then(|memory| memory.size) {
            self.add(model, call.place, None, Counts { bytes_moved, ..Counts::default() });
        }
    }

    fn command(&mut self, model: &Model, call: &Call, command: &Command) {
        use CommandKind::{Copy, Map, Read, Write};
        let bytes = command.bytes.filter(|_| matches!(command.kind, Read | Write | Copy | Map));
        let counts = Counts {
            bytes_moved: bytes.unwrap_or(0),
            launches: command.launch.is_some().into(),
            work_items: command.launch.map_or(0, |launch| launch.grid.work_items()),
            waits: command.blocking.into(),
            ..Counts::default()
        };
        self.add(model, call.place, command.kernel_name(), counts);
    }
}
