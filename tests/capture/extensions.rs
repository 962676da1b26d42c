//! Unified shared memory and command buffers, on PoCL and on a stand-in for a newer driver.

use crate::support::*;

const NEWER_DRIVER: &str = "LD_PRELOAD=./newer.so";

fn build_newer_driver(bench: &Bench, flags: &str) {
    bench.compile(&source("newer-driver.c"), "newer.so", &format!("-shared -fPIC {flags}"));
}

/// Records the fixed form of a program in `testdata/extensions`.
fn record(bench: &Bench, name: &str, flags: &str, driver: &str) -> Atp {
    let file = source(&format!("../extensions/{name}.c"));
    bench.compile(&file, "app", &format!("-g -DFIXED {flags} -lOpenCL"));
    let output = bench.shell(&format!("{driver} \"$0\" record ./app"));
    assert!(output.status.success(), "{}", stderr(&output));
    assert!(name.starts_with("usm") || stdout(&output) == "3\n", "{}", stdout(&output));
    bench.trace("app.atp")
}

#[test]
fn unified_memory_has_arguments_results_and_times() {
    let bench = bench!();
    build_newer_driver(&bench, "");
    let trace = record(&bench, "usm-race", "", NEWER_DRIVER);
    let allocation = trace.named("clDeviceMemAllocINTEL")[0];
    assert_eq!(allocation.arguments()[2..], ["NULL", "4194304", "0", "[CL_SUCCESS]"]);
    let memory = allocation.result();
    assert_eq!(trace.named("clSetKernelArgMemPointerINTEL")[0].arguments()[1..], ["0", memory]);

    let event = trace.named("clEnqueueNDRangeKernel")[0].arguments()[8];
    let copy = trace.named("clEnqueueMemcpyINTEL")[0];
    assert_eq!(copy.arguments()[3..], [memory, "4194304", "1", event, "NULL"]);
    assert_eq!(copy.columns[5], "CL_COMMAND_MEMCPY_INTEL");
    assert!(copy.column(8) != 0 && copy.column(8) < copy.column(9), "{copy:?}");
}

#[test]
fn unified_memory_is_hashed_where_its_bytes_are_sure() {
    let bench = bench!();
    build_newer_driver(&bench, "");
    let script = format!("{NEWER_DRIVER} \"$0\" record ./usm-hashes");
    let output = bench.build("usm-hashes").shell(&script);
    assert!(output.status.success(), "{}", stderr(&output));
    assert_eq!(bench.trace("usm-hashes.atp").marked_hashes("usm-hashes.c").len(), 4);
}

#[test]
fn both_versions_of_command_buffers_are_written_alike() {
    let bench = bench!();
    build_newer_driver(&bench, "");
    for (flags, driver) in [("", ""), ("-DWITH_PROPERTIES", NEWER_DRIVER)] {
        let trace = record(&bench, "command-buffer-race", flags, driver);
        let commands = trace.named("clCreateCommandBufferKHR")[0].result();
        let buffers: Vec<_> = trace.named("clCreateBuffer").iter().map(|b| b.result()).collect();
        let (sums, out) = (buffers[0], buffers[1]);
        let arguments = |name| trace.named(name)[0].arguments().join(" ");
        assert_eq!(
            arguments("clCommandCopyBufferKHR"),
            format!("{commands} NULL NULL {sums} {out} 0 0 262144 1 [2] NULL NULL")
        );
        assert_eq!(
            arguments("clCommandBarrierWithWaitListKHR"),
            format!("{commands} NULL NULL 2 [1,2] NULL NULL")
        );
        assert!(arguments("clCommandNDRangeKernelKHR").ends_with("[65536] NULL 1 [1] [2] NULL"));

        let queue = trace.named("clFinish")[0].arguments()[0];
        for run in trace.named("clEnqueueCommandBufferKHR") {
            assert!(run.column(9) != 0 && run.columns[11] == queue, "{run:?}");
        }
    }
}

#[test]
fn a_signature_that_belies_the_version_gives_an_unknown_call() {
    let bench = bench!();
    build_newer_driver(&bench, "-DOLD_CALLS");
    let trace = record(&bench, "command-buffer-race", "", NEWER_DRIVER);
    for name in ["FillBuffer", "CopyBuffer", "BarrierWithWaitList"] {
        assert_eq!(trace.named(&format!("clCommand{name}KHR"))[0].column(0), 999, "{name}");
    }
}
