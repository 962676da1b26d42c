//! Keeps text from a trace from giving commands to a CI runner.
//!
//! Runners look for commands in all that a job prints. GitHub's obeys a line that starts with `::`
//! after any blanks, and `##[` anywhere in a line, as other runners do their own prefixes.

use std::io::{self, Write};

use anstream::adapter::strip_str;

/// Of GitHub Actions, Azure Pipelines and TeamCity. Each follows `##`.
const PREFIXES: [&str; 3] = ["[", "vso[", "teamcity["];

/// Writes one character of each command as an escape. That works on whole lines, since wrapping can
/// put any word first. In JSON, the escape stands for the same text.
struct Inert<W> {
    inner: W,
    unfinished_line: Vec<u8>,
}

impl<W: Write> Inert<W> {
    fn pass_on(&mut self) -> io::Result<()> {
        let mut line = String::from_utf8_lossy(&self.unfinished_line);
        if line.contains("##") {
            for prefix in PREFIXES {
                line = line.replace(&format!("##{prefix}"), &format!(r"#\u0023{prefix}")).into();
            }
        }
        // The stream below may remove the colours. `:::` marks a related place, and is no command.
        let is_command = |line: &str| line.starts_with("::") && !line.starts_with(":::");
        if line.contains("::") && is_command(strip_str(&line).to_string().trim_start()) {
            line = line.replacen(':', r"\u003a", 1).into();
        }
        let result = self.inner.write_all(line.as_bytes());
        self.unfinished_line.clear();
        result
    }
}

impl<W: Write> Write for Inert<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.unfinished_line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.pass_on()?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pass_on()?;
        self.inner.flush()
    }
}

/// Passes what `write` writes on to `out`, without the commands.
pub fn write(
    out: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut inert = Inert { inner: out, unfinished_line: Vec::new() };
    write(&mut inert)?;
    inert.flush()
}
