//! The filters of `calls`, and what it adds to the trace's lines.

use std::fs;

use serde_json::{Value, json};

use crate::project::{Project, Run, bundled};

/// The second buffer `X` gets the handle of the first.
fn project() -> Project {
    let project = Project::with_trace(
        "K2 = CreateKernel name=blur
        X = CreateBuffer
        EnqueueWriteBuffer memory=X blocking=1 hash=0xabc stack=900
        SetKernelArg kernel=K2 value=X
        EnqueueNDRangeKernel kernel=K2 event=E after=5000000
        EnqueueNDRangeKernel thread=7 after=5000000
        ReleaseMemObject memory=X
        X = CreateBuffer",
        &["900|upload|a.c|2|app"],
    );
    project.write("a.c", "\n    write(x);\n");
    project
}

fn records(project: &Project, filters: &str) -> Vec<Value> {
    let lines = project.run(&format!("calls app.atp --format json {filters}")).exits(0).stdout;
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The functions of the calls that pass.
fn passing(project: &Project, filters: &str) -> String {
    let name = |record: &Value| record["api"].as_str().unwrap()[2..].to_owned();
    records(project, filters).iter().map(name).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_filter_narrows_the_calls() {
    let project = project();
    let uses = "CreateBuffer EnqueueWriteBuffer SetKernelArg EnqueueNDRangeKernel ReleaseMemObject";
    let handle = &records(&project, "--object buffer2")[0]["result"];
    for (filters, expected) in [
        ("--api clFinish,clEnqueueW*", "EnqueueWriteBuffer Finish"),
        ("--kernel blur", "CreateKernel SetKernelArg EnqueueNDRangeKernel"),
        ("--kernel b* --api clSet*", "SetKernelArg"),
        ("--thread 7", "EnqueueNDRangeKernel"),
        ("--object buffer2", uses),
        ("--object buffer3,event0", "EnqueueNDRangeKernel CreateBuffer"),
        (&format!("--object {}", handle.as_str().unwrap()), &format!("{uses} CreateBuffer")),
        ("--from 4ms --until 0.009", "EnqueueNDRangeKernel"),
    ] {
        assert_eq!(passing(&project, filters), expected, "{filters}");
    }
}

#[test]
fn calls_have_names_hashes_and_source_lines() {
    let project = project();
    project
        .run("calls app.atp")
        .prints("clEnqueueWriteBuffer(queue=queue0, memory=buffer2, ")
        .prints(", hash 0xabc, in upload (a.c:2): write(x);\n")
        .prints(") = buffer3 (0x")
        .prints("value=buffer2")
        .prints("event=event0) = CL_SUCCESS, kernel blur, uses buffer2\n");
    let write = &records(&project, "--api clEnqueueWriteBuffer")[0];
    let fields = ["hash", "function", "file", "line", "source_line"].map(|key| &write[key]);
    assert_eq!(json!(fields), json!(["0xabc", "upload", "a.c", 2, "    write(x);"]));
    assert_eq!(write["objects"]["buffer2"], write["arguments"]["memory"]);
    let legacy = project.command(["calls", &bundled("clblast-sample-sgemm-sym.atp")]).output();
    Run::from(legacy.unwrap()).prints(", in /opt/demo/src/sgemm.c:56");
}

#[test]
fn a_filter_that_cannot_match_says_so() {
    let project = project();
    assert_eq!(project.run("calls app.atp --api clFnish").tells("no call matches").stdout, "");
    project.run("calls app.atp --from soon").refuses("such as 1.5s");
    project.run("calls app.atp --object 55d0").refuses("such as buffer3");
    project.write("log", fs::read(bundled("clfft-client.clintercept.log")).unwrap());
    project.run("calls log --until 1s").refuses("has no times");
}
