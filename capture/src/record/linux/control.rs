//! The file through which trace-lint and the injected library of each process talk.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::Path;

use trace_lint_preload::wire::{BLOCK, control};

use super::Plan;
use crate::record::BuildLogs;

pub struct Control(File);

impl Control {
    pub fn create(plan: &Plan) -> io::Result<Self> {
        let Plan { options, directory, start, .. } = plan;
        let flags = [
            (control::WITH_HASHES, options.hashes),
            (control::WITH_BUILD_LOGS, options.build_logs != BuildLogs::Ignore),
            // The checks learn from the commands' events when a buffer is idle.
            (control::WITH_EXACT_TIMES, options.exact_times || options.sanitize),
            (control::WITH_SANITIZER, options.sanitize),
            (control::WITH_ARGUMENTS, options.keep_arguments),
            (control::WITH_COUNTER, start.counted),
        ];
        let mut words = [0u64; BLOCK as usize / 8];
        words[control::FLAGS] =
            flags.iter().filter(|(_, is_on)| *is_on).map(|(flag, _)| flag).sum();
        [words[control::WINDOW_START], words[control::WINDOW_END]] =
            plan.window().map(Option::unwrap_or_default);
        std::fs::write(directory.join(control::NAME), words.map(u64::to_ne_bytes).as_flattened())?;
        Self::open(directory)
    }

    pub fn open(directory: &Path) -> io::Result<Self> {
        File::options().read(true).write(true).open(directory.join(control::NAME)).map(Self)
    }

    pub fn get(&self, field: usize) -> u64 {
        super::log::word_at(&self.0, field as u64 * 8)
    }

    /// Tells the processes that are still running to log no more.
    pub fn close(&self) {
        let _ = self.0.write_all_at(&1u64.to_ne_bytes(), control::CLOSED as u64 * 8);
    }

    /// Whether any process has the library loaded.
    pub fn is_in_use(&self) -> bool {
        !self.try_lock(libc::LOCK_EX | libc::LOCK_NB)
            && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock
    }

    pub fn wait_until_unused(&self) {
        self.try_lock(libc::LOCK_EX);
    }

    /// Gives the lock back at once, since a process that starts meanwhile must get its own.
    fn try_lock(&self, how: i32) -> bool {
        // SAFETY: the descriptor is open.
        let lock = |how| unsafe { libc::flock(self.0.as_raw_fd(), how) == 0 };
        lock(how) && lock(libc::LOCK_UN)
    }
}
