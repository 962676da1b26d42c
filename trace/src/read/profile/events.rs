//! The events of a profile, as small records in the order of the file. Times are nanoseconds.

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::api::{CommandKind, Status};
use crate::{Frame, StackId};

#[derive(Default)]
pub(in crate::read) struct Events {
    pub calls: Vec<HostCall>,
    pub activities: Vec<Activity>,
    pub ranges: Vec<HostRange>,
    /// What the driver says of some of the calls that wait.
    pub waits: FxHashMap<Correlation, Wait>,
    /// Native frames by [`HostCall::callchain`], innermost first.
    pub callchains: FxHashMap<u32, Vec<Frame>>,
    pub(super) contexts: IndexSet<Context, FxBuildHasher>,
    /// By their context and the profiler's number for them.
    pub(super) streams: IndexMap<(ContextId, u32), StreamKind, FxBuildHasher>,
    names: IndexSet<Box<str>, FxBuildHasher>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::read) struct Name(pub(super) u32);

/// A position in [`Events::contexts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::read) struct ContextId(pub(super) u32);

/// A position in [`Events::streams`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::read) struct Stream(pub(super) u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::read) struct Context {
    pub process: u32,
    pub device: u32,
    pub number: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::read) enum StreamKind {
    Unknown,
    Legacy,
    Blocking,
    NonBlocking,
}

/// What ties a call to its activities. A process numbers its calls in the order of their starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(in crate::read) struct Correlation {
    pub process: u32,
    pub id: u32,
}

#[derive(Clone, Copy)]
pub(in crate::read) struct HostCall {
    pub start: u64,
    pub end: u64,
    pub thread: u64,
    pub name: Name,
    pub correlation: Correlation,
    pub status: Status,
    /// 0 if it has none.
    pub callchain: u32,
    /// Set once all ranges are known.
    pub stack: StackId,
}

/// Something that ran on a device.
#[derive(Clone, Copy)]
pub(in crate::read) struct Activity {
    pub start: u64,
    pub end: u64,
    pub stream: Stream,
    pub correlation: Correlation,
    pub work: Work,
}

#[derive(Clone, Copy)]
pub(in crate::read) enum Work {
    Kernel {
        name: Name,
        shape: Option<LaunchShape>,
    },
    /// Each side is a `LOCATION_` constant, or 0 if unknown.
    Copy {
        from: u8,
        to: u8,
        bytes: Option<u64>,
    },
    Fill {
        bytes: Option<u64>,
    },
    /// A whole graph, whose nodes the profiler did not follow.
    Graph,
}

#[derive(Clone, Copy)]
pub(in crate::read) struct LaunchShape {
    /// In blocks.
    pub grid: [u32; 3],
    pub block: [u32; 3],
}

#[derive(Clone, Copy)]
pub(in crate::read) struct Wait {
    pub context: ContextId,
    /// The stream that waits, or that the host waits for.
    pub stream: Option<Stream>,
    /// Where the awaited event was recorded, and the [`Correlation::id`] of that call.
    pub event: Option<(Stream, u32)>,
}

/// A named span of time on a host thread.
#[derive(Clone, Copy)]
pub(in crate::read) struct HostRange {
    pub start: u64,
    pub end: u64,
    pub thread: u64,
    pub name: Name,
    pub kind: RangeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::read) enum RangeKind {
    /// An operator of PyTorch, such as `aten::item`.
    Operator,
    /// A Python function, named as in `train.py(12): step`.
    Python,
    /// One that the program marked, as with NVTX or `record_function`.
    Marked,
}

impl Work {
    pub(super) fn kind(self) -> CommandKind {
        match self {
            Self::Kernel { .. } => CommandKind::Launch,
            Self::Copy { .. } => CommandKind::Copy,
            Self::Fill { .. } => CommandKind::Fill,
            Self::Graph => CommandKind::Replay,
        }
    }
}

impl Events {
    pub fn name(&mut self, text: &str) -> Name {
        let known = self.names.get_index_of(text);
        Name(known.unwrap_or_else(|| self.names.insert_full(text.into()).0) as u32)
    }

    pub fn text(&self, name: Name) -> &str {
        &self.names[name.0 as usize]
    }

    pub fn context(&mut self, context: Context) -> ContextId {
        ContextId(self.contexts.insert_full(context).0 as u32)
    }

    pub fn stream(&mut self, context: ContextId, number: u32, kind: StreamKind) -> Stream {
        Stream(self.streams.insert_full((context, number), kind).0 as u32)
    }

    /// The stream's context, its number in the file and its kind.
    pub(super) fn describe(&self, stream: Stream) -> (ContextId, u32, StreamKind) {
        let (&(context, number), &kind) =
            self.streams.get_index(stream.0 as usize).expect("streams are never removed");
        (context, number, kind)
    }

    pub fn has_gpu_events(&self) -> bool {
        !self.calls.is_empty() || !self.activities.is_empty()
    }
}
