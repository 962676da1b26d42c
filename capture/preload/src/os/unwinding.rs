//! Notices when the program leaves one of our frames without returning to it.

use std::ffi::{c_int, c_void};

/// glibc's `struct _pthread_cleanup_buffer`.
type CleanupBuffer = [usize; 4];
type Handler<'a> = &'a dyn Fn();

// glibc keeps a list of these buffers for each thread. `longjmp` runs the handlers of those that
// lie in the frames that it skips.
unsafe extern "C" {
    fn _pthread_cleanup_push(
        buffer: *mut CleanupBuffer,
        run: unsafe extern "C" fn(*const c_void),
        with: *const c_void,
    );
    fn _pthread_cleanup_pop(buffer: *mut CleanupBuffer, runs_handler: c_int);
}

/// Runs `body`. If an exception, `pthread_exit` or `longjmp` leaves it, runs `handler` on the way.
#[inline]
pub fn on_unwind<T>(handler: Handler, body: impl FnOnce() -> T) -> T {
    struct Registered {
        buffer: *mut CleanupBuffer,
        has_returned: bool,
    }

    impl Drop for Registered {
        #[inline]
        fn drop(&mut self) {
            // SAFETY: the buffer is the thread's latest, since those of inner frames are gone.
            unsafe { _pthread_cleanup_pop(self.buffer, (!self.has_returned).into()) }
        }
    }

    unsafe extern "C" fn run(handler: *const c_void) {
        // SAFETY: glibc passes the pointer that was registered below.
        unsafe { (*handler.cast::<Handler>())() }
    }

    let mut buffer = CleanupBuffer::default();
    let mut registered = Registered { buffer: &raw mut buffer, has_returned: false };
    // SAFETY: the buffer and the handler outlive the registration.
    unsafe { _pthread_cleanup_push(registered.buffer, run, (&raw const handler).cast()) };
    let result = body();
    registered.has_returned = true;
    drop(registered);
    result
}
