//! The ranges that a program marks, and which of them each moment lies in.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};
use trace_lint_trace::model::LIMIT;

/// Both bound memory. Ranges with further names are not reported.
const MAX_NAMES: usize = LIMIT;
const MAX_SCOPES: usize = LIMIT;
pub(super) const MAX_DEPTH: usize = 256;

/// A range within the ranges around it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Scope(u32);

impl Scope {
    pub const NONE: Self = Self(0);
}

#[derive(Default)]
pub(super) struct Markers {
    pub names: IndexSet<String, FxBuildHasher>,
    /// Each scope's parent, and the name that it began with.
    scopes: IndexSet<(Scope, Option<usize>), FxBuildHasher>,
    /// The name that each scope last ended with.
    final_names: Vec<Option<usize>>,
}

impl Markers {
    pub fn name(&mut self, text: &str) -> Option<usize> {
        let has_room = self.names.len() < MAX_NAMES;
        (self.names.get_index_of(text))
            .or_else(|| has_room.then(|| self.names.insert_full(text.to_owned()).0))
    }

    pub fn enter(&mut self, parent: Scope, name: Option<usize>) -> Scope {
        if self.scopes.len() == MAX_SCOPES && !self.scopes.contains(&(parent, name)) {
            return parent;
        }
        let (index, is_new) = self.scopes.insert_full((parent, name));
        if is_new {
            self.final_names.push(name);
        }
        Scope(index as u32 + 1)
    }

    pub fn rename(&mut self, scope: Scope, name: Option<usize>) {
        if let Some(index) = scope.0.checked_sub(1) {
            self.final_names[index as usize] = name;
        }
    }

    /// The names of a scope and of those around it, each once.
    pub fn names_around(&self, mut scope: Scope) -> Vec<usize> {
        let mut names = Vec::new();
        while let Some(index) = scope.0.checked_sub(1) {
            names.extend(self.final_names[index as usize]);
            scope = self.scopes[index as usize].0;
        }
        names.sort_unstable();
        names.dedup();
        names
    }
}
