use std::cell::RefCell;
use std::rc::Rc;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};
use trace_lint_trace::api::{Api, Arg, Effect, ObjectKind, Status};
use trace_lint_trace::family::{Failure, Family};
use trace_lint_trace::model::{Command, LIMIT, Model, Object, ObjectId, Wait};
use trace_lint_trace::operation::{Answer, Description, Operation, Work};
use trace_lint_trace::{Call, Place, StackId, Value};

use crate::{Category, Cause, Context, Diagnostic, GroupId, Groups, Meta, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "failed-call",
    category: Category::Correctness,
    severity: Severity::Error,
    api_families: Family::ALL,
    summary: "A call returned an error, or a command ended with one.",
    why: "A failed call does nothing. Unless the program handles that, it goes on with a null \
          handle or with data that was never computed.",
    fix: "Remove the cause, which the finding names where the trace shows it, and check the \
          status.",
    silent_when: "The failure is a probe: no device of a type, a query that the driver does not \
                  support, a rejected binary followed by a source build, or an attempt that \
                  succeeds when it is retried with smaller sizes or other options. A command that \
                  the program cancels through a user event is left alone too. Releasing a null \
                  handle is a note. Calls that fail because of an earlier failure, as on the null \
                  handle that it left, are listed in that one's finding.",
    basis: "OpenCL specification, each function's list of errors.",
    ..Meta::DEFAULT
};

const MAX_LOG_LINES: usize = 10;

/// The later success that would show a failure to have been a probe.
#[derive(Clone, Copy)]
enum Retry {
    /// The same call on the same kernel, if any, with a size below this.
    Smaller {
        kernel: Option<u64>,
        size: u64,
    },
    /// The same call with other properties or another format.
    Again,
    /// A build of this program with other options.
    Rebuild(u64),
    SourceBuild,
}

/// What a failure leaves the program without, so that later calls fail too.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Lack {
    Object(ObjectKind),
    ArgumentOf(ObjectId),
    BuildOf(ObjectId),
    Results,
}

/// A failure that others can follow from.
enum Origin {
    /// It may be a probe. It is reported if no retry succeeds, or if another call fails over it.
    Unreported(Cause, Box<Diagnostic>),
    Reported(GroupId),
}

type SharedOrigin = Rc<RefCell<Origin>>;
type Retries = Vec<(Retry, SharedOrigin)>;

struct Failed {
    diagnostic: Diagnostic,
    /// By site, the first call that failed because of it, and how.
    followers: IndexMap<(StackId, Api), (Place, String)>,
}

#[derive(Default)]
pub struct FailedCall {
    failures: Groups<Failed>,
    /// By thread, and by the function whose success settles them; `None` stands for a build.
    retries: IndexMap<(u64, Option<Api>), Retries>,
    lacks: FxHashMap<Lack, SharedOrigin>,
    /// The functions that have listed platforms or devices.
    listings: FxHashSet<Api>,
}

/// What a retry would make smaller. The driver's own choice of work-group counts as the least.
fn size(operation: &Operation) -> u64 {
    match operation {
        Operation::Create(creation) => match creation.description {
            Description::Memory(memory) => memory.size.unwrap_or(u64::MAX),
            _ => 0,
        },
        Operation::Enqueue(enqueue) => match enqueue.work {
            Work::Launch { grid, .. } => grid.group_size().unwrap_or(0),
            _ => 0,
        },
        _ => 0,
    }
}

fn is_from_source(program: Option<&Object>) -> Option<bool> {
    Some(program?.program()?.is_from_source)
}

impl Retry {
    fn of(model: &Model, call: &Call, failure: Failure) -> Option<(Self, Option<Api>)> {
        let (operation, same_call) = (call.operation(), Some(call.api()));
        Some(match (failure, &operation) {
            (_, Operation::Build(build)) if build.is_complete => {
                match is_from_source(model.argument(call, Arg::Program)) {
                    Some(false) => (Self::SourceBuild, None),
                    _ => (Self::Rebuild(call.handle(Arg::Program)?), None),
                }
            }
            (Failure::BadBinary, _) => (Self::SourceBuild, None),
            (Failure::Unsupported, Operation::Create(_)) => (Self::Again, same_call),
            (Failure::TooLarge, _) => (
                Self::Smaller { kernel: call.handle(Arg::Kernel), size: size(&operation) },
                same_call,
            ),
            _ => return None,
        })
    }

