//! The recorder proper: from the launch to the finished files.

mod atp;
mod clock;
mod index;
mod launch;
mod sections;
mod signals;
mod spool;
mod symbols;
mod times;
mod values;

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};

use tempfile::{Builder, NamedTempFile, TempDir};

use self::atp::{Atp, End};
use self::index::Index;
use self::launch::Ended;
use self::spool::Spool;
use self::symbols::{Stacks, Symbols};
use super::{BuildLog, BuildLogs, Error, Options, Recording, Silence, Trace};
use crate::probe::{self, Device};
use crate::wire::{self, header};

/// Holds the traces of a run that keeps none. A fatal signal removes it too.
#[derive(Debug)]
pub struct TemporaryDirectory(TempDir);

/// Runs the program to its end. Meanwhile this process passes signals on to it.
pub fn record(options: &Options) -> Result<Recording, Error> {
    let relay = signals::Relay::install();
    if let Some(path) = &options.output {
        // Better now than after a long run.
        Output::check(path).map_err(|error| Error::Output(path.clone(), error))?;
    }
    let spools = private_directory()?;
    let ended = launch::run(options, spools.path(), &relay)?;

    let (first, directory) = match &options.output {
        Some(path) => (path.clone(), None),
        None => {
            let directory = private_directory()?;
            let name = Path::new(&options.program).file_name().unwrap_or("trace".as_ref());
            let path = directory.path().join(format!("{}.atp", name.display()));
            (path, Some(TemporaryDirectory(directory)))
        }
    };
    let mut run = Run { first, ..Run::new(options, ended) };
    let unreadable = |error| Error::Setup(spools.path().to_owned(), error);
    let processes = spool::list(spools.path()).map_err(unreadable)?;
    for (position, (pid, path)) in processes.iter().enumerate() {
        let replaced = processes[position + 1..].iter().any(|(later, _)| later == pid);
        run.convert(&Spool::open(path, ended.clock).map_err(unreadable)?, *pid, replaced)?;
        // The next trace may need the room.
        let _ = fs::remove_file(path);
    }

    let Run { traces, mut warnings, mut silences, .. } = run;
    if traces.is_empty() {
        let loaded = spools.path().join(wire::LOADED).exists();
        let silence = silences.pop().map(|(_, silence)| silence);
        let silence = silence.unwrap_or(if loaded { Silence::NoCalls } else { Silence::NotLoaded });
        return Err(Error::Nothing(silence, ended.status));
    }
    warnings.extend(silences.iter().map(|(pid, why)| format!("process {pid} has no trace: {why}")));
    drop((spools, relay));
    if let Some(TemporaryDirectory(directory)) = &directory {
        signals::remove_on_death(traces.iter().map(|trace| &*trace.path), directory.path());
    }
    Ok(Recording { status: ended.status, traces, warnings, _directory: directory })
}

fn private_directory() -> Result<TempDir, Error> {
    let parent = std::env::temp_dir();
    let mut builder = Builder::new();
    builder.prefix("trace-lint-").permissions(Permissions::from_mode(0o700));
    builder.tempdir_in(&parent).map_err(|error| Error::Setup(parent, error))
}

/// The conversion of one run's spools.
struct Run<'a> {
    options: &'a Options,
    ended: Ended,
    first: PathBuf,
    symbols: Symbols,
    measured: Vec<Device>,
    traces: Vec<Trace>,
    warnings: Vec<String>,
    silences: Vec<(u32, Silence)>,
}

impl<'a> Run<'a> {
    fn new(options: &'a Options, ended: Ended) -> Self {
        let (first, symbols, measured, traces, warnings, silences) = Default::default();
        Self { options, ended, first, symbols, measured, traces, warnings, silences }
    }

