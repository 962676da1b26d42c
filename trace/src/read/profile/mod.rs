//! What the files of `torch.profiler` and of Nsight Systems share.
//!
//! Both list host calls, device activities and named ranges in no useful order. Their readers
//! collect these as [`Events`], and this module joins them into calls in time order.

mod entry;
mod events;
mod frames;
mod functions;
mod join;
mod stacks;
mod waits;

use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::record::{Position, Record};
use super::{Error, MAX_THREADS, Reader};
use crate::api::Effect;
use crate::api::constants::LOCATION_HOST;
use crate::device::DeviceFacts;
use crate::{Coverage, Outcome, TraceInfo};
use entry::Entry;
pub(super) use events::*;

struct Profile {
    events: Events,
    /// In time order. These files have no line per call, so an entry's line is its position.
    entries: Vec<Entry>,
}

/// `info` has what the file's header says. Its devices have the numbers that [`Stream`]s use.
pub(super) fn open(
    mut events: Events,
    mut info: TraceInfo,
    outcome: &mut Outcome,
) -> Result<(TraceInfo, Box<dyn Reader>), Error> {
    let markers = stacks::assign(&mut events, &mut info, outcome);
    let mut entries = join::entries(&mut events, markers);
    if entries.len() >= u32::MAX as usize {
        return Err(Error::Limit("over 4 billion events".to_owned()));
    }
    waits::resolve(&events, &mut entries);

    let hides_pinning = |activity: &Activity| match activity.work {
        Work::Copy { from, to, .. } => [from, to].contains(&(LOCATION_HOST as u8)),
        _ => false,
    };
    info.coverage = Coverage {
        may_have_threads: true,
        host_times: true,
        device_times: !events.activities.is_empty(),
        hides_pinning: events.activities.iter().any(hides_pinning),
        ..Coverage::default()
    };
    info.devices = used_devices(&events, &info.devices);
    Ok((info, Box::new(Profile { events, entries })))
}

fn used_devices(
    events: &Events,
    listed: &[(Option<u64>, DeviceFacts)],
) -> Vec<(Option<u64>, DeviceFacts)> {
    let mut numbers: Vec<_> = events.contexts.iter().map(|context| context.device).collect();
    numbers.sort_unstable();
    numbers.dedup();
    // AMD's activities count processors as devices too, which the list does not.
    let are_alike = listed.windows(2).all(|pair| pair[0].1 == pair[1].1);
    let describe = |number: u32| {
        let handle = Some(number.into());
        let found = listed.iter().find(|(other, _)| are_alike || *other == handle);
        let mut facts = found.map(|(_, facts)| facts.clone()).unwrap_or_default();
        facts.add_type(true);
        (handle, facts)
    };
    numbers.into_iter().map(describe).collect()
}

impl Reader for Profile {
    fn read(&self, outcome: &mut Outcome, sink: &mut dyn FnMut(&Record)) -> Result<(), Error> {
        let Some(first) = self.entries.iter().min_by_key(|entry| entry.start) else {
            return Ok(());
        };
        let (thread, start) = (first.thread, first.start);
        for creation in entry::creations(&self.events) {
            sink(&Record::new(creation, Position { thread, start, end: start, index: 0, line: 1 }));
        }
        let mut calls_by_thread = FxHashMap::<u64, u32>::default();
        for (line, entry) in (1..).zip(&self.entries) {
            let mut record = entry.record(&self.events, line);
            if entry.api.effect() != Effect::Pseudo {
                let count = calls_by_thread.entry(entry.thread).or_default();
                record.at.index = std::mem::replace(count, *count + 1);
                outcome.records += 1;
            }
            if calls_by_thread.len() > MAX_THREADS {
                return Err(Error::too_many_threads());
            }
            sink(&record);
        }
        outcome.threads = calls_by_thread.len();
        Ok(())
    }

    fn estimated_records(&self) -> u64 {
        self.events.calls.len() as u64
    }

    fn own_lines(&self, wanted: RangeInclusive<u32>) -> Option<Vec<(u32, String)>> {
        let describe = |line: u32| Some(self.entries.get(line as usize - 1)?.text(&self.events));
        Some(wanted.map_while(|line| Some((line, describe(line)?))).collect())
    }

    fn has_dispatches(&self) -> bool {
        !self.events.activities.is_empty()
    }
}
