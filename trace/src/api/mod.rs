//! The table of OpenCL and HSA calls. The readers, the model and the recorder all work from it.

mod arg;
pub mod constants;
mod status;
mod table;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub use arg::{Arg, ArgKind};
pub use status::Status;
pub use table::Api;

/// What a handle refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum ObjectKind {
    Platform,
    Device,
    Context,
    Queue,
    Memory,
    Sampler,
    Program,
    Kernel,
    Event,
    Svm,
    SsgFile,
    CommandBuffer,
    HsaRuntime,
    HsaQueue,
    HsaSignal,
    HsaExecutable,
    HsaMemory,
    HsaRegistration,
    HsaLock,
    HsaInterop,
    HsaIpc,
    HsaProgram,
    HsaImage,
    HsaSampler,
}

impl ObjectKind {
    pub const COUNT: usize = Self::HsaSampler as usize + 1;
    pub const ALL: [Self; Self::COUNT] = {
        use ObjectKind::*;
        [
            Platform,
            Device,
            Context,
            Queue,
            Memory,
            Sampler,
            Program,
            Kernel,
            Event,
            Svm,
            SsgFile,
            CommandBuffer,
            HsaRuntime,
            HsaQueue,
            HsaSignal,
            HsaExecutable,
            HsaMemory,
            HsaRegistration,
            HsaLock,
            HsaInterop,
            HsaIpc,
            HsaProgram,
            HsaImage,
            HsaSampler,
        ]
    };

    pub fn noun(self) -> &'static str {
        match self {
            Self::Platform => "platform",
            Self::Device => "sub-device",
            Self::Context => "context",
            Self::Queue => "command queue",
            Self::Memory => "memory object",
            Self::Sampler => "sampler",
            Self::Program => "program",
            Self::Kernel => "kernel",
            Self::Event => "event",
            Self::Svm => "SVM allocation",
            Self::SsgFile => "SSG file",
            Self::CommandBuffer => "command buffer",
            Self::HsaRuntime => "HSA runtime reference",
            Self::HsaQueue => "HSA queue",
            Self::HsaSignal => "HSA signal",
            Self::HsaExecutable => "HSA executable",
            Self::HsaMemory => "HSA allocation",
            Self::HsaRegistration => "HSA memory registration",
            Self::HsaLock => "HSA memory lock",
            Self::HsaInterop => "HSA interop mapping",
            Self::HsaIpc => "HSA IPC attachment",
            Self::HsaProgram => "HSA program",
            Self::HsaImage => "HSA image",
            Self::HsaSampler => "HSA sampler",
        }
    }

    pub fn is_hsa(self) -> bool {
        self >= Self::HsaRuntime
    }
}

/// The C return type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Status,
    /// A handle or an address; null on failure.
    Pointer,
    Nothing,
}

/// The graphics API that a memory object is shared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Interop {
    Gl,
    Egl,
    D3d10,
    D3d11,
}

/// What a command does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum CommandKind {
    Launch,
    NativeKernel,
    Read,
    Write,
    Copy,
    Fill,
    Map,
    Unmap,
    Migrate,
    Marker,
    Barrier,
    Acquire,
    Release,
    SvmFree,
    /// Touches its memory object in a way that is not modelled.
    Other,
}

impl CommandKind {
    pub const ALL: [Self; Self::Other as usize + 1] = {
        use CommandKind::*;
        [
            Launch,
            NativeKernel,
            Read,
            Write,
            Copy,
            Fill,
            Map,
            Unmap,
            Migrate,
            Marker,
            Barrier,
            Acquire,
            Release,
            SvmFree,
            Other,
        ]
    };
}

/// What a successful call does to the program's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Changes nothing.
    Query,
    /// Returns new objects, as its result or in [`Arg::Created`] or [`Arg::Resource`].
    Create(ObjectKind),
    Retain(ObjectKind),
    Release(ObjectKind),
    Enqueue(CommandKind),
    /// An effect of its own, such as a build or a wait.
    Special,
    /// Not a call: a fact that the reader puts between the calls.
    Pseudo,
}

/// One row of the table.
#[derive(Debug)]
pub struct Signature {
    pub name: &'static str,
    /// The number in an `.atp` timestamp line. Those above 146 are ours.
    pub id: u16,
    pub returns: Returns,
    pub effect: Effect,
    /// In C order. An HSA row lists only what the model needs, with [`Arg::Skipped`] between.
    pub args: &'static [Arg],
}

