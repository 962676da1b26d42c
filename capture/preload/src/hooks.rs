//! The library's constructor, and the functions of glibc that it replaces.
// Only the shared library exports them.
#![cfg_attr(not(injected), allow(dead_code))]

use std::ffi::{c_char, c_int};

use crate::os::{self, allocator, arch, linker};
use crate::{cuda, opencl, process, watch};

#[cfg_attr(injected, used, unsafe(link_section = ".init_array"))]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn load() {
        let errno = os::errno();
        allocator::look_up();
        process::initialize();
        os::set_errno(errno);
    }
    load
};

// SAFETY: the jump leaves the arguments, the stack and the return address as the caller set them.
#[unsafe(naked)]
#[cfg_attr(injected, unsafe(no_mangle))]
unsafe extern "C" fn dlsym() {
    arch::routed_jump!(route_dlsym)
}

/// Chooses where `dlsym` jumps. glibc's own depends on its return address, so it gets every look-up
/// untouched that is not the program's for a function of a recorded API.
unsafe extern "C" fn route_dlsym(handle: usize, name: *const c_char) -> usize {
    // SAFETY: `dlsym` takes a C string.
    let look_up = unsafe {
        match name {
            _ if name.is_null() || handle == linker::NEXT => None,
            _ if opencl::is_function(name) => Some(opencl::look_up as *const ()),
            _ => cuda::is_function(name).then_some(cuda::look_up as *const ()),
        }
    };
    // Inside a call it is a loader that asks, for the functions of a driver.
    let look_up = look_up.filter(|_| process::running() == process::Running::Program);
    look_up.map_or_else(|| linker::real_dlsym() as usize, |function| function as usize)
}

#[cfg_attr(injected, unsafe(no_mangle))]
unsafe extern "C" fn dlclose(handle: usize) -> c_int {
    // SAFETY: the program's own call.
    let status = unsafe { linker::real_dlclose(handle) };
    let _back = process::switch_to(process::Running::Recorder);
    opencl::forget_unloaded_modules();
    linker::note_unload();
    status
}

/// While no transfer is watched, a replaced function only jumps to the one that it replaces.
macro_rules! replace {
    ($name:ident, $number:literal) => {
        // SAFETY: both ways leave the arguments and the return address as the caller set them.
        #[unsafe(naked)]
        #[cfg_attr(injected, unsafe(no_mangle))]
        unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                arch::shortcut!($number),
                arch::stub!($number),
                shortcuts = sym allocator::SHORTCUTS,
                entry = sym free_entry_point,
            )
        }
    };
}

replace!(free, 0);
replace!(realloc, 1);
replace!(munmap, 2);

// SAFETY: only the replaced functions jump here, with the registers of a C call.
#[unsafe(naked)]
unsafe extern "C" fn free_entry_point() {
    arch::entry_point!(watch::enter_free)
}

/// Python's workers, among others, end this way, which runs no exit handler.
#[cfg_attr(injected, unsafe(no_mangle))]
extern "C" fn _exit(status: c_int) -> ! {
    process::note_exit(status);
    loop {
        // SAFETY: ends the process, as glibc's `_exit` does.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}

#[cfg_attr(injected, unsafe(no_mangle))]
#[allow(non_snake_case)]
extern "C" fn _Exit(status: c_int) -> ! {
    _exit(status)
}
