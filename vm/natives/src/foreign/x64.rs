//! The stubs for the System V calling convention on x86-64.

#![expect(clippy::useless_conversion, reason = "dynasm converts each register number")]

use std::mem::offset_of;

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};
use merapi_classfile::Kind;
use merapi_layout::call::LeafCall;
use merapi_layout::method::MethodHead;
use merapi_layout::thread::{POLL_ARMED, ThreadHead, state};
use merapi_runtime::calls;
use merapi_runtime::threading::barrier;

use super::upcalls::{self, Upcall};
use super::{Downcall, Storage, in_return_buffer};

type Assembler = VecAssembler<X64Relocation>;

const R11: u8 = 11;
const INTEGER_ARGUMENTS: [u8; 6] = [7, 6, 2, 1, 8, 9];
const VECTOR_ARGUMENTS: u8 = 8;
const STATE: i32 = offset_of!(ThreadHead, state) as i32;
const LAST_FRAME: i32 = offset_of!(ThreadHead, last_frame) as i32;
const LAST_PC: i32 = offset_of!(ThreadHead, last_pc) as i32;

/// From the fields of a `VMStorage`.
pub fn storage(kind: u8, index: u32) -> Storage {
    match (kind, index) {
        (0, _) => Storage::Integer(index as u8),
        (1, _) => Storage::Vector(index as u8),
        (3, _) => Storage::Stack(index),
        (4, 0) => Storage::Target,
        (4, 1) => Storage::ReturnBuffer,
        (4, 2) => Storage::CapturedState,
        _ => unreachable!("the library uses no storage of type {kind} at {index}"),
    }
}

/// How much of the return buffer a register takes.
pub fn buffered_size(storage: Storage) -> usize {
    if matches!(storage, Storage::Vector(_)) { 16 } else { 8 }
}

/// Where Java code passes these arguments.
fn incoming(kinds: impl Iterator<Item = Kind>) -> impl Iterator<Item = Storage> {
    let mut integers = INTEGER_ARGUMENTS.into_iter().map(Storage::Integer);
    let mut vectors = (0..VECTOR_ARGUMENTS).map(Storage::Vector);
    let mut stack = (0..).step_by(8).map(Storage::Stack);
    kinds.filter_map(move |kind| {
        if kind.is_floating() { vectors.next() } else { integers.next() }.or_else(|| stack.next())
    })
}

/// The code works at any address.
fn assemble(emit: impl FnOnce(&mut Assembler)) -> Vec<u8> {
    let mut asm = Assembler::new(0);
    emit(&mut asm);
    asm.finalize().expect("every label is bound")
}

/// A downcall's frame holds its `NativeEntryPoint`, and then each other argument that came in a register.
pub const ENTRY_POINT: i32 = -8;

struct Arguments<'d> {
    call: &'d Downcall,
    /// From the frame pointer.
    offsets: Vec<i32>,
}

impl Arguments<'_> {
    /// That of a heap segment is the address of its base, if any, plus the next one.
    fn load(&self, asm: &mut Assembler, register: u8, index: usize) {
        dynasm!(asm; .arch x64; mov Rq(register), [rbp + self.offsets[index]]);
        if self.call.arguments[index].0.is_reference() {
            dynasm!(asm; .arch x64; add Rq(register), [rbp + self.offsets[index + 1]]);
        }
    }

    /// Puts the argument for this purpose in `r11`, if there is one.
    fn load_for(&self, asm: &mut Assembler, purpose: Storage) -> bool {
        let index = self.call.arguments.iter().position(|&(_, storage)| storage == Some(purpose));
        index.inspect(|&index| self.load(asm, R11, index)).is_some()
    }

    fn spill(asm: &mut Assembler, call: &Downcall) -> Vec<i32> {
        let kinds = call.arguments.iter().map(|&(kind, _)| kind);
        let homes = (1..=kinds.len() as i32).map(|number| ENTRY_POINT - 8 * number).chain([ENTRY_POINT]);
        let spill = |(place, home)| {
            match place {
                Storage::Integer(register) => dynasm!(asm; .arch x64; mov [rbp + home], Rq(register)),
                Storage::Vector(register) => dynasm!(asm; .arch x64; movq [rbp + home], Rx(register)),
                Storage::Stack(at) => dynasm!(asm; .arch x64; mov r11, [rbp + 16 + at as i32]; mov [rbp + home], r11),
                _ => unreachable!("Java code passes arguments in registers or on the stack"),
            }
            home
        };
        incoming(kinds.chain([Kind::Reference])).zip(homes).map(spill).collect()
    }

    fn place(&self, asm: &mut Assembler) {
        for (index, &(_, storage)) in self.call.arguments.iter().enumerate() {
            match storage {
                Some(Storage::Integer(register)) => self.load(asm, register, index),
                Some(Storage::Vector(register)) => {
                    dynasm!(asm; .arch x64; movq Rx(register), QWORD [rbp + self.offsets[index]]);
                }
                Some(Storage::Stack(offset)) => {
                    self.load(asm, R11, index);
                    dynasm!(asm; .arch x64; mov [rsp + offset as i32], r11);
                }
                _ => {}
            }
        }
    }

    /// Fills the return buffer, and widens a plain result.
    fn take_results(&self, asm: &mut Assembler) {
        if self.load_for(asm, Storage::ReturnBuffer) {
            for (storage, offset) in in_return_buffer(&self.call.results) {
                match storage {
                    Storage::Integer(register) => dynasm!(asm; .arch x64; mov [r11 + offset as i32], Rq(register)),
                    Storage::Vector(register) => dynasm!(asm; .arch x64; movq [r11 + offset as i32], Rx(register)),
                    _ => unreachable!("results come in registers"),
                }
            }
        }
        // `linkToNative` returns an `int` for any narrower type.
        match self.call.result {
            Kind::Boolean => dynasm!(asm; .arch x64; test al, al; setnz al; movzx eax, al),
            Kind::Byte => dynasm!(asm; .arch x64; movsx eax, al),
            Kind::Char => dynasm!(asm; .arch x64; movzx eax, ax),
            Kind::Short => dynasm!(asm; .arch x64; movsx eax, ax),
            _ => {}
        }
    }
}

