//! The `key = value` details of a line, and the forms that their values take.

use std::hash::BuildHasher;

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_until};
use nom::character::complete::{char, space0};
use nom::combinator::{opt, value};
use nom::multi::{separated_list0, separated_list1};
use nom::sequence::{delimited, preceded};
use rustc_hash::FxBuildHasher;

use crate::api::constants::{self, CL_CONTEXT_PLATFORM};
use crate::read::token::{Parsed, decimal, hex, leading, signed, whole, word};

/// Each key, with all the text after its `=`. Values can hold any separator, so only the parser of
/// a value knows where it ends. The `( size = 2 )` before a list is no key.
fn fields(details: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    memchr::memchr_iter(b'=', details).filter_map(|at| {
        let before = details[..at].trim_ascii_end();
        let start = memchr::memrchr(b' ', before).map_or(0, |space| space + 1);
        let (context, key) = before.split_at(start);
        (!context.ends_with(b"( ")).then(|| (key, details[at + 1..].trim_ascii_start()))
    })
}

/// The details from the value of `key` on.
pub(super) fn after<'a>(details: &'a [u8], key: &str) -> Option<&'a [u8]> {
    fields(details).find(|(found, _)| *found == key.as_bytes()).map(|(_, value)| value)
}

/// C's `%p`, on any system.
pub(super) fn pointer(text: &[u8]) -> Parsed<'_, u64> {
    alt((value(0, tag("(nil)")), word.map_opt(|word| whole(hex, word)))).parse(text)
}

/// `[ 0x10, 0x20 ]`, which may follow `( size = 2 )`.
pub(super) fn list<'a>(
    item: impl Parser<&'a [u8], Output = u64, Error = ()>,
) -> impl Parser<&'a [u8], Output = Vec<u64>, Error = ()> {
    let size = (tag("( size = "), decimal, tag(" )"));
    delimited((opt(size), char('['), space0), separated_list0(tag(", "), item), (space0, char(']')))
}

/// A decimal or a constant's name.
pub(super) fn number(text: &[u8]) -> Parsed<'_, u64> {
    word.map_opt(|word| whole(decimal, word).or_else(|| constants::value_of(word))).parse(text)
}

/// `CL_MEM_READ_ONLY | CL_MEM_ALLOC_HOST_PTR (14)`, where the number is hexadecimal.
pub(super) fn hex_code(text: &[u8]) -> Parsed<'_, u64> {
    delimited((take_until("("), char('(')), hex, char(')')).parse(text)
}

/// `CL_COMPLETE (0)` or `**UNKNOWN ENUM** (-5)`.
pub(super) fn decimal_code(text: &[u8]) -> Parsed<'_, u64> {
    delimited((take_until("("), char('(')), signed, char(')')).parse(text)
}

/// `CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_DEFAULT`. Unknown names are left out.
fn flags(text: &[u8]) -> Parsed<'_, u64> {
    let bit = |name: &[u8]| match name {
        // An `.atp` has these as numbers, so the table of constants lacks them.
        b"CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR" => Some(1),
        b"CL_COMMAND_BUFFER_MUTABLE_KHR" => Some(2),
        b"CL_COMMAND_BUFFER_DEVICE_SIDE_SYNC_KHR" => Some(4),
        _ => constants::value_of(name),
    };
    let union = |names: Vec<_>| names.into_iter().filter_map(bit).reduce(|all, bit| all | bit);
    separated_list1(tag(" | "), word).map_opt(union).parse(text)
}

/// `< 8 x 8 >` or `< 0, 0, 0 >`.
pub(super) fn sizes(text: &[u8]) -> Parsed<'_, Vec<u64>> {
    let items = separated_list0(alt((tag(" x "), tag(", "))), decimal);
    delimited(tag("< "), items, tag(" >")).parse(text)
}

/// `[ KEY = value, KEY = value ]`, as keys and values in turn. What has no number is `u64::MAX`.
pub(super) fn properties(text: &[u8]) -> Parsed<'_, Vec<u64>> {
    let pair = |(key, text): (&[u8], &[u8])| {
        let value = match key {
            // With no flag set, the layer prints nothing.
            b"CL_QUEUE_PROPERTIES" | b"CL_COMMAND_BUFFER_FLAGS_KHR" => {
                leading(flags, text).or(Some(0))
            }
            _ => leading(alt((number, pointer)), text),
        };
        [constants::value_of(key), value].map(|number| number.unwrap_or(u64::MAX))
    };
    // Older layers give the platform only by name.
    let pairs = |list| {
        fields(list).map(pair).filter(|[key, _]| *key != CL_CONTEXT_PLATFORM).flatten().collect()
    };
    delimited(char('['), take_until(" ]"), tag(" ]")).map(pairs).parse(text)
}

pub(super) struct Device<'a> {
    pub handle: u64,
    pub name: &'a [u8],
    pub device_type: u64,
}

/// `name (CL_DEVICE_TYPE_GPU) (0x10)`. Version 2.2 has it in brackets and without the handle, so
/// there a hash of the name stands for the handle.
pub(super) fn device(text: &[u8]) -> Parsed<'_, Device<'_>> {
    let name = preceded(opt(tag("[ ")), take_until(" (CL_DEVICE_TYPE"));
    let device_type = delimited(tag(" ("), opt(flags), (take_until(")"), char(')')));
    let handle = opt(preceded(tag(" ("), hex));
    let device = |(name, device_type, handle): (_, Option<u64>, Option<u64>)| Device {
        handle: handle.unwrap_or_else(|| FxBuildHasher.hash_one(name) | 1 << 63),
        name,
        device_type: device_type.unwrap_or(0),
    };
    (name, device_type, handle).map(device).parse(text)
}

/// Everything that looks like a handle: `0x10`, or on Windows 8 or 16 hexadecimal digits.
pub(super) fn possible_handles(details: &[u8]) -> impl Iterator<Item = u64> {
    let words = details.split(|byte| !byte.is_ascii_alphanumeric());
    let shaped = words.filter(|word| word.starts_with(b"0x") || matches!(word.len(), 8 | 16));
    shaped.filter_map(|word| whole(hex, word))
}
