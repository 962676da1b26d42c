//! Divides a file into sections and thread blocks by what the lines hold, since the counts in the
//! file cannot be trusted.

use std::sync::Arc;

use crate::read::cursor::Block;
use crate::read::scan::{Mark, MarkKind, Scan};
use crate::read::source::Source;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    OpenCl,
    Hsa,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Content {
    Calls(Family),
    Stamps(Family),
    Sites(Family),
    Dispatches,
    Markers,
    Details,
    Callbacks,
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
            ("timestamp output", Self::Stamps(family)),
            ("stack trace output", Self::Sites(family)),
            ("trace output", Self::Calls(family)),
            ("perfmarker output", Self::Markers),
            ("trace-lint details", Self::Details),
            ("trace-lint callbacks", Self::Callbacks),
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
        matches!(self, Calls(_) | Stamps(_) | Sites(_) | Markers | Details | Callbacks)
    }
}

pub(super) struct ThreadBlock {
    /// 0 where the section has no threads.
    pub thread: u64,
    /// The count that the file gives, unless that line is lost.
    pub declared: Option<u64>,
    pub block: Block,
    /// The line after the block.
    pub end_line: u32,
}

pub(super) struct Section {
    pub content: Content,
    pub title_at: u64,
    pub blocks: Vec<ThreadBlock>,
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

/// `marks` is the section's title, then its lines that hold only a number.
fn blocks(source: &Arc<Source>, content: Content, marks: &[Mark], end: &Mark) -> Vec<ThreadBlock> {
    let number = |mark: &Mark| match mark.kind {
        MarkKind::Number(number) => Some(number),
        MarkKind::Title(_) => None,
    };
    let adjacent =
        |a: usize| marks.get(a + 1).filter(|b| b.records_before == marks[a].records_before);
    let mut blocks = Vec::new();
    let (mut thread, mut declared, mut opener) = (0, None, 0);
    let mut close = |thread, declared: Option<u64>, opener: usize, closer: usize| {
        let (from, to) = (&marks[opener], marks.get(closer).unwrap_or(end));
        // Stray numbers inside a block are lines of it.
        let lines = to.records_before - from.records_before + (closer - opener - 1) as u64;
        let bytes = from.bytes.end.min(to.bytes.start)..to.bytes.start;
        let block = Block { source: source.clone(), bytes, first_line: from.line + 1, lines };
        // A side file has a `ProfilerVersion` line before its first thread.
        let is_preamble =
            opener == 0 && closer < marks.len() && lines == 1 && block.starts_with_version();
        if (lines > 0 || declared.is_some()) && !is_preamble {
            blocks.push(ThreadBlock { thread, declared, block, end_line: to.line });
        }
    };
    if let (Content::Dispatches, Some(count)) = (content, adjacent(0)) {
        (declared, opener) = (number(count), 1);
    }
    let mut at = 1;
    while content.has_threads() && at < marks.len() {
        if let Some(count) = adjacent(at) {
            close(thread, declared, opener, at);
            (thread, declared, opener) = (number(&marks[at]).unwrap_or(0), number(count), at + 1);
            at += 1;
        }
        at += 1;
    }
    close(thread, declared, opener, marks.len());
    blocks
}

impl Block {
    fn starts_with_version(&self) -> bool {
        let start = self.source.read(self.bytes.start..self.bytes.end.min(self.bytes.start + 64));
        start.is_ok_and(|text| text.trim_ascii_start().starts_with(b"ProfilerVersion="))
    }
}
