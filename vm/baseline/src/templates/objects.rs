//! Arrays, allocation, type tests and locks.

use merapi_classfile::{BinaryOp, Kind};
use merapi_layout::call::RuntimeCall;
use merapi_layout::class::ClassHead;
use merapi_layout::link::LinkFlags;
use merapi_layout::object::{ARRAY_BASE_OFFSET, ARRAY_LENGTH_OFFSET, object_alignment};
use merapi_layout::thread::ThreadHead;
use merapi_runtime::ClassRef;
use merapi_runtime::objects::is_instantiable;

use super::{Generator, Linked, Tier, heap};
use crate::assembler::Size::{U8, U32, Word};
use crate::assembler::{Assembler, Label, Mem, Operand, Reg, Test, offset};
use crate::target::{OPERANDS, RESULT, SCRATCH, SECOND_SCRATCH, THREAD};

fn length_of(array: Reg) -> Mem {
    array.at(ARRAY_LENGTH_OFFSET as i32)
}

impl<T> Generator<T> {
    /// Jumps unless the class in the first scratch register is a subtype of `target`.
    pub(super) fn check_subtype(&mut self, target: Operand, known: Option<ClassRef>, spare: Reg, failed: Label) {
        let place = if let Some(known) = known {
            SCRATCH.at(known.head.supertype_offset as i32)
        } else {
            self.asm.load(U32, spare, target.at(offset!(ClassHead, supertype_offset)));
            SCRATCH.at(0).indexed(spare, 0)
        };
        if known.is_some_and(|known| known.head.is_primary_supertype()) {
            return self.asm.branch(U32, place, Test::NotEqual, target, failed);
        }
        let passed = self.asm.near_label();
        self.asm.branch(U32, place, Test::Equal, target, passed);
        self.asm.copy(SECOND_SCRATCH, target);
        self.asm.call_helper(self.stubs.helpers.subtype, failed);
        self.asm.bind(passed);
    }
}

impl<T: Tier> Generator<T> {
    pub(super) fn array_length(&mut self) {
        let array = self.pop_object();
        self.asm.load(U32, array, length_of(array));
        self.push(Kind::Int, array);
    }

    /// Pops an index and an array, checks both, and gives the array and the element.
    fn pop_element(&mut self, kind: Kind) -> (Reg, Mem) {
        let shift = kind.size().ilog2() as u8;
        let index = match self.pop(Kind::Int) {
            index @ Operand::Const(0..0x100_0000) => index,
            Operand::Reg(index) => {
                self.asm.load(U32, index, index);
                index.into()
            }
            index => self.in_register(U32, index).into(),
        };
        let array = self.pop_object();
        let outside = self.cold(|g| {
            g.asm.load(U32, SCRATCH, length_of(array));
            g.throw(RuntimeCall::ThrowArrayIndex, &[index, SCRATCH.into()]);
        });
        self.asm.branch(U32, length_of(array), Test::BelowOrEqual, index, outside);
        let first = array.at(ARRAY_BASE_OFFSET as i32);
        match index {
            Operand::Reg(index) => (array, first.indexed(index, shift)),
            Operand::Const(index) => (array, first.plus((index as i32) << shift)),
            _ => unreachable!("the index was made a register or a constant"),
        }
    }

    pub(super) fn array_load(&mut self, kind: Kind) {
        let (array, element) = self.pop_element(kind);
        self.load_from_heap(kind, element, array);
    }

    pub(super) fn array_store(&mut self, kind: Kind) {
        let is_non_null = self.stack.is_non_null(0);
        let mut value = self.pop_storable(kind);
        let (array, element) = self.pop_element(kind);
        match (kind, value) {
            (Kind::Reference, Operand::Reg(value)) => self.check_store(array, value, is_non_null),
            (Kind::Reference, _) => T::profile_null(self),
            (Kind::Byte, Operand::Const(0 | 1)) => {}
            (Kind::Byte, _) => {
                let (byte, store) = (self.in_register(U32, value), self.asm.near_label());
                heap::load_class(&mut self.asm, SECOND_SCRATCH, array);
                let booleans = T::array_class(self, Kind::Boolean);
                self.asm.branch(U32, SECOND_SCRATCH, Test::NotEqual, booleans, store);
                self.asm.binary(BinaryOp::And, U32, byte, 1);
                self.asm.bind(store);
                value = byte.into();
            }
            _ => {}
        }
        self.store_to_heap(kind, element, value);
    }

