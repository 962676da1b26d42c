//! Waits that can hang.

mod unflushed;

crate::registry::rules! {
    poll_without_flush::PollWithoutFlush,
    unflushed_cross_queue_wait::UnflushedCrossQueueWait,
}
