//! Holds back findings about a missing flush. Calls arrive in the order in which they end, so
//! another thread's flush that had already begun can still turn up.

use std::collections::VecDeque;

use trace_lint_trace::Call;
use trace_lint_trace::api::Arg;
use trace_lint_trace::model::{CommandId, Object};

use crate::{Cause, Context, Diagnostic};

const MAX_HELD: usize = 256;

pub(super) struct Suspect {
    pub command: CommandId,
    /// When the wait or the poll ended.
    pub deadline: u64,
    pub cause: Cause,
    pub diagnostic: Diagnostic,
}

#[derive(Default)]
pub(super) struct Unflushed(VecDeque<Suspect>);

impl Unflushed {
    pub fn hold(&mut self, cx: &mut Context, suspect: Suspect) {
        self.0.push_back(suspect);
        if self.0.len() > MAX_HELD
            && let Some(oldest) = self.0.pop_front()
        {
            cx.report(oldest.cause, || oldest.diagnostic);
        }
    }

    /// Clears the suspects that `call`, a flush or a wait, was in time for.
    #[inline]
    pub fn settle(&mut self, cx: &Context, call: &Call) {
        if self.0.back().is_none_or(|newest| newest.deadline <= call.place.time) {
            return;
        }
        let flushes =
            cx.model.argument(call, Arg::Queue).and_then(Object::queue).map(|queue| queue.id);
        self.0.retain(|suspect| {
            let is_flushed = flushes == Some(suspect.command.queue)
                || cx.model.order().is_flushed(suspect.command);
            !(is_flushed && call.place.time < suspect.deadline)
        });
    }

    pub fn finish(&mut self, cx: &mut Context) {
        self.0.drain(..).for_each(|suspect| cx.report(suspect.cause, || suspect.diagnostic));
    }
}
