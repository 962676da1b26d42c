//! The causes that `failed-call` names, from a failed call's arguments and what came before it.

use trace_lint_rules::{Diagnostic, Registry, testing};

/// The last line of `script` is the call that fails.
#[track_caller]
fn assert_cause(script: &str, cause: &str) -> Diagnostic {
    let rule = Registry::default().get("failed-call").unwrap();
    let diagnostic = testing::fires(rule, &format!("{script} !")).diagnostic;
    assert_eq!(diagnostic.message.split_once(": ").map(|(_, named)| named), Some(cause));
    diagnostic
}

#[test]
fn of_a_launch() {
    assert_cause(
        "CL_INVALID_WORK_GROUP_SIZE = EnqueueNDRangeKernel global_size=1000 local_size=64",
        "the local size 64 does not divide the global size 1000",
    );
    assert_cause(
        "%kernel 256 64 0,0,0
        CL_INVALID_WORK_GROUP_SIZE = EnqueueNDRangeKernel local_size=512",
        "a work-group of 512 exceeds the limit of 256",
    );
    assert_cause(
        "%kernel 256 64 32,1,1
        CL_INVALID_WORK_GROUP_SIZE = EnqueueNDRangeKernel local_size=64",
        "the kernel requires the local size 32x1x1",
    );
    assert_cause(
        "CL_INVALID_WORK_DIMENSION = EnqueueNDRangeKernel work_dim=4",
        "it has 4 dimensions",
    );
    assert_cause(
        "CL_INVALID_GLOBAL_WORK_SIZE = EnqueueNDRangeKernel work_dim=2 global_size=64,0",
        "the global size is 64x0",
    );
    assert_cause(
        "EnqueueTask\nCL_OUT_OF_RESOURCES = Finish",
        "a kernel before it may have faulted",
    );
}

#[test]
fn of_a_kernel_argument() {
    for (declaration, call, fault) in [
        (
            "private none none int width",
            "size=8 value=0x280",
            "`int width`, takes 4 bytes and got 8",
        ),
        (
            "private none none float3 v",
            "size=12 value=0x1",
            "`float3 v`, takes 16 bytes and got 12",
        ),
        ("private none none Pair pair", "size=4 value=0x1", "`Pair pair`, does not take 4 bytes"),
        ("private none none int n", "size=4", "`int n`, got NULL"),
        ("private none none sampler_t s", "size=4 value=0x1", "`sampler_t s`, got no sampler"),
        (
            "global none none int* a",
            "size=64 value=0x1",
            "`int* a`, takes a `cl_mem` and got 64 bytes",
        ),
        ("local none none int* l", "value=0x1", "`int* l`, is local memory and got a value"),
        ("local none none int* l", "size=0", "`int* l`, is local memory of no size"),
    ] {
        let script = format!("%arg {declaration}\nCL_INVALID_ARG_SIZE = SetKernelArg {call}");
        assert_cause(&script, &format!("argument 0, {fault}"));
    }
    assert_cause(
        "%arg global none none int* a
        CL_INVALID_MEM_OBJECT = SetKernelArg value=Host",
        "argument 0, `int* a`, got no memory object",
    );
    assert_cause(
        "%arg global none none
        CL_INVALID_ARG_INDEX = SetKernelArg index=1",
        "index 1 is past its 1 argument",
    );
}

#[test]
fn of_a_transfer() {
    let assert_invalid = |call, cause| assert_cause(&format!("CL_INVALID_VALUE = {call}"), cause);
    assert_invalid(
        "EnqueueReadBuffer offset=4000 size=100",
        "bytes 4000..4100 reach past the end of a buffer of 4096 bytes",
    );
    assert_invalid(
        "EnqueueCopyBuffer dst_offset=1",
        "bytes 1..4097 reach past the end of a buffer of 4096 bytes",
    );
    assert_invalid(
        "EnqueueReadBufferRect region=64,65,1 row_pitch=64",
        "the region 64x65x1 ends at byte 4160 of a buffer of 4096 bytes",
    );
    assert_invalid("EnqueueReadBufferRect region=64,64,0", "the region is 64x64x0");
    assert_invalid("EnqueueWriteBuffer size=0", "the size is 0");
    assert_invalid("EnqueueWriteBuffer host_ptr=NULL", "the host pointer is null");
    assert_invalid("EnqueueFillBuffer pattern_size=12 size=48", "the pattern has 12 bytes");
    assert_invalid(
        "EnqueueFillBuffer pattern_size=4 offset=2 size=64",
        "2 is not a multiple of the pattern's 4 bytes",
    );
    assert_invalid(
        "EnqueueUnmapMemObject mapped_ptr=Host",
        "the pointer is no open mapping of this buffer",
    );
    assert_cause(
        "Image = CreateImage
        CL_INVALID_VALUE = EnqueueWriteImage memory=Image region=256,64,1",
        "the region ends at 256x64, outside an image of 64x64",
    );
    assert_cause(
        "CL_MEM_COPY_OVERLAP = EnqueueCopyBuffer",
        "the source and the destination overlap",
    );
}

