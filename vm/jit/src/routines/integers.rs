//! `BigInteger`'s multiplications. Its numbers are 32-bit digits with the most significant first; these work on 64-bit
//! limbs with the least significant first, which takes a quarter of the multiplications.

use smallvec::{SmallVec, smallvec};

use super::{Array, routine};

type Limbs = SmallVec<[u64; 64]>;

fn to_limbs(digits: &[u32]) -> Limbs {
    digits.rchunks(2).map(|pair| pair.iter().fold(0, |limb, &digit| limb << 32 | u64::from(digit))).collect()
}

fn write_digits(limbs: &[u64], digits: &mut [u32]) {
    let halves = limbs.iter().flat_map(|&limb| [limb as u32, (limb >> 32) as u32]);
    digits.iter_mut().rev().zip(halves).for_each(|(digit, half)| *digit = half);
}

/// Adds `a * factor` to `sum`, and returns the carry.
#[inline]
fn add_product(sum: &mut [u64], a: &[u64], factor: u64) -> u64 {
    sum.iter_mut().zip(a).fold(0, |carry, (sum, &a)| {
        let (low, high) = a.carrying_mul_add(factor, *sum, carry);
        *sum = low;
        high
    })
}

fn product(a: &[u64], b: &[u64]) -> Limbs {
    let mut result: Limbs = smallvec![0; a.len() + b.len()];
    for (index, &factor) in b.iter().enumerate() {
        result[index + a.len()] = add_product(&mut result[index..], a, factor);
    }
    result
}

/// Each product of two different limbs occurs twice, so it is computed once and doubled.
fn square_of(a: &[u64]) -> Limbs {
    let mut result: Limbs = smallvec![0; 2 * a.len()];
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
    result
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

fn finish_montgomery(
    mut number: Limbs,
    modulus: Array<u32>,
    length: i32,
    inverse: u64,
    out: Array<u32>,
) -> Option<Array<u32>> {
    let modulus = to_limbs(modulus.part(0, length)?);
    (length % 2 == 0 && modulus.first()?.wrapping_mul(inverse) == u64::MAX).then_some(())?;
    // SAFETY: the inputs have been copied.
    write_digits(montgomery_reduce(&mut number, &modulus, inverse), unsafe { out.part_mut(0, length) }?);
    Some(out)
}

routine! {
    fn square(a: Array<u32>, length: i32, out: Array<u32>, out_length: i32) -> Array<u32> {
        (length.checked_mul(2)? == out_length).then_some(())?;
        let result = square_of(&to_limbs(a.part(0, length)?));
        // SAFETY: the input has been copied.
        write_digits(&result, unsafe { out.part_mut(0, out_length) }?);
        out
    }

    fn montgomery_multiply(a: Array<u32>, b: Array<u32>, modulus: Array<u32>, length: i32, inverse: u64, out: Array<u32>) -> Array<u32> {
        let number = product(&to_limbs(a.part(0, length)?), &to_limbs(b.part(0, length)?));
        finish_montgomery(number, modulus, length, inverse, out)?
    }

    fn montgomery_square(a: Array<u32>, modulus: Array<u32>, length: i32, inverse: u64, out: Array<u32>) -> Array<u32> {
        finish_montgomery(square_of(&to_limbs(a.part(0, length)?)), modulus, length, inverse, out)?
    }
}
