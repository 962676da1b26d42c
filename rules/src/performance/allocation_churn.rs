use trace_lint_trace::api::constants::{CL_MEM_COPY_HOST_PTR, CL_MEM_USE_HOST_PTR};
use trace_lint_trace::api::{CommandKind, ObjectKind};
use trace_lint_trace::model::{Command, Memory, Object, ObjectId, Shape};
use trace_lint_trace::{Call, Place};

use super::churn::{Spares, Unused, claim_call};
use super::waste::{self, MIN_SAVING, MIN_SHARE, Wastes};
use crate::subscriptions::Interest;
use crate::timing::{Cost, Remedy, Route};
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, Threshold, words};

const CYCLES: Threshold = Threshold {
    name: "cycles",
    default: 10,
    meaning: "How many cycles of creation and release it takes",
};

pub static META: Meta = Meta {
    id: "allocation-churn",
    category: Category::Transfers,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Ordering, Need::Arguments],
    thresholds: &[CYCLES, MIN_SAVING, MIN_SHARE],
    summary: "Buffers of one size are created and released again and again between launches.",
    why: "Each cycle allocates and frees device memory, and the first command on a new buffer \
          pays for setting it up.",
    fix: "Create the buffer once and keep it. Where it was filled at creation, write to it \
          instead. On another queue, wait for its previous use first.",
    silent_when: "The lifetimes overlap; the buffers wrap different host memory or are \
                  sub-buffers; keeping them would not fit in the device's memory; no kernel runs \
                  in between; or the program is a tuner.",
    basis: "Qualcomm's Adreno OpenCL guide, section 5.7.1; measured on an NVIDIA H200.",
};

/// What a buffer must have in common with one that could stand in for it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    context: Option<ObjectId>,
    size: u64,
    flags: u64,
    host_address: u64,
    layout: Option<(u8, u32, u32)>,
}

impl Key {
    /// `None` for objects that allocate nothing, or are not ours to keep.
    fn of(memory: &Memory) -> Option<Self> {
        let layout = match memory.shape {
            Shape::Image { element, row_pitch, rows } => Some((element, row_pitch, rows)),
            Shape::Buffer | Shape::Svm => None,
            Shape::Pipe | Shape::Unknown => return None,
        };
        let host_address = if memory.has(CL_MEM_USE_HOST_PTR) { memory.host_address } else { 0 };
        let (context, size, flags) = (memory.context, memory.size?, memory.flags);
        memory.parent.is_none().then_some(Self { context, size, flags, host_address, layout })
    }
}

struct Churn {
    key: Key,
    noun: &'static str,
    released: Place,
    device_memory: Option<u64>,
}

#[derive(Default)]
pub struct AllocationChurn {
    creations: Wastes<Churn>,
    /// With the bytes that each adds to `allocated`.
    spares: Spares<Key, u64>,
    unused: Unused,
    /// What would be allocated, now and at most, if the program kept the buffers that it makes again.
    allocated: u64,
    peak: u64,
    interest: Interest,
}

impl Rule for AllocationChurn {
    fn tracks(&self, kind: ObjectKind) -> bool {
        matches!(kind, ObjectKind::Memory | ObjectKind::Svm)
    }

    fn created(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let Some((memory, key)) =
            object.memory().and_then(|memory| Some((memory, Key::of(memory)?)))
        else {
            return;
        };
        let spare = self.spares.take(&key);
        self.allocated =
            self.allocated.saturating_add(key.size - spare.map_or(0, |spare| spare.data));
        self.peak = self.peak.max(self.allocated);
        let Some(spare) = spare else { return };
        let device = key.context.and_then(|context| cx.model.sole_device(context));
        let churn = || Churn {
            key,
            noun: memory.noun(),
            released: spare.released,
            device_memory: device.and_then(|device| device.facts.global_memory),
        };
        let cause = Cause::at(call.place).variant((key.size, key.flags));
        let waste =
            &mut self.creations.add(cx, cause, cx.threshold(&CYCLES).saturating_sub(1), churn).data;
        self.unused.add(object.id, waste.account);
        self.interest.rouse(cx);
        claim_call(cx, waste.account, spare.ticket);
        if !memory.has(CL_MEM_COPY_HOST_PTR) {
            return claim_call(cx, waste.account, cx.timeline.ticket);
        }
        let writing = cx.timeline.driver().transfer(Route::Upload, key.size).unwrap_or(0.0);
        cx.timeline.claim(waste.account, cx.timeline.ticket, Remedy::Reuse, |cost| {
            Some(Cost { call: writing, ..cost })
        });
    }

