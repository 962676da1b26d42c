//! Reads traces of OpenCL and HSA calls and replays them into a model of the traced program.

pub mod api;
pub mod device;