    fn check_store(&mut self, array: Reg, value: Reg, is_non_null: bool) {
        let (spare, done) = (self.temporary(), self.asm.label());
        let refused = self.cold(|g| g.throw(RuntimeCall::ThrowArrayStore, &[value.into()]));
        if !is_non_null {
            self.jump_if_null(value, done);
        }
        self.load_profiled_class(value);
        heap::load_class(&mut self.asm, SECOND_SCRATCH, array);
        self.asm.load(U32, SECOND_SCRATCH, SECOND_SCRATCH.at(offset!(ClassHead, component)));
        self.check_subtype(SECOND_SCRATCH.into(), None, spare, refused);
        self.asm.bind(done);
    }

    fn jump_if_null(&mut self, object: Reg, target: Label) {
        let mut target = target;
        if self.tier.is_profiling() {
            target = self.cold(|g| {
                T::profile_null(g);
                g.asm.jump(target);
            });
        }
        self.asm.branch(Word, object, Test::Equal, 0, target);
    }

    /// Loads the object's class into the first scratch register.
    fn load_profiled_class(&mut self, object: Reg) {
        if self.tier.is_profiling() {
            T::profile_class(self, object)
        } else {
            heap::load_class(&mut self.asm, SCRATCH, object)
        }
    }

    /// Tests the object on top of the stack, which stays there. A null resolves nothing.
    fn test_type(&mut self, index: u16, null: Label, failed: Label) -> (Reg, Linked) {
        let (object, spare) = (self.peek_register(0), self.temporary());
        if !self.stack.is_non_null(0) {
            self.jump_if_null(object, null);
        }
        let link = self.link(index, LinkFlags::RESOLVED);
        self.load_profiled_class(object);
        let target = link.target(&mut self.asm, SECOND_SCRATCH);
        self.check_subtype(target, link.known_class(), spare, failed);
        (object, link)
    }

    pub(super) fn check_cast(&mut self, index: u16) {
        let (done, failed) = (self.asm.label(), self.asm.label());
        let (object, link) = self.test_type(index, done, failed);
        self.asm.bind(done);
        self.cold(|g| {
            g.asm.bind(failed);
            let target = link.target(&mut g.asm, SCRATCH);
            g.throw(RuntimeCall::ThrowClassCast, &[object.into(), target]);
        });
    }

    pub(super) fn instance_of(&mut self, index: u16) {
        let (done, no) = (self.asm.near_label(), self.asm.label());
        let (result, _) = self.test_type(index, no, no);
        self.stack.drop_slots(1);
        self.asm.copy(result, 1);
        self.asm.jump(done);
        self.asm.bind(no);
        self.asm.copy(result, 0);
        self.asm.bind(done);
        self.push(Kind::Int, result);
    }

    /// Takes the bytes that the first scratch register counts, or `size`, from the allocation buffer.
    fn allocate(&mut self, object: Reg, class: Operand, size: Option<u32>, full: Label) {
        let top = THREAD.at(offset!(ThreadHead, allocation.top));
        self.asm.copy(object, top);
        let end = size.map_or(object.at(0).indexed(SCRATCH, 0), |size| object.at(size as i32));
        self.asm.load_address(SCRATCH, end);
        self.asm.branch(Word, SCRATCH, Test::Above, THREAD.at(offset!(ThreadHead, allocation.end)), full);
        self.asm.store(Word, top, SCRATCH);
        self.asm.store(Word, object.at(0), class);
    }

    pub(super) fn new_instance(&mut self, index: u16) {
        let link = self.link(index, LinkFlags::RESOLVED);
        let object = self.temporary();
        let class = link.target(&mut self.asm, SECOND_SCRATCH);
        let ready = link.known_class().filter(|&class| is_instantiable(class) && T::is_initialized(self, class));
        let size = ready.map(|class| class.head.instance_size);
        if size.is_none() {
            self.asm.load(U32, SCRATCH, class.at(offset!(ClassHead, allocation_size)));
        }
        self.detour(
            |g, full| g.allocate(object, class, size, full),
            |g| g.call_runtime(g.stubs.runtime(RuntimeCall::NewInstance), &[class], Some(object)),
        );
        self.push_non_null(object);
    }

