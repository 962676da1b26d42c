//! Puts a trace in its place without losing what was there.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile};

use super::atp::{Atp, End};
use crate::record::Options;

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

/// On a full disk, the start of the run is worth more than nothing.
pub fn write_what_fits(atp: &mut Atp, path: &Path, private: &Path) -> io::Result<u64> {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let mut wanted = atp.index.calls;
    loop {
        let output = Output::create(path, private)?;
        match atp.write(output.file()) {
            Ok(calls) => return output.keep().map(|()| calls),
            Err(error) => {
                let full = matches!(error.kind(), StorageFull | QuotaExceeded | FileTooLarge);
                wanted /= 2;
                if !full || wanted == 0 || matches!(output, Output::Stream(_)) {
                    return Err(error);
                }
                atp.end = End::Cut(error.to_string());
                atp.until = atp.index.time_after(atp.spool, wanted)?;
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
    /// The unfinished file is named after the `private` directory, so that the keeper replaces it.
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

    fn keep(self) -> io::Result<()> {
        match self {
            Self::Replace(file, path) => {
                file.persist(path).map(drop).map_err(|failed| failed.error)
            }
            Self::Stream(_) => Ok(()),
        }
    }
}
