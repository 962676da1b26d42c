use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use trace_lint_trace::api::{Api, Arg, CommandKind, Effect, ObjectKind};
use trace_lint_trace::family::Family;
use trace_lint_trace::model::{CallId, Command, Object, ObjectId};
use trace_lint_trace::operation::Operation;
use trace_lint_trace::{Call, Place};

use crate::patterns::{FirstUses, Recent, as_api_test, ends_context};
use crate::{
    Category, Cause, Change, Context, Diagnostic, Example, GroupId, Groups, MIN_SAVING, MIN_SHARE,
    Meta, Need, Proposal, Remedy, Rule, Severity, words,
};

pub static META: Meta = Meta {
    id: "repeated-build",
    category: Category::Build,
    severity: Severity::Warning,
    api_families: Family::WITH_COMMANDS,
    needs: &[Need::BuildOptions],
    thresholds: &[MIN_SAVING, MIN_SHARE],
    summary: "The same source is built, or the same CUDA module loaded, again for the same device.",
    why: "A build takes milliseconds even when the driver has it cached, and seconds when not.",
    fix: "Keep the program or module, and create kernels from it. For another OpenCL context, keep \
          the result of `CL_PROGRAM_BINARIES`, or share one context.",
    silent_when: "The earlier build failed; the source includes files, which may have changed; \
                  specialization constants are set; a cache made it cheap; or no kernel runs. \
                  Across contexts it is a note. Without hashes of the source, only builds of the \
                  same program object are compared.",
    basis: "Arm's Mali guide, section 9.1, and Qualcomm's Adreno guide, section 5.7.3; measured on \
            an NVIDIA H200.",
    example: Some(Example {
        before: "
            for (long round = 0; round < size; round++) {
              cl_program again = clCreateProgramWithSource(context, 1, &SOURCE, NULL, NULL);
              clBuildProgram(again, 1, &device, \"\", NULL, NULL);
              cl_kernel own = clCreateKernel(again, \"count\", NULL);
              clEnqueueNDRangeKernel(queue, own, 1, NULL, &(size_t){1024},
                                     &(size_t){256}, 0, NULL, NULL);
            }",
        after: "
            for (long round = 0; round < size; round++) {
              cl_kernel own = count; // Built and created once, before the loop.
              clEnqueueNDRangeKernel(queue, own, 1, NULL, &(size_t){1024},
                                     &(size_t){256}, 0, NULL, NULL);
            }",
    }),
    ..Meta::DEFAULT
};

enum Program {
    /// By this call, and not built yet.
    Created(CallId),
    /// It repeats an earlier one, so with this group's fix it would not exist.
    Repeat(GroupId),
    /// It has specialization constants.
    Specialized,
}

#[derive(Default)]
pub struct RepeatedBuild {
    /// Each with the first build, and whether that was in another context.
    repeats: Groups<(Place, bool)>,
    /// The first build and its context, by a hash of source, options and devices.
    builds: Recent<u64, (Place, Option<ObjectId>)>,
    programs: FxHashMap<ObjectId, Program>,
    kernels: FirstUses,
}

impl RepeatedBuild {
    fn count_build(&mut self, cx: &mut Context, call: &Call, object: &Object, devices: &[u64]) {
        let (model, Some(program)) = (cx.model, object.program()) else { return };
        let of_context = || model.context_of(object)?.context().map(|context| &context.devices);
        let devices = Some(devices).filter(|listed| !listed.is_empty()).ok_or_else(of_context);
        let options = call.text(Arg::Options);
        let key = FxBuildHasher.hash_one((program.hash.ok_or(object.id), options, devices));
        let (first, context) =
            *self.builds.get_or_insert_with(key, || (call.place, program.context));
        let created = self.programs.remove(&object.id);
        if first == call.place {
            return;
        }
        let group =
            self.repeats.add(cx, Cause::at(call.place), || (first, context != program.context)).id;
        cx.change(group, model.call(), Change::Remove);
        if let Some(Program::Created(creation)) = created {
            if creation != model.call() {
                cx.change(group, creation, Change::Remove);
            }
            self.programs.insert(object.id, Program::Repeat(group));
        }
    }
}

impl Rule for RepeatedBuild {
    fn watches(&self, api: Api) -> bool {
        matches!(api.effect(), Effect::Build | Effect::Specialize)
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        let model = cx.model;
        let Some(object) = model.argument(call, Arg::Program) else { return };
        let Some(program) = object.program().filter(|_| object.is_live() && call.succeeded())
        else {
            return;
        };
        let Operation::Build(build) = call.operation() else {
            self.programs.insert(object.id, Program::Specialized);
            return;
        };
        // What is built can differ in ways that the trace does not show.
        let is_specialized = matches!(self.programs.get(&object.id), Some(Program::Specialized));
        if !build.is_complete || program.includes || is_specialized {
            return;
        }
        self.count_build(cx, call, object, build.devices);
    }

    fn tracks(&self, kind: ObjectKind) -> bool {
        matches!(kind, ObjectKind::Program | ObjectKind::Kernel)
    }

    fn created(&mut self, cx: &mut Context, call: &Call, object: &Object) {
        let Some(kernel) = object.kernel() else {
            self.programs.insert(object.id, Program::Created(cx.model.call()));
            // A module is built by the call that loads it.
            if call.api().compiles() && object.program().is_some_and(|new| new.hash.is_some()) {
                self.count_build(cx, call, object, &[]);
            }
            return;
        };
        if let Some(&Program::Repeat(group)) = kernel.program.and_then(|id| self.programs.get(&id))
        {
            cx.change(group, cx.model.call(), Change::Remove);
            self.kernels.expect(object.id, group);
        }
    }

    fn follows(&self, kind: CommandKind) -> bool {
        kind == CommandKind::Launch
    }

    fn command(&mut self, cx: &mut Context, _: &Call, command: &Command) {
        if let Some(launch) = &command.launch {
            self.kernels.see(cx, command, launch.kernel_id);
        }
    }

    fn released(&mut self, cx: &mut Context, _: &Call, object: &Object) {
        self.kernels.forget(object.id);
        if let Some(Program::Repeat(group)) = self.programs.remove(&object.id)
            && !ends_context(cx.model, object)
        {
            cx.change(group, cx.model.call(), Change::Remove);
        }
    }

    fn finish(&mut self, cx: &mut Context) {
        self.builds.report_limit(cx, "different builds");
        for group in self.repeats.drain() {
            let (first, is_other_context) = group.data;
            let (noun, is_loaded) =
                (first.api.vocabulary().program, first.api.effect() != Effect::Build);
            let (verb, times) =
                (if is_loaded { "loaded" } else { "built" }, words::times(group.count));
            let message = format!("the same {noun} is {verb} again, {times}");
            let diagnostic = if is_other_context {
                // Separate contexts are often separate jobs, such as tests, that must not share.
                let binary = first.api.vocabulary().program_binary;
                let help = format!("share one context, or create the {noun} from {binary}");
                Diagnostic::new(message, help).severity(Severity::Note)
            } else if is_loaded {
                let help = "load it once and keep it; its global variables then keep their values";
                Diagnostic::new(message, help)
            } else {
                let help = "keep the first program, and create kernels from it; a thread needs a \
                            kernel of its own, but not a program";
                Diagnostic::new(message, help)
            };
            let diagnostic = diagnostic
                .related(first, format!("it was first {verb} here, with the same options"));
            let proposal = Proposal::new(Remedy::Reuse, diagnostic);
            cx.propose(group, proposal.withheld(as_api_test(cx.model)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::Severity;
    use crate::savings::tests::saves;
    use crate::testing::{fires, silent, unchecked};

    const SAME_SOURCE: &str = "P$i = CreateProgramWithSource hash=0x11 took=100000";

    /// Three rounds that create `P$i`, build it in 2 ms and release it in 400 µs, then a launch.
    fn builds(creation: &str, options: &str) -> String {
        format!(
            "repeat 3
                {creation}
                BuildProgram program=P$i options={options} took=2000000 !
                ReleaseProgram program=P$i took=400000
            end
            EnqueueNDRangeKernel"
        )
    }

    #[test]
    fn all_but_the_first_program_are_saved() {
        assert_eq!(saves(&META, &builds(SAME_SOURCE, "-DX"), 5_000_000).count, 2);
    }

    #[test]
    fn another_context_may_be_another_job_and_its_end_is_not_saved() {
        let creation = "D$i = CreateContext
            P$i = CreateProgramWithSource context=D$i hash=0x11 took=100000
            ReleaseContext context=D$i";
        assert_eq!(saves(&META, &builds(creation, "-DX"), 4_200_000).severity, Severity::Note);
    }

    #[test]
    fn other_source_or_options_make_another_program() {
        silent(&META, &builds("P$i = CreateProgramWithSource hash=0x1$i", "-DX"));
        silent(&META, &builds(SAME_SOURCE, "-DX$i"));
    }

    #[test]
    fn without_hashes_only_one_object_is_comparable() {
        silent(&META, &format!("%legacy\n{}", builds(SAME_SOURCE, "-DX")));
        fires(&META, "%legacy\nBuildProgram took=2000000 !\nEnqueueNDRangeKernel");
    }

    #[test]
    fn a_failed_build_is_tried_again() {
        silent(
            &META,
            "CL_BUILD_PROGRAM_FAILURE = BuildProgram options=-DX
            BuildProgram options=-DX took=2000000
            EnqueueNDRangeKernel",
        );
    }

    #[test]
    fn included_files_or_constants_may_differ() {
        silent(&META, &builds("P$i = CreateProgramWithSource hash=0x11 includes", "-DX"));
        let specialized = format!("{SAME_SOURCE}\nSetProgramSpecializationConstant program=P$i");
        silent(&META, &builds(&specialized, "-DX"));
    }

    #[test]
    fn a_test_of_the_api_runs_no_kernel() {
        unchecked(&META, "BuildProgram took=2000000", "a test of the API");
    }

    #[test]
    fn a_cache_makes_it_cheap() {
        silent(&META, "BuildProgram took=1000\nEnqueueNDRangeKernel");
    }
}
