use trace_lint_trace::api::constants::{CL_MEM_SVM_FINE_GRAIN_BUFFER, CL_MEM_USE_HOST_PTR};
use trace_lint_trace::api::{Api, Arg, CommandKind};
use trace_lint_trace::model::{Command, Model, Name, Wait, WaitKind};
use trace_lint_trace::{Call, StackId};

use super::unblocking::PerQueue;
use super::waste::{self, MIN_SAVING, MIN_SHARE, Wastes};
use crate::timing::{Remedy, Ticket};
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, Threshold};

const ROUNDS: Threshold = Threshold {
    name: "rounds",
    default: 10,
    meaning: "How many rounds of launch and wait it takes",
};

const SPARSE: Threshold = Threshold {
    name: "throttle-launches",
    default: 8,
    meaning: "A wait after this many launches or more is taken to throttle the host",
};

pub static META: Meta = Meta {
    id: "wait-between-launches",
    category: Category::Synchronization,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Ordering, Need::Arguments],
    thresholds: &[ROUNDS, SPARSE, MIN_SAVING, MIN_SHARE],
    summary: "The host waits between launches that their queue already orders.",
    why: "An in-order queue starts each kernel when the one before has finished. A wait in \
          between leaves the device idle until the host has woken up and enqueued the next.",
    fix: "Remove the wait, and wait once where the host needs a result.",
    silent_when: "The wait completes a transfer or a map; another queue, thread or API may rely \
                  on it; the host can see the kernel's memory; the program reads profiling data \
                  in between or is a tuner; or the waits are sparse. A wait for the sake of a \
                  host timer looks like any other.",
    basis: "AMD's OpenCL optimization guide, section 1.5.4; measured on an NVIDIA H200.",
};

/// A wait that is needless if a launch follows, and then another wait, before anything relies on it.
#[derive(Clone, Copy)]
struct Suspect {
    cause: Cause,
    ticket: Ticket,
    precedes_launch: bool,
    signals: u64,
}

#[derive(Default)]
struct Queue {
    /// Since the last wait.
    launches: u64,
    kernel: Option<Name>,
    is_wait_needed: bool,
    suspect: Option<Suspect>,
}

#[derive(Default)]
pub struct WaitBetweenLaunches {
    waits: Wastes,
    queues: PerQueue<Queue>,
    /// How often the host has let other commands go by setting a user event.
    signals: u64,
}

/// Whether the host, or another API, can use the command's memory without a further command.
fn is_visible_outside(model: &Model, command: &Command) -> bool {
    command.has_unseen_accesses
        || command.accesses.iter().any(|access| {
            model.memory(access.object).is_none_or(|memory| {
                memory.has(CL_MEM_SVM_FINE_GRAIN_BUFFER | CL_MEM_USE_HOST_PTR)
                    || memory.interop.is_some()
            }) || model.mappings(access.root).any(|mapping| mapping.unmap.is_none())
        })
}

impl Rule for WaitBetweenLaunches {
    fn watches(&self, api: Api) -> bool {
        matches!(api, Api::GetEventProfilingInfo | Api::SetUserEventStatus)
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        self.signals += u64::from(call.api() == Api::SetUserEventStatus);
        // Only a finished command has profiling data.
        if let Some(command) =
            cx.model.argument(call, Arg::Event).and_then(|object| object.event()?.command)
        {
            self.queues.of(command.queue).suspect = None;
        }
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        // The wait may be all that orders the two queues.
        cx.usage.taken_from.iter().for_each(|&other| self.queues.of(other).suspect = None);
        let queue = self.queues.of(command.id.queue);
        let stays_on_device =
            matches!(command.kind, CommandKind::Launch | CommandKind::Copy | CommandKind::Fill);
        queue.is_wait_needed = queue.is_wait_needed
            || !stays_on_device
            || command.queue.is_shared
            || command.after.is_some()
            || is_visible_outside(cx.model, command);
        if let Some(launch) = &command.launch {
            (queue.launches, queue.kernel) = (queue.launches + 1, Some(launch.name));
        }
        match &mut queue.suspect {
            Some(suspect) if command.launch.is_some() && !command.queue.is_shared => {
                suspect.precedes_launch = true
            }
            Some(suspect) if suspect.precedes_launch || stays_on_device => {}
            _ => queue.suspect = None,
        }
    }

