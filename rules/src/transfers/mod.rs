//! Bytes that move for nothing or too slowly, and memory in the wrong place.

mod allocation_churn;
mod copy_on_shared_memory;
mod dead_upload;
mod duplicate_upload;
mod fragmented_transfers;
mod host_buffer_on_discrete_gpu;
mod read_from_write_combined;
mod repeated_readback;
mod round_trip_transfer;
mod unaligned_zero_copy_buffer;
mod unpinned_transfer;
mod unused_buffer;

use trace_lint_trace::model::{Model, PossibleWriter};

crate::engine::rules! {
    read_from_write_combined::ReadFromWriteCombined,
    host_buffer_on_discrete_gpu::HostBufferOnDiscreteGpu,
    duplicate_upload::DuplicateUpload,
    round_trip_transfer::RoundTripTransfer,
    repeated_readback::RepeatedReadback,
    dead_upload::DeadUpload,
    unused_buffer::UnusedBuffer,
    allocation_churn::AllocationChurn,
    fragmented_transfers::FragmentedTransfers,
    unpinned_transfer::UnpinnedTransfer,
    copy_on_shared_memory::CopyOnSharedMemory,
    unaligned_zero_copy_buffer::UnalignedZeroCopyBuffer,
}

/// Why transfers of equal bytes give no finding.
fn may_be_written(model: &Model, writer: PossibleWriter) -> String {
    let kernel = model.name(writer.kernel);
    match writer.argument {
        Some(index) => format!(
            "equal bytes are transferred again, but kernel `{kernel}` may write them in between, \
             since its argument {index} lacks `const`; add that if it only reads them"
        ),
        None => format!(
            "equal bytes are transferred again, but kernel `{kernel}` may write them in between, \
             since it may follow pointers to any allocation"
        ),
    }
}
