use trace_lint_trace::Call;
use trace_lint_trace::api::{Api, Arg};
use trace_lint_trace::family::Family;

use super::with_life_of;
use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "released-kernel-argument",
    category: Category::Lifetime,
    severity: Severity::Error,
    api_families: Family::WITH_COMMANDS,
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
    example: Some(Example {
        before: "
            clSetKernelArg(kernel, 0, sizeof out, &out);
            clReleaseMemObject(out);
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);",
        after: "
            clSetKernelArg(kernel, 0, sizeof out, &out);
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);
            clReleaseMemObject(out);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct ReleasedKernelArgument;

impl Rule for ReleasedKernelArgument {
    // Such a launch often crashes, and then it has a call but no command.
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
                let set_at = Some(argument.set_at).filter(|&place| place != call.place);
                let help = match set_at {
                    Some(_) => {
                        "keep it alive until this launch is enqueued, or set the argument again"
                    }
                    None => "move the free after this launch",
                };
                let diagnostic = Diagnostic::new(
                    format!("{subject} is launched with a released {noun} as {argument_name}"),
                    help,
                );
                let diagnostic = with_life_of(model, diagnostic, object, call)
                    .related(set_at, "the argument was set here");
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
    fn samplers_and_svm_fire_too() {
        for script in [
            "S = CreateSampler
            SetKernelArg value=S
            ReleaseSampler sampler=S
            CL_INVALID_KERNEL_ARGS = EnqueueTask !",
            "V = SVMAlloc
            SetKernelArgSVMPointer svm_ptr=V+8
            SVMFree svm_ptr=V
            EnqueueTask !",
        ] {
            fires(&META, script);
        }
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
        for script in [
            "SetKernelArg value=A
            EnqueueTask
            ReleaseMemObject",
            "SetKernelArg value=A
            ReleaseMemObject
            SetKernelArg value=B
            EnqueueTask",
            "%arg private none none
            SetKernelArg value=A
            ReleaseMemObject
            EnqueueTask",
            "%legacy
            0x100005000 = CreateBuffer
            0x200005000 = CreateBuffer
            SetKernelArg value=0x100005000
            ReleaseMemObject memory=0x200005000
            EnqueueTask",
        ] {
            silent(&META, script);
        }
    }
}
