//! The main job: traces in, reports out.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use trace_lint_rules::{Phase, Registry, Severity, words};

use super::args::{AnalysisArgs, CheckArgs, DiffArgs, Format, PlainFormat};
use super::{CLEAN, FAILURE, FINDINGS};
use crate::baseline::{self, Baseline};
use crate::config::Config;
use crate::diff::Diff;
use crate::live;
use crate::output::{self, Destination};
use crate::pipeline::{self, Input, Pipeline};
use crate::render::{self, html, json, perfetto, sarif, short, text};
use crate::report::{Report, TraceReport};
use crate::sources::Sources;
use crate::text::Text;
use crate::work::Growth;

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
        let (from, until) = (self.from, self.until);
        ensure!(
            until.is_none_or(|until| from.unwrap_or(0) < until),
            "--until must lie after --from"
        );
        config.settings.phase = Phase { from, until, range: self.range.clone() };
        config.files.extend(self.devices.clone());
        let devices = &mut config.settings.devices;
        devices.saved =
            self.devices.as_deref().map(live::load_devices).transpose()?.unwrap_or_default();
        devices.kind = self.device_kind.map(Into::into).or(devices.kind);
        let sources = Sources::new(self.source_root.as_deref().or(config.source_root.as_deref()))?;
        let sources = Arc::new(sources);
        config.apply_suppressions(sources.clone());
        Ok(Pipeline {
            registry,
            config,
            sources,
            baseline: None,
            wants_work: true,
            wants_reduced_timeline: false,
            wants_timeline: false,
        })
    }
}

/// A run whose options have all been found good, which `run` wants to know before it records.
pub(super) struct Check<'a> {
    args: &'a CheckArgs,
    pipeline: Pipeline<'a>,
    output: Option<Destination>,
    html: Option<Destination>,
    perfetto: Option<Destination>,
    saved_baseline: Option<Destination>,
}

impl<'a> Check<'a> {
    pub fn prepare(args: &'a CheckArgs, traces: &[&Path], registry: &'a Registry) -> Result<Self> {
        let mut pipeline = args.analysis.pipeline(registry)?;
        pipeline.baseline = args.baseline.as_deref().map(Baseline::load).transpose()?;

        let mut needed: Vec<&Path> = pipeline.config.files.iter().map(PathBuf::as_path).collect();
        needed.extend(traces);
        let saved_baseline =
            args.save_baseline.as_ref().map(|path| Destination::file(path, &needed)).transpose()?;
        needed.extend(saved_baseline.as_ref().map(Destination::path));
        // A JSON report keeps what the baseline knew, so it may take the place of another.
        let is_report = pipeline.baseline.as_ref().is_some_and(|baseline| baseline.is_report);
        let may_replace = is_report && args.format == Format::Json;
        needed.extend(args.baseline.as_deref().filter(|_| !may_replace));
        let html = args.html.as_deref().map(Destination::html).transpose()?;
        needed.extend(html.as_ref().map(Destination::path));
        let output = Destination::report(args.output.as_deref(), &needed)?;
        needed.extend(args.baseline.iter().chain(&args.output).map(PathBuf::as_path));
        let perfetto =
            args.perfetto.as_ref().map(|path| Destination::file(path, &needed)).transpose()?;

        (pipeline.wants_reduced_timeline, pipeline.wants_timeline) =
            (html.is_some(), perfetto.is_some());
        pipeline.wants_work =
            args.format == Format::Json || args.baseline.is_some() || saved_baseline.is_some();
        Ok(Self { args, pipeline, output, html, perfetto, saved_baseline })
    }

    pub fn run(&self, inputs: &[Input]) -> Result<u8> {
        let mut checked = self.pipeline.check_all(inputs);
        let (reduced_timelines, timelines): (Vec<_>, Vec<_>) = checked
            .iter_mut()
            .map(|one| (one.reduced_timeline.take().transpose(), one.timeline.take()))
            .unzip();
        let mut report = pipeline::gather(checked);
        if let Some((baseline, percent)) = self.pipeline.baseline.as_ref().zip(self.args.max_growth)
        {
            report.growth = baseline.growth_beyond(percent, &report.work);
            if baseline.is_from_0_1 {
                let message = "a baseline of release 0.1 has no count of waits and no lines to \
                               compare; renew it with --save-baseline";
                output::say(Severity::Note, message);
            }
        }
        let is_on_screen = self.args.format == Format::Text && self.output.is_none();
        report.traces.iter().for_each(|trace| tell_damage(trace, is_on_screen));
        if report.traces.iter().all(|trace| trace.error.is_some()) {
            return Ok(FAILURE);
        }
        deliver(self.output.as_ref(), |out| self.render(out, &report))?;
        if let Some(file) = &self.html {
            let reduced_timelines = reduced_timelines
                .into_iter()
                .collect::<io::Result<Vec<_>>>()
                .context("cannot draw the timeline")?;
            file.write(|out| html::write(out, &report, &reduced_timelines))?;
            output::say(Severity::Note, format!("the HTML report is {}", Text::path(file.path())));
        }
        if let Some(file) = &self.perfetto {
            file.write(|out| perfetto::write(out, &report, &timelines))?;
            let traces = report.traces.iter().zip(&timelines);
            for (trace, _) in
                traces.filter(|(trace, timeline)| trace.error.is_none() && timeline.is_none())
            {
                output::say(
                    Severity::Warning,
                    format!("{} has no times, so its timeline is empty", trace.path),
                );
            }
        }
        if report.has_unreadable_trace() {
            if self.saved_baseline.is_some() {
                output::say(Severity::Error, "no baseline was saved, since it would lack a trace");
            }
            return Ok(FAILURE);
        }
        ensure_phase(&report.traces)?;
        if let Some(file) = &self.saved_baseline {
            file.write(|out| baseline::write(out, &report))?;
            output::say(Severity::Note, format!("the baseline is {}", Text::path(file.path())));
        }
        // Saving a first baseline accepts the findings. A gate still fails while it renews its own.
        let is_accepted = self.saved_baseline.is_some() && self.pipeline.baseline.is_none();
        let worst = if is_accepted { report.damage() } else { report.worst() };
        Ok(status(&self.pipeline, worst, &report.growth))
    }

