use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use trace_lint_trace::api::{Api, Arg, CommandKind, ObjectKind};
use trace_lint_trace::model::{Command, Object, ObjectId};
use trace_lint_trace::{Call, Place};

use super::churn::{Unused, claim_call, ends_context};
use super::waste::{self, Cheap, MIN_SAVING, MIN_SHARE, Wastes};
use crate::timing::{Account, Ticket};
use crate::{Category, Cause, Context, Diagnostic, Meta, Need, Rule, Severity};

/// Builds are forgotten past this many.
const MAX_BUILDS: usize = 1 << 14;

pub static META: Meta = Meta {
    id: "repeated-build",
    category: Category::Build,
    severity: Severity::Warning,
    on_by_default: true,
    needs: &[Need::BuildOptions],
    thresholds: &[MIN_SAVING, MIN_SHARE],
    summary: "The same source is built again with the same options for the same device.",
    why: "A build takes milliseconds even when the driver has it cached, and seconds when not.",
    fix: "Keep the program and create kernels from it. For another context, keep the result of \
          `CL_PROGRAM_BINARIES`, or share one context.",
    silent_when: "The earlier build failed; the source includes files, which may have changed; \
                  specialization constants are set; a cache made it cheap; or no kernel runs. Across contexts it is a note. Without hashes of \
                  the source, only builds of the same program object are compared.",
    basis: "Arm's Mali guide, section 9.1, and Qualcomm's Adreno guide, section 5.7.3; measured on \
            an NVIDIA H200.",
};

enum Program {
    Created(Ticket),
    /// With the fix it would not exist.
    Repeat(Account),
    Specialized,
}

#[derive(Default)]
pub struct RepeatedBuild {
    /// With the first build, and whether that was in another context.
    repeats: Wastes<(Place, bool)>,
    /// By a hash of source, options and devices, with the context.
    builds: FxHashMap<u64, (Place, Option<ObjectId>)>,
    programs: FxHashMap<ObjectId, Program>,
    kernels: Unused,
}

impl Rule for RepeatedBuild {
    fn watches(&self, api: Api) -> bool {
        matches!(api, Api::BuildProgram | Api::SetProgramSpecializationConstant)
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        let Some(object) = cx
            .model
            .argument(call, Arg::Program)
            .filter(|object| object.is_live() && call.succeeded())
        else {
            return;
        };
        let Some(program) = object.program() else { return };
        if call.api() != Api::BuildProgram {
            self.programs.insert(object.id, Program::Specialized);
            return;
        }
        // What is built can differ in ways that the trace does not show.
        if program.includes || matches!(self.programs.get(&object.id), Some(Program::Specialized)) {
            return;
        }
        let listed = call.list(Arg::Devices).filter(|devices| !devices.is_empty());
        let devices = listed.ok_or_else(|| {
            cx.model.object(program.context?)?.context().map(|context| &context.devices)
        });
        let key = FxBuildHasher.hash_one((
            program.hash.ok_or(object.id),
            call.text(Arg::Options),
            devices,
        ));
        if self.builds.len() == MAX_BUILDS {
            self.builds.clear();
        }
        let (first, context) = *self.builds.entry(key).or_insert((call.place, program.context));
        let created = self.programs.remove(&object.id);
        if first == call.place {
            return;
        }
        let account = self
            .repeats
            .add(cx, Cause::at(call.place), 1, || (first, context != program.context))
            .data
            .account;
        claim_call(cx, account, cx.timeline.ticket);
        if let Some(Program::Created(ticket)) = created {
            claim_call(cx, account, ticket);
            self.programs.insert(object.id, Program::Repeat(account));
        }
    }

    fn tracks(&self, kind: ObjectKind) -> bool {
        matches!(kind, ObjectKind::Program | ObjectKind::Kernel)
    }

