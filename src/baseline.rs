//! Tells the findings that an earlier report has from those that are new.

use std::cmp::Reverse;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use trace_lint_rules::{Severity, words};

use crate::report::{self, Finding, cause_of, file_name};
use crate::text::{self, Text};

/// Rules whose count is the size of the fault. For the others it only follows the workload.
const LEAKS: [&str; 3] = ["leaked-object", "leaked-mapping", "growing-object-count"];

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
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct KnownFrame {
    line: Option<u32>,
}

impl From<&Finding> for Known {
    fn from(finding: &Finding) -> Self {
        Self {
            rule: finding.rule.id.to_owned(),
            severity: finding.severity.as_str().to_owned(),
            message: finding.message.clone(),
            trace: finding.trace.clone(),
            source_line: finding.at.source_line.clone(),
            stack: finding.at.stack.iter().map(|frame| KnownFrame { line: frame.line }).collect(),
            count: finding.count,
            fingerprint: finding.fingerprint.clone(),
        }
    }
}

impl Known {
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
    findings: Vec<Known>,
    traces: Vec<Text>,
    by_cause: FxHashMap<String, Vec<usize>>,
}

impl Baseline {
    pub fn new(traces: Vec<Text>, findings: Vec<Known>) -> Self {
        let mut by_cause = FxHashMap::<_, Vec<_>>::default();
        for (index, known) in findings.iter().enumerate() {
            by_cause.entry(cause_of(&known.fingerprint).to_owned()).or_default().push(index);
        }
        Self { findings, traces, by_cause }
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
    pub fn compare(&self, findings: &[Finding]) -> Comparison {
        let current: Vec<Known> = findings.iter().map(Known::from).collect();
        let mut by_cause = IndexMap::<_, Vec<_>>::new();
        for (index, finding) in current.iter().enumerate() {
            by_cause.entry(cause_of(&finding.fingerprint)).or_default().push(index);
        }
        let mut comparison = Comparison {
            verdicts: findings.iter().map(|_| Verdict::New).collect(),
            remains: vec![false; self.findings.len()],
        };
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
                if matches!(comparison.verdicts[now], Verdict::New) && !comparison.remains[then] {
                    comparison.verdicts[now] = verdict(&findings[now], &self.findings[then]);
                    comparison.remains[then] = true;
                }
            }
        }
        comparison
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

fn verdict(finding: &Finding, known: &Known) -> Verdict {
    if Some(finding.severity) > known.severity() {
        Verdict::Worse(format!("its severity was {} before", Text::from(&known.severity)))
    } else if LEAKS.contains(&finding.rule.id) && finding.count > known.count {
        let (then, now) = (words::grouped(known.count), words::grouped(finding.count));
        Verdict::Worse(format!("the count has grown from {then} to {now}"))
    } else {
        Verdict::Known
    }
}
