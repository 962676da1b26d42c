//! Waits that can hang.

crate::registry::rules! {}
