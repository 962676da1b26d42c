//! Finds a call's arguments among the `key = value` details of its enter line.

use std::hash::{BuildHasher, BuildHasherDefault};

use nom::Parser;
use nom::sequence::{delimited, preceded};
use rustc_hash::FxHasher;

use crate::api::{Api, Arg, ArgKind, constants};
use crate::call::{Arena, Stored};
use crate::read::token::{self, literal, whole};

/// The keys under which the layer logs an argument.
fn keys(arg: Arg) -> &'static [&'static str] {
    match arg {
        Arg::Context => &["context"],
        Arg::Queue => &["queue", "command_queue"],
        Arg::Mem => &["buffer", "image", "mem", "memobj"],
        Arg::SrcMem => &["src_buffer", "src_image"],
        Arg::DstMem => &["dst_buffer", "dst_image"],
        Arg::Sampler => &["sampler"],
        Arg::Program => &["program"],
        Arg::Kernel => &["kernel"],
        Arg::Event => &["event"],
        Arg::Callback => &["pfn_notify"],
        Arg::HostPtr => &["host_ptr", "ptr"],
        Arg::SvmPtr => &["svm_ptr", "svm_pointer", "value"],
        Arg::SrcPtr => &["src_ptr"],
        Arg::DstPtr => &["dst_ptr"],
        Arg::MappedPtr => &["mapped_ptr"],
        Arg::Size => &["cb", "size"],
        Arg::Offset => &["offset"],
        Arg::SrcOffset => &["src_offset"],
        Arg::DstOffset => &["dst_offset"],
        Arg::PatternSize => &["pattern_size"],
        Arg::Index => &["index"],
        Arg::Value => &["value"],
        Arg::Width => &["image_width"],
        Arg::Height => &["image_height"],
        Arg::Depth => &["image_depth"],
        Arg::DeviceType => &["device_type"],
        Arg::QueueFlags => &["properties"],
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
        Arg::Name => &["kernel_name", "func_name"],
        _ => &[],
    }
}

/// The details from the value of `key` on. Values can hold separators, so they are not split.
pub(super) fn after<'a>(details: &'a [u8], key: &str) -> Option<&'a [u8]> {
    memchr::memchr_iter(b'=', details).find_map(|at| {
        let before = details[..at].strip_suffix(b" ")?.strip_suffix(key.as_bytes())?;
        before.last().is_none_or(|&byte| byte == b' ').then(|| details.get(at + 2..))?
    })
}

/// C's `%p`, on any system.
pub(super) fn pointer(text: &[u8]) -> Option<u64> {
    if text.starts_with(b"(nil)") { Some(0) } else { whole(token::hex, token::word(text).ok()?.1) }
}

/// The pointers between the next pair of brackets.
pub(super) fn pointers(text: &[u8]) -> Option<Vec<u64>> {
    let (list, _) = token::split_once(token::split_once(text, b"[")?.1, b"]")?;
    items(list).map(pointer).collect()
}

fn items(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',' || byte == b' ').filter(|item| !item.is_empty())
}

/// A number or a constant's name.
fn plain(text: &[u8]) -> Option<u64> {
    let (_, word) = token::word(text).ok()?;
    whole(token::decimal, word).or_else(|| constants::value_of(word))
}

/// The number in parentheses after the names of flags or of an enum.
fn coded(text: &[u8]) -> Option<u64> {
    let (_, rest) = token::split_once(text, b"(")?;
    (token::hex, literal(b")")).parse(rest).ok().map(|(_, (value, ()))| value)
}

/// The handle, name and type of the device at the start of `text`.
pub(super) fn device(text: &[u8]) -> Option<(u64, &[u8], u64)> {
    let (name, rest) =
        token::split_once(text.strip_prefix(b"[ ").unwrap_or(text), b" (CL_DEVICE_TYPE")?;
    let (types, rest) = token::split_once(&text[text.len() - rest.len() - 14..], b")")?;
    let device_type = items(types).filter_map(constants::value_of).fold(0, |all, bit| all | bit);
    let handle = preceded(literal(b" ("), token::hex).parse(rest).map(|(_, handle)| handle);
    // Version 2.2 logs no handle, so the name stands for it.
    let by_name = || BuildHasherDefault::<FxHasher>::default().hash_one(name) | 1 << 63;
    Some((handle.unwrap_or_else(|_| by_name()), name, device_type))
}

