//! The `printf` family that the JDK's libraries import from the VM, and an embedding program's hook into it.

use std::ffi::{c_char, c_int};
use std::sync::OnceLock;

use merapi_flags::{Stream, log};

use super::abi::{VaList, variadic};

unsafe extern "C" {
    fn vsnprintf(buffer: *mut c_char, size: usize, format: *const c_char, arguments: *mut VaList) -> c_int;
    fn vfprintf(file: *mut libc::FILE, format: *const c_char, arguments: *mut VaList) -> c_int;
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
}

/// Takes the place of `vfprintf`.
pub type PrintHook = unsafe extern "C" fn(*mut libc::FILE, *const c_char, *mut VaList) -> c_int;

static HOOK: OnceLock<PrintHook> = OnceLock::new();

/// Sends the VM's messages, and those of the JDK's libraries, to `hook`.
pub fn set_print_hook(hook: PrintHook) {
    HOOK.get_or_init(|| hook);
    log::redirect(|stream, text| {
        type Variadic = unsafe extern "C" fn(*mut libc::FILE, *const c_char, ...) -> c_int;
        let length = c_int::try_from(text.len()).unwrap_or(c_int::MAX);
        // SAFETY: that is `jio_fprintf`'s true type, and the format reads no more than `length` bytes.
        unsafe {
            let print = std::mem::transmute::<unsafe extern "C" fn(), Variadic>(jio_fprintf);
            print(if stream == Stream::Out { stdout } else { stderr }, c"%.*s".as_ptr(), length, text.as_ptr());
        }
    });
}

/// Unlike `vsnprintf`, answers -1 when the text does not fit.
#[unsafe(no_mangle)]
unsafe extern "C" fn jio_vsnprintf(
    buffer: *mut c_char,
    size: isize,
    format: *const c_char,
    list: *mut VaList,
) -> c_int {
    if size <= 0 {
        return -1;
    }
    // SAFETY: the caller owes what `vsnprintf` needs.
    let length = unsafe { vsnprintf(buffer, size as usize, format, list) };
    if length as isize >= size { -1 } else { length }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn jio_vfprintf(file: *mut libc::FILE, format: *const c_char, list: *mut VaList) -> c_int {
    // SAFETY: the caller owes what `vfprintf` needs.
    unsafe { HOOK.get().copied().unwrap_or(vfprintf)(file, format, list) }
}

variadic!(#[unsafe(no_mangle)] fn jio_snprintf(3) => jio_vsnprintf);
variadic!(#[unsafe(no_mangle)] fn jio_fprintf(2) => jio_vfprintf);
