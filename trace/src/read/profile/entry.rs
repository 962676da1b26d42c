//! One call, device activity or edge of a marked range, and the record that it becomes.

use super::events::{Activity, ContextId, Correlation, Events, Name, Stream, StreamKind, Work};
use super::functions::plain_name;
use crate::api::constants::LOCATION_DEVICE;
use crate::api::{Api, Arg, Effect, Status};
use crate::family::cuda::{LEGACY_STREAM, NON_BLOCKING, PER_THREAD_STREAM};
use crate::read::record::{Argument, Execution, Invocation, Position, Record};
use crate::{Details, DeviceTimes, StackId, words};

#[derive(Clone, Copy)]
pub(super) struct Entry {
    pub api: Api,
    pub start: u64,
    pub end: u64,
    pub thread: u64,
    /// Of the function, or of the range.
    pub name: Option<Name>,
    pub status: Status,
    pub stack: StackId,
    pub correlation: Correlation,
    /// A position in [`Events::activities`].
    pub activity: Option<u32>,
    pub context: Option<ContextId>,
    pub stream: Option<Stream>,
    /// The line of the command that it waits for, which also serves as an event's handle.
    pub awaited: Option<u32>,
    /// A later entry waits for this command.
    pub is_awaited: bool,
    /// See [`Details::hides_order`].
    pub hides_order: bool,
}

fn context_handle(context: ContextId) -> u64 {
    u64::from(context.0) + 1
}

fn stream_handle(events: &Events, stream: Stream) -> u64 {
    match events.describe(stream) {
        (.., StreamKind::Legacy) => LEGACY_STREAM,
        _ => PER_THREAD_STREAM + 1 + u64::from(stream.0),
    }
}

/// A profile does not show where its contexts and streams were created, so these come first.
pub(super) fn creations(events: &Events) -> impl Iterator<Item = Invocation> {
    let invocation = |api, numbers: &[u64]| {
        Invocation::new(api, numbers.iter().copied().map(Argument::Number).collect())
    };
    let contexts = (0..).map(ContextId).zip(&events.contexts).map(move |(id, context)| {
        invocation(Api::ProfiledContext, &[context.device.into(), context_handle(id)])
    });
    let streams = (0..events.streams.len() as u32).map(Stream).filter_map(move |stream| {
        let (context, _, kind) = events.describe(stream);
        let flags = match kind {
            StreamKind::Legacy => return None,
            StreamKind::Blocking => 0,
            // Frameworks create theirs so, and the simulation must not invent waits.
            StreamKind::NonBlocking | StreamKind::Unknown => NON_BLOCKING,
        };
        let numbers = [context_handle(context), flags, stream_handle(events, stream)];
        Some(invocation(Api::ProfiledStream, &numbers))
    });
    contexts.chain(streams)
}

impl Entry {
    /// Something that takes no time on the host.
    pub fn instant(api: Api, thread: u64, time: u64) -> Self {
        Self {
            api,
            start: time,
            end: time,
            thread,
            name: None,
            status: Status::SUCCESS,
            stack: StackId::NONE,
            correlation: Correlation { process: 0, id: 0 },
            activity: None,
            context: None,
            stream: None,
            awaited: None,
            is_awaited: false,
            hides_order: false,
        }
    }

    pub fn activity<'e>(&self, events: &'e Events) -> Option<&'e Activity> {
        Some(&events.activities[self.activity? as usize])
    }

    fn function<'e>(&self, events: &'e Events) -> &'e str {
        let own = self.name.filter(|_| self.api.effect() != Effect::Pseudo);
        own.map_or(self.api.name(), |name| plain_name(events.text(name)))
    }

    pub fn record(&self, events: &Events, line: u32) -> Record {
        let arguments = vec![Argument::Unknown; self.api.signature().args.len()];
        let mut call = Invocation { status: self.status, ..Invocation::new(self.api, arguments) };
        let function = self.function(events);
        if function != self.api.name() {
            call.own_name = function.into();
        }
        if let Some(name) = self.name.filter(|_| self.api == Api::MarkerBegin) {
            call.set(Arg::Name, Argument::Text(events.text(name).into()));
        }
        call.set(Arg::Context, self.context.map(context_handle).into());
        call.set(Arg::Stream, self.stream.map(|stream| stream_handle(events, stream)).into());
        call.set(Arg::Event, self.awaited.map(u64::from).into());
        let execution =
            self.activity(events).map(|activity| execution(activity, events, &mut call));
        let details = (self.is_awaited || self.hides_order).then(|| Details {
            event: self.is_awaited.then_some(line.into()),
            hides_order: self.hides_order,
            ..Details::default()
        });
        let at = Position { thread: self.thread, index: 0, line, start: self.start, end: self.end };
        let (execution, details) = (execution.map(Box::new), details.map(Box::new));
        Record { stack: self.stack, execution, details, ..Record::new(call, at) }
    }

    /// What a report shows in place of a line of the file.
    pub fn text(&self, events: &Events) -> String {
        let mut parts = vec![format!("thread {}: {}", self.thread, self.function(events))];
        if self.api.effect() == Effect::Pseudo {
            parts.extend(self.name.map(|name| events.text(name).to_owned()));
        }
        if let Some(activity) = self.activity(events) {
            parts.push(format!("stream {}", events.describe(activity.stream).1));
            parts.extend(match activity.work {
                Work::Kernel { name, .. } => Some(events.text(name).to_owned()),
                Work::Copy { bytes, .. } | Work::Fill { bytes } => {
                    bytes.map(|bytes| format!("{} bytes", words::grouped(bytes)))
                }
                Work::Graph => None,
            });
        }
        parts.join(", ")
    }
}

/// Also gives `call` the arguments that the activity shows.
fn execution(activity: &Activity, events: &Events, call: &mut Invocation) -> Execution {
    let (started, ended) = (activity.start, activity.end);
    let times = DeviceTimes { started, ended, on_host_clock: true, is_estimate: false };
    let mut execution = Execution { times: Some(times), ..Execution::default() };
    let location = |location: u8| Argument::from((location != 0).then_some(location.into()));
    match activity.work {
        Work::Kernel { name, shape } => {
            execution.kernel = events.text(name).into();
            call.set(Arg::Kernel, Argument::Number(u64::from(name.0) + 1));
            if let Some(shape) = shape {
                call.set(Arg::Grid, Argument::List(shape.grid.map(u64::from).into()));
                call.set(Arg::Block, Argument::List(shape.block.map(u64::from).into()));
            }
        }
        Work::Copy { from, to, bytes } => {
            execution.bytes = bytes;
            call.set(Arg::SrcLocation, location(from));
            call.set(Arg::DstLocation, location(to));
        }
        Work::Fill { bytes } => {
            execution.bytes = bytes;
            call.set(Arg::DstLocation, Argument::Number(LOCATION_DEVICE));
        }
        Work::Graph => {}
    }
    call.set(Arg::Size, execution.bytes.into());
    execution
}
