//! Trace text that several threads can read at any offset.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::{Error, sniff};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Keeps a compression bomb from filling the disk.
const MAX_SPOOLED: u64 = 32 << 30;

enum Store {
    File(File),
    Memory(Vec<u8>),
}

pub(super) struct Source {
    store: Store,
    /// The file that holds exactly these bytes, if one with a name does.
    pub path: Option<PathBuf>,
    /// Fixed at opening, so that a trace that is still growing reads as one cut short.
    pub len: u64,
    /// Why decompression stopped early.
    pub broke_off: Option<String>,
}

impl Source {
    pub fn memory(text: Vec<u8>) -> Self {
        Self { len: text.len() as u64, store: Store::Memory(text), path: None, broke_off: None }
    }

    pub fn open(path: &Path) -> Result<Self, Error> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(Error::NotATrace("it is a directory"));
        }
        let mut reader = BufReader::new(file);
        // Neither gzip's magic number nor a byte-order mark is printable ASCII.
        let plain = reader.fill_buf()?.first().is_some_and(u8::is_ascii_graphic);
        if !(plain && metadata.is_file()) {
            return Self::spool(reader);
        }
        let (store, path) = (Store::File(reader.into_inner()), Some(path.to_owned()));
        Ok(Self { store, path, len: metadata.len(), broke_off: None })
    }

    pub fn spool(mut reader: impl Read) -> Result<Self, Error> {
        let mut magic = Vec::new();
        reader.by_ref().take(2).read_to_end(&mut magic)?;
        let compressed = magic == GZIP_MAGIC;
        let reader = magic.chain(reader);
        let bytes: Box<dyn Read> =
            if compressed { Box::new(MultiGzDecoder::new(reader)) } else { Box::new(reader) };
        let mut text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);

        let mut file = tempfile::tempfile().map_err(Error::NoTemporaryFile)?;
        let (mut len, mut broke_off) = (0, None);
        let mut piece = Vec::new();
        while broke_off.is_none() {
            piece.clear();
            match text.by_ref().take(sniff::HEAD).read_to_end(&mut piece) {
                Ok(0) => break,
                Ok(_) => {}
                Err(error) if compressed => broke_off = Some(error.to_string()),
                Err(error) => return Err(error.into()),
            }
            if len == 0 {
                if piece.is_empty() {
                    return Err(Error::NotATrace("it is a damaged gzip file"));
                }
                sniff::format(&piece)?;
            }
            file.write_all(&piece)?;
            len += piece.len() as u64;
            if len > MAX_SPOOLED {
                return Err(Error::Limit("a stream or a gzip file may hold 32 GiB".to_owned()));
            }
        }
        Ok(Self { store: Store::File(file), path: None, len, broke_off })
    }

    /// The bytes of `range` that exist.
    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; range.end.min(self.len).saturating_sub(range.start) as usize];
        self.reader(range).read_exact(&mut bytes)?;
        Ok(bytes)
    }

    /// Reads `range` from its start, without a buffer.
    pub fn reader(&self, range: Range<u64>) -> RangeReader<'_> {
        RangeReader { source: self, range: range.start..range.end.min(self.len) }
    }

    /// Reads `range` from its start, for taking line by line.
    pub fn buffered(&self, range: Range<u64>) -> impl BufRead + '_ {
        BufReader::with_capacity(32 << 10, self.reader(range))
    }
}

pub(super) struct RangeReader<'a> {
    source: &'a Source,
    /// What is left to read.
    range: Range<u64>,
}

impl Read for RangeReader<'_> {
    fn read(&mut self, target: &mut [u8]) -> io::Result<usize> {
        let Range { start, end } = self.range;
        let len = end.saturating_sub(start).min(target.len() as u64) as usize;
        if len == 0 {
            return Ok(0);
        }
        let count = match &self.source.store {
            Store::File(file) => read_at(file, &mut target[..len], start)?,
            Store::Memory(text) => (&text[start as usize..]).read(&mut target[..len])?,
        };
        if count == 0 {
            return Err(io::Error::other("the file shrank while it was being read"));
        }
        self.range.start += count as u64;
        Ok(count)
    }
}

#[cfg(unix)]
fn read_at(file: &File, target: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::unix::fs::FileExt::read_at(file, target, offset)
}

#[cfg(windows)]
fn read_at(file: &File, target: &mut [u8], offset: u64) -> io::Result<usize> {
    std::os::windows::fs::FileExt::seek_read(file, target, offset)
}
