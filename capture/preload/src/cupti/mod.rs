//! Device times from CUPTI, NVIDIA's profiling library, which is the user's own.
//!
//! CUPTI reports each piece of work on a device late, with the correlation id of the call that
//! caused it. A callback inside that call tells the same id.

mod calls;
mod locate;
mod session;

pub use calls::{Refusal, on_call, take_correlation};
pub use session::{Activity, Cupti};

/// See [`crate::start_cupti`].
#[cfg(not(injected))]
pub fn start_for_benchmark(
    path: Option<&std::path::Path>,
    cuda_version: u64,
) -> Option<fn() -> Vec<u64>> {
    use std::sync::{Mutex, OnceLock};

    use crate::os::containers::lock;

    static SESSION: OnceLock<Cupti> = OnceLock::new();
    static DURATIONS: Mutex<Vec<u64>> = Mutex::new(Vec::new());
    let keep =
        |_, all: &[Activity]| lock(&DURATIONS).extend(all.iter().map(|it| it.end - it.start));
    unsafe extern "C" fn callback(_: u64, domain: u32, id: u32, data: u64) {
        // SAFETY: CUPTI's own arguments.
        unsafe { on_call(domain, id, data) };
    }
    SESSION.set(Cupti::start(path, cuda_version, callback as _, keep).ok()?).ok()?;
    Some(|| {
        SESSION.get().inspect(|session| session.flush(true));
        std::mem::take(&mut lock(&DURATIONS))
    })
}
