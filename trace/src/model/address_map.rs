use std::collections::BTreeMap;
use std::ops::Range;

/// Ranges of host addresses, which may overlap, each with a value.
#[derive(Debug)]
pub struct AddressMap<T>(BTreeMap<(u64, T), u64>);

impl<T> Default for AddressMap<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord + Copy + Default> AddressMap<T> {
    /// How many ranges a look-up passes. It can miss one that encloses more than this many.
    const REACH: usize = 16;

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn insert(&mut self, range: Range<u64>, value: T) {
        self.0.insert((range.start, value), range.end);
    }

    pub fn remove(&mut self, start: u64, value: T) {
        self.0.remove(&(start, value));
    }

    /// Highest first. `T::default()` must be the least value.
    pub fn overlapping(&self, range: Range<u64>) -> impl Iterator<Item = (Range<u64>, T)> + '_ {
        (self.0.range(..(range.end, T::default())).rev().take(Self::REACH))
            .filter(move |(_, end)| **end > range.start)
            .map(|(&(start, value), &end)| (start..end, value))
    }

    #[inline]
    pub fn containing(&self, address: u64) -> Option<(Range<u64>, T)> {
        if self.0.is_empty() {
            return None;
        }
        self.overlapping(address..address.saturating_add(1)).next()
    }
}
