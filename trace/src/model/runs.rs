//! A set of sequence numbers, kept as runs.

/// Past this many runs the two oldest are joined, which adds the numbers between them.
const MAX_RUNS: usize = 1024;

#[derive(Debug, Default)]
pub(super) struct Runs {
    /// Every number from 1 to this is in the set.
    prefix: u32,
    /// Sorted and apart from each other and from the prefix.
    rest: Vec<(u32, u32)>,
}

impl Runs {
    #[inline]
    pub fn prefix(&self) -> u32 {
        self.prefix
    }

    #[inline]
    pub fn contains_all(&self, first: u32, last: u32) -> bool {
        last <= self.prefix
            || !self.rest.is_empty() && {
                let at = self.rest.partition_point(|run| run.1 < last);
                self.rest.get(at).is_some_and(|run| run.0 <= first)
            }
    }

    /// The highest number of `first..=last` that is not in the set.
    pub fn last_missing(&self, first: u32, last: u32) -> Option<u32> {
        let around = self.rest.get(self.rest.partition_point(|run| run.1 < last));
        let missing = around.filter(|run| run.0 <= last).map_or(last, |run| run.0 - 1);
        (missing > self.prefix && missing >= first).then_some(missing)
    }

    #[inline]
    pub fn add(&mut self, first: u32, last: u32) {
        if self.rest.is_empty() && first <= self.prefix + 1 {
            self.prefix = self.prefix.max(last);
            return;
        }
        let from = self.rest.partition_point(|run| run.1 + 1 < first);
        let to = self.rest.partition_point(|run| run.0 <= last + 1);
        let joined =
            self.rest[from..to].iter().fold((first, last), |a, b| (a.0.min(b.0), a.1.max(b.1)));
        self.rest.splice(from..to, [joined]);
        if self.rest[0].0 <= self.prefix + 1 || self.rest.len() > MAX_RUNS {
            self.prefix = self.prefix.max(self.rest.remove(0).1);
        }
    }
}
