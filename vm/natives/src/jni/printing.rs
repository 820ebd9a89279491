//! The `printf` family that the JDK's libraries import from the VM.

use std::ffi::{c_char, c_int};

use super::abi::{VaList, variadic};

unsafe extern "C" {
    fn vsnprintf(buffer: *mut c_char, size: usize, format: *const c_char, arguments: *mut VaList) -> c_int;
    fn vfprintf(file: *mut libc::FILE, format: *const c_char, arguments: *mut VaList) -> c_int;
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
    unsafe { vfprintf(file, format, list) }
}

variadic!(#[unsafe(no_mangle)] fn jio_snprintf(3) => jio_vsnprintf);
variadic!(#[unsafe(no_mangle)] fn jio_fprintf(2) => jio_vfprintf);
