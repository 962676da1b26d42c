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
        self.fill_with(text, &mut (), |(), _| None, |(), line, store| parse(trim(line), store));
    }

    /// Each line is first offered to `foresee`, with all the text after it. If that knows the line,
    /// it gives its length with the line break. Else `parse` gets the line, not trimmed.
    #[inline]
    pub fn fill_with<'t, M>(
        &mut self,
        text: &'t [u8],
        memory: &mut M,
        foresee: impl Fn(&mut M, &'t [u8]) -> Option<(usize, T)>,
        mut parse: impl FnMut(&mut M, &'t [u8], &mut S) -> Option<T>,
    ) {
        let Self { lines, store, malformed, line_count } = self;
        lines.clear();
        store.clear();
        malformed.clear();
        let (mut rest, mut number) = (text, 0);
        while !rest.is_empty() {
            if let Some((len, parsed)) = foresee(memory, rest) {
                lines.push(Line { number, parsed: Ok(parsed) });
                rest = &rest[len..];
            } else {
                let len = memchr::memchr(b'\n', rest).map_or(rest.len(), |found| found + 1);
                let line;
                (line, rest) = rest.split_at(len);
                if !line.trim_ascii_start().is_empty() {
                    let parsed = parse(memory, line, store).ok_or_else(|| {
                        let line = trim(line);
                        Span::between(0, line.len()).copied(line, malformed)
                    });
                    lines.push(Line { number, parsed });
                }
            }
            number += 1;
        }
        *line_count = number;
    }

    /// Parses each distinct line once. A program's loops repeat most calls to the letter, and
    /// mostly in the same order.
    #[inline]
    pub fn fill_distinct<'t>(
        &mut self,
        text: &'t [u8],
        mut parse: impl FnMut(&'t [u8], &mut S) -> Option<T>,
    ) where
        T: Copy,
    {
        self.fill_with(text, &mut Seen::for_text(text), Seen::foresee_line, |seen, line, store| {
            seen.get_or_insert_with(line, || parse(trim(line), store))
        });
    }
}

/// Remembers what pieces of one text stand for, or at least the recent ones.
pub(super) struct Seen<'t, T> {
    /// By hash, an index into `pieces`.
    slots: Vec<u32>,
    pieces: Vec<Piece<'t, T>>,
    /// The index of the piece that was last asked for.
    latest: usize,
}

struct Piece<'t, T> {
    text: &'t [u8],
    value: T,
    /// The index of the piece that came after it last time.
    next: usize,
}

impl<'t, T: Copy> Seen<'t, T> {
    pub fn for_text(text: &[u8]) -> Self {
        let slots = vec![0; (text.len() / 64).next_power_of_two()];
        Self { slots, pieces: Vec::with_capacity(32), latest: 0 }
    }

    /// For pieces that are lines with their line breaks: whether `text` goes on as it did before.
    #[inline]
    fn foresee_line(&mut self, text: &[u8]) -> Option<(usize, T)> {
        let index = self.pieces.get(self.latest)?.next;
        let piece = self.pieces.get(index).filter(|piece| text.starts_with(piece.text))?;
        self.latest = index;
        Some((piece.text.len(), piece.value))
    }

    #[inline]
    pub fn get_or_insert_with(
        &mut self,
        text: &'t [u8],
        new: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let slot = FxBuildHasher.hash_one(text) as usize & (self.slots.len() - 1);
        let mut index = self.slots[slot] as usize;
        if self.pieces.get(index).is_none_or(|known| known.text != text) {
            index = self.pieces.len();
            self.pieces.push(Piece { text, value: new()?, next: usize::MAX });
            self.slots[slot] = index as u32;
        }
        let before = std::mem::replace(&mut self.latest, index);
        self.pieces[before].next = index;
        Some(self.pieces[index].value)
    }
}

#[inline]
pub(super) fn trim(line: &[u8]) -> &[u8] {
    let mut line = line.strip_suffix(b"\n").unwrap_or(line);
    while let Some((rest, [b' ', b' ', b' ', b' ', b' ', b' ', b' ', b' '])) =
        line.split_last_chunk()
    {
        line = rest;
    }
    line.trim_ascii()
}
