//! A timestamp line: a call's host times, and for a command its device times.

use nom::Parser;
use nom::combinator::{cond, fail, opt, verify};
use nom::sequence::preceded;

use super::column::{column, decimal_column, padding};
use super::companion::Companion;
use super::sections::Family;
use super::{call, hsa};
use crate::DeviceTimes;
use crate::api::{Api, CommandKind, Effect};
use crate::read::record::{Execution, MAX_TIME};
use crate::read::token::{self, Parsed, decimal, leading, whole};

/// A command that seems to wait or run for a day has times from another clock, or wrong ones.
const DAY: u64 = 24 * 3600 * 1_000_000_000;
/// A value that fills its column touches the next one.
const CALL_NAME_WIDTH: usize = 45;
const DEVICE_NAME_WIDTH: usize = 30;

pub(super) struct Timestamp {
    api: Api,
    pub start: u64,
    pub end: u64,
    pub execution: Option<Box<Execution>>,
}

impl Companion for Timestamp {
    const NOUN: &str = "timestamp";

    fn parse(family: Family, line: &[u8]) -> Option<Self> {
        match family {
            Family::OpenCl => opencl(line),
            Family::Hsa => hsa(line),
        }
    }

    fn api(&self) -> Api {
        self.api
    }
}

/// `id name start end`, and for a successful enqueue the columns of its command.
fn opencl(line: &[u8]) -> Option<Timestamp> {
    let (rest, api) = preceded(decimal, column).map_opt(call::api_named).parse(line).ok()?;
    let (rest, (start, end)) = host_times(rest).ok()?;
    let execution = match rest {
        [] => None,
        _ => command(api, start, end, rest).ok().map(|(_, command)| Box::new(command)),
    };
    Some(Timestamp { api, start, end, execution })
}

/// `id name start end`, and for an asynchronous copy the start and end of the transfer.
fn hsa(line: &[u8]) -> Option<Timestamp> {
    let (rest, _id) = (decimal_column, padding).parse(line).ok()?;
    let mut name = leading(column, rest)?;
    if name.len() > CALL_NAME_WIDTH {
        name = &name[..=name.iter().rposition(|byte| !byte.is_ascii_digit())?];
    }
    let api = hsa::api_named(name)?;
    let (rest, (start, end)) = host_times(&rest[name.len()..]).ok()?;
    let is_copy = matches!(api, Api::HsaAmdMemoryAsyncCopy | Api::HsaAmdMemoryAsyncCopyRect);
    let execution = is_copy.then(|| {
        // A single extra column is an internal tag, not a time.
        let times = whole((decimal_column, decimal_column), rest);
        let times = times.and_then(|(started, ended)| device_times(start, started, ended));
        Box::new(Execution { times, ..Execution::default() })
    });
    Some(Timestamp { api, start, end, execution })
}

fn host_times(text: &[u8]) -> Parsed<'_, (u64, u64)> {
    let (rest, start) = decimal_column(text)?;
    let (rest, end) = decimal_column(rest)?;
    if start <= end && end < MAX_TIME { Ok((rest, (start, end))) } else { fail().parse(text) }
}

/// `type type_name queued submitted started ended queue_id queue context_id context device`, then
/// `kernel_handle kernel_name` for a launch or `bytes` for a transfer.
fn command(api: Api, start: u64, end: u64, text: &[u8]) -> Parsed<'_, Execution> {
    let id_and_value = || (decimal_column, column);
    let four_times = (decimal_column, decimal_column, decimal_column, decimal_column);
    let (rest, (_type, (queued, _, started, ended), (queue_id, _), (context_id, context))) =
        (id_and_value(), four_times, id_and_value(), id_and_value()).parse(text)?;
    // The column is blank for an unknown queue.
    let (rest, device) = cond(context != b"NULL", opt(column)).parse(rest)?;
    let mut device = device.flatten().unwrap_or_default();

    let (mut kernel, mut bytes) = (None, None);
    if let Effect::Enqueue(CommandKind::Launch | CommandKind::HostFunction) = api.effect() {
        let overflow = device.get(DEVICE_NAME_WIDTH..).unwrap_or_default();
        let glued_handle = token::rsplit_once(overflow, b"0x");
        if let Some((rest_of_name, _)) = glued_handle {
            device = &device[..DEVICE_NAME_WIDTH + rest_of_name.len()];
        }
        // Where the name is unknown, the work sizes follow the handle.
        let name = verify(column, |name: &[u8]| !name.starts_with(b"{"));
        kernel = leading(preceded(cond(glued_handle.is_none(), column), name), rest);
    } else {
        bytes = leading(decimal_column, rest).filter(|&bytes| bytes != 0);
    }
    // A line can get another command's times, and one that never finished gets none of its own.
    let has_own_times = queued != 0 && (start..=end).contains(&queued) && ended != queued;
    let execution = Execution {
        times: device_times(queued, started, ended).filter(|_| has_own_times),
        queue_number: queue_id as u32,
        context_number: context_id as u32,
        device: device.to_vec(),
        kernel: kernel.unwrap_or_default().to_vec(),
        bytes,
    };
    Ok((rest, execution))
}

/// `None` if the times are unknown, which writers show as 0, or cannot be right.
pub(super) fn device_times(queued: u64, started: u64, ended: u64) -> Option<DeviceTimes> {
    let is_plausible = started != 0 && started <= ended && ended - started < DAY;
    let on_host_clock = started >= queued && started - queued < DAY;
    is_plausible.then_some(DeviceTimes { started, ended, on_host_clock, is_estimate: false })
}
