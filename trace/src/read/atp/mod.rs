//! The `.atp` format, from AMD APP Profiler 2.4 to our own recorder.

mod additions;
mod argument;
mod call;
mod column;
mod companion;
mod header;
mod hsa;
mod line_cache;
mod lines;
mod merge;
mod pseudo;
mod sanitized;
mod sections;
mod site;
mod thread;
mod timestamp;

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::record::Record;
use super::scan::{self, Scan};
use super::source::Source;
use super::{Error, MAX_THREADS, Reader};
use crate::{Format, Outcome, TraceInfo};
use lines::Lines;
use merge::{Shared, Stream};
use pseudo::PseudoCalls;
use sections::{Block, Content, Family, Section};
use thread::{ThreadCalls, ThreadLines};

/// Where the legacy profiler stops recording, unless told otherwise.
const LEGACY_CALL_LIMIT: u64 = 1_000_000;
/// The bytes that the read buffers of all blocks share.
const BUFFER_BUDGET: usize = 16 << 20;

struct Atp {
    sections: Vec<Section>,
    format: Format,
}

pub(super) fn open(
    source: &Arc<Source>,
    scan: &Scan,
    path: Option<&Path>,
    outcome: &mut Outcome,
) -> Result<(TraceInfo, Box<dyn Reader>), Error> {
    let mut sections = sections::find(source, scan);
    let header_end = sections.first().map_or(source.len, |first| first.title_at);
    let mut info = header::read(source.buffered(0..header_end), outcome)?;
    if let (Format::LegacyAtp, Some(path)) = (info.format, path) {
        add_side_files(path, &mut sections, outcome);
    }
    for section in &sections {
        additions::read_table(section, &mut info, outcome)?;
    }
    let atp = Atp { sections, format: info.format };
    if atp.sections.iter().any(|section| section.blocks.len() > MAX_THREADS) {
        return Err(Error::too_many_threads());
    }
    let has = |content| atp.sections.iter().any(|section| section.content == content);
    info.coverage.host_times =
        has(Content::Timestamps(Family::OpenCl)) || has(Content::Timestamps(Family::Hsa));
    info.coverage.may_have_threads = atp.call_blocks().count() > 1;
    info.coverage.device_times &= info.coverage.host_times;
    if info.format == Format::Recorded {
        info.coverage.callbacks = has(Content::End);
        info.coverage.host_memory = has(Content::Observations) && has(Content::End);
        if !has(Content::End) {
            outcome.problem(scan.line_count, "the file ends before its last section");
            outcome.cut_short("the file is cut short");
        }
    }
    Ok((info, Box::new(atp)))
}

/// Old profilers and a compatibility mode keep markers and call sites in files of their own.
fn add_side_files(path: &Path, sections: &mut Vec<Section>, outcome: &mut Outcome) {
    let mut base = path.to_owned();
    for extension in ["gz", "atp", "apt"] {
        if base.extension().is_some_and(|found| found == extension) {
            base.set_extension("");
        }
    }
    for extension in ["st", "amdtperfmarker", "clperfmarker"] {
        let mut name = base.clone().into_os_string();
        name.extend([".", extension].map(std::ffi::OsStr::new));
        let side = Path::new(&name);
        if !side.is_file() {
            continue;
        }
        let found = Source::open(side)
            .map(Arc::new)
            .and_then(|source| Ok(sections::find(&source, &scan::scan(&source, true)?)));
        match found {
            Ok(mut found) => {
                found.retain(|side| {
                    matches!(side.content, Content::Sites(_) | Content::Markers)
                        && sections.iter().all(|own| own.content != side.content)
                });
                sections.extend(found);
            }
            Err(error) => outcome.problem(1, format!("the .{extension} file is unread: {error}")),
        }
    }
}

impl Atp {
    fn blocks(&self, wanted: impl Fn(Content) -> bool) -> impl Iterator<Item = &Block> {
        self.sections.iter().filter(move |section| wanted(section.content)).flat_map(|s| &s.blocks)
    }

    /// The blocks that have at least one call.
    fn call_blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks(|content| matches!(content, Content::Calls(_))).filter(|block| block.len > 0)
    }

    /// One stream for each block of calls, markers, callbacks or dispatches.
    fn streams(&self, outcome: &mut Outcome) -> Vec<Box<dyn Stream + '_>> {
        let buffer =
            (BUFFER_BUDGET / self.blocks(|_| true).count().max(1)).clamp(1 << 10, 64 << 10);
        let lines = |block| Lines::new(block, buffer);
        let by_thread = |content| -> FxHashMap<u64, &Block> {
            self.blocks(move |found| found == content).map(|block| (block.thread, block)).collect()
        };
        let is_only_thread = self.call_blocks().count() == 1;
        let mut streams: Vec<Box<dyn Stream>> = Vec::new();
        for family in [Family::OpenCl, Family::Hsa] {
            let mut timestamps = by_thread(Content::Timestamps(family));
            let mut sites = by_thread(Content::Sites(family));
            let mut details = by_thread(Content::Details);
            for block in self.blocks(|content| content == Content::Calls(family)) {
                let thread = ThreadLines {
                    calls: lines(block),
                    timestamps: timestamps.remove(&block.thread).map(lines),
                    sites: sites.remove(&block.thread).map(lines),
                    details: details.remove(&block.thread).map(lines),
                };
                streams.push(Box::new(ThreadCalls::new(family, thread, is_only_thread)));
            }
            let mut orphans: Vec<_> = timestamps.into_values().filter(|b| b.len > 0).collect();
            orphans.sort_by_key(|block| block.lines.start);
            for block in orphans {
                let message = format!("thread {} has timestamps but no calls", block.thread);
                outcome.problem(block.lines.start, message);
                outcome.damage(0);
            }
        }
        for section in &self.sections {
            let parse = match section.content {
                Content::Dispatches => pseudo::dispatch,
                Content::Markers => pseudo::marker,
                Content::Callbacks => pseudo::callback,
                Content::Observations => pseudo::observation,
                _ => continue,
            };
            for block in &section.blocks {
                streams.push(Box::new(PseudoCalls::new(lines(block), parse)));
            }
        }
        streams
    }
}

impl Reader for Atp {
    fn read(&self, outcome: &mut Outcome, sink: &mut dyn FnMut(&Record)) -> Result<(), Error> {
        let streams = self.streams(outcome);
        let mut shared = Shared::new(outcome);
        merge::by_time(streams, &mut shared, sink)?;
        outcome.threads = shared.threads.len();
        // Racing threads can overshoot the limit by a call each.
        let at_limit = LEGACY_CALL_LIMIT..=LEGACY_CALL_LIMIT + outcome.threads as u64;
        if self.format == Format::LegacyAtp && at_limit.contains(&outcome.records) {
            outcome.cut_short("the profiler stopped at its limit of a million calls");
        }
        Ok(())
    }

    fn estimated_records(&self) -> u64 {
        self.call_blocks().map(|block| block.len).sum()
    }

    /// Only lines of the call's own block, since the header can hold secrets. So can a line that
    /// only continues build options, and nothing in it would show that it does.
    fn may_show(&self, call_line: u32, number: u32, text: &str) -> bool {
        let has_both = |block: &Block| [call_line, number].iter().all(|n| block.lines.contains(n));
        let is_shown = |content| match content {
            Content::Calls(_) => number == call_line || text.contains(" ( "),
            _ => content == Content::Dispatches,
        };
        !text.is_empty() && self.blocks(is_shown).any(has_both)
    }

    fn has_dispatches(&self) -> bool {
        self.blocks(|content| content == Content::Dispatches).any(|block| block.len > 0)
    }
}
