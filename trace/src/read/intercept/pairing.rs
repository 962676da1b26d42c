//! Pairs enter and exit lines into calls.

use rustc_hash::{FxHashMap, FxHashSet};

use super::arguments;
use super::details::{self, after, list, pointer};
use super::kernels::Kernels;
use super::line::Line;
use super::queue::{Queue, Reservation};
use super::version::Layer;
use crate::Outcome;
use crate::api::{Api, Arg, Effect, Returns, Status};
use crate::read::record::{Argument, Execution, Invocation, Position, Record, acts_at_start};
use crate::read::token::{self, leading};
use crate::read::{Error, MAX_THREADS};

/// Calls inside callbacks nest, but never this deep: the outermost has lost its exit line.
const MAX_NESTING: usize = 256;

/// A call whose exit line has not come yet.
struct OpenCall {
    invocation: Invocation,
    kernel: Option<Vec<u8>>,
    at: Position,
    /// Only for a call that takes effect at its start.
    place: Option<Reservation>,
}

impl OpenCall {
    fn is_named(&self, name: &[u8]) -> bool {
        name == self.invocation.api.name().as_bytes() || name == self.invocation.own_name
    }
}

#[derive(Default)]
struct Thread {
    /// Outermost first.
    open: Vec<OpenCall>,
    /// How many calls have ended.
    count: u32,
}

pub(super) struct Pairing<'a> {
    layer: Layer,
    outcome: &'a mut Outcome,
    queue: Queue<'a>,
    /// A log without thread ids has only thread 0.
    threads: FxHashMap<u64, Thread>,
    kernels: Kernels,
    named_devices: FxHashSet<u64>,
    /// The time of the latest line.
    now: u64,
    /// Whether any exit line so far had a status.
    has_statuses: bool,
}

impl<'a> Pairing<'a> {
    pub fn new(layer: Layer, outcome: &'a mut Outcome, sink: &'a mut dyn FnMut(&Record)) -> Self {
        Self {
            layer,
            outcome,
            queue: Queue::new(sink),
            threads: FxHashMap::default(),
            kernels: Kernels::default(),
            named_devices: FxHashSet::default(),
            now: 0,
            has_statuses: false,
        }
    }

    pub fn add(&mut self, line: &Line, number: u32) -> Result<(), Error> {
        self.now = line.time.unwrap_or(self.now);
        if line.is_enter {
            self.enter(line, number);
        } else {
            self.exit(line, number);
        }
        if self.threads.len() > MAX_THREADS {
            return Err(Error::too_many_threads());
        }
        Ok(())
    }

    /// Reports that calls may be missing at this line.
    pub fn lose(&mut self, line: u32, message: &str) {
        let at = Position { line, start: self.now, end: self.now, ..Position::default() };
        self.add_gap(at, None, message);
    }

    fn add_gap(&mut self, at: Position, place: Option<Reservation>, message: &str) {
        self.outcome.problem(at.line, message);
        self.outcome.damage(at.start);
        self.queue.add(Record::new(Invocation::gap(), at), place, self.outcome);
    }

    fn abandon(&mut self, call: &OpenCall) {
        self.add_gap(call.at, call.place, "the end of this call is missing");
    }

    fn enter(&mut self, line: &Line, number: u32) {
        let thread = line.thread.unwrap_or(0);
        let at = Position { thread, index: 0, line: number, start: self.now, end: self.now };
        self.name_device(line.details, at);
        let invocation = arguments::invocation(line, &self.layer, &self.kernels);
        let api = invocation.api;
        self.layer.logs_sync_points |= api == Api::CreateCommandBufferKHR;
        let place = acts_at_start(api).then(|| self.queue.reserve(at));
        let open = &mut self.threads.entry(thread).or_default().open;
        let overlaps = open.iter().any(|other| other.is_named(line.name));
        let kernel = line.kernel.filter(|name| !name.is_empty()).map(<[u8]>::to_vec);
        open.push(OpenCall { invocation, kernel, at, place });
        if open.len() > MAX_NESTING {
            let outermost = open.remove(0);
            let message = "256 calls are open within this one, so it was left out";
            self.add_gap(outermost.at, outermost.place, message);
        } else if overlaps && line.thread.is_none() && !api.effect().is_query() {
            let message = "two calls of this name overlap; \
                           log with CLI_CallLoggingThreadId=1 to tell them apart";
            self.lose(number, message);
        }
    }

