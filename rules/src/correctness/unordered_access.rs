use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::api::constants::CL_MEM_SVM_ATOMICS;
use trace_lint_trace::model::{Access, Command, Model, PastAccess, Touch};

use super::{ordering_fix, severity_of};
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "unordered-access",
    category: Category::Correctness,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Ordering],
    thresholds: &[],
    summary: "Two commands that nothing orders touch the same bytes, and one of them writes.",
    why: "Commands on different queues, or on one out-of-order queue, run in any order or at once. \
          The result depends on timing, so it can be right on one machine and wrong on the next.",
    fix: "Put the first command's event in the second's wait list, and flush the first queue.",
    silent_when: "Both only read; the ranges are disjoint; an unset user event or an extension call \
                  may order them; both are kernels and neither is known to write; a launch has a \
                  global offset, so that it probably works on a part; or the memory is SVM with \
                  atomics. A kernel counts as touching all of each argument, and as writing those \
                  that are not `const`, so only two transfers make an error.",
    basis: "OpenCL specification, Out-of-Order Execution of Kernels and Memory Object Commands, and appendix A.",
};

#[derive(Default)]
pub struct UnorderedAccess;

fn races(model: &Model, command: &Command, access: &Access, past: &PastAccess) -> bool {
    // `use-while-mapped` reports what conflicts with a mapping.
    if matches!(past.kind, CommandKind::Map | CommandKind::Unmap) {
        return false;
    }
    // Two kernels often share an input that they do not declare `const`.
    let are_both_kernels = command.launch.is_some() && past.kernel.is_some();
    if access.writes.max(past.access.writes)
        < if are_both_kernels { Touch::Likely } else { Touch::May }
    {
        return false;
    }
    let has_offset = past.has_offset || command.launch.is_some_and(|launch| launch.has_offset);
    !has_offset
        && command.races_with(model.order(), past.command, past.gate)
        && access.bytes.overlaps(&past.access.bytes)
        && !model.memory(access.root).is_some_and(|root| root.has(CL_MEM_SVM_ATOMICS))
}

fn verb(access: &Access) -> &'static str {
    match (access.writes, access.reads) {
        (Touch::Yes, _) => "writes",
        (Touch::No, Touch::Yes) => "reads",
        (Touch::No, _) => "may read",
        _ => "may write",
    }
}

fn word(model: &Model, command: &Command, access: &Access, past: &PastAccess) -> Diagnostic {
    let object = model.object(access.object);
    let noun = words::a(object.map_or("memory object", |object| object.noun()));
    let this = words::command(model, command.place, command.launch.map(|launch| launch.name));
    let that = words::command(model, past.place, past.kernel);
    let mut diagnostic = Diagnostic::new(
        format!(
            "{this} {} {noun} that {that} {}, and nothing orders the two",
            verb(access),
            verb(&past.access)
        ),
        ordering_fix(past.command.queue == command.id.queue),
    );
    diagnostic = diagnostic.related(past.place, "the earlier command, not known to be complete");
    if let (Some(launch), Some(index)) = (command.launch, access.argument) {
        diagnostic = diagnostic
            .note(format!("it is the kernel's {}", words::argument(launch.kernel, index)));
    }
    if access.object != past.access.object {
        diagnostic = diagnostic.note("they reach the same bytes through different objects, such as a buffer and its sub-buffer");
    }
    object
        .into_iter()
        .fold(diagnostic, Diagnostic::created)
        .severity(severity_of(access.touch().min(past.access.touch())))
}

