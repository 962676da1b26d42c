//! One thread's calls in file order, each joined with its lines from the other sections.

use std::rc::Rc;
use std::{io, mem};

use super::additions::DetailLine;
use super::companion::{CurrentCall, pair};
use super::lines::Lines;
use super::merge::{Shared, Stream};
use super::sections::Family;
use super::site::Site;
use super::timestamp::Timestamp;
use super::{call, hsa};
use crate::Outcome;
use crate::api::Api;
use crate::read::record::{Invocation, Position, Record, acts_at_start};

/// How far line breaks in a string may spread one call.
const MAX_CALL_LINES: usize = 1000;
const MAX_CALL_BYTES: usize = 1 << 20;

/// One thread's blocks in the sections that the file has.
pub(super) struct ThreadLines<'a> {
    pub calls: Lines<'a>,
    pub timestamps: Option<Lines<'a>>,
    pub sites: Option<Lines<'a>>,
    pub details: Option<Lines<'a>>,
}

pub(super) struct ThreadCalls<'a> {
    family: Family,
    lines: ThreadLines<'a>,
    is_only_thread: bool,
    /// How many calls have been read, and how many of them were not damaged.
    count: u32,
    whole_count: u64,
    /// When the latest call ended.
    last_end: u64,
    /// The line of the first call without a timestamp, and how many there are.
    untimed: Option<(u32, u64)>,
    /// The call that comes next, because a gap had to go before it.
    after_gap: Option<(u64, Record)>,
}

impl Stream for ThreadCalls<'_> {
    fn next(&mut self, record: &mut Record, shared: &mut Shared) -> io::Result<Option<u64>> {
        if let Some((time, call)) = self.after_gap.take() {
            *record = call;
            return Ok(Some(time));
        }
        let Some((line, text)) = self.lines.calls.next()? else {
            return self.finish(shared).map(|()| None);
        };
        let parsed = match self.family {
            Family::OpenCl => shared.cache.parse(text),
            Family::Hsa => hsa::line(text).map(Rc::new),
        };
        let invocation = match parsed {
            Some(invocation) => invocation,
            None => {
                let text = text.to_vec();
                Rc::new(self.join_lines(line, text, shared.outcome)?)
            }
        };
        if invocation.repeats == u32::MAX {
            shared.outcome.problem(line, "over 4 billion polls in a row are counted as 4 billion");
        }
        let (api, before) = (invocation.api, self.last_end);
        let thread = self.lines.calls.block.thread;
        let at = Position { thread, index: self.count, line, start: before, end: before };
        *record = Record::new(invocation, at);
        let needs_gap = self.add_companions(record, shared)?;
        self.count += 1;
        self.whole_count += u64::from(api != Api::Gap);
        self.last_end = record.at.end;

        let time = if acts_at_start(api) { record.at.start } else { record.at.end };
        if needs_gap {
            let gap = Record::new(Invocation::gap(), record.at);
            self.after_gap = Some((time, mem::replace(record, gap)));
            return Ok(Some(before));
        }
        Ok(Some(time))
    }
}

impl<'a> ThreadCalls<'a> {
    pub fn new(family: Family, lines: ThreadLines<'a>, is_only_thread: bool) -> Self {
        Self {
            family,
            lines,
            is_only_thread,
            count: 0,
            whole_count: 0,
            last_end: 0,
            untimed: None,
            after_gap: None,
        }
    }

