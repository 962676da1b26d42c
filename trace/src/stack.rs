//! Which frame of a call stack is the line that a user would change.

use crate::{Frame, FrameKind};

/// Of a path from any operating system.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}

/// Whether the file belongs to a toolchain or to an installed library.
pub fn is_system_file(file: &str) -> bool {
    let file = file.replace('\\', "/");
    let directories = ["/usr/include/", "/usr/local/include/", "/usr/lib/", "/rustc/"];
    let parts = ["/include/CL/", "/include/c++/", "/.cargo/registry/"];
    directories.iter().any(|directory| file.starts_with(directory))
        || parts.iter().any(|part| file.contains(part))
}

/// The frames up to the program's entry. Those of the C runtime beyond it differ between machines.
pub fn own_frames(frames: &[Frame]) -> &[Frame] {
    let is_runtime = |frame: &Frame| {
        let libraries = ["libc.so", "libc-2.", "libpthread", "ld-linux", "ld-musl"];
        libraries.iter().any(|name| file_name(&frame.module).starts_with(name))
            || frame.function == "_start"
    };
    if frames.last().is_some_and(|frame| frame.kind != FrameKind::Native) {
        return frames;
    }
    let main = frames.iter().position(|frame| frame.function == "main");
    let frames = main.map_or(frames, |main| &frames[..=main]);
    &frames[..frames.iter().rposition(|frame| !is_runtime(frame)).map_or(0, |last| last + 1)]
}

/// The position of the innermost frame in the user's own source, else of the first with a line.
pub fn source_frame(frames: &[Frame]) -> Option<usize> {
    let has_script = frames.iter().any(|frame| frame.kind == FrameKind::Python);
    let is_installed = |frame: &Frame| match frame.kind {
        FrameKind::Python => false,
        FrameKind::PythonPackage => true,
        // A package's native module can have line information too.
        FrameKind::Native => {
            let is_packaged = frame.module.contains("-packages/") || frame.module.contains("/lib/");
            is_system_file(&frame.file) || (has_script && is_packaged)
        }
    };
    (0..frames.len())
        .filter(|&index| !frames[index].file.is_empty() && frames[index].line > 0)
        .min_by_key(|&index| is_installed(&frames[index]))
}
