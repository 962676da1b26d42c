//! The happens-before relation between commands.
//!
//! Commands are numbered per queue. A [`Clock`] holds the unfinished commands that come before one,
//! as runs of numbers, and each queue holds those known to be complete. Both are bounded: on
//! overflow they claim more order than there is, which can hide a race but never invents one.

use std::rc::Rc;

use super::clock::{Clock, Run};
use super::runs::Runs;
use crate::Place;

const MAX_CLOCK_RUNS: usize = 64;
/// The bound once a queue has overflowed, until it is idle again. It would overflow with every
/// further command, so those had better be cheap.
const CROWDED_CLOCK_RUNS: usize = 6;

/// A sequence of commands. It passes to a new queue once its own is released and idle, and the
/// numbering goes on, so key lasting state by the queue's `ObjectId` instead.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct QueueId(u32);

impl QueueId {
    /// User events are the commands of a queue of their own, complete once their status is set.
    pub const USER_EVENTS: Self = Self(0);

    /// Small and dense, for use as an index.
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct CommandId {
    pub queue: QueueId,
    /// From 1, in order of enqueueing.
    pub number: u32,
}

/// How the host came to know that commands are complete.
#[derive(Clone, Copy)]
pub(super) enum Knowledge {
    /// A wait that makes another one for the same commands needless.
    Wait(Place),
    /// Polling, a callback, a blocking write or an assumption.
    Indirect,
}

#[derive(Default)]
struct Lane {
    in_order: bool,
    enqueued: u32,
    flushed: u32,
    complete: Runs,
    /// Every command up to this number has been waited for, and where.
    awaited: Option<(u32, Place)>,
    /// What every later command comes after, beyond the order of an in-order queue.
    inherited: Option<Rc<Clock>>,
    /// What any command so far comes after.
    joined: Clock,
    is_listed_busy: bool,
    is_retired: bool,
    is_crowded: bool,
}

pub struct Order {
    lanes: Vec<Lane>,
    /// Every queue with unfinished commands, and perhaps some without.
    busy: Vec<QueueId>,
    free: Vec<QueueId>,
}

impl Default for Order {
    fn default() -> Self {
        Self { lanes: vec![Lane::default()], busy: Vec::new(), free: Vec::new() }
    }
}

/// What a command waits for besides its queue's order.
pub(super) struct Dependencies<'a> {
    pub events: &'a mut Clock,
    /// One whose memory the command's own clock can take over, if nothing else has it.
    pub spare: &'a mut Option<Rc<Clock>>,
    /// A marker or barrier with an empty wait list.
    pub whole_queue: bool,
    pub is_barrier: bool,
}

impl Order {
    #[inline]
    fn lane(&self, queue: QueueId) -> &Lane {
        &self.lanes[queue.index()]
    }

    /// Whether the host knows by now, on any thread, that the command is complete.
    #[inline]
    pub fn is_complete(&self, id: CommandId) -> bool {
        self.lane(id.queue).complete.contains_all(id.number, id.number)
    }

    #[inline]
    pub fn is_flushed(&self, id: CommandId) -> bool {
        id.number <= self.lane(id.queue).flushed
    }

    #[inline]
    pub fn is_in_order(&self, queue: QueueId) -> bool {
        self.lane(queue).in_order
    }

    /// Whether every command of the queue is known to be complete.
    #[inline]
    pub fn is_idle(&self, queue: QueueId) -> bool {
        self.lane(queue).complete.prefix() == self.lane(queue).enqueued
    }

    /// Whether the queue is in-order and no other has unfinished commands, so that nothing can
    /// race with its commands. May say no although that is so.
    #[inline]
    pub fn is_alone(&self, queue: QueueId) -> bool {
        const WORTH_CHECKING: usize = 8;
        self.is_in_order(queue)
            && self.busy.len() <= WORTH_CHECKING
            && self.busy.iter().all(|&other| other == queue || self.is_idle(other))
    }

    /// The queue's newest command; number 0 if it has had none.
    #[inline]
    pub fn newest(&self, queue: QueueId) -> CommandId {
        CommandId { queue, number: self.lane(queue).enqueued }
    }

