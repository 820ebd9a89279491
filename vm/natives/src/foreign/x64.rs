//! The stubs for the System V calling convention on x86-64.

#![expect(clippy::useless_conversion, reason = "dynasm converts each register number")]

use std::mem::offset_of;

use dynasmrt::x64::Assembler;
use dynasmrt::{DynasmApi, DynasmLabelApi, ExecutableBuffer, dynasm};
use merapi_classfile::Kind;
use merapi_layout::call::LeafCall;
use merapi_layout::thread::{POLL_ARMED, ThreadHead, state};
use merapi_runtime::calls;

use super::upcalls::{self, Upcall};
use super::{Downcall, Storage, in_return_buffer};

const RAX: u8 = 0;
const RDX: u8 = 2;
const INTEGER_ARGUMENTS: [u8; 6] = [7, 6, RDX, 1, 8, 9];
const VECTOR_ARGUMENTS: u8 = 8;
/// A native method's function is given the `JNIEnv*` and its class first.
const HIDDEN_ARGUMENTS: usize = 2;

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

/// Where a native method's function finds its Java arguments.
fn incoming(kinds: impl Iterator<Item = Kind>) -> impl Iterator<Item = Storage> {
    let mut integers = INTEGER_ARGUMENTS.into_iter().skip(HIDDEN_ARGUMENTS).map(Storage::Integer);
    let mut vectors = (0..VECTOR_ARGUMENTS).map(Storage::Vector);
    let mut stack = (0..).step_by(8).map(Storage::Stack);
    kinds.filter_map(move |kind| {
        if kind.is_floating() { vectors.next() } else { integers.next() }.or_else(|| stack.next())
    })
}

fn assemble(emit: impl FnOnce(&mut Assembler)) -> Option<ExecutableBuffer> {
    let mut asm = Assembler::new().ok()?;
    emit(&mut asm);
    asm.finalize().ok()
}

/// Jumps to the address in a field of the last argument.
pub fn dispatcher(kinds: impl Iterator<Item = Kind>, field: u32) -> Option<ExecutableBuffer> {
    assemble(|asm| {
        match incoming(kinds).last() {
            Some(Storage::Integer(register)) => dynasm!(asm; .arch x64; mov rax, [Rq(register)]),
            Some(Storage::Stack(offset)) => dynasm!(asm; .arch x64; mov rax, [rsp + 8 + offset as i32]; mov rax, [rax]),
            _ => unreachable!("the last argument is the entry point"),
        }
        dynasm!(asm; .arch x64; jmp QWORD [rax + field as i32]);
    })
}

/// A downcall's frame holds the thread, the result and then each argument that came in a register.
const THREAD: i32 = -8;
const RESULT: i32 = -16;

struct Arguments<'d> {
    call: &'d Downcall,
    /// From the frame pointer.
    offsets: Vec<i32>,
}

impl Arguments<'_> {
    /// Puts an argument in `r11`. That of a heap segment is the address of its base, if any, plus the next one.
    fn load(&self, asm: &mut Assembler, index: usize) {
        dynasm!(asm; .arch x64; mov r11, [rbp + self.offsets[index]]);
        if self.call.arguments[index].0.is_reference() {
            dynasm!(asm; .arch x64; test r11, r11; jz >native; mov r11, [r11]; native:; add r11, [rbp + self.offsets[index + 1]]);
        }
    }

    fn load_for(&self, asm: &mut Assembler, purpose: Storage) -> bool {
        let index = self.call.arguments.iter().position(|&(_, storage)| storage == Some(purpose));
        index.inspect(|&index| self.load(asm, index)).is_some()
    }
}

/// A function for `linkToNative`, which is called with no change of thread state.
pub fn downcall(call: &Downcall) -> Option<ExecutableBuffer> {
    const STATE: i32 = offset_of!(ThreadHead, state) as i32;
    let end_on_stack = |&(_, storage): &(Kind, Option<Storage>)| {
        if let Some(Storage::Stack(at)) = storage { at as usize + 8 } else { 0 }
    };
    let frame_size =
        -RESULT as usize + 8 * call.arguments.len() + call.arguments.iter().map(end_on_stack).max().unwrap_or(0);
    assemble(|asm| {
        dynasm!(asm; .arch x64; push rbp; mov rbp, rsp; sub rsp, frame_size.next_multiple_of(16) as i32; mov [rbp + THREAD], rdi);
        let mut arguments = Arguments { call, offsets: Vec::new() };
        for (place, number) in incoming(call.arguments.iter().map(|&(kind, _)| kind)).zip(1..) {
            let spill = RESULT - 8 * number;
            match place {
                Storage::Integer(register) => dynasm!(asm; .arch x64; mov [rbp + spill], Rq(register)),
                Storage::Vector(register) => dynasm!(asm; .arch x64; movq [rbp + spill], Rx(register)),
                _ => {}
            }
            arguments.offsets.push(if let Storage::Stack(offset) = place { 16 + offset as i32 } else { spill });
        }
        for (index, &(_, storage)) in call.arguments.iter().enumerate() {
            let Some(storage @ (Storage::Integer(_) | Storage::Vector(_) | Storage::Stack(_))) = storage else {
                continue;
            };
            arguments.load(asm, index);
            match storage {
                Storage::Integer(register) => dynasm!(asm; .arch x64; mov Rq(register), r11),
                Storage::Vector(register) => dynasm!(asm; .arch x64; movq Rx(register), r11),
                Storage::Stack(offset) => dynasm!(asm; .arch x64; mov [rsp + offset as i32], r11),
                _ => {}
            }
        }
        arguments.load_for(asm, Storage::Target);
        if call.changes_state {
            dynasm!(asm; .arch x64; mov r10, [rbp + THREAD]; mov DWORD [r10 + STATE], state::NATIVE as i32);
        }
        dynasm!(asm; .arch x64; call r11);

        save_results(asm, &arguments);
        if call.arguments.iter().any(|&(_, storage)| storage == Some(Storage::CapturedState)) {
            dynasm!(asm; .arch x64; mov rax, QWORD libc::__errno_location as *const () as i64; call rax; mov eax, [rax]);
            arguments.load_for(asm, Storage::CapturedState);
            dynasm!(asm; .arch x64; mov [r11], eax);
        }
        if call.changes_state {
            dynasm!(asm; .arch x64
                ; mov rdi, [rbp + THREAD]
                ; mov eax, state::RUNNING as i32
                ; xchg [rdi + STATE], eax
                ; cmp QWORD [rdi + offset_of!(ThreadHead, poll) as i32], POLL_ARMED as i32
                ; jne >running
                ; mov rax, QWORD calls::leaf(LeafCall::YieldToSafepoint) as i64
                ; call rax
                ; running:
            );
        }
        dynasm!(asm; .arch x64; mov rax, [rbp + RESULT]; movq xmm0, rax; leave; ret);
    })
}

