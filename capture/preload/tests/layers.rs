//! The library's modules import each other in no circle, and its layers only downwards.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src");

fn name(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().to_owned()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// The first name after each `prefix` in a file or a folder: `a` and `c` for `prefix{a::b, c}`.
fn imports(path: &Path, prefix: &str) -> BTreeSet<String> {
    if path.is_dir() {
        return entries(path).iter().flat_map(|entry| imports(entry, prefix)).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lists = text.split(prefix).skip(1).map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split(';').next().unwrap().split(',').collect(),
        None => vec![rest],
    });
    let first_name =
        |item: &str| item.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    lists.flatten().map(first_name).collect()
}

#[test]
fn each_layer_uses_only_those_above_it_in_the_table() {
    let root = fs::read_to_string(format!("{SOURCE}/lib.rs")).unwrap();
    let layers: Vec<_> =
        root.lines().filter_map(|line| line.strip_prefix("//! | `")?.split('`').next()).collect();
    for module in entries(SOURCE.as_ref()).iter().filter(|path| name(path) != "lib") {
        let level =
            layers.iter().position(|layer| *layer == name(module)).expect("it is in the table");
        let used = imports(module, "crate::");
        assert!(
            !layers[level + 1..].iter().any(|later| used.contains(*later)),
            "{module:?}: {used:?}"
        );
    }
}

#[test]
fn no_files_of_a_layer_form_a_circle() {
    for layer in entries(SOURCE.as_ref()).iter().filter(|path| path.is_dir()) {
        let files = entries(layer);
        let mut left: BTreeMap<_, _> =
            files.iter().map(|file| (name(file), imports(file, "super::"))).collect();
        let is_leaf = |left: &BTreeMap<String, BTreeSet<String>>, file: &String| {
            !left[file].iter().any(|used| left.contains_key(used))
        };
        while let Some(leaf) = left.keys().find(|file| is_leaf(&left, file)).cloned() {
            left.remove(&leaf);
        }
        assert!(left.is_empty(), "{left:?}");
    }
}
