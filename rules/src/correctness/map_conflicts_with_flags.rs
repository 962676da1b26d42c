use trace_lint_trace::Call;
use trace_lint_trace::api::constants::{CL_INVALID_OPERATION, MAP_FLAGS, MEM_FLAGS};
use trace_lint_trace::api::{Arg, CommandKind, Effect, Status};
use trace_lint_trace::family::opencl::forbidding_flag;
use trace_lint_trace::model::{Command, Object};
use trace_lint_trace::operation::{Enqueue, Operation, Permission, Work};

use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Rule, Severity};

pub static META: Meta = Meta {
    id: "map-conflicts-with-flags",
    category: Category::Correctness,
    severity: Severity::Error,
    supersedes: &["failed-call"],
    summary: "The host maps, reads or writes a memory object in a way that its flags forbid.",
    why: "`CL_MEM_HOST_NO_ACCESS`, `CL_MEM_HOST_READ_ONLY` and `CL_MEM_HOST_WRITE_ONLY` are \
          promises to the driver, which must refuse a call that breaks them. Sub-buffers inherit \
          them.",
    fix: "Drop the flag where the object is created, or do without that access.",
    silent_when: "Only `CL_MEM_READ_ONLY` or `CL_MEM_WRITE_ONLY` is set, as these bind kernels; or \
                  the command is a copy or a fill, which is no host access.",
    basis: "OpenCL specification, `clEnqueueMapBuffer`, `clEnqueueReadBuffer` and \
            `clEnqueueWriteBuffer`.",
    example: Some(Example {
        before: "
            cl_mem_flags flags = CL_MEM_HOST_WRITE_ONLY | CL_MEM_COPY_HOST_PTR;
            cl_mem out = clCreateBuffer(context, flags, BYTES, host, NULL);
            void *mapped =
                clEnqueueMapBuffer(queue, out, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, 0, 0, 0);",
        after: "
            cl_mem_flags flags = CL_MEM_HOST_READ_ONLY | CL_MEM_COPY_HOST_PTR;
            cl_mem out = clCreateBuffer(context, flags, BYTES, host, NULL);
            void *mapped =
                clEnqueueMapBuffer(queue, out, CL_TRUE, CL_MAP_READ, 0, BYTES, 0, 0, 0, 0);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct MapConflictsWithFlags;

fn check(cx: &mut Context, call: &Call, object: &Object) -> Option<()> {
    let allowed = object.memory()?.properties.host_access?;
    let wanted = match (call.api().effect(), call.operation()) {
        (Effect::Enqueue(CommandKind::Read), _) => Permission::READ,
        (Effect::Enqueue(CommandKind::Write), _) => Permission::WRITE,
        (_, Operation::Enqueue(Enqueue { work: Work::Map { mode, .. }, .. })) => mode.access,
        _ => return None,
    };
    let flag = forbidding_flag(allowed).filter(|_| !allowed.allows(wanted))?;
    cx.report(Cause::at(call.place).variant(flag), || {
        let map_flags = call.number(Arg::MapFlags).map(|bits| MAP_FLAGS.flags(bits));
        let with = map_flags.map(|flags| format!(" with `{flags}`"));
        let (api, noun, flag) = (call.api().name(), object.noun(), MEM_FLAGS.flags(flag));
        let diagnostic = Diagnostic::new(
            format!("`{api}`{} conflicts with the {noun}'s `{flag}`", with.unwrap_or_default()),
            format!("create the {noun} without `{flag}`, or do without this access"),
        )
        .created(object);
        match call.failed() {
            true => diagnostic.failed(call),
            false => diagnostic.note("this driver let the call pass; others refuse it"),
        }
    });
    Some(())
}

impl Rule for MapConflictsWithFlags {
    fn follows(&self, kind: CommandKind) -> bool {
        kind.is_transfer() || kind == CommandKind::Map
    }

    fn failed(&mut self, cx: &mut Context, call: &Call) {
        // Any other code means that something else is wrong with the call as well.
        if let Status(CL_INVALID_OPERATION) | Status::UNKNOWN_ERROR = call.status
            && let Some(object) = cx.model.argument(call, Arg::Mem)
        {
            check(cx, call, object);
        }
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        if let Some(access) = command.accesses.first()
            && let Some(object) = cx.model.object(access.object)
        {
            check(cx, call, object);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::correctness::FAILED_CALL;
    use crate::testing::{fires, silent};

    #[test]
    fn the_bare_failure_is_replaced() {
        let script = "M = CreateBuffer flags=CL_MEM_HOST_WRITE_ONLY
            CL_INVALID_OPERATION = EnqueueMapBuffer memory=M !";
        fires(&META, script);
        silent(FAILED_CALL, script);
    }

    #[test]
    fn a_sub_buffer_inherits_the_flag() {
        fires(
            &META,
            "M = CreateBuffer flags=CL_MEM_HOST_NO_ACCESS
            S = CreateSubBuffer memory=M region=0,64
            EnqueueWriteBuffer memory=S size=64 !",
        );
    }

    #[test]
    fn allowed_accesses_are_silent() {
        for script in [
            "M = CreateBuffer flags=CL_MEM_HOST_READ_ONLY
            X = EnqueueMapBuffer memory=M",
            "M = CreateBuffer flags=CL_MEM_WRITE_ONLY
            EnqueueReadBuffer memory=M",
            "M = CreateBuffer flags=CL_MEM_HOST_NO_ACCESS
            EnqueueFillBuffer memory=M
            EnqueueCopyBuffer source=M",
        ] {
            silent(&META, script);
        }
    }
}
