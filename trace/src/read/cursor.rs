//! Walks the lines of one block, which rayon parses ahead in batches.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::batch::{Batch, BatchParser, Line, Store};
use super::source::Source;
use crate::call::Arena;

/// A run of lines with one meaning.
#[derive(Clone)]
pub(super) struct Block {
    pub source: Arc<Source>,
    pub bytes: Range<u64>,
    pub first_line: u32,
    /// Those that are not blank.
    pub lines: u64,
}

/// How far to parse ahead. Many threads share one budget of memory.
#[derive(Clone, Copy)]
pub(super) struct Pace {
    batch_bytes: u64,
    batches_ahead: usize,
}

impl Pace {
    pub fn for_cursors(cursors: usize) -> Self {
        const BUDGET: u64 = 16 << 20;
        let batches_ahead = match cursors {
            _ if POOL.is_none() => 0,
            ..=32 => 3,
            _ => 1,
        };
        // The same on every machine, since the mending of damage looks ahead within a batch.
        let batch_bytes = (BUDGET / cursors.max(1) as u64).clamp(1 << 10, 128 << 10);
        Self { batch_bytes, batches_ahead }
    }
}

/// One batch, parsed by whichever thread locks it first. The reader never waits for a job that
/// has not begun, so a busy pool cannot stall it.
struct Job<T, S> {
    todo: Option<Range<u64>>,
    batch: Batch<T, S>,
    error: Option<io::Error>,
}

/// One core is left to the thread that merges the calls, and one to the thread that replays them.
static POOL: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let workers = rayon::current_num_threads().saturating_sub(2).min(3);
    (workers > 0).then(|| ThreadPoolBuilder::new().num_threads(workers).build().ok())?
});

impl<T, S> Job<T, S> {
    fn run(&mut self, block: &Block, parser: BatchParser<T, S>) {
        thread_local!(static TEXT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
        let Some(range) = self.todo.take() else { return };
        TEXT.with_borrow_mut(|buffer| match lines_beginning_in(block, range, buffer) {
            Ok(text) => parser(&mut self.batch, text),
            Err(error) => self.error = Some(error),
        });
    }
}

fn lines_beginning_in<'a>(
    block: &Block,
    range: Range<u64>,
    buffer: &'a mut Vec<u8>,
) -> io::Result<&'a [u8]> {
    // The byte before the range says whether a line begins with it.
    let base = if range.start == block.bytes.start { range.start } else { range.start - 1 };
    let last = (range.end - 1 - base) as usize;
    let mut len =
        block.source.read_into(base..(range.end + 512).min(block.bytes.end), buffer, 0)?;
    let first = match memchr::memchr(b'\n', &buffer[..last]) {
        _ if base == range.start => 0,
        Some(found) => found + 1,
        None => return Ok(&[]),
    };
    loop {
        let offset = base + len as u64;
        match memchr::memchr(b'\n', &buffer[last..len]) {
            Some(found) => return Ok(&buffer[first..=last + found]),
            None if offset >= block.bytes.end => return Ok(&buffer[first..len]),
            None => {
                let more = offset..(offset + len as u64).min(block.bytes.end);
                len = block.source.read_into(more, buffer, len)?;
            }
        }
    }
}

pub(super) struct Cursor<T, S = Arena> {
    block: Arc<Block>,
    parser: BatchParser<T, S>,
    pace: Pace,
    unscheduled: u64,
    jobs: VecDeque<Arc<Mutex<Job<T, S>>>>,
    batch: Batch<T, S>,
    batch_line: u32,
    /// Of the next line in the batch.
    position: usize,
    is_claimed: bool,
    /// Lines not yet taken.
    pub remaining: u64,
}

