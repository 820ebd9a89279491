//! What native code sees of the VM: JNI, the `JVM_*` functions, and the native methods that the VM implements itself.

#[macro_use]
mod entry;

pub mod agents;
mod foreign;
mod inflater;
mod invoke;
mod jni;
mod jvm;
mod library;
mod memory;
mod system;
mod unsupported;

pub use jni::java_vm::{set_java_vm, supports_version};
pub use jni::printing::{PrintHook, set_print_hook};
use merapi_runtime::hooks::{self, NativeBinding};
use merapi_runtime::{Handle, JavaResult, MethodRef, Thread};

struct Natives;

impl hooks::Natives for Natives {
    fn look_up(&self, thread: &mut Thread, method: MethodRef) -> JavaResult<NativeBinding> {
        library::binding::look_up(thread, method)
    }

    fn jni_functions(&self) -> usize {
        jni::table_address()
    }

    fn attach_agent(&self, thread: &mut Thread, library: &str, is_path: bool, options: &str) -> Result<i32, String> {
        agents::attach(thread, library, is_path, options)
    }
}

/// Readies native methods, before any thread attaches.
pub fn start() -> Result<(), String> {
    hooks::set_natives(&Natives);
    library::binding::open_libjava()
}

/// The object behind a `jobject`.
///
/// # Safety
/// `reference` is null, or a reference that the current thread may use.
pub unsafe fn resolve_reference(thread: &Thread, reference: usize) -> Option<Handle> {
    // SAFETY: the caller's contract.
    unsafe { entry::JniRef(reference).resolve(thread) }
}
