//! Shortens long names so that they stay different from each other.
//!
//! The kernels of a C++ program often share hundreds of characters, and differ in one template
//! argument somewhere in the middle. An abbreviation therefore keeps the start of the name and each
//! part that tells it from another: `Kokkos::Impl::ParallelFor<Kokkos…AxpyFunctor, Range…`.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::text::Text;

/// The characters that are kept at the start of a name, and from each difference on.
const PART_CHARS: usize = 32;
/// A part begins with the word that has the difference, if that word starts no further back.
const MAX_LEAD_CHARS: usize = 16;

pub struct Abbreviations(FxHashMap<String, String>);

impl Abbreviations {
    /// For those of `names` that are longer than `max_chars`.
    pub fn new<'a>(names: impl IntoIterator<Item = &'a Text>, max_chars: usize) -> Self {
        let names = names.into_iter().filter(|name| name.raw().chars().count() > max_chars);
        let sorted: BTreeSet<Vec<char>> =
            names.map(|name| name.to_string().chars().collect()).collect();
        let sorted: Vec<&[char]> = sorted.iter().map(Vec::as_slice).collect();
        let mut abbreviations = Self(FxHashMap::default());
        for alike in sorted.chunk_by(|a, b| a[..PART_CHARS] == b[..PART_CHARS]) {
            let kept = if alike.len() == 1 { max_chars } else { PART_CHARS };
            abbreviations.add(alike, &String::from_iter(&alike[0][..kept]), kept);
        }
        abbreviations
    }

    /// The abbreviation of a name as it displays, if it has one.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The abbreviation, or else the name.
    pub fn apply(&self, name: &Text) -> String {
        let name = name.to_string();
        self.0.get(&name).cloned().unwrap_or(name)
    }

    /// `names` are sorted, and share their first `done` characters, for which `start` stands.
    fn add(&mut self, names: &[&[char]], start: &str, done: usize) {
        let (first, last) = (names[0], names[names.len() - 1]);
        if names.len() == 1 {
            let rest = if done < first.len() { "…" } else { "" };
            self.0.insert(String::from_iter(first), format!("{start}{rest}"));
            return;
        }
        let difference = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        let word = first[done..difference].iter().rev().take_while(|c| c.is_alphanumeric());
        let (from, to) = (difference - word.take(MAX_LEAD_CHARS).count(), difference + PART_CHARS);
        let part = |name: &[char]| String::from_iter(&name[from..to.min(name.len())]);
        let gap = if from > done { "…" } else { "" };
        for alike in names.chunk_by(|a, b| part(a) == part(b)) {
            self.add(alike, &format!("{start}{gap}{}", part(alike[0])), to);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn abbreviated(names: &[String]) -> Vec<String> {
        let names: Vec<Text> = names.iter().map(Text::from).collect();
        let abbreviations = Abbreviations::new(&names, 40);
        names.iter().map(|name| abbreviations.apply(name)).collect()
    }

    #[test]
    fn the_word_that_differs_is_kept() {
        let name = |functor| format!("run<{0}{functor}, {0}>", "View<double>, ".repeat(30));
        assert_eq!(
            abbreviated(&[name("DotAxpy"), name("DotNorm"), "é".repeat(50), "short".to_owned()]),
            [
                "run<View<double>, View<double>, …DotAxpy, View<double>, View<double>…",
                "run<View<double>, View<double>, …DotNorm, View<double>, View<double>…",
                &format!("{}…", "é".repeat(40)),
                "short",
            ]
        );
    }

    proptest! {
        #[test]
        fn different_names_stay_different(
            names in prop::collection::btree_set("(a{20}|a{50}|b|::|é){1,8}", 1..30),
        ) {
            let names = Vec::from_iter(names);
            prop_assert_eq!(BTreeSet::from_iter(abbreviated(&names)).len(), names.len());
        }
    }
}
