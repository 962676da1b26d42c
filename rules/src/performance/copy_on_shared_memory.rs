use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::device::DeviceKind;
use trace_lint_trace::model::{Command, Shape};

use super::waste::{MIN_SAVING, MIN_SHARE, Transfer, Wastes};
use crate::timing::{Cost, Remedy};
use crate::{Category, Context, Diagnostic, Meta, Need, Rule, Severity, Threshold, words};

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
    on_by_default: true,
    needs: &[Need::Ordering, Need::DeviceKind],
    thresholds: &[COPIES, LARGE, MIN_SAVING, MIN_SHARE],
    summary: "Large reads or writes keep copying memory that the device shares with the host.",
    why: "On a CPU or an integrated GPU a transfer is a copy within the same memory, which a map \
          avoids.",
    fix: "Create the buffer with `CL_MEM_ALLOC_HOST_PTR`, map it, produce or use the data in \
          place, and unmap it before the next kernel. Copying to or from the mapped pointer gains \
          nothing.",
    silent_when: "The pointer is the buffer's own host memory; it is an image; each transfer is \
                  the first use of its buffer; the device's kind is unknown; or the program is a \
                  benchmark.",
    basis: "AMD's OpenCL optimization guide, section 1.3.3.1, and Arm's Mali guide, section 8.3.1; \
            measured on PoCL.",
};

#[derive(Default)]
pub struct CopyOnSharedMemory {
    /// With whether they are reads.
    copies: Wastes<bool>,
}

impl Rule for CopyOnSharedMemory {
    fn follows(&self, kind: CommandKind) -> bool {
        matches!(kind, CommandKind::Read | CommandKind::Write)
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let (Some(host), Some(access)) = (command.host, command.accesses.first()) else { return };
        let Some(transfer) =
            Transfer::of(command).filter(|transfer| transfer.bytes >= cx.threshold(&LARGE))
        else {
            return;
        };
        if !matches!(
            cx.model.device(command.device()).kind,
            DeviceKind::Cpu | DeviceKind::Integrated
        ) {
            return;
        }
        // An image is stored in another layout, so a map copies it too.
        let Some(root) = cx
            .model
            .memory(access.object)
            .filter(|memory| memory.shape == Shape::Buffer)
            .and_then(|memory| cx.model.memory(memory.root))
        else {
            return;
        };
        // The driver has nothing to copy.
        if root.host_range().is_some_and(|own| own.contains(&host.bytes.span().start)) {
            return;
        }
        // Filling a new buffer is initialization.
        if cx.usage.is_first_use {
            return;
        }
        let account = self
            .copies
            .add_transfer(cx, transfer, cx.threshold(&COPIES), || host.is_written)
            .data
            .account;
        let driver = cx.timeline.driver();
        let (call, device) = (2.0 * driver.enqueue(), 2.0 * driver.empty_command());
        // The host can use a mapping only once the commands before it have finished.
        cx.timeline.claim(account, cx.timeline.ticket, Remedy::Shorten, |cost| {
            Some(Cost { call: cost.call.min(call), ..cost.capped(device) })
        });
    }

    fn finish(&mut self, cx: &mut Context) {
        self.copies.report_unless_tuning(cx, |_, group| {
            let (noun, flag, work) = match group.data.data {
                true => ("read", "CL_MAP_READ", "use the results"),
                false => ("write", "CL_MAP_WRITE_INVALIDATE_REGION", "produce the data"),
            };
            let (copies, bytes) = (words::count(group.count, noun), words::bytes(group.data.bytes));
            Some(Diagnostic::new(
                format!("{copies} copy {bytes} within the memory that host and device share"),
                format!(
                    "create the buffer with `CL_MEM_ALLOC_HOST_PTR`, map it with `{flag}`, {work} in \
                     place once the map is complete, and unmap it before the next kernel"
                ),
            ))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const ROUNDS: &str = "%device Spectre
        A = CreateBuffer size=2000000
        SetKernelArg value=A
        repeat 5
        EnqueueNDRangeKernel
        EnqueueReadBuffer blocking=1 size=2000000 device=1000000 !
        end";

    #[test]
    fn the_copies_are_saved() {
        saves(&META, ROUNDS, 5_000_000);
        fires(&META, &ROUNDS.replace("Spectre", "CPU_Device").replace("Read", "Write"));
    }

    #[test]
    fn the_buffers_own_memory_is_not_copied() {
        silent(
            &META,
            &ROUNDS.replace("CreateBuffer", "CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Host"),
        );
    }

    #[test]
    fn mapping_an_image_copies_too() {
        let image = "CreateImage description=CL_MEM_OBJECT_IMAGE2D,2048,2048,0,0,0,0,0,0,0";
        let script = ROUNDS.replace("CreateBuffer size=2000000", image);
        silent(
            &META,
            &script.replace(
                "ReadBuffer blocking=1 size=2000000",
                "ReadImage blocking=1 region=2048,2048,1",
            ),
        );
    }

    #[test]
    fn initialization_happens_once() {
        silent(
            &META,
            &ROUNDS.replace(
                "EnqueueReadBuffer",
                "M$i = CreateBuffer size=2000000\nEnqueueWriteBuffer memory=M$i",
            ),
        );
    }

    #[test]
    fn the_device_must_be_known_to_share_memory() {
        for device in ["Tahiti", "Mystery"] {
            silent(&META, &ROUNDS.replace("Spectre", device));
        }
    }
}
