//! Finds out what one launch writes: into each of its buffers, and past their ends.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::buffers::{Buffer, Use, buffers};
use super::schedule::schedule;
use crate::data::Hasher;
use crate::log::Slot;
use crate::os::containers::key;
use crate::wire::check;

/// A buffer is read in pieces of this many bytes.
const PIECE: u64 = 4 << 20;
/// A kernel may be waiting for something that the program does only after the launch.
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

/// The launch's queue. Each function returns when its work is complete, and `None` if that failed.
pub trait Device {
    fn read(&self, buffer: u64, offset: u64, into: &mut [u8]) -> Option<()>;
    fn fill(&self, buffer: u64, offset: u64, size: u64, pattern: &[u8]) -> Option<()>;
}

pub enum WaitError {
    Failed,
    TimedOut,
}

/// Waits until the answer is true. `None` stands for a failure.
pub fn poll(is_complete: impl Fn() -> Option<bool>) -> Result<(), WaitError> {
    let start = Instant::now();
    while !is_complete().ok_or(WaitError::Failed)? {
        if start.elapsed() > PATIENCE {
            return Err(WaitError::TimedOut);
        }
        std::thread::sleep((start.elapsed() / 4).min(LONGEST_PAUSE));
    }
    Ok(())
}

struct Checked {
    buffer: Buffer,
    hash: Option<u64>,
    /// What its guard held before the launch.
    guard: Option<Vec<u8>>,
}

/// A command, from before its call to after it. Only a launch has arguments.
pub struct Command {
    pub used: Use,
    /// The handles of its buffers, by index.
    arguments: BTreeMap<u64, u64>,
    /// If the launch is being checked: its key in the schedule, and its buffers.
    check: Option<(u64, Vec<Checked>)>,
}

/// An ordinary number as a `float` or a `double`, which arithmetic changes. It differs between the
/// buffers of a launch, so that a copy from one guard to another shows.
fn guard_pattern(buffer: &Buffer, position: u8) -> Vec<u8> {
    let word = [0xA5 ^ position, 0x5B ^ position, 0x9D ^ (position % 16), 0xC1];
    let is_aligned = (buffer.size | buffer.guard).is_multiple_of(4);
    word[..if is_aligned { 4 } else { 1 }].to_vec()
}

fn hash(device: &impl Device, buffer: &Buffer) -> Option<u64> {
    let (mut hasher, mut bytes) = (Hasher::new(), vec![0; buffer.size.min(PIECE) as usize]);
    for offset in (0..buffer.size).step_by(PIECE as usize) {
        let piece = &mut bytes[..(buffer.size - offset).min(PIECE) as usize];
        device.read(buffer.handle, offset, piece)?;
        hasher.write(piece);
    }
    Some(hasher.finish().hash)
}

fn read_guard(device: &impl Device, buffer: &Buffer) -> Option<Vec<u8>> {
    let mut guard = vec![0; buffer.guard as usize];
    device.read(buffer.handle, buffer.size, &mut guard).map(|()| guard)
}

/// Returns what the guard holds.
fn prepare_guard(device: &impl Device, buffer: &Buffer, position: u8) -> Option<Vec<u8>> {
    // A program that has written there may read that back, and so get the result that it means to.
    if buffer.is_overrun {
        return read_guard(device, buffer);
    }
    let pattern = guard_pattern(buffer, position);
    device.fill(buffer.handle, buffer.size, buffer.guard, &pattern)?;
    Some(pattern.repeat(buffer.guard as usize / pattern.len()))
}

/// One of [`check`], and how far past the buffer's end the last changed byte lies.
fn inspect_guard(device: &impl Device, buffer: &Buffer, before: &[u8]) -> Option<(u64, u64)> {
    let guard = read_guard(device, buffer)?;
    if guard == before {
        // The launch may have written the same bytes as an earlier one.
        return (!buffer.is_overrun).then_some((check::INTACT, 0));
    }
    buffers().note_overrun(buffer.handle);
    let reach = guard.iter().zip(before).rposition(|(now, before)| now != before)? as u64 + 1;
    // The last bytes that were written can equal the pattern by chance.
    let is_through = reach + 8 > buffer.guard;
    Some((if is_through { check::OVERRUN_THROUGH } else { check::OVERRUN }, reach))
}

