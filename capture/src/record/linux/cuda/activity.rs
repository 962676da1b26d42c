//! Joins CUPTI's records of work on a device with the calls that caused it.

use crate::record::linux::clock::Clock;
use crate::record::linux::log::Record;

/// With times on the host's clock.
#[derive(Clone, Copy)]
struct Work {
    correlation: u32,
    start: u64,
    end: u64,
}

#[derive(Default)]
pub struct Activity {
    /// By correlation id, once it is finished.
    work: Vec<Work>,
    /// The ids of the calls that the recorder saw, whether or not the trace shows them.
    seen: Vec<u32>,
}

impl Activity {
    pub fn add_work(&mut self, record: Record, clock: &Clock) {
        let distance = clock.time(record.word(1)).wrapping_sub(record.word(2));
        let words: Vec<u64> = record.words().skip(3).collect();
        self.work.extend(words.as_chunks().0.iter().map(|&[correlation, start, end]| Work {
            correlation: correlation as u32,
            start: start.wrapping_add(distance),
            end: end.wrapping_add(distance),
        }));
    }

    pub fn add_call(&mut self, correlation: u64) {
        self.seen.push(correlation as u32);
    }

    /// Returns how much of the work has no call. Where the recording lacks the start or the end of
    /// the process, only the work between its first and last call counts.
    pub fn finish(&mut self, has_start: bool, has_end: bool) -> u64 {
        self.work.sort_unstable_by_key(|work| work.correlation);
        let mut seen = std::mem::take(&mut self.seen);
        seen.sort_unstable();
        let is_unseen = |work: &&Work| match seen.binary_search(&work.correlation) {
            Ok(_) => false,
            Err(position) => (has_start || position > 0) && (has_end || position < seen.len()),
        };
        self.work.iter().filter(is_unseen).count() as u64
    }

    /// From the first start to the last end of a call's work.
    pub fn span(&self, correlation: u64) -> Option<[u64; 2]> {
        let first = self.work.partition_point(|work| u64::from(work.correlation) < correlation);
        let own =
            self.work[first..].iter().take_while(|work| u64::from(work.correlation) == correlation);
        own.map(|work| [work.start, work.end]).reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])])
    }
}

#[test]
fn work_is_joined_by_its_id() {
    let activity = || {
        let work = [(7, 30, 40), (2, 10, 20), (7, 35, 50), (8, 60, 70), (12, 80, 90)];
        let work = work.map(|(correlation, start, end)| Work { correlation, start, end }).into();
        Activity { work, seen: vec![9, 7] }
    };
    let unseen =
        [(true, true), (false, true), (false, false)].map(|(a, b)| activity().finish(a, b));
    assert_eq!(unseen, [3, 2, 1]);
    let mut activity = activity();
    activity.finish(true, true);
    assert_eq!([7, 9].map(|id| activity.span(id)), [Some([30, 50]), None]);
}
