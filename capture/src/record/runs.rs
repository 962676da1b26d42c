//! Which run a trace belongs to, and the names that keep the traces of one run apart.
//!
//! A run is one command under trace-lint, or all ranks of a parallel job.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, RandomState};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::read::GzDecoder;

/// Where Open MPI, PMIx, MPICH and Intel MPI, MVAPICH, Cray's launcher and Slurm put the rank.
const RANK_VARIABLES: [&str; 6] = [
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "MV2_COMM_WORLD_RANK",
    "PALS_RANKID",
    "SLURM_PROCID",
];
/// What tells one launch of a job from another.
const LAUNCH_VARIABLES: [&str; 4] =
    ["PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "PALS_APID", "SLURM_STEP_ID"];

const MARK_KEY: &str = "TraceLintRun=";
const TIMES_KEY: &str = "TraceLintRunTimes=";

/// A run, as one invocation of trace-lint saw it. All zeros for a trace of format version 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Run {
    mark: u64,
    /// Microseconds since 1970.
    start: u64,
    end: u64,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as u64)
}

fn rank() -> Option<u32> {
    RANK_VARIABLES.iter().find_map(|name| env::var(name).ok()?.parse().ok())
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
impl Run {
    pub(super) fn starting_now() -> Self {
        let launch = LAUNCH_VARIABLES.map(env::var_os);
        let mark = if rank().is_some() && launch.iter().any(Option::is_some) {
            BuildHasherDefault::<DefaultHasher>::new()
                .hash_one((launch, env::var_os("SLURM_JOB_ID")))
        } else {
            RandomState::new().hash_one(now())
        };
        Self { mark, start: now(), end: u64::MAX }
    }

    pub(super) fn ending_now(self) -> Self {
        Self { end: now(), ..self }
    }

    pub(super) fn header(self) -> [(&'static str, String); 2] {
        [
            (MARK_KEY, format!("{:016x}", self.mark)),
            (TIMES_KEY, format!("{} {}", self.start, self.end)),
        ]
    }

    /// `None` unless the file is a recorded trace.
    pub(super) fn of_trace(path: &Path) -> Option<Self> {
        // Opening a pipe could block, and reading it would take its bytes away.
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        let is_compressed = path.extension().is_some_and(|extension| extension == "gz");
        let text: Box<dyn Read> =
            if is_compressed { Box::new(GzDecoder::new(file)) } else { Box::new(file) };
        let lines = BufReader::new(text.take(4 << 20)).split(b'\n').map_while(Result::ok);
        let header: Vec<_> = lines.take_while(|line| !line.starts_with(b"=====")).collect();
        let value = |key: &str| {
            header.iter().find_map(|line| str::from_utf8(line).ok()?.trim_end().strip_prefix(key))
        };
        value("TraceLintFormat=")?;
        let read = || {
            let (start, end) = value(TIMES_KEY)?.split_once(' ')?;
            let mark = u64::from_str_radix(value(MARK_KEY)?, 16).ok()?;
            Some(Self { mark, start: start.parse().ok()?, end: end.parse().ok()? })
        };
        Some(read().unwrap_or_default())
    }

    /// Whether it is another invocation, which ran at the same time.
    pub(super) fn is_beside(self, other: Self) -> bool {
        (self.mark, self.start) != (other.mark, other.start)
            && self.start <= other.end
            && other.start <= self.end
    }

    /// The times matter since the ranks of a launcher that we do not know have different marks.
    fn is_earlier_than(self, other: Self) -> bool {
        self.mark != other.mark && self.end < other.start
    }
}

pub fn default_name(program: &OsStr) -> PathBuf {
    let mut name = Path::new(program).file_name().unwrap_or("trace".as_ref()).to_owned();
    name.push(".atp");
    name.into()
}

/// Splits off the extension, with the one before a `.gz`: `x.atp.gz` gives `x` and `.atp.gz`.
fn split_extension(path: &Path) -> (PathBuf, OsString) {
    let Some(extension) = path.extension() else { return (path.to_owned(), OsString::new()) };
    let stem = path.with_extension("");
    let (stem, mut whole) =
        if extension == "gz" { split_extension(&stem) } else { (stem, OsString::new()) };
    whole.extend([".".as_ref(), extension]);
    (stem, whole)
}

fn with_part(stem: PathBuf, part: &str, extension: &OsStr) -> PathBuf {
    let mut name = stem.into_os_string();
    name.extend([".".as_ref(), part.as_ref(), extension]);
    name.into()
}

/// What the names of the traces beside the first begin and end with.
fn split_trace_name(first: &Path) -> (PathBuf, &'static str) {
    match split_extension(first) {
        (stem, extension) if extension == ".atp" => (stem, ".atp"),
        (stem, extension) if extension == ".atp.gz" || extension == ".gz" => (stem, ".atp.gz"),
        _ => (first.to_owned(), ".atp"),
    }
}

/// `NAME.PART.atp`, compressed if the first trace is.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) fn sibling_trace(first: &Path, part: &str) -> PathBuf {
    let (stem, extension) = split_trace_name(first);
    with_part(stem, part, extension.as_ref())
}

/// `rank1` in rank 1 of a parallel job. `None` in rank 0, which keeps the names that were given.
pub fn rank_name() -> Option<String> {
    rank().filter(|&rank| rank != 0).map(|rank| format!("rank{rank}"))
}

/// `r.rank1.atp` for `r.atp`. All ranks can share standard output, a device or a pipe.
pub fn for_this_rank(file: &Path) -> PathBuf {
    let is_stream = file == Path::new("-")
        || file.starts_with("/dev") && !file.starts_with("/dev/shm")
        || file.exists() && !file.is_file();
    let (stem, extension) = split_extension(file);
    rank_name()
        .filter(|_| !is_stream)
        .map_or(file.to_owned(), |rank| with_part(stem, &rank, &extension))
}

/// What the traces of a run have in common: the path without extension, process id and rank.
fn family(trace: &Path) -> PathBuf {
    let is_number = |text: &str| text.trim_start_matches("rank").parse::<u32>().is_ok();
    let mut stem = split_trace_name(trace).0;
    while stem.extension().and_then(OsStr::to_str).is_some_and(is_number) {
        stem.set_extension("");
    }
    stem
}

/// Such as "a.1.atp and 2 more are".
fn subject(traces: &[&Path]) -> Option<String> {
    match traces {
        [] => None,
        [only] => Some(format!("{} is", only.display())),
        [first, rest @ ..] => Some(format!("{} and {} more are", first.display(), rest.len())),
    }
}

/// A warning if traces of an earlier run lie beside `first`, where a wildcard would pick them up.
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub(super) fn earlier_traces_beside(first: &Path, run: Run) -> Option<String> {
    // The other ranks may be about to replace theirs, and one warning is enough.
    let is_replaced = |path: &Path| {
        rank().is_some()
            && rank_of(path).is_some_and(|rank| job_size().is_none_or(|size| rank < size))
    };
    rank_name().is_none().then_some(())?;
    let directory = first.parent()?;
    let files = fs::read_dir(Path::new(".").join(directory)).ok()?.flatten();
    let mut paths: Vec<_> = files.map(|file| directory.join(file.file_name())).collect();
    paths.retain(|path| family(path) == family(first) && !is_replaced(path));
    paths.retain(|path| Run::of_trace(path).is_some_and(|other| other.is_earlier_than(run)));
    paths.sort();
    let subject = subject(&paths.iter().map(PathBuf::as_path).collect::<Vec<_>>())?;
    Some(format!("{subject} from an earlier run, and not part of this one"))
}

/// The rank whose first trace this is.
fn rank_of(trace: &Path) -> Option<u32> {
    split_trace_name(trace).0.extension()?.to_str()?.strip_prefix("rank")?.parse().ok()
}

fn job_size() -> Option<u32> {
    let variables =
        ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"];
    variables.iter().find_map(|name| env::var(name).ok()?.parse().ok())
}

/// A warning if traces that are named like those of one run come from several.
pub fn mixed_runs(traces: &[&Path]) -> Option<String> {
    let runs: Vec<_> = traces
        .iter()
        .filter_map(|&path| Some((path, family(path), Run::of_trace(path)?)))
        .collect();
    let later = |(_, family, run): &(&Path, PathBuf, Run)| {
        runs.iter()
            .find(|(_, other_family, other)| other_family == family && run.is_earlier_than(*other))
    };
    let earlier: Vec<&Path> =
        runs.iter().filter(|trace| later(trace).is_some()).map(|(path, ..)| *path).collect();
    let (later, ..) = runs.iter().find_map(later)?;
    Some(format!("{} from an earlier run than {}", subject(&earlier)?, later.display()))
}

#[test]
fn the_traces_of_a_run_are_one_family() {
    for (first, sibling) in
        [("d/r.atp", "d/r.7.atp"), ("r.atp.gz", "r.7.atp.gz"), ("r.out", "r.out.7.atp")]
    {
        assert_eq!(sibling_trace(first.as_ref(), "7"), Path::new(sibling));
        assert_eq!(family(first.as_ref()), family(sibling.as_ref()));
    }
    assert_eq!(family("r.rank2.41.2.atp".as_ref()), Path::new("r"));
    assert_eq!(family("r.fixed.atp".as_ref()), Path::new("r.fixed"));
}
