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

/// Whether the module is one of NVIDIA's, such as cuBLAS or NCCL.
pub fn is_cuda_library(module: &str) -> bool {
    let names =
        ["cublas", "cudnn", "cufft", "curand", "cusolver", "cusparse", "cutensor", "nccl", "npp"];
    file_name(module)
        .strip_prefix("lib")
        .is_some_and(|it| names.iter().any(|name| it.starts_with(name)))
}

/// The innermost Python frame of an installed package, if the script calls that.
pub fn package_frame(frames: &[Frame]) -> Option<&Frame> {
    let mut inner = frames.iter().take_while(|frame| frame.kind != FrameKind::Python);
    inner.find(|frame| frame.kind == FrameKind::PythonPackage)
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

/// Whether some of the frames are those of the user's own Python code.
pub fn has_script(frames: &[Frame]) -> bool {
    frames.iter().any(|frame| frame.kind == FrameKind::Python)
}

/// Whether `frame`, one of `frames`, is native code of the Python interpreter. The recorder leaves
/// most of these out, but not those of a copied or an embedded interpreter.
pub fn is_interpreter(frame: &Frame, frames: &[Frame]) -> bool {
    let runs_bytecode = |it: &Frame| it.function.starts_with("_PyEval_EvalFrame");
    file_name(&frame.module).starts_with("python")
        || frames.iter().any(|it| it.module == frame.module && runs_bytecode(it))
}

/// Whether `frame`, one of `frames`, is code that the user has installed rather than written.
pub fn is_installed(frame: &Frame, frames: &[Frame]) -> bool {
    // A package's native module can have line information too.
    let is_packaged = || frame.module.contains("-packages/") || frame.module.contains("/lib/");
    match frame.kind {
        FrameKind::Python => false,
        FrameKind::PythonPackage => true,
        FrameKind::Native => {
            is_system_file(&frame.file)
                || has_script(frames) && (is_packaged() || is_interpreter(frame, frames))
        }
    }
}

/// The position of the innermost frame in the user's own source, else of the first with a line.
pub fn source_frame(frames: &[Frame]) -> Option<usize> {
    (0..frames.len())
        .filter(|&index| !frames[index].file.is_empty() && frames[index].line > 0)
        .min_by_key(|&index| is_installed(&frames[index], frames))
}

/// The part of a stack that the recorder shows when it cannot read Python frames.
pub fn native_frames(frames: &[Frame]) -> &[Frame] {
    own_frames(&frames[..frames.iter().take_while(|it| it.kind == FrameKind::Native).count()])
}

/// What stacks have in common if they end in the same line of the program: the file and the line's
/// number, or without those, the module and the function.
pub fn line_key(frames: &[Frame]) -> Option<(&str, u32, &str)> {
    let frames = own_frames(frames);
    match source_frame(frames) {
        Some(index) => Some((&frames[index].file, frames[index].line, "")),
        None => frames.first().map(|frame| (&*frame.module, 0, &*frame.function)),
    }
}
