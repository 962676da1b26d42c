//! `run` on a real driver.

use std::process::Command;

use crate::common::has_driver;
use crate::project::{Project, ROOT, Run};

#[test]
fn a_program_that_fails_or_crashes_still_gets_its_report() {
    if !has_driver() {
        return;
    }
    let project = Project::new();
    let source = format!("{ROOT}/testdata/programs/failed-call.c");
    let mut compiler = Command::new("cc");
    compiler.args(["-g", &source, "-lOpenCL", "-o"]).arg(project.path("app"));
    assert!(compiler.status().unwrap().success());
    let run = |fail_on, script| {
        let args = [
            "run",
            "--no-measure",
            "--format",
            "short",
            "-o",
            "report",
            "--fail-on",
            fail_on,
            "--",
            "sh",
            "-c",
            script,
        ];
        let run = Run::from(project.command(args).output().unwrap());
        assert!(project.read("report").contains("failed-call.c:"), "{run:?}");
        std::fs::remove_file(project.path("report")).unwrap();
        run
    };
    run("never", "./app; echo own output").exits(0).prints("own output");
    run("never", "./app; exit 7").exits(7).tells("the program failed");
    run("never", "./app; kill -KILL $$").exits(137);
    run("error", "./app; exit 7").exits(1);
}

#[test]
fn a_trace_never_replaces_source_code() {
    let project = Project::new();
    project.write("main.c", "int main;");
    for command in ["record -o main.c -- true", "run --save-trace main.c -- true"] {
        project.run(command).exits(2).tells("it would replace source code");
    }
    assert_eq!(project.read("main.c"), "int main;");
}
