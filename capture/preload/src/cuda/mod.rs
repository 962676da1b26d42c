//! The front end for CUDA. It sees the driver's functions, whoever calls them, and logs each call
//! in the form of its row. `functions` lists them, and `entry` has the path of a call.

mod allocations;
mod bindings;
mod callbacks;
mod capture;
mod contexts;
mod copies;
mod device;
mod driver;
mod entry;
mod functions;
mod graphs;
mod guards;
mod incoming;
mod kernels;
mod memory;
mod modules;
mod nvtx;
mod objects;
mod refusals;
mod sanitizing;
mod streams;
mod table;
mod timing;
mod transfers;
mod watches;

pub use bindings::{is_function, look_up};
