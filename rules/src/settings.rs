use std::collections::BTreeMap;

use trace_lint_trace::model::DeviceHints;

use crate::{Meta, Severity};

/// How to analyze. Rules are named by id.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Rules that are switched on or off, whatever their default.
    pub enabled: BTreeMap<&'static str, bool>,
    /// The severity of all of a rule's findings.
    pub severities: BTreeMap<&'static str, Severity>,
    /// By rule, then by [`crate::Threshold::name`].
    pub thresholds: BTreeMap<(&'static str, &'static str), u64>,
    pub devices: DeviceHints,
}

impl Settings {
    pub fn is_enabled(&self, rule: &Meta) -> bool {
        self.enabled.get(rule.id).copied().unwrap_or(rule.on_by_default)
    }
}
