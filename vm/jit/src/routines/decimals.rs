//! Integers as text, for fused string builders.

use core::fmt::NumBuffer;

pub(super) extern "C" fn length(value: i64) -> u32 {
    value.unsigned_abs().checked_ilog10().unwrap_or(0) + 1 + u32::from(value < 0)
}

/// # Safety
/// The span holds `count` bytes, which is the value's [`length`].
pub(super) unsafe extern "C" fn write(value: i64, to: usize, offset: usize, count: usize) {
    // SAFETY: the caller's contract.
    let span = unsafe { std::slice::from_raw_parts_mut((to + offset) as *mut u8, count) };
    span.copy_from_slice(value.format_into(&mut NumBuffer::new()).as_bytes());
}
