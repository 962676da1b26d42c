//! The `free`, `realloc` and `munmap` that the program would reach without this library.

use std::ffi::{CStr, c_void};
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::linker;
use super::modules::Module;

/// The replacements are numbered like this.
const NAMES: [&CStr; 3] = [c"free", c"realloc", c"munmap"];
pub const FREE: usize = 0;
pub const REALLOC: usize = 1;
pub const MUNMAP: usize = 2;

static NEXT: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];
/// Where each replacement jumps at once, or 0 while the recorder must see its calls.
pub static SHORTCUTS: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];
static IS_INTERCEPTING: AtomicBool = AtomicBool::new(false);
static IS_LOOKING_UP: AtomicBool = AtomicBool::new(false);
static HAS_SEEN_FREE: AtomicBool = AtomicBool::new(false);

/// Called when the library is loaded, so that no later call needs the dynamic linker.
pub fn look_up() {
    IS_LOOKING_UP.store(true, Relaxed);
    for (next, name) in NEXT.iter().zip(NAMES) {
        next.store(linker::symbol(linker::NEXT, name), Relaxed);
    }
    IS_LOOKING_UP.store(false, Relaxed);
    intercept(IS_INTERCEPTING.load(Relaxed));
}

pub fn intercept(is_on: bool) {
    IS_INTERCEPTING.store(is_on, Relaxed);
    for (shortcut, next) in SHORTCUTS.iter().zip(&NEXT) {
        shortcut.store(if is_on { 0 } else { next.load(Relaxed) }, Relaxed);
    }
}

/// Other libraries' constructors and the dynamic linker get here before [`look_up`] has run.
///
/// # Safety
/// The arguments must be valid for the function.
#[inline]
pub unsafe fn call(function: usize, address: u64, size: u64) -> u64 {
    if NEXT[function].load(Relaxed) == 0 {
        match function {
            // An allocator that is starting up cannot serve the dynamic linker yet.
            // SAFETY: the caller's promise.
            MUNMAP => return unsafe { libc::syscall(libc::SYS_munmap, address, size) } as u64,
            // The look-up itself can free an old error message, which is then lost.
            FREE if IS_LOOKING_UP.load(Relaxed) => return 0,
            _ => look_up(),
        }
    }
    if function == FREE && !HAS_SEEN_FREE.load(Relaxed) {
        HAS_SEEN_FREE.store(true, Relaxed);
    }
    type Function = unsafe extern "C" fn(u64, u64) -> u64;
    // SAFETY: each takes at most two integers; for their values see above.
    unsafe { std::mem::transmute::<usize, Function>(NEXT[function].load(Relaxed))(address, size) }
}

type UsableSize = unsafe extern "C" fn(*const c_void) -> usize;

/// What the recorder can see of the program's allocator.
pub struct Allocator {
    usable_size: Option<UsableSize>,
    /// Its module, unless that is glibc, whose own calls of `munmap` never reach this library.
    pub code: Range<u64>,
    /// The module that frees some memory unseen, if there is one.
    pub hidden_in: Option<Module>,
}

impl Allocator {
    /// Calls must be intercepted meanwhile.
    pub fn inspect() -> Self {
        let module = |handle, name| Module::at(linker::symbol(handle, name) as u64);
        HAS_SEEN_FREE.store(false, Relaxed);
        // SAFETY: frees a new block, through the same symbol as the program would.
        unsafe { libc::free(std::hint::black_box(libc::malloc(1))) };
        // The executable's own `free` comes before this library's.
        let is_seen = HAS_SEEN_FREE.load(Relaxed);
        let owner = module(if is_seen { linker::NEXT } else { linker::DEFAULT }, c"free");

        // A sanitizer would blame a double free on our question about the block's size.
        let is_sanitizer = linker::symbol(linker::DEFAULT, c"__sanitizer_get_ownership") != 0;
        let tells_size =
            is_seen && !is_sanitizer && module(linker::NEXT, c"malloc_usable_size") == owner;
        let usable_size = tells_size.then(|| {
            let address = linker::symbol(linker::NEXT, c"malloc_usable_size");
            // SAFETY: the allocator defines it, with this signature.
            unsafe { std::mem::transmute::<usize, UsableSize>(address) }
        });

        // The C++ runtime's `operator delete` calls `free`. Another one is left alone: a plug-in
        // can have a private one, so a replacement would not know where to pass a block on.
        let own_delete = module(linker::DEFAULT, c"_ZdlPv")
            .filter(|it| !it.is_named("libstdc++") && !it.is_named("libc++"));
        let foreign = owner.clone().filter(|it| !it.is_named("libc.") && !it.is_named("libc-"));
        Self {
            usable_size,
            code: foreign.map_or(0..0, |module| module.range),
            hidden_in: if tells_size { own_delete } else { owner },
        }
    }

    /// The bytes of a block, or only its first where the allocator does not tell.
    ///
    /// # Safety
    /// The program must be about to free it.
    #[inline]
    pub unsafe fn block(&self, address: u64) -> Range<u64> {
        // SAFETY: the caller's promise.
        let size = self.usable_size.map_or(1, |size| unsafe { size(address as _) });
        address..address.saturating_add(size as u64)
    }
}
