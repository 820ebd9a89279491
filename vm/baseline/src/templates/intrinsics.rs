//! Library methods that are a few instructions, and neither throw nor call.

use merapi_classfile::{BinaryOp, Kind};
use merapi_layout::class::{ClassHead, mirror};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::object::ARRAY_BASE_OFFSET;
use merapi_layout::thread::{SCOPED_VALUE_CACHE_OFFSET, ThreadHead};
use merapi_runtime::{MethodRef, known};

use super::{Generator, heap};
use crate::assembler::Size::{I32, U8, U32, Word};
use crate::assembler::{Assembler, Mem, Reg, Size, Test, offset};
use crate::target::{SCRATCH, SECOND_SCRATCH, THREAD};

const CURRENT_THREAD: Mem = THREAD.at(offset!(ThreadHead, current_object));

/// Takes the method's arguments, whose receiver is not null, and pushes its result.
pub type Template<T> = fn(&mut Generator<T>, MethodRef);

pub fn template_for<T>(method: MethodRef) -> Option<Template<T>> {
    use Intrinsic::*;
    Some(match method.intrinsic()? {
        GetClass => Generator::get_class,
        CurrentThread => |g, _| g.push(Kind::Reference, CURRENT_THREAD),
        CarrierThread => |g, _| g.push(Kind::Reference, THREAD.at(offset!(ThreadHead, object))),
        ScopedValueCache => |g, _| {
            let thread = g.in_register(Word, CURRENT_THREAD.into());
            g.load_from_heap(Kind::Reference, thread.at(SCOPED_VALUE_CACHE_OFFSET as i32), thread);
        },
        SetScopedValueCache => |g, _| {
            let (cache, thread) = (g.pop_storable(Kind::Reference), g.in_register(Word, CURRENT_THREAD.into()));
            g.store_to_heap(Kind::Reference, thread.at(SCOPED_VALUE_CACHE_OFFSET as i32), cache);
        },
        Notification => |g, method| g.stack.drop_slots(method.head.argument_slots.into()),
        IsArray => Generator::is_array,
        IsInstance => Generator::is_instance,
        RefersTo => Generator::refers_to,
        Sqrt => Generator::square_root,
        Bitcast => Generator::bitcast,
        GetUtf16Char => |g, _| {
            let place = g.pop_utf16_char();
            g.load_from_heap(Kind::Char, place, place.base.expect("the array is the base"));
        },
        PutUtf16Char => |g, _| {
            let (value, place) = (g.pop_storable(Kind::Char), g.pop_utf16_char());
            g.store_to_heap(Kind::Char, place, value);
        },
        UnsafeGet | UnsafeGetVolatile => Generator::unsafe_get,
        UnsafePut | UnsafePutRelease => Generator::unsafe_put,
        UnsafePutVolatile => |g, method| {
            g.unsafe_put(method);
            g.asm.fence();
        },
        CompareAndSet | CompareAndExchange => Generator::compare_and_exchange,
        AcquireFence | ReleaseFence => |g, _| g.stack.drop_slots(1),
        FullFence => |g, _| {
            g.stack.drop_slots(1);
            g.asm.fence();
        },
        _ => return None,
    })
}

fn last_argument(method: MethodRef) -> Kind {
    method.argument_kinds().last().expect("the method has arguments")
}

impl<T> Generator<T> {
    fn get_class(&mut self, _: MethodRef) {
        let object = self.pop_register(Kind::Reference);
        heap::load_class(&mut self.asm, object, object);
        heap::load_mirror(&mut self.asm, object, object.into());
        self.push_non_null(object);
    }

    fn is_array(&mut self, _: MethodRef) {
        let class = self.pop_register(Kind::Reference);
        self.asm.load(U32, class, class.at(mirror::CLASS_OFFSET as i32));
        self.asm.load(U32, class, class.at(offset!(ClassHead, component)));
        self.asm.test_to_boolean(U32, class, class, Test::NotEqual, 0.into());
        self.push(Kind::Boolean, class);
    }

    fn is_instance(&mut self, _: MethodRef) {
        let (object, class) = (self.pop_register(Kind::Reference), self.pop_register(Kind::Reference));
        let done = self.asm.near_label();
        self.asm.load(U32, SECOND_SCRATCH, class.at(mirror::CLASS_OFFSET as i32));
        self.asm.copy(class, 0);
        self.asm.branch(Word, object, Test::Equal, 0, done);
        heap::load_class(&mut self.asm, SCRATCH, object);
        self.check_subtype(SECOND_SCRATCH.into(), None, object, done);
        self.asm.copy(class, 1);
        self.asm.bind(done);
        self.push(Kind::Boolean, class);
    }

    fn refers_to(&mut self, _: MethodRef) {
        let (object, reference) = (self.pop(Kind::Reference), self.pop_register(Kind::Reference));
        heap::load_reference(&mut self.asm, reference, reference.at(known::REFERENT.offset() as i32));
        self.asm.test_to_boolean(Word, reference, reference, Test::Equal, object);
        self.push(Kind::Boolean, reference);
    }

    fn square_root(&mut self, _: MethodRef) {
        let value = self.pop_float(Kind::Double);
        self.asm.square_root(value);
        self.push(Kind::Double, value);
    }

    fn bitcast(&mut self, method: MethodRef) {
        let bits = self.pop_register(last_argument(method));
        self.push(method.result_kind(), bits);
    }

    /// The library has checked the index.
    fn pop_utf16_char(&mut self) -> Mem {
        let (index, array) = (self.pop_extended(Kind::Int, I32), self.pop_register(Kind::Reference));
        array.at(ARRAY_BASE_OFFSET as i32).indexed(index, 1)
    }

    /// Pops an offset, an object or null, and the `Unsafe`.
    fn pop_unsafe_address(&mut self) -> Reg {
        let (offset, base) = (self.pop(Kind::Long), self.pop_register(Kind::Reference));
        self.asm.binary(BinaryOp::Add, Word, base, offset);
        self.stack.drop_slots(1);
        base
    }

    fn unsafe_get(&mut self, method: MethodRef) {
        let address = self.pop_unsafe_address();
        if method.result_kind() == Kind::Boolean {
            self.asm.load(U8, address, address.at(0));
            self.asm.test_to_boolean(U32, address, address, Test::NotEqual, 0.into());
            return self.push(Kind::Boolean, address);
        }
        self.load_from_heap(method.result_kind(), address.at(0), address);
    }

    fn unsafe_put(&mut self, method: MethodRef) {
        let kind = last_argument(method);
        let (value, address) = (self.pop_storable(kind), self.pop_unsafe_address());
        self.store_to_heap(kind, address.at(0), value);
    }

    fn compare_and_exchange(&mut self, method: MethodRef) {
        let kind = last_argument(method);
        let (new, found) = (self.pop_register(kind), self.pop_register(kind));
        let (place, size) = (self.pop_unsafe_address().at(0), Size::in_heap(kind));
        if kind.is_reference() {
            heap::narrow_reference(&mut self.asm, new);
            heap::narrow_reference(&mut self.asm, found);
        }
        self.asm.copy(SECOND_SCRATCH, found);
        self.asm.compare_and_exchange(size, place, found, new);
        if kind.is_reference() {
            heap::mark_card(&mut self.asm, place);
        }
        if method.result_kind() == Kind::Boolean {
            self.asm.test_to_boolean(size, found, found, Test::Equal, SECOND_SCRATCH.into());
        } else if kind.is_reference() {
            heap::widen_reference(&mut self.asm, found);
        }
        self.push(method.result_kind(), found);
    }
}
