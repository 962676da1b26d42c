//! From trace files to one report.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use trace_lint_rules::{Analysis, Registry, analyze};
use trace_lint_trace::summary::Summary;
use trace_lint_trace::{Error, Trace};

use crate::baseline::{Baseline, Known, Verdict};
use crate::config::Config;
use crate::progress::{self, Progress};
use crate::render::html;
use crate::report::{Finding, Hidden, HiddenBy, Locator, Report, TraceReport};
use crate::sources::Sources;
use crate::text::Text;
use crate::timeline::{Collector, ReducedTimeline, Timeline};

/// How many findings of one rule in one trace get the lines around them.
const EXCERPTS_PER_RULE: usize = 25;

/// A trace, and what the report calls it.
pub struct Input {
    pub path: PathBuf,
    pub name: Text,
}

impl Input {
    pub fn new(path: &Path) -> Self {
        let name = if path == Path::new("-") { "<stdin>".into() } else { Text::path(path) };
        Self { path: path.to_owned(), name }
    }

    pub fn is_stdin(&self) -> bool {
        self.path == Path::new("-")
    }

    pub fn open(&self) -> Result<Trace, Error> {
        if self.is_stdin() {
            Trace::from_reader(io::stdin().lock())
        } else {
            Trace::open(&self.path)
        }
    }
}

pub struct Pipeline<'a> {
    pub registry: &'a Registry,
    pub config: Config,
    pub sources: Arc<Sources>,
    pub baseline: Option<Baseline>,
    /// Whether to fill [`Checked::reduced_timeline`] and [`Checked::timeline`].
    pub wants_reduced_timeline: bool,
    pub wants_timeline: bool,
}

/// All that one trace gave.
#[derive(Default)]
pub struct Checked {
    pub trace: TraceReport,
    pub findings: Vec<Finding>,
    /// See [`Analysis::set_aside`].
    pub set_aside: Vec<Finding>,
    pub known: Vec<Known>,
    pub summary: Summary,
    /// Neither is there for a trace without times.
    pub reduced_timeline: Option<io::Result<ReducedTimeline>>,
    pub timeline: Option<Timeline>,
}

impl Pipeline<'_> {
    /// In the order of `inputs`. A trace that cannot be read has only its error.
    pub fn check_all(&self, inputs: &[Input]) -> Vec<Checked> {
        let timeline_count = inputs.len().min(html::DETAILED_TRACES);
        progress::with_bar(inputs.len(), |bar| {
            let check = |(index, input): (usize, &Input)| {
                self.check(index, input, timeline_count, Progress::new(bar))
                    .unwrap_or_else(|error| unreadable(input, &error))
            };
            match inputs {
                [only] => vec![check((0, only))],
                _ => inputs.par_iter().enumerate().map(check).collect(),
            }
        })
    }

    fn check(
        &self,
        index: usize,
        input: &Input,
        timeline_count: usize,
        mut progress: Progress,
    ) -> Result<Checked, Error> {
        let trace = input.open()?;
        progress.expect(trace.estimated_records());
        let is_drawn = (self.wants_reduced_timeline || self.wants_timeline)
            && trace.info().coverage.host_times;
        let mut collector = is_drawn.then(Collector::default);
        let mut analysis =
            analyze(&trace, self.registry, &self.config.settings, &mut (progress, &mut collector))?;
        let timeline = collector.map(Collector::finish);

        let mut locator = Locator::new(&trace, &input.name, &analysis.outcome, &self.sources);
        let Analysis { findings, suppressed, below_floor, set_aside, .. } = &analysis;
        let all: Vec<_> = findings.iter().chain(suppressed).collect();
        let mut findings = locator.findings(&all, index);
        let mut hidden = hide(findings.split_off(analysis.findings.len()), HiddenBy::Suppression);
        for (hidden, finding) in hidden.iter_mut().zip(suppressed) {
            hidden.comment = self.config.reason_for_suppressing(finding, &trace);
        }
        let is_new = self.compare_with_baseline(&mut findings);
        let mut is_each_new = is_new.iter();
        let old: Vec<_> = findings.extract_if(.., |_| is_each_new.next() == Some(&false)).collect();
        let known = old.iter().map(Known::from).collect();
        hidden.extend(hide(old, HiddenBy::Baseline));
        let below_floor = locator.findings(&below_floor.iter().collect::<Vec<_>>(), index);
        hidden.extend(hide(below_floor, HiddenBy::Floor));
        let set_aside = locator.findings(&set_aside.iter().collect::<Vec<_>>(), index);

        let mut excerpts = FxHashMap::<_, usize>::default();
        for finding in &mut findings {
            let count = excerpts.entry(finding.rule.id).or_default();
            *count += 1;
            if *count <= EXCERPTS_PER_RULE {
                locator.add_excerpts(finding)?;
            }
        }
        if let Some(time) = &mut analysis.time {
            let new = analysis.findings.iter().zip(&is_new).filter(|(_, is_new)| **is_new);
            time.count_savings_of(new.map(|(finding, _)| finding));
        }
        let rules = self.registry.rules().filter(|rule| self.config.settings.is_enabled(rule));
        let rules: Vec<_> = rules.collect();
        let described = TraceReport::new(&input.name, trace.info(), &analysis, &rules);
        let reduced_timeline =
            timeline.as_ref().filter(|_| self.wants_reduced_timeline).map(|all| {
                ReducedTimeline::new(all, &findings, timeline_count, |stack| {
                    locator.call_site(stack)
                })
            });
        let timeline = timeline.filter(|_| self.wants_timeline);
        Ok(Checked {
            trace: TraceReport { hidden, ..described },
            set_aside,
            findings,
            known,
            summary: analysis.summary,
            reduced_timeline,
            timeline,
        })
    }

    /// Whether each finding is new, or worse than the baseline has it.
    fn compare_with_baseline(&self, findings: &mut [Finding]) -> Vec<bool> {
        let Some(baseline) = &self.baseline else { return vec![true; findings.len()] };
        let verdicts = baseline.compare(&*findings).verdicts;
        let judge = |(finding, verdict): (&mut Finding, Verdict)| {
            if let Verdict::Worse(reason) = &verdict {
                finding.notes.push(format!("it is in the baseline, but {reason}").into());
            }
            !matches!(verdict, Verdict::Known)
        };
        findings.iter_mut().zip(verdicts).map(judge).collect()
    }
}

fn hide(findings: Vec<Finding>, reason: HiddenBy) -> Vec<Hidden> {
    findings.into_iter().map(|finding| Hidden { finding, reason, comment: None }).collect()
}

fn unreadable(input: &Input, error: &Error) -> Checked {
    let trace = TraceReport::unreadable(&input.name, error.to_string().into());
    Checked { trace, ..Checked::default() }
}

pub fn gather(checked: Vec<Checked>) -> Report {
    let (mut traces, mut findings, mut known) = (Vec::new(), Vec::new(), Vec::new());
    for one in checked {
        traces.push(one.trace);
        findings.extend(one.findings);
        known.extend(one.known);
    }
    Report::new(traces, findings, known)
}
