//! The clocks.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::wire;

static USES_COUNTER: AtomicBool = AtomicBool::new(false);

pub fn use_counter() {
    USES_COUNTER.store(true, Relaxed);
}

/// The time for the log, in a unit that trace-lint converts.
#[inline]
pub fn ticks() -> u64 {
    if USES_COUNTER.load(Relaxed) { wire::counter() } else { nanoseconds() }
}

/// Of the monotonic clock.
#[inline]
pub fn nanoseconds() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
