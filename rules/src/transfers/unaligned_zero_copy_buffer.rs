use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::device::{DeviceKind, Vendor};
use trace_lint_trace::model::{Command, Device, Memory};
use trace_lint_trace::operation::Shape;

use crate::{
    Category, Cause, Change, Context, Diagnostic, Example, Group, Groups, MIN_SAVING, MIN_SHARE,
    Meta, Need, Proposal, Remedy, Rule, Severity, Threshold, words,
};

const SMALL: Threshold = Threshold {
    name: "small-bytes",
    default: 64 << 10,
    meaning: "A smaller buffer does not count",
};

pub static META: Meta = Meta {
    id: "unaligned-zero-copy-buffer",
    category: Category::Transfers,
    severity: Severity::Warning,
    needs: &[Need::DeviceKind],
    thresholds: &[SMALL, MIN_SAVING, MIN_SHARE],
    summary: "A `CL_MEM_USE_HOST_PTR` buffer misses the vendor's terms for using the memory in \
              place.",
    why: "The driver then keeps a second copy, and every map and unmap copies the bytes between \
          the two.",
    fix: "For Intel's integrated GPUs, align the memory to 4096 bytes and make the size a multiple \
          of 64. For AMD, align it to 256 bytes. Mali always copies. `CL_MEM_ALLOC_HOST_PTR` meets \
          every vendor's terms.",
    silent_when: "The vendor's terms are unknown; the buffer is small; or it is never mapped or \
                  transferred. On a discrete GPU it is a note.",
    basis: "Intel's guide, Sharing Resources Efficiently; AMD's, section 1.4.2.3; Arm's, section \
            8.3.1; not measured.",
    example: Some(Example {
        before: "
            char *block = aligned_alloc(4096, bytes + 4096);
            cl_uint *host = fill((cl_uint *)(block + 16), bytes, 1);
            cl_mem data = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, bytes, host, NULL);",
        after: "
            char *block = aligned_alloc(4096, bytes + 4096);
            cl_uint *host = fill((cl_uint *)block, bytes, 1);
            cl_mem data = clCreateBuffer(context, CL_MEM_USE_HOST_PTR, bytes, host, NULL);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct UnalignedZeroCopyBuffer {
    copies: Groups<Diagnostic>,
}

/// What is wrong with the buffer, and how the host memory must be instead.
fn missed_terms(device: &Device, address: u64, size: u64) -> Option<(&'static str, &'static str)> {
    const INTEL: &str =
        "allocate the memory at a multiple of 4096 bytes, with a size that is a multiple of 64";
    Some(match (device.vendor, device.kind) {
        (Vendor::Intel, DeviceKind::Integrated) if !address.is_multiple_of(4096) => {
            ("is not aligned to 4096 bytes", INTEL)
        }
        (Vendor::Intel, DeviceKind::Integrated) if !size.is_multiple_of(64) => {
            ("is not a multiple of 64 bytes long", INTEL)
        }
        (Vendor::Amd, _) if !address.is_multiple_of(256) => {
            ("is not aligned to 256 bytes", "allocate the memory at a multiple of 256 bytes")
        }
        (Vendor::Arm, DeviceKind::Integrated) => (
            "cannot be used in place by a Mali GPU",
            "create the buffer with `CL_MEM_ALLOC_HOST_PTR` instead, and reach its memory through \
             maps",
        ),
        _ => return None,
    })
}

impl Rule for UnalignedZeroCopyBuffer {
    fn follows(&self, kind: CommandKind) -> bool {
        kind.is_transfer() || matches!(kind, CommandKind::Map | CommandKind::Unmap)
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let root = command.accesses.first().and_then(|access| cx.model.object(access.root));
        let Some(object) = root else { return };
        let buffer = object.memory().filter(|memory| memory.shape == Shape::Buffer);
        let Some(range) = buffer.and_then(Memory::address_range) else { return };
        let size = range.end - range.start;
        // A transfer to or from other host memory is a copy either way.
        let is_of_other_memory =
            command.host.is_some_and(|host| !range.contains(&host.bytes.span().start));
        if size < cx.threshold(&SMALL) || is_of_other_memory {
            return;
        }
        let device = cx.model.device(command.device());
        let Some((fault, help)) = missed_terms(device, range.start, size) else { return };
        // The bytes must cross the bus in any case, so only an unknown part of the time is saved.
        let has_bus = device.kind == DeviceKind::Discrete;
        let group = self.copies.add(cx, Cause::at(object.created), || {
            let size = words::bytes(size);
            let message = format!(
                "this `CL_MEM_USE_HOST_PTR` buffer of {size} {fault}, so the driver copies it"
            );
            let diagnostic =
                Diagnostic::new(message, help).related(command.place, "this call makes a copy");
            if has_bus { diagnostic.severity(Severity::Note) } else { diagnostic }
        });
        let step = cx.timing().step;
        cx.change(group.id, step.call, if has_bus { Change::Unknown } else { step.faster(0.0) });
    }

    fn finish(&mut self, cx: &mut Context) {
        for (group, diagnostic) in self.copies.drain().map(Group::split) {
            cx.propose(group, Proposal::new(Remedy::Shorten, diagnostic).at_most());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::savings::tests::saves;
    use crate::testing::{fires, silent};

    /// A buffer at this offset in a page is mapped and unmapped, which takes 3 ms.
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
        assert_eq!((finding.severity, finding.saving), (crate::Severity::Note, None));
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
        silent(
            &META,
            "%device Intel(R) UHD Graphics 630
            M = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Host+16 size=1048576
            SetKernelArg value=M
            EnqueueNDRangeKernel device=2000000
            Finish",
        );
    }
}
