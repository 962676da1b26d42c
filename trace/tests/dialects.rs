//! The corners of the `.atp` format.

use trace_lint_trace::api::constants::*;
use trace_lint_trace::api::{Api, Arg, Status};
use trace_lint_trace::device::DeviceKind;
use trace_lint_trace::{Call, Error, Outcome, StackId, Trace, Value};

fn read<T>(text: &str, mut view: impl FnMut(&Call) -> T) -> (Vec<T>, Outcome) {
    let mut seen = Vec::new();
    let outcome = Trace::from_text(text).unwrap().replay(|call| seen.push(view(call))).unwrap();
    (seen, outcome)
}

/// One thread's calls, with the given timestamp lines.
fn atp(family: &str, calls: &str, stamps: &str) -> String {
    let block = |lines: &str| format!("7\n{}\n{lines}\n", lines.lines().count());
    format!(
        "TraceFileVersion=3.2\n====={family} API Trace Output=====\n\
         {}====={family} Timestamp Output=====\n{}",
        block(calls),
        block(stamps)
    )
}

/// Reads one call, which must raise no problem.
fn one<T>(line: &str, view: impl FnMut(&Call) -> T) -> T {
    let name = line.split(" (").next().unwrap().rsplit(' ').next().unwrap();
    let family = if name.starts_with("hsa") { "hsa" } else { "ocl" };
    let (mut seen, outcome) = read(&atp(family, line, &format!("0 {name} 10 20")), view);
    assert_eq!((outcome.problems, outcome.records), (vec![], 1), "{line}");
    seen.remove(0)
}

fn text(line: &str, arg: Arg) -> String {
    one(line, |call| call.text(arg).unwrap().into_owned())
}

#[test]
fn lines_that_begin_alike_keep_their_own_endings() {
    let endings = ["[0xa] )", "NULL )", "[0xb] )", "[0xb", "[0xc]x )", "[0xa] )"];
    let calls = endings.map(|end| format!("CL_SUCCESS = clEnqueueTask ( 0x1;0x2;1;[0x3];{end}"));
    let stamps = ["0 clEnqueueTask 10 20"; 6];
    let (seen, outcome) = read(&atp("ocl", &calls.join("\n"), &stamps.join("\n")), |call| {
        [Arg::Kernel, Arg::WaitList, Arg::EventOut].map(|arg| call.number(arg))
    });
    let with = |event| [Some(2), Some(3), Some(event)];
    assert_eq!(seen, [with(0xa), with(0), with(0xb), [None; 3], [None; 3], with(0xa)]);
    assert_eq!(outcome.problems.len(), 2);
}

#[test]
fn a_repeated_line_keeps_its_last_argument_after_another_like_it() {
    let values = ["[0xa]", "[0xb]", "[0xa]", "0xa", "0xb", "[0xb]", "[0xc]", "[0xa]"];
    let calls = values.map(|value| format!("CL_SUCCESS = clSetKernelArg ( 0x1;0;8;{value} )"));
    let text = atp("ocl", &calls.join("\n"), &["0 clSetKernelArg 10 20"; 8].join("\n"));
    let (seen, _) = read(&text, |call| call.number(Arg::Value).unwrap_or(0));
    assert_eq!(seen, [0xa, 0xb, 0xa, 0, 0, 0xb, 0xc, 0xa]);
}

#[test]
fn strings_can_hold_any_separator() {
    assert_eq!(
        text(
            r#"CL_SUCCESS = clBuildProgram ( 0x1;0;NULL;"-DA="x;y" ) /* = */";NULL;NULL )"#,
            Arg::Options
        ),
        r#"-DA="x;y" ) /* = */"#
    );
    assert_eq!(
        text("CL_SUCCESS = clBuildProgram ( 0x1;0;NULL;\"-DA=\n5\n-DB\";NULL;NULL )", Arg::Options),
        "-DA=\n5\n-DB"
    );
    let changed = concat!(
        r#"0x9 = clLinkProgram ( 0x1;0;NULL;"-g" /* original value of NULL modified "#,
        r#"because environment variable "AMD_OCL_LINK_OPTIONS" was set */;1;[0x2];NULL;"#,
        r#"NULL;[CL_SUCCESS] )"#
    );
    assert_eq!(text(changed, Arg::Options), "-g");
    assert_eq!(
        text(
            r#"0x9 = clCreateProgramWithBuiltInKernels ( 0x1;1;[0x2];"a;b";[CL_SUCCESS] )"#,
            Arg::Name
        ),
        "a;b"
    );
    assert_eq!(
        text(
            r#"CL_SUCCESS = clGetProgramInfo ( 0x1;CL_PROGRAM_KERNEL_NAMES;9;["a;b\"];[4] )"#,
            Arg::ParamValue
        ),
        r"a;b\"
    );
    assert_eq!(
        text(
            "CL_SUCCESS = clGetPlatformInfo ( 0x1;CL_PLATFORM_VENDOR;9;[Some Devices, Inc. \
             (R)];NULL )",
            Arg::ParamValue
        ),
        "Some Devices, Inc. (R)"
    );
}

