//! Merges the records of all streams by time, on a thread beside the one that replays them.

use std::ops::{Range, RangeInclusive};
use std::sync::mpsc;
use std::{io, mem, panic, thread};

use prefetch_index::prefetch_index;

use super::records::Records;
use super::site::Sites;
use super::stream::Stream;
use super::tournament::Tournament;
use crate::read::batch::Store;
use crate::{Call, Outcome};

/// Rows per merged batch. With fewer, the two threads would wake each other too often.
const BATCH: RangeInclusive<usize> = 1024..=32 * 1024;
/// A batch is to have this many rows of each stream, which are then copied in one go.
const ROWS_PER_STREAM: usize = 16;
/// How many rows may wait for the replay, to even out the pace of the two threads.
const BACKLOG: usize = 32 * 1024;

/// How far the merge has come in the records of one stream.
#[derive(Default)]
struct Progress {
    /// By row: the time to merge it by, and once it is merged its position in the batch.
    keys: Vec<u64>,
    /// The rows that are merged, but not yet copied.
    merged: Range<usize>,
    /// The time of the row after the next. It is read a turn early, to hide the cache miss.
    later: Option<u64>,
}

impl Progress {
    /// Gives the next row its position, and returns the time of the one after it.
    #[inline]
    fn merge(&mut self, position: usize) -> Option<u64> {
        self.keys[self.merged.end] = position as u64;
        self.merged.end += 1;
        prefetch_index(&self.keys, self.merged.end + 8);
        mem::replace(&mut self.later, self.keys.get(self.merged.end + 1).copied())
    }
}

/// First settles the order of a batch from the times alone, then fills it stream by stream. To
/// turn to another stream's records with every call would miss the cache each time.
pub(super) struct Merge<'a> {
    streams: &'a mut [Stream],
    outcome: &'a mut Outcome,
    sites: Sites,
    /// By stream.
    runs: Vec<Records>,
    progress: Vec<Progress>,
    batch_rows: usize,
}

impl<'a> Merge<'a> {
    pub fn new(streams: &'a mut [Stream], outcome: &'a mut Outcome) -> Self {
        let runs = streams.iter().map(|_| Records::default()).collect();
        let progress = streams.iter().map(|_| Progress::default()).collect();
        let batch_rows = (streams.len() * ROWS_PER_STREAM).clamp(*BATCH.start(), *BATCH.end());
        Self { streams, outcome, sites: Sites::default(), runs, progress, batch_rows }
    }

    /// Hands `sink` every record. Ties keep the order of the streams.
    pub fn replay(self, sink: &mut impl FnMut(&Call)) -> io::Result<()> {
        let (sender, batches) = mpsc::sync_channel(BACKLOG.div_ceil(self.batch_rows));
        let (recycler, spent) = mpsc::channel::<Records>();
        thread::scope(move |scope| {
            let merging = thread::Builder::new().spawn_scoped(scope, move || {
                self.run(|batch| {
                    let is_large = batch.arena.is_large();
                    let batch = mem::replace(batch, spent.try_recv().unwrap_or_default());
                    sender.send(batch).map_err(|_| io::Error::other("the replay has ended"))?;
                    // A backlog of those could fill the memory, so this waits to drop each.
                    if is_large {
                        spent.iter().find(|batch| batch.arena.is_large());
                    }
                    Ok(())
                })
            })?;
            for batch in batches {
                batch.for_each(sink);
                _ = recycler.send(batch);
            }
            merging.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }

    /// Gives the stream its next run, and returns the first time.
    fn refill(&mut self, stream: usize) -> io::Result<Option<u64>> {
        let (run, progress) = (&mut self.runs[stream], &mut self.progress[stream]);
        run.clear();
        progress.keys.clear();
        self.streams[stream].read(run, &mut progress.keys, self.outcome, &mut self.sites)?;
        (progress.merged, progress.later) = (0..0, progress.keys.get(1).copied());
        if progress.keys.is_empty() {
            (*run, *progress) = Default::default();
        }
        Ok(progress.keys.first().copied())
    }

    fn copy(&mut self, stream: usize, batch: &mut Records) {
        let Progress { keys, merged, .. } = &mut self.progress[stream];
        batch.scatter(&self.runs[stream], merged.clone(), &keys[merged.clone()]);
        merged.start = merged.end;
    }

    /// `deliver` takes a batch, and leaves any other in its place.
    fn run(mut self, mut deliver: impl FnMut(&mut Records) -> io::Result<()>) -> io::Result<()> {
        let firsts = (0..self.streams.len()).map(|stream| self.refill(stream));
        let mut waiting = Tournament::new(&firsts.collect::<io::Result<Vec<_>>>()?);
        let mut batch = Records::default();
        while let Some(stream) = waiting.winner() {
            // What is left of the last stream needs no merging.
            if waiting.players == 1 && self.progress[stream].merged.end == 0 {
                deliver(&mut self.runs[stream])?;
                waiting.advance(self.refill(stream)?);
            } else {
                self.fill(&mut batch, &mut waiting)?;
                deliver(&mut batch)?;
            }
        }
        Ok(())
    }

    fn fill(&mut self, batch: &mut Records, waiting: &mut Tournament) -> io::Result<()> {
        batch.reset(self.batch_rows);
        let (mut len, mut sources) = (0, Vec::new());
        while let Some(stream) = waiting.winner().filter(|_| len < self.batch_rows) {
            let progress = &mut self.progress[stream];
            if progress.merged.is_empty() {
                sources.push(stream);
            }
            let time = progress.merge(len);
            len += 1;
            if time.is_some() {
                waiting.advance(time);
                continue;
            }
            self.copy(stream, batch);
            waiting.advance(self.refill(stream)?);
            if waiting.players == 1 || batch.arena.is_large() {
                break;
            }
        }
        for (index, &stream) in sources.iter().enumerate() {
            for (fetch, &later) in Records::FETCHES.iter().zip(&sources[index + 1..]) {
                fetch(&self.runs[later], self.progress[later].merged.clone());
            }
            self.copy(stream, batch);
        }
        batch.rows.truncate(len);
        Ok(())
    }
}
