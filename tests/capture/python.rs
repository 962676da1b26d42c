//! Python frames, against `traceback`.
//!
//! `TRACE_LINT_TEST_PYTHONS` lists further interpreters, separated by colons.

use std::collections::HashMap;

use crate::support::*;

fn check(bench: &Bench, python: &str) {
    let mut record = bench.trace_lint(&format!("record -o out.atp {python} -W ignore"));
    let output = record.arg(source("frames.py")).output().unwrap();
    assert!(output.status.success(), "{python}: {}", stderr(&output));
    let printed = stdout(&output);
    let mut expected: HashMap<_, _> =
        printed.lines().filter_map(|line| line.split_once('\t')).collect();
    assert!(expected.len() > 600, "{python}");

    for name in bench.files(".").iter().filter(|name| name.ends_with(".atp")) {
        let trace = bench.trace(name);
        for call in trace.named("clGetPlatformIDs") {
            let traceback: Vec<_> =
                expected.remove(call.arguments()[0]).unwrap().split('\t').collect();
            let (mut own, mut package) = (Vec::new(), Vec::new());
            for frame in trace.stack(call).iter().filter(|frame| !frame.kind.is_empty()) {
                let list = if frame.kind == "python" { &mut own } else { &mut package };
                list.push(format!("{}:{}:{}", frame.file, frame.line, frame.function));
            }
            let is_own = |frame: &&str| {
                frame.contains("/frames.py:")
                    || frame.starts_with("/app/")
                    || frame.starts_with("<string>")
            };
            assert_eq!(
                own,
                traceback.iter().copied().filter(is_own).collect::<Vec<_>>(),
                "{python}"
            );
            assert!(
                package.iter().all(|frame| traceback.contains(&frame.as_str())),
                "{python}: {package:?}"
            );
            assert_eq!(package.is_empty(), traceback.iter().all(is_own), "{python}");
        }
    }
    assert!(expected.is_empty(), "{python}: {expected:?}");
}

#[test]
fn frames_are_those_of_traceback() {
    let others = std::env::var("TRACE_LINT_TEST_PYTHONS").unwrap_or_default();
    if others.is_empty() {
        crate::common::skip("TRACE_LINT_TEST_PYTHONS, to try more than one version of Python");
    }
    for python in others.split_terminator(':').chain(["python3"]) {
        check(&bench!(), python);
    }
}

#[test]
fn an_unknown_interpreter_gives_native_frames_and_a_notice() {
    let bench = bench!();
    // The second claims a known version, and has other objects.
    for version in ["3.99.0", "3.12.0"] {
        let function = format!("char *Py_GetVersion(void) {{ return \"{version} (main)\"; }}");
        let stand_in = function + "long PyCode_Type[4], PyType_Type[4];";
        std::fs::write(bench.path("python.c"), stand_in).unwrap();
        bench.compile(&source("scenes.c"), "scenes", "-g python.c -rdynamic -lOpenCL -pthread");
        let output = bench.run("record ./scenes nothing");
        assert!(stderr(&output).contains(&format!("Python {version} have no script lines")));
        let trace = bench.trace("scenes.atp");
        assert_eq!(trace.header("TraceLintUnknownInterpreter"), version);
        assert_eq!(trace.stack(trace.named("clCreateBuffer")[0])[0].function, "new_buffer");
    }
}
