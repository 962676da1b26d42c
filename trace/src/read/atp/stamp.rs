//! A timestamp line: a call's host times, and for a command its device times.

use nom::Parser;

use super::follower::Companion;
use super::records::{ABSENT, Records, listed};
use super::{call, hsa};
use crate::api::{Api, CommandKind, Effect};
use crate::call::{Arena, Span};
use crate::read::batch::{self, Batch, Seen};
use crate::read::entry::MAX_TIME;
use crate::read::token::{self, Parsed, column, decimal_column, whole};
use crate::{DeviceTimes, Execution};

/// A command that seems to start this long after it was queued is on another clock.
const MAX_QUEUE_DELAY: u64 = 24 * 3600 * 1_000_000_000;

pub(super) struct Stamp {
    pub api: Api,
    pub start: u64,
    pub end: u64,
    /// An index into [`Records::executions`], to keep the many lines that have none small.
    pub execution: u32,
}

impl Stamp {
    #[inline]
    fn new(api: Api, start: u64, end: u64) -> Option<Self> {
        (start <= end && end < MAX_TIME).then_some(Self { api, start, end, execution: ABSENT })
    }
}

impl Companion for Stamp {
    const NOUN: &str = "timestamp";
    type Store = Records;

    #[inline]
    fn api(&self) -> Api {
        call::pairing_key(self.api)
    }
}

/// An [`Execution`] whose names are in an arena.
#[derive(Clone, Copy, Default)]
pub(super) struct Executed {
    times: Option<DeviceTimes>,
    queue_number: u32,
    context_number: u32,
    /// The kernel's, then the device's.
    pub names: Span,
    kernel_len: u32,
    bytes: u64,
}

impl Executed {
    pub fn at(times: Option<DeviceTimes>) -> Self {
        Self { times, ..Self::default() }
    }

    #[inline]
    pub fn moved(&self, from: &Arena, to: &mut Arena) -> Self {
        Self { names: self.names.copied(&from.text, &mut to.text), ..*self }
    }

    #[inline]
    pub fn view<'a>(&self, arena: &'a Arena) -> Execution<'a> {
        let Self { times, queue_number, context_number, bytes, .. } = *self;
        let (kernel, device) = self.names.of(&arena.text).split_at(self.kernel_len as usize);
        let bytes = (bytes != 0).then_some(bytes);
        Execution { times, queue_number, context_number, device, kernel, bytes }
    }
}

#[inline(always)]
fn host_times(api: Api, text: &[u8]) -> Option<(&[u8], Stamp)> {
    let (rest, start) = decimal_column(text).ok()?;
    let (rest, end) = decimal_column(rest).ok()?;
    Some((rest, Stamp::new(api, start, end)?))
}

/// What the lines of a batch have in common.
struct Repeats<'t> {
    /// By the line's first two bytes, the latest that had only host times, up to the first.
    heads: [(&'t [u8], Api); 128],
    /// The columns after a launch's times.
    launches: Seen<'t, Executed>,
}

impl Repeats<'_> {
    /// Tells ids below 100 apart, which are the usual ones.
    #[inline]
    fn slot(line: &[u8]) -> Option<usize> {
        let [tens, ones] = line.first_chunk()?.map(|byte| usize::from(byte & 15));
        Some((tens * 11 + ones) % 128)
    }

    /// Reads a line that differs from an earlier one only in its host times, as most do.
    #[inline]
    fn foresee(&mut self, text: &[u8]) -> Option<(usize, Stamp)> {
        let (head, api) = self.heads[Self::slot(text)?];
        let (rest, start) =
            token::decimal(text.strip_prefix(head).filter(|_| !head.is_empty())?).ok()?;
        let (rest, end) = token::decimal(token::skip_spaces(rest.strip_prefix(b" ")?)).ok()?;
        let ([b'\n', rest @ ..] | [b'\r', b'\n', rest @ ..]) = token::skip_spaces(rest) else {
            return None;
        };
        Some((text.len() - rest.len(), Stamp::new(api, start, end)?))
    }
}

pub(super) fn opencl_lines(batch: &mut Batch<Stamp, Records>, text: &[u8]) {
    let mut repeats = Repeats { heads: [(&[], Api::Gap); 128], launches: Seen::for_text(text) };
    batch.fill_with(text, &mut repeats, Repeats::foresee, |repeats, line, store| {
        opencl(batch::trim(line), repeats, store)
    });
}

