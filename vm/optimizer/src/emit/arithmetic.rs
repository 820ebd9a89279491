//! Arithmetic: constant folding, algebraic identities and the ranges of results.

use merapi_classfile::Kind;

use super::Emitter;
use crate::ir::*;

pub(super) fn width(ty: Type) -> i64 {
    if ty == Type::Int { 32 } else { 64 }
}

fn unsigned(ty: Type, value: i64) -> u64 {
    if ty == Type::Int { (value as u32).into() } else { value as u64 }
}

/// On sign-extended operands; an `Int` result is the lower half.
fn fold_integers(op: Binary, ty: Type, left: i64, right: i64) -> Option<i64> {
    let count = (right & (width(ty) - 1)) as u32;
    Some(match op {
        Binary::Add => left.wrapping_add(right),
        Binary::Sub => left.wrapping_sub(right),
        Binary::Mul => left.wrapping_mul(right),
        Binary::Div | Binary::Rem | Binary::UnsignedDiv | Binary::UnsignedRem if right == 0 => return None,
        Binary::Div => left.wrapping_div(right),
        Binary::Rem => left.wrapping_rem(right),
        Binary::UnsignedDiv => (unsigned(ty, left) / unsigned(ty, right)) as i64,
        Binary::UnsignedRem => (unsigned(ty, left) % unsigned(ty, right)) as i64,
        Binary::Shl => left << count,
        Binary::Shr => left >> count,
        Binary::Ushr => (unsigned(ty, left) >> count) as i64,
        Binary::RotateLeft if ty == Type::Int => (left as i32).rotate_left(count).into(),
        Binary::RotateLeft => left.rotate_left(count),
        Binary::And => left & right,
        Binary::Or => left | right,
        Binary::Xor => left ^ right,
        Binary::MulHigh => ((i128::from(left) * i128::from(right)) >> 64) as i64,
        Binary::Min => left.min(right),
        Binary::Max => left.max(right),
    })
}

/// The least number of the form 2^n - 1 that is at least `value`, which is not negative.
fn smear(value: i64) -> i64 {
    u64::MAX.checked_shr(value.leading_zeros()).unwrap_or(0) as i64
}

fn range_of(op: Binary, ty: Type, left: Stamp, right: Stamp) -> Stamp {
    let [a, b, c, d] = [left.low, left.high, right.low, right.high].map(i128::from);
    let count = (c == d).then(|| right.low & (width(ty) - 1));
    let (low, high) = match (op, count) {
        (Binary::Add, _) => (a + c, b + d),
        (Binary::Sub, _) => (a - d, b - c),
        (Binary::Mul, _) => ((a * c).min(a * d).min(b * c).min(b * d), (a * c).max(a * d).max(b * c).max(b * d)),
        (Binary::Div, _) if c > 0 => ((a / c).min(a / d), (b / c).max(b / d)),
        (Binary::Rem, _) => {
            let largest = (c.abs().max(d.abs()) - 1).max(0);
            (a.clamp(-largest, 0), b.clamp(0, largest))
        }
        (Binary::And, _) if a >= 0 && c >= 0 => (0, b.min(d)),
        (Binary::And, _) if a >= 0 || c >= 0 => (0, if a >= 0 { b } else { d }),
        (Binary::Or | Binary::Xor, _) if a >= 0 && c >= 0 => (0, smear(left.high.max(right.high)).into()),
        (Binary::Shl, Some(count)) => (a << count, b << count),
        (Binary::Shr, Some(count)) => (a >> count, b >> count),
        (Binary::Ushr, Some(count)) if a >= 0 => (a >> count, b >> count),
        (Binary::Ushr, Some(count)) => (0, (unsigned(ty, -1) >> count).into()),
        (Binary::Shr | Binary::Ushr, None) if a >= 0 => (0, b),
        (Binary::Min, _) => (a.min(c), b.min(d)),
        (Binary::Max, _) => (a.max(c), b.max(d)),
        _ => return Stamp::any(ty),
    };
    Stamp::unless_wrapping(ty, low, high)
}

