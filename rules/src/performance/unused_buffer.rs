use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::api::ObjectKind;
use trace_lint_trace::model::{Object, ObjectId, Shape};

use super::churn::ends_context;
use super::waste::{Cheap, MIN_SAVING, MIN_SHARE, Wastes};
use crate::timing::Ticket;
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, Threshold, words};

/// A creation that takes less than this, in nanoseconds, is not kept track of.
const SLOW_CREATION: u64 = 20_000;

const SIZE: Threshold = Threshold {
    name: "bytes",
    default: 1 << 20,
    meaning: "The least memory that is worth a finding",
};

pub static META: Meta = Meta {
    id: "unused-buffer",
    category: Category::Transfers,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Ordering, Need::Arguments],
    thresholds: &[SIZE, MIN_SAVING, MIN_SHARE],
    summary: "A buffer goes from creation to release with no command on it.",
    why: "It can take memory for nothing, and time too if it is filled at creation or the driver \
          allocates it at once.",
    fix: "Create the buffer only when it is needed.",
    silent_when: "A part of it is used; it is mapped, pins the source of a transfer or is shared \
                  with another API; such buffers are small in all; no kernel ever runs; or the \
                  program is a tuner. It is a note if it costs little time.",
    basis: "It follows from the commands; measured on an NVIDIA H200.",
};

#[derive(Default)]
pub struct UnusedBuffer {
    buffers: Wastes<&'static str>,
    /// Of live buffers.
    slow_creations: FxHashMap<ObjectId, Ticket>,
}

impl Rule for UnusedBuffer {
    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Memory
    }

    fn created(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        if object.memory().is_some() && call.duration() >= SLOW_CREATION {
            self.slow_creations.insert(object.id, cx.timeline.ticket);
        }
    }

    fn released(&mut self, cx: &mut Context, _: &Call, object: &Object) {
        let Some(memory) = object.memory() else { return };
        let creation = self.slow_creations.remove(&object.id);
        // The host uses SVM without commands, as another API does a shared object.
        if !cx.usage.is_unused || !matches!(memory.shape, Shape::Buffer | Shape::Image { .. }) {
            return;
        }
        let waste = &mut self.buffers.add(cx, Cause::at(object.created), 1, || memory.noun()).data;
        waste.bytes = waste.bytes.saturating_add(memory.size.unwrap_or(0));
        let release = (!ends_context(cx, object)).then_some(cx.timeline.ticket);
        for ticket in creation.into_iter().chain(release) {
            cx.timeline.drop_step(waste.account, ticket);
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        // Tests of the API create buffers to see whether they can.
        if cx.usage.launches == 0 || cx.usage.sweeps.is_tuner() {
            return;
        }
        self.buffers.report(cx, Cheap::Noted, |cx, group| {
            let (buffers, bytes) = (words::count(group.count, group.data.data), group.data.bytes);
            (bytes >= cx.threshold(&SIZE)).then(|| {
                Diagnostic::new(
                    format!(
                        "no command uses {buffers} created here, {} in all",
                        words::bytes(bytes)
                    ),
                    "create it only on the paths that use it",
                )
            })
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const UNUSED: &str = "M = CreateBuffer size=2000000 took=3000000 !
        EnqueueNDRangeKernel
        ReleaseMemObject memory=M took=1000000";

    fn with(lines: &str) -> String {
        UNUSED.replace(" !", &format!(" !\n{lines}"))
    }

    #[test]
    fn its_creation_and_release_are_saved() {
        assert_eq!(saves(&META, UNUSED, 4_000_000).severity, Severity::Warning);
    }

    #[test]
    fn the_end_of_its_context_is_not_saved() {
        saves(
            &META,
            &UNUSED.replace("ReleaseMemObject", "ReleaseContext\nReleaseMemObject"),
            3_000_000,
        );
    }

    #[test]
    fn memory_alone_is_a_note() {
        assert_eq!(fires(&META, &UNUSED.replace("took=", "after=")).severity, Severity::Note);
    }

    #[test]
    fn any_use_counts() {
        for lines in [
            "SetKernelArg value=M",
            "S = CreateSubBuffer memory=M region=0,64\nEnqueueFillBuffer memory=S size=64\nReleaseMemObject memory=S",
            "H = EnqueueMapBuffer memory=M",
            "EnqueueNewThingEXT",
        ] {
            silent(&META, &with(lines));
        }
    }

    #[test]
    fn a_buffer_may_be_there_to_pin_memory() {
        silent(
            &META,
            &with("EnqueueWriteBuffer")
                .replace("size=2000000", "size=2000000 flags=CL_MEM_USE_HOST_PTR host_ptr=Host"),
        );
    }

    #[test]
    fn another_api_uses_a_shared_one() {
        silent(&META, &UNUSED.replace("CreateBuffer size=2000000", "CreateFromGLBuffer"));
    }

    #[test]
    fn a_small_one_or_a_test_of_the_api_does_not_matter() {
        silent(&META, &UNUSED.replace("2000000", "4096"));
        silent(&META, &UNUSED.replace("EnqueueNDRangeKernel", ""));
    }
}
