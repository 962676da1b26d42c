use std::ops::Range;

use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Command, Wait, WaitKind};
use trace_lint_trace::{Call, Format};

use super::unblocking::{Blocking, PerQueue};
use super::waste::{self, HOST_BYTES_PER_NS, IDLE_NS, MIN_SAVING, MIN_SHARE, Wastes};
use crate::subscriptions::Interest;
use crate::timing::{Account, Remedy};
use crate::{Category, Context, Diagnostic, Meta, Need, Rule, Severity, Threshold};

/// A longer run is taken as several.
const MAX_RUN: usize = 256;
/// What another recorder can put between two calls.
const LEGACY_IDLE_NS: u64 = 30_000;

const LENGTH: Threshold = Threshold {
    name: "transfers",
    default: 3,
    meaning: "How many blocking transfers in a row it takes",
};

pub static META: Meta = Meta {
    id: "blocking-transfer-run",
    category: Category::Synchronization,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Ordering, Need::DeviceKind],
    thresholds: &[LENGTH, MIN_SAVING, MIN_SHARE],
    summary: "Several transfers in a row each block, where blocking on the last would do.",
    why: "Each blocking call costs a round trip to the device. An in-order queue completes its \
          commands in order, so one wait covers them all.",
    fix: "Pass `CL_FALSE` to all but the last. Leave their host memory alone until the last has \
          returned.",
    silent_when: "The host ranges overlap; the host works long enough in between to produce or \
                  consume the data; a write follows a read, on which it may depend; the device is \
                  no GPU; or the program is a benchmark. On NVIDIA's driver, ordinary memory counts \
                  only in writes of up to 64 KiB: other transfers of it are slower if they do not \
                  block.",
    basis: "AMD's OpenCL optimization guide, section 1.3.6; measured on an NVIDIA H200.",
};

#[derive(Default)]
struct Run {
    /// Those that are not claimed yet, and the latest.
    transfers: Vec<Blocking>,
    hosts: Vec<Range<u64>>,
    /// From the lowest of `hosts` to the highest.
    hull: Range<u64>,
    ends_in_read: bool,
    account: Option<Account>,
}

impl Run {
    #[inline]
    fn end(&mut self) {
        self.transfers.clear();
        self.hosts.clear();
        self.account = None;
    }

    fn overlaps(&self, host: &Range<u64>) -> bool {
        let meets = |other: &Range<u64>| other.start < host.end && host.start < other.end;
        meets(&self.hull) && self.hosts.iter().any(meets)
    }
}

#[derive(Default)]
pub struct BlockingTransferRun {
    runs: Wastes,
    queues: PerQueue<Run>,
    interest: Interest,
}

impl Rule for BlockingTransferRun {
    fn follows(&self, kind: CommandKind) -> bool {
        matches!(kind, CommandKind::Read | CommandKind::Write) || self.interest.is_roused()
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        if !command.blocking && !self.interest.is_roused() {
            return;
        }
        self.interest.rouse(cx);
        // Another queue relies on what has been transferred so far.
        cx.usage.taken_from.iter().for_each(|&other| self.queues.of(other).end());
        let run = self.queues.of(command.id.queue);
        let (Some(blocking), Some(host)) = (Blocking::of(cx, command), command.host) else {
            return run.end();
        };
        let (host, is_read) = (host.bytes.span(), command.kind == CommandKind::Read);
        if let Some(previous) = run.transfers.last() {
            let bytes =
                if run.ends_in_read { previous.transfer.bytes } else { blocking.transfer.bytes };
            let idle =
                if cx.model.info().format == Format::Recorded { IDLE_NS } else { LEGACY_IDLE_NS };
            let has_worked = cx.timeline.cost.work as u64 > idle.max(bytes / HOST_BYTES_PER_NS);
            if has_worked
                || (run.ends_in_read && !is_read)
                || run.overlaps(&host)
                || run.hosts.len() == MAX_RUN
            {
                run.end();
            }
        }
        run.hull = match run.hosts.len() {
            0 => host.clone(),
            _ => run.hull.start.min(host.start)..run.hull.end.max(host.end),
        };
        run.hosts.push(host);
        run.ends_in_read = is_read;
        if let Some(first) =
            run.transfers.first().filter(|_| run.hosts.len() as u64 >= cx.threshold(&LENGTH))
        {
            let account = *run.account.get_or_insert_with(|| {
                self.runs.add_transfer(cx, first.transfer, 1, || ()).data.account
            });
            run.transfers.drain(..).for_each(|earlier| earlier.claim(cx, account, Remedy::Batch));
        }
        run.transfers.push(blocking);
    }

