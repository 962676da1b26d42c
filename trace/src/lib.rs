//! Reads traces of OpenCL and HSA calls and replays them into a model of the traced program.
//!
//! [`Trace`] turns a file into a time-ordered stream of [`Call`]s, and [`model::Model`] turns that
//! stream into objects, commands and waits.

pub mod api;
mod call;
pub mod device;
mod info;
pub mod model;
mod read;
pub mod script;
pub mod summary;

pub use call::{Call, Details, DeviceTimes, Execution, Place, StackId, Value};
pub use info::{
    AddressSpace, ArgumentFacts, Coverage, Format, Frame, FrameKind, ImageAccess, KernelFacts,
    Outcome, Problem, TraceInfo, Window,
};
pub use read::{Error, Trace};
