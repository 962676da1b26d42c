//! Turns an enqueue into a [`Command`].

use super::command::product;
use super::object::Data;
use super::order::Dependencies;
use super::touch::{Touched, triple};
use super::{
    Access, Command, CommandId, Event, HsaCommand, Launch, Mapping, Model, Object, ObjectId,
    Observer, Queue, Touch,
};
use crate::Call;
use crate::api::{Api, Arg, CommandKind, ObjectKind};

impl Model<'_> {
    pub(super) fn enqueue(&mut self, kind: CommandKind, call: &Call, observer: &mut impl Observer) {
        let blocking = call.number(Arg::Blocking).is_some_and(|flag| flag != 0);
        // A blocking call that never returned has still enqueued its command.
        if !call.returned && !blocking {
            return;
        }
        let queue_id = self.queue_of(call);
        let Some(queue) = self.fed_queue(queue_id, call) else { return };
        let wait_list =
            if call.api().has(Arg::WaitList) { call.list(Arg::WaitList) } else { Some(&[][..]) };
        let mut events = self.empty_clock();
        let has_unseen_dependencies = !self.add_events(&mut events, wait_list);
        let waits = Dependencies {
            events: &mut events,
            spare: &mut self.objects.spare_clock,
            whole_queue: matches!(kind, CommandKind::Marker | CommandKind::Barrier)
                && wait_list.is_some_and(<[u64]>::is_empty),
            is_barrier: kind == CommandKind::Barrier,
        };
        let (id, after) = self.order.enqueue(queue.id, waits);
        self.clock = events;

        let mut accesses = std::mem::take(&mut self.accesses);
        accesses.clear();
        let kernel = (kind == CommandKind::Launch).then(|| self.launched_kernel(call, id));
        let mut touched = match kernel {
            Some(_) => Touched { kind, host: None, bytes: None, has_unseen: false },
            None => self.touched(kind, call, &mut accesses),
        };
        let kernel = kernel.and_then(|id| self.objects.get(id));
        let launch = kernel.and_then(|kernel| launch(kernel, call));
        if let (Some(object), Some(launch)) = (kernel, launch) {
            // After a gap, any argument may have been bound anew.
            touched.has_unseen = self.objects.lived_through_gap(object.id)
                || self.launch_accesses(launch.kernel, &mut accesses)
                || launch.kernel.has_unseen_arguments;
        }
        let mapping = match (kind, accesses.first_mut()) {
            (CommandKind::Map, Some(access)) => {
                Some(opened_mapping(call, id, access, touched.bytes))
            }
            (CommandKind::Unmap, Some(access)) => self.closed_mapping(call, access),
            _ => None,
        };
        let event = call.handle(Arg::EventOut).filter(|_| call.returned);
        let command = Command {
            id,
            kind: touched.kind,
            place: call.place,
            queue_id,
            queue: &queue,
            blocking,
            has_event: event.is_some(),
            accesses: &accesses,
            has_unseen_accesses: touched.has_unseen,
            host: touched.host,
            bytes: touched.bytes,
            launch,
            mapping: mapping.as_ref(),
            times: call.execution.and_then(|execution| execution.times),
            after: after.as_deref(),
            has_unseen_dependencies,
            gate: after.as_deref().and_then(|after| self.order.unset_user_event(after)),
        };
        observer.command(self, call, &command);
        self.storage.record(&command, &self.order);
        self.unfinished.record(&command, &self.objects, &self.order);

        if kind == CommandKind::SvmFree {
            self.free_svm(call, &accesses, touched.has_unseen, observer);
        }
        self.accesses = accesses;
        if blocking {
            self.block_on(call, id, after.as_deref(), has_unseen_dependencies, observer);
        }
        if let Some(handle) = event {
            let event =
                Event { command: Some(id), after, has_callback: false, awaits_callback: false };
            let id = self.add_object(
                ObjectKind::Event,
                handle,
                Some(queue_id),
                Data::Event(event),
                call,
                observer,
            );
            if let Some(object) = self.objects.get(id) {
                observer.created(self, call, object);
            }
        }
    }

    /// Notes who feeds the queue and what the call says of its device.
    #[inline]
    fn fed_queue(&mut self, id: ObjectId, call: &Call) -> Option<Queue> {
        let queue = self.objects.get_mut(id)?.queue_mut()?;
        queue.is_shared |=
            queue.thread.replace(call.place.thread).is_some_and(|last| last != call.place.thread);
        self.devices.seen_in_command(queue.device, call);
        Some(*queue)
    }

    #[inline]
    fn launched_kernel(&mut self, call: &Call, command: CommandId) -> ObjectId {
        let id = match self.argument(call, Arg::Kernel) {
            Some(kernel) if kernel.is_live() => kernel.id,
            other => self.kernel_of(call, other.map(|kernel| kernel.id)),
        };
        if let Some(kernel) = self.objects.get_mut(id).and_then(Object::kernel_mut) {
            kernel.last_launch = Some(command);
            kernel.name.get_or_insert_with(|| {
                let name = call
                    .execution
                    .map(|execution| execution.kernel)
                    .filter(|name| !name.is_empty());
                self.names.intern(&String::from_utf8_lossy(name.unwrap_or(b"(unnamed kernel)")))
            });
        }
        id
    }

    /// The mapping that an unmap closes. The host's writes reach the object with the unmap.
    fn closed_mapping(&self, call: &Call, access: &mut Access) -> Option<Mapping> {
        let address = call.number(Arg::MappedPtr).or(call.number(Arg::SvmPtr))?;
        let is_it = |open: &&Mapping| {
            open.unmap.is_none() && open.object == access.object && open.address == address
        };
        let mapping = *self.mappings(access.root).rfind(is_it)?;
        access.bytes = mapping.bytes;
        access.writes = if mapping.is_for_writing() { Touch::May } else { Touch::No };
        Some(mapping)
    }

    /// With a callback of its own, the program frees the memory itself.
    fn free_svm(
        &mut self,
        call: &Call,
        freed: &[Access],
        has_unseen: bool,
        observer: &mut impl Observer,
    ) {
        if has_unseen {
            return self.gap(observer);
        }
        for access in freed {
            if call.number(Arg::Callback) == Some(0) {
                self.release(ObjectKind::Svm, call, Some(access.object), observer);
            } else {
                self.exempt(access.object);
            }
        }
    }

    pub(super) fn hsa_command(&mut self, call: &Call, observer: &mut impl Observer) {
        let mut device = |arg| call.text(arg).map(|name| self.devices.with_name(&name));
        let (source, device) =
            (device(Arg::SrcAgent), device(Arg::DstAgent).or_else(|| device(Arg::Agent)));
        let Some(device) = device else { return };
        let command = HsaCommand {
            kernel: call.text(Arg::Name).map(|name| self.names.intern(&name)),
            device,
            source,
            global: call.list(Arg::GlobalSize).unwrap_or_default(),
            local: call.list(Arg::LocalSize).unwrap_or_default(),
            bytes: call.number(Arg::Size).or(triple(call, Arg::Region).map(product)),
            times: call.execution.and_then(|execution| execution.times),
        };
        observer.hsa_command(self, call, &command);
    }
}

