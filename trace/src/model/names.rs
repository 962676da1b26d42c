use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// An interned name. Equal names are equal values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(u32);

impl Name {
    /// Small and dense, for use as an index.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
pub(super) struct Names(IndexSet<Box<str>, FxBuildHasher>);

impl Names {
    pub fn intern(&mut self, text: &str) -> Name {
        let index = self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.into()).0);
        Name(index as u32)
    }

    pub fn get(&self, name: Name) -> &str {
        &self.0[name.0 as usize]
    }
}
