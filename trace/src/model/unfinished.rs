//! The latest accesses to each allocation by commands that are not known to be complete.

use super::objects::Objects;
use super::{Access, Command, Model, Object, ObjectId, Order, PastAccess, Touch};

/// Per allocation. Older ones are dropped, which can only hide a finding.
const MAX_UNFINISHED: usize = 32;

/// Few allocations are in use at a time, so a list passes to another once all of it is finished.
#[derive(Default)]
pub(super) struct Unfinished {
    /// Each with the root that it serves, which knows its index.
    lists: Vec<(ObjectId, Vec<PastAccess>)>,
    free: Vec<u32>,
    /// The number of lists at which finished ones are next looked for.
    sweep_at: usize,
}

/// Whether whatever races with `past` would race with `access` too, if that follows it.
#[inline]
fn includes(access: &Access, past: &Access) -> bool {
    past.object == access.object
        && access.writes >= past.writes
        && access.touch() >= past.reads.min(Touch::May)
        && access.bytes.covers(&past.bytes)
}

impl Unfinished {
    #[inline]
    pub fn record(&mut self, command: &Command, objects: &Objects, order: &Order) {
        if command.blocking {
            return;
        }
        for access in command.accesses.iter().filter(|access| access.touches()) {
            let Some(root) = objects.get(access.root).and_then(Object::memory) else { continue };
            let index = root.unfinished.get() as usize;
            let list = match self.lists.get_mut(index) {
                Some((user, list)) if *user == access.root => list,
                _ => {
                    root.unfinished.set(self.vacant(order));
                    let (user, list) = &mut self.lists[root.unfinished.get() as usize];
                    *user = access.root;
                    list
                }
            };
            let mut kept = 0;
            for index in 0..list.len() {
                let past = &list[index];
                let is_needless = match includes(access, &past.access) {
                    true => command.follows(order, past.command),
                    false => order.is_complete(past.command),
                };
                if !is_needless {
                    if kept < index {
                        list[kept] = list[index];
                    }
                    kept += 1;
                }
            }
            list.truncate(kept);
            if kept == MAX_UNFINISHED {
                list.remove(0);
            }
            list.reserve_exact(1);
            list.push(command.past(*access));
        }
    }

    /// The index of an empty list.
    fn vacant(&mut self, order: &Order) -> u32 {
        if self.free.is_empty() && self.lists.len() >= self.sweep_at {
            for (index, (user, list)) in (0..).zip(&mut self.lists) {
                if list.iter().all(|past| order.is_complete(past.command)) {
                    list.clear();
                    *user = ObjectId::NONE;
                    self.free.push(index);
                }
            }
            self.sweep_at = 2 * (self.lists.len() - self.free.len()) + 64;
        }
        self.free.pop().unwrap_or_else(|| {
            self.lists.push((ObjectId::NONE, Vec::new()));
            self.lists.len() as u32 - 1
        })
    }
}

impl Model<'_> {
    /// The latest accesses to `root` by commands not known to be complete, oldest first.
    #[inline]
    pub fn unfinished_accesses(
        &self,
        root: ObjectId,
    ) -> impl DoubleEndedIterator<Item = &PastAccess> {
        let index = self.memory(root).map(|memory| memory.unfinished.get() as usize);
        let list = match index.and_then(|index| self.unfinished.lists.get(index)) {
            Some((user, list)) if *user == root => list.as_slice(),
            _ => &[],
        };
        list.iter().filter(|past| !self.order.is_complete(past.command))
    }
}
