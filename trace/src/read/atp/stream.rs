//! One thread's records in file order, each joined with its lines from the other sections.

use std::io;

use super::additions::{self, DetailLine};
use super::follower::{Companion, Follower, Leader};
use super::pseudo::Timed;
use super::records::{ABSENT, Listed, Records, Row, listed};
use super::sections::{Family, ThreadBlock};
use super::site::{self, Site, Sites};
use super::stamp::{self, Executed, Stamp};
use super::{call, hsa};
use crate::api::Api;
use crate::call::Arena;
use crate::read::batch::BatchParser;
use crate::read::cursor::{Cursor, Pace};
use crate::read::entry::{Entry, Position, acts_at_start};
use crate::{Outcome, StackId};

/// Build options of more lines than this are taken for damage.
const MAX_RECORD_LINES: u32 = 1000;
const MAX_RECORD_BYTES: usize = 1 << 20;

pub(super) enum Stream {
    Calls(Box<CallStream>),
    Pseudo(Box<PseudoStream>),
}

impl Stream {
    /// Fills `run` with the next records and `times` with the times to merge them by. Both must be
    /// empty, and stay so at the end.
    pub fn read(
        &mut self,
        run: &mut Records,
        times: &mut Vec<u64>,
        outcome: &mut Outcome,
        sites: &mut Sites,
    ) -> io::Result<()> {
        match self {
            Self::Calls(stream) => stream.read(run, times, outcome, sites),
            Self::Pseudo(stream) => stream.read(run, times, outcome),
        }
    }

    /// Parses the first calls and their timestamps, which the merge needs of every stream at once.
    pub fn prepare(&mut self) -> io::Result<()> {
        let Self::Calls(stream) = self else { return Ok(()) };
        stream.calls.peek()?;
        stream.stamps.as_mut().map_or(Ok(()), Follower::prepare)
    }

