//! Pairs enter and exit lines into calls, and hands them on in time order.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::arguments::{self, after};
use super::line::Line;
use crate::api::{Api, Arg, Effect, Returns, Status};
use crate::call::{Arena, Span, Stored};
use crate::family::Family;
use crate::read::entry::{Entry, Position, acts_at_start};
use crate::read::{Error, token};
use crate::{Call, Execution, Outcome};

const MAX_THREADS: usize = 100_000;
/// Calls inside callbacks nest, but never this deep: the oldest has lost its exit.
const MAX_NESTING: usize = 256;
/// How many calls may wait behind a release that has not returned.
const MAX_HELD: usize = 4096;

struct Logged {
    entry: Entry,
    arena: Arena,
    kernel: Span,
    at: Position,
    returned: bool,
    /// Its reserved place in the queue, if it takes effect at its start.
    slot: Option<u64>,
}

impl Logged {
    fn pseudo(entry: Entry, arena: Arena, at: Position) -> Self {
        Self { entry, arena, kernel: Span::default(), at, returned: true, slot: None }
    }

    fn is_named(&self, name: &[u8]) -> bool {
        name == self.entry.api.name().as_bytes() || name == self.entry.own_name.of(&self.arena.text)
    }

    fn set(&mut self, arg: Arg, value: Stored) {
        if let Some(position) = self.entry.api.position(arg) {
            self.arena.values[position] = value;
        }
    }
}

#[derive(Default)]
struct Thread {
    open: Vec<Logged>,
    calls: u32,
}

#[derive(Default)]
pub(super) struct Pairing {
    logs_wait_lists: bool,
    threads: FxHashMap<u64, Thread>,
    /// `None` is reserved for a call that has not returned yet.
    queue: VecDeque<Option<Logged>>,
    emitted: u64,
    devices: FxHashSet<u64>,
    now: u64,
    has_statuses: bool,
}

impl Pairing {
    pub fn new(logs_wait_lists: bool) -> Self {
        Self { logs_wait_lists, ..Self::default() }
    }

    pub fn lose(&mut self, line: u32, message: &str, outcome: &mut Outcome) {
        outcome.problem(line, message);
        outcome.damage(self.now);
        let at = Position { line, start: self.now, end: self.now, ..Position::default() };
        self.queue.push_back(Some(Logged::pseudo(Entry::gap(), Arena::default(), at)));
    }

    pub fn add(&mut self, line: &Line, number: u32, outcome: &mut Outcome) -> Result<(), Error> {
        self.now = line.time.unwrap_or(self.now);
        if line.is_enter {
            self.enter(line, number, outcome)
        } else {
            self.exit(line, number, outcome)
        }
        if self.threads.len() > MAX_THREADS {
            return Err(Error::Limit(format!("over {MAX_THREADS} threads")));
        }
        Ok(())
    }

    fn enter(&mut self, line: &Line, number: u32, outcome: &mut Outcome) {
        let thread = line.thread.unwrap_or(0);
        let at = Position { thread, index: 0, line: number, start: self.now, end: self.now };
        self.name_device(line.details, at);
        let is_read = |api: &Api| api.family() == Family::OpenCl && !api.is_recent_extension();
        let api = Api::from_name(line.name).filter(is_read).unwrap_or(Api::Unknown);
        let mut arena = Arena::default();
        let mut values: Vec<Stored> = (api.signature().args.iter())
            .map(|&arg| arguments::read(api, arg, line.details, self.logs_wait_lists, &mut arena))
            .collect();
        if api == Api::Unknown {
            let words = line.details.split(|&byte| byte == b' ');
            values.extend(words.filter_map(arguments::pointer).take(64).map(Stored::Number));
        }
        let mut entry = Entry::new(api, arena.add_values(values));
        if api == Api::Unknown {
            entry.own_name = arena.add_text(line.name);
        }
        let slot = acts_at_start(api).then(|| {
            self.queue.push_back(None);
            self.emitted + self.queue.len() as u64 - 1
        });
        let kernel = arena.add_text(line.kernel);
        let open = &mut self.threads.entry(thread).or_default().open;
        let overlaps = open.iter().any(|other| other.is_named(line.name));
        open.push(Logged { entry, arena, kernel, at, returned: false, slot });
        if open.len() > MAX_NESTING {
            let oldest = open.remove(0);
            self.abandon(&oldest, outcome);
        } else if overlaps && line.thread.is_none() && !api.effect().is_query() {
            let message = "two calls of this name overlap; log with CLI_CallLoggingThreadId=1 to tell them apart";
            self.lose(number, message, outcome);
        }
    }