    /// Adds the call's times, site and details. Says whether a gap must go before it, because
    /// calls are lost or its order among other threads is unknown.
    fn add_companions(&mut self, record: &mut Record, shared: &mut Shared) -> io::Result<bool> {
        let (api, outcome) = (record.invocation.named_api(), &mut *shared.outcome);
        let call =
            &mut CurrentCall { family: self.family, api, later_calls: &mut self.lines.calls };
        let (timestamp, mut needs_gap) = match &mut self.lines.timestamps {
            Some(lines) => pair::<Timestamp>(call, lines, outcome)?,
            None => (None, false),
        };
        if needs_gap {
            // Among calls of one name, a loss shows only after the last, so it may lie far back.
            outcome.damage(0);
        }
        match timestamp {
            Some(Timestamp { start, end, execution, .. }) => {
                (record.at.start, record.at.end, record.execution) = (start, end, execution);
            }
            // The legacy writer drops this migration's timestamp line. A gap is reported already.
            None if matches!(api, Api::EnqueueSVMMigrateMem | Api::Gap) => {}
            None => {
                self.untimed.get_or_insert((record.at.line, 0)).1 += 1;
                if !self.is_only_thread {
                    outcome.damage(self.last_end);
                    needs_gap = true;
                }
            }
        }
        if let Some(lines) = &mut self.lines.sites
            && let (Some(site), _) = pair::<Site>(call, lines, outcome)?
            && self.lines.details.is_none()
        {
            record.stack = shared.sites.intern(&site.text, outcome);
        }
        if let Some(lines) = &mut self.lines.details
            && let (Some(detail), _) = pair::<DetailLine>(call, lines, outcome)?
        {
            (record.stack, record.returned) = (detail.stack, !detail.running);
            if let Some(times) = record.execution.as_mut().and_then(|e| e.times.as_mut()) {
                times.is_estimate = detail.details.has_estimated_times;
            }
            record.details = Some(Box::new(detail.details));
        }
        Ok(needs_gap)
    }

    /// Takes a line that does not parse alone. It is either the first of a call whose string holds
    /// line breaks, or damaged.
    fn join_lines(
        &mut self,
        number: u32,
        mut text: Vec<u8>,
        outcome: &mut Outcome,
    ) -> io::Result<Invocation> {
        let mut problem = "this call is damaged, and was left out";
        let mut joined = 0;
        while call::may_continue(&text)
            && let Some(more) = self.lines.calls.peek(0)?
            && self.family.parse_call(more).is_none()
        {
            if joined == MAX_CALL_LINES || text.len() > MAX_CALL_BYTES {
                problem = "this call has over 1,000 lines or 1 MiB, and was left out";
                break;
            }
            text.push(b'\n');
            text.extend(more);
            joined += 1;
            self.lines.calls.next()?;
            if let Some(invocation) = call::line(&text) {
                return Ok(invocation);
            }
        }
        outcome.problem(number, problem);
        outcome.damage(self.last_end);
        Ok(Invocation::gap())
    }

    /// Counts the thread's calls, and reports what only the end of its block can show.
    fn finish(&mut self, shared: &mut Shared) -> io::Result<()> {
        let (block, count) = (self.lines.calls.block, u64::from(self.count));
        let (thread, outcome) = (block.thread, &mut *shared.outcome);
        outcome.records += self.whole_count;
        shared.threads.extend((self.whole_count > 0).then_some(thread));

        // The legacy profiler counts lines in one of its modes, and calls in the other.
        if block.declared_len != Some(block.len) && block.declared_len != Some(count) {
            let message = match block.declared_len {
                Some(len) => format!("thread {thread} should have {len} calls, but has {count}"),
                None => "the thread id and count of these calls are missing".to_owned(),
            };
            outcome.problem(block.lines.start - 1, message);
            outcome.damage(0);
        } else if let Some(timestamps) = &mut self.lines.timestamps
            && let Some((line, _)) = timestamps.next()?
        {
            outcome.problem(line, format!("thread {thread} has more timestamps than calls"));
            outcome.damage(0);
        }
        if let Some((line, count)) = self.untimed {
            let message = match count {
                1 => "this call has no timestamp".to_owned(),
                _ => format!("this call and {} later ones have no timestamp", count - 1),
            };
            outcome.problem(line, message);
            // A file that is cut between two threads has whole blocks, and no timestamps at all.
            if self.lines.timestamps.is_none() {
                outcome.damage(0);
            }
        }
        Ok(())
    }
}
