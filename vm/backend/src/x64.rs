//! Wraps Cranelift's x86-64 code in the few instructions that it cannot express.
//!
//! ```text
//! entry:    cmp rsp, [r15 + poll] ; jb interpreter     if the method calls others
//!           Cranelift's code, with each guard's jump turned from its trap to its exit
//! exits:    call deoptimize                            one for each frame state and blame
//! invalid:  mov rdi, rax ; movq rsi, xmm0 ; call deoptimize
//! kernels:  the vectorised loops
//! ```
//!
//! Nor can Cranelift call or load through a symbol, so a `call` of a method's entry word and a `lea` of a root slot are
//! changed in place. So is each epilogue, to drop a needless move.

mod avx;
pub(crate) mod kernel;

use std::mem::offset_of;
use std::num::NonZeroU32;

use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::ir::ExternalName;
use cranelift_codegen::{CompiledCode, MachExceptionHandler, RelocTarget};
use merapi_layout::thread::{ThreadHead, UNCHECKED_FRAME_SIZE};
use merapi_optimizer::ir::Kernel;

use crate::lower::{Lowered, Mark};
use crate::tables::{StopKind, Tables};
use crate::{CODE_ALIGNMENT, Entry, Error, MachineCode, Relocation, Symbol};

/// For integers, and for floating-point numbers.
pub(crate) const ARGUMENT_REGISTERS: [usize; 2] = [6, 8];
/// From the frame pointer.
pub(crate) const STACK_ARGUMENTS_OFFSET: i32 = 16;

const POLL: u8 = offset_of!(ThreadHead, poll) as u8;
const CMP_RSP_POLL: [u8; 4] = [0x49, 0x3b, 0x67, POLL];
const LEA_RAX_FROM_RSP: [u8; 4] = [0x48, 0x8d, 0x84, 0x24];
const CMP_RAX_POLL: [u8; 4] = [0x49, 0x3b, 0x47, POLL];
const JUMP_IF_BELOW: [u8; 2] = [0x0f, 0x82];
const CALL: [u8; 1] = [0xe8];
const CALL_THROUGH_WORD: [u8; 2] = [0xff, 0x15];
const LEA: u8 = 0x8d;
const LOAD: u8 = 0x8b;
const RESULTS_TO_ARGUMENTS: [u8; 8] = [0x48, 0x89, 0xc7, 0x66, 0x48, 0x0f, 0x7e, 0xc6];
const TRAP: [u8; 2] = [0x0f, 0x0b];
const BREAKPOINT: u8 = 0xcc;
/// `mov rsp, rbp ; pop rbp ; ret`
const EPILOGUE: [u8; 5] = [0x48, 0x89, 0xec, 0x5d, 0xc3];
const SHORT_EPILOGUE: [u8; 5] = [0x5d, 0xc3, BREAKPOINT, BREAKPOINT, BREAKPOINT];
const CONDITIONAL_JUMP_SIZE: usize = 6;
/// A replacement frame skips the stack check, so it must fit well within the shadow zone.
const MAX_REPLACEMENT_FRAME_SIZE: usize = 4 * UNCHECKED_FRAME_SIZE;

#[derive(Default)]
struct Assembler {
    bytes: Vec<u8>,
    relocations: Vec<Relocation>,
}

impl Assembler {
    fn offset(&self) -> u32 {
        self.bytes.len() as u32
    }

    fn branch(&mut self, opcode: &[u8], symbol: Symbol) {
        self.bytes.extend_from_slice(opcode);
        self.relocations.push(Relocation { offset: self.offset(), kind: Reloc::X86CallPCRel4, symbol, addend: -4 });
        self.bytes.extend_from_slice(&[0; 4]);
    }

