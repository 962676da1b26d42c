//! The JSON that `torch.profiler` exports, which its library Kineto writes.

mod collector;
mod event;
mod json;

use std::io::{self, BufRead};

use serde::Deserialize;

use super::source::Source;
use super::{Error, Reader, profile};
use crate::device::DeviceFacts;
use crate::{Format, Outcome, TraceInfo};
use collector::Collector;
use json::{Fault, Json, first_value, parse_objects};

pub(super) const EVENTS: &str = "\"traceEvents\"";
pub(super) const DEVICES: &str = "\"deviceProperties\"";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeviceProperties {
    id: Option<u64>,
    name: Option<String>,
    total_global_mem: Option<u64>,
    max_threads_per_block: Option<u64>,
    warp_size: Option<u64>,
    num_sms: Option<u64>,
}

impl DeviceProperties {
    fn into_facts(self) -> (Option<u64>, DeviceFacts) {
        let facts = DeviceFacts {
            name: self.name.filter(|name| !name.is_empty()),
            global_memory: self.total_global_mem,
            max_work_group_size: self.max_threads_per_block,
            preferred_multiple: self.warp_size,
            compute_units: self.num_sms,
            ..DeviceFacts::default()
        };
        (self.id, facts)
    }
}

pub(super) fn open(
    source: &Source,
    outcome: &mut Outcome,
) -> Result<(TraceInfo, Box<dyn Reader>), Error> {
    let (mut json, mut collector) =
        (Json::new(source.buffered(0..source.len)), Collector::default());
    let mut info = TraceInfo { format: Format::Kineto, ..TraceInfo::default() };
    let mut has_events = false;
    // The other keys are not parsed. They hold the program's own text, which is often not escaped.
    while let Some(key) = json.find(&[EVENTS, DEVICES])? {
        if json.peek_after(b":")? != Some(b'[') {
            continue;
        }
        if key == EVENTS {
            has_events = true;
            read_events(&mut json, &mut collector, outcome)?;
            continue;
        }
        // Without them, a device is just unnamed.
        _ = json.value(|text| {
            let (devices, length) = first_value::<Vec<DeviceProperties>>(text)?;
            info.devices = devices.into_iter().map(DeviceProperties::into_facts).collect();
            Ok(length)
        })?;
    }
    let events = collector.finish();
    let is_whole = has_events && outcome.problems.is_empty();
    let cause = match () {
        () if events.has_gpu_events() => return profile::open(events, info, outcome),
        () if !is_whole => "the profile is cut short or damaged before its first GPU event",
        () if events.ranges.is_empty() => {
            return Err(Error::NotATrace("it is a Chrome trace, but not one of torch.profiler"));
        }
        () => "the profile shows no CUDA or HIP call; add ProfilerActivity.CUDA to its activities",
    };
    Err(Error::NoCalls(cause.to_owned()))
}

fn read_events(
    json: &mut Json<impl BufRead>,
    collector: &mut Collector,
    outcome: &mut Outcome,
) -> io::Result<()> {
    loop {
        json.peek_after(b"[,")?;
        json.new_text(|text| parse_objects(text, event::parse, |span| collector.add(span)));
        if json.peek_after(b",")? == Some(b']') {
            break;
        }
        // What is left goes one by one: the event at the end of a piece, and all after a damaged one.
        let read = json.value(|text| {
            let (span, length) = event::parse(text)?;
            span.into_iter().for_each(|span| collector.add(span));
            Ok(length)
        })?;
        match read {
            Ok(()) => {}
            Err(Fault::Damaged) => {
                outcome.problem(json.line(), "this event is damaged, and was left out");
                // Events are not in time order, so it can belong anywhere.
                outcome.damage(0);
                json.skip_to_object("\"ph\"")?;
                if json.peek_after(b"")?.is_none() {
                    break;
                }
            }
            Err(Fault::FileEnds) => {
                outcome.problem(json.line(), "the file ends inside its list of events");
                outcome.cut_short("the file is cut short");
                break;
            }
        }
    }
    Ok(())
}
