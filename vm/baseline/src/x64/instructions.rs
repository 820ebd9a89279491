//! The assembler's operations as x86-64 instructions, SSE2 at most.

use dynasmrt::{DynasmApi, dynasm};
use merapi_classfile::{BinaryOp, Comparison, Kind};

use super::buffer::Patch;
use super::{FLOAT_SCRATCH, Masm, RAX, RCX, RDX, SCRATCH, SP};
use crate::assembler::Size::{I8, I16, I32, U8, U16, U32, Word};
use crate::assembler::{Assembler, FloatReg, Label, Mem, Operand, Reference, Reg, Section, Size, Test};

/// The number that selects an operation in the group of `add`.
#[derive(Clone, Copy)]
enum Arithmetic {
    Add = 0,
    Or = 1,
    SubtractWithBorrow = 3,
    And = 4,
    Subtract = 5,
    Xor = 6,
    Compare = 7,
}

/// Condition codes that no [`Test`] stands for.
const NO_OVERFLOW: u8 = 0x1;
const SIGN: u8 = 0x8;
const PARITY: u8 = 0xa;

fn condition_code(test: Test) -> u8 {
    match test {
        Test::Below => 0x2,
        Test::AboveOrEqual => 0x3,
        Test::Equal | Test::NoBits => 0x4,
        Test::NotEqual | Test::AnyBits => 0x5,
        Test::BelowOrEqual => 0x6,
        Test::Above => 0x7,
        Test::Less => 0xc,
        Test::GreaterOrEqual => 0xd,
        Test::LessOrEqual => 0xe,
        Test::Greater => 0xf,
    }
}

/// The opcode of a scalar SSE instruction.
fn scalar(kind: Kind, opcode: u32) -> u32 {
    opcode | if kind == Kind::Double { 0xf2_0f00 } else { 0xf3_0f00 }
}

/// Turns the opcode of a byte operation into that for `size`.
fn sized(size: Size, byte_opcode: u32) -> u32 {
    match size {
        I8 | U8 => byte_opcode,
        I16 | U16 => 0x66_0000 | (byte_opcode + 1),
        I32 | U32 | Word => byte_opcode + 1,
    }
}

impl Masm {
    /// Makes `source` a register or a constant that fits an instruction; it may stay in memory if `memory_is_fine`.
    #[inline]
    fn encodable(&mut self, size: Size, source: Operand, memory_is_fine: bool) -> Operand {
        match source {
            Operand::Const(value) if size != Word => Operand::Const((value as i32).into()),
            Operand::Const(value) if i32::try_from(value).is_ok() => source,
            Operand::Mem(_) if memory_is_fine => source,
            Operand::Reg(_) => source,
            _ => {
                self.load(size, RCX, source);
                RCX.into()
            }
        }
    }

    fn immediate(&mut self, size: Size, value: i64) {
        match size {
            I8 | U8 => self.push(value as u8),
            I16 | U16 => self.push_i16(value as i16),
            I32 | U32 | Word => self.push_i32(value as i32),
        }
    }

    fn arithmetic(&mut self, op: Arithmetic, size: Size, destination: Operand, source: Operand) {
        let row = (op as u32) << 3;
        match (destination, self.encodable(size, source, matches!(destination, Operand::Reg(_)))) {
            (_, Operand::Const(value)) if i8::try_from(value).is_ok() && matches!(size, I32 | U32 | Word) => {
                self.encode(size, 0x83, op as u8, destination);
                self.push(value as u8);
            }
            (_, Operand::Const(value)) => {
                self.encode(size, sized(size, 0x80), op as u8, destination);
                self.immediate(size, value);
            }
            (_, Operand::Reg(source)) => self.encode(size, sized(size, row), source.0, destination),
            (Operand::Reg(destination), source) => self.encode(size, sized(size, row + 2), destination.0, source),
            _ => unreachable!("`encodable` leaves at most one operand in memory"),
        }
    }

