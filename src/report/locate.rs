//! Turns a rule's finding into the report's: calls become places in the program's source.

use rustc_hash::FxHashMap;
use trace_lint_rules::Severity;
use trace_lint_trace::stack::{own_frames, source_frame};
use trace_lint_trace::{self as trace, Outcome, Place, StackId, Trace};

use super::fingerprint::fingerprints;
use super::{CallSite, Caller, Finding, Frame, History, Location, Related};
use crate::sources::{SourceFile, Sources};
use crate::text::{Text, shortened};

const SOURCE_RADIUS: u32 = 3;
const CALLS_RADIUS: u32 = 4;

pub struct Locator<'a> {
    trace: &'a Trace,
    name: &'a Text,
    outcome: &'a Outcome,
    sources: &'a Sources,
    files: FxHashMap<&'a str, Option<SourceFile>>,
}

fn known(text: &str) -> Option<Text> {
    (!text.is_empty()).then(|| shortened(text))
}

impl<'a> Locator<'a> {
    pub fn new(
        trace: &'a Trace,
        name: &'a Text,
        outcome: &'a Outcome,
        sources: &'a Sources,
    ) -> Self {
        Self { trace, name, outcome, sources, files: FxHashMap::default() }
    }

    pub fn findings(
        &mut self,
        all: &[&trace_lint_rules::Finding],
        trace_index: usize,
    ) -> Vec<Finding> {
        let fingerprints = fingerprints(all, self.outcome);
        all.iter().zip(fingerprints).map(|(one, own)| self.finding(one, own, trace_index)).collect()
    }

    /// `fingerprints` has one for each caller.
    fn finding(
        &mut self,
        finding: &trace_lint_rules::Finding,
        fingerprints: Vec<String>,
        trace_index: usize,
    ) -> Finding {
        let diagnostic = &finding.diagnostic;
        let objects = diagnostic.objects.iter().map(|object| History {
            kind: object.noun,
            handle: format!("{:#x}", object.handle),
            events: self.related(&object.events),
        });
        let (objects, fingerprint) = (objects.collect(), fingerprints[0].clone());
        let callers =
            finding.callers.iter().zip(fingerprints).filter(|_| finding.callers.len() > 1);
        let callers = callers.map(|(caller, fingerprint)| {
            let Location { stack, frame, .. } = self.location(caller.place);
            Caller { stack, count: caller.count, fingerprint, frame: frame.unwrap_or(0) }
        });
        Finding {
            objects,
            callers: callers.collect(),
            is_proposal: finding.is_proposal,
            brief: diagnostic.brief.clone().filter(|_| finding.severity == Severity::Note),
            rule: finding.rule,
            severity: finding.severity,
            message: diagnostic.message.as_str().into(),
            help: diagnostic.help.as_str().into(),
            notes: diagnostic.notes.iter().map(Text::from).collect(),
            log: diagnostic.log.as_ref().map(Text::from),
            trace: self.name.clone(),
            trace_index,
            at: self.location(finding.place()),
            kernel: finding.kernel.as_ref().map(Text::from),
            count: finding.count,
            saving_ns: finding.saving.map(|saving| saving.ns),
            saving_is_upper_bound: finding.saving.is_some_and(|saving| saving.is_upper_bound),
            fingerprint,
            occurrences: finding.occurrences.iter().map(|&place| place.into()).collect(),
            related: self.related(&diagnostic.related),
        }
    }

    /// Fetches the lines of the source and of the trace around the finding's calls.
    pub fn add_excerpts(&mut self, finding: &mut Finding) -> Result<(), trace::Error> {
        self.excerpts(&mut finding.at, CALLS_RADIUS)?;
        finding.related.iter_mut().try_for_each(|related| self.excerpts(&mut related.at, 0))
    }

    pub fn call_site(&mut self, stack: StackId) -> Option<CallSite> {
        let frames = own_frames(self.outcome.frames(stack));
        let frame = frames.get(source_frame(frames).unwrap_or(0))?;
        let source_line = self.lines(frame, 0).pop().map(|(_, text)| text);
        Some(CallSite { frame: self.frame(frame), source_line })
    }

    fn excerpts(&mut self, at: &mut Location, radius: u32) -> Result<(), trace::Error> {
        let calls = self.trace.lines_around(at.place.line, radius)?;
        at.calls = calls.iter().map(|(line, text)| (*line, shortened(text))).collect();
        if let Some(index) = at.frame {
            at.source = self.lines(&self.outcome.frames(at.place.stack)[index], SOURCE_RADIUS);
        }
        Ok(())
    }

    fn related(&mut self, related: &[trace_lint_rules::Related]) -> Vec<Related> {
        let locate = |related: &trace_lint_rules::Related| Related {
            label: related.label.as_str().into(),
            at: self.location(related.place),
            call: related.place.into(),
        };
        related.iter().map(locate).collect()
    }

    fn location(&mut self, place: Place) -> Location {
        let frames = own_frames(self.outcome.frames(place.stack));
        let stack: Vec<Frame> = frames.iter().map(|frame| self.frame(frame)).collect();
        let index = source_frame(frames);
        let shown = stack.get(index.unwrap_or(0));
        let in_source = index.map(|index| &frames[index]);
        let callee = index.and_then(|index| stack.get(index.checked_sub(1)?));
        Location {
            file: index
                .and_then(|index| stack[index].file.clone())
                .unwrap_or_else(|| self.name.clone()),
            line: in_source.map_or(place.line, |frame| frame.line).max(1),
            column: in_source.map_or(1, |frame| frame.column).max(1),
            function: shown.and_then(|frame| frame.function.clone()),
            module: shown.and_then(|frame| frame.module.clone()),
            via: callee.map(|frame| frame.to_string().into()),
            source_line: in_source
                .and_then(|frame| self.lines(frame, 0).pop())
                .map(|(_, text)| text),
            stack,
            place,
            frame: index,
            source: Vec::new(),
            calls: Vec::new(),
        }
    }

    fn frame(&mut self, frame: &'a trace::Frame) -> Frame {
        let sources = self.sources;
        let file = (!frame.file.is_empty())
            .then(|| Text::path(sources.shown_path(&frame.file, self.file(&frame.file))));
        Frame {
            function: known(&frame.function),
            file,
            line: (frame.line > 0).then_some(frame.line),
            module: known(&frame.module),
        }
    }

    fn file(&mut self, name: &'a str) -> Option<&SourceFile> {
        self.files.entry(name).or_insert_with(|| self.sources.find(name)).as_ref()
    }

    fn lines(&mut self, frame: &'a trace::Frame, radius: u32) -> Vec<(u32, Text)> {
        let sources = self.sources;
        self.file(&frame.file)
            .map_or(Vec::new(), |file| sources.lines_around(file, frame.line, radius))
    }
}
