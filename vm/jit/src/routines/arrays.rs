//! Copying, filling, comparing and hashing arrays.

use merapi_heap::barrier::{self, Field};
use merapi_layout::object::ObjectRef;
use merapi_runtime::Primitive;

use super::{Array, routine};

/// # Safety
/// Both spans hold `count` bytes.
pub(super) unsafe extern "C" fn copy_bytes(from: usize, from_offset: usize, to: usize, to_offset: usize, count: usize) {
    // SAFETY: the caller's contract.
    unsafe { std::ptr::copy((from + from_offset) as *const u8, (to + to_offset) as *mut u8, count) }
}

/// # Safety
/// Both spans hold `count` references, and the target may hold each of the source's.
pub(super) unsafe extern "C" fn copy_references(
    from: ObjectRef,
    from_offset: usize,
    to: ObjectRef,
    to_offset: usize,
    count: usize,
) {
    // SAFETY: the caller's contract.
    unsafe { barrier::copy_references(Field::new(from, from_offset), Field::new(to, to_offset), count) }
}

/// # Safety
/// Both spans hold `count` bytes.
pub(super) unsafe extern "C" fn mismatch(a: usize, a_offset: usize, b: usize, b_offset: usize, count: usize) -> usize {
    // SAFETY: the caller's contract.
    let [a, b] =
        [a + a_offset, b + b_offset].map(|start| unsafe { std::slice::from_raw_parts(start as *const u8, count) });
    common_prefix(a, b)
}

/// How many leading bytes two slices share.
#[inline]
pub(super) fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let length = a.len().min(b.len());
    let (a, b) = (&a[..length], &b[..length]);
    // The last word overlaps the one before it, which saves a loop over the odd bytes.
    match length {
        ..4 => a.iter().zip(b).take_while(|(a, b)| a == b).count(),
        4..8 => first_difference::<4>(a, b, 0).or_else(|| first_difference::<4>(a, b, length - 4)).unwrap_or(length),
        8.. => {
            let blocks = a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0);
            let mut start = 32 * blocks.take_while(|(a, b)| a == b).count();
            while start + 8 < length {
                if let Some(index) = first_difference::<8>(a, b, start) {
                    return index;
                }
                start += 8;
            }
            first_difference::<8>(a, b, length - 8).unwrap_or(length)
        }
    }
}

/// Compares `N` bytes, at most eight, from `start` on.
#[inline]
fn first_difference<const N: usize>(a: &[u8], b: &[u8], start: usize) -> Option<usize> {
    let [a, b] = [a, b].map(|bytes| {
        let mut word = [0; 8];
        word[..N].copy_from_slice(&bytes[start..start + N]);
        u64::from_le_bytes(word)
    });
    (a != b).then(|| start + (a ^ b).trailing_zeros() as usize / 8)
}

pub(crate) trait Hashed: Primitive + Into<i32> {}

impl<T: Primitive + Into<i32>> Hashed for T {}

/// The library's hash: `31 * hash + element`, over and over. Eight steps at once depend little on each other.
#[inline]
pub(super) fn polynomial_hash<T: Hashed>(start: i32, elements: &[T]) -> i32 {
    let step = |hash: i32, &element: &T| hash.wrapping_mul(31).wrapping_add(element.into());
    let (blocks, rest) = elements.as_chunks::<8>();
    let join =
        |hash: i32, block: &[T; 8]| hash.wrapping_mul(31i32.wrapping_pow(8)).wrapping_add(block.iter().fold(0, step));
    rest.iter().fold(blocks.iter().fold(start, join), step)
}

/// An element that arrives in a register whose upper bits mean nothing.
pub(crate) trait Filler: Primitive {
    fn truncate(word: u64) -> Self;
}

macro_rules! fillers {
    ($($type:ty),*) => {$(
        impl Filler for $type {
            fn truncate(word: u64) -> Self {
                word as Self
            }
        }
    )*};
}

fillers!(u8, u16, u32, u64);

routine! {
    fn vectorized_mismatch(a: usize, a_offset: usize, b: usize, b_offset: usize, length: i32, shift: i32) -> i32 {
        let count = usize::try_from(length).ok()? << shift;
        // SAFETY: this is one of the library's unchecked methods, whose callers check the ranges.
        let equal = unsafe { mismatch(a, a_offset, b, b_offset, count) };
        // The complement of how many elements are left to compare.
        if equal == count { !0 } else { (equal >> shift) as i32 }
    }

    fn fill<T: Filler>(array: Array<T>, value: u64) -> () {
        // SAFETY: it is the only slice.
        unsafe { array.all_mut() }?.fill(T::truncate(value));
    }

    fn fill_range<T: Filler>(array: Array<T>, start: i32, end: i32, value: u64) -> () {
        // SAFETY: it is the only slice.
        unsafe { array.part_mut(start, end.checked_sub(start)?) }?.fill(T::truncate(value));
    }

    fn hash<T: Hashed>(array: Array<T>) -> i32 {
        array.all().map_or(0, |elements| polynomial_hash(1, elements))
    }
}
