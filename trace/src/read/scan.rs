//! A first pass that finds where lines, sections and thread blocks begin.
//!
//! No call can be read before it ends, so all cores work on it, each on pieces of the file.

use std::io::{self, BufRead, Read};
use std::ops::{Range, RangeInclusive};

use rayon::prelude::*;

use super::source::Source;
use super::{Error, token};

pub(super) const MAX_LINE: u64 = 8 << 20;
/// A thread block has two.
const MAX_MARKS: usize = 2_000_000;
const PIECE: u64 = 128 << 10;
/// No title or number is longer, so this much past a piece settles its last line.
const LOOKAHEAD: u64 = 256;
/// How much of a line is kept for an excerpt. Reports show less than this.
const MAX_SHOWN: u64 = 2000;

pub(super) enum MarkKind {
    Title(String),
    Number(u64),
}

/// A line that gives an `.atp` its structure: a section's title, a thread's id or a count.
pub(super) struct Mark {
    pub kind: MarkKind,
    /// Including the line break.
    pub bytes: Range<u64>,
    pub line: u32,
    /// How many lines before it are neither blank nor marks.
    pub records_before: u64,
}

#[derive(Default)]
pub(super) struct Scan {
    pub marks: Vec<Mark>,
    pub index: LineIndex,
    pub line_count: u32,
    pub records: u64,
}

/// The number and offset of the first line of every piece, to find any line without a search.
#[derive(Default)]
pub(super) struct LineIndex(Vec<(u32, u64)>);

/// Lines and records are counted from the piece's start.
#[derive(Default)]
struct Piece {
    first_line_at: Option<u64>,
    lines: u32,
    records: u64,
    marks: Vec<Mark>,
}

pub(super) fn scan(source: &Source, is_atp: bool) -> Result<Scan, Error> {
    let mut scan = Scan::default();
    let mut last_line_at = 0;
    let starts: Vec<u64> = (0..source.len).step_by(PIECE as usize).collect();
    // In rounds, so that a file past a limit is refused before much of it is read.
    for round in starts.chunks(256) {
        let pieces: io::Result<Vec<Piece>> = (round.par_iter().with_min_len(16))
            .map_init(Vec::new, |buffer, &start| scan_piece(source, start, is_atp, buffer))
            .collect();
        for (piece, &start) in pieces?.into_iter().zip(round) {
            if let Some(offset) = piece.first_line_at {
                scan.index.0.push((scan.line_count + 1, offset));
                last_line_at = start + PIECE;
            } else if is_atp && start - last_line_at >= MAX_LINE {
                return Err(Error::Limit(format!("line {} is over 8 MiB", scan.line_count)));
            }
            let lines = scan.line_count.checked_add(piece.lines).filter(|&n| n < u32::MAX - 1);
            let lines = lines.ok_or_else(|| Error::Limit("over 4 billion lines".to_owned()))?;
            scan.marks.extend(piece.marks.into_iter().map(|mark| Mark {
                line: mark.line + scan.line_count,
                records_before: mark.records_before + scan.records,
                ..mark
            }));
            scan.line_count = lines;
            scan.records += piece.records;
            if scan.marks.len() > MAX_MARKS {
                return Err(Error::Limit("over a million sections and thread blocks".to_owned()));
            }
        }
    }
    Ok(scan)
}

/// Looks at the lines that begin in one piece.
fn scan_piece(
    source: &Source,
    start: u64,
    is_atp: bool,
    buffer: &mut Vec<u8>,
) -> io::Result<Piece> {
    // The byte before the piece says whether a line begins with the piece.
    let base = start.saturating_sub(1);
    let len = ((start + PIECE + LOOKAHEAD).min(source.len) - base) as usize;
    buffer.resize(len, 0);
    source.reader(base..source.len).read_exact(buffer)?;
    let text = &buffer[..];
    let limit = ((start + PIECE).min(source.len) - base) as usize;
    let mut breaks = memchr::memchr_iter(b'\n', text);
    let mut at = if start == 0 { 0 } else { breaks.next().map_or(len, |found| found + 1) };
    let mut piece =
        Piece { first_line_at: (at < limit).then_some(base + at as u64), ..Piece::default() };
    while at < limit {
        let end = breaks.next().map_or(len, |found| found + 1);
        piece.lines += 1;
        if is_atp {
            match classify(&text[at..end]) {
                Line::Record => piece.records += 1,
                Line::Blank => {}
                Line::Mark(kind) => piece.marks.push(Mark {
                    kind,
                    bytes: base + at as u64..base + end as u64,
                    line: piece.lines,
                    records_before: piece.records,
                }),
            }
        }
        at = end;
    }
    Ok(piece)
}

enum Line {
    Record,
    Blank,
    Mark(MarkKind),
}

fn classify(line: &[u8]) -> Line {
    let line = line.trim_ascii_start();
    if line.is_empty() {
        Line::Blank
    } else if let Some(rest) = line.strip_prefix(b"=====")
        && let Some(title) = rest.trim_ascii_end().strip_suffix(b"=====")
    {
        Line::Mark(MarkKind::Title(String::from_utf8_lossy(title).to_lowercase()))
    } else if let Ok((rest, number)) = token::decimal(line)
        && rest.trim_ascii_start().is_empty()
    {
        Line::Mark(MarkKind::Number(number))
    } else {
        Line::Record
    }
}

impl LineIndex {
    pub fn read(
        &self,
        source: &Source,
        wanted: RangeInclusive<u32>,
    ) -> io::Result<Vec<(u32, String)>> {
        let after = self.0.partition_point(|(line, _)| line <= wanted.start());
        let Some(&(first, offset)) = self.0[..after].last() else { return Ok(Vec::new()) };
        let mut reader = source.buffered(offset..source.len);
        let mut lines = Vec::new();
        for number in first..=*wanted.end() {
            let mut text = Vec::new();
            if wanted.contains(&number) {
                if reader.by_ref().take(MAX_SHOWN).read_until(b'\n', &mut text)? == 0 {
                    break;
                }
                lines.push((number, String::from_utf8_lossy(text.trim_ascii()).into_owned()));
            }
            if text.last() != Some(&b'\n') && reader.skip_until(b'\n')? == 0 {
                break;
            }
        }
        Ok(lines)
    }
}
