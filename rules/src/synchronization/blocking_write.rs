use std::ops::Range;

use rustc_hash::FxHashSet;
use trace_lint_trace::api::{Api, CommandKind};
use trace_lint_trace::family::Family;
use trace_lint_trace::model::{AddressMap, Command, LIMIT, PerQueue, QueueId, Wait, WaitKind};
use trace_lint_trace::{Call, StackId};

use super::unblocking::Blocking;
use crate::patterns::Transfers;
use crate::{
    Category, Context, Diagnostic, Example, MIN_SAVING, MIN_SHARE, Meta, Need, Proposal, Remedy,
    Rule, Severity, Threshold, words,
};

const WRITES: Threshold =
    Threshold { name: "writes", default: 10, meaning: "How many blocking writes it takes" };

pub static META: Meta = Meta {
    id: "blocking-write",
    category: Category::Synchronization,
    severity: Severity::Warning,
    api_families: Family::WITH_COMMANDS,
    needs: &[Need::Ordering, Need::DeviceKind, Need::Handles],
    thresholds: &[WRITES, MIN_SAVING, MIN_SHARE],
    summary: "The host blocks on writes, though later commands on the same in-order queue wait for \
              them anyway.",
    why: "A blocking write holds the host until the queue has caught up. The device then idles \
          until the next command is enqueued.",
    fix: "Pass `CL_FALSE`, or use `cudaMemcpyAsync`. The source must then stay allocated and \
          unchanged until a later wait on that queue has returned.",
    silent_when: "The source is used for another transfer before a later wait, as a staging array \
                  is; the write also completes a read; the queue is out of order; another queue or \
                  thread may rely on the write; each write is the first to its buffer; the device \
                  is no GPU; or the program is a benchmark. On NVIDIA's driver, a write of over 64 \
                  KiB of ordinary memory is slower if it does not block, and does not count.",
    basis: "AMD's OpenCL optimization guide, section 1.3.6; measured on an NVIDIA H200.",
    example: Some(Example {
        before: "
            cl_bool blocks = CL_TRUE;
            for (long round = 0; round < rounds; round++) {
              clEnqueueWriteBuffer(queue, in, blocks, 0, bytes, host + round * bytes / 4,
                                   0, NULL, NULL);
              clEnqueueNDRangeKernel(queue, add, 1, NULL, &(size_t){bytes / 4},
                                     &(size_t){256}, 0, NULL, NULL);
            }
            clFinish(queue);",
        after: "
            cl_bool blocks = CL_FALSE;
            for (long round = 0; round < rounds; round++) {
              clEnqueueWriteBuffer(queue, in, blocks, 0, bytes, host + round * bytes / 4,
                                   0, NULL, NULL);
              clEnqueueNDRangeKernel(queue, add, 1, NULL, &(size_t){bytes / 4},
                                     &(size_t){256}, 0, NULL, NULL);
            }
            clFinish(queue);",
    }),
    ..Meta::DEFAULT
};

/// A line of the program, and the function that it calls.
type Line = (StackId, Api);

#[derive(Default)]
struct Queue {
    /// The latest command, if it is a write that need not block.
    write: Option<Blocking>,
    /// The queue's entries in [`BlockingWrite::sources`].
    sources: Vec<Range<u64>>,
}

#[derive(Default)]
pub struct BlockingWrite {
    writes: Transfers,
    queues: PerQueue<Queue>,
    /// The host memory that would still be in use if the writes from it did not block.
    sources: AddressMap<QueueId, Line>,
    /// The lines whose source the program refills, which only blocking makes safe.
    refilled: FxHashSet<Line>,
}

