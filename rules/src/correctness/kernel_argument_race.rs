use trace_lint_trace::api::{Api, Arg, CommandKind, Effect, ObjectKind};
use trace_lint_trace::model::{Object, ObjectMap};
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

#[derive(Default)]
pub struct KernelArgumentRace {
    /// For each kernel, the place and end of its latest setting call and of its latest launch.
    /// Calls come in order of their ends, so a call that misses these overlaps no earlier one.
    latest: ObjectMap<[Option<(Place, u64)>; 2]>,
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
        let (model, place) = (cx.model, call.place);
        let kernel = model.argument(call, Arg::Kernel);
        let Some(object) = kernel.filter(|object| object.is_live() && call.succeeded()) else {
            return;
        };
        let resolution = clock_resolution(model.info().format);
        let latest = self.latest.get_or_insert_with(object.id, Default::default);
        let rivals = if is_launch(place.api) { &latest[..1] } else { &latest[..] };
        let rival = rivals.iter().flatten().copied().find(|&(other, end)| {
            other.thread != place.thread
                && end > place.time + resolution
                && call.end > other.time + resolution
        });
        latest[usize::from(is_launch(place.api))] = Some((place, call.end));
        let Some((other, _)) = rival else { return };
        // Whichever of the two ends first, the finding is at the call that sets.
        let (setter, rival) = if is_launch(place.api) { (other, place) } else { (place, other) };
        let name = object.kernel().and_then(|kernel| kernel.name);
        cx.report(Cause::at(setter).kernel(name), || {
            let of = name.map_or("a kernel".to_owned(), |name| format!("kernel `{}`", model.name(name)));
            let api = rival.api.name();
            Diagnostic::new(
                format!("an argument of {of} is set while another thread is in `{api}` on the same object"),
                "give each thread its own kernel object, from `clCreateKernel` or `clCloneKernel`",
            )
            .related(rival, "the other thread's call")
            .created(object)
        });
    }

    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Kernel
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        self.latest.remove(object.id);
    }

    fn gap(&mut self, _: &mut Context) {
        self.latest.clear();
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
