//! Native libraries: loading them, and the small services that they import.

pub(crate) mod binding;
mod diagnosis;

use std::ffi::{CStr, CString, c_char, c_void};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::ptr::NonNull;

use merapi_runtime::{JavaResult, exceptions};

/// An open shared library.
#[derive(Clone, Copy)]
pub(crate) struct Library(NonNull<c_void>);

// SAFETY: the dynamic linker's handles belong to the whole process.
unsafe impl Send for Library {}
// SAFETY: as above.
unsafe impl Sync for Library {}

impl Library {
    /// Runs the library's constructors, which may call JNI.
    pub fn open(path: &CStr) -> Result<Self, String> {
        // SAFETY: the path is a C string, and `dlerror` describes this thread's failure.
        NonNull::new(unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) }).map(Self).ok_or_else(|| unsafe {
            let error = CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned();
            error
                + &diagnosis::possible_cause(path)
                    .map(|cause| format!(" (Possible cause: {cause})"))
                    .unwrap_or_default()
        })
    }

    pub fn open_path(path: &Path) -> Result<Self, String> {
        Self::open(&CString::new(path.to_owned().into_os_string().into_vec()).map_err(|error| error.to_string())?)
    }

    pub fn handle(self) -> *mut c_void {
        self.0.as_ptr()
    }

    pub fn find(self, symbol: &CStr) -> Option<usize> {
        // SAFETY: the handle is open, and the name is a C string.
        NonNull::new(unsafe { libc::dlsym(self.0.as_ptr(), symbol.as_ptr()) }).map(|address| address.as_ptr() as usize)
    }
}

exports! {
    fn JVM_LoadLibrary([thread], path: &CStr, throws: bool) -> JavaResult<*mut c_void> {
        match thread.in_native(|| Library::open(path)) {
            Ok(library) => Ok(library.0.as_ptr()),
            Err(_) if !throws => Ok(std::ptr::null_mut()),
            Err(error) => {
                let message = format!("{}: {error}", path.to_string_lossy());
                Err(exceptions::throw(thread, "java/lang/UnsatisfiedLinkError", message))
            }
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_UnloadLibrary(library: *mut c_void) {
    // SAFETY: the library passes what `JVM_LoadLibrary` returned.
    unsafe { libc::dlclose(library) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_FindLibraryEntry(library: *mut c_void, symbol: *const c_char) -> *mut c_void {
    // SAFETY: the library passes a handle of the dynamic linker and a C string.
    unsafe { libc::dlsym(library, symbol) }
}

/// Paths on this platform need no conversion.
#[unsafe(no_mangle)]
extern "C" fn JVM_NativePath(path: *mut c_char) -> *mut c_char {
    path
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorCreate() -> Box<libc::pthread_mutex_t> {
    Box::new(libc::PTHREAD_MUTEX_INITIALIZER)
}

#[unsafe(no_mangle)]
extern "C" fn JVM_RawMonitorDestroy(_monitor: Option<Box<libc::pthread_mutex_t>>) {}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_RawMonitorEnter(monitor: *mut libc::pthread_mutex_t) -> i32 {
    // SAFETY: the library passes what `JVM_RawMonitorCreate` returned.
    unsafe { libc::pthread_mutex_lock(monitor) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn JVM_RawMonitorExit(monitor: *mut libc::pthread_mutex_t) {
    // SAFETY: the library passes a monitor that it has entered.
    unsafe { libc::pthread_mutex_unlock(monitor) };
}