/// Passes the thread to a C function, and keeps both result registers until `after` has used its result.
fn call_keeping_results(asm: &mut Assembler, function: usize, after: impl FnOnce(&mut Assembler)) {
    dynasm!(asm; .arch x64; mov rbx, rax; movq r12, xmm0; mov rdi, r15; mov rax, QWORD function as i64; call rax);
    after(asm);
    dynasm!(asm; .arch x64; mov rax, rbx; movq xmm0, r12);
}

/// The code that `linkToNative` goes on to, in the Java convention. `r15` is the thread.
pub fn downcall(call: &Downcall) -> Vec<u8> {
    let end_on_stack = |&(_, storage): &(Kind, Option<Storage>)| {
        if let Some(Storage::Stack(at)) = storage { at as usize + 8 } else { 0 }
    };
    let frame_size = 8 * (1 + call.arguments.len()) + call.arguments.iter().map(end_on_stack).max().unwrap_or(0);
    assemble(|asm| {
        dynasm!(asm; .arch x64; push rbp; mov rbp, rsp; sub rsp, frame_size.next_multiple_of(16) as i32; inside:);
        let arguments = Arguments { call, offsets: Arguments::spill(asm, call) };
        arguments.place(asm);
        arguments.load_for(asm, Storage::Target);
        dynasm!(asm; .arch x64
            ; lea r10, [<inside]
            ; mov [r15 + LAST_PC], r10
            ; mov [r15 + LAST_FRAME], rbp
        );
        if call.changes_state {
            dynasm!(asm; .arch x64; mov DWORD [r15 + STATE], state::NATIVE as i32);
        }
        dynasm!(asm; .arch x64; call r11);

        arguments.take_results(asm);
        if call.arguments.iter().any(|&(_, storage)| storage == Some(Storage::CapturedState)) {
            call_keeping_results(asm, libc::__errno_location as *const () as usize, |asm| {
                arguments.load_for(asm, Storage::CapturedState);
                dynasm!(asm; .arch x64; mov eax, [rax]; mov [r11], eax);
            });
        }
        if call.changes_state {
            dynasm!(asm; .arch x64; mov DWORD [r15 + STATE], state::RUNNING as i32);
            if !barrier::is_available() {
                dynasm!(asm; .arch x64; mfence);
            }
            dynasm!(asm; .arch x64
                ; cmp QWORD [r15 + offset_of!(ThreadHead, poll) as i32], POLL_ARMED as i32
                ; je >stop
                ; leave
                ; ret
                ; stop:
            );
            call_keeping_results(asm, calls::leaf(LeafCall::YieldToSafepoint), |_| {});
        }
        dynasm!(asm; .arch x64; leave; ret);
    })
}

/// An upcall's frame holds the registers that C preserves, these, and then each argument that came in a register.
pub const OUTER_LAST_FRAME: i32 = -48;
pub const OUTER_LAST_PC: i32 = -56;
const OUTER_STATE: i32 = -64;
const RETURN_BUFFER: i32 = -96;