#[test]
fn of_new_memory() {
    assert_cause("CL_INVALID_BUFFER_SIZE = CreateBuffer size=0", "the size is 0");
    assert_cause(
        "CL_INVALID_BUFFER_SIZE = CreateBuffer size=18446744073709551612",
        "the size is -4",
    );
    assert_cause(
        "%fact max_allocation 1048576
        CL_INVALID_BUFFER_SIZE = CreateBuffer size=2097152",
        "2 MiB is more than the device's limit of 1 MiB",
    );
    assert_cause(
        "CL_INVALID_HOST_PTR = CreateBuffer flags=CL_MEM_COPY_HOST_PTR",
        "the flags ask for a host pointer, and it is null",
    );
    assert_cause(
        "CL_INVALID_HOST_PTR = CreateBuffer host_ptr=Host",
        "it has a host pointer, and no flag that says what to do with it",
    );
    assert_cause(
        "CL_INVALID_VALUE = CreateBuffer flags=CL_MEM_READ_ONLY|CL_MEM_WRITE_ONLY",
        "the flags `CL_MEM_WRITE_ONLY|CL_MEM_READ_ONLY` exclude each other",
    );
    assert_cause(
        "%fact base_alignment 128
        CL_MISALIGNED_SUB_BUFFER_OFFSET = CreateSubBuffer region=4,64",
        "the origin 4 is not a multiple of 128 bytes",
    );
    assert_cause(
        "S = CreateSubBuffer region=0,2048
        CL_INVALID_MEM_OBJECT = CreateSubBuffer memory=S region=0,64",
        "its buffer is a sub-buffer itself",
    );
    assert_cause(
        "CL_MEM_OBJECT_ALLOCATION_FAILURE = EnqueueFillBuffer",
        "the program holds 8 KiB in 2 memory objects",
    );
}

#[test]
fn of_a_program() {
    assert_cause(
        "CL_INVALID_KERNEL_NAME = CreateKernel name=blur",
        "the program has no kernel `blur`",
    );
    assert_cause("CL_INVALID_PROGRAM_EXECUTABLE = CreateKernel", "the program has not been built");
    assert_cause("CL_INVALID_OPERATION = BuildProgram", "the program has kernels");
    assert_cause("CL_INVALID_KERNEL = SetKernelArg kernel=NULL", "the kernel is null");
}

#[test]
fn of_an_event() {
    assert_cause(
        "EnqueueTask event=E
        CL_PROFILING_INFO_NOT_AVAILABLE = GetEventProfilingInfo event=E",
        "the queue was created without `CL_QUEUE_PROFILING_ENABLE`",
    );
    assert_cause(
        "Q = CreateCommandQueue properties=CL_QUEUE_PROFILING_ENABLE
        EnqueueTask event=E
        CL_PROFILING_INFO_NOT_AVAILABLE = GetEventProfilingInfo event=E",
        "nothing has waited for the event's command",
    );
    assert_cause(
        "CL_INVALID_EVENT_WAIT_LIST = EnqueueTask wait_count=1",
        "the wait list has the length 1, and no event",
    );
    assert_cause("CL_INVALID_VALUE = WaitForEvents", "the list of events is empty");
    assert_cause(
        "U = CreateUserEvent
        SetUserEventStatus event=U
        CL_INVALID_OPERATION = SetUserEventStatus event=U",
        "the event has a status already",
    );
}

#[test]
fn of_two_contexts_with_where_each_was_made() {
    let other = "D = CreateContext
        R = CreateCommandQueue context=D
        M = CreateBuffer context=D
        EnqueueTask event=E
        EnqueueMarkerWithWaitList queue=R event=F";
    for (calls, pair) in [
        ("CL_INVALID_CONTEXT = EnqueueTask queue=R", "the command queue and the kernel"),
        ("CL_INVALID_CONTEXT = EnqueueReadBuffer memory=M", "the command queue and the buffer"),
        ("CL_INVALID_CONTEXT = EnqueueTask wait_list=F", "the command queue and the event"),
        ("CL_INVALID_CONTEXT = WaitForEvents wait_list=E,F", "two events"),
        ("CL_INVALID_MEM_OBJECT = SetKernelArg value=M", "the kernel and the buffer"),
    ] {
        let cause = format!("{pair} belong to different contexts");
        let related = assert_cause(&format!("{other}\n{calls}"), &cause).related;
        let contexts = related.iter().filter(|call| call.place.api.name() == "clCreateContext");
        assert_eq!(contexts.count(), 2);
    }
}
