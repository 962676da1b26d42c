//! The Intercept Layer's log. The lines are shaped as the layer's source writes them.

use trace_lint_trace::api::constants::*;
use trace_lint_trace::api::{Api, Arg, Status};
use trace_lint_trace::{Call, Outcome, Trace, Value};

fn read<T>(text: &str, mut view: impl FnMut(&Call) -> T) -> (Vec<T>, Outcome) {
    let mut seen = Vec::new();
    let outcome = Trace::from_text(text).unwrap().replay(|call| seen.push(view(call))).unwrap();
    (seen, outcome)
}

/// Views the last of these successful calls. Each is its enter line without the arrows, then
/// optionally ` => ` and what its exit line has after the name.
fn last<T>(version: &str, calls: &[&str], view: impl FnMut(&Call) -> T) -> T {
    let lines = calls.iter().map(|call| {
        let (enter, exit) = call.split_once(" => ").unwrap_or((call, ""));
        let name = enter.split([':', '(']).next().unwrap();
        let space = if exit.starts_with(char::is_alphabetic) { " " } else { "" };
        format!(">>>> {enter}; EnqueueCounter: 0\n<<<< {name}{space}{exit} -> CL_SUCCESS\n")
    });
    let (mut seen, outcome) = read(&log(version, &lines.collect::<String>()), view);
    assert_eq!(outcome.problems, []);
    seen.pop().unwrap()
}

/// The arguments that the last call shows, as `name=value` with numbers in hex.
fn shown(calls: &[&str]) -> String {
    last("v3.0.6", calls, |call| {
        let mut words =
            if call.api() == Api::Unknown { vec!["unknown".to_owned()] } else { vec![] };
        words.extend(call.arguments().filter_map(|(arg, value)| {
            let value = match value {
                Value::Unknown => return None,
                Value::Null => "null".to_owned(),
                Value::Number(number) => format!("{number:x}"),
                Value::List(numbers) => format!("{numbers:x?}"),
                Value::Text(text) => text.into_owned(),
            };
            Some(format!("{}={value}", arg.name()))
        }));
        words.join(" ")
    })
}

fn log(version: &str, body: &str) -> String {
    format!(
        "CLIntercept (64-bit) is loading...\nCLIntercept git description: {version}\n{body}\n\
         CLIntercept is shutting down...\n"
    )
}

#[test]
fn a_log_pairs_calls_by_thread_among_other_output() {
    let body = "progress: >>>> Time: 5 TID = 8 clReleaseEvent: [ ref count = 1 ] event = \
        000001F3A2C4B010; EnqueueCounter: 0
        >>>> Time: 6 TID = 9 clCreateUserEvent: context = 0x1
        ERROR! something else
        <<<< Time: 7 TID = 9 clCreateUserEvent: returned 000001F3A2C4B010 -> CL_SUCCESS
        <<<< Time: 9 TID = 8 clReleaseEvent: [ ref count = 0 ] -> CL_SUCCESS";
    let (calls, outcome) = read(&log("v3.0.6", body), |call| {
        (call.api(), call.duration(), call.handle(Arg::Event).unwrap_or(call.result))
    });
    assert_eq!(
        calls,
        [(Api::ReleaseEvent, 4000, 0x1F3_A2C4_B010), (Api::CreateUserEvent, 1000, 0x1F3_A2C4_B010)]
    );
    assert_eq!((outcome.threads, outcome.cut, outcome.problems), (2, None, vec![]));
}

#[test]
fn an_old_log_hides_wait_lists_and_statuses() {
    let body = ">>>> clEnqueueReadBuffer: queue = 0x1, buffer = 0x2, non-blocking, offset = \
        8, cb = 16, ptr = 0x3, EnqueueCounter: 1\n<<<< clEnqueueReadBuffer";
    let view = |call: &Call| {
        (
            call.list(Arg::WaitList).map(<[u64]>::len),
            call.number(Arg::Size),
            call.number(Arg::Blocking),
            call.succeeded(),
        )
    };
    assert_eq!(read(&log("v2.2.1", body), view).0, [(None, Some(16), Some(0), true)]);
    assert_eq!(read(&log("v3.0.3", body), view).0[0].0, Some(0));
}

#[test]
fn a_log_that_a_child_overwrote_has_lost_its_beginning() {
    let text = format!(
        "{}\0\0\0>>>> clFinish: queue = 0x1\n<<<< clFinish -> CL_SUCCESS\n",
        log("v3.0.6", "")
    );
    let (calls, outcome) = read(&text, |call| call.api());
    assert_eq!(calls, [Api::Gap, Api::Finish]);
    assert!(outcome.cut.is_some() && outcome.damaged_from.is_some());
}

