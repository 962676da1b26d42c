//! An OpenCL call line: `result = name ( argument;argument )`.

use nom::Parser;
use nom::sequence::{delimited, terminated};

use super::records::{Listed, Records};
use crate::api::{Api, Arg, ArgKind, Effect, Returns, Status, constants};
use crate::call::{Arena, Span, Stored};
use crate::device::DeviceKind;
use crate::read::batch::{Batch, Seen};
use crate::read::entry::Entry;
use crate::read::token::{self, Parsed, fail, literal, whole};

/// A line that differs from an earlier one only in its event or value shares the rest of the work.
pub(super) fn lines(batch: &mut Batch<Listed, Records>, text: &[u8]) {
    let mut beginnings = Seen::for_text(text);
    batch.fill_distinct(text, |record, records| {
        let parse = |records: &mut Records| {
            line(record, &mut records.arena).map(|entry| records.add_entry(entry))
        };
        let Some(last) = memchr::memrchr(b';', record) else { return parse(records) };
        let mut is_new = false;
        let like = beginnings.get_or_insert_with(&record[..last], || {
            is_new = true;
            parse(records)
        })?;
        if is_new {
            return Some(like);
        }
        let like = records.entries[like.index as usize];
        match with_last_argument(like, &record[last + 1..], &mut records.arena) {
            Some(entry) => Some(records.add_entry(entry)),
            None => parse(records),
        }
    });
}

#[inline]
fn with_last_argument(like: Entry, ending: &[u8], arena: &mut Arena) -> Option<Entry> {
    let signature = like.api.signature();
    let arg = *signature.args.last()?;
    matches!(arg.kind(), ArgKind::EventOut | ArgKind::ArgumentValue).then_some(())?;
    let ending = ending.strip_suffix(b")")?.trim_ascii_end();
    let value = whole(|text| argument(arg, text, 0, arena), ending)?;
    let (first, shared) = (arena.values.len(), like.values.start as usize);
    arena.values.extend_from_within(shared..shared + signature.args.len() - 1);
    arena.values.push(value);
    Some(Entry { values: Span::between(first, arena.values.len()), ..like })
}

pub(super) fn line(line: &[u8], arena: &mut Arena) -> Option<Entry> {
    let (arguments, (result, name)) = head(line).ok()?;
    let arguments = arguments.strip_suffix(b")")?.trim_ascii();
    let mut api = api_named(name)?;
    if api.is_recent_extension() && is_written_as_unknown(result, arguments) {
        api = Api::Unknown;
    }
    let mut entry = Entry::new(api, Span::default());
    let arguments = match api {
        Api::GetEventInfo | Api::EnqueueMapBuffer | Api::EnqueueMapImage => {
            without_comment(arguments, &mut entry)
        }
        _ => arguments,
    };
    let first = arena.values.len();
    if api == Api::Unknown {
        entry.own_name = arena.add_text(name);
        unknown_arguments(arguments, arena);
    } else {
        known_arguments(api, arguments, arena)?;
    }
    entry.values = Span::between(first, arena.values.len());
    (entry.result, entry.status) = outcome(api, result, &arena.values[first..])?;
    Some(entry)
}

/// The recorder writes a call that it does not know as a success with six addresses. No row's line
/// looks like that, since each row of six arguments has a decimal or a name among them.
fn is_written_as_unknown(result: &[u8], arguments: &[u8]) -> bool {
    let fields = || arguments.split(|&byte| byte == b';');
    let is_address = |field: &[u8]| field == b"NULL" || field.starts_with(b"0x");
    result == b"CL_SUCCESS" && fields().count() == 6 && fields().all(is_address)
}

/// What a call and its companion lines are paired by. A name alone does not tell whether the call
/// was written as an unknown one.
#[inline]
pub(super) fn pairing_key(api: Api) -> Api {
    if api.is_recent_extension() { Api::Unknown } else { api }
}

/// Whether `text` could be the first lines of a call whose string argument holds line breaks.
pub(super) fn may_continue(text: &[u8]) -> bool {
    let api = head(text).ok().and_then(|(_, (_, name))| Api::from_name(name));
    api.is_some_and(|api| api.has(Arg::Options) || api.has(Arg::Name)) && text.contains(&b'"')
}

#[inline]
pub(super) fn api_named(name: &[u8]) -> Option<Api> {
    Api::from_name(name).or(match name {
        // The legacy writer has no name for this call.
        b"Unknown_function_type" => Some(Api::EnqueueSVMMigrateMem),
        [first, ..] if first.is_ascii_alphabetic() => Some(Api::Unknown),
        _ => None,
    })
}

