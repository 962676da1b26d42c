//! Finds the function that a call would have reached without the recorder.
//!
//! A linked call arrives at an exported stub, and goes to the loader in its caller's scope. An
//! address from `dlsym` or `clGetExtensionFunctionAddress` is replaced by a thunk bound to it.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

use crate::driver::Driver;
use crate::modules::{Module, is_ours};
use crate::process::{self, Place};
use crate::table::{Api, ROWS, Row};
use crate::{arch, sys};

pub enum Target {
    Call(&'static Row),
    Unknown(CString),
    /// The program's function for `clEnqueueNativeKernel`, which has no user data to replace.
    NativeKernel,
}

pub struct Binding {
    pub target: Target,
    pub function: usize,
    pub driver: &'static Driver,
}

/// The loader that linked calls from one module reach.
struct Scope {
    callers: Range<u64>,
    unloaded: AtomicBool,
    driver: &'static Driver,
}

/// A list that only grows. It has no lock, which a `fork` could leave held.
struct List<T: 'static, const N: usize> {
    length: AtomicUsize,
    items: [OnceLock<&'static T>; N],
}

impl<T, const N: usize> List<T, N> {
    const fn new() -> Self {
        Self { length: AtomicUsize::new(0), items: [const { OnceLock::new() }; N] }
    }

    fn push(&self, item: T) -> Option<usize> {
        let index = self.length.fetch_add(1, Relaxed);
        self.items.get(index)?.set(Box::leak(Box::new(item))).ok().map(|()| index)
    }

    fn iter(&self) -> impl Iterator<Item = (usize, &'static T)> {
        let items = self.items.iter().take(self.length.load(Relaxed)).enumerate();
        items.filter_map(|(index, item)| Some((index, *item.get()?)))
    }
}

static BINDINGS: List<Binding, { arch::THUNKS }> = List::new();
static SCOPES: List<Scope, 4096> = List::new();
static LIBRARIES: List<(u64, &'static Driver), 64> = List::new();

/// Counts calls of `dlclose`, after which an address may mean other code.
pub static UNLOADS: AtomicU64 = AtomicU64::new(0);

pub fn binding(index: usize) -> &'static Binding {
    BINDINGS.items[index].get().expect("a thunk is handed out only after it is bound")
}

/// The address to hand out instead of `function`.
pub fn bind(target: Target, function: usize, driver: &'static Driver) -> usize {
    if function == 0 || is_ours(function as u64) {
        return function;
    }
    let same = |bound: &Binding| {
        bound.function == function
            && match (&bound.target, &target) {
                (Target::Call(a), Target::Call(b)) => a.api == b.api,
                (Target::Unknown(a), Target::Unknown(b)) => a == b,
                (a, b) => matches!((a, b), (Target::NativeKernel, Target::NativeKernel)),
            }
    };
    let known = BINDINGS.iter().find(|(_, bound)| same(bound)).map(|(index, _)| index);
    let index = known.or_else(|| BINDINGS.push(Binding { target, function, driver }));
    index.map_or(function, arch::thunk)
}

#[inline]
pub fn driver_of_caller(caller: u64) -> &'static Driver {
    let live = |scope: &&Scope| scope.callers.contains(&caller) && !scope.unloaded.load(Relaxed);
    let known = SCOPES.iter().map(|(_, scope)| scope).find(live);
    known.map_or_else(|| resolve_scope(caller), |scope| scope.driver)
}

#[cold]
fn resolve_scope(caller: u64) -> &'static Driver {
    let module = Module::at(caller);
    // After a tail call the return address can lie in a module that knows nothing of OpenCL.
    let has_loader = |module: &Module| find_from(module, c"clGetPlatformIDs") != 0;
    let scope = match module.clone().filter(has_loader) {
        None if find(sys::RTLD_NEXT, c"clGetPlatformIDs") == 0 => {
            Module::all().into_iter().find(has_loader)
        }
        scope => scope,
    };
    let driver = new_driver(|name| linked(scope.as_ref().or(module.as_ref()), name));
    let callers = module.map_or(caller..caller + 1, |module| module.range);
    SCOPES.push(Scope { callers, unloaded: AtomicBool::new(false), driver });
    driver
}

pub fn is_in_shared_loader(address: u64) -> bool {
    Module::at(address).filter(|module| !module.name.is_empty()).is_some_and(|library| {
        library.range.contains(&(find_from(&library, c"clGetPlatformIDs") as u64))
    })
}

/// What the dynamic linker would bind: the global scope first, then the module's dependencies.
fn linked(module: Option<&Module>, name: &CStr) -> usize {
    match find(sys::RTLD_NEXT, name) {
        0 => module.map_or(0, |module| find_from(module, name)),
        address => address,
    }
}

fn find_from(module: &Module, name: &CStr) -> usize {
    module.open().map_or(0, |handle| {
        let address = find(handle, name);
        // SAFETY: returns the reference just taken.
        unsafe { real_dlclose(handle) };
        address
    })
}

