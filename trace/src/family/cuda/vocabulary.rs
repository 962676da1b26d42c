//! CUDA's words, for its runtime API and for its driver API.

use crate::api::Api;
use crate::family::Vocabulary;

const RUNTIME_IN_PLACE: &str = "allocate it with `cudaMallocManaged` or `cudaHostAlloc`, and have \
                                the host use it in place, after a wait for the kernels on it";

pub(in crate::family) const RUNTIME: Vocabulary = Vocabulary {
    queue: "stream",
    short_queue: "stream",
    program: "module",
    work_group: "block",
    work_item: "thread",
    group_size: "a block size",
    order_after: "record an event after the earlier command with `cudaEventRecord`, and have this \
                  stream wait for it with `cudaStreamWaitEvent`; or put both on one stream",
    launch_together: Some("capture them once with `cudaStreamBeginCapture`, and replay the graph"),
    wait_for_event: "`cudaEventSynchronize`, on an event with `cudaEventBlockingSync`",
    set_callback: "`cudaLaunchHostFunc`",
    marker: "call `cudaEventRecord` on its stream",
    stop_blocking: "use `cudaMemcpyAsync`",
    omit_event: "record one event again",
    program_binary: "a cubin",
    build_log: "`cuModuleLoadDataEx` returns it with `CU_JIT_ERROR_LOG_BUFFER`",
    free_in_order: "free the memory with `cudaFreeAsync` on its stream",
    device_copy: "`cudaMemcpyAsync` and `cudaMemcpyDeviceToDevice`",
    pinned_memory: "memory from `cudaMallocHost`",
    read_in_place: RUNTIME_IN_PLACE,
    write_in_place: RUNTIME_IN_PLACE,
    update_in_place: RUNTIME_IN_PLACE,
    strided_transfers: Some(["`cudaMemcpy2D`"; 2]),
    ..Vocabulary::PLAIN
};

const DRIVER_IN_PLACE: &str = "allocate it with `cuMemAllocManaged` or `cuMemHostAlloc`, and have \
                               the host use it in place, after a wait for the kernels on it";

const DRIVER: Vocabulary = Vocabulary {
    order_after: "record an event after the earlier command with `cuEventRecord`, and have this \
                  stream wait for it with `cuStreamWaitEvent`; or put both on one stream",
    launch_together: Some("capture them once with `cuStreamBeginCapture`, and replay the graph"),
    wait_for_event: "`cuEventSynchronize`, on an event with `CU_EVENT_BLOCKING_SYNC`",
    set_callback: "`cuLaunchHostFunc`",
    marker: "call `cuEventRecord` on its stream",
    stop_blocking: "use the `Async` form",
    free_in_order: "free the memory with `cuMemFreeAsync` on its stream",
    device_copy: "`cuMemcpyDtoDAsync`",
    pinned_memory: "memory from `cuMemHostAlloc`",
    read_in_place: DRIVER_IN_PLACE,
    write_in_place: DRIVER_IN_PLACE,
    update_in_place: DRIVER_IN_PLACE,
    strided_transfers: Some(["`cuMemcpy2D`"; 2]),
    ..RUNTIME
};

pub(in crate::family) fn vocabulary(api: Api) -> &'static Vocabulary {
    if super::is_runtime(api) { &RUNTIME } else { &DRIVER }
}
