//! The execution copy: a body's bytecode as the interpreter runs it.
//!
//! Each instruction takes twice its length, so a place in the copy gives its bci by a subtraction. Its first byte is
//! the number of its handler. A handler for a sequence replaces only the first instruction's number, so a jump into
//! the middle still works. Operands are in native byte order and ready to use: a local is an offset from the frame
//! pointer, and a link or a branch target is an address.

use merapi_classfile::{Instruction, InvokeKind, Kind, Literal, MethodDescriptor, Switch, opcode};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::link::Link;
use merapi_runtime::BodyRef;

use super::forms::{self, Form, HANDLERS};
use crate::assembler::Size;
use crate::{frame, templates};

pub const COPY_SCALE: u32 = 2;

/// A byte: the slots that a call takes, an increment, or the main operand of an instruction of length 1.
pub const SMALL_OPERAND: i32 = 1;
/// The main operand of longer instructions, and a switch's default target.
pub const OPERAND: i32 = 2;
/// The increment of a wide `iinc`, or how many cases a switch has.
pub const SECOND_OPERAND: i32 = 6;
/// A `tableswitch` has its lowest key here and then the targets; a `lookupswitch` has pairs of key and target.
pub const SWITCH_CASES: i32 = 10;

/// The place and size of the main operand of an instruction of this length.
pub fn main_operand(length: u8) -> (i32, Size) {
    match length {
        1 => (SMALL_OPERAND, Size::I8),
        2 => (OPERAND, Size::I16),
        _ => (OPERAND, Size::I32),
    }
}

fn put(cell: &mut [u8], at: i32, value: u32) {
    cell[at as usize..][..4].copy_from_slice(&value.to_ne_bytes());
}

fn put_switch(cell: &mut [u8], switch: Switch<'_>, address_of: impl Fn(u32) -> u32) -> u32 {
    put(cell, SECOND_OPERAND, switch.cases().len() as u32);
    let mut at = SWITCH_CASES;
    for (key, target) in switch.cases() {
        if !switch.is_table() || at == SWITCH_CASES {
            put(cell, at, key as u32);
            at += 4;
        }
        put(cell, at, address_of(target));
        at += 4;
    }
    address_of(switch.default())
}

fn opcode_of(instruction: &Instruction<'_>, original: u8, return_opcode: u8) -> u8 {
    match (*instruction, original) {
        (Instruction::Return(_), _) => return_opcode,
        (_, opcode) if opcode != opcode::WIDE => opcode,
        (Instruction::Load(kind, _), _) if kind.slots() == 2 => forms::WIDE_LONG_LOAD,
        (Instruction::Load(..), _) => forms::WIDE_LOAD,
        (Instruction::Store(kind, _), _) if kind.slots() == 2 => forms::WIDE_LONG_STORE,
        (Instruction::Store(..), _) => forms::WIDE_STORE,
        _ => forms::WIDE_INCREMENT,
    }
}

/// Fills `copy`, which is zeroed and stays where it is.
pub fn translate(body: BodyRef, copy: &mut [u8]) {
    use Instruction::*;
    let (method, pool, bytecode) = (body.method(), body.pool(), body.bytecode());
    let start = copy.as_ptr() as usize as u32;
    let address_of = |bci: u32| start + COPY_SCALE * bci;
    let link = |index: u16| body.head.links + u32::from(index) * size_of::<Link>() as u32;
    let return_opcode = match method.intrinsic() {
        Some(Intrinsic::ObjectInit) => forms::FINALIZING_RETURN,
        _ if method.access().is_synchronized() => forms::UNLOCKING_RETURN,
        _ => opcode::RETURN,
    };
    let (mut bci, mut sequence_start) = (0, 0);
    while (bci as usize) < bytecode.len() {
        let (instruction, next) = Instruction::decode(bytecode, bci);
        let at = (COPY_SCALE * bci) as usize;
        let cell = &mut copy[at..(COPY_SCALE * next) as usize];
        let operand = match instruction {
            Const(Literal::Int(value)) => value as u32,
            Const(Literal::Long(value)) => value as u32,
            Load(kind, index) | Store(kind, index) => frame::value_of_local(index, kind).offset as u32,
            Increment(index, amount) => {
                cell[SMALL_OPERAND as usize] = amount as u8;
                if bytecode[bci as usize] == opcode::WIDE {
                    put(cell, SECOND_OPERAND, i32::from(amount) as u32);
                }
                frame::local(index.into()).offset as u32
            }
            If(_, target) | IfInts(_, target) | IfReferences(_, target) | IfNull(_, target) | Goto(target) => {
                address_of(target)
            }
            Switch(switch) => put_switch(cell, switch, address_of),
            Ldc(index) if bytecode[bci as usize] == opcode::LDC => index.into(),
            Ldc(index) | Ldc2(index) | GetStatic(index) | PutStatic(index) | GetField(index) | PutField(index) => {
                link(index)
            }
            New(index) | NewReferenceArray(index) | CheckCast(index) | InstanceOf(index) => link(index),
            NewMultiArray(index, dimensions) => {
                cell[SMALL_OPERAND as usize] = dimensions;
                link(index)
            }
            Invoke(kind, index) => {
                let slots = MethodDescriptor::new(pool.descriptor(index)).parameter_slots();
                cell[SMALL_OPERAND as usize] = slots as u8 + u8::from(kind.has_receiver());
                match kind {
                    InvokeKind::Dynamic => body.head.call_sites.at(body.call_site_index(bci)).address(),
                    _ => link(index),
                }
            }
            NewArray(element) => super::array_class_index(element),
            ArrayStore(Kind::Byte) => super::array_class_index(Kind::Boolean),
            _ => 0,
        };
        match cell.len() / COPY_SCALE as usize {
            1 => cell[SMALL_OPERAND as usize] = operand as u8,
            2 => cell[OPERAND as usize..].copy_from_slice(&(operand as u16).to_ne_bytes()),
            _ => put(cell, OPERAND, operand),
        }
        let opcode = opcode_of(&instruction, bytecode[bci as usize], return_opcode);
        let number = Form { opcode, detail: templates::detail(&instruction, pool, method.result_kind()) }.number();
        cell[0] = number;
        match HANDLERS.extend(copy[sequence_start], number).filter(|_| at != 0) {
            Some(sequence) => copy[sequence_start] = sequence,
            None => sequence_start = at,
        }
        bci = next;
    }
}
