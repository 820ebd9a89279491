//! Java arguments that find no register.
//!
//! Cranelift's convention has the callee pop them, and ours leaves that to the caller. So Cranelift sees only the
//! arguments in registers, and the others are plain loads and stores.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, types};
use smallvec::SmallVec;

use super::{Lowering, TRUSTED, machine_type};
use crate::x64::{ARGUMENT_REGISTERS, STACK_ARGUMENTS_OFFSET};

const WORD: u32 = 8;

/// Hands out the places of a call's arguments, in order.
#[derive(Default)]
struct Places {
    /// Of integers, and of floating-point numbers.
    counts: [usize; 2],
    stack_size: u32,
}

impl Places {
    /// The offset from the caller's stack pointer, unless the argument gets a register.
    fn next(&mut self, ty: clif::Type) -> Option<i32> {
        let class = usize::from(ty.is_float());
        self.counts[class] += 1;
        (self.counts[class] > ARGUMENT_REGISTERS[class]).then(|| {
            self.stack_size += WORD;
            (self.stack_size - WORD) as i32
        })
    }
}

impl Lowering<'_, '_> {
    /// Defines the method's parameters at the start of its first block.
    pub(super) fn receive_arguments(&mut self, entry: clif::Block) {
        self.cursor.goto_bottom(entry);
        let mut places = Places::default();
        for &parameter in &self.graph[self.block].parameters {
            let ty = machine_type(self.graph[parameter].ty);
            let register = if let Some(offset) = places.next(ty) {
                let frame = self.ins().get_frame_pointer(types::I64);
                self.ins().load(ty, TRUSTED, frame, STACK_ARGUMENTS_OFFSET + offset)
            } else {
                self.cursor.func.signature.params.push(AbiParam::new(ty));
                self.add_parameter(entry, ty)
            };
            self.define(parameter, register);
        }
    }

    /// Stores the arguments that go on the stack, and returns the rest.
    pub(super) fn pass_arguments(&mut self, arguments: &[clif::Value]) -> SmallVec<clif::Value, 8> {
        let (mut places, mut in_registers, mut bottom) = (Places::default(), SmallVec::new(), None);
        for &argument in arguments {
            if let Some(offset) = places.next(self.type_of(argument)) {
                let bottom = *bottom.get_or_insert_with(|| self.ins().get_stack_pointer(types::I64));
                self.ins().store(TRUSTED, argument, bottom, offset);
            } else {
                in_registers.push(argument);
            }
        }
        let room = &mut self.cursor.func.sized_stack_slots[self.outgoing].size;
        *room = places.stack_size.max(*room);
        in_registers
    }
}
