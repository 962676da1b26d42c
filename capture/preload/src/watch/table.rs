//! The watches, by queue and by address.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Deref, DerefMut, Range};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};

use super::frames::Frame;
use super::order::{Covered, Order};
use super::protection::Protection;
use crate::data::Layout;
use crate::log::Slot;
use crate::os::allocator;
use crate::os::containers::PerProcess;

const MAX_WATCHES: usize = 4096;
/// [`STARTS`] has one counter for this many bytes.
const GRANULE: u64 = 1024;
/// A longer range is looked up in the table, and not granule by granule.
const MAX_GRANULES: u64 = 64;
/// A `free` gives up on the lock after this many tries.
const TRIES: usize = 1000;

static TABLE: PerProcess<Mutex<Table>> = PerProcess::new();
/// The thread that has locked the table. Thread-local storage is no place for that, since the
/// dynamic linker calls `free` while it sets such storage up.
static HOLDER: AtomicU64 = AtomicU64::new(0);
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
static HAS_FRAMES: AtomicBool = AtomicBool::new(false);
/// How many watched ranges start in each granule, modulo the length. It spares most frees the lock.
static STARTS: [AtomicU16; 1 << 14] = [const { AtomicU16::new(0) }; 1 << 14];

/// The queue and the id of a watch.
pub type Key = (u64, u64);

pub struct Watch {
    pub layout: Layout,
    pub is_download: bool,
    /// Of an upload's source, as long as nothing but the program can have changed it.
    pub fingerprint: Option<Fingerprint>,
    pub frame: Option<Arc<Frame>>,
    pub protection: Option<Protection>,
    pub outcome: Slot,
}

#[derive(Clone, Copy)]
pub struct Fingerprint {
    pub hash: u64,
    /// It is of a sample if there are more bytes than this.
    pub limit: u64,
    /// How many kernels had been launched.
    pub launches: u64,
}

#[derive(Default)]
pub struct Table {
    pub order: Order,
    watches: BTreeMap<Key, Watch>,
    by_start: BTreeSet<(u64, Key)>,
    /// No watched range is longer.
    longest: u64,
    /// Those of the watches, each once.
    frames: Vec<Arc<Frame>>,
}

/// Whether any transfer is watched.
#[inline]
pub fn is_active() -> bool {
    IS_ACTIVE.load(Relaxed)
}

#[inline]
pub fn has_frames() -> bool {
    HAS_FRAMES.load(Relaxed)
}

fn counter(granule: u64) -> &'static AtomicU16 {
    &STARTS[granule as usize % STARTS.len()]
}

/// A quick test without the lock.
#[inline]
pub fn may_start_in(range: &Range<u64>) -> bool {
    let (first, last) = (range.start / GRANULE, range.end / GRANULE);
    last - first > MAX_GRANULES || (first..last + 1).any(|at| counter(at).load(Relaxed) != 0)
}

fn this_thread() -> u64 {
    // SAFETY: it has no precondition.
    unsafe { libc::pthread_self() }
}

pub struct Locked(MutexGuard<'static, Table>);

/// A watch that is found under the lock stays in flight until the lock is given back, as far as the
/// program can tell: every wait takes the lock before it returns.
pub fn lock() -> Locked {
    Locked::new(TABLE.lock())
}

/// For a `free`, which may come from a signal handler, or from an allocator that the lock's holder
/// is waiting for. It allocates nothing.
pub fn try_lock() -> Option<Locked> {
    let table = TABLE.existing().filter(|_| HOLDER.load(Relaxed) != this_thread())?;
    let attempt = |_| table.try_lock().inspect_err(|_| std::thread::yield_now()).ok();
    (0..TRIES).find_map(attempt).map(Locked::new)
}

impl Locked {
    fn new(guard: MutexGuard<'static, Table>) -> Self {
        HOLDER.store(this_thread(), Relaxed);
        Self(guard)
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        let has_watches = !self.watches.is_empty();
        if !has_watches {
            self.order.clear();
            self.longest = 0;
        }
        if is_active() != has_watches {
            IS_ACTIVE.store(has_watches, Relaxed);
            allocator::intercept(has_watches);
        }
        HAS_FRAMES.store(!self.frames.is_empty(), Relaxed);
        HOLDER.store(0, Relaxed);
    }
}

impl Deref for Locked {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.0
    }
}

impl DerefMut for Locked {
    fn deref_mut(&mut self) -> &mut Table {
        &mut self.0
    }
}

impl Table {
    pub fn has_room(&self) -> bool {
        self.watches.len() < MAX_WATCHES
    }

    pub fn insert(&mut self, key: Key, mut watch: Watch) {
        if let Some(frame) = &mut watch.frame {
            match self.frames.iter().find(|known| *known == frame) {
                Some(known) => frame.clone_from(known),
                None => self.frames.push(frame.clone()),
            }
        }
        let Range { start, end } = watch.layout.range();
        counter(start / GRANULE).fetch_add(1, Relaxed);
        self.longest = self.longest.max(end - start);
        self.by_start.insert((start, key));
        self.watches.insert(key, watch);
    }

    pub fn remove(&mut self, key: Key) -> Option<Watch> {
        let watch = self.watches.remove(&key)?;
        let start = watch.layout.range().start;
        counter(start / GRANULE).fetch_sub(1, Relaxed);
        self.by_start.remove(&(start, key));
        let is_its = |known: &Arc<Frame>| watch.frame.as_ref() == Some(known);
        if self.frames.iter().any(|known| is_its(known) && Arc::strong_count(known) == 2) {
            self.frames.retain(|known| !is_its(known));
        }
        Some(watch)
    }

    pub fn get_mut(&mut self, key: Key) -> Option<&mut Watch> {
        self.watches.get_mut(&key)
    }

    pub fn meeting(&self, range: Range<u64>) -> impl Iterator<Item = (Key, &Watch)> {
        let lowest = range.start.saturating_sub(self.longest);
        let near = self.by_start.range((lowest, (0, 0))..(range.end.max(lowest), (0, 0)));
        let near = near.filter_map(|(_, key)| Some((*key, self.watches.get(key)?)));
        near.filter(move |(_, watch)| watch.layout.range().end > range.start)
    }

    pub fn keys_meeting(&self, range: Range<u64>) -> Vec<Key> {
        self.meeting(range).map(|(key, _)| key).collect()
    }

    pub fn keys_among(&self, covered: &Covered) -> Vec<Key> {
        let ranges = covered.0.iter().map(|&(on, ref ids)| (on, *ids.start())..=(on, *ids.end()));
        ranges.flat_map(|keys| self.watches.range(keys)).map(|(key, _)| *key).collect()
    }

    pub fn keys_in_frame(&self, is_wanted: impl Fn(&Frame) -> bool) -> Vec<Key> {
        let in_frame = |frame| {
            let is_in = move |(_, watch): &(_, &Watch)| watch.frame.as_ref() == Some(frame);
            self.watches.iter().filter(is_in).map(|(key, _)| *key)
        };
        self.frames.iter().filter(|frame| is_wanted(frame)).flat_map(in_frame).collect()
    }
}
