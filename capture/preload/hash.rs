//! A keyed hash of all the bytes of a transfer, at the speed of memory.
//!
//! Four lanes of folded multiplication take the data, and SipHash under a second key finishes, so
//! that a hash tells nothing about the lanes. The keys never leave the process.

use std::hash::{BuildHasher, RandomState};

use crate::sys::fold;

const BLOCK: usize = 64;
/// The longest pattern that makes data uniform: a vector of four floats.
const PATTERN: usize = 16;

pub struct Key {
    lanes: [u64; 8],
    finish: RandomState,
}

impl Key {
    pub fn random() -> Self {
        let source = RandomState::new();
        Self { lanes: std::array::from_fn(|i| source.hash_one(i)), finish: RandomState::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Digest {
    /// Never 0.
    pub hash: u64,
    /// The bytes are two or more copies of a pattern of 1, 2, 4, 8 or 16 bytes.
    pub uniform: bool,
}

/// The result does not depend on how the bytes are split among calls of `write`.
pub struct Hasher<'a> {
    key: &'a Key,
    lanes: [u64; 4],
    length: u64,
    /// The bytes after the last whole block.
    tail: [u8; BLOCK],
    pattern: [u8; PATTERN],
    /// Whether every whole block so far repeats the pattern.
    periodic: bool,
}

impl<'a> Hasher<'a> {
    pub fn new(key: &'a Key) -> Self {
        let lanes = std::array::from_fn(|lane| key.lanes[4 + lane]);
        Self { key, lanes, length: 0, tail: [0; BLOCK], pattern: [0; PATTERN], periodic: true }
    }

    pub fn write(&mut self, mut bytes: &[u8]) {
        if let Some(missing) = self.pattern.get_mut(self.length as usize..) {
            missing.iter_mut().zip(bytes).for_each(|(to, &byte)| *to = byte);
        }
        let held = self.length as usize % BLOCK;
        self.length += bytes.len() as u64;
        if held > 0 {
            let (first, rest) = bytes.split_at(bytes.len().min(BLOCK - held));
            self.tail[held..][..first.len()].copy_from_slice(first);
            if held + first.len() < BLOCK {
                return;
            }
            self.blocks(&[self.tail]);
            bytes = rest;
        }
        let (blocks, rest) = bytes.as_chunks();
        self.blocks(blocks);
        self.tail[..rest.len()].copy_from_slice(rest);
    }

    fn blocks(&mut self, blocks: &[[u8; BLOCK]]) {
        let (mut lanes, key) = (self.lanes, self.key.lanes);
        let mut periodic = self.periodic;
        for block in blocks {
            let words = block.as_chunks::<8>().0;
            let word = |index: usize| u64::from_ne_bytes(words[index]);
            for lane in 0..4 {
                // The addition keeps the earlier blocks in play even if a factor is zero.
                let mixed = fold(word(2 * lane) ^ key[lane], word(2 * lane + 1) ^ lanes[lane]);
                lanes[lane] = lanes[lane].wrapping_add(mixed);
            }
            periodic = periodic && block.as_chunks().0.iter().all(|part| *part == self.pattern);
        }
        (self.lanes, self.periodic) = (lanes, periodic);
    }

    pub fn finish(self) -> Digest {
        let length = self.length as usize;
        let tail = &self.tail[..length % BLOCK];
        let pattern = &self.pattern[..length.min(PATTERN)];
        let repeats = |bytes: &[u8], size| bytes.chunks(size).all(|part| pattern.starts_with(part));
        let fits = |size: usize| {
            length >= 2 * size
                && length.is_multiple_of(size)
                && repeats(pattern, size)
                && repeats(tail, size)
        };
        Digest {
            hash: self.key.finish.hash_one((self.lanes, self.length, tail)).max(1),
            uniform: self.periodic && [1, 2, 4, 8, PATTERN].into_iter().any(fits),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn digest(key: &Key, bytes: &[u8], piece: usize) -> Digest {
        let mut hasher = Hasher::new(key);
        bytes.chunks(piece).for_each(|part| hasher.write(part));
        hasher.finish()
    }

    #[test]
    fn splitting_changes_nothing() {
        let key = Key::random();
        for bytes in [(0..1000).map(|i| (i * 7) as u8).collect(), [1, 2, 3, 4].repeat(250)] {
            for piece in [1, 3, 16, 63, 64, 65, 200] {
                assert_eq!(digest(&key, &bytes, piece), digest(&key, &bytes, 1000));
            }
        }
    }

    #[test]
    fn every_bit_the_length_and_the_key_count() {
        let (key, zeros) = (Key::random(), [0; 300]);
        let mut seen = HashSet::from([digest(&Key::random(), &zeros, 300).hash]);
        for length in 0..=300 {
            assert!(seen.insert(digest(&key, &zeros[..length], 300).hash));
        }
        for bit in 0..300 * 8 {
            let mut bytes = zeros;
            bytes[bit / 8] = 1 << (bit % 8);
            let changed = digest(&key, &bytes, 300);
            assert!(seen.insert(changed.hash) && !changed.uniform, "bit {bit}");
        }
    }

    #[test]
    fn uniform_means_a_repeated_short_pattern() {
        let uniform = |bytes: &[u8]| digest(&Key::random(), bytes, 50).uniform;
        let counting: Vec<u8> = (0..32).collect();
        assert!(uniform(&[0; 4]) && uniform(&[9; 1001]));
        assert!(uniform(&1.5f32.to_ne_bytes().repeat(33)) && uniform(&counting[..16].repeat(9)));
        assert!(!uniform(&1.5f32.to_ne_bytes()) && !uniform(&counting.repeat(9)));
        assert!(!uniform(&[1, 2, 3].repeat(64)) && !uniform(&[1, 2].repeat(64)[..127]));
    }
}
