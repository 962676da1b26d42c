//! Failed calls, races and misuse of memory.

crate::registry::rules! {}
