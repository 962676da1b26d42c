//! Puts commands and waits on the timeline.

use std::collections::VecDeque;
use std::ops::Range;

use trace_lint_trace::api::constants::CL_QUEUE_PROFILING_ENABLE;
use trace_lint_trace::api::{Api, CommandKind};
use trace_lint_trace::device::DeviceKind;
use trace_lint_trace::model::{Command, CommandId, DeviceId, Model, QueueId, Wait, WaitKind};
use trace_lint_trace::{Call, DeviceTimes, Format};

use super::driver::{Driver, HostSide, Observed, Route};
use super::occupancy::Activity;
use super::simulation::{Action, End, Ticket};
use super::{Arrival, Cost, Timeline, widen};

/// Per queue. A wait for an older command is not simulated.
const MAX_IN_FLIGHT: usize = 1024;

#[derive(Default)]
pub(super) struct Queue {
    /// The step and the end of its latest commands, up to the one numbered `newest`.
    in_flight: VecDeque<(Ticket, u64)>,
    newest: u32,
    busy_until: u64,
    /// An index into the timeline's devices.
    device: usize,
    is_disturbed: bool,
    is_untimed: bool,
    /// The step of its newest command, if that is a non-blocking read into ordinary memory.
    unfinished_read: Option<Ticket>,
}

pub(super) struct Device {
    id: DeviceId,
    pub driver: Driver,
    busy_until: u64,
    /// The timeline's `host_work` when the host last enqueued on it or waited for it.
    attended_at: u64,
    /// The step of that wait.
    wait: Option<Ticket>,
    /// By [`Engine`], its latest command with the step and the time.
    latest: [Option<(CommandId, Ticket, Range<u64>)>; 3],
}

/// What the queues of a device share.
#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Compute,
    Upload,
    Download,
}

impl Engine {
    #[inline]
    fn of(model: &Model, command: &Command) -> Option<Self> {
        match command.host {
            None => command.launch.map(|_| Self::Compute),
            Some(_) if model.device(command.device()).kind != DeviceKind::Discrete => None,
            Some(host) => Some(if host.is_written { Self::Download } else { Self::Upload }),
        }
    }
}

/// When the command ran. Where only its length is known, it is put as early as it can be.
#[inline]
fn run_of(model: &Model, call: &Call, command: &Command, ready: u64) -> Range<u64> {
    let length = command.times.map_or(0, DeviceTimes::duration);
    let start = match command.times {
        // Other recorders can count from the call's start, though it allocates and compiles first.
        Some(times)
            if times.on_host_clock
                && command.launch.is_some()
                && model.info().format != Format::Recorded =>
        {
            times.started.max(call.end)
        }
        Some(times) if times.on_host_clock => times.started,
        _ if command.blocking => call.end.saturating_sub(length).max(call.place.time),
        _ => ready.max(call.end),
    };
    start..start.saturating_add(length)
}

impl Timeline {
    #[inline]
    fn queue(&mut self, queue: QueueId) -> &mut Queue {
        if self.queues.len() <= queue.index() {
            self.queues.resize_with(queue.index() + 1, Queue::default);
        }
        &mut self.queues[queue.index()]
    }

    #[inline]
    fn select_device(&mut self, model: &Model, id: DeviceId) {
        if self.devices.get(self.device).is_some_and(|device| device.id == id) {
            return;
        }
        self.device = *self.device_indices.entry(id).or_insert_with(|| {
            let driver = Driver::new(model.device(id));
            self.devices.push(Device {
                id,
                driver,
                busy_until: 0,
                attended_at: 0,
                wait: None,
                latest: Default::default(),
            });
            self.devices.len() - 1
        });
    }

    /// Where a command ends in the simulation, and when it ended in the trace.
    #[inline]
    fn end_of(&self, id: CommandId) -> Option<(End, u64)> {
        let queue = self.queues.get(id.queue.index()).filter(|queue| queue.newest > 0)?;
        let Some(age @ 1..) = queue.newest.checked_sub(id.number) else {
            return Some((End::Queue(id.queue.index() as u32), queue.busy_until));
        };
        let &(ticket, ended) = queue.in_flight.iter().nth_back(age as usize)?;
        Some((End::Step(ticket), ended))
    }

