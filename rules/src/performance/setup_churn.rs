use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use trace_lint_trace::api::{Arg, ObjectKind};
use trace_lint_trace::model::{Command, Name, Object, ObjectId};
use trace_lint_trace::{Call, Place};

use super::churn::{Spares, Unused, claim_call};
use super::waste::{Cheap, MIN_SAVING, MIN_SHARE, Wastes};
use crate::{Category, Cause, Context, Diagnostic, Meta, Rule, Severity, Threshold, words};

const CYCLES: Threshold = Threshold {
    name: "cycles",
    default: 10,
    meaning: "How many cycles of creation and release it takes",
};

pub static META: Meta = Meta {
    id: "setup-churn",
    category: Category::Kernels,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[],
    thresholds: &[CYCLES, MIN_SAVING, MIN_SHARE],
    summary: "The same kernel, queue or context is created and released again and again.",
    why: "A context or a queue can take milliseconds to set up, and the first command on a new \
          one takes longer too.",
    fix: "Create it once and keep it. A kernel keeps its arguments, so each thread needs its own; \
          releasing a queue flushes it, so call `clFlush` instead.",
    silent_when: "Each thread has its own, or the device, the program or the properties differ.",
    basis: "Qualcomm's Adreno OpenCL guide, section 5.7.1; measured on NVIDIA.",
};

#[derive(Default)]
pub struct SetupChurn {
    /// With the kind and the previous release.
    creations: Wastes<(ObjectKind, Place)>,
    /// Of live objects, a hash of what they were made from.
    recipes: FxHashMap<ObjectId, u64>,
    /// With a queue's context.
    spares: Spares<u64, Option<ObjectId>>,
    unused: Unused,
}

fn recipe(call: &Call, object: &Object) -> Option<(u64, Option<Name>)> {
    let thread = call.place.thread;
    let hash = match (object.kernel(), object.queue()) {
        (Some(kernel), _) => return Some((FxBuildHasher.hash_one((thread, kernel.program?, kernel.name?)), kernel.name)),
        (_, Some(queue)) => FxBuildHasher.hash_one((thread, queue.device, queue.properties, call.list(Arg::Properties))),
        _ => FxBuildHasher.hash_one((thread, &object.context()?.devices, call.number(Arg::DeviceType), call.list(Arg::Properties))),
    };
    Some((hash, None))
}

fn is_setup(object: &Object) -> bool {
    matches!(object.kind, ObjectKind::Kernel | ObjectKind::Queue | ObjectKind::Context)
}

impl Rule for SetupChurn {
    fn created(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let Some((recipe, kernel)) = is_setup(object).then(|| recipe(call, object)).flatten() else { return };
        self.recipes.insert(object.id, recipe);
        let Some(spare) = self.spares.take(&recipe) else { return };
        // A queue cannot serve a context that lives beside its own.
        let context = object.queue().and_then(|queue| queue.context);
        if spare.data != context && spare.data.and_then(|old| cx.model.object(old)).is_some_and(Object::is_live) {
            return;
        }
        let (cause, cycles) = (Cause::at(call.place).kernel(kernel), cx.threshold(&CYCLES).saturating_sub(1));
        let account = self.creations.add(cx, cause, cycles, || (object.kind, spare.released)).data.account;
        claim_call(cx, account, spare.ticket);
        claim_call(cx, account, cx.timeline.ticket);
        self.unused.add(object.id, account);
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        self.unused.claim_first_use(cx, command, command.queue_id);
        if let Some(launch) = &command.launch {
            self.unused.claim_first_use(cx, command, launch.kernel_id);
        }
    }

    fn released(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let Some(recipe) = is_setup(object).then(|| self.recipes.remove(&object.id)).flatten() else { return };
        self.unused.remove(object.id);
        self.spares.put(cx, recipe, call.place, object.queue().and_then(|queue| queue.context));
    }

    fn finish(&mut self, cx: &mut Context) {
        // Tests of the API create objects to see whether they can.
        if cx.usage.launches == 0 {
            return;
        }
        self.creations.report(cx, Cheap::Dropped, |cx, group| {
            let (kind, released) = group.data.data;
            let what = match group.cause.kernel {
                Some(name) => format!("kernel `{}`", cx.model.name(name)),
                None => format!("the same {}", kind.noun()),
            };
            let help = match kind {
                ObjectKind::Kernel => "create it once for each thread that launches it, and keep it",
                ObjectKind::Queue => "create it once and keep it; call `clFlush` where its release did that",
                _ => "create it once and keep it, with its queues and programs",
            };
            let message = format!("{what} is created again after its release, {}", words::count(group.count, "time"));
            Some(Diagnostic::new(message, help).related(released, "the previous one was released here"))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::timing::tests::{saves};
    use crate::testing::{fires, silent};

    const QUEUES: &str = "repeat 11
        R$i = CreateCommandQueue took=200000 !
        EnqueueNDRangeKernel queue=R$i
        ReleaseCommandQueue queue=R$i took=100000
        end";
    const KERNELS: &str = "repeat 10
        L$i = CreateKernel name=blur took=200000 !
        EnqueueNDRangeKernel kernel=L$i
        ReleaseKernel kernel=L$i
        end";

    #[test]
    fn all_but_one_creation_and_release_are_saved() {
        assert_eq!(saves(&META, QUEUES, 3_000_000).count, 10);
        assert_eq!(fires(&META, KERNELS).diagnostic.message, "kernel `blur` is created again after its release, 9 times");
        fires(&META, "repeat 10\nD$i = CreateContext took=200000 !\nReleaseContext context=D$i\nend\nEnqueueNDRangeKernel");
    }

    #[test]
    fn each_thread_needs_its_own() {
        silent(&META, &KERNELS.replace("name=blur", "name=blur thread=1$i"));
    }

    #[test]
    fn another_kernel_program_or_property_is_another_object() {
        silent(&META, &KERNELS.replace("blur", "blur$i"));
        silent(&META, &KERNELS.replace("L$i = CreateKernel", "P$i = CreateProgramWithSource\nL$i = CreateKernel program=P$i"));
        silent(&META, &QUEUES.replace("took=200000", "took=200000 device=0x1$i"));
    }

    #[test]
    fn a_queue_belongs_to_its_context() {
        silent(&META, &QUEUES.replace("R$i = CreateCommandQueue", "D$i = CreateContext\nR$i = CreateCommandQueue context=D$i"));
    }

    #[test]
    fn a_few_cycles_are_no_pattern() {
        silent(&META, &QUEUES.replace("repeat 11", "repeat 9"));
    }
}
