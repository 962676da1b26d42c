use trace_lint_trace::Call;
use trace_lint_trace::api::{Api, Arg};

use super::with_life_of;
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "released-kernel-argument",
    category: Category::Lifetime,
    severity: Severity::Error,
    needs: &[Need::Arguments],
    supersedes: &["failed-call"],
    summary: "A kernel is launched with an argument that has been released since it was set.",
    why: "A kernel does not retain its arguments. Only the enqueue does, so the launch gets a \
          dangling handle. In C++ this happens when a `cl::Buffer` goes out of scope after \
          `setArg`.",
    fix: "Release the object after the launch is enqueued, or set the argument again.",
    silent_when: "It is released after the enqueue, which is legal; the argument is set again \
                  before the launch; or a legacy trace's 32 bits of the value match several \
                  objects.",
    basis: "OpenCL specification, `clSetKernelArg`.",
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct ReleasedKernelArgument;

impl Rule for ReleasedKernelArgument {
    // Not the command, since such a launch often crashes.
    fn watches(&self, api: Api) -> bool {
        api.effect().launches()
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        let model = cx.model;
        let object =
            model.argument(call, Arg::Kernel).filter(|object| model.shows_arguments(object));
        let Some(kernel) = object.and_then(|object| object.kernel()) else { return };
        for (index, argument) in kernel.bound() {
            let Some(object) = argument.binding.object().and_then(|id| model.object(id)) else {
                continue;
            };
            // Another thread may have released it while this call was under way.
            if !model.is_surely_released(object) || object.counted().time > call.place.time {
                continue;
            }
            cx.report(Cause::at(call.place).kernel(kernel.name).variant(index), || {
                let subject = words::command(model, call.place, kernel.name);
                let (noun, argument_name) = (object.noun(), words::argument(kernel, index));
                let diagnostic = Diagnostic::new(
                    format!("{subject} is launched with a released {noun} as {argument_name}"),
                    "keep it alive until this launch is enqueued, or set the argument again",
                );
                let diagnostic = with_life_of(model, diagnostic, object, call)
                    .related(argument.set_at, "the argument was set here");
                if !call.succeeded() || !model.is_kept_alive(object) {
                    return diagnostic;
                }
                let reason =
                    "it works only while another object or an unfinished command keeps it alive";
                diagnostic.severity(Severity::Warning).note(reason)
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    #[test]
    fn buffers_samplers_and_svm_fire() {
        let finding =
            fires(&META, "%legacy\nSetKernelArg index=1 value=A\nReleaseMemObject\nEnqueueTask !");
        assert_eq!(
            finding.diagnostic.message,
            "kernel `k` is launched with a released buffer as argument 1"
        );
        fires(
            &META,
            "S = CreateSampler\nSetKernelArg value=S\nReleaseSampler sampler=S\nCL_INVALID_KERNEL_ARGS = EnqueueTask !",
        );
        fires(
            &META,
            "V = SVMAlloc\nSetKernelArgSVMPointer svm_ptr=V+8\nSVMFree svm_ptr=V\nEnqueueTask !",
        );
    }

    #[test]
    fn half_a_handle_binds_among_any_number_of_heaps() {
        fires(
            &META,
            "%legacy
            repeat 400
                M$i = CreateBuffer
            end
            SetKernelArg value=A
            ReleaseMemObject
            EnqueueTask !",
        );
    }

    #[test]
    fn each_guard_is_silent() {
        silent(&META, "SetKernelArg value=A\nEnqueueTask\nReleaseMemObject");
        silent(&META, "SetKernelArg value=A\nReleaseMemObject\nSetKernelArg value=B\nEnqueueTask");
        silent(
            &META,
            "%arg private none none\nSetKernelArg value=A\nReleaseMemObject\nEnqueueTask",
        );
        silent(
            &META,
            "%legacy\n0x100005000 = CreateBuffer\n0x200005000 = CreateBuffer\nSetKernelArg value=0x100005000\nReleaseMemObject memory=0x200005000\nEnqueueTask",
        );
    }
}
