use std::collections::VecDeque;

use trace_lint_trace::api::{Api, Arg, CommandKind, Effect};
use trace_lint_trace::{Call, Format, Place};

use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity};

pub static META: Meta = Meta {
    id: "kernel-argument-race",
    category: Category::Correctness,
    severity: Severity::Error,
    on_by_default: true,
    needs: &[Need::HostTimes],
    thresholds: &[],
    summary: "Two threads set the arguments of one kernel at the same time, or one does while another launches it.",
    why: "Setting arguments is the one part of OpenCL that is not thread-safe. A launch can get the \
          other thread's buffers.",
    fix: "Give each thread its own kernel object, or hold a lock from the first `clSetKernelArg` \
          to the return of the launch.",
    silent_when: "The calls merely alternate, since a lock is invisible in a trace; the threads use \
                  clones; or the overlap is within the clock's resolution.",
    basis: "OpenCL specification, appendix A, Multiple Host Threads.",
};

const REMEMBERED: usize = 256;

struct KernelCall {
    kernel: u64,
    place: Place,
    end: u64,
}

#[derive(Default)]
pub struct KernelArgumentRace {
    /// The latest calls, in order of their ends.
    recent: VecDeque<KernelCall>,
}

fn is_launch(api: Api) -> bool {
    api.effect() == Effect::Enqueue(CommandKind::Launch)
}

fn clock_resolution(format: Format) -> u64 {
    match format {
        Format::Recorded => 0,
        // The performance counter of older Windows ticks about every 300 ns.
        Format::LegacyAtp => 400,
        Format::InterceptLog => 1000,
    }
}

impl Rule for KernelArgumentRace {
    fn watches(&self, api: Api) -> bool {
        is_launch(api) || (api.effect() == Effect::Special && api.has(Arg::Kernel))
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        if !cx.model.info().coverage.may_have_threads {
            return cx.unsubscribe();
        }
        let Some(kernel) = call.handle(Arg::Kernel).filter(|_| call.succeeded()) else { return };
        let (model, place) = (cx.model, call.place);
        let resolution = clock_resolution(model.info().format);
        let mut concurrent =
            self.recent.iter().rev().take_while(|other| other.end > place.time + resolution);
        let rival = concurrent.find(|other| {
            other.kernel == kernel
                && other.place.thread != place.thread
                && call.end > other.place.time + resolution
                && !(is_launch(other.place.api) && is_launch(place.api))
        });
        if let Some(other) = rival
            && let Some(object) = model.argument(call, Arg::Kernel)
        {
            // The handle may have been reissued between the two.
            let is_same_object = object.is_foreign || object.created.time <= other.place.time;
            let name = object.kernel().and_then(|kernel| kernel.name);
            // Whichever of the two ends first, the finding is at the call that sets.
            let (setter, rival) =
                if is_launch(place.api) { (other.place, place) } else { (place, other.place) };
            if is_same_object {
                cx.report(Cause::at(setter).kernel(name), || {
                    let of = name.map_or("a kernel".to_owned(), |name| format!("kernel `{}`", model.name(name)));
                    Diagnostic::new(
                        format!("an argument of {of} is set while another thread is in `{}` on the same object", rival.api.name()),
                        "give each thread its own kernel object, from `clCreateKernel` or `clCloneKernel`",
                    )
                    .related(rival, "the other thread's call")
                    .created(object)
                });
            }
        }
        if self.recent.len() == REMEMBERED {
            self.recent.pop_front();
        }
        self.recent.push_back(KernelCall { kernel, place, end: call.end });
    }

    fn gap(&mut self, _: &mut Context) {
        self.recent.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    #[test]
    fn overlapping_calls_fire() {
        fires(&META, "SetKernelArg value=A\nSetKernelArg value=B thread=2 at=500 !");
        fires(&META, "SetKernelArg value=A !\nEnqueueTask thread=2 at=500");
    }

    #[test]
    fn each_guard_is_silent() {
        silent(&META, "repeat 3\nSetKernelArg value=A\nSetKernelArg value=B thread=2\nend");
        silent(
            &META,
            "K2 = CloneKernel\nSetKernelArg value=A\nSetKernelArg kernel=K2 value=B thread=2 at=500",
        );
        silent(&META, "%legacy\nSetKernelArg value=A\nSetKernelArg value=B thread=2 at=700");
        silent(&META, "EnqueueTask\nEnqueueTask thread=2 at=500");
    }
}
