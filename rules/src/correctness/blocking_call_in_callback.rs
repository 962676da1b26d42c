use trace_lint_trace::Call;
use trace_lint_trace::api::{Api, Effect};
use trace_lint_trace::operation::CallbackFor;

use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "blocking-call-in-callback",
    category: Category::Correctness,
    severity: Severity::Error,
    needs: &[Need::Callbacks],
    summary: "An event or destructor callback waits, builds, or creates a context or a queue.",
    why: "The behaviour is undefined. Drivers run callbacks on their own threads, often the one \
          that would complete the awaited command, so the program can hang.",
    fix: "Use the non-blocking form with a callback of its own and `clFlush`, or hand the work to \
          one of the program's threads.",
    silent_when: "The call is non-blocking, or the trace does not show where callbacks begin and \
                  end.",
    basis: "OpenCL specification, `clSetEventCallback` and `clSetMemObjectDestructorCallback`.",
    example: Some(Example {
        before: "
            void CL_CALLBACK on_complete(cl_event event, cl_int status, void *other) {
              clFinish(other);
            }",
        after: "
            void CL_CALLBACK on_complete(cl_event event, cl_int status, void *other) {
              clFlush(other);
            }",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct BlockingCallInCallback;

impl Rule for BlockingCallInCallback {
    fn watches(&self, api: Api) -> bool {
        matches!(
            api.effect(),
            Effect::Wait | Effect::Enqueue(_) | Effect::Create(_) | Effect::Build
        )
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        let Some(callback) = cx.model.callback(call.place) else { return };
        let kind = match callback.reason {
            CallbackFor::Event { .. } => "an event",
            CallbackFor::Destruction(_) => "a destructor",
            CallbackFor::Command | CallbackFor::Other => return,
        };
        // A call that began before the callback is the one that the driver runs it from.
        if !call.can_block() || callback.entered > call.place.time {
            return;
        }
        cx.report(Cause::at(call.place), || {
            let (name, flush) = (call.api().name(), call.api().vocabulary().flush);
            let help = format!(
                "hand this work to one of the program's own threads, or use a non-blocking form \
                 with a callback of its own and {flush}"
            );
            Diagnostic::new(
                format!("`{name}` can block, and is called inside {kind} callback"),
                help,
            )
            .related(callback.registered_at, "the callback was registered here")
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    /// Thread 2 is inside an event's callback during `call`.
    fn during_callback(call: &str) -> String {
        format!(
            "EnqueueTask event=E
            SetEventCallback event=E
            enter SetEventCallback E thread=2
            {call} !
            exit thread=2
            Finish thread=2"
        )
    }

    #[test]
    fn waits_builds_and_creations_fire() {
        fires(&META, &during_callback("Finish thread=2"));
        fires(&META, &during_callback("EnqueueReadBuffer blocking=1 thread=2"));
        fires(&META, &during_callback("BuildProgram thread=2"));
        fires(&META, &during_callback("Q3 = CreateCommandQueue thread=2"));
    }

    #[test]
    fn each_guard_is_silent() {
        silent(&META, &during_callback("EnqueueReadBuffer thread=2"));
        silent(&META, &during_callback("BuildProgram callback=0x1 thread=2"));
        silent(&META, &during_callback("Finish thread=1"));
        silent(&META, &during_callback("%legacy\nFinish thread=2"));
    }
}
