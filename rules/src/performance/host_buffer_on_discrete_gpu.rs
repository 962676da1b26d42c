use rustc_hash::FxHashSet;
use trace_lint_trace::Call;
use trace_lint_trace::api::constants::{CL_MEM_ALLOC_HOST_PTR, CL_MEM_USE_HOST_PTR};
use trace_lint_trace::api::{CommandKind, ObjectKind};
use trace_lint_trace::device::{DeviceKind, Vendor};
use trace_lint_trace::model::{Access, Command, Launch, Object, ObjectId};

use super::waste::{Cheap, Wastes, at_most};
use crate::subscriptions::Interest;
use crate::timing::Route;
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity, Threshold, words};

const TINY: Threshold = Threshold {
    name: "tiny-bytes",
    default: 64 << 10,
    meaning: "A smaller buffer only gets a note",
};

pub static META: Meta = Meta {
    id: "host-buffer-on-discrete-gpu",
    category: Category::Transfers,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::Arguments, Need::DeviceKind],
    thresholds: &[TINY],
    summary: "A kernel on a discrete GPU is given a buffer that lives in host memory.",
    why: "AMD's driver keeps `CL_MEM_ALLOC_HOST_PTR` and `CL_MEM_USE_HOST_PTR` buffers in pinned \
          host memory. Every access by a kernel then crosses the bus, which is many times slower \
          than the GPU's own memory.",
    fix: "Give the kernel a buffer without these flags. Keep the host buffer for staging, and \
          copy between the two with `clEnqueueCopyBuffer`.",
    silent_when: "The device is not known to be discrete, or the driver is NVIDIA's, where it \
                  cost nothing. It is a note if the buffer is tiny or only one launch sees each \
                  content, since a copy would cross the bus too.",
    basis: "AMD's OpenCL optimization guide, sections 1.3 and 1.4. On NVIDIA the fix gained \
            nothing.",
};

const ON_HOST: u64 = CL_MEM_ALLOC_HOST_PTR | CL_MEM_USE_HOST_PTR;

struct Placed {
    diagnostic: Diagnostic,
    is_reused: bool,
}

#[derive(Default)]
pub struct HostBufferOnDiscreteGpu {
    launches: Wastes<Placed>,
    /// The host buffers that a kernel has used since the host last did.
    launched: FxHashSet<ObjectId>,
    interest: Interest,
}

impl HostBufferOnDiscreteGpu {
    fn argument(&mut self, cx: &mut Context, command: &Command, launch: &Launch, access: &Access) {
        let Some(object) = cx.model.object(access.object) else { return };
        let Some(memory) = object.memory().filter(|memory| memory.has(ON_HOST)) else {
            return;
        };
        let (name, device) = (cx.model.name(launch.name), cx.model.device(command.device()));
        let cause = Cause::at(command.place).kernel(launch.name).variant(access.argument);
        let group = self.launches.add(cx, cause, 1, || {
            let flag = if memory.has(CL_MEM_USE_HOST_PTR) {
                "CL_MEM_USE_HOST_PTR"
            } else {
                "CL_MEM_ALLOC_HOST_PTR"
            };
            let argument = words::argument(launch.kernel, access.argument.unwrap_or(0));
            let diagnostic = Diagnostic::new(
                format!(
                    "{argument} of kernel `{name}` is a `{flag}` {}, which {} reaches over the bus",
                    memory.noun(),
                    device.name()
                ),
                "give the kernel a buffer without that flag; copy the host buffer to it before the \
                 first launch, and back before the host reads results",
            );
            Placed { diagnostic: diagnostic.created(object), is_reused: false }
        });
        // Moving the bytes once is the price of the fix too.
        if self.launched.insert(access.root)
            || memory.size.is_some_and(|size| size < cx.threshold(&TINY))
        {
            return;
        }
        group.data.data.is_reused = true;
        let crossing =
            memory.size.and_then(|size| cx.timeline.driver().transfer(Route::PinnedUpload, size));
        let share = crossing.map_or(0.0, |crossing| (1.0 - crossing / cx.timeline.work).max(0.0));
        cx.timeline.speed_up(group.data.account, share);
    }
}

impl Rule for HostBufferOnDiscreteGpu {
    fn follows(&self, _: CommandKind) -> bool {
        self.interest.is_roused()
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let device = cx.model.device(command.device());
        if device.kind != DeviceKind::Discrete || device.vendor == Vendor::Nvidia {
            return;
        }
        for access in command.accesses {
            match (&command.launch, command.kind) {
                (Some(launch), _) => self.argument(cx, command, launch, access),
                (_, CommandKind::Map | CommandKind::Read | CommandKind::Write) => {
                    _ = self.launched.remove(&access.root)
                }
                _ => {}
            }
        }
    }

    fn tracks(&self, kind: ObjectKind) -> bool {
        matches!(kind, ObjectKind::Memory | ObjectKind::Svm)
    }

    fn created(&mut self, cx: &mut Context, _: &Call, object: &Object) {
        if object.memory().is_some_and(|memory| memory.has(ON_HOST)) {
            self.interest.rouse(cx);
        }
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        self.launched.remove(&object.id);
    }

    fn finish(&mut self, cx: &mut Context) {
        self.launches.report(cx, Cheap::Kept, |_, group| {
            let Placed { diagnostic, is_reused } = &group.data.data;
            if *is_reused {
                return Some(at_most(diagnostic.clone()));
            }
            Some(diagnostic.clone().severity(Severity::Note).note(
                "it is tiny or only one launch sees each content, so the fix pays only if the \
                 kernel touches the bytes more than once",
            ))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const LAUNCHES: &str = "M = CreateBuffer flags=CL_MEM_ALLOC_HOST_PTR size=16000000
        SetKernelArg value=M
        repeat 3
        EnqueueNDRangeKernel device=5000000 !
        end
        Finish";

    #[test]
    fn every_launch_but_the_first_could_spare_the_bus() {
        let script = format!("%fact pinned_write_bandwidth 8000000000\n{LAUNCHES}");
        assert_eq!(saves(&META, &script, 4_000_000).severity, Severity::Warning);
    }

    #[test]
    fn a_truncated_handle_still_names_the_buffer() {
        fires(
            &META,
            &format!(
                "%legacy\n{}",
                LAUNCHES.replace("ALLOC_HOST_PTR", "USE_HOST_PTR host_ptr=Host")
            ),
        );
    }

    #[test]
    fn a_sub_buffer_lives_where_its_parent_does() {
        let part = "S = CreateSubBuffer memory=M region=0,1000000\nSetKernelArg value=S";
        fires(&META, &LAUNCHES.replace("SetKernelArg value=M", part));
    }

    #[test]
    fn a_tiny_buffer_or_a_single_use_is_a_note() {
        for script in
            [LAUNCHES.replace("16000000", "256"), LAUNCHES.replace("repeat 3", "repeat 1")]
        {
            assert_eq!(fires(&META, &script).severity, Severity::Note);
        }
    }

    #[test]
    fn other_devices_lose_nothing() {
        for device in ["Spectre", "CPU_Device", "Mystery", "NVIDIA H100"] {
            silent(&META, &format!("%device {device}\n{LAUNCHES}"));
        }
    }

    #[test]
    fn a_rebound_argument_is_only_for_staging() {
        silent(
            &META,
            &LAUNCHES
                .replace("repeat 3", "SetKernelArg value=A\nEnqueueCopyBuffer source=M\nrepeat 3"),
        );
    }
}