    /// The array's class is in the second scratch register. A negative length reads as one that fits no buffer.
    fn allocate_array(&mut self, array: Reg, length: Reg, full: Label) {
        let alignment = object_alignment() as i32;
        self.asm.load(U8, array, SECOND_SCRATCH.at(offset!(ClassHead, element_shift)));
        self.asm.copy(SCRATCH, length);
        self.asm.binary(BinaryOp::Shl, Word, SCRATCH, array);
        self.asm.binary(BinaryOp::Add, Word, SCRATCH, ARRAY_BASE_OFFSET as i32 + alignment - 1);
        self.asm.binary(BinaryOp::And, Word, SCRATCH, -alignment);
        self.allocate(array, SECOND_SCRATCH.into(), None, full);
        self.asm.store(U32, length_of(array), length);
    }

    pub(super) fn new_primitive_array(&mut self, element: Kind) {
        let (length, array) = (self.pop_extended(Kind::Int, U32), self.temporary());
        let class = T::array_class(self, element);
        self.asm.load(U32, SECOND_SCRATCH, class);
        let stub = self.stubs.runtime(RuntimeCall::NewArray);
        self.detour(
            |g, full| g.allocate_array(array, length, full),
            |g| g.call_runtime(stub, &[SECOND_SCRATCH.into(), length.into()], Some(array)),
        );
        self.push_non_null(array);
    }

    pub(super) fn new_reference_array(&mut self, index: u16) {
        let link = self.link(index, LinkFlags::RESOLVED);
        let (length, array) = (self.pop_extended(Kind::Int, U32), self.temporary());
        let fast = |g: &mut Self, slow| {
            let component = link.target(&mut g.asm, SECOND_SCRATCH);
            g.asm.load(U32, SECOND_SCRATCH, component.at(offset!(ClassHead, array_class)));
            g.asm.branch(U32, SECOND_SCRATCH, Test::Equal, 0, slow);
            g.allocate_array(array, length, slow);
        };
        self.detour(fast, |g| {
            let component = link.target(&mut g.asm, SECOND_SCRATCH);
            g.call_runtime(g.stubs.runtime(RuntimeCall::NewArrayOf), &[component, length.into()], Some(array));
        });
        self.push_non_null(array);
    }

    pub(super) fn new_multi_array(&mut self, index: u16) {
        let link = self.link(index, LinkFlags::RESOLVED);
        self.flush();
        let (last_length, dimensions) = (self.temporary(), self.temporary());
        self.asm.load_address(last_length, self.stack.top());
        T::drop_arguments(self);
        self.asm.copy(dimensions, OPERANDS);
        self.asm.binary(BinaryOp::Sub, Word, dimensions, last_length);
        self.asm.binary(BinaryOp::Ushr, Word, dimensions, 3);
        let arguments = [link.target(&mut self.asm, SECOND_SCRATCH), dimensions.into(), last_length.into()];
        self.call_runtime(self.stubs.runtime(RuntimeCall::NewMultiArray), &arguments, None);
        self.push_non_null(RESULT);
    }

    pub fn lock(&mut self, object: Operand) {
        self.asm.copy(SCRATCH, object);
        self.detour(
            |g, slow| g.asm.call_helper(g.stubs.helpers.lock, slow),
            |g| g.call_runtime(crate::continuations::monitor_enter_stub(), &[SCRATCH.into()], None),
        );
    }

    /// `record` is cleared before the runtime can throw, so that unwinding does not unlock again.
    pub fn unlock(&mut self, object: Operand, record: Option<Mem>) {
        self.asm.copy(SCRATCH, object);
        self.detour(
            |g, slow| g.asm.call_helper(g.stubs.helpers.unlock, slow),
            |g| {
                if let Some(record) = record {
                    g.asm.store(Word, record, 0);
                }
                g.call_runtime(g.stubs.runtime(RuntimeCall::MonitorExit), &[SCRATCH.into()], None);
            },
        );
    }

    /// What `Object.<init>` does.
    pub fn register_if_finalizable(&mut self, object: Reg) {
        heap::load_class(&mut self.asm, SCRATCH, object);
        self.detour(
            |g, slow| g.asm.branch(U8, SCRATCH.at(offset!(ClassHead, has_finalizer)), Test::NotEqual, 0, slow),
            |g| g.call_runtime(g.stubs.runtime(RuntimeCall::RegisterFinalizer), &[object.into()], None),
        );
    }
}
