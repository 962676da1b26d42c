//! Queues that their context orders against each other, as CUDA's streams.
//!
//! A command on the legacy default stream waits for all earlier ones on the context's blocking
//! streams, and their later commands wait for it. Non-blocking streams take no part in that.

use std::hash::BuildHasher;

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::object::Data;
use super::order::Dependencies;
use super::{Model, Object, ObjectId, Observer, QueueId, Route, WaitKind};
use crate::api::ObjectKind;
use crate::operation::{QueueMode, Stream};
use crate::{Call, Place};

/// How a queue is ordered against the others of its context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Coupling {
    /// It is no stream. Its commands reach the device only with a flush.
    None,
    NonBlocking,
    Blocking,
    Legacy,
}

#[derive(Debug, Default)]
pub(super) struct Streams {
    legacy: Option<QueueId>,
    /// The blocking streams that have had commands since the legacy stream's latest.
    since_legacy: IndexSet<QueueId, FxBuildHasher>,
    /// The streams that have had commands since the latest wait for the whole context.
    active: IndexSet<QueueId, FxBuildHasher>,
    last_wait: Option<Place>,
    /// The thread of the latest command, and whether any other has had one.
    thread: Option<u64>,
    is_shared: bool,
}

impl Model<'_> {
    fn streams(&mut self, context: Option<ObjectId>) -> Option<&mut Streams> {
        Some(&mut self.objects.get_mut(context?)?.context_mut()?.streams)
    }

    pub(super) fn new_stream(&mut self, context: Option<ObjectId>, coupling: Coupling) -> Data {
        let own = context.and_then(|id| self.object(id)?.context());
        let (number, device) =
            own.map_or((0, None), |own| (own.number, own.devices.first().copied()));
        let device = device.unwrap_or_else(|| self.devices.with_handle(0));
        self.devices.mark_used(device);
        let route = Route::Queue { context: number, queue: self.queues_created - 1 };
        let mode = QueueMode { is_in_order: true, is_profiled: false };
        let mut data = self.open_queue(route, context, device, Some(mode));
        if let Data::Queue(queue) = &mut data {
            queue.coupling = coupling;
            if let Some(streams) = self.streams(context).filter(|_| coupling == Coupling::Legacy) {
                streams.legacy = Some(queue.id);
            }
        }
        data
    }

    /// A stream that the trace does not create is taken to be blocking, which can only add order.
    pub(super) fn stream_of(&mut self, context: u64, stream: Stream, at: Place) -> ObjectId {
        let context = self.id_of(ObjectKind::Context, context);
        let (handle, coupling) = match stream {
            Stream::Legacy => (FxBuildHasher.hash_one(context), Coupling::Legacy),
            Stream::PerThread => (FxBuildHasher.hash_one((context, at.thread)), Coupling::Blocking),
            Stream::Created(handle) => (handle, Coupling::Blocking),
        };
        self.find_or_adopt((ObjectKind::Queue, handle), at, |model| {
            model.queues_created += 1;
            model.new_stream(context, coupling)
        })
    }

    /// The other streams whose commands come before anything new on this queue.
    fn coupled_streams(&mut self, queue: ObjectId) -> Vec<QueueId> {
        let Some(&queue) = self.queue(queue) else { return Vec::new() };
        let newest = self.order.newest(queue.id);
        let others: Vec<QueueId> = match (queue.coupling, self.streams(queue.context)) {
            (Coupling::Legacy, Some(streams)) => streams.since_legacy.iter().copied().collect(),
            (Coupling::Blocking, Some(streams)) => streams.legacy.into_iter().collect(),
            _ => Vec::new(),
        };
        let is_newer =
            |other: &QueueId| self.order.newest(*other) > newest && !self.order.is_idle(*other);
        others.into_iter().filter(is_newer).collect()
    }

    /// Adds the commands that the legacy default stream puts before anything new on this queue.
    /// Returns whether there are any.
    pub(super) fn add_coupled(&mut self, queue: ObjectId, waits: &mut Dependencies) -> bool {
        let others = self.coupled_streams(queue);
        others.iter().for_each(|&other| waits.add(self.order.whole_queue(other)));
        !others.is_empty()
    }

    /// Notes a command on a stream, which needs no flush.
    pub(super) fn note_stream_command(&mut self, queue: ObjectId, thread: u64) {
        let Some(&queue) = self.queue(queue).filter(|queue| queue.coupling != Coupling::None)
        else {
            return;
        };
        self.order.flush(queue.id);
        let Some(streams) = self.streams(queue.context) else { return };
        streams.is_shared |= streams.thread.replace(thread).is_some_and(|last| last != thread);
        streams.active.insert(queue.id);
        match queue.coupling {
            Coupling::Legacy => streams.since_legacy.clear(),
            Coupling::Blocking => _ = streams.since_legacy.insert(queue.id),
            Coupling::NonBlocking | Coupling::None => {}
        }
    }

    pub(super) fn wait_for_context(
        &mut self,
        handle: u64,
        call: &Call,
        observer: &mut impl Observer,
    ) {
        let context = self.id_of(ObjectKind::Context, handle);
        let Some(streams) = self.streams(context) else {
            return self.wait_for_everything(call, observer);
        };
        let (active, is_shared) = (std::mem::take(&mut streams.active), streams.is_shared);
        let mut covered_at = streams.last_wait.replace(call.place);
        let (mut waits, mut is_covered) = (Dependencies::default(), !is_shared);
        for queue in active {
            covered_at = self.order.newest(queue).and_then(|newest| self.order.awaited_at(newest));
            is_covered &= covered_at.is_some();
            waits.add(self.order.whole_queue(queue));
        }
        self.conclude(WaitKind::Context, &waits, covered_at.filter(|_| is_covered), call, observer);
    }

    /// For a call that waits for the device as a side effect, such as a free.
    pub(super) fn wait_for_everything(&mut self, call: &Call, observer: &mut impl Observer) {
        let mut waits = Dependencies::default();
        self.order.assume_everything(&mut waits);
        self.conclude(WaitKind::SideEffect, &waits, None, call, observer);
    }

    /// An unknown call may have put work on any stream, so the next wait is not redundant.
    pub(super) fn forget_context_waits(&mut self) {
        for context in self.contexts.clone() {
            self.streams(Some(context)).into_iter().for_each(|streams| streams.last_wait = None);
        }
    }

    /// What a reset destroys counts as left at exit, unless the program goes on to create more.
    pub(super) fn drop_reset_objects(&mut self) {
        for context in std::mem::take(&mut self.reset_contexts) {
            let is_inside =
                |object: &&Object| object.id != context && object.owner == Some(context);
            let ids: Vec<_> =
                self.live_objects().filter(is_inside).map(|object| object.id).collect();
            for id in ids {
                self.objects
                    .get_mut(id)
                    .into_iter()
                    .for_each(|object| (object.is_exempt, object.references) = (true, 0));
                self.forget_object(id);
            }
        }
    }
}
