use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Command, CommandId, ObjectId};
use trace_lint_trace::{Call, Place};

use super::waste::{HOST_BYTES_PER_NS, IDLE_NS, MIN_SAVING, MIN_SHARE, Transfer, Wastes};
use crate::timing::{Cost, Remedy, Route};
use crate::usage::{Holding, Origin};
use crate::{Category, Context, Diagnostic, Meta, Need, Rule, Severity, words};

/// Reads are forgotten past this many.
const MAX_READS: usize = 1024;

pub static META: Meta = Meta {
    id: "round-trip-transfer",
    category: Category::Transfers,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::DataHashes, Need::Ordering, Need::Arguments],
    thresholds: &[MIN_SAVING, MIN_SHARE],
    summary: "Bytes are read from the device and written back unchanged.",
    why: "They cross the bus twice, though they were on the device all along.",
    fix: "Leave out the write, or copy on the device with `clEnqueueCopyBuffer` if the target is \
          another range. The read can go too, unless the host uses the bytes.",
    silent_when: "The target is in another context; the source was overwritten meanwhile, so the \
                  write restores it; the bytes repeat one pattern; or the program is a benchmark. \
                  The saving includes the read only if the host had no time to go through the \
                  bytes.",
    basis: "It follows from hashes of the data; measured on an NVIDIA H200.",
};

#[derive(Clone, Copy)]
struct Read {
    command: CommandId,
    root: ObjectId,
    context: Option<ObjectId>,
    holding: Holding,
    /// The timeline's `host_work` at the time.
    host_work: u64,
}

struct Trip {
    read: Place,
    is_in_place: bool,
    is_read_needless: bool,
}

#[derive(Default)]
pub struct RoundTripTransfer {
    trips: Wastes<Trip>,
    by_hash: FxHashMap<u64, Read>,
    /// The latest read, and where it goes.
    latest: Option<(Read, Range<u64>)>,
}

impl RoundTripTransfer {
    fn read(&mut self, cx: &Context, command: &Command, hash: Option<u64>) {
        self.latest = None;
        let holding = cx.usage.holding(command).filter(|holding| holding.place == command.place);
        let (Some(holding), Some(access), Some(host)) =
            (holding, command.accesses.first(), command.host)
        else {
            return;
        };
        let (root, context) = (access.root, command.queue.context);
        let read =
            Read { command: command.id, root, context, holding, host_work: cx.timeline.host_work };
        self.latest = host.bytes.as_run().map(|host| (read, host));
        if self.by_hash.len() == MAX_READS {
            self.by_hash.clear();
        }
        self.by_hash.extend(hash.map(|hash| (hash, read)));
    }

    /// The read whose bytes the write sends.
    fn source(&self, cx: &Context, command: &Command, hash: Option<u64>) -> Option<Read> {
        if let Some(hash) = hash {
            return self.by_hash.get(&hash).copied();
        }
        // Bytes that are still on their way have no hash, but the host cannot change them either.
        let ((read, host), order) = (self.latest.clone()?, cx.model.order());
        let is_chained = !order.is_complete(read.command) && command.follows(order, read.command);
        (is_chained && command.host?.bytes.as_run()? == host).then_some(read)
    }
}

