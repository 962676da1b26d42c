use std::ops::Range;

use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Command, CommandId, Content, ObjectId, Origin};
use trace_lint_trace::{Call, Place};

use crate::patterns::{HOST_BYTES_PER_NS, IDLE_NS, Recent, Transfer, Transfers, keeping_order};
use crate::{
    Category, Change, Context, Cost, Diagnostic, MIN_SAVING, MIN_SHARE, Meta, Need, Proposal,
    Remedy, Route, Rule, Severity, words,
};

pub static META: Meta = Meta {
    id: "round-trip-transfer",
    category: Category::Transfers,
    severity: Severity::Warning,
    needs: &[Need::DataHashes, Need::Ordering, Need::Arguments],
    supersedes: &["duplicate-upload"],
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
    ..Meta::DEFAULT
};

#[derive(Clone, Copy)]
struct Read {
    command: CommandId,
    context: Option<ObjectId>,
    content: Content,
    /// [`crate::Timing::host_work`] at the time.
    host_work: u64,
}

struct Trip {
    read: Place,
    is_in_place: bool,
    is_read_needless: bool,
}

#[derive(Default)]
pub struct RoundTripTransfer {
    trips: Transfers<Trip>,
    by_hash: Recent<u64, Read>,
    /// The latest read, and where it goes.
    latest: Option<(Read, Range<u64>)>,
}

impl RoundTripTransfer {
    fn read(&mut self, cx: &Context, command: &Command) {
        self.latest = None;
        let Some((content, host)) = command.contents.after.zip(command.host) else { return };
        let (context, host_work) = (command.queue.context, cx.timing().host_work);
        let read = Read { command: command.id, context, content, host_work };
        self.latest = host.bytes.as_run().map(|host| (read, host));
        if let Some(hash) = content.hash {
            *self.by_hash.get_or_insert_with(hash, || read) = read;
        }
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
        kind.is_transfer()
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        // Zeros equal other zeros by chance.
        let Some(details) = call.details.filter(|details| !details.uniform) else { return };
        if command.kind == CommandKind::Read {
            return self.read(cx, command);
        }
        let Some((read, transfer)) =
            self.source(cx, command, details.hash).zip(Transfer::of(command))
        else {
            return;
        };
        let is_same =
            |held: &Content| held.call == read.content.call || held.has_hash(details.hash);
        let is_in_place = match command.contents.before.filter(is_same) {
            Some(held) if held.origin == Origin::Download => true,
            // The bytes have made the trip already, in the write that put them there.
            Some(_) => return,
            None => false,
        };
        // Only the host can take bytes to another context, or restore those that were overwritten.
        if !is_in_place
            && (read.context != command.queue.context || !cx.model.still_holds(&read.content))
        {
            return;
        }
        let (step, driver) = (cx.timing().step, cx.timing().driver());
        let host_work = cx.timing().host_work - read.host_work;
        let is_read_needless = host_work < IDLE_NS.max(transfer.bytes / HOST_BYTES_PER_NS);
        let transfer = Transfer { cause: transfer.cause.variant(is_in_place), ..transfer };
        let trip = || Trip { read: read.content.place, is_in_place, is_read_needless };
        let group = self.trips.add(cx, transfer, trip).id;
        if is_read_needless {
            cx.change(group, read.content.call, Change::Remove);
        }
        let copying =
            driver.empty_command() + driver.transfer(Route::Copy, transfer.bytes).unwrap_or(0.0);
        let copy = Cost { call: driver.enqueue(), device: copying, ..step.cost.dropped() };
        cx.change(group, step.call, if is_in_place { Change::Remove } else { Change::To(copy) });
    }

    fn gap(&mut self, _: &mut Context) {
        self.latest = None;
    }

    fn finish(&mut self, cx: &mut Context) {
        self.by_hash.report_limit(cx, "reads of different bytes");
        self.trips.propose(cx, |cx, group| {
            let (Trip { read, is_in_place, is_read_needless }, write) = (&group.data.data, group.cause.place);
            let (uploads, bytes) = (words::count(group.count, "upload"), words::bytes(group.data.bytes));
            let fix = match is_in_place {
                true => "leave out the write while the host does not change the bytes".to_owned(),
                false => format!("copy on the device instead, as with {}", write.api.vocabulary().device_copy),
            };
            let diagnostic = Diagnostic::new(
                format!("bytes read from the device go back unchanged in {uploads}, {bytes} in all"),
                format!("{fix}, and leave out the read too unless the host uses them"),
            )
            .related(*read, "the bytes were read here")
            .note(match is_read_needless {
                true => "the saving includes the read, since the host had no time to go through the bytes",
                false => "the saving is that of the write alone, since the host may use the bytes",
            });
            let diagnostic = keeping_order(cx, write, diagnostic);
            Some(Proposal::new(Remedy::Drop, keeping_order(cx, *read, diagnostic)))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::savings::tests::saves;
    use crate::testing::{fires, silent};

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
