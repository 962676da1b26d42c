use std::collections::VecDeque;

use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Command, CommandId, HostAccess};
use trace_lint_trace::{Call, Place};

use super::ordering_fix;
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "host-memory-reused-in-flight",
    category: Category::Correctness,
    severity: Severity::Error,
    on_by_default: true,
    needs: &[Need::Ordering],
    thresholds: &[],
    summary: "Two unordered transfers share host memory, and one of them fills it.",
    why: "A non-blocking transfer owns its host memory until it is complete. Which bytes end up \
          where depends on timing.",
    fix: "Order the two with an event, or give each its own host memory.",
    silent_when: "Both only read the host memory; rectangles interleave without touching; or an \
                  unset user event may yet order them. The latest 64 unfinished transfers are compared.",
    basis: "OpenCL specification, `clEnqueueReadBuffer` and `clEnqueueWriteBuffer`.",
};

const REMEMBERED: usize = 64;

struct Transfer {
    id: CommandId,
    gate: Option<CommandId>,
    host: HostAccess,
    place: Place,
}

#[derive(Default)]
pub struct HostMemoryReusedInFlight {
    /// Oldest first.
    unfinished: VecDeque<Transfer>,
}

impl Rule for HostMemoryReusedInFlight {
    fn follows(&self, kind: CommandKind) -> bool {
        matches!(kind, CommandKind::Read | CommandKind::Write)
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let Some(host) = command.host else { return };
        let order = cx.model.order();
        while self.unfinished.front().is_some_and(|oldest| order.is_complete(oldest.id)) {
            self.unfinished.pop_front();
        }
        let rival = self.unfinished.iter().rfind(|earlier| {
            (host.is_written || earlier.host.is_written)
                && host.bytes.spans_meet(&earlier.host.bytes)
                && command.races_with(order, earlier.id, earlier.gate)
                && host.bytes.overlaps(&earlier.host.bytes)
        });
        if let Some(earlier) = rival {
            cx.report(Cause::at(command.place).variant(earlier.place.api.name()), || {
                let verb = |host: HostAccess| if host.is_written { "fills" } else { "sends" };
                let (api, other) = (command.place.api.name(), earlier.place.api.name());
                Diagnostic::new(
                    format!(
                        "`{api}` {} host memory that an unfinished `{other}` still {}",
                        verb(host),
                        verb(earlier.host)
                    ),
                    format!(
                        "{}; or give each its own host memory",
                        ordering_fix(earlier.id.queue == command.id.queue)
                    ),
                )
                .related(earlier.place, "nothing orders this transfer before it")
            });
        }
        if !command.blocking {
            if self.unfinished.len() == REMEMBERED {
                self.unfinished.pop_front();
            }
            self.unfinished.push_back(Transfer {
                id: command.id,
                gate: command.gate,
                host,
                place: command.place,
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    #[test]
    fn an_upload_races_with_the_read_that_feeds_it() {
        let finding = fires(&META, "EnqueueReadBuffer\nEnqueueWriteBuffer queue=Q2 memory=B !");
        assert_eq!(
            finding.diagnostic.message,
            "`clEnqueueWriteBuffer` sends host memory that an unfinished `clEnqueueReadBuffer` still fills"
        );
    }

    #[test]
    fn ordered_transfers_are_silent() {
        silent(&META, "EnqueueReadBuffer\nEnqueueWriteBuffer memory=B");
        silent(
            &META,
            "EnqueueReadBuffer event=E\nEnqueueWriteBuffer queue=Q2 memory=B wait_list=E",
        );
        silent(&META, "EnqueueWriteBuffer blocking=1\nEnqueueReadBuffer queue=Q2 memory=B");
    }

    #[test]
    fn two_uploads_may_share_a_source() {
        silent(&META, "EnqueueWriteBuffer\nEnqueueWriteBuffer queue=Q2 memory=B");
    }

    #[test]
    fn rectangles_may_interleave() {
        let columns = |x| {
            format!("EnqueueReadBufferRect region=16,8,1 host_row_pitch=32
            EnqueueReadBufferRect queue=Q2 memory=B region=16,8,1 host_row_pitch=32 host_origin={x},0,0 !")
        };
        silent(&META, &columns(16));
        fires(&META, &columns(15));
    }
}