#[test]
fn kernel_arguments_in_every_spelling() {
    let value = |text| {
        one(&format!("CL_SUCCESS = clSetKernelArg ( 0x1;0;8;{text} )"), |call| {
            call.number(Arg::Value)
        })
    };
    assert_eq!(value("[0xA2C4B010]"), Some(0xA2C4_B010));
    assert_eq!(value("[12345678]"), Some(0x1234_5678));
    assert_eq!(value("[0xffffffffa2c4b010]"), Some(0xFFFF_FFFF_A2C4_B010));
    assert_eq!(value("NULL"), Some(0));
    assert_eq!(value("0x7ffc91d3e6a0"), None);
}

#[test]
fn deviations_from_the_c_signatures() {
    let pointers = one(
        "CL_SUCCESS = clSetKernelExecInfo ( 0x1;CL_KERNEL_EXEC_INFO_SVM_PTRS;16[0x10,0x20] )",
        |c| c.list(Arg::ParamValue).unwrap().to_vec(),
    );
    assert_eq!(pointers, [0x10, 0x20]);
    for (line, api) in [
        (
            "CL_SUCCESS = clSetKernelExecInfoAMD ( 0x1;CL_KERNEL_EXEC_INFO_SVM_PTRS;0NULL )",
            Api::SetKernelExecInfoAMD,
        ),
        ("CL_SUCCESS = clUnloadPlatformCompiler ( 0x1; )", Api::UnloadPlatformCompiler),
        ("CL_SUCCESS = clUnloadCompiler (  )", Api::UnloadCompiler),
        (" = clSVMFree ( 0x1;0x2 )", Api::SVMFree),
        (
            "0x3 = clCreateEventFromGLsyncKHR ( 0x1;000001F3A2C4B010;NULL )",
            Api::CreateEventFromGLsyncKHR,
        ),
        (
            "0x3 = clCreateFromD3D10Texture2DKHR ( 0x1;0;0x2;NULL;[CL_SUCCESS] )",
            Api::CreateFromD3D10Texture2DKHR,
        ),
        ("0x3 = clCreateFromGLTexture ( 0x1;0;GL_TEXTURE_2D;0;2;NULL )", Api::CreateFromGLTexture),
        (
            "0x3 = clCreateContext ( [{CL_CONTEXT_PLATFORM,0x7FEE1234AB0,CL_NEW_KEY,1,...}];0;\
             [];1;NULL;NULL )",
            Api::CreateContext,
        ),
        (
            "CL_SUCCESS = clCreateSubDevicesEXT ( 0x1;[{CL_DEVICE_PARTITION_EQUALLY_EXT,4,\
             CL_PROPERTIES_LIST_END_EXT}];2;[0x2,0x3];NULL )",
            Api::CreateSubDevicesEXT,
        ),
        (
            "CL_SUCCESS = Unknown_function_type ( 0x1;1;[0x2];0x7ffc;0;0;NULL;NULL )",
            Api::EnqueueSVMMigrateMem,
        ),
        (
            "CL_SUCCESS = clGetEventProfilingInfo ( 0x1;4999;8;-12;NULL )",
            Api::GetEventProfilingInfo,
        ),
    ] {
        assert_eq!(one(line, |call| (call.api(), call.succeeded())), (api, true));
    }
}

#[test]
fn an_unknown_call_is_kept() {
    assert_eq!(
        one("0x55 = clCreateThingXYZ ( 0x1;what;[0x2] )", |call| (
            call.name().into_owned(),
            call.succeeded()
        )),
        ("clCreateThingXYZ".to_owned(), true)
    );
}

#[test]
fn an_unknown_call_keeps_all_its_handles() {
    let line = format!("CL_SUCCESS = clThingXYZ ( {}0x2 )", "0x1;".repeat(99));
    assert_eq!(one(&line, |call| call.arguments().count()), 100);
}

#[test]
fn an_error_code_wins_over_the_result() {
    let status = |result, code| {
        one(&format!("{result} = clCreateUserEvent ( 0x1;{code} )"), |call| call.status)
    };
    assert_eq!(status("0x2", "[CL_DEVICE_NOT_FOUND]"), Status(CL_DEVICE_NOT_FOUND));
    assert_eq!(status("NULL", "NULL"), Status::UNKNOWN_ERROR);
    assert_eq!(status("NULL", "[-9999]"), Status(-9999));
}

