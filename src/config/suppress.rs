//! Findings that the user does not want to see.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use super::Selector;
use crate::report::{Finding, Frame, file_name};

/// Every list that is not empty must have a match.
pub(super) struct Suppression {
    pub rules: Vec<Selector>,
    pub kernels: Vec<Pattern>,
    pub paths: Vec<Pattern>,
    pub libraries: Vec<Pattern>,
    /// That of the configuration file.
    pub directory: PathBuf,
}

fn any_or_empty<T>(list: &[T], matches: impl FnMut(&T) -> bool) -> bool {
    list.is_empty() || list.iter().any(matches)
}

impl Suppression {
    pub fn covers(&self, finding: &Finding) -> bool {
        let (kernel, stack) = (finding.kernel.as_ref(), &finding.at.stack);
        // The callers are left out: `main` calls everything.
        let inner = &stack[..finding.at.frame.map_or(0, |frame| frame + 1)];
        any_or_empty(&self.rules, |selector| selector.covers(finding.rule))
            && any_or_empty(&self.kernels, |pattern| {
                kernel.is_some_and(|name| pattern.matches(name.raw()))
            })
            && any_or_empty(&self.paths, |pattern| {
                inner.iter().any(|frame| self.is_under(pattern, frame))
            })
            && any_or_empty(&self.libraries, |pattern| {
                stack.iter().any(|frame| is_library(pattern, frame))
            })
    }

    /// Whether the pattern matches a run of the path's components. The directories above the
    /// project are no part of that, so that where it is checked out changes nothing.
    fn is_under(&self, pattern: &Pattern, frame: &Frame) -> bool {
        let Some(file) = &frame.file else { return false };
        let file = file.raw().replace('\\', "/");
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
    let Some(module) = &frame.module else { return false };
    let name = file_name(module.raw());
    let options = MatchOptions { case_sensitive: false, ..MatchOptions::new() };
    (name.match_indices('.').map(|(end, _)| &name[..end]).chain([name]))
        .flat_map(|name| [name, name.strip_prefix("lib").unwrap_or(name)])
        .chain([module.raw()])
        .any(|name| pattern.matches_with(name, options))
}
