//! Entries that spare the hottest native methods their wrapper.

use merapi_classfile::BinaryOp;
use merapi_layout::address_map::CARD_SHIFT;
use merapi_layout::class::{ClassHead, Shape};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::object::{ARRAY_BASE_OFFSET, ARRAY_LENGTH_OFFSET, header};
use merapi_runtime::MethodRef;

use crate::assembler::Size::{U8, U32, Word};
use crate::assembler::{Assembler, Label, Test, offset};
use crate::convention::place_integers;
use crate::stubs::{self, stubs};
use crate::target::{ARGUMENTS, CALL_SCRATCH, LINK, METHOD, Masm, OPERANDS, PC, RESULT, SCRATCH};
use crate::templates::stack::OperandStack;
use crate::templates::{Generator, heap, template_for};

/// A `stack_entry` that is the method's template, if it has one.
pub fn stack_entry(method: MethodRef) -> Option<u32> {
    let template = template_for(method)?;
    let stack = OperandStack::new(OPERANDS.at(-8));
    let mut g = Generator { asm: Masm::with_capacity(128), stack, stubs: stubs(), tier: () };
    g.stack.reset(method.head.argument_slots.into(), 0);
    template(&mut g, method);
    g.pop_result(method.result_kind());
    g.asm.return_to_caller();
    Some(stubs::install_with_class(&g.asm, method))
}

/// Emits the common case of a native method, if it has one. Other cases go on with the arguments untouched.
pub fn before_wrapper(asm: &mut Masm, method: MethodRef) {
    let otherwise = asm.label();
    match method.intrinsic() {
        Some(Intrinsic::ObjectHashCode | Intrinsic::IdentityHashCode) => known_hash(asm, otherwise),
        Some(Intrinsic::ArrayCopy) => copy_without_store_checks(asm, otherwise),
        _ => {}
    }
    asm.bind(otherwise);
}

fn known_hash(asm: &mut Masm, otherwise: Label) {
    asm.branch(Word, ARGUMENTS[0], Test::Equal, 0, otherwise);
    asm.load(U32, RESULT, ARGUMENTS[0].at(header::HASH_OFFSET as i32));
    asm.branch(U32, RESULT, Test::Equal, 0, otherwise);
    asm.return_to_caller();
}

fn copy_without_store_checks(asm: &mut Masm, otherwise: Label) {
    let [source, source_index, destination, destination_index, count, _] = ARGUMENTS;
    let (class, from, to, size) = (CALL_SCRATCH, OPERANDS, PC, LINK);
    asm.branch(Word, source, Test::Equal, 0, otherwise);
    asm.branch(Word, destination, Test::Equal, 0, otherwise);
    heap::load_class(asm, class, destination);
    let shape = class.at(offset!(ClassHead, shape));
    asm.branch(U8, shape, Test::Below, Shape::ReferenceArray as u8, otherwise);
    // Only a subtype that is found at the first look is worth catching here.
    let compatible = asm.near_label();
    heap::load_class(asm, SCRATCH, source);
    asm.branch(U32, SCRATCH, Test::Equal, class, compatible);
    asm.load(U32, METHOD, class.at(offset!(ClassHead, supertype_offset)));
    asm.branch(U32, class, Test::NotEqual, SCRATCH.at(0).indexed(METHOD, 0), otherwise);
    asm.bind(compatible);

    // A negative index or count reads as too large.
    asm.load(U32, size, count);
    for (array, index, start) in [(source, source_index, from), (destination, destination_index, to)] {
        asm.load(U32, start, index);
        asm.load_address(SCRATCH, start.at(0).indexed(size, 0));
        asm.load(U32, METHOD, array.at(ARRAY_LENGTH_OFFSET as i32));
        asm.branch(Word, SCRATCH, Test::Above, METHOD, otherwise);
    }
    asm.load(U8, METHOD, class.at(offset!(ClassHead, element_shift)));
    [from, to, size].into_iter().for_each(|elements| asm.binary(BinaryOp::Shl, Word, elements, METHOD));
    asm.load_address(from, source.at(ARRAY_BASE_OFFSET as i32).indexed(from, 0));
    asm.load_address(to, destination.at(ARRAY_BASE_OFFSET as i32).indexed(to, 0));

    // The cards can be marked first, since nothing collects before the copy is done.
    let copy = asm.near_label();
    asm.branch(U8, shape, Test::NotEqual, Shape::ReferenceArray as u8, copy);
    asm.branch(Word, size, Test::Equal, 0, copy);
    let (card, last_card) = (SCRATCH, METHOD);
    asm.copy(card, to);
    asm.load_address(last_card, to.at(-1).indexed(size, 0));
    [card, last_card].into_iter().for_each(|address| asm.binary(BinaryOp::Ushr, Word, address, CARD_SHIFT));
    let next = asm.here();
    heap::dirty_card(asm, card);
    asm.binary(BinaryOp::Add, Word, card, 1);
    asm.branch(Word, card, Test::BelowOrEqual, last_card, next);
    asm.bind(copy);
    place_integers(asm, &[to.into(), from.into(), size.into()]);
    asm.jump_to(libc::memmove as *const () as i64);
}