    fn set_flags(&mut self, size: Size, left: Operand, test: Test, right: Operand) {
        let left = match left {
            Operand::Reg(_) | Operand::Mem(_) => left,
            _ => {
                self.load(size, SCRATCH, left);
                SCRATCH.into()
            }
        };
        if matches!(test, Test::NoBits | Test::AnyBits) {
            match self.encodable(size, right, false) {
                Operand::Const(mask) => {
                    self.encode(size, sized(size, 0xf6), 0, left);
                    self.immediate(size, mask);
                }
                Operand::Reg(mask) => self.encode(size, sized(size, 0x84), mask.0, left),
                _ => unreachable!("`encodable` gives a register or a constant"),
            }
        } else if let (Operand::Reg(reg), Operand::Const(0)) = (left, right) {
            self.encode(size, sized(size, 0x84), reg.0, left);
        } else {
            self.arithmetic(Arithmetic::Compare, size, left, right);
        }
    }

    fn jump_if_code(&mut self, code: u8, target: Label) {
        self.jump_either(0x70 | code, &[0x0f, 0x80 | code], target);
    }

    /// Jumps on the flags as they stand.
    pub(super) fn jump_if(&mut self, test: Test, target: Label) {
        self.jump_if_code(condition_code(test), target);
    }

    fn set_byte_if(&mut self, test: Test, destination: Reg) {
        self.encode(U8, 0x0f90 | u32::from(condition_code(test)), 0, destination.into());
    }

    /// Leaves the flags alone, unless the value is zero.
    fn load_constant(&mut self, destination: Reg, value: i64) {
        let opcode = 0xb8 | destination.0 & 7;
        if value == 0 {
            self.encode(U32, 0x31, destination.0, destination.into());
        } else if let Ok(value) = u32::try_from(value) {
            if destination.0 >= 8 {
                self.push(0x41);
            }
            self.push(opcode);
            self.push_u32(value);
        } else if let Ok(value) = i32::try_from(value) {
            self.encode(Word, 0xc7, 0, destination.into());
            self.push_i32(value);
        } else {
            self.extend([0x48 | destination.0 >> 3, opcode]);
            self.push_i64(value);
        }
    }

    fn shift(&mut self, extension: u8, size: Size, value: Reg, count: Operand) {
        if let Operand::Const(count) = count {
            self.encode(size, 0xc1, extension, value.into());
            self.push(count as u8 & if size == Word { 63 } else { 31 });
        } else {
            self.load(U32, RCX, count);
            self.encode(size, 0xd3, extension, value.into());
        }
    }

    fn multiply(&mut self, size: Size, destination: Reg, source: Operand) {
        match self.encodable(size, source, true) {
            Operand::Const(factor) => {
                self.encode(size, 0x69, destination.0, destination.into());
                self.push_i32(factor as i32);
            }
            source => self.encode(size, 0x0faf, destination.0, source),
        }
    }

    fn divide(&mut self, op: BinaryOp, size: Size, destination: Reg, divisor: Operand) {
        let done = self.near_label();
        self.load(size, RCX, divisor);
        // The least value divided by -1 would trap.
        if !matches!(divisor, Operand::Const(value) if value as i32 != -1) {
            let ordinary = self.near_label();
            self.branch(size, RCX, Test::NotEqual, -1, ordinary);
            if op == BinaryOp::Div {
                self.negate(size, destination)
            } else {
                self.load_constant(destination, 0)
            }
            self.jump(done);
            self.bind(ordinary);
        }
        if destination != RAX {
            self.copy(SCRATCH, RAX);
            self.copy(RAX, destination);
        }
        if size == Word {
            dynasm!(self; .arch x64; cqo; idiv rcx)
        } else {
            dynasm!(self; .arch x64; cdq; idiv ecx)
        }
        self.copy(destination, if op == BinaryOp::Div { RAX } else { RDX });
        if destination != RAX {
            self.copy(RAX, SCRATCH);
        }
        self.bind(done);
    }

