//! What JNI needs to know of the System V calling convention for x86-64.

use merapi_runtime::{Thread, Value};

use crate::entry::Outcome;

const INTEGER_REGISTERS_END: u32 = 6 * 8;
const FLOAT_REGISTERS_END: u32 = INTEGER_REGISTERS_END + 8 * 16;

/// What a `va_list` parameter points to.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct VaList {
    integer_offset: u32,
    float_offset: u32,
    stack: *const u64,
    registers: *const u8,
}

impl VaList {
    /// The next `double`'s bits, or the next integer or pointer.
    ///
    /// # Safety
    /// The caller passed one more argument of that sort.
    #[inline]
    pub unsafe fn next(&mut self, is_float: bool) -> u64 {
        let (offset, end, step) = if is_float {
            (&mut self.float_offset, FLOAT_REGISTERS_END, 16)
        } else {
            (&mut self.integer_offset, INTEGER_REGISTERS_END, 8)
        };
        // SAFETY: the argument is in the saved registers while some are left, and otherwise next on the stack.
        unsafe {
            if *offset < end {
                *offset += step;
                self.registers.add((*offset - step) as usize).cast::<u64>().read()
            } else {
                self.stack = self.stack.add(1);
                self.stack.sub(1).read()
            }
        }
    }
}

/// Defines a C-variadic function, which stable Rust cannot. It has `$fixed` integer parameters, and calls `$target`
/// with them and a `va_list`, which goes in the register `$list`.
macro_rules! variadic {
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident(2) => $target:path) => {
        variadic!($(#[$attribute])* $visibility fn $name(2, "rdx") => $target);
    };
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident(3) => $target:path) => {
        variadic!($(#[$attribute])* $visibility fn $name(3, "rcx") => $target);
    };
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident(4) => $target:path) => {
        variadic!($(#[$attribute])* $visibility fn $name(4, "r8") => $target);
    };
    ($(#[$attribute:meta])* $visibility:vis fn $name:ident($fixed:literal, $list:literal) => $target:path) => {
        $(#[$attribute])*
        #[unsafe(naked)]
        $visibility unsafe extern "C" fn $name() {
            std::arch::naked_asm!(
                ".cfi_startproc",
                "push rbp",
                ".cfi_def_cfa_offset 16",
                ".cfi_offset rbp, -16",
                "mov rbp, rsp",
                ".cfi_def_cfa_register rbp",
                "sub rsp, 208",
                "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx",
                "mov [rsp + 32], r8",
                "mov [rsp + 40], r9",
                ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
                r"movsd [rsp + 48 + 16 * \n], xmm\n",
                ".endr",
                "mov dword ptr [rsp + 176], {integer_offset}",
                "mov dword ptr [rsp + 180], 48",
                "lea rax, [rbp + 16]",
                "mov [rsp + 184], rax",
                "mov [rsp + 192], rsp",
                concat!("lea ", $list, ", [rsp + 176]"),
                "call {target}",
                "leave",
                ".cfi_def_cfa rsp, 8",
                "ret",
                ".cfi_endproc",
                integer_offset = const 8 * $fixed,
                target = sym $target,
            )
        }
    };
}
pub(super) use variadic;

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
