//! Copying, filling, comparing, hashing and sorting arrays.

use merapi_heap::barrier::{self, Field};
use merapi_layout::object::ObjectRef;
use merapi_runtime::Primitive;
use smallvec::SmallVec;

use super::search::common_prefix;
use super::{Array, routine};
use crate::x64::simd::{Vector, wide_routine};

/// No safepoint can happen while a routine sorts, so the library first splits what is longer than this.
const MOST_SORTED: i32 = 1 << 18;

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

/// How many of the first `count` bytes two spans share.
///
/// # Safety
/// Both spans hold `count` bytes.
#[inline(always)]
unsafe fn shared_bytes<V: Vector>(a: usize, b: usize, count: usize) -> usize {
    // SAFETY: the caller's contract.
    let [a, b] = [a, b].map(|start| unsafe { std::slice::from_raw_parts(start as *const u8, count) });
    common_prefix::<V>(a, b)
}

pub(crate) trait Hashed: Primitive + Into<i32> {}

impl<T: Primitive + Into<i32>> Hashed for T {}

/// The library's hash: `31 * hash + element`, over and over.
#[inline(always)]
pub(super) fn polynomial_hash<T: Hashed>(start: i32, elements: &[T]) -> i32 {
    const LANES: usize = 32;
    const WEIGHTS: [i32; LANES] = {
        let (mut weights, mut lane) = ([0; LANES], 0);
        while lane < LANES {
            weights[lane] = 31i32.wrapping_pow((LANES - 1 - lane) as u32);
            lane += 1;
        }
        weights
    };
    let step = |hash: i32, &element: &T| hash.wrapping_mul(31).wrapping_add(element.into());
    let (mut hash, (blocks, rest)) = (start, elements.as_chunks::<LANES>());
    if !blocks.is_empty() {
        // Each lane hashes every 32nd element.
        let mut lanes = [0; LANES];
        lanes[LANES - 1] = start;
        for block in blocks {
            for (lane, &element) in lanes.iter_mut().zip(block) {
                *lane = lane.wrapping_mul(31i32.wrapping_pow(LANES as u32)).wrapping_add(element.into());
            }
        }
        hash = lanes.iter().zip(WEIGHTS).fold(0, |sum, (lane, weight)| sum.wrapping_add(lane.wrapping_mul(weight)));
    }
    // Four steps at once depend little on each other.
    let (blocks, rest) = rest.as_chunks::<4>();
    let join = |hash: i32, block: &[T; 4]| hash.wrapping_mul(31i32.pow(4)).wrapping_add(block.iter().fold(0, step));
    rest.iter().fold(blocks.iter().fold(hash, join), step)
}

/// An element whose order is that of an integer.
pub(crate) trait Sorted: Primitive {
    type Key: Ord;

    fn key(self) -> Self::Key;
    fn from_key(key: Self::Key) -> Self;
}

macro_rules! sorted {
    ($($integer:ty, $float:ty;)*) => {$(
        impl Sorted for $integer {
            type Key = Self;

            fn key(self) -> Self {
                self
            }

            fn from_key(key: Self) -> Self {
                key
            }
        }

        /// The order of negative numbers is the reverse of their bits'. The library has taken NaN and -0 out.
        impl Sorted for $float {
            type Key = $integer;

            fn key(self) -> $integer {
                let bits = self.to_bits().cast_signed();
                if bits < 0 { bits ^ <$integer>::MAX } else { bits }
            }

            fn from_key(key: $integer) -> Self {
                Self::from_bits(if key < 0 { key ^ <$integer>::MAX } else { key }.cast_unsigned())
            }
        }
    )*};
}

sorted!(i32, f32; i64, f64;);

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
    fn sort<T: Sorted>(parallel_task: usize, array: Array<T>, _depth: i32, start: i32, end: i32) -> () {
        let length = end.checked_sub(start).filter(|&length| length <= MOST_SORTED && parallel_task == 0)?;
        // SAFETY: it is the only slice.
        let elements = unsafe { array.part_mut(start, length) }?;
        // Sorting a copy is sound whatever other threads write meanwhile. The stable sort makes use of sorted runs.
        let mut keys: SmallVec<_, 64> = elements.iter().map(|element| element.key()).collect();
        keys.sort();
        elements.iter_mut().zip(keys).for_each(|(element, key)| *element = T::from_key(key));
    }
}

wide_routine! {
    /// See [`Helper::Mismatch`](merapi_optimizer::ir::Helper::Mismatch).
    fn mismatch(a: usize, a_offset: usize, b: usize, b_offset: usize, count: usize) -> i64 {
        // SAFETY: compiled code has checked the spans.
        let shared = unsafe { shared_bytes::<V>(a + a_offset, b + b_offset, count) };
        shared as i64
    }

    /// The type is the code that `newarray` has for it. Booleans stand for unsigned bytes, and characters may be in a
    /// byte array.
    fn vectorized_hash(array: Array<u8>, start: i32, length: i32, hash: i32, element: i32) -> i32 {
        // SAFETY: the library names the array's own type, and has checked the range.
        unsafe {
            match element {
                4 => polynomial_hash(hash, array.part(start, length)?),
                5 => polynomial_hash(hash, Array::<u16>::at(array.0).part(start, length)?),
                8 => polynomial_hash(hash, Array::<i8>::at(array.0).part(start, length)?),
                9 => polynomial_hash(hash, Array::<i16>::at(array.0).part(start, length)?),
                10 => polynomial_hash(hash, Array::<i32>::at(array.0).part(start, length)?),
                _ => return None,
            }
        }
    }

    fn vectorized_mismatch(a: usize, a_offset: usize, b: usize, b_offset: usize, length: i32, shift: i32) -> i32 {
        let count = usize::try_from(length).ok()? << shift;
        // SAFETY: this is one of the library's unchecked methods, whose callers check the ranges.
        let equal = unsafe { shared_bytes::<V>(a + a_offset, b + b_offset, count) };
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
