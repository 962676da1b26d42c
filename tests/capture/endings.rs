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
fn a_process_that_outlives_the_command_is_cut() {
    let bench = bench!();
    let script = "mkfifo p; ./scenes hang >p 2>&- & head -1 p";
    let output =
        bench.build("scenes").trace_lint("record -o out.atp sh -c").arg(script).output().unwrap();
    bench.shell(&format!("kill -9 {}", stdout(&output)));
    assert_eq!(
        bench.trace("out.atp").header("TraceLintEnd"),
        "cut the process outlived the command"
    );
    bench.assert_tidy();
}