/// `POSITIONS[api][arg]`, or `u8::MAX` where the call has no such argument.
static POSITIONS: [[u8; Arg::COUNT]; Api::ALL.len()] = {
    let mut positions = [[u8::MAX; Arg::COUNT]; Api::ALL.len()];
    let mut api = 0;
    while api < Api::ALL.len() {
        let args = table::SIGNATURES[api].args;
        let mut position = 0;
        while position < args.len() {
            positions[api][args[position] as usize] = position as u8;
            position += 1;
        }
        api += 1;
    }
    positions
};

/// No call has more arguments that hold a handle or a list of them.
const MAX_HANDLES: usize = 5;

/// For each call, the positions and kinds of those arguments.
static HANDLES: [[Option<(u8, ObjectKind)>; MAX_HANDLES]; Api::ALL.len()] = {
    let mut handles = [[None; MAX_HANDLES]; Api::ALL.len()];
    let mut api = 0;
    while api < Api::ALL.len() {
        let args = table::SIGNATURES[api].args;
        let (mut position, mut count) = (0, 0);
        while position < args.len() {
            if let Some(kind) = args[position].handle_kind() {
                handles[api][count] = Some((position as u8, kind));
                count += 1;
            }
            position += 1;
        }
        api += 1;
    }
    handles
};

impl Api {
    #[inline]
    pub(crate) fn handles(self) -> impl Iterator<Item = (usize, ObjectKind)> {
        let handles = HANDLES[self as usize].iter().map_while(|handle| *handle);
        handles.map(|(position, kind)| (position.into(), kind))
    }

    #[inline]
    pub fn signature(self) -> &'static Signature {
        &table::SIGNATURES[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.signature().name
    }

    #[inline]
    pub fn effect(self) -> Effect {
        self.signature().effect
    }

    #[inline]
    pub fn position(self, arg: Arg) -> Option<usize> {
        let position = POSITIONS[self as usize][arg as usize];
        (position != u8::MAX).then_some(usize::from(position))
    }

    #[inline]
    pub fn has(self, arg: Arg) -> bool {
        self.position(arg).is_some()
    }

    pub fn is_hsa(self) -> bool {
        self.name().starts_with("hsa_")
    }

    /// Whether it is a call of unified shared memory or of command buffers. Only recorded traces
    /// from format version 2 on show their arguments by role. Elsewhere they are [`Api::Unknown`].
    pub fn is_recent_extension(self) -> bool {
        (Self::HostMemAllocINTEL..=Self::CommandSVMMemFillKHR).contains(&self)
    }

    /// The graphics API that this call creates, acquires or releases objects of.
    pub fn interop(self) -> Option<Interop> {
        use Api::*;
        match self {
            CreateFromGLBuffer
            | CreateFromGLTexture
            | CreateFromGLTexture2D
            | CreateFromGLTexture3D
            | CreateFromGLRenderbuffer
            | EnqueueAcquireGLObjects
            | EnqueueReleaseGLObjects => Some(Interop::Gl),
            CreateFromEGLImageKHR | EnqueueAcquireEGLObjectsKHR | EnqueueReleaseEGLObjectsKHR => {
                Some(Interop::Egl)
            }
            CreateFromD3D10BufferKHR
            | CreateFromD3D10Texture2DKHR
            | CreateFromD3D10Texture3DKHR
            | EnqueueAcquireD3D10ObjectsKHR
            | EnqueueReleaseD3D10ObjectsKHR => Some(Interop::D3d10),
            CreateFromD3D11BufferKHR
            | CreateFromD3D11Texture2DKHR
            | CreateFromD3D11Texture3DKHR
            | EnqueueAcquireD3D11ObjectsKHR
            | EnqueueReleaseD3D11ObjectsKHR => Some(Interop::D3d11),
            _ => None,
        }
    }

    /// The OpenCL call that has this number in an `.atp` timestamp line.
    #[inline]
    pub fn from_id(id: u64) -> Option<Self> {
        // The rows are in order of their ids, of which only 146 is unused.
        let row = Self::ALL.get((id - u64::from(id > 146)) as usize)?;
        (u64::from(row.signature().id) == id).then_some(*row)
    }

    /// The call of this name. Vendor spellings of a core call, such as `clSVMAllocAMD`, have rows
    /// of their own.
    #[inline]
    pub fn from_name(name: &[u8]) -> Option<Self> {
        static BY_NAME: LazyLock<FxHashMap<&[u8], Api>> = LazyLock::new(|| {
            let calls = Api::ALL.iter().filter(|api| api.effect() != Effect::Pseudo);
            calls.map(|&api| (api.name().as_bytes(), api)).collect()
        });
        BY_NAME.get(name).copied()
    }
}
