//! A clock for every thread and queue, which steps move as a driver would.

use std::collections::VecDeque;

use super::cost::{Cost, SCENARIOS};
use super::log::{Action, End};

/// A time in each scenario.
pub(super) type Times = [f64; SCENARIOS];

#[derive(Default)]
struct Queue {
    /// When the last of its commands ends.
    end: Times,
    /// The ends of the commands in flight, by serial number.
    in_flight: VecDeque<(u32, Times)>,
}

#[derive(Default)]
pub(super) struct Clocks {
    threads: Vec<Times>,
    queues: Vec<Queue>,
    /// What the `After` steps since the last command or wait have asked for.
    not_before: Times,
    coupled_until: Times,
    /// When each engine has room again, and what the next command takes of one.
    engines: Vec<Times>,
    occupies: Option<(u32, f32)>,
    latest_thread: Times,
    latest_command: Times,
}

fn later(one: Times, other: Times) -> Times {
    std::array::from_fn(|scenario| one[scenario].max(other[scenario]))
}

fn grown<T: Default>(all: &mut Vec<T>, index: u32) -> &mut T {
    if all.len() <= index as usize {
        all.resize_with(index as usize + 1, T::default);
    }
    &mut all[index as usize]
}

impl Clocks {
    fn end(&mut self, end: End) -> Times {
        match end {
            End::Queue(queue) => grown(&mut self.queues, queue).end,
            End::Command { queue, serial } => {
                let in_flight = &grown(&mut self.queues, queue).in_flight;
                let position = in_flight.binary_search_by_key(&serial, |&(serial, _)| serial);
                position.map_or(Times::default(), |position| in_flight[position].1)
            }
        }
    }

    pub fn advance(&mut self, thread: u32, action: Action, costs: &[Cost; SCENARIOS]) {
        let plus = |times: Times, part: fn(&Cost) -> f32| -> Times {
            std::array::from_fn(|scenario| times[scenario] + f64::from(part(&costs[scenario])))
        };
        // The later of the two in the scenarios where the step has this property, else the first.
        let later_if = |has: fn(&Cost) -> bool, own: Times, other: Times| -> Times {
            std::array::from_fn(|at| if has(&costs[at]) { own[at].max(other[at]) } else { own[at] })
        };
        let woken = |host, end| later_if(|cost| cost.blocks, host, plus(end, |cost| cost.wake));
        let called = plus(*grown(&mut self.threads, thread), |cost| cost.work);
        let host = match action {
            Action::Host => plus(called, |cost| cost.call),
            Action::Join => later(called, self.latest_thread),
            Action::After(end) => return self.not_before = later(self.not_before, self.end(end)),
            Action::Coupled(end) => {
                return self.coupled_until = later(self.coupled_until, self.end(end));
            }
            Action::Occupy { engine, share } => return self.occupies = Some((engine, share)),
            Action::Wait(end) => {
                let end = later(self.end(end), std::mem::take(&mut self.not_before));
                woken(plus(called, |cost| cost.call), end)
            }
            Action::Command { queue, serial, is_ordered, in_flight } => {
                let (queue, ready) =
                    (grown(&mut self.queues, queue), std::mem::take(&mut self.not_before));
                let coupled = std::mem::take(&mut self.coupled_until);
                let ready = later_if(|cost| !cost.is_detached, ready, coupled);
                let ready = if is_ordered { later(ready, queue.end) } else { ready };
                let returned = plus(later_if(|cost| cost.drains, called, ready), |cost| cost.call);
                let mut started = later(plus(returned, |cost| cost.delay), ready);
                if let Some((engine, share)) = self.occupies.take() {
                    let room = grown(&mut self.engines, engine);
                    started = later(started, *room);
                    *room =
                        std::array::from_fn(|at| started[at] + f64::from(share * costs[at].device));
                }
                let end = plus(started, |cost| cost.device);
                queue.end = later(queue.end, end);
                queue.in_flight.push_back((serial, end));
                queue.in_flight.drain(..queue.in_flight.len().saturating_sub(in_flight as usize));
                self.latest_command = later(self.latest_command, end);
                woken(returned, end)
            }
        };
        self.threads[thread as usize] = host;
        self.latest_thread = later(self.latest_thread, host);
    }

    /// How long the program has taken so far.
    pub fn elapsed(&self) -> Times {
        later(self.latest_command, self.latest_thread)
    }
}