    /// Whether `success` is the retry; `None` if it has no bearing.
    fn is_met_by(self, model: &Model, success: &Call) -> Option<bool> {
        match self {
            Self::Smaller { kernel, size: failed } => {
                Some(kernel == success.handle(Arg::Kernel) && size(&success.operation()) < failed)
            }
            Self::Again => Some(true),
            Self::Rebuild(program) => Some(success.handle(Arg::Program) == Some(program)),
            Self::SourceBuild => {
                is_from_source(model.argument(success, Arg::Program)).filter(|&is| is)
            }
        }
    }
}

fn word(model: &Model, call: &Call, failure: Failure) -> Diagnostic {
    let kernel = model.argument(call, Arg::Kernel).and_then(|kernel| kernel.kernel()?.name);
    let of = kernel.map_or(String::new(), |name| format!(" for kernel `{}`", model.name(name)));
    let message = format!("`{}`{of} failed with {}", call.name(), call.status_name());
    let diagnostic = match call.explain(model) {
        Some(why) => {
            let diagnostic = Diagnostic::new(format!("{message}: {}", why.cause), why.help);
            let diagnostic = why.objects.into_iter().fold(diagnostic, Diagnostic::created);
            why.related.into_iter().fold(diagnostic, |it, (place, label)| it.related(place, label))
        }
        None if call.api().compiles() => {
            let log = call.details.and_then(|details| model.info().build_logs.get(&details.log?));
            let lines =
                log.into_iter().flat_map(|log| log.lines()).filter(|it| !it.trim().is_empty());
            let help = format!("read the compiler's log: {}", call.api().vocabulary().build_log);
            let diagnostic = Diagnostic { log: log.cloned(), ..Diagnostic::new(message, help) };
            lines.take(MAX_LOG_LINES).fold(diagnostic, Diagnostic::note)
        }
        None => Diagnostic::new(
            message,
            "the trace does not show the cause; check the sizes, flags and objects that this \
             call is given, and handle its status",
        ),
    };
    // Clean-up code often releases what it may never have created, as it would with `free`.
    let is_harmless = matches!(failure, Failure::Invalid(_))
        && matches!(call.operation(), Operation::Release { object: (_, 0), .. });
    Diagnostic { severity: is_harmless.then_some(Severity::Note), ..diagnostic.about_failure() }
}

fn ended_with(call: &Call, status: Status, what: &str) -> Diagnostic {
    let message = format!("{what} ended with {}", call.api().family().status_name(status));
    let help = "check the event's status after the wait; the command's results are undefined";
    Diagnostic::new(message, help).about_failure()
}

impl FailedCall {
    fn add(
        &mut self,
        cx: &mut Context,
        cause: Cause,
        word: impl FnOnce() -> Diagnostic,
    ) -> GroupId {
        self.failures
            .add(cx, cause, || Failed { diagnostic: word(), followers: IndexMap::new() })
            .id
    }

    fn report(&mut self, cx: &mut Context, origin: &SharedOrigin) -> GroupId {
        let origin = &mut *origin.borrow_mut();
        let group = match origin {
            Origin::Unreported(cause, diagnostic) => {
                self.add(cx, *cause, || std::mem::take(diagnostic))
            }
            Origin::Reported(group) => *group,
        };
        *origin = Origin::Reported(group);
        group
    }

    fn follow(&mut self, cx: &mut Context, origin: &SharedOrigin, at: Place, label: String) {
        let group = self.report(cx, origin);
        if let Some(group) = self.failures.get_mut(group) {
            group.data.followers.entry((at.stack, at.api)).or_insert((at, label));
        }
    }

