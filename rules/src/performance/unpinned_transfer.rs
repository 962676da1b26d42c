use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::device::DeviceKind;
use trace_lint_trace::model::{Command, DeviceId, Shape};

use super::waste::{MIN_SAVING, MIN_SHARE, Transfer, Wastes};
use crate::timing::{Cost, Remedy, Route, Ticket};
use crate::{Category, Context, Diagnostic, Meta, Need, Rule, Severity, Threshold, words};

/// Host ranges are forgotten past this many.
const MAX_RANGES: usize = 4096;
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
    on_by_default: true,
    needs: &[Need::Ordering, Need::DeviceKind],
    thresholds: &[REUSES, SMALL, MIN_SAVING, MIN_SHARE],
    summary: "Large transfers keep using the same ordinary host memory.",
    why: "A discrete GPU can only fetch from pinned memory. The driver copies ordinary memory to \
          a pinned buffer of its own, or pins it, in every transfer.",
    fix: "Create a `CL_MEM_ALLOC_HOST_PTR` buffer, map it once, and keep the data there. A \
          non-blocking transfer then really runs later, so wait for it before the host touches \
          the memory.",
    silent_when: "The memory is a mapped `CL_MEM_ALLOC_HOST_PTR` buffer or backs a \
                  `CL_MEM_USE_HOST_PTR` one; it is about as fast as a pinned transfer in the \
                  trace or the device probe; the device is not discrete; or the program is a \
                  benchmark. With no pinned transfer to compare with, there is no estimate.",
    basis: "AMD's OpenCL optimization guide, sections 1.3.1.1 and 1.4.2.3; measured on an NVIDIA \
            H200.",
};

#[derive(Clone, Copy)]
struct Unpinned {
    transfer: Transfer,
    ticket: Ticket,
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
    transfers: Wastes<Totals>,
    /// By host address: the first transfer, and how many there were.
    ranges: FxHashMap<u64, (Unpinned, u64)>,
}

impl UnpinnedTransfer {
    fn count(&mut self, cx: &mut Context, unpinned: Unpinned, reuses: u64) {
        let Unpinned { transfer, route, device, .. } = unpinned;
        let first = || Totals { route, device, duration: 0.0, most_reuses: 0 };
        let waste = &mut self.transfers.add_transfer(cx, transfer, 1, first).data;
        waste.data.duration += unpinned.duration;
        waste.data.most_reuses = waste.data.most_reuses.max(reuses);
        if unpinned.is_first_use {
            return;
        }
        let driver = *cx.timeline.driver();
        cx.timeline.claim(waste.account, unpinned.ticket, Remedy::Shorten, |cost| {
            let device = driver.empty_command() + driver.transfer(route, transfer.bytes)?;
            Some(Cost { device, drains: false, ..driver.warmed(cost) })
        });
    }
}

impl Rule for UnpinnedTransfer {
    fn follows(&self, kind: CommandKind) -> bool {
        matches!(kind, CommandKind::Read | CommandKind::Write)
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let Some(host) = command.host.filter(|_| !cx.usage.is_pinned) else { return };
        if cx.model.device(command.device()).kind != DeviceKind::Discrete {
            return;
        }
        let Some(transfer) =
            Transfer::of(command).filter(|transfer| transfer.bytes > cx.threshold(&SMALL))
        else {
            return;
        };
        // The driver looks after SVM itself.
        let address = host.bytes.span().start;
        if cx.model.svm_at(address).is_some()
            || cx.model.memory(transfer.root).is_some_and(|memory| memory.shape == Shape::Svm)
        {
            return;
        }
        let cost = cx.timeline.cost;
        let unpinned = Unpinned {
            transfer,
            ticket: cx.timeline.ticket,
            route: if host.is_written { Route::PinnedDownload } else { Route::PinnedUpload },
            device: command.device(),
            is_first_use: cx.usage.is_first_use,
            duration: command
                .times
                .map_or(0.0, |times| (times.duration() as f32).max(cost.call + cost.device)),
        };
        if self.ranges.len() == MAX_RANGES {
            self.ranges.clear();
        }
        let (first, uses) = self.ranges.entry(address).or_insert((unpinned, 0));
        *uses += 1;
        // Pinning memory for a single transfer costs more than it gains.
        match (*first, *uses) {
            (_, 1) => {}
            (first, 2) => {
                [first, unpinned].into_iter().for_each(|unpinned| self.count(cx, unpinned, 2))
            }
            (_, uses) => self.count(cx, unpinned, uses),
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        self.transfers.report_unless_tuning(cx, |cx, group| {
            let (totals, bytes) = (&group.data.data, group.data.bytes);
            let pinned = cx.timeline.driver_of(totals.device).transfer(totals.route, bytes).filter(|_| totals.duration > 0.0);
            // The copying that follows a non-blocking read shows only in the account.
            let balance = cx.timeline.ledger.balance(group.data.account).filter(|balance| balance.saved.is_some());
            let duration = totals.duration.max(pinned.zip(balance).map_or(0.0, |(pinned, balance)| pinned + balance.at_stake as f32));
            if totals.most_reuses < cx.threshold(&REUSES) || pinned.is_some_and(|pinned| duration < NEAR * pinned) {
                return None;
            }
            let (noun, direction) = if totals.route == Route::PinnedUpload { ("write", "from") } else { ("read", "to") };
            let (transfers, size) = (words::count(group.count, noun), words::bytes(bytes));
            let diagnostic = Diagnostic::new(
                format!("{transfers} of {size} in all go {direction} the same ordinary host memory"),
                "keep the data in a `CL_MEM_ALLOC_HOST_PTR` buffer that is mapped once, and pass its \
                 pointer here; wait for a non-blocking transfer before the host touches that memory",
            );
            let rate = |ns: f32| words::bytes((bytes as f32 / ns * 1e9) as u64);
            Some(match pinned {
                Some(pinned) => diagnostic.note(format!("they reach {}/s, and pinned memory {}/s", rate(duration), rate(pinned))),
                None => diagnostic,
            })
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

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
        assert_eq!(fires(&META, ROUNDS).diagnostic.saving, None);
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
