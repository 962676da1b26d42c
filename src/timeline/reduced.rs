//! The timeline of the HTML report, whose size does not grow with the length of the trace.
//!
//! A short trace keeps every span. A long one keeps the findings' own calls, the long spans and
//! those in windows around the findings, and shows the rest as load. A call and its commands are
//! always kept together.

use std::io;
use std::ops::Range;

use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};
use trace_lint_trace::StackId;

use super::load::{Buckets, Load};
use super::windows::Windows;
use super::{Label, LaneKind, Span, Timeline};
use crate::report::{CallSite, Finding, Occurrence};
use crate::text::Text;

/// The timelines of a report share these. A span takes about 35 bytes of the file, a call site 150,
/// and a bucket one for each row.
const MAX_SPANS: usize = 48_000;
const MAX_CALL_SITES: usize = 3200;
const MAX_BUCKETS: usize = 8192;
/// Of one kind. The lanes beyond that share the last row.
const MAX_ROWS: usize = 12;

pub struct ReducedTimeline {
    pub extent: Range<u64>,
    /// `None` where every span is kept.
    pub bucket_ns: Option<u64>,
    pub rows: Vec<Row>,
    pub lane_names: Vec<Text>,
    pub labels: Vec<Label>,
    /// A stack that is missing here was left out for room. `None` is a stack without frames.
    pub call_sites: FxHashMap<StackId, Option<CallSite>>,
}

/// Shows one lane, or several for which there are no rows left.
pub struct Row {
    pub name: String,
    pub kind: LaneKind,
    pub spans: Vec<Span>,
    /// Kept only because a finding names them. They are not among `spans`.
    pub finding_spans: Vec<Span>,
    /// As [`Load::encode`] gives it.
    pub load: String,
    /// The times at which `spans` lacks nothing, although there is a load.
    pub complete: Vec<Range<u64>>,
}

impl ReducedTimeline {
    /// `findings` are those of the trace, most urgent first. The report has room for
    /// `timeline_count` timelines of this size.
    pub fn new(
        timeline: &Timeline,
        findings: &[&Finding],
        timeline_count: usize,
        mut call_site: impl FnMut(StackId) -> Option<CallSite>,
    ) -> io::Result<Self> {
        let calls = calls_by_importance(findings);
        let mut rows = Rows::new(timeline, &calls);
        let max_spans = MAX_SPANS / timeline_count;
        let buckets = (timeline.span_count > max_spans)
            .then(|| Buckets::new(&timeline.extent, MAX_BUCKETS / timeline_count));
        match buckets {
            Some(buckets) => rows.fill_in_part(timeline, &calls, buckets, max_spans)?,
            None => rows.fill(timeline)?,
        }
        let rows = rows.all;

        let finding_spans = rows.iter().flat_map(|row| &row.finding_spans);
        let spans = rows.iter().flat_map(|row| &row.spans).chain(finding_spans);
        let stacks: IndexSet<StackId> =
            [StackId::NONE].into_iter().chain(spans.map(|span| span.stack)).collect();
        let stacks = stacks.into_iter().take(MAX_CALL_SITES / timeline_count);
        Ok(Self {
            extent: timeline.extent.clone(),
            bucket_ns: buckets.map(Buckets::length_ns),
            lane_names: timeline.lanes.values().cloned().collect(),
            labels: timeline.labels.iter().cloned().collect(),
            call_sites: stacks.map(|stack| (stack, call_site(stack))).collect(),
            rows,
        })
    }
}

/// The calls that the findings name: the first of each rule, the first of each finding, the related
/// calls, and last the further occurrences.
fn calls_by_importance<'f>(findings: &[&'f Finding]) -> Vec<&'f Occurrence> {
    let mut rules = FxHashSet::default();
    let first_of_rule = findings.iter().filter(|finding| rules.insert(finding.rule.id));
    let firsts = first_of_rule.chain(findings).flat_map(|finding| finding.occurrences.first());
    let related = findings.iter().flat_map(|finding| &finding.related).map(|related| &related.call);
    let further = findings.iter().flat_map(|finding| finding.occurrences.iter().skip(1));
    firsts.chain(related).chain(further).collect()
}