    /// The earlier failure that explains this one.
    fn origin_of(&self, model: &Model, call: &Call, failure: Failure) -> Option<SharedOrigin> {
        let of =
            |arg, lack: fn(ObjectId) -> Lack| self.lacks.get(&lack(model.argument(call, arg)?.id));
        let of_kind = |kind| self.lacks.get(&Lack::Object(kind));
        let origin = match failure {
            Failure::UnsetArguments => of(Arg::Kernel, Lack::ArgumentOf),
            Failure::NotBuilt => of(Arg::Program, Lack::BuildOf),
            Failure::Invalid(ObjectKind::Platform | ObjectKind::Device) => {
                of_kind(ObjectKind::Device)
            }
            _ if call.api().effect() == Effect::Create(ObjectKind::Context) => {
                of_kind(ObjectKind::Device)
            }
            Failure::Invalid(_) => {
                let mut absent =
                    call.handles().filter(|&(kind, it)| model.find(kind, it).is_none());
                absent.find_map(|(kind, _)| of_kind(kind))
            }
            _ => None,
        };
        origin.or(self.lacks.get(&Lack::Results).filter(|_| call.can_block())).cloned()
    }

    fn lack_after(&self, model: &Model, call: &Call) -> Option<Lack> {
        match call.operation() {
            Operation::Create(creation) => Some(Lack::Object(creation.kind)),
            Operation::Enqueue(_) => Some(Lack::Object(ObjectKind::Event)),
            Operation::SetArgument { .. } => {
                Some(Lack::ArgumentOf(model.argument(call, Arg::Kernel)?.id))
            }
            Operation::Build(_) => Some(Lack::BuildOf(model.argument(call, Arg::Program)?.id)),
            // Without a platform there is no device either.
            _ if call.api().has(Arg::Listed) && !self.listings.contains(&call.api()) => {
                Some(Lack::Object(ObjectKind::Device))
            }
            _ => None,
        }
    }

    fn succeeded(&mut self, cx: &mut Context, call: &Call) {
        let (api, model) = (call.api(), cx.model);
        if api.has(Arg::Listed) {
            self.listings.insert(api);
            self.lacks.remove(&Lack::Object(ObjectKind::Device));
        } else if let Effect::Create(kind) = api.effect() {
            // The probe was followed by another way to get such an object.
            let is_probe =
                |origin: &SharedOrigin| matches!(*origin.borrow(), Origin::Unreported(..));
            if self.lacks.get(&Lack::Object(kind)).is_some_and(is_probe) {
                self.lacks.remove(&Lack::Object(kind));
            }
        }
        let key = (call.place.thread, (api.effect() != Effect::Build).then_some(api));
        let Some(retries) = self.retries.get_mut(&key) else { return };
        let settled = retries.extract_if(.., |(retry, _)| retry.is_met_by(model, call).is_some());
        let unmet: Vec<_> =
            settled.filter(|it| it.0.is_met_by(model, call) == Some(false)).collect();
        unmet.iter().for_each(|(_, origin)| _ = self.report(cx, origin));
    }

    /// Without our recorder, only a poll shows that a command failed.
    fn polled(&mut self, cx: &mut Context, call: &Call, status: Status) {
        let Some(object) = cx.model.argument(call, Arg::Event) else { return };
        if call.details.is_none() && !cx.model.has_cancelled() {
            let what = format!("the command of `{}`", object.created.api.name());
            let cause = Cause::at(call.place).variant(status);
            self.add(cx, cause, || ended_with(call, status, &what).created(object));
        }
    }
}

impl Rule for FailedCall {
    fn watches(&self, api: Api) -> bool {
        matches!(api.effect(), Effect::Build | Effect::Poll | Effect::Create(_))
            || api.effect().launches()
            || api.has(Arg::Listed)
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        match call.api().effect() {
            _ if !call.succeeded() => {}
            Effect::Poll => {
                if let Operation::Poll { answer: Answer::Failed(status), .. } = call.operation() {
                    self.polled(cx, call, status);
                }
            }
            _ => self.succeeded(cx, call),
        }
    }

