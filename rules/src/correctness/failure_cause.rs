//! Explains a failed call from the model's state.

use trace_lint_trace::Call;
use trace_lint_trace::api::constants::*;
use trace_lint_trace::api::{Arg, ArgKind, Effect};
use trace_lint_trace::model::{Model, Object};

use crate::{Diagnostic, Severity, words};

const MAX_LOG_LINES: usize = 10;

/// `failure`, followed by its cause and fix where the trace shows them.
pub(super) fn explain(model: &Model, call: &Call, failure: String) -> Diagnostic {
    let cause = match call.status.0 {
        CL_INVALID_WORK_GROUP_SIZE | CL_INVALID_WORK_ITEM_SIZE => work_group(model, call),
        CL_INVALID_VALUE => past_the_end(model, call),
        CL_PROFILING_INFO_NOT_AVAILABLE => profiling(model, call),
        CL_INVALID_ARG_INDEX => argument_index(model, call),
        CL_MISALIGNED_SUB_BUFFER_OFFSET => misaligned(model, call),
        CL_INVALID_BUFFER_SIZE if call.number(Arg::Size) == Some(0) => Some(Diagnostic::new(
            "the size is 0",
            "skip the allocation when there is nothing to hold",
        )),
        CL_BUILD_PROGRAM_FAILURE | CL_COMPILE_PROGRAM_FAILURE | CL_LINK_PROGRAM_FAILURE => {
            return build(model, call, failure);
        }
        status => null_handle(call, status),
    };
    match cause {
        Some(cause) => Diagnostic { message: format!("{failure}: {}", cause.message), ..cause },
        None => Diagnostic::new(
            failure,
            "see the function's list of errors for the cause, and check the status",
        ),
    }
}

fn work_group(model: &Model, call: &Call) -> Option<Diagnostic> {
    let (global, local) = (call.list(Arg::GlobalSize)?, call.list(Arg::LocalSize)?);
    let kernel = model.argument(call, Arg::Kernel).and_then(Object::kernel);
    let required = kernel.and_then(|kernel| kernel.required_work_group_size);
    if let Some(required) = required.filter(|size| local.is_empty() || !size.starts_with(local)) {
        let message = format!("the kernel requires the local size {}", words::sizes(&required));
        return Some(Diagnostic::new(
            message,
            "pass the size of its `reqd_work_group_size` attribute",
        ));
    }
    let device = model
        .argument(call, Arg::Queue)
        .and_then(Object::queue)
        .map(|queue| model.device(queue.device));
    let limit = kernel
        .and_then(|kernel| kernel.max_work_group_size)
        .or(device.and_then(|d| d.facts.max_work_group_size));
    let items = local.iter().fold(1, |all: u64, &size| all.saturating_mul(size));
    if let Some(limit) = limit.filter(|&limit| items > limit) {
        let message = format!("a work-group of {items} exceeds the limit of {limit}");
        return Some(Diagnostic::new(
            message,
            "stay within the kernel's `CL_KERNEL_WORK_GROUP_SIZE`",
        ));
    }
    global.iter().zip(local).any(|(global, local)| !global.is_multiple_of(*local)).then(|| {
        Diagnostic::new(
            format!(
                "the local size {} does not divide the global size {}",
                words::sizes(local),
                words::sizes(global)
            ),
            "pass a local size that divides it, or NULL; if you round the global size up instead, \
             the kernel must skip the extra work-items",
        )
    })
}

fn past_the_end(model: &Model, call: &Call) -> Option<Diagnostic> {
    let region = call.list(Arg::BufferRegion).unwrap_or_default();
    let len = call.number(Arg::Size).or(region.get(1).copied())?;
    let sides =
        [(Arg::Mem, Arg::Offset), (Arg::SrcMem, Arg::SrcOffset), (Arg::DstMem, Arg::DstOffset)];
    sides.into_iter().find_map(|(buffer, offset)| {
        let (object, start) =
            (model.argument(call, buffer)?, call.number(offset).or(region.first().copied())?);
        let (size, end) = (object.memory()?.size?, start.saturating_add(len));
        (end > size).then(|| {
            let message =
                format!("bytes {start}..{end} reach past the end of a buffer of {size} bytes");
            Diagnostic::new(
                message,
                "offsets and sizes count bytes, not elements; check both against the buffer's size",
            )
            .created(object)
        })
    })
}

