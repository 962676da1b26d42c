use std::ops::Range;

use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{AddressMap, Command, CommandId, LIMIT, limit_reached};
use trace_lint_trace::{Call, Place};

use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "unawaited-read",
    category: Category::Correctness,
    severity: Severity::Warning,
    needs: &[Need::WholeRun, Need::Ordering],
    summary: "The program never waits for a non-blocking read or read map.",
    why: "The host cannot know when the data has arrived. Either it uses the memory too early, or \
          the read is not needed.",
    fix: "Make the call blocking, or wait for its event before the data is used.",
    silent_when: "Any wait, poll or callback covers it; it only feeds a later, ordered upload; or \
                  the program died. Where a legacy trace may lack its last calls, the finding is a \
                  note.",
    basis: "OpenCL specification, `clEnqueueReadBuffer` and `clEnqueueMapBuffer`.",
    example: Some(Example {
        before: "
            clEnqueueReadBuffer(queue, out, CL_FALSE, 0, BYTES, host, 0, NULL, NULL);
            clFlush(queue);
            usleep(200000);
            // The host uses the data.",
        after: "
            clEnqueueReadBuffer(queue, out, CL_FALSE, 0, BYTES, host, 0, NULL, NULL);
            clFinish(queue);
            // The host uses the data.",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct UnawaitedRead {
    /// The non-blocking reads, by the host memory that they fill. Some are complete by now.
    reads: AddressMap<CommandId, (CommandId, Range<u64>, Place)>,
    /// When there are this many, the complete ones are dropped.
    sweep_at: usize,
}

impl Rule for UnawaitedRead {
    fn follows(&self, kind: CommandKind) -> bool {
        kind.is_transfer() || kind == CommandKind::Map
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let order = cx.model.order();
        let host = match (command.kind, command.host, command.mapping) {
            (CommandKind::Write, Some(source), _) => {
                // A read that feeds a later upload needs no wait of its own.
                let reads = self.reads.overlapping(source.bytes.span());
                let feeding = reads.filter(|&(read, _)| command.follows(order, read));
                for (read, range, _) in feeding.map(|(_, read)| read.clone()).collect::<Vec<_>>() {
                    self.reads.remove(range, read);
                }
                return;
            }
            _ if command.blocking => return,
            (CommandKind::Read, Some(host), _) => host.bytes.span(),
            (_, _, Some(mapping)) if mapping.mode.access.reads => mapping.host_range(),
            _ => return,
        };
        if self.reads.len() >= self.sweep_at {
            self.reads.retain(|(read, ..)| !order.is_complete(*read));
            if self.reads.len() > LIMIT {
                cx.unchecked(&limit_reached("unfinished commands"));
                self.reads = AddressMap::default();
            }
            self.sweep_at = 2 * self.reads.len() + 4;
        }
        self.reads.insert(host.clone(), command.id, (command.id, host, command.place));
    }

    fn finish(&mut self, cx: &mut Context) {
        let (order, may_lack_last_calls) = (cx.model.order(), cx.model.may_lack_last_calls());
        let mut reads: Vec<_> = self.reads.overlapping(0..u64::MAX).map(|(_, read)| read).collect();
        reads.sort_by_key(|(id, ..)| *id);
        for &(_, _, place) in reads.into_iter().filter(|(id, ..)| !order.is_complete(*id)) {
            cx.report(Cause::at(place), || {
                let diagnostic = Diagnostic::new(
                    format!("nothing ever waits for this non-blocking `{}`", place.api.name()),
                    "make it blocking, or wait for its event before the data is used",
                );
                if may_lack_last_calls {
                    diagnostic.may_be_among_lost_calls("wait")
                } else {
                    diagnostic
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    #[test]
    fn a_flush_or_a_release_is_no_wait() {
        fires(&META, "EnqueueReadBuffer !\nFlush\nFinish queue=Q2\nReleaseCommandQueue");
        fires(&META, "X = EnqueueMapBuffer !");
    }

    #[test]
    fn it_is_remembered_behind_thousands_of_awaited_ones() {
        fires(
            &META,
            "EnqueueReadBuffer queue=Q2 host_ptr=Forgotten !
            repeat 2000
                EnqueueReadBuffer size=64 host_ptr=Host+$i*64
            end
            Finish",
        );
    }

    #[test]
    fn any_ordering_route_covers_it() {
        for wait in [
            "EnqueueReadBuffer blocking=1",
            "EnqueueTask queue=Q2 wait_list=E\nFinish queue=Q2",
            "SetEventCallback event=E\nenter SetEventCallback E\nexit",
        ] {
            silent(&META, &format!("EnqueueReadBuffer event=E\n{wait}"));
        }
    }

    #[test]
    fn a_wait_that_reports_a_cancelled_command_is_still_a_wait() {
        silent(
            &META,
            "U = CreateUserEvent
            SetUserEventStatus event=U execution_status=-1
            EnqueueReadBuffer event=E
            CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST = WaitForEvents wait_list=E,U",
        );
    }

    #[test]
    fn it_may_only_feed_an_upload() {
        silent(&META, "EnqueueReadBuffer\nEnqueueWriteBuffer memory=B");
    }

    #[test]
    fn the_wait_may_be_lost() {
        silent(&META, "%cut\nEnqueueReadBuffer");
        assert_eq!(fires(&META, "%legacy\nEnqueueReadBuffer !").severity, Severity::Note);
    }
}
