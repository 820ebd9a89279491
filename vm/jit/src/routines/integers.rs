//! `BigInteger`'s multiplications. Its numbers are 32-bit digits with the most significant first; these work on 64-bit
//! limbs with the least significant first, which takes a quarter of the multiplications.

use merapi_classfile::Kind;
use smallvec::SmallVec;

use super::Array;
use crate::x64::limbs;
use crate::x64::simd::wide_routine;

/// Most factors, with their product and any modulus, fit on the stack.
type Workspace = SmallVec<u64, 512>;

/// Zeroed numbers of these lengths, in `small` if they fit.
#[inline(always)]
fn carve<'a, const N: usize>(
    small: &'a mut [u64],
    large: &'a mut Workspace,
    lengths: [usize; N],
) -> [&'a mut [u64]; N] {
    let total = lengths.iter().sum();
    let mut rest = small;
    if total > rest.len() {
        large.resize(total, 0);
        rest = large;
    }
    lengths.map(|length| rest.split_off_mut(..length).expect("the lengths add up"))
}

/// With the machine's byte order, limbs are digits in reverse.
#[inline(always)]
fn read_digits(limbs: &mut [u64], digits: &[u32]) {
    const { assert!(cfg!(target_endian = "little")) };
    bytemuck::cast_slice_mut(limbs).iter_mut().zip(digits.iter().rev()).for_each(|(half, &digit)| *half = digit);
}

#[inline(always)]
fn write_digits(limbs: &[u64], digits: &mut [u32]) {
    digits.iter_mut().rev().zip(bytemuck::cast_slice(limbs)).for_each(|(digit, &half)| *digit = half);
}

/// Adds `a * factor` to `sum`, and returns the carry.
#[inline(always)]
fn add_product(sum: &mut [u64], a: &[u64], factor: u64) -> u64 {
    let odd = if limbs::is_available() { a.len() % 4 } else { a.len() };
    let ((sum, sum_blocks), (a, blocks)) = (sum.split_at_mut(odd), a.split_at(odd));
    let carry = sum.iter_mut().zip(a).fold(0, |carry, (sum, &a)| {
        let (low, high) = a.carrying_mul_add(factor, *sum, carry);
        *sum = low;
        high
    });
    if blocks.is_empty() {
        return carry;
    }
    // SAFETY: there are blocks only if the instructions are available.
    unsafe { limbs::add_product(sum_blocks.as_chunks_mut().0, blocks.as_chunks().0, factor, carry) }
}

fn multiply_into(result: &mut [u64], a: &[u64], b: &[u64]) {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    for (index, &factor) in short.iter().enumerate() {
        result[index + long.len()] = add_product(&mut result[index..], long, factor);
    }
}

/// Each product of two different limbs occurs twice, so it is computed once and doubled.
fn square_into(result: &mut [u64], a: &[u64]) {
    for (index, &factor) in a.iter().enumerate() {
        result[index + a.len()] = add_product(&mut result[2 * index + 1..], &a[index + 1..], factor);
    }
    let (mut shifted_out, mut carry) = (0, false);
    for (pair, &limb) in result.as_chunks_mut::<2>().0.iter_mut().zip(a) {
        let half = u128::from(pair[1]) << 64 | u128::from(pair[0]);
        let sum;
        (sum, carry) = (half << 1 | shifted_out).carrying_add(u128::from(limb) * u128::from(limb), carry);
        shifted_out = half >> 127;
        *pair = [sum as u64, (sum >> 64) as u64];
    }
}

/// Divides by two to the power of the modulus's width, modulo the modulus. `inverse` is `-1 / modulus` in 64 bits.
fn montgomery_reduce<'a>(number: &'a mut [u64], modulus: &[u64], inverse: u64) -> &'a [u64] {
    let mut overflow = false;
    for index in 0..modulus.len() {
        let factor = number[index].wrapping_mul(inverse);
        let carry = add_product(&mut number[index..], modulus, factor);
        let top = &mut number[index + modulus.len()];
        (*top, overflow) = top.carrying_add(carry, overflow);
    }
    let result = &mut number[modulus.len()..];
    while overflow || result.iter().rev().ge(modulus.iter().rev()) {
        let mut borrow = false;
        result.iter_mut().zip(modulus).for_each(|(limb, &other)| (*limb, borrow) = limb.borrowing_sub(other, borrow));
        overflow &= !borrow;
    }
    result
}

