//! The stubs that depend on the C convention or on x86-64's atomic instructions.

use std::sync::atomic::{AtomicU32, Ordering};

use dynasmrt::{DynasmApi, dynasm};
use merapi_classfile::Kind;
use merapi_layout::class::{ClassHead, SUPERTYPE_OVERFLOW};
use merapi_layout::method::MethodHead;
use merapi_layout::object::header::{CONTENDED, LOCKED};
use merapi_layout::thread::{RECURSIVE_LOCK, Resume, ThreadHead};

use super::{FLOAT_RESULT, FP, Masm, RAX, RCX, RDI, RDX, RSI, SCRATCH, SP, THREAD};
use crate::assembler::Size::{U32, Word};
use crate::assembler::{Assembler, FloatReg, Mem, Reg, Test, offset};
use crate::stubs::StubKind;

const LAST_FRAME: Mem = THREAD.at(offset!(ThreadHead, last_frame));
const LAST_PC: Mem = THREAD.at(offset!(ThreadHead, last_pc));
const LOCK_TOP: Mem = THREAD.at(offset!(ThreadHead, lock_top));
const RESUME: Mem = THREAD.at(offset!(ThreadHead, resume));

/// Where the frame through which Rust calls Java keeps the thread's earlier `last_frame` and `last_pc`.
pub const SAVED_LAST_FRAME: isize = -48;
pub const SAVED_LAST_PC: isize = -56;

/// Where a stub that preserves all registers keeps one, from its frame pointer.
const fn saved_register_offset(reg: Reg) -> i32 {
    -8 - 8 * reg.0 as i32
}

const fn saved_float_offset(reg: FloatReg) -> i32 {
    -128 - 16 - 16 * reg.0 as i32
}

fn transfer_all_registers(asm: &mut Masm, saving: bool) {
    for reg in (0..16).map(Reg).filter(|reg| ![SP, FP, THREAD].contains(reg)) {
        let place = FP.at(saved_register_offset(reg));
        if saving { asm.store(Word, place, reg) } else { asm.copy(reg, place) }
    }
    for reg in (0..16).map(FloatReg) {
        // `movups`
        asm.encode(U32, if saving { 0x0f11 } else { 0x0f10 }, reg.0, FP.at(saved_float_offset(reg)).into());
    }
}

/// Calls a Rust function that may collect or throw. `resume` is the address of [`follow_resume`].
pub fn runtime_stub(asm: &mut Masm, function: usize, kind: StubKind, resume: u32) {
    asm.enter_frame(if kind == StubKind::PreserveAll { -saved_float_offset(FloatReg(15)) as u32 } else { 0 });
    if kind == StubKind::PreserveAll {
        transfer_all_registers(asm, true);
    }
    asm.store(Word, LAST_FRAME, FP);
    asm.store(Word, LAST_PC, 0);
    asm.store(Word, THREAD.at(offset!(ThreadHead, last_sp)), SP);
    asm.copy(RCX, THREAD);
    asm.call(function as i64);
    let returns = asm.near_label();
    asm.branch(Word, RESUME.plus(offset!(Resume, pc)), Test::Equal, 0, returns);
    asm.jump_to(resume);
    asm.bind(returns);
    if kind == StubKind::PreserveAll {
        transfer_all_registers(asm, false);
    }
    asm.leave_frame();
    asm.return_to_caller();
}

pub fn follow_resume(asm: &mut Masm) {
    let copied = asm.near_label();
    asm.copy(SP, RESUME.plus(offset!(Resume, sp)));
    asm.copy(RSI, RESUME.plus(offset!(Resume, image)));
    asm.copy(RCX, RESUME.plus(offset!(Resume, image_words)));
    asm.branch(Word, RCX, Test::Equal, 0, copied);
    dynasm!(asm; .arch x64; mov rdi, rsp; rep movsq);
    asm.bind(copied);
    asm.copy(FP, RESUME.plus(offset!(Resume, fp)));
    asm.copy(RAX, RESUME.plus(offset!(Resume, value)));
    asm.copy(RDI, RAX);
    asm.load_float(Kind::Double, FLOAT_RESULT, RAX);
    asm.copy(RCX, RESUME.plus(offset!(Resume, pc)));
    asm.store(Word, RESUME.plus(offset!(Resume, pc)), 0);
    asm.jump_to(RCX);
}

/// What [`call_java`] returns: both result registers.
#[repr(C)]
pub struct Results {
    pub integer: u64,
    pub float: f64,
}

/// Takes the thread, the method and the address just above its first argument.
pub type CallJava = unsafe extern "C" fn(*const ThreadHead, u32, *const u64) -> Results;

pub fn call_java(asm: &mut Masm) {
    asm.enter_frame(0);
    dynasm!(asm; .arch x64
        ; push rbx; push r12; push r13; push r14; push r15
        ; mov r15, rdi
        ; push QWORD [r15 + LAST_FRAME.offset]; push QWORD [r15 + LAST_PC.offset]; push rax
        ; mov eax, esi
        ; mov rbx, rdx
        ; mov ecx, [rax + offset!(MethodHead, stack_entry)]
        ; call rcx
        ; pop rcx; pop QWORD [r15 + LAST_PC.offset]; pop QWORD [r15 + LAST_FRAME.offset]
        ; pop r15; pop r14; pop r13; pop r12; pop rbx
        ; pop rbp
        ; ret
    );
}

