//! Turns NVTX ranges into markers.

use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use trace_lint_preload::wire::cuda::kind;

use crate::record::linux::atp::{Out, title};
use crate::record::linux::clock::Clock;
use crate::record::linux::log::Record;

/// Markers must nest. A range that does not goes to a thread from this number on, which Linux
/// never gives out.
const FIRST_SPARE_THREAD: u64 = 1 << 23;
const SPARE_THREADS: u64 = 64;

struct Range {
    thread: u64,
    start: u64,
    /// Its position among the labels.
    label: usize,
    /// Of one that is not on its thread's stack, else 0.
    id: u64,
    end: Option<u64>,
}

#[derive(Default)]
pub struct Ranges {
    all: Vec<Range>,
    /// A name and the name of its domain.
    labels: IndexSet<[String; 2]>,
    /// The positions of the open ranges, by thread and domain.
    stacks: FxHashMap<[u64; 2], Vec<usize>>,
    /// By id. Another thread's records may be read first.
    ends: FxHashMap<u64, u64>,
}

/// A column of the marker's line.
fn column(text: Option<&[u8]>, if_empty: &str) -> String {
    let text = String::from_utf8_lossy(text.unwrap_or_default());
    let text = Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or(if_empty);
    text.replace('&', "&amp;").replace(|it: char| it.is_whitespace() || it.is_control(), "&nbsp;")
}

impl Ranges {
    pub fn add(&mut self, record: Record, thread: u64, clock: &Clock) {
        let (time, id, domain) = (clock.time(record.word(1)), record.word(2), record.word(3));
        let stack = self.stacks.entry([thread, domain]).or_default();
        if record.kind() == kind::RANGE_BEGIN {
            let label = [column(record.blob(4, 0), "(unnamed)"), column(record.blob(4, 1), "NVTX")];
            stack.extend((id == 0).then_some(self.all.len()));
            let label = self.labels.insert_full(label).0;
            self.all.push(Range { thread, start: time, label, id, end: None });
        } else if id != 0 {
            self.ends.insert(id, time);
        } else if let Some(position) = stack.pop() {
            self.all[position].end = Some(time);
        }
    }

    /// For each thread, the times at which a range with some label begins, or the latest ends.
    fn nested(&self, until: u64) -> BTreeMap<u64, Vec<(u64, Option<usize>)>> {
        let mut ranges: Vec<&Range> =
            self.all.iter().filter(|range| range.start <= until).collect();
        ranges.sort_by_key(|range| range.start);
        // With the ends of the ranges that are open.
        let mut threads: BTreeMap<u64, (Vec<_>, Vec<u64>)> = BTreeMap::new();
        for range in ranges {
            let end = range.end.or(self.ends.get(&range.id).copied()).unwrap_or(until);
            let end = end.clamp(range.start, until);
            let spare = FIRST_SPARE_THREAD..FIRST_SPARE_THREAD + SPARE_THREADS;
            for thread in [range.thread].into_iter().chain(spare) {
                let (edges, open) = threads.entry(thread).or_default();
                while let Some(ended) = open.pop_if(|ended| *ended <= range.start) {
                    edges.push((ended, None));
                }
                if open.last().is_none_or(|&outer| end <= outer) {
                    edges.push((range.start, Some(range.label)));
                    open.push(end);
                    break;
                }
            }
        }
        let close = |(thread, (mut edges, open)): (u64, (Vec<_>, Vec<u64>))| {
            edges.extend(open.into_iter().rev().map(|end| (end, None)));
            (thread, edges)
        };
        threads.into_iter().map(close).collect()
    }

    /// Ranges that are still open end at `until`.
    pub fn write(&self, out: &mut Out, until: u64) -> io::Result<()> {
        if self.all.is_empty() {
            return Ok(());
        }
        title(out, "Perfmarker Output")?;
        for (thread, edges) in self.nested(until) {
            writeln!(out, "{thread}\n{}", edges.len())?;
            for (time, label) in edges {
                match label.map(|label| &self.labels[label]) {
                    Some([name, group]) => {
                        writeln!(out, "clBeginPerfMarker {name} {time} {group}")?
                    }
                    None => writeln!(out, "clEndPerfMarker {time}")?,
                }
            }
        }
        Ok(())
    }
}

#[test]
fn a_range_that_does_not_nest_gets_a_thread_of_its_own() {
    let spans =
        [(10, Some(50)), (20, Some(30)), (40, Some(60)), (55, None)].into_iter().enumerate();
    let all = spans.map(|(label, (start, end))| Range { thread: 1, start, label, id: 0, end });
    let threads = Ranges { all: all.collect(), ..Ranges::default() }.nested(99);
    let own = [(10, Some(0)), (20, Some(1)), (30, None), (50, None), (55, Some(3)), (99, None)];
    assert_eq!(threads[&1], own);
    assert_eq!(threads[&FIRST_SPARE_THREAD], [(40, Some(2)), (60, None)]);
}