    fn follows(&self, _: CommandKind) -> bool {
        self.interest.is_roused()
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        if cx.usage.is_first_use {
            command
                .accesses
                .iter()
                .for_each(|access| self.unused.claim_first_use(cx, command, access.root));
        }
    }

    fn released(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let Some(key) = object.memory().and_then(Key::of) else { return };
        self.unused.remove(object.id);
        let mut kept = 0;
        // One that is never used is `unused-buffer`'s, and one that no kernel outlives is a test's.
        if !cx.usage.is_unused && cx.usage.has_seen_launch(object.id) && !object.has_dependants() {
            kept = if self.spares.knows(&key) { key.size } else { 0 };
            self.spares.put(cx, key, call.place, kept);
        }
        self.allocated = self.allocated.saturating_sub(key.size - kept);
    }

    fn finish(&mut self, cx: &mut Context) {
        self.creations.report_unless_tuning(cx, |_, group| {
            let Churn { key, noun, released, device_memory } = group.data.data;
            // The program frees the buffer to make room for others.
            if device_memory.is_some_and(|memory| self.peak > memory) {
                return None;
            }
            let refill = match key.flags {
                flags if flags & CL_MEM_COPY_HOST_PTR != 0 => ", and write the new content to it",
                flags if flags & CL_MEM_USE_HOST_PTR != 0 => ", and map it while the host changes its memory",
                _ => "",
            };
            let (size, times) = (words::bytes(key.size), waste::times(group.count));
            let diagnostic = Diagnostic::new(
                format!("{} of {size} is created again after its release, {times}", words::a(noun)),
                format!("create it once and keep it{refill}; each round must be ordered after the previous one's commands"),
            );
            Some(diagnostic.related(released, "the previous one was released here"))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};
    use crate::timing::tests::{PROBED, saves};

    const CYCLES: &str = "repeat 11
        M$i = CreateBuffer size=1000000 took=100000 !
        SetKernelArg value=M$i
        EnqueueNDRangeKernel
        Finish
        ReleaseMemObject memory=M$i took=200000
        end";

    #[test]
    fn all_but_one_creation_and_release_are_saved() {
        assert_eq!(saves(&META, CYCLES, 3_000_000).count, 10);
    }

    #[test]
    fn so_is_the_allocation_that_the_first_launch_does() {
        saves(
            &META,
            &format!("{PROBED}{}", CYCLES.replace("RangeKernel", "RangeKernel took=416000")),
            7_000_000,
        );
    }

    #[test]
    fn the_content_must_still_be_written() {
        let filled =
            CYCLES.replace("took=100000", "took=300000 flags=CL_MEM_COPY_HOST_PTR host_ptr=Host");
        saves(&META, &format!("%fact pageable_write_bandwidth 10000000000\n{filled}"), 4_000_000);
    }

    #[test]
    fn overlapping_lifetimes_need_a_buffer_each() {
        let at_end = "end\nrepeat 11\nReleaseMemObject";
        silent(&META, &CYCLES.replace("ReleaseMemObject", at_end));
    }

    #[test]
    fn other_sizes_or_host_memory_need_another_buffer() {
        silent(&META, &CYCLES.replace("size=1000000", "size=100000$i"));
        silent(&META, &CYCLES.replace("took=100000", "flags=CL_MEM_USE_HOST_PTR host_ptr=H$i"));
        fires(&META, &CYCLES.replace("took=100000", "flags=CL_MEM_USE_HOST_PTR host_ptr=H"));
    }

    #[test]
    fn a_sub_buffer_allocates_nothing() {
        silent(&META, &CYCLES.replace("CreateBuffer size=1000000", "CreateSubBuffer region=0,64"));
    }

    #[test]
    fn the_memory_is_needed_for_something_else() {
        let script = CYCLES
            .replace("end", "N$i = CreateBuffer size=90000$i\nReleaseMemObject memory=N$i\nend");
        fires(&META, &script);
        silent(&META, &format!("%fact global_memory 1500000\n{script}"));
    }

    #[test]
    fn without_launches_it_is_a_test() {
        silent(&META, &CYCLES.replace("EnqueueNDRangeKernel", "EnqueueFillBuffer memory=M$i"));
    }
}
