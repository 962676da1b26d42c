use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Command, Touch};
use trace_lint_trace::operation::Placement;

use crate::patterns::{check_of, shares_array};
use crate::{Category, Cause, Context, Diagnostic, Example, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "unmapped-host-access",
    category: Category::Correctness,
    severity: Severity::Warning,
    needs: &[Need::Sanitizer, Need::Arguments],
    summary: "The host changes the array of a `CL_MEM_USE_HOST_PTR` buffer without a map, and a \
              kernel then takes the buffer.",
    why: "The driver may keep a copy on the device, which only a map and an unmap bring up to \
          date. The program works on a CPU or an integrated GPU, and computes on old data on a \
          discrete one.",
    fix: "Map the buffer for writing, change the array, and unmap it before the launch.",
    silent_when: "The next command on the buffer is no launch, such as a write from that very \
                  array; another buffer lives in the same memory; or the host only reads the \
                  array, which no hash shows. If the kernel only writes the buffer, it is a note. \
                  Images are not checked, and not every launch is.",
    basis: "OpenCL specification, the memory flag `CL_MEM_USE_HOST_PTR`; and hashes that \
            `--sanitize` takes of the array.",
    example: Some(Example {
        before: "
            host[0] = step;
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);",
        after: "
            float *mapped = clEnqueueMapBuffer(queue, data, CL_TRUE, CL_MAP_WRITE, 0, BYTES,
                                               0, NULL, NULL, NULL);
            mapped[0] = step;
            clEnqueueUnmapMemObject(queue, data, mapped, 0, NULL, NULL);
            clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, NULL, 0, NULL, NULL);",
    }),
    ..Meta::DEFAULT
};

const UNCOMPARED: &str = "--sanitize did not compare the host's array before every launch: it \
                          does so the first times that a buffer is idle and then ever more \
                          rarely, and never for an image";

#[derive(Default)]
pub struct UnmappedHostAccess;

impl Rule for UnmappedHostAccess {
    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Launch
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        let (model, Some(launch)) = (cx.model, &command.launch) else { return };
        for access in command.accesses {
            let Some((root, index)) = model.object(access.root).zip(access.argument()) else {
                continue;
            };
            let is_changed = check_of(call, access).is_changed_by_host;
            let placement = root.memory().map(|memory| memory.properties.placement);
            if is_changed.is_none() && placement == Some(Placement::Borrowed) {
                cx.unchecked(UNCOMPARED);
            }
            // A kernel has written the array through the other buffer.
            if is_changed != Some(true) || shares_array(model, access.root) {
                continue;
            }
            cx.report(Cause::at(command.place).kernel(launch.name).variant(index), || {
                let message = format!(
                    "the host has changed the array of a `CL_MEM_USE_HOST_PTR` buffer without a \
                     map, and kernel `{}` takes it as {}",
                    model.name(launch.name),
                    words::argument(launch.kernel, index)
                );
                let help = "map the buffer with `CL_MAP_WRITE` around the change, or fill the \
                            array before the buffer is created";
                let diagnostic = Diagnostic::new(message, help).created(root);
                match access.reads {
                    Touch::No => diagnostic.only_a_note(
                        "the kernel only writes it, so the change matters only for bytes that the \
                         kernel leaves out",
                    ),
                    _ => diagnostic,
                }
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent, unchecked};

    fn launch(flags: &str, before: &str, checks: &str) -> String {
        format!(
            "%sanitized
            M = CreateBuffer flags=CL_MEM_USE_HOST_PTR{flags} host_ptr=Host
            SetKernelArg value=M
            {before}
            EnqueueTask {checks} !"
        )
    }

    #[test]
    fn it_takes_a_comparison_that_shows_a_change() {
        assert_eq!(
            fires(&META, &launch("", "", "checks=0:host_changed")).severity,
            Severity::Warning
        );
        silent(&META, &launch("", "", "checks=0:changed,0:host_unchanged"));
        unchecked(&META, &launch("", "", "checks=0:changed"), "did not compare");
    }

    #[test]
    fn an_output_gives_a_note() {
        let script = launch("|CL_MEM_WRITE_ONLY", "", "checks=0:host_changed");
        assert_eq!(fires(&META, &script).severity, Severity::Note);
    }

    #[test]
    fn a_kernel_may_have_written_it_through_another_buffer() {
        let twin = "Twin = CreateBuffer flags=CL_MEM_USE_HOST_PTR host_ptr=Host+64";
        silent(&META, &launch("", twin, "checks=0:host_changed"));
    }
}
