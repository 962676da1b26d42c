//! Runs work with a driver in a process of its own, where a crash or a hang costs only the result.

#[cfg(target_os = "linux")]
pub use forked::{run, silence};

#[cfg(not(target_os = "linux"))]
pub fn run<T>(work: impl FnOnce() -> T) -> Option<T> {
    Some(work())
}

#[cfg(not(target_os = "linux"))]
pub fn silence() {}

#[cfg(target_os = "linux")]
mod forked {
    use std::fs::File;
    use std::io::{self, BufRead, BufReader, Write};
    use std::os::fd::AsRawFd;
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use serde::Serialize;
    use serde::de::DeserializeOwned;

    const SECONDS: u32 = 30;

    pub fn run<T: Serialize + DeserializeOwned>(work: impl FnOnce() -> T) -> Option<T> {
        let (reader, mut writer) = io::pipe().ok()?;
        // SAFETY: the child uses only the allocator and the dynamic linker, which glibc keeps
        // usable across a fork, and a driver that this process has never loaded.
        let child = unsafe { libc::fork() };
        if child == 0 {
            // SAFETY: plain system calls. Standard output is the report's, and not a driver's.
            unsafe {
                for signal in [libc::SIGALRM, libc::SIGINT, libc::SIGTERM] {
                    libc::signal(signal, libc::SIG_DFL);
                }
                libc::alarm(SECONDS);
                libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO);
            }
            if let Ok(Ok(json)) = catch_unwind(AssertUnwindSafe(|| serde_json::to_string(&work())))
            {
                let _ = writeln!(writer, "{json}");
            }
            // SAFETY: ends the child without running the parent's destructors.
            unsafe { libc::_exit(0) };
        }
        drop(writer);
        let mut json = String::new();
        let read = BufReader::new(reader).read_line(&mut json);
        if child > 0 {
            // SAFETY: reaps our own child.
            unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
        }
        read.ok().and_then(|_| serde_json::from_str(&json).ok())
    }

    /// Within `run`: keeps a driver's messages out of the streams that a recorded program used.
    pub fn silence() {
        if let Ok(null) = File::create("/dev/null") {
            for stream in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
                // SAFETY: both are open descriptors of the child.
                unsafe { libc::dup2(null.as_raw_fd(), stream) };
            }
        }
    }
}
