//! Bounds the bytes that the recorder looks at, however long the program runs.

use crate::os::clock;

/// `AT_FIRST` bytes, and one more for each `NANOSECONDS_PER_BYTE` since the first were spent.
#[derive(Default)]
pub struct Allowance<const AT_FIRST: u64, const NANOSECONDS_PER_BYTE: u64> {
    spent: u64,
    since: Option<u64>,
}

impl<const AT_FIRST: u64, const NANOSECONDS_PER_BYTE: u64>
    Allowance<AT_FIRST, NANOSECONDS_PER_BYTE>
{
    /// Spends nothing if that many are not left.
    pub fn spend(&mut self, bytes: u64) -> bool {
        let now = clock::nanoseconds();
        let earned = (now - *self.since.get_or_insert(now)) / NANOSECONDS_PER_BYTE;
        let is_affordable = self.spent + bytes <= AT_FIRST + earned;
        self.spent += if is_affordable { bytes } else { 0 };
        is_affordable
    }
}
