//! The private directory, and a process that clears up if this one is killed.

use std::fs::{self, Permissions};
use std::io::{self, PipeWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

#[derive(Debug)]
pub struct Keeper {
    directory: PathBuf,
    /// The keeper wakes when this is closed.
    lifeline: Option<PipeWriter>,
    process: i32,
}

impl Keeper {
    /// `rescue` runs in the keeper if this process dies before it calls [`Self::finished`].
    pub fn start(rescue: impl FnOnce(&Path)) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("trace-lint-").permissions(Permissions::from_mode(0o700));
        let (mut reader, lifeline) = io::pipe()?;
        let directory = builder.tempdir()?.keep();
        // SAFETY: the child takes no lock that another thread could hold, except the allocator's,
        // which glibc resets.
        let process = unsafe { libc::fork() };
        if process != 0 {
            return Ok(Self { directory, lifeline: Some(lifeline), process });
        }
        drop(lifeline);
        // SAFETY: leaves the process group, which is often killed as a whole.
        unsafe { libc::setsid() };
        if reader.read_to_end(&mut Vec::new()).is_ok_and(|length| length == 0) {
            let _ = catch_unwind(AssertUnwindSafe(|| rescue(&directory)));
        }
        let _ = fs::remove_dir_all(&directory);
        // SAFETY: ends the child without running the parent's destructors.
        unsafe { libc::_exit(0) }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    pub fn finished(&self) {
        let _ = self.lifeline.as_ref().map(|mut lifeline| lifeline.write(&[1]));
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.finished();
        let _ = fs::remove_dir_all(&self.directory);
        self.lifeline = None;
        if self.process > 0 {
            // SAFETY: ends and reaps our own child, which has nothing left to do.
            unsafe {
                libc::kill(self.process, libc::SIGKILL);
                libc::waitpid(self.process, std::ptr::null_mut(), 0);
            }
        }
    }
}
