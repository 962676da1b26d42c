//! Reads the program's memory without trusting its pointers.
//!
//! A driver may reject a call before it touches a bad pointer, and the recorder must not crash
//! where the program alone would not.

use std::cell::Cell;

use crate::sys;

const PAGE: u64 = 4096;
const REMEMBERED: usize = 128;

thread_local! {
    /// Pages that were readable, to spare a system call for each argument.
    static READABLE: [Cell<u64>; REMEMBERED] = const { [const { Cell::new(u64::MAX) }; REMEMBERED] };
}

/// Copies through the kernel, which reports a bad address instead of faulting.
pub fn copy(address: u64, into: &mut [u8]) -> bool {
    let local = [into.as_mut_ptr() as usize, into.len()];
    let remote = [address as usize, into.len()];
    // SAFETY: the kernel writes only to `into`.
    let copied = unsafe { sys::process_vm_readv(sys::getpid(), &local, 1, &remote, 1, 0) };
    copied == into.len() as isize
}

/// Whether the kernel confirms, in one call, that all of the range can be read. Before Linux 5.14
/// it never does.
pub fn is_readable(range: std::ops::Range<u64>) -> bool {
    let start = range.start & !(sys::getpagesize() as u64 - 1);
    // SAFETY: this advice only faults pages in, as reading them would.
    unsafe {
        sys::madvise(start as usize, (range.end - start) as usize, sys::MADV_POPULATE_READ) == 0
    }
}

#[inline]
fn page_is_readable(page: u64) -> bool {
    READABLE.with(|pages| {
        let slot = &pages[page as usize % REMEMBERED];
        slot.get() == page || probe(page, slot)
    })
}

#[cold]
fn probe(page: u64, slot: &Cell<u64>) -> bool {
    // Where a sandbox forbids the system call, trust the program as its driver does.
    let readable = page != 0 && (copy(page * PAGE, &mut [0]) || sys::errno() != sys::EFAULT);
    if readable {
        slot.set(page);
    }
    readable
}

/// The bytes of an argument. They are valid until the call returns to the program.
#[inline]
pub fn bytes<'a>(address: u64, length: u64) -> Option<&'a [u8]> {
    if length == 0 {
        return (address != 0).then_some(&[]);
    }
    let last = address.checked_add(length - 1)?;
    let readable = (address / PAGE..last / PAGE + 1).all(page_is_readable);
    // SAFETY: every page is mapped, and the program lends an argument for the whole call.
    readable.then(|| unsafe { std::slice::from_raw_parts(address as *const u8, length as usize) })
}

#[inline]
pub fn word(address: u64) -> Option<u64> {
    Some(u64::from_ne_bytes(bytes(address, 8)?.try_into().ok()?))
}

#[inline]
pub fn half(address: u64) -> Option<u32> {
    Some(u32::from_ne_bytes(bytes(address, 4)?.try_into().ok()?))
}

pub fn triple(address: u64) -> Option<[u64; 3]> {
    Some([word(address)?, word(address + 8)?, word(address + 16)?])
}

/// A C string without its terminator.
pub fn text<'a>(address: u64) -> Option<&'a [u8]> {
    let mut length = 0;
    while bytes(address + length, 1)? != [0] {
        length += 1;
    }
    bytes(address, length)
}

/// Sets an output argument.
///
/// # Safety
/// The program must have passed `address` for an output of at least this size.
pub unsafe fn write(address: u64, value: &[u8]) {
    if address != 0 {
        // SAFETY: the caller's promise.
        unsafe { std::ptr::copy_nonoverlapping(value.as_ptr(), address as *mut u8, value.len()) }
    }
}

#[test]
fn bad_addresses_are_refused() {
    let value = [7u64, 8, 9];
    assert_eq!(triple(value.as_ptr() as u64), Some(value));
    assert_eq!(text(c"abc".as_ptr() as u64), Some(&b"abc"[..]));
    for address in [0, 8, 0x5000, u64::MAX - 3] {
        assert_eq!(word(address), None);
    }
}
