//! Which call stacks end in the same line of the program.

use rustc_hash::FxHashMap;
use trace_lint_trace::{StackId, Trace, stack};

#[derive(Default)]
pub(super) struct Lines {
    /// The first stack with each [`stack::line_key`].
    first: FxHashMap<(String, u32, String), StackId>,
    by_stack: FxHashMap<StackId, StackId>,
}

impl Lines {
    /// The stack that stands for all with the same line.
    pub fn of(&mut self, id: StackId, trace: &Trace) -> StackId {
        *self.by_stack.entry(id).or_insert_with(|| {
            let Some((file, line, function)) = stack::line_key(trace.frames(id)) else { return id };
            *self.first.entry((file.to_owned(), line, function.to_owned())).or_insert(id)
        })
    }
}
