//! Reference counts, stale handles, and what the model forgets when it cannot see what happened.

use super::blind_spot::BlindSpot;
use super::object::Data;
use super::{Model, Object, ObjectId, Observer, WaitKind};
use crate::api::{CommandKind, Effect, ObjectKind};
use crate::operation::{Handle, Operation, ReleaseWait};
use crate::{Call, Place};

impl Model<'_> {
    /// Whether the trace shows every creation, retain and release of the object.
    pub fn is_counted(&self, object: &Object) -> bool {
        self.objects.is_counted(object)
    }

    /// Whether the object's handle is certainly dead: released, and not handed out again.
    pub fn is_surely_released(&self, object: &Object) -> bool {
        self.objects.is_surely_released(object)
    }

    /// Whether another object or an unfinished command keeps a released object alive.
    pub fn is_kept_alive(&self, object: &Object) -> bool {
        let is_unfinished = |command| !self.order.is_complete(command);
        object.has_dependants()
            || match &object.data {
                Data::Event(event) => event.command().is_some_and(is_unfinished),
                Data::Queue(queue) => !self.order.is_idle(queue.id),
                Data::Kernel(kernel) => kernel.last_launch.is_some_and(|(id, _)| is_unfinished(id)),
                Data::Memory(_) => self.unfinished_accesses(object).next().is_some(),
                _ => false,
            }
    }

    /// Tells `observer` of each released handle among the call's arguments.
    pub(super) fn check_handles(
        &mut self,
        call: &Call,
        operation: &Operation,
        observer: &mut impl Observer,
    ) {
        match *operation {
            Operation::Retain(object) | Operation::Release { object, .. } => {
                self.check_handle(object, call, observer);
            }
            _ => {
                for &(arg, kind) in call.api().handle_arguments() {
                    for &handle in call.handles_in(arg) {
                        self.check_handle((kind, handle), call, observer);
                    }
                }
            }
        }
    }

    fn check_handle(&mut self, handle: Handle, call: &Call, observer: &mut impl Observer) {
        match (self.objects.find(handle), handle) {
            (Some(object), _) if object.is_live() => {}
            (Some(object), _) => {
                // Another thread may have released it while this call was under way.
                if self.is_surely_released(object) && object.counted().time <= call.place.time {
                    observer.stale(self, call, object);
                }
            }
            (None, (_, 0)) => {}
            (None, (kind, _)) if self.objects.has_forgotten(kind) => {
                self.blind_spots.insert(BlindSpot::TooManyReleases);
            }
            // The trace lacks the call that made this object, so it may lack others too.
            (None, (kind, _)) if call.succeeded() && !self.info.shows_every_call() => {
                self.objects.note_unseen_creation(Some(kind), super::CallId::MAX);
            }
            (None, _) => {}
        }
    }

    pub(super) fn retain(&mut self, handle: Handle, at: Place) {
        let Some(object) = self.objects.find_mut(handle) else { return };
        // Reviving an object that nothing kept alive leaves its count unknown.
        object.is_exempt |= !object.is_live() && !object.has_dependants();
        object.references = object.references.saturating_add(1);
        object.recount = Some(Box::new((at, self.call)));
    }

    pub(super) fn wait_before_release(
        &mut self,
        handle: Handle,
        waits: ReleaseWait,
        call: &Call,
        observer: &mut impl Observer,
    ) {
        let object = self.objects.find(handle);
        let allocation =
            object.filter(|_| handle.0 == ObjectKind::Allocation).and_then(Object::memory);
        let is_queued = allocation.is_some_and(|memory| memory.properties.is_queued);
        let last_use = allocation.and_then(|memory| memory.usage.last_use);
        if handle.0 == ObjectKind::Context && waits == ReleaseWait::Everything {
            self.reset_contexts.extend(object.map(|context| context.id));
        }
        match waits {
            ReleaseWait::Uses => return self.complete_uses(handle),
            ReleaseWait::Everything if !is_queued => {
                return self.wait_for_everything(call, observer);
            }
            ReleaseWait::Everything => {
                self.conclude(WaitKind::SideEffect, &Default::default(), None, call, observer);
            }
            ReleaseWait::Nothing => {}
        }
        // The driver frees it at once, whatever still uses it.
        if let Some((command, _)) = last_use {
            self.reliance.rely_on(&self.order, command, call.place);
        }
    }

    pub(super) fn release(&mut self, handle: Handle, call: &Call, observer: &mut impl Observer) {
        let Some(object) = self.objects.find_mut(handle) else { return };
        if let Some(queue) = object.queue() {
            self.order.flush(queue.id);
        }
        if !object.is_live() {
            return;
        }
        object.references -= 1;
        object.recount = Some(Box::new((call.place, self.call)));
        if !object.is_live() {
            let id = object.id;
            self.end_life(id, call, observer);
        }
    }

    fn end_life(&mut self, id: ObjectId, call: &Call, observer: &mut impl Observer) {
        let Some(object) = self.objects.get(id) else { return };
        observer.released(self, call, object);
        self.forget_object(id);
    }

    pub(super) fn forget_object(&mut self, id: ObjectId) {
        match self.objects.get(id).map(|object| &object.data) {
            Some(Data::Memory(_)) => self.forget_memory(id),
            Some(Data::Graph(_)) => self.forget_graph(id),
            Some(Data::Context(_)) => self.contexts.retain(|&other| other != id),
            _ => {}
        }
        self.index_low_half(id);
        self.objects.collect(id);
    }

    /// Adds a new object. One that still has its handle was freed unseen, since the driver has
    /// handed out the address again.
    pub(super) fn add_object(
        &mut self,
        handle: Handle,
        owner: Option<ObjectId>,
        data: Data,
        call: &Call,
        observer: &mut impl Observer,
    ) {
        owner.into_iter().for_each(|owner| self.objects.hold(owner));
        if let Some(previous) = self.objects.find_mut(handle).filter(|object| object.is_live()) {
            (previous.is_exempt, previous.references) = (true, 0);
            let id = previous.id;
            self.end_life(id, call, observer);
        }
        // A framework keeps what it creates for later use.
        let framework = self.info.framework_call(call.place.stack).map(|call| call.framework);
        self.blind_spots.extend(framework.map(BlindSpot::Pools));
        let is_exempt = framework.is_some() || self.filter_hides_counts(handle.0);
        let object = self.objects.insert(handle, call.place, owner, data);
        (object.is_exempt, object.launches_before) = (is_exempt, self.launches);
        let id = object.id;
        self.contexts.extend((handle.0 == ObjectKind::Context).then_some(id));
        self.register_memory(id);
        self.index_low_half(id);
        self.note_initial_content(id, call);
        self.objects.get(id).into_iter().for_each(|object| observer.created(self, call, object));
    }

    fn filter_hides_counts(&self, kind: ObjectKind) -> bool {
        self.info.coverage.filtered.iter().any(|api| match api.effect() {
            Effect::Create(of) | Effect::Retain(of) | Effect::Release(of) => of == kind,
            Effect::Enqueue(CommandKind::Free) if kind == ObjectKind::Allocation => true,
            Effect::Enqueue(_) => kind == ObjectKind::Event,
            _ => false,
        })
    }

    /// The object with this handle. If its creation is not in the trace, it is added as foreign.
    pub(super) fn find_or_adopt(
        &mut self,
        handle: Handle,
        at: Place,
        data: impl FnOnce(&mut Self) -> Data,
    ) -> ObjectId {
        if let Some(object) = self.objects.find_current(handle) {
            return object.id;
        }
        let data = data(self);
        let object = self.objects.insert(handle, at, None, data);
        (object.is_foreign, object.is_exempt) = (true, true);
        let id = object.id;
        self.register_memory(id);
        self.index_low_half(id);
        id
    }

    /// A query may return an object that the program has released, and that it may then use.
    pub(super) fn hand_out(&mut self, kind: ObjectKind, handles: Option<&[u64]>) {
        let Some(handles) = handles else {
            return self.objects.note_unseen_creation(Some(kind), self.call);
        };
        for &handle in handles {
            if let Some(object) = self.objects.find_mut((kind, handle)) {
                object.is_exempt |= !object.is_live();
            }
        }
    }

    /// An unknown call may create objects, wait, flush, bind arguments and touch any memory. It
    /// cannot set a user event.
    pub(super) fn unknown_call(&mut self, call: &Call, observer: &mut impl Observer) {
        use ObjectKind::*;
        for (_, value) in call.arguments() {
            for &handle in value.numbers() {
                for kind in
                    [Context, Queue, Memory, Allocation, Sampler, Program, Kernel, Event, Graph]
                {
                    let Some(object) = self.objects.find_mut((kind, handle)) else { continue };
                    object.is_exempt = true;
                    match &mut object.data {
                        Data::Kernel(kernel) => kernel.forget_arguments(),
                        Data::Graph(graph) => graph.is_incomplete = true,
                        _ => {}
                    }
                }
            }
        }
        self.blind_spots.insert(BlindSpot::UnknownCall(self.names.intern(&call.name())));
        self.objects.note_unseen_creation(None, self.call);
        self.assume_anything(call.place, observer);
    }

    pub(super) fn gap(&mut self, at: Place, observer: &mut impl Observer) {
        self.objects.note_gap();
        self.order.assume_user_events_set();
        self.mappings = Default::default();
        self.callbacks = Default::default();
        self.assume_anything(at, observer);
    }

    /// The trace lacks the commands from before the window, so they may have used every object.
    pub(super) fn open_window(&mut self, at: Place, observer: &mut impl Observer) {
        let ids: Vec<_> = self.objects.all().map(|object| object.id).collect();
        for id in ids {
            self.usage_mut(id).into_iter().for_each(|usage| usage.is_used = true);
        }
        self.assume_anything(at, observer);
    }

    fn assume_anything(&mut self, at: Place, observer: &mut impl Observer) {
        self.reliance.note_unknown_call(at);
        self.order.assume_all_complete();
        self.forget_contents();
        self.forget_context_waits();
        observer.gap(self);
    }
}
