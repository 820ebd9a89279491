//! Whether code keeps to structured locking (JVMS 2.11.10), as all that compilers write does.

use smallvec::SmallVec;

use crate::opcode::{MONITORENTER, MONITOREXIT};
use crate::{BinaryOp, Code, ConstantPool, Instruction};

/// Code that nests more blocks counts as uneven, which bounds the memory that this takes.
const DEEPEST: usize = 256;

/// For each monitor that the code holds, outermost first, the local that had the object when it was locked, if any.
pub type OpenBlocks = SmallVec<Option<u16>, 4>;

/// Whether every way out of the code has unlocked as often as it has locked, and no way in it unlocks more often.
pub fn locks_in_pairs(pool: ConstantPool<'_>, code: Code<'_>) -> bool {
    all_open_blocks(pool, code).is_some()
}

/// The `synchronized` blocks that are open before the instruction at `bci`, in code that locks in pairs.
pub fn open_blocks(pool: ConstantPool<'_>, code: Code<'_>, bci: u32) -> OpenBlocks {
    all_open_blocks(pool, code).and_then(|mut all| all.get_mut(bci as usize)?.take()).unwrap_or_default()
}

/// By bci, and empty if the code never locks.
fn all_open_blocks(pool: ConstantPool<'_>, code: Code<'_>) -> Option<Vec<Option<OpenBlocks>>> {
    let bytecode = code.bytecode();
    let is_monitor = |(_, it)| matches!(it, Instruction::MonitorEnter | Instruction::MonitorExit);
    if !(bytecode.contains(&MONITORENTER) || bytecode.contains(&MONITOREXIT)) || !code.instructions().any(is_monitor) {
        return Some(Vec::new());
    }
    let mut all: Vec<Option<OpenBlocks>> = vec![None; bytecode.len()];
    let mut pending = vec![(0, OpenBlocks::new(), None)];
    while let Some((bci, mut open, last_local)) = pending.pop() {
        if let Some(known) = &all[bci as usize] {
            (known.len() == open.len()).then_some(())?;
            continue;
        }
        all[bci as usize] = Some(open.clone());
        let (instruction, next) = Instruction::decode(bytecode, bci);
        if may_throw(instruction) {
            let is_always_caught = code.handlers().filter(|handler| handler.covers(bci)).any(|handler| {
                pending.push((handler.target, open.clone(), None));
                handler.catch_type == 0 || pool.class_name(handler.catch_type) == b"java/lang/Throwable"
            });
            (open.is_empty() || is_always_caught).then_some(())?;
        }
        let mut local = None;
        match instruction {
            Instruction::Return(_) if !open.is_empty() => return None,
            Instruction::MonitorExit => _ = open.pop()?,
            Instruction::MonitorEnter if open.len() == DEEPEST => return None,
            Instruction::MonitorEnter => open.push(last_local),
            Instruction::Load(_, index) | Instruction::Store(_, index) => local = Some(index),
            _ => {}
        }
        instruction.for_each_target(|target| pending.push((target, open.clone(), None)));
        pending.extend(instruction.falls_through().then_some((next, open, local)));
    }
    Some(all)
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
