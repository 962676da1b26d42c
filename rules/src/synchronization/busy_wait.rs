use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use trace_lint_trace::api::{Api, Arg, Effect};
use trace_lint_trace::family::Family;
use trace_lint_trace::operation::{Answer, Operation};
use trace_lint_trace::{Call, Place};

use crate::{
    Category, Cause, Context, Diagnostic, Example, Groups, Meta, Rule, Severity, Threshold, words,
};

const POLLS: Threshold = Threshold {
    name: "polls",
    default: 1000,
    meaning: "How many polls of one event in a row it takes; in an Intercept Layer log, a tenth",
};

const SPACING: Threshold = Threshold {
    name: "spacing-us",
    default: 20,
    meaning: "Polls further apart than this on average, in microseconds, are not busy",
};

pub static META: Meta = Meta {
    id: "busy-wait",
    category: Category::Synchronization,
    severity: Severity::Note,
    api_families: Family::WITH_COMMANDS,
    thresholds: &[POLLS, SPACING],
    has_timed_trigger: true,
    summary: "A thread polls an event in a tight loop.",
    why: "The loop keeps a processor core busy, and competes with the driver's own threads. It \
          costs processor time rather than wall time, so the finding has no saving.",
    fix: "Wait with `clWaitForEvents` or `cudaEventSynchronize`, or have a callback tell the \
          thread.",
    silent_when: "The thread makes other calls in between, or sleeps or works between polls.",
    basis: "It follows from the calls alone.",
    example: Some(Example {
        before: "
            clFlush(queue);
            for (cl_int status = CL_QUEUED; status > CL_COMPLETE;) {
              clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS,
                             sizeof status, &status, NULL);
            }",
        after: "
            clFlush(queue);
            clWaitForEvents(1, &done);",
    }),
    ..Meta::DEFAULT
};

/// Polls of one event or queue with no other call in between.
struct Streak {
    first: Place,
    subject: Option<u64>,
    polls: u64,
    /// The latest poll's position among its thread's calls, and the time of its end.
    index: u32,
    end: u64,
    /// The recorder's own time during the streak.
    recorder: u64,
}

#[derive(Default)]
pub struct BusyWait {
    /// By thread.
    streaks: IndexMap<u64, Streak, FxBuildHasher>,
    /// Each with its number of polls and their time in nanoseconds.
    loops: Groups<(u64, u64)>,
}

impl BusyWait {
    fn conclude(&mut self, cx: &mut Context, streak: &Streak) {
        // Where tracing makes each poll slower, fewer polls fit into the same wait.
        if streak.polls.saturating_mul(cx.model.info().slowdown_of_polls()) < cx.threshold(&POLLS) {
            return;
        }
        let time = streak.end.saturating_sub(streak.first.time);
        let spacing = time.saturating_sub(streak.recorder) / streak.polls.max(1);
        if cx.model.info().coverage.host_times && spacing / 1000 >= cx.threshold(&SPACING) {
            return;
        }
        let (polls, total) = &mut self.loops.add(cx, Cause::at(streak.first), || (0, 0)).data;
        (*polls, *total) = (polls.saturating_add(streak.polls), total.saturating_add(time));
    }
}

impl Rule for BusyWait {
    fn watches(&self, api: Api) -> bool {
        api.effect() == Effect::Poll
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        let (subject, answer) = match call.operation() {
            Operation::Poll { event, answer } => (Some(event), answer),
            Operation::PollQueue { answer, .. } => (call.handle(Arg::Stream), answer),
            _ => return,
        };
        if answer == Answer::Nothing || !call.succeeded() {
            return;
        }
        let (Place { thread, index, .. }, polls) = (call.place, call.repeats.into());
        let recorder =
            call.details.map_or(0, |details| details.own_before.saturating_add(details.own_after));
        match self.streaks.get_mut(&thread) {
            Some(streak) if streak.subject == subject && streak.index.wrapping_add(1) == index => {
                streak.polls = streak.polls.saturating_add(polls);
                streak.recorder = streak.recorder.saturating_add(recorder);
                (streak.index, streak.end) = (index, call.end);
            }
            _ => {
                let new =
                    Streak { first: call.place, subject, polls, index, end: call.end, recorder };
                if let Some(ended) = self.streaks.insert(thread, new) {
                    self.conclude(cx, &ended);
                }
            }
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        std::mem::take(&mut self.streaks).values().for_each(|streak| self.conclude(cx, streak));
        for group in self.loops.drain() {
            let ((polls, time), words) = (group.data, group.cause.place.api.vocabulary());
            let polled = match group.cause.place.api.has(Arg::Stream) {
                true => words::a(words.queue),
                false => "events".to_owned(),
            };
            let mut message = format!("a loop polls {polled} {}", words::count(polls, "time"));
            if cx.model.info().coverage.host_times {
                message += &format!(", which burns {} of processor time", words::duration(time));
            }
            let (wait, callback) = (words.wait_for_event, words.set_callback);
            let help = format!("wait with {wait}, or have {callback} tell the thread");
            cx.report_group(group, Diagnostic::new(message, help));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    /// `count` rounds of a poll that has these further words, and of `rest`.
    fn polling(count: u32, poll: &str, rest: &str) -> String {
        let status = "param_name=CL_EVENT_COMMAND_EXECUTION_STATUS param_value=CL_RUNNING";
        format!(
            "EnqueueNDRangeKernel event=E
            Flush
            repeat {count}
                GetEventInfo event=E {status} {poll} !
                {rest}
            end"
        )
    }

    #[test]
    fn it_burns_time_but_has_no_saving() {
        assert_eq!(fires(&META, &polling(1000, "", "")).saving, None);
    }

    #[test]
    fn a_collapsed_record_stands_for_all_its_polls() {
        fires(&META, &polling(1, "took=900000 repeats=1000", ""));
    }

    #[test]
    fn a_short_loop_is_fine() {
        silent(&META, &polling(999, "", ""));
    }

    #[test]
    fn a_thread_that_sleeps_or_works_is_not_spinning() {
        silent(&META, &polling(1000, "after=100000", ""));
        silent(&META, &polling(1000, "", "SetKernelArg"));
    }
}