    fn transfer(&mut self, direct_opcode: u8, extension: u8, target: Operand) {
        match target {
            Operand::Const(address) if i32::try_from(address).is_ok() => {
                self.push(direct_opcode);
                self.patch(Patch::External(address as u32));
            }
            Operand::Const(address) => {
                self.load_constant(SCRATCH, address);
                self.encode(U32, 0xff, extension, SCRATCH.into());
            }
            _ => self.encode(U32, 0xff, extension, target),
        }
    }

    fn compare_unordered(&mut self, kind: Kind, left: FloatReg, right: FloatReg) {
        self.encode(U32, if kind == Kind::Double { 0x66_0f2e } else { 0x0f2e }, left.0, right.into());
    }

    fn xor_floats(&mut self, destination: FloatReg, source: FloatReg) {
        self.encode(U32, 0x0f57, destination.0, source.into());
    }
}

impl Assembler for Masm {
    fn label(&mut self) -> Label {
        self.new_label(false)
    }

    fn near_label(&mut self) -> Label {
        self.new_label(true)
    }

    fn bind(&mut self, label: Label) {
        self.bind_label(label);
    }

    fn section(&self) -> Section {
        self.section
    }

    fn switch_to(&mut self, section: Section) {
        self.set_section(section);
    }

    fn align_entry(&mut self) {
        self.align(16, 0xcc);
    }

    fn address_of(&mut self, label: Label) {
        self.patch(Patch::Absolute(label));
    }

    fn size(&self) -> usize {
        self.total_size()
    }

    fn offset_of(&self, label: Label) -> u32 {
        self.label_offset(label)
    }

    fn finish(&self, destination: &mut [u8], address: u32) {
        self.write_to(destination, address);
    }

    fn references(&self) -> impl Iterator<Item = (u32, Reference)> {
        self.all_references()
    }

    fn jump(&mut self, target: Label) {
        self.jump_either(0xeb, &[0xe9], target);
    }

    fn jump_to(&mut self, target: impl Into<Operand>) {
        self.transfer(0xe9, 4, target.into());
    }

    fn call(&mut self, target: impl Into<Operand>) {
        self.transfer(0xe8, 2, target.into());
    }

    fn call_helper(&mut self, helper: u32, failed: Label) {
        self.call(helper);
        self.jump_if(Test::NotEqual, failed);
    }

    fn jump_through(&mut self, table: Label, index: Reg) {
        // `mov ecx, [index * 4 + table]`, up to the displacement.
        self.extend([0x40 | index.0 >> 3 << 1, 0x8b, 0x0c, 0x85 | (index.0 & 7) << 3]);
        self.address_of(table);
        self.jump_to(RCX);
    }

    #[inline]
    fn branch(&mut self, size: Size, left: impl Into<Operand>, test: Test, right: impl Into<Operand>, target: Label) {
        self.set_flags(size, left.into(), test, right.into());
        self.jump_if(test, target);
    }

    fn count_down(&mut self, counter: Mem, negative: Label) {
        self.encode(U32, 0xff, 1, counter.into());
        self.jump_if_code(SIGN, negative);
    }

    fn enter_frame(&mut self, size: u32) {
        dynasm!(self; .arch x64; push rbp; mov rbp, rsp);
        if size != 0 {
            self.binary(BinaryOp::Sub, Word, SP, size);
        }
    }

    fn leave_frame(&mut self) {
        dynasm!(self; .arch x64; leave);
    }

    fn return_to_caller(&mut self) {
        dynasm!(self; .arch x64; ret);
    }

    fn load(&mut self, size: Size, destination: Reg, source: impl Into<Operand>) {
        let (size, opcode, source) = match (size, source.into()) {
            (Word, Operand::Reg(source)) if source == destination => return,
            (U32, Operand::Const(value)) => return self.load_constant(destination, (value as u32).into()),
            (_, Operand::Const(value)) => return self.load_constant(destination, value),
            (_, Operand::Float(source)) => return self.encode(size, 0x66_0f7e, source.0, destination.into()),
            (I8, source) => (Word, 0x0fbe, source),
            (U8, source @ Operand::Mem(_)) => (U32, 0x0fb6, source),
            (U8, source) => (U8, 0x0fb6, source),
            (I16, source) => (Word, 0x0fbf, source),
            (U16, source) => (U32, 0x0fb7, source),
            (I32, source) => (Word, 0x63, source),
            (U32 | Word, source) => (size, 0x8b, source),
        };
        self.encode(size, opcode, destination.0, source);
    }