    /// Returns the entry's offset. The padding comes first, so that no call executes it.
    fn check_stack(&mut self, frame_size: u32) -> u32 {
        let compare = if frame_size as usize > UNCHECKED_FRAME_SIZE {
            [LEA_RAX_FROM_RSP, frame_size.wrapping_neg().to_le_bytes(), CMP_RAX_POLL].concat()
        } else {
            CMP_RSP_POLL.to_vec()
        };
        let size = compare.len() + CONDITIONAL_JUMP_SIZE;
        self.bytes.resize(size.next_multiple_of(CODE_ALIGNMENT) - size, BREAKPOINT);
        let entry = self.offset();
        self.bytes.extend(compare);
        self.branch(&JUMP_IF_BELOW, Symbol::Interpreter);
        entry
    }

    /// Where the last conditional jump to a trap ends, between two offsets. Only register moves can follow it.
    fn find_jump_to_trap(&self, start: usize, end: usize) -> Option<usize> {
        (start + CONDITIONAL_JUMP_SIZE..=end).rev().find(|&end| match self.bytes[end - CONDITIONAL_JUMP_SIZE..end] {
            [0x0f, 0x80..=0x8f, a, b, c, d] => {
                let target = end + u32::from_le_bytes([a, b, c, d]) as usize;
                self.bytes.get(target..target + TRAP.len()) == Some(&TRAP)
            }
            _ => false,
        })
    }
}

/// Takes a breakpoint, the moves of arguments and the opcode of a direct call.
fn make_call_indirect(bytes: &mut [u8]) -> Option<()> {
    (bytes.starts_with(&[BREAKPOINT]) && bytes.ends_with(&CALL)).then_some(())?;
    bytes.rotate_left(1);
    *bytes.last_chunk_mut()? = CALL_THROUGH_WORD;
    Some(())
}

/// The stack pointer is already right, and taking it from the frame pointer would make it wait for the last callee's
/// `pop`. A range that holds only the move of the result stays as it is.
fn shorten_epilogue(bytes: &mut [u8]) {
    if let Some(epilogue) = bytes.last_chunk_mut().filter(|last| **last == EPILOGUE) {
        *epilogue = SHORT_EPILOGUE;
    }
}

