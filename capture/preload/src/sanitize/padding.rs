//! What a new buffer gets: guard bytes after its end, and a pattern in place of undefined contents.

use std::ops::Range;

use crate::data;
use crate::log::Slot;
use crate::os::memory;
use crate::wire::outcome;

/// A guard is this many times its buffer, within these bounds. That catches a size in elements
/// where bytes were meant.
const GUARD_FACTOR: u64 = 4;
const SMALLEST_GUARD: u64 = 4 << 10;
const LARGEST_GUARD: u64 = 1 << 20;
const LARGEST_FILLED: u64 = 256 << 20;

#[derive(Clone, Copy, Default)]
pub struct Padding {
    pub guard: u64,
    pub pattern: Option<u32>,
}

impl Padding {
    /// With its guard, the buffer has at most `limit` bytes, which is no less than `size`.
    pub fn new(size: u64, limit: u64) -> Option<Self> {
        let wanted = size.saturating_mul(GUARD_FACTOR).clamp(SMALLEST_GUARD, LARGEST_GUARD);
        // Whole pages, so that pinned buffers share none.
        let padded = size.checked_add(wanted)?.checked_next_multiple_of(memory::PAGE)?.min(limit);
        Some(Self { guard: padded - size, pattern: None })
    }

    /// For a buffer whose contents are undefined.
    pub fn with_pattern(self, size: u64, call_site: u64) -> Self {
        let pattern = (size <= LARGEST_FILLED).then(|| data::new_pattern(call_site)).flatten();
        Self { pattern, ..self }
    }

    pub fn log(&self, outcome: &Slot) {
        outcome.set(outcome::GUARD, self.guard);
        outcome.set(outcome::PATTERN, self.pattern.unwrap_or(0).into());
    }
}

/// The whole pages of a pinned allocation that hold nothing in use but these bytes.
pub fn own_pages(bytes: Range<u64>, allocation: Range<u64>, guard: u64) -> Option<Range<u64>> {
    let (size, page) = (allocation.end - allocation.start, memory::page_size());
    // PyTorch's and CuPy's pools round each request up to a power of two.
    let is_rounded_up =
        bytes.start == allocation.start && (bytes.end - bytes.start).next_power_of_two() == size;
    let is_last = bytes.end == allocation.end || is_rounded_up;
    let end = if is_last { allocation.end + guard } else { bytes.end };
    let last = bytes.end.next_multiple_of(page).min(end - end % page);
    Some(bytes.start.next_multiple_of(page)..last).filter(|pages| !pages.is_empty())
}

#[test]
fn only_pages_that_a_download_has_to_itself_are_given() {
    let page = memory::page_size();
    let start = 100 * page;
    let pages = |offset, length, size| {
        let pages = own_pages(start + offset..start + offset + length, start..start + size, page)?;
        Some((pages.start - start) / page..(pages.end - start) / page)
    };
    let size = 3 * page + 8;
    assert_eq!(pages(0, size, size), Some(0..4));
    assert_eq!(pages(4, size - 8, size), Some(1..3));
    assert_eq!(pages(0, 64, size), None);
    assert_eq!([pages(0, 400, 512), pages(0, 256, 512)], [Some(0..1), None]);
}