    /// The wait that has already covered this command and all before it on its queue.
    #[inline]
    pub fn awaited_at(&self, id: CommandId) -> Option<Place> {
        self.lane(id.queue).awaited.filter(|(number, _)| id.number <= *number).map(|(_, at)| at)
    }

    /// A user event in `clock` whose status is not set yet.
    #[inline]
    pub fn unset_user_event(&self, clock: &Clock) -> Option<CommandId> {
        let queue = QueueId::USER_EVENTS;
        (clock.sorted().iter().take_while(|run| run.queue == queue))
            .find_map(|run| self.lane(queue).complete.last_missing(run.first, run.last))
            .map(|number| CommandId { queue, number })
    }

    pub(super) fn open(&mut self, in_order: bool) -> QueueId {
        let queue = self.free.pop().unwrap_or_else(|| {
            self.lanes.push(Lane::default());
            QueueId(self.lanes.len() as u32 - 1)
        });
        let lane = &mut self.lanes[queue.index()];
        (lane.in_order, lane.is_retired, lane.inherited, lane.awaited) =
            (in_order, false, None, None);
        queue
    }

    /// The queue's object is forgotten, so nothing will be enqueued on it again.
    pub(super) fn retire(&mut self, queue: QueueId) {
        if self.is_idle(queue) {
            self.free.push(queue);
        } else {
            self.lanes[queue.index()].is_retired = true;
        }
    }

    pub(super) fn set_in_order(&mut self, queue: QueueId, in_order: bool) {
        self.lanes[queue.index()].in_order = in_order;
    }

    #[inline]
    pub(super) fn flush(&mut self, queue: QueueId) {
        let lane = &mut self.lanes[queue.index()];
        lane.flushed = lane.enqueued;
    }

    pub(super) fn user_event(&mut self) -> CommandId {
        self.lanes[0].enqueued += 1;
        self.newest(QueueId::USER_EVENTS)
    }

    /// Numbers a new command, and returns what it comes after beyond an in-order queue's order.
    #[inline]
    pub(super) fn enqueue(
        &mut self,
        queue: QueueId,
        waits: Dependencies,
    ) -> (CommandId, Option<Rc<Clock>>) {
        let lane = self.lane(queue);
        let in_order = lane.in_order;
        let after = waits.events;
        if waits.whole_queue && !in_order {
            self.add_queue(after, queue);
        }
        let is_outdated = |clock: &Rc<Clock>| clock.0.iter().any(|run| self.run_is_complete(run));
        let after = if after.is_empty() && !lane.inherited.as_ref().is_some_and(is_outdated) {
            lane.inherited.clone()
        } else {
            self.settle(after, queue);
            (!after.is_empty()).then(|| after.shared(waits.spare.take()))
        };
        let lane = &mut self.lanes[queue.index()];
        lane.enqueued += 1;
        if !std::mem::replace(&mut lane.is_listed_busy, true) {
            self.busy.push(queue);
        }
        let id = self.newest(queue);
        if in_order {
            self.lanes[queue.index()].inherited.clone_from(&after);
        } else if waits.is_barrier {
            let mut barrier = Clock::default();
            self.add_command(&mut barrier, id, after.as_deref());
            self.tidy(&mut barrier, queue);
            self.lanes[queue.index()].inherited = Some(Rc::new(barrier));
        }
        (id, after)
    }

    /// Turns what a new command waits for into the clock that it keeps.
    fn settle(&mut self, after: &mut Clock, queue: QueueId) {
        let lane = self.lane(queue);
        let in_order = lane.in_order;
        after.extend(lane.inherited.as_deref());
        if in_order {
            after.0.retain(|run| run.queue != queue);
        }
        self.tidy(after, queue);
        let ends = [after.0.first(), after.0.last()];
        if !in_order && ends.into_iter().flatten().any(|run| run.queue != queue) {
            let mut joined = std::mem::take(&mut self.lanes[queue.index()].joined);
            joined.0.extend(after.0.iter().copied().filter(|run| run.queue != queue));
            self.tidy(&mut joined, queue);
            self.lanes[queue.index()].joined = joined;
        }
    }

