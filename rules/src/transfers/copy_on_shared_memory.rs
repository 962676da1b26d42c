use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::device::DeviceKind;
use trace_lint_trace::family::Family;
use trace_lint_trace::model::Command;
use trace_lint_trace::operation::{Placement, Shape};

use crate::patterns::{Transfer, Transfers};
use crate::{
    Category, Change, Context, Cost, Diagnostic, Example, MIN_SAVING, MIN_SHARE, Meta, Need,
    Proposal, Remedy, Rule, Severity, Threshold, words,
};

const COPIES: Threshold =
    Threshold { name: "transfers", default: 5, meaning: "How many transfers it takes" };

const LARGE: Threshold = Threshold {
    name: "large-bytes",
    default: 256 << 10,
    meaning: "The smallest transfer that counts",
};

pub static META: Meta = Meta {
    id: "copy-on-shared-memory",
    category: Category::Transfers,
    severity: Severity::Warning,
    api_families: Family::WITH_COMMANDS,
    needs: &[Need::Ordering, Need::DeviceKind, Need::Handles],
    thresholds: &[COPIES, LARGE, MIN_SAVING, MIN_SHARE],
    summary: "Large reads or writes keep copying memory that the device shares with the host.",
    why: "On a CPU or an integrated GPU a transfer is a copy within the same memory, which a map \
          avoids.",
    fix: "Produce or use the data in place. In OpenCL, create the buffer with \
          `CL_MEM_ALLOC_HOST_PTR`, map it, and unmap it before the next kernel; copying to or from \
          the mapped pointer gains nothing. In CUDA, use `cudaMallocManaged`.",
    silent_when: "The pointer is the buffer's own host memory; it is an image; each transfer is \
                  the first use of its buffer; the device's kind is unknown; or the program is a \
                  benchmark.",
    basis: "AMD's OpenCL optimization guide, section 1.3.3.1, and Arm's Mali guide, section 8.3.1; \
            measured on PoCL.",
    example: Some(Example {
        before: "
            clEnqueueReadBuffer(queue, out, CL_TRUE, 0, bytes, host, 0, NULL, NULL);
            seen += host[round];",
        after: "
            cl_uint *result = clEnqueueMapBuffer(queue, out, CL_TRUE, CL_MAP_READ, 0, bytes,
                                                 0, NULL, NULL, NULL);
            seen += result[round];
            clEnqueueUnmapMemObject(queue, out, result, 0, NULL, NULL);",
    }),
    ..Meta::DEFAULT
};

struct Copies {
    are_reads: bool,
    /// Some leave gaps between their rows, whose bytes must stay as they are.
    have_gaps: bool,
}

#[derive(Default)]
pub struct CopyOnSharedMemory {
    copies: Transfers<Copies>,
}

impl Rule for CopyOnSharedMemory {
    fn follows(&self, kind: CommandKind) -> bool {
        kind.is_transfer()
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let (model, kind) = (cx.model, cx.model.device(command.device()).kind);
        // Filling a new buffer is initialization.
        if !matches!(kind, DeviceKind::Cpu | DeviceKind::Integrated) || command.is_first_use {
            return;
        }
        let Some((host, access)) = command.host.zip(command.accesses.first()) else { return };
        let Some(transfer) = Transfer::of(command) else { return };
        if transfer.bytes < cx.threshold(&LARGE) {
            return;
        }
        let Some((memory, root)) = model.memory(access.object).zip(model.memory(access.root))
        else {
            return;
        };
        // An image is stored in another layout, so a map copies it too. The host can reach managed
        // and pinned allocations already, so it has a reason to copy those.
        let is_on_device = memory.properties.placement == Placement::Device;
        if memory.shape != Shape::Buffer && !(memory.shape == Shape::Allocation && is_on_device) {
            return;
        }
        // The host's side is the buffer's own memory, so the driver has nothing to copy.
        if root.address_range().is_some_and(|own| own.contains(&host.bytes.span().start)) {
            return;
        }
        let group = self
            .copies
            .add(cx, transfer, || Copies { are_reads: host.is_written, have_gaps: false });
        group.data.data.have_gaps |= access.bytes.as_run().is_none();
        // A map and an unmap take the transfer's place, and still wait for the commands before.
        let (driver, step) = (cx.timing().driver(), cx.timing().step);
        let call = step.cost.call.min(2.0 * driver.enqueue());
        let cost = Cost { call, ..step.cost.capped(2.0 * driver.empty_command()) };
        cx.change(group.id, step.call, Change::To(cost));
    }

    fn finish(&mut self, cx: &mut Context) {
        self.copies.propose(cx, |cx, group| {
            let vocabulary = group.cause.place.api.vocabulary();
            let (noun, help) = match group.data.data {
                Copies { are_reads: true, .. } => ("read", vocabulary.read_in_place),
                Copies { have_gaps: true, .. } => ("write", vocabulary.update_in_place),
                Copies { .. } => ("write", vocabulary.write_in_place),
            };
            let (copies, bytes) = (words::count(group.count, noun), words::bytes(group.data.bytes));
            let message =
                format!("{copies} copy {bytes} within the memory that host and device share");
            let proposal = Proposal::new(Remedy::Shorten, Diagnostic::new(message, help));
            (group.count >= cx.threshold(&COPIES)).then_some(proposal)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::savings::tests::saves;
    use crate::testing::{fires, silent};

    const BUFFER: &str = "CreateBuffer size=2000000";
    const READ: &str = "EnqueueReadBuffer size=2000000";

    /// Five rounds of a launch on `A` and a transfer of 1 ms. Spectre is an integrated GPU.
    fn rounds(device: &str, creation: &str, transfer: &str) -> String {
        format!(
            "%device {device}
            A = {creation}
            SetKernelArg value=A
            repeat 5
                EnqueueNDRangeKernel
                {transfer} blocking=1 device=1000000 !
            end"
        )
    }

    #[test]
    fn the_copies_are_saved() {
        saves(&META, &rounds("Spectre", BUFFER, READ), 5_000_000);
    }

    #[test]
    fn only_a_write_without_gaps_may_discard_the_old_bytes() {
        let help = |write| fires(&META, &rounds("CPU_Device", BUFFER, write)).diagnostic.help;
        assert!(help("EnqueueWriteBuffer size=2000000").contains("INVALIDATE"));
        assert!(
            !help("EnqueueWriteBufferRect region=1000,1000,1 row_pitch=2000")
                .contains("INVALIDATE")
        );
    }

    #[test]
    fn the_buffers_own_memory_is_not_copied() {
        let creation = "CreateBuffer size=2000000 flags=CL_MEM_USE_HOST_PTR host_ptr=Host";
        silent(&META, &rounds("Spectre", creation, READ));
    }

    #[test]
    fn mapping_an_image_copies_too() {
        let image = "CreateImage description=CL_MEM_OBJECT_IMAGE2D,2048,2048,0,0,0,0,0,0,0";
        silent(&META, &rounds("Spectre", image, "EnqueueReadImage region=2048,2048,1"));
    }

    #[test]
    fn initialization_happens_once() {
        let fill = "M$i = CreateBuffer size=2000000\nEnqueueWriteBuffer memory=M$i size=2000000";
        silent(&META, &rounds("Spectre", BUFFER, fill));
    }

    #[test]
    fn the_device_must_be_known_to_share_memory() {
        silent(&META, &rounds("Tahiti", BUFFER, READ));
        silent(&META, &rounds("Mystery", BUFFER, READ));
    }
}