    /// `is_pinned` is about the host's side of a transfer.
    #[inline]
    pub(crate) fn command(
        &mut self,
        model: &Model,
        call: &Call,
        command: &Command,
        is_pinned: bool,
    ) {
        self.select_device(model, command.device());
        // Before a write starts, the driver may be copying that one's bytes instead.
        if command.kind != CommandKind::Write
            && let Some(times) = command.times.filter(|times| times.on_host_clock)
        {
            let held_from = if command.blocking { call.place.time } else { call.end };
            self.finish_read(command.id.queue, held_from..times.started);
        }
        let engine = Engine::of(model, command);
        let (ready, is_ordered, has_company) = self.add_dependencies(model, command, engine);
        let run = run_of(model, call, command, ready);
        let seen = Observed {
            call: call.place.time..call.end,
            run: run.clone(),
            ready,
            blocks: command.blocking,
            host: command.host.map(|host| match command.bytes.unwrap_or(0) {
                _ if is_pinned => HostSide::Pinned,
                bytes => HostSide::Ordinary { bytes, is_read: host.is_written },
            }),
            is_disturbed: command.queue.properties.unwrap_or(0) & CL_QUEUE_PROFILING_ENABLE == 0,
        };
        let driver = &mut self.devices[self.device].driver;
        let (cost, overhead) = (driver.command(&seen), driver.overhead(&seen));
        self.work = driver.work(run.end - run.start);
        let route = match (command.kind, is_pinned) {
            (CommandKind::Write, false) => Some(Route::Upload),
            (CommandKind::Write, true) => Some(Route::PinnedUpload),
            (CommandKind::Read, true) => Some(Route::PinnedDownload),
            (CommandKind::Copy, _) => Some(Route::Copy),
            _ => None,
        };
        if let (Some(route), Some(bytes), Some(times)) = (route, command.bytes, command.times) {
            // Ordinary memory is copied partly before the command starts.
            let staging =
                if route == Route::Upload { cost.call.max(cost.device) as u64 } else { 0 };
            driver.learn_rate(route, bytes, times.duration().max(staging));
        }
        let action = Action::Command { queue: command.id.queue.index() as u32, is_ordered };
        self.step(seen.call.clone(), action, cost, command.times.is_some());
        self.occupy(command, &seen, overhead);
        widen(&mut self.commands, call.place.time..run.end.max(call.end));

        let device = &mut self.devices[self.device];
        let idle = call.place.time.saturating_sub(device.busy_until);
        let worked = self.host_work - std::mem::replace(&mut device.attended_at, self.host_work);
        let starved = if device.busy_until == 0 { 0 } else { idle.min(worked) };
        let wait = std::mem::replace(&mut device.wait, command.blocking.then_some(self.ticket));
        self.arrival =
            Arrival { starved, wait, has_company, longest_call: self.longest_call.take() };
        device.busy_until = device.busy_until.max(run.end);
        if let Some(engine) = engine {
            device.latest[engine as usize] = Some((command.id, self.ticket, run.clone()));
        }
        let (ticket, device) = (self.ticket, self.device);
        let queue = self.queue(command.id.queue);
        let oldest = |queue: &Queue| CommandId {
            number: queue.newest + 1 - queue.in_flight.len() as u32,
            ..command.id
        };
        while queue.in_flight.len() == MAX_IN_FLIGHT
            || (!queue.in_flight.is_empty() && model.order().is_complete(oldest(queue)))
        {
            queue.in_flight.pop_front();
        }
        queue.in_flight.push_back((ticket, run.end));
        queue.busy_until = queue.busy_until.max(run.end);
        (queue.newest, queue.device) = (command.id.number, device);
        (queue.is_disturbed, queue.is_untimed) = (seen.is_disturbed, command.times.is_none());
        let is_copied_later = seen.is_ordinary_read() && !command.blocking && !queue.is_untimed;
        queue.unfinished_read = is_copied_later.then_some(ticket);
    }

    /// A driver can copy a read's bytes to ordinary memory after the device's part has ended. That
    /// shows only in what is `held_up` next, so the time is added to the read now.
    #[inline]
    fn finish_read(&mut self, id: QueueId, held_up: Range<u64>) {
        let Some(queue) = self.queues.get_mut(id.index()) else { return };
        let Some(read) = queue.unfinished_read.take() else { return };
        let since = queue.busy_until.max(held_up.start);
        let late = self.devices[queue.device].driver.lateness(held_up.end.saturating_sub(since));
        if late > 0 {
            self.simulation.lengthen(read, (since + late - queue.busy_until) as f32);
            self.occupancy.add(Activity::Transfer, queue.busy_until..since + late);
            queue.busy_until = since + late;
        }
    }

