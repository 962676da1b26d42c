//! How the program uses its buffers and kernels, worked out once for the rules about wasted time.

mod contents;
mod sweeps;

use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::api::constants::CL_MEM_ALLOC_HOST_PTR;
use trace_lint_trace::model::{Command, Model, Object, ObjectId, ObjectMap, QueueId};

pub use contents::{Holding, Origin};
use sweeps::Sweeps;

use crate::timing::{Account, Ledger, Ticket};
use contents::Contents;

/// Past this many, the contents of all buffers are forgotten, which can only hide a finding.
const MAX_FILLED: usize = 1 << 14;

#[derive(Default)]
struct Buffer {
    /// That of the latest command on it. No command is on [`QueueId::USER_EVENTS`], the default.
    queue: QueueId,
    contents: Option<Box<Contents>>,
}

impl Buffer {
    #[inline]
    fn queue(&self) -> Option<QueueId> {
        (self.queue != QueueId::USER_EVENTS).then_some(self.queue)
    }
}

#[derive(Default)]
pub struct Usage {
    /// No earlier command has used one of the current command's memory objects.
    pub is_first_use: bool,
    /// The current launch is the first of its kernel's code, which a driver may compile only now.
    pub is_new_kernel: bool,
    /// The host's side of the current transfer is mapped or backs a memory object.
    pub is_pinned: bool,
    /// The other queues that last used the current command's memory.
    pub taken_from: Vec<QueueId>,
    /// How the very range of the current transfer was last transferred, if it is unchanged since.
    pub held: Option<Holding>,
    /// The uploads that the current command or release makes pointless.
    pub unread: Vec<Holding>,
    /// No command can have used the object that is being released.
    pub is_unused: bool,
    pub launches: u64,
    pub sweeps: Sweeps,
    /// By root.
    buffers: ObjectMap<Buffer>,
    /// The buffers that have `contents`, and some that are gone.
    filled: Vec<ObjectId>,
    /// The newest memory object: now, at the latest doubt, and at the latest launch.
    newest: ObjectId,
    newest_doubted: Option<ObjectId>,
    newest_at_launch: Option<ObjectId>,
    /// Findings that hold only if a kernel runs while a buffer lives.
    on_probation: FxHashMap<Account, ObjectId>,
}

impl Usage {
    /// Whether a kernel has run since this memory object was created.
    #[inline]
    pub fn has_seen_launch(&self, memory: ObjectId) -> bool {
        self.newest_at_launch.is_some_and(|newest| memory <= newest)
    }

    /// Lifts the doubt from `account` if a kernel runs before `memory` is released.
    pub fn await_launch(&mut self, account: Account, memory: ObjectId) {
        self.on_probation.insert(account, memory);
    }

    /// Whether this range of a buffer still holds what it held then.
    pub fn still_holds(&self, root: ObjectId, holding: &Holding) -> bool {
        self.contents(root).is_some_and(|contents| contents.has(holding))
    }

    #[inline]
    fn contents(&self, root: ObjectId) -> Option<&Contents> {
        self.buffers.get(root)?.contents.as_deref()
    }

    /// The range of the current transfer, as the buffer holds it from now on.
    pub fn holding(&self, command: &Command) -> Option<Holding> {
        let access = command.accesses.first()?;
        self.contents(access.root)?.at(&access.bytes)
    }

    pub(crate) fn created(&mut self, model: &Model, call: &Call, object: &Object, ticket: Ticket) {
        if let Some(kernel) = object.kernel() {
            self.sweeps.kernel_created(object.id, kernel.program);
        }
        let Some(memory) = object.memory() else { return };
        self.newest = object.id;
        if let Some(contents) = Contents::initial(model, call, memory, ticket) {
            *self.fill(object.id) = contents;
        }
    }

