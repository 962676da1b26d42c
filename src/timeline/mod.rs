//! What ran when: calls on host threads, commands on queues, and marked ranges.
//!
//! The replay only appends each span to a spool. The findings are known once it has ended, and
//! only then can [`View`] choose which spans to keep and which to sum up.

mod spool;
mod view;

use std::io;
use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::Serialize;
use trace_lint_trace::api::{Api, Arg, CommandKind, Effect};
use trace_lint_trace::model::{Command, DeviceId, HsaCommand, Model, Name, Observer};
use trace_lint_trace::{Call, DeviceTimes};

use crate::text::{Text, shortened};
pub use spool::Span;
use spool::Spool;
pub use view::View;

/// Further lanes share one for each kind, and further labels one for each class.
const MAX_LANES: usize = 60_000;
const MAX_LABELS: usize = 60_000;
/// How many threads, and how many queues, find their lanes without hashing.
const RECENT: usize = 1024;
/// Deeper markers share a lane.
const MARKER_LANES: usize = 4;
/// A program that never closes its markers must not fill the memory.
const MAX_OPEN_MARKERS: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LaneKind {
    Marker,
    Thread,
    Queue,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum LaneKey {
    Marker { thread: u64, depth: usize },
    Thread(u64),
    Queue(u32),
    Agent { device: DeviceId, copies: bool },
    Rest(LaneKind),
}

pub struct Lane {
    key: LaneKey,
    pub kind: LaneKind,
    pub name: Text,
}

/// What a span is coloured by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Call,
    Kernel,
    Transfer,
    Wait,
    Build,
    Marker,
    Failed,
}

impl Class {
    const ALL: [Self; 7] = [
        Self::Call,
        Self::Kernel,
        Self::Transfer,
        Self::Wait,
        Self::Build,
        Self::Marker,
        Self::Failed,
    ];

    fn of(api: Api) -> Self {
        use CommandKind::*;
        match (api, api.effect()) {
            (Api::Finish | Api::WaitForEvents, _) => Self::Wait,
            (Api::BuildProgram | Api::CompileProgram | Api::LinkProgram, _) => Self::Build,
            (Api::HsaAmdMemoryAsyncCopy | Api::HsaAmdMemoryAsyncCopyRect, _) => Self::Transfer,
            (_, Effect::Enqueue(Launch | NativeKernel)) => Self::Kernel,
            (_, Effect::Enqueue(Read | Write | Copy | Fill | Map | Unmap | Migrate)) => {
                Self::Transfer
            }
            _ => Self::Call,
        }
    }
}

pub struct Label {
    pub name: Text,
    pub class: Class,
}

/// Observes a replay.
pub struct Timeline {
    pub lanes: Vec<Lane>,
    /// By [`Api`], then again for failed calls, then the names that the trace brings.
    pub labels: Vec<Label>,
    lane_numbers: FxHashMap<LaneKey, u16>,
    label_numbers: FxHashMap<(Text, Class), u16>,
    /// By [`Name::index`].
    kernel_labels: Vec<Option<u16>>,
    /// The lanes that nearly every span is on, by the low bits of a thread's id or a queue's number.
    threads: Box<[Option<(u64, u16)>; RECENT]>,
    queues: Box<[Option<(u32, u16)>; RECENT]>,
    /// By thread, outermost first.
    open_markers: FxHashMap<u64, Vec<Span>>,
    spool: Spool,
}

impl Default for Timeline {
    fn default() -> Self {
        let labels = |class: fn(Api) -> Class| {
            Api::ALL.iter().map(move |&api| Label { name: api.name().into(), class: class(api) })
        };
        Self {
            lanes: Vec::new(),
            labels: labels(Class::of).chain(labels(|_| Class::Failed)).collect(),
            lane_numbers: FxHashMap::default(),
            label_numbers: FxHashMap::default(),
            kernel_labels: Vec::new(),
            threads: Box::new([None; RECENT]),
            queues: Box::new([None; RECENT]),
            open_markers: FxHashMap::default(),
            spool: Spool::default(),
        }
    }
}

impl Timeline {
    /// Ends the markers that the program left open.
    pub fn finish(&mut self) {
        let mut open: Vec<Span> = self.open_markers.drain().flat_map(|(_, open)| open).collect();
        open.sort_by_key(|span| (span.lane, span.start));
        let end = self.extent().end;
        open.into_iter()
            .for_each(|span| self.spool.push(Span { end: end.max(span.start), ..span }));
    }

    pub fn extent(&self) -> Range<u64> {
        self.spool.extent.clone()
    }

    pub fn thread_lane(&self, thread: u64) -> Option<u16> {
        let lane = |key| self.lane_numbers.get(&key).copied();
        lane(LaneKey::Thread(thread)).or(lane(LaneKey::Rest(LaneKind::Thread)))
    }

    /// Hands on every span, in the order of the replay.
    pub fn read(&self, sink: impl FnMut(Span)) -> io::Result<()> {
        self.spool.read(sink)
    }

