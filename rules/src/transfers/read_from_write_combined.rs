use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::api::constants::CL_MEM_USE_PERSISTENT_MEM_AMD;
use trace_lint_trace::api::{CommandKind, ObjectKind};
use trace_lint_trace::device::{DeviceKind, Vendor};
use trace_lint_trace::model::{Command, CommandId, Mapping, Model, Object, ObjectId};
use trace_lint_trace::operation::{Permission, Placement};

use crate::{
    BelowFloor, Category, Cause, Change, Context, Cost, Diagnostic, Example, Group, GroupId,
    Groups, Meta, Proposal, Remedy, Rule, Severity,
};

pub static META: Meta = Meta {
    id: "read-from-write-combined",
    category: Category::Transfers,
    severity: Severity::Warning,
    summary: "The host maps write-combined memory for reading.",
    why: "AMD's driver keeps a `CL_MEM_USE_PERSISTENT_MEM_AMD` buffer in device memory that the \
          host sees uncached, and a read-only `CL_MEM_ALLOC_HOST_PTR` buffer in uncached host \
          memory. Writes to it are fast, but every read stalls the processor.",
    fix: "Read the buffer with `clEnqueueReadBuffer`, or copy it to a `CL_MEM_ALLOC_HOST_PTR` \
          buffer that is not `CL_MEM_READ_ONLY` and map that.",
    silent_when: "The map is for writing only or failed, the device is a CPU, or the driver is not \
                  AMD's. The saving is at most the host's time until the unmap.",
    basis: "AMD's OpenCL optimization guide, section 1.4.2.2; not measured.",
    example: Some(Example {
        before: "
            cl_mem_flags flags = CL_MEM_COPY_HOST_PTR | CL_MEM_ALLOC_HOST_PTR;
            flags |= CL_MEM_READ_ONLY;
            cl_mem data = clCreateBuffer(context, flags, bytes, host, NULL);
            cl_uint *view = clEnqueueMapBuffer(queue, data, CL_TRUE, CL_MAP_READ, 0, bytes,
                                               0, NULL, NULL, NULL);",
        after: "
            cl_mem_flags flags = CL_MEM_COPY_HOST_PTR | CL_MEM_ALLOC_HOST_PTR;
            cl_mem data = clCreateBuffer(context, flags, bytes, host, NULL);
            cl_uint *view = clEnqueueMapBuffer(queue, data, CL_TRUE, CL_MAP_READ, 0, bytes,
                                               0, NULL, NULL, NULL);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct ReadFromWriteCombined {
    maps: Groups<Diagnostic>,
    /// The group of each open mapping, by its object and then by its map.
    open: FxHashMap<ObjectId, FxHashMap<CommandId, GroupId>>,
}

/// The flags that make the host see the mapping uncached.
fn uncached_by(model: &Model, command: &Command, mapping: &Mapping) -> Option<&'static str> {
    let (own, root) =
        (model.memory(mapping.object)?.properties, model.memory(mapping.root)?.properties);
    let device = model.device(command.device());
    let is_pinned_input =
        own.placement == Placement::Pinned && own.kernel_access == Some(Permission::READ);
    match device.vendor {
        // A CPU's buffers are ordinary memory whatever their flags.
        _ if device.kind == DeviceKind::Cpu => None,
        Vendor::Amd | Vendor::Unknown if root.flags & CL_MEM_USE_PERSISTENT_MEM_AMD != 0 => {
            Some("`CL_MEM_USE_PERSISTENT_MEM_AMD`")
        }
        Vendor::Amd if device.is_gpu && is_pinned_input => {
            Some("`CL_MEM_ALLOC_HOST_PTR | CL_MEM_READ_ONLY`")
        }
        _ => None,
    }
}

impl Rule for ReadFromWriteCombined {
    fn follows(&self, kind: CommandKind) -> bool {
        matches!(kind, CommandKind::Map | CommandKind::Unmap)
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let Some(mapping) = command.mapping.filter(|mapping| mapping.mode.access.reads) else {
            return;
        };
        if command.kind == CommandKind::Unmap {
            // The host's reading is part of its work before the unmap.
            let maps = self.open.get_mut(&mapping.object);
            if let Some(group) = maps.and_then(|maps| maps.remove(&mapping.map)) {
                let step = cx.timing().step;
                cx.change(group, step.call, Change::To(Cost { work: 0.0, ..step.cost }));
            }
            return;
        }
        let Some(flags) = uncached_by(cx.model, command, mapping) else { return };
        let Some(object) = cx.model.object(mapping.object) else { return };
        let group = self.maps.add(cx, Cause::at(command.place).variant(flags), || {
            let noun = object.noun();
            Diagnostic::new(
                format!("a {flags} {noun} is mapped for reading, though the host sees it uncached"),
                "read it with `clEnqueueReadBuffer`, or copy it to a writable \
                 `CL_MEM_ALLOC_HOST_PTR` buffer and map that; if the host only writes, leave out \
                 `CL_MAP_READ`",
            )
            .created(object)
        });
        self.open.entry(object.id).or_default().insert(mapping.map, group.id);
    }

    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Memory
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        self.open.remove(&object.id);
    }

    fn finish(&mut self, cx: &mut Context) {
        for (group, diagnostic) in self.maps.drain().map(Group::split) {
            let proposal = Proposal::new(Remedy::Shorten, diagnostic).at_most();
            cx.propose(group, proposal.below_floor(BelowFloor::Reported));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::savings::tests::saves;
    use crate::testing::{fires, silent};

    const PERSISTENT: &str = "CL_MEM_USE_PERSISTENT_MEM_AMD";
    const PINNED_INPUT: &str = "CL_MEM_ALLOC_HOST_PTR|CL_MEM_READ_ONLY";

    /// A buffer with these flags stays mapped for 5 ms.
    fn mapped(flags: &str, map_flags: &str) -> String {
        format!(
            "M = CreateBuffer flags={flags}
            Host = EnqueueMapBuffer memory=M map_flags={map_flags} blocking=1 !
            EnqueueUnmapMemObject memory=M mapped_ptr=Host after=5000000"
        )
    }

    #[test]
    fn the_time_until_the_unmap_is_at_stake() {
        let finding = saves(&META, &mapped(PERSISTENT, "CL_MAP_READ"), 5_000_000);
        assert!(finding.saving.is_some_and(|saving| saving.is_upper_bound));
    }

    #[test]
    fn a_sub_buffer_inherits_the_placement() {
        fires(
            &META,
            "M = CreateBuffer flags=CL_MEM_USE_PERSISTENT_MEM_AMD
            S = CreateSubBuffer memory=M region=0,4096
            Host = EnqueueMapBuffer memory=S !",
        );
    }

    #[test]
    fn read_only_pinned_memory_is_uncached_on_amd_alone() {
        let script = mapped(PINNED_INPUT, "CL_MAP_READ");
        fires(&META, &script);
        silent(&META, &format!("%device NVIDIA H100\n{script}"));
        silent(&META, &mapped("CL_MEM_ALLOC_HOST_PTR", "CL_MAP_READ"));
    }

    #[test]
    fn writing_is_what_the_memory_is_for() {
        silent(&META, &mapped(PERSISTENT, "CL_MAP_WRITE"));
    }

    #[test]
    fn a_cpu_has_no_such_memory() {
        silent(&META, &format!("%fact device_type 2\n{}", mapped(PERSISTENT, "CL_MAP_READ")));
    }

    #[test]
    fn a_failed_map_reads_nothing() {
        silent(
            &META,
            "M = CreateBuffer flags=CL_MEM_USE_PERSISTENT_MEM_AMD
            CL_MAP_FAILURE = EnqueueMapBuffer memory=M blocking=1",
        );
    }
}
