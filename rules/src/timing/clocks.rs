//! A clock for every thread and queue in each of `N` scenarios, which steps move as a driver would.

use super::cost::Cost;
use super::simulation::{Action, End, Step, WINDOW, fetch_ahead};

pub(super) struct Clocks<const N: usize> {
    threads: Vec<[f64; N]>,
    queues: Vec<[f64; N]>,
    /// Of recent commands, by their place in the window.
    ends: Vec<[f64; N]>,
    not_before: [f64; N],
    latest_thread: [f64; N],
    latest: [f64; N],
}

#[inline]
fn later(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline]
fn raise<const N: usize>(clock: &mut [f64; N], other: &[f64; N]) {
    *clock = std::array::from_fn(|scenario| later(clock[scenario], other[scenario]));
}

#[inline]
fn grown<const N: usize>(clocks: &mut Vec<[f64; N]>, index: usize) -> &mut [f64; N] {
    if clocks.len() <= index {
        clocks.resize(index + 1, [0.0; N]);
    }
    &mut clocks[index]
}

impl<const N: usize> Default for Clocks<N> {
    fn default() -> Self {
        let zero = [0.0; N];
        Self {
            threads: Vec::new(),
            queues: Vec::new(),
            ends: Vec::new(),
            not_before: zero,
            latest_thread: zero,
            latest: zero,
        }
    }
}

impl Clocks<1> {
    /// The same times in each of several scenarios.
    pub fn branched<const N: usize>(&self) -> Clocks<N> {
        let each = |clocks: &[[f64; 1]]| clocks.iter().map(|&[time]| [time; N]).collect();
        Clocks {
            threads: each(&self.threads),
            queues: each(&self.queues),
            ends: each(&self.ends),
            not_before: [self.not_before[0]; N],
            latest_thread: [self.latest_thread[0]; N],
            latest: [self.latest[0]; N],
        }
    }
}

impl<const N: usize> Clocks<N> {
    #[inline]
    fn end(&self, end: End, now: u64) -> [f64; N] {
        let clock = match end {
            End::Queue(queue) => self.queues.get(queue as usize),
            End::Step(ticket) if u64::from((now as u32).wrapping_sub(ticket.number)) < WINDOW => {
                self.ends.get(ticket.number as usize % WINDOW as usize)
            }
            End::Step(_) => None,
        };
        clock.copied().unwrap_or([0.0; N])
    }

    #[inline]
    pub fn advance(&mut self, number: u64, step: &Step, cost: impl Fn(usize) -> Cost) {
        use std::array::from_fn;
        fetch_ahead(&self.ends, number);
        let before = *grown(&mut self.threads, step.thread as usize);
        let called: [f64; N] = from_fn(|at| before[at] + f64::from(cost(at).work));
        let returned = |from: &[f64; N]| from_fn(|at| from[at] + f64::from(cost(at).call));
        let woken = |host: [f64; N], end: &[f64; N]| {
            from_fn(|at| match cost(at) {
                Cost { blocks: true, wake, .. } => later(host[at], end[at] + f64::from(wake)),
                _ => host[at],
            })
        };
        let host: [f64; N] = match step.action {
            Action::Host => returned(&called),
            Action::Wait(end) => {
                let mut end = self.end(end, number);
                raise(&mut end, &std::mem::replace(&mut self.not_before, [0.0; N]));
                woken(returned(&called), &end)
            }
            Action::Join => from_fn(|at| later(before[at], self.latest_thread[at])),
            Action::After(end) => {
                let end = self.end(end, number);
                return raise(&mut self.not_before, &end);
            }
            Action::Command { queue, is_ordered } => {
                let mut ready = std::mem::replace(&mut self.not_before, [0.0; N]);
                let tail = grown(&mut self.queues, queue as usize);
                if is_ordered {
                    raise(&mut ready, tail);
                }
                let host: [f64; N] = returned(&from_fn(|at| {
                    if cost(at).drains { later(called[at], ready[at]) } else { called[at] }
                }));
                let end: [f64; N] = from_fn(|at| {
                    let Cost { delay, device, .. } = cost(at);
                    later(host[at] + f64::from(delay), ready[at]) + f64::from(device)
                });
                raise(tail, &end);
                raise(&mut self.latest, &end);
                *grown(&mut self.ends, (number % WINDOW) as usize) = end;
                woken(host, &end)
            }
        };
        self.threads[step.thread as usize] = host;
        raise(&mut self.latest_thread, &host);
    }

    #[inline]
    pub fn elapsed(&self) -> [f64; N] {
        std::array::from_fn(|at| later(self.latest[at], self.latest_thread[at]))
    }
}
