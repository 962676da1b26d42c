//! The measures of work that have grown by more than `--max-growth`, and at which lines.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::{Serialize, Serializer};
use trace_lint_trace::stack::file_name;

use super::{Counts, Line, MEASURES, Measure, Work};
use crate::report::Location;
use crate::text::Text;

const NAMED_LINES: usize = 5;

#[derive(Serialize)]
pub struct Growth {
    #[serde(serialize_with = "measure_key")]
    measure: &'static Measure,
    before: u64,
    after: u64,
    max_percent: f64,
    /// Those that grew most. If the baseline has no lines, those that have the most now.
    pub lines: Vec<GrownLine>,
}

#[derive(Serialize)]
pub struct GrownLine {
    #[serde(flatten)]
    pub at: Location,
    api: String,
    kernel: Option<Text>,
    before: Option<u64>,
    after: u64,
}

fn measure_key<S: Serializer>(measure: &&Measure, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(measure.key)
}

impl Growth {
    /// What reports with a rule's id show in its place.
    pub const ID: &str = "max-growth";

    pub fn beyond(max_percent: f64, before: &Work, after: &Work) -> Vec<Self> {
        let earlier = earlier_counts(before, after);
        let grown = |measure: &'static Measure| {
            let line = |(line, earlier): (&Line, &Counts)| {
                let before = (!before.files.is_empty()).then(|| (measure.of)(earlier));
                let after =
                    Some((measure.of)(&line.counts)).filter(|&it| it > before.unwrap_or(0))?;
                let Line { at, api, kernel, .. } = line.clone();
                Some(GrownLine { at: at?, api, kernel, before, after })
            };
            let mut lines: Vec<_> = after.lines().zip(&earlier).filter_map(line).collect();
            lines.sort_by_key(|line| Reverse(line.after - line.before.unwrap_or(0)));
            lines.truncate(NAMED_LINES);
            let (before, after) = (before.total(measure)?, after.total(measure)?);
            let is_beyond =
                after.saturating_sub(before) as f64 * 100.0 > before as f64 * max_percent;
            is_beyond.then_some(Self { measure, before, after, max_percent, lines })
        };
        MEASURES.iter().filter_map(grown).collect()
    }

    pub fn message(&self) -> String {
        let (Measure { label, show, .. }, limit) = (self.measure, self.max_percent);
        let (before, after) = (show(self.before), show(self.after));
        format!("{label} grew from {before} to {after}, which is more than {limit}%")
    }

    /// What one of its lines did.
    pub fn describe(&self, line: &GrownLine) -> String {
        let subject = match &line.kernel {
            Some(kernel) => format!("kernel `{kernel}`"),
            None => format!("`{}`", line.api),
        };
        let caller = line.at.stack.first().filter(|_| !line.at.is_in_source());
        let caller = caller.map(|frame| format!(" in {frame}")).unwrap_or_default();
        let (show, after) = (self.measure.show, line.after);
        match line.before {
            Some(before) => format!("{subject}{caller}, from {} to {}", show(before), show(after)),
            None => format!("{subject}{caller}, now {}", show(after)),
        }
    }
}

/// For each of [`Work::lines`] of `after`, what it counted in `before`. Lines are paired in source
/// order: first those that have not changed, then those with the same text, then the edited ones.
fn earlier_counts(before: &Work, after: &Work) -> Vec<Counts> {
    fn with_files(work: &Work) -> Vec<(&str, &Line)> {
        let files = work.files.iter().map(|(file, lines)| (file_name(file.raw()), lines));
        files.flat_map(|(name, lines)| lines.iter().map(move |line| (name, line))).collect()
    }
    let (mut unpaired, lines) = (with_files(before), with_files(after));
    let mut earlier = vec![None; lines.len()];
    for (by_id, by_counts) in [(true, true), (true, false), (false, true), (false, false)] {
        let key = |(file, line): &(&str, &Line)| {
            let (id, counts) = (by_id.then(|| line.id.clone()), by_counts.then_some(line.counts));
            (file.to_string(), line.api.clone(), line.kernel.clone(), id, counts)
        };
        let mut positions = FxHashMap::<_, Vec<usize>>::default();
        for (position, line) in lines.iter().enumerate().rev() {
            if earlier[position].is_none() {
                positions.entry(key(line)).or_default().push(position);
            }
        }
        unpaired.retain(|old| {
            let position = positions.get_mut(&key(old)).and_then(Vec::pop);
            position.inspect(|&position| earlier[position] = Some(old.1.counts)).is_none()
        });
    }
    earlier.into_iter().map(Option::unwrap_or_default).collect()
}
