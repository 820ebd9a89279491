//! Division by constants, as shifts or as a multiplication by the reciprocal (Granlund and Montgomery, 1994).

use super::Emitter;
use super::arithmetic::width;
use crate::ir::{Binary, Stamp, Type, Unary, Value};

impl Emitter<'_> {
    pub(super) fn divide(&mut self, dividend: Value, divisor: i64) -> Option<Value> {
        let ty = self.ty(dividend);
        if divisor == 0 || divisor == Stamp::any(ty).low {
            return None;
        }
        let quotient = self.divide_by_positive(dividend, divisor.abs());
        Some(if divisor < 0 { self.unary(Unary::Neg, quotient) } else { quotient })
    }

    pub(super) fn remainder(&mut self, dividend: Value, divisor: i64) -> Option<Value> {
        if divisor > 0 && divisor.count_ones() == 1 && self.stamp(dividend).low >= 0 {
            return Some(self.binary_by(Binary::And, dividend, divisor - 1));
        }
        let quotient = self.divide(dividend, divisor)?;
        let product = self.binary_by(Binary::Mul, quotient, divisor);
        Some(self.binary(Binary::Sub, dividend, product))
    }

    /// A value that is zero just when `value` is, if that is the remainder of a division by a power of two.
    pub(super) fn low_bits_of_remainder(&mut self, value: Value) -> Option<Value> {
        let (dividend, product) = self.operands(value, Binary::Sub)?;
        let (quotient, log) = self.operand_and_constant(product, Binary::Shl)?;
        let (biased, _) = self.operand_and_constant(quotient, Binary::Shr).filter(|shift| shift.1 == log)?;
        let (first, second) = self.operands(biased, Binary::Add)?;
        let bias = [(first, second), (second, first)].into_iter().find(|sum| sum.0 == dividend)?.1;
        let mask = (1..width(self.ty(value)) - 1).contains(&log).then(|| (1 << log) - 1)?;
        self.stamp(bias).is_within(Stamp::range(0, mask)).then(|| self.binary_by(Binary::And, dividend, mask))
    }

    fn divide_by_positive(&mut self, dividend: Value, divisor: i64) -> Value {
        if divisor == 1 {
            return dividend;
        }
        let (ty, log) = (self.ty(dividend), i64::from((divisor - 1).ilog2()) + 1);
        let bits = width(ty);
        // All ones if the dividend is negative, which is when shifting rounds the wrong way.
        let sign = self.binary_by(Binary::Shr, dividend, bits - 1);
        if divisor.count_ones() == 1 {
            let bias = self.binary_by(Binary::Ushr, sign, bits - log);
            let biased = self.binary(Binary::Add, dividend, bias);
            return self.binary_by(Binary::Shr, biased, log);
        }
        // It has `bits` bits, with the highest one set.
        let reciprocal = ((1u128 << (bits - 1 + log)) / divisor as u128 + 1) as i64;
        let floor = if ty == Type::Int {
            let wide = self.convert(dividend, Type::Long);
            let product = self.binary_by(Binary::Mul, wide, reciprocal);
            let shifted = self.binary_by(Binary::Shr, product, bits - 1 + log);
            self.convert(shifted, Type::Int)
        } else {
            // Read as signed, the reciprocal is short by 2^64.
            let high = self.binary_by(Binary::MulHigh, dividend, reciprocal);
            let corrected = self.binary(Binary::Add, high, dividend);
            self.binary_by(Binary::Shr, corrected, log - 1)
        };
        self.binary(Binary::Sub, floor, sign)
    }
}
