use trace_lint_trace::model::Command;
use trace_lint_trace::{Call, Place};

use super::waste::{self, Cheap, MIN_SAVING, MIN_SHARE, Wastes};
use crate::timing::{Arrival, HostCall, Remedy};
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, Threshold, words};

/// Frames per second that displays and video are paced at.
const FRAME_RATES: [f64; 11] =
    [24.0, 25.0, 30.0, 50.0, 60.0, 72.0, 75.0, 90.0, 120.0, 144.0, 240.0];
/// How far a paced frame may be off, as a share of its length.
const PACING_TOLERANCE: f64 = 0.02;

const GAPS: Threshold = Threshold {
    name: "gaps",
    default: 10,
    meaning: "How many gaps before the same command it takes",
};

const GAP: Threshold = Threshold {
    name: "gap-us",
    default: 200,
    meaning: "The shortest gap that counts, in microseconds",
};

pub static META: Meta = Meta {
    id: "device-starvation",
    category: Category::Synchronization,
    severity: Severity::Note,
    on_by_default: true,
    needs: &[Need::Ordering, Need::DeviceTimes, Need::DeviceKind],
    thresholds: &[GAPS, GAP, MIN_SAVING, MIN_SHARE],
    summary: "The device keeps running out of commands while the host works.",
    why: "When host and device take turns, the program lasts as long as both together.",
    fix: "Prepare the next round while the device runs this one: enqueue, call `clFlush`, do the \
          host's work, and wait only then. That takes a second set of any memory that both rounds \
          use.",
    silent_when: "Another queue keeps the device busy; the rounds are paced like frames; another \
                  rule explains the gap; the device is no GPU; or the program is a tuner. The \
                  recorder's own time is no gap.",
    basis: "It follows from the device's times; measured on an NVIDIA H200.",
};

#[derive(Clone, Copy)]
struct Gap {
    /// The command that ends it.
    cause: Cause,
    arrival: Arrival,
}

struct Gaps {
    idle: u64,
    /// The call that fills most of a gap.
    filler: Option<HostCall>,
    latest: Place,
    paced: u64,
}

#[derive(Default)]
pub struct DeviceStarvation {
    gaps: Wastes<Gaps>,
    /// Other rules take until the next gap to claim this one's calls.
    latest: Option<Gap>,
}

fn is_frame(period: u64) -> bool {
    FRAME_RATES.iter().any(|rate| (period as f64 * rate / 1e9 - 1.0).abs() < PACING_TOLERANCE)
}

impl DeviceStarvation {
    fn judge(&mut self, cx: &mut Context, Gap { cause, arrival }: Gap) {
        let filler = arrival.longest_call.filter(|call| call.duration >= arrival.starved / 4);
        let mut causes = arrival.wait.into_iter().chain(filler.map(|call| call.ticket));
        // Another rule says more precisely what to do.
        if causes.any(|ticket| cx.timeline.is_claimed(ticket, Remedy::Unblock)) {
            return;
        }
        let first = || Gaps { idle: 0, filler, latest: cause.place, paced: 0 };
        let waste = &mut self.gaps.add(cx, cause, cx.threshold(&GAPS), first).data;
        let gaps = &mut waste.data;
        gaps.idle = gaps.idle.saturating_add(arrival.starved);
        gaps.paced += u64::from(is_frame(cause.place.time.saturating_sub(gaps.latest.time)));
        gaps.latest = cause.place;
        // A host that never waits overlaps the device already, and only less work would help.
        if let Some(wait) = arrival.wait {
            cx.timeline.claim(waste.account, wait, Remedy::Overlap, |cost| Some(cost.unblocked()));
        }
    }
}

impl Rule for DeviceStarvation {
    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let arrival = cx.timeline.arrival;
        if !cx.model.device(command.device()).is_gpu
            || arrival.starved / 1000 < cx.threshold(&GAP).max(1)
        {
            return;
        }
        let cause = Cause::at(command.place).kernel(command.launch.map(|launch| launch.name));
        if let Some(earlier) = self.latest.replace(Gap { cause, arrival }) {
            self.judge(cx, earlier);
        }
    }

    fn before_finish(&mut self, cx: &mut Context) {
        if let Some(last) = self.latest.take() {
            self.judge(cx, last);
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        if cx.usage.launches == 0 || cx.usage.sweeps.is_tuner() {
            return;
        }
        self.gaps.report(cx, Cheap::Kept, |cx, group| {
            let Gaps { idle, filler, paced, .. } = group.data.data;
            // A program that keeps to a frame rate has time to spare.
            if idle < waste::floor(cx) || paced > group.count / 4 * 3 {
                return None;
            }
            let next = words::command(cx.model, group.cause.place, group.cause.kernel);
            let (idle, gaps) = (words::duration(idle), words::count(group.count, "gap"));
            let diagnostic = Diagnostic::new(
                format!("the device idles for {idle}, in {gaps} before {next}"),
                "do less on the host between rounds, or do it after `clFlush` and before the wait, \
                 on memory that the commands in flight do not use",
            );
            Some(match filler {
                Some(call) => diagnostic.related(
                    call.place,
                    format!(
                        "`{}` takes {} of a gap",
                        call.place.api.name(),
                        words::duration(call.duration)
                    ),
                ),
                None => {
                    diagnostic.note("the program's own code fills the gaps, not calls to OpenCL")
                }
            })
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const TURNS: &str = "SetKernelArg value=A
        repeat 11
        EnqueueNDRangeKernel device=1000000 after=2000000 !
        EnqueueReadBuffer blocking=1
        end";

    #[test]
    fn the_shorter_side_can_hide_behind_the_longer() {
        assert_eq!(saves(&META, TURNS, 10_000_000).count, 10);
        saves(&META, &TURNS.replace("device=1000000", "device=4000000"), 20_000_000);
    }

    #[test]
    fn the_call_that_fills_the_gaps_is_named() {
        let script = TURNS.replace(" after=2000000", "").replace(
            "end",
            "P$i = CreateProgramWithSource\nBuildProgram program=P$i took=2000000\nend",
        );
        assert_eq!(
            fires(&META, &script).diagnostic.related[0].label,
            "`clBuildProgram` takes 2 ms of a gap"
        );
    }

    #[test]
    fn a_host_that_never_waits_gets_no_estimate() {
        assert_eq!(
            fires(&META, &TURNS.replace("EnqueueReadBuffer blocking=1", "Flush")).diagnostic.saving,
            None
        );
    }

    #[test]
    fn another_queue_keeps_the_device_busy() {
        silent(&META, &format!("EnqueueNDRangeKernel queue=Q2 device=90000000\n{TURNS}"));
    }

    #[test]
    fn the_recorders_time_is_no_gap() {
        silent(&META, &TURNS.replace("after=2000000", "after=2000000 own=1990000,0"));
    }

    #[test]
    fn frames_are_paced() {
        silent(&META, &TURNS.replace("after=2000000", "after=15660000"));
    }

    #[test]
    fn a_needless_wait_is_another_rules_finding() {
        silent(&META, &TURNS.replace("EnqueueReadBuffer blocking=1", "Finish"));
    }

    #[test]
    fn a_cpu_shares_its_cores_with_the_host() {
        silent(&META, &format!("%device CPU_Device\n{TURNS}"));
    }
}
