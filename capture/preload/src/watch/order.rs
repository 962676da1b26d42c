//! Which watched transfers a command comes after, and so which of them a wait covers.
//!
//! It may name too many, which only ends their watches early. It never names too few.

use std::ops::RangeInclusive;

use crate::os::containers::Map;

/// Beyond these, all watches end.
const MAX_HANDLES: usize = 1 << 16;
const MAX_WATCHED_QUEUES: usize = 64;

/// For each queue, the ids of some of its watches.
#[derive(Clone, Default)]
pub struct Covered(pub Vec<(u64, RangeInclusive<u64>)>);

impl Covered {
    fn add(&mut self, queue: u64, ids: &RangeInclusive<u64>) {
        match self.0.iter_mut().find(|(known, _)| *known == queue) {
            Some((_, own)) => *own = *own.start().min(ids.start())..=*own.end().max(ids.end()),
            None => self.0.push((queue, ids.clone())),
        }
    }

    fn join(&mut self, other: &Self) {
        other.0.iter().for_each(|(queue, ids)| self.add(*queue, ids));
    }
}

/// A command that the driver has accepted.
#[derive(Default)]
pub struct Command<'a> {
    pub queue: u64,
    /// It comes after all earlier commands of its queue, as on an in-order queue.
    pub follows_queue: bool,
    /// All later commands of its queue come after it.
    pub is_barrier: bool,
    /// The events that it waits for, and the one that the program gets for it.
    pub wait_list: &'a [u64],
    pub event: Option<u64>,
    pub blocks: bool,
}

#[derive(Clone, Copy)]
pub enum Awaited<'a> {
    Queue(u64),
    Events(&'a [u64]),
}

#[derive(Default)]
struct Queue {
    all: Covered,
    before_barrier: Covered,
}

/// It starts afresh whenever nothing is watched, since earlier commands cover no later transfer.
#[derive(Default)]
pub struct Order {
    queues: Map<Queue>,
    events: Map<Covered>,
    is_too_large: bool,
}

impl Order {
    /// `watch` is the id of the command's own. Returns what a wait for the command would cover.
    pub fn enqueue(&mut self, command: &Command, watch: Option<u64>) -> Covered {
        let mut covered = self.covered_by(Awaited::Events(command.wait_list));
        let queue = self.queues.entry(command.queue).or_default();
        covered.join(if command.follows_queue { &queue.all } else { &queue.before_barrier });
        watch.inspect(|&id| covered.add(command.queue, &(id..=id)));
        queue.all.join(&covered);
        if command.is_barrier {
            queue.before_barrier.clone_from(&covered);
        }
        self.is_too_large |= queue.all.0.len() > MAX_WATCHED_QUEUES;
        self.events.extend(command.event.map(|event| (event, covered.clone())));
        self.is_too_large |= self.events.len() + self.queues.len() > MAX_HANDLES;
        covered
    }

    pub fn covered_by(&self, awaited: Awaited) -> Covered {
        let mut covered = Covered::default();
        match awaited {
            Awaited::Queue(queue) => {
                self.queues.get(&queue).iter().for_each(|queue| covered.join(&queue.all));
            }
            Awaited::Events(events) => {
                let known = events.iter().filter_map(|event| self.events.get(event));
                known.for_each(|of_event| covered.join(of_event));
            }
        }
        covered
    }

    pub fn is_too_large(&self) -> bool {
        self.is_too_large
    }

    pub fn clear(&mut self) {
        self.queues.clear();
        self.events.clear();
        self.is_too_large = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_covers_what_its_command_comes_after() {
        let mut order = Order::default();
        let in_order = |queue| Command { queue, follows_queue: true, ..Command::default() };
        order.enqueue(&in_order(1), Some(10));
        order.enqueue(&Command { event: Some(7), ..in_order(1) }, Some(11));
        order.enqueue(&in_order(1), Some(12));
        order.enqueue(&Command { wait_list: &[7], ..in_order(2) }, None);
        assert_eq!(order.covered_by(Awaited::Queue(2)).0, [(1, 10..=11)]);
        assert_eq!(order.covered_by(Awaited::Queue(1)).0, [(1, 10..=12)]);
        assert_eq!(order.covered_by(Awaited::Events(&[8])).0, []);
    }

    #[test]
    fn out_of_order_commands_follow_only_a_barrier() {
        let mut order = Order::default();
        let plain = Command::default();
        order.enqueue(&plain, Some(10));
        assert_eq!(order.enqueue(&plain, Some(11)).0, [(0, 11..=11)]);
        order.enqueue(&Command { follows_queue: true, is_barrier: true, ..plain }, None);
        assert_eq!(order.enqueue(&plain, None).0, [(0, 10..=11)]);
    }
}
