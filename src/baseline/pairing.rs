//! Pairs the findings of one trace with the baseline's, caller by caller.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};
use trace_lint_trace::stack::file_name;

use super::known::KnownFrame;
use super::{Baseline, Known};
use crate::report::fingerprint::{cause_of, function};
use crate::report::{Caller, Finding};
use crate::text::Text;

/// A caller of one of the baseline's findings.
#[derive(Clone, Copy)]
struct Earlier<'a> {
    /// The position of the finding in the baseline, and of the caller in the finding.
    id: (usize, usize),
    known: &'a Known,
    fingerprint: &'a str,
    stack: &'a [KnownFrame],
}

/// A caller of one of the trace's findings.
struct Current<'a> {
    /// The position of its finding.
    position: usize,
    finding: &'a Finding,
    caller: &'a Caller,
    partners: Vec<Earlier<'a>>,
}

pub struct Pairing<'a> {
    /// Those that may vouch for this trace, by cause.
    earlier: IndexMap<&'a str, Vec<Earlier<'a>>>,
    current: Vec<Current<'a>>,
}

/// What the baseline has of one finding.
#[derive(Clone, Default)]
pub struct Match {
    /// Positions in the baseline.
    pub known: BTreeSet<usize>,
    pub has_new_caller: bool,
}

/// What a run of several traces shows of which functions were renamed.
#[derive(Default)]
pub struct Survivors<'a> {
    /// The functions that make calls.
    pub functions: FxHashSet<&'a str>,
    /// The baseline's callers that some trace has under their old names.
    pub callers: FxHashSet<(usize, usize)>,
}

fn code(line: &Option<Text>) -> Option<&str> {
    line.as_ref().map(|line| line.raw().trim())
}

fn name(function_name: &Option<Text>) -> &str {
    function_name.as_ref().map_or("", |name| function(name.raw()))
}

impl Current<'_> {
    /// Ranks candidates, so that a fault added above an old one is the new one.
    fn likeness(&self, Earlier { known, fingerprint, stack, .. }: &Earlier) -> impl Ord + use<> {
        let (finding, own_code) = (self.finding, code(&self.finding.at.source_line));
        (
            own_code.is_some() && own_code == code(&known.source_line),
            finding.message == known.message,
            finding.count == known.count,
            finding.count < known.count,
            Some(finding.at.line) == known.line,
            self.caller.stack.iter().map(|it| it.line).eq(stack.iter().map(|it| it.line)),
            self.caller.fingerprint == *fingerprint,
        )
    }

    /// Whether it is `known` with another name for its function, or for one that leads there.
    fn is_renamed(&self, known: &Known, survivors: &Survivors) -> bool {
        let (at, old_name) = (&self.finding.at, name(&known.function));
        let is_same_line = match (code(&at.source_line), code(&known.source_line)) {
            (Some(now), Some(before)) => now == before,
            _ => {
                let file = Some(&at.file).filter(|_| at.is_in_source());
                file.map(|it| file_name(it.raw()))
                    == known.source_file().map(|it| file_name(it.raw()))
            }
        };
        is_same_line
            && (old_name == name(&at.function) || !survivors.functions.contains(old_name))
            && known.has_fault_of(self.finding)
    }

    /// Whether a recording without Python frames would have counted it as `earlier`.
    fn is_natively(&self, earlier: &Earlier) -> bool {
        let (known, causes) = (earlier.known, &self.caller.native_causes);
        // There, one finding has all that one function leaves at exit from places without a line.
        let is_among_leaks = || {
            self.finding.rule.counts_faults
                && known.source_file().is_none()
                && known.has_fault_of(self.finding)
        };
        causes.contains(cause_of(earlier.fingerprint)) || is_among_leaks()
    }
}

