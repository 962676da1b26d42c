//! Turns an enter line into a call with its arguments. What the layer does not log is unknown.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::tag;
use nom::combinator::value;

use super::details::{self, after, hex_code, list, number, pointer, sizes};
use super::kernels::Kernels;
use super::line::Line;
use super::version::Layer;
use crate::api::{Api, Arg, ArgKind, Effect, ObjectKind};
use crate::family::Family;
use crate::read::record::{Argument, Invocation};
use crate::read::token::leading;

/// Without these, the model would put a command on the wrong queue, miss a wait or miss a write.
const ESSENTIAL: [Arg; 13] = [
    Arg::Queue,
    Arg::Queues,
    Arg::CommandBuffer,
    Arg::SyncPoints,
    Arg::Kernel,
    Arg::Event,
    Arg::Mem,
    Arg::SrcMem,
    Arg::DstMem,
    Arg::SvmPtr,
    Arg::SrcPtr,
    Arg::DstPtr,
    Arg::Blocking,
];

/// A call that the table lacks, or whose line hides what it acts on, becomes an unknown call.
pub(super) fn invocation(line: &Line, layer: &Layer, kernels: &Kernels) -> Invocation {
    let api = Api::from_name(line.name)
        .filter(|api| api.family() == Family::OpenCl)
        .unwrap_or(Api::Unknown);
    let is_whole = line.details != b": too long";
    let shows_wait_list = is_whole && shows_wait_list(api, layer.logs_wait_lists);
    let arguments = api.signature().args.iter().map(|&arg| match (arg, read(arg, line.details)) {
        (_, Some(argument)) => argument,
        // The layer leaves these out when the program passed none.
        (Arg::WaitList, None) if shows_wait_list => Argument::Null,
        (Arg::SyncPoints, None) if layer.logs_sync_points => Argument::Null,
        (Arg::GlobalOffset, None) => Argument::Null,
        (_, None) => Argument::Unknown,
    });
    let mut call = Invocation::new(api, arguments.collect());

    let mut namesakes = Vec::new();
    if let (Some(name), Some(Argument::Unknown)) = (line.kernel, call.argument(Arg::Kernel))
        && !api.effect().is_query()
    {
        namesakes = kernels.named(name);
        if let [only] = namesakes[..] {
            call.set(Arg::Kernel, Argument::Number(only));
        }
    }
    if api != Api::Unknown && !lacks_essentials(&call) {
        return call;
    }
    let handles = details::possible_handles(line.details).chain(namesakes);
    let arguments = handles.map(Argument::Number).collect();
    Invocation { own_name: line.name.to_vec(), ..Invocation::new(Api::Unknown, arguments) }
}

fn lacks_essentials(call: &Invocation) -> bool {
    let has_effect = match (call.api, call.api.effect()) {
        // The layer never shows their arguments, and nothing in a log depends on them.
        (Api::SetMemObjectDestructorCallback | Api::SetDefaultDeviceCommandQueue, _) => false,
        // A clone of an unknown kernel is still a kernel, but a graph needs its queue.
        (_, Effect::Create(kind)) => kind == ObjectKind::Graph,
        (_, effect) => !effect.is_query(),
    };
    has_effect && ESSENTIAL.iter().any(|&arg| call.argument(arg) == Some(&Argument::Unknown))
}

/// Whether a line of this call would show a wait list that is not empty. `logs_wait_lists` is
/// false for versions before 3.0.3.
pub(super) fn shows_wait_list(api: Api, logs_wait_lists: bool) -> bool {
    match api {
        Api::EnqueueNDRangeKernel
        | Api::EnqueueMapBuffer
        | Api::EnqueueUnmapMemObject
        | Api::EnqueueMarkerWithWaitList
        | Api::EnqueueBarrierWithWaitList
        | Api::EnqueueWaitForEvents => true,
        Api::EnqueueNativeKernel | Api::WaitForEvents => false,
        _ => logs_wait_lists,
    }
}

