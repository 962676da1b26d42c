//! Where reports and messages go. A file is replaced whole or not at all.

pub mod inert;

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anstream::AutoStream;
use anyhow::{Context, Result, ensure};
use trace_lint_rules::Severity;
use trace_lint_trace::{Error, Trace};

use crate::render::style;
use crate::sources;
use crate::text::Text;

/// In the head of every HTML report, which is how a later run knows that it may replace one.
pub const HTML_MARK: &str = r#"<meta name="generator" content="trace-lint">"#;

/// Writes to standard output, in colour only where that is wanted. A closed pipe is no error.
pub fn stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let stream = AutoStream::auto(io::stdout().lock());
    finish_stream(stream, |out| inert::write(out, write)).context("cannot write to standard output")
}

fn finish_stream(
    stream: impl Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut out = BufWriter::new(stream);
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// Tells the user something on standard error.
pub fn say(severity: Severity, message: impl Display) {
    say_as(&style::paint(style::of(severity), severity.as_str()), message);
}

/// Like [`say`], after a label of the caller's.
pub fn say_as(label: &str, message: impl Display) {
    let message = Text::from(message.to_string()).multiline();
    // With standard error gone, there is nobody to tell.
    let _ = inert::write(&mut anstream::stderr(), |out| writeln!(out, "{label}: {message}"));
}

/// A file that has been checked to be ours to write.
pub struct Destination {
    path: PathBuf,
    /// A device or a pipe, which is written in place.
    is_stream: bool,
}

impl Destination {
    /// A file that the user named. It must not be one of `inputs`, a trace or source code.
    pub fn file(path: &Path, inputs: &[&Path]) -> Result<Self> {
        let check = || {
            ensure!(!path.is_dir(), "it is a directory");
            ensure!(path != Path::new("-"), "standard output has the report; name a file");
            let is_stream = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"]
                .iter()
                .any(|name| path.starts_with(name))
                || path.metadata().is_ok_and(|metadata| !metadata.is_file());
            if is_stream {
                return Ok(Self { path: path.to_owned(), is_stream });
            }
            let path = resolve(path)?;
            ensure!(!inputs.iter().any(|input| is_same(input, &path)), "this run needs that file");
            if path.exists() {
                ensure!(!sources::has_source_name(&path), "it would replace source code");
                let is_trace =
                    !matches!(Trace::open(&path), Err(Error::NotATrace(_) | Error::Io(_)));
                ensure!(!is_trace, "it would replace a trace");
            }
            Self::writable(path)
        };
        check().with_context(|| format!("cannot write to {}", Text::path(path)))
    }

    /// `index.html` in `directory`, unless another program's file has that name.
    pub fn html(directory: &Path) -> Result<Self> {
        let path = directory.join("index.html");
        let check = || {
            if let Ok(metadata) = path.symlink_metadata() {
                let mut head = Vec::new();
                if metadata.is_file() {
                    File::open(&path)?.take(1024).read_to_end(&mut head)?;
                }
                ensure!(
                    String::from_utf8_lossy(&head).contains(HTML_MARK),
                    "it is not a report of trace-lint; move it, or choose another directory"
                );
            }
            Self::writable(resolve(&path)?)
        };
        check().with_context(|| format!("cannot write to {}", Text::path(&path)))
    }

    /// Finds out now what would otherwise show only after a long recording.
    fn writable(path: PathBuf) -> Result<Self> {
        ensure!(
            !path.metadata().is_ok_and(|file| file.permissions().readonly()),
            "it is read-only"
        );
        let existing = path.ancestors().skip(1).find(|ancestor| ancestor.exists()).unwrap_or(&path);
        ensure!(existing.is_dir(), "{} is not a directory", Text::path(existing));
        tempfile::tempfile_in(existing)?;
        Ok(Self { path, is_stream: false })
    }

    /// Like [`Self::file`]. No path, or `-`, stands for standard output.
    pub fn report(path: Option<&Path>, inputs: &[&Path]) -> Result<Option<Self>> {
        path.filter(|path| *path != Path::new("-")).map(|path| Self::file(path, inputs)).transpose()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Makes the directories that are missing.
    pub fn write(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let result = if self.is_stream {
            File::options()
                .append(true)
                .open(&self.path)
                .and_then(|file| finish_stream(file, |out| inert::write(out, write)))
        } else {
            self.replace(write)
        };
        result.with_context(|| format!("cannot write to {}", Text::path(&self.path)))
    }

    fn replace(&self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let directory = self.path.parent().unwrap_or(Path::new("."));
        fs::create_dir_all(directory)?;
        // Unlike `tempfile_in`, this gives the permissions of any new file.
        let mut file = tempfile::Builder::new()
            .prefix(".trace-lint-")
            .make_in(directory, |path| File::create_new(path))?;
        if let Ok(metadata) = self.path.metadata() {
            file.as_file().set_permissions(metadata.permissions())?;
        }
        finish_stream(&mut file, write)?;
        file.persist(&self.path)?;
        Ok(())
    }
}

/// The absolute path without links, of a file that need not exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        match component {
            std::path::Component::ParentDir => drop(resolved.pop()),
            _ => resolved.push(component),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    Ok(resolved)
}

fn is_same(input: &Path, resolved: &Path) -> bool {
    // Comparing opens both, which would block on a pipe.
    resolve(input).is_ok_and(|input| input == resolved)
        || (input.is_file() && same_file::is_same_file(input, resolved).unwrap_or(false))
}
