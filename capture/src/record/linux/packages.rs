//! Tells the user's own Python code from installed code.

use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::{FxHashMap, FxHashSet};
use trace_lint_trace::FrameKind;

/// The names of code that was typed in.
const PROMPTS: [&str; 3] = ["<stdin", "<python-input", "<ipython-input"];

/// By directory, the files that packages have installed there.
#[derive(Default)]
pub struct Packages(FxHashMap<PathBuf, FxHashSet<PathBuf>>);

impl Packages {
    /// `outermost` is the file of the stack's outermost frame.
    pub fn kind(&mut self, file: &str, outermost: &str) -> FrameKind {
        let is_own = if file.starts_with('<') {
            // Code without a file is generated, unless it was typed in or given to `python -c`.
            PROMPTS.iter().any(|name| file.starts_with(name))
                || [file, outermost] == ["<string>"; 2]
        } else {
            !is_in_usual_place(file) && !self.is_listed(file.as_ref())
        };
        if is_own { FrameKind::Python } else { FrameKind::PythonPackage }
    }

    /// `pip install --target` can put a package anywhere, and leaves a list of its files beside it.
    fn is_listed(&mut self, file: &Path) -> bool {
        file.ancestors().skip(1).any(|directory| {
            let listed = self.0.entry(directory.to_owned());
            listed.or_insert_with(|| installed_files(directory)).contains(file)
        })
    }
}

/// Among the packages, in the standard library, or among the code that `torch.compile` generates.
fn is_in_usual_place(file: &str) -> bool {
    let mut directories: Vec<_> = file.split('/').collect();
    directories.pop();
    directories.windows(2).any(|pair| match pair {
        [_, "site-packages" | "dist-packages"] => true,
        ["lib" | "lib64", name] => name.starts_with("python3"),
        [_, name] => name.starts_with("torchinductor_"),
        _ => false,
    })
}

/// Each line of a `NAME.dist-info/RECORD` starts with a relative path and a comma.
fn installed_files(directory: &Path) -> FxHashSet<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let packages = entries.filter(|path| path.extension().is_some_and(|end| end == "dist-info"));
    let mut files = FxHashSet::default();
    for list in packages.filter_map(|package| fs::read_to_string(package.join("RECORD")).ok()) {
        files.extend(list.lines().filter_map(|line| Some(directory.join(line.split_once(',')?.0))));
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn installed_and_generated_code_is_not_the_users() {
        let installed = [
            "/venv/lib/python3.12/site-packages/pyopencl/array.py",
            "/usr/lib/python3/dist-packages/pyopencl/__init__.py",
            "/usr/lib64/python3.13t/threading.py",
            "/tmp/torchinductor_ann/xy/cxy4.py",
            "<frozen runpy>",
            "<pyopencl invoker for 'k'>",
            "<string>",
        ];
        let mut packages = Packages::default();
        for file in installed {
            assert_eq!(packages.kind(file, "/app/main.py"), FrameKind::PythonPackage, "{file}");
        }
        for file in ["/app/lib/solver.py", "/app/lib/python3_fix.py", "a.py", "<stdin>", "<string>"]
        {
            assert_eq!(packages.kind(file, "<string>"), FrameKind::Python, "{file}");
        }
    }

    #[test]
    fn a_package_beside_the_users_code_is_known_by_its_list() {
        let folder = tempfile::tempdir().unwrap();
        let information = folder.path().join("fft-1.0.dist-info");
        fs::create_dir(&information).unwrap();
        fs::write(information.join("RECORD"), "fft/plan.py,sha256=abc,120\n").unwrap();
        let kind =
            |file| Packages::default().kind(&format!("{}/{file}", folder.path().display()), "");
        assert_eq!(
            ["fft/plan.py", "app/plan.py"].map(kind),
            [FrameKind::PythonPackage, FrameKind::Python]
        );
    }
}