#[test]
fn comments_and_flags() {
    let poll = "CL_SUCCESS = clGetEventInfo ( 0x1;CL_EVENT_COMMAND_EXECUTION_STATUS;4;\
        [CL_RUNNING];NULL /*812 consecutive calls*/ )";
    assert!(one(poll, |call| call.repeats == 812
        && call.value(Arg::ParamValue) == Value::Number(CL_RUNNING)));
    let map = "0x9 = clEnqueueMapBuffer ( 0x1;0x2;CL_TRUE;CL_MAP_READ|CL_MAP_WRITE|64;0;8;0;\
        NULL;NULL;[CL_SUCCESS] /* Device type = APU;Zero copy = True */ )";
    assert_eq!(
        one(map, |call| (call.map_device, call.number(Arg::MapFlags))),
        (DeviceKind::Integrated, Some(67))
    );
}

#[test]
fn only_trustworthy_device_times_are_kept() {
    let launch = |times: &str, rest: &str| {
        let stamp = format!(
            "67 clEnqueueTask 100 200 4592 CL_COMMAND_NDRANGE_KERNEL {times} 0 0x1 0 0x5 {rest}"
        );
        let text = atp("ocl", "CL_SUCCESS = clEnqueueTask ( 0x1;0x2;0;NULL;NULL )", &stamp);
        let view = |call: &Call| {
            let execution = call.execution.unwrap();
            (
                execution.times.map(|t| (t.duration(), t.on_host_clock)),
                execution.device.len(),
                execution.kernel.to_vec(),
            )
        };
        read(&text, view).0.remove(0)
    };
    let tail = "gfx900 0x2 blur {1} {1}";
    assert_eq!(launch("150 160 300 450", tail), (Some((150, true)), 6, b"blur".to_vec()));
    assert_eq!(launch("150 160 900000000000000000 900000000000000007", tail).0, Some((7, false)));
    for never_finished_or_anothers in [
        "150 160 300 0",
        "150 160 0 0",
        "150 160 0 450",
        "150 160 300 150",
        "150 150 150 150",
        "50 60 300 450",
    ] {
        assert_eq!(launch(never_finished_or_anothers, tail).0, None);
    }
    assert_eq!(
        launch("0 0 0 0", "Some_Long_Device_Name_Of_30_Ch0x2 blur {1} {1} 0x77"),
        (None, 30, b"blur".to_vec())
    );
    assert_eq!(launch("150 160 300 450", "gfx900 0x2 {1} {1}").2, b"");
}

#[test]
fn threads_merge_by_time_and_a_release_comes_at_its_start() {
    let text = "TraceFileVersion=3.2\n=====CodeXL ocl API Trace Output=====\n3\n0\n9\n2\n\
        CL_SUCCESS = clFlush ( 0x1 )\nCL_SUCCESS = clReleaseEvent ( 0x2 )
        4\n2\nCL_SUCCESS = clFinish ( 0x1 )\n0x2 = clCreateUserEvent ( 0x3;NULL )
        =====CodeXL ocl Timestamp Output=====\n4\n2\n51 clFinish 1 30\n\
            44 clCreateUserEvent 50 60\n9\n2\n50 clFlush 10 20\n46 clReleaseEvent 40 90\n";
    let (calls, outcome) =
        read(text, |call| (call.place.thread, call.place.index, call.place.line));
    assert_eq!(calls, [(9, 0, 7), (4, 0, 11), (9, 1, 8), (4, 1, 12)]);
    assert_eq!((outcome.threads, outcome.problems), (2, vec![]));
}

#[test]
fn pairing_recovers_from_lost_and_damaged_lines() {
    let calls = ["clFlush", "clFinish", "clRetainEvent", "clReleaseEvent"]
        .map(|name| format!("CL_SUCCESS = {name} ( 0x1 )"));
    let stamps =
        ["0 clFlush 10 11", "0 clFinish 20 21", "0 clRetainEvent 30 31", "0 clReleaseEvent 40 41"];
    let whole = atp("ocl", &calls.join("\n"), &stamps.join("\n"));
    let after = |old: &str, new: &str| {
        let (calls, outcome) =
            read(&whole.replace(old, new), |call| call.is_record().then_some(call.place.time));
        (calls.into_iter().flatten().collect::<Vec<_>>(), outcome.problems[0].line)
    };
    assert_eq!(after(&calls[1], "CL_SUCC#SS = clFin"), (vec![10, 30, 40], 6));
    assert_eq!(after(&format!("{}\n", calls[1]), ""), (vec![10, 30, 40], 4));
    assert_eq!(after(stamps[1], "0 clFinish 2#"), (vec![10, 11, 30, 40], 6));
    assert_eq!(after(&format!("{}\n", stamps[1]), ""), (vec![10, 11, 30, 40], 6));
}

