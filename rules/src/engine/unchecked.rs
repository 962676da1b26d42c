//! What a report has to say that it did not check.

use indexmap::IndexMap;
use trace_lint_trace::family::Family;
use trace_lint_trace::model::{Aspect, Model};

use super::context::Reports;
use crate::{Category, Meta, Need};

pub(super) const SWITCHED_OFF: &str = "switched off by --select, --ignore or the configuration";
const WINDOW: &str = "only a window of the run was recorded; leave out --delay and --duration";

/// A rule whose data the trace lacks, wholly or for some device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub rule: &'static str,
    pub reason: String,
}

/// Rules that may have missed something for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unchecked {
    pub rules: Vec<&'static str>,
    /// It ends with what would enable the check, where something would.
    pub reason: String,
}

fn rests_on(rule: &Meta, aspect: Aspect) -> bool {
    match aspect {
        Aspect::Order => rule.needs.contains(&Need::Ordering),
        Aspect::Memory => rule.needs.contains(&Need::Arguments),
        Aspect::Contents => rule.category == Category::Transfers && rests_on(rule, Aspect::Memory),
        Aspect::Bounds => rule.category == Category::Correctness && rests_on(rule, Aspect::Order),
        Aspect::Lifetime => rule.category == Category::Lifetime,
        Aspect::Launches => rule.category == Category::Kernels,
    }
}

pub(super) fn gather(
    all: &[Reports],
    model: &Model,
    families: &[Family],
) -> (Vec<Skipped>, Vec<Unchecked>) {
    let blind_spots = model.blind_spots();
    let (mut skipped, mut by_reason) = (Vec::new(), IndexMap::<String, Vec<_>>::new());
    for Reports { meta, has_run, skipped: lack, unchecked, .. } in all {
        let (checked, others): (Vec<&Family>, _) =
            families.iter().partition(|family| meta.api_families.contains(family));
        let mut reasons = Vec::new();
        if !checked.is_empty() {
            skipped.extend(lack.clone().map(|reason| Skipped { rule: meta.id, reason }));
            reasons.extend(unchecked.iter().cloned());
            reasons.extend(model.info().window.filter(|_| *has_run).map(|_| WINDOW.to_owned()));
            let matters = |aspects: &[Aspect]| aspects.iter().any(|&aspect| rests_on(meta, aspect));
            let met = blind_spots.iter().filter(|(aspects, _)| *has_run && matters(aspects));
            reasons.extend(met.map(|(_, reason)| reason.clone()));
        }
        // Where a family shows its commands, a rule that leaves it out has no meaning for it.
        let others =
            others.iter().filter(|other| *has_run && !Family::WITH_COMMANDS.contains(other));
        reasons.extend(others.map(|family| format!("they do not check {} calls", family.name())));
        reasons.into_iter().for_each(|reason| by_reason.entry(reason).or_default().push(meta.id));
    }
    skipped.sort_by_key(|skipped| skipped.rule);
    let unchecked = by_reason.into_iter().map(|(reason, mut rules)| {
        rules.sort_unstable();
        Unchecked { rules, reason }
    });
    (skipped, unchecked.collect())
}
