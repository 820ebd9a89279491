//! Searching, comparing and recoding the contents of strings: Latin-1 bytes, or UTF-16 units in a byte array.

use std::sync::LazyLock;

use merapi_classfile::Kind;
use merapi_runtime::KnownClass;

use super::arrays::{Hashed, polynomial_hash};
use super::search::{common_prefix, find, first_negative, last_position, position};
use super::{Array, routine};
use crate::x64::simd::{Narrowest, Vector, peek, wide_routine};

/// Most strings have no more bytes than this.
const SHORT: usize = Narrowest::SIZE;

pub(crate) trait Unit: Hashed + TryFrom<i32> + Into<u16> {
    /// The elements of a byte array as units.
    #[inline]
    fn of(array: Array<u8>) -> Option<&'static [Self]> {
        let bytes = array.all()?;
        // SAFETY: an array's elements start on an 8-byte boundary, and any bits are a unit.
        Some(unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len() / size_of::<Self>()) })
    }
}

impl Unit for u8 {}

impl Unit for u16 {}

#[inline(always)]
fn span<T: Unit>(array: Array<u8>, start: i32, end: i32) -> Option<&'static [T]> {
    T::of(array)?.get(usize::try_from(start).ok()?..usize::try_from(end).ok()?)
}

#[inline(always)]
fn utf16_part(array: Array<u8>, start: i32, length: i32) -> Option<&'static [u16]> {
    span(array, start, start.checked_add(length)?)
}

#[inline(always)]
fn short_positives(bytes: &[u8]) -> Option<i32> {
    let count = (peek(bytes)?.signs().trailing_zeros() as usize).min(bytes.len());
    (bytes.len() <= SHORT).then_some(count as i32)
}

/// Converts each element. Most strings are short, so the last block overlaps the one before it instead of leaving
/// single elements over.
#[inline(always)]
fn convert<T: Copy, U>(from: &[T], to: &mut [U], function: impl Fn(T) -> U + Copy) {
    // The compiler would call `array::map` instead of inlining it.
    #[inline(always)]
    fn block<T: Copy, U, const N: usize>(from: [T; N], to: &mut [U; N], function: impl Fn(T) -> U) {
        for index in 0..N {
            to[index] = function(from[index]);
        }
    }
    #[inline(always)]
    fn in_blocks<T: Copy, U, const N: usize>(from: &[T], to: &mut [U], function: impl Fn(T) -> U + Copy) {
        for (to, from) in to.as_chunks_mut::<N>().0.iter_mut().zip(from.as_chunks().0) {
            block(*from, to, function);
        }
        if let (Some(to), Some(from)) = (to.last_chunk_mut::<N>(), from.last_chunk()) {
            block(*from, to, function);
        }
    }
    let to = &mut to[..from.len()];
    match from.len() {
        32.. => in_blocks::<T, U, 32>(from, to, function),
        16.. => in_blocks::<T, U, 16>(from, to, function),
        8.. => in_blocks::<T, U, 8>(from, to, function),
        4.. => in_blocks::<T, U, 4>(from, to, function),
        0 => {}
        length => {
            let (middle, last) = (length / 2, length - 1);
            (to[0], to[middle], to[last]) = (function(from[0]), function(from[middle]), function(from[last]));
        }
    }
}

/// Whether no unit is above `limit`, which is one less than a power of two.
#[inline(always)]
fn all_fit(units: &[u16], limit: u16) -> bool {
    let word = |block: &[u16; 4]| block.iter().rev().fold(0, |word, &unit| word << 16 | u64::from(unit));
    let seen = match units.last_chunk() {
        Some(last) => units.as_chunks().0.iter().fold(word(last), |seen, block| seen | word(block)),
        None => units.iter().fold(0, |seen, &unit| seen | u64::from(unit)),
    };
    seen & word(&[!limit; 4]) == 0
}

/// Copies the units before the first one above `limit`, and counts them.
#[inline(always)]
fn narrow((from, to): (&[u16], &mut [u8]), limit: u16) -> i32 {
    // Checking a piece at a time keeps a caller that resumes after each misfit from taking quadratic time.
    let mut count = 0;
    for piece in from.chunks(512) {
        let fitting =
            if all_fit(piece, limit) { piece.len() } else { piece.iter().take_while(|&&unit| unit <= limit).count() };
        convert(&piece[..fitting], &mut to[count..], |unit| unit as u8);
        count += fitting;
        if fitting < piece.len() {
            break;
        }
    }
    count as i32
}

