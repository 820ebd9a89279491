//! Vectors of bytes in the three widths that processors have, and routines that are compiled once for each.

use std::arch::asm;
use std::arch::x86_64::*;
use std::mem::{MaybeUninit, size_of_val};

/// Every processor has it.
pub(crate) type Narrowest = __m128i;

const PAGE_SIZE: usize = 4096;

/// A wide vector is made only in a [`wide_routine`] for its width, which runs only on a processor that has it.
pub(crate) trait Vector: Copy {
    const SIZE: usize;

    /// The first bytes of `units`. What lies past their end is arbitrary.
    fn load<T>(units: &[T]) -> Self;

    /// In units of 1 or 2 bytes.
    fn splat<T>(unit: u16) -> Self;

    /// A bit for each unit, which is set where the two are equal.
    fn equal<T>(self, other: Self) -> u64;

    /// The bytes' sign bits.
    fn signs(self) -> u64;
}

/// Whether a whole vector at the start of `units` stays within the pages that they touch.
#[inline(always)]
fn is_mapped<T, V>(units: &[T]) -> bool {
    let (offset, length) = (units.as_ptr() as usize % PAGE_SIZE, size_of_val(units));
    length != 0 && offset <= PAGE_SIZE - size_of::<V>() || length >= size_of::<V>()
}

/// The first bytes of `units`, where that takes one instruction.
#[inline(always)]
pub(crate) fn peek<T>(units: &[T]) -> Option<Narrowest> {
    // SAFETY: the bytes are mapped.
    is_mapped::<T, Narrowest>(units).then(|| unsafe { read_16(units.as_ptr().cast()) })
}

#[inline(always)]
fn load_past_end<T, V>(units: &[T], read: impl Fn(*const u8) -> V) -> V {
    let (start, length) = (units.as_ptr().cast::<u8>(), size_of_val(units));
    if is_mapped::<T, V>(units) {
        return read(start);
    }
    let mut copy = MaybeUninit::<V>::zeroed();
    // SAFETY: the units are shorter than the vector, of which any bits are a value.
    unsafe {
        copy.as_mut_ptr().cast::<u8>().copy_from(start, length);
        copy.assume_init()
    }
}

/// Defines a method whose instructions the processor has.
macro_rules! method {
    ($name:ident $(<$unit:ident>)? ($($arguments:tt)*) -> $result:ty $body:block) => {
        #[inline(always)]
        fn $name $(<$unit>)? ($($arguments)*) -> $result {
            // SAFETY: only a `wide_routine` for this width makes such a vector, and only where the processor has it.
            unsafe { $body }
        }
    };
}

/// # Safety
/// 16 bytes at `start` are mapped.
#[inline(always)]
unsafe fn read_16(start: *const u8) -> __m128i {
    let vector;
    // SAFETY: callers pass mapped bytes, and assembly may read them whoever owns them.
    unsafe { asm!("movdqu {}, [{}]", out(xmm_reg) vector, in(reg) start, options(pure, readonly, nostack)) };
    vector
}

impl Vector for __m128i {
    const SIZE: usize = 16;

    method!(load<T>(units: &[T]) -> Self { load_past_end(units, |start| read_16(start)) });
    method!(splat<T>(unit: u16) -> Self {
        if size_of::<T>() == 1 { _mm_set1_epi8(unit as i8) } else { _mm_set1_epi16(unit as i16) }
    });
    method!(equal<T>(self, other: Self) -> u64 {
        let shorts = _mm_packs_epi16(_mm_cmpeq_epi16(self, other), _mm_setzero_si128());
        if size_of::<T>() == 1 { _mm_cmpeq_epi8(self, other) } else { shorts }.signs()
    });
    method!(signs(self) -> u64 { _mm_movemask_epi8(self) as u64 });
}

/// # Safety
/// The processor has AVX2, and 32 bytes at `start` are mapped.
#[target_feature(enable = "avx2")]
#[inline]
unsafe fn read_32(start: *const u8) -> __m256i {
    let vector;
    // SAFETY: callers pass mapped bytes, and assembly may read them whoever owns them.
    unsafe { asm!("vmovdqu {}, [{}]", out(ymm_reg) vector, in(reg) start, options(pure, readonly, nostack)) };
    vector
}

impl Vector for __m256i {
    const SIZE: usize = 32;

