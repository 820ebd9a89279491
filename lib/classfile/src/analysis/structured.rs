//! Whether code keeps to structured locking (JVMS 2.11.10), as all that compilers write does.

use crate::opcode::{MONITORENTER, MONITOREXIT};
use crate::{BinaryOp, Code, ConstantPool, Instruction};

/// Whether every way out of the code has unlocked as often as it has locked, and no way in it unlocks more often.
pub fn locks_in_pairs(pool: ConstantPool<'_>, code: Code<'_>) -> bool {
    let bytecode = code.bytecode();
    let is_monitor = |(_, it)| matches!(it, Instruction::MonitorEnter | Instruction::MonitorExit);
    if !(bytecode.contains(&MONITORENTER) || bytecode.contains(&MONITOREXIT)) || !code.instructions().any(is_monitor) {
        return true;
    }
    let mut depths = vec![None; bytecode.len()];
    let mut pending = vec![(0, 0u32)];
    while let Some((bci, depth)) = pending.pop() {
        match depths[bci as usize].replace(depth) {
            Some(known) if known == depth => continue,
            Some(_) => return false,
            None => {}
        }
        let (instruction, next) = Instruction::decode(bytecode, bci);
        if may_throw(instruction) {
            let is_always_caught = code.handlers().filter(|handler| handler.covers(bci)).any(|handler| {
                pending.push((handler.target, depth));
                handler.catch_type == 0 || pool.class_name(handler.catch_type) == b"java/lang/Throwable"
            });
            if depth > 0 && !is_always_caught {
                return false;
            }
        }
        let after = match (instruction, depth) {
            (Instruction::MonitorExit, 0) | (Instruction::Return(_), 1..) => return false,
            (Instruction::MonitorExit, _) => depth - 1,
            (Instruction::MonitorEnter, _) => depth + 1,
            _ => depth,
        };
        instruction.for_each_target(|target| pending.push((target, after)));
        pending.extend(instruction.falls_through().then_some((next, after)));
    }
    true
}

/// Constants, static fields and the monitor instructions are left out, since compilers do not guard against them.
fn may_throw(instruction: Instruction<'_>) -> bool {
    use Instruction::*;
    match instruction {
        Binary(BinaryOp::Div | BinaryOp::Rem, kind) => !kind.is_floating(),
        ArrayLoad(_) | ArrayStore(_) | ArrayLength | GetField(_) | PutField(_) | Invoke(..) | Throw => true,
        New(_) | NewArray(_) | NewReferenceArray(_) | NewMultiArray(..) | CheckCast(_) => true,
        _ => false,
    }
}
