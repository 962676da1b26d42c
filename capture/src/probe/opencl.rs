//! The few OpenCL functions that the probe calls, from a loader that is opened at run time.

use std::ffi::{c_char, c_void};
use std::path::Path;
use std::ptr::null_mut;

use libloading::Library;
use trace_lint_trace::api::Api;
use trace_lint_trace::api::constants::*;

use super::Error;
use super::device::text;

pub type Handle = *mut c_void;
type Events = *const Handle;

const LOADERS: &[&str] = if cfg!(windows) {
    &["OpenCL.dll"]
} else if cfg!(target_vendor = "apple") {
    &["/System/Library/Frameworks/OpenCL.framework/OpenCL"]
} else {
    &["libOpenCL.so.1", "libOpenCL.so"]
};

macro_rules! functions {
    ($($field:ident = $api:ident($($argument:ty),*) -> $result:ty;)*) => {
        pub struct OpenCl { $(pub $field: unsafe extern "system" fn($($argument),*) -> $result,)* }

        impl OpenCl {
            fn bind(library: &'static Library) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of the OpenCL 1.0 specification.
                unsafe { Ok(Self { $($field: *library.get(Api::$api.name().as_bytes())?,)* }) }
            }
        }
    };
}

functions! {
    platform_ids = GetPlatformIDs(u32, *mut Handle, *mut u32) -> i32;
    device_ids = GetDeviceIDs(Handle, u64, u32, *mut Handle, *mut u32) -> i32;
    platform_info = GetPlatformInfo(Handle, u32, usize, *mut u8, *mut usize) -> i32;
    device_info = GetDeviceInfo(Handle, u32, usize, *mut u8, *mut usize) -> i32;
    create_context = CreateContext(Handle, u32, *const Handle, Handle, Handle, *mut i32) -> Handle;
    create_queue = CreateCommandQueue(Handle, Handle, u64, *mut i32) -> Handle;
    create_buffer = CreateBuffer(Handle, u64, usize, Handle, *mut i32) -> Handle;
    create_program = CreateProgramWithSource(Handle, u32, *const *const c_char, Handle, *mut i32) -> Handle;
    build = BuildProgram(Handle, u32, Handle, Handle, Handle, Handle) -> i32;
    create_kernel = CreateKernel(Handle, *const c_char, *mut i32) -> Handle;
    set_argument = SetKernelArg(Handle, u32, usize, *const Handle) -> i32;
    kernel_info = GetKernelWorkGroupInfo(Handle, Handle, u32, usize, *mut usize, *mut usize) -> i32;
    launch = EnqueueNDRangeKernel(Handle, Handle, u32, Handle, *const usize, *const usize, u32, Events, *mut Handle) -> i32;
    map = EnqueueMapBuffer(Handle, Handle, u32, u64, usize, usize, u32, Events, *mut Handle, *mut i32) -> Handle;
    read = EnqueueReadBuffer(Handle, Handle, u32, usize, usize, Handle, u32, Events, *mut Handle) -> i32;
    write = EnqueueWriteBuffer(Handle, Handle, u32, usize, usize, Handle, u32, Events, *mut Handle) -> i32;
    copy = EnqueueCopyBuffer(Handle, Handle, Handle, usize, usize, usize, u32, Events, *mut Handle) -> i32;
    profiling_info = GetEventProfilingInfo(Handle, u32, usize, *mut u64, *mut usize) -> i32;
    finish = Finish(Handle) -> i32;
    release_event = ReleaseEvent(Handle) -> i32;
}

impl OpenCl {
    /// Opens the given loader, or the system's. It stays loaded, since drivers start threads.
    pub fn load(path: Option<&Path>) -> Result<Self, Error> {
        let open = |path: &Path| {
            // SAFETY: an OpenCL loader is made to be opened by any program.
            let library = unsafe { Library::new(path) }?;
            Self::bind(Box::leak(Box::new(library)))
        };
        let mut loaded = open(path.unwrap_or(Path::new(LOADERS[0])));
        for other in LOADERS[1..].iter().filter(|_| path.is_none()) {
            loaded = loaded.or_else(|first| open(Path::new(other)).map_err(|_| first));
        }
        loaded.map_err(|error| Error::NoLoader(error.to_string()))
    }

    pub fn devices(&self) -> Result<Vec<Handle>, Error> {
        // SAFETY: `list` passes a buffer of the stated size.
        let platforms = list(|size, ids, count| unsafe { (self.platform_ids)(size, ids, count) });
        let of = |&platform: &Handle| {
            // SAFETY: as above, for a platform that the loader has listed.
            list(|size, ids, count| unsafe {
                (self.device_ids)(platform, CL_DEVICE_TYPE_ALL, size, ids, count)
            })
        };
        let devices: Vec<Handle> = platforms.iter().flat_map(of).collect();
        let name = |&platform| ask(self.platform_info, platform, CL_PLATFORM_NAME).and_then(text);
        match (platforms.is_empty(), devices.is_empty()) {
            (true, _) => Err(Error::NoPlatform),
            (_, true) => Err(Error::NoDevice(
                platforms.iter().filter_map(name).collect::<Vec<_>>().join(", "),
            )),
            _ => Ok(devices),
        }
    }

    /// Asks the device, or its platform if the query is a platform's.
    pub fn answer(&self, device: Handle, name: u64) -> Option<Vec<u8>> {
        if name >= CL_DEVICE_TYPE {
            return ask(self.device_info, device, name);
        }
        let platform = ask(self.device_info, device, CL_DEVICE_PLATFORM)?;
        ask(self.platform_info, usize::from_ne_bytes(platform.try_into().ok()?) as Handle, name)
    }
}

fn list(fill: impl Fn(u32, *mut Handle, *mut u32) -> i32) -> Vec<Handle> {
    let mut count = 0;
    if fill(0, null_mut(), &mut count) != CL_SUCCESS || count == 0 {
        return Vec::new();
    }
    let mut handles = vec![null_mut(); count as usize];
    let filled = fill(count, handles.as_mut_ptr(), null_mut()) == CL_SUCCESS;
    if filled { handles } else { Vec::new() }
}

type Query = unsafe extern "system" fn(Handle, u32, usize, *mut u8, *mut usize) -> i32;

fn ask(query: Query, object: Handle, name: u64) -> Option<Vec<u8>> {
    let mut size = 0;
    // SAFETY: the driver has listed the object, and the buffer has the stated size.
    unsafe {
        (query(object, name as u32, 0, null_mut(), &mut size) == CL_SUCCESS).then_some(())?;
        let mut answer = vec![0; size];
        let status = query(object, name as u32, size, answer.as_mut_ptr(), null_mut());
        (status == CL_SUCCESS).then_some(answer)
    }
}
