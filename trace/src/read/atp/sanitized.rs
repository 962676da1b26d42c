//! The details that `--sanitize` adds to a call.

use nom::Parser;
use nom::character::complete::{alpha1, char};
use nom::combinator::{opt, recognize};
use nom::multi::separated_list1;
use nom::sequence::preceded;

use crate::read::token::{Parsed, decimal, hex, whole};
use crate::sanitizer::{Guard, Sanitized, Unwritten};

/// `None` if the value is damaged.
pub(super) fn read(key: &[u8], value: &[u8], into: &mut Sanitized) -> Option<()> {
    match key {
        b"guard" => into.guard = whole(decimal, value)?,
        b"pattern" => into.pattern = Some(whole(pattern, value)?),
        b"searched" => into.is_searched = true,
        b"unwritten" => {
            let number = || preceded(char(','), decimal);
            let (pattern, bytes, first) = whole((pattern, number(), number()), value)?;
            into.unwritten = Some(Unwritten { pattern, bytes, first });
        }
        _ => value.split(|&byte| byte == b',').try_for_each(|result| check(result, into))?,
    }
    Some(())
}

fn pattern(text: &[u8]) -> Parsed<'_, u32> {
    hex.map_res(u32::try_from).parse(text)
}

/// `INDEX:RESULT` or `INDEX:RESULT:BYTES`. The results of one argument stand together.
fn check(text: &[u8], into: &mut Sanitized) -> Option<()> {
    let name = preceded(char(':'), recognize(separated_list1(char('_'), alpha1)));
    let (index, name, bytes) = whole((decimal, name, opt(preceded(char(':'), decimal))), text)?;
    let index = index.try_into().ok()?;
    if into.arguments.last().is_none_or(|(last, _)| *last != index) {
        into.arguments.push((index, Default::default()));
    }
    let (_, check) = into.arguments.last_mut()?;
    match name {
        b"intact" => check.guard = Some(Guard::Intact),
        b"overrun" => check.guard = Some(Guard::Overrun(bytes?)),
        b"overrun_through" => check.guard = Some(Guard::OverrunThrough(bytes?)),
        b"unchanged" | b"changed" => check.is_changed = Some(name == b"changed"),
        b"host_unchanged" | b"host_changed" => {
            check.is_changed_by_host = Some(name == b"host_changed");
        }
        _ => {}
    }
    Some(())
}
