//! What the rules about objects that are made again and again share.

use std::hash::Hash;

use rustc_hash::FxHashMap;
use trace_lint_trace::Place;
use trace_lint_trace::model::{Command, Object, ObjectId};

use crate::Context;
use crate::timing::{Account, Cost, Remedy, Route, Ticket};

const MAX_KEYS: usize = 4096;
const MAX_SPARES: usize = 64;

/// A released object that could have been kept.
#[derive(Clone, Copy)]
pub struct Spare<T = ()> {
    pub released: Place,
    pub ticket: Ticket,
    pub data: T,
}

/// Released objects, by what a new one must have in common with them.
pub struct Spares<K, T = ()>(FxHashMap<K, Vec<Spare<T>>>);

impl<K, T> Default for Spares<K, T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<K: Hash + Eq, T> Spares<K, T> {
    pub fn put(&mut self, cx: &Context, key: K, released: Place, data: T) {
        if self.0.len() == MAX_KEYS {
            self.0.clear();
        }
        let spares = self.0.entry(key).or_default();
        if spares.len() < MAX_SPARES {
            spares.push(Spare { released, ticket: cx.timeline.ticket, data });
        }
    }

    /// Whether such an object has been released before.
    pub fn knows(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    pub fn take(&mut self, key: &K) -> Option<Spare<T>> {
        self.0.get_mut(key)?.pop()
    }
}

/// Claims a call that would not be made if the object were kept.
pub fn claim_call(cx: &mut Context, account: Account, ticket: Ticket) {
    cx.timeline.claim(account, ticket, Remedy::Reuse, |cost| Some(cost.dropped()));
}

/// The last object of a released context takes the context down with it, which no fix of that
/// object saves.
pub fn ends_context(cx: &Context, released: &Object) -> bool {
    cx.model.owner(released).is_some_and(|context| !context.is_live())
}

/// Objects that were made again and have not been used yet. Drivers put off most of the work of a
/// creation until then.
#[derive(Default)]
pub struct Unused(FxHashMap<ObjectId, Account>);

impl Unused {
    pub fn add(&mut self, object: ObjectId, account: Account) {
        self.0.insert(object, account);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn remove(&mut self, object: ObjectId) -> Option<Account> {
        if self.is_empty() { None } else { self.0.remove(&object) }
    }

    /// If this is the first command with `object`, claims what it costs beyond a later one.
    #[inline]
    pub fn claim_first_use(&mut self, cx: &mut Context, command: &Command, object: ObjectId) {
        let Some(account) =
            self.remove(object).filter(|_| command.times.is_some() && !cx.usage.is_new_kernel)
        else {
            return;
        };
        let driver = *cx.timeline.driver();
        let copying = match (command.host, command.bytes) {
            (Some(_), Some(bytes)) => driver.transfer(Route::Upload, bytes).unwrap_or(f32::MAX),
            _ => 0.0,
        };
        cx.timeline.claim(account, cx.timeline.ticket, Remedy::Reuse, |cost| {
            let warm = driver.warmed(cost);
            Some(Cost { call: cost.call.min(warm.call + copying), ..warm })
        });
    }
}
