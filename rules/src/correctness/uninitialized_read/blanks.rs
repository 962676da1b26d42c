//! Which bytes nothing can have written.

use std::cell::Cell;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use trace_lint_trace::Place;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Access, Command, Memory, Model, Name, Object, ObjectId};
use trace_lint_trace::operation::{Placement, Shape};

use crate::patterns::is_declared_input;

/// What became of unwritten memory after a command had read it.
#[derive(Default)]
pub(super) struct Fate {
    pub reads: Cell<u64>,
    pub is_written: Cell<bool>,
    /// Its `CL_MEM_READ_ONLY` flag was wrong, and the kernel wrote it.
    pub is_output: Cell<bool>,
}

/// Memory that is not wholly written yet.
#[derive(Default)]
pub(super) struct Blank {
    /// The bytes that had no contents at first.
    span: Range<u64>,
    /// From the lowest to the highest byte that may have been written since.
    written: Option<Range<u64>>,
    /// A kernel that counts as reading it only by its flag, and may be writing it instead.
    flagged_in: Option<Name>,
    pub discarded_at: Option<Place>,
    /// Made at the first read, and shared with the finding.
    pub fate: Option<Rc<Fate>>,
}

/// By root.
#[derive(Default)]
pub(super) struct Blanks(FxHashMap<ObjectId, Blank>);

impl Blanks {
    pub fn get(&self, root: ObjectId) -> Option<&Blank> {
        self.0.get(&root)
    }

    pub fn forget(&mut self, root: ObjectId) {
        self.0.remove(&root);
    }

    pub fn note_created(&mut self, object: &Object) {
        let Some(memory) = object.memory().filter(|memory| memory.parent.is_none()) else { return };
        let has_contents = memory.properties.is_initialized || memory.is_visible_outside();
        if !has_contents && memory.pool.is_none() && memory.shape != Shape::Pipe {
            self.0.insert(object.id, Blank { span: memory.bytes().span(), ..Blank::default() });
        }
    }

    pub fn note_discarded(&mut self, model: &Model, access: &Access, at: Place) {
        let is_hidden = model.memory(access.root).is_some_and(|root| !root.is_visible_outside());
        // The host, or a command behind a user event, may write it at any time.
        if is_hidden && !model.is_mapped(access.root) && model.order().is_nothing_held() {
            let span = access.bytes.span();
            self.0.insert(access.root, Blank { span, discarded_at: Some(at), ..Blank::default() });
        }
    }

    pub fn note_written(&mut self, access: &Access) {
        let Some(blank) = self.0.get_mut(&access.root) else { return };
        blank.fate.iter().for_each(|fate| fate.is_written.set(true));
        let new = access.bytes.span();
        let old = blank.written.take().unwrap_or(new.clone());
        let written = blank.written.insert(new.start.min(old.start)..new.end.max(old.end));
        if written.start <= blank.span.start && blank.span.end <= written.end {
            self.forget(access.root);
        }
    }

    /// Counts a read of bytes that nothing has written. Returns whether the access is one.
    pub fn count_read(&mut self, model: &Model, command: &Command, access: &Access) -> bool {
        let Some(blank) = self.0.get_mut(&access.root) else { return false };
        let Some(root) = model.object(access.root) else { return false };
        let read = access.bytes.span();
        let meets = |other: &Range<u64>| other.start.max(read.start) < other.end.min(read.end);
        let may_be_written = blank.written.as_ref().is_some_and(meets)
            || model.may_be_used_unseen(root)
            || root.memory().is_some_and(Memory::is_visible_outside);
        if !meets(&blank.span) || may_be_written {
            return false;
        }
        // Programs map such a buffer just to get pinned memory for their transfers.
        let placement = root.memory().map(|memory| memory.properties.placement);
        if command.kind == CommandKind::Map && placement == Some(Placement::Pinned) {
            return false;
        }
        let fate = blank.fate.get_or_insert_default();
        // Something else wants the bytes after that kernel, so they are its output.
        if blank.flagged_in.is_some() && blank.flagged_in != command.kernel_name() {
            fate.is_output.set(true);
            self.forget(access.root);
            return false;
        }
        if is_declared_input(command, access).is_none() {
            blank.flagged_in = command.kernel_name();
        }
        fate.reads.set(fate.reads.get() + 1);
        true
    }
}
