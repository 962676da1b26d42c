//! Divides a file into sections and thread blocks by what the lines hold, since the counts in the
//! file cannot be trusted.

use std::ops::Range;
use std::sync::Arc;

use super::{call, hsa};
use crate::read::record::Invocation;
use crate::read::scan::{Mark, MarkKind, Scan};
use crate::read::source::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    OpenCl,
    Hsa,
}

impl Family {
    /// `None` for a malformed line.
    pub fn parse_call(self, line: &[u8]) -> Option<Invocation> {
        match self {
            Self::OpenCl => call::line(line),
            Self::Hsa => hsa::line(line),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Calls(Family),
    Timestamps(Family),
    Sites(Family),
    Dispatches,
    Markers,
    Details,
    Callbacks,
    Observations,
    Devices,
    Kernels,
    Stacks,
    BuildLogs,
    End,
    Unknown,
}

impl Content {
    fn of(title: &str) -> Self {
        let is_hsa = title.split(' ').any(|word| word == "hsa");
        let family = if is_hsa { Family::Hsa } else { Family::OpenCl };
        let by_suffix = [
            ("kernel timestamp output", Self::Dispatches),
            ("timestamp output", Self::Timestamps(family)),
            ("stack trace output", Self::Sites(family)),
            ("trace output", Self::Calls(family)),
            ("perfmarker output", Self::Markers),
            ("trace-lint details", Self::Details),
            ("trace-lint callbacks", Self::Callbacks),
            ("trace-lint observations", Self::Observations),
            ("trace-lint devices", Self::Devices),
            ("trace-lint kernels", Self::Kernels),
            ("trace-lint stacks", Self::Stacks),
            ("trace-lint build logs", Self::BuildLogs),
            ("trace-lint end", Self::End),
        ];
        let found = by_suffix.into_iter().find(|(suffix, _)| title.ends_with(suffix));
        found.map_or(Self::Unknown, |(_, content)| content)
    }

    fn has_threads(self) -> bool {
        use Content::*;
        matches!(
            self,
            Calls(_) | Timestamps(_) | Sites(_) | Markers | Details | Callbacks | Observations
        )
    }
}

/// The lines of one thread in a section, or all lines of a section that has no threads.
pub(super) struct Block {
    /// The trace, or one of its side files.
    pub source: Arc<Source>,
    pub bytes: Range<u64>,
    /// The numbers of its lines.
    pub lines: Range<u32>,
    /// How many of them are not blank.
    pub len: u64,
    /// How many the file says there are, unless the line with that count is lost.
    pub declared_len: Option<u64>,
    /// 0 where the section has no threads.
    pub thread: u64,
}

pub(super) struct Section {
    pub content: Content,
    pub title_at: u64,
    pub blocks: Vec<Block>,
}

pub(super) fn find(source: &Arc<Source>, scan: &Scan) -> Vec<Section> {
    let end = Mark {
        kind: MarkKind::Title(String::new()),
        bytes: source.len..source.len,
        line: scan.line_count + 1,
        records_before: scan.records,
    };
    let is_title = |mark: &Mark| matches!(mark.kind, MarkKind::Title(_));
    let mut runs = scan.marks.chunk_by(|_, next| !is_title(next)).peekable();
    let mut sections = Vec::new();
    while let Some(run) = runs.next() {
        let MarkKind::Title(title) = &run[0].kind else { continue };
        let content = Content::of(title);
        let next_title = runs.peek().map_or(&end, |next| &next[0]);
        let blocks = match content {
            Content::Unknown => Vec::new(),
            _ => blocks(source, content, run, next_title),
        };
        sections.push(Section { content, title_at: run[0].bytes.start, blocks });
    }
    sections
}

/// `marks` is the section's title, then its lines that hold only a number. Two such lines in a row
/// are a thread's id and count, and open a block. One alone is a damaged line within a block.
fn blocks(source: &Arc<Source>, content: Content, marks: &[Mark], end: &Mark) -> Vec<Block> {
    let number = |index: usize| match marks[index].kind {
        MarkKind::Number(number) => Some(number),
        MarkKind::Title(_) => None,
    };
    let is_followed_by_number = |index: usize| {
        marks.get(index + 1).is_some_and(|next| next.records_before == marks[index].records_before)
    };
    let block_between = |first: usize, last: usize, thread| {
        let (from, to) = (&marks[first], marks.get(last).unwrap_or(end));
        Block {
            source: source.clone(),
            bytes: from.bytes.end.min(to.bytes.start)..to.bytes.start,
            lines: from.line + 1..to.line,
            len: to.records_before - from.records_before + (last - first - 1) as u64,
            declared_len: number(first),
            thread,
        }
    };
    let mut blocks = Vec::new();
    // The mark that the current block follows. Dispatches have a count, but no threads.
    let mut opener = usize::from(content == Content::Dispatches && is_followed_by_number(0));
    let (mut thread, mut index) = (0, 1);
    while content.has_threads() && index < marks.len() {
        if is_followed_by_number(index) {
            let block = block_between(opener, index, thread);
            // A side file has a `ProfilerVersion` line before its first thread.
            if !(opener == 0 && block.len == 1 && block.starts_with_version()) {
                blocks.push(block);
            }
            (thread, opener) = (number(index).unwrap_or(0), index + 1);
            index += 1;
        }
        index += 1;
    }
    blocks.push(block_between(opener, marks.len(), thread));
    blocks.retain(|block| block.len > 0 || block.declared_len.is_some());
    blocks
}

impl Block {
    fn starts_with_version(&self) -> bool {
        let start = self.source.read(self.bytes.start..self.bytes.end.min(self.bytes.start + 64));
        start.is_ok_and(|text| text.trim_ascii_start().starts_with(b"ProfilerVersion="))
    }
}
