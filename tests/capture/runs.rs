//! The names of traces, and runs that could overwrite or be mistaken for each other.

use std::collections::HashSet;

use crate::support::*;

fn sorted_files(bench: &Bench, prefix: &str) -> Vec<String> {
    let mut files = bench.files(".");
    files.retain(|name| name.starts_with(prefix));
    files.sort();
    files
}

/// Starts the command in each rank at once, as `mpirun` does.
fn launch(bench: &Bench, job: &str, ranks: u32, command: &str) -> String {
    let variables =
        format!("PMIX_NAMESPACE={job} OMPI_COMM_WORLD_SIZE={ranks} OMPI_COMM_WORLD_RANK=$rank");
    let script =
        format!("for rank in $(seq 0 {}); do {variables} \"$0\" {command} & done; wait", ranks - 1);
    stderr(&bench.shell(&script))
}

#[test]
fn each_rank_keeps_its_trace_and_report() {
    let bench = bench!();
    let command = "run --save-trace r.atp -o r.txt --html pages ./scenes nothing";
    launch(bench.build("scenes"), "first", 3, command);
    let names = ["r.atp", "r.rank1.atp", "r.rank1.txt", "r.rank2.atp", "r.rank2.txt", "r.txt"];
    assert_eq!(sorted_files(&bench, "r."), names);
    assert!(
        bench.path("pages/index.html").exists() && bench.path("pages/rank2/index.html").exists()
    );
    let marks = || {
        let traces = names.iter().filter(|name| name.ends_with(".atp"));
        traces
            .map(|name| bench.trace(name).header("TraceLintRun").to_owned())
            .collect::<HashSet<_>>()
            .len()
    };
    let analysis = || stderr(&bench.run("r.atp r.rank1.atp r.rank2.atp"));
    assert_eq!((marks(), analysis()), (1, String::new()));

    let told = launch(&bench, "second", 2, command);
    assert_eq!(told.matches("earlier run").count(), 1, "{told}");
    assert!(told.contains("r.rank2.atp is from an earlier run"), "{told}");
    assert_eq!(marks(), 2);
    assert!(analysis().contains("r.rank2.atp is from an earlier run than r.atp"));
}

#[test]
fn recordings_at_the_same_time_do_not_overwrite_each_other() {
    let bench = bench!();
    let meet = "touch here$$; until [ $(ls here* | wc -l) = 3 ]; do sleep 0.02; done";
    let record = format!("\"$0\" record -o r.atp sh -c '{meet}; exec ./scenes nothing'");
    let output = bench.build("scenes").shell(&format!("{record} & {record} & {record} & wait"));
    assert_eq!(sorted_files(&bench, "r.").len(), 3);
    assert!(!stderr(&output).contains("earlier"), "{}", stderr(&output));

    let again = bench.run("record -o r.atp ./scenes nothing");
    assert!(stderr(&again).contains("and 1 more are from an earlier run"), "{}", stderr(&again));
    assert_eq!(sorted_files(&bench, "r.").len(), 3);
}

#[test]
fn a_name_that_ends_in_gz_compresses_every_trace() {
    let bench = bench!();
    assert!(bench.build("scenes").run("record -o r.atp.gz ./scenes family").status.success());
    let files = sorted_files(&bench, "r.");
    assert!(files.len() == 5 && files.iter().all(|name| name.ends_with(".atp.gz")), "{files:?}");
    assert!(bench.shell("gzip --decompress r.*gz").status.success());
    assert_eq!(bench.trace("r.atp").header("TraceLintEnd"), "exit 0");
}

#[test]
fn a_missing_temporary_directory_is_named() {
    let bench = bench!();
    bench.build("scenes").run("record -o r.atp.gz ./scenes nothing");
    for command in ["r.atp.gz", "run ./scenes nothing"] {
        let output = bench.trace_lint(command).env("TMPDIR", "/nowhere").output().unwrap();
        assert_fails(&output, "TMPDIR");
    }
}
