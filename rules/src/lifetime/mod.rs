//! Objects that live too long or not long enough.

crate::registry::rules! {}
