//! Reference counts, and what the model forgets when it cannot see what happened.

use super::object::Data;
use super::{Model, Object, ObjectId, Observer};
use crate::api::{Api, Arg, Effect, ObjectKind};
use crate::{Call, Format, Place, Value};

impl Model<'_> {
    /// Whether the trace shows every creation, retain and release of the object.
    #[inline]
    pub fn is_counted(&self, object: &Object) -> bool {
        self.objects.is_counted(object)
    }

    /// Whether the object's handle is certainly dead: released, and not handed out again.
    #[inline]
    pub fn is_surely_released(&self, object: &Object) -> bool {
        self.objects.is_surely_released(object)
    }

    /// Whether another object or an unfinished command keeps a released object alive.
    pub fn is_kept_alive(&self, object: &Object) -> bool {
        let unfinished = |command| !self.order.is_complete(command);
        object.has_dependants()
            || match &object.data {
                Data::Event(event) => {
                    event.command.is_some_and(unfinished) && !event.is_user_event()
                }
                Data::Queue(queue) => !self.order.is_idle(queue.id),
                Data::Kernel(kernel) => kernel.last_launch.is_some_and(unfinished),
                Data::Memory(memory) => self
                    .unfinished_accesses(memory.root)
                    .any(|past| past.access.object == object.id),
                _ => false,
            }
    }

    /// Reports released handles among the arguments, and returns the object of the first one.
    #[inline]
    pub(super) fn check_handles(
        &mut self,
        call: &Call,
        observer: &mut impl Observer,
    ) -> Option<ObjectId> {
        if let Effect::Release(kind) | Effect::Retain(kind) = call.api().effect() {
            return self.check_handle(kind, counted_handle(kind, call)?, call, observer);
        }
        let mut subject = None;
        for (position, kind) in call.api().handles() {
            for &handle in call.list_at(position).unwrap_or_default() {
                let object = self.check_handle(kind, handle, call, observer);
                subject = if position == 0 { object } else { subject };
            }
        }
        subject
    }

    #[inline(always)]
    fn check_handle(
        &mut self,
        kind: ObjectKind,
        handle: u64,
        call: &Call,
        observer: &mut impl Observer,
    ) -> Option<ObjectId> {
        match self.objects.find(kind, handle) {
            Some(object) if object.is_live() => Some(object.id),
            _ => self.check_dead_handle(kind, handle, call, observer),
        }
    }

    #[cold]
    fn check_dead_handle(
        &mut self,
        kind: ObjectKind,
        handle: u64,
        call: &Call,
        observer: &mut impl Observer,
    ) -> Option<ObjectId> {
        let Some(object) = self.objects.find(kind, handle) else {
            if handle != 0 && call.succeeded() && self.info.format != Format::Recorded {
                self.objects.expect_unseen_creations(kind);
            }
            return None;
        };
        // Another thread may have released it while this call was under way.
        if self.is_surely_released(object) && object.counted().time <= call.place.time {
            observer.stale(self, call, object);
        }
        Some(object.id)
    }

    pub(super) fn retain(&mut self, call: &Call, subject: Option<ObjectId>) {
        let Some(object) = subject.and_then(|id| self.objects.recount(id, call.place)) else {
            return;
        };
        // Reviving an object that nothing kept alive leaves its count unknown.
        object.is_exempt |= !object.is_live() && !object.has_dependants();
        object.references = object.references.saturating_add(1);
    }

    #[inline]
    pub(super) fn release(
        &mut self,
        kind: ObjectKind,
        call: &Call,
        subject: Option<ObjectId>,
        observer: &mut impl Observer,
    ) {
        if kind == ObjectKind::Queue {
            self.flush(subject);
        }
        let live = subject.filter(|&id| self.objects.get(id).is_some_and(Object::is_live));
        let Some(object) = live.and_then(|id| self.objects.recount(id, call.place)) else { return };
        if object.references > 1 {
            object.references -= 1;
        } else {
            let id = object.id;
            self.end_life(id, call, observer);
        }
    }

    #[inline]
    pub(super) fn end_life(&mut self, id: ObjectId, call: &Call, observer: &mut impl Observer) {
        self.objects.get_mut(id).into_iter().for_each(|object| object.references = 0);
        let Some(object) = self.objects.get(id) else { return };
        observer.released(self, call, object);
        if let Some(memory) = object.memory() {
            self.storage.release(object, memory);
        }
        self.collect(id);
    }

    #[inline]
    pub(super) fn collect(&mut self, id: ObjectId) {
        self.objects.collect(id, |forgotten| {
            if let Some(queue) = forgotten.queue() {
                self.order.retire(queue.id);
            }
        });
    }

    /// Adds a new object. One that still has its handle was freed unseen, since the driver has
    /// handed out the address again.
    #[inline]
    pub(super) fn add_object(
        &mut self,
        kind: ObjectKind,
        handle: u64,
        owner: Option<ObjectId>,
        data: Data,
        call: &Call,
        observer: &mut impl Observer,
    ) -> ObjectId {
        let previous = self
            .objects
            .find(kind, handle)
            .filter(|object| object.is_live())
            .map(|object| object.id);
        if let Some(previous) = previous {
            self.exempt(previous);
            self.end_life(previous, call, observer);
        }
        let is_exempt = !self.info.coverage.filtered.is_empty() && !self.counts_are_shown(kind);
        let object = self.objects.insert(kind, handle, call.place, owner, data);
        object.is_exempt = is_exempt;
        object.id
    }

    /// Whether no filter hides a creation, retain or release of this kind.
    fn counts_are_shown(&self, kind: ObjectKind) -> bool {
        !self.info.coverage.filtered.iter().any(|api| match api.effect() {
            Effect::Create(of) | Effect::Retain(of) | Effect::Release(of) => of == kind,
            Effect::Enqueue(_) => {
                kind == ObjectKind::Event || (kind == ObjectKind::Svm && api.has(Arg::SvmPtrs))
            }
            _ => false,
        })
    }

    /// Starts to track an object that is used without a creation.
    pub(super) fn adopt(
        &mut self,
        kind: ObjectKind,
        handle: u64,
        at: Place,
        data: Data,
    ) -> ObjectId {
        let object = self.objects.insert(kind, handle, at, None, data);
        (object.is_foreign, object.is_exempt) = (true, true);
        object.id
    }

    pub(super) fn exempt(&mut self, id: ObjectId) {
        if let Some(object) = self.objects.get_mut(id) {
            object.is_exempt = true;
        }
    }

    /// An extension call may create objects, wait, flush, bind arguments and touch any memory.
    pub(super) fn unknown_call(&mut self, call: &Call, observer: &mut impl Observer) {
        use ObjectKind::{Context, Event, Kernel, Memory, Program, Queue, Sampler};
        if call.is_unknown_query() {
            return;
        }
        for (_, value) in call.arguments() {
            let handles = match &value {
                Value::Number(handle) => std::slice::from_ref(handle),
                Value::List(handles) => handles,
                _ => &[],
            };
            for (&handle, kind) in handles.iter().flat_map(|h| {
                [Context, Queue, Memory, Sampler, Program, Kernel, Event].map(|k| (h, k))
            }) {
                let Some(object) = self.objects.find(kind, handle).map(|object| object.id) else {
                    continue;
                };
                self.exempt(object);
                self.forget_arguments(object);
            }
        }
        self.objects.doubt_all_released();
        self.order.assume_all_complete();
        observer.gap(self);
    }

    pub(super) fn gap(&mut self, observer: &mut impl Observer) {
        self.objects.doubt_all_counts();
        self.order.assume_all_complete();
        self.storage.forget_mappings();
        self.callbacks.clear();
        observer.gap(self);
    }
}

/// The handle that a retain, a release or an HSA creation counts.
#[inline]
pub(super) fn counted_handle(kind: ObjectKind, call: &Call) -> Option<u64> {
    match kind {
        // The runtime is counted too, but has no handle.
        ObjectKind::HsaRuntime => Some(Api::HsaInit as u64),
        ObjectKind::Svm => call.handle(Arg::SvmPtr),
        _ if kind.is_hsa() => call.handle(Arg::Resource),
        _ => call.handle(*call.api().signature().args.first()?),
    }
}