// A helper that can fail answers in the zero flag: set for success.

pub fn subtype(asm: &mut Masm) {
    let (shared, done) = (asm.near_label(), asm.near_label());
    asm.load(U32, RCX, RDX.at(offset!(ClassHead, supertype_offset)));
    dynasm!(asm; .arch x64; mov ecx, [r11 + rcx]; test cl, SUPERTYPE_OVERFLOW as i8);
    asm.jump_if(Test::AnyBits, shared);
    dynasm!(asm; .arch x64; cmp ecx, edx; ret);
    asm.bind(shared);
    dynasm!(asm; .arch x64; xor ecx, SUPERTYPE_OVERFLOW as i32);
    asm.branch(U32, RCX, Test::Equal, RDX, done);
    asm.load(U32, RCX, SCRATCH.at(offset!(ClassHead, secondary_supertypes.len)));
    asm.load(U32, SCRATCH, SCRATCH.at(offset!(ClassHead, secondary_supertypes.address)));
    let next = asm.here();
    dynasm!(asm; .arch x64; sub ecx, 1);
    asm.jump_if(Test::Below, done);
    asm.branch(U32, RDX, Test::NotEqual, SCRATCH.at(0).indexed(RCX, 2), next);
    asm.bind(done);
    asm.return_to_caller();
}

pub fn lock(asm: &mut Masm) {
    let (held, push, failed) = (asm.near_label(), asm.near_label(), asm.near_label());
    asm.copy(RDX, LOCK_TOP);
    asm.branch(Word, RDX, Test::Equal, THREAD.at(offset!(ThreadHead, lock_end)), failed);
    asm.copy(RCX, SCRATCH);
    asm.branch(U32, SCRATCH.at(0), Test::AnyBits, LOCKED, held);
    dynasm!(asm; .arch x64; lock bts DWORD [r11], LOCKED.trailing_zeros() as i8);
    asm.jump_if(Test::Below, failed);
    asm.bind(push);
    dynasm!(asm; .arch x64; mov [rdx], rcx; add rdx, 8; mov [r15 + LOCK_TOP.offset], rdx; xor ecx, ecx; ret);
    asm.bind(held);
    dynasm!(asm; .arch x64; mov rcx, [rdx - 8]; xor rcx, r11; cmp rcx, RECURSIVE_LOCK as i32);
    dynasm!(asm; .arch x64; lea rcx, [r11 + RECURSIVE_LOCK as i32]);
    asm.jump_if(Test::BelowOrEqual, push);
    asm.bind(failed);
    dynasm!(asm; .arch x64; or ecx, 1; ret);
}

pub fn unlock(asm: &mut Masm) {
    let (pop, failed) = (asm.near_label(), asm.near_label());
    asm.copy(RDX, LOCK_TOP);
    dynasm!(asm; .arch x64; sub rdx, 8; mov rcx, [rdx]; xor rcx, r11; cmp rcx, RECURSIVE_LOCK as i32);
    asm.jump_if(Test::Equal, pop);
    asm.jump_if(Test::Above, failed);
    dynasm!(asm; .arch x64
        ; push rax
        ; mov eax, [r11]
        ; and eax, !CONTENDED as i32
        ; lea ecx, [rax - LOCKED as i32]
        ; lock cmpxchg [r11], ecx
        ; pop rax
    );
    asm.jump_if(Test::NotEqual, failed);
    asm.bind(pop);
    asm.store(Word, LOCK_TOP, RDX);
    asm.bind(failed);
    asm.return_to_caller();
}

pub const ENTRY_STUB_SIZE: usize = 12;

/// Writes a stub that names `method` and jumps to `target`.
///
/// # Safety
/// `address` is a multiple of 4, and starts [`ENTRY_STUB_SIZE`] bytes that the caller owns.
pub unsafe fn write_entry_stub(address: u32, method: u32, target: u32) {
    // `mov eax, method; jmp target`, with a two-byte `nop` between them to align the distance.
    let [a, b, c, d] = method.to_le_bytes();
    // SAFETY: the caller's contract.
    unsafe {
        (address as usize as *mut [u8; 8]).write([0xb8, a, b, c, d, 0x66, 0x90, 0xe9]);
        retarget_entry_stub(address, target);
    }
}

/// # Safety
/// `address` is that of a live entry stub.
pub unsafe fn retarget_entry_stub(address: u32, target: u32) {
    let end = address + ENTRY_STUB_SIZE as u32;
    // SAFETY: the word is aligned, so a thread that runs the stub meanwhile sees the old or the new distance.
    unsafe { AtomicU32::from_ptr((end - 4) as usize as *mut u32) }.store(target.wrapping_sub(end), Ordering::Release);
}
