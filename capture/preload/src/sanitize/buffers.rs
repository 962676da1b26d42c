//! The program's buffers, who is using each, and whether the host changes one's array meanwhile.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard};

use rustc_hash::FxHashSet;

use super::padding::own_pages;
use super::schedule::schedule;
use crate::data::{self, Layout, Readable};
use crate::os::containers::{Map, PerProcess};

static BUFFERS: PerProcess<Mutex<Buffers>> = PerProcess::new();

pub fn buffers() -> MutexGuard<'static, Buffers> {
    BUFFERS.lock()
}

#[derive(Clone, Copy, Default)]
pub struct Buffer {
    pub handle: u64,
    /// The buffer that owns its bytes, which may be itself.
    pub root: u64,
    /// As the program asked for it. 0 for an object whose bytes cannot be read, such as an image.
    pub size: u64,
    pub guard: u64,
    pub pattern: Option<u32>,
    pub is_pinned: bool,
    /// A rule can use the answer to whether a launch changes it.
    pub is_hashed: bool,
    /// A launch has been seen to write its guard.
    pub is_overrun: bool,
}

/// Memory of the program's own that a buffer lives in.
struct Array {
    layout: Layout,
    call_site: u64,
    /// Of the bytes when the buffer last became idle, if that was checked.
    hash: Option<u64>,
    /// For each queue, the number of the latest command on the buffer since then.
    commands: Map<u64>,
}

#[derive(Default)]
struct Entry {
    buffer: Buffer,
    references: u32,
    /// The rest is kept only for a root. A mapping has the address of the buffer's end too.
    mappings: Vec<(Range<u64>, u64)>,
    running_calls: u32,
    calls: u64,
    array: Option<Array>,
}

/// An entry stays until its handle is used again, since a part of a buffer keeps the whole alive.
#[derive(Default)]
pub struct Buffers {
    entries: Map<Entry>,
    /// Those with an array and with commands that are not known to have finished.
    busy: FxHashSet<u64>,
    mapped_pinned: FxHashSet<u64>,
}

impl Array {
    fn take_hash(&mut self) {
        let size = self.layout.bytes();
        let is_due = schedule().is_due(self.call_site, size);
        let is_due = is_due && schedule().can_compare(size);
        let is_final = || data::transfers().is_left_to_host(&self.layout);
        self.hash = (is_due && is_final()).then(|| self.hash_now()).flatten();
    }

    fn hash_now(&self) -> Option<u64> {
        self.layout.digest(Readable::Doubtful).map(|digest| digest.hash)
    }
}

impl Buffers {
    pub fn add(&mut self, buffer: Buffer) {
        self.entries.insert(buffer.handle, Entry { buffer, references: 1, ..Entry::default() });
    }

    /// The new buffer lives in the program's memory.
    pub fn borrow(&mut self, handle: u64, layout: Layout, call_site: u64) {
        if let Some(entry) = self.entries.get_mut(&handle) {
            let array = Array { layout, call_site, hash: None, commands: Map::default() };
            entry.array.insert(array).take_hash();
        }
    }

    /// An object that is left alone may have this handle now.
    pub fn forget_released(&mut self, handle: u64) {
        if self.entries.get(&handle).is_some_and(|entry| entry.references == 0) {
            self.entries.remove(&handle);
        }
    }

    pub fn get(&self, handle: u64) -> Option<Buffer> {
        Some(self.entries.get(&handle)?.buffer)
    }

    fn root_of(&mut self, handle: u64) -> Option<&mut Entry> {
        let root = self.get(handle)?.root;
        self.entries.get_mut(&root)
    }

    pub fn hash_from_now_on(&mut self, handle: u64) {
        self.entries.entry(handle).and_modify(|entry| entry.buffer.is_hashed = true);
    }

    pub fn note_overrun(&mut self, handle: u64) {
        self.entries.entry(handle).and_modify(|entry| entry.buffer.is_overrun = true);
    }

    pub fn remove(&mut self, handle: u64) {
        self.entries.remove(&handle);
    }

    pub fn retain(&mut self, handle: u64) {
        self.entries.entry(handle).and_modify(|entry| entry.references += 1);
    }

    /// Returns the mappings that the driver may now take away.
    pub fn release(&mut self, handle: u64) -> Vec<Range<u64>> {
        let Some(entry) = self.entries.get_mut(&handle) else { return Vec::new() };
        entry.references = entry.references.saturating_sub(1);
        if entry.references > 0 {
            return Vec::new();
        }
        entry.array = None;
        self.mapped_pinned.remove(&handle);
        entry.mappings.iter().map(|(range, _)| range.clone()).collect()
    }

