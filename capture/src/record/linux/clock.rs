//! Converts the times in a log to nanoseconds of the monotonic clock.

use std::fs;

use trace_lint_preload::wire;

const SOURCE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";

/// Both clocks at one moment.
#[derive(Clone, Copy)]
pub struct Reading {
    pub nanoseconds: u64,
    ticks: u64,
    /// Whether ticks are the counter's, and not nanoseconds too.
    pub counted: bool,
}

impl Reading {
    /// The counter serves only where the kernel has found it steady and equal on all cores.
    pub fn first() -> Self {
        let trusted = fs::read_to_string(SOURCE).is_ok_and(|source| source.trim() == "tsc");
        Self::take(trusted && cfg!(target_arch = "x86_64"))
    }

    /// The tightest of a few, in case this thread is interrupted.
    fn take(counted: bool) -> Self {
        let one = || {
            let (before, nanoseconds, after) = (wire::counter(), now(), wire::counter());
            let ticks = if counted { before.midpoint(after) } else { nanoseconds };
            (after.wrapping_sub(before), Self { nanoseconds, ticks, counted })
        };
        (0..8).map(|_| one()).fold(one(), |a, b| if b.0 < a.0 { b } else { a }).1
    }

    /// The clock of the time from this reading until now.
    pub fn until_now(self) -> Clock {
        let last = Self::take(self.counted);
        let span = u128::from(last.nanoseconds - self.nanoseconds) << 64;
        let rate = span.checked_div(last.ticks.saturating_sub(self.ticks).into());
        Clock { first: self, end: last.nanoseconds, rate: rate.unwrap_or(1 << 64) }
    }
}

#[derive(Clone, Copy)]
pub struct Clock {
    first: Reading,
    pub end: u64,
    /// Nanoseconds for 2^64 ticks.
    rate: u128,
}

impl Clock {
    pub fn duration(&self, ticks: u64) -> u64 {
        (u128::from(ticks).saturating_mul(self.rate) >> 64) as u64
    }

    /// 0 stays 0, which is unknown.
    pub fn time(&self, ticks: u64) -> u64 {
        let since = self.duration(ticks.saturating_sub(self.first.ticks));
        if ticks == 0 { 0 } else { self.first.nanoseconds.saturating_add(since) }
    }
}

pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[test]
fn ticks_are_spread_over_the_run() {
    let first = Reading { nanoseconds: 5000, ticks: 100, counted: true };
    let clock = Clock { first, end: 9000, rate: 1 << 62 };
    assert_eq!((clock.time(500), clock.duration(40), clock.time(0)), (5100, 10, 0));
    let plain = Reading::take(false).until_now();
    assert_eq!(plain.time(plain.end + 7), plain.end + 7);
}
