//! Address space, and raw access to it.

use std::io;
use std::marker::PhantomData;
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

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
            return Err(io::Error::last_os_error());
        }
        let start = start as usize;
        // Where huge pages are the system's default, each word written to a sparse mapping could cost 2 MiB.
        // SAFETY: this advice changes no contents.
        unsafe { advise(start..start + size, libc::MADV_NOHUGEPAGE) };
        Ok(Self { start, size })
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

/// Asks for huge pages. Where the system has none, small pages serve.
pub(crate) fn prefer_huge_pages(range: Range<usize>) {
    // SAFETY: this advice changes no contents.
    unsafe { advise(range, libc::MADV_HUGEPAGE) };
}

/// Faults the pages in now, which is several times cheaper than one by one. It is only a hint.
pub fn populate(range: Range<usize>) {
    // SAFETY: this advice changes no contents.
    unsafe { advise(range, libc::MADV_POPULATE_WRITE) };
}

/// Zeroes `range`, giving its whole pages back to the system.
///
/// # Safety
/// The range is mapped, and nothing needs its contents.
pub unsafe fn release(range: Range<usize>) {
    let pages = range.start.next_multiple_of(PAGE_SIZE)..range.end & !(PAGE_SIZE - 1);
    // SAFETY: the caller's contract. The system refuses to take locked pages, which are then zeroed by hand.
    unsafe {
        if advise(pages.clone(), libc::MADV_DONTNEED) {
            zero(range.start..pages.start);
            zero(pages.end..range.end);
        } else {
            zero(range);
        }
    }
}

/// # Safety
/// The range is mapped, and nothing needs its contents.
#[inline]
pub(crate) unsafe fn zero(range: Range<usize>) {
    // SAFETY: the caller's contract.
    unsafe { std::ptr::write_bytes(range.start as *mut u8, 0, range.len()) };
}

/// # Safety
/// Whatever the advice does to the range's contents is wanted.
unsafe fn advise(range: Range<usize>, advice: i32) -> bool {
    // SAFETY: the caller's contract.
    !range.is_empty() && unsafe { libc::madvise(range.start as *mut _, range.len(), advice) } == 0
}

/// Integers that threads share.
///
/// # Safety
/// Zero bytes are a value of the type.
pub(crate) unsafe trait Zeroable: Sync {}
// SAFETY: an integer.
unsafe impl Zeroable for AtomicU8 {}
// SAFETY: an integer.
unsafe impl Zeroable for AtomicU32 {}
// SAFETY: an integer.
unsafe impl Zeroable for AtomicU64 {}

/// An array as large as the heap's reservation needs, which starts as zeroes and costs memory only where it is used.
pub(crate) struct SideTable<T> {
    mapping: Mapping,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Zeroable> SideTable<T> {
    pub fn new(len: usize) -> io::Result<Self> {
        Ok(Self { mapping: Mapping::anywhere(len * size_of::<T>())?, len, element: PhantomData })
    }

    fn addresses(&self, indices: Range<usize>) -> Range<usize> {
        let pointers = self[indices].as_ptr_range();
        pointers.start as usize..pointers.end as usize
    }

    pub fn clear(&mut self, indices: Range<usize>) {
        // SAFETY: the elements are ours alone, and zero is a value of theirs.
        unsafe { release(self.addresses(indices)) };
    }

    /// Asks for huge pages where `indices` would fill them.
    pub fn prefer_huge_pages(&self, indices: Range<usize>) {
        let range = self.addresses(indices);
        prefer_huge_pages(range.start.next_multiple_of(HUGE_PAGE_SIZE)..range.end & !(HUGE_PAGE_SIZE - 1));
    }
}

impl<T: Zeroable> Deref for SideTable<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        // SAFETY: the mapping is aligned, ours, and full of values.
        unsafe { std::slice::from_raw_parts(self.mapping.start as *const T, self.len) }
    }
}
