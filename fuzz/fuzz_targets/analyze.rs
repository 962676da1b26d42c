//! Reads any bytes, and runs the model and every rule on what they hold. The seeds decide which
//! of the readers is exercised.
#![no_main]

use trace_lint_rules::{Registry, Settings, analyze};
use trace_lint_trace::Trace;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(trace) = Trace::from_text(bytes) else { return };
    let registry = Registry::default();
    let enabled = registry.rules().map(|rule| (rule.id, true)).collect();
    let settings = Settings { enabled, ..Settings::default() };
    let Ok(analysis) = analyze(&trace, &registry, &settings, &mut ()) else { return };
    for finding in analysis.findings.iter().take(3) {
        trace.lines_around(finding.place().line, 3).expect("memory can always be read");
    }
});