    fn created(&mut self, cx: &mut Context, _: &Call, object: &Object) {
        if object.program().is_some() {
            self.programs.insert(object.id, Program::Created(cx.timeline.ticket));
        } else if let Some(&Program::Repeat(account)) =
            object.kernel().and_then(|kernel| self.programs.get(&kernel.program?))
        {
            claim_call(cx, account, cx.timeline.ticket);
            self.kernels.add(object.id, account);
        }
    }

    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Launch
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        if let Some(launch) = &command.launch {
            self.kernels.claim_first_use(cx, command, launch.kernel_id);
        }
    }

    fn released(&mut self, cx: &mut Context, _: &Call, object: &Object) {
        if object.kernel().is_some() {
            self.kernels.remove(object.id);
        } else if let Some(Program::Repeat(account)) =
            object.program().and_then(|_| self.programs.remove(&object.id))
            && !ends_context(cx, object)
        {
            claim_call(cx, account, cx.timeline.ticket);
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        // Tests of the API build programs to see whether they can.
        if cx.usage.launches == 0 {
            return;
        }
        self.repeats.report(cx, Cheap::Dropped, |_, group| {
            let (first, is_other_context) = group.data.data;
            let help = if is_other_context {
                "share one context, or create the program from the first build's `CL_PROGRAM_BINARIES`"
            } else {
                "keep the first program, and create kernels from it; a thread needs a kernel of its own, but not a program"
            };
            let message = format!("the same program is built again, {}", waste::times(group.count));
            let diagnostic = Diagnostic::new(message, help).related(first, "it was first built here, with the same options");
            // Separate contexts are often separate jobs, such as tests, that are not meant to share.
            Some(if is_other_context { diagnostic.severity(Severity::Note) } else { diagnostic })
        });
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};
    use crate::timing::tests::saves;

    const BUILDS: &str = "repeat 3
        P$i = CreateProgramWithSource hash=0x11 took=100000
        BuildProgram program=P$i options=-DX took=2000000 !
        ReleaseProgram program=P$i took=400000
        end
        EnqueueNDRangeKernel";

    #[test]
    fn all_but_the_first_program_are_saved() {
        assert_eq!(saves(&META, BUILDS, 5_000_000).count, 2);
    }

    #[test]
    fn the_end_of_its_context_is_not_saved() {
        let script = BUILDS.replace(
            "P$i = CreateProgramWithSource",
            "D$i = CreateContext\nP$i = CreateProgramWithSource context=D$i",
        );
        let script = script.replace("ReleaseProgram", "ReleaseContext context=D$i\nReleaseProgram");
        saves(&META, &script, 4_200_000);
    }

    #[test]
    fn other_source_or_options_make_another_program() {
        silent(&META, &BUILDS.replace("0x11", "0x1$i"));
        silent(&META, &BUILDS.replace("-DX", "-DX$i"));
    }

    #[test]
    fn without_hashes_only_one_object_is_comparable() {
        silent(&META, &format!("%legacy\n{BUILDS}"));
        fires(&META, "%legacy\nBuildProgram took=2000000 !\nEnqueueNDRangeKernel");
    }

    #[test]
    fn a_failed_build_is_tried_again() {
        silent(
            &META,
            "CL_BUILD_PROGRAM_FAILURE = BuildProgram options=-DX\nBuildProgram options=-DX took=2000000\nEnqueueNDRangeKernel",
        );
    }

    #[test]
    fn included_files_or_constants_may_differ() {
        silent(&META, &BUILDS.replace("0x11", "0x11 includes"));
        silent(
            &META,
            &BUILDS.replace(
                "BuildProgram",
                "SetProgramSpecializationConstant program=P$i\nBuildProgram",
            ),
        );
    }

    #[test]
    fn another_context_may_be_another_job() {
        let script = BUILDS.replace(
            "P$i = CreateProgramWithSource",
            "D$i = CreateContext\nP$i = CreateProgramWithSource context=D$i",
        );
        assert_eq!(fires(&META, &script).severity, crate::Severity::Note);
    }

    #[test]
    fn a_test_of_the_api_runs_no_kernel() {
        silent(&META, &BUILDS.replace("EnqueueNDRangeKernel", ""));
    }

    #[test]
    fn a_cache_makes_it_cheap() {
        silent(&META, &BUILDS.replace("2000000", "1000").replace("400000", "1000"));
    }
}
