//! One pass over a spool that finds its threads, and all that calls refer to.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxHashMap, FxHashSet};
use trace_lint_trace::api::{Arg, Effect, ObjectKind};

use super::spool::{Call, OpenCalls, Record, Span, Spool};
use crate::probe::Device;
use crate::wire::{enter, kind, leave, tag};

#[derive(Default)]
pub struct Index {
    pub application: Vec<u8>,
    pub command_line: Vec<u8>,
    pub directory: Vec<u8>,
    /// By thread id. An id that the system gave out again has several lives, in order.
    pub threads: BTreeMap<u64, Vec<Life>>,
    pub calls: u64,
    pub has_callbacks: bool,
    pub last_time: u64,
    pub modules: FxHashMap<u64, PathBuf>,
    /// Module ids and return addresses.
    pub stacks: BTreeMap<u64, Vec<(u64, u64)>>,
    /// With the loader that reached each.
    pub devices: IndexMap<u64, (PathBuf, Device)>,
    pub kernels: IndexSet<Kernel>,
    /// With the stack of the first build that failed so.
    pub logs: IndexMap<String, u64>,
    pub kernel_ids: History<usize>,
    pub contexts: History<()>,
    /// Context and device.
    pub queues: History<(u64, u64)>,
}

/// The records of one thread.
#[derive(Default)]
pub struct Life {
    pub spans: Vec<Span>,
    first_time: u64,
}

#[derive(Default, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub name: String,
    /// Argument count, work-group limit, preferred multiple, required size.
    pub numbers: [u64; 6],
    pub arguments: Vec<Argument>,
}

#[derive(Default, PartialEq, Eq, Hash)]
pub struct Argument {
    /// Index, address space, access, qualifiers.
    pub numbers: [u64; 4],
    pub type_name: String,
    pub name: String,
}

/// What each handle stood for over time, as addresses are used again.
#[derive(Default)]
pub struct History<T> {
    /// Handle, time of creation, value.
    creations: Vec<(u64, u64, T)>,
    /// Of every creation, in order.
    times: Vec<u64>,
}

impl<T: Copy> History<T> {
    fn add(&mut self, handle: u64, time: u64, value: T) {
        self.creations.push((handle, time, value));
        self.times.push(time);
    }

    fn sort(&mut self) {
        self.creations.sort_by_key(|&(handle, time, _)| (handle, time));
        self.times.sort_unstable();
    }

