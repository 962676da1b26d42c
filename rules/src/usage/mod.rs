//! How the program uses its buffers and kernels, worked out once for the rules about wasted time.

mod contents;
mod sweeps;

use rustc_hash::FxHashMap;
use trace_lint_trace::Call;
use trace_lint_trace::api::CommandKind;
use trace_lint_trace::api::constants::CL_MEM_ALLOC_HOST_PTR;
use trace_lint_trace::model::{Command, Model, Object, ObjectId, QueueId};

pub use contents::{Holding, Origin};
use sweeps::Sweeps;

use crate::timing::{Account, Ledger, Ticket};
use contents::Contents;

struct Buffer {
    /// That of the latest command on it.
    queue: Option<QueueId>,
    /// The value of [`Usage::doubts`] when `contents` was last known to hold.
    doubts: u32,
    contents: Contents,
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
    buffers: FxHashMap<ObjectId, Buffer>,
    /// Goes up whenever any memory may have been touched.
    doubts: u32,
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
        let buffer = self.buffers.get(&root).filter(|buffer| buffer.doubts == self.doubts);
        buffer.is_some_and(|buffer| buffer.contents.has(holding))
    }

    /// The range of the current transfer, as the buffer holds it from now on.
    pub fn holding(&self, command: &Command) -> Option<Holding> {
        let access = command.accesses.first()?;
        self.buffers.get(&access.root)?.contents.at(&access.bytes)
    }

    pub(crate) fn created(&mut self, model: &Model, call: &Call, object: &Object, ticket: Ticket) {
        if let Some(kernel) = object.kernel() {
            self.sweeps.kernel_created(object.id, kernel.program);
        }
        let Some(memory) = object.memory() else { return };
        self.newest = object.id;
        if let Some(contents) = Contents::initial(model, call, memory, ticket) {
            self.buffers.insert(object.id, Buffer { queue: None, doubts: self.doubts, contents });
        }
    }

    pub(crate) fn released(&mut self, model: &Model, object: &Object) {
        let Some(memory) = object.memory() else { return self.sweeps.released(object.id) };
        self.unread.clear();
        self.is_unused = false;
        if model.object(memory.root).is_some_and(Object::is_live) {
            return;
        }
        let buffer = self.buffers.remove(&memory.root);
        // A part of it may live on.
        if memory.parent.is_some() || object.has_dependants() || !model.is_counted(object) {
            return;
        }
        self.is_unused = buffer.as_ref().is_none_or(|buffer| buffer.queue.is_none())
            && self.newest_doubted.is_none_or(|newest| newest < object.id);
        if let Some(buffer) = buffer.filter(|buffer| buffer.doubts == self.doubts) {
            buffer.contents.discard(&mut self.unread);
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
            self.buffer(backer).queue.get_or_insert(command.id.queue);
        }
    }

    #[inline]
    fn buffer(&mut self, root: ObjectId) -> &mut Buffer {
        let doubts = self.doubts;
        let new = || Buffer { queue: None, doubts, contents: Contents::default() };
        let buffer = self.buffers.entry(root).or_insert_with(new);
        if std::mem::replace(&mut buffer.doubts, doubts) != doubts {
            buffer.contents.forget();
        }
        buffer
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
            let buffer = self.buffer(access.root);
            let previous = buffer.queue.replace(command.id.queue);
            let held = match command.kind {
                CommandKind::Read | CommandKind::Write => {
                    let holding = Holding::of(model, call, command, ticket, previous.is_none());
                    buffer.contents.transfer(access, holding, &mut unread)
                }
                _ => {
                    buffer.contents.touch(command.kind, access, &mut unread);
                    None
                }
            };
            self.held = held;
            self.is_first_use |= previous.is_none();
            self.taken_from.extend(previous.filter(|&queue| queue != command.id.queue));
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
        self.doubts = self.doubts.wrapping_add(1);
        self.newest_doubted = Some(self.newest);
    }
}
