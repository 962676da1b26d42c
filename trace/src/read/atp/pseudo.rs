//! Lines that carry their own time and are not calls: markers, callbacks, observations and HSA
//! dispatches.

use std::io;

use nom::Parser;
use nom::branch::alt;
use nom::bytes::complete::{tag, take_until};
use nom::character::complete::char;
use nom::combinator::{rest, value, verify};
use nom::multi::separated_list1;
use nom::sequence::preceded;

use super::column::{column, decimal_column};
use super::lines::Lines;
use super::merge::{Shared, Stream};
use super::timestamp;
use crate::StackId;
use crate::api::Api;
use crate::read::record::{Argument, Execution, Invocation, MAX_TIME, Position, Record};
use crate::read::token::{self, Parsed, decimal, hex, leading, signed};

/// Gives `None` for a damaged line, and `Some(None)` for a valid one that says nothing of use.
type LineParser = fn(&[u8]) -> Option<Option<Record>>;

/// The records of one block.
pub(super) struct PseudoCalls<'a> {
    lines: Lines<'a>,
    parse: LineParser,
    count: u32,
    last_time: u64,
}

impl<'a> PseudoCalls<'a> {
    pub fn new(lines: Lines<'a>, parse: LineParser) -> Self {
        Self { lines, parse, count: 0, last_time: 0 }
    }
}

impl Stream for PseudoCalls<'_> {
    fn next(&mut self, record: &mut Record, shared: &mut Shared) -> io::Result<Option<u64>> {
        while let Some((line, text)) = self.lines.next()? {
            match (self.parse)(text) {
                Some(Some(parsed)) => {
                    let (thread, index) = (self.lines.block.thread, self.count);
                    *record =
                        Record { at: Position { thread, index, line, ..parsed.at }, ..parsed };
                    (self.count, self.last_time) = (index + 1, record.at.start);
                    return Ok(Some(record.at.start));
                }
                Some(None) => {}
                None => {
                    shared.outcome.problem(line, "this line is damaged, and was left out");
                    shared.outcome.damage(self.last_time);
                }
            }
        }
        Ok(None)
    }
}

fn record(api: Api, time: u64, arguments: Vec<Argument>) -> Record {
    let at = Position { start: time, end: time, ..Position::default() };
    Record::new(Invocation::new(api, arguments), at)
}

fn time(text: &[u8]) -> Parsed<'_, u64> {
    verify(decimal_column, |&time| time < MAX_TIME).parse(text)
}

fn name(text: &[u8]) -> Argument {
    Argument::Text(token::without_entities(text.trim_ascii()).into_bytes())
}

pub(super) fn marker(line: &[u8]) -> Option<Option<Record>> {
    let begin = preceded(tag("clBeginPerfMarker "), (column, time, rest))
        .map(|(label, time, group)| record(Api::MarkerBegin, time, vec![name(label), name(group)]));
    let end =
        preceded(tag("clEndPerfMarker "), time).map(|time| record(Api::MarkerEnd, time, vec![]));
    let renaming_end = preceded(tag("clEndPerfMarkerEx "), (time, rest)).map(|(time, names)| {
        // Here a name can hold spaces, so only a run of three sets the group apart.
        let (label, group) = token::rsplit_once(names.trim_ascii(), b"   ").unwrap_or((names, b""));
        record(Api::MarkerEnd, time, vec![name(label), name(group)])
    });
    leading(alt((begin, end, renaming_end)), line).map(Some)
}

pub(super) fn callback(line: &[u8]) -> Option<Option<Record>> {
    let api = column.map(|name| Api::from_name(name).unwrap_or(Api::Unknown) as u64);
    let handle = column.map_opt(|text| token::whole(alt((value(0, tag("NULL")), hex)), text));
    let status = column.map_opt(|text| token::whole(signed, text));
    let enter = preceded(tag("enter "), (time, (api, handle, status))).map(|(time, numbers)| {
        record(Api::CallbackEnter, time, <[u64; 3]>::from(numbers).map(Argument::Number).into())
    });
    let exit = preceded(tag("exit "), time).map(|time| record(Api::CallbackExit, time, vec![]));
    leading(alt((enter, exit)), line).map(Some)
}

pub(super) fn observation(line: &[u8]) -> Option<Option<Record>> {
    let (name, time, watch, stack) = leading((column, time, decimal_column, decimal_column), line)?;
    let api = match name {
        b"free" => Api::HostFree,
        b"realloc" => Api::HostRealloc,
        b"munmap" => Api::HostUnmap,
        b"return" => Api::FrameReturn,
        b"change" => Api::HostChange,
        b"access" => Api::HostAccess,
        _ => return Some(None),
    };
    let stack = StackId(stack.try_into().ok()?);
    Some(Some(Record { stack, ..record(api, time, vec![Argument::Number(watch)]) }))
}

pub(super) fn dispatch(line: &[u8]) -> Option<Option<Record>> {
    let has = |text: &[u8]| token::split_once(line, text).is_some();
    if has(b"HSA_PACKET_TYPE_BARRIER_") || has(b"HSA_PACKET_TYPE_AGENT_DISPATCH") {
        return Some(None);
    }
    let (rest, (kernel, _object, started, ended, agent)) =
        (column, column, time, decimal_column, column).parse(line).ok()?;
    let [grid, work_group] = match packet_sizes(rest) {
        Some(sizes) => sizes.map(Argument::List),
        None => [Argument::Unknown, Argument::Unknown],
    };
    let times = timestamp::device_times(started, started, ended);
    let execution = Some(Box::new(Execution { times, ..Execution::default() }));
    let arguments = vec![name(kernel), name(agent), grid, work_group];
    Some(Some(Record { execution, ..record(Api::HsaDispatch, started, arguments) }))
}

/// The grid and the work-group of the packet, which only the long form of the line has.
fn packet_sizes(text: &[u8]) -> Option<[Vec<u64>; 2]> {
    let start = (take_until("_KERNEL_DISPATCH"), take_until("{"), char('{'));
    let fields = leading(preceded(start, separated_list1(char(','), decimal)), text)?;
    let &[_header, setup, group_x, group_y, group_z, _, x, y, z] = fields.first_chunk()?;
    let dimensions = (setup & 3).max(1) as usize;
    Some([[x, y, z], [group_x, group_y, group_z]].map(|size| size[..dimensions].to_vec()))
}
