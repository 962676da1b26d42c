//! An HSA call line: `[result = ]name ( [parameter=]value;... )`.

use nom::Parser;
use nom::bytes::complete::tag;
use nom::combinator::opt;
use nom::sequence::terminated;

use super::column::column;
use crate::api::constants::{self, HSA_STATUS_ERROR};
use crate::api::{Api, Arg, Effect, Status};
use crate::family::hsa::{INTEROP, IPC, MEMORY, QUEUE};
use crate::read::record::{Argument, Invocation};
use crate::read::token::{self, whole};

pub(super) fn api_named(name: &[u8]) -> Option<Api> {
    Api::from_name(name).or(name.starts_with(b"hsa").then_some(Api::HsaOther))
}

pub(super) fn line(line: &[u8]) -> Option<Invocation> {
    let result = opt(terminated(column, tag(" = ")));
    let (rest, (result, name)) = (result, terminated(token::word, tag(" ("))).parse(line).ok()?;
    let fields = split(rest.strip_suffix(b")")?.trim_ascii());
    let api = api_named(name)?;
    let args = api.signature().args;
    if fields.len() < args.len() {
        return None;
    }
    let roles = args.iter().copied().chain(std::iter::repeat(Arg::Skipped));
    let arguments = roles.zip(fields).map(|(arg, field)| argument(api, arg, field));
    let mut call = Invocation::new(api, arguments.collect());
    if api == Api::HsaOther {
        call.own_name = name.to_vec();
    }
    call.status = match result {
        Some(name) if name.starts_with(b"HSA_") => match constants::value_of(name) {
            Some(code) => Status(code as i32),
            None => token::split_once(name, b"_STATUS_ERROR").map(|_| Status(HSA_STATUS_ERROR))?,
        },
        // A status that the writer has no name for. Other calls may return a plain value.
        Some(code) if api != Api::HsaOther => Status(whole(token::decimal, code)?.try_into().ok()?),
        None if api != Api::HsaOther => return None,
        _ => Status::SUCCESS,
    };
    Some(call)
}

/// Splits at each `;` outside braces, brackets and quotes, since names hold entities.
fn split(text: &[u8]) -> Vec<&[u8]> {
    let (mut depth, mut quoted, mut previous) = (0u32, false, 0);
    let at_separator = |&byte: &u8| {
        match byte {
            b'"' if previous != b'\\' => quoted = !quoted,
            b'{' | b'[' if !quoted => depth = depth.saturating_add(1),
            b'}' | b']' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        previous = byte;
        byte == b';' && depth == 0 && !quoted
    };
    text.split(at_separator).filter(|field| !field.is_empty()).collect()
}

fn argument(api: Api, arg: Arg, field: &[u8]) -> Argument {
    let field = terminated(token::word, tag("=")).parse(field).map_or(field, |(rest, _)| rest);
    let numbers = || {
        field.split(|byte| b"[]{},".contains(byte)).filter(|item| !item.is_empty()).map(|item| {
            match item {
                b"NULL" => Some(0),
                [b'0', b'x', ..] => whole(token::hex, item),
                _ => whole(token::signed, item.strip_prefix(b"handle=").unwrap_or(item)),
            }
        })
    };
    let number = |position| Argument::from(numbers().nth(position).flatten());
    match (arg, api.effect()) {
        (Arg::Agent | Arg::SrcAgent | Arg::DstAgent, _) => {
            let name = match token::split_once(field, b",name=") {
                Some((_, name)) => token::without_entities(name.strip_suffix(b"}").unwrap_or(name)),
                None => format!("agent {}", numbers().next().flatten().unwrap_or(0)),
            };
            Argument::Text(name.into_bytes())
        }
        (Arg::Region, _) => Argument::List(numbers().flatten().take(3).collect()),
        // A queue has no handle, so its base address stands for it.
        (Arg::Resource, Effect::Create(QUEUE) | Effect::Release(QUEUE)) => number(2),
        // CodeXL 2 prints the address of the variable, not the address allocated.
        (Arg::Resource, Effect::Create(MEMORY | INTEROP | IPC)) if !field.starts_with(b"[") => {
            Argument::Unknown
        }
        _ => match number(0) {
            Argument::Unknown if arg == Arg::Skipped => Argument::Text(field.to_vec()),
            value => value,
        },
    }
}
