//! `record`, and the recording that `run` reports on.

use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result};
use trace_lint_capture::record::{self as capture, BuildLogs, Options};
use trace_lint_rules::Severity;

use crate::output;
use crate::text::Text;

/// What `record` and `run` have in common.
#[derive(Clone, Debug, clap::Args)]
pub struct ProgramArgs {
    /// Do not hash transferred data; rules that compare it are then skipped
    #[arg(long, help_heading = "Recording")]
    pub no_hashes: bool,
    /// Store the compiler's log of each failed build in the trace; it quotes kernel source
    #[arg(long, help_heading = "Recording")]
    pub build_logs: bool,
    /// Do not run the short benchmark of the program's GPUs after it has ended
    #[arg(long, help_heading = "Recording")]
    pub no_measure: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = clap::ValueHint::CommandWithArguments)]
    pub command: Vec<OsString>,
}

#[derive(Clone, Debug, clap::Args)]
pub struct RecordArgs {
    /// The trace to write; further processes that use OpenCL get NAME.PID.atp [default:
    /// PROGRAM.atp]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    #[command(flatten)]
    pub program: ProgramArgs,
}

/// The recording options of `run`.
#[derive(Clone, Debug, clap::Args)]
pub struct RunArgs {
    /// Keep the trace; further processes that use OpenCL get NAME.PID.atp
    #[arg(long, value_name = "FILE", help_heading = "Recording")]
    pub save_trace: Option<PathBuf>,
    #[command(flatten)]
    pub program: ProgramArgs,
}

/// The traces of a run. Temporary ones are removed when this is dropped.
#[derive(Debug)]
pub struct Recording(capture::Recording);

impl Recording {
    /// One for each process that used OpenCL, and at least one.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.traces.iter().map(|trace| trace.path.as_path())
    }

    pub fn status(&self) -> ExitStatus {
        self.0.status
    }

    /// The program's status as a shell reports it: 128 plus the number of a fatal signal.
    pub fn exit_code(&self) -> u8 {
        #[cfg(unix)]
        if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&self.0.status) {
            return 128 + signal as u8;
        }
        self.0.status.code().map_or(1, |code| code as u8)
    }
}

/// Records the program, and returns its status.
pub fn record(args: &RecordArgs) -> Result<u8> {
    let output = args.output.clone().unwrap_or_else(|| {
        let program = args.program.command.first().and_then(|path| Path::new(path).file_name());
        format!("{}.atp", program.unwrap_or("trace".as_ref()).display()).into()
    });
    let recording = start(&args.program, Some(output), BuildLogs::Ignore)?;
    for trace in &recording.0.traces {
        let calls = if trace.calls == 1 { "call" } else { "calls" };
        say(&format!("recorded {} {calls} in {}", trace.calls, trace.path.display()));
    }
    Ok(recording.exit_code())
}

/// Records the program, and shows the logs of its failed builds on standard error.
pub fn record_for_run(args: &RunArgs) -> Result<Recording> {
    let recording = start(&args.program, args.save_trace.clone(), BuildLogs::Return)?;
    for log in recording.0.traces.iter().flat_map(|trace| &trace.build_logs) {
        let place = log.place.as_ref().map(|place| format!(" at {place}")).unwrap_or_default();
        say(&format!("a build failed{place}. The compiler's log:\n{}\n", log.text.trim_end()));
    }
    Ok(recording)
}

fn start(args: &ProgramArgs, output: Option<PathBuf>, logs: BuildLogs) -> Result<Recording> {
    let (program, arguments) = args.command.split_first().context("no program was given")?;
    let recording = capture::record(&Options {
        program: program.clone(),
        arguments: arguments.to_vec(),
        output,
        hashes: !args.no_hashes,
        build_logs: if args.build_logs { BuildLogs::Store } else { logs },
        measure: !args.no_measure,
    })?;
    recording.warnings.iter().for_each(|warning| output::say(Severity::Warning, warning));
    Ok(Recording(recording))
}

/// A closed standard error must not cost the program's status.
fn say(message: &str) {
    let _ = writeln!(std::io::stderr(), "trace-lint: {}", Text::from(message).multiline());
}
