use trace_lint_trace::api::CommandKind;
use trace_lint_trace::api::constants::CL_MAP_READ;
use trace_lint_trace::model::{Command, CommandId};
use trace_lint_trace::{Call, Place};

use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "unawaited-read",
    category: Category::Correctness,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::WholeRun, Need::Ordering],
    thresholds: &[],
    summary: "The program never waits for a non-blocking read or read map.",
    why: "The host cannot know when the data has arrived. Either it uses the memory too early, or \
          the read is not needed.",
    fix: "Make the call blocking, or wait for its event before the data is used.",
    silent_when: "Any wait, poll or callback covers it; it only feeds a later, ordered upload; or \
                  the program died. Where a legacy trace may lack its last calls, the finding is a note.",
    basis: "OpenCL specification, `clEnqueueReadBuffer` and `clEnqueueMapBuffer`.",
};

/// How many of the latest reads an upload is compared with.
const REACH: usize = 64;
/// Beyond this, the oldest reads are no longer followed.
const MAX_UNFINISHED: usize = 100_000;

struct Read {
    id: CommandId,
    place: Place,
    host: std::ops::Range<u64>,
    feeds_upload: bool,
}

#[derive(Default)]
pub struct UnawaitedRead {
    reads: Vec<Read>,
    sweep_at: usize,
}

impl Rule for UnawaitedRead {
    fn follows(&self, kind: CommandKind) -> bool {
        matches!(kind, CommandKind::Read | CommandKind::Write | CommandKind::Map)
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let order = cx.model.order();
        let host = match (command.kind, command.host, command.mapping) {
            (CommandKind::Read, Some(host), _) => host.bytes.span(),
            (CommandKind::Map, _, Some(mapping)) if mapping.flags & CL_MAP_READ != 0 => {
                mapping.host_range()
            }
            (CommandKind::Write, Some(source), _) => {
                let source = source.bytes.span();
                for read in self.reads.iter_mut().rev().take(REACH) {
                    read.feeds_upload |= read.host.start < source.end
                        && source.start < read.host.end
                        && command.follows(order, read.id);
                }
                return;
            }
            _ => return,
        };
        if self.reads.len() >= self.sweep_at {
            self.reads.retain(|read| !order.is_complete(read.id));
            self.reads.drain(..self.reads.len().saturating_sub(MAX_UNFINISHED));
            self.sweep_at = 2 * self.reads.len() + 4;
        }
        if !command.blocking {
            self.reads.push(Read {
                id: command.id,
                place: command.place,
                host,
                feeds_upload: false,
            });
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        let (order, may_lack_last_calls) = (cx.model.order(), cx.model.may_lack_last_calls());
        for read in
            self.reads.iter().filter(|read| !read.feeds_upload && !order.is_complete(read.id))
        {
            cx.report(Cause::at(read.place), || {
                let diagnostic = Diagnostic::new(
                    format!("nothing ever waits for this non-blocking `{}`", read.place.api.name()),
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
    fn any_ordering_route_covers_it() {
        silent(&META, "EnqueueReadBuffer\nEnqueueReadBuffer blocking=1");
        silent(
            &META,
            "EnqueueReadBuffer event=E\nEnqueueTask queue=Q2 wait_list=E\nFinish queue=Q2",
        );
        silent(
            &META,
            "EnqueueReadBuffer event=E\nSetEventCallback event=E\nenter SetEventCallback E\nexit",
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
