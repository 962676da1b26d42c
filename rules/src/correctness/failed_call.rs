use rustc_hash::FxHashMap;
use trace_lint_trace::api::constants::*;
use trace_lint_trace::api::{Api, Arg, CommandKind, Effect, ObjectKind, Status};
use trace_lint_trace::model::{Clock, Command, Model, Object, QueueId};
use trace_lint_trace::{Call, Value};

use super::failure_cause;
use crate::{Category, Cause, Context, Diagnostic, Meta, Rule, Severity, words};

pub static META: Meta = Meta {
    id: "failed-call",
    category: Category::Correctness,
    severity: Severity::Error,
    on_by_default: true,
    needs: &[],
    thresholds: &[],
    summary: "A call returned an error, or a command ended with one.",
    why: "A failed call does nothing. Unless the program handles that, it goes on with a null \
          handle or with data that was never computed.",
    fix: "Remove the cause, which the finding names where the trace shows it, and check the status.",
    silent_when: "The failure is a probe: no device of a type, a query that the driver does not \
                  support, a rejected binary followed by a source build, or an attempt that \
                  succeeds when it is retried with smaller sizes or other options. A command that \
                  the program cancels through a user event is left alone too. Releasing a null \
                  handle is a note.",
    basis: "OpenCL specification, each function's list of errors.",
};

/// A thread that fails this often with no success between is not retrying.
const MAX_PENDING: usize = 64;

/// The later success that would show a failure to have been a probe.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Retry {
    /// The same call on the same kernel, if any, with a size below this.
    Smaller {
        api: Api,
        kernel: Option<u64>,
        size: u64,
    },
    /// The same call with other properties or another format.
    Again(Api),
    /// A build of this program with other options.
    Rebuild(u64),
    SourceBuild,
}

struct Pending {
    retry: Retry,
    cause: Cause,
    diagnostic: Diagnostic,
}

#[derive(Default)]
pub struct FailedCall {
    /// By thread, since a retry is the thread's own.
    pending: FxHashMap<u64, Vec<Pending>>,
}

fn is_probe(call: &Call) -> bool {
    match call.status.0 {
        CL_DEVICE_NOT_FOUND | CL_PLATFORM_NOT_FOUND_KHR | CL_KERNEL_ARG_INFO_NOT_AVAILABLE => true,
        // A driver answers so for a property that it does not have.
        CL_INVALID_VALUE | CL_INVALID_OPERATION | CL_INVALID_GL_OBJECT => {
            call.api().effect() == Effect::Query && call.api() != Api::GetEventProfilingInfo
        }
        HSA_STATUS_ERROR_INVALID_ARGUMENT => call.is_hsa_query(),
        _ => call.is_unknown_query(),
    }
}

/// What a retry would make smaller. The driver's own choice of work-group counts as the least.
fn size(call: &Call) -> u64 {
    let product =
        |sizes: &[u64]| sizes.iter().fold(1, |all: u64, &size| all.saturating_mul(size.max(1)));
    let image = call.list(Arg::ImageDescription).and_then(|fields| fields.get(1..5));
    let work_group = call.list(Arg::LocalSize).filter(|sizes| !sizes.is_empty());
    call.number(Arg::Size).or(work_group.or(image).map(product)).unwrap_or(0)
}

fn is_from_source(program: Option<&Object>) -> bool {
    program.is_some_and(|program| program.created.api == Api::CreateProgramWithSource)
}

fn retry_of(model: &Model, call: &Call) -> Option<Retry> {
    let api = call.api();
    let smaller = Retry::Smaller { api, kernel: call.handle(Arg::Kernel), size: size(call) };
    match (api.effect(), call.status.0) {
        (Effect::Create(ObjectKind::Program), _)
            if api.has(Arg::Binaries) || api.has(Arg::Data) =>
        {
            Some(Retry::SourceBuild)
        }
        _ if api == Api::BuildProgram => Some(match model.argument(call, Arg::Program) {
            Some(program) if !is_from_source(Some(program)) => Retry::SourceBuild,
            _ => Retry::Rebuild(call.handle(Arg::Program)?),
        }),
        (
            Effect::Create(_),
            CL_INVALID_QUEUE_PROPERTIES | CL_IMAGE_FORMAT_NOT_SUPPORTED | CL_DEVICE_NOT_AVAILABLE,
        ) => Some(Retry::Again(api)),
        (
            Effect::Enqueue(CommandKind::Launch),
            CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE | CL_OUT_OF_RESOURCES,
        ) => Some(smaller),
        (Effect::Create(ObjectKind::Memory | ObjectKind::Svm), status) => {
            let is_too_large = [
                CL_INVALID_BUFFER_SIZE,
                CL_INVALID_IMAGE_SIZE,
                CL_MEM_OBJECT_ALLOCATION_FAILURE,
                CL_OUT_OF_RESOURCES,
                CL_OUT_OF_HOST_MEMORY,
                Status::UNKNOWN_ERROR.0,
            ];
            is_too_large.contains(&status).then_some(smaller)
        }
        _ => None,
    }
}

