//! Tells the findings that an earlier report has from those that are new.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use trace_lint_rules::{Severity, words};
use trace_lint_trace::stack::file_name;

use crate::report::{self, Finding, Frame, cause_of};
use crate::text::{self, Text};

/// What is needed of a finding to recognise it later.
#[derive(Clone, Serialize, Deserialize)]
pub struct Known {
    rule: String,
    severity: String,
    #[serde(default)]
    message: Text,
    #[serde(default)]
    trace: Text,
    #[serde(default)]
    source_line: Option<Text>,
    #[serde(default)]
    stack: Vec<KnownFrame>,
    count: u64,
    fingerprint: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    callers: Vec<KnownCaller>,
}

#[derive(Clone, Serialize, Deserialize)]
struct KnownCaller {
    stack: Vec<KnownFrame>,
    count: u64,
    fingerprint: String,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct KnownFrame {
    line: Option<u32>,
}

impl From<&Finding> for Known {
    fn from(finding: &Finding) -> Self {
        let lines =
            |stack: &[Frame]| stack.iter().map(|frame| KnownFrame { line: frame.line }).collect();
        let callers = finding.callers.iter().map(|caller| KnownCaller {
            stack: lines(&caller.stack),
            count: caller.count,
            fingerprint: caller.fingerprint.clone(),
        });
        Self {
            callers: callers.collect(),
            rule: finding.rule.id.to_owned(),
            severity: finding.severity.as_str().to_owned(),
            message: finding.message.clone(),
            trace: finding.trace.clone(),
            source_line: finding.at.source_line.clone(),
            stack: lines(&finding.at.stack),
            count: finding.count,
            fingerprint: finding.fingerprint.clone(),
        }
    }
}

impl Known {
    /// One for each caller. Findings are compared caller by caller.
    fn split(mut self) -> Vec<Self> {
        let callers = std::mem::take(&mut self.callers);
        let one = |KnownCaller { stack, count, fingerprint }| Self {
            stack,
            count,
            fingerprint,
            ..self.clone()
        };
        if callers.len() < 2 { vec![self] } else { callers.into_iter().map(one).collect() }
    }

    fn severity(&self) -> Option<Severity> {
        Severity::ALL.into_iter().find(|severity| severity.as_str() == self.severity)
    }

    /// Ranks candidates of one cause, so that a fault added above an old one is the new one.
    fn likeness(&self, other: &Self) -> impl Ord + use<> {
        let code =
            |known: &Self| known.source_line.as_ref().map(|line| line.raw().trim().to_owned());
        (
            code(self).is_some() && code(self) == code(other),
            self.message == other.message,
            self.count == other.count,
            self.stack == other.stack,
            self.fingerprint == other.fingerprint,
        )
    }
}

pub enum Verdict {
    New,
    /// With the reason that it counts as new.
    Worse(String),
    Known,
}

pub struct Comparison {
    pub verdicts: Vec<Verdict>,
    /// Whether each of the baseline's findings is still there.
    pub remains: Vec<bool>,
}

pub struct Baseline {
    /// Split by caller.
    findings: Vec<Known>,
    /// For each of those, the position of the finding that it is a part of.
    wholes: Vec<usize>,
    traces: Vec<Text>,
    by_cause: FxHashMap<String, Vec<usize>>,
}

impl Baseline {
    pub fn new(traces: Vec<Text>, findings: Vec<Known>) -> Self {
        let (wholes, findings) = split_all(findings);
        let mut by_cause = FxHashMap::<_, Vec<_>>::default();
        for (index, known) in findings.iter().enumerate() {
            by_cause.entry(cause_of(&known.fingerprint).to_owned()).or_default().push(index);
        }
        Self { findings, wholes, traces, by_cause }
    }

    pub fn load(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        #[derive(Deserialize)]
        struct StoredTrace {
            path: Text,
        }
        #[derive(Deserialize)]
        struct Stored {
            #[serde(default)]
            traces: Vec<StoredTrace>,
            findings: Vec<Known>,
            #[serde(default)]
            known_findings: Vec<Known>,
        }

        let (json, name) = (text::read_file(path)?, Text::path(path));
        let not_a_report =
            || format!("the baseline {name} is not a report made with `--format json`");
        let Versioned { version } = serde_json::from_str(&json).with_context(not_a_report)?;
        ensure!(
            version <= report::VERSION,
            "the baseline {name} has version {version}, which needs a newer trace-lint"
        );
        let stored: Stored = serde_json::from_str(&json).with_context(not_a_report)?;
        let traces = stored.traces.into_iter().map(|trace| trace.path).collect();
        Ok(Self::new(traces, [stored.findings, stored.known_findings].concat()))
    }

