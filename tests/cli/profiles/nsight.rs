use std::fs;

use serde_json::{Value, json};

use super::{calls, column, gzip, trace_report};
use crate::project::Project;

const SAMPLE: &str = include_str!("../../../testdata/profiles/nsight.sql");

/// With the database `app`.
fn with_database(sql: &str) -> Project {
    let project = Project::new();
    rusqlite::Connection::open(project.path("app")).unwrap().execute_batch(sql).unwrap();
    project
}

fn totals(project: &Project, name: &str) -> Value {
    let report = trace_report(project, name);
    json!([report["records"], report["launches"], report["kernel_ns"], report["bytes_moved"]])
}

#[test]
fn processes_keep_their_own_kernels_and_devices() {
    let project = with_database(SAMPLE);
    assert_eq!(totals(&project, "app"), json!([9, 2, 123_000, 8_388_608]));
    let report = trace_report(&project, "app");
    assert_eq!([&report["format"], &report["application"]], ["nsight-sqlite", "app"]);
    let kernels = report["summary"]["kernels"].as_array().unwrap();
    assert_eq!(column(kernels, "device"), json!(["First GPU", "Second GPU"]));
    assert!(!project.html("app").contains("secret"));
}

#[test]
fn ranges_and_callchains_are_places() {
    let project = with_database(SAMPLE);
    let all = calls(&project, "app");
    let first_thread: Vec<_> = all.iter().filter(|call| call["thread"] == 1).collect();
    let places = json!(["load N", null, null, "aten::mul", null, "grow"]);
    assert_eq!(column(first_thread, "function"), places);
    let report = trace_report(&project, "app");
    assert_eq!(
        column(report["time"]["marked_ranges"].as_array().unwrap(), "name"),
        json!(["load 3"])
    );
}

#[test]
fn a_stream_waits_for_the_command_before_the_event() {
    let all = calls(&with_database(SAMPLE), "app");
    let named = |api: &str| all.iter().find(|call| call["api"] == api).unwrap();
    let copy = format!("{:#x}", named("cudaMemcpyAsync")["trace_line"].as_u64().unwrap());
    let wait = &named("cudaStreamWaitEvent")["arguments"];
    assert_eq!([&wait["stream"], &wait["event"]], ["0x1", &copy]);
}

#[test]
fn a_failed_call_is_the_only_finding() {
    let messages = with_database(SAMPLE).findings("app", "message");
    assert_eq!(messages, ["`cudaMalloc` failed with cudaErrorMemoryAllocation"]);
}

#[test]
fn the_database_is_left_as_it_is_under_any_name() {
    let project = with_database(&format!("{SAMPLE} PRAGMA journal_mode = WAL;"));
    let (bytes, expected) = (fs::read(project.path("app")).unwrap(), totals(&project, "app"));
    project.write("a#b%41", &bytes);
    project.write("packed", gzip(&bytes));
    assert_eq!(
        [totals(&project, "a#b%41"), totals(&project, "packed")],
        [expected.clone(), expected]
    );
    assert_eq!(fs::read(project.path("app")).unwrap(), bytes);
    assert_eq!(fs::read_dir(project.path("")).unwrap().count(), 3);
}

#[test]
fn a_database_cut_short_gives_what_it_has() {
    let ranges = "WITH RECURSIVE n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 500)
        INSERT INTO NVTX_EVENTS SELECT i, i, 59, 'filler', NULL, 9 FROM n";
    let project = with_database(&format!("{SAMPLE} {ranges}"));
    let bytes = fs::read(project.path("app")).unwrap();
    project.write("cut", &bytes[..bytes.len() - 3000]);
    assert_eq!(totals(&project, "cut"), totals(&project, "app"));
    assert_eq!(trace_report(&project, "cut")["cut"], "the file is cut short");
    project.write("cut", &bytes[..200]);
    project.run("cut").refuses("cut short");
}

#[test]
fn other_files_are_refused_with_the_reason() {
    with_database("CREATE TABLE notes (text)").run("app").refuses("no export of Nsight Systems");
    let strings = "CREATE TABLE StringIds (id, value);";
    with_database(strings).run("app").refuses("--trace=cuda");
    let endless = "CREATE VIEW CUPTI_ACTIVITY_KIND_KERNEL AS
        WITH RECURSIVE n(start) AS (SELECT 1 UNION SELECT start + 1 FROM n) SELECT * FROM n";
    with_database(&format!("{strings} {endless}")).run("app").refuses("shows no CUDA call");

    let project = Project::new();
    project.write("app.nsys-rep", b"NVIDIA Tegra Profiler Report 2025@3\n\0\x01");
    project.run("app.nsys-rep").refuses("nsys export --type sqlite");
}
