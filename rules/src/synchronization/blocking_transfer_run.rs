use rustc_hash::FxHashMap;
use trace_lint_trace::family::Family;
use trace_lint_trace::model::{AddressMap, Command, LIMIT, Wait};
use trace_lint_trace::{Call, Place};

use super::unblocking::Blocking;
use crate::patterns::{HOST_BYTES_PER_NS, IDLE_NS, Transfers};
use crate::{
    Category, Context, Diagnostic, Example, GroupId, MIN_SAVING, MIN_SHARE, Meta, Need, Proposal,
    Remedy, Rule, Severity, Threshold, words,
};

/// Another recorder's overhead can put this many nanoseconds between two adjacent calls.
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
    api_families: Family::WITH_COMMANDS,
    needs: &[Need::Ordering, Need::DeviceKind, Need::Handles],
    thresholds: &[LENGTH, MIN_SAVING, MIN_SHARE],
    has_timed_trigger: true,
    summary: "Several transfers in a row each block, where blocking on the last would do.",
    why: "Each blocking call costs a round trip to the device. An in-order queue completes its \
          commands in order, so one wait covers them all.",
    fix: "For all but the last, pass `CL_FALSE` or use `cudaMemcpyAsync`. Leave their host memory \
          alone until the last has returned.",
    silent_when: "The host ranges overlap; the host works long enough in between to produce or \
                  consume the data; a write follows a read, on which it may depend; a wait also \
                  covers an earlier transfer, or memory that is then freed; the device is no GPU; \
                  or the program is a benchmark. On NVIDIA's driver, ordinary memory counts only \
                  in writes of up to 64 KiB: other transfers of it are slower if they do not \
                  block.",
    basis: "AMD's OpenCL optimization guide, section 1.3.6; measured on an NVIDIA H200.",
    example: Some(Example {
        before: "
            for (int i = 0; i < 4; i++) {
              cl_bool blocks = CL_TRUE;
              clEnqueueReadBuffer(queue, parts[i], blocks, 0, bytes, host + i * bytes / 4,
                                  0, NULL, NULL);
            }",
        after: "
            for (int i = 0; i < 4; i++) {
              cl_bool blocks = i == 3;
              clEnqueueReadBuffer(queue, parts[i], blocks, 0, bytes, host + i * bytes / 4,
                                  0, NULL, NULL);
            }",
    }),
    ..Meta::DEFAULT
};

/// Blocking transfers that one thread has made in a row.
#[derive(Default)]
struct Run {
    /// The transfers whose changes are not recorded yet. The latest is always among them.
    pending: Vec<Blocking>,
    /// The host memory of all its transfers.
    hosts: AddressMap<()>,
    length: u64,
    /// Set once the run is long enough.
    group: Option<GroupId>,
}

impl Run {
    fn goes_on_with(&self, cx: &Context, next: &Blocking, wait: &Wait) -> bool {
        let Some(previous) = self.pending.last() else { return false };
        // Something relies on the previous wait, such as a free or an earlier non-blocking read.
        if wait.replaces != Some(previous.transfer.cause.place) {
            return false;
        }
        // A write may send what the host has made of the read before it.
        if previous.is_read && !next.is_read {
            return false;
        }
        // The host had time to consume the previous result, or to produce the next source.
        let bytes = if previous.is_read { previous.transfer.bytes } else { next.transfer.bytes };
        let idle = if cx.model.info().shows_overhead() { IDLE_NS } else { TRACED_IDLE_NS };
        if cx.timing().step.cost.work as u64 > idle.max(bytes / HOST_BYTES_PER_NS) {
            return false;
        }
        self.hosts.overlapping(next.host.clone()).next().is_none() && self.hosts.len() < LIMIT
    }
}

#[derive(Default)]
pub struct BlockingTransferRun {
    /// With the last transfer of the group's first run.
    found: Transfers<Place>,
    /// By thread.
    runs: FxHashMap<u64, Run>,
    /// The blocking transfer whose wait the model tells of next.
    waiting: Option<Blocking>,
}

