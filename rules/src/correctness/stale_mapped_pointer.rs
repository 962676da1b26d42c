use trace_lint_trace::api::CommandKind;
use trace_lint_trace::device::DeviceKind;
use trace_lint_trace::model::{AddressMap, Command, CommandId, Mapping, Model, Object};
use trace_lint_trace::operation::Placement;
use trace_lint_trace::{Call, Place};

use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "stale-mapped-pointer",
    category: Category::Correctness,
    severity: Severity::Error,
    needs: &[Need::Ordering],
    summary: "A transfer's host pointer lies in a mapping that has been unmapped.",
    why: "After the unmap the memory is the driver's again. It may be freed, moved or given to \
          another mapping.",
    fix: "Keep the buffer mapped until the transfer is complete, or map it again and use the new \
          pointer.",
    silent_when: "The memory is the program's own, as under `CL_MEM_USE_HOST_PTR` or SVM; the \
                  range is mapped again; or the buffer was released, so that the address may be \
                  reused. Where the driver may have mapped a temporary copy, the finding is a \
                  warning.",
    basis: "OpenCL specification, Accessing Mapped Regions of a Memory Object.",
    example: Some(Example {
        before: "
            float *mapped = clEnqueueMapBuffer(queue, staging, CL_TRUE, CL_MAP_WRITE, 0, BYTES,
                                               0, NULL, NULL, &status);
            clEnqueueUnmapMemObject(queue, staging, mapped, 0, NULL, NULL);
            clEnqueueWriteBuffer(queue, out, CL_TRUE, 0, BYTES, mapped, 0, NULL, NULL);",
        after: "
            float *mapped = clEnqueueMapBuffer(queue, staging, CL_TRUE, CL_MAP_WRITE, 0, BYTES,
                                               0, NULL, NULL, &status);
            clEnqueueWriteBuffer(queue, out, CL_TRUE, 0, BYTES, mapped, 0, NULL, NULL);
            clEnqueueUnmapMemObject(queue, staging, mapped, 0, NULL, NULL);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct StaleMappedPointer {
    /// The closed mappings whose addresses have not been mapped again, each with its unmap.
    closed: AddressMap<CommandId, (Mapping, Place)>,
    /// When there are this many, those of released buffers are dropped.
    sweep_at: usize,
}

impl StaleMappedPointer {
    fn remember(&mut self, model: &Model, command: &Command, mapping: &Mapping) {
        let replaced = self.closed.overlapping(mapping.host_range());
        let replaced: Vec<_> =
            replaced.map(|(unmap, (old, _))| (unmap, old.host_range())).collect();
        for (unmap, range) in replaced {
            self.closed.remove(range, unmap);
        }
        // Memory that has an address of its own belongs to the program, and stays valid.
        let memory = model.memory(mapping.object);
        let is_the_drivers =
            memory.is_some_and(|memory| memory.address == 0 && memory.size.is_some());
        if command.kind == CommandKind::Unmap && is_the_drivers {
            self.closed.insert(mapping.host_range(), command.id, (*mapping, command.place));
        }
        if self.closed.len() > self.sweep_at {
            self.closed.retain(|(old, _)| model.object(old.object).is_some_and(Object::is_live));
            self.sweep_at = 2 * self.closed.len() + 64;
        }
    }
}

impl Rule for StaleMappedPointer {
    fn follows(&self, kind: CommandKind) -> bool {
        kind.is_transfer() || matches!(kind, CommandKind::Map | CommandKind::Unmap)
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let model = cx.model;
        if let Some(mapping) = command.mapping {
            return self.remember(model, command, mapping);
        }
        let Some(address) = command.host.map(|host| host.bytes.span().start) else { return };
        let Some((unmap, &(mapping, unmapped_at))) = self.closed.containing(address).next() else {
            return;
        };
        let Some(object) = model.object(mapping.object).filter(|object| object.is_live()) else {
            return;
        };
        // A second mapping of the same region may still be open.
        if !command.follows(model.order(), unmap) || model.mapped_at(address).next().is_some() {
            return;
        }
        cx.report(Cause::at(command.place), || {
            let api = command.place.api.name();
            let diagnostic = Diagnostic::new(
                format!("`{api}` uses a pointer whose mapping has been unmapped"),
                "move the unmap after this transfer, or map the buffer again and use the new \
                 pointer",
            )
            .related(mapping.mapped_at, "mapped here")
            .related(unmapped_at, "unmapped here")
            .object(object);
            let is_on_cpu = model.device(command.device()).kind == DeviceKind::Cpu;
            let is_mapped_in_place = object.memory().is_some_and(|memory| {
                !memory.is_image()
                    && (is_on_cpu || memory.properties.placement == Placement::Pinned)
            });
            if is_mapped_in_place {
                return diagnostic;
            }
            diagnostic.severity(Severity::Warning).note(
                "if the driver freed the mapping, the program may have allocated the same address \
                 since",
            )
        });
    }

    fn gap(&mut self, _: &mut Context) {
        self.closed = AddressMap::default();
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    /// A buffer with these flags is mapped and unmapped. After `between`, its old pointer is used.
    fn unmapped(flags: &str, between: &str) -> String {
        format!(
            "M = CreateBuffer flags={flags} host_ptr=X
            X = EnqueueMapBuffer memory=M blocking=1
            EnqueueUnmapMemObject memory=M mapped_ptr=X
            {between}
            EnqueueWriteBuffer host_ptr=X+64 size=64 !"
        )
    }

    #[test]
    fn only_memory_that_stays_the_buffers_proves_it() {
        assert_eq!(fires(&META, &unmapped("CL_MEM_ALLOC_HOST_PTR", "")).severity, Severity::Error);
        assert_eq!(fires(&META, &unmapped("0", "")).severity, Severity::Warning);
    }

    #[test]
    fn the_first_of_hundreds_of_mappings_is_remembered() {
        let others = "repeat 300
                Y$i = EnqueueMapBuffer memory=B
                EnqueueUnmapMemObject memory=B mapped_ptr=Y$i
            end";
        fires(&META, &unmapped("0", others));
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
            "X = EnqueueMapBuffer
            X = EnqueueMapBuffer
            EnqueueUnmapMemObject mapped_ptr=X
            EnqueueWriteBuffer memory=B host_ptr=X",
        );
    }
}
