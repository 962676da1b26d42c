//! What format version 2 of the recorded trace adds, and how version 1 reads beside it.

use trace_lint_trace::api::{Api, Arg};
use trace_lint_trace::{Call, FrameKind, Outcome, StackId, Trace, Window};

/// A trace of one call. `times` follow the name in its timestamp line, and `words` in its details.
fn trace(header: &str, line: &str, times: &str, words: &str, tables: &str) -> Trace {
    let name = line.split(' ').nth(2).unwrap();
    let text = format!(
        "TraceFileVersion=3.2\nTraceLintFormat=2\n{header}\n\
         =====ocl API Trace Output=====\n7\n1\n{line}\n\
         =====ocl Timestamp Output=====\n7\n1\n999 {name} {times}\n{tables}\
         =====trace-lint Details=====\n7\n1\n{name} {words}\n=====trace-lint End=====\n"
    );
    Trace::from_text(text).unwrap()
}

fn replay<T>(trace: Trace, mut view: impl FnMut(&Call) -> T) -> (T, Outcome) {
    let mut seen = None;
    let outcome = trace.replay(|call| seen = Some(view(call))).unwrap();
    assert_eq!((&outcome.problems, outcome.records), (&vec![], 1));
    (seen.unwrap(), outcome)
}

const FLUSH: &str = "CL_SUCCESS = clFlush ( 0x1 )";

#[test]
fn an_extension_call_has_its_row_unless_it_was_written_as_unknown() {
    let read = |line| {
        let view = |call: &Call| (call.api(), call.number(Arg::Size), call.place.time);
        replay(trace("", line, "10 20", "own=1,1", ""), view).0
    };
    let row = "0x9000 = clDeviceMemAllocINTEL ( 0x1;0x2;NULL;64;0;[CL_SUCCESS] )";
    let unknown = "CL_SUCCESS = clDeviceMemAllocINTEL ( 0x1;0x2;NULL;0x40;NULL;0x7ffd10 )";
    assert_eq!(read(row), (Api::DeviceMemAllocINTEL, Some(64), 10));
    assert_eq!(read(unknown), (Api::Unknown, None, 10));

    let row = "CL_SUCCESS = clEnqueueCommandBufferKHR ( 0;NULL;0x5;0;NULL;NULL )";
    let unknown = "CL_SUCCESS = clEnqueueCommandBufferKHR ( NULL;NULL;0x5;NULL;NULL;NULL )";
    assert_eq!([read(row).0, read(unknown).0], [Api::EnqueueCommandBufferKHR, Api::Unknown]);
}

#[test]
fn estimated_times_are_marked() {
    let line = "CL_SUCCESS = clEnqueueTask ( 0x1;0x2;0;NULL;NULL )";
    let times = "10 20 4593 CL_COMMAND_TASK 10 10 30 45 0 0x1 0 0x3 Gpu 0x2 k {1} {1}";
    for (words, is_estimate) in [("own=1,1", false), ("own=1,1 estimated", true)] {
        let view = |call: &Call| call.execution.unwrap().times.unwrap();
        let (read, _) = replay(trace("", line, times, words, ""), view);
        assert_eq!((read.duration(), read.is_estimate), (15, is_estimate));
    }
}

#[test]
fn a_window_is_no_cut() {
    let header = "TraceLintRun=5f\nTraceLintWindowStart=10\nTraceLintEnd=window 90";
    let trace = trace(header, FLUSH, "10 10", "before_window", "");
    assert_eq!(trace.info().window, Some(Window { start: Some(10), end: Some(90) }));
    assert_eq!(trace.info().run_mark.as_deref(), Some("5f"));
    let (is_before, outcome) = replay(trace, |call| call.details.unwrap().is_before_window);
    assert!(is_before && outcome.cut.is_none());
}

#[test]
fn frames_have_a_kind() {
    let stacks = "=====trace-lint Stacks=====\n\
                  1\tflush\t\t0\t0\t/lib/_cl.so\n\
                  1\tget\t/lib/site-packages/array.py\t8\t0\t\tpython_package\n\
                  1\tmain\t/app/main.py\t3\t0\t\tpython\n";
    let (_, outcome) = replay(trace("", FLUSH, "10 20", "stack=1", stacks), |_| ());
    let kinds: Vec<_> = outcome.frames(StackId(1)).iter().map(|frame| frame.kind).collect();
    assert_eq!(kinds, [FrameKind::Native, FrameKind::PythonPackage, FrameKind::Python]);
}
