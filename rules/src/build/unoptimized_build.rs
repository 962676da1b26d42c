use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::model::{Command, Name};

use crate::{
    Category, Cause, Context, Diagnostic, Example, GroupId, Groups, MIN_SAVING, MIN_SHARE, Meta,
    Need, Proposal, Remedy, Rule, Severity,
};

pub static META: Meta = Meta {
    id: "unoptimized-build",
    category: Category::Build,
    severity: Severity::Warning,
    needs: &[Need::BuildOptions],
    thresholds: &[MIN_SAVING, MIN_SHARE],
    summary: "A kernel that takes real time was built with `-cl-opt-disable`.",
    why: "Unoptimized kernels often run several times slower.",
    fix: "Remove the option outside of debugging.",
    silent_when: "The options also have `-g`, or the kernels take a negligible share of the time. \
                  A trace cannot show how fast the optimized kernel would be, so the saving is at \
                  most the kernel's time.",
    basis: "OpenCL specification, Optimization Options; measured on an NVIDIA H200.",
    example: Some(Example {
        before: "
            const char *options = \"-cl-opt-disable\";
            clBuildProgram(own, 1, &device, options, NULL, NULL);",
        after: "
            const char *options = \"-DRELEASE\";
            clBuildProgram(own, 1, &device, options, NULL, NULL);",
    }),
    ..Meta::DEFAULT
};

#[derive(Default)]
pub struct UnoptimizedBuild {
    /// Each with the first of its kernels that was launched.
    builds: Groups<Name>,
    /// By the build's line in the trace, so that each build counts once.
    counted: FxHashMap<u32, GroupId>,
}

impl Rule for UnoptimizedBuild {
    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Launch
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        let Some(launch) = &command.launch else { return };
        let Some(build) = launch.kernel.code.unoptimized_build else { return };
        let new = || self.builds.add(cx, Cause::at(build), || launch.name).id;
        let (group, step) = (*self.counted.entry(build.line).or_insert_with(new), cx.timing().step);
        cx.change(group, step.call, step.faster(0.0));
    }

    fn finish(&mut self, cx: &mut Context) {
        for group in self.builds.drain() {
            let (name, option) =
                (cx.model.name(group.data), group.cause.place.api.vocabulary().no_optimization);
            let diagnostic = Diagnostic::new(
                format!("kernel `{name}` is built with {option}"),
                "remove the option, unless it works around a compiler bug; the last digits of \
                 floating-point results may change",
            );
            cx.propose(group, Proposal::new(Remedy::Shorten, diagnostic).at_most());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::savings::tests::saves;
    use crate::testing::silent;

    const TWO_LAUNCHES: &str = "repeat 2\nEnqueueNDRangeKernel kernel=L device=4000000\nend";

    /// `L` is built with these options, and `K` without.
    fn build(options: &str, launches: &str) -> String {
        format!(
            "BuildProgram options={options} !
            L = CreateKernel
            {launches}
            Finish"
        )
    }

    #[test]
    fn at_most_the_kernels_time_is_saved() {
        let finding = saves(&META, &build("-cl-opt-disable", TWO_LAUNCHES), 8_000_000);
        assert!(finding.saving.is_some_and(|saving| saving.is_upper_bound));
        assert_eq!(finding.count, 1);
    }

    #[test]
    fn a_debug_build_is_meant() {
        silent(&META, &build("-g,-cl-opt-disable", TWO_LAUNCHES));
    }

    #[test]
    fn a_negligible_kernel_does_not_matter() {
        let launches = format!("{TWO_LAUNCHES}\nEnqueueNDRangeKernel kernel=K device=900000000");
        silent(&META, &build("-cl-opt-disable", &launches));
    }

    #[test]
    fn a_kernel_that_never_runs_costs_nothing() {
        silent(&META, &build("-cl-opt-disable", "EnqueueNDRangeKernel kernel=K device=8000000"));
    }
}
