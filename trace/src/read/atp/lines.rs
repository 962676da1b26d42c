//! Walks the lines of one block, and can look ahead in them.

use std::io::{self, Read};
use std::ops::Range;

use super::sections::Block;
use crate::read::source::RangeReader;

/// Gives each line without the white space around it, and skips blank ones.
pub(super) struct Lines<'a> {
    pub block: &'a Block,
    /// How many lines [`Self::next`] has yet to give.
    pub remaining: u64,
    reader: RangeReader<'a>,
    buffer: Vec<u8>,
    /// The part of the buffer that is read from the file but not yet given.
    pending: Range<usize>,
    /// The number in the file of the first pending line.
    number: u32,
    /// The length of the line given last, with its line break.
    last_len: usize,
}

impl<'a> Lines<'a> {
    /// The buffer grows past `capacity` only for longer lines.
    pub fn new(block: &'a Block, capacity: usize) -> Self {
        let capacity = (block.bytes.end - block.bytes.start).clamp(1, capacity as u64);
        Self {
            block,
            remaining: block.len,
            reader: block.source.reader(block.bytes.clone()),
            buffer: vec![0; capacity as usize],
            pending: 0..0,
            number: block.lines.start,
            last_len: 0,
        }
    }

    /// The next line and its number.
    pub fn next(&mut self) -> io::Result<Option<(u32, &[u8])>> {
        while let len @ 1.. = self.line_len(0)? {
            let line = self.pending.start..self.pending.start + len;
            self.pending.start += len;
            self.number += 1;
            if !is_blank(&self.buffer[line.clone()]) {
                (self.last_len, self.remaining) = (len, self.remaining.saturating_sub(1));
                return Ok(Some((self.number - 1, self.buffer[line].trim_ascii())));
            }
        }
        Ok(None)
    }

    /// Undoes [`Self::next`], and must follow it directly.
    pub fn put_back(&mut self) {
        self.pending.start -= self.last_len;
        self.number -= 1;
        self.remaining += 1;
    }

    /// The line that [`Self::next`] will give after `skip` others.
    pub fn peek(&mut self, mut skip: usize) -> io::Result<Option<&[u8]>> {
        let mut offset = 0;
        while let len @ 1.. = self.line_len(offset)? {
            let line = self.pending.start + offset..self.pending.start + offset + len;
            offset += len;
            if !is_blank(&self.buffer[line.clone()]) {
                if skip == 0 {
                    return Ok(Some(self.buffer[line].trim_ascii()));
                }
                skip -= 1;
            }
        }
        Ok(None)
    }

    /// Makes sure that the line at `offset` in the pending text is whole, and returns its length.
    /// That is 0 at the end of the block.
    fn line_len(&mut self, offset: usize) -> io::Result<usize> {
        loop {
            let text = &self.buffer[self.pending.start + offset..self.pending.end];
            if let Some(found) = memchr::memchr(b'\n', text) {
                return Ok(found + 1);
            } else if self.read_more()? == 0 {
                return Ok(self.pending.len() - offset);
            }
        }
    }

    fn read_more(&mut self) -> io::Result<usize> {
        let kept = self.pending.len();
        self.buffer.copy_within(self.pending.clone(), 0);
        self.buffer.resize(self.buffer.len().max(2 * kept), 0);
        let count = self.reader.read(&mut self.buffer[kept..])?;
        self.pending = 0..kept + count;
        Ok(count)
    }
}

fn is_blank(line: &[u8]) -> bool {
    line.iter().all(u8::is_ascii_whitespace)
}
