//! Keeps CUPTI running from the first context on, for as long as the program does not want it.

use std::ffi::c_void;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use super::{driver, refusals};
use crate::cupti::{Activity, Cupti};
use crate::os::clock;
use crate::os::containers::PerProcess;
use crate::process::{self, Running, Thread};
use crate::wire::control;
use crate::wire::cuda::{self, cupti, kind};

/// How often finished work is logged. A crash loses the times since then.
const PERIOD: Duration = Duration::from_millis(25);

/// It stays locked while CUPTI is called, which never calls the program.
static STATE: PerProcess<Mutex<State>> = PerProcess::new();
static HAS_CONTEXT: PerProcess<AtomicBool> = PerProcess::new();

#[derive(Default)]
enum State {
    #[default]
    NotStarted,
    Running(Cupti),
    /// It keeps the session, which may yet have to make way for the program's own copy of CUPTI.
    Stopped(Cupti),
    /// The program has it, it cannot be had, or the process is exiting.
    Unavailable,
}

fn log_state(status: u64, cupti: Option<&Cupti>) {
    let Some(Thread { writer, .. }) = Thread::current() else { return };
    let mut record = writer.record(kind::CUPTI, 0, &[status]);
    let path = cupti.and_then(Cupti::module).map(|module| module.path()).unwrap_or_default();
    record.blob(0, path.as_os_str().as_bytes());
    writer.append(record);
}

/// Comes before a context is created or first used.
pub fn start(thread: &Thread) {
    // Another thread does not wait for this one, which may need a lock of the dynamic linker's.
    if HAS_CONTEXT.get_or_init(AtomicBool::default).swap(true, Relaxed) {
        return;
    }
    thread.writer.log.settings.increment(cuda::PROCESSES);
    let mut state = STATE.lock();
    let started = match *state {
        _ if has_recording_ended(Duration::ZERO) => return,
        State::NotStarted => {
            Cupti::start(None, driver::version(), refusals::callback as _, log_activity)
        }
        _ => Err(cupti::IN_USE),
    };
    log_state(*started.as_ref().err().unwrap_or(&cupti::RUNNING), started.as_ref().ok());
    *state = started.map_or(State::Unavailable, State::Running);
    if let State::Running(_) = *state {
        // SAFETY: the handler has the right signature. It is registered after those that shut down
        // CUPTI and the driver, and so runs before them.
        unsafe { libc::atexit(flush_at_exit) };
        spawn_flusher();
    }
}

/// Comes before the program's own call of this function of CUPTI's.
pub fn give_way(function: usize) {
    let state = std::mem::replace(&mut *STATE.lock(), State::Unavailable);
    if let State::Running(cupti) = &state {
        cupti.stop();
        log_state(cupti::IN_USE, None);
    }
    if let State::Running(cupti) | State::Stopped(cupti) = state
        && !cupti.module().is_some_and(|ours| ours.range.contains(&(function as u64)))
    {
        cupti.detach();
    }
}

fn setting(field: usize) -> u64 {
    process::initialize().map_or(0, |settings| settings.get(field))
}

fn has_recording_ended(ago: Duration) -> bool {
    let end = setting(control::WINDOW_END);
    setting(control::CLOSED) != 0
        || end != 0 && clock::nanoseconds() >= end.saturating_add(ago.as_nanos() as u64)
}

fn log_activity(moment: [u64; 2], finished: &[Activity]) {
    let _back = process::switch_to(Running::Recorder);
    if finished.is_empty() || clock::nanoseconds() < setting(control::WINDOW_START) {
        return;
    }
    let Some(Thread { writer, .. }) = Thread::current() else { return };
    let mut record = writer.record(kind::ACTIVITY, 0, &moment);
    record.words.extend(finished.iter().flat_map(|it| [it.correlation.into(), it.start, it.end]));
    writer.append(record);
}

/// The thread has all signals blocked, so that the program's own threads get them.
fn spawn_flusher() {
    extern "C" fn run(_: *mut c_void) -> *mut c_void {
        let _back = process::switch_to(Running::Recorder);
        loop {
            std::thread::sleep(PERIOD);
            if !flush(STATE.lock()) {
                return std::ptr::null_mut();
            }
        }
    }

    // SAFETY: zero is valid for these types, and each call writes only to its own.
    unsafe {
        let (mut all, mut earlier, mut thread) = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut earlier);
        if libc::pthread_create(&mut thread, std::ptr::null(), run, std::ptr::null_mut()) == 0 {
            libc::pthread_detach(thread);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &earlier, std::ptr::null_mut());
    }
}

/// Returns whether there may be more to come.
fn flush(mut state: MutexGuard<State>) -> bool {
    let State::Running(cupti) = &*state else { return false };
    // The last commands of a window get a little time to finish.
    if !has_recording_ended(PERIOD) {
        cupti.flush(false);
        return true;
    }
    cupti.stop();
    if let State::Running(cupti) = std::mem::take(&mut *state) {
        *state = State::Stopped(cupti);
    }
    false
}

extern "C" fn flush_at_exit() {
    let _back = process::switch_to(Running::Recorder);
    if let State::Running(cupti) = std::mem::replace(&mut *STATE.lock(), State::Unavailable) {
        cupti.flush(true);
    }
}
