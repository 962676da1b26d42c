use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::api::{Api, Arg, CommandKind, Effect, ObjectKind};
use trace_lint_trace::model::{CommandId, EventSource, Object, ObjectId, PerQueue, Wait};
use trace_lint_trace::operation::{Answer, Operation};

use super::unflushed::{Suspect, Unflushed, flushes};
use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity, Threshold};

const POLLS: Threshold = Threshold {
    name: "polls",
    default: 3,
    meaning: "How many answers of `CL_QUEUED` make a polling loop",
};

pub static META: Meta = Meta {
    id: "poll-without-flush",
    category: Category::Synchronization,
    severity: Severity::Warning,
    needs: &[Need::QueryResults, Need::Ordering, Need::QueueReleases],
    thresholds: &[POLLS],
    summary: "The host polls a command that is still queued, or one fresh marker after another, on \
              a queue that it has not flushed.",
    why: "Asking for a status does not flush. On a driver that holds commands back, the loop never \
          ends.",
    fix: "Call `clFlush` before polling, or wait with `clWaitForEvents`.",
    silent_when: "Any call, from any thread, has flushed the queue since the enqueue; or the \
                  command waits for a user event.",
    basis: "OpenCL specification, Flush and Finish.",
    example: Some(Example {
        before: "
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event);
            for (int poll = 0; poll < 100 && stage != CL_COMPLETE; poll++) {
              clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                             sizeof stage, &stage, NULL);
            }",
        after: "
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event);
            clFlush(queue);
            for (int poll = 0; poll < 100 && stage != CL_COMPLETE; poll++) {
              clGetEventInfo(event, CL_EVENT_COMMAND_EXECUTION_STATUS,
                             sizeof stage, &stage, NULL);
            }",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct PollWithoutFlush {
    polls: FxHashMap<ObjectId, u64>,
    /// Every marker asks whether its queue is done, so the polls of a queue's markers count
    /// together. The count starts with the first marker since a flush.
    marker_polls: PerQueue<Option<(CommandId, u64)>>,
    suspects: Unflushed,
}

impl Rule for PollWithoutFlush {
    fn watches(&self, api: Api) -> bool {
        api.effect() == Effect::Poll || flushes(api)
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        if flushes(call.api()) {
            return self.suspects.settle(cx, call);
        }
        let Operation::Poll { answer: Answer::Queued, .. } = call.operation() else { return };
        let order = cx.model.order();
        let object = cx.model.argument(call, Arg::Event).filter(|object| object.is_live());
        let Some((object, event)) = object.zip(object.and_then(Object::event)) else { return };
        let EventSource::Command(command, ref predecessors) = event.source else { return };
        // Behind a user event, it would stay queued after a flush too.
        if order.is_flushed(command) || order.is_held(predecessors) {
            return;
        }
        let is_marker = matches!(
            object.created.api.effect(),
            Effect::Enqueue(CommandKind::Marker | CommandKind::Barrier)
        );
        let polls = if is_marker {
            let of_queue = self.marker_polls.of(command.queue);
            of_queue.take_if(|(first, _)| order.is_flushed(*first) || order.is_complete(*first));
            &mut of_queue.get_or_insert((command, 0)).1
        } else {
            self.polls.entry(object.id).or_default()
        };
        // Only the poll that reaches the threshold is reported.
        let before = std::mem::replace(polls, *polls + u64::from(call.repeats));
        if (before + 1..=*polls).contains(&cx.threshold(&POLLS)) {
            let help =
                format!("call {} on the queue before polling", call.api().vocabulary().flush);
            let diagnostic =
                Diagnostic::new("a command is polled while its queue has not been flushed", help)
                    .related(object.created, "nothing flushes the queue after this command");
            let cause = Cause::at(call.place);
            self.suspects.hold(cx, Suspect { command, deadline: call.end, cause, diagnostic });
        }
    }

    fn wait(&mut self, cx: &mut Context, call: &Call, _: &Wait) {
        self.suspects.settle(cx, call);
    }

    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Event
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        self.polls.remove(&object.id);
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
    fn the_polls_of_fresh_markers_count_together() {
        let asking = |command, flush| {
            format!(
                "EnqueueTask
                repeat 5
                    {command} event=E
                    {POLL} !
                    ReleaseEvent event=E
                    {flush}
                end"
            )
        };
        fires(&META, &asking("EnqueueMarkerWithWaitList", ""));
        fires(&META, &asking("EnqueueBarrierWithWaitList", ""));
        silent(&META, &asking("EnqueueMarkerWithWaitList", "Flush"));
        silent(&META, &asking("EnqueueTask", ""));
    }

    #[test]
    fn each_guard_is_silent() {
        for before in [
            "EnqueueTask event=E\nFlush",
            "EnqueueTask event=E\nFinish thread=2 took=90000",
            "U = CreateUserEvent\nEnqueueTask event=E wait_list=U",
        ] {
            silent(&META, &format!("{before}\n{POLL} repeats=9 at=5000"));
        }
    }
}
