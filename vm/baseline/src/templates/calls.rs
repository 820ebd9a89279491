//! Calls, and the start and end of a method.
//!
//! A call whose link is known passes its arguments in the Java convention. Any other leaves them on the operand stack
//! and goes to the callee's `stack_entry`, with the callee in `METHOD` and `OPERANDS` pointing just above the first
//! argument.

use merapi_classfile::{BinaryOp, InvokeKind, Kind};
use merapi_layout::address_map::ROOT_TABLE;
use merapi_layout::class::{ClassHead, InterfaceTable, Selector};
use merapi_layout::link::{Link, LinkFlags};
use merapi_layout::meta::Meta;
use merapi_layout::method::MethodHead;
use merapi_runtime::{Method, MethodRef};
use smallvec::SmallVec;

use super::{Generator, Linked, Tier, heap, is_dispatched};
use crate::assembler::Size::{U8, U16, U32, Word};
use crate::assembler::{Assembler, Operand, Section, Size, Test, offset};
use crate::convention::{self, Locations, place_arguments};
use crate::stubs::Helpers;
use crate::target::{ARGUMENTS, CALL_SCRATCH, FLOAT_RESULT, LINK, METHOD, Masm, OPERANDS, RESULT, SCRATCH, SP};
use crate::{frame, symbols};

/// Finds in `METHOD` what the class in the first scratch register selects. Keeps the argument registers.
pub fn select_interface_method(asm: &mut Masm, helpers: &Helpers, selector: Operand) {
    let (found, table) = (asm.near_label(), CALL_SCRATCH);
    asm.load(U32, table, SCRATCH.at(offset!(ClassHead, interface_table)));
    asm.load(U32, METHOD, selector);
    asm.binary(BinaryOp::And, U32, METHOD, table.at(offset!(InterfaceTable, mask)));
    asm.copy(METHOD, table.at(offset!(InterfaceTable, entries)).indexed(METHOD, 0));
    asm.branch(U32, METHOD, Test::Equal, selector, found);
    asm.load(U32, METHOD, selector);
    asm.call(helpers.select_interface_method);
    asm.bind(found);
    asm.binary(BinaryOp::Ushr, Word, METHOD, 32);
}

/// Finds in `METHOD` the callee that `LINK` names, given any receiver's class in the first scratch register, and
/// pushes any appendix as `stack_entry` wants it. Keeps the argument registers but for a call with an appendix.
pub fn select_by_link(asm: &mut Masm, helpers: &Helpers, kind: InvokeKind) {
    let select_interface = |asm: &mut Masm| {
        let selector = Linked::Loaded.target(asm, LINK);
        select_interface_method(asm, helpers, selector);
    };
    if kind == InvokeKind::Interface {
        return select_interface(asm);
    }
    Linked::Loaded.target(asm, METHOD);
    if matches!(kind, InvokeKind::Static | InvokeKind::Special) {
        return;
    }
    let (done, rare, appendix) = (asm.label(), asm.label(), asm.label());
    let indirect = LinkFlags::VIRTUAL_TABLE | LinkFlags::INTERFACE_TABLE | LinkFlags::APPENDIX;
    asm.branch(U8, LINK, Test::NoBits, indirect.bits(), done);
    asm.branch(U8, LINK, Test::NoBits, LinkFlags::VIRTUAL_TABLE.bits(), rare);
    let slot = Linked::Loaded.within(asm, SCRATCH, CALL_SCRATCH);
    asm.load(U32, METHOD, slot);
    asm.bind(done);

    asm.switch_to(Section::Cold);
    asm.bind(rare);
    asm.branch(U8, LINK, Test::AnyBits, LinkFlags::APPENDIX.bits(), appendix);
    select_interface(asm);
    asm.jump(done);
    asm.bind(appendix);
    asm.load(U32, SCRATCH, LINK);
    asm.binary(BinaryOp::Ushr, U32, SCRATCH, Link::OPERAND_SHIFT);
    asm.copy(SCRATCH, symbols::root(ROOT_TABLE.start as u32).indexed(SCRATCH, 3));
    asm.load(U16, CALL_SCRATCH, METHOD.at(offset!(MethodHead, argument_slots)));
    asm.negate(Word, CALL_SCRATCH);
    asm.store(Word, OPERANDS.at(0).indexed(CALL_SCRATCH, 3), SCRATCH);
    asm.jump(done);
    asm.switch_to(Section::Hot);
}

/// The method that a call's link names, before any selection.
pub fn linked_method(link: Link, kind: InvokeKind) -> MethodRef {
    if is_dispatched(kind) && link.flags().contains(LinkFlags::INTERFACE_TABLE) {
        // SAFETY: the flag says that the target is a selector, which the class that holds the link keeps alive.
        let selector = unsafe { Meta::<Selector>::from_address(link.target()) };
        Method::from_head(selector.expect("the link is resolved").method)
    } else {
        // SAFETY: the target of any other call is a method, kept alive likewise.
        unsafe { Method::at(link.target()) }
    }
}

impl<T> Generator<T> {
    pub fn pop_result(&mut self, kind: Kind) {
        if kind != Kind::Void {
            let value = self.pop(kind);
            if kind.is_floating() {
                self.asm.load_float(kind, FLOAT_RESULT, value)
            } else {
                self.asm.copy(RESULT, value)
            }
        }
    }
}