    fn lane(&mut self, kind: LaneKind, key: LaneKey, name: impl FnOnce() -> String) -> u16 {
        if let Some(&known) = self.lane_numbers.get(&key) {
            return known;
        }
        let (key, name) = if self.lanes.len() < MAX_LANES {
            (key, name())
        } else {
            (LaneKey::Rest(kind), "others".to_owned())
        };
        *self.lane_numbers.entry(key).or_insert_with(|| {
            self.lanes.push(Lane { key, kind, name: shortened(&name) });
            self.lanes.len() as u16 - 1
        })
    }

    fn label(&mut self, name: &str, class: Class) -> u16 {
        let mut key = (shortened(name), class);
        if self.labels.len() >= MAX_LABELS && !self.label_numbers.contains_key(&key) {
            key.0 = "(other)".into();
        }
        *self.label_numbers.entry(key).or_insert_with_key(|(name, _)| {
            self.labels.push(Label { name: name.clone(), class });
            self.labels.len() as u16 - 1
        })
    }

    #[cold]
    fn label_kernel(&mut self, model: &Model, name: Name) -> u16 {
        let label = self.label(model.name(name), Class::Kernel);
        self.kernel_labels.resize(self.kernel_labels.len().max(name.index() + 1), None);
        *self.kernel_labels[name.index()].insert(label)
    }

    #[inline]
    fn device_span(
        &mut self,
        model: &Model,
        call: &Call,
        lane: u16,
        kernel: Option<Name>,
        times: DeviceTimes,
    ) {
        let label = kernel.map_or(call.api() as u16, |name| {
            let known = self.kernel_labels.get(name.index()).copied().flatten();
            known.unwrap_or_else(|| self.label_kernel(model, name))
        });
        self.spool.push(Span {
            start: times.started,
            end: times.ended,
            line: call.place.line,
            lane,
            label,
        });
    }

    #[cold]
    fn marker(&mut self, call: &Call) {
        let (thread, time) = (call.place.thread, call.place.time);
        let label = call
            .text(Arg::Name)
            .filter(|name| !name.is_empty())
            .map(|name| self.label(&name, Class::Marker));
        if call.api() == Api::MarkerEnd {
            if let Some(span) = self.open_markers.get_mut(&thread).and_then(Vec::pop) {
                self.spool.push(Span {
                    end: time.max(span.start),
                    label: label.unwrap_or(span.label),
                    ..span
                });
            }
            return;
        }
        let depth = self.open_markers.get(&thread).map_or(0, Vec::len);
        if depth < MAX_OPEN_MARKERS {
            let key = LaneKey::Marker { thread, depth: depth.min(MARKER_LANES - 1) };
            let lane = self.lane(LaneKind::Marker, key, || format!("markers of {thread}"));
            let label = label.unwrap_or_else(|| self.label("(unnamed)", Class::Marker));
            let span = Span { start: time, end: time, line: call.place.line, lane, label };
            self.open_markers.entry(thread).or_default().push(span);
        }
    }
}

/// A device time on another clock says nothing of when the command ran.
fn placed(times: Option<DeviceTimes>) -> Option<DeviceTimes> {
    times.filter(|times| times.on_host_clock)
}

impl Observer for Timeline {
    #[inline]
    fn call(&mut self, _: &Model, call: &Call) {
        let place = call.place;
        if !call.is_record() {
            if matches!(place.api, Api::MarkerBegin | Api::MarkerEnd) {
                self.marker(call);
            }
            return;
        }
        let recent = place.thread as usize % RECENT;
        let lane = match self.threads[recent] {
            Some((thread, lane)) if thread == place.thread => lane,
            _ => {
                let lane = self.lane(LaneKind::Thread, LaneKey::Thread(place.thread), || {
                    format!("thread {}", place.thread)
                });
                self.threads[recent].insert((place.thread, lane)).1
            }
        };
        let label = match place.api {
            api if call.status.is_error() && call.returned => {
                (Api::ALL.len() + api as usize) as u16
            }
            Api::Unknown | Api::HsaOther => self.label(&call.name(), Class::Call),
            api => api as u16,
        };
        self.spool.clock = call.end;
        self.spool.push(Span { start: place.time, end: call.end, line: place.line, lane, label });
    }

    #[inline]
    fn command(&mut self, model: &Model, call: &Call, command: &Command) {
        let Some(times) = placed(command.times) else { return };
        let number = command.queue.number;
        let recent = number as usize % RECENT;
        let lane = match self.queues[recent] {
            Some((queue, lane)) if queue == number => lane,
            _ => {
                let name = || format!("queue {number}, {}", model.device(command.device()).name());
                let lane = self.lane(LaneKind::Queue, LaneKey::Queue(number), name);
                self.queues[recent].insert((number, lane)).1
            }
        };
        self.device_span(model, call, lane, command.launch.map(|launch| launch.name), times);
    }

    fn hsa_command(&mut self, model: &Model, call: &Call, command: &HsaCommand) {
        let Some(times) = placed(command.times) else { return };
        let (device, copies) = (command.device, command.kernel.is_none());
        let name = || {
            format!(
                "{} {}",
                if copies { "copies to" } else { "kernels on" },
                model.device(device).name()
            )
        };
        let lane = self.lane(LaneKind::Queue, LaneKey::Agent { device, copies }, name);
        self.device_span(model, call, lane, command.kernel, times);
    }
}