impl Rule for UnorderedAccess {
    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let model = cx.model;
        if command.kind == CommandKind::Unmap || model.order().is_alone(command.id.queue) {
            return;
        }
        let race = command.accesses.iter().filter(|access| access.touches()).find_map(|access| {
            Some((
                access,
                model
                    .unfinished_accesses(access.root)
                    .rfind(|past| races(model, command, access, past))?,
            ))
        });
        if let Some((access, past)) = race {
            let rival = past.kernel.map_or(past.place.api.name(), |name| model.name(name));
            let cause = Cause::at(command.place)
                .kernel(command.launch.map(|launch| launch.name))
                .variant(rival);
            cx.report(cause, || word(model, command, access, past));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    const OUT_OF_ORDER: &str =
        "O = CreateCommandQueue properties=CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE";
    const KERNELS: &str =
        "SetKernelArg value=A\nEnqueueNDRangeKernel\nEnqueueNDRangeKernel queue=Q2 !";

    #[test]
    fn two_transfers_prove_a_race_and_a_kernel_suggests_one() {
        assert_eq!(
            fires(&META, "EnqueueWriteBuffer\nEnqueueCopyBuffer queue=Q2 !").severity,
            Severity::Error
        );
        let finding = fires(
            &META,
            "SetKernelArg value=A\nEnqueueNDRangeKernel\nEnqueueReadBuffer queue=Q2 blocking=1 !",
        );
        assert_eq!(finding.severity, Severity::Warning);
        assert_eq!(
            finding.diagnostic.message,
            "`clEnqueueReadBuffer` reads a buffer that kernel `k` may write, and nothing orders the two"
        );
    }

    #[test]
    fn every_route_of_ordering_counts() {
        for between in [
            "Finish",
            "Finish thread=2",
            "WaitForEvents wait_list=E",
            "EnqueueReadBuffer memory=B blocking=1 host_ptr=Y",
            "EnqueueWriteBuffer memory=B blocking=1",
            "EnqueueBarrierWithWaitList queue=Q2 wait_list=E",
            "EnqueueMarkerWithWaitList event=F\nEnqueueFillBuffer queue=Q2 memory=B wait_list=F",
            "GetEventInfo event=E param_name=CL_EVENT_COMMAND_EXECUTION_STATUS param_value=CL_COMPLETE",
            "SetEventCallback event=E\nReleaseEvent event=E\nenter SetEventCallback E thread=2\nexit thread=2",
            "%legacy\nSetEventCallback event=E",
            "EnqueueWaitSemaphoresKHR queue=Q2",
            "EnqueueMarkerWithWaitList queue=Q2 wait_list=Foreign",
            "damage",
        ] {
            silent(
                &META,
                &format!("EnqueueWriteBuffer event=E\n{between}\nEnqueueReadBuffer queue=Q2"),
            );
        }
        fires(
            &META,
            "EnqueueWriteBuffer event=E\nFlush\nSetEventCallback event=E\nEnqueueReadBuffer queue=Q2 !",
        );
    }

    #[test]
    fn an_out_of_order_queue_needs_a_barrier_not_a_marker() {
        let script = |between| {
            format!(
                "{OUT_OF_ORDER}\nEnqueueWriteBuffer queue=O\n{between} queue=O\nEnqueueCopyBuffer queue=O !"
            )
        };
        fires(&META, &script("EnqueueMarkerWithWaitList"));
        silent(&META, &script("EnqueueBarrierWithWaitList"));
    }

    #[test]
    fn sub_buffers_and_images_resolve_to_bytes() {
        let script = |origin| {
            format!(
                "S = CreateSubBuffer region={origin},1024\nEnqueueWriteBuffer size=2048\nEnqueueFillBuffer queue=Q2 memory=S size=1024 !"
            )
        };
        fires(&META, &script(1536));
        silent(&META, &script(2048));
        let script = |x| {
            format!(
                "I = CreateImage\nEnqueueWriteImage memory=I region=32,64,1\nEnqueueFillImage queue=Q2 memory=I origin={x},0,0 region=8,8,1 !"
            )
        };
        fires(&META, &script(31));
        silent(&META, &script(32));
    }

    #[test]
    fn two_readers_are_silent() {
        silent(&META, "EnqueueReadBuffer\nEnqueueReadBuffer queue=Q2 host_ptr=Y");
        silent(&META, &format!("%arg global none const\n{KERNELS}"));
    }

    #[test]
    fn of_two_kernels_one_must_be_known_to_write() {
        silent(&META, KERNELS);
        fires(&META, &format!("%arg global none none\n{KERNELS}"));
    }

    #[test]
    fn a_global_offset_suggests_a_partition() {
        silent(
            &META,
            &format!("%arg global none none\n{}", KERNELS.replace(" !", " global_offset=512")),
        );
    }

    #[test]
    fn an_unset_user_event_may_order_them() {
        let gated = "U = CreateUserEvent\nEnqueueWriteBuffer wait_list=U";
        silent(&META, &format!("{gated}\nEnqueueCopyBuffer queue=Q2"));
        fires(&META, &format!("{gated}\nSetUserEventStatus event=U\nEnqueueCopyBuffer queue=Q2 !"));
    }

    #[test]
    fn svm_atomics_are_made_for_this() {
        let script = |flags| {
            format!(
                "%arg global none none\nV = SVMAlloc flags={flags}\nSetKernelArgSVMPointer svm_ptr=V\nEnqueueTask\nEnqueueTask queue=Q2 !"
            )
        };
        fires(&META, &script("0"));
        silent(&META, &script("CL_MEM_SVM_FINE_GRAIN_BUFFER|CL_MEM_SVM_ATOMICS"));
    }
}
