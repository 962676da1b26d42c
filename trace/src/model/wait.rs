//! The ways in which the host learns that commands are complete.

use super::order::Knowledge;
use super::{Callback, Clock, CommandId, Model, ObjectId, Observer};
use crate::api::constants::{CL_COMPLETE, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE};
use crate::api::{Api, Arg, CommandKind, Effect, ObjectKind};
use crate::{Call, Place};

/// Callbacks nest only if one calls into the driver, so more than this means lost exits.
const MAX_CALLBACK_DEPTH: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitKind {
    /// `clFinish` on this queue.
    Finish(ObjectId),
    Events,
    /// A blocking read, write or map.
    Command(CommandId),
    /// A query that showed a command to be complete.
    Poll,
    Callback,
}

impl WaitKind {
    /// Whether the thread stands still until the commands are complete.
    #[inline]
    pub fn blocks(self) -> bool {
        !matches!(self, Self::Poll | Self::Callback)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Wait<'a> {
    pub kind: WaitKind,
    /// The commands that it waits for, directly or not, and that were not yet known to be complete.
    /// Unless the call never returned, they are now.
    pub commands: &'a Clock,
    /// It waits for something that the trace does not show, so `commands` is a guess.
    pub is_uncertain: bool,
    /// An earlier blocking wait, if earlier ones had already covered all of it.
    pub covered_at: Option<Place>,
}

impl Model<'_> {
    /// Put it back in `self.clock` after use, and the next needs no allocation.
    #[inline]
    pub(super) fn empty_clock(&mut self) -> Clock {
        self.clock.0.clear();
        std::mem::take(&mut self.clock)
    }

    /// Adds the commands of these events. If one is unknown, adds every command and returns false.
    #[inline]
    pub(super) fn add_events(&mut self, clock: &mut Clock, handles: Option<&[u64]>) -> bool {
        let mut are_known = handles.is_some();
        for &handle in handles.unwrap_or_default() {
            let event = self
                .objects
                .find_current(ObjectKind::Event, handle)
                .and_then(|object| object.event());
            match event.and_then(|event| Some((event.command?, event.after()))) {
                Some((command, after)) => self.order.add_command(clock, command, after),
                None => are_known = false,
            }
        }
        if !are_known {
            self.order.add_everything(clock);
            clock.0.iter().for_each(|run| self.order.flush(run.queue));
        }
        are_known
    }

    #[inline]
    fn conclude(
        &mut self,
        call: &Call,
        kind: WaitKind,
        mut commands: Clock,
        is_uncertain: bool,
        covered_at: Option<Place>,
        observer: &mut impl Observer,
    ) {
        // Older specifications promise of a blocking write only that its source is free, so
        // a program may have reason to wait again.
        let is_write = call.api().effect() == Effect::Enqueue(CommandKind::Write);
        let is_plain_wait = kind.blocks() && !is_uncertain && !is_write;
        if call.returned {
            self.order.complete(
                &mut commands,
                if is_plain_wait { Knowledge::Wait(call.place) } else { Knowledge::Indirect },
            );
        } else {
            self.order.drop_complete(&mut commands);
        }
        observer.wait(self, call, &Wait { kind, commands: &commands, is_uncertain, covered_at });
        self.clock = commands;
    }

    #[inline]
    pub(super) fn finish_queue(&mut self, call: &Call, observer: &mut impl Observer) {
        let id = self.queue_of(call);
        let Some(queue) =
            self.objects.get(id).and_then(|object| object.queue()).map(|queue| queue.id)
        else {
            return;
        };
        self.order.flush(queue);
        let mut commands = self.empty_clock();
        let covered_at = self.order.awaited_at(self.order.newest(queue));
        self.order.add_queue(&mut commands, queue);
        self.conclude(call, WaitKind::Finish(id), commands, false, covered_at, observer);
    }

    #[inline]
    pub(super) fn wait_for_events(&mut self, call: &Call, observer: &mut impl Observer) {
        let handles = call.list(Arg::WaitList);
        let mut commands = self.empty_clock();
        let is_uncertain = !self.add_events(&mut commands, handles);
        let (mut covered_at, mut is_covered) = (None, !is_uncertain);
        for &handle in handles.unwrap_or_default() {
            let event = self
                .objects
                .find(ObjectKind::Event, handle)
                .and_then(|object| object.event()?.command);
            let Some(command) = event else { continue };
            self.order.flush(command.queue);
            covered_at = self.order.awaited_at(command);
            is_covered &= covered_at.is_some();
        }
        let covered_at = covered_at.filter(|_| is_covered);
        self.conclude(call, WaitKind::Events, commands, is_uncertain, covered_at, observer);
    }

    #[inline]
    pub(super) fn block_on(
        &mut self,
        call: &Call,
        id: CommandId,
        after: Option<&Clock>,
        is_uncertain: bool,
        observer: &mut impl Observer,
    ) {
        self.order.flush(id.queue);
        let mut commands = self.empty_clock();
        self.order.add_command(&mut commands, id, after);
        self.conclude(call, WaitKind::Command(id), commands, is_uncertain, None, observer);
    }

