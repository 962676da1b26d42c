//! Every span of a trace, in a private temporary file once they are many.
//!
//! Writing that file is most of what a timeline costs, so the usual span takes one word: it is
//! short, near the one before, and either its thread's next call or the command of the latest.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;

/// In words. Small enough to stay in the processor's cache until it is written.
const BUFFER: usize = 8 << 10;
/// Spans per entry of [`Spool::checkpoints`].
pub const STRIDE: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// Below 2^63, as are all times that the readers accept.
    pub start: u64,
    /// Never before `start`.
    pub end: u64,
    /// Of the call, in the trace.
    pub line: u32,
    pub lane: u16,
    pub label: u16,
}

type Word = [u8; 8];

/// The lowest bits of a word: whether it is a whole span, and if so whether of a command.
const IS_WHOLE: u64 = 1;
const IS_COMMAND: u64 = 2;
/// The widths of the fields above those: lane, label, step from the previous start, duration.
const WIDTHS: [u32; 4] = [11, 10, 21, 20];
/// Added to a step, so that one back in time fits too.
const BIAS: u64 = 1 << (WIDTHS[2] - 1);

/// What the writer and the reader both know from the spans so far.
struct Context {
    /// Of the latest call, and of the latest command.
    starts: [u64; 2],
    line: u32,
    lines_by_lane: Box<[u32; 1 << WIDTHS[0]]>,
}

impl Default for Context {
    fn default() -> Self {
        Self { starts: [0; 2], line: 0, lines_by_lane: Box::new([0; 1 << WIDTHS[0]]) }
    }
}

impl Context {
    #[inline]
    fn line_of(&mut self, lane: u16) -> &mut u32 {
        &mut self.lines_by_lane[usize::from(lane) % (1 << WIDTHS[0])]
    }

    #[inline]
    fn learn(&mut self, span: Span) {
        self.starts[usize::from(span.line == self.line)] = span.start;
        self.line = span.line;
        *self.line_of(span.lane) = span.line;
    }

    #[inline]
    fn pack(&mut self, span: Span) -> Option<u64> {
        let is_command = span.line == self.line;
        let step = span.start.wrapping_sub(self.starts[usize::from(is_command)]).wrapping_add(BIAS);
        let fields = [span.lane.into(), span.label.into(), step, span.end - span.start];
        let (mut word, mut excess) = (0, 0);
        for (field, width) in fields.into_iter().zip(WIDTHS) {
            (word, excess) = (word << width | field, excess | field >> width);
        }
        let fits =
            excess == 0 && (is_command || span.line == self.line_of(span.lane).wrapping_add(1));
        fits.then_some(word << 2 | IS_WHOLE | if is_command { IS_COMMAND } else { 0 })
    }

    #[inline]
    fn unpack(&mut self, word: u64) -> Span {
        let (is_command, mut shift) = (word & IS_COMMAND != 0, 64);
        let [lane, label, step, duration] = WIDTHS.map(|width| {
            shift -= width;
            word >> shift & ((1 << width) - 1)
        });
        let (lane, label) = (lane as u16, label as u16);
        let start = self.starts[usize::from(is_command)].wrapping_add(step).wrapping_sub(BIAS);
        let line = if is_command { self.line } else { self.line_of(lane).wrapping_add(1) };
        Span { start, end: start + duration, line, lane, label }
    }

    /// Any other span takes three words: its start, its duration, and its line, lane and label.
    fn decode(&mut self, words: &[Word], sink: &mut impl FnMut(Span)) {
        let mut words = words.iter().map(|word| u64::from_le_bytes(*word));
        while let Some(word) = words.next() {
            let span = if word & IS_WHOLE != 0 {
                self.unpack(word)
            } else {
                let [duration, ids] = [(); 2].map(|()| words.next().unwrap_or(0));
                let (start, line) = (word >> 1, (ids >> 32) as u32);
                Span {
                    start,
                    end: start + duration,
                    line,
                    lane: (ids >> 16) as u16,
                    label: ids as u16,
                }
            };
            self.learn(span);
            sink(span);
        }
    }
}