impl<T: Tier> Generator<T> {
    pub(super) fn invoke(&mut self, kind: InvokeKind, index: u16, result: Kind) {
        let usage = match kind {
            InvokeKind::Virtual | InvokeKind::Interface => LinkFlags::INVOKE_DISPATCHED,
            InvokeKind::Special => LinkFlags::INVOKE_SPECIAL,
            InvokeKind::Static => LinkFlags::INVOKE_STATIC,
            InvokeKind::Dynamic => LinkFlags::RESOLVED,
        };
        match self.link(index, usage) {
            Linked::Loaded => self.call_by_link(kind),
            Linked::Known(link) => {
                let method = linked_method(link, kind);
                let tables = LinkFlags::VIRTUAL_TABLE | LinkFlags::INTERFACE_TABLE;
                let table = if is_dispatched(kind) { link.flags() & tables } else { LinkFlags::empty() };
                if kind == InvokeKind::Static && !T::is_initialized(self, method.class()) {
                    self.initialize(|_| symbols::metadata(method.class()));
                }
                if link.flags().contains(LinkFlags::APPENDIX) {
                    self.push(Kind::Reference, symbols::root(link.appendix_address()));
                }
                if table.is_empty() {
                    T::profile_call(self);
                    if T::inline(self, method) {
                        return;
                    }
                }
                self.call_known(link, method, kind, table);
            }
        }
        if result != Kind::Void {
            self.push(result, convention::result(result));
        }
    }

    /// From the first argument register into the first scratch register.
    fn load_receiver_class(&mut self, may_be_null: bool) {
        if self.tier.is_profiling() {
            return T::profile_receiver(self);
        }
        if may_be_null {
            self.null_check(ARGUMENTS[0].into());
        }
        heap::load_class(&mut self.asm, SCRATCH, ARGUMENTS[0]);
    }

    fn call_by_link(&mut self, kind: InvokeKind) {
        self.flush();
        if kind == InvokeKind::Static {
            self.initialize(|asm| {
                let method = Linked::Loaded.target(asm, SCRATCH);
                asm.load(U32, SCRATCH, method.at(offset!(MethodHead, class)));
                SCRATCH.into()
            });
        }
        T::drop_arguments(self);
        let receiver = OPERANDS.at(-8);
        if is_dispatched(kind) {
            self.asm.copy(ARGUMENTS[0], receiver);
            self.load_receiver_class(true);
        } else if kind.has_receiver() {
            self.null_check(receiver.into());
        }
        if T::SHARES_SELECTION {
            T::call_java(self, self.stubs.call_by_link(kind).into());
        } else {
            select_by_link(&mut self.asm, &self.stubs.helpers, kind);
            self.asm.load(U32, CALL_SCRATCH, METHOD.at(offset!(MethodHead, stack_entry)));
            T::call_java(self, CALL_SCRATCH.into());
        }
    }

    fn call_known(&mut self, link: Link, method: MethodRef, kind: InvokeKind, table: LinkFlags) {
        let first = usize::from(method.head.argument_slots).saturating_sub(1);
        let needs_null_check = kind.has_receiver() && !self.stack.is_non_null(first);
        if needs_null_check {
            self.stack.mark_non_null(first);
        }
        let mut locations = Locations::default();
        let mut arguments = SmallVec::<_, 8>::new();
        let mut below = usize::from(method.head.argument_slots);
        for kind in method.argument_kinds() {
            below -= usize::from(kind.slots());
            arguments.push((self.stack.peek(below), locations.next(kind)));
        }
        self.stack.drop_slots(method.head.argument_slots.into());
        self.flush();
        let stack_size = locations.stack_size();
        if stack_size != 0 {
            self.asm.binary(BinaryOp::Sub, Word, SP, stack_size);
        }
        place_arguments(&mut self.asm, &arguments);
        let callee = if table.is_empty() {
            if needs_null_check {
                self.null_check(ARGUMENTS[0].into());
            }
            symbols::metadata(method)
        } else {
            self.load_receiver_class(needs_null_check);
            if table == LinkFlags::VIRTUAL_TABLE {
                self.asm.load(U32, METHOD, SCRATCH.at(link.operand() as i32));
            } else {
                select_interface_method(&mut self.asm, &self.stubs.helpers, symbols::link_target(link));
            }
            METHOD.into()
        };
        T::call_java(self, callee.at(offset!(MethodHead, entry)).into());
        if stack_size != 0 {
            self.asm.binary(BinaryOp::Add, Word, SP, stack_size);
        }
    }

    /// Narrows the `int` on top of the stack to what a method's result type can hold.
    pub fn narrow_result(&mut self, kind: Kind) {
        let value = match kind {
            Kind::Boolean => self.pop_storable(kind),
            Kind::Byte | Kind::Char | Kind::Short => self.pop_extended(kind, Size::in_heap(kind)).into(),
            _ => return,
        };
        self.push(Kind::Int, value);
    }

    pub(super) fn return_value(&mut self, kind: Kind) {
        self.narrow_result(kind);
        self.pop_result(kind);
        self.asm.leave_frame();
        self.asm.return_to_caller();
    }

    /// Takes a synchronized method's lock: that of the class's mirror if a class is given, and else the receiver's.
    /// The frame names the object only once the lock is held.
    pub fn lock_method(&mut self, load_class: Option<&dyn Fn(&mut Masm) -> Operand>) {
        let object = |asm: &mut Masm| match load_class {
            None => frame::local(0).into(),
            Some(load_class) => {
                let class = load_class(asm);
                heap::load_mirror(asm, SCRATCH, class);
                Operand::Reg(SCRATCH)
            }
        };
        let before = object(&mut self.asm);
        self.lock(before);
        let after = object(&mut self.asm);
        self.asm.store(Word, frame::LOCK, after);
    }

    pub fn unlock_method(&mut self) {
        self.unlock(frame::LOCK.into(), Some(frame::LOCK));
    }
}
