//! The timeline of the HTML report, whose size does not grow with the trace.
//!
//! A small trace keeps every span. A large one keeps the long spans and those in windows around
//! the findings, and sums up the rest in buckets of time.

use std::cmp::Reverse;
use std::io;

use indexmap::IndexSet;
use serde::Serialize;
use trace_lint_trace::Place;

use super::spool::STRIDE;
use super::{Class, LaneKind, Span, Timeline};

/// For a whole report. A span takes about 30 bytes of it, and a bucket one for each row.
const MAX_SPANS: usize = 48_000;
const MAX_BUCKETS: usize = 8192;
/// Of one kind. The lanes beyond that share a row.
const MAX_ROWS: usize = 12;
/// A span is long if it covers this many buckets.
const LONG: u64 = 4;
const LEVELS: u64 = 8;

/// Times are nanoseconds from `origin`. `templates/timeline.js` has the same types.
#[derive(Serialize)]
pub struct View {
    #[serde(skip)]
    pub origin: u64,
    duration: u64,
    /// 0 where every span is kept.
    bucket_ns: u64,
    classes: [Class; 7],
    labels: Vec<(String, Class)>,
    rows: Vec<Row>,
    windows: Vec<Window>,
    /// The row of each thread that has a finding.
    threads: Vec<(String, usize)>,
}

#[derive(Serialize)]
struct Row {
    name: String,
    kind: LaneKind,
    /// In order of start, four numbers each: the start less the previous one, the duration, the
    /// label and the line of the trace.
    spans: Vec<u64>,
    /// A space for an empty bucket, else `?` plus `LEVELS` times the main class, plus how full.
    buckets: String,
}

#[derive(Clone, Copy, Serialize)]
struct Window {
    start: u64,
    end: u64,
    /// By [`LaneKind`]: how many more spans it would take. Below 0, some are missing, as
    /// when a long backlog of commands runs within one wait.
    room: [isize; 3],
}

#[derive(Default)]
struct RowData {
    spans: Vec<Span>,
    buckets: Vec<[u64; Class::ALL.len()]>,
    /// The end of the latest long span in `buckets`.
    reach: u64,
}

impl View {
    /// `places` are those of the findings, most important first. The view takes one of `shares`
    /// of a report's room.
    pub fn new(timeline: &Timeline, places: &[Place], shares: usize) -> io::Result<Self> {
        let (origin, duration) =
            (timeline.extent().start, timeline.extent().end - timeline.extent().start);
        let (mut rows, row_of) = rows(timeline, places);
        let budget = MAX_SPANS / shares;
        let is_whole = timeline.spool.count <= budget as u64;
        let shift =
            (duration / (MAX_BUCKETS / shares) as u64).checked_ilog2().map_or(0, |bits| bits + 1);
        let bucket_count = if is_whole { 0 } else { (duration >> shift) as usize + 1 };

        let mut windows = if is_whole { Vec::new() } else { windows(timeline, places, budget) };
        let mut has_window = vec![false; bucket_count];
        for window in &windows {
            has_window[(window.start >> shift) as usize..=(window.end >> shift) as usize]
                .fill(true);
        }
        let mut data: Vec<_> = (rows.iter())
            .map(|_| RowData {
                buckets: vec![Default::default(); bucket_count],
                ..RowData::default()
            })
            .collect();
        let mut long_room = budget / 4;
        timeline.read(|span| {
            let span = Span { start: span.start - origin, end: span.end - origin, ..span };
            let row = &mut data[row_of[usize::from(span.lane)]];
            if is_whole {
                return row.spans.push(span);
            }
            let (first, last) = (span.start >> shift, span.end >> shift);
            if last - first >= LONG && long_room > 0 {
                long_room -= 1;
                return row.spans.push(span);
            }
            row.add(span, timeline.labels[usize::from(span.label)].class, shift);
            if (first != last || has_window[first as usize])
                && claim(&mut windows, span, timeline.lanes[usize::from(span.lane)].kind)
            {
                row.spans.push(span);
            }
        })?;

        let mut labels = IndexSet::new();
        for (row, data) in rows.iter_mut().zip(data) {
            row.buckets = data.buckets.iter().map(|bucket| encode(bucket, shift)).collect();
            row.spans = flatten(data.spans, &mut labels);
        }
        let labels = labels.iter().map(|&label| &timeline.labels[usize::from(label)]);
        let threads: IndexSet<u64> = places.iter().map(|place| place.thread).collect();
        let row = |thread: u64| {
            Some((thread.to_string(), row_of[usize::from(timeline.thread_lane(thread)?)]))
        };
        Ok(Self {
            origin,
            duration,
            bucket_ns: if is_whole { 0 } else { 1 << shift },
            classes: Class::ALL,
            labels: labels
                .map(|label| (label.name.to_string().chars().take(80).collect(), label.class))
                .collect(),
            rows,
            windows,
            threads: threads.into_iter().filter_map(row).collect(),
        })
    }
}