impl<T: Send + 'static, S: Store> Cursor<T, S> {
    pub fn new(block: &Block, parser: BatchParser<T, S>, pace: Pace) -> Self {
        Self {
            block: Arc::new(block.clone()),
            parser,
            pace,
            unscheduled: block.bytes.start,
            jobs: VecDeque::new(),
            batch: Batch::default(),
            batch_line: block.first_line,
            position: 0,
            is_claimed: false,
            remaining: block.lines,
        }
    }

    /// The next line. This may drop the batch of the line taken last.
    #[inline]
    pub fn peek(&mut self) -> io::Result<Option<&Line<T>>> {
        if self.position == self.batch.lines.len() {
            self.load()?;
        }
        Ok(self.batch.lines.get(self.position))
    }

    /// The content of the line that is `skip` past the next, if it is in this batch.
    pub fn at_hand(&self, skip: usize) -> Option<&T> {
        self.batch.lines.get(self.position + skip)?.parsed.as_ref().ok()
    }

    /// Takes the line that [`Self::peek`] showed, and returns its number in the file.
    #[inline]
    pub fn take(&mut self) -> u32 {
        self.position += 1;
        self.remaining = self.remaining.saturating_sub(1);
        self.batch_line.saturating_add(self.batch.lines[self.position - 1].number)
    }

    /// The line taken last, until the next [`Self::peek`]. A malformed one is its text.
    #[inline]
    pub fn taken(&self) -> Result<&T, &[u8]> {
        let parsed = self.batch.lines[self.position - 1].parsed.as_ref();
        parsed.map_err(|span| span.of(&self.batch.malformed))
    }

    #[inline]
    pub fn store(&self) -> &S {
        &self.batch.store
    }

    /// Takes the store of the next line's batch, unless the block has ended. What `other` was is
    /// used to parse into, so that a cursor keeps no store of its own between batches.
    pub fn claim_store(&mut self, other: &mut S) -> io::Result<bool> {
        if self.position == self.batch.lines.len() {
            self.batch.store = std::mem::take(other);
        }
        self.is_claimed = self.peek()?.is_some();
        *other = std::mem::take(&mut self.batch.store);
        Ok(self.is_claimed)
    }

    /// Whether the next line is in the batch whose store was claimed.
    #[inline]
    pub fn has_claimed_line(&self) -> bool {
        self.is_claimed && self.position < self.batch.lines.len()
    }

    #[cold]
    fn load(&mut self) -> io::Result<()> {
        while self.position == self.batch.lines.len() {
            self.batch_line = self.batch_line.saturating_add(self.batch.line_count);
            (self.position, self.is_claimed) = (0, false);
            let mut spare = std::mem::take(&mut self.batch);
            while self.jobs.len() <= self.pace.batches_ahead
                && self.unscheduled < self.block.bytes.end
            {
                self.schedule(std::mem::take(&mut spare));
            }
            let Some(job) = self.jobs.pop_front() else { break };
            let mut job = self.finish(&job);
            job.error.take().map_or(Ok(()), Err)?;
            self.batch = std::mem::take(&mut job.batch);
        }
        Ok(())
    }

    fn schedule(&mut self, batch: Batch<T, S>) {
        let size = self.pace.batch_bytes;
        // Batches end at multiples of their size in the file. Blocks begin anywhere, so threads
        // that run in step do not all need a new batch at once.
        let end = (self.unscheduled + size / 2).next_multiple_of(size).min(self.block.bytes.end);
        let job =
            Arc::new(Mutex::new(Job { todo: Some(self.unscheduled..end), batch, error: None }));
        self.unscheduled = end;
        // The first job is needed at once, so handing it over would only add a wait.
        if let (false, Some(pool)) = (self.jobs.is_empty(), &*POOL) {
            let (job, block, parser) = (job.clone(), self.block.clone(), self.parser);
            pool.spawn_fifo(move || {
                if let Ok(mut job) = job.try_lock() {
                    job.run(&block, parser);
                }
            });
        }
        self.jobs.push_back(job);
    }

    /// While a worker has `job`, parses later ones instead of waiting.
    fn finish<'a>(&self, job: &'a Mutex<Job<T, S>>) -> MutexGuard<'a, Job<T, S>> {
        let mut later = self.jobs.iter().rev();
        let mut job = loop {
            match (job.try_lock(), later.next()) {
                (Ok(job), _) => break job,
                (Err(_), Some(other)) => {
                    other
                        .try_lock()
                        .into_iter()
                        .for_each(|mut job| job.run(&self.block, self.parser));
                }
                (Err(_), None) => break job.lock().unwrap_or_else(PoisonError::into_inner),
            }
        };
        job.run(&self.block, self.parser);
        job
    }
}
