use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Command, Wait, WaitKind};

use super::unblocking::{Blocking, PerQueue};
use super::waste::{MIN_SAVING, MIN_SHARE, Wastes};
use crate::subscriptions::Interest;
use crate::timing::{Account, Remedy};
use crate::{Category, Context, Diagnostic, Meta, Need, Rule, Severity, Threshold, words};

/// Per queue. A ring of more staging arrays than this still comes back to the first.
const MAX_SOURCES: usize = 1024;

const WRITES: Threshold =
    Threshold { name: "writes", default: 10, meaning: "How many blocking writes it takes" };

pub static META: Meta = Meta {
    id: "blocking-write",
    category: Category::Synchronization,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Ordering, Need::DeviceKind],
    thresholds: &[WRITES, MIN_SAVING, MIN_SHARE],
    summary: "The host blocks on writes, though later commands on the same in-order queue wait \
              for them anyway.",
    why: "A blocking write holds the host until the queue has caught up. The device then idles \
          until the next command is enqueued.",
    fix: "Pass `CL_FALSE`. The source must then stay allocated and unchanged until a later wait \
          on that queue has returned.",
    silent_when: "The source is used for another write before a later wait, as a staging array \
                  is; the queue is out of order; another queue or thread may rely on the write; \
                  each write is the first to its buffer; the device is no GPU; or the program is \
                  a benchmark. On NVIDIA's driver, a write of over 64 KiB of ordinary memory is \
                  slower if it does not block, and does not count.",
    basis: "AMD's OpenCL optimization guide, section 1.3.6; measured on an NVIDIA H200.",
};

#[derive(Default)]
struct Queue {
    /// The latest command, if it is a blocking write, and its source.
    write: Option<(Blocking, Range<u64>)>,
    /// By address, the sources that would still be in use if their writes did not block.
    sources: FxHashMap<u64, Account>,
    latest: Option<(Range<u64>, Account)>,
}

#[derive(Default)]
pub struct BlockingWrite {
    writes: Wastes,
    queues: PerQueue<Queue>,
    interest: Interest,
}

impl Rule for BlockingWrite {
    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Write || self.interest.is_roused()
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        if command.blocking {
            self.interest.rouse(cx);
        }
        if !self.interest.is_roused() || !cx.model.device(command.device()).is_gpu {
            return;
        }
        // Blocking is all that orders a write before another queue's use of the buffer.
        for &other in &cx.usage.taken_from {
            let other = self.queues.of(other);
            other.write = None;
            other.sources.drain().for_each(|(_, account)| cx.timeline.ledger.void(account));
        }
        let queue = self.queues.of(command.id.queue);
        if let Some((write, source)) = queue.write.take().filter(|_| !command.queue.is_shared) {
            let account = self
                .writes
                .add_transfer(cx, write.transfer, cx.threshold(&WRITES), || ())
                .data
                .account;
            write.claim(cx, account, Remedy::Unblock);
            if queue.sources.len() < MAX_SOURCES {
                queue.sources.insert(source.start, account);
            }
            queue.latest = Some((source, account));
        }
        let Some(host) = command.host.filter(|_| command.kind == CommandKind::Write) else {
            return;
        };
        let source = host.bytes.span();
        // The program refills a staging array, which only blocking makes safe.
        let overlapping = queue
            .latest
            .as_ref()
            .filter(|(latest, _)| latest.start < source.end && source.start < latest.end);
        if let Some(&account) =
            queue.sources.get(&source.start).or(overlapping.map(|(_, account)| account))
        {
            cx.timeline.ledger.void(account);
        }
        // Filling a new buffer is initialization.
        if !cx.usage.is_first_use {
            queue.write = Blocking::of(cx, command).map(|write| (write, source));
        }
    }

    fn wait(&mut self, cx: &mut Context, _: &Call, wait: &Wait) {
        let finished = match wait.kind {
            WaitKind::Finish(queue) => cx.model.queue(queue).map(|queue| queue.id),
            _ => None,
        };
        for id in wait.commands.newest().map(|newest| newest.queue).chain(finished) {
            let Some(queue) = self.queues.get(id) else { continue };
            // That is the write's own wait.
            if queue.write.is_some() && matches!(wait.kind, WaitKind::Command(_)) {
                continue;
            }
            (queue.write, queue.latest) = (None, None);
            if !queue.sources.is_empty() {
                queue.sources.clear();
            }
        }
    }

    fn gap(&mut self, _: &mut Context) {
        self.queues.clear();
    }

    fn finish(&mut self, cx: &mut Context) {
        self.writes.report_unless_tuning(cx, |_, group| {
            Some(Diagnostic::new(
                format!("the host blocks on {} that the queue already orders before its next command", words::count(group.count, "write")),
                "pass `CL_FALSE`, and keep each source allocated and unchanged until a later wait on \
                 this queue has returned",
            ))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const ROUNDS: &str = "SetKernelArg value=A
        EnqueueNDRangeKernel
        repeat 20
        EnqueueWriteBuffer blocking=1 host_ptr=Host+$i*4096 took=50000 !
        EnqueueNDRangeKernel device=200000
        end
        Finish";

    #[test]
    fn the_device_no_longer_waits_for_the_host() {
        assert_eq!(saves(&META, ROUNDS, 1_080_000).count, 20);
    }

    #[test]
    fn a_refilled_staging_array_needs_it() {
        silent(&META, &ROUNDS.replace("+$i*4096", ""));
        silent(&META, &ROUNDS.replace("*4096", "*16"));
    }

    #[test]
    fn a_wait_frees_the_source_for_the_next_round() {
        fires(
            &META,
            &ROUNDS
                .replace("+$i*4096", "")
                .replace("end", "EnqueueReadBuffer blocking=1 host_ptr=Out\nend"),
        );
    }

    #[test]
    fn an_out_of_order_queue_needs_it() {
        silent(
            &META,
            &format!(
                "Q = CreateCommandQueue properties=CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE\n{ROUNDS}"
            ),
        );
    }

    #[test]
    fn another_queue_or_thread_may_rely_on_it() {
        silent(&META, &ROUNDS.replace("device=200000", "device=200000 queue=Q2"));
        silent(&META, &ROUNDS.replace("device=200000", "device=200000 thread=2"));
    }

    #[test]
    fn initialization_happens_once() {
        silent(
            &META,
            &ROUNDS
                .replace("EnqueueWriteBuffer", "M$i = CreateBuffer\nEnqueueWriteBuffer memory=M$i"),
        );
    }

    #[test]
    fn a_wait_right_after_would_block_instead() {
        silent(&META, &ROUNDS.replace(" !", "\nFinish"));
    }

    #[test]
    fn a_cpu_gains_nothing() {
        silent(&META, &format!("%device CPU_Device\n{ROUNDS}"));
    }

    #[test]
    fn a_failed_write_is_none() {
        silent(
            &META,
            &ROUNDS.replace("EnqueueWriteBuffer", "CL_INVALID_VALUE = EnqueueWriteBuffer"),
        );
    }
}
