//! Puts the calls of a log in the order in which they take effect.
//!
//! That is the order of their exit lines, except that a release takes effect at its enter line.
//! Its status comes only with its exit, so the calls that end in between are held back.

use std::collections::VecDeque;

use crate::Outcome;
use crate::read::record::{Invocation, Position, Record};

/// How many calls may be held back behind one that has not returned.
const MAX_HELD: usize = 100_000;

/// A place in the queue, counted from the start of the log.
#[derive(Clone, Copy)]
pub(super) struct Reservation(u64);

enum Slot {
    Reserved(Position),
    Filled(Record),
}

pub(super) struct Queue<'a> {
    slots: VecDeque<Slot>,
    /// How many slots have left the front.
    sent: u64,
    sink: &'a mut dyn FnMut(&Record),
}

impl<'a> Queue<'a> {
    pub fn new(sink: &'a mut dyn FnMut(&Record)) -> Self {
        Self { slots: VecDeque::new(), sent: 0, sink }
    }

    /// Keeps the next place for the call that begins `at`.
    pub fn reserve(&mut self, at: Position) -> Reservation {
        self.slots.push_back(Slot::Reserved(at));
        Reservation(self.sent + self.slots.len() as u64 - 1)
    }

    /// Puts the record in its reserved place or else last, and sends on all that is ready.
    pub fn add(&mut self, record: Record, place: Option<Reservation>, outcome: &mut Outcome) {
        match place.and_then(|Reservation(place)| place.checked_sub(self.sent)) {
            Some(index) => self.slots[index as usize] = Slot::Filled(record),
            None => self.slots.push_back(Slot::Filled(record)),
        }
        loop {
            match self.slots.front() {
                Some(Slot::Filled(record)) => (self.sink)(record),
                Some(&Slot::Reserved(at)) if self.slots.len() > MAX_HELD => {
                    let message = "over 100,000 calls end during this one, so its order is lost";
                    outcome.problem(at.line, message);
                    outcome.damage(at.start);
                    (self.sink)(&Record::new(Invocation::gap(), at));
                }
                _ => break,
            }
            self.slots.pop_front();
            self.sent += 1;
        }
    }
}