    method!(load<T>(units: &[T]) -> Self { load_past_end(units, |start| read_32(start)) });
    method!(splat<T>(unit: u16) -> Self {
        if size_of::<T>() == 1 { _mm256_set1_epi8(unit as i8) } else { _mm256_set1_epi16(unit as i16) }
    });
    method!(equal<T>(self, other: Self) -> u64 {
        if size_of::<T>() == 1 {
            _mm256_cmpeq_epi8(self, other).signs()
        } else {
            _pext_u64(_mm256_cmpeq_epi16(self, other).signs(), 0x5555_5555)
        }
    });
    method!(signs(self) -> u64 { (_mm256_movemask_epi8(self) as u32).into() });
}

impl Vector for __m512i {
    const SIZE: usize = 64;

    method!(load<T>(units: &[T]) -> Self {
        match size_of_val(units) {
            Self::SIZE.. => _mm512_loadu_si512(units.as_ptr().cast()),
            length => _mm512_maskz_loadu_epi8((1 << length) - 1, units.as_ptr().cast()),
        }
    });
    method!(splat<T>(unit: u16) -> Self {
        if size_of::<T>() == 1 { _mm512_set1_epi8(unit as i8) } else { _mm512_set1_epi16(unit as i16) }
    });
    method!(equal<T>(self, other: Self) -> u64 {
        if size_of::<T>() == 1 { _mm512_cmpeq_epi8_mask(self, other) } else { _mm512_cmpeq_epi16_mask(self, other).into() }
    });
    method!(signs(self) -> u64 { _mm512_movepi8_mask(self) });
}

#[inline(always)]
pub(crate) fn attempt<T>(block: impl FnOnce() -> Option<T>) -> Option<T> {
    block()
}

/// Like `routine`, but the body is compiled for each width of vectors, which it knows as `V`. Its name is that of a
/// function that gives the address for the width in use.
///
/// A block after `unless` answers for short input, sparing it the cost of setting wide vectors up. There, `?` goes on
/// to the body.
macro_rules! wide_routine {
    ($($(#[$meta:meta])* fn $name:ident $(<$($generic:ident: $bound:path),*>)? ($($argument:ident: $type:ty),*) -> $answer:ty $body:block $(unless $quick:block)?)*) => {$(
        $(#[$meta])*
        pub(crate) fn $name $(<$($generic: $bound),*>)? () -> usize {
            use std::arch::x86_64::{__m128i, __m256i, __m512i};

            #[inline(always)]
            #[allow(clippy::extra_unused_type_parameters, reason = "some bodies leave vectors to the compiler")]
            fn body<V: $crate::x64::simd::Vector, $($($generic: $bound),*)?>($($argument: $type),*) -> Option<$answer> {
                Some($body)
            }
            #[inline(never)]
            extern "C" fn sse2 $(<$($generic: $bound),*>)? ($($argument: $type),*) -> i64 {
                $crate::routines::Answer::encode(body::<__m128i, $($($generic),*)?>($($argument),*))
            }
            #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt")]
            extern "C" fn avx2 $(<$($generic: $bound),*>)? ($($argument: $type),*) -> i64 {
                $crate::routines::Answer::encode(body::<__m256i, $($($generic),*)?>($($argument),*))
            }
            #[target_feature(enable = "avx512bw,avx512dq,avx512vl,bmi1,bmi2,lzcnt")]
            extern "C" fn avx512 $(<$($generic: $bound),*>)? ($($argument: $type),*) -> i64 {
                $crate::routines::Answer::encode(body::<__m512i, $($($generic),*)?>($($argument),*))
            }
            extern "C" fn entry<const SIZE: usize, $($($generic: $bound),*)?>($($argument: $type),*) -> i64 {
                $(
                    if let answer @ Some(_) = $crate::x64::simd::attempt::<$answer>(#[inline(always)] || Some($quick)) {
                        return $crate::routines::Answer::encode(answer);
                    }
                )?
                // SAFETY: an entry is chosen only for a width that the processor has.
                unsafe {
                    match SIZE {
                        64 => avx512 $(::<$($generic),*>)? ($($argument),*),
                        32 => avx2 $(::<$($generic),*>)? ($($argument),*),
                        _ => sse2 $(::<$($generic),*>)? ($($argument),*),
                    }
                }
            }
            match $crate::settings::SETTINGS.optimizer.vector_unit.map(|unit| unit.size) {
                Some(64) => entry::<64, $($($generic),*)?> as *const () as usize,
                Some(_) => entry::<32, $($($generic),*)?> as *const () as usize,
                None => entry::<16, $($($generic),*)?> as *const () as usize,
            }
        }
    )*};
}
pub(crate) use wide_routine;
