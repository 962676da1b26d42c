//! An HSA call line: `[result = ]name ( [parameter=]value;... )`.

use nom::Parser;
use nom::combinator::opt;
use nom::sequence::terminated;

use crate::api::constants::{self, HSA_STATUS_ERROR};
use crate::api::{Api, Arg, Effect, Status};
use crate::call::{Arena, Stored};
use crate::read::entry::Entry;
use crate::read::token::{self, literal, whole};

pub(super) fn api_named(name: &[u8]) -> Option<Api> {
    Api::from_name(name).or(name.starts_with(b"hsa").then_some(Api::HsaOther))
}

pub(super) fn line(line: &[u8], arena: &mut Arena) -> Option<Entry> {
    let result = opt(terminated(token::column, literal(b" = ")));
    let (rest, (result, name)) =
        (result, terminated(token::word, literal(b" ("))).parse(line).ok()?;
    let fields = split(rest.strip_suffix(b")")?.trim_ascii());
    let api = api_named(name)?;
    let args = api.signature().args;
    if fields.len() < args.len() {
        return None;
    }
    let roles = args.iter().copied().chain(std::iter::repeat(Arg::Skipped));
    let values: Vec<Stored> =
        roles.zip(fields).map(|(arg, field)| value(api, arg, field, arena)).collect();
    let mut entry = Entry::new(api, arena.add_values(values));
    if api == Api::HsaOther {
        entry.own_name = arena.add_text(name);
    }
    entry.status = match result {
        Some(name) if name.starts_with(b"HSA_") => match constants::value_of(name) {
            Some(code) => Status(code as i32),
            None => token::split_once(name, b"_STATUS_ERROR").map(|_| Status(HSA_STATUS_ERROR))?,
        },
        // A status that the writer has no name for. Other calls may return a plain value.
        Some(code) if api != Api::HsaOther => Status(whole(token::decimal, code)?.try_into().ok()?),
        None if api != Api::HsaOther => return None,
        _ => Status::SUCCESS,
    };
    Some(entry)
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
    text.split(at_separator).filter(|field| !field.is_empty()).take(64).collect()
}

fn value(api: Api, arg: Arg, field: &[u8], arena: &mut Arena) -> Stored {
    let field = terminated(token::word, literal(b"=")).parse(field).map_or(field, |(rest, _)| rest);
    let numbers = || {
        field.split(|byte| b"[]{},".contains(byte)).filter(|item| !item.is_empty()).map(|item| {
            match item {
                b"NULL" => Some(0),
                [b'0', b'x', ..] => whole(token::hex, item),
                _ => whole(token::signed, item.strip_prefix(b"handle=").unwrap_or(item)),
            }
        })
    };
    let number =
        |position| numbers().nth(position).flatten().map_or(Stored::Unknown, Stored::Number);
    match (arg, api.effect()) {
        (Arg::Agent | Arg::SrcAgent | Arg::DstAgent, _) => {
            let name = match token::split_once(field, b",name=") {
                Some((_, name)) => token::without_entities(name.strip_suffix(b"}").unwrap_or(name)),
                None => format!("agent {}", numbers().next().flatten().unwrap_or(0)),
            };
            Stored::Text(arena.add_text(name.as_bytes()))
        }
        (Arg::Region, _) => Stored::List(arena.add_numbers(numbers().flatten().take(3))),
        // A queue has no handle, so its base address stands for it.
        (
            Arg::Resource,
            Effect::Create(crate::family::hsa::QUEUE) | Effect::Release(crate::family::hsa::QUEUE),
        ) => number(2),
        // CodeXL 2 prints the address of the variable, not the address allocated.
        (
            Arg::Resource,
            Effect::Create(
                crate::family::hsa::MEMORY | crate::family::hsa::INTEROP | crate::family::hsa::IPC,
            ),
        ) if !field.starts_with(b"[") => Stored::Unknown,
        _ => match number(0) {
            Stored::Unknown if arg == Arg::Skipped => Stored::Text(arena.add_text(field)),
            value => value,
        },
    }
}
