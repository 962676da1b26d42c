//! What a rule can ask, and how it reports.

use trace_lint_trace::Outcome;
use trace_lint_trace::model::Model;

use crate::subscriptions::Request;
use crate::timing::Timeline;
use crate::usage::Usage;
use crate::{Cause, Diagnostic, Group, Groups, Meta, Settings, Threshold};

/// What one rule has reported so far.
pub(crate) struct Reports {
    pub meta: &'static Meta,
    pub grouped: Groups<Diagnostic>,
    pub whole: Vec<Group<Diagnostic>>,
    pub skipped: Option<String>,
    /// Those that the user has set, by name.
    thresholds: Vec<(&'static str, u64)>,
}

impl Reports {
    pub fn new(meta: &'static Meta, settings: &Settings) -> Self {
        let own = settings.thresholds.iter().filter(|((rule, _), _)| *rule == meta.id);
        let thresholds = own.map(|(&(_, name), &value)| (name, value)).collect();
        Self { meta, grouped: Groups::default(), whole: Vec::new(), skipped: None, thresholds }
    }
}

pub struct Context<'a> {
    pub model: &'a Model<'a>,
    /// Only in [`crate::Rule::finish`].
    pub outcome: Option<&'a Outcome>,
    pub(crate) reports: &'a mut [Reports],
    /// The index in `reports` of the rule that is being called.
    pub(crate) rule: usize,
    /// Both have seen the current call already.
    pub(crate) timeline: &'a mut Timeline,
    pub(crate) usage: &'a mut Usage,
    pub(crate) requests: &'a mut Vec<Request>,
    /// Some rule has reported the current call.
    pub(crate) is_reported: bool,
}

impl Context<'_> {
    /// Of the rule that is being called.
    #[inline]
    pub(crate) fn meta(&self) -> &'static Meta {
        self.reports[self.rule].meta
    }

    /// Counts an occurrence. The first of each cause words the finding.
    #[inline]
    pub fn report(&mut self, cause: Cause, word: impl FnOnce() -> Diagnostic) {
        self.is_reported = true;
        self.reports[self.rule].grouped.add(cause, word);
    }

    /// Reports occurrences that the rule has grouped itself.
    pub fn report_group<T>(&mut self, group: Group<T>, diagnostic: Diagnostic) {
        let Group { cause, count, occurrences, .. } = group;
        self.reports[self.rule].whole.push(Group { cause, count, occurrences, data: diagnostic });
    }

    /// Lists the rule as skipped for some of the trace, with what would enable it.
    #[inline]
    pub fn skip(&mut self, reason: &str) {
        self.reports[self.rule].skipped.get_or_insert_with(|| reason.to_owned());
    }

    /// The configured value of one of the rule's thresholds.
    #[inline]
    pub fn threshold(&self, threshold: &Threshold) -> u64 {
        match self.reports[self.rule].thresholds.as_slice() {
            [] => threshold.default,
            configured => configured_value(configured, threshold),
        }
    }

    /// The rule does not implement the current hook, so it need not be called again.
    pub(crate) fn unsubscribe(&mut self) {
        self.requests.push(Request::Leave(self.rule));
    }
}

#[cold]
fn configured_value(configured: &[(&str, u64)], threshold: &Threshold) -> u64 {
    let found = configured.iter().find(|(name, _)| *name == threshold.name);
    found.map_or(threshold.default, |&(_, value)| value)
}
