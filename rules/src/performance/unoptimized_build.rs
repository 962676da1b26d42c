use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::api::{CommandKind, ObjectKind};
use trace_lint_trace::model::{Command, Name, Object};

use super::waste::{Cheap, MIN_SAVING, MIN_SHARE, Wastes, at_most};
use crate::subscriptions::Interest;
use crate::timing::Account;
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity};

/// Past this many, a build may be counted again.
const MAX_BUILDS: usize = 1024;

pub static META: Meta = Meta {
    id: "unoptimized-build",
    category: Category::Build,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::BuildOptions],
    thresholds: &[MIN_SAVING, MIN_SHARE],
    summary: "A kernel that takes real time was built with `-cl-opt-disable`.",
    why: "Unoptimized kernels often run several times slower.",
    fix: "Remove the option outside of debugging.",
    silent_when: "The options also have `-g`, or the kernels take a negligible share of the time. \
                  A trace cannot show how fast the optimized kernel would be, so the saving is at \
                  most the kernel's time.",
    basis: "OpenCL specification, Optimization Options; measured on an NVIDIA H200.",
};

#[derive(Default)]
pub struct UnoptimizedBuild {
    /// With the first kernel launched.
    builds: Wastes<Name>,
    /// By the build's line in the trace.
    accounts: FxHashMap<u32, Account>,
    interest: Interest,
}

impl Rule for UnoptimizedBuild {
    fn tracks(&self, kind: ObjectKind) -> bool {
        kind == ObjectKind::Kernel
    }

    fn created(&mut self, cx: &mut Context, _: &Call, object: &Object) {
        if object.kernel().is_some_and(|kernel| kernel.unoptimized_build.is_some()) {
            self.interest.rouse(cx);
        }
    }

    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Launch && self.interest.is_roused()
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let Some(launch) = &command.launch else { return };
        let Some(build) = launch.kernel.unoptimized_build else { return };
        if self.accounts.len() == MAX_BUILDS {
            self.accounts.clear();
        }
        let new = || self.builds.add(cx, Cause::at(build), 1, || launch.name).data.account;
        let account = *self.accounts.entry(build.line).or_insert_with(new);
        cx.timeline.speed_up(account, 0.0);
    }

    fn finish(&mut self, cx: &mut Context) {
        self.builds.report(cx, Cheap::Dropped, |cx, group| {
            Some(at_most(Diagnostic::new(
                format!(
                    "kernel `{}` is built with `-cl-opt-disable`",
                    cx.model.name(group.data.data)
                ),
                "remove the option, unless it works around a compiler bug; the last digits of \
                 floating-point results may change",
            )))
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::silent;
    use crate::timing::tests::saves;

    const BUILD: &str = "BuildProgram options=-cl-opt-disable !
        L = CreateKernel
        repeat 2
        EnqueueNDRangeKernel kernel=L device=4000000
        end
        Finish";

    #[test]
    fn at_most_the_kernels_time_is_saved() {
        let finding = saves(&META, BUILD, 8_000_000);
        assert!(finding.diagnostic.saving.is_some_and(|saving| saving.is_upper_bound));
        assert_eq!(finding.count, 1);
    }

    #[test]
    fn a_debug_build_is_meant() {
        silent(&META, &BUILD.replace("-cl-opt-disable", "-g,-cl-opt-disable"));
    }

    #[test]
    fn a_negligible_kernel_does_not_matter() {
        silent(&META, &format!("{BUILD}\nEnqueueNDRangeKernel device=900000000"));
    }

    #[test]
    fn a_kernel_that_never_runs_costs_nothing() {
        silent(&META, &BUILD.replace("kernel=L", "kernel=K"));
    }
}
