//! Merges the records of all streams by time, on a thread beside the one that replays them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::mpsc;
use std::{io, mem, panic, thread};

use super::records::Records;
use super::site::Sites;
use super::stream::Stream;
use crate::read::batch::Store;
use crate::{Call, Outcome};

/// Rows per merged batch. Much smaller ones would have the threads wake each other too often.
const BATCH: usize = 2048;
/// How many batches may wait for the replay, to even out the pace of the two threads.
const BACKLOG: usize = 8;

/// The times of a stream's current records.
#[derive(Default)]
struct Times {
    all: Vec<u64>,
    next: usize,
}

pub(super) struct Merge<'a> {
    streams: &'a mut [Stream],
    outcome: &'a mut Outcome,
    sites: Sites,
    /// Both by stream.
    runs: Vec<Records>,
    times: Vec<Times>,
}

/// Orders by time, then by stream, in one comparison.
#[inline]
fn rank(time: u64, stream: usize) -> Reverse<u128> {
    Reverse(u128::from(time) << 64 | stream as u128)
}

impl<'a> Merge<'a> {
    pub fn new(streams: &'a mut [Stream], outcome: &'a mut Outcome) -> Self {
        let runs = streams.iter().map(|_| Records::default()).collect();
        let times = streams.iter().map(|_| Times::default()).collect();
        Self { streams, outcome, sites: Sites::default(), runs, times }
    }

    /// Hands `sink` every record. Ties keep the order of the streams.
    pub fn replay(self, sink: &mut impl FnMut(&Call)) -> io::Result<()> {
        let (sender, batches) = mpsc::sync_channel(BACKLOG);
        let (recycler, spent) = mpsc::channel();
        thread::scope(|scope| {
            let merging = thread::Builder::new().spawn_scoped(scope, move || {
                self.run(|batch| {
                    let batch = mem::replace(batch, spent.try_recv().unwrap_or_default());
                    sender.send(batch).map_err(|_| io::Error::other("the replay has ended"))
                })
            })?;
            for batch in batches {
                batch.for_each(sink);
                _ = recycler.send(batch);
            }
            merging.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }

    /// Reads the stream's next records, and returns the time of the first.
    fn refill(&mut self, stream: usize) -> io::Result<Option<u64>> {
        let (run, times) = (&mut self.runs[stream], &mut self.times[stream]);
        run.clear();
        times.all.clear();
        times.next = 0;
        self.streams[stream].read(run, &mut times.all, self.outcome, &mut self.sites)?;
        if times.all.is_empty() {
            (*run, *times) = Default::default();
        }
        Ok(times.all.first().copied())
    }

    /// `deliver` takes a batch, and leaves any other in its place.
    fn run(mut self, mut deliver: impl FnMut(&mut Records) -> io::Result<()>) -> io::Result<()> {
        let mut waiting = BinaryHeap::new();
        for stream in 0..self.streams.len() {
            waiting.extend(self.refill(stream)?.map(|time| rank(time, stream)));
        }
        let (mut batch, mut picks) = (Records::default(), Vec::new());
        while let Some(Reverse(first)) = waiting.pop() {
            let mut stream = first as usize;
            loop {
                // What is left of the last stream needs no merging.
                if waiting.is_empty() && self.times[stream].next == 0 {
                    deliver(&mut batch)?;
                    return self.drain(stream, deliver);
                }
                let times = &mut self.times[stream];
                picks.push((stream as u32, times.next as u32));
                times.next += 1;
                let mut time = times.all.get(times.next).copied();
                if time.is_none() || batch.rows.len() + picks.len() == BATCH {
                    batch.gather(&self.runs, &picks);
                    picks.clear();
                    if batch.rows.len() == BATCH || batch.arena.is_large() {
                        deliver(&mut batch)?;
                        batch.clear();
                    }
                    if time.is_none() {
                        time = self.refill(stream)?;
                    }
                }
                let Some(own) = time.map(|time| rank(time, stream)) else { break };
                if let Some(mut first) = waiting.peek_mut().filter(|first| **first > own) {
                    stream = mem::replace(&mut *first, own).0 as usize;
                }
            }
        }
        deliver(&mut batch)
    }

    fn drain(
        &mut self,
        stream: usize,
        mut deliver: impl FnMut(&mut Records) -> io::Result<()>,
    ) -> io::Result<()> {
        loop {
            deliver(&mut self.runs[stream])?;
            if self.refill(stream)?.is_none() {
                return Ok(());
            }
        }
    }
}
