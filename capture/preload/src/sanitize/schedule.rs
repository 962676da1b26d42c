//! Bounds the cost: the first occasions at each call site are checked, and then ever fewer.

use std::sync::{Mutex, MutexGuard};

use crate::data::Allowance;
use crate::os::containers::{Cache, PerProcess, key};

const ALWAYS_CHECKED: u64 = 32;
/// From then on, the gap to the next check is this fraction of the occasions so far.
const GAP_DIVISOR: u64 = 8;
/// A launch of new sizes is checked out of turn, this often for each site.
const MAX_SHAPES: u64 = 256;
/// After this many waits that took too long, no more launches are checked.
const MAX_TIMEOUTS: u32 = 3;
/// No larger buffer or download is read.
const LARGEST: u64 = 256 << 20;

static SCHEDULE: PerProcess<Mutex<Schedule>> = PerProcess::new();

pub fn schedule() -> MutexGuard<'static, Schedule> {
    SCHEDULE.lock()
}

#[derive(Default)]
struct Site {
    occasions: u64,
    next_check: u64,
    shapes: u64,
}

#[derive(Default)]
pub struct Schedule {
    sites: Cache<Site, { 1 << 16 }>,
    shapes: Cache<(), { 1 << 16 }>,
    compared: Allowance<{ 4 << 30 }, 4>,
    searched: Allowance<{ 4 << 30 }, 4>,
    timeouts: u32,
}

impl Schedule {
    /// Counts an occasion. `shape` is a hash of the sizes that it works with.
    pub fn is_due(&mut self, call_site: u64, shape: u64) -> bool {
        let site = self.sites.entry(call_site).or_default();
        site.occasions += 1;
        let is_new_shape =
            site.shapes < MAX_SHAPES && self.shapes.insert(key((call_site, shape)), ()).is_none();
        site.shapes += u64::from(is_new_shape);
        let is_its_turn = site.occasions >= site.next_check;
        if is_its_turn && site.occasions >= ALWAYS_CHECKED {
            site.next_check = site.occasions + site.occasions / GAP_DIVISOR;
        }
        is_its_turn || is_new_shape
    }

    pub fn may_wait(&self) -> bool {
        self.timeouts < MAX_TIMEOUTS
    }

    /// Follows a wait for this site's launch that took too long.
    pub fn give_up(&mut self, call_site: u64) {
        self.timeouts += 1;
        let never = Site { occasions: 0, next_check: u64::MAX, shapes: MAX_SHAPES };
        self.sites.insert(call_site, never);
    }

    /// Whether this many bytes may be hashed, and again later.
    pub fn can_compare(&mut self, bytes: u64) -> bool {
        bytes <= LARGEST && self.compared.spend(2 * bytes)
    }

    pub fn can_search(&mut self, bytes: u64) -> bool {
        bytes <= LARGEST && self.searched.spend(bytes)
    }
}

#[test]
fn checks_thin_out_but_a_new_shape_gets_one() {
    let mut schedule = Schedule::default();
    let checked: Vec<u64> = (1..=1_000_000).filter(|_| schedule.is_due(1, 0)).collect();
    assert_eq!(checked[30..35], [31, 32, 36, 40, 45]);
    assert!((100..150).contains(&checked.len()), "{}", checked.len());
    assert_eq!([5, 5, 6].map(|shape| schedule.is_due(1, shape)), [true, false, true]);
    schedule.give_up(2);
    assert!(!schedule.is_due(2, 0));
}