    fn name_device(&mut self, details: &[u8], at: Position) {
        let device = after(details, "device").and_then(arguments::device);
        if let Some((handle, name, device_type)) = device
            && self.devices.insert(handle)
        {
            let mut arena = Arena::default();
            let values = [
                Stored::Number(handle),
                Stored::Text(arena.add_text(name)),
                Stored::Number(device_type),
            ];
            let entry = Entry::new(Api::DeviceNamed, arena.add_values(values));
            self.queue.push_back(Some(Logged::pseudo(entry, arena, at)));
        }
    }

    fn exit(&mut self, line: &Line, number: u32, outcome: &mut Outcome) {
        let thread = self.threads.entry(line.thread.unwrap_or(0)).or_default();
        let Some(position) = thread.open.iter().rposition(|call| call.is_named(line.name)) else {
            return self.lose(number, "the start of this call is missing", outcome);
        };
        let mut call = thread.open.remove(position);
        call.at.index = thread.calls;
        thread.calls = thread.calls.saturating_add(1);
        if self.has_statuses && line.status.is_none() {
            return self.abandon(&call, outcome);
        }
        self.has_statuses |= line.status.is_some();
        call.at.end = self.now.max(call.at.start);
        call.returned = true;
        let api = call.entry.api;
        let result =
            token::split_once(line.details, b"returned ").and_then(|(_, r)| arguments::pointer(r));
        call.entry.result = result.unwrap_or(0);
        let is_null = api.signature().returns == Returns::Pointer && result == Some(0);
        call.entry.status = match line.status {
            // The layer makes up a status for these.
            _ if api.effect() == Effect::Query && api.signature().returns == Returns::Pointer => {
                Status::SUCCESS
            }
            None if is_null => Status::UNKNOWN_ERROR,
            status => status.unwrap_or_default(),
        };
        let event = after(line.details, "created event").and_then(arguments::pointer);
        call.set(Arg::EventOut, event.map_or(Stored::Null, Stored::Number));
        if let Some(kernels) = after(line.details, "kernels").and_then(arguments::pointers) {
            let kernels = Stored::List(call.arena.add_numbers(kernels));
            call.set(Arg::Created, kernels);
        }
        self.enqueue(call);
    }

    fn enqueue(&mut self, call: Logged) {
        let position = call.slot.and_then(|slot| slot.checked_sub(self.emitted));
        match position.and_then(|position| self.queue.get_mut(position as usize)) {
            Some(reserved) => *reserved = Some(call),
            None => self.queue.push_back(Some(call)),
        }
    }

    /// Gives up on a call whose outcome is lost.
    fn abandon(&mut self, call: &Logged, outcome: &mut Outcome) {
        outcome.problem(call.at.line, "the end of this call is missing");
        outcome.damage(call.at.start);
        self.enqueue(Logged {
            slot: call.slot,
            ..Logged::pseudo(Entry::gap(), Arena::default(), call.at)
        });
    }

    pub fn emit(&mut self, outcome: &mut Outcome, sink: &mut impl FnMut(&Call)) {
        while self.queue.front().is_some_and(|first| first.is_some() || self.queue.len() > MAX_HELD)
        {
            self.emitted += 1;
            let Some(logged) = self.queue.pop_front().flatten() else { continue };
            let mut call = logged.entry.call(&logged.arena, logged.at);
            call.returned = logged.returned;
            let kernel = logged.kernel.of(&logged.arena.text);
            call.execution =
                (!kernel.is_empty()).then(|| Execution { kernel, ..Execution::default() });
            outcome.records += u64::from(call.is_record() && call.returned);
            sink(&call);
        }
    }

    pub fn finish(
        &mut self,
        has_shut_down: bool,
        outcome: &mut Outcome,
        sink: &mut impl FnMut(&Call),
    ) {
        if !has_shut_down {
            outcome.cut_short("the log has no shutdown line, so it was cut or the program died");
        }
        outcome.threads = self.threads.values().filter(|thread| thread.calls > 0).count();
        let mut unfinished = Vec::new();
        for thread in self.threads.values_mut() {
            let calls = thread.calls;
            unfinished.extend(
                thread
                    .open
                    .drain(..)
                    .map(|call| Logged { at: Position { index: calls, ..call.at }, ..call }),
            );
        }
        unfinished.sort_by_key(|call| call.at.line);
        for call in unfinished {
            if has_shut_down {
                self.abandon(&call, outcome);
            } else {
                // Its exit line may as well be lost, and then what followed it is in doubt.
                outcome.problem(call.at.line, "the log ends before this call does");
                outcome.damage(call.at.start);
                self.enqueue(call);
            }
        }
        self.emit(outcome, sink);
    }
}
