//! The registers and instructions of x86-64.

use std::ffi::{c_int, c_void};
use std::fmt;

use iced_x86::{Decoder, DecoderOptions};

const LONGEST_INSTRUCTION: usize = 15;

#[derive(Clone, Copy)]
pub struct Registers([libc::greg_t; 23]);

impl Registers {
    pub fn of(context: &libc::ucontext_t) -> Self {
        Self(context.uc_mcontext.gregs)
    }

    fn get(&self, register: c_int) -> usize {
        self.0[register as usize] as usize
    }

    pub fn pc(&self) -> usize {
        self.get(libc::REG_RIP)
    }

    pub fn sp(&self) -> usize {
        self.get(libc::REG_RSP)
    }

    pub fn fp(&self) -> usize {
        self.get(libc::REG_RBP)
    }
}

macro_rules! named {
    ($($register:ident)*) => { [$((&stringify!($register)["REG_".len()..], libc::$register)),*] };
}

impl fmt::Display for Registers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let registers = named!(
            REG_RAX REG_RBX REG_RCX REG_RDX REG_RSP REG_RBP REG_RSI REG_RDI
            REG_R8 REG_R9 REG_R10 REG_R11 REG_R12 REG_R13 REG_R14 REG_R15 REG_RIP REG_EFL
        );
        registers.chunks(4).try_for_each(|row| {
            let cells: Vec<_> =
                row.iter().map(|&(name, index)| format!("{name:3}={:#018x}", self.get(index))).collect();
            writeln!(f, "{}", cells.join(", "))
        })
    }
}

/// Makes the interrupted thread go on after the instruction that faulted.
pub fn skip_instruction(context: &mut libc::ucontext_t) {
    let pc = &mut context.uc_mcontext.gregs[libc::REG_RIP as usize];
    // SAFETY: the instruction is readable, and the decoder reads no further than its end.
    let code = unsafe { std::slice::from_raw_parts(*pc as *const u8, LONGEST_INSTRUCTION) };
    *pc += Decoder::new(64, code, DecoderOptions::NONE).decode().len() as i64;
}

/// Calls `function(argument)` below `top`, so that an unwinder still finds its way to the first stack.
///
/// # Safety
/// `top` ends an unused stack, and is a multiple of 16.
#[unsafe(naked)]
pub unsafe extern "C" fn call_on_stack(argument: *mut c_void, function: extern "C" fn(*mut c_void), top: *mut c_void) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}
