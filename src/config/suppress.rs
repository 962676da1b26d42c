//! Findings that the user does not want to see.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use trace_lint_rules::{Subject, Suppressions};
use trace_lint_trace::family::Family;
use trace_lint_trace::stack::{file_name, has_script, own_frames, source_frame};
use trace_lint_trace::{Frame, FrameKind};

use super::Selector;
use crate::sources::Sources;
use crate::text::Text;

const ANY_CASE: MatchOptions = MatchOptions {
    case_sensitive: false,
    require_literal_separator: false,
    require_literal_leading_dot: false,
};

pub(super) struct Filter {
    pub suppressions: Vec<Suppression>,
    pub half_off: Vec<(&'static str, Family)>,
    pub sources: Arc<Sources>,
}

impl Filter {
    pub fn reason(&self, subject: &Subject) -> Option<Text> {
        let covering = self.suppressions.iter().filter(|it| it.covers(subject, &self.sources));
        covering.filter_map(|suppression| suppression.reason.clone()).next()
    }
}

impl Suppressions for Filter {
    fn cover(&self, subject: &Subject) -> bool {
        self.half_off.contains(&(subject.rule.id, subject.api.family()))
            || self
                .suppressions
                .iter()
                .any(|suppression| suppression.covers(subject, &self.sources))
    }
}

/// Every list that is not empty must have a match.
pub(super) struct Suppression {
    pub rules: Vec<Selector>,
    pub kernels: Vec<Pattern>,
    pub paths: Vec<Pattern>,
    pub libraries: Vec<Pattern>,
    pub reason: Option<Text>,
    /// That of the configuration file.
    pub directory: PathBuf,
}

/// An empty list of patterns lets everything through.
pub fn any_or_empty<T>(list: &[T], matches: impl FnMut(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(matches)
}

impl Suppression {
    fn covers(&self, subject: &Subject, sources: &Sources) -> bool {
        let (kernel, stack) = (subject.kernel, own_frames(subject.frames));
        // The callers are left out: `main` calls everything.
        let inner = &stack[..source_frame(stack).map_or(0, |frame| frame + 1)];
        // Nearly all calls of a script go through a package, whose path would match them all.
        let in_source =
            if has_script(stack) { &inner[inner.len().saturating_sub(1)..] } else { inner };
        any_or_empty(&self.rules, |selector| selector.covers(subject.rule))
            && any_or_empty(&self.kernels, |pattern| {
                kernel.is_some_and(|name| pattern.matches(name))
            })
            && any_or_empty(&self.paths, |pattern| {
                let mut files =
                    in_source.iter().map(|frame| &frame.file).filter(|file| !file.is_empty());
                files.any(|file| {
                    self.is_under(pattern, sources.shown_path(file, sources.find(file).as_ref()))
                })
            })
            && any_or_empty(&self.libraries, |pattern| {
                stack.iter().any(|frame| is_library(pattern, frame))
                    || inner.iter().any(|frame| is_package(pattern, frame))
            })
    }

    /// Whether the pattern matches a run of the path's components. The directories above the
    /// project are no part of that, so that where it is checked out changes nothing.
    fn is_under(&self, pattern: &Pattern, file: &Path) -> bool {
        let file = file.to_string_lossy().replace('\\', "/");
        let absolute = std::path::absolute(&file).unwrap_or_else(|_| PathBuf::from(&file));
        let path = match absolute.strip_prefix(&self.directory) {
            _ if Path::new(pattern.as_str()).is_absolute() => &absolute,
            Ok(inner) => inner,
            Err(_) => Path::new(&file),
        };
        let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        path.ancestors().any(|start| {
            let mut run = start.components();
            std::iter::from_fn(|| {
                let rest = run.as_path();
                run.next().map(|_| rest)
            })
            .any(|rest| pattern.matches_path_with(rest, options))
        })
    }
}

/// `libclblast.so.1` also answers to `libclblast.so`, `libclblast` and `clblast`.
fn is_library(pattern: &Pattern, frame: &Frame) -> bool {
    let name = file_name(&frame.module);
    (name.match_indices('.').map(|(end, _)| &name[..end]).chain([name]))
        .flat_map(|name| [name, name.strip_prefix("lib").unwrap_or(name)])
        .chain([frame.module.as_str()])
        .any(|name| !frame.module.is_empty() && pattern.matches_with(name, ANY_CASE))
}

/// `site-packages/tinygrad/device.py` answers to `tinygrad`.
fn is_package(pattern: &Pattern, frame: &Frame) -> bool {
    let path = frame.file.rsplit_once("-packages/").map(|(_, path)| path);
    let name = path.and_then(|path| path.split(['/', '.']).next());
    frame.kind == FrameKind::PythonPackage
        && name.is_some_and(|it| pattern.matches_with(it, ANY_CASE))
}
