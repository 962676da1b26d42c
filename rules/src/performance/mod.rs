//! Rules about wasted time.

crate::registry::rules! {}