struct Rows {
    all: Vec<Row>,
    /// The position in `all` of each lane's row.
    by_lane: Vec<usize>,
}

impl Rows {
    /// Empty rows. The threads of `calls` are the first to get one of their own.
    fn new(timeline: &Timeline, calls: &[&Occurrence]) -> Self {
        let preferred: IndexSet<usize> =
            calls.iter().filter_map(|call| timeline.thread_lane(call.thread)).collect();
        let mut rows = Self { all: Vec::new(), by_lane: vec![0; timeline.lanes.len()] };
        for (kind, noun) in [
            (LaneKind::Marker, "markers"),
            (LaneKind::Thread, "threads"),
            (LaneKind::Queue, "queues"),
        ] {
            let mut lanes: Vec<usize> = (0..timeline.lanes.len())
                .filter(|&lane| timeline.lane_kind(lane) == kind)
                .collect();
            lanes.sort_by_key(|lane| preferred.get_index_of(lane).unwrap_or(usize::MAX));
            let own_rows = if lanes.len() > MAX_ROWS { MAX_ROWS - 1 } else { lanes.len() };
            let rest = lanes.split_off(own_rows);
            lanes.sort_by_key(|&lane| timeline.lanes.keys()[lane]);
            for lane in lanes {
                rows.add(timeline.lanes[lane].to_string(), kind, &[lane]);
            }
            if !rest.is_empty() {
                rows.add(format!("{} more {noun}", rest.len()), kind, &rest);
            }
        }
        rows
    }

    fn add(&mut self, name: String, kind: LaneKind, lanes: &[usize]) {
        lanes.iter().for_each(|&lane| self.by_lane[lane] = self.all.len());
        let (spans, finding_spans, load, complete) = Default::default();
        self.all.push(Row { name, kind, spans, finding_spans, load, complete });
    }

    fn of(&mut self, span: &Span) -> &mut Row {
        &mut self.all[self.by_lane[span.lane as usize]]
    }

    fn fill(&mut self, timeline: &Timeline) -> io::Result<()> {
        timeline.read(|span| {
            self.of(&span).spans.push(span);
            Ok(())
        })
    }

    /// A quarter of `max_spans` is for long spans, and half for the windows.
    fn fill_in_part(
        &mut self,
        timeline: &Timeline,
        calls: &[&Occurrence],
        buckets: Buckets,
        max_spans: usize,
    ) -> io::Result<()> {
        let finding_lines: FxHashSet<u32> = calls.iter().map(|call| call.trace_line).collect();
        let mut windows = Windows::new(timeline, calls.iter().map(|call| call.time), max_spans / 2);
        let mut loads: Vec<Load> = self.all.iter().map(|_| Load::new(buckets)).collect();
        let mut long_spans_left = max_spans / 4;
        read_by_call(timeline, |spans| {
            let mut is_kept = false;
            for span in spans {
                if long_spans_left > 0 && buckets.is_long(span) {
                    long_spans_left -= 1;
                    is_kept = true;
                } else {
                    let row = self.by_lane[span.lane as usize];
                    loads[row].add(span, timeline.labels[span.label as usize].class);
                    is_kept |= windows.admit(span, self.all[row].kind);
                }
            }
            if is_kept {
                spans.iter().for_each(|span| self.of(span).spans.push(*span));
            } else if spans.first().is_some_and(|span| finding_lines.contains(&span.line)) {
                spans.iter().for_each(|span| self.of(span).finding_spans.push(*span));
            }
        })?;
        for (row, load) in self.all.iter_mut().zip(loads) {
            (row.load, row.complete) = (load.encode(), windows.complete(row.kind));
        }
        Ok(())
    }
}

/// Hands on each call together with its commands.
fn read_by_call(timeline: &Timeline, mut sink: impl FnMut(&[Span])) -> io::Result<()> {
    let mut spans = Vec::<Span>::new();
    timeline.read(|span| {
        if spans.first().is_some_and(|first| first.line != span.line) {
            sink(&spans);
            spans.clear();
        }
        spans.push(span);
        Ok(())
    })?;
    sink(&spans);
    Ok(())
}
