use rustc_hash::FxHashMap;
use trace_lint_trace::api::{Api, Arg, CommandKind, ObjectKind};
use trace_lint_trace::model::{Command, CommandId, Object, ObjectId, Wait};
use trace_lint_trace::{Call, Place};

use crate::subscriptions::Interest;
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "abandoned-user-event",
    category: Category::Lifetime,
    severity: Severity::Error,
    on_by_default: true,
    needs: &[Need::Calls(&[Api::SetUserEventStatus])],
    thresholds: &[],
    summary: "A user event that something waits for is released, or the program ends in a wait on it, without a status.",
    why: "The commands behind it never run, and any wait for them hangs.",
    fix: "Call `clSetUserEventStatus` on every path. A negative status cancels the commands.",
    silent_when: "Nothing waits for it, or an error status was set. If another thread could still \
                  have set it when the program was ended, the finding is a warning.",
    basis: "OpenCL specification, `clReleaseEvent` and `clSetUserEventStatus`.",
};

const HELP: &str = "call `clSetUserEventStatus` first: with `CL_COMPLETE` to let the commands run, or with a negative status to cancel them";

struct UserEvent {
    object: ObjectId,
    first_waiter: Option<Place>,
}

#[derive(Default)]
pub struct AbandonedUserEvent {
    live: FxHashMap<CommandId, UserEvent>,
    /// The waits that never returned, and the user events that they needed.
    hung: Vec<(Place, CommandId)>,
    interest: Interest,
}

fn command_of(object: &Object) -> Option<CommandId> {
    object.event().filter(|event| event.is_user_event())?.command
}

impl Rule for AbandonedUserEvent {
    fn watches(&self, api: Api) -> bool {
        api == Api::CreateUserEvent
    }

    fn call(&mut self, cx: &mut Context, _: &Call) {
        self.interest.rouse(cx);
    }

    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Event && self.interest.is_roused()
    }

    fn created(&mut self, _: &mut Context, _: &Call, object: &Object) {
        if let Some(id) = command_of(object) {
            self.live.insert(id, UserEvent { object: object.id, first_waiter: None });
        }
    }

    fn follows(&self, _: CommandKind) -> bool {
        self.interest.is_roused()
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        if command.gate.is_none() {
            return;
        }
        for &handle in call.list(Arg::WaitList).unwrap_or_default() {
            if let Some(event) = cx
                .model
                .find(ObjectKind::Event, handle)
                .and_then(command_of)
                .and_then(|id| self.live.get_mut(&id))
            {
                event.first_waiter.get_or_insert(command.place);
            }
        }
    }

    fn released(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let Some(id) = command_of(object) else { return };
        let Some(waiter) = self.live.remove(&id).and_then(|event| event.first_waiter) else {
            return;
        };
        if cx.model.is_counted(object) && !cx.model.order().is_complete(id) {
            cx.report(Cause::at(call.place), || {
                Diagnostic::new(
                    "a user event is released without a status, while a command waits for it",
                    HELP,
                )
                .created(object)
                .related(waiter, "this command can never run")
            });
        }
    }

    fn wait(&mut self, cx: &mut Context, call: &Call, wait: &Wait) {
        if !call.returned {
            self.hung.extend(
                cx.model.order().unset_user_event(wait.commands).map(|id| (call.place, id)),
            );
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        let is_only_thread = cx.outcome.is_some_and(|outcome| outcome.threads == 1);
        for &(wait, id) in &self.hung {
            // One that was released has been reported there.
            let Some(event) = self.live.get(&id).filter(|_| !cx.model.order().is_complete(id))
            else {
                continue;
            };
            let Some(object) = cx.model.object(event.object) else { continue };
            cx.report(Cause::at(wait), || {
                let message = format!(
                    "the program ended inside `{}`, waiting for a user event that has no status",
                    wait.api.name()
                );
                let diagnostic = Diagnostic::new(message, HELP).created(object);
                let diagnostic = event
                    .first_waiter
                    .into_iter()
                    .fold(diagnostic, |d, waiter| d.related(waiter, "this command waits for it"));
                if is_only_thread {
                    diagnostic
                } else {
                    diagnostic
                        .severity(Severity::Warning)
                        .note("another thread might still have set it")
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    const GATED: &str = "U = CreateUserEvent\nEnqueueTask wait_list=U";

    #[test]
    fn the_last_release_abandons_it() {
        fires(
            &META,
            &format!("{GATED}\nRetainEvent event=U\nReleaseEvent event=U\nReleaseEvent event=U !"),
        );
    }

    #[test]
    fn a_killed_wait_shows_the_hang() {
        assert_eq!(
            fires(&META, &format!("%cut\n{GATED}\nFinish running !")).severity,
            Severity::Error
        );
        assert_eq!(
            fires(
                &META,
                &format!("%cut\n{GATED}\nFlush thread=2\nEnqueueReadBuffer blocking=1 running !")
            )
            .severity,
            Severity::Warning
        );
    }

    #[test]
    fn each_guard_is_silent() {
        silent(&META, "U = CreateUserEvent\nReleaseEvent event=U");
        silent(
            &META,
            &format!(
                "{GATED}\nSetUserEventStatus event=U execution_status=-1\nReleaseEvent event=U"
            ),
        );
        silent(&META, &format!("%cut\n{GATED}\nFinish queue=Q2 running"));
    }
}
