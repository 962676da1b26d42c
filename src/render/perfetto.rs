//! Every span and finding as Chrome trace JSON, which Perfetto and `chrome://tracing` open.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::abbreviate::Abbreviations;
use super::json;
use crate::report::{Finding, Report};
use crate::text::Text;
use crate::timeline::{Label, Span, Timeline};

/// Perfetto drops a slice that overlaps another on its track, unless the two nest and come in the
/// right order. So the spans of a lane that overlap are spread over up to this many tracks.
const TRACKS_PER_LANE: usize = 256;
/// Every slice repeats its name, so longer ones are abbreviated.
const NAME_CHARS: usize = 400;

/// Each trace is a process. Times are those of the host's clock, so traces of one machine line up.
pub fn write(
    out: &mut dyn Write,
    report: &Report,
    timelines: &[Option<Timeline>],
) -> io::Result<()> {
    write!(out, r#"{{"displayTimeUnit":"ns","traceEvents":["#)?;
    let mut last_id = 0;
    for (index, (trace, timeline)) in report.traces.iter().zip(timelines).enumerate() {
        let pid = last_id + 1;
        last_id = pid;
        let name = name_event("process_name", pid, pid, &trace.path);
        write!(out, "{}\n{}", if index == 0 { "" } else { "," }, json::line(&name)?)?;
        let Some(timeline) = timeline else { continue };
        let mut process = Process::new(out, pid, timeline)?;
        timeline.read(|span| process.span(span))?;
        let mut findings = report.findings.iter().filter(|finding| finding.trace_index == index);
        findings.try_for_each(|finding| process.finding(finding))?;
        last_id = process.last_id;
    }
    writeln!(out, "\n]}}")
}

fn name_event(kind: &str, pid: usize, tid: usize, name: &Text) -> Value {
    json!({"ph": "M", "pid": pid, "tid": tid, "name": kind, "args": {"name": name}})
}

struct Process<'a> {
    out: &'a mut dyn Write,
    pid: usize,
    timeline: &'a Timeline,
    /// The name and the category of each label, as JSON.
    labels: Vec<String>,
    /// By lane.
    tracks: Vec<Vec<Track>>,
    /// Processes and threads take their ids from one series, as on Linux, which the viewers expect.
    last_id: usize,
}

/// The format knows a track only as a thread.
#[derive(Clone)]
struct Track {
    tid: usize,
    busy_until: u64,
}

/// The format counts in microseconds.
struct Micros(u64);

impl std::fmt::Display for Micros {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{:03}", self.0 / 1000, self.0 % 1000)
    }
}

impl<'a> Process<'a> {
    fn new(out: &'a mut dyn Write, pid: usize, timeline: &'a Timeline) -> io::Result<Self> {
        let names = Abbreviations::new(timeline.labels.iter().map(|label| &label.name), NAME_CHARS);
        let fields = |label: &Label| {
            let (name, class) = (json::line(&names.apply(&label.name))?, json::line(&label.class)?);
            Ok(format!(r#""name":{name},"cat":{class}"#))
        };
        let labels = timeline.labels.iter().map(fields).collect::<io::Result<_>>()?;
        let tracks = vec![Vec::new(); timeline.lanes.len()];
        Ok(Self { out, pid, timeline, labels, tracks, last_id: pid })
    }

    fn event(&mut self, event: &Value) -> io::Result<()> {
        write!(self.out, ",\n{}", json::line(event)?)
    }

    /// Takes the first track of the span's lane that has room for it, and gives its thread id.
    fn take_track(&mut self, span: &Span) -> io::Result<usize> {
        let lane = span.lane as usize;
        let tracks = &self.tracks[lane];
        let free = tracks.iter().position(|track| track.busy_until <= span.start);
        let index = free.unwrap_or(tracks.len()).min(TRACKS_PER_LANE - 1);
        if index == tracks.len() {
            self.last_id += 1;
            let (tid, name) = (self.last_id, &self.timeline.lanes[lane]);
            self.tracks[lane].push(Track { tid, busy_until: 0 });
            self.event(&name_event("thread_name", self.pid, tid, name))?;
        }
        let track = &mut self.tracks[lane][index];
        track.busy_until = span.end;
        Ok(track.tid)
    }

    fn span(&mut self, span: Span) -> io::Result<()> {
        let (pid, tid) = (self.pid, self.take_track(&span)?);
        let (label, line) = (&self.labels[span.label as usize], span.line);
        let (start, duration) = (Micros(span.start), Micros(span.end - span.start));
        writeln!(self.out, ",")?;
        write!(self.out, r#"{{"ph":"X","pid":{pid},"tid":{tid},"ts":{start},"dur":{duration},"#)?;
        write!(self.out, r#"{label},"args":{{"trace_line":{line}}}}}"#)
    }

    fn finding(&mut self, finding: &Finding) -> io::Result<()> {
        for call in &finding.occurrences {
            let lane = self.timeline.thread_lane(call.thread);
            let tid = lane.and_then(|lane| self.tracks[lane].first()).map(|track| track.tid);
            self.event(&json!({
                "ph": "i",
                "s": if tid.is_some() { "t" } else { "p" },
                "pid": self.pid,
                "tid": tid.unwrap_or(self.pid),
                "ts": call.time as f64 / 1e3,
                "cat": "finding",
                "name": format!("{}: {}", finding.severity.as_str(), finding.rule.id),
                "args": {
                    "rule": finding.rule.id,
                    "severity": finding.severity.as_str(),
                    "message": finding.message,
                    "help": finding.help,
                    "file": finding.at.file,
                    "line": finding.at.line,
                    "via": finding.at.via,
                    "count": finding.count,
                    "saving_ns": finding.saving_ns,
                    "trace_line": call.trace_line,
                },
            }))?;
        }
        Ok(())
    }
}
