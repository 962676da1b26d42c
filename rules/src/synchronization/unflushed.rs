//! Holds back findings about a missing flush. Calls arrive in the order in which they end, so
//! another thread's flush that had already begun can still turn up.

use std::collections::VecDeque;

use trace_lint_trace::Call;
use trace_lint_trace::api::{Api, Arg, Effect, ObjectKind};
use trace_lint_trace::model::{CommandId, LIMIT, Object};

use crate::{Cause, Context, Diagnostic};

/// A finding that stands unless a flush turns out to have begun before the deadline.
pub(super) struct Suspect {
    pub command: CommandId,
    /// When the wait or the poll ended.
    pub deadline: u64,
    pub cause: Cause,
    pub diagnostic: Diagnostic,
}

/// In order of their deadlines.
#[derive(Default)]
pub(super) struct Unflushed(VecDeque<Suspect>);

/// Whether the call flushes its queue without waiting.
pub(super) fn flushes(api: Api) -> bool {
    matches!(api.effect(), Effect::Flush | Effect::Release(ObjectKind::Queue))
}

impl Unflushed {
    pub fn hold(&mut self, cx: &mut Context, suspect: Suspect) {
        self.0.push_back(suspect);
        // With one thread, no flush can be under way.
        let limit = if cx.model.info().coverage.may_have_threads { LIMIT } else { 0 };
        for oldest in self.0.drain(..self.0.len().saturating_sub(limit)) {
            cx.report(oldest.cause, || oldest.diagnostic);
        }
    }

    /// Clears the suspects that `call`, a flush or a wait, began in time for.
    pub fn settle(&mut self, cx: &Context, call: &Call) {
        let late =
            self.0.iter().rev().take_while(|suspect| call.place.time < suspect.deadline).count();
        if late == 0 {
            return;
        }
        let own = cx.model.argument(call, Arg::Queue).and_then(Object::queue).map(|queue| queue.id);
        let is_flushed = |id: CommandId| own == Some(id.queue) || cx.model.order().is_flushed(id);
        let in_time = self.0.split_off(self.0.len() - late);
        self.0.extend(in_time.into_iter().filter(|suspect| !is_flushed(suspect.command)));
    }

    pub fn finish(&mut self, cx: &mut Context) {
        self.0.drain(..).for_each(|suspect| cx.report(suspect.cause, || suspect.diagnostic));
    }
}
