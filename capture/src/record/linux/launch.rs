//! Starts the program with the injected library and waits for it.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, ptr};

use super::clock::{Clock, Reading};
use super::signals::Relay;
use crate::record::{BuildLogs, Error, Options};
use crate::wire;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
const LIBRARY_NAME: &str = "libtrace-lint-recorder.so";

#[derive(Clone, Copy)]
pub struct Ended {
    /// 0 if the recorder did not live to learn it.
    pub pid: u32,
    pub status: ExitStatus,
    pub clock: Clock,
}

pub fn run(
    options: &Options,
    directory: &Path,
    relay: &Relay,
    start: Reading,
) -> Result<Ended, Error> {
    let setup = |error| Error::Setup(env::temp_dir(), error);
    let (library, _open) = unpack(directory).map_err(setup)?;

    let logs = options.build_logs != BuildLogs::Ignore;
    let letters = [
        (wire::WITH_HASHES, options.hashes),
        (wire::WITH_LOGS, logs),
        (wire::WITH_COUNTER, start.counted),
        (':', true),
    ];
    let letters: String = letters.iter().filter(|(_, on)| *on).map(|(letter, _)| letter).collect();
    let mut settings = OsString::from(letters);
    settings.push(directory);

    let mut command = Command::new(&options.program);
    command.args(&options.arguments).env(wire::VARIABLE, settings);
    command.env("LD_PRELOAD", prepend(library.as_os_str().as_bytes(), "LD_PRELOAD"));
    // AddressSanitizer refuses to start unless it is loaded first, which it does not need here.
    command.env("ASAN_OPTIONS", prepend(b"verify_asan_link_order=0", "ASAN_OPTIONS"));

    let failed = |error| Error::Start(options.program.clone(), error);
    let mut child = relay.spawn(&mut command).map_err(failed)?;
    let status = relay.wait(&mut child).map_err(failed)?;
    Ok(Ended { pid: child.id(), status, clock: start.until_now() })
}

/// A colon-separated variable with `first` in front, and without the library of an outer recorder.
fn prepend(first: &[u8], variable: &str) -> OsString {
    let rest = env::var_os(variable).unwrap_or_default();
    let rest = rest.as_bytes().split(|&byte| byte == b':');
    let rest = rest.filter(|entry| !entry.is_empty() && !entry.ends_with(LIBRARY_NAME.as_bytes()));
    OsString::from_vec([first].into_iter().chain(rest).collect::<Vec<_>>().join(&b':'))
}

/// A path that `LD_PRELOAD` can name, and the file that must stay open for it.
fn unpack(directory: &Path) -> io::Result<(PathBuf, File)> {
    let path = directory.join(LIBRARY_NAME);
    // `LD_PRELOAD` has no way to quote these.
    if !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte)) {
        let file = fs::write(&path, LIBRARY).and_then(|()| File::open(&path));
        match file.ok().filter(is_executable) {
            Some(file) => return Ok((path, file)),
            None => _ = fs::remove_file(&path),
        }
    }
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"trace-lint".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new and ours.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(LIBRARY)?;
    Ok((format!("/proc/{}/fd/{descriptor}", std::process::id()).into(), file))
}

/// Not on a file system that is mounted `noexec`.
fn is_executable(file: &File) -> bool {
    let access = libc::PROT_READ | libc::PROT_EXEC;
    // SAFETY: a new mapping, which is removed untouched.
    unsafe {
        let address =
            libc::mmap(ptr::null_mut(), 1, access, libc::MAP_PRIVATE, file.as_raw_fd(), 0);
        address != libc::MAP_FAILED && libc::munmap(address, 1) == 0
    }
}

pub fn is_running(pid: u32) -> bool {
    // The state follows the name, which is in parentheses and can hold any.
    let status = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let state = status.rsplit(|&byte| byte == b')').next().and_then(|rest| rest.get(1));
    state.is_some_and(|state| !b"ZX".contains(state))
}
