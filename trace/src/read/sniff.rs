//! Tells the format from the content, or says what else the file seems to be.

use memchr::memmem;

use super::{Error, kineto};

/// How much of a file is looked at. A log can begin with the program's own output.
pub(super) const HEAD: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sniffed {
    Atp,
    InterceptLog,
    Kineto,
    Sqlite,
}

const NOT_KINETO: &str = "it seems to be JSON, but not that of torch.profiler";
const NSIGHT_REPORT: &str = "it is a report of Nsight Systems; export it with `nsys export \
                             --type sqlite FILE`, and check the .sqlite file";

const OTHER_FORMATS: [(&[u8], &str); 15] = [
    (b"NVIDIA Tegra Profiler Report", NSIGHT_REPORT),
    (b"\x7fELF", "it is an executable; to record it, use `trace-lint run -- PROGRAM`"),
    (b"MZ", "it is a Windows executable"),
    (b"#!", "it is a script; to record it, use `trace-lint run -- PROGRAM`"),
    (b"PK\x03\x04", "it is a zip archive; unpack it first"),
    (b"\xfd7zXZ", "it is compressed with xz; unpack it first"),
    (b"\x28\xb5\x2f\xfd", "it is compressed with zstd; unpack it first"),
    (b"BZh", "it is compressed with bzip2; unpack it first"),
    (b"%PDF", "it is a PDF document"),
    (b"\x89PNG", "it is a PNG image"),
    (b"//", "it seems to be a graphics frame trace or source code"),
    (b"#", "it seems to be a CSV profile, such as an .occupancy file, or source code"),
    (b"<", "it seems to be HTML or XML"),
    (b"{", NOT_KINETO),
    (b"[", NOT_KINETO),
];

pub(super) fn format(head: &[u8]) -> Result<Sniffed, Error> {
    if head.starts_with(b"SQLite format 3\0") {
        return Ok(Sniffed::Sqlite);
    }
    let head = head.trim_ascii_start();
    let has_key = |key: &str| memmem::find(head, key.as_bytes()).is_some();
    let is_kineto =
        || head.starts_with(b"{") && (has_key(kineto::EVENTS) || has_key(kineto::DEVICES));
    let lines = || head.split(|&byte| byte == b'\n' || byte == 0).map(<[u8]>::trim_ascii);
    let starts_atp = |line: &[u8]| {
        line.starts_with(b"TraceFileVersion=")
            || (line.starts_with(b"=====") && line.ends_with(b" Output====="))
    };
    let starts_log = |line: &[u8]| {
        line.starts_with(b"CLIntercept (")
            || (line.starts_with(b">>>> ") && memmem::find(line, b" cl").is_some())
    };
    let found = lines().find_map(|line| match () {
        () if starts_atp(line) => Some(Sniffed::Atp),
        () if starts_log(line) => Some(Sniffed::InterceptLog),
        () => None,
    });
    let other = OTHER_FORMATS.iter().find(|(magic, _)| head.starts_with(magic));
    let is_tar = head.get(257..262) == Some(b"ustar");
    match (found, other) {
        (None, _) if is_kineto() => Ok(Sniffed::Kineto),
        _ if is_tar => Err(Error::NotATrace("it is a tar archive; unpack it first")),
        (_, None) if head.contains(&b'\r') && !head.contains(&b'\n') && !head.contains(&0) => {
            Err(Error::NotATrace("its lines end in CR alone; convert them to LF"))
        }
        // A log starts with whatever the program printed, but never with a binary header.
        (Some(Sniffed::InterceptLog), Some((magic, _))) if magic.len() == 1 => {
            Ok(Sniffed::InterceptLog)
        }
        (_, Some((_, seems))) => Err(Error::NotATrace(seems)),
        (Some(format), None) => Ok(format),
        (None, None) if head.is_empty() => Err(Error::NotATrace("it is empty")),
        (None, None) if head.contains(&0) => Err(Error::NotATrace("it is binary data")),
        (None, None) => Err(Error::NotATrace(
            "it is text with no trace header and no logged call in its first MiB",
        )),
    }
}