    /// The host sees the bytes from `offset` on at `addresses`.
    pub fn map(&mut self, handle: u64, offset: u64, addresses: Range<u64>) {
        let Some(root) = self.root_of(handle) else { return };
        let end = addresses.start.wrapping_sub(offset).wrapping_add(root.buffer.size);
        root.mappings.push((addresses, end));
        if root.buffer.is_pinned && root.buffer.handle == handle {
            self.mapped_pinned.insert(handle);
        }
    }

    pub fn unmap(&mut self, handle: u64, address: u64) {
        let Some(Entry { mappings, .. }) = self.root_of(handle) else { return };
        let position = mappings.iter().position(|(range, _)| range.start == address);
        position.map(|position| mappings.remove(position));
    }

    /// The [`own_pages`] of these bytes, if they lie in a mapped pinned buffer.
    pub fn pinned_pages(&self, bytes: Range<u64>) -> Option<Range<u64>> {
        let entries = self.mapped_pinned.iter().filter_map(|handle| self.entries.get(handle));
        let mut mappings = entries.flat_map(|it| it.mappings.iter().map(|map| (map, it.buffer)));
        let ((_, end), buffer) = mappings
            .find(|((mapped, _), _)| mapped.start <= bytes.start && bytes.end <= mapped.end)?;
        own_pages(bytes, end - buffer.size..*end, buffer.guard)
    }

    /// Follows a wait. `has_finished` takes a queue and the number of one of its commands.
    pub fn note_idle(&mut self, has_finished: impl Fn(u64, u64) -> bool) {
        self.busy.retain(|handle| {
            let Some(entry) = self.entries.get_mut(handle) else { return false };
            let Some(array) = &mut entry.array else { return false };
            let is_idle = entry.mappings.is_empty()
                && entry.running_calls == 0
                && array.commands.iter().all(|(&queue, &number)| has_finished(queue, number));
            if is_idle && !array.commands.is_empty() {
                array.commands.clear();
                array.take_hash();
            }
            !is_idle
        });
    }

    /// For a command that may use any of them.
    pub fn with_arrays(&self) -> Vec<u64> {
        let entries = self.entries.iter().filter(|(_, entry)| entry.array.is_some());
        entries.map(|(&handle, _)| handle).collect()
    }
}

/// The buffers of a command, while its call is running.
pub struct Use {
    pub buffers: Vec<Buffer>,
    /// The roots whose arrays were compared, and whether the host has changed each while it was idle.
    pub arrays: Vec<(u64, bool)>,
    /// Each root, with its count of calls if it is neither mapped nor used by another thread.
    roots: Vec<(u64, Option<u64>)>,
}

impl Use {
    /// Handles that are no live buffer's are left out. `is_launch` asks for `arrays`.
    pub fn begin(handles: impl IntoIterator<Item = u64>, is_launch: bool) -> Self {
        let mut this = Self { buffers: Vec::new(), arrays: Vec::new(), roots: Vec::new() };
        let mut table = buffers();
        for handle in handles {
            let live = table.entries.get(&handle).filter(|entry| entry.references > 0);
            let Some(&Entry { buffer, .. }) = live else { continue };
            if this.buffers.iter().all(|known| known.handle != handle) {
                this.buffers.push(buffer);
            }
            let is_new = this.roots.iter().all(|(root, _)| *root != buffer.root);
            let Some(root) = table.root_of(handle).filter(|_| is_new) else { continue };
            (root.running_calls, root.calls) = (root.running_calls + 1, root.calls + 1);
            let is_alone = root.running_calls == 1 && root.mappings.is_empty();
            this.roots.push((buffer.root, is_alone.then_some(root.calls)));
            if let Some(array) = &mut root.array
                && let Some(before) = array.hash.take().filter(|_| is_launch)
                && let Some(now) = array.hash_now()
                && data::transfers().is_left_to_host(&array.layout)
            {
                this.arrays.push((buffer.root, now != before));
            }
        }
        this
    }

    /// Whether no other call has touched the buffer since this one began.
    pub fn is_alone_on(&self, buffer: &Buffer) -> bool {
        let calls = buffers().entries.get(&buffer.root).map(|root| root.calls);
        calls.is_some() && self.roots.contains(&(buffer.root, calls))
    }

    /// The command has this number on this queue.
    pub fn note_command(&self, queue: u64, number: u64) {
        let Buffers { entries, busy, .. } = &mut *buffers();
        for (root, _) in &self.roots {
            if let Some(array) = entries.get_mut(root).and_then(|entry| entry.array.as_mut()) {
                array.commands.insert(queue, number);
                busy.insert(*root);
            }
        }
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        let mut table = buffers();
        for (root, _) in &self.roots {
            let entry = table.entries.entry(*root);
            entry.and_modify(|entry| entry.running_calls = entry.running_calls.saturating_sub(1));
        }
    }
}
