//! The live allocations, which tell where a pointer points and which words are pointers.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use super::driver;
use super::table::cu::{ARRAY, PINNED};
use crate::data::{self, transfers};
use crate::log::Slot;
use crate::os::containers::PerProcess;
use crate::sanitize::buffers;

static ALLOCATIONS: PerProcess<Mutex<Allocations>> = PerProcess::new();
static KERNELS_REACH_HOST: AtomicBool = AtomicBool::new(false);

pub struct Allocation {
    pub end: u64,
    pub location: u64,
    /// The bytes after its end, if `--sanitize` has chosen its size.
    pub guard: Option<u64>,
    /// 0 if it outlives its context.
    pub context: u64,
    /// Of a creation before the window, whose line then reports an escape before the window.
    pub escapes: Slot,
    pub has_escaped: bool,
    /// Whether `data` knows that kernels can write this host memory.
    pub is_exposed: bool,
    /// It has been a side of a copy.
    pub is_copied: bool,
}

#[derive(Default)]
pub struct Allocations {
    /// By the start.
    live: BTreeMap<u64, Allocation>,
    /// Every allocation so far lies in this, and few other numbers do.
    extent: Option<Range<u64>>,
}

#[inline]
pub fn allocations() -> MutexGuard<'static, Allocations> {
    ALLOCATIONS.lock()
}

/// Of one side of a copy. `presumed` is the answer for memory that the driver does not know either.
pub fn location(address: u64, presumed: u64) -> u64 {
    if presumed == ARRAY {
        return ARRAY;
    }
    let known = allocations().at(address).map(|(_, allocation)| {
        allocation.is_copied = true;
        allocation.location
    });
    known.or_else(|| driver::location(address)).unwrap_or(presumed)
}

/// Comes before a launch.
#[inline]
pub fn start_kernel() {
    if KERNELS_REACH_HOST.load(Relaxed) {
        transfers().start_kernel();
    }
}

impl Allocations {
    pub fn add(&mut self, start: u64, allocation: Allocation) {
        // Whatever is in the way was freed with its pool.
        self.take(start..allocation.end);
        let known = self.extent.take().unwrap_or(start..allocation.end);
        self.extent = Some(known.start.min(start)..known.end.max(allocation.end));
        self.live.insert(start, allocation);
    }

    fn remove(&mut self, start: u64) -> Option<(u64, Allocation)> {
        let mut allocation = self.live.remove(&start)?;
        if std::mem::take(&mut allocation.is_exposed) {
            transfers().allocations.remove(start);
        }
        if allocation.guard.is_some() {
            buffers().remove(start);
        }
        Some((start, allocation))
    }

    /// Removes those that start in the range. That comes before a free, since another thread can
    /// get the addresses at once.
    pub fn take(&mut self, range: Range<u64>) -> Vec<(u64, Allocation)> {
        let starts: Vec<u64> = self.live.range(range).map(|(&start, _)| start).collect();
        starts.into_iter().filter_map(|start| self.remove(start)).collect()
    }

    pub fn remove_context(&mut self, context: u64) {
        let inside = self.live.iter().filter(|(_, allocation)| allocation.context == context);
        let starts: Vec<u64> = inside.map(|(&start, _)| start).collect();
        starts.into_iter().for_each(|start| _ = self.remove(start));
    }

    /// With its start.
    #[inline]
    pub fn at(&mut self, address: u64) -> Option<(u64, &mut Allocation)> {
        self.extent.as_ref().filter(|extent| extent.contains(&address))?;
        let (&start, allocation) = self.live.range_mut(..=address).next_back()?;
        (address < allocation.end).then_some((start, allocation))
    }

    /// Takes a word that a kernel or a graph is given, and says whether it is a pointer.
    #[inline]
    pub fn expose(&mut self, address: u64) -> bool {
        let Some((start, allocation)) = self.at(address) else { return false };
        // Kernels can reach all pinned memory, but most of it is only ever copied.
        if allocation.location == PINNED && !std::mem::replace(&mut allocation.is_exposed, true) {
            transfers().allocations.add(start, allocation.end - start, data::Location::Pinned);
            KERNELS_REACH_HOST.store(true, Relaxed);
        }
        true
    }

    /// The same for a word inside a struct. Padding often holds the address of an earlier copy,
    /// which must not end the checks on that memory.
    #[inline]
    pub fn expose_embedded(&mut self, address: u64) -> bool {
        match self.at(address) {
            Some((_, allocation)) => allocation.is_copied || self.expose(address),
            None => false,
        }
    }

    /// Takes a word that any kernel may find from now on. Returns the start of its allocation, the
    /// first time.
    pub fn escape(&mut self, address: u64) -> Option<u64> {
        self.expose(address).then_some(())?;
        let (start, allocation) = self.at(address)?;
        allocation.escapes.set(0, start);
        (!std::mem::replace(&mut allocation.has_escaped, true)).then_some(start)
    }
}
