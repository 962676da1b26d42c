use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::api::constants::CL_MEM_USE_HOST_PTR;
use trace_lint_trace::device::{DeviceKind, Vendor};
use trace_lint_trace::model::{Command, Device, Memory, Shape};

use super::waste::{Cheap, MIN_SAVING, MIN_SHARE, Wastes, at_most};
use crate::timing::Remedy;
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, Threshold, words};

const SMALL: Threshold = Threshold {
    name: "small-bytes",
    default: 64 << 10,
    meaning: "A smaller buffer does not count",
};

pub static META: Meta = Meta {
    id: "unaligned-zero-copy-buffer",
    category: Category::Transfers,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::DeviceKind],
    thresholds: &[SMALL, MIN_SAVING, MIN_SHARE],
    summary: "A `CL_MEM_USE_HOST_PTR` buffer misses the vendor's terms for using the memory in \
              place.",
    why: "The driver then keeps a second copy, and every map and unmap copies the bytes between \
          the two.",
    fix: "For Intel's integrated GPUs, align the memory to 4096 bytes and make the size a \
          multiple of 64. For AMD, align it to 256 bytes. Mali always copies. \
          `CL_MEM_ALLOC_HOST_PTR` meets every vendor's terms.",
    silent_when: "The vendor's terms are unknown; the buffer is small; or it is never mapped or \
                  transferred. On a discrete GPU it is a note.",
    basis: "Intel's guide, Sharing Resources Efficiently; AMD's, section 1.4.2.3; Arm's, section \
            8.3.1; not measured.",
};

#[derive(Default)]
pub struct UnalignedZeroCopyBuffer {
    copies: Wastes<Diagnostic>,
}

/// What is wrong with the buffer, and how the host memory must be instead.
fn missed_terms(device: &Device, memory: &Memory) -> Option<(&'static str, &'static str)> {
    const INTEL: &str =
        "allocate the memory at a multiple of 4096 bytes, with a size that is a multiple of 64";
    let (address, size) = (memory.host_address, memory.size?);
    Some(match (device.vendor, device.kind) {
        (Vendor::Intel, DeviceKind::Integrated) if address % 4096 != 0 => {
            ("is not aligned to 4096 bytes", INTEL)
        }
        (Vendor::Intel, DeviceKind::Integrated) if size % 64 != 0 => {
            ("is not a multiple of 64 bytes long", INTEL)
        }
        (Vendor::Amd, _) if address % 256 != 0 => {
            ("is not aligned to 256 bytes", "allocate the memory at a multiple of 256 bytes")
        }
        (Vendor::Arm, DeviceKind::Integrated) => (
            "cannot be used in place by a Mali GPU",
            "create the buffer with `CL_MEM_ALLOC_HOST_PTR` instead, and reach its memory through maps",
        ),
        _ => return None,
    })
}

impl Rule for UnalignedZeroCopyBuffer {
    fn follows(&self, kind: CommandKind) -> bool {
        matches!(
            kind,
            CommandKind::Read | CommandKind::Write | CommandKind::Map | CommandKind::Unmap
        )
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let Some(object) = command.accesses.first().and_then(|access| cx.model.object(access.root))
        else {
            return;
        };
        let Some(memory) = object
            .memory()
            .filter(|memory| memory.shape == Shape::Buffer && memory.has(CL_MEM_USE_HOST_PTR))
        else {
            return;
        };
        let Some(range) =
            memory.host_range().filter(|range| range.end - range.start >= cx.threshold(&SMALL))
        else {
            return;
        };
        // A transfer of other memory is a copy either way.
        if command.host.is_some_and(|host| !range.contains(&host.bytes.span().start)) {
            return;
        }
        let device = cx.model.device(command.device());
        let has_bus = device.kind == DeviceKind::Discrete;
        let Some((fault, help)) = missed_terms(device, memory) else { return };
        let group = self.copies.add(cx, Cause::at(object.created), 1, || {
            let size = words::bytes(range.end - range.start);
            let diagnostic = Diagnostic::new(
                format!(
                    "this `CL_MEM_USE_HOST_PTR` buffer of {size} {fault}, so the driver copies it"
                ),
                help,
            )
            .related(command.place, "this call makes a copy");
            if has_bus { diagnostic.severity(Severity::Note) } else { diagnostic }
        });
        // The bytes must cross the bus in any case, so only an unknown part of the time is saved.
        if has_bus {
            return cx.timeline.claim(
                group.data.account,
                cx.timeline.ticket,
                Remedy::Shorten,
                |_| None,
            );
        }
        cx.timeline.speed_up(group.data.account, 0.0);
    }

    fn finish(&mut self, cx: &mut Context) {
        self.copies.report(cx, Cheap::Dropped, |_, group| Some(at_most(group.data.data.clone())));
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    fn script(device: &str, offset: u64, size: u64) -> String {
        format!(
            "%device {device}
            M = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Host+{offset} size={size} !
            H = EnqueueMapBuffer memory=M blocking=1 device=2000000
            EnqueueUnmapMemObject memory=M mapped_ptr=H device=1000000
            Finish"
        )
    }

    const INTEL: &str = "Intel(R) UHD Graphics 630";

    #[test]
    fn the_copies_of_maps_and_unmaps_are_saved() {
        saves(&META, &script(INTEL, 256, 1 << 20), 3_000_000);
    }

    #[test]
    fn each_vendor_has_its_own_terms() {
        fires(&META, &script(INTEL, 0, 1_000_001));
        silent(&META, &script(INTEL, 0, 1 << 20));
        fires(&META, &script("Spectre", 16, 1 << 20));
        silent(&META, &script("Spectre", 256, 1_000_001));
        fires(&META, &script("Mali-G78", 0, 1 << 20));
    }

    #[test]
    fn behind_a_bus_it_is_a_note_with_no_estimate() {
        let finding = fires(&META, &script("Tahiti", 16, 1 << 20));
        assert_eq!((finding.severity, finding.diagnostic.saving), (crate::Severity::Note, None));
    }

    #[test]
    fn other_vendors_terms_are_unknown() {
        for device in ["NVIDIA H100", "Mystery"] {
            silent(&META, &script(device, 16, 1 << 20));
        }
    }

    #[test]
    fn a_small_buffer_is_copied_quickly() {
        silent(&META, &script(INTEL, 16, 4096));
    }

    #[test]
    fn a_buffer_that_is_never_mapped_is_copied_once() {
        silent(&META, &script(INTEL, 16, 1 << 20).replace("memory=M", "memory=A"));
    }
}
