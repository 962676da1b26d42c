use trace_lint_trace::Call;
use trace_lint_trace::api::{Api, Arg, Effect, ObjectKind};

use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "blocking-call-in-callback",
    category: Category::Correctness,
    severity: Severity::Error,
    on_by_default: true,
    needs: &[Need::Callbacks],
    thresholds: &[],
    summary: "An event or destructor callback waits, builds, or creates a context or a queue.",
    why: "The behaviour is undefined. Drivers run callbacks on their own threads, often the one \
          that would complete the awaited command, so the program can hang.",
    fix: "Use the non-blocking form with a callback of its own and `clFlush`, or hand the work to \
          one of the program's threads.",
    silent_when: "The call is non-blocking, or the trace does not show where callbacks begin and end.",
    basis: "OpenCL specification, `clSetEventCallback` and `clSetMemObjectDestructorCallback`.",
};

#[derive(Default)]
pub struct BlockingCallInCallback;

impl Rule for BlockingCallInCallback {
    fn watches(&self, api: Api) -> bool {
        matches!(api, Api::Finish | Api::WaitForEvents)
            || matches!(api.effect(), Effect::Create(ObjectKind::Context | ObjectKind::Queue))
            || api.has(Arg::Blocking)
            || api.has(Arg::Options)
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        let Some(callback) = cx.model.callback(call.place) else { return };
        let kind = match callback.registered_by {
            Api::SetEventCallback => "an event",
            Api::SetMemObjectDestructorCallback
            | Api::SetContextDestructorCallback
            | Api::SetProgramReleaseCallback => "a destructor",
            _ => return,
        };
        let is_asynchronous = call.number(Arg::Blocking) == Some(0)
            || (call.api().has(Arg::Options) && call.handle(Arg::Callback).is_some());
        if is_asynchronous || callback.entered > call.place.time {
            return;
        }
        cx.report(Cause::at(call.place), || {
            let diagnostic = Diagnostic::new(
                format!("`{}` can block, and is called inside {kind} callback", call.api().name()),
                "hand this work to one of the program's own threads, or use a non-blocking form with a callback of its own and `clFlush`",
            );
            callback.registered_at.into_iter().fold(diagnostic, |diagnostic, place| diagnostic.related(place, "the callback was registered here"))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    fn inside(call: &str) -> String {
        format!(
            "EnqueueTask event=E\nSetEventCallback event=E\nenter SetEventCallback E thread=2\n{call}\nexit thread=2\nFinish thread=2"
        )
    }

    #[test]
    fn waits_builds_and_creations_fire() {
        for call in
            ["Finish", "EnqueueReadBuffer blocking=1", "BuildProgram", "Q3 = CreateCommandQueue"]
        {
            let finding = fires(&META, &inside(&format!("{call} thread=2 !")));
            assert_eq!(finding.diagnostic.related[0].label, "the callback was registered here");
        }
    }

    #[test]
    fn each_guard_is_silent() {
        for call in [
            "EnqueueReadBuffer thread=2",
            "BuildProgram callback=0x1 thread=2",
            "Finish",
            "%legacy\nFinish thread=2",
        ] {
            silent(&META, &inside(call));
        }
    }
}
