//! Calls that create objects.

use std::borrow::Cow;

use super::memory;
use crate::Call;
use crate::api::constants::*;
use crate::api::{Api, Arg, ObjectKind};
use crate::operation::{Creation, Description, QueueMode};

/// `CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR`.
const SIMULTANEOUS_USE: u64 = 1;

pub(super) fn creation<'a>(kind: ObjectKind, call: &Call<'a>) -> Creation<'a> {
    let handles = match call.result {
        0 => call.list(Arg::Created).map(Cow::Borrowed),
        handle => Some(vec![handle].into()),
    };
    // A context has one default queue on each device, however often it is created.
    let may_return_existing = kind == ObjectKind::Queue
        && queue_flags(call).is_some_and(|flags| flags & CL_QUEUE_ON_DEVICE_DEFAULT != 0);
    let (context, description) = (call.handle(Arg::Context), description(kind, call));
    Creation { kind, handles, context, may_return_existing, description }
}

fn queue_flags(call: &Call) -> Option<u64> {
    let listed =
        || call.list(Arg::Properties).map(|_| call.property(CL_QUEUE_PROPERTIES).unwrap_or(0));
    call.number(Arg::QueueFlags).or_else(listed)
}

fn description<'a>(kind: ObjectKind, call: &Call<'a>) -> Description<'a> {
    match (kind, call.api()) {
        (ObjectKind::Context, _) => Description::Context {
            devices: call.list(Arg::Devices).unwrap_or_default(),
            has_user_sync: call.property(CL_CONTEXT_INTEROP_USER_SYNC).is_some_and(|on| on != 0),
        },
        (ObjectKind::Queue, _) => Description::Queue {
            device: call.number(Arg::Device).unwrap_or(0),
            mode: queue_flags(call).map(|flags| QueueMode {
                is_in_order: flags & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0,
                is_profiled: flags & CL_QUEUE_PROFILING_ENABLE != 0,
            }),
        },
        (ObjectKind::Memory, _) => Description::Memory(memory::object(call)),
        (ObjectKind::Allocation, _) => Description::Memory(memory::allocation(call)),
        (ObjectKind::Program, api) => {
            Description::Program { is_from_source: api == Api::CreateProgramWithSource }
        }
        (_, Api::CloneKernel) => {
            Description::KernelClone { original: call.number(Arg::Kernel).unwrap_or(0) }
        }
        (ObjectKind::Kernel, _) => {
            Description::Kernel { program: call.handle(Arg::Program), name: call.text(Arg::Name) }
        }
        (_, Api::CreateUserEvent) => Description::UserEvent,
        (ObjectKind::Graph, _) => Description::Graph {
            queue: call.list(Arg::Queues).and_then(|queues| queues.first().copied()),
            can_overlap: call.property(CL_COMMAND_BUFFER_FLAGS_KHR).unwrap_or(0) & SIMULTANEOUS_USE
                != 0,
        },
        _ => Description::Plain,
    }
}