#[inline]
fn head(line: &[u8]) -> Parsed<'_, (&[u8], &[u8])> {
    let (rest, result) = match line {
        [b'C', b'L', b'_', b'S', b'U', b'C', b'C', b'E', b'S', b'S', b' ', rest @ ..] => {
            (rest, &line[..10])
        }
        [b'=', ..] => (line, &[][..]),
        _ => token::column(line).map(|(rest, result)| (token::skip_spaces(rest), result))?,
    };
    let (rest, name) = delimited(literal(b"= "), token::word, literal(b" (")).parse(rest)?;
    Ok((rest, (result, name)))
}

/// The handle returned and the status. An error code wins over the result.
#[inline]
fn outcome(api: Api, result: &[u8], values: &[Stored]) -> Option<(u64, Status)> {
    let signature = api.signature();
    match signature.returns {
        // What an unknown call returns may be a handle as well as a status.
        _ if api == Api::Unknown => Some(match whole(token::status, result) {
            Some(status) => (0, status),
            None => (whole(token::hex, result).unwrap_or(0), Status::SUCCESS),
        }),
        Returns::Status => Some((0, whole(token::status, result)?)),
        Returns::Nothing => Some((0, Status::SUCCESS)),
        Returns::Pointer => {
            let handle = match result {
                b"NULL" => 0,
                [b'0', b'x', ..] | [b'0' | b'1'] => whole(token::hex, result)?,
                _ => return None,
            };
            let status = match api.position(Arg::Errcode).map(|position| values[position]) {
                Some(Stored::Number(code)) if code != 0 => Status(code as i32),
                // A missing extension function is an answer, not a failure.
                _ if handle == 0 && signature.effect != Effect::Query => Status::UNKNOWN_ERROR,
                _ => Status::SUCCESS,
            };
            Some((handle, status))
        }
    }
}

/// Takes off the count of collapsed polls or the placement of a map.
fn without_comment<'a>(arguments: &'a [u8], entry: &mut Entry) -> &'a [u8] {
    let Some((arguments, comment)) =
        arguments.strip_suffix(b"*/").and_then(|text| token::rsplit_once(text, b" /*"))
    else {
        return arguments;
    };
    if let Ok((_, count)) = token::decimal(comment) {
        entry.repeats = u32::try_from(count).unwrap_or(u32::MAX).max(1);
    }
    entry.map_device = match comment.strip_prefix(b" Device type = ") {
        Some(kind) if kind.starts_with(b"APU") => DeviceKind::Integrated,
        Some(kind) if kind.starts_with(b"CPU") => DeviceKind::Cpu,
        Some(kind) if kind.starts_with(b"Discrete GPU") => DeviceKind::Discrete,
        _ => DeviceKind::Unknown,
    };
    arguments
}

#[inline]
fn known_arguments(api: Api, mut text: &[u8], arena: &mut Arena) -> Option<()> {
    let args = api.signature().args;
    for (position, &arg) in args.iter().enumerate() {
        let (rest, value) = argument(arg, text, args.len() - 1 - position, arena).ok()?;
        arena.values.push(value);
        text = match rest {
            [b';', rest @ ..] => rest,
            [] if position + 1 == args.len() => rest,
            // The writer forgets the separator before this call's last argument.
            _ if arg == Arg::ParamSize && !api.has(Arg::ParamSizeOut) => rest,
            _ => return None,
        };
    }
    text.is_empty().then_some(())
}

/// Keeps the numbers, which may be handles that the call changed.
fn unknown_arguments(text: &[u8], arena: &mut Arena) {
    for field in text.split(|&byte| byte == b';').filter(|field| !field.is_empty()).take(64) {
        let value = whole(|field| value(field, arena), field).unwrap_or(Stored::Unknown);
        arena.values.push(value);
    }
}

