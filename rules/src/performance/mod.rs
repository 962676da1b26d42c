//! Rules about wasted time. Each says what its steps would cost after the fix, and the timeline
//! works out how much wall time that saves.

mod allocation_churn;
mod blocking_transfer_run;
mod blocking_write;
mod busy_wait;
mod churn;
mod copy_on_shared_memory;
mod dead_upload;
mod device_starvation;
mod duplicate_upload;
mod fragmented_transfers;
mod host_buffer_on_discrete_gpu;
mod launch_bound_kernels;
mod partial_wavefront;
mod read_from_write_combined;
mod redundant_wait;
mod repeated_build;
mod repeated_readback;
mod round_trip_transfer;
mod setup_churn;
mod unaligned_zero_copy_buffer;
mod unblocking;
mod underfilled_device;
mod unoptimized_build;
mod unpinned_transfer;
mod unused_buffer;
mod wait_between_launches;
mod waste;

crate::registry::rules! {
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
    redundant_wait::RedundantWait,
    wait_between_launches::WaitBetweenLaunches,
    blocking_write::BlockingWrite,
    blocking_transfer_run::BlockingTransferRun,
    busy_wait::BusyWait,
    device_starvation::DeviceStarvation,
    unoptimized_build::UnoptimizedBuild,
    partial_wavefront::PartialWavefront,
    underfilled_device::UnderfilledDevice,
    launch_bound_kernels::LaunchBoundKernels,
    repeated_build::RepeatedBuild,
    setup_churn::SetupChurn,
}
