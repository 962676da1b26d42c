use rustc_hash::FxHashMap;
use trace_lint_trace::api::{Arg, ObjectKind};
use trace_lint_trace::model::{Command, CommandId, Object, Wait};
use trace_lint_trace::{Call, Place};

use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "abandoned-user-event",
    category: Category::Lifetime,
    severity: Severity::Error,
    needs: &[Need::UserEvents],
    summary: "A user event that something waits for is released, or the program ends in a wait on \
              it, without a status.",
    why: "The commands behind it never run, and any wait for them hangs.",
    fix: "Call `clSetUserEventStatus` on every path. A negative status cancels the commands.",
    silent_when: "Nothing waits for it, or an error status was set. If another thread could still \
                  have set it when the program was ended, the finding is a warning.",
    basis: "OpenCL specification, `clReleaseEvent` and `clSetUserEventStatus`.",
    example: Some(Example {
        before: "
            cl_event user = clCreateUserEvent(context, NULL);
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 1, &user, NULL);
            clFinish(queue);",
        after: "
            cl_event user = clCreateUserEvent(context, NULL);
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 1, &user, NULL);
            clSetUserEventStatus(user, CL_COMPLETE);
            clFinish(queue);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct AbandonedUserEvent {
    /// For each live user event, the first command that waits for it.
    waiters: FxHashMap<CommandId, Place>,
    /// The waits that never returned, and the user events that they needed.
    hung: Vec<(Place, CommandId)>,
}

fn user_event(object: &Object) -> Option<CommandId> {
    object.event()?.user_event()
}

impl Rule for AbandonedUserEvent {
    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        if command.is_held {
            let handles = call.list(Arg::WaitList).unwrap_or_default().iter();
            let events = handles.filter_map(|&handle| cx.model.find(ObjectKind::Event, handle));
            for id in events.filter_map(user_event) {
                self.waiters.entry(id).or_insert(command.place);
            }
        }
    }

    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Event
    }

    fn released(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let Some(id) = user_event(object) else { return };
        let Some(waiter) = self.waiters.remove(&id) else { return };
        if cx.model.is_counted(object) && !cx.model.order().is_set(id) {
            cx.report(Cause::at(call.place), || {
                let message =
                    "a user event is released without a status, while a command waits for it";
                Diagnostic::new(message, call.api().vocabulary().set_user_event)
                    .created(object)
                    .related(waiter, "this command can never run")
            });
        }
    }

    fn wait(&mut self, _: &mut Context, call: &Call, wait: &Wait) {
        self.hung.extend(wait.user_events.iter().map(|&id| (call.place, id)));
    }

    fn finish(&mut self, cx: &mut Context) {
        let (model, is_only_thread) =
            (cx.model, cx.outcome.is_some_and(|outcome| outcome.threads == 1));
        for &(wait, id) in self.hung.iter().filter(|(_, id)| !model.order().is_set(*id)) {
            // One that was released has been reported there.
            let Some(object) = model.live_objects().find(|object| user_event(object) == Some(id))
            else {
                continue;
            };
            cx.report(Cause::at(wait), || {
                let name = wait.api.name();
                let message = format!(
                    "the program ended inside `{name}`, waiting for a user event that has no status"
                );
                let diagnostic = Diagnostic::new(message, wait.api.vocabulary().set_user_event)
                    .created(object)
                    .related(self.waiters.get(&id).copied(), "this command waits for it");
                if is_only_thread {
                    return diagnostic;
                }
                diagnostic
                    .severity(Severity::Warning)
                    .note("another thread might still have set it")
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    /// A launch waits for the user event `U`. Then comes `rest`.
    fn gated(rest: &str) -> String {
        format!("U = CreateUserEvent\nEnqueueTask wait_list=U\n{rest}")
    }

    #[test]
    fn the_last_release_abandons_it() {
        fires(&META, &gated("RetainEvent event=U\nReleaseEvent event=U\nReleaseEvent event=U !"));
    }

    #[test]
    fn a_killed_wait_shows_the_hang() {
        let alone = gated("%cut\nFinish running !");
        assert_eq!(fires(&META, &alone).severity, Severity::Error);
        let with_thread = gated("%cut\nFlush thread=2\nEnqueueReadBuffer blocking=1 running !");
        assert_eq!(fires(&META, &with_thread).severity, Severity::Warning);
    }

    #[test]
    fn no_extension_call_sets_it() {
        fires(&META, &gated("VendorCallEXT\nReleaseEvent event=U !"));
    }

    #[test]
    fn each_guard_is_silent() {
        silent(&META, "U = CreateUserEvent\nReleaseEvent event=U");
        silent(
            &META,
            &gated("SetUserEventStatus event=U execution_status=-1\nReleaseEvent event=U"),
        );
        silent(&META, &gated("%cut\nFinish queue=Q2 running"));
    }
}
