//! The timelines, as the page's script gets them. `templates/script/timeline/data.js` has the same
//! types. Times are nanoseconds from the start of the trace.

use std::cmp::Reverse;

use indexmap::IndexSet;
use rustc_hash::FxHashSet;
use serde::Serialize;
use trace_lint_rules::Category;

use super::PageContext;
use super::cards::Card;
use crate::report::{CallSite, Finding, Occurrence};
use crate::text::Text;
use crate::timeline::{Class, LaneKind, ReducedTimeline, Row, Span};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TimelineData<'a> {
    duration: u64,
    bucket_ns: Option<u64>,
    classes: [Class; Class::ALL.len()],
    labels: Vec<(String, Class)>,
    lanes: Vec<String>,
    call_sites: Vec<CallSiteData>,
    rows: Vec<RowData<'a>>,
    findings: Vec<FindingData<'a>>,
}

#[derive(Serialize)]
struct CallSiteData {
    frame: Option<String>,
    source: Option<String>,
}

#[derive(Serialize)]
struct RowData<'a> {
    name: &'a str,
    kind: LaneKind,
    /// In order of start, six numbers each: the start less the previous one, the duration, the line
    /// of the trace, and the positions of the label, the lane and the call site.
    spans: Vec<u64>,
    load: &'a str,
    complete: Vec<[u64; 2]>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct FindingData<'a> {
    card_id: &'a str,
    /// Of its occurrences in this trace, which may be more than `occurrences` has.
    count: u64,
    /// The time and the line of each.
    occurrences: Vec<(u64, u32)>,
    related_lines: Vec<u32>,
    /// The fault lies between its command and a related one, as in a race.
    is_conflict: bool,
}

pub fn timelines<'a>(context: &'a PageContext, cards: &'a [Card]) -> Vec<TimelineData<'a>> {
    let data = |(&trace_index, &timeline): (&usize, &&'a ReducedTimeline)| {
        let findings = cards.iter().flat_map(|card| {
            let here = card.merged.all().filter(move |finding| finding.trace_index == trace_index);
            here.map(|finding| FindingData::new(card, finding, timeline.extent.start))
        });
        TimelineData::new(context, timeline, findings.collect())
    };
    context.timelines.iter().map(data).collect()
}

impl<'a> FindingData<'a> {
    fn new(card: &'a Card, finding: &'a Finding, origin: u64) -> Self {
        let occurrence = |call: &Occurrence| (call.time.saturating_sub(origin), call.trace_line);
        Self {
            card_id: &card.id,
            count: finding.count,
            occurrences: card.marked(finding).iter().map(occurrence).collect(),
            related_lines: finding.related.iter().map(|related| related.call.trace_line).collect(),
            is_conflict: matches!(finding.rule.category, Category::Correctness),
        }
    }

    fn lines(&self) -> impl Iterator<Item = u32> {
        self.occurrences.iter().map(|&(_, line)| line).chain(self.related_lines.iter().copied())
    }
}

impl CallSiteData {
    /// Takes an entry of [`ReducedTimeline::call_sites`].
    fn new(entry: Option<&Option<CallSite>>) -> Self {
        match entry {
            Some(Some(site)) => Self {
                frame: Some(site.frame.to_string()),
                source: site.source_line.as_ref().map(Text::to_string),
            },
            Some(None) => Self { frame: None, source: None },
            None => Self { frame: Some("a call site that is left out".to_owned()), source: None },
        }
    }
}

impl<'a> TimelineData<'a> {
    fn new(
        context: &PageContext,
        timeline: &'a ReducedTimeline,
        findings: Vec<FindingData<'a>>,
    ) -> Self {
        let origin = timeline.extent.start;
        let marked_lines: FxHashSet<u32> = findings.iter().flat_map(FindingData::lines).collect();
        // Only what a span refers to goes into the file.
        let (mut labels, mut lanes, mut sites) =
            (IndexSet::new(), IndexSet::new(), IndexSet::new());
        let row_data = |row: &'a Row| {
            let marked = row.finding_spans.iter().filter(|span| marked_lines.contains(&span.line));
            let mut spans: Vec<&Span> = row.spans.iter().chain(marked).collect();
            spans.sort_by_key(|span| (span.start, Reverse(span.end)));
            let mut previous_start = origin;
            let numbers = |span: &Span| {
                [
                    span.start - std::mem::replace(&mut previous_start, span.start),
                    span.end - span.start,
                    span.line.into(),
                    labels.insert_full(span.label as usize).0 as u64,
                    lanes.insert_full(span.lane as usize).0 as u64,
                    sites.insert_full(timeline.call_sites.get(&span.stack)).0 as u64,
                ]
            };
            let complete = row.complete.iter().map(|time| [time.start - origin, time.end - origin]);
            RowData {
                name: &row.name,
                kind: row.kind,
                spans: spans.into_iter().flat_map(numbers).collect(),
                load: &row.load,
                complete: complete.collect(),
            }
        };
        let rows = timeline.rows.iter().map(row_data).collect();
        let labels = labels.into_iter().map(|label| &timeline.labels[label]);
        Self {
            duration: timeline.extent.end - origin,
            bucket_ns: timeline.bucket_ns,
            classes: Class::ALL,
            labels: labels.map(|label| (context.names.apply(&label.name), label.class)).collect(),
            lanes: lanes.into_iter().map(|lane| timeline.lane_names[lane].to_string()).collect(),
            call_sites: sites.into_iter().map(CallSiteData::new).collect(),
            rows,
            findings,
        }
    }
}