/// A site whose launches take too long is not waited for again.
fn has_waited(site: u64, result: Result<(), WaitError>) -> bool {
    if let Err(WaitError::TimedOut) = result {
        schedule().give_up(site);
    }
    result.is_ok()
}

impl Checked {
    fn begin(device: &impl Device, buffer: Buffer, position: u8) -> Self {
        let is_hashed = buffer.is_hashed && schedule().can_compare(buffer.size);
        let guard = (buffer.guard > 0).then(|| prepare_guard(device, &buffer, position)).flatten();
        Self { buffer, hash: is_hashed.then(|| hash(device, &buffer)).flatten(), guard }
    }

    /// Each result is one of [`check`], and a number of bytes.
    fn finish(&self, device: &impl Device) -> impl Iterator<Item = (u64, u64)> {
        let Self { buffer, hash: before, guard } = self;
        let guard = guard.as_ref().and_then(|before| inspect_guard(device, buffer, before));
        let contents = before.and_then(|before| {
            let is_same = hash(device, buffer)? == before;
            Some((if is_same { check::UNCHANGED } else { check::CHANGED }, 0))
        });
        guard.into_iter().chain(contents)
    }
}

impl Command {
    /// `others` are the buffers that it uses beside its arguments.
    pub fn begin(arguments: BTreeMap<u64, u64>, others: Vec<u64>) -> Self {
        let used = Use::begin(arguments.values().copied().chain(others), !arguments.is_empty());
        Self { used, arguments, check: None }
    }

    /// Begins to check the launch, if it is due. `grid` is a hash of its sizes, and `wait` waits for
    /// all that the launch would.
    pub fn check(
        &mut self,
        device: &impl Device,
        [site, grid]: [u64; 2],
        wait: impl FnOnce() -> Result<(), WaitError>,
    ) {
        let Self { used, .. } = self;
        let sizes: Vec<u64> = used.buffers.iter().map(|buffer| buffer.size).collect();
        let is_due = sizes.iter().any(|&size| size > 0) && schedule().may_wait();
        let is_due = is_due && schedule().is_due(site, key((grid, sizes)));
        if is_due && has_waited(site, wait()) {
            let buffers = used.buffers.iter().filter(|it| it.size > 0 && used.is_alone_on(it));
            let begin = |(position, &buffer)| Checked::begin(device, buffer, position as u8);
            self.check = Some((site, buffers.enumerate().map(begin).collect()));
        }
    }

    /// The words that its results may take.
    pub fn room(&self) -> usize {
        let has_results = self.check.is_some() || !self.used.arrays.is_empty();
        if has_results { self.arguments.len() * check::PER_ARGUMENT * check::WORDS } else { 0 }
    }

    /// Follows a command that the driver has accepted, and writes its results to `room`. Returns
    /// whether it has waited for the command.
    pub fn finish(
        self,
        device: &impl Device,
        room: &Slot,
        wait: impl FnOnce() -> Result<(), WaitError>,
    ) -> bool {
        let Self { used, arguments, check } = self;
        let check = check.filter(|&(site, _)| has_waited(site, wait()));
        let mut results = Vec::new();
        for checked in check.iter().flat_map(|(_, all)| all) {
            let found = checked.finish(device);
            // Another thread's command may have come in between.
            if used.is_alone_on(&checked.buffer) {
                results.extend(found.map(|result| (checked.buffer.handle, result)));
            }
        }
        for &(root, is_changed) in &used.arrays {
            let result = (if is_changed { check::HOST_CHANGED } else { check::HOST_UNCHANGED }, 0);
            let parts = used.buffers.iter().filter(|buffer| buffer.root == root);
            results.extend(parts.map(|buffer| (buffer.handle, result)));
        }
        let words = arguments.iter().flat_map(|(&index, &buffer)| {
            let own = results.iter().filter(move |(handle, _)| *handle == buffer);
            own.flat_map(move |&(_, (result, bytes))| [index, bytes, result])
        });
        words.enumerate().for_each(|(position, word)| room.set(position, word));
        check.is_some()
    }
}
