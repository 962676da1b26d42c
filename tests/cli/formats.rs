//! The formats that other programs read.

use std::fs;

use regex_lite::Regex;
use serde_json::{Value, json};

use crate::project::{FAILS, Project, ROOT, leaks};

/// An error on a Windows path, a warning on a path with a space, and a note without a call site.
fn project() -> Project {
    let deprecated = "%fact platform_version OpenCL 3.0 X\nQ3 = CreateCommandQueue stack=0\nReleaseCommandQueue queue=Q3";
    let script = format!("{deprecated}\n{FAILS} stack=1\n{}", leaks(20, "stack=2 device=1500"));
    Project::with_trace(&script, &[r"1|f|C:\src\a.c|12|app", "2|g|my src/b.c|3|app"])
}

/// What each matcher makes of each line of the short format, as an editor would do it.
fn matched(matchers: &[Value], short: &str) -> Vec<Value> {
    let mut problems = Vec::new();
    for (line, matcher) in
        short.lines().flat_map(|line| matchers.iter().map(move |matcher| (line, matcher)))
    {
        let pattern = matcher["pattern"].get(0).unwrap_or(&matcher["pattern"]);
        let Some(groups) = Regex::new(pattern["regexp"].as_str().unwrap()).unwrap().captures(line)
        else {
            continue;
        };
        let field = |name: &str| {
            pattern[name]
                .as_u64()
                .map_or(matcher[name].clone(), |group| json!(groups[group as usize]))
        };
        assert!(field("message").as_str().unwrap().len() > 20);
        problems.push(json!(["file", "line", "column", "severity", "code"].map(field)));
    }
    problems
}

#[test]
fn the_problem_matchers_read_the_short_format() {
    let project = project();
    let short = project.run("app.atp --format short").stdout;
    let file = |name| {
        serde_json::from_slice::<Value>(&fs::read(format!("{ROOT}/matchers/{name}")).unwrap())
            .unwrap()
    };
    let line = project.findings("app.atp", "line")[2].to_string();
    let expected = |note| {
        [
            json!([r"C:\src\a.c", "12", "1", "error", "failed-call"]),
            json!(["my src/b.c", "3", "1", "warning", "leaked-object"]),
            json!(["app.atp", line, "1", note, "deprecated-call"]),
        ]
    };
    assert_eq!(
        matched(file("github.json")["problemMatcher"].as_array().unwrap(), &short),
        expected("notice")
    );
    assert_eq!(
        matched(&[file("vscode-tasks.json")["tasks"][0]["problemMatcher"].clone()], &short),
        expected("note")
    );
}

#[test]
fn json_has_the_promised_fields() {
    let report = project().run("app.atp --format json").json();
    let (trace, leak) = (&report["traces"][0], &report["findings"][1]);
    assert_eq!(report["version"], 1);
    let figures =
        ["path", "records", "threads", "problems", "launches", "kernel_ns"].map(|key| &trace[key]);
    assert_eq!(json!(figures), json!(["app.atp", 39, 1, [], 20, 30_000]));
    assert_eq!(trace["summary"]["kernels"][0]["mean_ns"], 1500);
    let fields = ["rule", "severity", "trace", "file", "line", "column", "count", "saving_ns"]
        .map(|key| leak.get(key).unwrap());
    assert_eq!(
        json!(fields),
        json!(["leaked-object", "warning", "app.atp", "my src/b.c", 3, 1, 20, null])
    );
    assert_eq!(
        leak["occurrences"][0],
        json!({"thread": 1, "index": 11, "api": "clEnqueueNDRangeKernel", "trace_line": 21})
    );
}

#[test]
fn sarif_has_rule_help_related_places_and_fingerprints() {
    let project = Project::with_trace(
        "X = CreateBuffer stack=1\nReleaseMemObject memory=X stack=2\nCL_INVALID_MEM_OBJECT = ReleaseMemObject memory=X stack=3",
        &["1|f|a b.c|1|app", "2|f|a b.c|2|app", "3|f|a b.c|3|app"],
    );
    let sarif = project.run("app.atp missing.atp --format sarif").exits(2).json();
    let run = &sarif["runs"][0];
    let result = &run["results"][0];
    let rule = &run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize];
    assert_eq!([&rule["id"], &result["ruleId"]], ["excess-release"; 2]);
    assert!(rule["help"]["markdown"].as_str().unwrap().contains("**What to do:**"));
    let place = &result["locations"][0]["physicalLocation"];
    assert_eq!(
        (&place["artifactLocation"]["uri"], &place["region"]["startLine"]),
        (&json!("a%20b.c"), &json!(3))
    );
    assert!(
        result["relatedLocations"][0]["physicalLocation"]["region"]["startLine"].as_u64() < Some(3)
    );
    assert_eq!(
        result["partialFingerprints"]["traceLint/v1"],
        project.findings("app.atp", "fingerprint")[0]
    );
    assert_eq!(run["invocations"][0]["executionSuccessful"], false);
}

#[test]
fn perfetto_gets_every_span_and_the_findings() {
    let script =
        format!("begin outer\nbegin inner\n{}\nclose\n{FAILS} thread=2", leaks(20, "device=1500"));
    let project = Project::with_trace(&script, &[]);
    project.write("second.atp", project.read("app.atp"));
    project.run("app.atp second.atp --perfetto timeline.json --select failed-call").exits(1);
    let timeline: Value = serde_json::from_str(&project.read("timeline.json")).unwrap();
    let events = timeline["traceEvents"].as_array().unwrap();
    let with = |key: &'static str, value: &'static str| {
        events.iter().filter(move |event| event[key] == value && event["pid"] == 1)
    };
    let lanes: Vec<_> = with("name", "thread_name").map(|event| &event["args"]["name"]).collect();
    assert_eq!(lanes, ["thread 1", "queue 0, Tahiti", "markers of 1", "thread 2", "markers of 1"]);
    assert_eq!(with("name", "k").map(|event| event["dur"].as_f64().unwrap()).sum::<f64>(), 30.0);
    assert_eq!(
        with("cat", "marker").map(|event| &event["name"]).collect::<Vec<_>>(),
        ["inner", "outer"]
    );
    assert_eq!(with("ph", "X").count(), 37 + 20 + 2);
    let (failed, finding) =
        (with("cat", "failed").next().unwrap(), with("cat", "finding").next().unwrap());
    assert_eq!((&finding["ts"], &finding["tid"]), (&failed["ts"], &failed["tid"]));
    assert_eq!(events.iter().filter(|event| event["name"] == "process_name").count(), 2);
}

#[test]
fn perfetto_gets_calls_that_overlap_on_tracks_of_their_own() {
    let project = Project::with_trace("Flush thread=2\nFlush thread=2 at=0 took=2000", &[]);
    project.run("app.atp --perfetto timeline.json").exits(0);
    let timeline: Value = serde_json::from_str(&project.read("timeline.json")).unwrap();
    let events = timeline["traceEvents"].as_array().unwrap();
    let flushes: Vec<_> = events.iter().filter(|event| event["name"] == "clFlush").collect();
    assert_eq!(flushes[0]["ts"], flushes[1]["ts"]);
    assert_ne!(flushes[0]["tid"], flushes[1]["tid"]);
}