/// Writes the product of `a` and `b`, or the square of `a`, reduced by any modulus and its inverse.
#[inline(always)]
fn write_product(a: &[u32], b: Option<&[u32]>, modulus: Option<(&[u32], u64)>, out: Array<u32>) -> Option<Array<u32>> {
    let inputs = [a, b.unwrap_or_default(), modulus.map_or(&[], |modulus| modulus.0)];
    let digits = modulus.map_or(a.len() + b.unwrap_or(a).len(), |modulus| modulus.0.len());
    let [first, second, third] = inputs.map(|digits| digits.len().div_ceil(2));
    let (mut small, mut large) = ([0; 32], Workspace::new());
    let [x, y, n, product] = carve(&mut small, &mut large, [first, second, third, first + b.map_or(first, |_| second)]);
    [&mut *x, y, n].into_iter().zip(inputs).for_each(|(limbs, digits)| read_digits(limbs, digits));
    match b {
        Some(_) => multiply_into(product, x, y),
        None => square_into(product, x),
    }
    let result = match modulus {
        Some((_, inverse)) if !digits.is_multiple_of(2) || n.first()?.wrapping_mul(inverse) != u64::MAX => return None,
        Some((_, inverse)) => montgomery_reduce(product, n, inverse),
        None => product,
    };
    // SAFETY: the inputs have been copied.
    write_digits(result, unsafe { out.part_mut(0, digits.try_into().ok()?) }?);
    Some(out)
}

/// Gives each digit of `to` the bits that lie `left` places into the digit of `from` beside it.
#[inline(always)]
fn shift(from: Array<u32>, to: Array<u32>, at: i32, count: i32, left: i32) -> Option<()> {
    let (source, left) =
        (from.raw_part(0, count.checked_add(1)?)?.cast::<u32>(), Some(left).filter(|left| (1..32).contains(left))?);
    let target = to.raw_part(at, count)?.cast::<u32>();
    // SAFETY: both parts have been checked, and pointers allow them to overlap.
    let step =
        |index| unsafe { *target.add(index) = *source.add(index) << left | *source.add(index + 1) >> (32 - left) };
    // Within one array, no digit is read after it has been written.
    if from.0 == to.0 && at > 0 {
        (0..count as usize).rev().for_each(step)
    } else {
        (0..count as usize).for_each(step)
    }
    Some(())
}

wide_routine! {
    fn multiply(a: Array<u32>, a_length: i32, b: Array<u32>, b_length: i32, out: Array<u32>) -> Array<u32> {
        let (a, b, length) = (a.part(0, a_length)?, b.part(0, b_length)?, a_length.checked_add(b_length)?);
        (!a.is_empty() && !b.is_empty()).then_some(())?;
        let out = if out.part(0, length).is_some() { out } else { Array::allocate(Kind::Int, length)? };
        write_product(a, Some(b), None, out)?
    }

    fn square(a: Array<u32>, length: i32, out: Array<u32>, out_length: i32) -> Array<u32> {
        (length.checked_mul(2)? == out_length).then_some(())?;
        write_product(a.part(0, length)?, None, None, out)?
    }

    fn montgomery_multiply(a: Array<u32>, b: Array<u32>, modulus: Array<u32>, length: i32, inverse: u64, out: Array<u32>) -> Array<u32> {
        write_product(a.part(0, length)?, Some(b.part(0, length)?), Some((modulus.part(0, length)?, inverse)), out)?
    }

    fn montgomery_square(a: Array<u32>, modulus: Array<u32>, length: i32, inverse: u64, out: Array<u32>) -> Array<u32> {
        write_product(a.part(0, length)?, None, Some((modulus.part(0, length)?, inverse)), out)?
    }

    fn shift_left(to: Array<u32>, from: Array<u32>, at: i32, bits: i32, count: i32) -> () {
        (from.0 != to.0 || at == 0).then_some(())?;
        shift(from, to, at, count, bits)?;
    }

    fn shift_right(to: Array<u32>, from: Array<u32>, at: i32, bits: i32, count: i32) -> () {
        (at == 1 || at == 0 && from.0 != to.0).then_some(())?;
        shift(from, to, at, count, 32i32.checked_sub(bits)?)?;
    }
}
