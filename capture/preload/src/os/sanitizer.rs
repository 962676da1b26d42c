//! Hides the recorder's memory accesses from ThreadSanitizer.
//!
//! It sees the recorder's calls of `memcpy` and `free`, but not the locks that order them. Showing
//! it the locks would order the program's threads too, and so hide their races.

use std::cell::Cell;
use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

use super::linker;

/// Takes a file name and a line, for messages.
type Annotation = unsafe extern "C" fn(*const c_char, c_int);

/// The functions that begin and end the hiding, of both reads and writes.
static ANNOTATIONS: OnceLock<[Annotation; 2]> = OnceLock::new();

thread_local! {
    static IS_HIDDEN: Cell<bool> = const { Cell::new(false) };
}

pub fn detect() {
    let names = [c"__tsan_init", c"AnnotateIgnoreWritesBegin", c"AnnotateIgnoreWritesEnd"];
    let [init, begin, end] = names.map(|name| linker::symbol(linker::DEFAULT, name));
    if init != 0 && begin != 0 && end != 0 {
        // SAFETY: ThreadSanitizer defines both with this signature.
        let _ = ANNOTATIONS
            .set(unsafe { std::mem::transmute::<[usize; 2], [Annotation; 2]>([begin, end]) });
    }
}

/// Applies to this thread, until the next call.
#[inline]
pub fn hide_accesses(hide: bool) {
    if let Some([begin, end]) = ANNOTATIONS.get()
        && IS_HIDDEN.replace(hide) != hide
    {
        // SAFETY: the name is a C string, and each end follows a beginning.
        unsafe { (if hide { begin } else { end })(c"trace-lint".as_ptr(), 0) }
    }
}
