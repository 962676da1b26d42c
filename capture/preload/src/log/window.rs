//! The part of the run that `--delay` and `--duration` select.
//!
//! Calls in the window use objects from before it. So the calls that set up each live object are
//! kept in memory, and are written to the log when the window opens.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::record::Slot;
use super::writer::Writer;
use crate::os::clock;
use crate::os::containers::{Map, lock};
use crate::wire::{control, enter, flag, header, leave};

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    BeforeWindow,
    Recording,
    /// The window has closed, or the log takes no more.
    Stopped,
}

/// What a call does to the object with a handle.
#[derive(Clone, Copy)]
pub enum Change {
    Create,
    Retain,
    Release,
    /// Replaces the earlier call for the property with this key, such as one argument of a kernel.
    Set(u64),
    Unset(u64),
}

/// A call's two records, after its position among all kept calls.
#[derive(Clone)]
struct KeptCall(u64, [Slot; 2]);

#[derive(Default)]
struct Object {
    /// Its creation, and a retain for each further reference.
    references: Vec<KeptCall>,
    properties: Map<KeptCall>,
}

#[derive(Default)]
struct Setup {
    objects: Map<Object>,
    calls: u64,
}

#[derive(Default)]
pub struct Window {
    has_opened: AtomicBool,
    setup: Mutex<Setup>,
}

impl Window {
    /// For a call that begins now. The first one in the window opens it.
    #[inline]
    pub fn phase(&self, writer: &Writer) -> Phase {
        let log = writer.log;
        let [start, end] =
            [control::WINDOW_START, control::WINDOW_END].map(|f| log.settings.get(f));
        if !log.is_open() {
            return Phase::Stopped;
        }
        if end != 0 && clock::nanoseconds() >= end {
            log.header.set(header::CALLED_AFTER_WINDOW, 1);
            return Phase::Stopped;
        }
        if start != 0 && !self.has_opened.load(Acquire) {
            if clock::nanoseconds() < start {
                log.header.set(header::CALLED_BEFORE_WINDOW, 1);
                return Phase::BeforeWindow;
            }
            self.open(writer);
        }
        Phase::Recording
    }

    #[cold]
    fn open(&self, writer: &Writer) {
        let mut setup = lock(&self.setup);
        if self.has_opened.load(Acquire) {
            return;
        }
        writer.log.header.set(header::WINDOW_OPENED, clock::ticks());
        let objects = std::mem::take(&mut setup.objects).into_values();
        let calls =
            objects.flat_map(|o| o.references.into_iter().chain(o.properties.into_values()));
        // A call that created several objects is written once.
        let in_order: BTreeMap<_, _> =
            calls.map(|KeptCall(position, call)| (position, call)).collect();
        in_order.values().for_each(|call| write(writer, call));
        self.has_opened.store(true, Release);
    }

    /// Takes a successful call that began before the window, with its changes by handle.
    pub fn keep(&self, writer: &Writer, records: [Slot; 2], changes: &[(u64, Change)]) {
        let mut setup = lock(&self.setup);
        if self.has_opened.load(Acquire) {
            return write(writer, &records);
        }
        setup.calls += 1;
        let call = KeptCall(setup.calls, records);
        for &(handle, change) in changes {
            if let Change::Create = change {
                setup.objects.insert(handle, Object::default());
            }
            let Some(object) = setup.objects.get_mut(&handle) else { continue };
            match change {
                Change::Create | Change::Retain => object.references.push(call.clone()),
                Change::Release => drop(object.references.pop()),
                Change::Set(key) => drop(object.properties.insert(key, call.clone())),
                Change::Unset(key) => drop(object.properties.remove(&key)),
            }
            if object.references.is_empty() {
                setup.objects.remove(&handle);
            }
        }
    }
}

/// Writes a kept call as if it had been made, in no time, when the window opened.
fn write(writer: &Writer, [entry, exit]: &[Slot; 2]) {
    let opened = writer.log.header.get(header::WINDOW_OPENED);
    let (mut entry, mut exit) = (entry.to_record(), exit.to_record());
    (entry.words[enter::START], entry.words[enter::OWN]) = (opened, 0);
    (exit.words[leave::END], exit.words[leave::OWN]) = (opened, 0);
    exit.head.flags |= flag::BEFORE_WINDOW;
    writer.append(entry);
    writer.append(exit);
}
