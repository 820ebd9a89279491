//! The x86-64 port: its registers, instructions and hand-written stubs.

mod buffer;
mod instructions;
pub mod stubs;
#[cfg(test)]
mod tests;

pub use buffer::Masm;

use crate::assembler::{FloatReg, Reg};

const RAX: Reg = Reg(0);
/// Belongs to single operations of the assembler, except while it carries an argument.
const RCX: Reg = Reg(1);
const RDX: Reg = Reg(2);
const RBX: Reg = Reg(3);
const RSI: Reg = Reg(6);
const RDI: Reg = Reg(7);
const R8: Reg = Reg(8);
const R9: Reg = Reg(9);
const R10: Reg = Reg(10);
const R12: Reg = Reg(12);

pub const SP: Reg = Reg(4);
pub const FP: Reg = Reg(5);
pub const THREAD: Reg = Reg(15);

pub const RESULT: Reg = RAX;
pub const FLOAT_RESULT: FloatReg = FloatReg(0);
/// For both the Java and the C convention.
pub const ARGUMENTS: [Reg; 6] = [RDI, RSI, RDX, RCX, R8, R9];
pub const FLOAT_ARGUMENTS: u8 = 8;
/// Where the first argument that has no register lies, from the callee's frame pointer.
pub const STACK_ARGUMENTS_OFFSET: i32 = 16;
/// The stack pointer on entry to a function, from the frame pointer that it will have.
pub const ENTRY_SP_OFFSET: usize = 8;

/// The method being called, on the way to an entry stub's target or to a `stack_entry`. Carries no argument.
pub const METHOD: Reg = RAX;
/// Never allocated, and carries no argument.
pub const SCRATCH: Reg = Reg(11);
/// Never allocated.
pub const SECOND_SCRATCH: Reg = RDX;
/// Free between the placing of arguments and the call.
pub const CALL_SCRATCH: Reg = R10;
pub const FLOAT_SCRATCH: FloatReg = FloatReg(15);

// Calls into Rust preserve these three.
/// The interpreter's pointer to its top operand. For a `stack_entry`, it points to the word above the first argument.
pub const OPERANDS: Reg = RBX;
/// The interpreter's place in the execution copy.
pub const PC: Reg = Reg(13);
/// A link that is read at run time.
pub const LINK: Reg = Reg(14);

/// The interpreter's cached top operand.
pub const TOP: Reg = RAX;
/// What templates allocate, in order of preference.
pub const ALLOCATABLE: [Reg; 7] = [RAX, RSI, RDI, R8, R9, R10, R12];
pub const ALLOCATABLE_FLOATS: u8 = 8;
