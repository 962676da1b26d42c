//! The driver's calls into the program, and what they show to be complete.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::order::{Dependencies, Predecessors};
use super::{CommandId, Model, Observer, WaitKind};
use crate::api::ObjectKind;
use crate::operation::CallbackFor;
use crate::{Call, Place};

/// Callbacks nest only if one calls into the driver, so more than this means lost exits.
const MAX_DEPTH: usize = 64;

/// A callback that a thread is inside of.
#[derive(Clone, Copy, Debug)]
pub struct Callback {
    pub reason: CallbackFor,
    /// For an event's callback.
    pub registered_at: Option<Place>,
    pub entered: u64,
}

#[derive(Default)]
pub(super) struct Callbacks {
    /// By thread, the innermost last.
    open: FxHashMap<u64, Vec<Callback>>,
    /// By event, for callbacks that have not run yet.
    registrations: FxHashMap<u64, Place>,
    /// The commands that will call the program, oldest first.
    commands: VecDeque<(CommandId, Predecessors)>,
    /// Those are not all in one chain, so they may start in any order.
    are_unordered: bool,
    /// How many commands have called the program before their own enqueue has returned.
    early: usize,
}

impl Model<'_> {
    /// The innermost callback that the thread of `place` is inside of.
    pub fn callback(&self, place: Place) -> Option<&Callback> {
        self.callbacks.open.get(&place.thread)?.last()
    }

    pub(super) fn set_callback(&mut self, handle: u64, on_completion: bool, at: Place) {
        self.watch_event(handle, at);
        if self.info.coverage.callbacks {
            self.callbacks.registrations.insert(handle, at);
        } else if on_completion {
            self.assume_complete(handle, at);
        }
        let Some(object) = self.objects.find_mut((ObjectKind::Event, handle)) else { return };
        let Some(event) = object.event_mut() else { return };
        event.has_callback = true;
        // The event must be remembered until the callback says that it is complete.
        let is_unfinished = event.command().is_some_and(|id| !self.order.is_complete(id));
        if on_completion && is_unfinished && !std::mem::replace(&mut event.awaits_callback, true) {
            object.dependants += 1;
        }
    }

    /// The command will call the program once all before it are complete.
    pub(super) fn expect_callback(&mut self, id: CommandId, predecessors: Predecessors) {
        if !self.info.coverage.callbacks || self.callbacks.early > 0 {
            self.callbacks.early = self.callbacks.early.saturating_sub(1);
            self.order.complete(&Dependencies::on(id, predecessors));
            return;
        }
        let Callbacks { commands, are_unordered, .. } = &mut self.callbacks;
        let last = commands.back().map(|(last, _)| *last);
        *are_unordered = last.is_some_and(|last| *are_unordered || last.chain != id.chain);
        commands.push_back((id, predecessors));
    }

    pub(super) fn enter_callback(
        &mut self,
        reason: CallbackFor,
        call: &Call,
        observer: &mut impl Observer,
    ) {
        let registered_at = match reason {
            CallbackFor::Event { event, .. } => self.callbacks.registrations.remove(&event),
            _ => None,
        };
        let open = self.callbacks.open.entry(call.place.thread).or_default();
        if open.len() < MAX_DEPTH {
            open.push(Callback { reason, registered_at, entered: call.place.time });
        }
        match reason {
            CallbackFor::Event { event, is_complete: true } => {
                self.event_ended(event, call, observer)
            }
            CallbackFor::Destruction(Some(memory)) => {
                self.complete_uses((ObjectKind::Memory, memory))
            }
            // The enqueue is still under way, so the command may come after any other.
            CallbackFor::Command(_) if self.callbacks.commands.is_empty() => {
                self.callbacks.early += 1;
                self.order.assume_all_complete();
            }
            CallbackFor::Command(_) => {
                // The trace does not say which command it is, so it counts as any that it can be.
                let Callbacks { commands, are_unordered, .. } = &mut self.callbacks;
                let count = if *are_unordered { commands.len() } else { commands.len().min(1) };
                for (id, predecessors) in commands.drain(..count) {
                    self.order.complete(&Dependencies::on(id, predecessors));
                }
            }
            _ => {}
        }
    }

    fn event_ended(&mut self, handle: u64, call: &Call, observer: &mut impl Observer) {
        let (waits, _) = self.dependencies(Some(&[handle]), None, call.place);
        self.conclude(WaitKind::Callback, &waits, None, call, observer);
        let Some(object) = self.objects.find_mut((ObjectKind::Event, handle)) else { return };
        if object.event_mut().is_some_and(|event| std::mem::take(&mut event.awaits_callback)) {
            let id = object.id;
            self.objects.let_go(id);
        }
    }

    pub(super) fn exit_callback(&mut self, thread: u64) {
        let open = &mut self.callbacks.open;
        if open.get_mut(&thread).is_some_and(|own| own.pop().is_none() || own.is_empty()) {
            open.remove(&thread);
        }
    }
}
