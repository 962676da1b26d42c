//! Traces too large for one batch come out whole and in order, however many threads they have.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use trace_lint_trace::api::Arg;
use trace_lint_trace::{Call, Trace};

/// In the order that the merge sorts by.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Record {
    end: u64,
    thread: u64,
    index: u32,
    line: u32,
    content: String,
}

fn record(call: &Call) -> Record {
    let content = match (call.text(Arg::Options), call.execution) {
        (Some(options), _) => options.into_owned(),
        (_, Some(run)) => {
            let (kernel, sizes) = (String::from_utf8_lossy(run.kernel), call.list(Arg::GlobalSize));
            format!("{kernel} {:?} {}", sizes.unwrap(), run.times.unwrap().ended)
        }
        _ => format!("{} {:#x}", call.name(), call.handle(Arg::Queue).unwrap_or(0)),
    };
    let place = call.place;
    Record { end: call.end, thread: place.thread, index: place.index, line: place.line, content }
}

/// A call's name, its arguments, the columns after its times, and what is to be read of it.
fn compose(thread: u64, index: u64, end: u64) -> (&'static str, String, String, String) {
    // The loops repeat to the letter for a while, and then change by a digit.
    let variant = thread + index / 40 % 3;
    match index % 7 {
        0 | 3 => (
            "clEnqueueNDRangeKernel",
            format!("0x1;0x2;2;NULL;[{variant},8];NULL;0;NULL;[{:#x}]", index + 1),
            format!("4592 CL_COMMAND {end} {end} {end} {} 0 0x1 0 0x3 gpu 0x2 k{variant}", end + 9),
            format!("k{variant} [{variant}, 8] {}", end + 9),
        ),
        1 => {
            let options = format!("-DA={variant}\n-DB={index}\n-DC");
            (
                "clBuildProgram",
                format!("0x4;0;NULL;\"{options}\";NULL;NULL"),
                String::new(),
                options,
            )
        }
        kind => {
            let name = if kind == 2 { "clFinish" } else { "clFlush" };
            (name, format!("{variant:#x}"), String::new(), format!("{name} {variant:#x}"))
        }
    }
}

/// A trace whose threads differ in pace and length and often tie, and its records in order.
fn trace(threads: u64, calls: u64) -> (String, Vec<Record>) {
    let mut text = "TraceFileVersion=3.2\n=====ocl API Trace Output=====\n".to_owned();
    let mut stamps = "=====ocl Timestamp Output=====\n".to_owned();
    let (mut records, mut line) = (Vec::new(), 3);
    for thread in 1..=threads {
        let count = calls / (1 + thread % 3);
        for block in [&mut text, &mut stamps] {
            writeln!(block, "{thread}\n{count}").unwrap();
        }
        line += 2;
        for index in 0..count {
            let end = 99_999_000 + index * (5 + thread % 4);
            let (name, arguments, columns, content) = compose(thread, index, end);
            writeln!(text, "CL_SUCCESS = {name} ( {arguments} )").unwrap();
            writeln!(stamps, "50   {name:<45}{:<21}{end:<21}{columns}", end - 2).unwrap();
            records.push(Record { end, thread, index: index as u32, line, content });
            line += arguments.lines().count() as u32;
        }
    }
    records.sort();
    (text + &stamps, records)
}

fn assert_reads_as(text: String, expected: &[Record]) {
    let mut read = Vec::new();
    let outcome = Trace::from_text(text).unwrap().replay(|call| read.push(record(call))).unwrap();
    assert_eq!(outcome.problems, []);
    assert_eq!(read.iter().zip(expected).find(|(read, expected)| read != expected), None);
    assert_eq!(read.len(), expected.len());
}

#[test]
fn every_call_keeps_its_own_parts() {
    for (threads, calls) in [(1, 40_000), (2, 20_000), (70, 1500), (2500, 90)] {
        let (text, expected) = trace(threads, calls);
        assert_reads_as(text, &expected);
    }
}

#[test]
fn line_ends_change_nothing() {
    let (text, expected) = trace(3, 9000);
    let stripped: Vec<_> = text.lines().map(str::trim_end).collect();
    assert_reads_as(stripped.join("\n"), &expected);
    assert_reads_as(text.replace('\n', "\r\n"), &expected);
}

#[test]
fn a_record_of_several_lines_can_straddle_two_reads() {
    let (text, expected) = trace(1, 6000);
    // One round of the calls is shorter than this, so each of its bytes comes near a read's end.
    for padding in (0..450).step_by(5) {
        let padded = format!(" ){}\n", " ".repeat(padding));
        assert_reads_as(text.replacen(" )\n", &padded, 1), &expected);
    }
}

/// Each has a line that is longer than the read buffer, and a list that fills a batch alone.
fn huge_calls(count: usize) -> Trace {
    let call = format!("CL_SUCCESS = clWaitForEvents ( 600000;[{}1] )\n", "1,".repeat(599_999));
    let (calls, stamps) = (call.repeat(count), "43 clWaitForEvents 10 20\n".repeat(count));
    let section = |title, lines| format!("=====ocl {title} Output=====\n7\n{count}\n{lines}");
    let sections = section("API Trace", calls) + &section("Timestamp", stamps);
    Trace::from_text(format!("TraceFileVersion=3.2\n{sections}")).unwrap()
}

#[test]
fn huge_calls_are_all_replayed() {
    let mut lens = Vec::new();
    huge_calls(3).replay(|call| lens.push(call.list(Arg::WaitList).map(<[u64]>::len))).unwrap();
    assert_eq!(lens, [Some(600_000); 3]);
}

#[test]
fn a_panic_in_the_sink_ends_the_merge_too() {
    for trace in [huge_calls(2), Trace::from_text(trace(2, 90_000).0).unwrap()] {
        assert!(catch_unwind(AssertUnwindSafe(|| trace.replay(|_| panic!("in a rule")))).is_err());
    }
}