pub(crate) fn link(
    compiled: &CompiledCode,
    lowered: Lowered<'_>,
    kernels: &[Kernel],
    entry: Entry,
) -> Result<MachineCode, Error> {
    let Lowered { mut recorder, marks, symbols, homes, calls_java } = lowered;
    let buffer = &compiled.buffer;
    let unexpected = |what: &str| Error::Cranelift(format!("unexpected {what}"));
    let layout = buffer.frame_layout().ok_or_else(|| unexpected("lack of a frame layout"))?;
    let frame_size = layout.frame_to_fp_offset;

    let mut code = Assembler::default();
    let entry_offset = match entry {
        Entry::Call if calls_java || frame_size as usize > UNCHECKED_FRAME_SIZE => code.check_stack(frame_size),
        Entry::OnStackReplacement if frame_size as usize > MAX_REPLACEMENT_FRAME_SIZE => return Err(Error::TooLarge),
        _ => 0,
    };
    let body = code.offset();
    code.bytes.extend_from_slice(buffer.data());
    for relocation in buffer.relocs() {
        let RelocTarget::ExternalName(ExternalName::User(name)) = &relocation.target else {
            return Err(unexpected("call to a library routine"));
        };
        let (offset, symbol) = (body + relocation.offset, symbols[name.as_u32() as usize]);
        if let Symbol::RootSlot(_) = symbol
            && std::mem::replace(&mut code.bytes[offset as usize - 2], LOAD) != LEA
        {
            return Err(unexpected("form of a symbol's address"));
        }
        code.relocations.push(Relocation { offset, kind: relocation.kind, symbol, addend: relocation.addend });
    }

    let mut calls = buffer.call_sites().peekable();
    for range in buffer.get_srclocs_sorted() {
        match marks.get(range.loc.as_abs().bits() as usize) {
            Some(&mark @ (Mark::Call(stop) | Mark::CallThroughEntry(stop))) => {
                while calls.next_if(|call| call.ret_addr <= range.start).is_some() {}
                // The range may hold only the moves of arguments.
                let Some(call) = calls.next_if(|call| call.ret_addr <= range.end) else { continue };
                let stop = &mut recorder.stops[stop as usize];
                stop.return_offset = body + call.ret_addr;
                if let Mark::CallThroughEntry(_) = mark {
                    let opcodes = &mut code.bytes[(body + range.start) as usize..stop.return_offset as usize - 4];
                    make_call_indirect(opcodes).ok_or_else(|| unexpected("form of a call"))?;
                }
                if let (StopKind::Call { handler, .. }, [MachExceptionHandler::Default(offset)]) =
                    (&mut stop.kind, call.exception_handlers)
                {
                    debug_assert_eq!(call.frame_offset, Some(frame_size));
                    *handler = NonZeroU32::new(body + offset.as_offset());
                }
            }
            // The trap itself has the guard's location too.
            Some(Mark::Guard(_)) if (range.end - range.start) as usize == TRAP.len() => {}
            Some(&Mark::Guard(stop)) => {
                let jump_end = code
                    .find_jump_to_trap((body + range.start) as usize, (body + range.end) as usize)
                    .ok_or_else(|| unexpected("form of a conditional trap"))?;
                let stop = &mut recorder.stops[stop as usize];
                if stop.return_offset == 0 {
                    code.branch(&CALL, Symbol::Deoptimize);
                    stop.return_offset = code.offset();
                }
                let distance = stop.return_offset - (CALL.len() + 4 + jump_end) as u32;
                code.bytes[jump_end - 4..jump_end].copy_from_slice(&distance.to_le_bytes());
            }
            Some(Mark::Return) => {
                shorten_epilogue(&mut code.bytes[(body + range.start) as usize..(body + range.end) as usize])
            }
            None => {}
        }
    }

    // Every return address must lie inside the code, and no stop's at `invalid_return_offset`.
    code.bytes.push(BREAKPOINT);
    let invalid_return_offset = code.offset();
    if !recorder.stops.is_empty() {
        code.bytes.extend_from_slice(&RESULTS_TO_ARGUMENTS);
        code.branch(&CALL, Symbol::Deoptimize);
        code.bytes.push(BREAKPOINT);
    }

    for call in std::mem::take(&mut code.relocations) {
        let Symbol::Kernel(index) = call.symbol else {
            code.relocations.push(call);
            continue;
        };
        code.bytes.resize(code.bytes.len().next_multiple_of(CODE_ALIGNMENT), BREAKPOINT);
        let distance = code.offset() - (call.offset + 4);
        code.bytes[call.offset as usize..][..4].copy_from_slice(&distance.to_le_bytes());
        code.bytes.extend(kernel::assemble(&kernels[index as usize]).ok_or_else(|| unexpected("kernel"))?);
    }

    let (tables, referents) = recorder.finish()?;
    let homes_offset = frame_size - layout.stackslots[homes].offset;
    let tables = Tables { frame_size, homes_offset, invalid_return_offset, ..tables };
    Ok(MachineCode { bytes: code.bytes, entry_offset, relocations: code.relocations, referents, tables })
}

/// Without the instruction, Cranelift would call a library.
pub fn has_fused_multiply_add() -> bool {
    is_x86_feature_detected!("fma") && is_x86_feature_detected!("avx")
}

/// Serialises the kinds of relocation that x86-64 code has.
pub(crate) mod relocation_kind {
    use cranelift_codegen::binemit::Reloc;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    const ALL: [Reloc; 5] = [Reloc::X86CallPCRel4, Reloc::X86PCRel4, Reloc::Abs8, Reloc::Abs4, Reloc::X86CallPLTRel4];

    pub fn serialize<S: Serializer>(kind: &Reloc, serializer: S) -> Result<S::Ok, S::Error> {
        (ALL.iter().position(|known| known == kind).unwrap_or(ALL.len()) as u8).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Reloc, D::Error> {
        ALL.get(usize::from(u8::deserialize(deserializer)?))
            .copied()
            .ok_or_else(|| de::Error::custom("a foreign relocation"))
    }
}
