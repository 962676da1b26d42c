use std::ops::Range;

use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Command, ObjectId, QueueId};

use super::waste::{MIN_SAVING, MIN_SHARE, Transfer, Wastes};
use crate::subscriptions::Interest;
use crate::timing::{Account, Cost, Remedy, Route, Ticket};
use crate::{Category, Context, Diagnostic, Meta, Need, Rule, Severity, Threshold, words};

/// How many buffers can be filled in turns.
const MAX_RUNS: usize = 8;
/// Bounds what a run keeps until it is long enough.
const MAX_PIECES: u64 = 1024;

const PIECES: Threshold =
    Threshold { name: "transfers", default: 16, meaning: "How many transfers in a row it takes" };

const SMALL: Threshold = Threshold {
    name: "piece-bytes",
    default: 32 << 10,
    meaning: "The largest transfer that counts as a piece",
};

pub static META: Meta = Meta {
    id: "fragmented-transfers",
    category: Category::Transfers,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Ordering, Need::Arguments, Need::DeviceKind],
    thresholds: &[PIECES, SMALL, MIN_SAVING, MIN_SHARE],
    summary: "Many small transfers cover adjacent or evenly spaced ranges of one buffer.",
    why: "Each transfer has a fixed cost that is far above what a few kilobytes take on the bus.",
    fix: "Transfer the whole range in one call, or evenly spaced pieces with \
          `clEnqueueWriteBufferRect` or `clEnqueueReadBufferRect`.",
    silent_when: "Another command uses the buffer in between; the host ranges are neither \
                  adjacent nor evenly spaced; the device is no GPU; or the program is a \
                  benchmark.",
    basis: "AMD's OpenCL optimization guide, sections 1.3.1.1 and 1.3.6; measured on an NVIDIA \
            H200.",
};

#[derive(Clone)]
struct Piece {
    transfer: Transfer,
    ticket: Ticket,
    buffer: Range<u64>,
    host: Range<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Spacing {
    Adjacent,
    /// Equal pieces, this far apart in the buffer and on the host.
    Pitches(i64, i64),
}

impl Spacing {
    fn between(earlier: &Piece, later: &Piece) -> Option<Self> {
        let (a, b) = (earlier, later);
        let is_ascending = a.buffer.end == b.buffer.start && a.host.end == b.host.start;
        if is_ascending || (b.buffer.end == a.buffer.start && b.host.end == a.host.start) {
            return Some(Self::Adjacent);
        }
        let pitch = |a: &Range<u64>, b: &Range<u64>| b.start.wrapping_sub(a.start) as i64;
        let (buffer, host, size) =
            (pitch(&a.buffer, &b.buffer), pitch(&a.host, &b.host), a.transfer.bytes);
        let is_box = size == b.transfer.bytes
            && (buffer < 0) == (host < 0)
            && buffer.unsigned_abs().min(host.unsigned_abs()) >= size;
        is_box.then_some(Self::Pitches(buffer, host))
    }
}

struct Run {
    kind: (ObjectId, QueueId, CommandKind),
    spacing: Option<Spacing>,
    length: u64,
    /// Those that are not counted yet, and the latest.
    pieces: Vec<Piece>,
    account: Option<Account>,
}

#[derive(Default)]
pub struct FragmentedTransfers {
    /// With whether they are reads, and adjacent.
    pieces: Wastes<(bool, bool)>,
    runs: Vec<Run>,
    interest: Interest,
}

impl FragmentedTransfers {
    fn piece(cx: &Context, command: &Command) -> Option<Piece> {
        let transfer = Transfer::of(command)
            .filter(|transfer| (1..=cx.threshold(&SMALL)).contains(&transfer.bytes))?;
        let (host, buffer) =
            (command.host?.bytes.as_run()?, command.accesses.first()?.bytes.as_run()?);
        cx.model.device(command.device()).is_gpu.then_some(Piece {
            transfer,
            ticket: cx.timeline.ticket,
            buffer,
            host,
        })
    }
}

impl Rule for FragmentedTransfers {
    fn follows(&self, kind: CommandKind) -> bool {
        matches!(kind, CommandKind::Read | CommandKind::Write) || self.interest.is_roused()
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let Some(piece) = command.host.and_then(|_| Self::piece(cx, command)) else {
            // A consumer may need the pieces so far, or produce the next.
            let is_touched = |root| {
                command.has_unseen_accesses
                    || command.accesses.iter().any(|access| access.root == root)
            };
            return self.runs.retain(|run| !is_touched(run.kind.0));
        };
        self.interest.rouse(cx);
        let kind = (piece.transfer.root, command.id.queue, command.kind);
        let position = self.runs.iter().position(|run| run.kind.0 == kind.0).unwrap_or_else(|| {
            if self.runs.len() == MAX_RUNS {
                self.runs.remove(0);
            }
            self.runs.push(Run {
                kind,
                spacing: None,
                length: 0,
                pieces: Vec::new(),
                account: None,
            });
            self.runs.len() - 1
        });
        let run = &mut self.runs[position];
        let spacing = run
            .pieces
            .last()
            .filter(|_| run.kind == kind)
            .and_then(|last| Spacing::between(last, &piece));
        if spacing.is_none() || run.spacing.is_some_and(|known| Some(known) != spacing) {
            run.pieces.clear();
            (run.kind, run.spacing, run.length, run.account) = (kind, None, 0, None);
        } else {
            run.spacing = spacing;
        }
        run.length += 1;
        run.pieces.push(piece);
        if run.length < cx.threshold(&PIECES).clamp(2, MAX_PIECES) {
            return;
        }
        let shape = (command.kind == CommandKind::Read, spacing == Some(Spacing::Adjacent));
        let uncounted = usize::from(run.account.is_some());
        for piece in &run.pieces[uncounted..] {
            let account = self.pieces.add_transfer(cx, piece.transfer, 1, || shape).data.account;
            // The first becomes the one transfer, and the others' bytes still take their time.
            if run.account.replace(account).is_some() {
                let device = cx
                    .timeline
                    .driver()
                    .transfer(Route::Upload, piece.transfer.bytes)
                    .unwrap_or(0.0);
                cx.timeline.claim(account, piece.ticket, Remedy::Merge, |cost| {
                    Some(Cost { device, ..cost.dropped() })
                });
            }
        }
        run.pieces.drain(..run.pieces.len() - 1);
    }