#[inline]
fn opencl<'t>(line: &'t [u8], repeats: &mut Repeats<'t>, store: &mut Records) -> Option<Stamp> {
    let (rest, id) = token::decimal(line).ok()?;
    let rest = token::skip_spaces(rest);
    // The name decides. The id only says which name to try first.
    let guess =
        Api::from_id(id).and_then(|api| Some((api, rest.strip_prefix(api.name().as_bytes())?)));
    let (api, rest) = match guess {
        Some((api, rest @ [b' ', ..])) => (api, rest),
        _ => column(rest).ok().and_then(|(rest, name)| Some((call::api_named(name)?, rest)))?,
    };
    let rest = token::skip_spaces(rest);
    let head = &line[..line.len() - rest.len()];
    let (rest, mut stamp) = host_times(api, rest)?;
    if rest.is_empty() {
        repeats.heads[Repeats::slot(line)?] = (head, api);
    } else if let Ok((rest, times)) = command_times(rest, &stamp) {
        let is_launch = matches!(
            api.effect(),
            Effect::Enqueue(CommandKind::Launch | CommandKind::HostFunction)
        );
        let mut parse = || placement(rest, is_launch, &mut store.arena).ok().map(|(_, tail)| tail);
        let tail =
            if is_launch { repeats.launches.get_or_insert_with(rest, parse) } else { parse() };
        stamp.execution =
            tail.map_or(ABSENT, |tail| listed(&mut store.executions, Executed { times, ..tail }));
    }
    Some(stamp)
}

#[inline]
fn command_times<'a>(text: &'a [u8], stamp: &Stamp) -> Parsed<'a, Option<DeviceTimes>> {
    let (rest, (_type, _name)) = (decimal_column, column).parse(text)?;
    let (rest, [queued, _submitted, started, ended]) = token::decimal_columns(rest)?;
    // A line can get another command's times, and one that never finished gets none of its own.
    let is_its_own = queued != 0 && (stamp.start..=stamp.end).contains(&queued);
    Ok((rest, device_times(started, ended, queued).filter(|_| is_its_own && ended != queued)))
}

/// Where a command ran, and its kernel or its size.
fn placement<'a>(text: &'a [u8], is_launch: bool, arena: &mut Arena) -> Parsed<'a, Executed> {
    let (rest, (queue_number, _queue, context_number, context)) =
        (decimal_column, column, decimal_column, column).parse(text)?;
    let (queue_number, context_number) = (queue_number as u32, context_number as u32);
    let mut tail = Executed { queue_number, context_number, ..Executed::default() };
    // The column is blank for an unknown queue.
    let (mut rest, mut device) = match context {
        b"NULL" => (rest, &[][..]),
        _ => column(rest).unwrap_or((rest, &[])),
    };
    if is_launch {
        // A long device name touches the handle.
        match device.get(30..).and_then(|overflow| token::rsplit_once(overflow, b"0x")) {
            Some((rest_of_name, _)) => device = &device[..30 + rest_of_name.len()],
            None => rest = column(rest).map_or(rest, |(rest, _handle)| rest),
        }
        if let Ok((_, name)) = column(rest)
            && !name.starts_with(b"{")
        {
            tail.kernel_len = arena.add_text(name).len;
        }
    } else {
        tail.bytes = decimal_column(rest).map_or(0, |(_, bytes)| bytes);
    }
    let device = arena.add_text(device);
    tail.names = Span { start: device.start - tail.kernel_len, len: tail.kernel_len + device.len };
    Ok((rest, tail))
}

pub(super) fn device_times(started: u64, ended: u64, queued: u64) -> Option<DeviceTimes> {
    let is_plausible = started != 0 && started <= ended && ended - started < MAX_QUEUE_DELAY;
    let on_host_clock = started >= queued && started - queued < MAX_QUEUE_DELAY;
    is_plausible.then_some(DeviceTimes { started, ended, on_host_clock, is_estimate: false })
}

pub(super) fn hsa(line: &[u8], store: &mut Records) -> Option<Stamp> {
    let (after_id, _) = decimal_column(line).ok()?;
    let after_id = token::skip_spaces(after_id);
    let (_, mut name) = column(after_id).ok()?;
    // A name that overflows its column touches the start time.
    if name.len() > 45 {
        name = &name[..=name.iter().rposition(|byte| !byte.is_ascii_digit())?];
    }
    let (rest, mut stamp) = host_times(hsa::api_named(name)?, &after_id[name.len()..])?;
    if let Api::HsaAmdMemoryAsyncCopy | Api::HsaAmdMemoryAsyncCopyRect = stamp.api {
        // A single extra field is an internal tag, not a time.
        let times = whole((decimal_column, decimal_column), rest);
        let times = times.and_then(|(started, ended)| device_times(started, ended, stamp.start));
        stamp.execution = listed(&mut store.executions, Executed::at(times));
    }
    Some(stamp)
}
