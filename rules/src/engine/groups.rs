//! One finding per edit: occurrences are grouped by the line to change, and by kernel.

use rustc_hash::FxHashMap;
use trace_lint_trace::api::Api;
use trace_lint_trace::model::Name;
use trace_lint_trace::{Place, StackId};

use super::variant;
use crate::{Context, Variant};

const MAX_OCCURRENCES: usize = 10;

/// One occurrence, and what it is grouped by.
#[derive(Clone, Copy, Debug)]
pub struct Cause {
    pub place: Place,
    stack: StackId,
    api: Option<Api>,
    pub kernel: Option<Name>,
    pub variant: u64,
}

impl Cause {
    /// Groups by the call's line, or by its function where the trace has no call sites.
    pub fn at(place: Place) -> Self {
        Self { place, stack: place.stack, api: Some(place.api), kernel: None, variant: 0 }
    }

    /// Groups by the function alone, wherever it is called.
    pub fn anywhere(place: Place) -> Self {
        Self { stack: StackId::NONE, ..Self::at(place) }
    }

    /// Groups by the call's line alone, whichever function is called there.
    pub fn line(place: Place) -> Self {
        Self { api: None, ..Self::at(place) }
    }

    pub fn kernel(self, kernel: impl Into<Option<Name>>) -> Self {
        Self { kernel: kernel.into(), ..self }
    }

    /// Also groups by `variant`, which must not depend on addresses, times or threads.
    pub fn variant(self, variant: impl Variant) -> Self {
        Self { variant: variant::hash(variant), ..self }
    }
}

/// Unique among the groups of all rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct GroupId(pub(crate) u32);

/// The occurrences that one call stack led to.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    /// The first.
    pub place: Place,
    pub count: u64,
}

#[derive(Clone, Debug)]
pub struct Group<T> {
    pub id: GroupId,
    /// The first.
    pub cause: Cause,
    pub count: u64,
    pub occurrences: Vec<Place>,
    pub callers: Vec<Caller>,
    pub data: T,
}

impl<T> Group<T> {
    /// Takes the data out.
    pub fn split(self) -> (Group<()>, T) {
        let Self { id, cause, count, occurrences, callers, data } = self;
        (Group { id, cause, count, occurrences, callers, data: () }, data)
    }

    pub(super) fn with<U>(self, data: U) -> Group<U> {
        let Self { id, cause, count, occurrences, callers, .. } = self;
        Group { id, cause, count, occurrences, callers, data }
    }
}

/// The last says whether the occurrence is [left out](Context::is_left_out).
type Key = (StackId, Option<Api>, Option<Name>, u64, bool);

/// Occurrences by cause, for a rule that decides only once it has counted them.
#[derive(Debug)]
pub struct Groups<T = ()> {
    all: Vec<Group<T>>,
    /// The position of the group. Suppressed callers of a line have a group of their own.
    by_line: FxHashMap<(Key, bool), usize>,
    /// The positions of the group, and of the caller in it.
    by_stack: FxHashMap<Key, (usize, usize)>,
}

impl<T> Default for Groups<T> {
    fn default() -> Self {
        Self { all: Vec::new(), by_line: FxHashMap::default(), by_stack: FxHashMap::default() }
    }
}

impl<T> Groups<T> {
    /// Counts an occurrence. `first` gives the data of a new group.
    pub fn add(
        &mut self,
        cx: &mut Context,
        cause: Cause,
        first: impl FnOnce() -> T,
    ) -> &mut Group<T> {
        let is_left_out = cx.is_left_out(cause.place);
        let key = |stack| (stack, cause.api, cause.kernel, cause.variant, is_left_out);
        let (position, caller) = *self.by_stack.entry(key(cause.stack)).or_insert_with(|| {
            let line = (key(cx.line_of(cause.stack)), cx.is_suppressed(&cause));
            let position = *self.by_line.entry(line).or_insert_with(|| {
                let (id, occurrences, callers) = (cx.new_group_id(), Vec::new(), Vec::new());
                self.all.push(Group { id, cause, count: 0, occurrences, callers, data: first() });
                self.all.len() - 1
            });
            let callers = &mut self.all[position].callers;
            callers.push(Caller { place: cause.place, count: 0 });
            (position, callers.len() - 1)
        });
        let group = &mut self.all[position];
        group.count += 1;
        group.callers[caller].count += 1;
        if group.occurrences.len() < MAX_OCCURRENCES {
            group.occurrences.push(cause.place);
        }
        group
    }

    pub fn get_mut(&mut self, id: GroupId) -> Option<&mut Group<T>> {
        let position = self.all.binary_search_by_key(&id.0, |group| group.id.0).ok()?;
        self.all.get_mut(position)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Takes the groups out, in the order in which they first occurred.
    pub fn drain(&mut self) -> impl Iterator<Item = Group<T>> + use<T> {
        std::mem::take(self).all.into_iter()
    }
}