    /// Adds a command and all that comes before it.
    #[inline]
    pub(super) fn add_command(&self, clock: &mut Clock, id: CommandId, after: Option<&Clock>) {
        let first = if self.is_in_order(id.queue) { 1 } else { id.number };
        clock.extend(after);
        clock.0.push(Run { queue: id.queue, first, last: id.number });
    }

    /// Adds every command of the queue and all that comes before any.
    #[inline]
    pub(super) fn add_queue(&self, clock: &mut Clock, queue: QueueId) {
        let lane = self.lane(queue);
        clock.0.push(Run { queue, first: 1, last: lane.enqueued });
        clock.extend(if lane.in_order { lane.inherited.as_deref() } else { Some(&lane.joined) });
    }

    /// Adds every unfinished command, for a dependency that could be on any.
    pub(super) fn add_everything(&mut self, clock: &mut Clock) {
        let mut busy = std::mem::take(&mut self.busy);
        busy.retain(|&queue| {
            let is_busy = !self.is_idle(queue);
            self.lanes[queue.index()].is_listed_busy = is_busy;
            is_busy
        });
        clock.0.extend(busy.iter().map(|&queue| Run {
            queue,
            first: 1,
            last: self.lane(queue).enqueued,
        }));
        self.busy = busy;
    }

    /// For when anything may have happened.
    pub(super) fn assume_all_complete(&mut self) {
        let mut all = Clock::default();
        self.add_everything(&mut all);
        self.add_queue(&mut all, QueueId::USER_EVENTS);
        all.0.iter().for_each(|run| self.flush(run.queue));
        self.complete(&mut all, Knowledge::Indirect);
    }

    /// Marks the commands as complete, and leaves in `clock` only those for which that is news.
    #[inline]
    pub(super) fn complete(&mut self, clock: &mut Clock, knowledge: Knowledge) {
        if let Knowledge::Wait(place) = knowledge {
            for run in clock.0.iter().filter(|run| run.first == 1) {
                let awaited = &mut self.lanes[run.queue.index()].awaited;
                if awaited.is_none_or(|(number, _)| number < run.last) {
                    *awaited = Some((run.last, place));
                }
            }
        }
        self.drop_complete(clock);
        clock.0.iter().for_each(|run| self.complete_run(run));
    }

    #[inline]
    fn complete_run(&mut self, run: &Run) {
        let lane = &mut self.lanes[run.queue.index()];
        lane.complete.add(run.first, run.last);
        lane.is_crowded &= lane.complete.prefix() < lane.enqueued;
        if lane.is_retired && lane.complete.prefix() == lane.enqueued {
            lane.is_retired = false;
            self.free.push(run.queue);
        }
    }

    #[inline]
    fn run_is_complete(&self, run: &Run) -> bool {
        self.lane(run.queue).complete.contains_all(run.first, run.last)
    }

    /// Also sorts the runs and joins those that touch.
    #[inline]
    pub(super) fn drop_complete(&self, clock: &mut Clock) {
        clock.keep(|run| !self.run_is_complete(run));
    }

    /// Brings a clock that is to be kept within its bound.
    fn tidy(&mut self, clock: &mut Clock, queue: QueueId) {
        self.drop_complete(clock);
        let is_crowded = clock.0.len() > MAX_CLOCK_RUNS || self.lane(queue).is_crowded;
        self.lanes[queue.index()].is_crowded = is_crowded;
        let mut surplus =
            if is_crowded { clock.0.len().saturating_sub(CROWDED_CLOCK_RUNS) } else { 0 };
        if surplus == 0 {
            return;
        }
        clock.0.dedup_by(|next, kept| {
            let joins = surplus > 0 && next.queue == kept.queue;
            if joins {
                kept.last = next.last;
                surplus -= 1;
            }
            joins
        });
        // What is left are distinct queues, and only completing some makes room.
        for run in clock.0.drain(clock.0.len().min(MAX_CLOCK_RUNS)..) {
            self.flush(run.queue);
            self.complete_run(&run);
        }
    }
}