#[test]
fn hsa_in_both_dialects() {
    let resource = |line| one(line, |call| call.number(Arg::Resource));
    assert_eq!(resource("HSA_STATUS_SUCCESS = hsa_signal_create ( 1;0;0;[{42}] )"), Some(42));
    assert_eq!(
        resource("HSA_STATUS_SUCCESS = hsa_queue_destroy ( queue=[{0,1,0x7000,{9},4096,0,3}] )"),
        Some(0x7000)
    );
    assert_eq!(
        resource("HSA_STATUS_SUCCESS = hsa_memory_allocate ( region={1};size=8;ptr=[0x5000] )"),
        Some(0x5000)
    );
    assert_eq!(resource("HSA_STATUS_SUCCESS = hsa_memory_allocate ( {1};8;0x7ffc0 )"), None);
    let agent = "HSA_STATUS_SUCCESS = hsa_agent_get_info ( agent={handle=2,name=A(R)&nbsp;\
        &#64;&nbsp;3GHz};attribute=1;value=[\"a;b\"] )";
    assert_eq!(text(agent, Arg::Agent), "A(R) @ 3GHz");
    assert!(one("4096 = hsa_signal_load_relaxed ( signal={1} )", |call| call.succeeded()));

    let long = "hsa_amd_profiling_convert_tick_to_system_domain";
    let copy = "HSA_STATUS_SUCCESS = hsa_amd_memory_async_copy ( 0x1;{1};0x2;{2};8;0;NULL;{3} )";
    let stamps = format!(
        "1 {long}100 200\n2 hsa_amd_memory_async_copy 300 400 77\n\
         2 hsa_amd_memory_async_copy 500 600 700 950"
    );
    let (seen, _) = read(
        &atp(
            "hsa",
            &format!("HSA_STATUS_SUCCESS = {long} ( {{1}};2;[3] )\n{copy}\n{copy}"),
            &stamps,
        ),
        |call| {
            (
                call.place.time,
                call.execution.and_then(|execution| execution.times).map(|times| times.duration()),
            )
        },
    );
    assert_eq!(seen, [(100, None), (300, None), (500, Some(250))]);
}

#[test]
fn hsa_dispatches_skip_other_packets() {
    let text = "TraceFileVersion=3.2\n=====hsa Kernel Timestamp Output=====\n3\n\
        a<b&comma;&nbsp;4> 7F20 100 250 gfx900 {2} 0 0
        gfx900 {2} 0 0 HSA_PACKET_TYPE_BARRIER_AND 1 {0}
        c 0x7F21 300 310 gfx900 {2} 0 0 HSA_PACKET_TYPE_KERNEL_DISPATCH 12345678901{5122,2,16,\
            8,1,0,640,480,1,0,0,3,0x7f,0,{0}}\n";
    let (seen, outcome) = read(text, |call| {
        (
            call.text(Arg::Name).unwrap().into_owned(),
            call.list(Arg::GlobalSize).map(<[u64]>::to_vec),
        )
    });
    assert_eq!(seen, [("a<b, 4>".to_owned(), None), ("c".to_owned(), Some(vec![640, 480]))]);
    assert_eq!(outcome.problems, []);
}

const MARKERS: &str =
    "7\n4\nclBeginPerfMarker   my&nbsp;step   1   Default\nclBeginPerfMarker inner 2 A group
    clEndPerfMarkerEx   3   new name      new group\nclEndPerfMarker     99\n";

fn markers(call: &Call) -> Option<String> {
    (!call.is_record()).then(|| {
        format!(
            "{}/{}",
            call.text(Arg::Name).unwrap_or_default(),
            call.text(Arg::Group).unwrap_or_default()
        )
    })
}