    fn failed(&mut self, cx: &mut Context, call: &Call) {
        let (model, Some(failure)) = (cx.model, call.failure()) else { return };
        if failure == Failure::NoAnswer
            || (failure == Failure::CommandFailed && model.has_cancelled())
        {
            return;
        }
        let kernel = model.argument(call, Arg::Kernel).and_then(|kernel| kernel.kernel()?.name);
        let is_null = call.arguments().next().is_some_and(|(_, first)| first == Value::Null);
        let cause =
            Cause::at(call.place).kernel(kernel).variant((call.status, (&*call.name(), is_null)));
        let retry = Retry::of(model, call, failure);
        // Neither a clean-up nor a further search for devices shows that the program needed one.
        let is_optional = matches!(call.api().effect(), Effect::Release(_) | Effect::Query);
        let origin = match self.origin_of(model, call, failure) {
            Some(origin) if is_optional && matches!(*origin.borrow(), Origin::Unreported(..)) => {
                origin
            }
            Some(origin) => {
                let label =
                    format!("so `{}` failed here, with {}", call.name(), call.status_name());
                self.follow(cx, &origin, call.place, label);
                origin
            }
            None if retry.is_some() || matches!(failure, Failure::NotFound(_)) => {
                let diagnostic = Box::new(word(model, call, failure));
                let origin = Rc::new(RefCell::new(Origin::Unreported(cause, diagnostic)));
                if let Some((retry, by)) = retry {
                    let waiting = self.retries.entry((call.place.thread, by)).or_default();
                    // A thread that fails this often with no success between is not retrying.
                    match waiting.len() {
                        LIMIT => _ = self.report(cx, &origin),
                        _ => waiting.push((retry, origin.clone())),
                    }
                }
                origin
            }
            None => {
                let group = self.add(cx, cause, || word(model, call, failure));
                Rc::new(RefCell::new(Origin::Reported(group)))
            }
        };
        self.lacks.extend(self.lack_after(model, call).map(|lack| (lack, origin)));
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        if command.times.is_some_and(|times| times.is_estimate) {
            cx.unchecked(
                "only a sample of the short launches was timed, and the others could fail on the \
                 device unseen; record with --exact-times",
            );
        }
        let Some(status) = call.details.and_then(|details| details.failed) else { return };
        // An error status on a user event is the way to cancel the commands behind it.
        if command.is_held || command.is_replayed {
            return;
        }
        let what = words::command(cx.model, call.place, command.kernel_name());
        let diagnostic = ended_with(call, status, &what);
        if let Some(origin) = self.lacks.get(&Lack::Results).cloned() {
            return self.follow(
                cx,
                &origin,
                call.place,
                format!("after it, {}", diagnostic.message),
            );
        }
        let cause = Cause::at(call.place).kernel(command.kernel_name()).variant(status);
        let group = self.add(cx, cause, || diagnostic);
        self.lacks.insert(Lack::Results, Rc::new(RefCell::new(Origin::Reported(group))));
    }

    fn wait(&mut self, _: &mut Context, _: &Call, _: &Wait) {
        self.lacks.remove(&Lack::Results);
    }

    fn tracks(&self, kind: ObjectKind) -> bool {
        matches!(kind, ObjectKind::Kernel | ObjectKind::Program)
    }

    fn released(&mut self, _: &mut Context, _: &Call, object: &Object) {
        self.lacks.remove(&Lack::ArgumentOf(object.id));
        self.lacks.remove(&Lack::BuildOf(object.id));
    }