impl Retry {
    /// Whether `success` is the retry; `None` if it has no bearing.
    fn is_met_by(self, model: &Model, success: &Call) -> Option<bool> {
        let is_build = success.api() == Api::BuildProgram;
        match self {
            Self::Smaller { api, kernel, size: failed } => (api == success.api())
                .then(|| kernel == success.handle(Arg::Kernel) && size(success) < failed),
            Self::Again(api) => (api == success.api()).then_some(true),
            Self::Rebuild(program) => {
                is_build.then(|| success.handle(Arg::Program) == Some(program))
            }
            Self::SourceBuild => {
                (is_build && is_from_source(model.argument(success, Arg::Program))).then_some(true)
            }
        }
    }
}

fn ended_with(status: Status, what: &str) -> Diagnostic {
    let help = "check the event's status after the wait; the command's results are undefined";
    Diagnostic::new(format!("{what} ended with {status}"), help).about_failure()
}

impl Rule for FailedCall {
    fn watches(&self, api: Api) -> bool {
        matches!(api, Api::BuildProgram | Api::GetEventInfo | Api::EnqueueNDRangeKernel)
            || matches!(api.effect(), Effect::Create(_))
    }

    fn call(&mut self, cx: &mut Context, call: &Call) {
        if !call.succeeded() {
            return;
        }
        if call.api() == Api::GetEventInfo {
            return polled(cx, call);
        }
        let Some(pending) = self.pending.get_mut(&call.place.thread) else { return };
        let model = cx.model;
        for settled in
            pending.extract_if(.., |failure| failure.retry.is_met_by(model, call).is_some())
        {
            if settled.retry.is_met_by(model, call) == Some(false) {
                cx.report(settled.cause, || settled.diagnostic);
            }
        }
    }

    fn failed(&mut self, cx: &mut Context, call: &Call) {
        if is_probe(call) {
            return;
        }
        let model = cx.model;
        let kernel = model.argument(call, Arg::Kernel).and_then(|kernel| kernel.kernel()?.name);
        let is_null = call.arguments().next().is_some_and(|(_, first)| first == Value::Null);
        let variant = (call.status.0, call.name(), is_null);
        let cause = Cause::at(call.place).kernel(kernel).variant(variant);
        let word = || {
            let of =
                kernel.map_or(String::new(), |name| format!(" for kernel `{}`", model.name(name)));
            failure_cause::explain(
                model,
                call,
                format!("`{}`{of} failed with {}", call.name(), call.status),
            )
            .about_failure()
        };
        let Some(retry) = retry_of(model, call) else { return cx.report(cause, word) };
        let pending = self.pending.entry(call.place.thread).or_default();
        pending.push(Pending { retry, cause, diagnostic: word() });
        if pending.len() > MAX_PENDING {
            let oldest = pending.remove(0);
            cx.report(oldest.cause, || oldest.diagnostic);
        }
    }

    fn command(&mut self, cx: &mut Context, call: &Call, command: &Command) {
        // An error status on a user event is the way to cancel the commands behind it.
        let Some(status) =
            call.details.and_then(|details| details.failed).filter(|_| command.gate.is_none())
        else {
            return;
        };
        let (model, kernel) = (cx.model, command.launch.map(|launch| launch.name));
        let cause = Cause::at(call.place).kernel(kernel).variant(status.0);
        cx.report(cause, || ended_with(status, &words::command(model, call.place, kernel)));
    }

    fn finish(&mut self, cx: &mut Context) {
        let mut pending: Vec<Pending> =
            self.pending.drain().flat_map(|(_, pending)| pending).collect();
        pending.sort_by_key(|failure| failure.cause.place.line);
        pending.into_iter().for_each(|failure| cx.report(failure.cause, || failure.diagnostic));
    }
}

/// Without our recorder, only a poll shows that a command failed.
fn polled(cx: &mut Context, call: &Call) {
    let Value::Number(answer) = call.value(Arg::ParamValue) else { return };
    let status = Status(answer as i32);
    if call.details.is_some()
        || status.0 >= 0
        || call.number(Arg::ParamName) != Some(CL_EVENT_COMMAND_EXECUTION_STATUS)
    {
        return;
    }
    let Some(object) = cx.model.argument(call, Arg::Event) else { return };
    let has_user_event = |after: &Clock| after.newest().any(|id| id.queue == QueueId::USER_EVENTS);
    if object
        .event()
        .is_some_and(|event| event.is_user_event() || event.after().is_some_and(has_user_event))
    {
        return;
    }
    let what = format!("the command of `{}`", object.created.api.name());
    cx.report(Cause::at(call.place).variant(status.0), || {
        ended_with(status, &what).created(object)
    });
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
