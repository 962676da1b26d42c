//! For the rules about objects that are made again and again.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use trace_lint_trace::Place;
use trace_lint_trace::model::{CallId, Command, Model, Object, ObjectId};

use super::Recent;
use crate::{Change, Context, Cost, GroupId, Route};

/// A released object that could have been kept.
#[derive(Clone, Copy)]
pub struct Spare<T = ()> {
    pub released: Place,
    pub call: CallId,
    pub data: T,
}

/// Released objects, by what a new one must have in common with them.
pub struct Spares<K, T = ()>(Recent<K, Vec<Spare<T>>>);

impl<K, T> Default for Spares<K, T> {
    fn default() -> Self {
        Self(Recent::default())
    }
}

impl<K: Hash + Eq, T> Spares<K, T> {
    /// The current call releases such an object.
    pub fn put(&mut self, cx: &Context, key: K, released: Place, data: T) {
        let spare = Spare { released, call: cx.model.call(), data };
        self.0.get_or_insert_with(key, || Vec::with_capacity(1)).push(spare);
    }

    /// Whether such an object has been released before.
    pub fn knows(&self, key: &K) -> bool {
        self.0.get(key).is_some()
    }

    pub fn take(&mut self, key: &K) -> Option<Spare<T>> {
        self.0.get_mut(key)?.pop()
    }

    pub fn report_limit(&self, cx: &mut Context) {
        self.0.report_limit(cx, "kinds of released object");
    }
}

/// The last object of a released context takes the context down with it, which no fix of that
/// object saves.
pub fn ends_context(model: &Model, released: &Object) -> bool {
    model.owner(released).is_some_and(|context| !context.is_live())
}

/// Objects that were made again and have not been used yet. Drivers put off most of the work of a
/// creation until then.
#[derive(Default)]
pub struct FirstUses(FxHashMap<ObjectId, GroupId>);

impl FirstUses {
    pub fn expect(&mut self, object: ObjectId, group: GroupId) {
        self.0.insert(object, group);
    }

    pub fn forget(&mut self, object: ObjectId) {
        self.0.remove(&object);
    }

    /// If this is the first command with `object`, the fix saves what it costs beyond a later one.
    pub fn see(&mut self, cx: &mut Context, command: &Command, object: ObjectId) {
        let Some(group) = self.0.remove(&object) else { return };
        // A new variant of a kernel may be compiled now, which keeping the object would not save.
        if command.times.is_none() || command.launch.is_some_and(|launch| launch.is_new_variant) {
            return;
        }
        let (driver, step) = (cx.timing().driver(), cx.timing().step);
        let copying = match (command.host, command.bytes) {
            (Some(_), Some(bytes)) => driver.transfer(Route::Upload, bytes).unwrap_or(f32::MAX),
            _ => 0.0,
        };
        let warm = driver.warmed(step.cost);
        let cost = Cost { call: step.cost.call.min(warm.call + copying), ..warm };
        cx.change(group, step.call, Change::To(cost));
    }
}
