//! What the answers to a program's own queries tell.

use crate::api::constants::*;
use crate::api::{Api, Arg, ObjectKind, Status};
use crate::device::{DeviceFacts, Version};
use crate::operation::{Answer, Fact, KernelFact};
use crate::{Call, Value};

pub(super) fn answer(call: &Call) -> Answer {
    if call.number(Arg::ParamName) != Some(CL_EVENT_COMMAND_EXECUTION_STATUS) {
        return Answer::Nothing;
    }
    match call.value(Arg::ParamValue) {
        Value::Null => Answer::Nothing,
        Value::Number(CL_QUEUED) => Answer::Queued,
        Value::Number(CL_SUBMITTED | CL_RUNNING) => Answer::Running,
        Value::Number(status) if (status as i32) < 0 => Answer::Failed(Status(status as i32)),
        Value::Number(_) => Answer::Complete,
        _ => Answer::Hidden,
    }
}

pub(super) fn fact<'a>(call: &Call<'a>) -> Option<Fact<'a>> {
    let query = call.number(Arg::ParamName).unwrap_or(0);
    let handles = |kind| Some(Fact::Handles(kind, call.list(Arg::ParamValue)));
    match (call.api(), query) {
        // A device that the program got by asking for one type has that type.
        (Api::GetDeviceIDs, _) => match call.number(Arg::DeviceType)? {
            asked @ (CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU) => Some(Fact::DeviceTypes {
                devices: call.list(Arg::Listed)?,
                are_gpus: asked == CL_DEVICE_TYPE_GPU,
            }),
            _ => None,
        },
        (Api::GetDeviceInfo, _) => {
            Some(Fact::Device(call.handle(Arg::Device)?, device(call, query)?))
        }
        (Api::GetPlatformInfo, CL_PLATFORM_VERSION) => {
            Version::parse(&call.text(Arg::ParamValue)?).map(Fact::PlatformVersion)
        }
        (_, CL_QUEUE_CONTEXT | CL_MEM_CONTEXT | CL_SAMPLER_CONTEXT)
        | (_, CL_PROGRAM_CONTEXT | CL_KERNEL_CONTEXT | CL_EVENT_CONTEXT)
        | (_, CL_COMMAND_BUFFER_CONTEXT_KHR) => handles(ObjectKind::Context),
        (_, CL_EVENT_COMMAND_QUEUE | CL_QUEUE_DEVICE_DEFAULT | CL_COMMAND_BUFFER_QUEUES_KHR) => {
            handles(ObjectKind::Queue)
        }
        (_, CL_MEM_ASSOCIATED_MEMOBJECT | CL_IMAGE_BUFFER) => handles(ObjectKind::Memory),
        (_, CL_QUEUE_DEVICE | CL_CONTEXT_DEVICES | CL_PROGRAM_DEVICES) => {
            handles(ObjectKind::Device)
        }
        (_, CL_KERNEL_PROGRAM) => handles(ObjectKind::Program),
        (Api::GetKernelInfo | Api::GetKernelWorkGroupInfo, _) => {
            Some(Fact::Kernel(call.handle(Arg::Kernel)?, kernel(call, query)?))
        }
        _ => None,
    }
}

/// A log names the device behind a handle in a line of its own.
pub(super) fn named_device<'a>(call: &Call) -> Fact<'a> {
    let name = call.text(Arg::Name).map(|name| name.trim().to_owned());
    let facts =
        DeviceFacts { name, device_type: call.number(Arg::DeviceType), ..Default::default() };
    Fact::Device(call.number(Arg::Device).unwrap_or(0), Box::new(facts))
}

fn device(call: &Call, query: u64) -> Option<Box<DeviceFacts>> {
    let text = || call.text(Arg::ParamValue).map(|text| text.trim().to_owned());
    // A query for the size alone has a null value.
    let number = if let Value::Number(it) = call.value(Arg::ParamValue) { Some(it) } else { None };
    let mut facts = DeviceFacts::default();
    match query {
        CL_DEVICE_NAME => facts.name = text(),
        CL_DEVICE_VENDOR => facts.vendor = text(),
        CL_DEVICE_VERSION => facts.version = text(),
        CL_DEVICE_TYPE => facts.device_type = number,
        CL_DEVICE_HOST_UNIFIED_MEMORY => facts.host_unified_memory = number.map(|flag| flag != 0),
        CL_DEVICE_INTEGRATED_MEMORY_NV => facts.integrated_memory = number.map(|flag| flag != 0),
        CL_DEVICE_MAX_COMPUTE_UNITS => facts.compute_units = number,
        CL_DEVICE_MAX_WORK_GROUP_SIZE => facts.max_work_group_size = number,
        CL_DEVICE_WARP_SIZE_NV | CL_DEVICE_WAVEFRONT_WIDTH_AMD => facts.preferred_multiple = number,
        CL_DEVICE_MEM_BASE_ADDR_ALIGN => facts.base_alignment = number.map(|bits| bits / 8),
        _ => return None,
    }
    Some(Box::new(facts))
}

fn kernel<'a>(call: &Call<'a>, query: u64) -> Option<KernelFact<'a>> {
    Some(match (query, call.value(Arg::ParamValue)) {
        (CL_KERNEL_FUNCTION_NAME, Value::Text(name)) => KernelFact::Name(name),
        (CL_KERNEL_NUM_ARGS, Value::Number(count)) => KernelFact::ArgumentCount(count),
        (CL_KERNEL_WORK_GROUP_SIZE, Value::Number(size @ 1..)) => KernelFact::MaxGroupSize(size),
        (CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE, Value::Number(size @ 1..)) => {
            KernelFact::PreferredMultiple(size)
        }
        (CL_KERNEL_COMPILE_WORK_GROUP_SIZE, Value::List(&[x, y, z])) if x > 0 => {
            KernelFact::RequiredGroupSize([x, y, z])
        }
        _ => return None,
    })
}
