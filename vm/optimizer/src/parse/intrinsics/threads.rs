//! The current thread, and what virtual threads and scoped values keep in it.

use std::mem::offset_of;

use merapi_classfile::{Kind, MethodDescriptor};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::thread::{SCOPED_VALUE_CACHE_OFFSET, ThreadHead};

use super::Parser;
use crate::ir::*;
use crate::parse::frames::Replay;
use crate::vm::{ClassId, MethodId};

const CARRIER: u16 = offset_of!(ThreadHead, object) as u16;
const CURRENT: u16 = offset_of!(ThreadHead, current_object) as u16;
const PINS: u16 = offset_of!(ThreadHead, pins) as u16;

impl Parser<'_> {
    pub(super) fn thread_state(&mut self, intrinsic: Intrinsic, method: MethodId, args: &[Value]) -> Value {
        let (holder, descriptor) = (self.vm.method(method).holder, self.vm.method(method).descriptor);
        let offset = SCOPED_VALUE_CACHE_OFFSET;
        let cache = Access::at(Kind::Reference, offset, Location::Field { holder, offset });
        match intrinsic {
            Intrinsic::CurrentThread => self.current_thread(holder),
            Intrinsic::CarrierThread => self.read_thread_object(CARRIER, holder),
            Intrinsic::SetCurrentThread => self.write_thread(CURRENT, args[1]),
            Intrinsic::ScopedValueCache => {
                let stamp = self.declared_stamp(method, MethodDescriptor::new(descriptor).return_type());
                let thread = self.current_thread(holder);
                self.out.load(cache, &[thread], stamp)
            }
            Intrinsic::SetScopedValueCache => {
                let thread = self.current_thread(holder);
                self.store(cache, &[thread], args[0]);
                Value::NONE
            }
            _ => {
                let pins = self.out.append(Op::ReadThread(PINS), Type::Int, &[], None);
                let step = self.out.int(if intrinsic == Intrinsic::Pin { 1 } else { -1 });
                let pins = self.out.binary(Binary::Add, pins, step);
                self.write_thread(PINS, pins)
            }
        }
    }

    /// Only `VirtualThread`'s methods change it, and those that do are inlined into no other class's.
    fn current_thread(&mut self, class: ClassId) -> Value {
        let root = self.callers.first().unwrap_or(&self.scope).info.holder;
        if self.vm.class(root).name == b"java/lang/VirtualThread" {
            return self.read_thread_object(CURRENT, class);
        }
        let stamp = Stamp::declared(self.vm, Kind::Reference, Some(class));
        self.out.pure(Op::CurrentThread, Type::Reference, &[], stamp.non_null())
    }

    fn read_thread_object(&mut self, offset: u16, class: ClassId) -> Value {
        let object = self.out.append(Op::ReadThread(offset), Type::Reference, &[], None);
        self.out.declare(object, Stamp::declared(self.vm, Kind::Reference, Some(class)).non_null())
    }

    fn write_thread(&mut self, offset: u16, value: Value) -> Value {
        self.checkpoint();
        self.out.append(Op::WriteThread(offset), Type::Void, &[value], None);
        self.replay = Replay::Impossible;
        Value::NONE
    }
}
