//! One thread's records in file order, each joined with its lines from the other sections.

use std::io;

use super::additions::{self, DetailLine};
use super::follower::{Companion, Follower, Leader};
use super::pseudo::Timed;
use super::sections::{Family, ThreadBlock};
use super::site::{self, Site, Sites};
use super::stamp::{self, Stamp};
use super::{call, hsa};
use crate::api::Api;
use crate::call::Arena;
use crate::read::batch::BatchParser;
use crate::read::cursor::{Cursor, Pace};
use crate::read::entry::{Entry, Position, acts_at_start};
use crate::{Call, Execution, Outcome, StackId};

/// Build options of more lines than this are taken for damage.
const MAX_RECORD_LINES: u32 = 1000;
const MAX_RECORD_BYTES: usize = 1 << 20;

pub(super) enum Stream {
    Calls(Box<CallStream>),
    Pseudo(Box<PseudoStream>),
}

impl Stream {
    /// Moves to the next record and returns the time to merge it by.
    #[inline]
    pub fn advance(&mut self, outcome: &mut Outcome, sites: &mut Sites) -> io::Result<Option<u64>> {
        match self {
            Self::Calls(stream) => stream.advance(outcome, sites),
            Self::Pseudo(stream) => stream.advance(outcome),
        }
    }

    #[inline]
    pub fn current(&self) -> Call<'_> {
        match self {
            Self::Calls(stream) => stream.current(),
            Self::Pseudo(stream) => stream.current(),
        }
    }

    /// The thread and its number of call records, if it has any.
    pub fn records(&self) -> Option<(u64, u64)> {
        match self {
            Self::Calls(stream) if stream.records > 0 => Some((stream.at.thread, stream.records)),
            _ => None,
        }
    }
}

pub(super) struct Companions<'a> {
    pub stamps: Option<&'a ThreadBlock>,
    pub sites: Option<&'a ThreadBlock>,
    pub details: Option<&'a ThreadBlock>,
}

pub(super) struct CallStream {
    calls: Cursor<Entry>,
    stamps: Option<Follower<Stamp>>,
    /// Boxed, so that the streams of many threads stay in the cache where these are absent.
    sites: Option<Box<Follower<Site>>>,
    details: Option<Box<Follower<DetailLine>>>,
    entry: Entry,
    /// Holds the current record if it had several lines.
    joined: Option<Box<Arena>>,
    /// A gap is being shown before `entry`.
    in_gap: bool,
    at: Position,
    stack: StackId,
    records: u64,
    /// Whether the declared count is that of the lines, as in interval mode.
    lines_agree: bool,
    declared: Option<u64>,
    first_line: u32,
    /// The line of the first call without a timestamp, and how many there are.
    untimed: Option<(u32, u64)>,
    is_only_thread: bool,
}

impl CallStream {
    pub fn new(
        family: Family,
        calls: &ThreadBlock,
        others: &Companions,
        is_only_thread: bool,
        pace: Pace,
    ) -> Self {
        let (call_parser, stamp_parser): (BatchParser<_>, BatchParser<_>) = match family {
            Family::OpenCl => (call::lines, stamp::opencl_lines),
            Family::Hsa => (
                |batch, text| batch.fill_distinct(text, hsa::line),
                |batch, text| batch.fill(text, stamp::hsa),
            ),
        };
        Self {
            calls: Cursor::new(&calls.block, call_parser, pace),
            stamps: others.stamps.map(|block| Follower::new(block, stamp_parser, pace)),
            sites: others.sites.map(|block| {
                Box::new(Follower::new(
                    block,
                    |batch, text| batch.fill_distinct(text, site::line),
                    pace,
                ))
            }),
            details: others.details.map(|block| {
                Box::new(Follower::new(
                    block,
                    |batch, text| batch.fill(text, additions::detail_line),
                    pace,
                ))
            }),
            entry: Entry::gap(),
            joined: None,
            in_gap: false,
            at: Position { thread: calls.thread, index: u32::MAX, ..Position::default() },
            stack: StackId::NONE,
            records: 0,
            lines_agree: calls.declared == Some(calls.block.lines),
            declared: calls.declared,
            first_line: calls.block.first_line,
            untimed: None,
            is_only_thread,
        }
    }

    #[inline]
    fn advance(&mut self, outcome: &mut Outcome, sites: &mut Sites) -> io::Result<Option<u64>> {
        if std::mem::take(&mut self.in_gap) {
            return Ok(Some(self.merge_time()));
        }
        if self.calls.peek()?.is_none() {
            self.finish(outcome)?;
            return Ok(None);
        }
        self.at.line = self.calls.take();
        self.at.index = self.at.index.wrapping_add(1);
        self.joined = None;
        self.entry = match self.calls.taken() {
            Ok(entry) => *entry,
            Err(_) => self.recover(outcome)?,
        };
        let (api, calls, before) = (self.entry.api, &self.calls, self.at.end);
        self.records += u64::from(api != Api::Gap);
        let lost_calls = follow(self.stamps.as_mut(), api, calls, outcome)?;
        follow(self.sites.as_deref_mut(), api, calls, outcome)?;
        follow(self.details.as_deref_mut(), api, calls, outcome)?;

        self.stack = match self.sites.as_deref().and_then(Follower::paired) {
            Some((site, arena)) if self.details.is_none() => {
                sites.intern(site.text.of(&arena.text), outcome)
            }
            _ => StackId::NONE,
        };
        match self.stamps.as_ref().and_then(Follower::paired) {
            Some((stamp, _)) => (self.at.start, self.at.end) = (stamp.start, stamp.end),
            None => self.go_without_time(outcome),
        }
        if lost_calls {
            // Within a run of equal names, the loss shows only after the run.
            outcome.damage(0);
            self.in_gap = true;
            return Ok(Some(before));
        }
        Ok(Some(self.merge_time()))
    }

