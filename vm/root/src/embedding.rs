//! What a program that embeds the VM may leave unsaid, or ask for, beyond a launcher's options.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::mem::transmute;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use jni_sys::JavaVMOption;
use merapi_natives::PrintHook;
use merapi_runtime::shutdown;

/// The file that holds the VM, by the path under which it was loaded.
fn own_path() -> Option<&'static Path> {
    // SAFETY: a zeroed record is valid. On success it names a file, for as long as that stays loaded.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        let is_known = libc::dladdr(own_path as *const c_void, &raw mut found) != 0;
        is_known.then(|| Path::new(OsStr::from_bytes(CStr::from_ptr(found.dli_fname).to_bytes())))
    }
}

/// The home in whose `lib/server` the library lies, or else the JDK that the environment names.
pub(crate) fn java_home() -> Option<PathBuf> {
    // A cached home holds a link to the library, and a program's own folder may hold a link into a home.
    let paths = own_path().into_iter().flat_map(|path| [std::path::absolute(path), fs::canonicalize(path)]).flatten();
    let homes = paths.filter_map(|path| Some(path.parent()?.parent()?.parent()?.to_owned()));
    let named = ["MERAPI_JDK", "JAVA_HOME"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    homes.chain(named).find(|home| home.join("lib/modules").is_file())
}

/// # Safety
/// If the option is `exit`, `abort` or `vfprintf`, its `extraInfo` is null or the function that JNI specifies.
pub(crate) unsafe fn take_hook(text: &OsStr, option: &JavaVMOption) {
    let hook = option.extraInfo;
    // SAFETY: the caller's contract.
    unsafe {
        match text.as_bytes() {
            b"exit" => shutdown::set_exit_hook(transmute::<*mut c_void, Option<extern "C" fn(c_int)>>(hook)),
            _ if hook.is_null() => {}
            b"abort" => shutdown::set_abort_hook(transmute::<*mut c_void, extern "C" fn()>(hook)),
            b"vfprintf" => merapi_natives::set_print_hook(transmute::<*mut c_void, PrintHook>(hook)),
            _ => {}
        }
    }
}
