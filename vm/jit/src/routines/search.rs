//! Searching and comparing units of one or two bytes, a vector at a time.

use crate::x64::simd::Vector;

/// The first of `count` places whose bit `matches` sets. It is asked for a vector of places from some start on.
#[inline(always)]
fn first_match<V: Vector, T>(count: usize, matches: impl Fn(usize) -> u64) -> Option<usize> {
    let (lanes, mut start) = (V::SIZE / size_of::<T>(), 0);
    while start < count {
        let bits = matches(start);
        if bits != 0 {
            return Some(start + bits.trailing_zeros() as usize).filter(|&place| place < count);
        }
        start += lanes;
        while start + 4 * lanes <= count
            && matches(start) | matches(start + lanes) | matches(start + 2 * lanes) | matches(start + 3 * lanes) == 0
        {
            start += 4 * lanes;
        }
    }
    None
}

/// The lowest `count` bits, which are from 1 to 64.
#[inline(always)]
fn lowest(count: usize) -> u64 {
    u64::MAX >> (64 - count)
}

#[inline(always)]
pub(super) fn position<V: Vector, T>(units: &[T], wanted: u16) -> Option<usize> {
    let wanted = V::splat::<T>(wanted);
    first_match::<V, T>(
        units.len(),
        #[inline(always)]
        |start| V::load(&units[start..]).equal::<T>(wanted),
    )
}

#[inline(always)]
pub(super) fn last_position<V: Vector, T>(units: &[T], wanted: u16) -> Option<usize> {
    let (wanted, mut end) = (V::splat::<T>(wanted), units.len());
    while end > 0 {
        let start = end.saturating_sub(V::SIZE / size_of::<T>());
        let bits = V::load(&units[start..]).equal::<T>(wanted) & lowest(end - start);
        if bits != 0 {
            return Some(start + bits.ilog2() as usize);
        }
        end = start;
    }
    None
}

#[inline(always)]
pub(super) fn first_negative<V: Vector>(bytes: &[u8]) -> Option<usize> {
    first_match::<V, u8>(
        bytes.len(),
        #[inline(always)]
        |start| V::load(&bytes[start..]).signs(),
    )
}

/// How many leading bytes two slices share.
#[inline(always)]
pub(super) fn common_prefix<V: Vector>(a: &[u8], b: &[u8]) -> usize {
    let length = a.len().min(b.len());
    let (a, b) = (&a[..length], &b[..length]);
    first_match::<V, u8>(
        length,
        #[inline(always)]
        |start| V::load(&a[start..]).equal::<u8>(V::load(&b[start..])) ^ lowest(V::SIZE),
    )
    .unwrap_or(length)
}

/// Looks closer only where both the first and the last unit of `wanted` are in place.
#[inline(always)]
pub(super) fn find<V: Vector, T: Copy + Into<u16>, U: Copy + Into<u16>>(text: &[T], wanted: &[U]) -> Option<usize> {
    let [first, last] = [V::splat::<T>((*wanted.first()?).into()), V::splat::<T>((*wanted.last()?).into())];
    let ends = text.get(wanted.len() - 1..)?;
    let starts = &text[..ends.len()];
    let (lanes, mut start) = (V::SIZE / size_of::<T>(), 0);
    while start < ends.len() {
        let mut bits = V::load(&starts[start..]).equal::<T>(first) & V::load(&ends[start..]).equal::<T>(last);
        while bits != 0 {
            let place = start + bits.trailing_zeros() as usize;
            let candidate = text.get(place..place + wanted.len())?;
            if candidate.iter().zip(wanted).take(wanted.len() - 1).skip(1).all(|(&a, &b)| a.into() == b.into()) {
                return Some(place);
            }
            bits &= bits - 1;
        }
        start += lanes;
    }
    None
}