    /// An event's command and all before it. For an unknown event, every command, and false.
    fn commands_of(&mut self, event: Option<ObjectId>) -> (Clock, bool) {
        let handle = event.and_then(|id| self.objects.get(id)).map(|event| [event.handle]);
        let mut commands = self.empty_clock();
        let is_known = self.add_events(&mut commands, handle.as_ref().map(|handle| &handle[..]));
        (commands, is_known)
    }

    pub(super) fn saw_complete(
        &mut self,
        kind: WaitKind,
        call: &Call,
        event: Option<ObjectId>,
        observer: &mut impl Observer,
    ) {
        let (commands, is_known) = self.commands_of(event);
        self.conclude(call, kind, commands, !is_known, None, observer);
    }

    /// For when the program may have learnt so in a way that the trace does not show.
    pub(super) fn assume_complete(&mut self, event: Option<ObjectId>) {
        let (mut commands, _) = self.commands_of(event);
        self.order.complete(&mut commands, Knowledge::Indirect);
        self.clock = commands;
    }

    #[inline]
    pub(super) fn flush(&mut self, queue: Option<ObjectId>) {
        if let Some(queue) = queue.and_then(|id| self.objects.get(id)?.queue()) {
            self.order.flush(queue.id);
        }
    }

    pub(super) fn set_user_event(&mut self, event: Option<ObjectId>) {
        if event.is_some() {
            self.assume_complete(event);
        }
    }

    /// A change of the execution mode waits for the queue.
    pub(super) fn set_queue_property(&mut self, call: &Call, queue: Option<ObjectId>) {
        let Some(queue) = queue.and_then(|id| self.objects.get_mut(id)?.queue_mut()) else {
            return;
        };
        let (bits, enable) =
            (call.number(Arg::QueueFlags).unwrap_or(0), call.number(Arg::Enabled) != Some(0));
        queue.properties =
            queue.properties.map(|old| if enable { old | bits } else { old & !bits });
        if bits & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0 {
            let mut commands = Clock::default();
            self.order.add_queue(&mut commands, queue.id);
            self.order.complete(&mut commands, Knowledge::Indirect);
            self.order.set_in_order(queue.id, !enable);
        }
    }

    pub(super) fn register_callback(&mut self, call: &Call, id: Option<ObjectId>) {
        let is_for_completion =
            call.number(Arg::ExecutionStatus).is_none_or(|status| status == CL_COMPLETE);
        if is_for_completion && !self.info.coverage.callbacks {
            self.assume_complete(id);
        }
        let Some(object) = id.and_then(|id| self.objects.get_mut(id)) else { return };
        if self.info.coverage.callbacks {
            self.registrations.insert(object.handle, call.place);
        }
        let Some(event) = object.event_mut() else { return };
        event.has_callback = true;
        // The event must be remembered until the callback says that it is complete.
        let is_unfinished = event.command.is_some_and(|command| !self.order.is_complete(command));
        if is_for_completion
            && is_unfinished
            && !std::mem::replace(&mut event.awaits_callback, true)
        {
            object.holders += 1;
        }
    }

    pub(super) fn enter_callback(&mut self, call: &Call, observer: &mut impl Observer) {
        let registered_by =
            call.number(Arg::Type).and_then(|api| Api::ALL.get(api as usize).copied());
        let registered_by = registered_by.unwrap_or(Api::Unknown);
        let (handle, status) =
            (call.number(Arg::Resource).unwrap_or(0), call.number(Arg::ExecutionStatus));
        let registered_at = self.registrations.remove(&handle);
        let open = self.callbacks.entry(call.place.thread).or_default();
        if open.len() < MAX_CALLBACK_DEPTH {
            open.push(Callback { registered_by, registered_at, entered: call.place.time });
        }
        if registered_by == Api::SetMemObjectDestructorCallback {
            return self.memory_destroyed(handle);
        }
        // An error status also ends the command.
        if registered_by != Api::SetEventCallback || status.is_some_and(|status| status as i64 > 0)
        {
            return;
        }
        let id = self.objects.find(ObjectKind::Event, handle).map(|event| event.id);
        self.saw_complete(WaitKind::Callback, call, id, observer);
        let Some(object) = id.and_then(|id| self.objects.get_mut(id)) else { return };
        if object.event_mut().is_some_and(|event| std::mem::take(&mut event.awaits_callback)) {
            object.holders -= 1;
            let id = object.id;
            self.collect(id);
        }
    }

    /// A memory object is destroyed only after the commands that use it.
    fn memory_destroyed(&mut self, handle: u64) {
        let Some(object) = self.objects.find(ObjectKind::Memory, handle) else { return };
        let mut commands = Clock::default();
        let unfinished =
            object.memory().into_iter().flat_map(|memory| self.unfinished_accesses(memory.root));
        for past in unfinished.filter(|past| past.access.object == object.id) {
            self.order.add_command(&mut commands, past.command, None);
        }
        self.order.complete(&mut commands, Knowledge::Indirect);
    }

    pub(super) fn leave_callback(&mut self, call: &Call) {
        if self
            .callbacks
            .get_mut(&call.place.thread)
            .is_some_and(|open| open.pop().is_none() || open.is_empty())
        {
            self.callbacks.remove(&call.place.thread);
        }
    }
}
