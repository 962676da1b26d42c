use trace_lint_trace::Call;
use trace_lint_trace::api::Effect;
use trace_lint_trace::family::Family;
use trace_lint_trace::model::Object;

use super::{counts_references, with_life_of};
use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "use-after-release",
    category: Category::Lifetime,
    severity: Severity::Error,
    api_families: Family::WITH_COMMANDS,
    needs: &[Need::Handles],
    supersedes: &["failed-call"],
    summary: "A handle is used after the program released its last reference.",
    why: "The handle points to freed memory. The call may fail, crash, or act on another object \
          that has the address by now.",
    fix: "Move the release after the last use, or retain the object for the second user.",
    silent_when: "The address was handed out again, or may have been by a call that the trace \
                  lacks; a query returned the handle; or the driver keeps the event for a \
                  callback. If the call succeeded while another object or an unfinished command \
                  kept the object alive, the finding is a note.",
    basis: "OpenCL specification, the `clRelease` functions.",
    example: Some(Example {
        before: "
            clReleaseEvent(event);
            clWaitForEvents(1, &event);",
        after: "
            clWaitForEvents(1, &event);
            clReleaseEvent(event);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct UseAfterRelease;

impl Rule for UseAfterRelease {
    fn stale(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let model = cx.model;
        let is_callbacks_own = object.event().is_some_and(|event| event.has_callback)
            && (model.callback(call.place).is_some() || !model.info().coverage.callbacks);
        if is_callbacks_own || matches!(call.api().effect(), Effect::Release(_)) {
            return;
        }
        let is_kept_alive = call.succeeded() && model.is_kept_alive(object);
        cx.report(Cause::at(call.place).variant((object.noun(), is_kept_alive)), || {
            let (name, noun) = (call.api().name(), words::a(object.noun()));
            let release = if counts_references(object) { "last release" } else { "release" };
            let message = format!("`{name}` uses {noun} after its {release}");
            let diagnostic = Diagnostic::new(message, "move the release after this call");
            let diagnostic = with_life_of(model, diagnostic, object, call);
            if !is_kept_alive {
                return diagnostic;
            }
            diagnostic.only_a_note(
                "it works only because another object or an unfinished command keeps it alive",
            )
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::correctness::FAILED_CALL;
    use crate::testing::{check, fires, silent};
    use crate::{Registry, Severity};

    #[test]
    fn the_bare_failure_is_replaced() {
        let script = "ReleaseMemObject\nCL_INVALID_MEM_OBJECT = EnqueueReadBuffer !";
        assert_eq!(fires(&META, script).severity, Severity::Error);
        silent(FAILED_CALL, script);
    }

    #[test]
    fn wait_lists_arguments_and_crashes_count() {
        fires(
            &META,
            "EnqueueTask event=E\nFinish\nReleaseEvent event=E\nEnqueueTask wait_list=E !",
        );
        fires(&META, "ReleaseMemObject\nSetKernelArg value=A !");
        fires(&META, "%cut\nReleaseKernel\nEnqueueTask running !");
    }

    #[test]
    fn a_release_is_remembered_behind_thousands() {
        fires(
            &META,
            "ReleaseMemObject
            repeat 5000
                M$i = CreateBuffer
                ReleaseMemObject memory=M$i
            end
            EnqueueFillBuffer !",
        );
    }

    #[test]
    fn an_error_keeps_its_own_line_behind_a_thousand_notes() {
        let script = "S = CreateSubBuffer region=0,64
            ReleaseMemObject
            ReleaseMemObject memory=B
            repeat 1500
                EnqueueFillBuffer stack=2000$i !
            end
            EnqueueFillBuffer memory=B !";
        let findings = check(&Registry::default(), &META, script);
        assert_eq!((findings.len(), findings[0].severity), (1501, Severity::Error));
    }

    #[test]
    fn what_is_kept_alive_gives_a_note() {
        for script in [
            "ReleaseProgram\nK2 = CreateKernel !",
            "S = CreateSubBuffer region=0,64\nReleaseMemObject\nEnqueueFillBuffer !",
            "EnqueueTask event=E\nReleaseEvent event=E\nWaitForEvents wait_list=E !",
        ] {
            assert_eq!(fires(&META, script).severity, Severity::Note, "{script}");
        }
    }

    #[test]
    fn the_address_may_be_reissued() {
        for between in [
            "A = CreateBuffer",
            "CreateBufferNV memory=NULL",
            "%legacy\nEnqueueFillBuffer memory=Unseen",
            "%filter clRetainMemObject",
            "damage",
        ] {
            silent(&META, &format!("ReleaseMemObject\n{between}\nEnqueueFillBuffer"));
        }
    }

    #[test]
    fn a_query_or_a_callback_hands_the_object_back() {
        for script in [
            "ReleaseContext
            GetCommandQueueInfo param_name=CL_QUEUE_CONTEXT param_value=C
            M = CreateBuffer",
            "EnqueueTask event=E
            SetEventCallback event=E
            ReleaseEvent event=E
            enter SetEventCallback E
            GetEventProfilingInfo event=E
            exit",
        ] {
            silent(&META, script);
        }
    }

    #[test]
    fn another_thread_may_release_during_a_call() {
        silent(
            &META,
            "EnqueueTask event=E
            WaitForEvents wait_list=E took=9000
            ReleaseEvent event=E thread=2 at=500",
        );
    }
}
