//! A parsed line, before it has its place among the threads.

use crate::api::{Api, Effect, Status};
use crate::call::{Arena, Span};
use crate::device::DeviceKind;
use crate::{Call, Place, StackId};

/// Later times are damage. The bound keeps sums of a few times from overflowing.
pub(super) const MAX_TIME: u64 = 1 << 62;

#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub api: Api,
    pub map_device: DeviceKind,
    pub status: Status,
    pub result: u64,
    pub repeats: u32,
    /// The name of a call that the table lacks.
    pub own_name: Span,
    pub values: Span,
}

impl Entry {
    pub fn new(api: Api, values: Span) -> Self {
        Self {
            api,
            map_device: DeviceKind::Unknown,
            status: Status::SUCCESS,
            result: 0,
            repeats: 1,
            own_name: Span::default(),
            values,
        }
    }

    pub fn gap() -> Self {
        Self::new(Api::Gap, Span::default())
    }

    #[inline]
    pub fn call<'a>(&self, arena: &'a Arena, at: Position) -> Call<'a> {
        let Position { thread, index, line, start, end } = at;
        Call {
            place: Place { time: start, thread, index, line, stack: StackId::NONE, api: self.api },
            end,
            status: self.status,
            result: self.result,
            repeats: self.repeats,
            returned: true,
            map_device: self.map_device,
            execution: None,
            details: None,
            own_name: self.own_name,
            values: self.values.of(&arena.values),
            arena,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    pub thread: u64,
    pub index: u32,
    pub line: u32,
    pub start: u64,
    pub end: u64,
}

/// Whether other threads can see the call's effect before it returns: a released address can come
/// back from another thread's creation, and a user event wakes its waiters.
#[inline]
pub(super) fn acts_at_start(api: Api) -> bool {
    api == Api::SetUserEventStatus || matches!(api.effect(), Effect::Release(_))
}