    fn render(&self, out: &mut dyn Write, report: &Report) -> io::Result<()> {
        let options = text::Options { summary: self.args.summary, verbose: self.args.verbose };
        match self.args.format {
            Format::Text => text::write(out, report, options),
            Format::Short => short::write(out, report),
            Format::Json => json::write(out, report),
            Format::Sarif => sarif::write(out, report),
        }
    }
}

/// A check of half a run cannot pass. Otherwise a program that failed gives its own status, unless
/// the report already gives one other than 0.
pub(super) fn run(args: &CheckArgs, program: &live::RunArgs, registry: &Registry) -> Result<u8> {
    let command = program.program.command.iter().map(Path::new);
    let needed: Vec<&Path> = command.chain(program.save_trace.as_deref()).collect();
    let check = Check::prepare(args, &needed, registry)?;
    let input = |path: &&Path| {
        // A temporary trace is gone by the time that anyone reads of it.
        let name =
            path.file_name().filter(|_| program.save_trace.is_none()).map_or(*path, Path::new);
        Input { path: path.to_path_buf(), name: Text::path(name) }
    };
    let run = live::run(program, |paths| check.run(&paths.iter().map(input).collect::<Vec<_>>()))?;
    let Some(status) = run.result else { return Ok(FAILURE) };
    if !run.status.success() {
        output::say(Severity::Error, format!("the program failed ({})", run.status));
    }
    if !run.is_complete {
        output::say(Severity::Error, "a part of the run was not recorded, and so was not checked");
    }
    Ok(match status {
        CLEAN if run.is_complete => run.exit_code(),
        CLEAN => FAILURE,
        _ => status,
    })
}

pub(super) fn diff(args: &DiffArgs, registry: &Registry) -> Result<u8> {
    let pipeline = args.analysis.pipeline(registry)?;
    let needed: Vec<&Path> = pipeline
        .config
        .files
        .iter()
        .chain([&args.before, &args.after])
        .map(PathBuf::as_path)
        .collect();
    let output = Destination::report(args.output.as_deref(), &needed)?;
    let inputs = [Input::new(&args.before), Input::new(&args.after)];
    ensure!(!inputs.iter().all(Input::is_stdin), "only one of the traces can be standard input");

    let mut checked = pipeline.check_all(&inputs);
    let is_on_screen = matches!(args.format, PlainFormat::Text) && output.is_none();
    checked.iter().for_each(|one| tell_damage(&one.trace, is_on_screen));
    if checked.iter().any(|one| one.trace.error.is_some()) {
        return Ok(FAILURE);
    }
    checked.iter().try_for_each(|one| ensure_phase(std::slice::from_ref(&one.trace)))?;
    let diff = Diff::new(checked.remove(0), checked.remove(0), args.max_growth);
    deliver(output.as_ref(), |out| match args.format {
        PlainFormat::Text => render::diff::write(out, &diff),
        PlainFormat::Json => json::write(out, &diff),
    })?;
    Ok(status(&pipeline, diff.worst(), &diff.growth))
}

/// A mistyped phase must not let a gate pass.
fn ensure_phase(traces: &[TraceReport]) -> Result<()> {
    if traces.iter().any(|trace| !trace.misses_phase) {
        return Ok(());
    }
    let Some(times) = traces.iter().find_map(|trace| trace.time.as_ref()) else {
        bail!("the trace has no times, so no phase of it can be chosen");
    };
    let names: Vec<_> = times.marked_ranges.iter().map(|range| &range.name).collect();
    let names = if names.is_empty() { "none".to_owned() } else { words::some_of(&names, 10) };
    bail!("no call lies in the chosen phase, so performance was not judged; marked ranges: {names}")
}

fn status(pipeline: &Pipeline, worst: Option<Severity>, growth: &[Growth]) -> u8 {
    if pipeline.config.fail_on.fails(worst) || !growth.is_empty() { FINDINGS } else { CLEAN }
}

/// Writes to the file, without colour, or else to standard output.
fn deliver(
    file: Option<&Destination>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> Result<()> {
    match file {
        Some(file) => file.write(|out| {
            let mut plain = anstream::StripStream::new(Vec::new());
            // A later step of the job may print the file.
            output::inert::write(&mut plain, write)?;
            out.write_all(&plain.into_inner())
        }),
        None => output::stdout(write),
    }
}

/// A report that goes to a file or a program must not hide that it is partial.
fn tell_damage(trace: &TraceReport, is_in_report: bool) {
    let path = &trace.path;
    for notice in trace.notices.iter().filter(|_| !is_in_report) {
        output::say(Severity::Note, format!("{path}: {notice}"));
    }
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
