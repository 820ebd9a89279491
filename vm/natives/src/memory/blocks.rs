//! Allocating, filling and copying blocks of memory. The library has checked every size.

use std::ffi::c_void;

use merapi_runtime::{Handle, Thread};

use super::access::address;
use crate::entry::Unused;

/// Work on at least this many bytes outside the heap lets safepoints pass.
const LONG_WORK: usize = 1 << 20;

#[inline]
fn work_on(thread: &mut Thread, is_in_heap: bool, size: usize, work: impl FnOnce()) {
    if is_in_heap || size < LONG_WORK { work() } else { thread.in_native(work) }
}

/// Copies `size` bytes, which may overlap, reversing each group of `N`.
///
/// # Safety
/// Both pointers start that many bytes.
unsafe fn copy_reversing<const N: usize>(from: *const u8, to: *mut u8, size: usize) {
    // SAFETY: the caller's contract.
    let copy_one = |index: usize| unsafe {
        let mut bytes = from.cast::<[u8; N]>().add(index).read();
        bytes.reverse();
        to.cast::<[u8; N]>().add(index).write(bytes);
    };
    if to.cast_const() <= from { (0..size / N).for_each(copy_one) } else { (0..size / N).rev().for_each(copy_one) }
}

entries! {
    pub fn allocate(_, _this: Unused, size: usize) -> *mut c_void {
        // SAFETY: any size may be asked for.
        unsafe { libc::malloc(size) }
    }

    pub fn reallocate(_, _this: Unused, block: *mut c_void, size: usize) -> *mut c_void {
        // SAFETY: whoever calls `Unsafe` answers for the block.
        unsafe { libc::realloc(block, size) }
    }

    pub fn free(_, _this: Unused, block: *mut c_void) {
        // SAFETY: whoever calls `Unsafe` answers for the block.
        unsafe { libc::free(block) }
    }

    pub fn fill(thread, _this: Unused, base: Option<Handle>, offset: usize, size: usize, value: i8) {
        let start = address::<u8>(base, offset);
        // SAFETY: whoever calls `Unsafe` answers for the range.
        work_on(thread, base.is_some(), size, || unsafe { start.write_bytes(value as u8, size) });
    }

    pub fn copy(
        thread, _this: Unused, source: Option<Handle>, source_offset: usize,
        target: Option<Handle>, target_offset: usize, size: usize,
    ) {
        let (from, to) = (address::<u8>(source, source_offset), address::<u8>(target, target_offset));
        // SAFETY: whoever calls `Unsafe` answers for the ranges.
        work_on(thread, source.or(target).is_some(), size, || unsafe { from.copy_to(to, size) });
    }

    pub fn copy_swapped(
        thread, _this: Unused, source: Option<Handle>, source_offset: usize,
        target: Option<Handle>, target_offset: usize, size: usize, element_size: usize,
    ) {
        let (from, to) = (address::<u8>(source, source_offset), address::<u8>(target, target_offset));
        // SAFETY: whoever calls `Unsafe` answers for the ranges.
        work_on(thread, source.or(target).is_some(), size, || unsafe {
            match element_size {
                2 => copy_reversing::<2>(from, to, size),
                4 => copy_reversing::<4>(from, to, size),
                _ => copy_reversing::<8>(from, to, size),
            }
        });
    }
}
