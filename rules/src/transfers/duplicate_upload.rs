use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Command, PossibleWriter};
use trace_lint_trace::{Call, Place};

use super::may_be_written;
use crate::patterns::{Transfer, Transfers, keeping_order};
use crate::{
    Category, Change, Context, Diagnostic, MIN_SAVING, MIN_SHARE, Meta, Need, Proposal, Remedy,
    Rule, Severity, words,
};

pub static META: Meta = Meta {
    id: "duplicate-upload",
    category: Category::Transfers,
    severity: Severity::Warning,
    needs: &[Need::DataHashes, Need::Ordering, Need::Arguments],
    thresholds: &[MIN_SAVING, MIN_SHARE],
    summary: "A write sends bytes that the buffer already holds.",
    why: "The transfer takes bus time and, if it blocks, holds up the host, and changes nothing.",
    fix: "Upload once, and again only when the host's data has changed or a kernel has written the \
          buffer.",
    silent_when: "Any command may have written the range in between, which includes every kernel \
                  argument that is not `const` or `CL_MEM_READ_ONLY`; the host or another API can \
                  write the buffer directly; the source was not final when it was hashed; or the \
                  program is a benchmark. Equal pointers prove nothing.",
    basis: "It follows from hashes of the data; measured on an NVIDIA H200.",
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct DuplicateUpload {
    /// With the call that put the bytes there.
    uploads: Transfers<Place>,
    /// Those that would be duplicates, but for a kernel that may write the buffer.
    unproven: Transfers<PossibleWriter>,
}

impl Rule for DuplicateUpload {
    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Write
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        let Some((transfer, details)) = Transfer::of(command).zip(call.details) else { return };
        let group = match (command.contents.before, command.contents.before_kernel) {
            (Some(held), _) if held.has_hash(details.hash) => {
                self.uploads.add(cx, transfer, || held.place).id
            }
            // Zeros before each launch are most likely the reset of an output.
            (_, Some((held, writer))) if held.has_hash(details.hash) && !details.uniform => {
                self.unproven.add(cx, transfer, || writer).id
            }
            _ => return,
        };
        cx.change(group, cx.model.call(), Change::Remove);
    }

    fn finish(&mut self, cx: &mut Context) {
        self.uploads.propose(cx, |cx, group| {
            let (uploads, bytes) =
                (words::count(group.count, "upload"), words::bytes(group.data.bytes));
            let diagnostic = Diagnostic::new(
                format!("the device already holds the bytes of {uploads}, {bytes} in all"),
                "upload only when the host's data has changed",
            )
            .related(group.data.data, "the same bytes were put there by this call");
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
    use crate::savings::tests::saves;
    use crate::testing::{fires, silent};

    const ROUNDS: &str = "%arg global none const
        SetKernelArg value=A
        repeat 5
        EnqueueWriteBuffer blocking=1 hash=0x11 device=1000000 !
        EnqueueNDRangeKernel
        end
        Finish";

    #[test]
    fn every_upload_but_the_first_is_saved() {
        assert_eq!(saves(&META, ROUNDS, 4_000_000).count, 4);
    }

    #[test]
    fn a_buffer_is_followed_also_after_more_than_can_be_remembered() {
        let many =
            "repeat 17000\nM$i = CreateBuffer\nEnqueueWriteBuffer memory=M$i blocking=1\nend";
        assert_eq!(fires(&META, &format!("{many}\n{ROUNDS}")).count, 4);
    }

    #[test]
    fn creation_from_the_same_bytes_counts_as_the_first() {
        let script = format!(
            "A = CreateBuffer flags=CL_MEM_COPY_HOST_PTR host_ptr=Host hash=0x11\n{ROUNDS}"
        );
        assert_eq!(fires(&META, &script).count, 5);
    }

    #[test]
    fn each_range_is_followed_on_its_own() {
        let halves = "size=2048 offset=2048 hash=0x22 stack=77\nEnqueueWriteBuffer size=2048 stack=77 blocking=1";
        assert_eq!(
            fires(&META, &ROUNDS.replace("blocking=1", &halves.replace('\n', " !\n"))).count,
            8
        );
    }

    #[test]
    fn an_equal_pointer_proves_nothing() {
        silent(&META, &ROUNDS.replace("0x11", "0x1$i"));
        silent(&META, &ROUNDS.replace("hash=0x11", ""));
    }

    #[test]
    fn any_possible_writer_makes_it_a_reset() {
        silent(&META, &ROUNDS.replace("none const", "none none"));
        for writer in [
            "EnqueueFillBuffer size=4",
            "EnqueueCopyBuffer source=B destination=A",
            "EnqueueNewThingEXT",
        ] {
            silent(&META, &ROUNDS.replace("end", &format!("{writer}\nend")));
        }
    }

    #[test]
    fn the_host_can_change_a_buffer_in_its_own_memory() {
        silent(
            &META,
            &format!("A = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Own\n{ROUNDS}"),
        );
    }

    #[test]
    fn a_bandwidth_test_runs_no_kernel_on_its_buffer() {
        let test = ROUNDS.replace("EnqueueNDRangeKernel", "");
        silent(
            &META,
            &format!(
                "EnqueueNDRangeKernel\nA = CreateBuffer\n{test}\nReleaseMemObject\nEnqueueNDRangeKernel"
            ),
        );
        fires(&META, &format!("{test}\nEnqueueNDRangeKernel"));
    }
}