impl Rule for RoundTripTransfer {
    fn follows(&self, kind: CommandKind) -> bool {
        matches!(kind, CommandKind::Read | CommandKind::Write)
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        // Zeros equal other zeros by chance.
        let Some(details) = call.details.filter(|details| !details.uniform) else { return };
        if command.kind == CommandKind::Read {
            return self.read(cx, command, details.hash);
        }
        let (Some(read), Some(transfer)) =
            (self.source(cx, command, details.hash), Transfer::of(command))
        else {
            return;
        };
        let held = cx.usage.held;
        // The target has had these bytes from an earlier write, which is `duplicate-upload`'s.
        if held.is_some_and(|held| held.origin != Origin::Read && held.has_hash(details.hash)) {
            return;
        }
        let is_in_place = held
            .is_some_and(|held| held.place == read.holding.place || held.has_hash(details.hash));
        // Only the host can take bytes to another context, or restore those that were overwritten.
        if !is_in_place
            && (read.context != command.queue.context
                || !cx.usage.still_holds(read.root, &read.holding))
        {
            return;
        }
        let host_work = cx.timeline.host_work - read.host_work;
        let is_read_needless = host_work < IDLE_NS.max(transfer.bytes / HOST_BYTES_PER_NS);
        let transfer = Transfer { cause: transfer.cause.variant(is_in_place), ..transfer };
        let trip = || Trip { read: read.holding.place, is_in_place, is_read_needless };
        let account = self.trips.add_transfer(cx, transfer, 1, trip).data.account;
        if is_read_needless {
            cx.timeline.drop_step(account, read.holding.ticket);
        }
        if is_in_place {
            return cx.timeline.drop_step(account, cx.timeline.ticket);
        }
        let driver = cx.timeline.driver();
        let (call, empty) = (driver.enqueue(), driver.empty_command());
        let copying = driver.transfer(Route::Copy, transfer.bytes).unwrap_or(0.0);
        cx.timeline.claim(account, cx.timeline.ticket, Remedy::Drop, |cost| {
            Some(Cost { call, device: empty + copying, ..cost.dropped() })
        });
    }

    fn gap(&mut self, _: &mut Context) {
        self.latest = None;
    }

    fn finish(&mut self, cx: &mut Context) {
        self.trips.report_unless_tuning(cx, |_, group| {
            let Trip { read, is_in_place, is_read_needless } = group.data.data;
            let (uploads, bytes) =
                (words::count(group.count, "upload"), words::bytes(group.data.bytes));
            let fix = if is_in_place {
                "leave out the write while the host does not change the bytes"
            } else {
                "copy on the device instead, as with `clEnqueueCopyBuffer`"
            };
            let diagnostic = Diagnostic::new(
                format!(
                    "bytes read from the device go back unchanged in {uploads}, {bytes} in all"
                ),
                format!("{fix}, and leave out the read too unless the host uses them"),
            );
            let diagnostic = diagnostic.related(read, "the bytes were read here");
            Some(diagnostic.note(if is_read_needless {
                "the saving includes the read, since the host had no time to go through the bytes"
            } else {
                "the saving is that of the write alone, since the host may use the bytes"
            }))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const TRIP: &str = "EnqueueNDRangeKernel
        EnqueueReadBuffer blocking=1 hash=0x11 device=2000000
        EnqueueWriteBuffer memory=B blocking=1 hash=0x11 device=3000000 !
        Finish";

    #[test]
    fn both_ways_are_saved_less_the_copy() {
        saves(&META, TRIP, 5_000_000);
        saves(&META, &format!("%fact copy_bandwidth 4096000\n{TRIP}"), 4_000_000);
    }

    #[test]
    fn a_host_that_may_use_the_bytes_keeps_the_read() {
        saves(&META, &TRIP.replace("memory=B", "after=500000"), 3_000_000);
    }

    #[test]
    fn an_unfinished_read_needs_no_hash() {
        fires(&META, &TRIP.replace("blocking=1 hash=0x11", ""));
        silent(&META, &TRIP.replace(" hash=0x11", ""));
    }

    #[test]
    fn changed_bytes_are_no_round_trip() {
        silent(&META, &TRIP.replacen("0x11", "0x22", 1));
    }

    #[test]
    fn another_context_is_out_of_the_devices_reach() {
        let other =
            "D = CreateContext\nQ2 = CreateCommandQueue context=D\nB = CreateBuffer context=D";
        silent(&META, &format!("{other}\n{}", TRIP.replace("memory=B", "memory=B queue=Q2")));
    }

    #[test]
    fn a_restore_is_needed() {
        silent(
            &META,
            &TRIP.replace("EnqueueWriteBuffer memory=B", "EnqueueFillBuffer\nEnqueueWriteBuffer"),
        );
    }

    #[test]
    fn uniform_bytes_match_by_chance() {
        silent(&META, &TRIP.replace("0x11", "0x11 uniform"));
    }
}
