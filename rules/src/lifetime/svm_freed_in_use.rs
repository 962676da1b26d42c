use trace_lint_trace::api::{CommandKind, Effect, ObjectKind};
use trace_lint_trace::model::{Command, Object, PastAccess};
use trace_lint_trace::{Call, Place};

use crate::correctness::{ordering_fix, severity_of};
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "svm-freed-in-use",
    category: Category::Lifetime,
    severity: Severity::Error,
    on_by_default: true,
    needs: &[Need::Ordering],
    thresholds: &[],
    summary: "Shared virtual memory is freed while a command may still use it, or while a buffer built on it lives.",
    why: "Unlike `clReleaseMemObject`, `clSVMFree` does not wait for anything. The device goes on \
          using memory that may belong to someone else by then.",
    fix: "Wait for the commands first, or free it with `clEnqueueSVMFree` ordered after them. \
          Release a buffer before the memory under it.",
    silent_when: "`clEnqueueSVMFree` is ordered after the uses, or the pointer is null. A kernel \
                  argument may be unused, so a launch is only a warning.",
    basis: "OpenCL specification, `clSVMFree`.",
};

#[derive(Default)]
pub struct SvmFreedInUse;

fn report(cx: &mut Context, free: Place, object: &Object, past: &PastAccess, help: &str) {
    let model = cx.model;
    cx.report(Cause::at(free).kernel(past.kernel), || {
        let message = format!(
            "SVM is freed while {} may still use it",
            words::command(model, past.place, past.kernel)
        );
        Diagnostic::new(message, help)
            .related(past.place, "this command is not known to be complete")
            .created(object)
            .severity(severity_of(past.access.touch()))
    });
}

impl Rule for SvmFreedInUse {
    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Svm
    }

    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::SvmFree
    }

    fn released(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let model = cx.model;
        if call.api().effect() != Effect::Release(ObjectKind::Svm) {
            return;
        }
        if let Some(past) = model.unfinished_accesses(object.id).next_back() {
            report(
                cx,
                call.place,
                object,
                past,
                "wait for the command first, or free the memory with `clEnqueueSVMFree` on its queue",
            );
        } else if object.has_dependants() {
            let is_on_it = |buffer: &&Object| {
                model.is_counted(buffer)
                    && buffer.memory().is_some_and(|memory| memory.root == object.id)
            };
            let Some(buffer) = model.live_objects().find(is_on_it) else { return };
            cx.report(Cause::at(call.place), || {
                Diagnostic::new(
                    "SVM is freed while a buffer that is built on it still lives",
                    "release the buffer first",
                )
                .created(object)
                .created(buffer)
            });
        }
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let model = cx.model;
        for freed in command.accesses {
            let past = model
                .unfinished_accesses(freed.root)
                .rfind(|past| command.races_with(model.order(), past.command, past.gate));
            if let (Some(past), Some(object)) = (past, model.object(freed.object)) {
                report(
                    cx,
                    command.place,
                    object,
                    past,
                    ordering_fix(past.command.queue == command.id.queue),
                );
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    const USED: &str = "V = SVMAlloc\nSetKernelArgSVMPointer svm_ptr=V+64\nEnqueueTask";

    #[test]
    fn a_free_needs_the_commands_complete() {
        assert_eq!(
            fires(&META, &format!("{USED}\nSVMFree svm_ptr=V !")).severity,
            Severity::Warning
        );
        assert_eq!(
            fires(&META, "V = SVMAlloc\nEnqueueSVMMemFill svm_ptr=V\nSVMFree svm_ptr=V !").severity,
            Severity::Error
        );
        silent(&META, &format!("{USED}\nFinish\nSVMFree svm_ptr=V"));
        silent(&META, &format!("{USED}\nSVMFree"));
    }

    #[test]
    fn an_enqueued_free_needs_only_to_be_ordered() {
        silent(&META, &format!("{USED}\nEnqueueSVMFree svm_pointers=V"));
        fires(&META, &format!("{USED}\nEnqueueSVMFree queue=Q2 svm_pointers=V !"));
    }

    #[test]
    fn a_buffer_on_it_must_go_first() {
        let built = "V = SVMAlloc\nM = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=V";
        fires(&META, &format!("{built}\nSVMFree svm_ptr=V !"));
        silent(&META, &format!("{built}\nReleaseMemObject memory=M\nSVMFree svm_ptr=V"));
    }
}