    /// Judges the findings of one trace. Each of the baseline's accounts for at most one.
    pub fn compare<'f>(&self, findings: impl IntoIterator<Item = &'f Finding>) -> Comparison {
        let findings = Vec::from_iter(findings);
        let (wholes, current) = split_all(findings.iter().copied().map(Known::from));
        let mut by_cause = IndexMap::<_, Vec<_>>::new();
        for (index, finding) in current.iter().enumerate() {
            by_cause.entry(cause_of(&finding.fingerprint)).or_default().push(index);
        }
        let (mut is_matched, mut is_taken) =
            (vec![false; current.len()], vec![false; self.findings.len()]);
        let mut matches = vec![Vec::new(); findings.len()];
        let mut remains = vec![false; self.wholes.last().map_or(0, |last| last + 1)];
        for indices in by_cause.values() {
            let candidates = self.candidates(&current[indices[0]]);
            let mut pairs: Vec<_> = indices
                .iter()
                .flat_map(|&now| candidates.iter().map(move |&then| (now, then)))
                .collect();
            pairs.sort_by_cached_key(|&(now, then)| {
                Reverse(current[now].likeness(&self.findings[then]))
            });
            for (now, then) in pairs {
                if !is_matched[now] && !is_taken[then] {
                    (is_matched[now], is_taken[then], remains[self.wholes[then]]) =
                        (true, true, true);
                    matches[wholes[now]].push(&self.findings[then]);
                }
            }
        }
        let verdicts =
            findings.iter().zip(&matches).map(|(finding, known)| verdict(finding, known));
        Comparison { verdicts: verdicts.collect(), remains }
    }

    /// One entry for each place that had this cause. A call site is the same fault in any trace.
    /// Without call sites, only the trace of the same name can vouch for it, if there is one.
    fn candidates(&self, finding: &Known) -> Vec<usize> {
        let same_path = self.traces.iter().find(|path| **path == finding.trace);
        let same_name = |path: &&Text| file_name(path.raw()) == file_name(finding.trace.raw());
        let namesake = same_path.or_else(|| self.traces.iter().find(same_name));
        let rank = |index: usize| {
            let known = &self.findings[index];
            (Some(&known.trace) == namesake, known.severity(), known.count)
        };
        let mut places = IndexMap::new();
        for &index in self.by_cause.get(cause_of(&finding.fingerprint)).into_iter().flatten() {
            let known = &self.findings[index];
            if !finding.stack.is_empty() || namesake.is_none_or(|path| *path == known.trace) {
                let has_lines = known.stack.iter().any(|frame| frame.line.is_some());
                let number = (!has_lines).then_some(&known.fingerprint);
                // Two calls on one line differ only in their number.
                let mut key = (&known.stack, number);
                if places
                    .get(&key)
                    .is_some_and(|&best: &usize| self.findings[best].trace == known.trace)
                {
                    key.1 = Some(&known.fingerprint);
                }
                let best = places.entry(key).or_insert(index);
                *best = std::cmp::max_by_key(index, *best, |&index| rank(index));
            }
        }
        places.into_values().collect()
    }
}

/// The parts of the findings, and for each the position of its finding.
fn split_all(findings: impl IntoIterator<Item = Known>) -> (Vec<usize>, Vec<Known>) {
    let numbered = findings.into_iter().enumerate();
    numbered
        .flat_map(|(whole, known)| known.split().into_iter().map(move |part| (whole, part)))
        .unzip()
}

/// `known` has what the baseline knows of the finding's callers.
fn verdict(finding: &Finding, known: &[&Known]) -> Verdict {
    let Some(gravest) = known.iter().max_by_key(|known| known.severity()) else {
        return Verdict::New;
    };
    let count = known.iter().map(|known| known.count).fold(0, u64::saturating_add);
    // The callers of a proposal share one floor, so each alone may have stayed under it.
    let has_new_caller = !finding.is_proposal && known.len() < finding.callers.len();
    if finding.rule.counts_faults && finding.count > count {
        let (then, now) = (words::grouped(count), words::grouped(finding.count));
        Verdict::Worse(format!("the count has grown from {then} to {now}"))
    } else if Some(finding.severity) > gravest.severity()
        && (known.len() == 1 || !finding.is_proposal)
    {
        Verdict::Worse(format!("its severity was {} before", Text::from(&gravest.severity)))
    } else if has_new_caller && !finding.rule.counts_faults {
        Verdict::Worse("it has a new caller".to_owned())
    } else {
        Verdict::Known
    }
}
