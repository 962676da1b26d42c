//! The executable and the shared libraries of this process.

use std::ffi::{CStr, CString, OsStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::sys::{self, LoadedObject};

#[derive(Clone, PartialEq)]
pub struct Module {
    /// As the dynamic linker knows it: empty for the executable, and possibly relative.
    pub name: CString,
    pub bias: u64,
    pub range: Range<u64>,
}

impl Module {
    pub fn at(address: u64) -> Option<Self> {
        let mut found = None;
        visit(&mut |object, range| {
            if !range.contains(&address) {
                return ControlFlow::Continue(());
            }
            found = Some(Self::new(object, range));
            ControlFlow::Break(())
        });
        found
    }

    pub fn all() -> Vec<Self> {
        let mut all = Vec::new();
        visit(&mut |object, range| {
            all.push(Self::new(object, range));
            ControlFlow::Continue(())
        });
        all
    }

    fn new(object: &LoadedObject, range: Range<u64>) -> Self {
        // SAFETY: glibc gives every object a name, which lives while it is being visited.
        Self { name: unsafe { CStr::from_ptr(object.name) }.to_owned(), bias: object.bias, range }
    }

    pub fn path(&self) -> PathBuf {
        let name = Path::new(OsStr::from_bytes(self.name.to_bytes()));
        let path =
            if self.name.is_empty() { std::env::current_exe() } else { std::path::absolute(name) };
        path.unwrap_or_else(|_| name.to_owned())
    }

    /// Takes a reference, which keeps the module loaded until the handle is closed.
    pub fn open(&self) -> Option<usize> {
        // SAFETY: the name is a C string, and nothing new is loaded.
        let handle = unsafe { sys::dlopen(self.name.as_ptr(), sys::RTLD_LAZY_NOLOAD) };
        (handle != 0).then_some(handle)
    }
}

pub fn is_ours(address: u64) -> bool {
    static START: AtomicU64 = AtomicU64::new(0);
    static END: AtomicU64 = AtomicU64::new(0);
    if START.load(Relaxed) == 0 || END.load(Relaxed) == 0 {
        let ours = Module::at(is_ours as *const () as u64).map_or(0..0, |module| module.range);
        START.store(ours.start, Relaxed);
        END.store(ours.end, Relaxed);
    }
    (START.load(Relaxed)..END.load(Relaxed)).contains(&address)
}

type Visitor<'a> = &'a mut dyn FnMut(&LoadedObject, Range<u64>) -> ControlFlow<()>;

/// Unlike `dladdr`, this does not wait for a `dlopen` whose constructors are still running.
fn visit(mut visitor: Visitor) {
    unsafe extern "C" fn each(object: &LoadedObject, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: glibc passes the object's program headers, and `visit` its visitor.
        let (headers, visitor) = unsafe {
            let count = object.header_count.into();
            (std::slice::from_raw_parts(object.headers, count), &mut *visitor.cast::<Visitor>())
        };
        let loaded = || headers.iter().filter(|header| header.kind == sys::PT_LOAD);
        let start = loaded().map(|header| header.address).min().unwrap_or(0);
        let end = loaded().map(|header| header.address + header.size).max().unwrap_or(0);
        let range = object.bias.wrapping_add(start)..object.bias.wrapping_add(end);
        visitor(object, range).is_break().into()
    }
    // SAFETY: `each` gets the pointer type that it expects.
    unsafe { sys::dl_iterate_phdr(each, (&raw mut visitor).cast()) };
}
