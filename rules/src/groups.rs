//! One finding per cause: occurrences group by call stack and kernel.

use std::hash::{Hash, Hasher};

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use trace_lint_trace::api::Api;
use trace_lint_trace::model::Name;
use trace_lint_trace::{Place, StackId};

const MAX_OCCURRENCES: usize = 10;
/// Further causes are counted with the last, which bounds memory and keeps the total exact.
const MAX_GROUPS: usize = 1000;

/// One occurrence, and what it is grouped by.
#[derive(Clone, Copy, Debug)]
pub struct Cause {
    pub place: Place,
    stack: StackId,
    pub kernel: Option<Name>,
    pub variant: u64,
}

impl Cause {
    /// Groups by the call's stack, or by its function where the trace has no call sites.
    #[inline]
    pub fn at(place: Place) -> Self {
        Self { place, stack: place.stack, kernel: None, variant: 0 }
    }

    /// Groups by the function alone, wherever it is called.
    pub fn anywhere(place: Place) -> Self {
        Self { stack: StackId::NONE, ..Self::at(place) }
    }

    #[inline]
    pub fn kernel(self, kernel: impl Into<Option<Name>>) -> Self {
        Self { kernel: kernel.into(), ..self }
    }

    /// Also groups by `variant`, which must not depend on addresses, times or threads, nor on
    /// interned ids or the order of a table.
    #[inline]
    pub fn variant(self, variant: impl Hash) -> Self {
        let mut hasher = Fnv(0xcbf2_9ce4_8422_2325);
        variant.hash(&mut hasher);
        Self { variant: hasher.finish(), ..self }
    }
}

/// FNV-1a over little-endian bytes. Variants go into stored fingerprints, so they must hash alike
/// in every release and on every machine.
struct Fnv(u64);

impl Hasher for Fnv {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        }
    }

    fn write_u16(&mut self, number: u16) {
        self.write(&number.to_le_bytes());
    }

    fn write_u32(&mut self, number: u32) {
        self.write(&number.to_le_bytes());
    }

    fn write_u64(&mut self, number: u64) {
        self.write(&number.to_le_bytes());
    }

    fn write_usize(&mut self, number: usize) {
        self.write_u64(number as u64);
    }
}

#[derive(Clone, Debug)]
pub struct Group<T> {
    /// The first.
    pub cause: Cause,
    pub count: u64,
    pub occurrences: Vec<Place>,
    pub data: T,
}

type Key = (StackId, Api, Option<Name>, u64);

/// Occurrences by cause, for a rule that decides only once it has counted them.
#[derive(Debug)]
pub struct Groups<T> {
    all: IndexMap<Key, Group<T>, FxBuildHasher>,
    /// The index of the latest cause, which is usually the next.
    latest: usize,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self { all: IndexMap::default(), latest: 0 }
    }
}

impl<T> Groups<T> {
    /// Counts an occurrence. `first` gives the data of a new group.
    #[inline]
    pub fn add(&mut self, cause: Cause, first: impl FnOnce() -> T) -> &mut Group<T> {
        let key = (cause.stack, cause.place.api, cause.kernel, cause.variant);
        if self.all.get_index(self.latest).is_none_or(|(latest, _)| *latest != key) {
            self.latest = match self.all.get_index_of(&key) {
                Some(index) => index,
                None if self.all.len() == MAX_GROUPS => MAX_GROUPS - 1,
                None => {
                    let group = Group { cause, count: 0, occurrences: Vec::new(), data: first() };
                    self.all.insert_full(key, group).0
                }
            };
        }
        let group = &mut self.all[self.latest];
        group.count += 1;
        if group.occurrences.len() < MAX_OCCURRENCES {
            group.occurrences.push(cause.place);
        }
        group
    }

    /// Takes the groups out, in the order in which they first occurred.
    pub fn drain(&mut self) -> impl Iterator<Item = Group<T>> + use<T> {
        std::mem::take(&mut self.all).into_values()
    }
}
