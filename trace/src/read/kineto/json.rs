//! Reads a large JSON file one value at a time, and can go on after a damaged one.

use std::io::{self, BufRead, Read};

use memchr::memmem;
use serde::Deserialize;

const PIECE: u64 = 256 << 10;
/// A longer value counts as damaged.
const MAX_VALUE: usize = 8 << 20;

pub(super) struct Json<R> {
    file: R,
    /// The part of the file that is in memory, and the position in it.
    text: String,
    at: usize,
    /// The number of the line that has the byte at `counted`.
    line: u32,
    counted: usize,
}

/// Why a value could not be read.
pub(super) enum Fault {
    FileEnds,
    Damaged,
}

/// The value at the start of `text`, and its length.
pub(super) fn first_value<'a, T: Deserialize<'a>>(text: &'a str) -> Result<(T, usize), Fault> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    match values.next() {
        Some(Ok(value)) => Ok((value, values.byte_offset())),
        Some(Err(error)) if !error.is_eof() => Err(Fault::Damaged),
        _ => Err(Fault::FileEnds),
    }
}

impl<R: BufRead> Json<R> {
    pub fn new(file: R) -> Self {
        Self { file, text: String::new(), at: 0, line: 1, counted: 0 }
    }

    pub fn line(&mut self) -> u32 {
        let passed = &self.text.as_bytes()[self.counted..self.at];
        self.line = self.line.saturating_add(memchr::memchr_iter(b'\n', passed).count() as u32);
        self.counted = self.at;
        self.line
    }

    fn rest(&self) -> &str {
        &self.text[self.at..]
    }

    /// Drops what has been read, and adds more. False at the end of the file.
    fn read_more(&mut self) -> io::Result<bool> {
        let mut bytes = Vec::with_capacity(2 * PIECE as usize);
        self.file.by_ref().take(PIECE).read_to_end(&mut bytes)?;
        // The piece must not end inside a character, a number or a key.
        self.file.by_ref().take(PIECE).read_until(b',', &mut bytes)?;
        self.line();
        self.text.drain(..self.at);
        (self.at, self.counted) = (0, 0);
        match str::from_utf8(&bytes) {
            Ok(text) => self.text += text,
            Err(_) => self.text += &String::from_utf8_lossy(&bytes),
        }
        Ok(!bytes.is_empty())
    }

    /// Skips white space and any of `separators`, and gives the byte after them.
    pub fn peek_after(&mut self, separators: &[u8]) -> io::Result<Option<u8>> {
        loop {
            let is_skipped = |byte: &u8| byte.is_ascii_whitespace() || separators.contains(byte);
            self.at += self.rest().bytes().take_while(is_skipped).count();
            let next = self.rest().bytes().next();
            if next.is_some() || !self.read_more()? {
                return Ok(next);
            }
        }
    }

    /// Moves behind whichever of `keys` comes first, and gives it.
    pub fn find<'k>(&mut self, keys: &[&'k str]) -> io::Result<Option<&'k str>> {
        loop {
            let position = |key: &str| memmem::find(self.rest().as_bytes(), key.as_bytes());
            let found = keys.iter().filter_map(|&key| Some((position(key)?, key))).min();
            if let Some((position, key)) = found {
                self.at += position + key.len();
                return Ok(Some(key));
            }
            self.at = self.text.len();
            if !self.read_more()? {
                return Ok(None);
            }
        }
    }

    /// Moves from a damaged object to the next one whose first key is `key`, or else to the end.
    pub fn skip_to_object(&mut self, key: &str) -> io::Result<()> {
        self.at += self.rest().chars().next().map_or(0, char::len_utf8);
        while self.find(&["{"])?.is_some() {
            if self.rest().trim_ascii_start().starts_with(key) {
                self.at -= 1;
                break;
            }
        }
        Ok(())
    }

    /// Moves past the next value. `read` gets text that starts with it, and gives its length.
    pub fn value(
        &mut self,
        mut read: impl FnMut(&str) -> Result<usize, Fault>,
    ) -> io::Result<Result<(), Fault>> {
        loop {
            match read(self.rest()) {
                Err(Fault::FileEnds) if self.rest().len() > MAX_VALUE => {
                    return Ok(Err(Fault::Damaged));
                }
                Err(Fault::FileEnds) if self.read_more()? => {}
                result => return Ok(result.map(|length| self.at += length)),
            }
        }
    }
}
