//! Links, class initialisation, constants and fields.

use merapi_classfile::{BinaryOp, Kind};
use merapi_layout::call::RuntimeCall;
use merapi_layout::class::{ClassHead, state};
use merapi_layout::link::{Link, LinkFlags};
use merapi_runtime::{Class, ClassRef};

use super::{CLASS_CONSTANT, Generator, Tier, heap};
use crate::assembler::{Assembler, Mem, Operand, Reg, Size, Test, offset};
use crate::symbols;
use crate::target::{LINK, Masm, SCRATCH, THREAD};

/// An instruction's resolved link.
#[derive(Clone, Copy)]
pub enum Linked {
    Known(Link),
    /// In the `LINK` register.
    Loaded,
}

impl Linked {
    /// The link's target: a constant, or loaded into `scratch`.
    pub fn target(self, asm: &mut Masm, scratch: Reg) -> Operand {
        let Self::Known(link) = self else {
            asm.copy(scratch, LINK);
            asm.binary(BinaryOp::Ushr, Size::Word, scratch, 8 * Link::TARGET_OFFSET);
            return scratch.into();
        };
        symbols::link_target(link)
    }

    /// The address that the link's operand gives within `base`.
    pub fn within(self, asm: &mut Masm, base: Reg, scratch: Reg) -> Mem {
        let Self::Known(link) = self else {
            asm.load(Size::U32, scratch, LINK);
            asm.binary(BinaryOp::Ushr, Size::U32, scratch, Link::OPERAND_SHIFT);
            return base.at(0).indexed(scratch, 0);
        };
        base.at(link.operand() as i32)
    }

    /// The target of a link to a class or a field, if it is known.
    pub fn known_class(self) -> Option<ClassRef> {
        // SAFETY: such a link's target is a class, which the class that holds the link keeps loaded.
        if let Self::Known(link) = self { Some(unsafe { Class::at(link.target()) }) } else { None }
    }
}

impl<T> Generator<T> {
    /// Pushes a field or an element. `reusable` is a register that may take the value.
    pub(super) fn load_from_heap(&mut self, kind: Kind, source: Mem, reusable: Reg) {
        if kind.is_floating() {
            let value = self.float_temporary();
            self.asm.load_float(kind, value, source);
            return self.push(kind, value);
        }
        if kind.is_reference() {
            heap::load_reference(&mut self.asm, reusable, source);
        } else {
            self.asm.load(Size::in_heap(kind), reusable, source);
        }
        self.push(kind, reusable);
    }

    /// Pops a value in a form that [`Self::store_to_heap`] takes.
    pub(super) fn pop_storable(&mut self, kind: Kind) -> Operand {
        match (kind, self.pop(kind)) {
            (Kind::Boolean, Operand::Const(value)) => (value & 1).into(),
            (Kind::Boolean, value) => {
                let value = self.in_register(Size::U32, value);
                self.asm.binary(BinaryOp::And, Size::U32, value, 1);
                value.into()
            }
            (Kind::Reference, value @ Operand::Mem(_)) => self.in_register(Size::Word, value).into(),
            (_, value) => value,
        }
    }

    pub(super) fn store_to_heap(&mut self, kind: Kind, destination: Mem, value: Operand) {
        match value {
            Operand::Reg(value) if kind.is_reference() => {
                heap::store_reference_with_barrier(&mut self.asm, destination, value);
            }
            // The only constant reference is null, which needs no barrier.
            _ => self.asm.store(Size::in_heap(kind), destination, value),
        }
    }
}

impl<T: Tier> Generator<T> {
    /// Resolves the instruction's link for a use. Its operands must still be on the stack.
    pub(super) fn link(&mut self, index: u16, usage: LinkFlags) -> Linked {
        let (place, known) = T::link(self, index, usage);
        if known.flags().contains(usage) {
            return Linked::Known(known);
        }
        self.asm.copy(LINK, place);
        self.detour(
            |g, slow| g.asm.branch(Size::U8, LINK, Test::NoBits, usage.bits(), slow),
            |g| g.call_runtime(g.stubs.resolve_current, &[], Some(LINK)),
        );
        Linked::Loaded
    }

