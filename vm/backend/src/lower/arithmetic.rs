//! Arithmetic, conversions and comparisons.

use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::{self as clif, InstBuilder, MemFlagsData, types};
use merapi_optimizer::ir::{Binary, Constant, Node, Relation, Test, Unary, Value};

use super::{Lowering, machine_type};

impl Lowering<'_, '_> {
    pub(super) fn binary(&mut self, operator: Binary, node: &Node) -> clif::Value {
        let (left, right) = (self.get(node.args[0]), self.get(node.args[1]));
        if operator == Binary::Div && !node.ty.is_floating() {
            return self.divide(left, right, self.graph.constant(node.args[1]));
        }
        let factor = match self.graph.constant(node.args[1]).filter(|_| operator == Binary::Mul) {
            Some(Constant::Int(factor)) => factor.into(),
            Some(Constant::Long(factor)) => factor,
            _ => 0,
        };
        // A shift and a sum take less time than a product, and hash codes are chains of them.
        for (sum, power) in [(Binary::Add, factor.wrapping_sub(1)), (Binary::Sub, factor.wrapping_add(1))] {
            if (2..1 << 30).contains(&power) && power.count_ones() == 1 {
                let shifted = self.ins().ishl_imm_u(left, i64::from(power.ilog2()));
                return self.combine(sum, shifted, left);
            }
        }
        self.combine(operator, left, right)
    }

    /// A division is a floating-point one.
    fn combine(&mut self, operator: Binary, left: clif::Value, right: clif::Value) -> clif::Value {
        let is_floating = self.type_of(left).is_float();
        let ins = self.ins();
        match (operator, is_floating) {
            (Binary::Add, true) => ins.fadd(left, right),
            (Binary::Sub, true) => ins.fsub(left, right),
            (Binary::Mul, true) => ins.fmul(left, right),
            (Binary::Min, true) => ins.fmin(left, right),
            (Binary::Max, true) => ins.fmax(left, right),
            (Binary::Div, _) => ins.fdiv(left, right),
            (Binary::Add, false) => ins.iadd(left, right),
            (Binary::Sub, false) => ins.isub(left, right),
            (Binary::Mul, false) => ins.imul(left, right),
            (Binary::Min, false) => ins.smin(left, right),
            (Binary::Max, false) => ins.smax(left, right),
            (Binary::Rem, _) => ins.srem(left, right),
            (Binary::UnsignedDiv, _) => ins.udiv(left, right),
            (Binary::UnsignedRem, _) => ins.urem(left, right),
            (Binary::Shl, _) => ins.ishl(left, right),
            (Binary::Shr, _) => ins.sshr(left, right),
            (Binary::Ushr, _) => ins.ushr(left, right),
            (Binary::RotateLeft, _) => ins.rotl(left, right),
            (Binary::And, _) => ins.band(left, right),
            (Binary::Or, _) => ins.bor(left, right),
            (Binary::Xor, _) => ins.bxor(left, right),
            (Binary::MulHigh, _) => ins.smulhi(left, right),
        }
    }

    /// The machine traps on `MIN / -1`, so `a / -1` is done as `-a / 1`.
    fn divide(&mut self, left: clif::Value, right: clif::Value, constant: Option<Constant>) -> clif::Value {
        if constant.is_some_and(|divisor| !matches!(divisor, Constant::Int(-1) | Constant::Long(-1))) {
            return self.ins().sdiv(left, right);
        }
        let is_minus_one = self.ins().icmp_imm_s(IntCC::Equal, right, -1);
        let [left, right] = [left, right].map(|operand| {
            let negated = self.ins().ineg(operand);
            self.ins().select(is_minus_one, negated, operand)
        });
        self.ins().sdiv(left, right)
    }

    pub(super) fn unary(&mut self, operator: Unary, node: &Node) -> clif::Value {
        let value = self.get(node.args[0]);
        let (from, to) = (self.type_of(value), machine_type(node.ty));
        let result = match operator {
            Unary::Neg if to.is_float() => self.ins().fneg(value),
            Unary::Neg => self.ins().ineg(value),
            Unary::Abs if to.is_float() => self.ins().fabs(value),
            Unary::Abs => self.ins().iabs(value),
            Unary::Sqrt => self.ins().sqrt(value),
            Unary::Floor => self.ins().floor(value),
            Unary::Ceil => self.ins().ceil(value),
            Unary::Rint => self.ins().nearest(value),
            Unary::LeadingZeros => self.ins().clz(value),
            Unary::TrailingZeros => self.ins().ctz(value),
            Unary::BitCount => self.ins().popcnt(value),
            Unary::ReverseBytes => self.ins().bswap(value),
            Unary::ExtendByte => self.ins().ireduce(types::I8, value),
            Unary::ExtendShort => self.ins().ireduce(types::I16, value),
            Unary::ZeroExtend => self.ins().uextend(to, value),
            Unary::Bitcast => self.ins().bitcast(to, MemFlagsData::new(), value),
            Unary::Convert => match (from.is_float(), to.is_float()) {
                (false, false) => value,
                (false, true) => self.ins().fcvt_from_sint(to, value),
                (true, false) => self.ins().fcvt_to_sint_sat(to, value),
                (true, true) if to == types::F64 => self.ins().fpromote(to, value),
                (true, true) => self.ins().fdemote(to, value),
            },
        };
        match self.type_of(result).bits().cmp(&to.bits()) {
            std::cmp::Ordering::Less => self.ins().sextend(to, result),
            std::cmp::Ordering::Equal => result,
            std::cmp::Ordering::Greater => self.ins().ireduce(to, result),
        }
    }

    /// A flag that Cranelift folds into the branch, trap or selection that uses it.
    pub(super) fn test(&mut self, Test { relation, negated }: Test, left: Value, right: Value) -> clif::Value {
        let (integer, float) = match relation {
            Relation::Equal | Relation::Subtype => (IntCC::Equal, FloatCC::Equal),
            Relation::Less => (IntCC::SignedLessThan, FloatCC::LessThan),
            Relation::LessOrEqual => (IntCC::SignedLessThanOrEqual, FloatCC::LessThanOrEqual),
            Relation::Below => (IntCC::UnsignedLessThan, FloatCC::LessThan),
        };
        let first = if relation == Relation::Subtype { self.find_supertype(left, right) } else { self.get(left) };
        let second = self.get(right);
        if self.graph[left].ty.is_floating() {
            return self.ins().fcmp(if negated { float.complement() } else { float }, first, second);
        }
        let integer = if negated { integer.complement() } else { integer };
        // Only the second operand can be an immediate.
        if relation != Relation::Subtype && self.graph.constant(left).is_some() {
            return self.ins().icmp(integer.swap_args(), second, first);
        }
        self.ins().icmp(integer, first, second)
    }
}
