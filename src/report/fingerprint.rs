//! Names a finding in a way that survives a new recording of an edited program.
//!
//! Users store fingerprints, so what goes into one never changes.

use rustc_hash::FxHashMap;
use trace_lint_rules::Finding;
use trace_lint_trace::stack::{file_name, own_frames};
use trace_lint_trace::{Frame, Outcome, Place};
use twox_hash::XxHash64;

/// `CAUSE-N` for each caller of each of one trace's findings. Those of equal cause count up in
/// source order.
pub fn fingerprints(findings: &[&Finding], outcome: &Outcome) -> Vec<Vec<String>> {
    let frames = |place: Place| own_frames(outcome.frames(place.stack));
    let mut callers = Vec::new();
    for (finding, own) in findings.iter().enumerate() {
        callers.extend((0..).zip(&own.callers).map(|(caller, own)| (finding, caller, own.place)));
    }
    callers.sort_by_cached_key(|&(.., place)| {
        let lines = frames(place).iter().map(|frame| (frame.line, frame.column));
        (lines.collect::<Vec<_>>(), place.line)
    });
    let mut all: Vec<_> =
        findings.iter().map(|one| vec![String::new(); one.callers.len()]).collect();
    let mut seen = FxHashMap::<u64, u32>::default();
    for (finding, caller, place) in callers {
        let cause = cause(findings[finding], frames(place));
        let number = seen.entry(cause).or_default();
        *number += 1;
        all[finding][caller] = format!("{cause:016x}-{number}");
    }
    all
}

/// The part that findings share if only their lines tell them apart.
pub fn cause_of(fingerprint: &str) -> &str {
    fingerprint.split_once('-').map_or(fingerprint, |(cause, _)| cause)
}

fn cause(finding: &Finding, frames: &[Frame]) -> u64 {
    let variant = finding.variant.to_string();
    let kernel = finding.kernel.as_deref().unwrap_or_default();
    let mut parts = vec![finding.rule.id, kernel, finding.place().api.name(), &variant];
    for frame in frames {
        let named = [function(&frame.function), file_name(&frame.file)];
        if named != ["", ""] {
            parts.extend(named);
        }
    }
    XxHash64::oneshot(0, parts.join("\0").as_bytes())
}

/// Without addresses, and without the suffixes that compilers add to a copy of a function.
fn function(name: &str) -> &str {
    if name.starts_with("0x") {
        return "";
    }
    let suffixes =
        ["+0x", " [clone ", ".constprop", ".isra", ".part.", ".cold", ".llvm.", ".lto_priv"];
    let name =
        &name[..suffixes.iter().filter_map(|suffix| name.find(suffix)).min().unwrap_or(name.len())];
    match name.rsplit_once("::h") {
        Some((path, hash)) if hash.len() == 16 && hash.bytes().all(|b| b.is_ascii_hexdigit()) => {
            path
        }
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use super::function;

    #[test]
    fn what_changes_with_each_build_is_left_out() {
        for name in
            ["step", "step.isra.0", "step [clone .cold]", "step+0x1c", "step::h0123456789abcdef"]
        {
            assert_eq!(function(name), "step");
        }
        assert_eq!(function("0x7f00"), "");
        assert_eq!(function("io::handle"), "io::handle");
    }
}