#[inline]
fn argument<'a>(
    arg: Arg,
    text: &'a [u8],
    following: usize,
    arena: &mut Arena,
) -> Parsed<'a, Stored> {
    match arg.kind() {
        ArgKind::Text => free_text(text, following).map(|(rest, text)| (rest, string(text, arena))),
        ArgKind::InfoValue => {
            free_text(text, following).map(|(rest, text)| (rest, answer(text, arena)))
        }
        ArgKind::ArgumentValue => match text {
            [b'[', ..] => {
                delimited(literal(b"["), token::hex, literal(b"]")).map(Stored::Number).parse(text)
            }
            b"NULL" => Ok((&[], Stored::Null)),
            // Only the address of the value is shown.
            _ => token::hex.map(|_| Stored::Unknown).parse(text),
        },
        ArgKind::ErrorOut if text.starts_with(b"[") => {
            let code = token::status.map(|status| Stored::Number(i64::from(status.0) as u64));
            delimited(literal(b"["), code, literal(b"]")).parse(text)
        }
        // A GL sync object is printed as the C++ library prints a pointer.
        _ if arg == Arg::Foreign && !text.starts_with(b"NULL") => {
            token::word.map(|_| Stored::Unknown).parse(text)
        }
        _ if arg == Arg::Blocking => match scalar(text)? {
            (_, Stored::Unknown) => fail(),
            parsed => Ok(parsed),
        },
        _ => value(text, arena),
    }
}

/// A string can hold any separator, so it reaches up to the arguments that follow it.
#[inline]
fn free_text(text: &[u8], following: usize) -> Parsed<'_, &[u8]> {
    let mut end = text.len();
    for _ in 0..following {
        end = text[..end].iter().rposition(|&byte| byte == b';').ok_or(nom::Err::Error(()))?;
    }
    match &text[..end] {
        field @ [b'"', ..] if !field.ends_with(b"\"") && !field.ends_with(b"*/") => fail(),
        field => Ok((&text[end..], field)),
    }
}

fn string(field: &[u8], arena: &mut Arena) -> Stored {
    let field = token::split_once(field, b" /* original value of ").map_or(field, |(own, _)| own);
    match field {
        [b'"', text @ .., b'"'] => Stored::Text(arena.add_text(text)),
        b"NULL" => Stored::Null,
        _ => Stored::Unknown,
    }
}

/// The answer to a query. APP Profiler 2.4 prints strings without quotes.
#[inline]
fn answer(field: &[u8], arena: &mut Arena) -> Stored {
    match (field, whole(|field| value(field, arena), field)) {
        (b"[]", _) => Stored::Unknown,
        (_, Some(value)) if value != Stored::Unknown => value,
        ([b'[', b'C', b'L', b'_', ..], _) => Stored::Unknown,
        ([b'[', b'"', text @ .., b'"', b']'] | [b'[', text @ .., b']'], _) => {
            Stored::Text(arena.add_text(text))
        }
        _ => Stored::Unknown,
    }
}

#[inline]
fn value<'a>(text: &'a [u8], arena: &mut Arena) -> Parsed<'a, Stored> {
    match text {
        [b'[', items @ ..] => list(items, arena),
        _ => scalar(text),
    }
}

/// The items up to `]`, with the braces of structures ignored. One item is kept as a scalar.
#[inline]
fn list<'a>(mut text: &'a [u8], arena: &mut Arena) -> Parsed<'a, Stored> {
    if let Ok(single) = terminated(scalar, literal(b"]")).parse(text) {
        return Ok(single);
    }
    let first = arena.numbers.len();
    loop {
        text = match text {
            [b']', rest @ ..] => {
                return Ok((rest, Stored::List(Span::between(first, arena.numbers.len()))));
            }
            [b',' | b'{' | b'}' | b'.', rest @ ..] => rest,
            _ => {
                let (rest, item) = scalar(text)?;
                arena.numbers.push(match item {
                    Stored::Number(number) => number,
                    Stored::Null => 0,
                    _ => u64::MAX,
                });
                rest
            }
        };
    }
}

#[inline]
fn scalar(text: &[u8]) -> Parsed<'_, Stored> {
    match text {
        [b'0', b'x', ..] => token::hex.map(Stored::Number).parse(text),
        [b'0'..=b'9' | b'-', ..] => token::signed.map(Stored::Number).parse(text),
        [b'N', b'U', b'L', b'L', rest @ ..] => Ok((rest, Stored::Null)),
        _ => names(text),
    }
}

/// A constant, or flags joined by `|`.
fn names(mut text: &[u8]) -> Parsed<'_, Stored> {
    let mut bits = None;
    loop {
        let (rest, name) = token::word(text)?;
        if let Some(value) = constants::value_of(name).or_else(|| whole(token::decimal, name)) {
            bits = Some(bits.unwrap_or(0) | value);
        }
        match rest {
            [b'|', more @ ..] => text = more,
            _ => return Ok((rest, bits.map_or(Stored::Unknown, Stored::Number))),
        }
    }
}