    fn store(&mut self, size: Size, destination: Mem, source: impl Into<Operand>) {
        let source = source.into();
        if let (Operand::Float(source), U32 | Word) = (source, size) {
            let kind = if size == Word { Kind::Double } else { Kind::Float };
            return self.encode(U32, scalar(kind, 0x11), source.0, destination.into());
        }
        match self.encodable(size, source, false) {
            Operand::Const(value) => {
                self.encode(size, sized(size, 0xc6), 0, destination.into());
                self.immediate(size, value);
            }
            Operand::Reg(source) => self.encode(size, sized(size, 0x88), source.0, destination.into()),
            _ => unreachable!("`encodable` gives a register or a constant"),
        }
    }

    fn load_address(&mut self, destination: Reg, source: Mem) {
        if let Mem { base: None, index: None, offset: address @ 1.., .. } = source {
            self.load_constant(destination, address.into());
            self.note_data_address();
        } else if source != destination.at(0) {
            self.encode(Word, 0x8d, destination.0, source.into());
        }
    }

    fn load_label(&mut self, destination: Reg, label: Label) {
        self.extend([0x40 | destination.0 >> 3, 0xb8 | destination.0 & 7]);
        self.address_of(label);
    }

    fn add_to_memory(&mut self, size: Size, destination: Mem, amount: impl Into<Operand>) {
        match amount.into() {
            Operand::Const(1) => self.encode(size, sized(size, 0xfe), 0, destination.into()),
            amount => self.arithmetic(Arithmetic::Add, size, destination.into(), amount),
        }
    }

    fn binary(&mut self, op: BinaryOp, size: Size, destination: Reg, source: impl Into<Operand>) {
        let source = source.into();
        let op = match op {
            BinaryOp::Add => Arithmetic::Add,
            BinaryOp::Sub => Arithmetic::Subtract,
            BinaryOp::And => Arithmetic::And,
            BinaryOp::Or => Arithmetic::Or,
            BinaryOp::Xor => Arithmetic::Xor,
            BinaryOp::Shl => return self.shift(4, size, destination, source),
            BinaryOp::Ushr => return self.shift(5, size, destination, source),
            BinaryOp::Shr => return self.shift(7, size, destination, source),
            BinaryOp::Mul => return self.multiply(size, destination, source),
            BinaryOp::Div | BinaryOp::Rem => return self.divide(op, size, destination, source),
        };
        self.arithmetic(op, size, destination.into(), source);
    }

    fn negate(&mut self, size: Size, value: Reg) {
        self.encode(size, 0xf7, 3, value.into());
    }

    fn compare_longs(&mut self, left: Reg, right: Operand) {
        self.arithmetic(Arithmetic::Compare, Word, left.into(), right);
        self.set_byte_if(Test::Greater, left);
        self.set_byte_if(Test::Less, RCX);
        self.arithmetic(Arithmetic::Subtract, I8, left.into(), RCX.into());
        self.load(I8, left, left);
    }

    fn test_to_boolean(&mut self, size: Size, destination: Reg, left: Reg, test: Test, right: Operand) {
        self.set_flags(size, left.into(), test, right);
        self.set_byte_if(test, destination);
        self.load(U8, destination, destination);
    }

    fn compare_and_exchange(&mut self, size: Size, place: Mem, expected: Reg, new: Reg) {
        // The instruction wants the expected value in rax, so the two registers trade roles around it.
        let trade = |asm: &mut Self| {
            if expected != RAX {
                asm.encode(Word, 0x87, RAX.0, expected.into());
            }
        };
        self.load_address(RCX, place);
        trade(self);
        self.push(0xf0);
        self.encode(size, 0x0fb1, if new == RAX { expected.0 } else { new.0 }, RCX.at(0).into());
        trade(self);
    }