    fn finish(&mut self, cx: &mut Context) {
        for (_, origin) in std::mem::take(&mut self.retries).into_values().flatten() {
            self.report(cx, &origin);
        }
        for (group, Failed { diagnostic, followers }) in self.failures.drain().map(|it| it.split())
        {
            let followers = followers.into_values();
            cx.report_group(
                group,
                followers.fold(diagnostic, |it, (at, label)| it.related(at, label)),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::META;
    use crate::testing::{fires, silent};

    #[test]
    fn repeats_are_one_finding() {
        let finding = fires(&META, "repeat 30\nCL_OUT_OF_RESOURCES = Finish !\nend");
        assert_eq!(finding.diagnostic.message, "`clFinish` failed with CL_OUT_OF_RESOURCES");
        assert_eq!(finding.count, 30);
    }

    #[test]
    fn a_command_can_fail_after_its_call() {
        let finding = fires(&META, "EnqueueNDRangeKernel failed=-5 !");
        assert_eq!(finding.diagnostic.message, "kernel `k` ended with CL_OUT_OF_RESOURCES");
        fires(
            &META,
            "%legacy\nEnqueueTask event=E\nGetEventInfo event=E param_name=CL_EVENT_COMMAND_EXECUTION_STATUS param_value=-5 !",
        );
    }

    #[test]
    fn probes_are_silent() {
        for probe in [
            "CL_DEVICE_NOT_FOUND = GetDeviceIDs",
            "CL_INVALID_VALUE = GetDeviceInfo param_name=CL_DEVICE_BOARD_NAME_AMD",
            "CL_INVALID_BINARY = CreateProgramWithBinary\nBuildProgram",
            "P2 = CreateProgramWithBinary\nCL_INVALID_BINARY = BuildProgram program=P2\nBuildProgram",
            "CL_INVALID_BUILD_OPTIONS = BuildProgram options=-cl-std=CL2.0\nBuildProgram",
            "CL_INVALID_BUFFER_SIZE = CreateBuffer size=8000\nCL_INVALID_BUFFER_SIZE = CreateBuffer size=4000\nM = CreateBuffer size=2000",
            "CL_INVALID_WORK_GROUP_SIZE = EnqueueNDRangeKernel local_size=512\nEnqueueNDRangeKernel local_size=256",
            "CL_INVALID_QUEUE_PROPERTIES = CreateCommandQueue properties=1\nQ3 = CreateCommandQueue",
            "U = CreateUserEvent\nEnqueueTask wait_list=U failed=-1\nSetUserEventStatus event=U execution_status=-1",
        ] {
            silent(&META, probe);
        }
    }

    #[test]
    fn releasing_null_does_no_harm() {
        let finding = fires(&META, "CL_INVALID_MEM_OBJECT = ReleaseMemObject memory=NULL !");
        assert_eq!(finding.severity, crate::Severity::Note);
    }

    #[test]
    fn a_probe_needs_its_retry() {
        fires(&META, "CL_INVALID_BINARY = CreateProgramWithBinary !");
        fires(
            &META,
            "CL_INVALID_BUFFER_SIZE = CreateBuffer size=8000 !\nM = CreateBuffer size=8000",
        );
        fires(
            &META,
            "CL_BUILD_PROGRAM_FAILURE = BuildProgram !\nP2 = CreateProgramWithSource\nBuildProgram program=P2",
        );
    }

    #[test]
    fn the_model_explains_the_cause() {
        for (script, cause) in [
            (
                "CL_INVALID_WORK_GROUP_SIZE = EnqueueNDRangeKernel global_size=1000 local_size=64 !",
                "the local size 64 does not divide the global size 1000",
            ),
            (
                "%kernel 256 64 0,0,0\nCL_INVALID_WORK_GROUP_SIZE = EnqueueNDRangeKernel local_size=512 !",
                "a work-group of 512 exceeds the limit of 256",
            ),
            (
                "%kernel 256 64 32,1,1\nCL_INVALID_WORK_GROUP_SIZE = EnqueueNDRangeKernel local_size=64 !",
                "the kernel requires the local size 32x1x1",
            ),
            (
                "CL_INVALID_VALUE = EnqueueReadBuffer offset=4000 size=100 !",
                "bytes 4000..4100 reach past the end of a buffer of 4096 bytes",
            ),
            (
                "CL_INVALID_VALUE = EnqueueCopyBuffer dst_offset=1 !",
                "bytes 1..4097 reach past the end of a buffer of 4096 bytes",
            ),
            (
                "EnqueueTask event=E\nCL_PROFILING_INFO_NOT_AVAILABLE = GetEventProfilingInfo event=E !",
                "the queue was created without `CL_QUEUE_PROFILING_ENABLE`",
            ),
            (
                "Q3 = CreateCommandQueue properties=2\nEnqueueTask queue=Q3 event=E\nCL_PROFILING_INFO_NOT_AVAILABLE = GetEventProfilingInfo event=E !",
                "nothing has waited for the event's command",
            ),
            ("CL_INVALID_KERNEL = SetKernelArg kernel=NULL !", "the kernel is null"),
        ] {
            let message = fires(&META, script).diagnostic.message;
            assert!(message.ends_with(cause), "{message}");
        }
    }
}
