//! Reads the file that the injected library wrote in one process. `wire` has its layout.
//!
//! The process may have died at any instruction, or scribbled over its mapping, so nothing in the
//! file is trusted to be in range.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use trace_lint_preload::wire::{self, BLOCK, Head, enter, flag, kind, leave, tag};
use trace_lint_trace::api::{Api, Arg, Returns, Status};
use trace_lint_trace::family::Family;

use super::clock::Clock;

/// The process id and path of each log, by the time of the first call.
pub fn list(directory: &Path) -> io::Result<Vec<(u32, PathBuf)>> {
    let mut paths: Vec<_> = fs::read_dir(directory)?.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == wire::LOG_EXTENSION));
    paths.sort();
    let pid = |path: &Path| path.file_stem()?.to_str()?.split_once('-')?.1.parse().ok();
    Ok(paths.into_iter().filter_map(|path| Some((pid(&path)?, path))).collect())
}

/// 0 beyond the end.
pub fn word_at(file: &File, offset: u64) -> u64 {
    let mut word = [0; 8];
    file.read_exact_at(&mut word, offset).map_or(0, |()| u64::from_ne_bytes(word))
}

/// Bytes of the file that hold whole records.
pub type Span = Range<u64>;

pub struct Log {
    file: File,
    size: u64,
    pub clock: Clock,
}

impl Log {
    pub fn open(path: &Path, clock: Clock) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { size: file.metadata()?.len(), file, clock })
    }

    fn word(&self, offset: u64) -> u64 {
        word_at(&self.file, offset)
    }

    pub fn header(&self, field: usize) -> u64 {
        self.word(field as u64 * 8)
    }

    /// The records of each chunk, by stream and then in order.
    pub fn chunks(&self) -> Vec<(u64, Span)> {
        let (mut chunks, mut offset) = (Vec::new(), BLOCK);
        while offset < self.size {
            // Alignment leaves holes, as does a thread that died while it set up a chunk.
            let size = self.word(offset + 8);
            let whole = size >= BLOCK && size <= self.size - offset;
            if whole {
                let records = offset + wire::CHUNK_HEAD as u64 * 8..offset + size;
                chunks.push((self.word(offset), records));
            }
            offset += if whole { size } else { BLOCK };
        }
        chunks.sort_by_key(|(stream, _)| *stream);
        chunks
    }

    /// Visits each record with its place in the file.
    pub fn records(
        &self,
        spans: &[Span],
        mut visit: impl FnMut(Record, Span) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut bytes = Vec::new();
        for span in spans {
            bytes.resize((span.end - span.start) as usize, 0);
            self.file.read_exact_at(&mut bytes, span.start)?;
            let (mut rest, mut offset) = (&mut bytes[..], span.start);
            while let Some(record) = rest.split_off_mut(..Record(rest).head().words as usize * 8) {
                if record.is_empty() {
                    break;
                }
                let start = offset;
                offset += record.len() as u64;
                self.convert_times(record);
                visit(Record(record), start..offset)?;
            }
        }
        Ok(())
    }

    /// A record's time is its first field, and a call's own time the second.
    fn convert_times(&self, record: &mut [u8]) {
        match (Record(record).kind(), record.as_chunks_mut().0) {
            (kind::ENTER | kind::LEAVE, [_, time, own, ..]) => {
                *time = self.clock.time(u64::from_ne_bytes(*time)).to_ne_bytes();
                *own = self.clock.duration(u64::from_ne_bytes(*own)).to_ne_bytes();
            }
            (kind::CALLBACK_ENTER | kind::CALLBACK_EXIT | kind::OBSERVATION, [_, time, ..]) => {
                *time = self.clock.time(u64::from_ne_bytes(*time)).to_ne_bytes();
            }
            _ => {}
        }
    }

    /// Visits one thread's calls as they returned, then those that never did, innermost first.
    pub fn calls(
        &self,
        spans: &[Span],
        mut visit: impl FnMut(Call) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut open = OpenCalls::default();
        self.records(spans, |record, _| open.feed(record).map_or(Ok(()), &mut visit))?;
        while let Some(call) = open.pop(None) {
            visit(call)?;
        }
        Ok(())
    }
}

/// The calls that a thread has entered and not left. A callback nests them.
#[derive(Default)]
pub struct OpenCalls {
    /// Kept beyond `depth` for their capacity.
    entries: Vec<Vec<u8>>,
    depth: usize,
}

impl OpenCalls {
    /// Returns the call that `record` ends.
    pub fn feed<'a>(&'a mut self, record: Record<'a>) -> Option<Call<'a>> {
        match record.kind() {
            kind::LEAVE => self.pop(Some(record)),
            kind::ENTER => {
                self.entries.resize_with(self.entries.len().max(self.depth + 1), Vec::new);
                record.0.clone_into(&mut self.entries[self.depth]);
                self.depth += 1;
                None
            }
            _ => None,
        }
    }

