//! Where a program's time goes, and how much of it a fix would give back.
//!
//! The [`Timeline`] turns calls into steps with a [`Cost`]. A rule claims a step by saying what it
//! would cost after the fix, and a simulation of threads and queues shows what that gains.

mod clocks;
mod cost;
mod driver;
mod ledger;
mod markers;
mod occupancy;
mod probe;
mod queues;
mod simulation;
#[cfg(test)]
pub mod tests;
mod threads;

use std::ops::Range;

use rustc_hash::FxHashMap;
use trace_lint_trace::api::{Api, Arg, Effect, ObjectKind};
use trace_lint_trace::model::{DeviceId, HsaCommand, Model};
use trace_lint_trace::{Call, Format, Place, TraceInfo};

pub use cost::{Cost, Remedy};
pub use driver::{Driver, Route};
pub use ledger::{Account, Ledger};
pub use simulation::Ticket;

use crate::time_report::Share;
use crate::{Finding, MarkedRange, TimeReport};
use markers::{Markers, Scope};
use occupancy::{Activity, Edge, Occupancy};
use simulation::{Action, Simulation, Step};

/// A call that is no command and no wait.
#[derive(Clone, Copy, Debug)]
pub struct HostCall {
    pub place: Place,
    pub duration: u64,
    pub ticket: Ticket,
}

/// How the device came to the latest command.
#[derive(Clone, Copy, Debug, Default)]
pub struct Arrival {
    /// How long the host worked, without the recorder's time, since it last saw the device finish.
    /// 0 if the device still had work.
    pub starved: u64,
    /// The step in which the host saw that, if it waited.
    pub wait: Option<Ticket>,
    /// A kernel of another queue was running when it started.
    pub has_company: bool,
    /// The longest creation, release or build since the command before.
    pub longest_call: Option<HostCall>,
}

#[derive(Default)]
pub struct Timeline {
    pub ledger: Ledger,
    /// The latest step, and its cost.
    pub ticket: Ticket,
    pub cost: Cost,
    /// What the latest command's own work took on the device, without the driver's part.
    pub work: f32,
    pub arrival: Arrival,
    /// The host's time so far, on all threads and without the recorder's, outside of commands and
    /// waits.
    pub host_work: u64,
    has_times: bool,
    simulation: Simulation,
    occupancy: Occupancy,
    threads: threads::Threads,
    queues: Vec<queues::Queue>,
    devices: Vec<queues::Device>,
    device_indices: FxHashMap<DeviceId, usize>,
    /// That of the latest command, as an index into `devices`.
    device: usize,
    unknown_driver: Driver,
    longest_call: Option<HostCall>,
    markers: Markers,
    /// The innermost range of the thread that last began or ended one.
    scope: Scope,
    /// From the first call to the last.
    calls: Option<Range<u64>>,
    commands: Option<Range<u64>>,
}

#[inline]
fn widen(span: &mut Option<Range<u64>>, by: Range<u64>) {
    let span = span.get_or_insert(by.clone());
    span.end = span.end.max(by.end);
}

impl Timeline {
    pub fn new(info: &TraceInfo) -> Self {
        Self { has_times: info.coverage.host_times, ..Self::default() }
    }

    /// Says what a step would cost after a fix, or with `None` that the trace does not tell.
    #[inline]
    pub fn claim(
        &mut self,
        account: Account,
        ticket: Ticket,
        remedy: Remedy,
        fixed: impl FnOnce(Cost) -> Option<Cost>,
    ) {
        self.simulation.claim(&mut self.ledger, (account, ticket, remedy), fixed);
    }

    /// Claims a call that need not be made.
    #[inline]
    pub fn drop_step(&mut self, account: Account, ticket: Ticket) {
        self.claim(account, ticket, Remedy::Drop, |cost| Some(cost.dropped()));
    }

    /// Claims that the latest command's work would take this share of its time.
    #[inline]
    pub fn speed_up(&mut self, account: Account, share: f32) {
        let saved = self.work * (1.0 - share);
        self.claim(account, self.ticket, Remedy::Shorten, |cost| {
            Some(cost.capped((cost.device - saved).max(0.0)))
        });
    }

    /// Whether some rule has a fix for the step, of this kind or an earlier one.
    pub fn is_claimed(&self, ticket: Ticket, up_to: Remedy) -> bool {
        self.simulation.is_claimed(ticket, up_to)
    }

    pub fn driver_of(&self, device: DeviceId) -> &Driver {
        self.device_indices
            .get(&device)
            .map_or(&self.unknown_driver, |&index| &self.devices[index].driver)
    }

    /// That of the latest command's device.
    #[inline]
    pub fn driver(&self) -> &Driver {
        self.devices.get(self.device).map_or(&self.unknown_driver, |device| &device.driver)
    }

    /// From the first call to the end of the last.
    pub fn whole_time(&self) -> u64 {
        self.calls.as_ref().map_or(0, |span| span.end.saturating_sub(span.start))
    }

    /// From the first command to the end of the last.
    pub fn working_time(&self) -> u64 {
        self.commands.as_ref().map_or(0, |span| span.end.saturating_sub(span.start))
    }

