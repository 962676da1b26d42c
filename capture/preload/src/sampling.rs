//! Chooses the launches to time.
//!
//! Timing a launch can cost more than the launch itself. So where launches that are alike have been
//! short and steady, only one in 20 to 60 is timed, and the others get the running mean.

use crate::os::containers::Cache;

/// Timing this many costs a few milliseconds, and leaves a short run exact.
const ALWAYS_TIMED: u64 = 1000;
/// Nanoseconds. Timing a longer launch costs a small share of it.
const SHORT: u64 = 200_000;
/// A deviation below this many nanoseconds is less than what timing would add.
const NEGLIGIBLE: u64 = 10_000;
/// A launch that exceeds four times the mean by this many nanoseconds is an outlier.
const OUTLIER: u64 = 100_000;
/// How many timed launches in a row must be no outliers: at first, and at most.
const FIRST_STREAK: u32 = 8;
const LONGEST_STREAK: u32 = 1024;

/// What is known of launches that are alike.
struct History {
    /// Running means, in which the latest launch counts an eighth.
    mean: u64,
    deviation: u64,
    streak: u32,
    /// It doubles with each outlier, since sampling would miss most of the rare long launches.
    streak_needed: u32,
    /// Launches until the next timed one.
    countdown: u64,
}

impl History {
    fn is_short_and_steady(&self) -> bool {
        self.streak >= self.streak_needed
            && self.mean <= SHORT
            && self.deviation <= NEGLIGIBLE.max(self.mean / 4)
    }
}

#[derive(Default)]
pub struct Sampler {
    launches: u64,
    histories: Cache<History, { 1 << 14 }>,
}

impl Sampler {
    /// Whether the run has become too long to time everything.
    pub fn has_begun(&self) -> bool {
        self.launches > ALWAYS_TIMED
    }

    /// The likely nanoseconds of a launch that need not be timed. Launches that are alike in
    /// kernel, size and call site have the same `class`.
    pub fn estimate(&mut self, class: u64) -> Option<u64> {
        self.launches += 1;
        let has_begun = self.has_begun();
        let history = self.histories.get_mut(class)?;
        if !has_begun || !history.is_short_and_steady() {
            return None;
        }
        if history.countdown == 0 {
            // The distance varies by half, so that it follows no period of the program.
            let usual = u64::from(history.streak / 2).clamp(20, 60);
            let scattered = self.launches.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
            history.countdown = usual / 2 + scattered % usual;
            return None;
        }
        history.countdown -= 1;
        Some(history.mean.max(1))
    }

    pub fn learn(&mut self, class: u64, duration: u64) {
        let first = History {
            mean: duration,
            deviation: 0,
            streak: 0,
            streak_needed: FIRST_STREAK,
            countdown: 0,
        };
        let history = self.histories.entry(class).or_insert(first);
        if duration > history.mean.saturating_mul(4).saturating_add(OUTLIER) {
            history.streak = 0;
            history.streak_needed = (history.streak_needed * 2).min(LONGEST_STREAK);
        }
        let blend = |mean: u64, latest: u64| mean - mean / 8 + latest / 8;
        history.deviation = blend(history.deviation, duration.abs_diff(history.mean));
        history.mean = blend(history.mean, duration);
        history.streak = history.streak.saturating_add(1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of 21,000 launches: how many were timed, and their total with the estimates over the true
    /// one.
    fn sample(duration: impl Fn(u64) -> u64) -> (u64, f64) {
        let (mut sampler, mut timed, mut total) = (Sampler::default(), 0, 0);
        for launch in 0..21_000 {
            total += sampler.estimate(1).unwrap_or_else(|| {
                sampler.learn(1, duration(launch));
                timed += 1;
                duration(launch)
            });
        }
        (timed, total as f64 / (0..21_000).map(duration).sum::<u64>() as f64)
    }

    #[test]
    fn few_steady_launches_are_timed() {
        let (timed, ratio) = sample(|launch| 5000 + launch % 20 * 100);
        assert!((1300..1400).contains(&timed) && (ratio - 1.0).abs() < 0.02, "{timed} {ratio}");
    }

    #[test]
    fn long_unsteady_and_rarely_long_launches_are_all_timed() {
        assert_eq!(sample(|_| 300_000).0, 21_000);
        assert_eq!(sample(|launch| 5000 + launch % 2 * 60_000).0, 21_000);
        assert_eq!(sample(|launch| if launch % 200 == 199 { 2_000_000 } else { 5000 }).0, 21_000);
    }

    #[test]
    fn a_lasting_change_is_followed() {
        let (_, ratio) = sample(|launch| if launch < 10_000 { 5000 } else { 1_000_000 });
        assert!((ratio - 1.0).abs() < 0.02, "{ratio}");
    }
}
