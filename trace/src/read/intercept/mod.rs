//! The call log of the Intercept Layer for OpenCL Applications.

mod arguments;
mod line;
mod pairing;

use std::io::{self, BufRead, Read};

use super::scan::MAX_LINE;
use super::source::Source;
use super::{Error, token};
use crate::{Call, Coverage, Format, Outcome, TraceInfo};
use line::Line;
use pairing::Pairing;

pub(super) struct Layout {
    /// Before 3.0.3 most enqueues log no wait list, so that none does not mean no dependency.
    logs_wait_lists: bool,
}

pub(super) fn open(head: &[u8]) -> (TraceInfo, Layout) {
    let version = token::split_once(head, b"CLIntercept git description: ").map(|(_, rest)| {
        let word = rest.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        String::from_utf8_lossy(word).into_owned()
    });
    let numbers: Vec<u32> = (version.iter())
        .flat_map(|version| version.trim_start_matches('v').split(['.', '-']).take(3))
        .map_while(|number| number.parse().ok())
        .collect();
    let host_times = token::split_once(head, b">>>> Time: ").is_some();
    let info = TraceInfo {
        format: Format::InterceptLog,
        profiler_version: version,
        coverage: Coverage {
            host_times,
            may_have_threads: true,
            whole_arguments: true,
            ..Coverage::default()
        },
        ..TraceInfo::default()
    };
    (info, Layout { logs_wait_lists: numbers.as_slice() >= [3, 0, 3].as_slice() })
}

impl Layout {
    pub fn replay(
        &self,
        source: &Source,
        outcome: &mut Outcome,
        sink: &mut impl FnMut(&Call),
    ) -> Result<(), Error> {
        let mut pairing = Pairing::new(self.logs_wait_lists);
        let mut reader = source.reader(0..source.len);
        let mut text = Vec::new();
        let mut has_shut_down = false;
        for number in 1.. {
            let Some(had_nuls) = next_line(&mut reader, &mut text)? else { break };
            let text = text.trim_ascii();
            // The program's own output need not end in a line break.
            let logged = memchr::memchr2_iter(b'>', b'<', text)
                .map(|at| &text[at..])
                .find(|rest| rest.starts_with(b">>>> ") || rest.starts_with(b"<<<< "));
            let line = logged.and_then(Line::parse);
            if had_nuls || (has_shut_down && line.is_some()) {
                pairing.lose(
                    number,
                    "calls before this line are lost: a child process overwrote the log",
                    outcome,
                );
                has_shut_down = false;
            }
            match line {
                Some(line) => pairing.add(&line, number, outcome)?,
                None if logged == Some(text) && token::split_once(text, b" cl").is_some() => {
                    pairing.lose(number, "this line is damaged, and was left out", outcome);
                }
                None => has_shut_down |= text.starts_with(b"CLIntercept is shutting down"),
            }
            pairing.emit(outcome, sink);
        }
        pairing.finish(has_shut_down, outcome, sink);
        Ok(())
    }
}

/// Reads a line without the NULs before it, and says whether there were any. What a line has past
/// the limit is dropped.
fn next_line(reader: &mut impl BufRead, text: &mut Vec<u8>) -> io::Result<Option<bool>> {
    let mut had_nuls = false;
    loop {
        match reader.fill_buf()?.iter().take_while(|&&byte| byte == 0).count() {
            0 => break,
            count => reader.consume(count),
        }
        had_nuls = true;
    }
    text.clear();
    if reader.take(MAX_LINE).read_until(b'\n', text)? as u64 == MAX_LINE && !text.ends_with(b"\n") {
        reader.skip_until(b'\n')?;
    }
    Ok((had_nuls || !text.is_empty()).then_some(had_nuls))
}