/// Puts an upcall's argument in `r11`, as wide as Java passes it.
fn load_for_java(asm: &mut Assembler, kind: Kind, storage: Storage, home: i32) {
    let at = if let Storage::Stack(offset) = storage { 16 + offset as i32 } else { home };
    match kind {
        _ if storage == Storage::ReturnBuffer => dynasm!(asm; .arch x64; lea r11, [rbp + RETURN_BUFFER]),
        Kind::Boolean => dynasm!(asm; .arch x64; xor r11d, r11d; cmp BYTE [rbp + at], 0; setnz r11b),
        Kind::Byte => dynasm!(asm; .arch x64; movsx r11d, BYTE [rbp + at]),
        Kind::Char => dynasm!(asm; .arch x64; movzx r11d, WORD [rbp + at]),
        Kind::Short => dynasm!(asm; .arch x64; movsx r11d, WORD [rbp + at]),
        Kind::Int | Kind::Float => dynasm!(asm; .arch x64; mov r11d, [rbp + at]),
        _ => dynasm!(asm; .arch x64; mov r11, [rbp + at]),
    }
}

/// A C function that calls the upcall's method handle.
pub(super) fn upcall(upcall: &Upcall) -> Vec<u8> {
    let homes = || upcall.arguments.iter().zip((1..).map(|number| RETURN_BUFFER - 8 * number));
    // Any argument may need both a home and a place among those that Java passes on the stack.
    let frame_size = (-RETURN_BUFFER as usize + 16 * upcall.arguments.len()).next_multiple_of(16);
    assemble(|asm| {
        dynasm!(asm; .arch x64; push rbp; mov rbp, rsp; push rbx; push r12; push r13; push r14; push r15);
        dynasm!(asm; .arch x64; lea rsp, [rbp - frame_size as i32]);
        for (&(_, storage), home) in homes() {
            match storage {
                Storage::Integer(register) => dynasm!(asm; .arch x64; mov [rbp + home], Rq(register)),
                Storage::Vector(register) => dynasm!(asm; .arch x64; movq [rbp + home], Rx(register)),
                _ => {}
            }
        }
        dynasm!(asm; .arch x64
            ; mov rax, QWORD upcalls::enter as *const () as i64
            ; call rax
            ; mov r15, rax
            ; mov [rbp + OUTER_STATE], edx
            ; mov rax, [r15 + LAST_FRAME]; mov [rbp + OUTER_LAST_FRAME], rax
            ; mov rax, [r15 + LAST_PC]; mov [rbp + OUTER_LAST_PC], rax
        );
        let kinds = [Kind::Reference].into_iter().chain(upcall.arguments.iter().map(|&(kind, _)| kind));
        for ((&(kind, storage), home), place) in homes().zip(incoming(kinds).skip(1)) {
            load_for_java(asm, kind, storage, home);
            match place {
                Storage::Integer(register) => dynasm!(asm; .arch x64; mov Rq(register), r11),
                Storage::Vector(register) => dynasm!(asm; .arch x64; movq Rx(register), r11),
                Storage::Stack(offset) => dynasm!(asm; .arch x64; mov [rsp + offset as i32], r11),
                _ => unreachable!("Java code passes arguments in registers or on the stack"),
            }
        }
        dynasm!(asm; .arch x64
            ; mov edi, upcall.target.slot().address() as i32
            ; mov rdi, [rdi]
            ; mov eax, upcall.invoke_basic.address() as i32
            ; call QWORD [rax + offset_of!(MethodHead, entry) as i32]
        );
        // A single result is already where C wants it.
        for (storage, offset) in in_return_buffer(&upcall.results).filter(|_| upcall.results.len() > 1) {
            let at = RETURN_BUFFER + offset as i32;
            match storage {
                Storage::Integer(register) => dynasm!(asm; .arch x64; mov Rq(register), [rbp + at]),
                Storage::Vector(register) => dynasm!(asm; .arch x64; movq Rx(register), QWORD [rbp + at]),
                _ => unreachable!("results go in registers"),
            }
        }
        dynasm!(asm; .arch x64
            ; mov rcx, [rbp + OUTER_LAST_FRAME]; mov [r15 + LAST_FRAME], rcx
            ; mov rcx, [rbp + OUTER_LAST_PC]; mov [r15 + LAST_PC], rcx
            ; mov ecx, [rbp + OUTER_STATE]; mov [r15 + STATE], ecx
            ; lea rsp, [rbp - 40]
            ; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp
            ; ret
        );
    })
}