#[derive(Default)]
pub struct Spool {
    context: Context,
    buffer: Vec<Word>,
    file: Option<io::Result<File>>,
    /// The length of each buffer in the file.
    written: Vec<usize>,
    pub count: u64,
    pub extent: Range<u64>,
    /// How far the replay has come.
    pub clock: u64,
    /// The clock at every [`STRIDE`]th span.
    pub checkpoints: Vec<u64>,
}

impl Spool {
    #[inline(always)]
    pub fn push(&mut self, span: Span) {
        if self.count.is_multiple_of(STRIDE) {
            self.checkpoint(span.start);
        }
        self.count += 1;
        if span.start < self.extent.start {
            self.extent.start = span.start;
        }
        self.extent.end = self.extent.end.max(span.end);
        match self.context.pack(span) {
            Some(word) => self.buffer.push(word.to_le_bytes()),
            None => self.push_unpacked(span),
        }
        self.context.learn(span);
    }

    #[inline(never)]
    fn push_unpacked(&mut self, span: Span) {
        let ids = u64::from(span.line) << 32 | u64::from(span.lane) << 16 | u64::from(span.label);
        self.buffer.extend([span.start << 1, span.end - span.start, ids].map(u64::to_le_bytes));
    }

    #[cold]
    fn checkpoint(&mut self, time: u64) {
        if self.count == 0 {
            self.extent = time..time;
        }
        self.checkpoints.push(self.clock.max(self.checkpoints.last().copied().unwrap_or(0)));
        if self.buffer.len() >= BUFFER {
            let file = self.file.take().unwrap_or_else(tempfile::tempfile);
            self.file =
                Some(file.and_then(|mut file| {
                    file.write_all(self.buffer.as_flattened()).map(|()| file)
                }));
            self.written.push(self.buffer.len());
            self.buffer.clear();
        }
    }

    pub fn read(&self, mut sink: impl FnMut(Span)) -> io::Result<()> {
        let mut context = Context::default();
        if let Some(file) = &self.file {
            let unwritten = |error: &io::Error| {
                io::Error::other(format!("cannot write a temporary file: {error}"))
            };
            let mut file = file.as_ref().map_err(unwritten)?;
            let mut buffer = Vec::new();
            file.rewind()?;
            for &len in &self.written {
                buffer.resize(len, Word::default());
                file.read_exact(buffer.as_flattened_mut())?;
                context.decode(&buffer, &mut sink);
            }
        }
        context.decode(&self.buffer, &mut sink);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spool(spans: &[Span]) -> Spool {
        let mut spool = Spool::default();
        spans.iter().for_each(|span| spool.push(*span));
        for _ in 0..2 {
            let mut read = Vec::new();
            spool.read(|span| read.push(span)).unwrap();
            assert!(read == spans);
        }
        spool
    }

    #[test]
    fn spans_come_back_exactly_at_the_edge_of_every_field() {
        let times = [0, 5, BIAS - 1, BIAS, BIAS + 1, 2 * BIAS, 1 << 40, 1 << 61, 3];
        let ids = [0, 1, 1023, 1024, 2047, 2048, u16::MAX];
        let span = |n: usize| {
            let start = times[n / 11 % 9] + times[n % 5];
            let line = (n * 2 / 3 + n / 1000) as u32;
            Span {
                start,
                end: start + times[n / 2 % 9],
                line,
                lane: ids[n / 13 % 7],
                label: ids[n / 17 % 7],
            }
        };
        assert!(spool(&(0..50_000).map(span).collect::<Vec<_>>()).file.is_some());
    }

    #[test]
    fn calls_and_their_commands_take_a_word_each_though_the_device_lags() {
        let pair = |line: u32| {
            let span = |lane, start: u64| Span { start, end: start + 900, line, lane, label: 60 };
            [span(0, u64::from(line) * 1000), span(1, 1_000_000_000 + u64::from(line) * 5000)]
        };
        assert_eq!(spool(&(10..110).flat_map(pair).collect::<Vec<_>>()).buffer.len(), 2 * 3 + 198);
    }
}
