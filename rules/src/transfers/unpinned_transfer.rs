use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::device::DeviceKind;
use trace_lint_trace::model::{Command, DeviceId};
use trace_lint_trace::operation::Placement;

use crate::patterns::{Recent, Transfer, Transfers};
use crate::{
    Category, Change, Context, Cost, Diagnostic, MIN_SAVING, MIN_SHARE, Meta, Need, Proposal,
    Remedy, Route, Rule, Severity, Step, Threshold, words,
};

/// A transfer that takes less than this many times as long as a pinned one is about as fast.
const NEAR: f32 = 1.3;

const REUSES: Threshold = Threshold {
    name: "transfers",
    default: 10,
    meaning: "How many transfers of one host range it takes",
};

const SMALL: Threshold = Threshold {
    name: "small-bytes",
    default: 32 << 10,
    meaning: "Transfers up to this size do not count",
};

pub static META: Meta = Meta {
    id: "unpinned-transfer",
    category: Category::Transfers,
    severity: Severity::Warning,
    needs: &[Need::Ordering, Need::DeviceKind],
    thresholds: &[REUSES, SMALL, MIN_SAVING, MIN_SHARE],
    summary: "Large transfers keep using the same ordinary host memory.",
    why: "A discrete GPU can only fetch from pinned memory. The driver copies ordinary memory to a \
          pinned buffer of its own, or pins it, in every transfer.",
    fix: "Create a `CL_MEM_ALLOC_HOST_PTR` buffer, map it once, and keep the data there. A \
          non-blocking transfer then really runs later, so wait for it before the host touches the \
          memory.",
    silent_when: "The memory is a mapped `CL_MEM_ALLOC_HOST_PTR` buffer or backs a \
                  `CL_MEM_USE_HOST_PTR` one; it is about as fast as a pinned transfer in the trace \
                  or the device probe; the device is not discrete; or the program is a benchmark. \
                  With no pinned transfer to compare with, there is no estimate.",
    basis: "AMD's OpenCL optimization guide, sections 1.3.1.1 and 1.4.2.3; measured on an NVIDIA \
            H200.",
    ..Meta::DEFAULT
};

#[derive(Clone, Copy)]
struct Unpinned {
    transfer: Transfer,
    step: Step,
    route: Route,
    device: DeviceId,
    is_first_use: bool,
    /// 0 if unknown.
    duration: f32,
}

struct Totals {
    route: Route,
    device: DeviceId,
    duration: f32,
    most_reuses: u64,
}

#[derive(Default)]
pub struct UnpinnedTransfer {
    transfers: Transfers<Totals>,
    /// By host address: the first transfer, and how many there were.
    ranges: Recent<u64, (Unpinned, u64)>,
}

impl UnpinnedTransfer {
    fn count(&mut self, cx: &mut Context, unpinned: Unpinned, reuses: u64) {
        let Unpinned { transfer, step, route, device, .. } = unpinned;
        let group = self.transfers.add(cx, transfer, || Totals {
            route,
            device,
            duration: 0.0,
            most_reuses: 0,
        });
        let totals = &mut group.data.data;
        totals.duration += unpinned.duration;
        totals.most_reuses = totals.most_reuses.max(reuses);
        // The first command on a buffer also pays for its allocation.
        if !unpinned.is_first_use {
            let driver = cx.timing().driver();
            let change = driver.transfer(route, transfer.bytes).map_or(Change::Unknown, |bus| {
                Change::To(Cost {
                    device: driver.empty_command() + bus,
                    drains: false,
                    ..driver.warmed(step.cost)
                })
            });
            cx.change(group.id, step.call, change);
        }
    }
}

