//! What lies at an address.

use std::ffi::{CStr, c_char, c_void};

use merapi_layout::address_map::{CODE_CACHE, ENTRY_STUBS};
use merapi_runtime::code_cache;
use merapi_runtime::is_in_vm;

pub(crate) fn is_generated(address: usize) -> bool {
    CODE_CACHE.contains(address) || ENTRY_STUBS.contains(address)
}

/// A frame's line, as in `C  [libz.so.1+0x1f2e]  inflate+0x4e`.
pub(crate) fn describe(pc: usize) -> String {
    if is_generated(pc) {
        let blob = code_cache::find_blob(pc + 1).map(|blob| format!(" [{:#x}+{:#x}]", blob.start(), pc - blob.start()));
        return format!("J  {pc:#018x}{}", blob.unwrap_or_default());
    }
    // SAFETY: a zeroed record is valid, and the call only fills it.
    let mut found: libc::Dl_info = unsafe { std::mem::zeroed() };
    // SAFETY: any address may be asked about.
    if unsafe { libc::dladdr(pc as *const c_void, &raw mut found) } == 0 {
        return format!("C  {pc:#018x}");
    }
    // SAFETY: the linker's names are null or C strings.
    let text = |name: *const c_char| (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) }.to_string_lossy());
    let path = text(found.dli_fname).unwrap_or_default();
    let file = path.rsplit('/').next().unwrap_or_default();
    let symbol = text(found.dli_sname).map(|name| format!("  {name}+{:#x}", pc - found.dli_saddr as usize));
    let kind = if is_in_vm(pc) { 'V' } else { 'C' };
    format!("{kind}  [{file}+{:#x}]{}", pc - found.dli_fbase as usize, symbol.unwrap_or_default())
}
