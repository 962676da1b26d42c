use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::api::constants::*;
use trace_lint_trace::device::{DeviceKind, Vendor};
use trace_lint_trace::model::{Command, CommandId};

use super::waste::{Cheap, Wastes, at_most};
use crate::timing::{Account, Cost, Remedy};
use crate::{Category, Cause, Context, Diagnostic, Meta, Rule, Severity};

/// Mappings that are never closed are forgotten past this many.
const MAX_OPEN: usize = 1024;

pub static META: Meta = Meta {
    id: "read-from-write-combined",
    category: Category::Transfers,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[],
    thresholds: &[],
    summary: "The host maps write-combined memory for reading.",
    why: "AMD's driver keeps a `CL_MEM_USE_PERSISTENT_MEM_AMD` buffer in device memory that the \
          host sees uncached, and a read-only `CL_MEM_ALLOC_HOST_PTR` buffer in uncached host \
          memory. Writes to it are fast, but every read stalls the processor.",
    fix: "Read the buffer with `clEnqueueReadBuffer`, or copy it to a `CL_MEM_ALLOC_HOST_PTR` \
          buffer that is not `CL_MEM_READ_ONLY` and map that.",
    silent_when: "The map is for writing only or failed, the device is a CPU, or the driver is \
                  not AMD's. The saving is at most the host's time until the unmap.",
    basis: "AMD's OpenCL optimization guide, section 1.4.2.2; not measured.",
};

#[derive(Default)]
pub struct ReadFromWriteCombined {
    maps: Wastes<Diagnostic>,
    open: FxHashMap<CommandId, Account>,
}

impl Rule for ReadFromWriteCombined {
    fn follows(&self, kind: CommandKind) -> bool {
        matches!(kind, CommandKind::Map | CommandKind::Unmap)
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let Some(mapping) = command.mapping.filter(|mapping| mapping.flags & CL_MAP_READ != 0)
        else {
            return;
        };
        if command.kind == CommandKind::Unmap {
            let Some(account) = self.open.remove(&mapping.map) else { return };
            let without_reading = |cost| Some(Cost { work: 0.0, ..cost });
            return cx.timeline.claim(
                account,
                cx.timeline.ticket,
                Remedy::Shorten,
                without_reading,
            );
        }
        let Some(object) = cx.model.object(mapping.object) else { return };
        let Some(memory) = object.memory() else { return };
        let device = cx.model.device(command.device());
        // A CPU's buffers are ordinary memory whatever their flags.
        if device.kind == DeviceKind::Cpu {
            return;
        }
        let flags = match device.vendor {
            Vendor::Amd | Vendor::Unknown if memory.has(CL_MEM_USE_PERSISTENT_MEM_AMD) => {
                "`CL_MEM_USE_PERSISTENT_MEM_AMD`"
            }
            Vendor::Amd
                if device.is_gpu
                    && memory.has(CL_MEM_ALLOC_HOST_PTR)
                    && memory.has(CL_MEM_READ_ONLY) =>
            {
                "`CL_MEM_ALLOC_HOST_PTR | CL_MEM_READ_ONLY`"
            }
            _ => return,
        };
        let group = self.maps.add(cx, Cause::at(command.place).variant(flags), 1, || {
            Diagnostic::new(
                format!("a {flags} {} is mapped for reading, though the host sees it uncached", memory.noun()),
                "read it with `clEnqueueReadBuffer`, or copy it to a writable `CL_MEM_ALLOC_HOST_PTR` \
                 buffer and map that; if the host only writes, leave out `CL_MAP_READ`",
            )
            .created(object)
        });
        if self.open.len() == MAX_OPEN {
            self.open.clear();
        }
        self.open.insert(mapping.map, group.data.account);
    }

    fn finish(&mut self, cx: &mut Context) {
        self.maps.report(cx, Cheap::Kept, |_, group| Some(at_most(group.data.data.clone())));
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const PERSISTENT: &str = "M = CreateBuffer flags=CL_MEM_USE_PERSISTENT_MEM_AMD
        Host = EnqueueMapBuffer memory=M blocking=1 !
        EnqueueUnmapMemObject memory=M mapped_ptr=Host after=5000000";

    fn pinned() -> String {
        PERSISTENT
            .replace("CL_MEM_USE_PERSISTENT_MEM_AMD", "CL_MEM_ALLOC_HOST_PTR|CL_MEM_READ_ONLY")
    }

    #[test]
    fn the_time_until_the_unmap_is_at_stake() {
        let finding = saves(&META, PERSISTENT, 5_000_000);
        assert!(finding.diagnostic.saving.is_some_and(|saving| saving.is_upper_bound));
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
        fires(&META, &pinned());
        silent(&META, &format!("%device NVIDIA H100\n{}", pinned()));
        silent(&META, &pinned().replace("|CL_MEM_READ_ONLY", ""));
    }

    #[test]
    fn writing_is_what_the_memory_is_for() {
        silent(&META, &PERSISTENT.replace("blocking=1", "map_flags=CL_MAP_WRITE"));
    }

    #[test]
    fn a_cpu_has_no_such_memory() {
        silent(&META, &format!("%fact device_type 2\n{PERSISTENT}"));
    }

    #[test]
    fn a_failed_map_reads_nothing() {
        silent(&META, &PERSISTENT.replace("Host =", "CL_MAP_FAILURE ="));
    }
}