    pub(crate) fn released(&mut self, model: &Model, object: &Object) {
        let Some(memory) = object.memory() else { return self.sweeps.released(object.id) };
        self.unread.clear();
        self.is_unused = false;
        if model.object(memory.root).is_some_and(Object::is_live) {
            return;
        }
        let buffer = self.buffers.remove(memory.root);
        // A part of it may live on.
        if memory.parent.is_some() || object.has_dependants() || !model.is_counted(object) {
            return;
        }
        self.is_unused = buffer.as_ref().is_none_or(|buffer| buffer.queue().is_none())
            && self.newest_doubted.is_none_or(|newest| newest < object.id);
        if let Some(contents) = buffer.and_then(|buffer| buffer.contents) {
            contents.discard(&mut self.unread);
        }
    }

    /// Comes before [`Self::command`], since the timeline needs it.
    #[inline]
    pub(crate) fn locate_host_memory(&mut self, model: &Model, command: &Command) {
        self.is_pinned = false;
        let Some(span) = command.host.map(|host| host.bytes.span()) else { return };
        let is_pinned =
            |id: &ObjectId| model.memory(*id).is_some_and(|m| m.has(CL_MEM_ALLOC_HOST_PTR));
        let backer = model.host_backed_in(span.start..span.start.saturating_add(1)).next();
        self.is_pinned =
            backer.is_some() || model.mapped_at(span.start).filter(is_pinned).is_some();
        // A buffer that only pins the memory is in use.
        if let Some(backer) = backer {
            let buffer = self.buffers.get_or_insert_with(backer, Buffer::default);
            buffer.queue = buffer.queue().unwrap_or(command.id.queue);
        }
    }

    /// The buffer's contents, which are followed from now on.
    #[inline]
    fn fill(&mut self, root: ObjectId) -> &mut Contents {
        if self.contents(root).is_none() {
            if self.filled.len() == MAX_FILLED {
                self.filled.retain(|&id| self.buffers.get(id).is_some());
                if self.filled.len() > MAX_FILLED / 2 {
                    self.forget_contents();
                }
            }
            self.filled.push(root);
        }
        self.buffers.get_or_insert_with(root, Buffer::default).contents.get_or_insert_default()
    }

    fn forget_contents(&mut self) {
        for id in self.filled.drain(..) {
            self.buffers.get_mut(id).into_iter().for_each(|buffer| buffer.contents = None);
        }
    }

    #[inline]
    pub(crate) fn command(
        &mut self,
        model: &Model,
        call: &Call,
        command: &Command,
        ticket: Ticket,
        ledger: &mut Ledger,
    ) {
        (self.is_first_use, self.is_new_kernel, self.held) = (false, false, None);
        self.taken_from.clear();
        let mut unread = std::mem::take(&mut self.unread);
        unread.clear();
        if command.has_unseen_accesses {
            self.doubt();
        }
        for access in command.accesses {
            let buffer = self.buffers.get_or_insert_with(access.root, Buffer::default);
            let previous = buffer.queue();
            buffer.queue = command.id.queue;
            match command.kind {
                CommandKind::Read | CommandKind::Write => {
                    let holding = Holding::of(model, call, command, ticket, previous.is_none());
                    self.held = self.fill(access.root).transfer(access, holding, &mut unread);
                }
                _ => {
                    if let Some(contents) = &mut buffer.contents {
                        contents.touch(command.kind, access, &mut unread);
                    }
                }
            }
            self.is_first_use |= previous.is_none();
            if let Some(other) = previous.filter(|&queue| queue != command.id.queue) {
                self.taken_from.push(other);
            }
        }
        self.unread = unread;
        let Some(launch) = &command.launch else { return };
        self.launches += 1;
        self.newest_at_launch = Some(self.newest);
        self.is_new_kernel = self.sweeps.launch(launch);
        if !self.on_probation.is_empty() {
            let is_live = |memory| model.object(memory).is_some_and(Object::is_live);
            (self.on_probation.drain().filter(|(_, memory)| is_live(*memory)))
                .for_each(|(account, _)| ledger.lift_doubt(account));
        }
    }

    pub(crate) fn doubt(&mut self) {
        self.forget_contents();
        self.newest_doubted = Some(self.newest);
    }
}
