use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Bytes, Command, InFlight};
use trace_lint_trace::{Call, Place};

use crate::patterns::ordering_fix;
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "host-memory-reused-in-flight",
    category: Category::Correctness,
    severity: Severity::Error,
    needs: &[Need::Ordering],
    summary: "Two unordered transfers share host memory, and one of them fills it.",
    why: "A non-blocking transfer owns its host memory until it is complete. Which bytes end up \
          where depends on timing.",
    fix: "Order the two with an event, or give each its own host memory.",
    silent_when: "Both only read the host memory; rectangles interleave without touching; or an \
                  unset user event may yet order them.",
    basis: "OpenCL specification, `clEnqueueReadBuffer` and `clEnqueueWriteBuffer`.",
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct HostMemoryReusedInFlight {
    /// By whether they fill the host memory.
    transfers: InFlight<(), bool, (Bytes, bool, Place)>,
}

impl Rule for HostMemoryReusedInFlight {
    fn follows(&self, kind: CommandKind) -> bool {
        kind.is_transfer()
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let (model, Some(host)) = (cx.model, command.host) else { return };
        let order = model.order();
        let rival = self.transfers.find_unordered(
            order,
            command,
            ((), host.bytes.span()),
            |fills| fills || host.is_written,
            |past| host.bytes.overlaps(&past.value.0) && !past.may_be_ordered_with(order, command),
        );
        if let Some(earlier) = rival {
            let (_, earlier_fills, place) = earlier.value;
            cx.report(Cause::at(command.place).variant(place.api.name()), || {
                let verb = |fills| if fills { "fills" } else { "sends" };
                let (this, does) = (command.place.api.name(), verb(host.is_written));
                let (that, still) = (place.api.name(), verb(earlier_fills));
                let fix = ordering_fix(model, earlier.command, command);
                Diagnostic::new(
                    format!(
                        "`{this}` {does} host memory that an unfinished `{that}` still {still}"
                    ),
                    format!("{fix}; or give each its own host memory"),
                )
                .related(place, "nothing orders this transfer before it")
            });
        }
        if !command.blocking {
            let key = ((), host.is_written, host.bytes.span());
            let value = (host.bytes, host.is_written, command.place);
            self.transfers.add(order, command, key, value, |old, new| old.0 == new.0);
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        if let Some(overflow) = self.transfers.overflow() {
            cx.unchecked(&overflow.reason());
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
