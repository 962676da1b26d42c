//! The outer shape of an enter or exit line.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{opt, value};
use nom::sequence::delimited;

use crate::api::Status;
use crate::read::entry::MAX_TIME;
use crate::read::token::{self, decimal, literal, whole};

pub(super) struct Line<'a> {
    pub is_enter: bool,
    /// In nanoseconds.
    pub time: Option<u64>,
    pub thread: Option<u64>,
    pub name: &'a [u8],
    /// The name in parentheses after a call that takes a kernel.
    pub kernel: &'a [u8],
    pub details: &'a [u8],
    /// Releases up to 2.2.1 write none.
    pub status: Option<Status>,
}

impl<'a> Line<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let arrows = alt((value(true, literal(b">>>> ")), value(false, literal(b"<<<< "))));
        let time = opt(delimited(literal(b"Time: "), decimal, literal(b" ")));
        let id = opt(delimited(literal(b"TID = "), decimal, literal(b" ")));
        let number = opt(delimited(literal(b"TNum = "), decimal, literal(b" ")));
        let (mut details, (is_enter, time, id, number, name)) =
            (arrows, time, id, number, token::word).parse(text).ok()?;
        let time = time.map(|microseconds| microseconds.saturating_mul(1000));
        if !name.starts_with(b"cl") || time.is_some_and(|time| time >= MAX_TIME) {
            return None;
        }
        let mut kernel = &[][..];
        if let Some(rest) = details.strip_prefix(b"( ") {
            (kernel, details) = token::split_once(rest, b" )")?;
        }
        let mut status = None;
        if is_enter {
            if let Some((before, _)) = token::rsplit_once(details, b" EnqueueCounter: ") {
                details = &before[..before.len().saturating_sub(1)];
            }
        } else if let Some((before, name)) = token::rsplit_once(details, b" -> ") {
            details = before;
            status = Some(match name {
                b"**UNKNOWN ENUM**" => Status::UNKNOWN_ERROR,
                _ => whole(token::status, name)?,
            });
        }
        Some(Self { is_enter, time, thread: id.or(number), name, kernel, details, status })
    }
}
