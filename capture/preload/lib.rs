//! The library that `record` preloads into a program. It records and forwards OpenCL calls.
//!
//! `link` and `arch` bring every call to `call`, which logs it around the driver's own function.
//! The log is a shared file mapping, so it survives any death of the process. Formatting and
//! symbol look-up are left to the recorder.
//!
//! Two rules hold throughout. No lock or borrow is held across a call into the driver, which may
//! call the program back. And memory that the driver has not vouched for is read through `memory`.
#![cfg(recorder)]
// A test binary does not export the functions of glibc that the library replaces.
#![cfg_attr(test, allow(dead_code))]

mod allocations;
mod arch;
mod arguments;
mod call;
mod callbacks;
mod cfi;
mod command_buffers;
mod commands;
mod describe;
mod disguise;
mod driver;
mod hash;
mod layout;
mod link;
mod log;
mod memory;
mod modules;
mod process;
mod source;
mod sys;
mod table;
mod transfers;
mod unwind;
#[path = "../src/wire.rs"]
mod wire;
