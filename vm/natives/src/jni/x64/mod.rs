//! What JNI needs to know of the System V calling convention for x86-64.

use merapi_runtime::{Thread, Value};

use crate::entry::Outcome;

/// A result of any type. It is returned in both result registers, so one function serves `CallIntMethod`,
/// `CallFloatMethod` and the rest.
#[repr(C)]
pub struct AnyResult(u64, f64);

impl Outcome for Value {
    type Raw = AnyResult;
    const ZERO: AnyResult = AnyResult(0, 0.0);

    #[inline]
    fn encode(self, thread: &Thread) -> AnyResult {
        let bits = match self {
            Self::Object(object) => object.encode(thread).0 as u64,
            primitive => primitive.to_bits(),
        };
        AnyResult(bits, f64::from_bits(bits))
    }
}

const CHECKING_FUNCTION_SIZE: usize = 16;

/// The function that has the call in `slot` checked, and then jumps to the real one with all arguments as they were.
pub fn checking_function(slot: usize) -> usize {
    (checking_functions as *const () as usize).next_multiple_of(CHECKING_FUNCTION_SIZE) + slot * CHECKING_FUNCTION_SIZE
}

#[unsafe(naked)]
unsafe extern "C" fn checking_functions() {
    std::arch::naked_asm!(
        ".set .Lslot, 0",
        ".rept {slots}",
        ".balign {size}",
        "mov r11d, OFFSET .Lslot",
        "jmp 2f",
        ".set .Lslot, .Lslot + 1",
        ".endr",
        "2:",
        ".irp register, rax, r9, r8, rcx, rdx, rsi, rdi",
        r"push \register",
        ".endr",
        "mov rdi, r11",
        "mov rsi, rsp",
        "sub rsp, 64",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        r"movsd [rsp + 8 * \n], xmm\n",
        ".endr",
        "call {check}",
        "mov r11, rax",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        r"movsd xmm\n, [rsp + 8 * \n]",
        ".endr",
        "add rsp, 64",
        ".irp register, rdi, rsi, rdx, rcx, r8, r9, rax",
        r"pop \register",
        ".endr",
        "jmp r11",
        slots = const super::table::SLOTS,
        size = const CHECKING_FUNCTION_SIZE,
        check = sym super::checks::check_call,
    )
}
