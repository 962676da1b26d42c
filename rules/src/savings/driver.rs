//! Turns the times in a trace into what calls cost with no recorder.

use std::ops::Range;

use trace_lint_trace::model::Device;

use super::cost::Cost;
use super::probe::{JITTER, Probe};

/// Smaller transfers say more about latency than about bandwidth.
const BANDWIDTH_SAMPLE: u64 = 1 << 20;
/// A non-blocking call that outlasts its predecessor by this many enqueues was waiting for it.
const STALL: f32 = 8.0;
/// Without a probe, up to this many nanoseconds in a call may be switches to the driver's threads.
const THREAD_SWITCHES: f32 = 50_000.0;
/// Memory that is not in the cache takes up to this many times as long to copy as the probe's.
const COLD_COPY: f32 = 4.0;

/// A way that bytes travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// From ordinary host memory to the device.
    Upload,
    PinnedUpload,
    PinnedDownload,
    /// From one buffer to another.
    Copy,
}

/// The memory that a transfer from or to the host uses there.
#[derive(Clone, Copy)]
pub(super) enum HostSide {
    Pinned,
    /// The driver copies it through a pinned buffer of its own, which the device's times leave out.
    Ordinary {
        bytes: u64,
        is_read: bool,
    },
}

/// When a command's call and the command itself took place.
pub(super) struct Observed {
    pub call: Range<u64>,
    pub run: Range<u64>,
    /// When the commands before it had ended.
    pub ready: u64,
    pub blocks: bool,
    pub host: Option<HostSide>,
    /// The recorder turned profiling on, and the program did not.
    pub is_disturbed: bool,
}

impl Observed {
    pub fn is_ordinary_read(&self) -> bool {
        matches!(self.host, Some(HostSide::Ordinary { is_read: true, .. }))
    }
}

/// What one device's driver takes for things, in nanoseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Driver {
    probe: Option<Probe>,
    is_gpu: bool,
    /// What the quicker ones among recent enqueues took.
    usual_call: Option<f32>,
    /// The same for the time until an idle device started a command.
    usual_delay: Option<f32>,
    /// In bytes per nanosecond, by [`Route`]: the best in the trace, else the probe's.
    seen_rates: [Option<f32>; 4],
    probed_rates: [Option<f32>; 4],
}

fn between(from: u64, to: u64) -> f32 {
    to.saturating_sub(from) as f32
}

/// Falls quickly and rises slowly, so that no single sample decides it.
fn follow_lower_edge(edge: &mut Option<f32>, sample: f32) {
    *edge = Some(edge.map_or(sample, |edge| sample.clamp(edge / JITTER, edge * 1.05 + 1.0)));
}

impl Driver {
    pub(super) fn new(Device { facts, is_gpu, .. }: &Device) -> Self {
        let rates = [
            facts.pageable_write_bandwidth,
            facts.pinned_write_bandwidth,
            facts.pinned_read_bandwidth,
            facts.copy_bandwidth,
        ];
        let probed_rates = rates.map(|rate| rate.filter(|&rate| rate > 0).map(|r| r as f32 / 1e9));
        Self { probe: Probe::new(facts), is_gpu: *is_gpu, probed_rates, ..Self::default() }
    }

    /// Whether the costs of short commands are known, free of any recorder's.
    pub fn is_probed(&self) -> bool {
        self.probe.is_some()
    }

    /// The host's time in an enqueue that has nothing special to do.
    pub fn enqueue(&self) -> f32 {
        self.probe.map(|probe| probe.launch.plain).or(self.usual_call).unwrap_or(0.0)
    }

    /// How long a command that does nothing keeps a queue busy.
    pub fn empty_command(&self) -> f32 {
        self.probe.map_or(0.0, |probe| probe.command)
    }

    /// A command's duration less that of one that does nothing.
    pub(super) fn work(&self, duration: u64) -> f32 {
        (duration as f32 - self.probe.map_or(0.0, |probe| probe.empty_kernel)).max(0.0)
    }

    /// How long the bytes themselves take.
    pub fn transfer(&self, route: Route, bytes: u64) -> Option<f32> {
        let rate = self.seen_rates[route as usize].or(self.probed_rates[route as usize])?;
        Some(bytes as f32 / rate)
    }

    /// The command without what only the first use of a buffer, kernel or queue costs.
    pub fn warmed(&self, cost: Cost) -> Cost {
        if !self.is_probed() && cost.call + cost.delay < THREAD_SWITCHES {
            return cost;
        }
        let call = JITTER * self.enqueue();
        let delay = if self.is_probed() {
            0.0
        } else {
            self.usual_delay.map_or(cost.delay, |usual| JITTER * usual)
        };
        let wake = self.probe.map_or(cost.wake, |probe| probe.blocking_write.plain);
        Cost {
            call: cost.call.min(call),
            delay: cost.delay.min(delay),
            wake: cost.wake.min(wake),
            ..cost
        }
    }

    pub(super) fn learn_rate(&mut self, route: Route, bytes: u64, ns: u64) {
        if bytes >= BANDWIDTH_SAMPLE && ns > 0 {
            let best = &mut self.seen_rates[route as usize];
            *best = Some(best.unwrap_or(0.0).max(bytes as f32 / ns as f32));
        }
    }