/// What `compareTo` gives for strings that share so many units.
#[inline(always)]
fn order<T: Unit, U: Unit>(a: &[T], b: &[U], shared: usize) -> i32 {
    match (a.get(shared), b.get(shared)) {
        (Some(&a), Some(&b)) => Into::<i32>::into(a) - Into::<i32>::into(b),
        _ => a.len() as i32 - b.len() as i32,
    }
}

#[inline(always)]
fn narrow_utf16_bytes(source: Array<u8>, from: i32, target: Array<u8>, at: i32, length: i32) -> Option<i32> {
    let (_, to) = source.into_other(0, target, at, length)?;
    Some(narrow((utf16_part(source, from, length)?, to), 0xff))
}

routine! {
    fn to_bytes(source: Array<u16>, start: i32, length: i32) -> Array<u8> {
        let (units, bytes) = (source.part(start, length)?, Array::allocate(Kind::Byte, length.checked_mul(2)?)?);
        // SAFETY: the array is new.
        unsafe { bytes.all_mut() }?.copy_from_slice(bytemuck::cast_slice(units));
        bytes
    }
}

wide_routine! {
    fn equals(a: Array<u8>, b: Array<u8>) -> bool {
        let (a, b) = (a.all()?, b.all()?);
        a.len() == b.len() && common_prefix::<V>(a, b) == a.len()
    }

    fn compare<T: Unit>(a: Array<u8>, b: Array<u8>) -> i32 {
        let shared = common_prefix::<V>(a.all()?, b.all()?) / size_of::<T>();
        order(T::of(a)?, T::of(b)?, shared)
    } unless {
        let (a, b) = (T::of(a)?, T::of(b)?);
        let shared = (peek(a)?.equal::<T>(peek(b)?).trailing_ones() as usize).min(a.len()).min(b.len());
        order(a, b, Some(shared).filter(|shared| shared * size_of::<T>() < SHORT)?)
    }

    fn compare_with_utf16(a: Array<u8>, b: Array<u8>) -> i32 {
        let (a, b) = (a.all()?, u16::of(b)?);
        // Testing a whole block with no early exit vectorises.
        let mut shared = 0;
        for (a, b) in a.as_chunks::<32>().0.iter().zip(b.as_chunks::<32>().0) {
            if a.iter().zip(b).fold(0, |differs, (&a, &b)| differs | (u16::from(a) ^ b)) != 0 {
                break;
            }
            shared += 32;
        }
        order(a, b, shared + a[shared..].iter().zip(&b[shared..]).take_while(|&(&a, &b)| u16::from(a) == b).count())
    }

    fn hash<T: Unit>(array: Array<u8>) -> i32 {
        polynomial_hash(0, T::of(array)?)
    } unless {
        polynomial_hash(0, T::of(array).filter(|units| units.len() < 2 * SHORT)?)
    }

    fn index_of_char<T: Unit>(array: Array<u8>, wanted: i32, start: i32, end: i32) -> i32 {
        position::<V, T>(span(array, start, end)?, T::try_from(wanted).ok()?.into()).map_or(-1, |index| start + index as i32)
    } unless {
        let units = span::<T>(array, start, end)?;
        let wanted = Narrowest::splat::<T>(T::try_from(wanted).ok()?.into());
        match peek(units)?.equal::<T>(wanted).trailing_zeros() as usize {
            index if index < units.len().min(SHORT) => start + index as i32,
            _ => (size_of_val(units) <= SHORT).then_some(-1)?,
        }
    }

    fn last_index_of_byte(array: Array<u8>, wanted: i32, last: i32) -> i32 {
        let (bytes, count) = (array.all()?, usize::try_from(last).map_or(0, |last| last + 1));
        let found = match u8::try_from(wanted) {
            Ok(wanted) => last_position::<V, u8>(&bytes[..count.min(bytes.len())], wanted.into()),
            Err(_) => None,
        };
        found.map_or(-1, |index| index as i32)
    } unless {
        let bytes = array.all()?;
        let end = bytes.len().min(usize::try_from(last).ok()? + 1);
        let start = end.saturating_sub(SHORT);
        let bits = peek(&bytes[start..end])?.equal::<u8>(Narrowest::splat::<u8>(u8::try_from(wanted).ok()?.into()));
        (start as u32 + (bits & ((1 << (end - start)) - 1)).checked_ilog2()?) as i32
    }

    fn index_of<T: Unit, U: Unit>(text: Array<u8>, text_length: i32, wanted: Array<u8>, wanted_length: i32, start: i32) -> i32 {
        let text = T::of(text)?.get(..usize::try_from(text_length).ok()?)?;
        let wanted = U::of(wanted)?.get(..usize::try_from(wanted_length).ok().filter(|&length| length > 0)?)?;
        let rest = text.get(usize::try_from(start).ok()?..).unwrap_or_default();
        find::<V, T, U>(rest, wanted).map_or(-1, |index| start + index as i32)
    } unless {
        let rest = Some(span::<T>(text, start, text_length)?).filter(|rest| size_of_val(*rest) <= SHORT)?;
        let (wanted, units) = (span::<U>(wanted, 0, wanted_length)?, peek(rest)?);
        let (last_start, ends) = (rest.len().checked_sub(wanted.len())?, [*wanted.first()?, *wanted.last()?]);
        let [firsts, lasts] = ends.map(|unit| units.equal::<T>(Narrowest::splat::<T>(unit.into())));
        match (firsts & (lasts >> (wanted.len() - 1))).trailing_zeros() as usize {
            index if index > last_start => -1,
            index => (wanted.len() <= 2).then_some(start + index as i32)?,
        }
    }

    fn count_positives(bytes: Array<u8>, start: i32, length: i32) -> i32 {
        first_negative::<V>(bytes.part(start, length)?).map_or(length, |index| index as i32)
    } unless {
        short_positives(bytes.part(start, length)?)?
    }

    fn has_negatives(bytes: Array<u8>, start: i32, length: i32) -> bool {
        first_negative::<V>(bytes.part(start, length)?).is_some()
    } unless {
        short_positives(bytes.part(start, length)?)? < length
    }

    fn inflate_to_chars(source: Array<u8>, from: i32, target: Array<u16>, at: i32, length: i32) -> () {
        let (from, to) = source.into_other(from, target, at, length)?;
        convert(from, to, u16::from);
    } unless {
        let (from, to) = source.into_other(from, target, at, length)?;
        (from.len() < SHORT).then(|| convert(from, to, u16::from))?
    }

    fn inflate_to_bytes(source: Array<u8>, from: i32, target: Array<u8>, at: i32, length: i32) -> () {
        let (from, _) = source.into_other(from, target, 0, length)?;
        // SAFETY: the arrays differ, and the first slice of the target was dropped.
        let to = unsafe { target.part_mut(at.checked_mul(2)?, length.checked_mul(2)?) }?;
        convert(from, to.as_chunks_mut().0, |byte| u16::from(byte).to_ne_bytes());
    }

    fn get_chars(source: Array<u8>, start: i32, end: i32, target: Array<u16>, at: i32) -> () {
        let length = end.checked_sub(start)?;
        // SAFETY: arrays of different types are different arrays.
        unsafe { target.part_mut(at, length) }?.copy_from_slice(utf16_part(source, start, length)?);
    }

    fn compress_chars(source: Array<u16>, from: i32, target: Array<u8>, at: i32, length: i32) -> i32 {
        compressed(narrow(source.into_other(from, target, at, length)?, 0xff), length)
    } unless {
        let (from, to) = source.into_other(from, target, at, length)?;
        (from.len() < SHORT && all_fit(from, 0xff)).then(|| convert(from, to, |unit| unit as u8))?;
        length
    }

    fn compress_bytes(source: Array<u8>, from: i32, target: Array<u8>, at: i32, length: i32) -> i32 {
        compressed(narrow_utf16_bytes(source, from, target, at, length)?, length)
    }

    fn encode_bytes_as_latin1(source: Array<u8>, from: i32, target: Array<u8>, at: i32, length: i32) -> i32 {
        narrow_utf16_bytes(source, from, target, at, length)?
    }

    fn encode_chars_as_latin1(source: Array<u16>, from: i32, target: Array<u8>, at: i32, length: i32) -> i32 {
        narrow(source.into_other(from, target, at, length)?, 0xff)
    }

    fn encode_chars_as_ascii(source: Array<u16>, from: i32, target: Array<u8>, at: i32, length: i32) -> i32 {
        narrow(source.into_other(from, target, at, length)?, 0x7f)
    }
}

/// What `compress` returns when `count` of `length` characters fit. A failure gave zero until an update of JDK 21.
fn compressed(count: i32, length: i32) -> i32 {
    static UTF16: KnownClass = KnownClass::new("java/lang/StringUTF16");
    static COUNTS: LazyLock<bool> =
        LazyLock::new(|| UTF16.get().declared_method(b"coderFromArrayLen", b"([BI)B").is_some());
    if count == length || *COUNTS { count } else { 0 }
}
