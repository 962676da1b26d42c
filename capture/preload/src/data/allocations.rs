//! The memory that commands address by pointer, such as OpenCL's SVM and USM.

use std::collections::BTreeMap;

/// Where an address lies, from the host's side to the device's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    /// Memory of the program's own, such as from `malloc`.
    Pageable,
    /// Host memory from the driver, which kernels can reach.
    Pinned,
    /// On the device, or moving there and back. The host cannot count on reading it.
    Device,
}

#[derive(Default)]
pub struct Allocations {
    /// The end and location, by the start.
    live: BTreeMap<u64, (u64, Location)>,
    /// Set once a kernel may have been given pageable memory.
    kernels_reach_everything: bool,
}

impl Allocations {
    pub fn add(&mut self, start: u64, size: u64, location: Location) {
        let end = start.saturating_add(size);
        // Whatever is in the way was freed by a call that the recorder does not know.
        while let Some((&stale, _)) = self.live.range(start..end).next() {
            self.live.remove(&stale);
        }
        self.live.insert(start, (end, location));
    }

    pub fn remove(&mut self, start: u64) {
        self.live.remove(&start);
    }

    pub fn location(&self, address: u64) -> Location {
        match self.live.range(..=address).next_back() {
            Some((_, &(end, location))) if address < end => location,
            _ => Location::Pageable,
        }
    }

    /// Notes a pointer that a kernel or a recorded command may write through.
    pub fn expose(&mut self, address: u64) {
        self.kernels_reach_everything |=
            address != 0 && self.location(address) == Location::Pageable;
    }

    pub fn expose_everything(&mut self) {
        self.kernels_reach_everything = true;
    }

    pub fn kernels_can_write(&self, address: u64) -> bool {
        self.kernels_reach_everything || self.location(address) != Location::Pageable
    }
}

#[test]
fn kernels_write_allocations_and_what_they_are_given() {
    let mut allocations = Allocations::default();
    allocations.add(1000, 100, Location::Pinned);
    let locations = [999, 1000, 1099, 1100].map(|address| allocations.location(address));
    use Location::{Pageable, Pinned};
    assert_eq!(locations, [Pageable, Pinned, Pinned, Pageable]);

    allocations.expose(0);
    allocations.expose(1050);
    assert!(allocations.kernels_can_write(1010) && !allocations.kernels_can_write(5));
    allocations.expose(2000);
    assert!(allocations.kernels_can_write(5));
}
