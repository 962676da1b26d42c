use rustc_hash::FxHashMap;
use trace_lint_trace::api::constants::{CL_EVENT_COMMAND_EXECUTION_STATUS, CL_QUEUED};
use trace_lint_trace::api::{Api, Arg, ObjectKind};
use trace_lint_trace::model::{Object, ObjectId, Wait};
use trace_lint_trace::{Call, Value};

use super::unflushed::{Suspect, Unflushed};
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, Threshold};

const POLLS: Threshold = Threshold {
    name: "polls",
    default: 3,
    meaning: "How many answers of `CL_QUEUED` make a polling loop",
};

pub static META: Meta = Meta {
    id: "poll-without-flush",
    category: Category::Synchronization,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::QueryResults, Need::Ordering, Need::Calls(&[Api::ReleaseCommandQueue])],
    thresholds: &[POLLS],
    summary: "The host polls a command that is still queued, on a queue that it has not flushed.",
    why: "Asking for a status does not flush. On a driver that holds commands back, the loop never ends.",
    fix: "Call `clFlush` before polling, or wait with `clWaitForEvents`.",
    silent_when: "Any call, from any thread, has flushed the queue since the enqueue; or the \
                  command waits for a user event.",
    basis: "OpenCL specification, Flush and Finish.",
};

#[derive(Default)]
pub struct PollWithoutFlush {
    polls: FxHashMap<ObjectId, u64>,
    suspects: Unflushed,
}

impl Rule for PollWithoutFlush {
    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Event
    }

    fn watches(&self, api: Api) -> bool {
        matches!(api, Api::GetEventInfo | Api::Flush | Api::ReleaseCommandQueue)
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        if call.api() != Api::GetEventInfo {
            return self.suspects.settle(cx, call);
        }
        if call.number(Arg::ParamName) != Some(CL_EVENT_COMMAND_EXECUTION_STATUS)
            || call.value(Arg::ParamValue) != Value::Number(CL_QUEUED)
        {
            return;
        }
        let order = cx.model.order();
        let Some(object) = cx.model.argument(call, Arg::Event).filter(|object| object.is_live())
        else {
            return;
        };
        let Some(event) = object.event().filter(|event| !event.is_user_event()) else { return };
        let Some(command) = event.command.filter(|&command| !order.is_flushed(command)) else {
            return;
        };
        // Then it would stay queued after a flush too.
        if event.after().is_some_and(|after| order.unset_user_event(after).is_some()) {
            return;
        }
        let polls = self.polls.entry(object.id).or_default();
        let before = std::mem::replace(polls, *polls + u64::from(call.repeats));
        if (before + 1..=*polls).contains(&cx.threshold(&POLLS)) {
            let diagnostic = Diagnostic::new(
                "a command is polled while its queue has not been flushed",
                "call `clFlush` on the queue before polling",
            )
            .related(object.created, "nothing flushes the queue after this command");
            self.suspects.hold(
                cx,
                Suspect { command, deadline: call.end, cause: Cause::at(call.place), diagnostic },
            );
        }
    }

    fn wait(&mut self, cx: &mut Context, call: &Call, _: &Wait) {
        self.suspects.settle(cx, call);
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        if !self.polls.is_empty() {
            self.polls.remove(&object.id);
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        self.suspects.finish(cx);
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    const POLL: &str =
        "GetEventInfo event=E param_name=CL_EVENT_COMMAND_EXECUTION_STATUS param_value=CL_QUEUED";

    #[test]
    fn three_polls_fire_once_collapsed_or_not() {
        assert_eq!(fires(&META, &format!("EnqueueTask event=E\nrepeat 9\n{POLL} !\nend")).count, 1);
        fires(&META, &format!("%legacy\nEnqueueTask event=E\n{POLL} repeats=500 !"));
        silent(&META, &format!("EnqueueTask event=E\n{POLL} repeats=2"));
    }

    #[test]
    fn each_guard_is_silent() {
        silent(&META, &format!("EnqueueTask event=E\nFlush\n{POLL} repeats=9"));
        silent(
            &META,
            &format!("EnqueueTask event=E\nFinish thread=2 took=90000\n{POLL} repeats=9 at=500"),
        );
        silent(
            &META,
            &format!("U = CreateUserEvent\nEnqueueTask event=E wait_list=U\n{POLL} repeats=9"),
        );
    }
}
