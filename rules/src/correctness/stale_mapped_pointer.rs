use std::collections::VecDeque;

use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::api::constants::CL_MEM_ALLOC_HOST_PTR;
use trace_lint_trace::device::DeviceKind;
use trace_lint_trace::model::{Command, Mapping};

use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "stale-mapped-pointer",
    category: Category::Correctness,
    severity: Severity::Error,
    on_by_default: true,
    needs: &[Need::Ordering],
    thresholds: &[],
    summary: "A transfer's host pointer lies in a mapping that has been unmapped.",
    why: "After the unmap the memory is the driver's again. It may be freed, moved or given to \
          another mapping.",
    fix: "Keep the buffer mapped until the transfer is complete, or map it again and use the new pointer.",
    silent_when: "The memory is the program's own, as under `CL_MEM_USE_HOST_PTR` or SVM; the range \
                  is mapped again; or the buffer was released, so that the address may be reused. \
                  Where the driver may have mapped a temporary copy, the finding is a warning.",
    basis: "OpenCL specification, Accessing Mapped Regions of a Memory Object.",
};

const REMEMBERED: usize = 64;

#[derive(Default)]
pub struct StaleMappedPointer {
    /// The latest mappings that were closed, each with its unmap.
    closed: VecDeque<Mapping>,
}

impl Rule for StaleMappedPointer {
    fn follows(&self, kind: CommandKind) -> bool {
        matches!(
            kind,
            CommandKind::Read | CommandKind::Write | CommandKind::Map | CommandKind::Unmap
        )
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let model = cx.model;
        if let Some(mapping) = command.mapping {
            let range = mapping.host_range();
            self.closed
                .retain(|old| old.host_range().end <= range.start || range.end <= old.address);
            let is_the_drivers = model
                .memory(mapping.object)
                .is_some_and(|memory| memory.host_address == 0 && memory.size.is_some());
            if command.kind == CommandKind::Unmap && is_the_drivers {
                self.closed.truncate(REMEMBERED - 1);
                self.closed
                    .push_front(Mapping { unmap: Some((command.id, command.place)), ..*mapping });
            }
            return;
        }
        let Some(address) = command.host.map(|host| host.bytes.span().start) else { return };
        let Some(mapping) =
            self.closed.iter().find(|mapping| mapping.host_range().contains(&address))
        else {
            return;
        };
        let Some((unmap, unmapped_at)) = mapping.unmap else { return };
        let Some(object) = model.object(mapping.object).filter(|object| object.is_live()) else {
            return;
        };
        // A second mapping of the same region may still be open.
        if !command.follows(model.order(), unmap) || model.mapped_at(address).is_some() {
            return;
        }
        cx.report(Cause::at(command.place), || {
            let diagnostic = Diagnostic::new(
                format!("`{}` uses a pointer whose mapping has been unmapped", command.place.api.name()),
                "move the unmap after this transfer, or map the buffer again and use the new pointer",
            );
            let diagnostic = diagnostic.related(mapping.mapped_at, "mapped here").related(unmapped_at, "unmapped here").object(object);
            let is_in_place = model.device(command.device()).kind == DeviceKind::Cpu
                || object.memory().is_some_and(|memory| memory.has(CL_MEM_ALLOC_HOST_PTR));
            if is_in_place && !object.memory().is_some_and(|memory| memory.is_image()) {
                return diagnostic;
            }
            diagnostic.severity(Severity::Warning).note("if the driver freed the mapping, the program may have allocated the same address since")
        });
    }

    fn gap(&mut self, _: &mut Context) {
        self.closed.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    fn unmapped(flags: &str, then: &str) -> String {
        format!("M = CreateBuffer flags={flags} host_ptr=X\nX = EnqueueMapBuffer memory=M blocking=1
            EnqueueUnmapMemObject memory=M mapped_ptr=X\n{then}\nEnqueueWriteBuffer host_ptr=X+64 size=64 !")
    }

    #[test]
    fn only_memory_that_stays_the_buffers_proves_it() {
        assert_eq!(fires(&META, &unmapped("CL_MEM_ALLOC_HOST_PTR", "")).severity, Severity::Error);
        assert_eq!(fires(&META, &unmapped("0", "")).severity, Severity::Warning);
    }

    #[test]
    fn the_programs_own_memory_stays_valid() {
        silent(&META, &unmapped("CL_MEM_USE_HOST_PTR", ""));
    }

    #[test]
    fn the_address_can_come_back() {
        silent(&META, &unmapped("0", "X = EnqueueMapBuffer memory=M blocking=1"));
        silent(&META, &unmapped("0", "ReleaseMemObject memory=M"));
    }

    #[test]
    fn a_second_mapping_keeps_it_valid() {
        silent(
            &META,
            "X = EnqueueMapBuffer\nX = EnqueueMapBuffer\nEnqueueUnmapMemObject mapped_ptr=X\nEnqueueWriteBuffer memory=B host_ptr=X",
        );
    }
}