#[inline]
fn launch<'a>(object: &'a Object, call: &Call) -> Option<Launch<'a>> {
    let padded = |sizes: &[u64]| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1));
    let sizes = |arg| {
        if call.api() == Api::EnqueueTask { &[1][..] } else { call.list(arg).unwrap_or_default() }
    };
    let (kernel, global, local) = (object.kernel()?, sizes(Arg::GlobalSize), sizes(Arg::LocalSize));
    Some(Launch {
        kernel_id: object.id,
        kernel,
        name: kernel.name?,
        dimensions: global.len().clamp(1, 3),
        global: if global.is_empty() { [0, 1, 1] } else { padded(global) },
        local: (!local.is_empty()).then(|| padded(local)),
        has_offset: call
            .list(Arg::GlobalOffset)
            .is_some_and(|offset| offset.iter().any(|&at| at != 0)),
    })
}

fn opened_mapping(call: &Call, map: CommandId, access: &Access, bytes: Option<u64>) -> Mapping {
    Mapping {
        object: access.object,
        bytes: access.bytes,
        address: call.number(Arg::SvmPtr).unwrap_or(call.result),
        host_len: bytes.unwrap_or(0),
        flags: call.number(Arg::MapFlags).unwrap_or(0),
        map,
        mapped_at: call.place,
        unmap: None,
    }
}