impl Emitter<'_> {
    pub(super) fn floating(&self, value: Value) -> Option<f64> {
        match self.graph.constant(value)? {
            Constant::Float(bits) => Some(f32::from_bits(bits).into()),
            Constant::Double(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    /// Rounding to `f64` and then to `f32` gives the same sum, product, quotient and root as rounding once.
    fn floating_constant(&mut self, ty: Type, value: f64) -> Value {
        let is_float = ty == Type::Float;
        self.constant(if is_float {
            Constant::Float((value as f32).to_bits())
        } else {
            Constant::Double(value.to_bits())
        })
    }

    /// An operation whose right operand is a constant.
    pub fn binary_by(&mut self, op: Binary, left: Value, right: i64) -> Value {
        let is_shift = matches!(op, Binary::Shl | Binary::Shr | Binary::Ushr | Binary::RotateLeft);
        let right = self.integer(if is_shift { Type::Int } else { self.ty(left) }, right);
        self.binary(op, left, right)
    }

    pub fn binary(&mut self, op: Binary, mut left: Value, mut right: Value) -> Value {
        let ty = self.ty(left);
        if ty.is_floating() {
            let folded = self.fold_floating(op, ty, left, right);
            return folded.unwrap_or_else(|| self.pure(Op::Binary(op), ty, &[left, right], Stamp::any(ty)));
        }
        let commutes = matches!(op, Binary::Add | Binary::Mul | Binary::And | Binary::Or | Binary::Xor)
            || matches!(op, Binary::Min | Binary::Max | Binary::MulHigh);
        let rank = |value| (self.graph.constant(value).is_some(), value);
        if commutes && rank(left) > rank(right) {
            std::mem::swap(&mut left, &mut right);
        }
        let (first, second) = (self.stamp(left), self.stamp(right));
        let known = |stamp: Stamp| (stamp.low == stamp.high).then_some(stamp.low);
        if let Some(result) = known(first).zip(known(second)).and_then(|(a, b)| fold_integers(op, ty, a, b)) {
            return self.integer(ty, result);
        }
        let stamp = range_of(op, ty, first, second);
        if let Some(result) = known(stamp) {
            return self.integer(ty, result);
        }
        let simpler = match known(second) {
            _ if op == Binary::Min && first.high <= second.low || op == Binary::Max && first.low >= second.high => {
                Some(left)
            }
            _ if op == Binary::Min && first.low >= second.high || op == Binary::Max && first.high <= second.low => {
                Some(right)
            }
            Some(constant) => self.simplify_by_constant(op, left, first, constant),
            None => self.simplify(op, left, right),
        };
        match simpler {
            Some(result) => {
                self.learn(result, stamp);
                result
            }
            None => self.pure(Op::Binary(op), ty, &[left, right], stamp),
        }
    }

    fn fold_floating(&mut self, op: Binary, ty: Type, left: Value, right: Value) -> Option<Value> {
        const MANTISSA: u64 = (1 << 52) - 1;
        let second = self.floating(right)?;
        let result = match (op, self.floating(left)) {
            (Binary::Add, Some(first)) => first + second,
            (Binary::Sub, Some(first)) => first - second,
            (Binary::Mul, Some(first)) => first * second,
            (Binary::Div, Some(first)) => first / second,
            // The reciprocal of a moderate power of two is exact.
            (Binary::Div, None) if second.to_bits() & MANTISSA == 0 && (1e-30..1e30).contains(&second.abs()) => {
                let reciprocal = self.floating_constant(ty, 1.0 / second);
                return Some(self.binary(Binary::Mul, left, reciprocal));
            }
            _ => return None,
        };
        // Which NaN comes out is the machine's choice.
        (!result.is_nan()).then(|| self.floating_constant(ty, result))
    }

    /// The operands of `value`, if it is `op`.
    pub(super) fn operands(&self, value: Value, op: Binary) -> Option<(Value, Value)> {
        let node = &self.graph[value];
        (node.op == Op::Binary(op)).then(|| (node.args[0], node.args[1]))
    }

    pub(super) fn operand_and_constant(&self, value: Value, op: Binary) -> Option<(Value, i64)> {
        let (left, right) = self.operands(value, op)?;
        Some((left, self.graph.integer(right)?))
    }

    fn simplify_by_constant(&mut self, op: Binary, left: Value, stamp: Stamp, constant: i64) -> Option<Value> {
        let ty = self.ty(left);
        Some(match (op, constant) {
            (Binary::Add | Binary::Or | Binary::Xor, 0) | (Binary::Mul, 1) | (Binary::And, -1) => left,
            (Binary::Shl | Binary::Shr | Binary::Ushr | Binary::RotateLeft, _) if constant % width(ty) == 0 => left,
            (Binary::And, _) if stamp.low >= 0 && smear(stamp.high) & !constant == 0 => left,
            (Binary::Sub, _) => self.binary_by(Binary::Add, left, constant.wrapping_neg()),
            (Binary::Mul, 2..) if constant.count_ones() == 1 => {
                self.binary_by(Binary::Shl, left, constant.ilog2().into())
            }
            (Binary::Div, _) => self.divide(left, constant)?,
            (Binary::Rem, _) => self.remainder(left, constant)?,
            (Binary::Add | Binary::Mul | Binary::And | Binary::Or | Binary::Xor, _) => {
                let (inner, earlier) = self.operand_and_constant(left, op)?;
                self.binary_by(op, inner, fold_integers(op, ty, earlier, constant)?)
            }
            _ => return None,
        })
    }

    fn simplify(&mut self, op: Binary, left: Value, right: Value) -> Option<Value> {
        let ty = self.ty(left);
        match op {
            Binary::Sub | Binary::Xor if left == right => Some(self.integer(ty, 0)),
            Binary::And | Binary::Or | Binary::Min | Binary::Max if left == right => Some(left),
            Binary::Sub => match self.operands(left, Binary::Add)? {
                (kept, removed) | (removed, kept) if removed == right => Some(kept),
                _ => None,
            },
            Binary::Or | Binary::Xor => [(left, right), (right, left)].into_iter().find_map(|(high, low)| {
                let (value, up) = self.operand_and_constant(high, Binary::Shl)?;
                let (same, down) = self.operand_and_constant(low, Binary::Ushr)?;
                (value == same && (up + down) % width(ty) == 0).then(|| self.binary_by(Binary::RotateLeft, value, up))
            }),
            _ => None,
        }
    }

    /// An operation whose result has its argument's type.
    pub fn unary(&mut self, op: Unary, value: Value) -> Value {
        self.unary_to(op, self.ty(value), value)
    }

    pub fn convert(&mut self, value: Value, to: Type) -> Value {
        if self.ty(value) == to { value } else { self.unary_to(Unary::Convert, to, value) }
    }

    /// Cuts an `Int` down to what a variable of `kind` holds.
    pub fn narrow(&mut self, value: Value, kind: Kind) -> Value {
        match kind {
            Kind::Boolean => self.binary_by(Binary::And, value, 1),
            Kind::Char => self.binary_by(Binary::And, value, 0xffff),
            Kind::Byte => self.unary(Unary::ExtendByte, value),
            Kind::Short => self.unary(Unary::ExtendShort, value),
            _ => value,
        }
    }

    pub fn unary_to(&mut self, op: Unary, ty: Type, value: Value) -> Value {
        if let Some(folded) = self.fold_unary(op, ty, value) {
            return folded;
        }
        let (from, known, inner) = (self.ty(value), self.stamp(value), self.graph[value].op);
        let stamp = match op {
            Unary::ExtendByte => Stamp::of_kind(Kind::Byte),
            Unary::ExtendShort => Stamp::of_kind(Kind::Short),
            Unary::LeadingZeros | Unary::TrailingZeros | Unary::BitCount => Stamp::range(0, width(ty)),
            Unary::ZeroExtend if known.low < 0 => Stamp::range(0, u32::MAX.into()),
            _ if ty.is_floating() || from.is_floating() => Stamp::any(ty),
            Unary::Convert | Unary::ZeroExtend => Stamp::unless_wrapping(ty, known.low.into(), known.high.into()),
            Unary::Neg => Stamp::unless_wrapping(ty, -i128::from(known.high), -i128::from(known.low)),
            Unary::Abs => Stamp::unless_wrapping(ty, 0, i128::from(known.low).abs().max(i128::from(known.high).abs())),
            _ => Stamp::any(ty),
        };
        let widened = matches!(inner, Op::Unary(Unary::Convert | Unary::ZeroExtend)).then(|| self.graph[value].args[0]);
        match (op, widened) {
            (Unary::ExtendByte | Unary::ExtendShort, _) if known.is_within(stamp) => value,
            (Unary::Convert, Some(original)) if [self.ty(original), from, ty] == [Type::Int, Type::Long, Type::Int] => {
                original
            }
            _ => self.pure(Op::Unary(op), ty, &[value], stamp),
        }
    }

    fn fold_unary(&mut self, op: Unary, ty: Type, value: Value) -> Option<Value> {
        let from = self.ty(value);
        let constant = match (op, self.graph.constant(value)?) {
            (Unary::Bitcast, Constant::Int(bits)) => Constant::Float(bits as u32),
            (Unary::Bitcast, Constant::Long(bits)) => Constant::Double(bits as u64),
            (Unary::Bitcast, Constant::Float(bits)) => Constant::Int(bits as i32),
            (Unary::Bitcast, Constant::Double(bits)) => Constant::Long(bits as i64),
            _ if from.is_floating() => {
                let number = self.floating(value).filter(|number| !number.is_nan())?;
                match (op, ty) {
                    (Unary::Convert, Type::Int) => Constant::Int(number as i32),
                    (Unary::Convert, Type::Long) => Constant::Long(number as i64),
                    (Unary::Convert, _) => return Some(self.floating_constant(ty, number)),
                    (Unary::Neg, _) => return Some(self.floating_constant(ty, -number)),
                    _ => return None,
                }
            }
            _ => {
                let number = self.graph.integer(value)?;
                let spare = (64 - width(from)) as u32;
                match (op, ty) {
                    (Unary::Convert, Type::Float) => Constant::Float((number as f32).to_bits()),
                    (Unary::Convert, Type::Double) => Constant::Double((number as f64).to_bits()),
                    (Unary::Convert, _) => Constant::integer(ty, number),
                    (Unary::ZeroExtend, _) => Constant::Long(unsigned(from, number) as i64),
                    (Unary::Neg, _) => Constant::integer(ty, number.wrapping_neg()),
                    (Unary::ExtendByte, _) => Constant::Int((number as i8).into()),
                    (Unary::ExtendShort, _) => Constant::Int((number as i16).into()),
                    (Unary::LeadingZeros, _) => {
                        Constant::integer(ty, (unsigned(from, number).leading_zeros() - spare).into())
                    }
                    (Unary::TrailingZeros, _) => Constant::integer(ty, width(from).min(number.trailing_zeros().into())),
                    _ => return None,
                }
            }
        };
        Some(self.constant(constant))
    }
}
