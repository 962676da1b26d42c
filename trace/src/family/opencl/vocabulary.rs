//! OpenCL's words, for buffers and for its two kinds of pointers.

use crate::api::{Api, Arg};
use crate::family::Vocabulary;

const BUFFERS: Vocabulary = Vocabulary {
    queue: "command queue",
    allocation: "SVM allocation",
    graph: "command buffer",
    order_after: "put the earlier command's event in this one's wait list, and `clFlush` the \
                  earlier command's queue",
    flush: "`clFlush`",
    submission: "`clFlush`",
    wait_for_event: "`clWaitForEvents`",
    set_callback: "`clSetEventCallback`",
    marker: "enqueue `clEnqueueMarkerWithWaitList` with the same wait list and event",
    join_wait_lists: Some("give it all their wait lists, and use its event for theirs"),
    stop_blocking: "pass `CL_FALSE`",
    omit_event: "pass `NULL`",
    set_user_event: "call `clSetUserEventStatus` first: with `CL_COMPLETE` to let the commands \
                     run, or with a negative status to cancel them",
    set_argument: "`clSetKernelArg`",
    new_kernel: "`clCreateKernel` or `clCloneKernel`",
    program_binary: "the first build's `CL_PROGRAM_BINARIES`",
    build_log: "`trace-lint run` shows it, and `CL_PROGRAM_BUILD_LOG` has it",
    no_optimization: "`-cl-opt-disable`",
    unmap: "`clEnqueueUnmapMemObject`",
    free_in_order: "free the memory with `clEnqueueSVMFree` on its queue",
    device_copy: "`clEnqueueCopyBuffer`",
    pinned_memory: "a `CL_MEM_ALLOC_HOST_PTR` buffer that is mapped once",
    read_in_place: "create the buffer with `CL_MEM_ALLOC_HOST_PTR`, map it with `CL_MAP_READ`, use \
                    the results in place once the map is complete, and unmap it before the next \
                    kernel",
    write_in_place: "create the buffer with `CL_MEM_ALLOC_HOST_PTR`, map it with \
                     `CL_MAP_WRITE_INVALIDATE_REGION`, produce the data in place once the map is \
                     complete, and unmap it before the next kernel",
    update_in_place: "create the buffer with `CL_MEM_ALLOC_HOST_PTR`, map it with `CL_MAP_WRITE`, \
                      which keeps the bytes between the rows, produce the data in place once the \
                      map is complete, and unmap it before the next kernel",
    strided_transfers: Some(["`clEnqueueReadBufferRect`", "`clEnqueueWriteBufferRect`"]),
    ..Vocabulary::PLAIN
};

const SVM: Vocabulary = Vocabulary {
    unmap: "`clEnqueueSVMUnmap`",
    device_copy: "`clEnqueueSVMMemcpy` between the two allocations",
    strided_transfers: None,
    ..BUFFERS
};

const USM_IN_PLACE: &str = "allocate it with `clHostMemAllocINTEL` (`malloc_host` in SYCL), and \
                            have the host use it in place, after a wait for the kernels on it";

const USM: Vocabulary = Vocabulary {
    allocation: "USM allocation",
    set_argument: "`clSetKernelArgMemPointerINTEL`",
    free_in_order: "free the memory with `clMemBlockingFreeINTEL`",
    device_copy: "`clEnqueueMemcpyINTEL` between the two allocations",
    pinned_memory: "memory from `clHostMemAllocINTEL` (`malloc_host` in SYCL)",
    read_in_place: USM_IN_PLACE,
    write_in_place: USM_IN_PLACE,
    update_in_place: USM_IN_PLACE,
    ..SVM
};

pub(super) fn is_usm(api: Api) -> bool {
    (Api::HostMemAllocINTEL..=Api::EnqueueMemAdviseINTEL).contains(&api)
}

pub(in crate::family) fn vocabulary(api: Api) -> &'static Vocabulary {
    if is_usm(api) {
        &USM
    } else if api.has(Arg::SvmPtr) || api.has(Arg::SrcPtr) {
        &SVM
    } else {
        &BUFFERS
    }
}
