//! The recorder's own questions to the driver. None of them waits, or spoils a capture.

use std::ffi::CStr;
use std::path::PathBuf;
use std::sync::OnceLock;

use super::table::cu::{self, DEVICE, MANAGED, PINNED};
use crate::os::memory::address_of;
use crate::os::modules::Module;
use crate::os::{arch, lookup};

/// Of `CUpointer_attribute`.
const MEMORY_TYPE: u32 = 2;
const IS_MANAGED: u32 = 8;
/// Of `CUmemorytype`.
pub const HOST_MEMORY: u32 = 1;
pub const DEVICE_MEMORY: u32 = 2;
pub const ARRAY_MEMORY: u32 = 3;

static DRIVER: OnceLock<Driver> = OnceLock::new();

pub struct Driver {
    /// It stays open, so that the functions that were handed out stay valid.
    library: usize,
    /// Those that every command may need.
    current_context: usize,
    is_capturing: usize,
    pointer_attributes: usize,
}

/// `function` is what one of the program's calls goes to. That may be another interceptor's.
#[inline]
pub fn attach(function: usize) {
    DRIVER.get().is_none().then(|| open(function));
}

#[cold]
fn open(function: usize) {
    let modules = Module::all();
    let is_driver = |module: &&Module| module.is_named("libcuda.so");
    let module = modules.iter().find(is_driver).cloned().or_else(|| Module::at(function as u64));
    let Some(library) = module.and_then(|module| module.open()) else { return };
    let [current_context, is_capturing, pointer_attributes] =
        [c"cuCtxGetCurrent", c"cuStreamIsCapturing", c"cuPointerGetAttributes"]
            .map(|name| lookup::find(library, name));
    let _ = DRIVER.set(Driver { library, current_context, is_capturing, pointer_attributes });
}

fn function(name: &CStr) -> usize {
    DRIVER.get().map_or(0, |driver| lookup::find(driver.library, name))
}

pub fn has(name: &CStr) -> bool {
    function(name) != 0
}

pub fn module() -> Option<Module> {
    Module::at(function(c"cuInit") as u64)
}

pub fn path() -> PathBuf {
    module().map(|module| module.path()).unwrap_or_default()
}

/// A function that is looked up once, and may be called often.
#[derive(Clone, Copy)]
pub struct Query(usize);

impl Query {
    pub fn named(name: &CStr) -> Self {
        Self(function(name))
    }

    /// `None` if the driver lacks the function.
    ///
    /// # Safety
    /// The arguments must be as CUDA documents them.
    #[inline]
    pub unsafe fn status(self, arguments: &[u64]) -> Option<i32> {
        // SAFETY: the caller's promise.
        unsafe { arch::call(self.0, arguments) }
    }

    /// `arguments` puts the address for the answer among the others.
    ///
    /// # Safety
    /// As for [`Self::status`], and `T` must be plain data of at least the answer's size.
    #[inline]
    pub unsafe fn ask<T: Default, const N: usize>(
        self,
        arguments: impl FnOnce(u64) -> [u64; N],
    ) -> Option<T> {
        let mut answer = T::default();
        // SAFETY: the caller's promise.
        let status = unsafe { self.status(&arguments(address_of(&mut answer))) };
        (status == Some(cu::CUDA_SUCCESS)).then_some(answer)
    }
}

/// 0 if the thread has none.
#[inline]
pub fn current_context() -> u64 {
    // SAFETY: the answer is a handle.
    let ask = |driver: &Driver| unsafe { Query(driver.current_context).ask(|out| [out]) };
    DRIVER.get().and_then(ask).unwrap_or(0)
}

pub fn current_device() -> Option<u64> {
    // SAFETY: the answer is an `int`.
    unsafe { Query::named(c"cuCtxGetDevice").ask::<u32, 1>(|out| [out]) }.map(u64::from)
}

/// As in 13010 for CUDA 13.1.
pub fn version() -> u64 {
    // SAFETY: the answer is an `int`.
    unsafe { Query::named(c"cuDriverGetVersion").ask::<u32, 1>(|out| [out]) }.unwrap_or(0).into()
}

pub fn is_primary_context_active(device: u64) -> bool {
    let (query, mut flags) = (Query::named(c"cuDevicePrimaryCtxGetState"), 0u32);
    // SAFETY: both answers are `int`s.
    unsafe { query.ask::<u32, 3>(|out| [device, address_of(&mut flags), out]) != Some(0) }
}

/// Also where the capture has been spoilt.
#[inline]
pub fn is_capturing(stream: u64) -> bool {
    // SAFETY: the program is about to pass this handle, and the answer is an enumeration.
    let ask = |driver: &Driver| unsafe { Query(driver.is_capturing).ask(|out| [stream, out]) };
    DRIVER.get().and_then(ask).is_some_and(|status: u32| status != 0)
}

/// `None` for memory that the driver does not know.
pub fn location(address: u64) -> Option<u64> {
    let (query, mut attributes) =
        (Query(DRIVER.get()?.pointer_attributes), [MEMORY_TYPE, IS_MANAGED]);
    let (mut kind, mut is_managed) = (0u32, 0u32);
    let mut answers = [address_of(&mut kind), address_of(&mut is_managed)];
    // SAFETY: two attributes of at most 32 bits. Any address may be asked about.
    unsafe { query.status(&[2, address_of(&mut attributes), address_of(&mut answers), address]) };
    match kind {
        _ if is_managed != 0 => Some(MANAGED),
        HOST_MEMORY => Some(PINNED),
        DEVICE_MEMORY => Some(DEVICE),
        _ => None,
    }
}