    /// How many were created before the object, and its value.
    pub fn at(&self, handle: u64, time: u64) -> Option<(usize, T)> {
        let later =
            self.creations.partition_point(|&(own, since, _)| (own, since) <= (handle, time));
        let &(own, since, value) = self.creations.get(later.checked_sub(1)?)?;
        (own == handle).then(|| (self.times.partition_point(|&other| other < since), value))
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

fn path(bytes: Option<&[u8]>) -> PathBuf {
    OsStr::from_bytes(bytes.unwrap_or_default()).into()
}

/// The kernels that a call created, with their handles.
pub fn kernels_of(call: &Call) -> Vec<(u64, Kernel)> {
    let mut kernels: Vec<(u64, Kernel)> = Vec::new();
    for (tag, bytes) in call.exit.unwrap_or_default().blobs(leave::BLOBS) {
        let words = Record(bytes);
        if tag == tag::KERNEL {
            let numbers = std::array::from_fn(|index| words.word(index + 1));
            kernels.push((words.word(0), Kernel { numbers, ..Kernel::default() }));
        }
        let Some((_, kernel)) = kernels.last_mut() else { continue };
        match (tag, kernel.arguments.last_mut()) {
            (tag::KERNEL_NAME, _) => kernel.name = text(bytes),
            (tag::ARGUMENT, _) => {
                let numbers = std::array::from_fn(|index| words.word(index));
                kernel.arguments.push(Argument { numbers, ..Argument::default() });
            }
            (tag::ARGUMENT_TYPE, Some(argument)) => argument.type_name = text(bytes),
            (tag::ARGUMENT_NAME, Some(argument)) => argument.name = text(bytes),
            _ => {}
        }
    }
    kernels
}

impl Index {
    pub fn new(spool: &Spool) -> io::Result<Self> {
        let mut index = Self::default();
        let (mut lives, mut open) = (Vec::<(u64, Life)>::new(), OpenCalls::default());
        let chunks: Vec<Span> = spool.chunks().into_iter().map(|(_, span)| span).collect();
        // Each stream opens with the id of its first thread, so streams need no telling apart.
        spool.records(&chunks, |record, span| {
            if record.kind() == kind::THREAD {
                lives.push((record.word(1), Life::default()));
                open = OpenCalls::default();
            }
            let time = index.add_record(record);
            index.last_time = index.last_time.max(time);
            if let Some((_, life)) = lives.last_mut() {
                life.first_time = if life.first_time == 0 { time } else { life.first_time };
                match life.spans.last_mut() {
                    Some(last) if last.end == span.start => last.end = span.end,
                    _ => life.spans.push(span),
                }
            }
            if let Some(call) = open.feed(record) {
                index.add_call(&call);
            }
            Ok(())
        })?;
        lives.retain(|(_, life)| life.first_time != 0);
        lives.sort_by_key(|(_, life)| life.first_time);
        lives.into_iter().for_each(|(id, life)| index.threads.entry(id).or_default().push(life));
        index.kernel_ids.sort();
        index.contexts.sort();
        index.queues.sort();
        Ok(index)
    }

    /// Returns the record's time, or 0.
    fn add_record(&mut self, record: Record) -> u64 {
        let first = record.word(1);
        self.has_callbacks |= record.kind() == kind::CALLBACK_ENTER;
        match record.kind() {
            kind::ENTER | kind::LEAVE | kind::CALLBACK_ENTER | kind::CALLBACK_EXIT => return first,
            kind::PROCESS => {
                [self.application, self.command_line, self.directory] =
                    [0, 1, 2].map(|tag| record.blob(1, tag).unwrap_or_default().to_vec());
            }
            kind::MODULE => _ = self.modules.insert(first, path(record.blob(2, 0))),
            kind::STACK => {
                let words: Vec<u64> = record.words().skip(2).collect();
                let frames = words.as_chunks().0.iter().map(|&[module, address]| (module, address));
                self.stacks.insert(first, frames.collect());
            }
            kind::DEVICE => {
                let device =
                    Device::from_answers(|name| Some(record.blob(2, name as u32)?.to_vec()));
                self.devices.insert(first, (path(record.blob(2, tag::LOADER)), device));
            }
            _ => {}
        }
        0
    }

    fn add_call(&mut self, call: &Call) {
        self.calls += 1;
        let (result, time) = (call.left(leave::RESULT), call.left(leave::END));
        match call.api.effect() {
            Effect::Create(ObjectKind::Context) => self.contexts.add(result, time, ()),
            Effect::Create(ObjectKind::Queue) => {
                self.queues.add(result, time, (call.get(Arg::Context), call.get(Arg::Device)));
            }
            Effect::Create(ObjectKind::Kernel) => {
                for (handle, kernel) in kernels_of(call) {
                    self.kernel_ids.add(handle, time, self.kernels.insert_full(kernel).0);
                }
            }
            _ => {}
        }
        if let Some(log) = call.output(tag::LOG) {
            self.logs.entry(text(log)).or_insert(call.entry.word(enter::STACK));
        }
    }

    /// The GPUs that have a queue, each with its loader.
    pub fn used_gpus(&mut self) -> impl Iterator<Item = (&Path, &mut Device)> {
        let used: FxHashSet<u64> = self.queues.creations.iter().map(|&(.., (_, on))| on).collect();
        let devices = self.devices.iter_mut().filter(move |(handle, _)| used.contains(handle));
        let devices = devices.map(|(_, (loader, device))| (loader.as_path(), device));
        devices.filter(|(_, device)| device.facts().is_gpu())
    }

    /// When the first `count` calls had returned.
    pub fn time_after(&self, spool: &Spool, count: u64) -> io::Result<u64> {
        let mut ends = Vec::new();
        for life in self.threads.values().flatten() {
            spool.calls(&life.spans, |call| {
                ends.extend(call.end());
                Ok(())
            })?;
        }
        ends.sort_unstable();
        Ok(ends.get(count as usize - 1).copied().unwrap_or(0))
    }
}
