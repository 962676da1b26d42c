//! The arguments of an OpenCL call line, which `;` separates.

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{is_a, tag, take};
use nom::character::complete::char;
use nom::combinator::{self, fail, opt, verify};
use nom::multi::{many0, separated_list1};
use nom::sequence::{delimited, preceded, terminated};

use crate::api::{Api, Arg, ArgKind, constants};
use crate::read::record::Argument;
use crate::read::token::{self, Parsed, decimal, hex, signed, whole, word};

/// `text` is what stands between the call's parentheses.
pub(super) fn all(api: Api, mut text: &[u8]) -> Option<Vec<Argument>> {
    if api.is_catch_all() {
        // Its numbers are kept, since they may be handles that the call changed.
        let fields = text.split(|&byte| byte == b';').filter(|field| !field.is_empty());
        return Some(
            fields.map(|field| whole(value, field).unwrap_or(Argument::Unknown)).collect(),
        );
    }
    let args = api.signature().args;
    let mut arguments = Vec::with_capacity(args.len());
    for (&arg, following) in args.iter().zip((0..args.len()).rev()) {
        // The writer forgets the `;` before the last argument of `clSetKernelExecInfo`.
        let is_glued = arg == Arg::ParamSize && !api.has(Arg::ParamSizeOut);
        let end = verify(opt(char(';')), |found| found.is_some() || is_glued || following == 0);
        let (rest, parsed) = terminated(|text| one(arg, following, text), end).parse(text).ok()?;
        arguments.push(parsed);
        text = rest;
    }
    text.is_empty().then_some(arguments)
}

/// `following` is the number of arguments after this one.
fn one(arg: Arg, following: usize, text: &[u8]) -> Parsed<'_, Argument> {
    match (arg, arg.kind()) {
        (_, ArgKind::Text) => free_text(following, text).map(|(rest, text)| (rest, string(text))),
        (_, ArgKind::InfoValue) => {
            free_text(following, text).map(|(rest, text)| (rest, query_result(text)))
        }
        (_, ArgKind::ArgumentValue) => kernel_argument(text),
        (_, ArgKind::ErrorOut) => alt((error_code, scalar)).parse(text),
        // A GL sync object is printed as the C++ library prints a pointer, which varies.
        (Arg::Foreign, _) => alt((null, word.map(|_| Argument::Unknown))).parse(text),
        // A garbled flag must not pass for a call that does not block.
        (Arg::Blocking, _) => verify(scalar, |flag| *flag != Argument::Unknown).parse(text),
        _ => value(text),
    }
}

/// A string can hold any separator, so it reaches up to the arguments that follow it.
fn free_text(following: usize, text: &[u8]) -> Parsed<'_, &[u8]> {
    let mut separators = memchr::memrchr_iter(b';', text);
    let end = if following == 0 { Some(text.len()) } else { separators.nth(following - 1) };
    let Some(end) = end else { return fail().parse(text) };
    let is_closed = |field: &[u8]| {
        !field.starts_with(b"\"") || field.ends_with(b"\"") || field.ends_with(b"*/")
    };
    verify(take(end), is_closed).parse(text)
}

/// Build options that the environment changed are followed by a comment with the original ones.
fn string(field: &[u8]) -> Argument {
    match token::split_once(field, b" /* original value of ").map_or(field, |(used, _)| used) {
        [b'"', text @ .., b'"'] => Argument::Text(text.to_vec()),
        b"NULL" => Argument::Null,
        _ => Argument::Unknown,
    }
}

/// `[]` stands for a failed query. APP Profiler 2.4 prints strings without quotes.
fn query_result(field: &[u8]) -> Argument {
    match (field, whole(value, field)) {
        (b"[]", _) => Argument::Unknown,
        (_, Some(value)) if value != Argument::Unknown => value,
        _ if field.starts_with(b"[CL_") => Argument::Unknown,
        ([b'[', b'"', text @ .., b'"', b']'] | [b'[', text @ .., b']'], _) => {
            Argument::Text(text.to_vec())
        }
        _ => Argument::Unknown,
    }
}

/// In brackets it is the value, in hex even without `0x`. Otherwise it is only the value's address.
fn kernel_argument(text: &[u8]) -> Parsed<'_, Argument> {
    let content = delimited(char('['), hex, char(']')).map(Argument::Number);
    alt((content, null, hex.map(|_| Argument::Unknown))).parse(text)
}

/// `[CL_INVALID_VALUE]`.
fn error_code(text: &[u8]) -> Parsed<'_, Argument> {
    let status = delimited(char('['), token::status, char(']'));
    status.map(|status| Argument::Number(i64::from(status.0) as u64)).parse(text)
}

/// A list of one item, which is how an out-parameter looks, is kept as a scalar.
fn value(text: &[u8]) -> Parsed<'_, Argument> {
    match text {
        [b'[', ..] => alt((delimited(char('['), scalar, char(']')), list)).parse(text),
        _ => scalar(text),
    }
}

/// `[1,2]` or `[{CL_RGBA,CL_FLOAT},...]`. Structures are flattened.
fn list(text: &[u8]) -> Parsed<'_, Argument> {
    let punctuation = || opt(is_a(",{}."));
    let item = scalar.map(|item| match item {
        Argument::Number(number) => number,
        Argument::Null => 0,
        _ => u64::MAX,
    });
    let items = preceded(punctuation(), many0(terminated(item, punctuation())));
    delimited(char('['), items, char(']')).map(Argument::List).parse(text)
}

fn scalar(text: &[u8]) -> Parsed<'_, Argument> {
    match text {
        [b'0', b'x', ..] => hex.map(Argument::Number).parse(text),
        [b'0'..=b'9' | b'-', ..] => signed.map(Argument::Number).parse(text),
        _ => alt((null, flags)).parse(text),
    }
}

fn null(text: &[u8]) -> Parsed<'_, Argument> {
    combinator::value(Argument::Null, tag("NULL")).parse(text)
}

/// A constant's name, or several joined by `|` with any nameless bits as a last decimal.
fn flags(text: &[u8]) -> Parsed<'_, Argument> {
    let flag = word.map(|name| constants::value_of(name).or_else(|| whole(decimal, name)));
    let union = |flags: Vec<_>| flags.into_iter().flatten().reduce(|all, flag| all | flag).into();
    separated_list1(char('|'), flag).map(union).parse(text)
}
