//! The recorder proper: from the launch to the finished files.

mod atp;
mod clock;
mod index;
mod keeper;
mod launch;
mod output;
mod sections;
mod signals;
mod spool;
mod symbols;
mod times;
mod values;

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::Duration;
use std::{env, fs, io, thread};

use self::atp::{Atp, End};
use self::clock::Reading;
use self::index::Index;
pub(super) use self::keeper::Keeper;
use self::launch::Ended;
use self::spool::Spool;
use self::symbols::{Stacks, Symbols};
use super::{BuildLog, BuildLogs, Error, Options, Recording, Silence, Trace};
use crate::probe::{self, Device};
use crate::wire::{self, header};

/// Runs the program to its end. Meanwhile this process passes signals on to it.
pub fn record(options: &Options) -> Result<Recording, Error> {
    let (relay, start) = (signals::Relay::install(), Reading::first());
    let keeper = Keeper::start(|directory| rescue(options, directory, start));
    let keeper = keeper.map_err(|error| Error::Setup(env::temp_dir(), error))?;
    let directory = keeper.directory();
    if let Some(path) = &options.output {
        output::check(path, options, directory)
            .map_err(|error| Error::Output(path.clone(), error))?;
    }
    let ended = launch::run(options, directory, &relay, start)?;
    let Run { traces, mut warnings, mut silences, .. } =
        Run::convert_all(options, directory, ended)?;
    keeper.finished();

    if traces.is_empty() {
        let loaded = directory.join(wire::LOADED).exists();
        let silence = silences.pop().map(|(_, silence)| silence);
        let silence = silence.unwrap_or(if loaded { Silence::NoCalls } else { Silence::NotLoaded });
        return Err(Error::Nothing(silence, ended.status));
    }
    warnings.extend(silences.iter().map(|(pid, why)| format!("process {pid} has no trace: {why}")));
    Ok(Recording { status: ended.status, traces, warnings, _keeper: keeper })
}

/// Writes the traces after the recorder was killed, probably along with the program.
fn rescue(options: &Options, directory: &Path, start: Reading) {
    if options.output.is_none() {
        return;
    }
    let clock = start.until_now();
    let processes = spool::list(directory).unwrap_or_default();
    let dying = |_: &u32| processes.iter().any(|&(pid, _)| launch::is_running(pid));
    (0..100).take_while(dying).for_each(|_| thread::sleep(Duration::from_millis(10)));
    let ended = Ended { pid: 0, status: ExitStatus::default(), clock };
    let _ = Run::convert_all(&Options { measure: false, ..options.clone() }, directory, ended);
}

/// The conversion of one run's spools.
struct Run<'a> {
    options: &'a Options,
    directory: &'a Path,
    ended: Ended,
    first: PathBuf,
    symbols: Symbols,
    measured: Vec<Device>,
    traces: Vec<Trace>,
    warnings: Vec<String>,
    silences: Vec<(u32, Silence)>,
}

impl<'a> Run<'a> {
    fn convert_all(options: &'a Options, directory: &'a Path, ended: Ended) -> Result<Self, Error> {
        let first = options.output.clone().unwrap_or_else(|| {
            let name = Path::new(&options.program).file_name().unwrap_or("trace".as_ref());
            directory.join(format!("{}.atp", name.display()))
        });
        let (symbols, measured, traces, warnings, silences) = Default::default();
        let mut run = Self {
            options,
            directory,
            ended,
            first,
            symbols,
            measured,
            traces,
            warnings,
            silences,
        };
        let unreadable = |error| Error::Setup(directory.to_owned(), error);
        let processes = spool::list(directory).map_err(unreadable)?;
        for (position, (pid, path)) in processes.iter().enumerate() {
            let replaced = processes[position + 1..].iter().any(|(later, _)| later == pid);
            run.convert(&Spool::open(path, ended.clock).map_err(unreadable)?, *pid, replaced)?;
        }
        // Not sooner: a rescue must give the same names to the same processes.
        processes.iter().for_each(|(_, path)| _ = fs::remove_file(path));
        Ok(run)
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
            let full = Silence::NoRoom(env::temp_dir());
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
            _ if self.ended.pid == 0 => (End::Signal(0), self.ended.clock.end),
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
        let calls = output::write_what_fits(&mut atp, &path, self.directory).map_err(failed)?;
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
        let stem = match self.first.extension() {
            _ if output::is_stream(&self.first) => PathBuf::from("trace"),
            Some(extension) if extension == "atp" => self.first.with_extension(""),
            _ => self.first.clone(),
        };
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
