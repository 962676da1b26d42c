//! One event of the file, in Chrome's trace format.

use std::borrow::Cow;
use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::json::{Fault, first_value};
use crate::StackId;
use crate::api::Status;
use crate::api::constants::*;
use crate::read::profile::{
    Activity, Context, Correlation, Events, HostCall, HostRange, LaunchShape, RangeKind,
    StreamKind, Wait, Work,
};
use crate::read::record::MAX_TIME;

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(borrow, default)]
    ph: Cow<'a, str>,
    #[serde(borrow, default)]
    cat: Cow<'a, str>,
    #[serde(borrow, default)]
    name: Cow<'a, str>,
    /// These stay text until the category shows that they are needed.
    tid: Option<&'a RawValue>,
    ts: Option<&'a RawValue>,
    dur: Option<&'a RawValue>,
    args: Option<&'a RawValue>,
}

/// Numbers stay text here, since those of a HIP call are in quotes.
#[derive(Default, Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    correlation: Option<&'a RawValue>,
    device: Option<&'a RawValue>,
    context: Option<&'a RawValue>,
    stream: Option<&'a RawValue>,
    grid: Option<&'a RawValue>,
    block: Option<&'a RawValue>,
    bytes: Option<&'a RawValue>,
    size: Option<&'a RawValue>,
    /// In a HIP call, the `hipMemcpyKind`.
    kind: Option<&'a RawValue>,
    wait_on_stream: Option<&'a RawValue>,
    wait_on_cuda_event_record_corr_id: Option<&'a RawValue>,
}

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

/// Microseconds since 1970 with three decimals have more digits than a float.
fn nanoseconds(microseconds: &RawValue) -> Option<u64> {
    let text = microseconds.get().trim_matches('"');
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let exact = || {
        let digits =
            fraction.bytes().all(|byte| byte.is_ascii_digit()).then(|| fraction.bytes())?;
        let digits = digits.chain(*b"000").take(3);
        let fraction = digits.fold(0, |sum, digit| 10 * sum + u64::from(digit - b'0'));
        whole.parse::<u64>().ok()?.checked_mul(1000)?.checked_add(fraction)
    };
    let rounded = || Some((text.parse::<f64>().ok()? * 1000.0).round() as u64);
    exact().or_else(rounded).filter(|&time| time < MAX_TIME / 2)
}

fn number(value: Option<&RawValue>) -> Option<u64> {
    value?.get().trim_matches('"').parse().ok()
}

/// Kineto writes -1, with or without a sign, where it does not know one.
fn id(value: Option<&RawValue>) -> Option<u32> {
    u32::try_from(number(value)?).ok().filter(|&id| id != u32::MAX)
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

impl<'a> Event<'a> {
    fn span(&self) -> Option<(u64, u64)> {
        let start = nanoseconds(self.ts?)?;
        Some((start, start + self.dur.map_or(Some(0), nanoseconds)?))
    }

    fn thread(&self) -> u64 {
        let text = self.tid.map_or("0", |tid| tid.get().trim_matches('"'));
        let parsed = text.parse::<i64>().map(i64::unsigned_abs);
        parsed.unwrap_or_else(|_| u64::from(FxBuildHasher.hash_one(text) as u32))
    }

    fn arguments(&self) -> Option<Arguments<'a>> {
        self.args.map_or(Some(Arguments::default()), |args| serde_json::from_str(args.get()).ok())
    }
}

impl Arguments<'_> {
    fn correlation(&self) -> Correlation {
        Correlation { process: 0, id: number(self.correlation).unwrap_or(0) as u32 }
    }

    fn context(&self) -> Context {
        let [device, number] = [self.device, self.context].map(|it| id(it).unwrap_or(0));
        Context { process: 0, device, number }
    }

    fn shape(&self) -> Option<LaunchShape> {
        let triple = |value: &RawValue| serde_json::from_str(value.get()).ok();
        Some(LaunchShape { grid: triple(self.grid?)?, block: triple(self.block?)? })
    }

    fn request(&self, function: &str) -> Option<Request> {
        let mut shape = self.shape();
        // These two count the grid in threads.
        if let Some(LaunchShape { grid, block }) = &mut shape
            && matches!(function, "hipExtModuleLaunchKernel" | "hipHccModuleLaunchKernel")
        {
            *grid = [0, 1, 2].map(|axis| grid[axis].div_ceil(block[axis].max(1)));
        }
        let locations = match number(self.kind) {
            Some(1) => Some([LOCATION_HOST, LOCATION_DEVICE]),
            Some(2) => Some([LOCATION_DEVICE, LOCATION_HOST]),
            _ => None,
        };
        let bytes = number(self.bytes.or(self.size));
        (shape.is_some() || bytes.is_some()).then_some(Request { shape, bytes, locations })
    }
}

