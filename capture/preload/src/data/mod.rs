//! Hashes of the bytes that a program transfers, for any API.

mod allocations;
mod hash;
mod layout;
mod repeats;
mod transfers;

pub use allocations::Location;
pub use hash::hash;
pub use layout::{EVERYTHING, Layout, Readable};
pub use transfers::{HostBytes, WriteId, hash_argument, hash_destination, transfers};
