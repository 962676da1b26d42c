//! Finds the function that a name would have meant without this library's stub of that name.
//!
//! Each function returns 0 if there is none.

use std::ffi::{CStr, c_char};

use super::linker;
use super::modules::{Module, is_ours};

/// What the dynamic linker would bind: the global scope first, then the module's dependencies.
pub fn linked(module: Option<&Module>, name: &CStr) -> usize {
    match find(linker::NEXT, name) {
        0 => module.map_or(0, |module| find_from(module, name)),
        address => address,
    }
}

pub fn find_from(module: &Module, name: &CStr) -> usize {
    unless_ours(module.symbol(name))
}

pub fn find(handle: usize, name: &CStr) -> usize {
    unless_ours(linker::symbol(handle, name))
}

fn unless_ours(address: usize) -> usize {
    if is_ours(address as u64) { 0 } else { address }
}

/// Answers the program's `dlsym`. `caller` is the return address.
///
/// # Safety
/// The handle and the name must be the program's arguments.
pub unsafe fn dlsym(handle: usize, name: *const c_char, caller: u64) -> usize {
    // SAFETY: the caller's promise.
    let (address, name) = unsafe { (linker::real_dlsym()(handle, name), CStr::from_ptr(name)) };
    if !is_ours(address as u64) {
        return address;
    }
    // The global scope has our stub even if the program has loaded no such library.
    let module = if handle == linker::DEFAULT { Module::at(caller) } else { None };
    match linked(module.as_ref(), name) {
        // SAFETY: as above. This fails too, and leaves the message for `dlerror`.
        0 => unsafe { linker::real_dlsym()(linker::NEXT, name.as_ptr()) },
        address => address,
    }
}
