use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::Command;
use trace_lint_trace::{Call, Place};

use super::waste::{MIN_SAVING, MIN_SHARE, Transfer, Wastes};
use crate::usage::Origin;
use crate::{Category, Context, Diagnostic, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "repeated-readback",
    category: Category::Transfers,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Ordering, Need::Arguments],
    thresholds: &[MIN_SAVING, MIN_SHARE],
    summary: "A range is read again into the same host memory, though nothing can have written \
              it.",
    why: "The host already has the bytes, and the transfer only takes time.",
    fix: "Read once, and again only after a command has written the range.",
    silent_when: "Any command may have written the range in between; the host or another API can \
                  write the buffer directly; the host has changed its copy; or the program is a \
                  benchmark. Only hashes show whether the host's copy has changed, so without \
                  them it is a note.",
    basis: "It follows from the commands and hashes of the data; measured on an NVIDIA H200.",
};

#[derive(Default)]
pub struct RepeatedReadback {
    /// With the earlier read, and whether hashes prove any of them.
    reads: Wastes<(Place, bool)>,
}

impl Rule for RepeatedReadback {
    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Read
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        let Some(held) = cx.usage.held.filter(|held| held.origin == Origin::Read) else { return };
        let Some(transfer) = Transfer::of(command)
            .filter(|_| cx.usage.holding(command).is_some_and(|now| now.host == held.host))
        else {
            return;
        };
        let (hash, host_hash) =
            call.details.map_or((None, None), |details| (details.hash, details.host_hash));
        // Something that the trace does not show has written the buffer.
        if hash.is_some() && held.hash.is_some() && !held.has_hash(hash) {
            return;
        }
        // The host has changed its copy, and gets the original back.
        let expected = hash.or(held.hash.map(Into::into));
        if host_hash.is_some() && expected.is_some() && host_hash != expected {
            return;
        }
        let waste = &mut self.reads.add_transfer(cx, transfer, 1, || (held.place, false)).data;
        waste.data.1 |= host_hash.is_some() && host_hash == expected;
        cx.timeline.drop_step(waste.account, cx.timeline.ticket);
    }

    fn finish(&mut self, cx: &mut Context) {
        self.reads.report_unless_tuning(cx, |_, group| {
            let (earlier, is_proven) = group.data.data;
            let (reads, bytes) = (words::count(group.count, "read"), words::bytes(group.data.bytes));
            let diagnostic = Diagnostic::new(
                format!("nothing has written the range since it was last read, in {reads} of {bytes} in all"),
                "keep the host's copy, and read again only after a command has written the range; \
                 if the program relies on this call to wait for earlier commands, wait for those \
                 where it needs them",
            )
            .related(earlier, "it was read into the same memory here");
            if is_proven {
                return Some(diagnostic);
            }
            Some(diagnostic.severity(Severity::Note).note("the host may have changed its copy meanwhile; no hash shows that"))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const READS: &str = "SetKernelArg value=A
        EnqueueNDRangeKernel
        EnqueueReadBuffer blocking=1 hash=0x11
        EnqueueReadBuffer blocking=1 hash=0x11 host_hash=0x11 device=2000000 !";

    fn between(lines: &str) -> String {
        READS.replacen("hash=0x11\n", &format!("hash=0x11\n{lines}\n"), 1)
    }

    #[test]
    fn the_second_read_is_saved() {
        assert_eq!(saves(&META, READS, 2_000_000).severity, Severity::Warning);
        fires(&META, &format!("%arg global none const\n{}", between("EnqueueNDRangeKernel")));
    }

    #[test]
    fn without_hashes_it_is_a_note() {
        let finding = fires(&META, &format!("%legacy\n{READS}"));
        assert_eq!(finding.severity, Severity::Note);
        assert!(finding.diagnostic.saving.is_some_and(|saving| saving.is_upper_bound));
    }

    #[test]
    fn a_kernel_may_have_written_it() {
        silent(&META, &between("EnqueueNDRangeKernel"));
    }

    #[test]
    fn the_host_has_changed_its_copy() {
        silent(&META, &READS.replace("host_hash=0x11", "host_hash=0x22"));
    }

    #[test]
    fn other_host_memory_lacks_the_bytes() {
        silent(&META, &READS.replace("host_hash=0x11", "host_ptr=Other"));
    }

    #[test]
    fn others_can_write_a_shared_buffer() {
        silent(&META, &format!("A = CreateFromGLBuffer\n{READS}"));
        silent(&META, &format!("A = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Own\n{READS}"));
    }
}
