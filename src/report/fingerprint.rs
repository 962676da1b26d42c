//! Names a finding in a way that survives a new recording of an edited program.
//!
//! Users store fingerprints, so what goes into one never changes.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use trace_lint_rules::Finding;
use trace_lint_trace::stack::{self, file_name, own_frames};
use trace_lint_trace::{Frame, FrameKind, Outcome, Place};
use twox_hash::XxHash64;

/// A call stack that leads to a finding.
pub struct Fingerprinted {
    /// Its first call.
    pub place: Place,
    pub count: u64,
    /// `CAUSE-N`. Callers of equal cause count up in source order.
    pub fingerprint: String,
    /// If it has Python frames, the causes that it has in a recording without those.
    pub native_causes: IndexSet<String>,
}

/// The callers of each of one trace's findings.
pub fn fingerprints(findings: &[&Finding], outcome: &Outcome) -> Vec<Vec<Fingerprinted>> {
    let mut all: Vec<_> = findings.iter().map(|finding| callers(finding, outcome)).collect();
    let frames = |caller: &Fingerprinted| identifying_frames(outcome.frames(caller.place.stack));
    let mut in_order: Vec<_> = all.iter_mut().flatten().collect();
    in_order.sort_by_cached_key(|caller| {
        let lines = frames(caller).into_iter().map(|frame| (frame.line, frame.column));
        (lines.collect::<Vec<_>>(), caller.place.line)
    });
    let mut seen = FxHashMap::<String, u32>::default();
    for caller in in_order {
        let number = seen.entry(caller.fingerprint.clone()).or_default();
        *number += 1;
        caller.fingerprint += &format!("-{number}");
    }
    all
}

/// Their fingerprints have no number yet. Stacks of a script that differ only inside installed
/// packages are one caller.
fn callers(finding: &Finding, outcome: &Outcome) -> Vec<Fingerprinted> {
    let (fault, mut callers) = (Fault::of(finding), IndexMap::new());
    let cause_at = |frames: &mut dyn Iterator<Item = &Frame>| {
        fault.cause(frames.map(|frame| (frame.function.as_str(), frame.file.as_str())))
    };
    for &trace_lint_rules::Caller { place, count } in &finding.callers {
        let all = outcome.frames(place.stack);
        let frames = identifying_frames(all);
        let key = if stack::has_script(all) { Ok(frames.clone()) } else { Err(place.stack) };
        let caller = callers.entry(key).or_insert_with(|| {
            let fingerprint = cause_at(&mut frames.into_iter());
            Fingerprinted { place, count: 0, fingerprint, native_causes: IndexSet::new() }
        });
        caller.count += count;
        if all.iter().any(|frame| frame.kind != FrameKind::Native) {
            caller.native_causes.insert(cause_at(&mut stack::native_frames(all).iter()));
        }
    }
    callers.into_values().collect()
}

/// Of a script's stack only the user's own code counts, so that a package can be upgraded.
fn identifying_frames(frames: &[Frame]) -> Vec<&Frame> {
    let frames = own_frames(frames);
    match stack::source_frame(frames).filter(|_| stack::has_script(frames)) {
        Some(place) => {
            frames[place..].iter().filter(|it| !stack::is_installed(it, frames)).collect()
        }
        None => frames.iter().collect(),
    }
}

/// The part that findings share if only their lines tell them apart.
pub fn cause_of(fingerprint: &str) -> &str {
    fingerprint.split_once('-').map_or(fingerprint, |(cause, _)| cause)
}

/// What is wrong, wherever that is: the rule, the kernel, the function and the rule's distinction.
pub struct Fault(String);

impl Fault {
    pub fn of(finding: &Finding) -> Self {
        let (kernel, api) = (finding.kernel.as_deref().unwrap_or_default(), finding.place().api);
        Self([finding.rule.id, kernel, api.name(), &finding.variant.to_string()].join("\0"))
    }

    /// Takes the function and the file of each frame.
    pub fn cause<'a>(&self, frames: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
        let named = frames.into_iter().map(|(name, file)| [function(name), file_name(file)]);
        let mut parts = vec![self.0.as_str()];
        named.filter(|names| *names != ["", ""]).for_each(|names| parts.extend(names));
        format!("{:016x}", XxHash64::oneshot(0, parts.join("\0").as_bytes()))
    }

    pub fn hash(&self) -> String {
        self.cause([])
    }
}

impl Serialize for Fault {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.hash())
    }
}

/// Without addresses, and without the suffixes that compilers add to a copy of a function.
pub fn function(name: &str) -> &str {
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