    fn fence(&mut self) {
        // Quicker than `mfence`. The word is below the stack pointer so that no recent store is waited for twice.
        dynasm!(self; .arch x64; lock add DWORD [rsp - 64], 0);
    }

    fn load_float(&mut self, kind: Kind, destination: FloatReg, source: impl Into<Operand>) {
        let size = Size::in_frame(kind);
        match source.into() {
            Operand::Float(source) if source == destination => {}
            source @ Operand::Float(_) => self.encode(U32, 0x0f28, destination.0, source),
            source @ Operand::Mem(_) => self.encode(U32, scalar(kind, 0x10), destination.0, source),
            source @ Operand::Reg(_) => self.encode(size, 0x66_0f6e, destination.0, source),
            Operand::Const(0) => self.xor_floats(destination, destination),
            source @ Operand::Const(_) => {
                self.load(size, RCX, source);
                self.encode(size, 0x66_0f6e, destination.0, RCX.into());
            }
        }
    }

    fn float_binary(&mut self, op: BinaryOp, kind: Kind, destination: FloatReg, source: FloatReg) {
        let opcode = match op {
            BinaryOp::Add => 0x58,
            BinaryOp::Mul => 0x59,
            BinaryOp::Sub => 0x5c,
            BinaryOp::Div => 0x5e,
            _ => unreachable!("{op:?} has no floating-point instruction"),
        };
        self.encode(U32, scalar(kind, opcode), destination.0, source.into());
    }

    fn negate_float(&mut self, kind: Kind, value: FloatReg) {
        self.load_float(kind, FLOAT_SCRATCH, if kind == Kind::Double { i64::MIN } else { i32::MIN.into() });
        self.xor_floats(value, FLOAT_SCRATCH);
    }

    fn square_root(&mut self, value: FloatReg) {
        self.encode(U32, scalar(Kind::Double, 0x51), value.0, value.into());
    }

    fn compare_floats(&mut self, comparison: Comparison, destination: Reg, left: FloatReg, right: FloatReg) {
        // NaN reads as "below", so for it to count as greater the operands are swapped and the result negated.
        let (first, second) = if comparison.nan_is_greater() { (right, left) } else { (left, right) };
        self.load_constant(destination, 0);
        self.compare_unordered(comparison.kind(), first, second);
        self.set_byte_if(Test::Above, destination);
        self.arithmetic(Arithmetic::SubtractWithBorrow, U32, destination.into(), 0.into());
        if comparison.nan_is_greater() {
            self.negate(U32, destination);
        }
    }

    fn integer_to_float(&mut self, from: Size, to: Kind, destination: FloatReg, source: Reg) {
        // The conversion would otherwise wait for the register's old value.
        self.xor_floats(destination, destination);
        self.encode(from, scalar(to, 0x2a), destination.0, source.into());
    }

    fn float_to_integer(&mut self, from: Kind, to: Size, destination: Reg, source: FloatReg) {
        let (done, nan) = (self.near_label(), self.near_label());
        self.encode(to, scalar(from, 0x2c), destination.0, source.into());
        // Every failure gives the least integer, the only one from which subtracting 1 overflows.
        self.arithmetic(Arithmetic::Compare, to, destination.into(), 1.into());
        self.jump_if_code(NO_OVERFLOW, done);
        self.xor_floats(FLOAT_SCRATCH, FLOAT_SCRATCH);
        self.compare_unordered(from, source, FLOAT_SCRATCH);
        self.jump_if_code(PARITY, nan);
        self.jump_if(Test::Below, done);
        self.binary(BinaryOp::Sub, to, destination, 1);
        self.jump(done);
        self.bind(nan);
        self.load_constant(destination, 0);
        self.bind(done);
    }

    fn change_precision(&mut self, from: Kind, value: FloatReg) {
        self.encode(U32, scalar(from, 0x5a), value.0, value.into());
    }
}
