//! The `.atp` format, from AMD APP Profiler 2.4 to our own recorder.

mod additions;
mod call;
mod follower;
mod header;
mod hsa;
mod merge;
mod pseudo;
mod records;
mod schedule;
mod sections;
mod site;
mod stamp;
mod stream;
mod tournament;

use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Error;
use super::batch::BatchParser;
use super::cursor::Pace;
use super::scan::{self, Scan};
use super::source::Source;
use crate::{Call, Format, Outcome, TraceInfo};
use merge::Merge;
use sections::{Content, Family, Section, ThreadBlock};
use stream::{CallStream, Companions, PseudoStream, Stream};

const MAX_THREADS: usize = 100_000;
/// Where the legacy profiler stops recording, unless told otherwise.
const LEGACY_CALL_LIMIT: u64 = 1_000_000;

pub(super) struct Layout {
    sections: Vec<Section>,
    format: Format,
}

pub(super) fn open(
    source: &Arc<Source>,
    scan: &Scan,
    path: Option<&Path>,
    outcome: &mut Outcome,
) -> Result<(TraceInfo, Layout), Error> {
    let mut sections = sections::find(source, scan);
    let header_end = sections.first().map_or(source.len, |first| first.title_at);
    let mut info = header::read(source.reader(0..header_end), outcome)?;
    if let (Format::LegacyAtp, Some(path)) = (info.format, path) {
        add_side_files(path, &mut sections, outcome);
    }
    for section in &sections {
        additions::read_table(section, &mut info, outcome)?;
    }
    let layout = Layout { sections, format: info.format };
    if layout.sections.iter().any(|section| section.blocks.len() > MAX_THREADS) {
        return Err(Error::Limit(format!("over {MAX_THREADS} threads")));
    }
    let has = |content| layout.sections.iter().any(|section| section.content == content);
    info.coverage.host_times =
        has(Content::Stamps(Family::OpenCl)) || has(Content::Stamps(Family::Hsa));
    info.coverage.may_have_threads = layout.callers() > 1;
    info.coverage.device_times = info.coverage.host_times;
    if info.format == Format::Recorded {
        info.coverage.callbacks = has(Content::End);
        if !has(Content::End) {
            outcome.problem(scan.line_count, "the file ends before its last section");
            outcome.cut_short("the file is cut short");
        }
    }
    Ok((info, layout))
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

impl Layout {
    fn blocks(&self, wanted: impl Fn(Content) -> bool) -> impl Iterator<Item = &ThreadBlock> {
        self.sections.iter().filter(move |section| wanted(section.content)).flat_map(|s| &s.blocks)
    }

    fn callers(&self) -> usize {
        let blocks = self.blocks(|content| matches!(content, Content::Calls(_)));
        blocks.filter(|calls| calls.block.lines > 0).count()
    }

    pub fn call_lines(&self) -> u64 {
        self.blocks(|content| matches!(content, Content::Calls(_))).map(|b| b.block.lines).sum()
    }

    pub fn has_dispatches(&self) -> bool {
        self.blocks(|content| content == Content::Dispatches).any(|b| b.block.lines > 0)
    }

    /// Whether both lines are records of one block of calls or dispatches.
    pub fn are_neighbours(&self, line: u32, other: u32) -> bool {
        self.blocks(|content| matches!(content, Content::Calls(_) | Content::Dispatches))
            .map(|thread| thread.block.first_line..thread.end_line)
            .any(|lines| lines.contains(&line) && lines.contains(&other))
    }

    fn streams(&self, outcome: &mut Outcome) -> Vec<Stream> {
        let pace = Pace::for_cursors(self.blocks(|_| true).count());
        let by_thread = |content| -> FxHashMap<u64, &ThreadBlock> {
            self.blocks(move |found| found == content).map(|block| (block.thread, block)).collect()
        };
        let is_alone = self.callers() == 1;
        let mut streams = Vec::new();
        for family in [Family::OpenCl, Family::Hsa] {
            let mut stamps = by_thread(Content::Stamps(family));
            let mut sites = by_thread(Content::Sites(family));
            let mut details = by_thread(Content::Details);
            for calls in self.blocks(|content| content == Content::Calls(family)) {
                let companions = Companions {
                    stamps: stamps.remove(&calls.thread),
                    sites: sites.remove(&calls.thread),
                    details: details.remove(&calls.thread),
                };
                let stream = CallStream::new(family, calls, &companions, is_alone, pace);
                streams.push(Stream::Calls(Box::new(stream)));
            }
            let mut orphans: Vec<_> = stamps.into_values().filter(|s| s.block.lines > 0).collect();
            orphans.sort_by_key(|stamps| stamps.block.first_line);
            for stamps in orphans {
                let message = format!("thread {} has timestamps but no calls", stamps.thread);
                outcome.problem(stamps.block.first_line, message);
                outcome.damage(0);
            }
        }
        for section in &self.sections {
            let parser: BatchParser<pseudo::Timed> = match section.content {
                Content::Dispatches => |batch, text| batch.fill(text, pseudo::dispatch),
                Content::Markers => |batch, text| batch.fill(text, pseudo::marker),
                Content::Callbacks => |batch, text| batch.fill(text, pseudo::callback),
                _ => continue,
            };
            let blocks = section.blocks.iter();
            streams.extend(
                blocks.map(|b| Stream::Pseudo(Box::new(PseudoStream::new(b, parser, pace)))),
            );
        }
        streams
    }

    /// Merges the streams by time. Ties keep file order.
    pub fn replay(&self, outcome: &mut Outcome, sink: &mut impl FnMut(&Call)) -> Result<(), Error> {
        let mut streams = self.streams(outcome);
        streams.par_iter_mut().with_min_len(16).try_for_each(Stream::prepare)?;
        Merge::new(&mut streams, outcome).replay(sink)?;
        let mut threads = FxHashSet::default();
        for (thread, records) in streams.iter().filter_map(Stream::records) {
            outcome.records += records;
            threads.insert(thread);
        }
        outcome.threads = threads.len();
        // Racing threads can overshoot the limit by a call each.
        let at_limit = LEGACY_CALL_LIMIT..=LEGACY_CALL_LIMIT + outcome.threads as u64;
        if self.format == Format::LegacyAtp && at_limit.contains(&outcome.records) {
            outcome.cut_short("the profiler stopped at its limit of a million calls");
        }
        Ok(())
    }
}
