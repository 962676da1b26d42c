//! Appends records to the spool file, through shared mappings.

use std::fs::{File, OpenOptions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release};

use crate::sys;
use crate::wire::{self, BLOCK, header};

/// The size of a huge page, which the kernel prepares in a third of the time of small ones.
const LARGEST_CHUNK: u64 = 2 << 20;

/// Words in the spool. They stay mapped, so they can be filled in later and from any thread. Empty
/// once the recording has stopped.
#[derive(Clone, Copy, Default)]
pub struct Words(&'static [AtomicU64]);

impl Words {
    #[inline]
    pub fn set(self, index: usize, value: u64) {
        if let Some(word) = self.0.get(index) {
            word.store(value, Release);
        }
    }

    #[inline]
    pub fn get(self, index: usize) -> u64 {
        self.0.get(index).map_or(0, |word| word.load(Relaxed))
    }

    pub fn from(self, index: usize) -> Self {
        Self(self.0.get(index..).unwrap_or_default())
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn equals(self, other: Self, from: usize) -> bool {
        self.0.len() == other.0.len() && (from..self.0.len()).all(|i| self.get(i) == other.get(i))
    }

    pub fn is_followed_by(self, next: Self) -> bool {
        self.0.as_ptr_range().end == next.0.as_ptr()
    }
}

/// The file of one process. It is opened for each chunk, since programs close and count descriptors.
pub struct Spool {
    path: PathBuf,
    size: AtomicU64,
    pub header: Words,
}

impl Spool {
    pub fn create(path: PathBuf) -> Self {
        let file =
            OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(&path);
        let header = file.ok().and_then(|file| map(&file, 0, BLOCK).ok()).unwrap_or_default();
        header.set(header::PID, sys::getpid() as u64);
        Self { path, size: AtomicU64::new(BLOCK), header }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        !self.header.is_empty() && self.header.get(header::STOPPED) == 0
    }

    /// A failure stops all threads at once, so that the trace is a prefix of the run.
    fn chunk(&self, size: u64) -> Option<Words> {
        let file = OpenOptions::new().read(true).write(true).open(&self.path);
        let file = file.map_err(|error| error.raw_os_error().unwrap_or(sys::ENOSPC));
        let start =
            |end: u64| end.next_multiple_of(if size == LARGEST_CHUNK { size } else { BLOCK });
        let end = self.size.fetch_update(Relaxed, Relaxed, |end| Some(start(end) + size)).ok()?;
        let chunk = file.and_then(|file| map(&file, start(end), size));
        chunk.inspect_err(|&errno| self.header.set(header::STOPPED, errno as u64)).ok()
    }
}

/// Reserves the space first: a write to a mapping with no disk behind it raises `SIGBUS`.
fn map(file: &File, offset: u64, size: u64) -> Result<Words, i32> {
    let (file, end) = (file.as_raw_fd(), offset + size);
    // Growing past the limit raises `SIGXFSZ`.
    let mut limits = [u64::MAX; 2];
    if sys::getrlimit(sys::RLIMIT_FSIZE, &mut limits) == 0 && end > limits[0] {
        return Err(sys::EFBIG);
    }
    // Half of the disk is left to the program, and to the trace that is written from this file.
    let mut disk = [0; 14];
    let known = sys::fstatvfs(file, &mut disk) == 0;
    let [_, block_size, blocks, _, available, ..] = disk;
    if known && blocks != 0 && available.saturating_mul(block_size) < end + size {
        return Err(sys::ENOSPC);
    }
    loop {
        match sys::posix_fallocate(file, offset, size) {
            0 => break,
            sys::EINTR => {}
            errno => return Err(errno),
        }
    }
    let size = size as usize;
    // SAFETY: a new mapping of a range that no one else writes. It is never unmapped.
    unsafe {
        let address = sys::mmap(0, size, sys::PROT_READ_WRITE, sys::MAP_SHARED, file, offset);
        if address == -1 {
            return Err(sys::errno());
        }
        if size as u64 == LARGEST_CHUNK {
            sys::madvise(address as usize, size, sys::MADV_HUGEPAGE);
        }
        // One call instead of a fault for each page. Older kernels refuse it.
        sys::madvise(address as usize, size, sys::MADV_POPULATE_WRITE);
        Ok(Words(std::slice::from_raw_parts(address as *const AtomicU64, size / 8)))
    }
}

/// The chunks that one thread at a time appends to.
pub struct Stream {
    number: u64,
    chunk: Words,
    used: usize,
}

impl Stream {
    pub fn new(number: u64) -> Self {
        Self { number, chunk: Words::default(), used: 0 }
    }

    #[inline]
    pub fn append(&mut self, spool: &Spool, record: &Record) -> Words {
        let words = &record.words;
        if !spool.is_open() || !self.has_room(words.len()) && !self.grow(spool, words.len()) {
            return Words::default();
        }
        let place = &self.chunk.0[self.used..][..words.len()];
        self.used += words.len();
        place.iter().zip(words).skip(1).for_each(|(to, &word)| to.store(word, Relaxed));
        place[0].store(wire::head(record.kind, record.api, words.len()), Release);
        Words(place)
    }

    /// Takes back the two latest records, which must be adjacent. The first head goes first.
    pub fn retract(&mut self, first: Words, second: Words) {
        first.0.iter().chain(second.0).for_each(|word| word.store(0, Release));
        self.used = self.used.saturating_sub(first.0.len() + second.0.len());
    }

    fn has_room(&self, words: usize) -> bool {
        self.used + words <= self.chunk.0.len()
    }

    #[cold]
    fn grow(&mut self, spool: &Spool, words: usize) -> bool {
        let full = size_of_val(self.chunk.0);
        let needed = (((words + wire::CHUNK_HEAD) * 8) as u64).next_multiple_of(BLOCK);
        let size = (full as u64 * 2).min(LARGEST_CHUNK).max(needed);
        let Some(chunk) = spool.chunk(size) else { return false };
        // SAFETY: the file keeps the content; the pages only stop counting as the program's memory.
        unsafe { sys::madvise(self.chunk.0.as_ptr() as usize, full, sys::MADV_DONTNEED) };
        chunk.set(0, self.number);
        chunk.set(1, size);
        (self.chunk, self.used) = (chunk, wire::CHUNK_HEAD);
        true
    }
}

/// A record being put together.
pub struct Record {
    kind: u8,
    api: u8,
    pub words: Vec<u64>,
}

impl Record {
    /// `buffer` is reused for its capacity.
    #[inline]
    pub fn new(mut buffer: Vec<u64>, kind: u8, api: u8, fields: &[u64]) -> Self {
        buffer.clear();
        buffer.push(0);
        buffer.extend_from_slice(fields);
        Self { kind, api, words: buffer }
    }

    #[inline]
    pub fn blob(&mut self, tag: u32, bytes: &[u8]) {
        self.words.push(wire::blob_head(tag, bytes.len()));
        let (whole, rest) = bytes.as_chunks();
        self.words.extend(whole.iter().map(|&word| u64::from_ne_bytes(word)));
        if !rest.is_empty() {
            self.words.push(rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
        }
    }

    /// Returns where the words start.
    #[inline]
    pub fn word_blob(&mut self, tag: u32, words: &[u64]) -> usize {
        self.words.push(wire::blob_head(tag, size_of_val(words)));
        self.words.extend_from_slice(words);
        self.words.len() - words.len()
    }
}
