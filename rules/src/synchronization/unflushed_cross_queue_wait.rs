use std::collections::VecDeque;

use trace_lint_trace::api::Api;
use trace_lint_trace::model::{Command, CommandId, LIMIT, PerQueue, Wait};
use trace_lint_trace::{Call, Place};

use super::unflushed::{Suspect, Unflushed, flushes};
use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "unflushed-cross-queue-wait",
    category: Category::Synchronization,
    severity: Severity::Warning,
    needs: &[Need::Ordering, Need::QueueReleases],
    summary: "The host waits on one queue for work that depends on an event of another queue, \
              which was never flushed.",
    why: "A driver may hold commands back until their queue is flushed, and a wait flushes only \
          its own queue. On such a driver the program hangs.",
    fix: "Call `clFlush` on the queue that the event belongs to.",
    silent_when: "That queue got a flush, a wait, a blocking command or a release, from any \
                  thread, before the wait ended; or the event is a user event.",
    basis: "OpenCL specification, Flush and Finish.",
    example: Some(Example {
        before: "
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event);
            clEnqueueReadBuffer(other, out, CL_TRUE, 0, BYTES, host, 1, &event, NULL);",
        after: "
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, &event);
            clFlush(queue);
            clEnqueueReadBuffer(other, out, CL_TRUE, 0, BYTES, host, 1, &event, NULL);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct UnflushedCrossQueueWait {
    /// The unflushed commands that have events, oldest first. A finding shows one of them.
    with_events: PerQueue<VecDeque<(CommandId, Place)>>,
    suspects: Unflushed,
}

impl Rule for UnflushedCrossQueueWait {
    fn watches(&self, api: Api) -> bool {
        flushes(api)
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        self.suspects.settle(cx, call);
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        if command.has_event {
            let unflushed = self.with_events.of(command.id.queue);
            let flushed = unflushed.partition_point(|(id, _)| cx.model.order().is_flushed(*id));
            unflushed.drain(..flushed.max(unflushed.len().saturating_sub(LIMIT)));
            unflushed.push_back((command.id, command.place));
        }
    }

    fn wait(&mut self, cx: &mut Context, call: &Call, wait: &Wait) {
        if !wait.kind.blocks() {
            return;
        }
        self.suspects.settle(cx, call);
        let Some(&command) = wait.commands.iter().find(|&&id| !cx.model.order().is_flushed(id))
        else {
            return;
        };
        let (name, flush) = (call.api().name(), call.api().vocabulary().flush);
        let message = format!(
            "`{name}` waits for work that depends on a command of another queue, which was not \
             flushed"
        );
        let unflushed = self.with_events.of(command.queue);
        let position = unflushed.binary_search_by_key(&command, |(id, _)| *id);
        let mut diagnostic = Diagnostic::new(
            message,
            format!("call {flush} on that command's queue after enqueueing it"),
        )
        .related(
            position.ok().map(|at| unflushed[at].1),
            "nothing flushes the queue after this command",
        );
        if !call.returned {
            diagnostic = diagnostic.note("the program ended inside this wait");
        }
        let cause = Cause::at(call.place);
        self.suspects.hold(cx, Suspect { command, deadline: call.end, cause, diagnostic });
    }

    fn finish(&mut self, cx: &mut Context) {
        self.suspects.finish(cx);
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    /// A command on `Q2` waits for one on `Q`. After `between`, the host waits for `Q2`.
    fn chain(between: &str) -> String {
        format!(
            "EnqueueTask event=E
            EnqueueTask queue=Q2 wait_list=E
            {between}
            Finish queue=Q2 took=9000 !"
        )
    }

    #[test]
    fn a_flush_before_the_enqueue_or_after_the_wait_does_not_help() {
        fires(&META, &format!("Flush\n{}\nFlush", chain("")));
    }

    #[test]
    fn a_killed_wait_shows_the_hang() {
        let finding = fires(
            &META,
            "%cut
            EnqueueTask event=E
            EnqueueTask queue=Q2 wait_list=E
            Finish queue=Q2 running !",
        );
        assert_eq!(finding.diagnostic.notes, ["the program ended inside this wait"]);
    }

    #[test]
    fn any_flush_will_do() {
        for flush in [
            "Flush",
            "Flush thread=2",
            "Finish",
            "WaitForEvents wait_list=E",
            "EnqueueWriteBuffer blocking=1",
            "ReleaseCommandQueue",
        ] {
            silent(&META, &chain(flush));
        }
    }

    #[test]
    fn another_threads_wait_flushes_when_it_begins() {
        silent(&META, &format!("{}\nFinish thread=2 at=500 took=90000", chain("")));
    }

    #[test]
    fn user_events_and_unknown_events_have_no_queue() {
        silent(
            &META,
            "U = CreateUserEvent\nEnqueueTask wait_list=U\nSetUserEventStatus event=U\nFinish",
        );
        silent(&META, "EnqueueTask\nEnqueueTask queue=Q2 wait_list=Foreign\nFinish queue=Q2");
    }

    #[test]
    fn an_unknown_event_may_flush_any_queue_whatever_else_is_listed() {
        for (first, second) in [("Q", "Q2"), ("Q2", "Q")] {
            for listed in ["E", "F", "E,F", "F,E"] {
                let script = format!(
                    "EnqueueTask queue={first} event=E
                    EnqueueTask queue={second} event=F
                    WaitForEvents wait_list={listed},Foreign"
                );
                silent(&META, &script);
            }
        }
    }
}
