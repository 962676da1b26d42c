use trace_lint_trace::api::{CommandKind, ObjectKind};
use trace_lint_trace::model::{Command, Object};
use trace_lint_trace::{Call, Place};

use super::waste::{MIN_SAVING, MIN_SHARE, Transfer, Wastes};
use crate::timing::{Cost, Remedy};
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "dead-upload",
    category: Category::Transfers,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Ordering, Need::Arguments],
    thresholds: &[MIN_SAVING, MIN_SHARE],
    summary: "An upload is overwritten or released before anything can read it.",
    why: "The transfer takes time, and its bytes are never used.",
    fix: "Leave out the upload. If a kernel was meant to read it, check that kernel's arguments.",
    silent_when: "A launch binds the buffer or a part of it; it is read, mapped, copied or \
                  shared; only part of the range is overwritten; or the program is a benchmark.",
    basis: "It follows from the commands; measured on an NVIDIA H200.",
};

#[derive(Default)]
pub struct DeadUpload {
    /// With the call that overwrites or releases it.
    uploads: Wastes<(Place, &'static str)>,
}

impl Rule for DeadUpload {
    fn follows(&self, kind: CommandKind) -> bool {
        matches!(kind, CommandKind::Write | CommandKind::Fill | CommandKind::Copy)
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        for position in 0..cx.usage.unread.len() {
            let (upload, Some(target)) = (cx.usage.unread[position], command.accesses.last())
            else {
                return;
            };
            let transfer = Transfer {
                cause: Cause::at(upload.place),
                root: target.root,
                bytes: upload.extent(),
            };
            let account = self
                .uploads
                .add_transfer(cx, transfer, 1, || (command.place, "overwritten"))
                .data
                .account;
            if !upload.is_first_use {
                cx.timeline.drop_step(account, upload.ticket);
                continue;
            }
            // The next command would pay for the allocation instead.
            cx.timeline.claim(account, upload.ticket, Remedy::Drop, |cost| {
                Some(Cost { device: 0.0, ..cost })
            });
        }
    }

    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Memory
    }

    fn released(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        for position in 0..cx.usage.unread.len() {
            let upload = cx.usage.unread[position];
            // A bandwidth test ends with an upload too.
            if !upload.is_first_use && !cx.usage.has_seen_launch(object.id) {
                continue;
            }
            let cause = Cause::at(upload.place).variant("released");
            let waste = &mut self.uploads.add(cx, cause, 1, || (call.place, "released")).data;
            waste.bytes = waste.bytes.saturating_add(upload.extent());
            cx.timeline.drop_step(waste.account, upload.ticket);
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        // A program that runs no kernel tests transfers.
        if cx.usage.launches == 0 {
            return;
        }
        self.uploads.report_unless_tuning(cx, |_, group| {
            let (place, fate) = group.data.data;
            let (uploads, bytes) = (words::count(group.count, "upload"), words::bytes(group.data.bytes));
            let diagnostic = Diagnostic::new(
                format!("bytes are {fate} before anything can read them, in {uploads} of {bytes} in all"),
                "leave out the uploads that nothing reads; if a kernel was meant to, check its arguments",
            );
            Some(diagnostic.related(place, format!("they are {fate} here")))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const OVERWRITTEN: &str = "SetKernelArg value=A
        EnqueueWriteBuffer blocking=1 device=2000000 !
        EnqueueWriteBuffer blocking=1 host_ptr=Other
        EnqueueNDRangeKernel
        Finish";

    fn between(lines: &str) -> String {
        OVERWRITTEN.replace(" !", &format!(" !\n{lines}"))
    }

    #[test]
    fn an_overwritten_upload_is_saved() {
        saves(&META, OVERWRITTEN, 2_000_000);
        fires(
            &META,
            &format!(
                "%legacy\n{}",
                OVERWRITTEN.replace("WriteBuffer blocking=1 host_ptr=Other", "FillBuffer")
            ),
        );
    }

    #[test]
    fn a_release_long_after_still_counts() {
        let script = "EnqueueWriteBuffer blocking=1 device=2000000 !
            repeat 5000
            EnqueueNDRangeKernel
            end
            ReleaseMemObject";
        saves(&META, script, 2_000_000);
    }

    #[test]
    fn any_possible_reader_needs_it() {
        for reader in [
            "EnqueueNDRangeKernel",
            "EnqueueReadBuffer size=4",
            "EnqueueCopyBuffer",
            "M = EnqueueMapBuffer\nEnqueueUnmapMemObject mapped_ptr=M",
            "S = CreateSubBuffer region=0,64\nSetKernelArg value=S\nEnqueueNDRangeKernel",
            "EnqueueNewThingEXT",
        ] {
            silent(&META, &between(reader));
        }
    }

    #[test]
    fn a_part_may_outlive_its_buffer() {
        let script =
            "S = CreateSubBuffer region=0,64\nEnqueueWriteBuffer device=2000000\nReleaseMemObject";
        silent(&META, &format!("{script}\nSetKernelArg value=S\nEnqueueNDRangeKernel"));
    }

    #[test]
    fn a_partial_overwrite_leaves_some() {
        silent(&META, &OVERWRITTEN.replace("host_ptr=Other", "size=4000"));
    }

    #[test]
    fn a_repeat_is_a_duplicate_instead() {
        silent(&META, &OVERWRITTEN.replace("blocking=1", "blocking=1 hash=0x11"));
    }

    #[test]
    fn a_bandwidth_test_runs_no_kernel_on_its_buffer() {
        let test = OVERWRITTEN
            .replace("EnqueueNDRangeKernel", "ReleaseMemObject")
            .replace("Other", "Other device=2000000");
        silent(&META, &test);
        silent(&META, &format!("EnqueueNDRangeKernel\nA = CreateBuffer\n{test}"));
    }
}
