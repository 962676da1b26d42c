use trace_lint_trace::api::CommandKind;
use trace_lint_trace::family::Family;
use trace_lint_trace::model::{Command, Content, Origin, PossibleWriter};
use trace_lint_trace::{Call, Place};

use super::may_be_written;
use crate::patterns::{Transfer, Transfers, keeping_order};
use crate::{
    Category, Change, Context, Diagnostic, Example, Idiom, MIN_BYTES, MIN_SAVING, MIN_SHARE, Meta,
    Need, Proposal, Remedy, Rule, Severity, words,
};

pub static META: Meta = Meta {
    id: "repeated-readback",
    category: Category::Transfers,
    severity: Severity::Warning,
    api_families: Family::WITH_COMMANDS,
    needs: &[Need::Ordering, Need::Arguments],
    thresholds: &[MIN_SAVING, MIN_SHARE, MIN_BYTES],
    summary: "A range is read again into the same host memory, though nothing can have written it.",
    why: "The host already has the bytes, and the transfer only takes time.",
    fix: "Read once, and again only after a command has written the range.",
    silent_when: "Any command may have written the range in between; the host or another API can \
                  write the buffer directly; the host has changed its copy; or the program is a \
                  benchmark. Only hashes show whether the host's copy has changed, so without them \
                  it is a note.",
    basis: "It follows from the commands and hashes of the data; measured on an NVIDIA H200.",
    example: Some(Example {
        before: "
            for (int round = 0; round < 25; round++) {
              // The kernel only reads `in`.
              clEnqueueNDRangeKernel(queue, add, 1, NULL, &(size_t){bytes / 4},
                                     &(size_t){256}, 0, NULL, NULL);
              clEnqueueReadBuffer(queue, in, CL_TRUE, 0, bytes, host, 0, NULL, NULL);
            }",
        after: "
            clEnqueueReadBuffer(queue, in, CL_TRUE, 0, bytes, host, 0, NULL, NULL);
            for (int round = 0; round < 25; round++) {
              // The kernel only reads `in`.
              clEnqueueNDRangeKernel(queue, add, 1, NULL, &(size_t){bytes / 4},
                                     &(size_t){256}, 0, NULL, NULL);
            }",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct RepeatedReadback {
    /// Each with the earlier read, and whether hashes prove any of its occurrences.
    reads: Transfers<(Place, bool)>,
    /// Those that would be repeats, but for a kernel that may write the buffer.
    unproven: Transfers<PossibleWriter>,
}

impl Rule for RepeatedReadback {
    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Read
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        let Some((now, transfer)) = command.contents.after.zip(Transfer::of(command)) else {
            return;
        };
        let was_read_alike =
            |held: &Content| held.origin == Origin::Download && held.host == now.host;
        let details = call.details.cloned().unwrap_or_default();
        if let Some((held, writer)) =
            command.contents.before_kernel.filter(|(held, _)| was_read_alike(held))
        {
            if held.has_hash(now.hash) && held.has_hash(details.host_hash) && !details.uniform {
                let group = self.unproven.add(cx, transfer, || writer).id;
                cx.change(group, now.call, Change::Remove);
            }
            return;
        }
        let Some(held) = command.contents.before.filter(was_read_alike) else { return };
        let differ = |one: Option<u64>, other: Option<u64>| {
            one.zip(other).is_some_and(|(one, other)| one != other)
        };
        // Something that the trace does not show has written the buffer.
        if differ(held.hash, now.hash) {
            return;
        }
        // The host has changed its copy, and gets the original back.
        let expected = now.hash.or(held.hash);
        if differ(details.host_hash, expected) {
            return;
        }
        let group = self.reads.add(cx, transfer, || (held.place, false));
        group.data.data.1 |= expected.is_some() && details.host_hash == expected;
        cx.change(group.id, now.call, Change::Remove);
    }

    fn finish(&mut self, cx: &mut Context) {
        self.reads.propose(cx, |cx, group| {
            let (earlier, is_proven) = group.data.data;
            let (reads, bytes) =
                (words::count(group.count, "read"), words::bytes(group.data.bytes));
            let message = format!(
                "nothing has written the range since it was last read, in {reads} of {bytes} in all"
            );
            let help =
                "keep the host's copy, and read again only after a command has written the range";
            let mut diagnostic = Diagnostic::new(message, help)
                .related(earlier, "it was read into the same memory here")
                .idiom(Idiom::KeepDownload);
            if !is_proven {
                let doubt = "the host may have changed its copy meanwhile; no hash shows that";
                diagnostic = diagnostic.only_a_note(doubt);
            }
            Some(Proposal::new(Remedy::Drop, keeping_order(cx, group.cause.place, diagnostic)))
        });
        self.unproven.propose(cx, |cx, group| {
            Some(Proposal::unproven(Remedy::Drop, may_be_written(cx.model, group.data.data)))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::savings::tests::saves;
    use crate::testing::{fires, silent, unchecked};

    const UNCHANGED: &str = "host_hash=0x11";

    /// A read of `A`, then `between`, then a read of the same bytes that takes 2 ms.
    fn reads(between: &str, second: &str) -> String {
        format!(
            "SetKernelArg value=A
            EnqueueNDRangeKernel
            EnqueueReadBuffer blocking=1 hash=0x11
            {between}
            EnqueueReadBuffer blocking=1 hash=0x11 device=2000000 {second} !"
        )
    }

    #[test]
    fn the_second_read_is_saved() {
        assert_eq!(saves(&META, &reads("", UNCHANGED), 2_000_000).severity, Severity::Warning);
        fires(&META, &reads("%arg global none const\nEnqueueNDRangeKernel", UNCHANGED));
    }

    #[test]
    fn without_hashes_it_is_a_note() {
        let finding = fires(&META, &reads("%legacy", ""));
        assert_eq!(finding.severity, Severity::Note);
        assert!(finding.saving.is_some_and(|saving| saving.is_upper_bound));
    }

    #[test]
    fn a_kernel_may_have_written_it() {
        unchecked(&META, &reads("EnqueueNDRangeKernel", UNCHANGED), "its argument 0 lacks `const`");
    }

    #[test]
    fn the_host_has_changed_its_copy() {
        silent(&META, &reads("", "host_hash=0x22"));
    }

    #[test]
    fn other_host_memory_lacks_the_bytes() {
        silent(&META, &reads("", "host_ptr=Other"));
    }

    #[test]
    fn others_can_write_a_shared_buffer() {
        for creation in
            ["CreateFromGLBuffer", "CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Own"]
        {
            silent(&META, &format!("A = {creation}\n{}", reads("", UNCHANGED)));
        }
    }
}
