//! A caching allocator that is made to give its memory back. The line to change is that one, not
//! the many that allocate again.

use trace_lint_trace::framework::{Framework, Purpose};
use trace_lint_trace::model::CallId;
use trace_lint_trace::{Call, Place};

use crate::{Cause, Change, Context, Diagnostic, Groups, Idiom, Proposal, Remedy, words};

/// PyTorch also frees memory unasked: after it has tried out algorithms, or when it runs short.
pub(super) fn is_up_to_program(cx: &Context, release: &Call) -> bool {
    cx.framework_call(release.place).is_none_or(|call| {
        call.framework != Framework::PyTorch || call.purpose == Purpose::EmptyingCache
    })
}

#[derive(Default)]
struct Refills {
    bytes: u64,
    /// How often the line has emptied the pool.
    rounds: u64,
    /// The first allocation after the latest of those.
    round_began: CallId,
}

#[derive(Default)]
pub(super) struct EmptiedPools(Groups<Refills>);

impl EmptiedPools {
    /// The current call allocates what the one at `released` has freed.
    pub fn refill(
        &mut self,
        cx: &mut Context,
        released: Place,
        release: (CallId, Change),
        bytes: u64,
    ) {
        let group = self.0.add(cx, Cause::at(released), Refills::default);
        let refills = &mut group.data;
        refills.bytes = refills.bytes.saturating_add(bytes);
        if release.0 > refills.round_began {
            refills.rounds += 1;
            refills.round_began = cx.model.call();
        }
        cx.change(group.id, release.0, release.1);
        cx.change(group.id, cx.model.call(), Change::Remove);
    }

    pub fn propose(&mut self, cx: &mut Context, least_rounds: u64) {
        for group in self.0.drain().filter(|group| group.data.rounds >= least_rounds) {
            let (rounds, bytes) = (words::times(group.data.rounds), words::bytes(group.data.bytes));
            let message = format!(
                "cached memory is given back and then allocated again, {rounds} and {bytes} in all"
            );
            let diagnostic = Diagnostic::new(message, "").idiom(Idiom::KeepCache);
            cx.propose(group, Proposal::new(Remedy::Reuse, diagnostic));
        }
    }
}
