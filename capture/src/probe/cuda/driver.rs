//! Calls CUDA's driver by name. Every argument that the probe passes is an integer or a pointer.

use std::ffi::CStr;
use std::path::Path;

use libloading::Library;

const LIBRARY: &str = if cfg!(windows) { "nvcuda.dll" } else { "libcuda.so.1" };
const MAX_ARGUMENTS: usize = 11;

type W = u64;

/// The caller cleans up on every 64-bit system, so surplus arguments are harmless.
#[derive(Clone, Copy)]
pub struct Function(unsafe extern "C" fn(W, W, W, W, W, W, W, W, W, W, W) -> i32);

impl Function {
    /// `None` if it fails.
    ///
    /// # Safety
    /// The arguments must be as CUDA documents them.
    pub unsafe fn call(self, arguments: &[u64]) -> Option<()> {
        let mut all = [0; MAX_ARGUMENTS];
        all[..arguments.len()].copy_from_slice(arguments);
        let [a, b, c, d, e, f, g, h, i, j, k] = all;
        // SAFETY: the caller's promise.
        (unsafe { self.0(a, b, c, d, e, f, g, h, i, j, k) } == 0).then_some(())
    }
}

/// It stays loaded, since it starts threads.
pub struct Driver(&'static Library);

impl Driver {
    /// Opens the given driver or the system's, and initializes it.
    pub fn load(path: Option<&Path>) -> Option<Self> {
        cfg!(target_pointer_width = "64").then_some(())?;
        // SAFETY: the driver is made to be opened by any program, and `cuInit` takes flags.
        unsafe {
            let library = Library::new(path.unwrap_or(Path::new(LIBRARY))).ok()?;
            let driver = Self(Box::leak(Box::new(library)));
            driver.call(c"cuInit", &[0]).map(|()| driver)
        }
    }

    pub fn function(&self, name: &CStr) -> Option<Function> {
        // SAFETY: only `Function::call` uses the address.
        unsafe { self.0.get(name.to_bytes_with_nul()).ok().map(|symbol| Function(*symbol)) }
    }

    /// # Safety
    /// As for [`Function::call`].
    pub unsafe fn call(&self, name: &CStr, arguments: &[u64]) -> Option<()> {
        // SAFETY: the caller's promise.
        unsafe { self.function(name)?.call(arguments) }
    }

    /// For a function whose first argument, which is left out, is for an answer of up to 64 bits.
    ///
    /// # Safety
    /// As for [`Function::call`].
    pub unsafe fn ask(&self, name: &CStr, arguments: &[u64]) -> Option<u64> {
        let mut answer = 0u64;
        // SAFETY: the caller's promise.
        unsafe { self.call(name, &[&[&raw mut answer as u64], arguments].concat()) }
            .map(|()| answer)
    }
}
