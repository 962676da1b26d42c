//! The lines of a log, and the outer shape of an enter or exit line.

use std::io::{self, BufRead, Read};

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_until};
use nom::character::complete::char;
use nom::combinator::{opt, rest, value, verify};
use nom::sequence::delimited;

use crate::api::Status;
use crate::read::record::MAX_TIME;
use crate::read::scan::MAX_LINE;
use crate::read::token::{self, Parsed, decimal, leading, whole, word};

/// A line of any kind, since the program's own output may be mixed in.
pub(super) struct RawLine<'a> {
    pub text: &'a [u8],
    /// A child process that truncates the log leaves NULs where the earlier lines were.
    pub follows_nuls: bool,
    /// What the line has past [`MAX_LINE`] is left out.
    pub is_cut: bool,
}

impl<'a> RawLine<'a> {
    pub fn read(log: &mut impl BufRead, buffer: &'a mut Vec<u8>) -> io::Result<Option<Self>> {
        let mut follows_nuls = false;
        while let count @ 1.. = log.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
            log.consume(count);
            follows_nuls = true;
        }
        buffer.clear();
        let len = log.take(MAX_LINE).read_until(b'\n', buffer)?;
        let is_cut = len as u64 == MAX_LINE && !buffer.ends_with(b"\n");
        if is_cut {
            log.skip_until(b'\n')?;
        }
        Ok((follows_nuls || len > 0).then_some(Self {
            text: buffer.trim_ascii(),
            follows_nuls,
            is_cut,
        }))
    }

    /// The enter or exit line in it. That may follow output that did not end in a line break.
    pub fn logged(&self) -> Option<Line<'a>> {
        let arrows = memchr::memchr2_iter(b'>', b'<', self.text);
        Line::parse(arrows.map(|at| &self.text[at..]).find(|rest| starts_with_arrows(rest))?)
    }
}

pub(super) fn starts_with_arrows(text: &[u8]) -> bool {
    arrows(text).is_ok()
}

/// `>>>> Time: 5 TID = 8 clSetKernelArg( blur ): details`, or `<<<< ... details -> CL_SUCCESS`.
pub(super) struct Line<'a> {
    pub is_enter: bool,
    /// In nanoseconds.
    pub time: Option<u64>,
    pub thread: Option<u64>,
    pub name: &'a [u8],
    /// The name in parentheses after a call that takes a kernel.
    pub kernel: Option<&'a [u8]>,
    pub details: &'a [u8],
    /// Releases up to 2.2.1 write none.
    pub status: Option<Status>,
}

impl<'a> Line<'a> {
    fn parse(text: &'a [u8]) -> Option<Self> {
        let number = |label| opt(delimited(tag(label), decimal, char(' ')));
        let time = number("Time: ").map(|micros| micros.map(|micros| micros.saturating_mul(1000)));
        let time = verify(time, |time: &Option<u64>| time.is_none_or(|time| time < MAX_TIME));
        let thread = (number("TID = "), number("TNum = ")).map(|(id, number)| id.or(number));
        let name = verify(word, |name: &[u8]| name.starts_with(b"cl"));
        let kernel = opt(delimited(tag("( "), take_until(" )"), tag(" )")));
        let details = verify(rest, |details: &[u8]| !details.starts_with(b"( "));
        let (is_enter, time, thread, name, kernel, mut details) =
            leading((arrows, time, thread, name, kernel, details), text)?;

        let mut status = None;
        if is_enter {
            // A comma or a semicolon stands before the counter.
            if let Some(([before @ .., _], _)) = token::rsplit_once(details, b" EnqueueCounter: ") {
                details = before;
            }
        } else if let Some((before, name)) = token::rsplit_once(details, b" -> ") {
            (details, status) = (before, Some(whole(exit_status, name)?));
        }
        Some(Self { is_enter, time, thread, name, kernel, details, status })
    }
}

/// True for an enter line.
fn arrows(text: &[u8]) -> Parsed<'_, bool> {
    alt((value(true, tag(">>>> ")), value(false, tag("<<<< ")))).parse(text)
}

/// The layer knows errors of extensions that our table lacks, and the other way round.
fn exit_status(text: &[u8]) -> Parsed<'_, Status> {
    const VENDORS: [&[u8]; 4] = [b"_KHR", b"_EXT", b"_INTEL", b"_IMG"];
    let of_extension = verify(word, |name: &[u8]| VENDORS.iter().any(|end| name.ends_with(end)));
    let unknown = value(Status::UNKNOWN_ERROR, alt((tag("**UNKNOWN ENUM**"), of_extension)));
    alt((token::status, unknown)).parse(text)
}
