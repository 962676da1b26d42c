//! Commands, options and exit statuses.

use std::fs::{self, File};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::project::{FAILS, Project, ROOT, Run, bundled, duplicate_uploads, leaks, trace};

#[test]
fn the_status_follows_fail_on() {
    let project = Project::with_trace(&leaks(20, ""), &[]);
    project.write("error.atp", trace(FAILS, &[]));
    project.write("clean.atp", trace("", &[]));
    project.run("app.atp").exits(0).prints("1 warning.");
    project.run("app.atp --fail-on warning").exits(1);
    project.run("app.atp --fail-on note").exits(1);
    project.run("error.atp").exits(1);
    project.run("error.atp --fail-on never").exits(0);
    project.run("clean.atp --fail-on note").exits(0).prints("No findings.");
}

#[test]
fn a_file_that_is_no_trace_is_refused() {
    let project = Project::new();
    project.write("notes.atp", "<html></html>");
    project.run("notes.atp --fail-on never").refuses("notes.atp: not a trace");
    project.run("missing.atp").refuses("missing.atp: ");
    project.run("rule").refuses("did you mean `trace-lint rules`?");
}

#[test]
fn one_bad_file_does_not_stop_the_others() {
    let project = Project::with_trace(FAILS, &[]);
    let report = project
        .run("missing.atp app.atp --format json --fail-on never")
        .exits(2)
        .tells("missing.atp")
        .json();
    assert!(report["traces"][0]["error"].is_string());
    assert_eq!(report["findings"][0]["trace"], "app.atp");
    project.run("missing.atp app.atp").exits(2).prints("1 error; 1 trace could not be read.");
}

#[test]
fn a_damaged_trace_is_never_a_clean_pass() {
    let project = Project::with_trace("Flush\ndamage\nFlush", &[]);
    project
        .run("app.atp")
        .exits(0)
        .prints("No findings in what could be read; 1 trace could be read only in part");
    for format in ["short", "json", "sarif"] {
        project
            .run(&format!("app.atp --fail-on warning --format {format}"))
            .exits(1)
            .tells("only in part");
    }
}

#[test]
fn a_shared_finding_has_the_count_and_saving_of_all_its_traces() {
    let project = Project::with_trace(&duplicate_uploads(10), &["1|f|a.c|1|app"]);
    project.write("rank1.atp", project.read("app.atp"));
    let run = |traces| project.run(&format!("{traces} --select duplicate-upload"));
    run("app.atp").prints("10 occurrences").prints("10.0 ms (91% of the run)");
    run("app.atp rank1.atp").prints("20 occurrences").prints("20.0 ms (91% of all runs)");
}

#[test]
fn a_fault_that_several_traces_share_is_shown_once() {
    let project = Project::with_trace(&format!("{FAILS} stack=1"), &["1|solve|a.c|7|app"]);
    project.write("rank1.atp", project.read("app.atp"));
    project.run("app.atp rank1.atp").prints("traces: app.atp, rank1.atp").prints("1 error.");
    assert_eq!(project.findings("app.atp rank1.atp app.atp", "trace"), ["app.atp", "rank1.atp"]);
}

#[test]
fn many_findings_of_one_rule_are_cut_short_unless_asked_for() {
    let script: Vec<_> = (1..=20).map(|stack| format!("{FAILS} stack={stack}")).collect();
    let frames: Vec<_> = (1..=20).map(|stack| format!("{stack}|f|a.c|{stack}|app")).collect();
    let project = Project::with_trace(
        &script.join("\n"),
        &frames.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    let brief = project.run("app.atp").prints("17 more findings").prints("20 errors.");
    assert_eq!(brief.stdout.matches("= help").count(), 3);
    assert_eq!(brief.stdout.matches("= why").count(), 1);
    assert_eq!(project.run("app.atp --verbose").stdout.matches("= help").count(), 20);
}

#[test]
fn standard_input_is_a_trace() {
    let project = Project::with_trace(FAILS, &[]);
    let piped = |args: &[&str]| {
        Run::from(
            project
                .command(args)
                .stdin(File::open(project.path("app.atp")).unwrap())
                .output()
                .unwrap(),
        )
    };
    assert_eq!(piped(&["-"]).stdout, project.run("app.atp").stdout.replace("app.atp", "<stdin>"));
    assert_eq!(piped(&["calls", "-"]).stdout, project.run("calls app.atp").stdout);
    piped(&["diff", "-", "-"]).refuses("only one");
}

#[test]
fn the_flags_of_rcprof_work() {
    let project = Project::with_trace(FAILS, &[]);
    project.write("rules.txt", "APITrace.APIRules.RetCodeAnalyzer=False\n");
    assert_eq!(
        project.run("-T -a app.atp").exits(1).stdout,
        project.run("app.atp --summary").stdout
    );
    project.run("--tracesummary --atpfile app.atp -R rules.txt").exits(0).prints("API calls");
}

#[test]
fn the_device_kind_can_be_given() {
    let project = Project::with_trace("%device Mystery", &[]);
    let kind = |args| project.run(args).json()["traces"][0]["devices"][0]["kind"].clone();
    assert_eq!(kind("app.atp --format json"), "unknown");
    assert_eq!(kind("app.atp --format json --device-kind integrated"), "integrated");
    project.run("app.atp --devices app.atp").refuses("device file");
}

#[test]
fn calls_are_flattened_in_time_order() {
    let project = Project::new();
    project.write("app.atp", fs::read(bundled("viennacl-multithreaded.atp")).unwrap());
    let lines = project.run("calls app.atp --format json").exits(0).stdout;
    let calls: Vec<Value> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        json!(calls.len()),
        project.run("app.atp --format json").json()["traces"][0]["records"]
    );
    assert_eq!(calls.len(), project.run("calls app.atp").stdout.lines().count());
    let launches: Vec<_> =
        calls.iter().filter(|call| call["api"] == "clEnqueueNDRangeKernel").collect();
    assert!(launches.is_sorted_by_key(|call| call["end_ns"].as_u64()));
    assert!(
        launches[0]["command"]["kernel"].is_string()
            && launches[0]["arguments"]["queue"].is_string()
    );
}

