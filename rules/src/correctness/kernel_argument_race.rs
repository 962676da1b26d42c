use rustc_hash::FxHashMap;
use trace_lint_trace::api::{Api, Arg, Effect, ObjectKind};
use trace_lint_trace::model::{Object, ObjectId};
use trace_lint_trace::{Call, Place};

use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "kernel-argument-race",
    category: Category::Correctness,
    severity: Severity::Error,
    needs: &[Need::HostTimes],
    summary: "Two threads set the arguments of one kernel or clone it at the same time, or one \
              sets them while another launches it.",
    why: "Setting arguments and cloning are the only parts of OpenCL that are not thread-safe. A \
          launch can get the other thread's buffers.",
    fix: "Give each thread its own kernel object, or hold a lock from the first `clSetKernelArg` \
          to the return of the launch.",
    silent_when: "The calls merely alternate, since a lock is invisible in a trace; the threads \
                  use clones; or the overlap is within the clock's resolution.",
    basis: "OpenCL specification, appendix A, Multiple Host Threads.",
    example: Some(Example {
        before: "
            // Both threads call clSetKernelArg.
            cl_kernel second = kernel;
            pthread_create(&thread, NULL, second_thread, second);",
        after: "
            // Both threads call clSetKernelArg.
            cl_kernel second = clCloneKernel(kernel, NULL);
            pthread_create(&thread, NULL, second_thread, second);",
    }),
    ..Meta::DEFAULT
};

#[derive(Clone, Copy, PartialEq)]
enum Use {
    Set,
    Clone,
    Launch,
}

impl Use {
    fn of(api: Api) -> Option<Self> {
        match api.effect() {
            Effect::SetArgument => Some(Self::Set),
            Effect::Create(ObjectKind::Kernel) if api.has(Arg::Kernel) => Some(Self::Clone),
            effect => effect.launches().then_some(Self::Launch),
        }
    }

    fn conflicts_with(self, other: Self) -> bool {
        self == Self::Set || other == Self::Set || (self, other) == (Self::Clone, Self::Clone)
    }
}

/// A use, with where its call began and the time at which it ended.
type TimedUse = (Use, Place, u64);

#[derive(Default)]
pub struct KernelArgumentRace {
    /// For each kernel, its latest use of each kind. Calls come in the order in which they end, so
    /// a call that overlaps none of these overlaps no earlier one either.
    latest: FxHashMap<ObjectId, [Option<TimedUse>; 3]>,
}

impl Rule for KernelArgumentRace {
    fn watches(&self, api: Api) -> bool {
        Use::of(api).is_some()
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        let (model, place) = (cx.model, call.place);
        if !model.info().coverage.may_have_threads {
            return cx.unsubscribe();
        }
        if !call.succeeded() {
            return;
        }
        let kernel = model.argument(call, Arg::Kernel).filter(|object| object.is_live());
        let Some((object, own)) = kernel.zip(Use::of(place.api)) else { return };
        let (latest, slack) =
            (self.latest.entry(object.id).or_default(), model.info().clock_resolution());
        let rival = latest.iter().flatten().copied().find(|&(theirs, other, end)| {
            let overlaps = end > place.time.saturating_add(slack)
                && call.end > other.time.saturating_add(slack);
            other.thread != place.thread && overlaps && own.conflicts_with(theirs)
        });
        latest[own as usize] = Some((own, place, call.end));
        let Some((theirs, other, _)) = rival else { return };
        // Whichever of the two ends first, the finding is at the call that sets.
        let (culprit, rival) =
            if own != Use::Set && theirs == Use::Set { (other, place) } else { (place, other) };
        let name = object.kernel().and_then(|kernel| kernel.name);
        cx.report(Cause::at(culprit).kernel(name), || {
            let kernel =
                name.map_or("a kernel".to_owned(), |name| format!("kernel `{}`", model.name(name)));
            let (what, help) = if own == Use::Clone && theirs == Use::Clone {
                let help =
                    "make the clones on one thread, or hold a lock around the call".to_owned();
                (format!("{kernel} is cloned"), help)
            } else {
                let source = place.api.vocabulary().new_kernel;
                let help = format!("give each thread its own kernel object, from {source}");
                (format!("an argument of {kernel} is set"), help)
            };
            let api = rival.api.name();
            Diagnostic::new(
                format!("{what} while another thread is in `{api}` on the same object"),
                help,
            )
            .related(rival, "the other thread's call")
            .created(object)
        });
    }

    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Kernel
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        self.latest.remove(&object.id);
    }

    fn gap(&mut self, _: &mut Context) {
        self.latest = FxHashMap::default();
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    #[test]
    fn overlapping_calls_fire() {
        fires(&META, "SetKernelArg value=A\nSetKernelArg value=B thread=2 at=500 !");
        fires(&META, "SetKernelArg value=A !\nEnqueueTask thread=2 at=500");
    }

    #[test]
    fn cloning_is_not_thread_safe() {
        let finding = fires(&META, "K2 = CloneKernel\nK3 = CloneKernel thread=2 at=500 !");
        assert!(
            finding.diagnostic.message.starts_with("kernel `k` is cloned while another thread")
        );
        fires(&META, "SetKernelArg value=A !\nK2 = CloneKernel thread=2 at=500");
        silent(&META, "K2 = CloneKernel\nK3 = CloneKernel thread=2");
    }

    #[test]
    fn each_guard_is_silent() {
        for script in [
            "repeat 3
                SetKernelArg value=A
                SetKernelArg value=B thread=2
            end",
            "K2 = CloneKernel
            SetKernelArg value=A
            SetKernelArg kernel=K2 value=B thread=2 at=500",
            "%legacy
            SetKernelArg value=A
            SetKernelArg value=B thread=2 at=700",
            "EnqueueTask
            EnqueueTask thread=2 at=500",
        ] {
            silent(&META, script);
        }
    }
}