impl Rule for UnpinnedTransfer {
    fn follows(&self, kind: CommandKind) -> bool {
        kind.is_transfer()
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let (model, Some(host)) = (cx.model, command.host.filter(|host| !host.is_pinned)) else {
            return;
        };
        if model.device(command.device()).kind != DeviceKind::Discrete {
            return;
        }
        let Some(transfer) = Transfer::of(command).filter(|it| it.bytes > cx.threshold(&SMALL))
        else {
            return;
        };
        // The driver looks after managed memory itself.
        let is_managed = |root| {
            model.memory(root).is_some_and(|it| it.properties.placement == Placement::Managed)
        };
        if command.accesses.iter().any(|access| is_managed(access.root)) {
            return;
        }
        let step = cx.timing().step;
        let unpinned = Unpinned {
            transfer,
            step,
            route: if host.is_written { Route::PinnedDownload } else { Route::PinnedUpload },
            device: command.device(),
            is_first_use: command.is_first_use,
            duration: command
                .times
                .map_or(0.0, |it| (it.duration() as f32).max(step.cost.call + step.cost.device)),
        };
        let (first, uses) =
            self.ranges.get_or_insert_with(host.bytes.span().start, || (unpinned, 0));
        *uses += 1;
        // Pinning memory for a single transfer costs more than it gains.
        match (*first, *uses) {
            (_, 1) => {}
            (first, 2) => [first, unpinned].into_iter().for_each(|each| self.count(cx, each, 2)),
            (_, uses) => self.count(cx, unpinned, uses),
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        self.ranges.report_limit(cx, "host ranges");
        self.transfers.propose(cx, |cx, group| {
            let (Totals { route, device, duration, most_reuses }, bytes) =
                (&group.data.data, group.data.bytes);
            if *most_reuses < cx.threshold(&REUSES) {
                return None;
            }
            let (noun, direction) =
                if *route == Route::PinnedUpload { ("write", "from") } else { ("read", "to") };
            let (transfers, size) = (words::count(group.count, noun), words::bytes(bytes));
            let diagnostic = Diagnostic::new(
                format!(
                    "{transfers} of {size} in all go {direction} the same ordinary host memory"
                ),
                format!(
                    "keep the data in {}, and pass its pointer here; wait for a non-blocking \
                     transfer before the host touches that memory",
                    group.cause.place.api.vocabulary().pinned_memory
                ),
            );
            let (proposal, seen) = (Proposal::new(Remedy::Shorten, diagnostic), *duration);
            let pinned =
                cx.timing().driver_of(*device).transfer(*route, bytes).filter(|_| seen > 0.0);
            let Some(pinned) = pinned else { return Some(proposal) };
            Some(proposal.revise(move |mut proposal, estimate| {
                // The copying that follows a non-blocking read shows only in the estimate.
                let removed =
                    estimate.saved_ns.map_or(0.0, |_| pinned + estimate.removed_ns as f32);
                let (seen, rate) =
                    (seen.max(removed), |ns: f32| words::bytes((bytes as f32 / ns * 1e9) as u64));
                let note =
                    format!("they reach {}/s, and pinned memory {}/s", rate(seen), rate(pinned));
                proposal.diagnostic.notes.push(note);
                (seen >= NEAR * pinned).then_some(proposal)
            }))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::savings::tests::saves;
    use crate::testing::{fires, silent};

    const PROBE: &str = "%fact pinned_write_bandwidth 10000000000\n";
    const ROUNDS: &str = "A = CreateBuffer size=2000000
        SetKernelArg value=A
        repeat 11
        EnqueueWriteBuffer blocking=1 size=2000000 device=1000000 !
        EnqueueNDRangeKernel
        end";
    const PINNED: &str = "S = CreateBuffer flags=CL_MEM_ALLOC_HOST_PTR size=2000000
        Pinned = EnqueueMapBuffer memory=S size=2000000 map_flags=CL_MAP_WRITE\n";

    #[test]
    fn the_difference_to_the_probes_bandwidth_is_saved() {
        assert_eq!(saves(&META, &format!("{PROBE}{ROUNDS}"), 8_000_000).count, 11);
    }

    #[test]
    fn a_pinned_transfer_in_the_trace_serves_as_well() {
        let sample =
            "EnqueueWriteBuffer memory=B host_ptr=Pinned size=2000000 device=500000 blocking=1";
        saves(&META, &format!("%legacy\n{PINNED}{sample}\n{ROUNDS}"), 5_000_000);
    }

    #[test]
    fn with_nothing_to_compare_there_is_no_estimate() {
        assert_eq!(fires(&META, ROUNDS).saving, None);
    }

    #[test]
    fn pinned_memory_is_the_fix() {
        silent(&META, &format!("{PINNED}{}", ROUNDS.replace("blocking=1", "host_ptr=Pinned")));
        silent(
            &META,
            &format!(
                "S = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Host size=2000000\n{ROUNDS}"
            ),
        );
    }

    #[test]
    fn it_is_about_as_fast_already() {
        silent(&META, &format!("%fact pinned_write_bandwidth 2400000000\n{ROUNDS}"));
    }

    #[test]
    fn memory_that_is_hardly_reused_is_not_worth_pinning() {
        silent(&META, &ROUNDS.replace("blocking=1", "host_ptr=H$i"));
        silent(&META, &ROUNDS.replace("repeat 11", "repeat 9"));
    }

    #[test]
    fn small_transfers_gain_nothing() {
        silent(&META, &ROUNDS.replace("2000000", "32768"));
    }

    #[test]
    fn shared_memory_has_no_bus() {
        silent(&META, &format!("%device Spectre\n{ROUNDS}"));
    }
}
