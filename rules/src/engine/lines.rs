//! Which call stacks end in the same line of the program.

use rustc_hash::FxHashMap;
use trace_lint_trace::{StackId, Trace, stack};

#[derive(Default)]
pub(super) struct Lines {
    /// The first stack with each file and line, or without those, with each module and function.
    first: FxHashMap<(String, String), StackId>,
    by_stack: FxHashMap<StackId, StackId>,
}

impl Lines {
    /// The stack that stands for all with the same line.
    pub fn of(&mut self, id: StackId, trace: &Trace) -> StackId {
        *self.by_stack.entry(id).or_insert_with(|| {
            let frames = stack::own_frames(trace.frames(id));
            let line = match (stack::source_frame(frames), frames.first()) {
                (Some(index), _) => (frames[index].file.clone(), frames[index].line.to_string()),
                (None, Some(frame)) => (frame.module.clone(), frame.function.clone()),
                (None, None) => return id,
            };
            *self.first.entry(line).or_insert(id)
        })
    }
}