#[test]
fn a_layer_of_unknown_version_is_judged_by_its_lines() {
    const FILL: &str = "clEnqueueFillBuffer: queue = 0x1, buffer = 0x2, offset = 0, size = 8";
    let knows_wait_list = |version, other_call| {
        last(version, &[other_call, FILL], |call| call.list(Arg::WaitList) == Some(&[]))
    };
    let unknown = "HEAD-HASH-NOTFOUND";
    for old_or_new in [
        "clFinish: queue = 0x1",
        "clEnqueueMarkerWithWaitList: queue = 0x1, event_wait_list = ( size = 1 )[ 0x5 ]",
        "clGetEventProfilingInfo: param_name = CL_PROFILING_COMMAND_END (00001283)",
    ] {
        assert!(!knows_wait_list(unknown, old_or_new), "{old_or_new}");
        assert!(!knows_wait_list("1013936", old_or_new), "{old_or_new}");
    }
    for new in [
        "clEnqueueTask( k ): queue = 0x1, kernel = 0x3, event_wait_list = ( size = 1 )[ 0x5 ]",
        "clGetEventProfilingInfo: event = 0x5, param_name = CL_PROFILING_COMMAND_END (00001283)",
    ] {
        assert!(knows_wait_list(unknown, new), "{new}");
    }
    assert!(knows_wait_list("HEAD-HASH-NOTFOUND\n    Demangling(supported)", FILL));
}

#[test]
fn a_kernel_is_found_by_its_name() {
    const INFO: &str = "clSetKernelExecInfo( a ): param_name = CL_KERNEL_EXEC_INFO_SVM_PTRS (11B6)";
    const A: &str = "clCreateKernel: program = 0x1, kernel_name = a => : returned 0xa1";
    const OTHER_A: &str = "clCreateKernel: program = 0x1, kernel_name = a => : returned 0xa2";
    const B: &str = "clCreateKernel: program = 0x1, kernel_name = b => : returned 0xb1";
    const ALL: &str = "clCreateKernelsInProgram: program = 0x1 => : kernels = [ 0xa1, 0xb1 ]";
    const RETAIN: &str = "clRetainKernel: [ ref count = 1 ] kernel = 0xa2";
    const RELEASE: &str = "clReleaseKernel: [ ref count = 1 ] kernel = 0xa2";
    const SET_B: &str = "clSetKernelArg( b ): kernel = 0xb1, index = 0, size = 4, value = 0x1";
    for calls in [&[A, B, INFO][..], &[A, OTHER_A, RELEASE, INFO], &[ALL, SET_B, INFO]] {
        assert_eq!(shown(calls), "kernel=a1 param_name=11b6");
    }
    // Where several may be meant, it is an unknown call on all of them.
    assert_eq!(shown(&[A, B, OTHER_A, RETAIN, RELEASE, INFO]), "unknown =a1 =a2");
    assert_eq!(shown(&[ALL, INFO]), "unknown =a1 =b1");
    assert_eq!(shown(&[A, B, &INFO.replace("( a )", "( a$0000_1F )")]), "unknown =a1 =b1");
}

#[test]
fn a_call_that_hides_what_it_acts_on_is_unknown() {
    for (line, expected) in [
        ("clEnqueueNDRangeKernel( k ): too long", "unknown"),
        ("clEnqueueAcquireD3D11ObjectsKHR => created event = 0x5", "unknown"),
        ("clEnqueueSVMMemcpy: queue = 0x1", "unknown =1"),
        ("clEnqueueSVMMap: queue = 000001F3A2C4B010", "unknown =1f3a2c4b010"),
        ("clEnqueueWriteImage: blocking, ptr = 0x7", "unknown =7"),
        ("clSetUserEventStatus", "unknown"),
        ("clSetCommandQueueProperty", "unknown"),
        ("clWaitForEvents: too long", ""),
        ("clSetMemObjectDestructorCallback", ""),
    ] {
        assert_eq!(shown(&[line]), expected, "{line}");
    }
}

#[test]
fn values_in_every_form() {
    for (line, expected) in [
        (
            "clSetUserEventStatus: event = 0x5, status = **UNKNOWN ENUM** (-17)",
            "event=5 execution_status=ffffffffffffffef",
        ),
        (
            "clSetCommandQueueProperty: queue = 0x1, properties = X (1), enable = CL_FALSE",
            "queue=1 properties=1 enabled=0",
        ),
        (
            "clCreateBufferWithProperties: properties = [ CL_NEW_HANDLE_KHR = 7 ], size = 16",
            "properties=[ffffffffffffffff, 7] size=10",
        ),
        (
            "clCreateImage2D: image_width = 4, image_height = 2, image_row_pitch = 64",
            "width=4 height=2 host_row_pitch=40",
        ),
    ] {
        assert_eq!(shown(&[line]), expected, "{line}");
    }
    let queue = "clCreateCommandQueueWithProperties: properties = [ CL_QUEUE_PROPERTIES = \
                 CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE | CL_QUEUE_PROFILING_ENABLE ]";
    assert_eq!(last("v3.0.6", &[queue], |call| call.property(CL_QUEUE_PROPERTIES)), Some(3));

    let failed = ">>>> clFinish: queue = 0x1\n<<<< clFinish -> CL_PAGE_FAULT_IMG";
    assert_eq!(read(&log("v3.0.6", failed), |call| call.status).0, [Status::UNKNOWN_ERROR]);
}

