use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::api::constants::CL_MEM_SVM_FINE_GRAIN_BUFFER;
use trace_lint_trace::model::{Access, Command, Mapping, Model, Shape, Touch};

use super::{ordering_fix, severity_of};
use crate::subscriptions::Interest;
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "use-while-mapped",
    category: Category::Correctness,
    severity: Severity::Error,
    on_by_default: true,
    needs: &[Need::Ordering],
    thresholds: &[],
    summary: "A command uses a memory object that is mapped for writing, or writes one that is mapped for reading.",
    why: "The result is undefined. It often works where the host and the device share memory, and \
          gives stale data on a discrete GPU, where only the unmap copies the host's writes.",
    fix: "Enqueue the unmap first, and order the command after it.",
    silent_when: "The unmap is ordered first; the command only reads under a read map; the mapped \
                  pointer is just the host side of a transfer; the two are disjoint sibling \
                  sub-buffers; the memory is fine-grained SVM; or a user event holds the command \
                  back. A kernel argument may be unused, so a launch is only a warning.",
    basis: "OpenCL specification, Accessing Mapped Regions of a Memory Object, and `clEnqueueSVMUnmap`.",
};

#[derive(Default)]
pub struct UseWhileMapped {
    interest: Interest,
}

fn conflicts(model: &Model, command: &Command, access: &Access, mapping: &Mapping) -> bool {
    if mapping.unmap.is_some_and(|(unmap, _)| command.follows(model.order(), unmap)) {
        return false;
    }
    // Without qualifiers, a kernel may well only read.
    if !mapping.is_for_writing() && access.writes < Touch::Likely {
        return false;
    }
    let Some(root) =
        model.memory(access.root).filter(|root| !root.has(CL_MEM_SVM_FINE_GRAIN_BUFFER))
    else {
        return false;
    };
    // One region makes a whole buffer mapped, with its parent and its children.
    let is_kin =
        mapping.object == access.object || [mapping.object, access.object].contains(&access.root);
    (is_kin && root.shape != Shape::Svm) || mapping.bytes.overlaps(&access.bytes)
}

impl Rule for UseWhileMapped {
    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Map || self.interest.is_roused()
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        self.interest.rouse(cx);
        // The unmap may yet be enqueued before the user event lets the command go.
        if matches!(command.kind, CommandKind::Map | CommandKind::Unmap) || command.gate.is_some() {
            return;
        }
        let model = cx.model;
        if !model.has_mappings() {
            return;
        }
        let found = command.accesses.iter().filter(|access| access.touches()).find_map(|access| {
            let mapping = model
                .mappings(access.root)
                .rfind(|mapping| conflicts(model, command, access, mapping))?;
            Some((access, mapping, model.object(mapping.object)?))
        });
        let Some((access, mapping, object)) = found else { return };
        let kernel = command.launch.map(|launch| launch.name);
        cx.report(Cause::at(command.place).kernel(kernel), || {
            let (verb, mode) = if mapping.is_for_writing() { ("uses", "writing") } else { ("writes", "reading") };
            let message = format!("{} {verb} {} that is mapped for {mode}", words::command(model, command.place, kernel), words::a(object.noun()));
            let diagnostic = match mapping.unmap {
                None => Diagnostic::new(message, "unmap it before this command, and map it again afterwards if the host still needs it"),
                Some((unmap, place)) => Diagnostic::new(message, ordering_fix(unmap.queue == command.id.queue))
                    .related(place, "nothing orders this earlier unmap before it"),
            };
            let is_certain = !command.has_unseen_dependencies;
            let touch = if is_certain { access.touch() } else { Touch::May };
            diagnostic.related(mapping.mapped_at, "mapped here").object(object).severity(severity_of(touch))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};

    const WRITE_MAP: &str = "X = EnqueueMapBuffer blocking=1 map_flags=CL_MAP_WRITE";
    const READ_MAP: &str = "X = EnqueueMapBuffer blocking=1";
    const LAUNCH: &str = "SetKernelArg value=A\nEnqueueNDRangeKernel !";

    #[test]
    fn a_transfer_is_an_error_and_a_launch_a_warning() {
        assert_eq!(
            fires(&META, &format!("{READ_MAP}\nEnqueueWriteBuffer !")).severity,
            Severity::Error
        );
        let launch = fires(&META, &format!("{WRITE_MAP}\n{LAUNCH}"));
        assert_eq!(
            launch.diagnostic.message,
            "kernel `k` uses a buffer that is mapped for writing"
        );
        assert_eq!(launch.severity, Severity::Warning);
    }

    #[test]
    fn the_unmap_must_be_ordered_first() {
        fires(
            &META,
            &format!("{WRITE_MAP}\nEnqueueUnmapMemObject queue=Q2 mapped_ptr=X\n{LAUNCH}"),
        );
        silent(&META, &format!("{WRITE_MAP}\nEnqueueUnmapMemObject mapped_ptr=X\n{LAUNCH}"));
        silent(
            &META,
            &format!(
                "{WRITE_MAP}\nEnqueueUnmapMemObject queue=Q2 mapped_ptr=X event=E\nEnqueueReadBuffer wait_list=E"
            ),
        );
    }

    #[test]
    fn reads_under_a_read_map_are_legal() {
        silent(&META, &format!("{READ_MAP}\nEnqueueCopyBuffer\n{LAUNCH}"));
        fires(&META, &format!("%arg global none none\n{READ_MAP}\n{LAUNCH}"));
    }

    #[test]
    fn a_mapped_staging_buffer_may_be_the_host_side() {
        silent(&META, &format!("{WRITE_MAP}\nEnqueueWriteBuffer memory=B host_ptr=X"));
    }

    #[test]
    fn a_parent_conflicts_but_a_disjoint_sibling_does_not() {
        let halves = format!(
            "S = CreateSubBuffer region=0,2048\nT = CreateSubBuffer region=2048,2048\n{WRITE_MAP} memory=S size=2048"
        );
        silent(&META, &format!("{halves}\nEnqueueWriteBuffer memory=T size=2048"));
        fires(&META, &format!("{halves}\nEnqueueReadBuffer !"));
    }

    #[test]
    fn only_coarse_grained_svm_must_be_unmapped() {
        let used = "EnqueueSVMMap svm_ptr=V map_flags=CL_MAP_WRITE\nSetKernelArgSVMPointer svm_ptr=V\nEnqueueTask !";
        fires(&META, &format!("V = SVMAlloc\n{used}"));
        silent(&META, &format!("V = SVMAlloc flags=CL_MEM_SVM_FINE_GRAIN_BUFFER\n{used}"));
    }

    #[test]
    fn a_user_event_may_hold_the_command_until_the_unmap() {
        silent(
            &META,
            &format!("{WRITE_MAP}\nU = CreateUserEvent\nEnqueueReadBuffer queue=Q2 wait_list=U"),
        );
    }
}
