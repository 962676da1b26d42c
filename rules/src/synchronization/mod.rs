//! Waits that can hang, and waits that cost time for nothing.

mod blocking_transfer_run;
mod blocking_write;
mod busy_wait;
mod default_stream_serialization;
mod device_starvation;
mod hidden_synchronization;
mod poll_without_flush;
mod redundant_wait;
mod unblocking;
mod unflushed;
mod unflushed_cross_queue_wait;
mod wait_between_launches;

crate::engine::rules! {
    poll_without_flush::PollWithoutFlush,
    unflushed_cross_queue_wait::UnflushedCrossQueueWait,
    redundant_wait::RedundantWait,
    wait_between_launches::WaitBetweenLaunches,
    hidden_synchronization::HiddenSynchronization,
    blocking_write::BlockingWrite,
    blocking_transfer_run::BlockingTransferRun,
    busy_wait::BusyWait,
    default_stream_serialization::DefaultStreamSerialization,
    device_starvation::DeviceStarvation,
}
