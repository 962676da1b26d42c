//! Waits that can hang.

mod poll_without_flush;
mod unflushed;
mod unflushed_cross_queue_wait;

crate::registry::rules! {
    poll_without_flush::PollWithoutFlush,
    unflushed_cross_queue_wait::UnflushedCrossQueueWait,
}
