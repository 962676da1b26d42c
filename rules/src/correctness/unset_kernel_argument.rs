use trace_lint_trace::Call;
use trace_lint_trace::api::constants::CL_INVALID_KERNEL_ARGS;
use trace_lint_trace::api::{Api, Arg};
use trace_lint_trace::model::{Argument, Kernel, Model, Object};

use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "unset-kernel-argument",
    category: Category::Correctness,
    severity: Severity::Error,
    on_by_default: true,
    needs: &[Need::Calls(&[Api::SetKernelArg, Api::SetKernelArgSVMPointer])],
    thresholds: &[],
    summary: "A launch fails because an argument of the kernel was never set.",
    why: "The kernel does not run. Arguments belong to one kernel object, so setting them on \
          another object of the same name does not help.",
    fix: "Set every argument on the object that is launched, and check each `clSetKernelArg`.",
    silent_when: "The trace may lack some of the kernel's `clSetKernelArg` calls; `failed-call` \
                  then reports the launch.",
    basis: "OpenCL specification, Executing Kernels.",
};

const MAX_LISTED: usize = 16;

#[derive(Default)]
pub struct UnsetKernelArgument;

fn argument(kernel: &Kernel, index: u32) -> Option<&Argument> {
    kernel.arguments.get(index as usize)?.as_ref()
}

fn word(model: &Model, object: &Object, kernel: &Kernel, unset: &[u32]) -> Diagnostic {
    let name = kernel.name.map_or("(unnamed kernel)", |name| model.name(name));
    // Without the kernel's signature, only the holes below the highest index are known.
    let first = unset.first().copied().unwrap_or(kernel.arguments.len() as u32);
    let listed: Vec<String> = unset.iter().map(|&index| words::argument(kernel, index)).collect();
    let which = if listed.is_empty() { format!("argument {first}") } else { listed.join(", ") };
    let mut diagnostic = Diagnostic::new(
        format!("kernel `{name}` is launched without {which}"),
        "call `clSetKernelArg` for each of its arguments before the launch",
    );
    diagnostic = diagnostic
        .note("the launch failed with CL_INVALID_KERNEL_ARGS")
        .about_failure()
        .created(object);
    if kernel.argument_count.is_none() {
        diagnostic = diagnostic.note(
            "the trace does not show how many arguments it has, so later ones may be unset too",
        );
    }
    let namesakes = model
        .live_objects()
        .filter_map(Object::kernel)
        .filter(|other| other.name.is_some() && other.name == kernel.name);
    match namesakes.filter_map(|other| argument(other, first)).max_by_key(|set| set.set_at.time) {
        Some(set) => diagnostic.related(
            set.set_at,
            format!("argument {first} was set here, on another kernel object of the same name"),
        ),
        None => diagnostic,
    }
}

impl Rule for UnsetKernelArgument {
    fn failed(&mut self, cx: &mut Context, call: &Call) {
        let model = cx.model;
        let Some(object) =
            model.argument(call, Arg::Kernel).filter(|object| model.shows_arguments(object))
        else {
            return;
        };
        let Some(kernel) = object.kernel().filter(|_| call.status.0 == CL_INVALID_KERNEL_ARGS)
        else {
            return;
        };
        let count = kernel.argument_count.unwrap_or(kernel.arguments.len() as u32);
        let unset: Vec<u32> = (0..count)
            .filter(|&index| argument(kernel, index).is_none())
            .take(MAX_LISTED)
            .collect();
        let mut objects = kernel.bound().filter_map(|(_, set)| model.object(set.binding.object()?));
        // The driver gives the same code for an argument that is set but released.
        if unset.is_empty() && (kernel.argument_count.is_some() || objects.any(|o| !o.is_live())) {
            return;
        }
        cx.report(Cause::at(call.place).kernel(kernel.name).variant(&unset), || {
            word(model, object, kernel, &unset)
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::correctness::failed_call;
    use crate::testing::{fires, silent};

    const LAUNCH: &str = "CL_INVALID_KERNEL_ARGS = EnqueueNDRangeKernel !";
    const TWO: &str = "%arg global none none\n%arg global none none\nSetKernelArg index=0 value=A";

    #[test]
    fn the_unset_indices_are_named() {
        let script = format!("{TWO}\n{LAUNCH}");
        assert_eq!(
            fires(&META, &script).diagnostic.message,
            "kernel `k` is launched without argument 1 (`arg1`)"
        );
        silent(&failed_call::META, &script);
        let legacy = fires(&META, &format!("%legacy\nSetKernelArg index=2 value=A\n{LAUNCH}"));
        assert_eq!(
            legacy.diagnostic.message,
            "kernel `k` is launched without argument 0, argument 1"
        );
    }

    #[test]
    fn a_namesake_that_has_it_is_shown() {
        let finding = fires(
            &META,
            &format!("{TWO}\nK2 = CreateKernel\nSetKernelArg kernel=K2 index=1 value=B\n{LAUNCH}"),
        );
        assert!(finding.diagnostic.related[1].label.contains("another kernel object"));
    }

    #[test]
    fn a_clone_has_the_arguments_of_its_original() {
        let finding = fires(
            &META,
            &format!("{TWO}\nK2 = CloneKernel\nCL_INVALID_KERNEL_ARGS = EnqueueTask kernel=K2 !"),
        );
        assert!(finding.diagnostic.message.ends_with("without argument 1 (`arg1`)"));
    }

    #[test]
    fn a_filtered_trace_leaves_it_to_failed_call() {
        let script = format!("%filter clSetKernelArg\n{LAUNCH}");
        silent(&META, &script);
        fires(&failed_call::META, &script);
    }
}