fn profiling(model: &Model, call: &Call) -> Option<Diagnostic> {
    let object = model.argument(call, Arg::Event)?;
    let event = object.event()?;
    if event.is_user_event() {
        return Some(
            Diagnostic::new("a user event has no times", "profile a command's event")
                .created(object),
        );
    }
    let queue = model.owner(object);
    if let Some(queue) = queue.filter(|queue| {
        queue
            .queue()
            .and_then(|queue| queue.properties)
            .is_some_and(|bits| bits & CL_QUEUE_PROFILING_ENABLE == 0)
    }) {
        let message = "the queue was created without `CL_QUEUE_PROFILING_ENABLE`";
        return Some(
            Diagnostic::new(message, "add that property when creating the queue").created(queue),
        );
    }
    (!model.order().is_complete(event.command?)).then(|| {
        Diagnostic::new(
            "nothing has waited for the event's command",
            "call `clWaitForEvents` on the event first",
        )
        .created(object)
    })
}

fn argument_index(model: &Model, call: &Call) -> Option<Diagnostic> {
    let count = model.argument(call, Arg::Kernel)?.kernel()?.argument_count?;
    let message = format!(
        "index {} is past its {}",
        call.number(Arg::Index)?,
        words::count(count.into(), "argument")
    );
    Some(Diagnostic::new(message, "indices count from 0; compare them with the kernel's signature"))
}

fn misaligned(model: &Model, call: &Call) -> Option<Diagnostic> {
    let origin = call.list(Arg::BufferRegion)?.first()?;
    let context = model.argument(call, Arg::Mem)?.memory()?.context;
    let alignment = context.and_then(|context| model.sole_device(context)?.facts.base_alignment);
    let of = alignment
        .map_or("the device's base alignment".to_owned(), |bytes| format!("{bytes} bytes"));
    let help = "align the origin to `CL_DEVICE_MEM_BASE_ADDR_ALIGN`, which counts bits";
    Some(Diagnostic::new(format!("the origin {origin} is not a multiple of {of}"), help))
}

fn build(model: &Model, call: &Call, failure: String) -> Diagnostic {
    let log = call.details.and_then(|details| model.info().build_logs.get(&details.log?));
    let lines = log.into_iter().flat_map(|log| log.lines()).filter(|line| !line.trim().is_empty());
    let help =
        "read the compiler's log: `trace-lint run` shows it, and `CL_PROGRAM_BUILD_LOG` has it";
    let diagnostic = Diagnostic { log: log.cloned(), ..Diagnostic::new(failure, help) };
    lines.take(MAX_LOG_LINES).fold(diagnostic, Diagnostic::note)
}

fn null_handle(call: &Call, status: i32) -> Option<Diagnostic> {
    let roles: &[Arg] = match status {
        CL_INVALID_CONTEXT => &[Arg::Context],
        CL_INVALID_COMMAND_QUEUE => &[Arg::Queue],
        CL_INVALID_MEM_OBJECT => &[Arg::Mem, Arg::SrcMem, Arg::DstMem],
        CL_INVALID_PROGRAM => &[Arg::Program],
        CL_INVALID_KERNEL => &[Arg::Kernel],
        CL_INVALID_SAMPLER => &[Arg::Sampler],
        CL_INVALID_EVENT => &[Arg::Event],
        _ => &[],
    };
    let ArgKind::Handle(kind) = roles.iter().find(|&&role| call.number(role) == Some(0))?.kind()
    else {
        return None;
    };
    let message = format!("the {} is null", kind.noun());
    Some(match call.api().effect() {
        // Clean-up code often releases what it may never have created, as it would with `free`.
        Effect::Release(_) => Diagnostic::new(message, "skip the release where the handle is null")
            .severity(Severity::Note),
        _ => {
            Diagnostic::new(message, "check that the call that should create it ran, and succeeded")
        }
    })
}