fn find(handle: usize, name: &CStr) -> usize {
    // SAFETY: the handle is open or a pseudo-handle.
    let address = unsafe { real_dlsym()(handle, name.as_ptr()) };
    if address == 0 {
        sys::dlerror();
    }
    if is_ours(address as u64) { 0 } else { address }
}

fn new_driver(find: impl Fn(&CStr) -> usize) -> &'static Driver {
    let driver = Driver::new(std::array::from_fn(|index| find(ROWS[index].name)));
    // The recorder calls into the loader until the process ends, so it must stay.
    Module::at(driver.function(Api::GetPlatformIDs) as u64).and_then(|loader| loader.open());
    Box::leak(Box::new(driver))
}

fn driver_of_library(function: usize) -> &'static Driver {
    let module = Module::at(function as u64);
    let start = module.as_ref().map_or(0, |module| module.range.start);
    if let Some((_, (_, driver))) = LIBRARIES.iter().find(|(_, (known, _))| *known == start) {
        return driver;
    }
    // The handle stays open, so that the thunks stay valid.
    let handle = module.and_then(|module| module.open());
    let driver = new_driver(|name| match handle.map(|handle| find(handle, name)) {
        Some(0) | None => find(sys::RTLD_NEXT, name),
        Some(address) => address,
    });
    LIBRARIES.push((start, driver));
    driver
}

type Dlsym = unsafe extern "C" fn(usize, *const c_char) -> usize;

/// Sanitizers call `dlsym` before any constructor has run, so this must not allocate.
fn real_dlsym() -> Dlsym {
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    for version in [c"GLIBC_2.2.5", c"GLIBC_2.17", c"GLIBC_2.34"] {
        if ADDRESS.load(Acquire) == 0 {
            // SAFETY: both are C strings.
            let found = unsafe { sys::dlvsym(sys::RTLD_NEXT, c"dlsym".as_ptr(), version.as_ptr()) };
            ADDRESS.fetch_max(found, Release);
        }
    }
    // SAFETY: glibc defines `dlsym`, with this signature, under one of those versions.
    unsafe { std::mem::transmute::<usize, Dlsym>(ADDRESS.load(Acquire)) }
}

/// Chooses where the exported `dlsym` jumps. glibc's own depends on its return address, so it gets
/// every look-up untouched that is not the program's for an OpenCL function.
pub unsafe extern "C" fn route_dlsym(handle: usize, name: *const c_char) -> usize {
    // SAFETY: `dlsym` takes a C string, and reading stops at its end.
    let opencl = !name.is_null() && unsafe { *name as u8 == b'c' && *name.add(1) as u8 == b'l' };
    // SAFETY: as above.
    let opencl = opencl && Row::named(unsafe { CStr::from_ptr(name) }).is_some();
    // Inside a call it is the loader that asks, for the functions of a driver.
    if opencl && handle != sys::RTLD_NEXT && process::place() == Place::Program {
        look_up as *const () as usize
    } else {
        real_dlsym() as usize
    }
}

unsafe extern "C" fn look_up(handle: usize, name: *const c_char, caller: u64) -> usize {
    // SAFETY: these are the program's arguments to `dlsym`.
    let (mut address, name) = unsafe { (real_dlsym()(handle, name), CStr::from_ptr(name)) };
    if is_ours(address as u64) {
        // The global scope has our stub even if the program has loaded no OpenCL.
        let module = if handle == 0 { Module::at(caller) } else { None };
        address = linked(module.as_ref(), name);
        if address == 0 {
            // SAFETY: as above. This fails too, and leaves the message for `dlerror`.
            return std::hint::black_box(unsafe { real_dlsym()(sys::RTLD_NEXT, name.as_ptr()) });
        }
    }
    match Row::named(name) {
        Some(row) if address != 0 => bind(Target::Call(row), address, driver_of_library(address)),
        _ => address,
    }
}

unsafe fn real_dlclose(handle: usize) -> c_int {
    type Dlclose = unsafe extern "C" fn(usize) -> c_int;
    // SAFETY: glibc defines `dlclose` with this signature, and the caller vouches for the handle.
    unsafe {
        let address = real_dlsym()(sys::RTLD_NEXT, c"dlclose".as_ptr());
        std::mem::transmute::<usize, Dlclose>(address)(handle)
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn dlclose(handle: usize) -> c_int {
    // SAFETY: the program's own call.
    let status = unsafe { real_dlclose(handle) };
    for (_, scope) in SCOPES.iter().filter(|(_, scope)| !scope.unloaded.load(Relaxed)) {
        let gone = Module::at(scope.callers.start).is_none_or(|now| now.range != scope.callers);
        scope.unloaded.store(gone, Relaxed);
    }
    UNLOADS.fetch_add(1, Relaxed);
    status
}
