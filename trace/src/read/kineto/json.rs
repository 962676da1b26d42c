//! Reads a large JSON file one value at a time, and can go on after a damaged one.

use std::io::{self, BufRead, Read};

use memchr::memmem;
use rayon::prelude::*;
use serde::Deserialize;

/// How many bytes are read at a time, and about how many of them one task parses.
const PIECE: u64 = 2 << 20;
const TASK: usize = 64 << 10;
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
    /// `text` has grown since [`Self::new_text`] last gave it.
    is_new: bool,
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

/// Parses the objects of a list on all cores, from the start of `text` up to the first that `parse`
/// refuses. Gives them to `add` in order, and returns their length.
///
/// Each task begins where an object seems to begin. Its results count only if the task before it
/// ends exactly there.
pub(super) fn parse_objects<'a, T: Send>(
    text: &'a str,
    parse: impl Fn(&'a str) -> Result<(Option<T>, usize), Fault> + Sync,
    mut add: impl FnMut(T),
) -> usize {
    let mut tasks = Vec::new();
    let mut rest = text;
    while !rest.is_empty() {
        let later = rest.as_bytes().get(TASK..).unwrap_or_default();
        let follows_object = |&at: &usize| {
            let before = later[..at].trim_ascii_end().strip_suffix(b",");
            before.is_some_and(|before| before.ends_with(b"}"))
        };
        let end = memchr::memchr_iter(b'{', later).find(follows_object);
        let task;
        (task, rest) = rest.split_at(end.map_or(rest.len(), |end| TASK + end));
        tasks.push(task);
    }
    let run = |&(mut rest): &&'a str| {
        let mut objects = Vec::new();
        while let Ok((object, length)) = parse(rest) {
            objects.extend(object);
            rest = rest[length..].strip_prefix(',').unwrap_or(&rest[length..]).trim_ascii_start();
        }
        (objects, rest.len())
    };
    let mut length = 0;
    for (task, (objects, left)) in tasks.iter().zip(tasks.par_iter().map(run).collect::<Vec<_>>()) {
        objects.into_iter().for_each(&mut add);
        length += task.len() - left;
        if left > 0 {
            break;
        }
    }
    length
}

impl<R: BufRead> Json<R> {
    pub fn new(file: R) -> Self {
        Self { file, text: String::new(), at: 0, line: 1, counted: 0, is_new: false }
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
        self.line();
        self.text.drain(..self.at);
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        let added = self.file.by_ref().take(PIECE).read_to_end(&mut bytes)?;
        // The piece must not end inside a character, a number or a key.
        self.file.by_ref().take(PIECE).read_until(b',', &mut bytes)?;
        self.text = String::from_utf8(bytes)
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        (self.at, self.counted, self.is_new) = (0, 0, true);
        Ok(added > 0)
    }

    /// Once for each piece of the file, `read` gets what is left of it and says how much it took.
    pub fn new_text(&mut self, read: impl FnOnce(&str) -> usize) {
        if std::mem::take(&mut self.is_new) {
            self.at += read(self.rest());
        }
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