    fn wait(&mut self, cx: &mut Context, _: &Call, wait: &Wait) {
        if let WaitKind::Finish(queue) = wait.kind
            && let Some(run) = cx.model.queue(queue).and_then(|queue| self.queues.get(queue.id))
        {
            run.end();
        }
    }

    fn gap(&mut self, _: &mut Context) {
        self.queues.clear();
    }

    fn finish(&mut self, cx: &mut Context) {
        self.runs.report_unless_tuning(cx, |_, group| {
            Some(Diagnostic::new(
                format!(
                    "the host blocks on each of several transfers in a row, where the last would do ({})",
                    waste::times(group.count)
                ),
                "pass `CL_FALSE` to all but the last of the run, unless one's result decides what \
                 the next does; leave their host memory alone until the last has returned",
            ))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const RUNS: &str = "SetKernelArg value=A
        SetKernelArg index=1 value=B
        repeat 20
        EnqueueNDRangeKernel
        EnqueueReadBuffer blocking=1 host_ptr=X took=25000 !
        EnqueueReadBuffer blocking=1 host_ptr=Y took=25000 memory=B
        EnqueueReadBuffer blocking=1 host_ptr=Z took=25000 offset=4096
        end";

    #[test]
    fn all_but_the_last_round_trip_are_saved() {
        assert_eq!(saves(&META, RUNS, 2_000_000).count, 20);
        fires(&META, &RUNS.replace("Read", "Write"));
    }

    #[test]
    fn two_are_no_run() {
        silent(
            &META,
            &RUNS.replace("blocking=1 host_ptr=Z", "host_ptr=Z").replace("25000", "90000"),
        );
    }

    #[test]
    fn a_reused_staging_area_needs_each_wait() {
        silent(&META, &RUNS.replace("host_ptr=Z", "host_ptr=X+100"));
    }

    #[test]
    fn the_host_may_consume_each_result() {
        silent(&META, &RUNS.replace("host_ptr=Y", "host_ptr=Y after=50000"));
    }

    #[test]
    fn a_write_may_depend_on_the_read_before() {
        silent(
            &META,
            &RUNS.replace("ReadBuffer blocking=1 host_ptr=Z", "WriteBuffer blocking=1 host_ptr=Z"),
        );
    }

    #[test]
    fn a_bandwidth_test_runs_no_kernel() {
        silent(&META, &RUNS.replace("EnqueueNDRangeKernel", "Finish"));
    }

    #[test]
    fn on_nvidias_driver_ordinary_memory_gains_only_in_small_writes() {
        let reads = format!("%device NVIDIA H200\n{RUNS}");
        silent(&META, &reads);
        let writes = reads.replace("Read", "Write");
        fires(&META, &writes);
        silent(&META, &writes.replace("blocking=1", "blocking=1 size=65537"));
        let pinned = "S = CreateBuffer flags=CL_MEM_ALLOC_HOST_PTR size=30000
            X = EnqueueMapBuffer memory=S size=30000 map_flags=CL_MAP_READ\nSetKernelArg";
        let reads = reads.replace("=Y", "=X+10000").replace("=Z", "=X+20000");
        fires(&META, &reads.replacen("SetKernelArg", pinned, 1));
    }

    #[test]
    fn a_cpu_gains_nothing() {
        silent(&META, &format!("%device CPU_Device\n{RUNS}"));
    }
}
