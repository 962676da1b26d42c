//! A second process that owns the private directory.
//!
//! If trace-lint is killed, it writes the traces. If a process outlives the command, it keeps the
//! injected library in place until that one ends, since each program that it starts will load it.

use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::TempDir;
use trace_lint_preload::wire::control;

use super::control::Control;
use super::launch::{LIBRARY_NAME, Library};

/// A process that is between two programs has the library loaded in neither, for about this long.
const EXEC_TIME: Duration = Duration::from_millis(30);

pub struct Watchdog {
    directory: PathBuf,
    /// The watchdog wakes when this is closed. A byte in it says that the traces are written.
    pipe: PipeWriter,
    pid: i32,
    command_end: Option<Instant>,
}

impl Watchdog {
    /// `rescue` runs in the watchdog if this process dies before [`Self::cancel_rescue`].
    pub fn start(directory: TempDir, library: &Library, rescue: impl FnOnce()) -> io::Result<Self> {
        let (reader, pipe) = io::pipe()?;
        // SAFETY: the child takes no lock that another thread could hold, except the allocator's,
        // which glibc resets.
        match unsafe { libc::fork() } {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                drop(pipe);
                let _ = catch_unwind(AssertUnwindSafe(|| {
                    watch(directory.path(), reader, library, rescue)
                }));
                drop(directory);
                // SAFETY: ends the child without running the parent's destructors.
                unsafe { libc::_exit(0) }
            }
            pid => Ok(Self { directory: directory.keep(), pipe, pid, command_end: None }),
        }
    }

    pub fn pid(&self) -> i32 {
        self.pid
    }

    pub fn cancel_rescue(&self) {
        let _ = (&self.pipe).write(&[1]);
    }

    pub fn note_command_end(&mut self) {
        self.command_end.get_or_insert_with(Instant::now);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.cancel_rescue();
        thread::sleep(
            self.command_end.map_or(Duration::ZERO, |end| EXEC_TIME.saturating_sub(end.elapsed())),
        );
        if Control::open(&self.directory).is_ok_and(|control| control.is_in_use()) {
            return remove_all_but_library(&self.directory);
        }
        let _ = fs::remove_dir_all(&self.directory);
        // SAFETY: ends and reaps our own child, which has nothing left to do.
        unsafe {
            libc::kill(self.pid, libc::SIGKILL);
            libc::waitpid(self.pid, std::ptr::null_mut(), 0);
        }
    }
}

fn watch(directory: &Path, mut pipe: PipeReader, library: &Library, rescue: impl FnOnce()) {
    // SAFETY: leaves the process group, which is often killed as a whole.
    unsafe { libc::setsid() };
    if pipe.read_to_end(&mut Vec::new()).is_ok_and(|length| length == 0) {
        rescue();
    }
    drop(pipe);
    if !Control::open(directory).is_ok_and(|control| control.is_in_use()) {
        return;
    }
    remove_all_but_library(directory);
    detach(library.descriptor());
    let Ok(control) = Control::open(directory) else { return };
    while control.is_in_use() {
        control.wait_until_unused();
        thread::sleep(EXEC_TIME);
    }
}

fn remove_all_but_library(directory: &Path) {
    let files = fs::read_dir(directory).into_iter().flatten().flatten();
    let others =
        files.filter(|file| file.file_name() != LIBRARY_NAME && file.file_name() != control::NAME);
    others.for_each(|file| _ = fs::remove_file(file.path()));
}

/// Gives up all that could keep someone waiting for this process, such as the end of a pipe.
fn detach(kept_descriptor: Option<i32>) {
    let _ = env::set_current_dir("/");
    let open = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = open.filter_map(|file| file.file_name().to_str()?.parse().ok()).collect();
    // SAFETY: whatever owns these descriptors is never used or dropped in this process again. The
    // signals are those that it was passing on for trace-lint.
    unsafe {
        open.into_iter()
            .filter(|&open| Some(open) != kept_descriptor)
            .for_each(|open| _ = libc::close(open));
        for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGTERM] {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
}