    /// What profiling adds to the host's time in an enqueue.
    pub(super) fn overhead(&self, seen: &Observed) -> u64 {
        self.probe
            .as_ref()
            .filter(|_| seen.is_disturbed)
            .map_or(0, |probe| probe.launch.added as u64)
    }

    pub(super) fn command(&mut self, seen: &Observed) -> Cost {
        let probe = self.probe.as_ref().filter(|_| seen.is_disturbed);
        if seen.blocks {
            return self.blocking(seen, probe);
        }
        let mut call = between(seen.call.start, seen.call.end);
        let mut device = between(seen.run.start, seen.run.end);
        let (mut drains, is_behind) = (false, seen.ready > seen.call.end);
        if seen.host.is_none() {
            // A CPU device can take the thread's core, and run the command before the call returns.
            if !self.is_gpu {
                let overlap =
                    between(seen.run.start.max(seen.call.start), seen.run.end.min(seen.call.end));
                call = (call - overlap).max(call.min(self.enqueue()));
            }
            // A full queue holds the host back, which is no cost of this command.
            if is_behind && self.usual_call.is_some() {
                call = call.min(STALL * self.enqueue());
            }
        } else if seen.run.start < seen.call.end {
            // The driver copies ordinary memory during the call, and may have to wait for its turn.
            drains = (seen.is_ordinary_read() && seen.run.end <= seen.call.end)
                || between(seen.call.start, seen.ready) > STALL * self.enqueue();
            call = between(seen.call.start.max(if drains { seen.ready } else { 0 }), seen.call.end);
            device = between(seen.call.end, seen.run.end);
        }
        let gap = between(seen.call.end.max(seen.ready), seen.run.start);
        // The driver copies for one write at a time, so unlike a delay that holds up the queue.
        let copy_before = match self.probe.as_ref().filter(|_| !seen.is_ordinary_read()) {
            Some(probe) => (gap - probe.wake()).clamp(0.0, self.longest_copy(seen)),
            None => 0.0,
        };
        let mut gap = gap - copy_before;
        if let Some(probe) = probe {
            let fixed = if seen.host.is_some() { probe.write } else { probe.launch };
            let (enqueue, copy) = fixed.split(call, self.longest_copy(seen));
            (call, device) = (enqueue + copy, probe.busy(device, seen.host.is_some()));
            // Only an idle device has to be woken first.
            gap = if is_behind { probe.launch } else { probe.round_trip }.excess(gap);
        }
        // A command without a call, such as a node of a graph, says nothing of what calls take.
        if seen.host.is_none() && !seen.call.is_empty() {
            follow_lower_edge(&mut self.usual_call, call);
            if !is_behind && gap > 0.0 {
                follow_lower_edge(&mut self.usual_delay, gap);
            }
        }
        let (delay, spacing) = if is_behind { (0.0, gap) } else { (gap, 0.0) };
        Cost { call, delay, device: device + copy_before + spacing, drains, ..Cost::default() }
    }

    fn blocking(&self, seen: &Observed, probe: Option<&Probe>) -> Cost {
        let own = between(seen.call.start.max(seen.ready), seen.call.end);
        let duration = between(seen.run.start, seen.run.end).min(own);
        let (fixed, copy) = self.probe.map_or((own - duration, 0.0), |probe| {
            probe.blocking_write.split(own - duration, self.longest_copy(seen))
        });
        let (own, call, device) = match probe {
            Some(probe) => (
                fixed + copy + duration,
                probe.write.plain,
                probe.busy(duration, seen.host.is_some()),
            ),
            None => (own, self.enqueue(), duration),
        };
        let device = (device + copy).min(own);
        // Behind earlier commands, the call's own time was hidden.
        let call = if seen.ready > seen.call.start { call } else { call.min(own - device) };
        let wake = own - device - if seen.ready > seen.call.start { 0.0 } else { call };
        Cost { call, device, wake, blocks: true, ..Cost::default() }
    }

    /// The most time that the driver can have spent copying the command's ordinary memory.
    fn longest_copy(&self, seen: &Observed) -> f32 {
        match (seen.host, self.probed_rates[Route::Upload as usize]) {
            (Some(HostSide::Ordinary { bytes, .. }), Some(rate)) if self.is_gpu => {
                COLD_COPY * bytes as f32 / rate
            }
            _ => 0.0,
        }
    }

    /// How much later than usual something happened, `after` a read had left the device.
    pub(super) fn lateness(&self, after: u64) -> u64 {
        self.probe.map_or(0, |probe| (after as f32 - probe.wake() - probe.round_trip.added) as u64)
    }

    /// A wait for commands that ended at `ready`.
    pub(super) fn wait(&self, call: Range<u64>, ready: u64, is_disturbed: bool) -> Cost {
        let mut wake = between(call.start.max(ready), call.end);
        if let Some(probe) = self.probe.as_ref().filter(|_| is_disturbed) {
            wake = probe.wake() + probe.round_trip.excess(wake);
        }
        let call = if ready > call.start { wake.min(self.enqueue()) } else { wake };
        Cost { call, wake, blocks: true, ..Cost::default() }
    }
}
