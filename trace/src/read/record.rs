//! What every reader produces: a call that owns its data.

use std::rc::Rc;

use crate::api::{Api, Arg, Effect, Status};
use crate::device::DeviceKind;
use crate::{Details, DeviceTimes, StackId};

/// Later times are damage. The bound keeps sums of a few times from overflowing.
pub(super) const MAX_TIME: u64 = 1 << 62;

/// The owned form of a [`crate::Value`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Argument {
    Unknown,
    Null,
    Number(u64),
    List(Vec<u64>),
    Text(Vec<u8>),
}

impl From<Option<u64>> for Argument {
    fn from(number: Option<u64>) -> Self {
        number.map_or(Self::Unknown, Self::Number)
    }
}

/// Which function was called, with which arguments and result.
#[derive(Clone)]
pub(super) struct Invocation {
    pub api: Api,
    /// Empty unless the table of calls lacks the function.
    pub own_name: Vec<u8>,
    /// In the order of the function's row in the table.
    pub arguments: Vec<Argument>,
    pub status: Status,
    pub result: u64,
    pub repeats: u32,
    pub map_device: DeviceKind,
}

impl Invocation {
    pub fn new(api: Api, arguments: Vec<Argument>) -> Self {
        Self {
            api,
            own_name: Vec::new(),
            arguments,
            status: Status::SUCCESS,
            result: 0,
            repeats: 1,
            map_device: DeviceKind::Unknown,
        }
    }

    /// Stands where calls are missing or unreadable.
    pub fn gap() -> Self {
        Self::new(Api::Gap, Vec::new())
    }

    /// The row that the function's name has, even where this call is taken as an unknown one.
    pub fn named_api(&self) -> Api {
        match self.api {
            Api::Unknown => Api::from_name(&self.own_name).unwrap_or(Api::Unknown),
            api => api,
        }
    }

    pub fn argument(&self, arg: Arg) -> Option<&Argument> {
        self.arguments.get(self.api.position(arg)?)
    }

    /// Does nothing if the function has no such argument.
    pub fn set(&mut self, arg: Arg, value: Argument) {
        if let Some(position) = self.api.position(arg) {
            self.arguments[position] = value;
        }
    }
}

/// Where and when a call was made. See [`crate::Place`].
#[derive(Clone, Copy, Default)]
pub(super) struct Position {
    pub thread: u64,
    pub index: u32,
    pub line: u32,
    pub start: u64,
    pub end: u64,
}

/// The owned form of a [`crate::Execution`].
#[derive(Default)]
pub(super) struct Execution {
    pub times: Option<DeviceTimes>,
    pub queue_number: u32,
    pub context_number: u32,
    pub device: Vec<u8>,
    pub kernel: Vec<u8>,
    pub bytes: Option<u64>,
}

/// The owned form of a [`crate::Call`].
pub(super) struct Record {
    /// Calls that are written alike can share one.
    pub invocation: Rc<Invocation>,
    pub at: Position,
    pub stack: StackId,
    pub returned: bool,
    pub execution: Option<Box<Execution>>,
    pub details: Option<Box<Details>>,
}

impl Record {
    pub fn new(invocation: impl Into<Rc<Invocation>>, at: Position) -> Self {
        Self {
            invocation: invocation.into(),
            at,
            stack: StackId::NONE,
            returned: true,
            execution: None,
            details: None,
        }
    }
}

/// Whether other threads can see the call's effect before it returns: a released address can come
/// back from another thread's creation, and a user event wakes its waiters.
pub(super) fn acts_at_start(api: Api) -> bool {
    api == Api::SetUserEventStatus || matches!(api.effect(), Effect::Release(_))
}
