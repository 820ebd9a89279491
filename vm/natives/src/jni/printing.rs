//! The `printf` family that the JDK's libraries import from the VM, and an embedding program's hook into it.

use std::ffi::{VaList, c_char, c_int};
use std::sync::OnceLock;

use merapi_flags::{Stream, log};

unsafe extern "C" {
    fn vsnprintf(buffer: *mut c_char, size: usize, format: *const c_char, arguments: VaList) -> c_int;
    fn vfprintf(file: *mut libc::FILE, format: *const c_char, arguments: VaList) -> c_int;
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
}

/// Takes the place of `vfprintf`.
pub type PrintHook = unsafe extern "C" fn(*mut libc::FILE, *const c_char, VaList) -> c_int;

static HOOK: OnceLock<PrintHook> = OnceLock::new();

/// Sends the VM's messages, and those of the JDK's libraries, to `hook`.
pub fn set_print_hook(hook: PrintHook) {
    HOOK.get_or_init(|| hook);
    log::redirect(|stream, text| {
        let length = c_int::try_from(text.len()).unwrap_or(c_int::MAX);
        // SAFETY: the format reads no more than `length` bytes.
        unsafe {
            jio_fprintf(if stream == Stream::Out { stdout } else { stderr }, c"%.*s".as_ptr(), length, text.as_ptr());
        }
    });
}

/// Unlike `vsnprintf`, answers -1 when the text does not fit.
#[unsafe(no_mangle)]
unsafe extern "C" fn jio_vsnprintf(buffer: *mut c_char, size: isize, format: *const c_char, list: VaList) -> c_int {
    if size <= 0 {
        return -1;
    }
    // SAFETY: the caller owes what `vsnprintf` needs.
    let length = unsafe { vsnprintf(buffer, size as usize, format, list) };
    if length as isize >= size { -1 } else { length }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn jio_vfprintf(file: *mut libc::FILE, format: *const c_char, list: VaList) -> c_int {
    // SAFETY: the caller owes what `vfprintf` needs.
    unsafe { HOOK.get().copied().unwrap_or(vfprintf)(file, format, list) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn jio_snprintf(buffer: *mut c_char, size: isize, format: *const c_char, list: ...) -> c_int {
    // SAFETY: the caller owes what `snprintf` needs.
    unsafe { jio_vsnprintf(buffer, size, format, list) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn jio_fprintf(file: *mut libc::FILE, format: *const c_char, list: ...) -> c_int {
    // SAFETY: the caller owes what `fprintf` needs.
    unsafe { jio_vfprintf(file, format, list) }
}
