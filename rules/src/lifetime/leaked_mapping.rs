use trace_lint_trace::Call;
use trace_lint_trace::api::{Api, ObjectKind};
use trace_lint_trace::model::Object;

use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "leaked-mapping",
    category: Category::Lifetime,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Calls(&[Api::EnqueueUnmapMemObject])],
    thresholds: &[],
    summary: "A memory object loses its last reference while it is still mapped.",
    why: "The mapping can never be closed. Some drivers then keep the object and its host copy for \
          good, and others free the memory under the mapped pointer.",
    fix: "Enqueue the unmap before the release. There is no need to wait for it.",
    silent_when: "An unmap is enqueued, even if it is unfinished; the flags forbid the map; or the mapping is long-lived, as \
                  that of a staging buffer is, but closed in the end.",
    basis: "OpenCL specification, Unmapping Mapped Memory Objects.",
};

#[derive(Default)]
pub struct LeakedMapping;

impl Rule for LeakedMapping {
    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Memory
    }

    fn released(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let model = cx.model;
        let Some(memory) = object.memory().filter(|_| model.is_counted(object)) else { return };
        let Some(open) = model
            .mappings(memory.root)
            .find(|mapping| mapping.object == object.id && mapping.unmap.is_none())
        else {
            return;
        };
        // The fault is the map itself, which `map-conflicts-with-flags` reports.
        if memory.forbidding(open.flags).is_some() {
            return;
        }
        cx.report(Cause::at(call.place), || {
            let message =
                format!("{} is released while it is still mapped", words::a(object.noun()));
            Diagnostic::new(
                message,
                "call `clEnqueueUnmapMemObject` before this release, once for each map",
            )
            .related(open.mapped_at, "this mapping is never unmapped")
            .created(object)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    #[test]
    fn each_map_needs_its_unmap() {
        fires(
            &META,
            "X = EnqueueMapBuffer\nX = EnqueueMapBuffer\nEnqueueUnmapMemObject mapped_ptr=X\nReleaseMemObject !",
        );
    }

    #[test]
    fn each_guard_is_silent() {
        silent(
            &META,
            "X = EnqueueMapBuffer\nrepeat 50\nEnqueueWriteBuffer memory=B host_ptr=X\nend\nEnqueueUnmapMemObject mapped_ptr=X\nReleaseMemObject",
        );
        silent(&META, "X = EnqueueMapBuffer\nRetainMemObject\nReleaseMemObject");
        silent(
            &META,
            "A = CreateBuffer flags=CL_MEM_HOST_NO_ACCESS\nX = EnqueueMapBuffer map_flags=CL_MAP_READ\nReleaseMemObject",
        );
        silent(&META, "%filter clEnqueueUnmapMemObject\nX = EnqueueMapBuffer\nReleaseMemObject");
    }
}
