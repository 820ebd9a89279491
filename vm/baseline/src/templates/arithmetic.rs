//! Arithmetic, conversions and comparisons.

use merapi_classfile::{BinaryOp, Comparison, Kind};
use merapi_layout::call::RuntimeCall;

use super::{Generator, Tier};
use crate::assembler::{Assembler, Operand, Size, Test};
use crate::convention::{self, Locations, place_arguments};

impl<T: Tier> Generator<T> {
    pub(super) fn binary(&mut self, op: BinaryOp, kind: Kind) {
        if kind.is_floating() {
            return if op == BinaryOp::Rem { self.float_remainder(kind) } else { self.float_binary(op, kind) };
        }
        let size = Size::in_frame(kind);
        let right = self.pop(if op.is_shift() { Kind::Int } else { kind });
        let left = self.pop(kind);
        let commutes = matches!(op, BinaryOp::Add | BinaryOp::Mul | BinaryOp::And | BinaryOp::Or | BinaryOp::Xor);
        let (left, right) = if commutes && matches!(right, Operand::Reg(_)) { (right, left) } else { (left, right) };
        let result = self.in_register(size, left);
        if matches!(op, BinaryOp::Div | BinaryOp::Rem) && !matches!(right, Operand::Const(value) if value as i32 != 0) {
            let zero = self.cold(|g| g.throw(RuntimeCall::ThrowDivisionByZero, &[]));
            self.asm.branch(size, right, Test::Equal, 0, zero);
        }
        self.asm.binary(op, size, result, right);
        self.push(kind, result);
    }

    fn float_binary(&mut self, op: BinaryOp, kind: Kind) {
        let right = self.pop_float(kind);
        let left = self.pop_float(kind);
        self.asm.float_binary(op, kind, left, right);
        self.push(kind, left);
    }

    fn float_remainder(&mut self, kind: Kind) {
        let (right, left) = (self.pop(kind), self.pop(kind));
        self.flush();
        let mut locations = Locations::default();
        place_arguments(&mut self.asm, &[left, right].map(|value| (value, locations.next(kind))));
        self.asm.call(if kind == Kind::Double { self.stubs.double_remainder } else { self.stubs.float_remainder });
        self.push(kind, convention::result(kind));
    }

    pub(super) fn negate(&mut self, kind: Kind) {
        if kind.is_floating() {
            let value = self.pop_float(kind);
            self.asm.negate_float(kind, value);
            self.push(kind, value);
        } else {
            let value = self.pop_register(kind);
            self.asm.negate(Size::in_frame(kind), value);
            self.push(kind, value);
        }
    }

    pub(super) fn convert(&mut self, from: Kind, to: Kind) {
        let result: Operand = match (from.is_floating(), to.is_floating()) {
            (false, false) => {
                self.pop_extended(from, if to == Kind::Long { Size::I32 } else { Size::in_heap(to) }).into()
            }
            (false, true) => {
                let (value, result) = (self.pop_register(from), self.float_temporary());
                self.asm.integer_to_float(Size::in_frame(from), to, result, value);
                result.into()
            }
            (true, false) => {
                let (value, result) = (self.pop_float(from), self.temporary());
                self.asm.float_to_integer(from, Size::in_frame(to), result, value);
                result.into()
            }
            (true, true) => {
                let value = self.pop_float(from);
                self.asm.change_precision(from, value);
                value.into()
            }
        };
        self.push(to, result);
    }

    pub(super) fn compare(&mut self, comparison: Comparison) {
        let kind = comparison.kind();
        let result = if kind == Kind::Long {
            let (right, left) = (self.pop(kind), self.pop_register(kind));
            self.asm.compare_longs(left, right);
            left
        } else {
            let (right, left, result) = (self.pop_float(kind), self.pop_float(kind), self.temporary());
            self.asm.compare_floats(comparison, result, left, right);
            result
        };
        self.push(Kind::Int, result);
    }
}
