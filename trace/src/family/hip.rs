//! HIP, AMD's counterpart of CUDA's runtime. Its calls mean the same, so [`super::cuda`] lowers
//! them, and only the words differ.

use super::Vocabulary;

const IN_PLACE: &str = "allocate it with `hipMallocManaged` or `hipHostMalloc`, and have the host \
                        use it in place, after a wait for the kernels on it";

pub(super) const VOCABULARY: Vocabulary = Vocabulary {
    order_after: "record an event after the earlier command with `hipEventRecord`, and have this \
                  stream wait for it with `hipStreamWaitEvent`; or put both on one stream",
    launch_together: Some("capture them once with `hipStreamBeginCapture`, and replay the graph"),
    wait_for_event: "`hipEventSynchronize`, on an event with `hipEventBlockingSync`",
    set_callback: "`hipLaunchHostFunc`",
    marker: "call `hipEventRecord` on its stream",
    stop_blocking: "use `hipMemcpyAsync`",
    program_binary: "a code object",
    build_log: "`hiprtcGetProgramLog` returns it",
    free_in_order: "free the memory with `hipFreeAsync` on its stream",
    device_copy: "`hipMemcpyAsync` and `hipMemcpyDeviceToDevice`",
    pinned_memory: "memory from `hipHostMalloc`",
    read_in_place: IN_PLACE,
    write_in_place: IN_PLACE,
    update_in_place: IN_PLACE,
    strided_transfers: Some(["`hipMemcpy2D`"; 2]),
    ..super::cuda::RUNTIME_VOCABULARY
};
