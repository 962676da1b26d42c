//! Signs that a program times one computation over and over, as a benchmark does.

use rustc_hash::FxHashMap;

use super::Model;
use crate::{Call, StackId};

/// A line with fewer transfers is not part of a loop.
const LOOP: u32 = 5;

#[derive(Default)]
struct Site {
    hash: Option<u64>,
    transfers: u32,
    /// Those that had the bytes of the one before.
    repeats: u32,
}

#[derive(Default)]
pub(super) struct Stopwatch {
    /// When the program last asked for the time between two events.
    pub read_at: Option<u64>,
    sites: FxHashMap<StackId, Site>,
}

impl Stopwatch {
    pub fn note_transfer(&mut self, call: &Call) {
        let (site, hash) =
            (self.sites.entry(call.place.stack).or_default(), call.details.and_then(|it| it.hash));
        site.transfers = site.transfers.saturating_add(1);
        let is_repeat = std::mem::replace(&mut site.hash, hash) == hash && hash.is_some();
        site.repeats = site.repeats.saturating_add(is_repeat.into());
    }
}

impl Model<'_> {
    /// Whether the program has asked for the time between two events after this time.
    pub fn is_timed_after(&self, time: u64) -> bool {
        self.stopwatch.read_at > Some(time)
    }

    /// Whether it times its work with events, and no loop of it moves new data.
    pub fn times_same_data(&self) -> bool {
        let mut loops =
            self.stopwatch.sites.values().filter(|site| site.transfers >= LOOP).peekable();
        self.stopwatch.read_at.is_some()
            && loops.peek().is_some()
            && loops.all(|site| site.repeats > site.transfers / 2)
    }
}
