//! All of trace-lint that touches a live OpenCL driver: the device probe and the recorder.
//!
//! OpenCL is loaded at run time, so nothing here needs it to build or to start.

pub mod probe;
pub mod record;
