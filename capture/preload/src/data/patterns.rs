//! The words that `--sanitize` fills new buffers with, and the search for them in a download.
//!
//! Each is a NaN as a `float`, and two are one as a `double`, so arithmetic on many devices keeps
//! them. Its low bits tell where the buffer was created.

use std::sync::Mutex;

use super::layout::{Layout, Readable};
use crate::log::Slot;
use crate::os::containers::{Map, PerProcess, key};
use crate::wire::outcome;

/// The patterns lie in this range, well away from the usual NaNs and from `INT_MAX`.
const LOWEST: u32 = 0x7FF8_1000;
const RANGE: u32 = 1 << 18;
const MAX_PATTERNS: usize = 4096;
/// The buffers of one call site take turns with this many patterns.
const PER_SITE: u64 = 8;
/// A counter that starts from the pattern is recognized up to this count.
const NEAR: u32 = 1 << 16;
/// What NVIDIA's GPUs make of any NaN in `float` arithmetic.
const CANONICAL_NAN: u32 = 0x7FFF_FFFF;

static PATTERNS: PerProcess<Mutex<Patterns>> = PerProcess::new();

#[derive(Default)]
struct Patterns {
    /// How many buffers each call site has created.
    counts: Map<u64>,
    /// By call site and turn.
    given: Map<u32>,
    all: Map<()>,
}

/// For a new buffer. `None` once there are too many call sites.
pub fn new_pattern(call_site: u64) -> Option<u32> {
    let Patterns { counts, given, all } = &mut *PATTERNS.lock();
    if all.len() == MAX_PATTERNS && !counts.contains_key(&call_site) {
        return None;
    }
    let count = counts.entry(call_site).or_default();
    *count += 1;
    let turn = key((call_site, *count % PER_SITE));
    if all.len() < MAX_PATTERNS && !given.contains_key(&turn) {
        // The odd factor scatters them, so that one plus a small number is hardly another.
        let pattern = LOWEST + (all.len() as u32 + 1).wrapping_mul(0x2_78DD) % RANGE;
        given.insert(turn, pattern);
        all.insert(pattern.into(), ());
    }
    given.get(&turn).copied()
}

/// Asks for a download to be searched.
#[derive(Clone, Copy)]
pub struct Search {
    /// The pattern of the buffer that is read.
    pub own: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Matches {
    count: u64,
    first: u64,
}

impl Matches {
    fn add(&mut self, position: u64) {
        self.first = if self.count == 0 { position } else { self.first };
        self.count += 1;
    }
}

/// The words of a download that may be patterns.
#[derive(Default)]
struct Tally {
    words: u64,
    exact: Map<Matches>,
    /// The buffer's own pattern, or a little more.
    near: Matches,
    canonical: Matches,
}

impl Search {
    pub fn run(self, layout: &Layout, readable: Readable, outcome: &Slot) {
        let Some(tally) = self.tally(layout, readable) else { return };
        let Some((pattern, Matches { count, first })) = self.choose(tally) else {
            return outcome.set(outcome::UNWRITTEN, outcome::NO_PATTERN);
        };
        outcome.set(outcome::UNWRITTEN_BYTES, count * 4);
        outcome.set(outcome::UNWRITTEN_FIRST, first * 4);
        outcome.set(outcome::UNWRITTEN, pattern.into());
    }

    fn is_near(self, word: u32) -> bool {
        self.own.is_some_and(|own| word.wrapping_sub(own) < NEAR)
    }

    fn tally(self, layout: &Layout, readable: Readable) -> Option<Tally> {
        let mut tally = Tally::default();
        layout.read(readable, |piece| {
            for word in piece.as_chunks().0.iter().map(|&word| u32::from_ne_bytes(word)) {
                if word.wrapping_sub(LOWEST) < RANGE {
                    tally.exact.entry(word.into()).or_default().add(tally.words);
                }
                if self.is_near(word) {
                    tally.near.add(tally.words);
                } else if word == CANONICAL_NAN {
                    tally.canonical.add(tally.words);
                }
                tally.words += 1;
            }
        })?;
        let patterns = PATTERNS.lock();
        tally.exact.retain(|word, _| patterns.all.contains_key(word));
        Some(tally)
    }

    /// Another buffer's pattern says the most, and a NaN without a pattern the least.
    fn choose(self, Tally { words, mut exact, near, canonical }: Tally) -> Option<(u32, Matches)> {
        // Random data has any one word now and then, so a larger download takes more matches.
        let by_chance = [16, 1 << 12, 1 << 16, 1 << 20, 1 << 24];
        let by_chance = by_chance.iter().filter(|&&size| words > size).count() as u64;
        let own = self.own.and_then(|own| exact.remove(&own.into())).unwrap_or_default();
        let others = exact.into_iter().map(|(word, matches)| (word as u32, matches));
        let spread = others.max_by_key(|(_, matches)| matches.count).filter(|&(word, matches)| {
            matches.count > by_chance && (!self.is_near(word) || 2 * matches.count > near.count)
        });
        let has_counters = near.count * 16 >= words && near.count >= words.clamp(1, 2);
        let is_own = own.count > by_chance.saturating_sub(2);
        let kept = (is_own || has_counters).then_some(if has_counters { near } else { own });
        let lost = (canonical.count > by_chance).then_some((CANONICAL_NAN, canonical));
        spread.or(self.own.zip(kept)).or(lost)
    }
}

#[test]
fn a_pattern_is_told_from_data_and_from_another_buffers() {
    let [own, other] = [1, 2].map(|site| new_pattern(site).unwrap());
    assert!(
        f32::from_bits(own).is_nan() && f64::from_bits(u64::from(own) * 0x1_0000_0001).is_nan()
    );
    let find = |word: &dyn Fn(u32) -> u32| {
        let words: Vec<u32> = (0..10_000).map(word).collect();
        let layout = Layout::linear(words.as_ptr() as u64, 40_000).unwrap();
        let search = Search { own: Some(own) };
        let found = search.choose(search.tally(&layout, Readable::Surely).unwrap());
        found.map(|(pattern, Matches { count, first })| (pattern, count, first))
    };
    assert_eq!(find(&|at| if at == 9999 { own } else { at }), Some((own, 1, 9999)));
    assert_eq!(find(&|at| own + at % 300), Some((own, 10_000, 0)));
    assert_eq!(find(&|at| if at < 9900 { own } else { other }), Some((other, 100, 9900)));
    assert_eq!(find(&|at| if at == 5 { other } else { at }), None);
    assert_eq!(find(&|at| [0x7FC0_0000, 0x7FF8_0000, u32::MAX][at as usize % 3]), None);
    assert_eq!(find(&|_| CANONICAL_NAN), Some((CANONICAL_NAN, 10_000, 0)));
}
