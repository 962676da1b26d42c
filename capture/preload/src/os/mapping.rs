//! A part of a file that is mapped into memory as shared words.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::sync::atomic::AtomicU64;

pub struct Mapping {
    address: usize,
    size: usize,
}

impl Mapping {
    /// The size of a huge page, which the kernel prepares in a third of the time of small ones.
    pub const HUGE_PAGE: u64 = 2 << 20;

    /// The file must have those bytes on its disk: otherwise a write raises `SIGBUS`.
    pub fn new(file: &File, offset: u64, size: u64) -> io::Result<Self> {
        let (size, access) = (size as usize, libc::PROT_READ | libc::PROT_WRITE);
        let (anywhere, file) = (std::ptr::null_mut(), file.as_raw_fd());
        // SAFETY: a new mapping, and advice about it that changes no content.
        unsafe {
            let address = libc::mmap(anywhere, size, access, libc::MAP_SHARED, file, offset as _);
            if address == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            if size as u64 == Self::HUGE_PAGE {
                libc::madvise(address, size, libc::MADV_HUGEPAGE);
            }
            // One call instead of a fault for each page. Older kernels refuse it.
            libc::madvise(address, size, libc::MADV_POPULATE_WRITE);
            Ok(Self { address: address as usize, size })
        }
    }

    /// Grows the file first. Fails where that would raise a signal or crowd the disk.
    pub fn allocate(file: &File, offset: u64, size: u64) -> io::Result<Self> {
        let (descriptor, end) = (file.as_raw_fd(), offset + size);
        // SAFETY: zero is valid for both structures, and each call writes only to its own.
        let (limit, disk) = unsafe {
            let (mut limit, mut disk): (libc::rlimit, libc::statvfs) = std::mem::zeroed();
            let has_limit = libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) == 0;
            let has_disk = libc::fstatvfs(descriptor, &mut disk) == 0 && disk.f_blocks != 0;
            (has_limit.then_some(limit), has_disk.then_some(disk))
        };
        if limit.is_some_and(|limit| end > limit.rlim_cur) {
            return Err(io::Error::from_raw_os_error(libc::EFBIG));
        }
        // Half of the disk is left to the program, and to the trace that is written from this file.
        if disk.is_some_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < end + size) {
            return Err(io::Error::from_raw_os_error(libc::ENOSPC));
        }
        loop {
            // SAFETY: the descriptor is open.
            match unsafe { libc::posix_fallocate(descriptor, offset as _, size as _) } {
                0 => return Self::new(file, offset, size),
                libc::EINTR => {}
                errno => return Err(io::Error::from_raw_os_error(errno)),
            }
        }
    }

    #[inline]
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the pages stay mapped as long as `self`, and others change them by whole words.
        unsafe { std::slice::from_raw_parts(self.address as _, self.size / 8) }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the words any more. The file keeps their content.
        unsafe { libc::munmap(self.address as _, self.size) };
    }
}
