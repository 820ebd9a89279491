//! Code that moves arguments between the Java convention and the interpreter's stack. Methods whose arguments have
//! the same shape share it.

use std::hash::Hash;

use merapi_classfile::Kind;
use merapi_layout::method::MethodHead;
use merapi_runtime::MethodRef;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use crate::assembler::{Assembler, Operand, offset};
use crate::convention::{Locations, arguments_as_slots, place_arguments, store_arguments};
use crate::frame;
use crate::interpreter::interpreter;
use crate::stubs::{Transparent, stub};
use crate::target::{METHOD, OPERANDS};

pub type Shape = SmallVec<Kind, 16>;

/// Stubs that are made once for each key.
pub struct SharedStubs<K>(Mutex<FxHashMap<K, u32>>);

impl<K: Hash + Eq> SharedStubs<K> {
    pub const fn new() -> Self {
        Self(Mutex::new(FxHashMap::with_hasher(FxBuildHasher)))
    }

    pub fn get(&self, key: K, make: impl FnOnce(&K) -> u32) -> u32 {
        *self.0.lock().entry(key).or_insert_with_key(make)
    }
}

/// To an adapter a reference is like an `int`.
fn shape_of(method: MethodRef) -> Shape {
    method.argument_kinds().map(|kind| if kind.is_reference() { Kind::Int } else { kind.widened() }).collect()
}

/// Takes a call in the Java convention to the interpreter.
pub fn into_interpreter(method: MethodRef) -> u32 {
    static ADAPTERS: SharedStubs<Shape> = SharedStubs::new();
    ADAPTERS.get(shape_of(method), |shape| {
        stub("into interpreter", &Transparent, |asm| {
            asm.enter_frame(frame::size_for(method.head.argument_slots.into()));
            store_arguments(asm, shape.iter().copied(), frame::local);
            asm.jump_to(interpreter().start_in_frame);
        })
    })
}

/// A `stack_entry` that goes on to the method's `entry`.
pub fn from_stack(method: MethodRef) -> u32 {
    static ADAPTERS: SharedStubs<Shape> = SharedStubs::new();
    ADAPTERS.get(shape_of(method), |shape| {
        let slots = arguments_as_slots(shape.iter().copied());
        let arguments: Vec<(Operand, _)> =
            slots.map(|(_, location, slot)| (OPERANDS.at(-8 - 8 * slot as i32).into(), location)).collect();
        let stack_size = Locations::stack_size_for(shape.iter().copied());
        let entry = METHOD.at(offset!(MethodHead, entry));
        stub("from interpreter", &Transparent, |asm| {
            if stack_size == 0 {
                place_arguments(asm, &arguments);
                return asm.jump_to(entry);
            }
            asm.enter_frame(stack_size);
            place_arguments(asm, &arguments);
            asm.call(entry);
            asm.leave_frame();
            asm.return_to_caller();
        })
    })
}
