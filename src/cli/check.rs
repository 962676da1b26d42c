//! The main job: traces in, reports out.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use trace_lint_rules::{Registry, Severity, words};

use super::args::{AnalysisArgs, CheckArgs, Format};
use super::{CLEAN, FAILURE, FINDINGS};
use crate::baseline::Baseline;
use crate::config::Config;
use crate::output::{self, Destination};
use crate::pipeline::{self, Input, Pipeline};
use crate::render::{json, short, text};
use crate::report::{Report, TraceReport};
use crate::sources::Sources;

impl AnalysisArgs {
    pub(super) fn pipeline<'r>(&self, registry: &'r Registry) -> Result<Pipeline<'r>> {
        let file = self.config.clone().or_else(Config::nearest).filter(|_| !self.no_config);
        let mut config =
            file.map(|path| Config::load(&path, registry)).transpose()?.unwrap_or_default();
        if let Some(path) = &self.apirulesfile {
            config.apply_legacy_rules(path)?;
        }
        config.select(&self.select, &self.ignore, registry)?;
        config.fail_on = self.fail_on.unwrap_or(config.fail_on);
        let devices = &mut config.settings.devices;
        devices.kind = self.device_kind.map(Into::into).or(devices.kind);
        let sources = Sources::new(self.source_root.as_deref().or(config.source_root.as_deref()))?;
        Ok(Pipeline { registry, config, sources, baseline: None })
    }
}

/// A run whose options have all been found good, which `run` wants to know before it records.
pub(super) struct Check<'a> {
    args: &'a CheckArgs,
    pipeline: Pipeline<'a>,
    output: Option<Destination>,
}

impl<'a> Check<'a> {
    pub fn prepare(args: &'a CheckArgs, traces: &[&Path], registry: &'a Registry) -> Result<Self> {
        let mut pipeline = args.analysis.pipeline(registry)?;
        pipeline.baseline = args.baseline.as_deref().map(Baseline::load).transpose()?;

        let mut needed: Vec<&Path> = pipeline.config.files.iter().map(PathBuf::as_path).collect();
        needed.extend(traces);
        // A JSON report keeps what the baseline knew, so it alone may take the baseline's place.
        needed.extend(args.baseline.as_deref().filter(|_| args.format != Format::Json));
        let output =
            args.output.as_ref().map(|path| Destination::file(path, &needed)).transpose()?;
        Ok(Self { args, pipeline, output })
    }

    pub fn run(&self, inputs: &[Input]) -> Result<u8> {
        let report = pipeline::gather(self.pipeline.check_all(inputs));
        let is_on_screen = self.args.format == Format::Text && self.output.is_none();
        report.traces.iter().for_each(|trace| tell_damage(trace, is_on_screen));
        if report.traces.iter().all(|trace| trace.error.is_some()) {
            return Ok(FAILURE);
        }
        deliver(self.output.as_ref(), |out| self.render(out, &report))?;
        Ok(match self.pipeline.config.fail_on.fails(report.worst()) {
            _ if report.has_unreadable_trace() => FAILURE,
            true => FINDINGS,
            false => CLEAN,
        })
    }

    fn render(&self, out: &mut dyn Write, report: &Report) -> io::Result<()> {
        let options = text::Options { summary: self.args.summary, verbose: self.args.verbose };
        match self.args.format {
            Format::Text => text::write(out, report, options),
            Format::Short => short::write(out, report),
            Format::Json => json::write(out, report),
        }
    }
}

/// Writes to the file, without colour, or else to standard output.
pub(super) fn deliver(
    file: Option<&Destination>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    match file {
        Some(file) => file.write(|out| {
            let mut plain = anstream::StripStream::new(Vec::new());
            write(&mut plain)?;
            out.write_all(&plain.into_inner())
        }),
        None => output::stdout(write),
    }
}

/// A report that goes to a file or a program must not hide that it is partial.
pub(super) fn tell_damage(trace: &TraceReport, is_in_report: bool) {
    let path = &trace.path;
    match (&trace.error, trace.problems.first(), &trace.cut) {
        (Some(error), ..) => output::say(Severity::Error, format!("{path}: {error}")),
        _ if is_in_report => {}
        (_, Some(first), _) => {
            let count =
                words::count(trace.problems.len() as u64 + trace.problems_omitted, "problem");
            let message = format!(
                "{path} could be read only in part ({count}); line {}: {}",
                first.line, first.message
            );
            output::say(Severity::Warning, message);
        }
        (.., Some(reason)) => output::say(Severity::Note, format!("{path} ends early: {reason}")),
        _ => {}
    }
}