impl<'a> Pairing<'a> {
    /// Pairs callers of equal cause, each with at most one.
    pub fn new(baseline: &'a Baseline, trace: &Text, findings: &[&'a Finding]) -> Self {
        let callers = findings.iter().enumerate().flat_map(|(position, &finding)| {
            let current = move |caller| Current { position, finding, caller, partners: Vec::new() };
            finding.callers.iter().map(current)
        });
        let mut pairing = Self { earlier: candidates(baseline, trace), current: callers.collect() };
        let mut pairs = Vec::new();
        for (now, current) in pairing.current.iter().enumerate() {
            let same = pairing.earlier.get(cause_of(&current.caller.fingerprint));
            pairs.extend(same.into_iter().flatten().map(|&earlier| (now, earlier)));
        }
        pairing.pair_most_alike(pairs);
        pairing.pair_with_native_stacks();
        pairing
    }

    fn pair_most_alike(&mut self, mut pairs: Vec<(usize, Earlier<'a>)>) {
        pairs.sort_by_cached_key(|(now, earlier)| Reverse(self.current[*now].likeness(earlier)));
        let mut taken = FxHashSet::default();
        for (now, earlier) in pairs {
            let partners = &mut self.current[now].partners;
            if partners.is_empty() && taken.insert(earlier.id) {
                partners.push(earlier);
            }
        }
    }

    /// A finding from a recording without Python frames can stand for many lines of a script.
    fn pair_with_native_stacks(&mut self) {
        let taken: FxHashSet<_> = self.paired().collect();
        let is_free = |it: &&Earlier| it.known.is_from_0_1() || !taken.contains(&it.id);
        let free: Vec<_> = self.earlier.values().flatten().filter(is_free).collect();
        let in_scripts = self.current.iter_mut().filter(|it| !it.caller.native_causes.is_empty());
        for current in in_scripts.filter(|current| current.partners.is_empty()) {
            current.partners =
                free.iter().filter(|it| current.is_natively(it)).map(|it| **it).collect();
        }
    }

    pub fn pair_renamed(&mut self, survivors: &Survivors) {
        let is_gone = |earlier: &&Earlier| !survivors.callers.contains(&earlier.id);
        let gone: Vec<_> = self.earlier.values().flatten().filter(is_gone).collect();
        let mut pairs = Vec::new();
        for (now, current) in
            self.current.iter().enumerate().filter(|(_, it)| it.partners.is_empty())
        {
            let renamed = gone.iter().filter(|it| current.is_renamed(it.known, survivors));
            pairs.extend(renamed.map(|&&earlier| (now, earlier)));
        }
        self.pair_most_alike(pairs);
    }

    /// The baseline's callers that have a partner.
    pub fn paired(&self) -> impl Iterator<Item = (usize, usize)> {
        self.current.iter().flat_map(|current| &current.partners).map(|earlier| earlier.id)
    }

    /// One for each finding.
    pub fn matches(&self) -> Vec<Match> {
        let of_finding = |callers: &[Current]| Match {
            known: callers.iter().flat_map(|it| &it.partners).map(|it| it.id.0).collect(),
            has_new_caller: callers.iter().any(|caller| caller.partners.is_empty()),
        };
        self.current.chunk_by(|one, next| one.position == next.position).map(of_finding).collect()
    }
}

/// A call site is the same fault in any trace, so it counts once, however many have it. Without
/// call sites, only the trace of the same name can vouch for a finding, if there is one.
fn candidates<'a>(baseline: &'a Baseline, trace: &Text) -> IndexMap<&'a str, Vec<Earlier<'a>>> {
    let namesake = baseline.namesake(trace).map(|trace| &trace.path);
    let rank = |known: &Known| (Some(&known.trace) == namesake, known.severity(), known.count);
    let (mut by_site, mut seen) = (IndexMap::<_, Earlier>::new(), FxHashMap::<_, u32>::default());
    for (position, known) in baseline.findings.iter().enumerate() {
        let is_of_another =
            !known.trace.raw().is_empty() && namesake.is_some_and(|it| *it != known.trace);
        if known.stack.is_empty() && is_of_another {
            continue;
        }
        for (caller, (fingerprint, stack)) in known.callers().enumerate() {
            let earlier = Earlier { id: (position, caller), known, fingerprint, stack };
            let site =
                (cause_of(fingerprint), Vec::from_iter(stack.iter().map(|frame| frame.line)));
            // Two calls on one line, or without lines, differ only in their number.
            let number = seen.entry((&known.trace, site.clone())).or_default();
            *number += 1;
            let best = by_site.entry((site, *number)).or_insert(earlier);
            *best = std::cmp::max_by_key(earlier, *best, |it| rank(it.known));
        }
    }
    let mut by_cause = IndexMap::<_, Vec<_>>::new();
    for earlier in by_site.into_values() {
        by_cause.entry(cause_of(earlier.fingerprint)).or_default().push(earlier);
    }
    by_cause
}
