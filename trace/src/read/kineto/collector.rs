//! Collects the spans of the file as the events of a profile.

use rustc_hash::FxHashMap;

use super::event::{Arguments, Kind, Span, id, number};
use crate::StackId;
use crate::api::Status;
use crate::api::constants::*;
use crate::read::profile::{
    Activity, Correlation, Events, HostCall, HostRange, LaunchShape, StreamKind, Wait, Work,
};

/// What a HIP call says of its command, which is more than the device's event does.
struct Request {
    shape: Option<LaunchShape>,
    bytes: Option<u64>,
    locations: Option<[u64; 2]>,
}

#[derive(Default)]
pub(super) struct Collector {
    events: Events,
    requests: FxHashMap<Correlation, Request>,
}

fn location(word: &str) -> u64 {
    match word {
        "Pageable" => LOCATION_PAGEABLE,
        "Pinned" => LOCATION_PINNED,
        "Host" | "H" => LOCATION_HOST,
        "Device" | "Device Static" | "D" | "P" => LOCATION_DEVICE,
        "Managed" | "Managed Static" => LOCATION_MANAGED,
        "Array" | "A" => LOCATION_ARRAY,
        _ => 0,
    }
}

/// Of a name such as `Memcpy HtoD (Pageable -> Device)`.
fn locations(name: &str) -> [u8; 2] {
    let sides = |text: Option<&str>, separator| {
        let (from, to) = text.and_then(|text| text.split_once(separator)).unwrap_or_default();
        [from, to].map(|word| location(word) as u8)
    };
    let memory = sides(name.split(['(', ')']).nth(1), " -> ");
    let direction = sides(name.split(' ').nth(1), "to");
    [0, 1].map(|side| if memory[side] == 0 { direction[side] } else { memory[side] })
}

fn request(arguments: &Arguments, function: &str) -> Option<Request> {
    let mut shape = arguments.shape();
    // These two count the grid in threads.
    if let Some(LaunchShape { grid, block }) = &mut shape
        && matches!(function, "hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel")
    {
        *grid = [0, 1, 2].map(|axis| grid[axis].div_ceil(block[axis].max(1)));
    }
    let locations = match number(arguments.kind) {
        Some(1) => Some([LOCATION_HOST, LOCATION_DEVICE]),
        Some(2) => Some([LOCATION_DEVICE, LOCATION_HOST]),
        _ => None,
    };
    let bytes = number(arguments.bytes.or(arguments.size));
    (shape.is_some() || bytes.is_some()).then_some(Request { shape, bytes, locations })
}

impl Collector {
    pub fn add(&mut self, span: Span) {
        let Span { kind, name, start, end, thread, arguments } = span;
        let events = &mut self.events;
        let (correlation, bytes) = (arguments.correlation(), number(arguments.bytes));
        let work = match kind {
            Kind::Range(kind) => {
                let name = events.name(&name);
                return events.ranges.push(HostRange { start, end, thread, name, kind });
            }
            Kind::Call => {
                self.requests.extend(request(&arguments, &name).map(|it| (correlation, it)));
                let (name, status, stack) = (events.name(&name), Status::UNRECORDED, StackId::NONE);
                let call =
                    HostCall { start, end, thread, name, correlation, status, callchain: 0, stack };
                return events.calls.push(call);
            }
            Kind::Wait => return self.add_wait(&arguments),
            // Other programs have such categories too, as does our own export for Perfetto.
            _ if arguments.correlation.or(arguments.stream).is_none() => return,
            Kind::Kernel => Work::Kernel { name: events.name(&name), shape: arguments.shape() },
            Kind::Copy => {
                let [from, to] = locations(&name);
                Work::Copy { from, to, bytes }
            }
            Kind::Fill => Work::Fill { bytes },
        };
        let context = events.context(arguments.context());
        let stream = id(arguments.stream).unwrap_or(thread as u32);
        let stream = events.stream(context, stream, StreamKind::Unknown);
        events.activities.push(Activity { start, end, stream, correlation, work });
    }

    fn add_wait(&mut self, arguments: &Arguments) {
        let context = self.events.context(arguments.context());
        let mut stream = |number| self.events.stream(context, number, StreamKind::Unknown);
        let record = id(arguments.wait_on_cuda_event_record_corr_id);
        let event = id(arguments.wait_on_stream).zip(record).map(|(it, call)| (stream(it), call));
        let wait = Wait { context, stream: id(arguments.stream).map(stream), event };
        self.events.waits.insert(arguments.correlation(), wait);
    }

    pub fn finish(mut self) -> Events {
        for activity in &mut self.events.activities {
            let Some(request) = self.requests.get(&activity.correlation) else { continue };
            match &mut activity.work {
                Work::Kernel { shape, .. } => *shape = request.shape.or(*shape),
                Work::Copy { from, to, bytes } => {
                    *bytes = bytes.or(request.bytes);
                    // The device counts host memory that it can reach as its own.
                    if let Some(locations) = request.locations {
                        [*from, *to] = locations.map(|location| location as u8);
                    }
                }
                Work::Fill { bytes } => *bytes = bytes.or(request.bytes),
                Work::Graph => {}
            }
        }
        self.events
    }
}
