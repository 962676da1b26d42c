//! The table of calls. The readers, the families and the recorder all work from it.

mod arg;
pub mod constants;
mod effect;
mod table;

use std::sync::LazyLock;

use rustc_hash::FxHashMap;

pub use arg::{Arg, ArgKind};
pub use effect::{CommandKind, Effect, ObjectKind};
pub use table::Api;

use crate::family::Family;

/// The code that a call returned. Its [`Family`] says what it means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Status(pub i32);

impl Status {
    pub const SUCCESS: Self = Self(0);
    /// The call failed, and the trace does not say with which code.
    pub const UNKNOWN_ERROR: Self = Self(i32::MIN);
    /// The trace does not say what the call returned. It is taken to have succeeded.
    pub const UNRECORDED: Self = Self(i32::MIN + 1);
}

/// The C return type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Returns {
    Status,
    /// A handle or an address; null on failure.
    Pointer,
    Nothing,
}

/// One row of the table.
#[derive(Debug)]
pub struct Signature {
    pub family: Family,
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

impl Api {
    pub fn signature(self) -> &'static Signature {
        &table::SIGNATURES[self as usize]
    }

    pub fn name(self) -> &'static str {
        self.signature().name
    }

    pub fn effect(self) -> Effect {
        self.signature().effect
    }

    pub fn position(self, arg: Arg) -> Option<usize> {
        let position = POSITIONS[self as usize][arg as usize];
        (position != u8::MAX).then_some(usize::from(position))
    }

    /// The arguments that hold handles, with the kind of their objects.
    pub(crate) fn handle_arguments(self) -> &'static [(Arg, ObjectKind)] {
        static BY_API: LazyLock<Vec<Vec<(Arg, ObjectKind)>>> = LazyLock::new(|| {
            let with_kind = |arg: &Arg| Some((*arg, arg.handle_kind()?));
            let of = |api: &Api| api.signature().args.iter().filter_map(with_kind).collect();
            Api::ALL.iter().map(of).collect()
        });
        &BY_API[self as usize]
    }

    pub fn has(self, arg: Arg) -> bool {
        self.position(arg).is_some()
    }

    /// Whether it runs a compiler or a linker.
    pub fn compiles(self) -> bool {
        self.has(Arg::Options)
    }

    /// Whether the row stands for many functions, so that a call has a name of its own.
    pub fn is_catch_all(self) -> bool {
        matches!(self, Self::Unknown | Self::HsaOther | Self::CudaOther)
            || matches!(self, Self::CudaCall | Self::HipCall)
    }

    pub fn family(self) -> Family {
        self.signature().family
    }

    /// Whether it is a call of unified shared memory or of command buffers. A recorded trace of
    /// format version 1 does not show their arguments by role, so there they are [`Api::Unknown`].
    pub fn is_recent_extension(self) -> bool {
        (Self::HostMemAllocINTEL..=Self::CommandSVMMemFillKHR).contains(&self)
    }

    /// The call of this name. Vendor spellings of a core call, such as `clSVMAllocAMD`, have rows
    /// of their own.
    pub fn from_name(name: &[u8]) -> Option<Self> {
        static BY_NAME: LazyLock<FxHashMap<&[u8], Api>> = LazyLock::new(|| {
            let calls = Api::ALL.iter().filter(|api| api.effect() != Effect::Pseudo);
            calls.map(|&api| (api.name().as_bytes(), api)).collect()
        });
        BY_NAME.get(name).copied()
    }
}