impl Rule for BlockingTransferRun {
    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        self.waiting = Blocking::of(cx, command);
        if self.waiting.is_none() {
            self.runs.remove(&call.place.thread);
        }
    }

    fn wait(&mut self, cx: &mut Context, call: &Call, wait: &Wait) {
        let (run, next) = (self.runs.remove(&call.place.thread), self.waiting.take());
        let Some(next) = next else { return };
        let mut run = run.filter(|run| run.goes_on_with(cx, &next, wait)).unwrap_or_default();
        run.hosts.insert(next.host.clone(), (), ());
        run.length += 1;
        if let Some(first) = run.pending.first().filter(|_| run.length >= cx.threshold(&LENGTH)) {
            let new_group = || self.found.add(cx, first.transfer, || call.place).id;
            let group = *run.group.get_or_insert_with(new_group);
            let last = self.found.data_mut(group);
            if let Some(last) = last.filter(|last| wait.replaces == Some(**last)) {
                *last = call.place;
            }
            for earlier in run.pending.drain(..) {
                cx.change(group, earlier.call, earlier.unblocked);
            }
        }
        run.pending.push(next);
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
                "{} for all but the last of the run, unless one's result decides what the next \
                 does; leave their host memory alone until the last has returned",
                group.cause.place.api.vocabulary().stop_blocking
            );
            let diagnostic = Diagnostic::new(message, help)
                .related(group.data.data, "the last of the run, which must still block");
            Some(Proposal::new(Remedy::Batch, diagnostic))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::savings::tests::saves;
    use crate::testing::{fires, silent};

    /// Twenty rounds of a launch and three blocking transfers of 90 µs. Each is given by what
    /// follows `Enqueue` in its line.
    fn rounds([first, second, third]: [&str; 3]) -> String {
        format!(
            "SetKernelArg value=A
            repeat 20
                EnqueueNDRangeKernel
                Enqueue{first} blocking=1 took=90000 !
                Enqueue{second} blocking=1 took=90000 memory=B
                Enqueue{third} blocking=1 took=90000
            end"
        )
    }

    const READS: [&str; 3] =
        ["ReadBuffer host_ptr=X", "ReadBuffer host_ptr=Y", "ReadBuffer host_ptr=Z"];

    fn writes(size: u64) -> String {
        let write =
            |host, offset| format!("WriteBuffer host_ptr={host} offset={offset} size={size}");
        rounds([&write("X", 0), &write("Y", 0), &write("Z", size)])
    }

    #[test]
    fn all_but_the_last_round_trip_are_saved() {
        assert_eq!(saves(&META, &rounds(READS), 3_700_000).count, 20);
        fires(&META, &writes(4096));
    }

    #[test]
    fn the_last_of_the_run_is_shown() {
        let finding = fires(
            &META,
            "EnqueueNDRangeKernel
            repeat 20
                EnqueueReadBuffer blocking=1 host_ptr=Host+$i*4096 took=100000 !
            end",
        );
        assert_eq!(finding.diagnostic.related[0].place.index, finding.place().index + 19);
    }

    #[test]
    fn two_are_no_run() {
        silent(
            &META,
            "repeat 20
                EnqueueNDRangeKernel
                EnqueueReadBuffer blocking=1 host_ptr=X took=90000
                EnqueueReadBuffer blocking=1 host_ptr=Y took=90000
            end",
        );
    }

    #[test]
    fn a_reused_staging_area_needs_each_wait() {
        silent(&META, &rounds([READS[0], READS[1], "ReadBuffer host_ptr=X+100"]));
    }

    #[test]
    fn the_host_may_consume_each_result() {
        silent(&META, &rounds([READS[0], "ReadBuffer host_ptr=Y after=50000", READS[2]]));
    }

    #[test]
    fn a_write_may_depend_on_the_read_before() {
        silent(&META, &rounds([READS[0], READS[1], "WriteBuffer host_ptr=Z"]));
    }

    #[test]
    fn the_first_wait_may_free_the_source_of_an_earlier_write() {
        silent(
            &META,
            "repeat 20
                EnqueueNDRangeKernel
                EnqueueWriteBuffer host_ptr=Staging
                EnqueueWriteBuffer blocking=1 host_ptr=X took=90000
                EnqueueWriteBuffer blocking=1 host_ptr=Staging took=90000
                EnqueueWriteBuffer blocking=1 host_ptr=Y took=90000
            end",
        );
    }

    #[test]
    fn a_bandwidth_test_runs_no_kernel() {
        silent(&META, "repeat 20\nEnqueueReadBuffer blocking=1 host_ptr=H$i took=100000\nend");
    }

    #[test]
    fn on_nvidias_driver_ordinary_memory_gains_only_in_small_writes() {
        let on_nvidia = |script: String| format!("%device NVIDIA H200\n{script}");
        silent(&META, &on_nvidia(rounds(READS)));
        fires(&META, &on_nvidia(writes(65536)));
        silent(&META, &on_nvidia(writes(65537)));
        let pinned = "S = CreateBuffer flags=CL_MEM_ALLOC_HOST_PTR size=30000
            X = EnqueueMapBuffer memory=S size=30000 blocking=1";
        let reads =
            rounds([READS[0], "ReadBuffer host_ptr=X+10000", "ReadBuffer host_ptr=X+20000"]);
        fires(&META, &on_nvidia(format!("{pinned}\n{reads}")));
    }

    #[test]
    fn a_cpu_gains_nothing() {
        silent(&META, &format!("%device CPU_Device\n{}", rounds(READS)));
    }
}
