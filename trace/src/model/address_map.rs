use std::collections::BTreeMap;
use std::ops::Range;

/// Ranges of addresses, which may overlap, each with a key that is unique at its start and a value.
///
/// Ranges are sorted by the power of two of their length first. That bounds how far below an
/// address a range that reaches it can start, so a look-up passes few that it does not return.
#[derive(Debug)]
pub struct AddressMap<K, V = ()>(BTreeMap<(u32, u64, Option<K>), (u64, V)>);

impl<K, V> Default for AddressMap<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

/// The range is shorter than two to the power of this.
fn size_class(range: &Range<u64>) -> u32 {
    u64::BITS - range.end.saturating_sub(range.start).leading_zeros()
}

impl<K: Ord + Copy, V> AddressMap<K, V> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn insert(&mut self, range: Range<u64>, key: K, value: V) {
        self.0.insert((size_class(&range), range.start, Some(key)), (range.end, value));
    }

    pub fn remove(&mut self, range: Range<u64>, key: K) -> Option<V> {
        self.0.remove(&(size_class(&range), range.start, Some(key))).map(|(_, value)| value)
    }

    pub fn retain(&mut self, mut is_wanted: impl FnMut(&V) -> bool) {
        self.0.retain(|_, (_, value)| is_wanted(value));
    }

    /// Short ranges first.
    pub fn overlapping(&self, Range { start, end }: Range<u64>) -> impl Iterator<Item = (K, &V)> {
        let class_from = |class| self.0.range((class, 0, None)..).next().map(|(key, _)| key.0);
        let first = class_from(0).filter(|_| start < end);
        std::iter::successors(first, move |class| class_from(class + 1))
            .flat_map(move |class| {
                let lowest = start.saturating_sub(1u64.checked_shl(class).unwrap_or(u64::MAX));
                self.0.range((class, lowest, None)..(class, end, None))
            })
            .filter(move |(_, (own_end, _))| *own_end > start)
            .filter_map(|((.., key), (_, value))| Some(((*key)?, value)))
    }

    pub fn containing(&self, address: u64) -> impl Iterator<Item = (K, &V)> {
        self.overlapping(address..address.saturating_add(1))
    }
}

#[test]
fn a_long_range_is_found_behind_any_number_of_short_ones() {
    let mut map = AddressMap::default();
    map.insert(0..u64::MAX, 0, ());
    (1..1000).for_each(|key| map.insert(key * 10..key * 10 + 5, key, ()));
    let at = |address| map.containing(address).map(|(key, _)| key).collect::<Vec<_>>();
    assert_eq!([at(9994), at(9995)], [vec![999, 0], vec![0]]);
    assert_eq!(map.overlapping(14..31).count(), 4);
}
