//! The log file of one process.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::record::Slot;
use crate::os::clock;
use crate::os::mapping::Mapping;
use crate::settings::Settings;
use crate::wire::{self, BLOCK, control, header};

/// The file is opened for each chunk, since programs close and count descriptors.
pub struct Log {
    pub settings: &'static Settings,
    /// Empty if the file could not be created.
    pub header: Slot,
    path: PathBuf,
    size: AtomicU64,
    next_id: AtomicU64,
}

impl Log {
    pub fn create(settings: &'static Settings) -> Self {
        let pid = std::process::id();
        // The names sort by the time of the first call.
        let name = format!("{:020}-{pid}.{}", clock::nanoseconds(), wire::LOG_EXTENSION);
        let path = settings.directory.join(name);
        let create = || -> io::Result<Slot> {
            let mut options = File::options();
            let file = options.read(true).write(true).create_new(true).mode(0o600).open(&path)?;
            Mapping::allocate(&file, 0, BLOCK).map(Slot::in_file)
        };
        let header = match settings.get(control::CLOSED) {
            0 => create().inspect_err(|error| settings.report_lost_process(error)),
            _ => Ok(Slot::default()),
        };
        let header = header.unwrap_or_default();
        header.set(header::PID, pid.into());
        Self { settings, header, path, size: AtomicU64::new(BLOCK), next_id: AtomicU64::new(2) }
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        !self.header.is_empty()
            && self.header.get(header::STOPPED) == 0
            && self.settings.get(control::CLOSED) == 0
    }

    /// A number that is unique in the process, and at least 2.
    pub fn new_id(&self) -> u64 {
        self.next_id.fetch_add(1, Relaxed)
    }

    /// A failure stops all threads at once, so that the trace is the start of the run, with no gap.
    pub fn new_chunk(&self, size: u64) -> Option<Slot> {
        let alignment = if size == Mapping::HUGE_PAGE { size } else { BLOCK };
        let start = |end: u64| end.next_multiple_of(alignment);
        let end = self.size.fetch_update(Relaxed, Relaxed, |end| Some(start(end) + size)).ok()?;
        let file = File::options().read(true).write(true).open(&self.path);
        let chunk = file.and_then(|file| Mapping::allocate(&file, start(end), size));
        let stop = |error: &io::Error| {
            self.header.set(header::STOPPED, error.raw_os_error().unwrap_or(libc::EIO) as u64);
        };
        chunk.inspect_err(stop).ok().map(Slot::in_file)
    }
}
