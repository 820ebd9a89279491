//! Faults and panics, and the reports that they leave.
//!
//! The VM uses no signal for its own work, so a fault is a crash, unless it is in a mapped file that `Unsafe` touched.

pub mod commands;
mod mapped_files;
mod places;
mod report;
mod sections;
#[cfg(target_arch = "x86_64")]
mod x64;

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

#[cfg(target_arch = "x86_64")]
use x64 as machine;

const FAULTS: [(c_int, &str); 4] =
    [(libc::SIGSEGV, "SIGSEGV"), (libc::SIGBUS, "SIGBUS"), (libc::SIGILL, "SIGILL"), (libc::SIGFPE, "SIGFPE")];
/// A signal stack is too small to find symbols on, and the thread's own may have overflowed.
const WORK_STACK_SIZE: usize = 1 << 20;

/// The place and the message of the first panic.
static PANIC: OnceLock<(String, String)> = OnceLock::new();

/// A signal that is being handled.
#[derive(Clone, Copy)]
struct Fault {
    signal: c_int,
    code: c_int,
    address: usize,
    registers: machine::Registers,
}

/// Makes faults and panics leave a report. A program that embeds the VM keeps the handlers that it has.
pub fn install() {
    for (signal, _) in FAULTS {
        // SAFETY: a zeroed `sigaction` is valid, and the call only fills it.
        let previous = unsafe {
            let mut previous: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &raw mut previous);
            previous.sa_sigaction
        };
        if [libc::SIG_DFL, libc::SIG_IGN].contains(&previous) || merapi_runtime::is_in_vm(previous) {
            catch(signal);
        }
    }
    // The report is written once the panic has aborted, where a second panic can be survived.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|place| format!("{}:{}", place.file(), place.line()));
        PANIC.get_or_init(|| (place.unwrap_or_default(), panic.payload_as_str().unwrap_or_default().to_owned()));
        catch(libc::SIGABRT);
        // No panic may unwind through generated code, whichever profile this was built with.
        std::process::abort();
    }));
}

fn catch(signal: c_int) {
    // SAFETY: a zeroed `sigaction` is valid, and the handler has the signature that `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = on_signal as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
        libc::sigaction(signal, &raw const action, std::ptr::null_mut());
    }
}

extern "C" fn on_signal(signal: c_int, info: &libc::siginfo_t, context: &mut libc::ucontext_t) {
    // SAFETY: the kernel has written the whole record.
    let address = unsafe { info.si_addr() } as usize;
    let fault = Fault { signal, code: info.si_code, address, registers: machine::Registers::of(context) };
    on_work_stack(&mut || {
        if mapped_files::excuse(&fault) {
            machine::skip_instruction(context);
        } else {
            report::write_and_die(&fault);
        }
    });
}

fn on_work_stack(mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: *mut c_void) {
        // SAFETY: the pointer is the one passed below.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() }
    }
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the mapping is new, and is used as a stack only until it is unmapped.
    unsafe {
        let stack = libc::mmap(std::ptr::null_mut(), WORK_STACK_SIZE, protection, flags, -1, 0);
        if stack == libc::MAP_FAILED {
            return work();
        }
        machine::call_on_stack((&raw mut work).cast(), run, stack.byte_add(WORK_STACK_SIZE));
        libc::munmap(stack, WORK_STACK_SIZE);
    }
}
