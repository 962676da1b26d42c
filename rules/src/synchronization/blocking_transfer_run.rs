use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::api::{Api, CommandKind, Effect, ObjectKind};
use trace_lint_trace::model::{AddressMap, Command, LIMIT, QueueId};

use super::unblocking::Blocking;
use crate::patterns::{HOST_BYTES_PER_NS, IDLE_NS, Transfers};
use crate::{
    Category, Context, Diagnostic, GroupId, MIN_SAVING, MIN_SHARE, Meta, Need, Proposal, Remedy,
    Rule, Severity, Threshold, words,
};

/// What another recorder can put between two calls.
const TRACED_IDLE_NS: u64 = 30_000;

const LENGTH: Threshold = Threshold {
    name: "transfers",
    default: 3,
    meaning: "How many blocking transfers in a row it takes",
};

pub static META: Meta = Meta {
    id: "blocking-transfer-run",
    category: Category::Synchronization,
    severity: Severity::Warning,
    needs: &[Need::Ordering, Need::DeviceKind],
    thresholds: &[LENGTH, MIN_SAVING, MIN_SHARE],
    summary: "Several transfers in a row each block, where blocking on the last would do.",
    why: "Each blocking call costs a round trip to the device. An in-order queue completes its \
          commands in order, so one wait covers them all.",
    fix: "Pass `CL_FALSE` to all but the last. Leave their host memory alone until the last has \
          returned.",
    silent_when: "The host ranges overlap; the host works long enough in between to produce or \
                  consume the data; a write follows a read, on which it may depend; the device is \
                  no GPU; or the program is a benchmark. On NVIDIA's driver, ordinary memory \
                  counts only in writes of up to 64 KiB: other transfers of it are slower if they \
                  do not block.",
    basis: "AMD's OpenCL optimization guide, section 1.3.6; measured on an NVIDIA H200.",
    ..Meta::DEFAULT
};

struct Run {
    queue: QueueId,
    /// Those that are not counted yet, and the latest.
    transfers: Vec<Blocking>,
    hosts: AddressMap<()>,
    length: u64,
    ends_in_read: bool,
    group: Option<GroupId>,
}

impl Run {
    fn goes_on_with(&self, cx: &Context, command: &Command, next: &Blocking) -> bool {
        let Some(previous) = self.transfers.last() else { return false };
        let bytes = if self.ends_in_read { previous.transfer.bytes } else { next.transfer.bytes };
        let idle = if cx.model.info().shows_overhead() { IDLE_NS } else { TRACED_IDLE_NS };
        let has_worked = cx.timing().step.cost.work as u64 > idle.max(bytes / HOST_BYTES_PER_NS);
        self.queue == command.id.queue
            && !has_worked
            // A write may send what the host has made of the read before it.
            && !(self.ends_in_read && command.kind == CommandKind::Write)
            && self.hosts.overlapping(next.host.clone()).next().is_none()
            && self.hosts.len() < LIMIT
    }
}

#[derive(Default)]
pub struct BlockingTransferRun {
    found: Transfers,
    /// By thread.
    runs: FxHashMap<u64, Run>,
}

impl Rule for BlockingTransferRun {
    /// These may rely on the transfers so far, as may any other command.
    fn watches(&self, api: Api) -> bool {
        use Effect::{Release, SetUserEvent, Wait};
        matches!(api.effect(), Wait | SetUserEvent | Release(ObjectKind::Allocation))
    }

    fn call(&mut self, _: &mut Context, call: &Call) {
        self.runs.remove(&call.place.thread);
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        let run = self.runs.remove(&call.place.thread);
        let Some(next) = Blocking::of(cx, command) else { return };
        let mut run = run.filter(|run| run.goes_on_with(cx, command, &next)).unwrap_or_else(|| {
            let (queue, transfers, hosts) = (command.id.queue, Vec::new(), AddressMap::default());
            Run { queue, transfers, hosts, length: 0, ends_in_read: false, group: None }
        });
        run.hosts.insert(next.host.clone(), (), ());
        (run.length, run.ends_in_read) = (run.length + 1, command.kind == CommandKind::Read);
        if let Some(first) = run.transfers.first().filter(|_| run.length >= cx.threshold(&LENGTH)) {
            let group =
                *run.group.get_or_insert_with(|| self.found.add(cx, first.transfer, || ()).id);
            run.transfers
                .drain(..)
                .for_each(|earlier| cx.change(group, earlier.call, earlier.unblocked));
        }
        run.transfers.push(next);
        self.runs.insert(call.place.thread, run);
    }

    fn gap(&mut self, _: &mut Context) {
        self.runs.clear();
    }

    fn finish(&mut self, cx: &mut Context) {
        self.found.propose(cx, |_, group| {
            let message = format!(
                "the host blocks on each of several transfers in a row, where the last would do \
                 ({})",
                words::times(group.count)
            );
            let help = format!(
                "{} to all but the last of the run, unless one's result decides what the next \
                 does; leave their host memory alone until the last has returned",
                group.cause.place.api.vocabulary().stop_blocking
            );
            Some(Proposal::new(Remedy::Batch, Diagnostic::new(message, help)))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::savings::tests::saves;
    use crate::testing::{fires, silent};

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
