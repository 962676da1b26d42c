//! Merges the records of all streams by time, on a thread beside the one that replays them.

use std::sync::mpsc;
use std::{io, mem, panic, thread};

use prefetch_index::prefetch_index;

use super::records::Records;
use super::schedule::{Schedule, Slot, Turn};
use super::site::Sites;
use super::stream::Stream;
use super::tournament::Tournament;
use crate::read::batch::Store;
use crate::{Call, Outcome};

/// Per schedule. With fewer, the two threads would wake each other too often.
const TURNS: usize = 2048;
/// How many schedules may wait for the replay, to even out the pace of the two threads.
const BACKLOG: usize = 12;
/// How many empty runs are kept beyond those of the latest schedule.
const MAX_SPARES: usize = 32;

/// How far the merge has come in the current run of one stream.
#[derive(Default)]
struct Progress {
    slot: Slot,
    /// The next to be merged.
    row: u32,
    /// By row, the time to merge it by.
    times: Vec<u64>,
    /// The time of the row after the next. It is read a turn early, to hide the cache miss.
    later: Option<u64>,
    /// Of the run's lists and texts.
    bytes: usize,
}

impl Progress {
    /// The turn of the next row, and the time of the one after it.
    #[inline]
    fn advance(&mut self) -> (Turn, Option<u64>) {
        let row = self.row as usize;
        self.row += 1;
        prefetch_index(&self.times, row + 8);
        let time = mem::replace(&mut self.later, self.times.get(row + 2).copied());
        (Turn { slot: self.slot, row: row as u32 }, time)
    }
}

/// Reads each stream a run of records at a time, and settles their order from the times alone.
pub(super) struct Merge<'a> {
    streams: &'a mut [Stream],
    outcome: &'a mut Outcome,
    sites: Sites,
    /// By stream.
    progress: Vec<Progress>,
    schedule: Schedule,
    slots: Slot,
    free_slots: Vec<Slot>,
    spares: Vec<Records>,
}

impl<'a> Merge<'a> {
    pub fn new(streams: &'a mut [Stream], outcome: &'a mut Outcome) -> Self {
        Self {
            progress: streams.iter().map(|_| Progress::default()).collect(),
            streams,
            outcome,
            sites: Sites::default(),
            schedule: Schedule::default(),
            slots: 0,
            free_slots: Vec::new(),
            spares: Vec::new(),
        }
    }

    /// Hands `sink` every record. Ties keep the order of the streams.
    pub fn replay(self, sink: &mut impl FnMut(&Call)) -> io::Result<()> {
        let (sender, schedules) = mpsc::sync_channel(BACKLOG);
        let (recycler, played) = mpsc::channel::<Schedule>();
        thread::scope(move |scope| {
            let merging = thread::Builder::new().spawn_scoped(scope, move || {
                self.run(|schedule| {
                    let is_large = schedule.is_large();
                    sender.send(schedule).map_err(|_| io::Error::other("the replay has ended"))?;
                    // A backlog of those could fill the memory, so this waits to drop each.
                    if is_large {
                        played.iter().find(Schedule::is_large);
                    }
                    Ok(played.try_recv().unwrap_or_default())
                })
            })?;
            let mut runs = Vec::new();
            for mut schedule in schedules {
                schedule.play(&mut runs, sink);
                _ = recycler.send(schedule);
            }
            merging.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        })
    }

    /// `exchange` takes a full schedule, and gives an empty one.
    fn run(mut self, mut exchange: impl FnMut(Schedule) -> io::Result<Schedule>) -> io::Result<()> {
        let firsts = (0..self.streams.len()).map(|stream| self.begin_run(stream));
        let mut waiting = Tournament::new(&firsts.collect::<io::Result<Vec<_>>>()?);
        while waiting.winner().is_some() {
            self.fill(&mut waiting)?;
            self.free_slots.extend(&self.schedule.ended);
            self.schedule = exchange(mem::take(&mut self.schedule))?;
            self.schedule.ended_bytes = 0;
            self.spares.truncate(MAX_SPARES);
            self.spares.append(&mut self.schedule.spent);
        }
        Ok(())
    }

    fn fill(&mut self, waiting: &mut Tournament) -> io::Result<()> {
        while let Some(stream) = waiting.winner().filter(|_| self.schedule.turns.len() < TURNS) {
            let progress = &mut self.progress[stream];
            if waiting.players == 1 {
                // What is left of the last stream needs no merging.
                let rows = progress.row..progress.times.len() as u32;
                self.schedule.turns.extend(rows.map(|row| Turn { slot: progress.slot, row }));
            } else {
                let (turn, time) = progress.advance();
                self.schedule.turns.push(turn);
                if time.is_some() {
                    waiting.advance(time);
                    continue;
                }
            }
            self.schedule.ended.push(progress.slot);
            self.schedule.ended_bytes += progress.bytes;
            waiting.advance(self.begin_run(stream)?);
            if self.schedule.is_large() {
                break;
            }
        }
        Ok(())
    }

    /// Reads the stream's next run, and returns its first time.
    fn begin_run(&mut self, stream: usize) -> io::Result<Option<u64>> {
        let mut run = self.spares.pop().unwrap_or_default();
        let mut times = mem::take(&mut self.progress[stream].times);
        run.clear();
        times.clear();
        self.streams[stream].read(&mut run, &mut times, self.outcome, &mut self.sites)?;
        let Some(&first) = times.first() else { return Ok(None) };
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.slots += 1;
            self.slots - 1
        });
        let (later, bytes) = (times.get(1).copied(), run.arena.bytes());
        self.progress[stream] = Progress { slot, row: 0, times, later, bytes };
        self.schedule.begun.push((slot, run));
        Ok(Some(first))
    }
}