#[test]
fn call_sites_and_markers() {
    let calls = atp(
        "ocl",
        &["CL_SUCCESS = clFlush ( 0x1 )"; 4].join("\n"),
        &["50 clFlush 10 20"; 4].join("\n"),
    );
    let sites = "7\n4\nclFlush\nclFlush\tNA\t9\t\nclFlush\tmain\t12\tC:\\my&nbsp;app\\a.c\n\
        clFlush\t0x401000+NULL\n";
    let text = format!(
        "{calls}=====ocl Stack Trace Output=====\n{sites}=====Perfmarker Output=====\n\
         {MARKERS}=====Later=====\n1\n2\nx\n"
    );
    let (seen, outcome) = read(&text, |call| (call.place.stack, markers(call)));
    assert_eq!(outcome.problems, []);
    let labels: Vec<_> = seen.iter().filter_map(|(_, marker)| marker.as_deref()).collect();
    assert_eq!(labels, ["my step/Default", "inner/A group", "new name/new group", "/"]);
    let stacks: Vec<_> =
        seen.iter().filter(|(_, marker)| marker.is_none()).map(|(stack, _)| *stack).collect();
    assert_eq!(stacks[..2], [StackId::NONE; 2]);
    let frame = &outcome.frames(stacks[2])[0];
    assert_eq!(
        (frame.function.as_str(), frame.file.as_str(), frame.line),
        ("main", r"C:\my app\a.c", 12)
    );
    assert_eq!(outcome.frames(stacks[3])[0].function, "0x401000+NULL");
}

#[test]
fn markers_can_be_in_a_side_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.apt.atp");
    std::fs::write(&path, atp("ocl", "CL_SUCCESS = clFlush ( 0x1 )", "50 clFlush 10 20")).unwrap();
    let side = format!(
        "=====AMD APP Profiler clPerfMarker Output=====\nProfilerVersion=2.5.1804\n{MARKERS}"
    );
    std::fs::write(folder.path().join("x.clperfmarker"), side).unwrap();
    let mut labels = Vec::new();
    let outcome = Trace::open(&path).unwrap().replay(|call| labels.extend(markers(call))).unwrap();
    assert_eq!((labels.len(), outcome.problems), (4, vec![]));
}

#[test]
fn the_header_never_shows_among_the_lines_around_a_call() {
    let text = format!(
        "EnvVar=TOKEN=secret\n{}",
        atp("ocl", "CL_SUCCESS = clFlush ( 0x1 )", "50 clFlush 10 20")
    );
    let lines = Trace::from_text(text).unwrap().lines_around(6, 50).unwrap();
    assert_eq!(lines, [(6, "CL_SUCCESS = clFlush ( 0x1 )".to_owned())]);
}

#[test]
fn other_files_are_named_for_what_they_seem() {
    for (content, seems) in [
        (&b""[..], "empty"),
        (b"\x7fELF\x02", "executable"),
        (b"<html>", "HTML"),
        (b"{}", "JSON"),
        (b"TraceFileVersion=3.2\rA=b\r", "CR alone"),
        (b"//CodeXL", "frame trace"),
        (b"a,b\n", "text"),
        (b"\xfd7zXZ\0", "xz"),
    ] {
        let message = Trace::from_text(content).err().unwrap().to_string();
        assert!(message.contains(seems), "{message}");
    }
    assert!(matches!(
        Trace::from_text("TraceFileVersion=3.2\nTraceLintFormat=3\n"),
        Err(Error::NewerFormat(3))
    ));
}

#[test]
fn stated_limits_are_refused() {
    let long_line = format!("TraceFileVersion=3.2\n{}", "x".repeat(9 << 20));
    assert!(matches!(Trace::from_text(long_line), Err(Error::Limit(_))));
    let threads: String = (0..100_001).map(|thread| format!("{thread}\n0\n")).collect();
    assert!(matches!(
        Trace::from_text(format!("=====ocl API Trace Output=====\n{threads}")),
        Err(Error::Limit(_))
    ));
    let devices = "Device gfx900 Platform Vendor = AMD\n".repeat(2049);
    let message = Trace::from_text(format!("TraceFileVersion=3.2\n{devices}")).err().unwrap();
    assert_eq!(message.to_string(), "the trace exceeds a limit: over 2,048 devices");
}

#[test]
fn a_call_past_a_limit_is_reported() {
    let problem = |line: &str, name| {
        read(&atp("ocl", line, &format!("0 {name} 10 20")), |_| ()).1.problems.remove(0).message
    };
    let flush = "CL_SUCCESS = clFlush ( 0x1 )";
    let options = "-DA\n".repeat(1001);
    let build = format!("CL_SUCCESS = clBuildProgram ( 0x1;0;NULL;\"{options}\";NULL;NULL )");
    assert!(problem(&format!("{flush}\n{build}"), "clFlush").contains("over 1,000 lines"));
    let poll = "CL_SUCCESS = clGetEventInfo ( 0x1;0;4;[1];NULL /*5000000000 consecutive calls*/ )";
    assert!(problem(poll, "clGetEventInfo").contains("over 4 billion polls"));
}
