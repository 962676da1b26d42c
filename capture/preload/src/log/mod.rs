//! Appends records to a file through shared mappings, so that they survive any death of the
//! process. Formatting and symbol look-up are left to trace-lint.

mod file;
mod record;
mod window;
mod writer;

pub use file::Log;
pub use record::{Record, Slot};
pub use window::{Change, Phase, Window};
pub use writer::Writer;
