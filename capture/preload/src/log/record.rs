//! A record while it is put together, and once it is stored.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::os::mapping::Mapping;
use crate::os::memory;
use crate::wire::{self, Head};

pub struct Record {
    pub head: Head,
    /// The first is left for the head.
    pub words: Vec<u64>,
}

impl Record {
    /// `buffer` is reused for its capacity.
    #[inline]
    pub fn new(mut buffer: Vec<u64>, kind: u8, api: u16, fields: &[u64]) -> Self {
        buffer.clear();
        buffer.push(0);
        buffer.extend_from_slice(fields);
        Self { head: Head { kind, api, ..Head::default() }, words: buffer }
    }

    #[inline]
    pub fn blob(&mut self, tag: u32, bytes: &[u8]) {
        self.words.push(wire::blob_head(tag, bytes.len()));
        self.words.extend(memory::words(bytes));
        let rest = bytes.as_chunks::<8>().1;
        if !rest.is_empty() {
            self.words.push(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    pub fn word_blob(&mut self, tag: u32, words: &[u64]) {
        self.words.push(wire::blob_head(tag, size_of_val(words)));
        self.words.extend_from_slice(words);
    }

    /// Adds a blob of this many zero words, and returns where they start.
    #[inline]
    pub fn blank(&mut self, tag: u32, words: usize) -> usize {
        self.words.push(wire::blob_head(tag, words * 8));
        let start = self.words.len();
        self.words.resize(start + words, 0);
        start
    }
}

enum Storage {
    File(Mapping),
    Heap(Box<[AtomicU64]>),
}

/// Stored words, which can be filled in later and from any thread. A chunk of the log stays mapped
/// only as long as a slot refers to it. An empty slot ignores what is written to it.
#[derive(Clone, Default)]
pub struct Slot {
    storage: Option<Arc<Storage>>,
    range: Range<usize>,
}

impl Slot {
    pub fn in_file(mapping: Mapping) -> Self {
        Self { range: 0..mapping.words().len(), storage: Some(Arc::new(Storage::File(mapping))) }
    }

    pub fn on_heap(length: usize) -> Self {
        let words = (0..length).map(|_| AtomicU64::new(0)).collect();
        Self { range: 0..length, storage: Some(Arc::new(Storage::Heap(words))) }
    }

    #[inline]
    fn words(&self) -> &[AtomicU64] {
        match self.storage.as_deref() {
            Some(Storage::File(mapping)) => &mapping.words()[self.range.clone()],
            Some(Storage::Heap(words)) => &words[self.range.clone()],
            None => &[],
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.range.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.range.is_empty()
    }

    #[inline]
    pub fn get(&self, index: usize) -> u64 {
        self.words().get(index).map_or(0, |word| word.load(Relaxed))
    }

    #[inline]
    pub fn set(&self, index: usize, value: u64) {
        if let Some(word) = self.words().get(index) {
            word.store(value, Release);
        }
    }

    /// Empty unless all of those words are in this slot.
    #[inline]
    pub fn part(&self, start: usize, length: usize) -> Self {
        if start + length > self.len() {
            return Self::default();
        }
        let start = self.range.start + start;
        Self { storage: self.storage.clone(), range: start..start + length }
    }

    /// The head goes last, so that a process that dies here leaves no half record.
    #[inline]
    pub fn fill(&self, record: &Record) {
        let pairs = self.words().get(1..).unwrap_or_default().iter().zip(&record.words[1..]);
        pairs.for_each(|(to, &word)| to.store(word, Relaxed));
        self.set(0, Head { words: record.words.len() as u32, ..record.head }.to_word());
    }

    /// The head goes first, for the same reason.
    pub fn erase(&self) {
        self.words().iter().for_each(|word| word.store(0, Release));
    }

    pub fn to_record(&self) -> Record {
        let words = (0..self.len()).map(|index| self.get(index)).collect();
        Record { head: Head::from_word(self.get(0)), words }
    }

    pub fn equals_from(&self, other: &Self, first: usize) -> bool {
        self.len() == other.len() && (first..self.len()).all(|i| self.get(i) == other.get(i))
    }

    #[inline]
    pub fn is_followed_by(&self, next: &Self) -> bool {
        !next.is_empty() && self.words().as_ptr_range().end == next.words().as_ptr()
    }
}
