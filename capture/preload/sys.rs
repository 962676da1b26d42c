//! The parts of glibc that std does not wrap.

use std::collections::HashMap;
use std::ffi::{c_char, c_int, c_long, c_void};
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

pub const RTLD_NEXT: usize = usize::MAX;
pub const RTLD_LAZY_NOLOAD: c_int = 0x1 | 0x4;
pub const PROT_READ_WRITE: c_int = 0x1 | 0x2;
pub const MAP_SHARED: c_int = 0x1;
pub const MADV_DONTNEED: c_int = 4;
pub const MADV_HUGEPAGE: c_int = 14;
pub const MADV_POPULATE_READ: c_int = 22;
pub const MADV_POPULATE_WRITE: c_int = 23;
pub const RLIMIT_FSIZE: c_int = 1;
pub const PT_LOAD: u32 = 1;
pub const EINTR: c_int = 4;
pub const EFAULT: c_int = 14;
pub const EFBIG: c_int = 27;
pub const ENOSPC: c_int = 28;

#[repr(C)]
pub struct ProgramHeader {
    pub kind: u32,
    _flags: u32,
    _offset: u64,
    pub address: u64,
    _physical: u64,
    _file_size: u64,
    pub size: u64,
    _alignment: u64,
}

/// The start of `struct dl_phdr_info`.
#[repr(C)]
pub struct LoadedObject {
    pub bias: u64,
    pub name: *const c_char,
    pub headers: *const ProgramHeader,
    pub header_count: u16,
}

unsafe extern "C" {
    pub safe fn __errno_location() -> *mut c_int;
    pub safe fn dlerror() -> *const c_char;
    pub safe fn getpid() -> c_int;
    pub safe fn getpagesize() -> c_int;
    pub safe fn clock_gettime(clock: c_int, time: &mut [u64; 2]) -> c_int;
    pub safe fn getrlimit(resource: c_int, limits: &mut [u64; 2]) -> c_int;
    pub safe fn fstatvfs(file: c_int, facts: &mut [u64; 14]) -> c_int;
    pub safe fn posix_fallocate(file: c_int, offset: u64, length: u64) -> c_int;
    pub safe fn atexit(handler: extern "C" fn()) -> c_int;
    pub safe fn on_exit(handler: extern "C" fn(c_int, usize), argument: usize) -> c_int;
    pub safe fn pthread_atfork(prepare: usize, parent: usize, child: extern "C" fn()) -> c_int;
    pub safe fn pthread_key_create(key: &mut u32, destructor: extern "C" fn(usize)) -> c_int;
    pub safe fn pthread_setspecific(key: u32, value: usize) -> c_int;
    pub fn syscall(number: c_long, ...) -> c_long;
    pub fn dlopen(path: *const c_char, flags: c_int) -> usize;
    pub fn dlvsym(handle: usize, name: *const c_char, version: *const c_char) -> usize;
    pub fn dl_iterate_phdr(
        visit: unsafe extern "C" fn(&LoadedObject, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    pub fn mmap(at: usize, size: usize, access: c_int, how: c_int, file: c_int, from: u64)
    -> isize;
    pub fn madvise(address: usize, length: usize, advice: c_int) -> c_int;
    pub fn process_vm_readv(
        process: c_int,
        local: &[usize; 2],
        local_count: usize,
        remote: &[usize; 2],
        remote_count: usize,
        flags: usize,
    ) -> isize;
    pub fn _Unwind_Find_FDE(address: u64, bases: &mut [u64; 3]) -> *const u8;
}

/// Nanoseconds of `CLOCK_MONOTONIC`.
#[inline]
pub fn now() -> u64 {
    let mut time = [0; 2];
    clock_gettime(1, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

pub static USES_COUNTER: AtomicBool = AtomicBool::new(false);

/// The time for the spool.
#[inline]
pub fn ticks() -> u64 {
    if USES_COUNTER.load(Relaxed) { crate::wire::counter() } else { now() }
}

pub fn errno() -> c_int {
    // SAFETY: the location is this thread's own.
    unsafe { *__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: the location is this thread's own.
    unsafe { *__errno_location() = value }
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Mixes two words into one by a full multiplication.
#[inline]
pub fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    product as u64 ^ (product >> 64) as u64
}

pub const GOLDEN: u64 = 0x9E37_79B9_7F4A_7C15;

/// A map from handles or addresses. SipHash would cost more than the rest of a look-up.
pub type Map<V> = HashMap<u64, V, BuildHasherDefault<WordHasher>>;

#[derive(Default)]
pub struct WordHasher(u64);

impl Hasher for WordHasher {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.write_u64(byte.into()));
    }

    fn write_u64(&mut self, word: u64) {
        self.0 = fold(self.0 ^ word, GOLDEN);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
