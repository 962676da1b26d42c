//! Failed calls, races and misuse of memory.

mod aliased_kernel_arguments;
mod blocking_call_in_callback;
mod buffer_overrun;
mod failed_call;
mod host_memory_changed_in_flight;
mod host_memory_read_in_flight;
mod host_memory_reused_in_flight;
mod kernel_argument_race;
mod map_conflicts_with_flags;
mod overlapping_host_pointers;
mod program_crash;
mod read_only_buffer_written;
mod stale_mapped_pointer;
mod unacquired_shared_object;
mod unawaited_read;
mod uninitialized_read;
mod unmapped_host_access;
mod unordered_access;
mod unset_kernel_argument;
mod use_while_mapped;
mod write_only_buffer_as_input;

crate::engine::rules! {
    aliased_kernel_arguments::AliasedKernelArguments,
    blocking_call_in_callback::BlockingCallInCallback,
    buffer_overrun::BufferOverrun,
    failed_call::FailedCall,
    host_memory_changed_in_flight::HostMemoryChangedInFlight,
    host_memory_read_in_flight::HostMemoryReadInFlight,
    host_memory_reused_in_flight::HostMemoryReusedInFlight,
    kernel_argument_race::KernelArgumentRace,
    map_conflicts_with_flags::MapConflictsWithFlags,
    overlapping_host_pointers::OverlappingHostPointers,
    program_crash::ProgramCrash,
    read_only_buffer_written::ReadOnlyBufferWritten,
    stale_mapped_pointer::StaleMappedPointer,
    unacquired_shared_object::UnacquiredSharedObject,
    unawaited_read::UnawaitedRead,
    uninitialized_read::UninitializedRead,
    unmapped_host_access::UnmappedHostAccess,
    unordered_access::UnorderedAccess,
    unset_kernel_argument::UnsetKernelArgument,
    use_while_mapped::UseWhileMapped,
    write_only_buffer_as_input::WriteOnlyBufferAsInput,
}

#[cfg(test)]
pub(crate) static FAILED_CALL: &crate::Meta = &failed_call::META;
