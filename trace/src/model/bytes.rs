//! The bytes that a command touches: a run, or a box of rows and slices.

use std::ops::Range;

/// How many rows of two boxes are compared before giving up. No image has that many.
const MAX_ROWS_COMPARED: u64 = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bytes {
    start: u64,
    end: u64,
    row_len: u64,
    row_pitch: u64,
    slice_pitch: u64,
    rows: u32,
    is_exact: bool,
}

impl Bytes {
    pub fn run(start: u64, len: u64) -> Self {
        let end = start.saturating_add(len);
        let len = end - start;
        Self { start, end, row_len: len, row_pitch: len, slice_pitch: len, rows: 1, is_exact: true }
    }

    /// Some of the bytes in the span of these; the trace does not say which.
    pub fn somewhere(&self) -> Self {
        Self { is_exact: false, ..Self::run(self.start, self.end - self.start) }
    }

    /// A box as the rectangle calls give it, in bytes, rows and slices. A pitch of 0 means packed.
    /// `None` if the numbers describe no box.
    pub fn rectangle(
        base: u64,
        origin: [u64; 3],
        region: [u64; 3],
        pitches: [u64; 2],
    ) -> Option<Self> {
        let [row_len, rows, slices] = region;
        let row_pitch = if pitches[0] == 0 { row_len } else { pitches[0] };
        let packed_slice = row_pitch.checked_mul(rows)?;
        let slice_pitch = if pitches[1] == 0 { packed_slice } else { pitches[1] };
        if region.contains(&0) || row_pitch < row_len || slice_pitch < packed_slice {
            return None;
        }
        let offset = |x: u64, y: u64, z: u64| {
            x.checked_add(y.checked_mul(row_pitch)?)?.checked_add(z.checked_mul(slice_pitch)?)
        };
        let start = base.checked_add(offset(origin[0], origin[1], origin[2])?)?;
        let end = start.checked_add(offset(row_len, rows - 1, slices - 1)?)?;
        if end - start == row_len * rows * slices {
            return Some(Self::run(start, end - start));
        }
        Some(Self {
            start,
            end,
            row_len,
            row_pitch,
            slice_pitch,
            rows: rows.try_into().ok()?,
            is_exact: true,
        })
    }

    /// From the first byte to the last, gaps included.
    pub fn span(&self) -> Range<u64> {
        self.start..self.end
    }

    pub fn is_exact(&self) -> bool {
        self.is_exact
    }

    /// The bytes, if they are known and have no gaps.
    pub fn as_run(&self) -> Option<Range<u64>> {
        (self.is_exact && self.has_no_gaps()).then(|| self.span())
    }

    fn has_no_gaps(&self) -> bool {
        self.row_len == self.end - self.start
    }

    fn slices(&self) -> u64 {
        (self.end - self.start).div_ceil(self.slice_pitch.max(1))
    }

    /// How many bytes there are, if that is known.
    pub fn count(&self) -> Option<u64> {
        let boxed = || self.row_len * u64::from(self.rows) * self.slices();
        self.is_exact.then(|| if self.has_no_gaps() { self.row_len } else { boxed() })
    }

    /// Whether the two certainly share a byte.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.shares_byte(other) == Some(true)
    }

    /// A quick test that rules out most pairs.
    pub fn spans_meet(&self, other: &Self) -> bool {
        self.start.max(other.start) < self.end.min(other.end)
    }

    /// Whether every byte of `other` is certainly among these.
    pub fn covers(&self, other: &Self) -> bool {
        self.is_exact
            && self.start <= other.start
            && other.end <= self.end
            && (self.has_no_gaps() || self == other)
    }

    fn shares_byte(&self, other: &Self) -> Option<bool> {
        if !self.spans_meet(other) {
            return Some(false);
        }
        match (self.is_exact, other.is_exact) {
            (true, true) if self.has_no_gaps() && other.has_no_gaps() => Some(true),
            (true, true) => self.compare_rows(other),
            _ => (self.covers(other) || other.covers(self)).then_some(true),
        }
    }

    fn compare_rows(&self, other: &Self) -> Option<bool> {
        // Tiles of one grid that lie in different columns, which is the usual case.
        let pitch = self.row_pitch;
        if pitch == other.row_pitch && [self, other].iter().all(|it| it.slice_pitch % pitch == 0) {
            let (left, right) =
                if self.start <= other.start { (self, other) } else { (other, self) };
            let distance = (right.start - left.start) % pitch;
            if distance >= left.row_len && right.row_len <= pitch - distance {
                return Some(false);
            }
        }
        let row_count = |bytes: &Self| u64::from(bytes.rows) * bytes.slices();
        let (few, many) =
            if row_count(self) <= row_count(other) { (self, other) } else { (other, self) };
        let meets = (0..row_count(few).min(MAX_ROWS_COMPARED)).any(|row| {
            let (slice, row) = (row / u64::from(few.rows), row % u64::from(few.rows));
            let start = few.start + slice * few.slice_pitch + row * few.row_pitch;
            many.first_byte_from(start).is_some_and(|byte| byte < start + few.row_len)
        });
        (meets || row_count(few) <= MAX_ROWS_COMPARED).then_some(meets)
    }

    fn first_byte_from(&self, address: u64) -> Option<u64> {
        if address >= self.end {
            return None;
        }
        let offset = address.saturating_sub(self.start);
        let (slice, in_slice) = (offset / self.slice_pitch, offset % self.slice_pitch);
        let (row, in_row) = (in_slice / self.row_pitch, in_slice % self.row_pitch);
        let rows = u64::from(self.rows);
        let next = if row < rows && in_row < self.row_len {
            offset
        } else if row + 1 < rows {
            offset - in_row + self.row_pitch
        } else {
            (slice + 1) * self.slice_pitch
        };
        Some(self.start + next)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    fn boxes() -> impl Strategy<Value = (Bytes, BTreeSet<u64>)> {
        (0..40u64, [1..5u64, 1..4, 1..4], 0..4u64, 0..9u64).prop_map(
            |(base, region, row_gap, slice_gap)| {
                let row_pitch = region[0] + row_gap;
                let slice_pitch = row_pitch * region[1] + slice_gap;
                let rows = (0..region[2]).flat_map(|z| {
                    (0..region[1]).map(move |y| base + z * slice_pitch + y * row_pitch)
                });
                let every_byte = rows.flat_map(|row| row..row + region[0]).collect();
                (
                    Bytes::rectangle(base, [0; 3], region, [row_pitch, slice_pitch]).unwrap(),
                    every_byte,
                )
            },
        )
    }

    fn seeded() -> ProptestConfig {
        let rng_seed = prop::test_runner::RngSeed::Fixed(1);
        ProptestConfig { cases: 2000, rng_seed, ..Default::default() }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn boxes_agree_with_their_sets_of_bytes((a, a_bytes) in boxes(), (b, b_bytes) in boxes()) {
            prop_assert_eq!(a.shares_byte(&b), Some(!a_bytes.is_disjoint(&b_bytes)));
            prop_assert_eq!(a.count(), Some(a_bytes.len() as u64));
            prop_assert!(!a.covers(&b) || a_bytes.is_superset(&b_bytes));
        }
    }

    #[test]
    fn an_unknown_part_proves_an_overlap_only_with_the_whole() {
        let part = Bytes::run(0, 100).somewhere();
        assert!(part.overlaps(&Bytes::run(0, 100)));
        assert!(!part.overlaps(&Bytes::run(0, 50)));
        assert_eq!(part.shares_byte(&Bytes::run(0, 50)), None);
    }
}