    /// Returns when all that the command had to wait for had ended, whether that includes the rest
    /// of its queue, and whether it ran beside another kernel.
    #[inline]
    fn add_dependencies(
        &mut self,
        model: &Model,
        command: &Command,
        engine: Option<Engine>,
    ) -> (u64, bool, bool) {
        let started = command.times.filter(|times| times.on_host_clock).map(|times| times.started);
        let busy_until = self.queue(command.id.queue).busy_until;
        // An out-of-order queue is taken to be free to do only what the trace shows it doing.
        let is_ordered = model.order().is_in_order(command.id.queue)
            || started.is_none_or(|started| started >= busy_until);
        let mut ready = if is_ordered { busy_until } else { 0 };
        for earlier in command.after.into_iter().flat_map(|after| after.newest()) {
            if let Some((end, ended)) = self.end_of(earlier) {
                self.add(Action::After(end), Cost::default(), true);
                ready = ready.max(ended);
            }
        }
        let rival =
            engine.and_then(|engine| self.devices[self.device].latest[engine as usize].clone());
        let rival = rival.filter(|(id, ..)| {
            (id.queue != command.id.queue || !is_ordered) && !model.order().is_complete(*id)
        });
        let (Some((_, ticket, run)), Some(times)) = (rival, command.times) else {
            return (ready, is_ordered, false);
        };
        // Commands that took turns on an engine will do so again.
        if started.is_some_and(|started| run.end <= started) {
            self.add(Action::After(End::Step(ticket)), Cost::default(), true);
            return (ready.max(run.end), is_ordered, false);
        }
        (ready, is_ordered, engine == Some(Engine::Compute) && run.start < times.ended)
    }

    #[inline]
    fn occupy(&mut self, command: &Command, seen: &Observed, overhead: u64) {
        use CommandKind::*;
        match command.kind {
            Launch | NativeKernel => self.occupancy.add(Activity::Kernel, seen.run.clone()),
            Marker | Barrier | SvmFree => {}
            _ => self.occupancy.add(Activity::Transfer, seen.run.clone()),
        }
        let own_start = seen.call.start.saturating_add(overhead).min(seen.call.end);
        self.occupancy.add(Activity::Recorder, seen.call.start..own_start);
        if command.blocking {
            self.occupancy.add(Activity::Waiting, own_start..seen.call.end);
        }
    }

    #[inline]
    pub(crate) fn wait(&mut self, model: &Model, call: &Call, wait: &Wait) {
        let (start, finished) = match wait.kind {
            WaitKind::Finish(queue) => (call.place.time, model.queue(queue)),
            WaitKind::Events => (call.place.time, None),
            WaitKind::Poll if call.api() == Api::GetEventInfo && !wait.commands.is_empty() => {
                let Some(since) = self.threads.polling_since() else { return };
                (since.min(call.end), None)
            }
            _ => return,
        };
        self.occupancy.add(Activity::Waiting, start..call.end);
        let finished = finished.map(|queue| model.order().newest(queue.id));
        // Where several queues are waited for, any of them may be the late one.
        if let Some(id) = wait.commands.newest_if_one_queue()
            && id == model.order().newest(id.queue)
        {
            self.finish_read(id.queue, start..call.end);
        }
        let mut last: Option<(End, u64, QueueId)> = None;
        // With a fix, `clFinish` may have to wait for commands that are complete in the trace.
        for id in wait.commands.newest().chain(finished.filter(|_| wait.commands.is_empty())) {
            let Some((end, ended)) = self.end_of(id) else { continue };
            let (earlier, later) = match last {
                Some(other) if other.1 > ended => (Some(end), other),
                other => (other.map(|other| other.0), (end, ended, id.queue)),
            };
            last = Some(later);
            if let Some(end) = earlier {
                self.add(Action::After(end), Cost::default(), true);
            }
        }
        let idle = Cost { call: call.end.saturating_sub(start) as f32, ..Cost::default() };
        let Some((end, ended, queue)) = last else {
            return self.step(start..call.end, Action::Host, idle, true);
        };
        let queue = &self.queues[queue.index()];
        let (device, is_timed) = (queue.device, !queue.is_untimed);
        if wait.commands.is_empty() {
            return self.step(
                start..call.end,
                Action::Wait(end),
                Cost { blocks: true, ..idle },
                true,
            );
        }
        let cost = self.devices[device].driver.wait(start..call.end, ended, queue.is_disturbed);
        self.step(start..call.end, Action::Wait(end), cost, is_timed);
        let device = &mut self.devices[device];
        (device.attended_at, device.wait) = (self.host_work, Some(self.ticket));
    }
}
