//! What only a profiler's file has: calls that hide their stream or event, and objects and
//! commands that have no call.

use super::{commands, creation, stream};
use crate::Call;
use crate::api::{Api, Arg, CommandKind, Effect, ObjectKind};
use crate::operation::{Answer, Enqueue, Operation};

/// `None` for a call that shows all that it acts on.
pub(super) fn lower<'a>(call: &Call<'a>) -> Option<Operation<'a>> {
    let api = call.api();
    let hides = |arg| api.has(arg) && call.number(arg).is_none();
    let bare = |kind| {
        let plain = Enqueue::plain(stream(call), commands::work(kind, call));
        Operation::Enqueue(Enqueue { event: call.details.and_then(|it| it.event), ..plain })
    };
    Some(match (api, api.effect()) {
        (Api::ProfiledContext, _) => Operation::Create(creation(ObjectKind::Context, call)),
        (Api::ProfiledStream, _) => Operation::Create(creation(ObjectKind::Queue, call)),
        (Api::BareKernel, _) => bare(CommandKind::Launch),
        (Api::BareCopy, _) => bare(CommandKind::Copy),
        (Api::BareFill, _) => bare(CommandKind::Fill),
        (Api::BareGraph, _) => bare(CommandKind::Replay),
        // The profile has no command that it can have waited for.
        (_, Effect::Wait) if api.signature().args.iter().copied().all(hides) => {
            Operation::WaitForEvents(Some(&[]))
        }
        (_, Effect::Poll) if hides(Arg::Event) || hides(Arg::Stream) => {
            Operation::Poll { event: 0, answer: Answer::Running }
        }
        (_, Effect::QueryTimes) if hides(Arg::Event) => Operation::Nothing,
        (_, Effect::Enqueue(_)) if hides(Arg::Stream) => Operation::Nothing,
        _ => return None,
    })
}
