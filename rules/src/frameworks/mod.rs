//! Advice in the words of the framework that made a call. Someone who wrote `loss.item()` cannot
//! act on advice about `cudaMemcpyAsync`.

mod cupy;
mod jax;
mod pytorch;

use trace_lint_trace::framework::Framework;

/// A kind of fix that a script can make. Each framework has its own way to write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Idiom {
    /// Upload constant data once.
    KeepConstant,
    /// Do not send data to the host and back.
    StayOnDevice,
    /// Upload only what is used.
    UploadLess,
    /// Keep the host's copy of data that has not changed.
    KeepDownload,
    /// Transfer from and to pinned memory.
    PinUpload,
    PinDownload,
    /// Read a single value later, or not at all.
    DeferScalar,
    /// Read a whole array later.
    DeferDownload,
    /// Read many elements in one transfer.
    ReadAtOnce,
    /// Upload many elements in one transfer.
    UploadAtOnce,
    UploadWithoutWait,
    /// Avoid results whose size depends on the data.
    FixShape,
    /// Leave out an explicit wait.
    DropWait,
    /// Launch many kernels as one.
    LaunchTogether,
    /// Let the allocator keep its memory.
    KeepCache,
    /// Prepare the next step while the device works.
    Prefetch,
    OrderStreams,
    /// Wait for an upload before its source is written.
    AwaitUpload,
    /// Wait for a download before its target is read.
    AwaitDownload,
}

impl Idiom {
    /// `None` if a script of this framework has no way to do it.
    pub(crate) fn in_words_of(self, framework: Framework) -> Option<&'static str> {
        match framework {
            Framework::PyTorch => Some(pytorch::advice(self)),
            Framework::CuPy => Some(cupy::advice(self)),
            Framework::Jax => jax::advice(self),
        }
    }
}
