//! A quick pass over the instructions that steer control or are profiled.

use merapi_classfile::Instruction;
use merapi_classfile::opcode::*;

/// The length of each instruction that can be skipped, and zero for the others.
const SKIPPED: [u8; 256] = {
    let mut lengths = [0; 256];
    let mut opcode = 0;
    while (opcode as usize) < TABLE.len() {
        lengths[opcode as usize] = match opcode {
            ASTORE | ASTORE_0 | AASTORE | IFEQ..=RETURN | INVOKEVIRTUAL..=INVOKEDYNAMIC | ATHROW..=INSTANCEOF => 0,
            WIDE | IFNULL..=JSR_W => 0,
            _ => TABLE[opcode as usize].length,
        };
        opcode += 1;
    }
    lengths
};

/// Visits at least every branch, return, throw, call, type test, `aastore` and `astore`, with its bci and the next.
#[inline]
pub fn for_each_notable<'a>(bytecode: &'a [u8], mut visit: impl FnMut(u32, Instruction<'a>, u32)) {
    let mut bci = 0;
    while let Some(&opcode) = bytecode.get(bci as usize) {
        bci = match SKIPPED[usize::from(opcode)] {
            0 => {
                let (instruction, next) = Instruction::decode(bytecode, bci);
                visit(bci, instruction, next);
                next
            }
            length => bci + u32::from(length),
        };
    }
}
