use trace_lint_trace::Call;
use trace_lint_trace::api::{Api, Effect};
use trace_lint_trace::family::Family;
use trace_lint_trace::model::Callback;
use trace_lint_trace::operation::CallbackFor;

use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "blocking-call-in-callback",
    category: Category::Correctness,
    severity: Severity::Error,
    api_families: Family::WITH_COMMANDS,
    needs: &[Need::Callbacks],
    supersedes: &["failed-call"],
    summary: "An event or destructor callback waits, builds, or creates a context or a queue; or a \
              CUDA host function makes any CUDA call.",
    why: "The behaviour is undefined. Drivers run callbacks on their own threads, often the one \
          that would complete the awaited command, so the program can hang.",
    fix: "Hand the work to one of the program's threads. In OpenCL, you can also use the \
          non-blocking form with a callback of its own and `clFlush`.",
    silent_when: "An OpenCL call is non-blocking, or the trace does not show where callbacks begin \
                  and end.",
    basis: "OpenCL specification, `clSetEventCallback` and `clSetMemObjectDestructorCallback`; \
            CUDA's runtime API, `cudaLaunchHostFunc`.",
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
        !api.family().allows_calls_from_commands()
            || matches!(
                api.effect(),
                Effect::Wait | Effect::Enqueue(_) | Effect::Create(_) | Effect::Build
            )
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        // A call that began before the callback is the one that the driver runs it from.
        let is_inside = |callback: &&Callback| callback.entered <= call.place.time;
        let Some(callback) = cx.model.callback(call.place).filter(is_inside) else { return };
        let Some(diagnostic) = word(call, callback) else { return };
        let diagnostic = if call.failed() { diagnostic.failed(call) } else { diagnostic };
        cx.report(Cause::at(call.place), || diagnostic);
    }
}

/// `None` if the call is allowed there.
fn word(call: &Call, callback: &Callback) -> Option<Diagnostic> {
    let (name, family) = (call.name(), call.api().family());
    let hand_over = "hand this work to one of the program's own threads";
    let kind = match callback.reason {
        CallbackFor::Event { .. } => "an event",
        CallbackFor::Destruction(_) => "a destructor",
        CallbackFor::Command(of) if of == family && !family.allows_calls_from_commands() => {
            let message = format!(
                "`{name}` is called inside a host function, which must not call {}",
                family.name()
            );
            return Some(Diagnostic::new(message, hand_over));
        }
        CallbackFor::Command(_) | CallbackFor::Other => return None,
    };
    call.can_block().then(|| {
        let flush = call.api().vocabulary().flush;
        Diagnostic::new(
            format!("`{name}` can block, and is called inside {kind} callback"),
            format!(
                "{hand_over}, or use a non-blocking form with a callback of its own and {flush}"
            ),
        )
        .related(callback.registered_at, "the callback was registered here")
    })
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
