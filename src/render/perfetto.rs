//! Every span and finding as Chrome trace JSON, which Perfetto and `chrome://tracing` open.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::json;
use crate::report::{Finding, Report};
use crate::timeline::{LaneKind, Span, Timeline};

/// Slices on one track must nest, so commands that overlap are spread over up to this many.
const TRACKS_PER_LANE: usize = 64;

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
        let name =
            json!({"ph": "M", "pid": pid, "name": "process_name", "args": {"name": trace.path}});
        write!(out, "{}\n{}", if index == 0 { "" } else { "," }, json::line(&name)?)?;
        let Some(timeline) = timeline else { continue };
        let mut process = Process::new(out, pid, timeline)?;
        let mut written = Ok(());
        timeline.read(|span| {
            if written.is_ok() {
                written = process.span(span);
            }
        })?;
        written?;
        let mut findings = report.findings.iter().filter(|finding| finding.trace_index == index);
        findings.try_for_each(|finding| process.finding(finding))?;
        last_id = process.last_id;
    }
    writeln!(out, "\n]}}")
}

struct Process<'a> {
    out: &'a mut dyn Write,
    pid: usize,
    timeline: &'a Timeline,
    /// The name and the category of each label, as JSON.
    labels: Vec<String>,
    /// By lane: the thread id of each of its tracks, and when that is free.
    tracks: Vec<Vec<(usize, u64)>>,
    /// Processes and threads take their ids from one series, as on Linux, which the viewers expect.
    last_id: usize,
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
        let labels = (timeline.labels.iter())
            .map(|label| {
                Ok(format!(
                    r#""name":{},"cat":{}"#,
                    json::line(&label.name)?,
                    json::line(&label.class)?
                ))
            })
            .collect::<io::Result<_>>()?;
        Ok(Self {
            out,
            pid,
            timeline,
            labels,
            tracks: vec![Vec::new(); timeline.lanes.len()],
            last_id: pid,
        })
    }

    fn event(&mut self, event: &Value) -> io::Result<()> {
        write!(self.out, ",\n{}", json::line(event)?)
    }

    fn span(&mut self, span: Span) -> io::Result<()> {
        let lane = &self.timeline.lanes[usize::from(span.lane)];
        let tracks = &mut self.tracks[usize::from(span.lane)];
        let free =
            tracks.iter().position(|&(_, free)| free <= span.start || lane.kind != LaneKind::Queue);
        let track = free.unwrap_or(tracks.len()).min(TRACKS_PER_LANE - 1);
        let is_new = track == tracks.len();
        if is_new {
            self.last_id += 1;
            tracks.push((self.last_id, 0));
        }
        tracks[track].1 = span.end;
        let (pid, tid) = (self.pid, tracks[track].0);
        if is_new {
            self.event(&json!({"ph": "M", "pid": pid, "tid": tid, "name": "thread_name", "args": {"name": lane.name}}))?;
        }
        let (label, line) = (&self.labels[usize::from(span.label)], span.line);
        let (start, duration) = (Micros(span.start), Micros(span.end - span.start));
        write!(
            self.out,
            ",\n{{\"ph\":\"X\",\"pid\":{pid},\"tid\":{tid},\"ts\":{start},\"dur\":{duration},{label},\"args\":{{\"trace_line\":{line}}}}}"
        )
    }

    fn finding(&mut self, finding: &Finding) -> io::Result<()> {
        for call in &finding.occurrences {
            let lane = self.timeline.thread_lane(call.thread);
            let tid =
                lane.and_then(|lane| self.tracks[usize::from(lane)].first()).map(|track| track.0);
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
                    "count": finding.count,
                    "saving_ns": finding.saving_ns,
                    "trace_line": call.trace_line,
                },
            }))?;
        }
        Ok(())
    }
}