/// The rows, and the row of each lane. A thread with a finding is the first to get its own.
fn rows(timeline: &Timeline, places: &[Place]) -> (Vec<Row>, Vec<usize>) {
    let wanted: IndexSet<u16> =
        places.iter().filter_map(|place| timeline.thread_lane(place.thread)).collect();
    let (mut rows, mut row_of) = (Vec::new(), vec![0; timeline.lanes.len()]);
    for (kind, noun) in
        [(LaneKind::Marker, "markers"), (LaneKind::Thread, "threads"), (LaneKind::Queue, "queues")]
    {
        let mut lanes: Vec<usize> =
            (0..row_of.len()).filter(|&lane| timeline.lanes[lane].kind == kind).collect();
        lanes.sort_by_key(|&lane| wanted.get_index_of(&(lane as u16)).unwrap_or(usize::MAX));
        let rest = lanes.split_off(if lanes.len() > MAX_ROWS { MAX_ROWS - 1 } else { lanes.len() });
        lanes.sort_by_key(|&lane| timeline.lanes[lane].key);
        let own = lanes
            .iter()
            .map(|lane| (timeline.lanes[*lane].name.to_string(), std::slice::from_ref(lane)));
        let shared =
            (!rest.is_empty()).then(|| (format!("{} more {noun}", rest.len()), rest.as_slice()));
        for (name, lanes) in own.chain(shared) {
            lanes.iter().for_each(|&lane| row_of[lane] = rows.len());
            rows.push(Row { name, kind, spans: Vec::new(), buckets: String::new() });
        }
    }
    (rows, row_of)
}

/// Sorted and apart. Each has at least a stride of spans on either side of its place.
fn windows(timeline: &Timeline, places: &[Place], budget: usize) -> Vec<Window> {
    let (checkpoints, extent) = (&timeline.spool.checkpoints, timeline.extent());
    let mut strides = IndexSet::new();
    for place in places {
        if (strides.len() + 3) * STRIDE as usize > (budget * 3 / 4).max(3 * STRIDE as usize) {
            break;
        }
        let after = checkpoints.partition_point(|&clock| clock <= place.time);
        strides.extend(after.saturating_sub(2)..(after + 1).min(checkpoints.len()));
    }
    strides.sort_unstable();
    let time = |stride: usize| match stride {
        0 => 0,
        _ => {
            checkpoints
                .get(stride)
                .map_or(extent.end, |&clock| clock.clamp(extent.start, extent.end))
                - extent.start
        }
    };
    let mut windows = Vec::<Window>::new();
    for stride in strides {
        let (start, end) = (time(stride), time(stride + 1));
        match windows.last_mut().filter(|last| last.end >= start) {
            Some(last) => {
                (last.end, last.room) = (end, last.room.map(|room| room + STRIDE as isize))
            }
            None => windows.push(Window { start, end, room: [2 * STRIDE as isize; 3] }),
        }
    }
    windows
}

/// Whether a window that the span touches has room for it.
fn claim(windows: &mut [Window], span: Span, kind: LaneKind) -> bool {
    let first = windows.partition_point(|window| window.end < span.start);
    let touched = windows[first..].iter_mut().take_while(|window| window.start <= span.end);
    touched.fold(false, |has_room, window| {
        window.room[kind as usize] -= 1;
        has_room || window.room[kind as usize] >= 0
    })
}

impl RowData {
    #[inline]
    fn add(&mut self, span: Span, class: Class, shift: u32) {
        let last = span.end >> shift;
        let mut start = span.start;
        if last - (start >> shift) >= LONG {
            // Overlapping spans would otherwise each walk over the same buckets.
            start = start.max(self.reach).min(span.end);
            self.reach = self.reach.max(span.end);
        }
        for bucket in start >> shift..last {
            let end = (bucket + 1) << shift;
            self.count(bucket, class, end - start);
            start = end;
        }
        self.count(last, class, (span.end - start).max(1));
    }

    #[inline]
    fn count(&mut self, bucket: u64, class: Class, ns: u64) {
        let sum = &mut self.buckets[bucket as usize][class as usize];
        *sum = sum.saturating_add(ns);
    }
}

fn encode(bucket: &[u64], shift: u32) -> char {
    let busy: u128 = bucket.iter().map(|&ns| u128::from(ns)).sum();
    let Some(class) = (0..bucket.len()).max_by_key(|&class| bucket[class]).filter(|_| busy > 0)
    else {
        return ' ';
    };
    let level = ((busy * u128::from(LEVELS)) >> shift).min(u128::from(LEVELS) - 1);
    char::from(b'?' + class as u8 * LEVELS as u8 + level as u8)
}

fn flatten(mut spans: Vec<Span>, labels: &mut IndexSet<u16>) -> Vec<u64> {
    spans.sort_by_key(|span| (span.start, Reverse(span.end)));
    let mut previous = 0;
    let numbers = |span: Span| {
        let step = span.start - std::mem::replace(&mut previous, span.start);
        [step, span.end - span.start, labels.insert_full(span.label).0 as u64, span.line.into()]
    };
    spans.into_iter().flat_map(numbers).collect()
}
