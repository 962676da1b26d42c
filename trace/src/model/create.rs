//! Calls that create objects.

use super::lifetime::counted_handle;
use super::object::Data;
use super::{Context, Event, Model, Object, ObjectId, Observer, Program, Queue};
use crate::api::constants::{
    CL_CONTEXT_INTEROP_USER_SYNC, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROPERTIES,
};
use crate::api::{Api, Arg, ObjectKind};
use crate::{Call, Place};

impl Model<'_> {
    pub(super) fn create(&mut self, kind: ObjectKind, call: &Call, observer: &mut impl Observer) {
        self.queues_created += u32::from(kind == ObjectKind::Queue);
        self.contexts_created += u32::from(kind == ObjectKind::Context);
        if !call.succeeded() {
            // A handle can come back beside an error, and the program may release it.
            if call.result != 0 {
                self.objects.doubt_released(kind);
            }
            return;
        }
        let single = if kind.is_hsa() { counted_handle(kind, call) } else { Some(call.result) };
        let handles = match single.filter(|_| !call.api().has(Arg::Created)) {
            Some(0) | None => call.list(Arg::Created),
            Some(_) => Some(single.as_slice()),
        };
        let Some(handles) = handles else { return self.objects.doubt_released(kind) };
        for (position, &handle) in handles.iter().enumerate().filter(|(_, handle)| **handle != 0) {
            self.create_one(kind, handle, position, call, observer);
        }
    }

    fn create_one(
        &mut self,
        kind: ObjectKind,
        handle: u64,
        position: usize,
        call: &Call,
        observer: &mut impl Observer,
    ) {
        use ObjectKind::{HsaIpc, HsaLock, HsaRegistration, HsaRuntime};
        let existing = self.objects.find(kind, handle).filter(|object| object.is_live());
        // These nest: a second one adds a reference to the first.
        if let (HsaRuntime | HsaLock | HsaRegistration | HsaIpc, Some(existing)) = (kind, existing)
        {
            return self.retain(call, Some(existing.id));
        }
        let context = self.argument(call, Arg::Context).map(|context| context.id);
        let (owner, data) = match kind {
            ObjectKind::Context => (None, Data::Context(Box::new(self.new_context(call)))),
            ObjectKind::Queue => (context, Data::Queue(Box::new(self.new_queue(call, context)))),
            ObjectKind::Memory | ObjectKind::Svm => {
                let memory = self.new_memory(call, context);
                (memory.parent.or(context), Data::Memory(Box::new(memory)))
            }
            ObjectKind::Program => (context, Data::Program(Box::new(new_program(call, context)))),
            ObjectKind::Kernel => {
                let kernel = self.new_kernel(call, position);
                (kernel.program, Data::Kernel(Box::new(kernel)))
            }
            ObjectKind::Event => {
                let command = (call.api() == Api::CreateUserEvent).then(|| self.order.user_event());
                (
                    context,
                    Data::Event(Event {
                        command,
                        after: None,
                        has_callback: false,
                        awaits_callback: false,
                    }),
                )
            }
            _ => (context, Data::None),
        };
        let id = self.add_object(kind, handle, owner, data, call, observer);
        if let Some(memory) = self.objects.get_mut(id).and_then(Object::memory_mut) {
            self.storage.add(id, memory);
        }
        if let Some(object) = self.objects.get(id) {
            observer.created(self, call, object);
        }
    }

    fn new_context(&mut self, call: &Call) -> Context {
        let handles = call.list(Arg::Devices).unwrap_or_default();
        Context {
            number: self.contexts_created - 1,
            devices: handles
                .iter()
                .take(64)
                .map(|&handle| self.devices.with_handle(handle))
                .collect(),
            user_sync: call.property(CL_CONTEXT_INTEROP_USER_SYNC).is_some_and(|value| value != 0),
        }
    }

    fn new_queue(&mut self, call: &Call, context: Option<ObjectId>) -> Queue {
        let listed =
            || call.list(Arg::Properties).map(|_| call.property(CL_QUEUE_PROPERTIES).unwrap_or(0));
        let properties = call.number(Arg::QueueFlags).or_else(listed);
        let device = self.devices.with_handle(call.number(Arg::Device).unwrap_or(0));
        self.devices.mark_used(device);
        let mut context_number = 0;
        if let Some(context) = context.and_then(|id| self.objects.get_mut(id)?.context_mut()) {
            context_number = context.number;
            if context.devices.len() < 64 && !context.devices.contains(&device) {
                context.devices.push(device);
            }
        }
        Queue {
            id: self
                .order
                .open(properties.unwrap_or(0) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0),
            number: self.queues_created - 1,
            context_number,
            context,
            device,
            properties,
            thread: None,
            is_shared: false,
        }
    }

    /// The queue that `call` names, adopted if its creation is not in the trace.
    #[inline]
    pub(super) fn queue_of(&mut self, call: &Call) -> ObjectId {
        let handle = call.number(Arg::Queue).unwrap_or(0);
        match self.objects.find_current(ObjectKind::Queue, handle) {
            Some(queue) => queue.id,
            None => self.adopt_queue(handle, call),
        }
    }

    #[cold]
    fn adopt_queue(&mut self, handle: u64, call: &Call) -> ObjectId {
        let execution = call.execution.unwrap_or_default();
        let queue = Queue {
            id: self.order.open(true),
            number: execution.queue_number,
            context_number: execution.context_number,
            context: None,
            device: self.devices.with_name(&String::from_utf8_lossy(execution.device)),
            properties: None,
            thread: None,
            is_shared: false,
        };
        self.adopt(ObjectKind::Queue, handle, call.place, Data::Queue(Box::new(queue)))
    }

    pub(super) fn build(&mut self, call: &Call, program: Option<ObjectId>) {
        if let Some(program) = program.and_then(|id| self.objects.get_mut(id)?.program_mut()) {
            program.unoptimized_build = unoptimized_build(call);
        }
    }
}

fn new_program(call: &Call, context: Option<ObjectId>) -> Program {
    Program {
        context,
        hash: call.details.and_then(|details| details.hash),
        includes: call.details.is_some_and(|details| details.includes),
        unoptimized_build: None,
    }
}

fn unoptimized_build(call: &Call) -> Option<Place> {
    let options = call.text(Arg::Options)?;
    let has = |option| options.split_ascii_whitespace().any(|found| found == option);
    (has("-cl-opt-disable") && !has("-g")).then_some(call.place)
}
