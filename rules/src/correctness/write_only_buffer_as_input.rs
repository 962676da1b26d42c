use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Command, Touch};
use trace_lint_trace::operation::Permission;

use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "write-only-buffer-as-input",
    category: Category::Correctness,
    severity: Severity::Warning,
    needs: &[Need::Qualifiers],
    summary: "A `CL_MEM_WRITE_ONLY` object is launched as a `const`, `constant` or `read_only` \
              argument.",
    why: "A kernel that reads such an object gets undefined values, since the driver need not \
          bring its contents to the device.",
    fix: "Create it with `CL_MEM_READ_ONLY`, or with `CL_MEM_READ_WRITE` if a kernel writes it.",
    silent_when: "Only the host reads it, since the flag binds kernels alone; or the argument's \
                  qualifiers are unknown. The argument may be unused, so this is a warning.",
    basis: "OpenCL specification, the memory flag `CL_MEM_WRITE_ONLY`.",
    example: Some(Example {
        before: "
            cl_mem_flags flags = CL_MEM_WRITE_ONLY | CL_MEM_COPY_HOST_PTR;
            cl_mem in = clCreateBuffer(context, flags, BYTES, host, NULL);
            // The kernel declares this argument `const`.
            clSetKernelArg(kernel, 0, sizeof in, &in);",
        after: "
            cl_mem_flags flags = CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR;
            cl_mem in = clCreateBuffer(context, flags, BYTES, host, NULL);
            // The kernel declares this argument `const`.
            clSetKernelArg(kernel, 0, sizeof in, &in);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct WriteOnlyBufferAsInput;

impl Rule for WriteOnlyBufferAsInput {
    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Launch
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let (model, Some(launch)) = (cx.model, &command.launch) else { return };
        for access in command.accesses.iter().filter(|access| access.writes == Touch::No) {
            let Some((object, index)) = model.object(access.object).zip(access.argument()) else {
                continue;
            };
            let allowed = object.memory().and_then(|memory| memory.properties.kernel_access);
            if allowed != Some(Permission::WRITE) {
                continue;
            }
            cx.report(Cause::at(command.place).kernel(launch.name).variant(index), || {
                let (name, noun) = (model.name(launch.name), object.noun());
                let argument = words::argument(launch.kernel, index);
                let message = format!(
                    "kernel `{name}` takes a `CL_MEM_WRITE_ONLY` {noun} as its read-only {argument}"
                );
                let help = format!(
                    "create the {noun} with `CL_MEM_READ_WRITE`; the flag says what kernels do, \
                     not the host"
                );
                Diagnostic::new(message, help).created(object)
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    fn launch(declaration: &str) -> String {
        format!(
            "{declaration}
            M = CreateBuffer flags=CL_MEM_WRITE_ONLY
            SetKernelArg value=M
            EnqueueTask !
            EnqueueReadBuffer memory=M"
        )
    }

    #[test]
    fn const_and_constant_arguments_fire() {
        fires(&META, &launch("%arg global none const"));
        fires(&META, &launch("%arg constant none none"));
    }

    #[test]
    fn an_output_or_an_unknown_qualifier_is_silent() {
        silent(&META, &launch("%arg global none none"));
        silent(&META, &launch(""));
    }
}
