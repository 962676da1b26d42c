use rustc_hash::FxHashSet;
use trace_lint_trace::api::Api;
use trace_lint_trace::model::{Wait, WaitKind};
use trace_lint_trace::{Call, Place, StackId};

use super::waste::{self, MIN_SAVING, MIN_SHARE, Wastes};
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "redundant-wait",
    category: Category::Synchronization,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Ordering],
    thresholds: &[MIN_SAVING, MIN_SHARE],
    summary: "A `clFinish` or `clWaitForEvents` covers only commands that the thread has already \
              waited for.",
    why: "The call has nothing to wait for, but still goes through the driver, and some drivers \
          ask the device.",
    fix: "Remove the second wait.",
    silent_when: "Completion was known only from polling, a callback, a blocking write or another \
                  thread's wait; another thread feeds the queue; it happens once; or the program \
                  is a tuner. It is a note if the same call has work to wait for at other times.",
    basis: "Intel's OpenCL optimization guide, Avoid Needless Synchronization; measured on an \
            NVIDIA H200.",
};

#[derive(Default)]
pub struct RedundantWait {
    /// With the earlier wait.
    waits: Wastes<Place>,
    /// The call sites that have had something to wait for.
    needed: FxHashSet<(StackId, Api)>,
}

impl Rule for RedundantWait {
    fn wait(&mut self, cx: &mut Context, call: &Call, wait: &Wait) {
        let Some(earlier) = wait.covered_at else {
            if call.place.stack != StackId::NONE
                && matches!(wait.kind, WaitKind::Finish(_) | WaitKind::Events)
            {
                self.needed.insert((call.place.stack, call.api()));
            }
            return;
        };
        // This thread cannot count on another one's having waited first.
        if earlier.thread != call.place.thread {
            return;
        }
        // In another run, the other thread may have enqueued something by now.
        if let WaitKind::Finish(queue) = wait.kind
            && cx.model.queue(queue).is_none_or(|queue| queue.is_shared)
        {
            return;
        }
        // One wait too many at teardown is good manners.
        let account = self.waits.add(cx, Cause::at(call.place), 2, || earlier).data.account;
        cx.timeline.drop_step(account, cx.timeline.ticket);
    }

    fn finish(&mut self, cx: &mut Context) {
        self.waits.report_unless_tuning(cx, |_, group| {
            let (place, earlier) = (group.cause.place, group.data.data);
            let message = format!("`{}` has nothing left to wait for, {}", place.api.name(), waste::times(group.count));
            let diagnostic = if self.needed.contains(&(place.stack, place.api)) {
                let help = "skip the call when nothing has been enqueued since the last wait; at other times it is needed";
                Diagnostic::new(message, help).severity(Severity::Note)
            } else {
                Diagnostic::new(message, "remove this wait, as long as the earlier one always comes first")
            };
            Some(diagnostic.related(earlier, "this call has already waited for the same commands"))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const ROUNDS: &str = "repeat 20
        EnqueueNDRangeKernel event=E$i
        WaitForEvents wait_list=E$i
        Finish took=100000 !
        end";

    #[test]
    fn the_calls_own_time_is_saved() {
        assert_eq!(saves(&META, ROUNDS, 2_000_000).count, 20);
    }

    #[test]
    fn a_blocking_read_and_a_later_event_cover_it_too() {
        fires(
            &META,
            &ROUNDS.replace("WaitForEvents wait_list=E$i", "EnqueueReadBuffer blocking=1"),
        );
        fires(
            &META,
            "repeat 20
            EnqueueNDRangeKernel event=E$i
            EnqueueNDRangeKernel event=F$i
            WaitForEvents wait_list=F$i
            WaitForEvents wait_list=E$i took=100000 !
            end",
        );
    }

    #[test]
    fn other_ways_of_knowing_do_not_replace_a_wait() {
        for earlier in [
            "GetEventInfo event=E$i param_name=CL_EVENT_COMMAND_EXECUTION_STATUS param_value=CL_COMPLETE",
            "SetEventCallback event=E$i\nenter SetEventCallback E$i\nexit",
            "EnqueueWriteBuffer blocking=1",
            "WaitForEvents wait_list=E$i thread=2",
            "Finish queue=Q2",
        ] {
            silent(&META, &ROUNDS.replace("WaitForEvents wait_list=E$i", earlier));
        }
    }

    #[test]
    fn another_thread_may_feed_the_queue() {
        silent(&META, &format!("EnqueueNDRangeKernel thread=2\n{ROUNDS}"));
    }

    #[test]
    fn one_at_teardown_is_harmless() {
        silent(&META, &ROUNDS.replace("repeat 20", "repeat 1").replace("100000", "5000000"));
    }

    #[test]
    fn a_cost_below_the_floor_is_not_worth_a_finding() {
        silent(&META, &ROUNDS.replace("100000", "1000"));
    }

    #[test]
    fn a_call_that_is_needed_at_times_must_stay() {
        let script = format!(
            "EnqueueNDRangeKernel\nFinish stack=77\n{}",
            ROUNDS.replace(" !", " stack=77 !")
        );
        assert_eq!(fires(&META, &script).severity, Severity::Note);
    }
}
