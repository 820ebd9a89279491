//! The entries of `invokeBasic` and the `linkTo*` methods. They make no frame: each finds its target and jumps to it
//! with the arguments where they are, and a target ignores the `MemberName` that follows its own.

use std::sync::atomic::Ordering::Release;

use merapi_classfile::InvokeKind;
use merapi_layout::call::RuntimeCall;
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::method::MethodHead;
use merapi_runtime::{MethodRef, known};

use crate::assembler::{Assembler, Label, Operand, Size, Test, offset};
use crate::convention::{Location, arguments_as_slots};
use crate::stubs::{self, jump_to_stack_entry, stubs};
use crate::target::{ARGUMENTS, ENTRY_SP_OFFSET, LINK, METHOD, Masm, OPERANDS, SCRATCH, SP, STACK_ARGUMENTS_OFFSET};
use crate::templates::{heap, select_by_link};

/// Leaves the target in `METHOD`.
fn select(asm: &mut Masm, intrinsic: Option<Intrinsic>, first: Operand, last: Operand, null: Label) {
    let member = METHOD;
    if intrinsic == Some(Intrinsic::InvokeBasic) {
        asm.copy(member, first);
        heap::load_reference(asm, member, member.at(known::METHOD_HANDLE_FORM.offset() as i32));
        heap::load_reference(asm, member, member.at(known::LAMBDA_FORM_ENTRY.offset() as i32));
    } else {
        asm.copy(member, last);
    }
    if !matches!(intrinsic, Some(Intrinsic::InvokeBasic | Intrinsic::LinkToStatic)) {
        asm.copy(SCRATCH, first);
        asm.branch(Size::Word, SCRATCH, Test::Equal, 0, null);
    }
    if matches!(intrinsic, Some(Intrinsic::LinkToVirtual | Intrinsic::LinkToInterface)) {
        asm.copy(LINK, member.at(known::hidden::MEMBER_NAME_LINK.get() as i32));
        heap::load_class(asm, SCRATCH, SCRATCH);
        select_by_link(asm, &stubs().helpers, InvokeKind::Virtual);
    } else {
        // The library makes a special member by copying a dispatched one, so its link may name a selector.
        asm.load(Size::U32, METHOD, member.at(known::hidden::MEMBER_NAME_MEMBER.get() as i32));
    }
}

/// Whether the runtime made `method` as one of these, for an erased descriptor.
pub fn is_linker(method: MethodRef) -> bool {
    method.intrinsic().is_some() && !method.has_code() && method.slot().is_none()
}

/// The last argument of `method` on entry, and its slot.
fn last_argument(method: MethodRef) -> (Operand, u32) {
    let (_, location, slot) =
        arguments_as_slots(method.argument_kinds()).last().expect("a handle or a member is passed");
    match location {
        Location::Stack(offset) => (SP.at(STACK_ARGUMENTS_OFFSET - ENTRY_SP_OFFSET as i32 + offset).into(), slot),
        in_register => (in_register.incoming(), slot),
    }
}

/// If `method` is a `linkToNative`, an entry that goes on to the downcall stub of its last argument.
pub fn native_linker(method: MethodRef) -> Option<u32> {
    known! { ENTRY_POINT = "jdk/internal/foreign/abi/NativeEntryPoint" { STUB: u64 = "downcallStubAddress" } }
    if method.name() != b"linkToNative" || !known::METHOD_HANDLE.is(method.class()) {
        return None;
    }
    ENTRY_POINT.loaded()?;
    let mut asm = Masm::with_capacity(32);
    asm.copy(SCRATCH, last_argument(method).0);
    asm.jump_to(SCRATCH.at(STUB.offset() as i32));
    Some(stubs::install_with_class(&asm, method))
}

/// Waits for the first call, since only then are the classes whose fields the code reads sure to be loaded.
pub fn link(method: MethodRef) {
    let (last, slot) = last_argument(method);
    let mut asm = Masm::with_capacity(256);
    let null = asm.label();
    select(&mut asm, method.intrinsic(), ARGUMENTS[0].into(), last, null);
    asm.jump_to(METHOD.at(offset!(MethodHead, entry)));
    let stack_entry = asm.here();
    select(&mut asm, method.intrinsic(), OPERANDS.at(-8).into(), OPERANDS.at(-8 - 8 * slot as i32).into(), null);
    jump_to_stack_entry(&mut asm);
    asm.bind(null);
    asm.jump_to(stubs().runtime(RuntimeCall::ThrowNullPointer));
    let start = stubs::install_with_class(&asm, method);
    method.head.entry.store(start as usize, Release);
    method.head.stack_entry.store(start + asm.offset_of(stack_entry), Release);
}
