//! Every span of a trace, at 16 bytes each, in a private temporary file once they are many.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::ops::Range;

const RECORD: usize = 16;
/// Small enough to stay in the processor's cache until it is written.
const BUFFER: usize = 256 << 10;
/// In place of a lane: the record holds the high halves of the next one's times.
const HIGH_HALVES: u16 = u16::MAX;
/// Spans per entry of [`Spool::checkpoints`].
pub const STRIDE: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: u64,
    /// Never before `start`.
    pub end: u64,
    /// Of the call, in the trace.
    pub line: u32,
    pub lane: u16,
    pub label: u16,
}

#[derive(Default)]
pub struct Spool {
    buffer: Vec<u8>,
    file: Option<io::Result<File>>,
    previous: u64,
    pub count: u64,
    pub extent: Range<u64>,
    /// How far the replay has come.
    pub clock: u64,
    /// The clock at every [`STRIDE`]th span.
    pub checkpoints: Vec<u64>,
}

impl Spool {
    #[inline]
    pub fn push(&mut self, span: Span) {
        if self.count.is_multiple_of(STRIDE) {
            self.checkpoint(span.start);
        }
        self.count += 1;
        self.extent = self.extent.start.min(span.start)..self.extent.end.max(span.end);
        // Biased, so that a small step back fits the low half too.
        let step = span.start.wrapping_sub(self.previous).wrapping_add(1 << 31);
        let duration = span.end - span.start;
        self.previous = span.start;
        if (step | duration) >> 32 != 0 {
            self.record(step >> 32, duration >> 32, Span { lane: HIGH_HALVES, ..span });
        }
        self.record(step, duration, span);
    }

    #[inline]
    fn record(&mut self, step: u64, duration: u64, span: Span) {
        let record = u128::from(step as u32)
            | u128::from(duration as u32) << 32
            | u128::from(span.line) << 64
            | u128::from(span.lane) << 96
            | u128::from(span.label) << 112;
        self.buffer.extend_from_slice(&record.to_le_bytes());
    }

    #[cold]
    fn checkpoint(&mut self, time: u64) {
        if self.count == 0 {
            self.extent = time..time;
        }
        self.checkpoints.push(self.clock.max(self.checkpoints.last().copied().unwrap_or(0)));
        if self.buffer.len() >= BUFFER {
            let file = self.file.take().unwrap_or_else(tempfile::tempfile);
            self.file = Some(file.and_then(|mut file| file.write_all(&self.buffer).map(|()| file)));
            self.buffer.clear();
        }
    }

    pub fn read(&self, mut sink: impl FnMut(Span)) -> io::Result<()> {
        let (mut start, mut high) = (0u64, (0, 0));
        let mut decode = |records: &[u8]| {
            for record in records.as_chunks::<RECORD>().0 {
                let record = u128::from_le_bytes(*record);
                let (step, duration) = (u64::from(record as u32), u64::from((record >> 32) as u32));
                let (line, lane, label) =
                    ((record >> 64) as u32, (record >> 96) as u16, (record >> 112) as u16);
                if lane == HIGH_HALVES {
                    high = (step << 32, duration << 32);
                    continue;
                }
                start = start.wrapping_add(step | high.0).wrapping_sub(1 << 31);
                sink(Span { start, end: start + (duration | high.1), line, lane, label });
                high = (0, 0);
            }
        };
        if let Some(file) = &self.file {
            let unwritten = |error: &io::Error| {
                io::Error::other(format!("cannot write a temporary file: {error}"))
            };
            let mut file = file.as_ref().map_err(unwritten)?;
            let mut left = file.stream_position()? as usize;
            let mut piece = vec![0; BUFFER];
            file.rewind()?;
            while left > 0 {
                let piece = &mut piece[..left.min(BUFFER)];
                file.read_exact(piece)?;
                decode(piece);
                left -= piece.len();
            }
        }
        decode(&self.buffer);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_come_back_exactly_and_more_than_once() {
        let starts = [5, 1 << 40, 3, u64::MAX >> 1, (1 << 31) + 3, 4];
        let span = |n: usize| {
            let start = starts[n / 7 % starts.len()] + n as u64;
            Span { start, end: start + starts[n % 5], line: n as u32, lane: 2, label: n as u16 }
        };
        let spans: Vec<_> = (0..50_000).map(span).collect();
        let mut spool = Spool::default();
        spans.iter().for_each(|span| spool.push(*span));
        assert!(spool.file.is_some());
        for _ in 0..2 {
            let mut read = Vec::new();
            spool.read(|span| read.push(span)).unwrap();
            assert!(read == spans);
        }
    }
}
