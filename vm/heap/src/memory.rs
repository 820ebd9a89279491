//! Address space, and raw access to it.

use std::io;

pub const PAGE_SIZE: usize = 4 << 10;
pub const HUGE_PAGE_SIZE: usize = 2 << 20;

/// Reserved address space, which reads as zero and costs memory only where it is written.
pub struct Mapping {
    start: usize,
    size: usize,
}

impl Mapping {
    /// Reserves exactly these addresses, unless something else has them.
    pub fn at(start: usize, size: usize) -> io::Result<Self> {
        Self::map(start, size, libc::MAP_FIXED_NOREPLACE)
    }

    pub fn anywhere(size: usize) -> io::Result<Self> {
        Self::map(0, size, 0)
    }

    fn map(start: usize, size: usize, placement: i32) -> io::Result<Self> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | placement;
        // SAFETY: neither placement replaces an existing mapping.
        let start = unsafe { libc::mmap(start as *mut _, size, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            Err(io::Error::last_os_error())
        } else {
            Ok(Self { start: start as usize, size })
        }
    }

    #[inline]
    pub fn start(&self) -> usize {
        self.start
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and whoever used it held it.
        unsafe { libc::munmap(self.start as *mut _, self.size) };
    }
}