    fn wait(&mut self, cx: &mut Context, call: &Call, wait: &Wait) {
        let order = cx.model.order();
        let is_single = wait.commands.newest_if_one_queue().is_some();
        // A wait for an older command leaves the device something to do.
        for newest in wait.commands.newest().filter(|newest| order.is_idle(newest.queue)) {
            let queue = std::mem::take(self.queues.of(newest.queue));
            if let Some(suspect) = queue
                .suspect
                .filter(|suspect| suspect.precedes_launch && suspect.signals == self.signals)
            {
                let account = self
                    .waits
                    .add(cx, suspect.cause, cx.threshold(&ROUNDS).saturating_sub(1), || ())
                    .data
                    .account;
                cx.timeline
                    .claim(account, suspect.ticket, Remedy::Unblock, |cost| Some(cost.dropped()));
            }
            let is_plain = matches!(wait.kind, WaitKind::Finish(_) | WaitKind::Events)
                && is_single
                && !wait.is_uncertain;
            if !is_plain || queue.is_wait_needed || !order.is_in_order(newest.queue) {
                continue;
            }
            if !(1..cx.threshold(&SPARSE)).contains(&queue.launches) {
                continue;
            }
            // Without call sites, only the kernel tells one loop from another.
            let cause = Cause::at(call.place)
                .kernel(queue.kernel.filter(|_| call.place.stack == StackId::NONE));
            let suspect = Suspect {
                cause,
                ticket: cx.timeline.ticket,
                precedes_launch: false,
                signals: self.signals,
            };
            self.queues.of(newest.queue).suspect = Some(suspect);
        }
    }

    fn gap(&mut self, _: &mut Context) {
        self.queues.clear();
    }

    fn finish(&mut self, cx: &mut Context) {
        self.waits.report_unless_tuning(cx, |cx, group| {
            let pair = group.cause.kernel.map_or("one launch and the next".to_owned(), |name| {
                format!("kernel `{}` and the next launch", cx.model.name(name))
            });
            let (api, times) = (group.cause.place.api.name(), waste::times(group.count));
            Some(Diagnostic::new(
                format!("`{api}` idles the device between {pair}, {times}"),
                "leave out the waits that a launch follows, since the queue keeps the order; keep \
                 the one after the last launch, before the host or another queue uses the results",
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
        repeat 21
        EnqueueNDRangeKernel event=E$i device=200000
        Finish took=100000 !
        end";

    fn before_wait(lines: &str) -> String {
        ROUNDS.replace("Finish", &format!("{lines}\nFinish"))
    }

    fn after_wait(lines: &str) -> String {
        ROUNDS.replace("end", &format!("{lines}\nend"))
    }

    #[test]
    fn every_wait_but_the_last_is_saved() {
        assert_eq!(saves(&META, ROUNDS, 2_022_000).count, 20);
        fires(&META, &ROUNDS.replace("Finish", "WaitForEvents wait_list=E$i"));
    }

    #[test]
    fn the_hosts_work_then_overlaps_the_kernels() {
        saves(&META, &ROUNDS.replace("device=200000", "device=200000 after=150000"), 5_020_000);
    }

    #[test]
    fn a_wait_for_a_transfer_is_needed() {
        for transfer in
            ["EnqueueReadBuffer", "EnqueueWriteBuffer", "Host = EnqueueMapBuffer memory=B"]
        {
            silent(&META, &before_wait(transfer));
            silent(&META, &after_wait(transfer));
        }
    }

    #[test]
    fn another_queue_may_rely_on_it() {
        silent(&META, &after_wait("EnqueueReadBuffer queue=Q2 blocking=1"));
        silent(&META, &after_wait("U$i = CreateUserEvent\nSetUserEventStatus event=U$i"));
        fires(&META, &after_wait("EnqueueFillBuffer queue=Q2 memory=B"));
    }

    #[test]
    fn another_thread_may_rely_on_it() {
        silent(&META, &format!("EnqueueNDRangeKernel thread=2\n{ROUNDS}"));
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
    fn the_host_may_look_at_shared_memory() {
        let svm =
            "S = SVMAlloc flags=CL_MEM_SVM_FINE_GRAIN_BUFFER\nSetKernelArgSVMPointer svm_ptr=S";
        silent(&META, &ROUNDS.replace("SetKernelArg value=A", svm));
        silent(&META, &format!("A = CreateFromGLBuffer\n{ROUNDS}"));
    }

    #[test]
    fn a_benchmark_reads_profiling_data() {
        silent(&META, &after_wait("GetEventProfilingInfo event=E$i"));
    }

    #[test]
    fn a_tuner_times_each_variant() {
        let variant = |size| ROUNDS.replace("event=E$i", &format!("local_size={size}"));
        silent(&META, &[64, 128, 256].map(variant).join("\n"));
    }

    #[test]
    fn sparse_waits_throttle_the_host() {
        silent(&META, &before_wait("repeat 9\nEnqueueNDRangeKernel\nend"));
    }

    #[test]
    fn a_few_rounds_are_no_pattern() {
        silent(&META, &ROUNDS.replace("repeat 21", "repeat 9").replace("100000", "1000000"));
    }
}
