//! Replays calls into the state of the traced program: objects, kernel arguments, mappings, devices
//! and the order of commands. It keeps what is live, never every call.
//!
//! Where the trace is silent the model assumes what causes no finding, such as that a command is
//! complete, and marks what it assumed.

mod address_map;
mod bytes;
mod clock;
mod command;
mod create;
mod devices;
mod enqueue;
mod handles;
mod image;
mod kernel;
mod lifetime;
mod memory;
mod names;
mod object;
mod object_map;
mod objects;
mod observer;
mod order;
mod queries;
mod runs;
mod touch;
mod unfinished;
mod wait;

use rustc_hash::FxHashMap;

pub use address_map::AddressMap;
pub use bytes::Bytes;
pub use clock::Clock;
pub use command::{Access, Command, HostAccess, HsaCommand, Launch, PastAccess, Touch};
pub use devices::{Device, DeviceHints, DeviceId};
pub use kernel::{Argument, Binding, Kernel};
pub use memory::{Mapping, Memory, Shape};
pub use names::Name;
pub use object::{Context, Event, Object, ObjectId, Program, Queue};
pub use object_map::ObjectMap;
pub use observer::Observer;
pub use order::{CommandId, Order, QueueId};
pub use wait::{Wait, WaitKind};

use crate::api::{Api, Arg, Effect, ObjectKind};
use crate::{Call, Format, Place, TraceInfo};

/// A callback that a thread is inside of.
#[derive(Clone, Copy, Debug)]
pub struct Callback {
    /// The call that registered it.
    pub registered_by: Api,
    /// That call, for an event's callback.
    pub registered_at: Option<Place>,
    pub entered: u64,
}

pub struct Model<'t> {
    info: &'t TraceInfo,
    objects: objects::Objects,
    order: Order,
    devices: devices::Devices,
    storage: memory::Storage,
    unfinished: unfinished::Unfinished,
    names: names::Names,
    callbacks: FxHashMap<u64, Vec<Callback>>,
    /// Where the callbacks of events that have not run yet were registered.
    registrations: FxHashMap<u64, Place>,
    /// Creation calls so far, failed ones included, which is how a legacy trace numbers them.
    queues_created: u32,
    contexts_created: u32,
    /// A handle has been passed as an 8-byte kernel argument.
    is_64_bit: bool,
    /// Reused by each command.
    accesses: Vec<Access>,
    /// Reused by each command and wait.
    clock: Clock,
}

impl<'t> Model<'t> {
    pub fn new(info: &'t TraceInfo, hints: &DeviceHints) -> Self {
        Self {
            info,
            objects: objects::Objects::default(),
            order: Order::default(),
            devices: devices::Devices::new(info, hints),
            storage: memory::Storage::default(),
            unfinished: unfinished::Unfinished::default(),
            names: names::Names::default(),
            callbacks: FxHashMap::default(),
            registrations: FxHashMap::default(),
            queues_created: 0,
            contexts_created: 0,
            is_64_bit: false,
            accesses: Vec::new(),
            clock: Clock::default(),
        }
    }

    /// Applies the next call, and tells `observer` what it does. A failed call changes nothing.
    #[inline]
    pub fn apply(&mut self, call: &Call, observer: &mut impl Observer) {
        let effect = call.api().effect();
        let subject =
            if effect == Effect::Pseudo { None } else { self.check_handles(call, observer) };
        observer.call(self, call);
        match effect {
            _ if call.api().is_recent_extension() && effect != Effect::Query => {
                self.unknown_call(call, observer)
            }
            Effect::Create(kind) => self.create(kind, call, observer),
            _ if call.status.is_error() && call.returned => {}
            Effect::Enqueue(kind) => self.enqueue(kind, call, observer),
            Effect::Special => self.special(call, subject, observer),
            _ if !call.returned => {}
            Effect::Query => self.learn(call, subject, observer),
            Effect::Retain(_) => self.retain(call, subject),
            Effect::Release(kind) => self.release(kind, call, subject, observer),
            Effect::Pseudo => self.pseudo(call, observer),
        }
    }

