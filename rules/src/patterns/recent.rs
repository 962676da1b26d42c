use std::hash::Hash;

use rustc_hash::FxHashMap;
use trace_lint_trace::model::{LIMIT, limit_reached};

use crate::Context;

/// A map that forgets the keys that have not been used for longest, but keeps at least [`LIMIT`].
pub struct Recent<K, V> {
    newer: FxHashMap<K, V>,
    older: FxHashMap<K, V>,
    has_forgotten: bool,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { newer: FxHashMap::default(), older: FxHashMap::default(), has_forgotten: false }
    }
}

impl<K: Hash + Eq, V> Recent<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.newer.get(key).or_else(|| self.older.get(key))
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.newer.get_mut(key).or_else(|| self.older.get_mut(key))
    }

    pub fn get_or_insert_with(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        if self.newer.len() >= LIMIT {
            self.has_forgotten |= !self.older.is_empty();
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.entry(key).or_insert_with_key(|key| self.older.remove(key).unwrap_or_else(new))
    }

    /// Tells the user if keys were forgotten. `things` is what they stand for.
    pub fn report_limit(&self, cx: &mut Context, things: &str) {
        if self.has_forgotten {
            cx.unchecked(&limit_reached(things));
        }
    }
}
