//! What a user sees for each recorded trace. Review changes with `cargo insta review`.

use std::fs;

use crate::project::{ROOT, Run, binary};

fn stdout(args: &[&str]) -> String {
    let mut command = binary();
    let run = Run::from(
        command.current_dir(format!("{ROOT}/testdata/traces")).args(args).output().unwrap(),
    );
    run.stdout + &run.stderr
}

#[test]
fn every_bundled_trace() {
    let entries = fs::read_dir(format!("{ROOT}/testdata/traces")).unwrap().map(Result::unwrap);
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.retain(|name| [".atp", ".log", ".gz"].iter().any(|extension| name.ends_with(extension)));
    names.sort();
    let reports = names
        .iter()
        .map(|name| format!("## {name}\n{}", stdout(&[name, "--no-config", "--format", "short"])));
    insta::assert_snapshot!("findings", reports.collect::<Vec<_>>().join("\n"));
}

#[test]
fn whole_reports() {
    for name in [
        "h100-clfft.atp",
        "linux64-gfx900-placement.atp",
        "clblast-sample-sgemm-sym.atp",
        "clpeak-compute-killed.atp",
    ] {
        insta::assert_snapshot!(name, stdout(&[name, "--no-config"]));
    }
    insta::assert_snapshot!(
        "summary",
        stdout(&["hsa-two-threads.atp", "win32-tahiti-placement.atp", "--no-config", "--summary"])
    );
    insta::assert_snapshot!("calls", stdout(&["calls", "win32-tahiti-placement.atp"]));
}
