//! Runs a program with the injected library, and turns what that logged into `.atp` files.

#[cfg(recorder)]
mod linux;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;

#[cfg(recorder)]
use linux::Keeper;
#[cfg(recorder)]
pub use linux::record;

#[derive(Clone, Debug)]
pub struct Options {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// The trace of the first process that uses OpenCL; the others go beside it. `None` is a
    /// private directory that lasts as long as the [`Recording`].
    pub output: Option<PathBuf>,
    /// Hash transferred data.
    pub hashes: bool,
    pub build_logs: BuildLogs,
    /// Afterwards, measure the GPUs that the program used.
    pub measure: bool,
}

/// What becomes of the compiler's log of a failed build, which quotes source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuildLogs {
    Ignore,
    /// Only into [`Trace::build_logs`].
    Return,
    /// Into the file too.
    Store,
}

#[derive(Debug)]
pub struct Recording {
    pub status: ExitStatus,
    /// One for each process that used OpenCL, in the order of their first calls. Never empty.
    pub traces: Vec<Trace>,
    /// What the user should know of the recording itself, such as that it was cut.
    pub warnings: Vec<String>,
    _keeper: Keeper,
}

#[derive(Debug)]
pub struct Trace {
    pub path: PathBuf,
    pub calls: u64,
    pub build_logs: Vec<BuildLog>,
}

#[derive(Debug)]
pub struct BuildLog {
    /// The call site, if it is known.
    pub place: Option<String>,
    pub text: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "recording needs Linux with glibc, on x86-64 or AArch64. Record there; this build can \
         analyze the trace"
    )]
    Unsupported,
    #[error("cannot set up the recorder in {}; set TMPDIR to a writable directory", .0.display())]
    Setup(PathBuf, #[source] io::Error),
    #[error("cannot run {}", .0.display())]
    Start(OsString, #[source] io::Error),
    #[error("cannot write {}", .0.display())]
    Output(PathBuf, #[source] io::Error),
    #[error("nothing was recorded: {0} ({1})")]
    Nothing(Silence, ExitStatus),
}

/// Why a run left no trace.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Silence {
    #[error(
        "the program made no OpenCL call. Calls are also missed in a process that does not \
         inherit the environment, and in a library opened with RTLD_DEEPBIND"
    )]
    NoCalls,
    #[error(
        "the program did not load the recorder. That happens if it is linked statically, is \
         setuid, is built for another architecture or C library, or lacks a shared library"
    )]
    NotLoaded,
    #[error(
        "the OpenCL loader is linked into the program statically, so its calls cannot be \
         intercepted. Link the program with the shared libOpenCL"
    )]
    HiddenLoader,
    #[error("there is no room in {}; free some, or set TMPDIR to another directory", .0.display())]
    NoRoom(PathBuf),
}

#[cfg(not(recorder))]
#[derive(Debug)]
enum Keeper {}

/// Fails: this target has no recorder.
#[cfg(not(recorder))]
pub fn record(_: &Options) -> Result<Recording, Error> {
    Err(Error::Unsupported)
}