    fn gap(&mut self, _: &mut Context) {
        self.runs.clear();
    }

    fn finish(&mut self, cx: &mut Context) {
        self.pieces.report_unless_tuning(cx, |_, group| {
            let (is_read, is_adjacent) = group.data.data;
            let (noun, verb) = if is_read { ("read", "Read") } else { ("write", "Write") };
            let (pieces, size) =
                (words::count(group.count, noun), words::bytes(group.data.bytes / group.count));
            let (spacing, call) = if is_adjacent {
                ("adjacent", "one call".to_owned())
            } else {
                ("evenly spaced", format!("one `clEnqueue{verb}BufferRect`"))
            };
            let when = if is_read {
                "before the host uses the first piece"
            } else {
                "once the host has filled every piece"
            };
            Some(Diagnostic::new(
                format!("{pieces} of about {size} cover {spacing} ranges of a buffer"),
                format!("{noun} them in {call}, {when}"),
            ))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const PIECES: &str = "SetKernelArg value=A
        repeat 21
        EnqueueWriteBuffer offset=$i*64 size=64 host_ptr=Host+$i*64 took=100000 !
        end
        EnqueueNDRangeKernel
        Finish";

    #[test]
    fn all_but_one_call_are_saved() {
        assert_eq!(saves(&META, PIECES, 2_000_000).count, 21);
    }

    #[test]
    fn evenly_spaced_pieces_make_a_rectangle() {
        let finding =
            fires(&META, &PIECES.replace("offset=$i*64", "offset=$i*128").replace("Write", "Read"));
        assert!(finding.diagnostic.help.contains("clEnqueueReadBufferRect"));
    }

    #[test]
    fn two_buffers_can_be_filled_in_turns() {
        fires(&META, &PIECES.replace("end", "EnqueueWriteBuffer memory=B size=4\nend"));
    }

    #[test]
    fn a_consumer_runs_in_between() {
        silent(&META, &PIECES.replace("end", "EnqueueNDRangeKernel\nend"));
    }

    #[test]
    fn the_host_ranges_cannot_be_joined() {
        silent(&META, &PIECES.replace("Host+$i*64", "Host"));
    }

    #[test]
    fn few_or_large_pieces_cost_little_more() {
        silent(&META, &PIECES.replace("repeat 21", "repeat 15"));
        silent(&META, &PIECES.replace("64", "65536"));
    }

    #[test]
    fn a_cpu_is_left_alone() {
        silent(&META, &format!("%device CPU_Device\n{PIECES}"));
    }
}