#[test]
fn every_rule_is_listed_and_explained() {
    let project = Project::new();
    let (list, rules) = (project.run("rules").stdout, project.run("rules --format json").json());
    assert_eq!(
        rules["rules"].as_array().unwrap().len(),
        trace_lint_rules::Registry::default().rules().count()
    );
    for rule in rules["rules"].as_array().unwrap() {
        let id = rule["id"].as_str().unwrap();
        assert!(list.contains(id) && rule["default"].is_boolean());
        project.run(&format!("explain {id}")).exits(0).prints("What to do");
    }
    project.run("explain leaked-objects").refuses("did you mean `leaked-object`?");
}

#[test]
fn the_rule_reference_is_current() {
    let stored = fs::read_to_string(format!("{ROOT}/docs/rules.md")).unwrap_or_default();
    assert!(
        stored.lines().eq(Project::new().run("rules --format markdown").stdout.lines()),
        "docs/rules.md is stale: run `cargo run -- rules --format markdown > docs/rules.md`"
    );
}

#[test]
fn the_manual_and_the_completions_have_every_command() {
    let project = Project::new();
    project
        .run("man")
        .exits(0)
        .prints(".TH trace-lint")
        .prints("TRACE-LINT RECORD")
        .prints(r"\-\-save\-trace");
    for shell in ["bash", "zsh", "fish", "powershell"] {
        project
            .run(&format!("completions {shell}"))
            .exits(0)
            .prints("save-trace")
            .prints("explain");
    }
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let project = Project::with_trace(FAILS, &[]);
    let has_colour = |variables: &[&str]| {
        let mut command = project.command(["app.atp"]);
        command
            .envs(variables.iter().map(|name| (name, "1")))
            .output()
            .unwrap()
            .stdout
            .contains(&0x1b)
    };
    assert!(has_colour(&["CLICOLOR_FORCE"]));
    assert!(!has_colour(&["CLICOLOR_FORCE", "NO_COLOR"]) && !has_colour(&[]));
    project.command(["app.atp", "-o", "report.txt"]).env("CLICOLOR_FORCE", "1").output().unwrap();
    assert_eq!(project.read("report.txt"), project.run("app.atp").stdout);
}

#[test]
fn a_closed_pipe_is_no_error_and_hides_no_finding() {
    let project = Project::with_trace(FAILS, &[]);
    for (args, status) in
        [("calls app.atp", 0), ("rules", 0), ("completions bash", 0), ("man", 0), ("app.atp", 1)]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = project.command(args.split(' ')).stdout(Stdio::from(writer)).output().unwrap();
        assert_eq!(Run::from(output).exits(status).stderr, "");
    }
}

#[test]
fn the_number_of_threads_changes_no_byte() {
    let project = Project::new();
    let traces =
        ["viennacl-multithreaded.atp", "h100-clfft.atp", "hsa-two-threads.atp", "own-features.atp"]
            .map(bundled);
    let outputs = ["1", "7"].map(|threads| {
        let mut command =
            project.command(["--format", "json", "--html", "out", "--perfetto", "timeline.json"]);
        let report =
            command.args(&traces).env("RAYON_NUM_THREADS", threads).output().unwrap().stdout;
        (report, project.read("out/index.html"), project.read("timeline.json"))
    });
    assert!(outputs[0] == outputs[1]);
}

#[test]
fn control_characters_never_reach_the_terminal() {
    let nasty = "\x1b]0;x\x07\u{9b}2J\u{202e}\x7f";
    let script = format!(
        "%device D{nasty}\nK2 = CreateKernel name=k{nasty}\nbegin m{nasty}\n{}\nclose\n{FAILS} stack=1",
        leaks(20, "kernel=K2 stack=1")
    );
    let project = Project::with_trace(&script, &[&format!("1|f{nasty}|a{nasty}.c|1|m{nasty}")]);
    project.write(format!("a{nasty}.c"), format!("call({nasty});"));
    project.write("clean.atp", trace("", &[]));
    let commands = [
        "app.atp --summary",
        "app.atp --format short",
        "app.atp --format json",
        "app.atp --format sarif",
        "calls app.atp",
        "calls app.atp --format json",
        "diff clean.atp app.atp",
        "diff clean.atp app.atp --format json",
        &format!("missing{nasty}.atp"),
        &format!("explain {nasty}"),
    ];
    for args in commands {
        let Run { stdout, stderr, .. } = project.run(args);
        let all = stdout + &stderr;
        assert!(all.contains("202e"), "{args}: {all}");
        assert!(
            !all.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{args}: {all:?}"
        );
    }
}
