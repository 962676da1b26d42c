//! Puts a trace in its place without losing what was there.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::write::GzEncoder;
use tempfile::{Builder, NamedTempFile};

use super::atp::{Atp, End};
use crate::record::Options;
use crate::record::runs::Run;

/// Whether it is a pipe or a device.
pub fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|existing| !existing.is_file() && !existing.is_dir())
}

/// Fails now if the trace could not be written after a long run.
pub fn check(path: &Path, options: &Options, private: &Path) -> io::Result<()> {
    if is_stream(path) {
        return Ok(());
    }
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let mut words = options.arguments.iter().chain([&options.program]);
    if identity(path).is_some_and(|own| words.any(|word| identity(word.as_ref()) == Some(own))) {
        return Err(io::Error::other("it is part of the command"));
    }
    Output::create(path, private).map(drop)
}

/// A trace that is written, and has yet to take its place.
pub struct Written {
    output: Output,
    pub calls: u64,
}

impl Written {
    /// Returns the path that it gets. That is `spare` if another trace-lint, which ran at the same
    /// time as `run`, has put its trace at the wanted one.
    pub fn keep(self, wanted: PathBuf, spare: PathBuf, run: Run) -> io::Result<PathBuf> {
        let Output::Replace(file, resolved) = self.output else { return Ok(wanted) };
        let directory = File::open(resolved.parent().unwrap_or(&resolved));
        if let Ok(directory) = &directory {
            // SAFETY: the descriptor is open. Closing it releases the lock.
            unsafe { libc::flock(directory.as_raw_fd(), libc::LOCK_EX) };
        }
        let is_taken = Run::of_trace(&resolved).is_some_and(|other| other.is_beside(run));
        let (shown, real) = if is_taken { (spare.clone(), spare) } else { (wanted, resolved) };
        file.persist(real).map(|_| shown).map_err(|failed| failed.error)
    }
}

/// Compresses it if the name ends in `.gz`.
fn write(atp: &Atp, mut file: &File, path: &Path) -> io::Result<u64> {
    if path.extension().is_none_or(|extension| extension != "gz") {
        return atp.write(&mut file);
    }
    let mut encoder = GzEncoder::new(file, Compression::new(3));
    let calls = atp.write(&mut encoder)?;
    encoder.finish().map(|_| calls)
}

/// On a full disk, the start of the run is worth more than nothing.
pub fn write_what_fits(atp: &mut Atp, path: &Path, private: &Path) -> io::Result<Written> {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let mut wanted = atp.index.calls;
    loop {
        let output = Output::create(path, private)?;
        match write(atp, output.file(), path) {
            Ok(calls) => return Ok(Written { output, calls }),
            Err(error) => {
                let full = matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge);
                wanted /= 2;
                if !full || wanted == 0 || matches!(output, Output::Stream(_)) {
                    return Err(error);
                }
                atp.end = End::Cut(error.to_string());
                atp.until = atp.index.time_after(atp.log, wanted)?;
            }
        }
    }
}

/// An earlier file at the path is replaced only by a whole trace.
enum Output {
    Replace(NamedTempFile, PathBuf),
    Stream(File),
}

impl Output {
    /// The unfinished file is named after the `private` directory, so that the watchdog replaces
    /// it.
    fn create(path: &Path, private: &Path) -> io::Result<Self> {
        if is_stream(path) {
            return File::create(path).map(Self::Stream);
        }
        if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(ErrorKind::IsADirectory.into());
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let directory = fs::canonicalize(path.parent().unwrap_or(&path))?;
        let earlier = fs::metadata(&path).map(|earlier| earlier.permissions());
        let name = format!(".{}", private.file_name().unwrap_or_default().display());
        let _ = fs::remove_file(directory.join(&name));
        let mut builder = Builder::new();
        builder.prefix(&name).rand_bytes(0);
        builder.permissions(earlier.unwrap_or(Permissions::from_mode(0o666)));
        Ok(Self::Replace(builder.tempfile_in(directory)?, path))
    }

    fn file(&self) -> &File {
        match self {
            Self::Replace(file, _) => file.as_file(),
            Self::Stream(file) => file,
        }
    }
}
