//! The only code that knows how the heap holds references, and the write barrier.

use merapi_classfile::BinaryOp;
use merapi_layout::address_map::{CARD_DIRTY, CARD_SHIFT, CARD_TABLE};
use merapi_layout::class::ClassHead;
use merapi_layout::object::{header, reference_shift};

use crate::assembler::{Assembler, Mem, Operand, Reg, Size, offset};
use crate::target::{Masm, SCRATCH};

pub fn widen_reference(asm: &mut Masm, reference: Reg) {
    if reference_shift() != 0 {
        asm.binary(BinaryOp::Shl, Size::Word, reference, reference_shift());
    }
}

pub fn narrow_reference(asm: &mut Masm, reference: Reg) {
    if reference_shift() != 0 {
        asm.binary(BinaryOp::Ushr, Size::Word, reference, reference_shift());
    }
}

pub fn load_reference(asm: &mut Masm, destination: Reg, slot: Mem) {
    asm.load(Size::U32, destination, slot);
    widen_reference(asm, destination);
}

/// The value's register is lost, and so is the first scratch register.
pub fn store_reference_with_barrier(asm: &mut Masm, slot: Mem, value: Reg) {
    narrow_reference(asm, value);
    asm.store(Size::U32, slot, value);
    mark_card(asm, slot);
}

/// Uses the first scratch register.
pub fn mark_card(asm: &mut Masm, slot: Mem) {
    asm.load_address(SCRATCH, slot);
    asm.binary(BinaryOp::Ushr, Size::Word, SCRATCH, CARD_SHIFT);
    dirty_card(asm, SCRATCH);
}

pub fn dirty_card(asm: &mut Masm, card_number: Reg) {
    asm.store(Size::U8, card_number.at(CARD_TABLE.start as i32), CARD_DIRTY);
}

pub fn load_class(asm: &mut Masm, destination: Reg, object: Reg) {
    asm.load(Size::U32, destination, object.at(0));
    asm.binary(BinaryOp::And, Size::U32, destination, header::CLASS_MASK);
}

pub fn load_mirror(asm: &mut Masm, destination: Reg, class: Operand) {
    asm.load(Size::U32, destination, class.at(offset!(ClassHead, mirror)));
    asm.copy(destination, destination.at(0));
}