    /// `replaced` says that the process went on to run another program that uses OpenCL.
    fn convert(&mut self, spool: &Spool, pid: u32, replaced: bool) -> Result<(), Error> {
        let path = self.path_for(pid);
        let failed = |error| Error::Output(path.clone(), error);
        let outlived = pid != self.ended.pid && !replaced && launch::is_running(pid);
        let stopped = spool.header(header::STOPPED);
        if outlived {
            spool.stop();
        }
        let mut index = Index::new(spool).map_err(failed)?;
        let hidden_loader = spool.header(header::HIDDEN_LOADER) != 0;
        if index.threads.is_empty() {
            let full = Silence::NoRoom(std::env::temp_dir());
            self.silences.push((pid, if hidden_loader { Silence::HiddenLoader } else { full }));
            return Ok(());
        }
        if self.options.measure {
            index.used_gpus().for_each(|(loader, device)| self.measure(loader, device));
        }

        let (status, exit_time) =
            (self.ended.status, spool.clock.time(spool.header(header::EXIT_TIME)));
        let cut = |reason: &str| End::Cut(reason.to_owned());
        let (end, end_time) = match (status.signal(), status.code()) {
            _ if stopped != 0 => {
                (cut(&io::Error::from_raw_os_error(stopped as i32).to_string()), 0)
            }
            _ if hidden_loader => (cut("calls through a statically linked loader are missing"), 0),
            _ if outlived => (cut("the process outlived the command"), 0),
            _ if replaced => (cut("the process went on as another program"), 0),
            (Some(signal), _) if pid == self.ended.pid => {
                (End::Signal(signal), self.ended.clock.end)
            }
            _ if exit_time != 0 => (End::Exit(spool.header(header::EXIT_STATUS) as i32), exit_time),
            (_, Some(code)) if pid == self.ended.pid => (End::Exit(code), self.ended.clock.end),
            // Only its parent learns which signal it was.
            _ => (End::Signal(0), 0),
        };
        let stacks = Stacks::resolve(&index, &mut self.symbols);
        let mut atp = Atp {
            spool,
            index: &index,
            stacks: &stacks,
            options: self.options,
            end,
            end_time: end_time.max(index.last_time),
            until: u64::MAX,
        };
        let calls = write_what_fits(&mut atp, &path).map_err(failed)?;
        if let End::Cut(reason) = &atp.end {
            self.warnings.push(format!("{} is incomplete: {reason}", path.display()));
        }
        let logs = index.logs.iter().filter(|_| self.options.build_logs != BuildLogs::Ignore);
        let log = |(text, &stack): (&String, _)| BuildLog {
            place: stacks.place(stack),
            text: text.clone(),
        };
        self.traces.push(Trace { path, calls, build_logs: logs.map(log).collect() });
        Ok(())
    }

    fn path_for(&self, pid: u32) -> PathBuf {
        if self.traces.is_empty() {
            return self.first.clone();
        }
        let is_atp = self.first.extension().is_some_and(|extension| extension == "atp");
        let stem = if is_atp { self.first.with_extension("") } else { self.first.clone() };
        let named = |repeat: usize| {
            let mut name = stem.clone().into_os_string();
            name.push(if repeat == 1 {
                format!(".{pid}.atp")
            } else {
                format!(".{pid}.{repeat}.atp")
            });
            PathBuf::from(name)
        };
        let free = |path: &PathBuf| self.traces.iter().all(|trace| trace.path != *path);
        (1..).map(named).find(free).expect("there are more names than traces")
    }

    fn measure(&mut self, loader: &Path, device: &mut Device) {
        match self.measured.iter().find(|known| known.is_like(device)) {
            Some(known) => device.measured = known.measured.clone(),
            None => {
                device.measured = probe::measure_like(loader, device);
                self.measured.push(device.clone());
            }
        }
    }
}

/// On a full disk, the start of the run is worth more than nothing.
fn write_what_fits(atp: &mut Atp, path: &Path) -> io::Result<u64> {
    use ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
    let mut wanted = atp.index.calls;
    loop {
        let output = Output::create(path)?;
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
    /// A pipe or a device.
    Stream(File),
}

impl Output {
    fn is_stream(path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|existing| !existing.is_file() && !existing.is_dir())
    }

    fn check(path: &Path) -> io::Result<()> {
        if Self::is_stream(path) { Ok(()) } else { Self::create(path).map(drop) }
    }

    fn create(path: &Path) -> io::Result<Self> {
        if Self::is_stream(path) {
            return File::create(path).map(Self::Stream);
        }
        if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(ErrorKind::IsADirectory.into());
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let directory = fs::canonicalize(path.parent().unwrap_or(&path))?;
        let earlier = fs::metadata(&path).map(|earlier| earlier.permissions());
        let mut builder = Builder::new();
        builder
            .prefix(".trace-lint-")
            .permissions(earlier.unwrap_or(Permissions::from_mode(0o666)));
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
