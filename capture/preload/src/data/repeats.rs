//! Decides which large transfers are worth a full hash, which can take longer than the transfer.
//!
//! Rules look for bytes that are moved twice. A sample of a transfer is cheap, and if no earlier
//! transfer had that sample, none had those bytes. But the first of two equal transfers needs its
//! hash too, before the second shows that it does. So a call site is also hashed the first time,
//! and for as long as its bytes keep coming back.

use crate::os::containers::{Cache, key};

const REMEMBERED: usize = 1 << 14;
/// The most transfers of new bytes that one call site can have hashed in advance.
const MAX_CREDIT: u32 = 64;
const LONGEST_PAUSE: u32 = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    Hash,
    /// No recent transfer had these bytes.
    SkipNew,
    /// The sample has been misleading: it stays the same while other bytes change.
    SkipMisleading,
}

/// A transfer, as far as it is known without a full hash.
#[derive(Clone, Copy)]
pub struct Sampled {
    pub sample: u64,
    pub call_site: u64,
    pub address: u64,
}

impl Sampled {
    /// Arrays that are mostly zero have equal samples, so the address tells them apart.
    fn array(self) -> u64 {
        key((self.sample, self.address))
    }
}

/// For an array whose sample repeats.
#[derive(Default)]
struct Misses {
    /// Full hashes in a row that matched no other.
    count: u32,
    /// Transfers that are still to be skipped.
    pause: u32,
}

#[derive(Default)]
pub struct Repeats {
    /// The call site of the latest transfer with each sample.
    sites: Cache<u64, REMEMBERED>,
    /// By call site: how many more transfers of new bytes to hash.
    credits: Cache<u32, REMEMBERED>,
    /// The array of the latest transfer with each full hash.
    arrays: Cache<u64, REMEMBERED>,
    misses: Cache<Misses, REMEMBERED>,
}

impl Repeats {
    pub fn choose(&mut self, transfer: Sampled) -> Choice {
        let earlier_site = self.sites.insert(transfer.sample, transfer.call_site);
        let credit = self.credits.entry(transfer.call_site).or_insert(1);
        let Some(earlier_site) = earlier_site else {
            let Some(rest) = credit.checked_sub(1) else { return Choice::SkipNew };
            *credit = rest;
            return Choice::Hash;
        };
        let misses = self.misses.entry(transfer.array()).or_default();
        if misses.pause > 0 {
            misses.pause -= 1;
            return Choice::SkipMisleading;
        }
        let credit = self.credits.entry(earlier_site).or_default();
        *credit = (*credit + 2).min(MAX_CREDIT);
        Choice::Hash
    }

    /// Takes the full hash that was chosen, and returns whether an earlier transfer had it.
    pub fn learn(&mut self, transfer: Sampled, hash: u64) -> bool {
        if let Some(earlier) = self.arrays.insert(hash, transfer.array()) {
            self.misses.remove(earlier);
            self.misses.remove(transfer.array());
            return true;
        }
        let misses = self.misses.entry(transfer.array()).or_default();
        misses.count += 1;
        // Only two hashes in a row can show a repeat. The pauses are 8, 32, 128 and so on.
        if misses.count.is_multiple_of(2) {
            misses.pause = 2u32.saturating_pow(misses.count + 1).min(LONGEST_PAUSE);
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes each transfer's call site, sample and full hash, and returns the hashed ones'
    /// positions.
    fn hashed(transfers: impl Iterator<Item = [u64; 3]>) -> Vec<usize> {
        let mut repeats = Repeats::default();
        let mut is_hashed = |[call_site, sample, hash]: [u64; 3]| {
            let transfer = Sampled { sample, call_site, address: call_site };
            (repeats.choose(transfer) == Choice::Hash).then(|| repeats.learn(transfer, hash))
        };
        transfers.enumerate().filter_map(|(at, transfer)| is_hashed(transfer).map(|_| at)).collect()
    }

    #[test]
    fn new_bytes_are_hashed_once_for_each_site() {
        assert_eq!(hashed((0..100).map(|i| [i % 2, i, i])), [0, 1]);
    }

    #[test]
    fn repeated_uploads_and_round_trips_are_always_hashed() {
        assert_eq!(hashed((0..50).map(|_| [1, 7, 7])).len(), 50);
        assert_eq!(hashed((0..50).map(|i| [i % 2, i / 2, i / 2])).len(), 50);
        // The same, where the sample misses what changes from one round to the next.
        assert_eq!(hashed((0..50).map(|i| [i % 2, 7, i / 2])).len(), 50);
    }

    #[test]
    fn bytes_that_begin_to_repeat_lose_one_hash() {
        assert_eq!(hashed((0..8).map(|i| [1, i.min(4), i.min(4)])), [0, 5, 6, 7]);
    }

    #[test]
    fn a_misleading_sample_is_tried_ever_less() {
        assert_eq!(hashed((0..100).map(|i| [1, 7, i])), [0, 1, 10, 11, 44, 45]);
    }
}
