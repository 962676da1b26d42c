//! Where CUPTI may be. It comes with the toolkit and with Python's wheels, not with the driver.

use std::env;
use std::path::{Path, PathBuf};

use crate::os::modules::Module;

/// Names the library, in place of the search.
const VARIABLE: &str = "TRACE_LINT_CUPTI";
const OLDEST_MAJOR: u64 = 12;
const IN_TOOLKIT: [&str; 3] = ["lib64", "extras/CUPTI/lib64", "lib"];

/// The paths to try, in order. A copy that the program may load later must be the one that is
/// chosen, since the dynamic linker would give it any other of the same name.
pub fn candidates(cuda_version: u64) -> Vec<PathBuf> {
    if let Some(path) = env::var_os(VARIABLE) {
        return vec![path.into()];
    }
    let modules = Module::all();
    let named = |prefix| modules.iter().filter(move |it| it.is_named(prefix)).map(Module::path);
    let mut paths: Vec<PathBuf> = named("libcupti").collect();
    if !paths.is_empty() {
        return paths;
    }

    let loaded: Vec<PathBuf> = modules.iter().map(Module::path).collect();
    let is_packages =
        |folder: &&Path| folder.ends_with("site-packages") || folder.ends_with("dist-packages");
    let mut packages: Vec<_> =
        loaded.iter().filter_map(|path| path.ancestors().find(is_packages)).collect();
    packages.sort();
    packages.dedup();
    // A newer one than the driver does not start.
    let majors = || (OLDEST_MAJOR..=cuda_version / 1000).rev();
    let mut folders = Vec::new();
    for root in packages {
        folders.extend(majors().map(|major| root.join(format!("nvidia/cu{major}/lib"))));
        folders.push(root.join("nvidia/cuda_cupti/lib"));
    }
    folders.extend(named("libcudart").filter_map(|path| Some(path.parent()?.to_owned())));
    // A bare name is looked up as any library is.
    folders.push(PathBuf::new());
    let variables = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let search_path = env::var_os("PATH").unwrap_or_default();
    let compilers = env::split_paths(&search_path).filter(|folder| folder.join("nvcc").exists());
    let toolkits = (variables.map(PathBuf::from))
        .chain(compilers.map(|folder| folder.join("..")))
        .chain(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
    let toolkits = toolkits.filter(|toolkit| toolkit.is_absolute());
    folders.extend(toolkits.flat_map(|toolkit| IN_TOOLKIT.map(|folder| toolkit.join(folder))));
    for folder in folders {
        paths.extend(majors().map(|major| folder.join(format!("libcupti.so.{major}"))));
    }
    paths
}
