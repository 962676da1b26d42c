//! The parsed lines of one piece of a block.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::call::{Arena, Span};

/// Fills a batch from whole lines, through [`Batch::fill`] or [`Batch::fill_distinct`].
pub(super) type BatchParser<T, S = Arena> = fn(&mut Batch<T, S>, &[u8]);

/// Where a parser puts what its lines point to.
pub(super) trait Store: Default + Send + 'static {
    fn clear(&mut self);
}

impl Store for Arena {
    fn clear(&mut self) {
        Arena::clear(self);
    }
}

pub(super) struct Line<T> {
    /// Counted from the batch's first line.
    pub number: u32,
    /// A malformed line keeps its text, as it may be part of a record of several lines.
    pub parsed: Result<T, Span>,
}

pub(super) struct Batch<T, S = Arena> {
    pub lines: Vec<Line<T>>,
    pub store: S,
    pub malformed: Vec<u8>,
    /// Blank ones included.
    pub line_count: u32,
}

impl<T, S: Store> Default for Batch<T, S> {
    fn default() -> Self {
        Self { lines: Vec::new(), store: S::default(), malformed: Vec::new(), line_count: 0 }
    }
}

impl<T, S: Store> Batch<T, S> {
    /// `parse` gets each trimmed line that is not blank, and gives `None` for a malformed one.
    #[inline]
    pub fn fill<'t>(
        &mut self,
        text: &'t [u8],
        mut parse: impl FnMut(&'t [u8], &mut S) -> Option<T>,
    ) {
        let Self { lines, store, malformed, line_count } = self;
        lines.clear();
        store.clear();
        malformed.clear();
        *line_count = 0;
        let mut rest = text;
        while !rest.is_empty() {
            let len = memchr::memchr(b'\n', rest).unwrap_or(rest.len());
            let line = trim(&rest[..len]);
            if !line.is_empty() {
                let whole = Span::between(0, line.len());
                let parsed = parse(line, store).ok_or_else(|| whole.copied(line, malformed));
                lines.push(Line { number: *line_count, parsed });
            }
            *line_count += 1;
            rest = rest.get(len + 1..).unwrap_or_default();
        }
    }

    /// Parses each distinct line once. A program's loops repeat most calls to the letter.
    #[inline]
    pub fn fill_distinct<'t>(
        &mut self,
        text: &'t [u8],
        mut parse: impl FnMut(&'t [u8], &mut S) -> Option<T>,
    ) where
        T: Copy,
    {
        let mut seen = Seen::for_text(text);
        self.fill(text, |line, store| seen.get_or_insert_with(line, || parse(line, store)));
    }
}

/// Remembers what pieces of one text stand for, or at least the recent ones.
pub(super) struct Seen<'t, T> {
    /// By hash, an index into `pieces`.
    slots: Vec<u32>,
    pieces: Vec<(&'t [u8], T)>,
}

impl<'t, T: Copy> Seen<'t, T> {
    pub fn for_text(text: &[u8]) -> Self {
        Self { slots: vec![0; (text.len() / 64).next_power_of_two()], pieces: Vec::new() }
    }

    #[inline]
    pub fn get_or_insert_with(
        &mut self,
        piece: &'t [u8],
        new: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let slot = FxBuildHasher.hash_one(piece) as usize & (self.slots.len() - 1);
        match self.pieces.get(self.slots[slot] as usize) {
            Some((known, value)) if *known == piece => Some(*value),
            _ => {
                let value = new()?;
                self.slots[slot] = self.pieces.len() as u32;
                self.pieces.push((piece, value));
                Some(value)
            }
        }
    }
}

#[inline]
fn trim(mut line: &[u8]) -> &[u8] {
    while let Some((rest, [b' ', b' ', b' ', b' ', b' ', b' ', b' ', b' '])) =
        line.split_last_chunk()
    {
        line = rest;
    }
    line.trim_ascii()
}