    /// The thread and its number of call records, if it has any.
    pub fn records(&self) -> Option<(u64, u64)> {
        match self {
            Self::Calls(stream) if stream.records > 0 => Some((stream.thread, stream.records)),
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
    calls: Cursor<Listed, Records>,
    stamps: Option<Follower<Stamp>>,
    sites: Option<Box<Follower<Site>>>,
    details: Option<Box<Follower<DetailLine>>>,
    thread: u64,
    /// Of the latest call.
    index: u32,
    end: u64,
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
        let (call_parser, stamp_parser): (BatchParser<_, _>, BatchParser<_, _>) = match family {
            Family::OpenCl => (call::lines, stamp::opencl_lines),
            Family::Hsa => (
                |batch, text| {
                    batch.fill_distinct(text, |line, records: &mut Records| {
                        hsa::line(line, &mut records.arena).map(|entry| records.add_entry(entry))
                    })
                },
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
            thread: calls.thread,
            index: u32::MAX,
            end: 0,
            records: 0,
            lines_agree: calls.declared == Some(calls.block.lines),
            declared: calls.declared,
            first_line: calls.block.first_line,
            untimed: None,
            is_only_thread,
        }
    }

    fn read(
        &mut self,
        run: &mut Records,
        times: &mut Vec<u64>,
        outcome: &mut Outcome,
        sites: &mut Sites,
    ) -> io::Result<()> {
        if !self.calls.claim_store(run)? {
            return self.finish(outcome);
        }
        while self.calls.has_claimed_line() {
            self.join(run, times, outcome, sites)?;
        }
        Ok(())
    }

    /// Adds the next call, after a gap if calls before it may be lost.
    #[inline]
    fn join(
        &mut self,
        run: &mut Records,
        times: &mut Vec<u64>,
        outcome: &mut Outcome,
        sites: &mut Sites,
    ) -> io::Result<()> {
        let line = self.calls.take();
        self.index = self.index.wrapping_add(1);
        let Listed { api, index: entry } = match self.calls.taken() {
            Ok(listed) => *listed,
            Err(_) => {
                self.recover(line, &mut run.arena, outcome).map(|entry| run.add_entry(entry))?
            }
        };
        let (calls, before) = (&self.calls, self.end);
        self.records += u64::from(api != Api::Gap);
        let lost_calls = follow(self.stamps.as_mut(), api, calls, outcome)?;
        follow(self.sites.as_deref_mut(), api, calls, outcome)?;
        follow(self.details.as_deref_mut(), api, calls, outcome)?;

        let (mut stack, mut execution, mut details) = (StackId::NONE, ABSENT, ABSENT);
        if let Some(follower) = &self.details {
            if let Some((line, _)) = follower.paired() {
                (stack, details) = (line.stack, listed(&mut run.details, line.clone()));
            }
        } else if let Some((site, arena)) = self.sites.as_deref().and_then(Follower::paired) {
            stack = sites.intern(site.text.of(&arena.text), outcome);
        }
        let (start, end, is_misplaced) = match self.stamps.as_ref().and_then(Follower::paired) {
            Some((stamp, store)) => {
                if let Some(executed) = store.executions.get(stamp.execution as usize) {
                    execution = run.add_execution(executed, &store.arena);
                }
                (stamp.start, stamp.end, false)
            }
            None => (before, before, self.go_without_time(api, line, outcome)),
        };
        self.end = end;
        let at = Position { thread: self.thread, index: self.index, line, start, end };
        let time = if acts_at_start(api) { start } else { end };
        if lost_calls {
            // Within a run of equal names, the loss shows only after the run.
            outcome.damage(0);
        }
        if lost_calls || is_misplaced {
            let gap = run.add_entry(Entry::gap());
            run.rows.push(Row::new(at, gap.index));
            times.push(if lost_calls { before } else { time });
        }
        run.rows.push(Row { at, stack, entry, execution, details });
        times.push(time);
        Ok(())
    }

    /// Says whether the call may now be out of order with those of other threads.
    #[cold]
    fn go_without_time(&mut self, api: Api, line: u32, outcome: &mut Outcome) -> bool {
        // The legacy writer drops this call's timestamp line.
        if matches!(api, Api::EnqueueSVMMigrateMem | Api::Gap) {
            return false;
        }
        self.untimed.get_or_insert((line, 0)).1 += 1;
        if !self.is_only_thread {
            outcome.damage(self.end);
        }
        !self.is_only_thread
    }

    /// Joins a record that line breaks in a string spread over several lines, or reports damage.
    #[cold]
    fn recover(
        &mut self,
        line: u32,
        arena: &mut Arena,
        outcome: &mut Outcome,
    ) -> io::Result<Entry> {
        let mut text = self.calls.taken().err().unwrap_or_default().to_vec();
        for _ in 0..if call::may_continue(&text) { MAX_RECORD_LINES } else { 0 } {
            if text.len() > MAX_RECORD_BYTES
                || self.calls.peek()?.is_none_or(|line| line.parsed.is_ok())
            {
                break;
            }
            self.calls.take();
            text.push(b'\n');
            text.extend(self.calls.taken().err().unwrap_or_default());
            // A failed attempt must leave nothing in the arena, which would grow with each.
            if call::line(&text, &mut Arena::default()).is_some() {
                return Ok(call::line(&text, arena).unwrap_or(Entry::gap()));
            }
        }
        outcome.problem(line, "this call is damaged, and was left out");
        outcome.damage(self.end);
        Ok(Entry::gap())
    }

    #[cold]
    fn finish(&mut self, outcome: &mut Outcome) -> io::Result<()> {
        let thread = self.thread;
        let read = u64::from(self.index.wrapping_add(1));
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
}

/// Moves `follower` to the line of the current call, and says whether calls before it are lost.
#[inline]
fn follow<T: Companion>(
    follower: Option<&mut Follower<T>>,
    api: Api,
    calls: &Cursor<Listed, Records>,
    outcome: &mut Outcome,
) -> io::Result<bool> {
    let Some(follower) = follower else { return Ok(false) };
    let api = call::pairing_key(api);
    if follower.follow_quickly(api)? {
        return Ok(false);
    }
    let leader = Leader {
        api: (api != Api::Gap).then_some(api),
        next_api: calls.at_hand(0).map(|entry| call::pairing_key(entry.api)),
        lines_after: calls.remaining,
    };
    follower.resynchronize(leader, outcome)
}

pub(super) struct PseudoStream {
    lines: Cursor<Timed>,
    at: Position,
}

impl PseudoStream {
    pub fn new(thread: &ThreadBlock, parser: BatchParser<Timed>, pace: Pace) -> Self {
        Self {
            lines: Cursor::new(&thread.block, parser, pace),
            at: Position { thread: thread.thread, index: u32::MAX, ..Position::default() },
        }
    }

    fn read(
        &mut self,
        run: &mut Records,
        times: &mut Vec<u64>,
        outcome: &mut Outcome,
    ) -> io::Result<()> {
        while times.is_empty() && self.lines.claim_store(&mut run.arena)? {
            while self.lines.has_claimed_line() {
                self.at.line = self.lines.take();
                match self.lines.taken() {
                    Ok(&Timed { entry: Some(entry), time, device_times }) => {
                        let index = self.at.index.wrapping_add(1);
                        self.at = Position { index, start: time, end: time, ..self.at };
                        let row = Row::new(self.at, run.add_entry(entry).index);
                        let execution = listed(&mut run.executions, Executed::at(device_times));
                        run.rows.push(Row { execution, ..row });
                        times.push(time);
                    }
                    Ok(_) => {}
                    Err(_) => {
                        outcome.problem(self.at.line, "this line is damaged, and was left out");
                        outcome.damage(self.at.end);
                    }
                }
            }
        }
        Ok(())
    }
}