impl Collector {
    /// Adds the event at the start of `text`, and gives its length.
    pub fn add(&mut self, text: &str) -> Result<usize, Fault> {
        let (event, length) = first_value::<Event>(text)?;
        // All others are flow arrows, counters, instants and names of threads.
        if event.ph == "X" {
            self.add_span(&event).ok_or(Fault::Damaged)?;
        }
        Ok(length)
    }

    /// The capitalized categories are those of PyTorch before 1.13.
    fn add_span(&mut self, event: &Event) -> Option<()> {
        match &*event.cat {
            "cpu_op" | "Operator" if event.name.starts_with("ProfilerStep#") => {
                self.add_range(event, RangeKind::Marked)
            }
            "cpu_op" | "Operator" => self.add_range(event, RangeKind::Operator),
            "user_annotation" => self.add_range(event, RangeKind::Marked),
            // Built-in functions and modules have no file, and their names hold addresses.
            "python_function" if event.name.contains("): ") => {
                self.add_range(event, RangeKind::Python)
            }
            "cuda_runtime" | "cuda_driver" | "Runtime" => self.add_call(event),
            "cuda_sync" => self.add_wait(&event.arguments()?),
            "kernel" | "Kernel" => {
                let name = self.events.name(&event.name);
                self.add_activity(event, |args| Work::Kernel { name, shape: args.shape() })
            }
            "gpu_memcpy" | "Memcpy" => {
                let [from, to] = locations(&event.name);
                self.add_activity(event, |args| Work::Copy { from, to, bytes: number(args.bytes) })
            }
            "gpu_memset" | "Memset" => {
                self.add_activity(event, |it| Work::Fill { bytes: number(it.bytes) })
            }
            _ => Some(()),
        }
    }

    fn add_range(&mut self, event: &Event, kind: RangeKind) -> Option<()> {
        let ((start, end), name) = (event.span()?, self.events.name(&event.name));
        self.events.ranges.push(HostRange { start, end, thread: event.thread(), name, kind });
        Some(())
    }

    fn add_call(&mut self, event: &Event) -> Option<()> {
        let ((start, end), arguments) = (event.span()?, event.arguments()?);
        let (correlation, name) = (arguments.correlation(), self.events.name(&event.name));
        self.requests.extend(arguments.request(&event.name).map(|request| (correlation, request)));
        self.events.calls.push(HostCall {
            start,
            end,
            thread: event.thread(),
            name,
            correlation,
            status: Status::UNRECORDED,
            callchain: 0,
            stack: StackId::NONE,
        });
        Some(())
    }

    fn add_activity(&mut self, event: &Event, work: impl Fn(&Arguments) -> Work) -> Option<()> {
        let ((start, end), arguments) = (event.span()?, event.arguments()?);
        // Other programs have a category `kernel` too, such as our own export for Perfetto.
        if arguments.correlation.or(arguments.stream).is_none() {
            return Some(());
        }
        let context = self.events.context(arguments.context());
        let number = id(arguments.stream).unwrap_or(event.thread() as u32);
        let stream = self.events.stream(context, number, StreamKind::Unknown);
        let (correlation, work) = (arguments.correlation(), work(&arguments));
        self.events.activities.push(Activity { start, end, stream, correlation, work });
        Some(())
    }

    fn add_wait(&mut self, arguments: &Arguments) -> Option<()> {
        let context = self.events.context(arguments.context());
        let mut stream = |number| self.events.stream(context, number, StreamKind::Unknown);
        let record = id(arguments.wait_on_cuda_event_record_corr_id);
        let event = id(arguments.wait_on_stream).zip(record).map(|(it, call)| (stream(it), call));
        let wait = Wait { context, stream: id(arguments.stream).map(stream), event };
        self.events.waits.insert(arguments.correlation(), wait);
        Some(())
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
