use serde_json::{Value, json};

use super::{Profile, calls, column, gzip, trace_report};
use crate::project::{Project, encodings};

const SAMPLE: &str = include_str!("../../../testdata/profiles/kineto.json");

fn with_file(content: impl AsRef<[u8]>) -> Project {
    let project = Project::new();
    project.write("app", content);
    project
}

fn totals(content: impl AsRef<[u8]>) -> Value {
    let report = trace_report(&with_file(content), "app");
    json!([report["records"], report["launches"], report["kernel_ns"], report["bytes_moved"]])
}

#[test]
fn every_way_to_save_a_profile_gives_the_same_totals() {
    let one_line = serde_json::from_str::<Value>(SAMPLE).unwrap().to_string();
    // Kineto does not escape the path that it was given.
    let windows = SAMPLE.replace("\"kineto.json\"", r#""C:\Users\x\"a".json""#);
    let others = [gzip(SAMPLE.as_bytes()), one_line.into(), windows.into()];
    for content in encodings(SAMPLE).into_iter().chain(others) {
        assert_eq!(totals(content), json!([10, 2, 2_000_250, 8_388_616]));
    }
}

#[test]
fn a_file_of_many_pieces_loses_nothing() {
    let mut profile = Profile::nvidia();
    // The name looks like the place between two events.
    let name = "größer}, {".repeat(90);
    for _ in 0..4000 {
        profile.call("cudaLaunchKernel").activity("kernel", &name, 3, json!({}));
    }
    let report = profile.report();
    assert_eq!([&report["launches"], &report["kernel_ns"]], [4000, 12_000_000]);
    assert_eq!(report["summary"]["kernels"].as_array().unwrap().len(), 1);
}

#[test]
fn times_since_1970_keep_their_nanoseconds() {
    let project = with_file(SAMPLE.replace("\"ts\": 7000040.000", "\"ts\": 1700000000000040.123"));
    assert_eq!(calls(&project, "app").last().unwrap()["start_ns"], 1_700_000_000_000_040_123u64);
}

#[test]
fn steps_are_marked_ranges_and_the_device_is_known() {
    let report = trace_report(&with_file(SAMPLE), "app");
    assert_eq!([&report["format"], &report["api_families"]], [&json!("kineto"), &json!(["cuda"])]);
    assert_eq!(report["devices"][0]["kind"], "discrete");
    let marked = report["time"]["marked_ranges"].as_array().unwrap();
    assert_eq!(column(marked, "name"), json!(["ProfilerStep#1", "ProfilerStep#2"]));
}

#[test]
fn a_call_is_placed_in_the_users_function() {
    let all = calls(&with_file(SAMPLE), "app");
    let launch = all.iter().find(|call| call["api"] == "cudaLaunchKernel").unwrap();
    assert_eq!([&launch["file"], &launch["function"]], ["train.py", "step"]);
    assert_eq!([&launch["kernel"], &launch["status"]], ["sgemm_128x64", "unknown"]);

    let project = with_file(SAMPLE.replace("python_function", "other"));
    let places = column(&calls(&project, "app")[..4], "function");
    assert_eq!(
        places,
        json!(["aten::copy_", "aten::copy_", "aten::linear", "aten::_local_scalar_dense"])
    );
}

#[test]
fn kernels_without_a_call_of_their_own_count_once() {
    let mut profile = Profile::nvidia();
    profile.kernel(0, 100);
    profile.call("cudaGraphLaunch").kernel(0, 20).kernel(1, 30).kernel(0, 40);
    // Captured, so it does not run.
    profile.call("cudaLaunchKernel");
    profile.call("INVALID").kernel(0, 7).wait("cudaDeviceSynchronize", 0);
    let report = profile.report();
    assert_eq!([&report["records"], &report["launches"], &report["kernel_ns"]], [4, 5, 197_000]);
    assert_eq!(report["time"]["kernels_ns"], 167_000);
    assert!(report["unchecked"].to_string().contains("no call of their own"));
}

#[test]
fn the_run_lasts_until_the_device_is_done() {
    let time = &Profile::nvidia().launch(0, 995).report()["time"];
    assert_eq!([&time["total_ns"], &time["kernels_ns"]], [1_000_000, 995_000]);
}

#[test]
fn hip_calls_supply_what_their_activities_lack() {
    let mut profile = Profile::new("AMD Instinct MI300X");
    let threads = json!({"grid": [1024, 1, 1], "block": [256, 1, 1], "stream": "0x0"});
    profile.call_with("hipExtModuleLaunchKernel", 4, threads);
    profile.activity("kernel", "gemm", 50, json!({"device": 2}));
    profile.call_with("hipMemcpyWithStream", 90, json!({"size": "4096", "kind": "2"}));
    profile.activity("gpu_memcpy", "Memcpy DtoD (Device -> Device)", 5, json!({"device": 2}));
    let (all, report) = (calls(&profile.project(), "app.json"), profile.report());
    assert_eq!(all[0]["arguments"]["grid"], json!([4, 1, 1]));
    assert_eq!(all[1]["arguments"]["dst_location"], "LOCATION_HOST");
    assert_eq!([&report["api_families"], &report["bytes_moved"]], [&json!(["hip"]), &json!(4096)]);
    assert_eq!(report["devices"][0]["name"], "AMD Instinct MI300X");
    assert!(report["skipped_rules"].to_string().contains("which host memory is pinned"));
}

#[test]
fn a_file_cut_short_gives_what_it_has() {
    let cut = &SAMPLE[..SAMPLE.rfind("sgemm").unwrap()];
    let report = trace_report(&with_file(cut), "app");
    assert_eq!([&report["launches"], &report["cut"]], [&json!(1), &json!("the file is cut short")]);

    let compressed = gzip(SAMPLE.as_bytes());
    let report = trace_report(&with_file(&compressed[..compressed.len() - 20]), "app");
    assert_eq!([&report["launches"], &report["cut"]], [&json!(2), &json!("the file is cut short")]);
}

#[test]
fn a_damaged_event_is_reported_and_the_rest_is_read() {
    let damaged = SAMPLE.replacen("aten::linear", "say \"hello\"", 1);
    let line = SAMPLE.lines().position(|line| line.contains("aten::linear")).unwrap();
    let report = trace_report(&with_file(&damaged), "app");
    assert_eq!(column(report["problems"].as_array().unwrap(), "line"), json!([line]));
    assert_eq!(totals(damaged), totals(SAMPLE));
}

#[test]
fn other_json_is_refused_with_the_reason() {
    let operator =
        r#"{"traceEvents": [{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "ts": 1}]}"#;
    for (content, reason) in [
        (r#"{"name": "a package"}"#, "JSON, but not that of torch.profiler"),
        ("[1, 2]", "JSON, but not that of torch.profiler"),
        (&operator.replace("cpu_op", "kernel"), "a Chrome trace, but not one of torch.profiler"),
        (operator, "add ProfilerActivity.CUDA"),
        (&SAMPLE[..400], "cut short or damaged before its first GPU event"),
    ] {
        with_file(content).run("app").refuses(reason);
    }
}

#[test]
fn the_timeline_has_kernels_and_steps() {
    let page = with_file(SAMPLE).html("app");
    assert!(page.contains("sgemm_128x64") && page.contains("ProfilerStep#2"));
}