    /// Initialises the class that `load_class` finds from the link alone, and returns it.
    pub(super) fn initialize(&mut self, load_class: impl FnOnce(&mut Masm) -> Operand) -> Operand {
        let (retry, done) = (self.asm.here(), self.asm.label());
        let class = load_class(&mut self.asm);
        let slow = self.cold(|g| {
            g.asm.branch(Size::Word, THREAD, Test::Equal, class.at(offset!(ClassHead, initializer)), done);
            g.call_runtime(g.stubs.runtime(RuntimeCall::InitializeClass), &[class], None);
            g.asm.jump(retry);
        });
        self.asm.branch(Size::U8, class.at(offset!(ClassHead, state)), Test::NotEqual, state::INITIALIZED, slow);
        self.asm.bind(done);
        class
    }

    pub(super) fn load_constant(&mut self, index: u16, kind: Kind) {
        let link = self.link(index, LinkFlags::RESOLVED);
        let value = self.temporary();
        let target = link.target(&mut self.asm, value);
        if kind == CLASS_CONSTANT {
            heap::load_mirror(&mut self.asm, value, target);
            self.push_non_null(value);
        } else {
            self.asm.copy(value, target.at(0));
            self.push(kind, value);
        }
    }

    fn store_field(&mut self, link: Linked, kind: Kind, object: Reg, value: Operand) {
        let field = link.within(&mut self.asm, object, SCRATCH);
        self.store_to_heap(kind, field, value);
        match link {
            Linked::Known(link) if link.flags().contains(LinkFlags::VOLATILE) => self.asm.fence(),
            Linked::Known(_) => {}
            Linked::Loaded => self.detour(
                |g, volatile| g.asm.branch(Size::U8, LINK, Test::AnyBits, LinkFlags::VOLATILE.bits(), volatile),
                |g| g.asm.fence(),
            ),
        }
    }

    pub(super) fn get_field(&mut self, index: u16, kind: Kind) {
        let link = self.link(index, LinkFlags::GET_FIELD);
        self.get_linked_field(link, kind);
    }

    pub fn get_linked_field(&mut self, link: Linked, kind: Kind) {
        let object = self.pop_object();
        let field = link.within(&mut self.asm, object, SCRATCH);
        self.load_from_heap(kind, field, object);
    }

    pub(super) fn put_field(&mut self, index: u16, kind: Kind) {
        let link = self.link(index, LinkFlags::PUT_FIELD);
        self.put_linked_field(link, kind);
    }

    pub fn put_linked_field(&mut self, link: Linked, kind: Kind) {
        let value = self.pop_storable(kind);
        let object = self.pop_object();
        self.store_field(link, kind, object, value);
    }

    /// The mirror that holds a static field, whose class is initialised first.
    fn static_base(&mut self, link: Linked) -> Reg {
        let mirror = self.temporary();
        if let Some(class) = link.known_class().filter(|&class| T::is_initialized(self, class)) {
            self.asm.copy(mirror, symbols::root(class.mirror_slot().address()));
        } else {
            let class = self.initialize(|asm| link.target(asm, SCRATCH));
            heap::load_mirror(&mut self.asm, mirror, class);
        }
        mirror
    }

    pub(super) fn get_static(&mut self, index: u16, kind: Kind) {
        let link = self.link(index, LinkFlags::GET_STATIC);
        let mirror = self.static_base(link);
        let field = link.within(&mut self.asm, mirror, SCRATCH);
        self.load_from_heap(kind, field, mirror);
    }

    pub(super) fn put_static(&mut self, index: u16, kind: Kind) {
        let link = self.link(index, LinkFlags::PUT_STATIC);
        let mirror = self.static_base(link);
        let value = self.pop_storable(kind);
        self.store_field(link, kind, mirror, value);
    }
}