    #[inline]
    pub(crate) fn call(&mut self, call: &Call) {
        match &mut self.calls {
            Some(span) => span.end = span.end.max(call.end),
            None => self.start(call),
        }
        self.threads.call(call);
        match (call.api().effect(), call.api()) {
            (Effect::Create(kind) | Effect::Release(kind), _) if kind != ObjectKind::Event => {
                self.host_call(call)
            }
            (_, Api::BuildProgram | Api::CompileProgram) => self.host_call(call),
            (_, Api::MarkerBegin | Api::MarkerEnd) => self.marker(call),
            _ => {}
        }
    }

    #[cold]
    fn start(&mut self, call: &Call) {
        // A gap can come before any time is known.
        if call.place.time != 0 {
            self.calls = Some(call.place.time..call.end);
            self.threads.start(call.place.time);
            self.occupancy.start(call.place.time);
        }
    }

    fn host_call(&mut self, call: &Call) {
        let duration = call.duration();
        let cost = Cost { call: duration as f32, ..Cost::default() };
        self.step(call.place.time..call.end, Action::Host, cost, true);
        self.host_work = self.host_work.saturating_add(duration);
        if matches!(call.api(), Api::BuildProgram | Api::CompileProgram | Api::LinkProgram) {
            self.occupancy.add(Activity::Build, call.place.time..call.end);
        }
        if self.longest_call.is_none_or(|longest| longest.duration < duration) {
            self.longest_call = Some(HostCall { place: call.place, duration, ticket: self.ticket });
        }
    }

    /// Adds a step of the current thread, and makes it the latest.
    #[inline]
    fn step(&mut self, call: Range<u64>, action: Action, cost: Cost, is_timed: bool) {
        let prelude = self.threads.step(call.start, call.end);
        if prelude.joins {
            self.add(Action::Join, Cost::default(), true);
        }
        self.occupancy.add(Activity::Recorder, call.start - prelude.recorder..call.start);
        self.host_work = self.host_work.saturating_add(prelude.work);
        self.cost = Cost { work: prelude.work as f32, ..cost };
        self.ticket = self.add(action, self.cost, is_timed);
    }

    #[inline]
    fn add(&mut self, action: Action, cost: Cost, is_timed: bool) -> Ticket {
        let scope = self.threads.thread().ranges.last().map_or(self.scope, |range| range.0);
        let is_timed = is_timed && self.has_times;
        let step = Step { thread: self.threads.current, action, cost, scope, is_timed };
        self.simulation.add(step, &mut self.ledger)
    }

    fn marker(&mut self, call: &Call) {
        let text = call.text(Arg::Name).filter(|text| !text.is_empty());
        let name = text.and_then(|text| self.markers.name(&text));
        let (index, thread) = (self.threads.current, self.threads.thread());
        let edge = if call.api() == Api::MarkerBegin {
            if thread.ranges.len() == markers::MAX_DEPTH {
                return thread.ignored_ranges += 1;
            }
            let parent = thread.ranges.last().map_or(Scope::NONE, |range| range.0);
            thread.ranges.push((self.markers.enter(parent, name), name));
            Edge::Begin(name)
        } else if thread.ignored_ranges > 0 {
            return thread.ignored_ranges -= 1;
        } else {
            let Some((scope, begun_as)) = thread.ranges.pop() else { return };
            if name.is_some() {
                self.markers.rename(scope, name);
            }
            Edge::End(name.or(begun_as))
        };
        self.scope = thread.ranges.last().map_or(Scope::NONE, |range| range.0);
        self.occupancy.mark(call.place.time, index, edge);
    }

    pub(crate) fn hsa_command(&mut self, command: &HsaCommand) {
        let Some(times) = command.times.filter(|times| times.on_host_clock) else { return };
        let activity = if command.kernel.is_some() { Activity::Kernel } else { Activity::Transfer };
        self.occupancy.add(activity, times.started..times.ended);
    }

    /// No more claims will come, and balances can be asked for.
    pub(crate) fn close(&mut self) {
        self.simulation.finish(&mut self.ledger);
    }

    /// Ask once the rules have reported.
    pub(crate) fn report(mut self, model: &Model, findings: &[Finding]) -> Option<TimeReport> {
        let span = self.calls.filter(|_| self.has_times)?;
        let (whole, times) = self.occupancy.finish(span.end);
        let (mut marked, mut positions) = (Vec::new(), Vec::new());
        for (name, (count, time)) in self.markers.names.iter().zip(times) {
            positions.push((count > 0).then_some(marked.len()));
            marked.extend((count > 0).then(|| MarkedRange { name: name.clone(), count, time }));
        }
        let shares = self.ledger.reported().filter(|(_, scope, _)| *scope != Scope::NONE).map(
            |(finding, scope, ns)| {
                let names = self.markers.names_around(scope).into_iter();
                Share {
                    finding,
                    ns,
                    ranges: names.filter_map(|name| *positions.get(name)?).collect(),
                }
            },
        );
        let mut savings = findings.iter().filter_map(|finding| finding.diagnostic.saving);
        let is_upper_bound =
            model.info().format != Format::Recorded || savings.any(|saving| saving.is_upper_bound);
        let mut report = TimeReport { whole, is_upper_bound, marked, shares: shares.collect() };
        report.count_savings_of(findings);
        Some(report)
    }
}
