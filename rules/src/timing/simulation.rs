//! Runs the program's steps again, as they are and with fixes, to see what each fix gains.
//!
//! The simulation trails the trace by a window of steps, because a fault often shows only later.

use prefetch_index::prefetch_index;

use super::clocks::Clocks;
use super::cost::{Cost, Remedy, SCENARIOS};
use super::ledger::{Account, EntryId, Ledger};
use super::markers::Scope;

pub(super) const WINDOW: u64 = 1 << 12;
/// How far back it is known whether a step had a fix.
const MEMORY: u64 = 1 << 20;

/// Starts to fetch a later step's place in the window, which has left the cache since its last use.
#[inline]
pub(super) fn fetch_ahead<T>(window: &[T], number: u64) {
    prefetch_index(window, ((number + 8) % WINDOW) as usize);
}

/// A step that a rule can claim time from, now or later.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticket {
    /// It wraps around, long after the step is forgotten.
    pub(super) number: u32,
    /// See [`Cost::exposed`]. Negative if unknown.
    exposed: f32,
}

/// The end of a command.
#[derive(Clone, Copy, Debug)]
pub(super) enum End {
    /// Of the last to finish on this queue.
    Queue(u32),
    Step(Ticket),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Action {
    /// A call that involves no queue.
    Host,
    Command {
        queue: u32,
        is_ordered: bool,
    },
    Wait(End),
    /// The next command starts, or the next wait ends, no earlier.
    After(End),
    /// The thread has been waiting for the others.
    Join,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub thread: u32,
    pub action: Action,
    pub cost: Cost,
    pub scope: Scope,
    /// The trace has the times that `cost` is made of.
    pub is_timed: bool,
}

struct Claim {
    remedy: Remedy,
    entry: EntryId,
    cost: Cost,
}

#[derive(Default)]
pub(super) struct Simulation {
    /// Each with its claims in the order of their remedies.
    window: Vec<(Step, Vec<Claim>)>,
    added: u64,
    simulated: u64,
    /// A bit for each simulated step that had a claim.
    claimed: Vec<u64>,
    /// Until the first claim all scenarios are alike, and one is simulated for all.
    common: Clocks<1>,
    clocks: Option<Clocks<SCENARIOS>>,
}

impl Simulation {
    #[inline]
    pub fn add(&mut self, step: Step, ledger: &mut Ledger) -> Ticket {
        if self.added < WINDOW {
            self.window.push((step, Vec::new()));
        } else {
            self.simulate_oldest(ledger);
            self.window[(self.added % WINDOW) as usize].0 = step;
        }
        self.added += 1;
        let exposed = if step.is_timed { step.cost.exposed() } else { -1.0 };
        Ticket { number: (self.added - 1) as u32, exposed }
    }

    #[inline]
    fn simulate_oldest(&mut self, ledger: &mut Ledger) {
        let number = self.simulated;
        self.simulated += 1;
        fetch_ahead(&self.window, number);
        let (step, claims) = &mut self.window[(number % WINDOW) as usize];
        if !claims.is_empty() {
            claims.retain(|claim| !ledger.is_void(claim.entry));
        }
        let word = (number % MEMORY / 64) as usize;
        if word == self.claimed.len() {
            self.claimed.push(0);
        }
        self.claimed[word] &= !(1 << (number % 64));
        if claims.is_empty() && self.clocks.is_none() {
            return self.common.advance(number, step, |_| step.cost);
        }
        let clocks = self.clocks.get_or_insert_with(|| self.common.branched());
        let mut blocks = step.cost.blocks;
        if claims.is_empty() {
            clocks.advance(number, step, |_| step.cost);
        } else {
            self.claimed[word] |= 1 << (number % 64);
            let mut costs = [step.cost; SCENARIOS];
            for (position, claim) in claims.drain(..).enumerate() {
                let (scenario, old) = (claim.remedy.scenario(), costs[SCENARIOS - 1]);
                // One fix may move time from the device to the host, which another must not undo.
                let new = if position == 0 { claim.cost } else { old.min(claim.cost) };
                ledger.add(claim.entry, scenario, old.total() - new.total());
                costs[scenario..].fill(new);
                blocks = new.blocks;
            }
            clocks.advance(number, step, |scenario| costs[scenario]);
        }
        // Only where the host waits in every scenario does it show what the fixes have gained.
        if blocks {
            ledger.settle(&clocks.elapsed());
        }
    }

    #[inline]
    fn number(&self, ticket: Ticket) -> u64 {
        self.added.saturating_sub((self.added as u32).wrapping_sub(ticket.number).into())
    }

    /// Adds to a command's time on the device, unless it has been simulated already.
    pub fn lengthen(&mut self, ticket: Ticket, ns: f32) {
        let number = self.number(ticket);
        if number >= self.simulated {
            self.window[(number % WINDOW) as usize].0.cost.device += ns;
        }
    }

    /// Of a simulated step, the remedy is forgotten, and of a very old one everything.
    pub fn is_claimed(&self, ticket: Ticket, up_to: Remedy) -> bool {
        let number = self.number(ticket);
        if number >= self.simulated {
            return self.window.get((number % WINDOW) as usize).is_some_and(|(_, claims)| {
                claims.first().is_some_and(|claim| claim.remedy <= up_to)
            });
        }
        self.added - number >= MEMORY
            || self.claimed[(number % MEMORY / 64) as usize] >> (number % 64) & 1 == 1
    }

    /// See [`super::Timeline::claim`].
    #[inline]
    pub fn claim(
        &mut self,
        ledger: &mut Ledger,
        (account, ticket, remedy): (Account, Ticket, Remedy),
        fixed: impl FnOnce(Cost) -> Option<Cost>,
    ) {
        let number = self.number(ticket);
        if number < self.simulated {
            if remedy == Remedy::Drop
                && ticket.exposed >= 0.0
                && !self.is_claimed(ticket, Remedy::Overlap)
            {
                ledger.add_late(account, ticket.exposed);
                self.claimed[(number % MEMORY / 64) as usize] |= 1 << (number % 64);
            }
            return;
        }
        let Some((step, claims)) = self.window.get_mut((number % WINDOW) as usize) else { return };
        let Some(cost) = step.is_timed.then(|| fixed(step.cost)).flatten() else {
            return ledger.add_unknown(account, step.cost.total() - step.cost.work);
        };
        let position = claims.partition_point(|other| other.remedy <= remedy);
        claims.insert(position, Claim { remedy, entry: ledger.entry(account, step.scope), cost });
    }

    pub fn finish(&mut self, ledger: &mut Ledger) {
        ledger.void_unproven();
        while self.simulated < self.added {
            self.simulate_oldest(ledger);
        }
        if let Some(clocks) = &self.clocks {
            ledger.settle(&clocks.elapsed());
        }
        ledger.close();
    }
}
