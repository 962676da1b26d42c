//! What `--sanitize` saw the kernels do that may write the buffers of an upload.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use trace_lint_trace::model::{Command, Model, Name, ObjectId, Touch};
use trace_lint_trace::{Call, StackId};

use crate::patterns::check_of;
use crate::{Caller, words};

/// A kernel and one of its arguments, or `None` for a writer that cannot be checked.
type Writer = Option<(Name, u32)>;

#[derive(Clone, Copy, Default)]
struct Launches {
    all: u64,
    checked: u64,
    changing: u64,
}

pub(super) enum Verdict {
    /// No checked launch changed the buffers. The text says how many those were.
    OnlyRead(String),
    Changed,
    Unknown,
}

#[derive(Default)]
pub(super) struct Writers {
    /// The call sites that have uploaded to each root.
    sites: FxHashMap<ObjectId, Vec<StackId>>,
    by_site: FxHashMap<StackId, IndexSet<Writer>>,
    /// On any buffer, since a kernel that changes one may change the next too.
    launches: FxHashMap<(Name, u32), Launches>,
    has_unseen_writer: bool,
}

impl Writers {
    pub fn note_upload(&mut self, model: &Model, root: ObjectId, site: StackId) {
        if model.info().is_sanitized {
            let sites = self.sites.entry(root).or_default();
            sites.extend((!sites.contains(&site)).then_some(site));
        }
    }

    pub fn forget(&mut self, root: ObjectId) {
        self.sites.remove(&root);
    }

    /// For every command but an upload.
    pub fn note_command(&mut self, call: &Call, command: &Command) {
        if self.sites.is_empty() {
            return;
        }
        self.has_unseen_writer |= command.has_unseen_accesses;
        for access in command.accesses.iter().filter(|access| access.writes != Touch::No) {
            let writer = command.kernel_name().zip(access.argument());
            if let Some(writer) = writer {
                let is_changed = check_of(call, access).is_changed;
                let launches = self.launches.entry(writer).or_default();
                launches.all += 1;
                launches.checked += u64::from(is_changed.is_some());
                launches.changing += u64::from(is_changed == Some(true));
            }
            for &site in self.sites.get(&access.root).into_iter().flatten() {
                self.by_site.entry(site).or_default().insert(writer);
            }
        }
    }

    /// On the buffers that these calls have uploaded to.
    pub fn verdict(&self, model: &Model, callers: &[Caller]) -> Verdict {
        let sites = callers.iter().filter_map(|caller| self.by_site.get(&caller.place.stack));
        let writers: IndexSet<Writer> = sites.flatten().copied().collect();
        let known = || writers.iter().flatten().map(|writer| (writer, self.launches[writer]));
        if known().any(|(_, launches)| launches.changing > 0) {
            return Verdict::Changed;
        }
        let is_unknown = self.has_unseen_writer || writers.is_empty() || writers.contains(&None);
        if is_unknown || known().any(|(_, launches)| launches.checked == 0) {
            return Verdict::Unknown;
        }
        let describe = |(&(kernel, index), Launches { all, checked, .. }): (&(Name, u32), _)| {
            let (checked, all) = (words::grouped(checked), words::grouped(all));
            format!("argument {index} in {checked} of {all} launches of `{}`", model.name(kernel))
        };
        Verdict::OnlyRead(format!(
            "--sanitize checked {}, and saw no change; add `const` to be sure that no other \
             launch or input makes one",
            words::some_of(&known().map(describe).collect::<Vec<_>>(), 3)
        ))
    }
}
