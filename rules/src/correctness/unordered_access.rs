use trace_lint_trace::Call;
use trace_lint_trace::api::{CommandKind, ObjectKind};
use trace_lint_trace::model::{Access, AccessClass, Command, Model, PastAccess, Role, Touch, Use};

use crate::patterns::{ordering_fix, severity_of};
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "unordered-access",
    category: Category::Correctness,
    severity: Severity::Warning,
    needs: &[Need::Ordering],
    summary: "Two commands that nothing orders touch the same bytes, and one of them writes.",
    why: "Commands on different queues, or on one out-of-order queue, run in any order or at once. \
          The result depends on timing, so it can be right on one machine and wrong on the next.",
    fix: "Put the first command's event in the second's wait list, and flush the first queue.",
    silent_when: "Both only read; the ranges are disjoint; an unset user event or an extension \
                  call may order them; both are kernels and neither is known to write; or the \
                  memory is SVM with atomics. A kernel counts as touching all of each buffer, and \
                  as writing those that are not `const`, so only two transfers make an error. \
                  Where launches have global offsets, each probably works on a part, so they race \
                  only with a transfer of the whole buffer. A pointer argument counts only for the \
                  byte that it names. Two kernels that both write give a note, unless the recorder \
                  saw that their source has no atomics.",
    basis: "OpenCL specification, Out-of-Order Execution of Kernels and Memory Object Commands, \
            and appendix A.",
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct UnorderedAccess {
    /// The user has been told that some unordered commands could not be judged.
    has_doubted: bool,
}

fn is_kernel(class: AccessClass) -> bool {
    class.kind == CommandKind::Launch
}

fn may_conflict(own: AccessClass, past: AccessClass) -> bool {
    // `use-while-mapped` reports what conflicts with a mapping.
    !matches!(past.kind, CommandKind::Map | CommandKind::Unmap)
        && own.writes.max(past.writes) != Touch::No
}

/// Whether an overlap of two such accesses would show a race.
fn can_prove(own: AccessClass, past: AccessClass, is_divided: bool) -> bool {
    match (is_kernel(own), is_kernel(past)) {
        // Two kernels often share an input of which the trace does not show that it is `const`.
        (true, true) => {
            own.writes.max(past.writes) >= Touch::Likely && !own.is_part && !past.is_part
        }
        (true, false) => !is_divided || !past.is_part,
        (false, true) => !is_divided || !own.is_part,
        (false, false) => true,
    }
}

fn find_race<'m>(
    model: &'m Model,
    command: &Command,
    access: &Access,
) -> Option<&'m Use<PastAccess>> {
    let root = model.memory(access.root).filter(|root| !root.properties.has_atomics)?;
    let (order, own, bytes) =
        (model.order(), AccessClass::of(command.kind, access), access.sure_bytes());
    model.accesses().find_unordered(
        order,
        command,
        (access.root, bytes.span()),
        |past| may_conflict(own, past) && can_prove(own, past, root.usage.is_divided),
        |past| {
            let other = &past.value.access;
            // `host-memory-reused-in-flight` compares the host's sides.
            let are_host_sides = access.role == Role::HostSide && other.role == Role::HostSide;
            !are_host_sides
                && bytes.overlaps(&other.sure_bytes())
                && !past.may_be_ordered_with(order, command)
        },
    )
}

/// Why an access that may race, for all that the trace shows, gives no finding.
fn find_doubt(model: &Model, command: &Command, access: &Access) -> Option<&'static str> {
    let root = model.memory(access.root).filter(|root| !root.properties.has_atomics)?;
    let (order, own) = (model.order(), AccessClass::of(command.kind, access));
    let with_kernel = |past| may_conflict(own, past) && (is_kernel(own) || is_kernel(past));
    let meets = |past: &Use<PastAccess>| past.value.access.bytes.spans_meet(&access.bytes);
    // A kernel can reach all of an allocation from any pointer into it.
    let span = if root.address == 0 { access.bytes.span() } else { 0..u64::MAX };
    let past =
        model.accesses().find_unordered(order, command, (access.root, span), with_kernel, meets)?;
    let is_unqualified = command.launch.is_some()
        && past.value.kernel.is_some()
        && access.writes.max(past.value.access.writes) == Touch::May;
    Some(if past.may_be_ordered_with(order, command) {
        "commands that share memory wait for user events, so only the host's code can order them"
    } else if is_unqualified {
        "unordered kernels share a buffer, and the trace does not show whether they write it; \
         record the program with `trace-lint run`"
    } else {
        "unordered commands share memory of which a kernel gets a part, by a global offset or a \
         pointer; with a sub-buffer or an allocation for each part, they would be checked"
    })
}

fn verb(access: &Access) -> &'static str {
    match (access.writes, access.reads) {
        (Touch::Yes, _) => "writes",
        (Touch::No, Touch::Yes) => "reads",
        (Touch::No, _) => "may read",
        _ => "may write",
    }
}

fn word(
    model: &Model,
    command: &Command,
    access: &Access,
    earlier: &Use<PastAccess>,
) -> Diagnostic {
    let (past, object) = (&earlier.value, model.object(access.object));
    let noun = words::a(object.map_or("memory object", |object| object.noun()));
    let (this, does) = (words::command(model, command.place, command.kernel_name()), verb(access));
    let (that, did) = (words::command(model, past.place, past.kernel), verb(&past.access));
    let mut diagnostic = Diagnostic::new(
        format!("{this} {does} {noun} that {that} {did}, and nothing orders the two"),
        ordering_fix(model, earlier.command, command),
    )
    .related(past.place, "the earlier command, not known to be complete")
    .severity(severity_of(access.touch().min(past.access.touch())));
    if let Some((launch, index)) = command.launch.zip(access.argument()) {
        let argument = words::argument(launch.kernel, index);
        diagnostic = diagnostic.note(format!("it is the kernel's {argument}"));
    }
    if access.object != past.access.object {
        diagnostic = diagnostic.note(
            "they reach the same bytes through different objects, such as a buffer and its \
             sub-buffer",
        );
    }
    if may_add_with_atomics(command, access, past) {
        diagnostic =
            diagnostic.only_a_note("this is no race if both only use atomic operations on it");
    }
    object.into_iter().fold(diagnostic, Diagnostic::created)
}

fn may_add_with_atomics(command: &Command, access: &Access, past: &PastAccess) -> bool {
    let may_use_atomics = command.launch.is_some_and(|launch| !launch.kernel.code.has_no_atomics);
    may_use_atomics
        && past.kernel.is_some()
        && !past.has_no_atomics
        && access.writes.min(past.access.writes) != Touch::No
}

impl Rule for UnorderedAccess {
    fn tracks(&self, _: ObjectKind) -> bool {
        false
    }

    fn follows(&self, kind: CommandKind) -> bool {
        kind != CommandKind::Unmap
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let model = cx.model;
        let races = command.touching().filter_map(|it| Some((it, find_race(model, command, it)?)));
        // A sure race on one argument must not hide behind possible atomics on another.
        let race =
            races.min_by_key(|(access, past)| may_add_with_atomics(command, access, &past.value));
        if let Some((access, earlier)) = race {
            let past = &earlier.value;
            let rival = past.kernel.map_or(past.place.api.name(), |name| model.name(name));
            let cause = Cause::at(command.place).kernel(command.kernel_name()).variant(rival);
            cx.report(cause, || word(model, command, access, earlier));
        } else if !self.has_doubted
            && let Some(reason) = command.touching().find_map(|it| find_doubt(model, command, it))
        {
            self.has_doubted = true;
            cx.unchecked(reason);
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