    /// Passes on the name and type of a device, the first time that a line shows them.
    fn name_device(&mut self, details: &[u8], at: Position) {
        if let Some(device) = after(details, "device").and_then(|d| leading(details::device, d))
            && self.named_devices.insert(device.handle)
        {
            let arguments = vec![
                Argument::Number(device.handle),
                Argument::Text(device.name.to_vec()),
                Argument::Number(device.device_type),
            ];
            let record = Record::new(Invocation::new(Api::DeviceNamed, arguments), at);
            self.queue.add(record, None, self.outcome);
        }
    }

    fn exit(&mut self, line: &Line, number: u32) {
        let thread = self.threads.entry(line.thread.unwrap_or(0)).or_default();
        let Some(depth) = thread.open.iter().rposition(|call| call.is_named(line.name)) else {
            return self.lose(number, "the start of this call is missing");
        };
        let mut call = thread.open.remove(depth);
        call.at.index = thread.count;
        thread.count += 1;
        if self.has_statuses && line.status.is_none() {
            return self.abandon(&call);
        }
        self.has_statuses |= line.status.is_some();
        call.at.end = self.now.max(call.at.start);
        add_results(&mut call.invocation, line);
        if call.invocation.status == Status::SUCCESS {
            self.kernels.observe(&call.invocation, call.kernel.as_deref());
        }
        self.outcome.records += 1;
        self.send(call, true);
    }

    fn send(&mut self, call: OpenCall, returned: bool) {
        let execution =
            call.kernel.map(|kernel| Box::new(Execution { kernel, ..Execution::default() }));
        let record = Record { returned, execution, ..Record::new(call.invocation, call.at) };
        self.queue.add(record, call.place, self.outcome);
    }

    pub fn finish(mut self, has_shut_down: bool) {
        if !has_shut_down {
            let reason = "the log has no shutdown line, so it was cut or the program died";
            self.outcome.cut_short(reason);
        }
        self.outcome.threads = self.threads.values().filter(|thread| thread.count > 0).count();
        let mut unfinished = Vec::new();
        for (_, mut thread) in self.threads.drain() {
            thread.open.iter_mut().for_each(|call| call.at.index = thread.count);
            unfinished.append(&mut thread.open);
        }
        unfinished.sort_by_key(|call| call.at.line);
        for call in unfinished {
            if has_shut_down {
                self.abandon(&call);
            } else {
                // The program may have died in it. Or its exit line is lost, and others with it.
                self.outcome.problem(call.at.line, "the log ends before this call does");
                self.outcome.damage(call.at.start);
                self.send(call, false);
            }
        }
    }
}

/// Takes the result, the status and the out-parameters from a call's exit line, such as
/// `created event = 0x10: returned 0x20` or `is sync point = 3`.
fn add_results(call: &mut Invocation, line: &Line) {
    let returned = token::split_once(line.details, b"returned ");
    let result = returned.and_then(|(_, text)| leading(pointer, text));
    let returns_pointer = call.api.signature().returns == Returns::Pointer;
    call.result = result.unwrap_or(0);
    call.status = match line.status {
        // A missing extension function is an answer, whatever status the layer makes up for it.
        _ if returns_pointer && call.api.effect() == Effect::Query => Status::SUCCESS,
        None if returns_pointer && result == Some(0) => Status::UNKNOWN_ERROR,
        status => status.unwrap_or_default(),
    };
    let event = after(line.details, "event").and_then(|text| leading(pointer, text));
    call.set(Arg::EventOut, event.map_or(Argument::Null, Argument::Number));
    let sync_point = after(line.details, "point").and_then(|text| leading(details::number, text));
    call.set(Arg::SyncPointOut, sync_point.map_or(Argument::Null, Argument::Number));
    let kernels = after(line.details, "kernels").and_then(|text| leading(list(pointer), text));
    call.set(Arg::Created, kernels.map_or(Argument::Unknown, Argument::List));
}
