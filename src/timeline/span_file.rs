//! Stores spans in a private temporary file once they are many, so that memory stays bounded.

use std::fs::File;
use std::io::{self, Read, Seek, Write};

use trace_lint_trace::StackId;

use super::Span;

/// The spans that are written, and read, at once.
const BLOCK_SPANS: usize = 2048;

/// A span as it is stored: its start, its end, its line and stack, and its lane and label.
type Record = [[u8; 8]; 4];

#[inline]
fn encode(span: Span) -> Record {
    let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
    [span.start, span.end, pair(span.line, span.stack.0), pair(span.lane, span.label)]
        .map(u64::to_le_bytes)
}

#[inline]
fn decode(record: &Record) -> Span {
    let [start, end, place, ids] = record.map(u64::from_le_bytes);
    let halves = |pair: u64| ((pair >> 32) as u32, pair as u32);
    let ((line, stack), (lane, label)) = (halves(place), halves(ids));
    Span { start, end, line, stack: StackId(stack), lane, label }
}

#[derive(Default)]
pub struct SpanFile {
    /// A failure to write is kept until the spans are read.
    file: Option<io::Result<File>>,
    blocks_in_file: usize,
    /// The records after those in the file.
    block: Vec<Record>,
}

impl SpanFile {
    #[inline]
    pub fn push(&mut self, span: Span) {
        self.block.push(encode(span));
        if self.block.len() == BLOCK_SPANS {
            self.write_block();
        }
    }

    fn write_block(&mut self) {
        let bytes = self.block.as_flattened().as_flattened();
        let file = self.file.take().unwrap_or_else(tempfile::tempfile);
        self.file = Some(file.and_then(|mut file| file.write_all(bytes).map(|()| file)));
        self.blocks_in_file += 1;
        self.block.clear();
    }

    pub fn read(&self, mut sink: impl FnMut(Span) -> io::Result<()>) -> io::Result<()> {
        if let Some(file) = &self.file {
            let mut file = file.as_ref().map_err(|error| {
                io::Error::other(format!("cannot write a temporary file: {error}"))
            })?;
            file.rewind()?;
            let mut block = vec![Record::default(); BLOCK_SPANS];
            for _ in 0..self.blocks_in_file {
                file.read_exact(block.as_flattened_mut().as_flattened_mut())?;
                block.iter().map(decode).try_for_each(&mut sink)?;
            }
        }
        self.block.iter().map(decode).try_for_each(sink)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spans_come_back_exactly_and_can_be_read_twice() {
        let times = [0, 5, 1 << 20, 1 << 61, 3];
        let span = |n: u32| {
            let start = times[n as usize % 5];
            let end = start + times[n as usize / 7 % 5];
            Span { start, end, line: u32::MAX - n, stack: StackId(n / 3), lane: n % 9, label: n }
        };
        let spans: Vec<Span> = (0..50_000).map(span).collect();
        let mut file = SpanFile::default();
        spans.iter().for_each(|span| file.push(*span));
        assert!(file.blocks_in_file > 1 && !file.block.is_empty());
        for _ in 0..2 {
            let mut read = Vec::new();
            let keep = |span| {
                read.push(span);
                Ok(())
            };
            file.read(keep).unwrap();
            assert!(read == spans);
        }
    }
}
