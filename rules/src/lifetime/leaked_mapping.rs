use trace_lint_trace::Call;
use trace_lint_trace::api::ObjectKind;
use trace_lint_trace::model::Object;
use trace_lint_trace::operation::Placement;

use crate::{
    Category, Cause, Context, Diagnostic, Example, Group, Groups, Meta, Need, Rule, Severity, words,
};

pub static META: Meta = Meta {
    id: "leaked-mapping",
    category: Category::Lifetime,
    severity: Severity::Warning,
    needs: &[Need::Unmaps],
    counts_faults: true,
    summary: "A memory object loses its last reference while it is still mapped.",
    why: "The mapping can never be closed. Some drivers then keep the object and its host copy for \
          good, and others free the memory under the mapped pointer.",
    fix: "Enqueue the unmap before the release. There is no need to wait for it.",
    silent_when: "An unmap is enqueued, even if it is unfinished; the flags forbid the map; or the \
                  mapping is long-lived but closed in the end. A `CL_MEM_ALLOC_HOST_PTR` buffer \
                  that is mapped once and for life, as a staging buffer is, gives a note, unless \
                  one caller makes ten or more.",
    basis: "OpenCL specification, Unmapping Mapped Memory Objects.",
    example: Some(Example {
        before: "
            float *mapped = clEnqueueMapBuffer(queue, out, CL_TRUE, CL_MAP_READ, 0, BYTES,
                                               0, NULL, NULL, &status);
            clReleaseMemObject(out);",
        after: "
            float *mapped = clEnqueueMapBuffer(queue, out, CL_TRUE, CL_MAP_READ, 0, BYTES,
                                               0, NULL, NULL, &status);
            clEnqueueUnmapMemObject(queue, out, mapped, 0, NULL, NULL);
            clReleaseMemObject(out);",
    }),
    ..Meta::DEFAULT
};

/// A program that leaves this many staging buffers mapped makes them in a loop.
const MANY: u64 = 10;

struct Leak {
    diagnostic: Diagnostic,
    are_all_staging: bool,
}

#[derive(Default)]
pub struct LeakedMapping {
    leaks: Groups<Leak>,
}

impl Rule for LeakedMapping {
    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Memory
    }

    fn released(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let model = cx.model;
        let Some(memory) = object.memory().filter(|_| model.is_counted(object)) else { return };
        let mut mappings = model.mappings(memory.root, memory.bytes().span(), false);
        let Some(open) = mappings.find(|mapping| mapping.object == object.id) else { return };
        // The fault is the map itself, which `map-conflicts-with-flags` reports.
        if memory.properties.host_access.is_some_and(|allowed| !allowed.allows(open.mode.access)) {
            return;
        }
        let group = self.leaks.add(cx, Cause::at(call.place), || {
            let (noun, unmap) = (words::a(object.noun()), open.mapped_at.api.vocabulary().unmap);
            let diagnostic = Diagnostic::new(
                format!("{noun} is released while it is still mapped"),
                format!("call {unmap} before this release, once for each map"),
            )
            .related(open.mapped_at, "this mapping is never unmapped")
            .created(object);
            Leak { diagnostic, are_all_staging: true }
        });
        group.data.are_all_staging &=
            memory.properties.placement == Placement::Pinned && memory.usage.maps <= 1;
    }

    fn finish(&mut self, cx: &mut Context) {
        for (group, leak) in self.leaks.drain().map(Group::split) {
            let mut diagnostic = leak.diagnostic;
            if leak.are_all_staging && group.callers.iter().all(|caller| caller.count < MANY) {
                diagnostic =
                    diagnostic.only_a_note("it is mapped for life, as a staging buffer is");
            }
            cx.report_group(group, diagnostic);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    #[test]
    fn each_map_needs_its_unmap() {
        let script = "X = EnqueueMapBuffer
            X = EnqueueMapBuffer
            EnqueueUnmapMemObject mapped_ptr=X
            ReleaseMemObject !";
        assert_eq!(fires(&META, script).severity, Severity::Warning);
    }

    #[test]
    fn a_staging_buffer_that_is_mapped_for_life_is_a_note_unless_a_loop_makes_them() {
        let severity = |buffers| {
            let script = format!(
                "repeat {buffers}
                    S = CreateBuffer flags=CL_MEM_ALLOC_HOST_PTR
                    X = EnqueueMapBuffer memory=S map_flags=CL_MAP_WRITE
                    EnqueueWriteBuffer host_ptr=X blocking=1
                    ReleaseMemObject memory=S !
                end"
            );
            fires(&META, &script).severity
        };
        assert_eq!([severity(2), severity(10)], [Severity::Note, Severity::Warning]);
    }

    #[test]
    fn each_guard_is_silent() {
        for script in [
            "X = EnqueueMapBuffer
            EnqueueWriteBuffer memory=B host_ptr=X
            EnqueueUnmapMemObject mapped_ptr=X
            ReleaseMemObject",
            "X = EnqueueMapBuffer
            RetainMemObject
            ReleaseMemObject",
            "A = CreateBuffer flags=CL_MEM_HOST_NO_ACCESS
            X = EnqueueMapBuffer map_flags=CL_MAP_READ
            ReleaseMemObject",
            "%filter clEnqueueUnmapMemObject
            X = EnqueueMapBuffer
            ReleaseMemObject",
        ] {
            silent(&META, script);
        }
    }
}