impl Rule for BlockingWrite {
    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let queue = self.queues.of(command.id.queue);
        if let Some(write) = queue.write.take() {
            let group = self.writes.add(cx, write.transfer, || ()).id;
            cx.change(group, write.call, write.unblocked);
        }
        let Some(host) = command.host else { return };
        // A read on the same queue fills the memory only after the write.
        let conflicts = |other: QueueId| !host.is_written || other != command.id.queue;
        let sources = self.sources.overlapping(host.bytes.span());
        self.refilled.extend(sources.filter(|(other, _)| conflicts(*other)).map(|(_, line)| *line));
        if command.kind != CommandKind::Write || !command.blocking {
            return;
        }
        // A ring of more staging arrays than this still comes back to the first.
        if queue.sources.len() < LIMIT {
            let line = (cx.line_of(command.place.stack), command.place.api);
            self.sources.insert(host.bytes.span(), command.id.queue, line);
            queue.sources.push(host.bytes.span());
        }
        // Filling a new buffer is initialization.
        if !command.is_first_use {
            queue.write = Blocking::of(cx, command);
        }
    }

    fn wait(&mut self, cx: &mut Context, _: &Call, wait: &Wait) {
        // The wait of a write is what the fix takes away.
        if matches!(wait.kind, WaitKind::Command(_, CommandKind::Write)) {
            return;
        }
        let whole = if let WaitKind::Queue(id) = wait.kind { cx.model.queue(id) } else { None };
        let awaited = wait.commands.iter().map(|newest| newest.queue);
        for id in awaited.chain(whole.map(|queue| queue.id)) {
            for source in std::mem::take(self.queues.of(id)).sources {
                self.sources.remove(source, id);
            }
        }
    }

    fn gap(&mut self, _: &mut Context) {
        self.queues.clear();
        self.sources = AddressMap::default();
    }

    fn finish(&mut self, cx: &mut Context) {
        self.writes.propose(cx, |cx, group| {
            let place = group.cause.place;
            let is_needed = self.refilled.contains(&(cx.line_of(place.stack), place.api))
                || cx.reliances(place).on_wait.is_some();
            if is_needed || group.count < cx.threshold(&WRITES) {
                return None;
            }
            let (writes, queue) =
                (words::count(group.count, "write"), place.api.vocabulary().short_queue);
            let message = format!(
                "the host blocks on {writes} that the {queue} already orders before its next \
                 command"
            );
            let help = format!(
                "{}, and keep each source allocated and unchanged until a later wait on this \
                 {queue} has returned",
                place.api.vocabulary().stop_blocking
            );
            Some(Proposal::new(Remedy::Unblock, Diagnostic::new(message, help)))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::savings::tests::saves;
    use crate::testing::{fires, silent};

    const NEXT_BLOCK: &str = "Host+$i*4096";
    const LAUNCH: &str = "EnqueueNDRangeKernel device=200000";

    /// Twenty rounds of a blocking write to `A` from `source`, followed by `rest`.
    fn rounds(source: &str, rest: &str) -> String {
        format!(
            "SetKernelArg value=A
            EnqueueNDRangeKernel
            repeat 20
                EnqueueWriteBuffer blocking=1 host_ptr={source} took=50000 !
                {rest}
            end
            Finish"
        )
    }

    #[test]
    fn the_device_no_longer_waits_for_the_host() {
        assert_eq!(saves(&META, &rounds(NEXT_BLOCK, LAUNCH), 1_080_000).count, 20);
    }

    #[test]
    fn a_refilled_staging_array_needs_it() {
        silent(&META, &rounds("Host", LAUNCH));
        silent(&META, &rounds("Host+$i*16", LAUNCH));
    }

    #[test]
    fn the_source_may_be_refilled_through_another_queue() {
        for transfer in ["EnqueueWriteBuffer", "EnqueueReadBuffer"] {
            let rest = format!("{transfer} queue=Q2 memory=B host_ptr={NEXT_BLOCK}\n{LAUNCH}");
            silent(&META, &rounds(NEXT_BLOCK, &rest));
        }
    }

    #[test]
    fn a_wait_frees_the_source_for_the_next_round() {
        fires(
            &META,
            &rounds("Host", &format!("{LAUNCH}\nEnqueueReadBuffer blocking=1 host_ptr=Out")),
        );
    }

    #[test]
    fn a_wait_for_an_unknown_event_may_not_free_the_source() {
        silent(&META, &rounds("Host", &format!("{LAUNCH}\nWaitForEvents wait_list=Foreign")));
    }

    #[test]
    fn an_out_of_order_queue_needs_it() {
        let queue = "Q = CreateCommandQueue properties=CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE";
        silent(&META, &format!("{queue}\n{}", rounds(NEXT_BLOCK, LAUNCH)));
    }

    #[test]
    fn another_queue_or_thread_may_rely_on_it() {
        silent(&META, &rounds(NEXT_BLOCK, &format!("{LAUNCH} queue=Q2")));
        silent(&META, &rounds(NEXT_BLOCK, &format!("{LAUNCH} thread=2")));
        // The other queue's read follows the write, though not the launch in between.
        let read = "EnqueueReadBuffer queue=Q2 host_ptr=Out";
        silent(&META, &rounds(NEXT_BLOCK, &format!("%arg global none const\n{LAUNCH}\n{read}")));
    }

    #[test]
    fn initialization_happens_once() {
        silent(
            &META,
            "repeat 20
                M$i = CreateBuffer
                EnqueueWriteBuffer memory=M$i blocking=1 host_ptr=Host+$i*4096 took=50000
                EnqueueNDRangeKernel device=200000
            end
            Finish",
        );
    }

    #[test]
    fn a_wait_right_after_would_block_instead() {
        silent(&META, &rounds(NEXT_BLOCK, &format!("Finish\n{LAUNCH}")));
    }

    #[test]
    fn a_cpu_gains_nothing() {
        silent(&META, &format!("%device CPU_Device\n{}", rounds(NEXT_BLOCK, LAUNCH)));
    }

    #[test]
    fn a_failed_write_is_none() {
        silent(
            &META,
            "repeat 20
                CL_INVALID_VALUE = EnqueueWriteBuffer blocking=1 host_ptr=Host+$i*4096 took=50000
                EnqueueNDRangeKernel device=200000
            end",
        );
    }
}