/// The keys under which the layer logs an argument.
fn keys(arg: Arg) -> &'static [&'static str] {
    match arg {
        Arg::Device => &["device"],
        Arg::Context => &["context"],
        Arg::Queue => &["queue", "command_queue"],
        Arg::Queues => &["queues"],
        Arg::CommandBuffer => &["command_buffer"],
        Arg::Mem => &["buffer", "image", "mem", "memobj"],
        Arg::SrcMem => &["src_buffer", "src_image"],
        Arg::DstMem => &["dst_buffer", "dst_image"],
        Arg::Sampler => &["sampler"],
        Arg::Program => &["program"],
        Arg::Kernel => &["kernel"],
        Arg::Event => &["event"],
        Arg::Callback => &["pfn_notify"],
        Arg::HostPtr => &["host_ptr", "ptr"],
        Arg::SvmPtr => &["svm_ptr", "svm_pointer", "dst_ptr", "ptr", "value"],
        Arg::SrcPtr => &["src_ptr"],
        Arg::DstPtr => &["dst_ptr"],
        Arg::MappedPtr => &["mapped_ptr"],
        Arg::Size => &["cb", "size"],
        Arg::Offset => &["offset"],
        Arg::SrcOffset => &["src_offset"],
        Arg::DstOffset => &["dst_offset"],
        Arg::PatternSize => &["pattern_size"],
        Arg::Index => &["index"],
        Arg::Value | Arg::FillValue => &["value"],
        Arg::Alignment => &["alignment"],
        Arg::Advice => &["advice"],
        Arg::Width => &["image_width"],
        Arg::Height => &["image_height"],
        Arg::Depth => &["image_depth"],
        Arg::HostRowPitch => &["image_row_pitch"],
        Arg::HostSlicePitch => &["image_slice_pitch"],
        Arg::Enabled => &["enable"],
        Arg::DeviceType => &["device_type"],
        Arg::QueueFlags | Arg::Properties => &["properties"],
        Arg::MemFlags | Arg::MigrationFlags => &["flags"],
        Arg::MapFlags => &["map_flags"],
        Arg::ParamName => &["param_name"],
        Arg::ExecutionStatus => &["status", "callback_type"],
        Arg::Origin => &["origin", "buffer_origin"],
        Arg::SrcOrigin => &["src_origin"],
        Arg::DstOrigin => &["dst_origin"],
        Arg::HostOrigin => &["host_origin"],
        Arg::Region => &["region"],
        Arg::GlobalOffset => &["global_work_offset"],
        Arg::GlobalSize => &["global_work_size"],
        Arg::LocalSize => &["local_work_size"],
        Arg::WaitList => &["event_wait_list", "event_list"],
        Arg::SyncPoints => &["sync_point_wait_list"],
        Arg::Name => &["kernel_name", "func_name"],
        _ => &[],
    }
}

/// `None` if the line lacks the argument.
fn read(arg: Arg, details: &[u8]) -> Option<Argument> {
    let numbers = |keys: &[&str]| -> Option<Vec<u64>> {
        keys.iter().map(|key| leading(number, after(details, key)?)).collect()
    };
    match arg {
        Arg::Blocking => details.split(|byte| b", ".contains(byte)).find_map(|word| match word {
            b"blocking" => Some(Argument::Number(1)),
            b"non-blocking" => Some(Argument::Number(0)),
            _ => None,
        }),
        Arg::BufferRegion => numbers(&["origin", "size"]).map(Argument::List),
        Arg::ImageFormat => {
            numbers(&["format->channel_order", "format->channel_data_type"]).map(Argument::List)
        }
        Arg::ImageDescription => {
            let mut fields = numbers(&[
                "desc->type",
                "desc->width",
                "desc->height",
                "desc->depth",
                "desc->array_size",
                "desc->row_pitch",
                "desc->slice_pitch",
                "desc->num_mip_levels",
                "desc->num_samples",
            ])?;
            let buffer = after(details, "desc->mem_object").or(after(details, "desc->buffer"))?;
            fields.push(leading(pointer, buffer)?);
            Some(Argument::List(fields))
        }
        _ => {
            let text = keys(arg).iter().find_map(|key| after(details, key))?;
            Some(typed(arg, text).unwrap_or(Argument::Unknown))
        }
    }
}

/// The value at the start of `text`, in the form that the argument's type has.
fn typed(arg: Arg, text: &[u8]) -> Option<Argument> {
    use Argument::{List, Null, Number, Text};
    match arg.kind() {
        _ if arg == Arg::Device => {
            leading(alt((details::device.map(|device| device.handle), pointer)), text).map(Number)
        }
        _ if arg == Arg::Enabled => leading(number, text).map(Number),
        _ if arg == Arg::Advice => leading(details::decimal_code, text).map(Number),
        ArgKind::Uint | ArgKind::Size => leading(number, text).map(Number),
        ArgKind::Flags(_) | ArgKind::Enum(_) => leading(hex_code, text).map(Number),
        ArgKind::ExecutionStatus => leading(alt((number, details::decimal_code)), text).map(Number),
        // Of some arrays the layer shows only the address, which says something only if it is null.
        ArgKind::Handles(..) | ArgKind::Properties if leading(pointer, text) == Some(0) => {
            Some(Null)
        }
        ArgKind::Handles(..) => leading(list(pointer), text).map(List),
        ArgKind::Uints(_) => leading(list(number), text).map(List),
        ArgKind::Sizes(_) | ArgKind::Triple => {
            leading(alt((value(Null, tag("< NULL")), sizes.map(List))), text)
        }
        ArgKind::Properties => leading(details::properties, text).map(List),
        ArgKind::Text => Some(Text(text.to_vec())),
        _ => leading(pointer, text).map(Number),
    }
}