/// The value of one argument. What the layer does not log is unknown.
pub(super) fn read(
    api: Api,
    arg: Arg,
    details: &[u8],
    logs_wait_lists: bool,
    arena: &mut Arena,
) -> Stored {
    let text = keys(arg).iter().find_map(|key| after(details, key));
    let number = |value: Option<u64>| value.map_or(Stored::Unknown, Stored::Number);
    let mut list = |values: Option<Vec<u64>>| {
        values.map_or(Stored::Unknown, |v| Stored::List(arena.add_numbers(v)))
    };
    let fields = |keys: &[&str]| {
        keys.iter().map(|key| plain(after(details, key)?)).collect::<Option<Vec<u64>>>()
    };
    match (arg, text) {
        (Arg::Device, _) => {
            let text = after(details, "device");
            number(
                text.and_then(|text| device(text).map(|found| found.0).or_else(|| pointer(text))),
            )
        }
        (Arg::Blocking, _) => number(items(details).find_map(|item| match item {
            b"blocking" => Some(1),
            b"non-blocking" => Some(0),
            _ => None,
        })),
        (Arg::BufferRegion, _) => list(fields(&["origin", "size"])),
        (Arg::ImageFormat, _) => {
            list(fields(&["format->channel_order", "format->channel_data_type"]))
        }
        (Arg::ImageDescription, _) => {
            const SIZES: [&str; 9] = [
                "desc->type",
                "desc->width",
                "desc->height",
                "desc->depth",
                "desc->array_size",
                "desc->row_pitch",
                "desc->slice_pitch",
                "desc->num_mip_levels",
                "desc->num_samples",
            ];
            let buffer = ["desc->mem_object", "desc->buffer"]
                .iter()
                .find_map(|key| pointer(after(details, key)?));
            list(fields(&SIZES).zip(buffer).map(|(sizes, buffer)| [sizes, vec![buffer]].concat()))
        }
        (Arg::Properties, _) => list(after(details, "properties").map(properties)),
        (Arg::WaitList, None) => {
            let always_logged = matches!(
                api,
                Api::EnqueueNDRangeKernel
                    | Api::EnqueueMapBuffer
                    | Api::EnqueueUnmapMemObject
                    | Api::EnqueueMarkerWithWaitList
                    | Api::EnqueueBarrierWithWaitList
            );
            let is_logged = always_logged || (logs_wait_lists && api != Api::EnqueueNativeKernel);
            if is_logged && !details.ends_with(b"too long") {
                Stored::Null
            } else {
                Stored::Unknown
            }
        }
        (Arg::GlobalOffset, None) => Stored::Null,
        (_, None) => Stored::Unknown,
        (_, Some(text)) => match arg.kind() {
            ArgKind::Uint | ArgKind::Size => number(plain(text)),
            ArgKind::Flags(_) | ArgKind::Enum(_) => number(coded(text)),
            ArgKind::ExecutionStatus => number(plain(text).or_else(|| coded(text))),
            ArgKind::Handles(..) => list(pointers(text)),
            ArgKind::Sizes(_) | ArgKind::Triple if text.starts_with(b"< NULL") => Stored::Null,
            ArgKind::Sizes(_) | ArgKind::Triple => list(sizes(text)),
            ArgKind::Text => Stored::Text(arena.add_text(text)),
            _ => number(pointer(text)),
        },
    }
}

/// `< 8 x 8 >` or `< 0, 0, 0 >`.
fn sizes(text: &[u8]) -> Option<Vec<u64>> {
    let inside = nom::bytes::complete::take_till(|byte| byte == b'>');
    let (_, inside) = delimited(literal(b"<"), inside, literal(b">")).parse(text).ok()?;
    items(inside).filter(|&item| item != b"x").map(|item| whole(token::decimal, item)).collect()
}

/// The properties that the model asks for.
fn properties(text: &[u8]) -> Vec<u64> {
    let flags = after(text, "CL_QUEUE_PROPERTIES").map(|text| {
        let names = text.split(|&byte| byte == b',').next().unwrap_or_default();
        let bits = items(names).filter_map(constants::value_of).fold(0, |all, bit| all | bit);
        [constants::CL_QUEUE_PROPERTIES, bits]
    });
    let user_sync = after(text, "CL_CONTEXT_INTEROP_USER_SYNC")
        .map(|text| [constants::CL_CONTEXT_INTEROP_USER_SYNC, plain(text).unwrap_or(1)]);
    flags.into_iter().chain(user_sync).flatten().collect()
}
