//! Opens a trace of any format and streams its calls in time order.

mod atp;
mod intercept;
mod kineto;
mod nsight;
mod profile;
mod read_ahead;
mod record;
mod scan;
mod sniff;
mod source;
mod token;

use std::io::{self, Read};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

use crate::framework::Framework;
use crate::{Call, Frame, Outcome, StackId, TraceInfo, framework};
use record::Record;
use scan::LineIndex;
use sniff::Sniffed;
use source::Source;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("not a trace that trace-lint can read: {0}")]
    NotATrace(&'static str),
    #[error("the trace holds no calls: {0}")]
    NoCalls(String),
    #[error("the trace exceeds a limit: {0}")]
    Limit(String),
    #[error("the trace has format version {0}, which needs a newer trace-lint")]
    NewerFormat(u64),
    #[error(
        "cannot create a temporary file in {}; set TMPDIR to a writable directory ({})",
        std::env::temp_dir().display(), .0
    )]
    NoTemporaryFile(io::Error),
}

/// A trace with more is refused, since each thread costs memory while the trace is read.
const MAX_THREADS: usize = 100_000;

impl Error {
    fn too_many_threads() -> Self {
        Self::Limit("over 100,000 threads".to_owned())
    }
}

/// An open file of one format.
trait Reader: Send + Sync {
    /// Hands `sink` every record in the order that [`Trace::replay`] promises. Counts them in
    /// `outcome`, and notes there what could not be read.
    fn read(&self, outcome: &mut Outcome, sink: &mut dyn FnMut(&Record)) -> Result<(), Error>;

    fn estimated_records(&self) -> u64;

    /// Whether the line `number`, which holds `text`, may be shown around the call at `call_line`.
    fn may_show(&self, _call_line: u32, _number: u32, _text: &str) -> bool {
        false
    }

    /// The text to show for these lines, if the file has no line per call.
    fn own_lines(&self, _wanted: RangeInclusive<u32>) -> Option<Vec<(u32, String)>> {
        None
    }

    /// Whether the file has kernel dispatches, which are worth a report even without any call.
    fn has_dispatches(&self) -> bool {
        false
    }
}

/// An open trace. It can be replayed any number of times.
pub struct Trace {
    source: Arc<Source>,
    info: TraceInfo,
    lines: LineIndex,
    reader: Box<dyn Reader>,
    /// What opening found, which every replay starts from.
    opened: Outcome,
}

impl Trace {
    /// Opens a file of any name, also gzip-compressed or with a byte-order mark. Markers and call
    /// sites in side files beside it are read too.
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::new(Source::open(path)?, Some(path))
    }

    /// Reads a stream that cannot seek, such as standard input, through a private temporary file.
    pub fn from_reader(reader: impl Read) -> Result<Self, Error> {
        Self::new(Source::spool(reader)?, None)
    }

    /// Reads plain trace text from memory.
    pub fn from_text(text: impl Into<Vec<u8>>) -> Result<Self, Error> {
        Self::new(Source::memory(text.into()), None)
    }

    fn new(source: Source, path: Option<&Path>) -> Result<Self, Error> {
        let source = Arc::new(source);
        let format = sniff::format(&source.read(0..sniff::HEAD)?)?;
        let scan = match format {
            Sniffed::Atp | Sniffed::InterceptLog => scan::scan(&source, format == Sniffed::Atp)?,
            Sniffed::Kineto | Sniffed::Sqlite => Default::default(),
        };
        let mut opened = Outcome::default();
        if let Some(cause) = &source.broke_off {
            let line = scan.line_count.max(1);
            opened.problem(line, format!("the compressed data breaks off: {cause}"));
            opened.cut_short("the file is cut short");
        }
        let (mut info, reader) = match format {
            Sniffed::Atp => atp::open(&source, &scan, path, &mut opened)?,
            Sniffed::InterceptLog => intercept::open(&source, &scan)?,
            Sniffed::Kineto => kineto::open(&source, &mut opened)?,
            Sniffed::Sqlite => nsight::open(&source, &mut opened)?,
        };
        let known = (format == Sniffed::Kineto).then_some(Framework::PyTorch);
        info.framework_calls = framework::calls(&opened.stacks, known);
        Ok(Self { source, info, lines: scan.index, reader, opened })
    }

    pub fn info(&self) -> &TraceInfo {
        &self.info
    }

    /// Innermost first. Empty where the trace has no call site.
    pub fn frames(&self, stack: StackId) -> &[Frame] {
        self.opened.frames(stack)
    }

    /// The number of calls to expect, for a progress bar.
    pub fn estimated_records(&self) -> u64 {
        self.reader.estimated_records()
    }

    /// Hands `sink` every call and pseudo-call of every thread, in time order: a release or
    /// `clSetUserEventStatus` at its start, since other threads can see its effect before it
    /// returns, and any other call at its end.
    pub fn replay(&self, sink: impl FnMut(&Call)) -> Result<Outcome, Error> {
        let mut outcome = self.opened.clone();
        read_ahead::replay(&*self.reader, &mut outcome, sink)?;
        outcome.problems.sort_by_key(|problem| problem.line);
        if outcome.records == 0 && !self.reader.has_dispatches() {
            return Err(Error::NoCalls(match outcome.problems.first() {
                Some(problem) => format!("line {}: {}", problem.line, problem.message),
                None => "the program probably ended before any was written".to_owned(),
            }));
        }
        Ok(outcome)
    }

    /// The numbered text of `line` and of the calls up to `radius` lines around it. The header and
    /// a program's own output are never included. The text is raw: it may hold control characters.
    pub fn lines_around(&self, line: u32, radius: u32) -> Result<Vec<(u32, String)>, Error> {
        let wanted = line.saturating_sub(radius).max(1)..=line.saturating_add(radius);
        if let Some(lines) = self.reader.own_lines(wanted.clone()) {
            return Ok(lines);
        }
        let mut lines = self.lines.read(&self.source, wanted)?;
        lines.retain(|(number, text)| self.reader.may_show(line, *number, text));
        Ok(lines)
    }
}
