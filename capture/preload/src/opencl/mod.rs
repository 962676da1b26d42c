//! The front end for OpenCL. `entry` has the path of a call, and each other module one concern.

mod arguments;
mod callbacks;
mod command_buffers;
mod describe;
mod device;
mod driver;
mod entry;
mod guards;
mod layouts;
mod loaders;
mod parameters;
mod profiling;
mod queues;
mod sanitizing;
mod setup;
mod source;
mod table;
mod transfers;
mod watches;

pub use loaders::{forget_unloaded_modules, is_function, look_up};