    fn pop<'a>(&'a mut self, exit: Option<Record<'a>>) -> Option<Call<'a>> {
        self.depth = self.depth.checked_sub(1)?;
        let entry = Record(&self.entries[self.depth]);
        Some(Call { api: entry.api(), entry, exit })
    }
}

/// A record, or the words of a blob.
#[derive(Clone, Copy, Default)]
pub struct Record<'a>(pub &'a [u8]);

impl<'a> Record<'a> {
    /// 0 beyond the end.
    pub fn word(self, index: usize) -> u64 {
        self.0.as_chunks().0.get(index).map_or(0, |&word| u64::from_ne_bytes(word))
    }

    pub fn words(self) -> impl Iterator<Item = u64> + 'a {
        self.0.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word))
    }

    pub fn head(self) -> Head {
        Head::from_word(self.word(0))
    }

    pub fn kind(self) -> u8 {
        self.head().kind
    }

    pub fn api(self) -> Api {
        let api = Api::ALL.get(usize::from(self.head().api));
        api.copied()
            .filter(|&api| api < Api::HsaInit || api.family() == Family::Cuda)
            .unwrap_or(Api::Unknown)
    }

    /// The tags and bytes of the blobs from word `first` on.
    pub fn blobs(self, first: usize) -> impl Iterator<Item = (u32, &'a [u8])> {
        let mut rest = self.0.get(first * 8..).unwrap_or_default();
        std::iter::from_fn(move || {
            let head = Record(rest.split_off(..8)?).word(0);
            let length = (head >> 32) as usize;
            Some((head as u32, &rest.split_off(..length.next_multiple_of(8))?[..length]))
        })
    }

    pub fn blob(self, first: usize, wanted: u32) -> Option<&'a [u8]> {
        self.blobs(first).find(|(tag, _)| *tag == wanted).map(|(_, bytes)| bytes)
    }
}

#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub api: Api,
    pub entry: Record<'a>,
    /// `None` if it never returned.
    pub exit: Option<Record<'a>>,
}

impl<'a> Call<'a> {
    pub fn name(&self) -> &'a [u8] {
        match self.api {
            Api::Unknown => self.input(tag::NAME).unwrap_or(b"clUnknown"),
            Api::CudaOther => self.input(tag::NAME).unwrap_or(b"cuUnknown"),
            api => api.name().as_bytes(),
        }
    }

    pub fn is_cuda(&self) -> bool {
        self.api.family() == Family::Cuda
    }

    pub fn start(&self) -> u64 {
        self.entry.word(enter::START)
    }

    pub fn end(&self) -> Option<u64> {
        self.exit.map(|exit| exit.word(leave::END))
    }

    /// A word of the `LEAVE` record, or 0.
    pub fn exit_word(&self, field: usize) -> u64 {
        self.exit.unwrap_or_default().word(field)
    }

    pub fn value(&self, position: usize) -> u64 {
        self.entry.word(enter::ARGUMENTS + position)
    }

    /// 0 if the call has no such argument.
    pub fn get(&self, arg: Arg) -> u64 {
        self.api.position(arg).map_or(0, |position| self.value(position))
    }

    pub fn input(&self, tag: u32) -> Option<&'a [u8]> {
        let count = match self.api {
            Api::Unknown => wire::UNKNOWN_ARGUMENTS,
            api => api.signature().args.len(),
        };
        self.entry.blob(enter::ARGUMENTS + count, tag)
    }

    pub fn output(&self, tag: u32) -> Option<&'a [u8]> {
        self.exit?.blob(leave::BLOBS, tag)
    }

    /// What an argument pointed to, before the call for an input and after it for an output.
    pub fn target(&self, arg: Arg) -> Option<&'a [u8]> {
        let position = self.api.position(arg)? as u32;
        self.input(position).or_else(|| self.output(position))
    }

    /// Takes one of [`flag`].
    pub fn has_flag(&self, flag: u8) -> bool {
        self.exit.is_some_and(|exit| exit.head().flags & flag != 0)
    }

    /// The handle or address returned.
    pub fn result(&self) -> u64 {
        if self.has_flag(flag::UNWOUND) { 0 } else { self.exit_word(leave::RESULT) }
    }

    pub fn status(&self) -> i32 {
        match self.api.signature().returns {
            _ if self.api == Api::Unknown => 0,
            _ if self.has_flag(flag::UNWOUND) && self.exit_word(leave::RESULT) != 0 => {
                Status::UNKNOWN_ERROR.0
            }
            Returns::Status => self.exit_word(leave::RESULT) as i32,
            _ => (self.target(Arg::Errcode).and_then(|bytes| bytes.try_into().ok()))
                .map_or(0, i32::from_ne_bytes),
        }
    }

    /// Present for a successful command, and for a creation from bytes.
    pub fn outcome(&self) -> Option<Record<'a>> {
        self.output(tag::OUTCOME).map(Record)
    }
}
