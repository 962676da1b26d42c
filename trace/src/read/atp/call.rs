//! An OpenCL call line: `result = name ( argument;argument )`.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::tag;
use nom::combinator::{peek, value};
use nom::sequence::{preceded, terminated};

use super::argument;
use super::column::{column, padding};
use crate::api::{Api, Arg, Effect, Returns, Status};
use crate::device::DeviceKind;
use crate::family::Family;
use crate::read::record::{Argument, Invocation};
use crate::read::token::{self, Parsed, decimal, hex, leading, whole, word};

pub(super) fn line(line: &[u8]) -> Option<Invocation> {
    let (rest, (result, name)) = head(line).ok()?;
    let mut api = api_named(name)?;
    let (arguments, comment) = split_comment(api, rest.strip_suffix(b")")?.trim_ascii());
    if api.is_recent_extension() && is_written_as_unknown(result, arguments) {
        api = Api::Unknown;
    }
    let mut call = Invocation::new(api, argument::all(api, arguments)?);
    if api.is_catch_all() {
        call.own_name = name.to_vec();
    }
    (call.result, call.status) = result_and_status(&call, result)?;
    if let Some(count) = leading(decimal, comment) {
        call.repeats = u32::try_from(count).unwrap_or(u32::MAX).max(1);
    }
    call.map_device = leading(device_kind, comment).unwrap_or(DeviceKind::Unknown);
    Some(call)
}

/// The recorder writes a call that it does not know as a success with six addresses. No row's line
/// looks like that, since each row of six arguments has a decimal or a name among them.
fn is_written_as_unknown(result: &[u8], arguments: &[u8]) -> bool {
    let fields = || arguments.split(|&byte| byte == b';');
    let is_address = |field: &[u8]| field == b"NULL" || field.starts_with(b"0x");
    result == b"CL_SUCCESS" && fields().count() == 6 && fields().all(is_address)
}

/// Whether `text` could be the first lines of a call whose string argument holds line breaks.
pub(super) fn may_continue(text: &[u8]) -> bool {
    let api = leading(head, text).and_then(|(_, name)| Api::from_name(name));
    api.is_some_and(|api| api.has(Arg::Options) || api.has(Arg::Name)) && text.contains(&b'"')
}

pub(super) fn api_named(name: &[u8]) -> Option<Api> {
    Api::from_name(name).or(match name {
        // The legacy writer has no name for this call.
        b"Unknown_function_type" => Some(Api::EnqueueSVMMigrateMem),
        [b'c', b'u', ..] => Some(Api::CudaOther),
        [first, ..] if first.is_ascii_alphabetic() => Some(Api::Unknown),
        _ => None,
    })
}

/// `result = name (`. A function that returns nothing has no result.
fn head(line: &[u8]) -> Parsed<'_, (&[u8], &[u8])> {
    let no_result = value(&[][..], tag("= "));
    let result = terminated(column, (padding, tag("= ")));
    (alt((no_result, result)), terminated(word, tag(" ("))).parse(line)
}

/// The handle returned and the status. An error code wins over the result.
fn result_and_status(call: &Invocation, result: &[u8]) -> Option<(u64, Status)> {
    let signature = call.api.signature();
    match signature.returns {
        // What an unknown call returns may be a handle as well as a status.
        _ if call.api == Api::Unknown => Some(match whole(token::status, result) {
            Some(status) => (0, status),
            None => (whole(hex, result).unwrap_or(0), Status::SUCCESS),
        }),
        Returns::Status if call.api.family() == Family::Cuda => {
            Some((0, whole(token::cuda_status, result)?))
        }
        Returns::Status => Some((0, whole(token::status, result)?)),
        Returns::Nothing => Some((0, Status::SUCCESS)),
        Returns::Pointer => {
            let handle = whole(pointer, result)?;
            let status = match call.argument(Arg::Errcode) {
                Some(&Argument::Number(code)) if code != 0 => Status(code as i32),
                // A missing extension function is an answer, not a failure.
                _ if handle == 0 && signature.effect != Effect::Query => Status::UNKNOWN_ERROR,
                _ => Status::SUCCESS,
            };
            Some((handle, status))
        }
    }
}

/// Some writers print a pointer to a function as 0 or 1.
fn pointer(text: &[u8]) -> Parsed<'_, u64> {
    let address = preceded(peek(tag("0x")), hex);
    alt((address, value(0, tag("NULL")), value(0, tag("0")), value(1, tag("1")))).parse(text)
}

/// A poll can end in `/*812 consecutive calls*/`, and a map in `/* Device type = APU;... */`.
fn split_comment(api: Api, arguments: &[u8]) -> (&[u8], &[u8]) {
    let may_have_one =
        api.effect() == Effect::Poll || matches!(api, Api::EnqueueMapBuffer | Api::EnqueueMapImage);
    let unclosed = arguments.strip_suffix(b"*/").filter(|_| may_have_one);
    unclosed.and_then(|text| token::rsplit_once(text, b" /*")).unwrap_or((arguments, &[]))
}

fn device_kind(comment: &[u8]) -> Parsed<'_, DeviceKind> {
    let kind = alt((
        value(DeviceKind::Integrated, tag("APU")),
        value(DeviceKind::Cpu, tag("CPU")),
        value(DeviceKind::Discrete, tag("Discrete GPU")),
    ));
    preceded(tag(" Device type = "), kind).parse(comment)
}
