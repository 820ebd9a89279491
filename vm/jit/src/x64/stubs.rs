//! The frameless stubs that only optimised code calls.

use std::mem::offset_of;

use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynasmApi, DynasmLabelApi, VecAssembler, dynasm};
use merapi_layout::class::{ClassHead, SUPERTYPE_OVERFLOW};
use merapi_layout::method::MethodHead;
use merapi_layout::thread::ThreadHead;
use merapi_runtime::code_cache;

use crate::frames::FORMAT;

const SCRATCH: i32 = offset_of!(ThreadHead, scratch) as i32;

/// See [`merapi_backend::Symbol::FindSupertype`].
pub(crate) fn find_supertype() -> usize {
    let mut asm = VecAssembler::<X64Relocation>::new(0);
    dynasm!(asm; .arch x64
        ; push rax
        ; push rcx
        ; mov [r15 + SCRATCH], rsi
        ; mov eax, [rsi + offset_of!(ClassHead, supertype_offset) as i32]
        ; mov eax, [rdi + rax]
        ; xor eax, esi
        ; cmp eax, SUPERTYPE_OVERFLOW as i32
        ; je >done
        ; mov eax, [rdi + offset_of!(ClassHead, secondary_supertypes.address) as i32]
        ; mov ecx, [rdi + offset_of!(ClassHead, secondary_supertypes.len) as i32]
        ; next:
        ; sub ecx, 1
        ; jb >absent
        ; cmp esi, [rax + rcx * 4]
        ; jne <next
        ; done:
        ; pop rcx
        ; pop rax
        ; ret
        ; absent:
        ; mov QWORD [r15 + SCRATCH], 0
        ; jmp <done
    );
    install("find supertype", &asm.finalize().expect("every label is bound"))
}

/// See [`merapi_backend::Symbol::InterfaceMiss`].
pub(crate) fn interface_miss() -> usize {
    const { assert!(offset_of!(MethodHead, entry) == 0) };
    install("interface miss", &merapi_baseline::interface_miss_stub().to_ne_bytes())
}

/// These make no frame, so their blob's format is never used.
fn install(name: &str, bytes: &[u8]) -> usize {
    let blob = code_cache::allocate_stub(bytes.len(), &FORMAT.0);
    blob.write(bytes);
    code_cache::name_for_profilers(blob.start(), bytes.len(), || format!("stub {name}"));
    blob.start()
}
