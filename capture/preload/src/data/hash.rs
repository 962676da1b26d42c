//! A keyed hash of bytes, at the speed of memory.
//!
//! XXH3 takes the data, and SipHash under a random key finishes, so that a hash in a trace cannot
//! be used to test a guess at the data. The key never leaves the process.

use std::hash::{BuildHasher, Hasher as _, RandomState};

use twox_hash::XxHash3_64;

use crate::os::containers::PerProcess;

/// The longest pattern that makes data uniform: a vector of four floats.
const PATTERN: usize = 16;

static KEY: PerProcess<RandomState> = PerProcess::new();

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Digest {
    /// Never 0.
    pub hash: u64,
    /// The bytes are two or more copies of a pattern of 1, 2, 4, 8 or 16 bytes.
    pub is_uniform: bool,
}

pub fn hash(bytes: &[u8]) -> u64 {
    keyed(XxHash3_64::oneshot(bytes))
}

fn keyed(hash: u64) -> u64 {
    KEY.get_or_init(RandomState::new).hash_one(hash).max(1)
}

/// The result does not depend on how the bytes are split among calls of `write`.
pub struct Hasher {
    xxh3: XxHash3_64,
    length: usize,
    first_bytes: [u8; PATTERN],
    /// Whether each byte so far equals the one `PATTERN` before it.
    is_periodic: bool,
}

impl Hasher {
    pub fn new() -> Self {
        Self { xxh3: XxHash3_64::new(), length: 0, first_bytes: [0; PATTERN], is_periodic: true }
    }

    pub fn write(&mut self, bytes: &[u8]) {
        self.xxh3.write(bytes);
        let (start, rest) = bytes.split_at(bytes.len().min(PATTERN));
        for (position, &byte) in (self.length..).zip(start) {
            if position < PATTERN {
                self.first_bytes[position] = byte;
            }
            self.is_periodic &= byte == self.first_bytes[position % PATTERN];
        }
        self.is_periodic = self.is_periodic && bytes.starts_with(rest);
        self.length += bytes.len();
    }

    pub fn finish(self) -> Digest {
        let first_bytes = &self.first_bytes[..self.length.min(PATTERN)];
        let repeats = |size: usize| {
            self.length >= 2 * size
                && self.length.is_multiple_of(size)
                && first_bytes.starts_with(&first_bytes[size..])
        };
        Digest {
            hash: keyed(self.xxh3.finish()),
            is_uniform: self.is_periodic && [1, 2, 4, 8, PATTERN].into_iter().any(repeats),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn digest(bytes: &[u8], piece: usize) -> Digest {
        let mut hasher = Hasher::new();
        bytes.chunks(piece).for_each(|part| hasher.write(part));
        hasher.finish()
    }

    #[test]
    fn splitting_changes_nothing() {
        for bytes in [(0..1000).map(|i| (i * 7) as u8).collect(), [1, 2, 3, 4].repeat(250)] {
            for piece in [1, 3, 16, 63, 64, 65, 200] {
                assert_eq!(digest(&bytes, piece), digest(&bytes, 1000));
            }
        }
    }

    #[test]
    fn every_bit_and_the_length_count() {
        let zeros = [0; 300];
        let mut seen = HashSet::new();
        for length in 0..=300 {
            assert!(seen.insert(digest(&zeros[..length], 300).hash));
        }
        for bit in 0..300 * 8 {
            let mut bytes = zeros;
            bytes[bit / 8] = 1 << (bit % 8);
            let changed = digest(&bytes, 300);
            assert!(seen.insert(changed.hash) && !changed.is_uniform, "bit {bit}");
        }
    }

    #[test]
    fn uniform_means_a_repeated_short_pattern() {
        let uniform = |bytes: &[u8]| digest(bytes, 50).is_uniform;
        let counting: Vec<u8> = (0..32).collect();
        assert!(uniform(&[0; 4]) && uniform(&[9; 1001]));
        assert!(uniform(&1.5f32.to_ne_bytes().repeat(33)) && uniform(&counting[..16].repeat(9)));
        assert!(!uniform(&1.5f32.to_ne_bytes()) && !uniform(&counting.repeat(9)));
        assert!(!uniform(&[1, 2, 3].repeat(64)) && !uniform(&[1, 2].repeat(64)[..127]));
    }
}