    #[inline]
    fn merge_time(&self) -> u64 {
        if acts_at_start(self.entry.api) { self.at.start } else { self.at.end }
    }

    #[cold]
    fn go_without_time(&mut self, outcome: &mut Outcome) {
        self.at.start = self.at.end;
        // The legacy writer drops this call's timestamp line.
        if !matches!(self.entry.api, Api::EnqueueSVMMigrateMem | Api::Gap) {
            self.untimed.get_or_insert((self.at.line, 0)).1 += 1;
            if !self.is_only_thread {
                outcome.damage(self.at.end);
                self.in_gap = true;
            }
        }
    }

    /// Joins a record that line breaks in a string spread over several lines, or reports damage.
    #[cold]
    fn recover(&mut self, outcome: &mut Outcome) -> io::Result<Entry> {
        let text_of = |calls: &Cursor<Entry>| match calls.taken() {
            Err(span) => span.of(&calls.arena().text).to_vec(),
            Ok(_) => Vec::new(),
        };
        let mut text = text_of(&self.calls);
        for _ in 0..if call::may_continue(&text) { MAX_RECORD_LINES } else { 0 } {
            if text.len() > MAX_RECORD_BYTES
                || self.calls.peek()?.is_none_or(|line| line.parsed.is_ok())
            {
                break;
            }
            self.calls.take();
            text.push(b'\n');
            text.extend(text_of(&self.calls));
            let mut arena = Arena::default();
            if let Some(entry) = call::line(&text, &mut arena) {
                self.joined = Some(Box::new(arena));
                return Ok(entry);
            }
        }
        outcome.problem(self.at.line, "this call is damaged, and was left out");
        outcome.damage(self.at.end);
        Ok(Entry::gap())
    }

    #[cold]
    fn finish(&mut self, outcome: &mut Outcome) -> io::Result<()> {
        let thread = self.at.thread;
        let read = u64::from(self.at.index.wrapping_add(1));
        if !self.lines_agree && self.declared != Some(read) {
            outcome.problem(
                self.first_line - 1,
                match self.declared {
                    Some(declared) => {
                        format!("thread {thread} should have {declared} calls, but has {read}")
                    }
                    None => "the thread id and count of these calls are missing".to_owned(),
                },
            );
            outcome.damage(0);
        } else if let Some(line) =
            self.stamps.as_mut().map(Follower::leftover).transpose()?.flatten()
        {
            outcome.problem(line, format!("thread {thread} has more timestamps than calls"));
            outcome.damage(0);
        }
        if let Some((line, count)) = self.untimed {
            outcome.problem(
                line,
                match count {
                    1 => "this call has no timestamp".to_owned(),
                    _ => format!("this call and {} later ones have no timestamp", count - 1),
                },
            );
            // A file cut between two threads has whole blocks, and no timestamps at all.
            if self.stamps.is_none() {
                outcome.damage(0);
            }
        }
        Ok(())
    }

    #[inline]
    fn current(&self) -> Call<'_> {
        let arena = self.joined.as_deref().unwrap_or(self.calls.arena());
        if self.in_gap {
            return Entry::gap().call(arena, self.at);
        }
        let mut call = self.entry.call(arena, self.at);
        call.place.stack = self.stack;
        if let Some((stamp, arena)) = self.stamps.as_ref().and_then(Follower::paired) {
            call.execution = stamp.execution(arena);
        }
        if let Some((line, _)) = self.details.as_deref().and_then(Follower::paired) {
            call.place.stack = line.stack;
            call.returned = !line.running;
            call.details = Some(&line.details);
        }
        call
    }
}

/// Moves `follower` to the line of the current call, and says whether calls before it are lost.
#[inline]
fn follow<T: Companion>(
    follower: Option<&mut Follower<T>>,
    api: Api,
    calls: &Cursor<Entry>,
    outcome: &mut Outcome,
) -> io::Result<bool> {
    let Some(follower) = follower else { return Ok(false) };
    if follower.follow_quickly(api)? {
        return Ok(false);
    }
    let leader = Leader {
        api: (api != Api::Gap).then_some(api),
        next_api: calls.at_hand(0).map(|entry| entry.api),
        lines_after: calls.remaining,
    };
    follower.resynchronize(leader, outcome)
}

pub(super) struct PseudoStream {
    lines: Cursor<Timed>,
    entry: Entry,
    at: Position,
    execution: Execution<'static>,
}

impl PseudoStream {
    pub fn new(thread: &ThreadBlock, parser: BatchParser<Timed>, pace: Pace) -> Self {
        Self {
            lines: Cursor::new(&thread.block, parser, pace),
            entry: Entry::gap(),
            at: Position { thread: thread.thread, index: u32::MAX, ..Position::default() },
            execution: Execution::default(),
        }
    }

    fn advance(&mut self, outcome: &mut Outcome) -> io::Result<Option<u64>> {
        while self.lines.peek()?.is_some() {
            self.at.line = self.lines.take();
            match *self.lines.taken() {
                Ok(Timed { entry: Some(entry), time, device_times }) => {
                    self.entry = entry;
                    self.execution.times = device_times;
                    self.at = Position {
                        index: self.at.index.wrapping_add(1),
                        start: time,
                        end: time,
                        ..self.at
                    };
                    return Ok(Some(time));
                }
                Ok(_) => {}
                Err(_) => {
                    outcome.problem(self.at.line, "this line is damaged, and was left out");
                    outcome.damage(self.at.end);
                }
            }
        }
        Ok(None)
    }

    fn current(&self) -> Call<'_> {
        Call { execution: Some(self.execution), ..self.entry.call(self.lines.arena(), self.at) }
    }
}
