//! A set of commands, kept as runs of their numbers.

use std::rc::Rc;

use super::{CommandId, QueueId};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub queue: QueueId,
    pub first: u32,
    pub last: u32,
}

/// Orders by queue, then by number, in one comparison.
#[inline]
fn rank(queue: QueueId, number: u32) -> u64 {
    (queue.index() as u64) << 32 | u64::from(number)
}

/// A set of commands. In any that the model shows, the runs are sorted and apart.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Clock(pub(super) Vec<Run>);

impl Clock {
    /// For the questions that only a sorted clock answers rightly.
    #[inline]
    pub(super) fn sorted(&self) -> &[Run] {
        debug_assert!(self.0.is_sorted_by_key(|run| rank(run.queue, run.first)));
        &self.0
    }

    #[inline]
    pub fn contains(&self, id: CommandId) -> bool {
        // Most questions are about recent commands.
        (self.sorted().iter().rfind(|run| rank(run.queue, run.first) <= rank(id.queue, id.number)))
            .is_some_and(|run| run.queue == id.queue && id.number <= run.last)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The newest command of each queue.
    #[inline]
    pub fn newest(&self) -> impl Iterator<Item = CommandId> + '_ {
        let mut rest = self.sorted();
        std::iter::from_fn(move || {
            let (queue, mut last) = (rest.first()?.queue, rest.len() - 1);
            if rest[last].queue != queue {
                last = rest.partition_point(|run| run.queue == queue) - 1;
            }
            let number = rest[last].last;
            rest = &rest[last + 1..];
            Some(CommandId { queue, number })
        })
    }

    /// The newest command, if all are on one queue.
    #[inline]
    pub fn newest_if_one_queue(&self) -> Option<CommandId> {
        let (first, last) = (self.sorted().first()?, self.0.last()?);
        (first.queue == last.queue).then_some(CommandId { queue: last.queue, number: last.last })
    }

    #[inline]
    pub(super) fn extend(&mut self, other: Option<&Clock>) {
        if let Some(other) = other {
            self.0.extend_from_slice(&other.0);
        }
    }

    /// A copy, in `spare` if nothing else has that and it is not much too large.
    #[inline]
    pub(super) fn shared(&self, mut spare: Option<Rc<Self>>) -> Rc<Self> {
        match spare.as_mut().and_then(Rc::get_mut) {
            Some(own) if own.0.capacity() <= 2 * self.0.len() => own.0.clone_from(&self.0),
            _ => spare = None,
        }
        spare.unwrap_or_else(|| Rc::new(self.clone()))
    }

    /// Keeps the runs that are `wanted`, sorts them and joins those that touch.
    #[inline]
    pub(super) fn keep(&mut self, wanted: impl Fn(&Run) -> bool) {
        let runs = self.0.as_mut_slice();
        let key = |run: &Run| rank(run.queue, run.first);
        if !runs.is_sorted_by_key(key) {
            runs.sort_unstable_by_key(key);
        }
        let mut kept = 0;
        for index in 0..runs.len() {
            let run = runs[index];
            match runs[..kept].last_mut() {
                _ if !wanted(&run) => {}
                Some(last) if last.queue == run.queue && run.first <= last.last + 1 => {
                    last.last = last.last.max(run.last);
                }
                _ => {
                    runs[kept] = run;
                    kept += 1;
                }
            }
        }
        self.0.truncate(kept);
    }
}