#[test]
fn unified_shared_memory() {
    for (line, expected) in [
        (
            "clDeviceMemAllocINTEL: context = 0x1, device = Arc(TM) (CL_DEVICE_TYPE_GPU) (0x2), \
             properties = (nil), size = 64, alignment = 16",
            "context=1 device=2 properties=null size=40 alignment=10",
        ),
        (
            "clSharedMemAllocINTEL: context = 0x1, device = ERROR, properties = 0x7ffc, size = 64",
            "context=1 size=40",
        ),
        ("clMemBlockingFreeINTEL: context = 0x1, ptr = 0x90", "context=1 svm_ptr=90"),
        (
            "clSetKernelArgMemPointerINTEL( k ): kernel = 0x3, index = 2, value = 0x90",
            "kernel=3 index=2 svm_ptr=90",
        ),
        (
            "clEnqueueMemsetINTEL: queue = 0x1, dst_ptr = 0x90, value = 17, size = 8",
            "queue=1 svm_ptr=90 fill_value=11 size=8 wait_list=null event=null",
        ),
        (
            "clEnqueueMemcpyINTEL: queue = 0x1, blocking, dst_ptr = 0x90, src_ptr = 0xa0, \
             size = 8, event_wait_list = ( size = 1 )[ 0x5 ] => created event = 0x6",
            "queue=1 blocking=1 dst_ptr=90 src_ptr=a0 size=8 wait_list=[5] event=6",
        ),
        (
            "clEnqueueMemAdviseINTEL: queue = 0x1, ptr = 0x90, size = 8, advice = CL_SUCCESS (0)",
            "queue=1 svm_ptr=90 size=8 advice=0 wait_list=null event=null",
        ),
    ] {
        assert_eq!(shown(&[line]), expected, "{line}");
    }
}

#[test]
fn command_buffers() {
    const CREATE: &str =
        "clCreateCommandBufferKHR: queues = ( size = 1 )[ 0x1 ], properties = [ NULL ]";
    const BARRIER: &str =
        "clCommandBarrierWithWaitListKHR: command_buffer = 0xc, command_queue = (nil)";
    assert_eq!(shown(&[CREATE]), "queues=[1] properties=[]");
    let mutable = "CL_COMMAND_BUFFER_FLAGS_KHR = CL_COMMAND_BUFFER_MUTABLE_KHR";
    assert_eq!(shown(&[&CREATE.replace("NULL", mutable)]), "queues=[1] properties=[1293, 2]");
    for (line, expected) in [
        (BARRIER, "command_buffer=c queue=0 sync_points=null sync_point=null"),
        (
            "clCommandFillBufferKHR: command_buffer = 0xc, command_queue = (nil), buffer=0x2, \
             sync_point_wait_list = ( size = 2 )[ 1, 10 ] => is sync point = 11",
            "command_buffer=c queue=0 memory=2 sync_points=[1, a] sync_point=b",
        ),
        ("clCommandCopyBufferKHR: command_buffer = 0xc, command_queue = (nil)", "unknown =c"),
        (
            "clEnqueueCommandBufferKHR: queues = ( size = 0 )[  ], command_buffer = 0xc",
            "queues=[] command_buffer=c wait_list=null event=null",
        ),
        // Before 3.0.4, the layer shows only the address of the queues.
        (
            "clEnqueueCommandBufferKHR: num_queues = 1, queues = 0x7ffc, command_buffer = 0xc, \
             event_wait_list = ( size = 1 )[ 0x5 ]",
            "unknown =7ffc =c =5",
        ),
    ] {
        assert_eq!(shown(&[CREATE, line]), expected, "{line}");
    }
    // Those versions hide sync points too.
    let old_create = "clCreateCommandBufferKHR: num_queues = 1, properties = [ NULL ]";
    assert_eq!([shown(&[old_create]), shown(&[old_create, BARRIER])], ["unknown", "unknown =c"]);
}

#[test]
fn limits_are_reported() {
    let flush = ">>>> TID = 2 clFlush: queue = 0x1\n<<<< TID = 2 clFlush -> CL_SUCCESS\n";
    let problems = |body: String| {
        let outcome = read(&log("v3.0.6", &(body + flush)), |_| ()).1;
        outcome.problems.into_iter().map(|problem| problem.message).collect::<Vec<_>>()
    };
    let during_release = |count| {
        let enter = ">>>> TID = 1 clReleaseContext: context = 0x1\n";
        format!("{enter}{}<<<< TID = 1 clReleaseContext -> CL_SUCCESS\n", flush.repeat(count))
    };
    assert_eq!(problems(during_release(99_999)), [""; 0]);
    assert!(problems(during_release(100_001))[0].contains("over 100,000 calls"));
    assert!(problems("x".repeat(9 << 20) + "\n")[0].contains("over 8 MiB"));
    let nested = ">>>> TID = 1 clFinish: queue = 0x1\n".repeat(257);
    assert!(problems(nested)[0].contains("256 calls are open"));
}
