//! The objects of the traced program.

use std::num::NonZeroU32;
use std::rc::Rc;

use super::{Clock, CommandId, DeviceId, Kernel, Memory, QueueId};
use crate::Place;
use crate::api::ObjectKind;

/// A handle and its generation. Drivers recycle addresses, but never is an id used twice. Ids
/// order objects by creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ObjectId {
    pub(super) serial: NonZeroU32,
    pub(super) slot: Slot,
}

/// Where the table keeps an object. The kinds that come in numbers have a shelf each, so that a
/// million of one kind do not spread out another.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Slot(u32);

impl Slot {
    pub const SHELVES: usize = 4;
    /// Past the end of any shelf.
    pub const NONE: Self = Self(u32::MAX);

    #[inline]
    pub fn shelf_of(kind: ObjectKind) -> usize {
        match kind {
            ObjectKind::Event => 1,
            ObjectKind::Memory | ObjectKind::Svm => 2,
            ObjectKind::Kernel => 3,
            _ => 0,
        }
    }

    #[inline]
    pub fn new(shelf: usize, position: usize) -> Self {
        Self((position * Self::SHELVES + shelf) as u32)
    }

    #[inline]
    pub fn shelf(self) -> usize {
        self.0 as usize % Self::SHELVES
    }

    #[inline]
    pub fn position(self) -> usize {
        self.0 as usize / Self::SHELVES
    }
}

impl ObjectId {
    pub(super) const NONE: Self = Self { serial: NonZeroU32::MIN, slot: Slot::NONE };
}

/// Less than any object's id.
impl Default for ObjectId {
    fn default() -> Self {
        Self { serial: NonZeroU32::MIN, slot: Slot::default() }
    }
}

/// What every look-up reads comes first, to share a line of the cache.
#[derive(Debug)]
#[repr(C)]
pub struct Object {
    pub(super) data: Data,
    pub id: ObjectId,
    pub handle: u64,
    /// The program's own references.
    pub references: u32,
    pub kind: ObjectKind,
    /// Created before the trace began, or by a call that it lacks.
    pub is_foreign: bool,
    /// Its reference count cannot be trusted.
    pub(super) is_exempt: bool,
    /// What it keeps alive: its context, parent buffer, program or queue.
    pub(super) owner: Slot,
    /// How many objects keep it alive.
    pub(super) holders: u32,
    /// Boxed, since most live objects have had neither a retain nor a release.
    pub(super) recount: Option<Box<Recount>>,
    /// For a foreign object, its first use.
    pub created: Place,
}

/// An object's latest retain or release.
#[derive(Clone, Copy, Debug)]
pub(super) struct Recount {
    pub place: Place,
    /// The table's, at that time.
    pub epoch: u32,
}

#[derive(Debug)]
pub(super) enum Data {
    None,
    Context(Box<Context>),
    Queue(Box<Queue>),
    Memory(Box<Memory>),
    Program(Box<Program>),
    Kernel(Box<Kernel>),
    Event(Event),
}

#[derive(Debug, Default)]
pub struct Context {
    /// In order of creation, from 0.
    pub number: u32,
    /// Those it was created for, and those of its queues.
    pub devices: Vec<DeviceId>,
    /// `CL_CONTEXT_INTEROP_USER_SYNC`: the program orders OpenCL against the graphics API.
    pub user_sync: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Queue {
    pub id: QueueId,
    /// In order of creation, from 0.
    pub number: u32,
    pub context_number: u32,
    pub context: Option<ObjectId>,
    pub device: DeviceId,
    /// As the program asked for them. `None` for a foreign queue, which is taken to be in-order.
    pub properties: Option<u64>,
    /// The thread of the latest command.
    pub thread: Option<u64>,
    /// More than one thread has enqueued on it.
    pub is_shared: bool,
}

#[derive(Debug, Default)]
pub struct Program {
    pub context: Option<ObjectId>,
    /// Of its source or binary.
    pub hash: Option<u64>,
    /// Its source includes other files.
    pub includes: bool,
    /// The latest successful build, if that had `-cl-opt-disable` and no `-g`.
    pub unoptimized_build: Option<Place>,
}

#[derive(Debug)]
pub struct Event {
    /// `None` for an event of another API.
    pub command: Option<CommandId>,
    pub(super) after: Option<Rc<Clock>>,
    /// The driver keeps it for a callback, which may then use it.
    pub has_callback: bool,
    pub(super) awaits_callback: bool,
}

impl Event {
    pub fn is_user_event(&self) -> bool {
        self.command.is_some_and(|command| command.queue == QueueId::USER_EVENTS)
    }

    /// The commands that were unfinished and ordered before it when it was enqueued, apart from
    /// those before it on an in-order queue.
    pub fn after(&self) -> Option<&Clock> {
        self.after.as_deref()
    }
}

macro_rules! accessors {
    ($($get:ident, $get_mut:ident: $variant:ident;)*) => {$(
        #[inline]
        pub fn $get(&self) -> Option<&$variant> {
            if let Data::$variant(data) = &self.data { Some(data) } else { None }
        }

        #[inline]
        pub(super) fn $get_mut(&mut self) -> Option<&mut $variant> {
            if let Data::$variant(data) = &mut self.data { Some(data) } else { None }
        }
    )*};
}

impl Object {
    accessors! {
        context, context_mut: Context;
        queue, queue_mut: Queue;
        memory, memory_mut: Memory;
        program, program_mut: Program;
        kernel, kernel_mut: Kernel;
        event, event_mut: Event;
    }

    #[inline]
    pub fn is_live(&self) -> bool {
        self.references > 0
    }

    /// The latest retain or release, else the creation.
    #[inline]
    pub fn counted(&self) -> Place {
        self.recount.as_ref().map_or(self.created, |recount| recount.place)
    }

    /// Whether another object keeps it alive, as a sub-buffer does its parent.
    pub fn has_dependants(&self) -> bool {
        self.holders > 0
    }

    /// What a user would call it.
    pub fn noun(&self) -> &'static str {
        match &self.data {
            Data::Memory(memory) if !self.is_foreign => memory.noun(),
            Data::Event(event) if event.is_user_event() => "user event",
            _ => self.kind.noun(),
        }
    }
}