    /// `subject` is the object that the first argument names.
    #[inline]
    fn special(&mut self, call: &Call, subject: Option<ObjectId>, observer: &mut impl Observer) {
        match call.api() {
            Api::Finish => self.finish_queue(call, observer),
            Api::WaitForEvents => self.wait_for_events(call, observer),
            _ if !call.returned => {}
            Api::SetKernelArg => self.set_argument(call, subject, observer),
            Api::SetKernelArgSVMPointer | Api::SetKernelArgSVMPointerAMD => {
                self.set_svm_argument(call, subject)
            }
            Api::SetKernelExecInfo | Api::SetKernelExecInfoAMD => self.set_exec_info(subject),
            Api::Flush => self.flush(subject),
            Api::SetUserEventStatus => self.set_user_event(subject),
            Api::SetEventCallback => self.register_callback(call, subject),
            Api::SetCommandQueueProperty => self.set_queue_property(call, subject),
            Api::BuildProgram | Api::CompileProgram => self.build(call, subject),
            Api::HsaAmdMemoryAsyncCopy | Api::HsaAmdMemoryAsyncCopyRect => {
                self.hsa_command(call, observer)
            }
            Api::Unknown => self.unknown_call(call, observer),
            _ => {}
        }
    }

    fn pseudo(&mut self, call: &Call, observer: &mut impl Observer) {
        match call.api() {
            Api::CallbackEnter => self.enter_callback(call, observer),
            Api::CallbackExit => self.leave_callback(call),
            Api::HsaDispatch => self.hsa_command(call, observer),
            Api::DeviceNamed => self.devices.named(call),
            Api::Gap => self.gap(observer),
            _ => {}
        }
    }

    pub fn info(&self) -> &'t TraceInfo {
        self.info
    }

    pub fn order(&self) -> &Order {
        &self.order
    }

    pub fn name(&self, name: Name) -> &str {
        self.names.get(name)
    }

    /// A live object, or one that was released recently.
    #[inline]
    pub fn object(&self, id: ObjectId) -> Option<&Object> {
        self.objects.get(id)
    }

    /// The newest object with this handle, live or released.
    #[inline]
    pub fn find(&self, kind: ObjectKind, handle: u64) -> Option<&Object> {
        self.objects.find(kind, handle)
    }

    /// The object that a handle argument of `call` names.
    #[inline]
    pub fn argument(&self, call: &Call, arg: Arg) -> Option<&Object> {
        self.find(arg.handle_kind()?, call.handle(arg)?)
    }

    #[inline]
    pub fn memory(&self, id: ObjectId) -> Option<&Memory> {
        self.object(id)?.memory()
    }

    #[inline]
    pub fn queue(&self, id: ObjectId) -> Option<&Queue> {
        self.object(id)?.queue()
    }

    /// What the object keeps alive: an event's queue, a kernel's program, a sub-buffer's parent.
    pub fn owner(&self, object: &Object) -> Option<&Object> {
        self.objects.at(object.owner)
    }

    /// The id of the object that was last created or first seen.
    #[inline]
    pub fn newest_object(&self) -> ObjectId {
        self.objects.newest
    }

    /// The objects that the program still references, in no useful order.
    pub fn live_objects(&self) -> impl Iterator<Item = &Object> {
        self.objects.all().filter(|object| object.is_live())
    }

    /// Whether the last calls may be missing though the trace looks whole. The legacy profiler
    /// writes on a timer and when a context is released, but not when the program exits.
    pub fn may_lack_last_calls(&self) -> bool {
        let is_unflushed = |kind| matches!(kind, ObjectKind::Context | ObjectKind::HsaRuntime);
        self.info.format == Format::LegacyAtp
            && self.live_objects().any(|object| is_unflushed(object.kind))
    }

    /// The innermost callback that the thread of `place` is inside of.
    pub fn callback(&self, place: Place) -> Option<&Callback> {
        self.callbacks.get(&place.thread)?.last()
    }
}