fn save_results(asm: &mut Assembler, arguments: &Arguments<'_>) {
    if arguments.load_for(asm, Storage::ReturnBuffer) {
        for (storage, offset) in in_return_buffer(&arguments.call.results) {
            match storage {
                Storage::Integer(register) => dynasm!(asm; .arch x64; mov [r11 + offset as i32], Rq(register)),
                Storage::Vector(register) => dynasm!(asm; .arch x64; movq [r11 + offset as i32], Rx(register)),
                _ => unreachable!("results come in registers"),
            }
        }
    }
    // `linkToNative` returns an `int` for any narrower type.
    match arguments.call.result {
        Kind::Boolean => dynasm!(asm; .arch x64; test al, al; setnz al; movzx eax, al),
        Kind::Byte => dynasm!(asm; .arch x64; movsx eax, al),
        Kind::Char => dynasm!(asm; .arch x64; movzx eax, ax),
        Kind::Short => dynasm!(asm; .arch x64; movsx eax, ax),
        Kind::Float | Kind::Double => dynasm!(asm; .arch x64; movq rax, xmm0),
        _ => {}
    }
    dynasm!(asm; .arch x64; mov [rbp + RESULT], rax);
}

/// An upcall's arguments, and then its results.
#[repr(C, align(16))]
pub struct Registers {
    integers: [u64; 10],
    vectors: [u64; VECTOR_ARGUMENTS as usize],
    stack: *const u8,
}

impl Registers {
    pub fn argument(&self, storage: Storage) -> u64 {
        match storage {
            Storage::Integer(register) => self.integers[usize::from(register)],
            Storage::Vector(register) => self.vectors[usize::from(register)],
            // SAFETY: the caller passed what the upcall's descriptor says, each in a slot of eight bytes.
            Storage::Stack(offset) => unsafe { self.stack.add(offset as usize).cast::<u64>().read() },
            _ => unreachable!("native code passes arguments in registers or on the stack"),
        }
    }

    pub fn set_result(&mut self, storage: Storage, bits: u64) {
        match storage {
            Storage::Integer(register) => self.integers[usize::from(register)] = bits,
            Storage::Vector(register) => self.vectors[usize::from(register)] = bits,
            _ => unreachable!("results go in registers"),
        }
    }
}

pub fn upcall(upcall: &Upcall) -> Option<ExecutableBuffer> {
    let integer = |register: u8| (offset_of!(Registers, integers) + 8 * usize::from(register)) as i32;
    let vector = |register: u8| (offset_of!(Registers, vectors) + 8 * usize::from(register)) as i32;
    assemble(|asm| {
        dynasm!(asm; .arch x64; push rbp; mov rbp, rsp; sub rsp, size_of::<Registers>() as i32);
        for register in INTEGER_ARGUMENTS {
            dynasm!(asm; .arch x64; mov [rsp + integer(register)], Rq(register));
        }
        for register in 0..VECTOR_ARGUMENTS {
            dynasm!(asm; .arch x64; movq [rsp + vector(register)], Rx(register));
        }
        dynasm!(asm; .arch x64
            ; lea rax, [rbp + 16]
            ; mov [rsp + offset_of!(Registers, stack) as i32], rax
            ; mov rdi, QWORD std::ptr::from_ref(upcall) as i64
            ; mov rsi, rsp
            ; mov rax, QWORD upcalls::enter as *const () as i64
            ; call rax
            ; mov rax, [rsp + integer(RAX)]
            ; mov rdx, [rsp + integer(RDX)]
            ; movq xmm0, [rsp + vector(0)]
            ; movq xmm1, [rsp + vector(1)]
            ; leave
            ; ret
        );
    })
}
