//! However a process ends, its trace is whole and says how.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, thread};

use crate::support::*;

#[test]
fn a_crash_keeps_the_calls_that_were_running() {
    let bench = bench!();
    assert_eq!(bench.build("scenes").run("record ./scenes crash").status.code(), Some(139));
    let trace = bench.trace("scenes.atp");
    assert_eq!(trace.header("TraceLintEnd"), "signal 11");
    let last = trace.calls[trace.calls.len() - 2..].iter();
    let last: Vec<_> = last.map(|call| (&*call.name, call.detail("running").is_some())).collect();
    assert_eq!(last, [("clFlush", false), ("clReleaseMemObject", true)]);
    assert_eq!(trace.blocks("trace-lint Callbacks").len(), 1);
    assert_eq!(trace.stack(trace.calls.last().unwrap())[0].line, marks("scenes.c", "site")[0].0);
}

#[test]
fn a_hang_can_be_ended_in_any_way() {
    let bench = bench!();
    bench.build("scenes");
    // The third is what Ctrl-C does, and the fourth what `timeout -s KILL` does.
    for (signal, target) in [(9, "PROGRAM"), (15, "RECORDER"), (2, "-RECORDER"), (9, "-RECORDER")] {
        let mut record = bench.command("env");
        record.args(["--default-signal", BINARY, "record", "./scenes", "hang"]);
        let mut recorder =
            record.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let program =
            BufReader::new(recorder.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        while !fs::read_to_string(format!("/proc/{program}/stat")).unwrap().contains(") S ") {
            thread::sleep(Duration::from_millis(10));
        }
        thread::sleep(Duration::from_millis(200));
        let target =
            target.replace("PROGRAM", &program).replace("RECORDER", &recorder.id().to_string());
        bench.shell(&format!("kill -{signal} -- {target}"));

        let status = recorder.wait_with_output().unwrap().status;
        let survives = signal != 9 || target == program;
        assert_eq!(status.code(), survives.then_some(128 + signal));
        let trace = bench.trace("scenes.atp");
        assert_eq!(
            trace.header("TraceLintEnd"),
            format!("signal {}", if survives { signal } else { 0 })
        );
        let [.., created, waiting] = &trace.calls[..] else { panic!("too few calls") };
        let event = created.line.split(' ').next().unwrap();
        assert!(waiting.line.ends_with(&format!("clWaitForEvents ( 1;[{event}] )")));
        assert!(waiting.detail("running").is_some());
        bench.assert_tidy();
    }
}

#[test]
fn each_process_has_its_own_trace_and_end() {
    let bench = bench!();
    assert!(bench.scene("family").named("clRetainMemObject").is_empty());
    let others =
        bench.files(".").into_iter().filter(|name| name.starts_with("out.") && name != "out.atp");
    let mut others: Vec<_> = others
        .map(|name| bench.trace(&name))
        .map(|trace| {
            (trace.named("clRetainMemObject").len(), trace.header("TraceLintEnd").to_owned())
        })
        .collect();
    others.sort();
    let replaced = "cut the process went on as another program";
    let expected = [(0, "exit 7"), (1, "exit 3"), (2, "signal 0"), (3, replaced)];
    assert_eq!(others, expected.map(|(count, end)| (count, end.to_owned())));
}

#[test]
fn a_process_that_outlives_the_command_is_cut_and_fails_the_check() {
    let bench = bench!();
    let script = "mkfifo p; ./scenes hang >p 2>&- & head -1 p";
    let mut run = bench.build("scenes").trace_lint("run -o report --save-trace out.atp sh -c");
    let output = run.arg(script).output().unwrap();
    bench.shell(&format!("kill -9 {}", stdout(&output)));
    assert_fails(&output, "out.atp is incomplete: the process outlived the command");
    assert_eq!(
        bench.trace("out.atp").header("TraceLintEnd"),
        "cut the process outlived the command"
    );
    wait_until(|| bench.files("tmp").is_empty());
}

#[test]
fn a_survivor_can_still_start_programs() {
    let bench = bench!();
    let survivor = "(until [ -e go ]; do sleep 0.05; done; env true; touch gone) >log 2>&1 &";
    bench.build("scenes");
    fs::create_dir(bench.path("odd: name")).unwrap();
    for directory in ["tmp", "odd: name"] {
        let mut record = bench.trace_lint("record -o out.atp sh -c");
        record.arg(format!("./scenes nothing; {survivor}")).env("TMPDIR", bench.path(directory));
        assert!(record.output().unwrap().status.success());
        fs::write(bench.path("go"), "").unwrap();
        wait_until(|| bench.path("gone").exists() && bench.files(directory).is_empty());
        assert_eq!(fs::read_to_string(bench.path("log")).unwrap(), "");
        bench.shell("rm go gone");
    }
}

#[test]
fn a_check_does_not_pass_where_the_recorder_gave_up() {
    let bench = bench!();
    bench.build("scenes");
    for (limit, scene, cause) in [
        ("ulimit -f 4096;", "many", "scenes.atp is incomplete: File too large"),
        ("", "no-descriptors", "scenes.atp is incomplete: Too many open files"),
        ("", "lost-child", "has no trace: the recorder could not write to"),
    ] {
        let output = bench.shell(&format!("{limit} \"$0\" run --fail-on never ./scenes {scene}"));
        assert_fails(&output, cause);
        assert!(stdout(&output).starts_with("done\n"));
    }
    // A finding keeps its own status, and a program that replaces itself loses no call.
    let with_finding = bench.shell("\"$0\" run sh -c './scenes failed-build; ./scenes lost-child'");
    assert_eq!(with_finding.status.code(), Some(1));
    assert_eq!(bench.run("run --fail-on never ./scenes family").status.code(), Some(0));
}
