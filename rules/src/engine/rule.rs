use trace_lint_trace::Call;
use trace_lint_trace::api::{Api, CommandKind, ObjectKind};
use trace_lint_trace::model::{Command, Object, Wait};

use crate::Context;

/// A check. One value serves one trace, and implements only the hooks that it needs; they mean
/// what those of [`trace_lint_trace::model::Observer`] do. It sees only the calls of the API
/// families that its [`crate::Meta`] lists.
///
/// `watches`, `tracks` and `follows` are asked once, so their answers must not change.
#[allow(unused_variables)]
pub trait Rule {
    /// Which calls [`Self::call`] is to see.
    fn watches(&self, api: Api) -> bool {
        false
    }

    /// A watched call, whatever its outcome, before it takes effect.
    fn call(&mut self, cx: &mut Context, call: &Call) {}

    /// A call that returned an error, unless a rule that supersedes this one has reported it.
    fn failed(&mut self, cx: &mut Context, call: &Call) {}

    /// A call with a released handle.
    fn stale(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        cx.unsubscribe();
    }

    /// Which objects [`Self::created`] and [`Self::released`] are to see.
    fn tracks(&self, kind: ObjectKind) -> bool {
        true
    }

    fn created(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        cx.unsubscribe();
    }

    fn released(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        cx.unsubscribe();
    }

    /// Which commands [`Self::command`] is to see.
    fn follows(&self, kind: CommandKind) -> bool {
        true
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        cx.unsubscribe();
    }

    fn wait(&mut self, cx: &mut Context, call: &Call, wait: &Wait) {
        cx.unsubscribe();
    }

    /// Anything may have happened: forget what later findings would rest on.
    fn gap(&mut self, cx: &mut Context) {}

    /// The trace has ended.
    fn finish(&mut self, cx: &mut Context) {}
}
