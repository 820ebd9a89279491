//! Boots, wires and shuts down the VM. The only way in is JNI's invocation interface.

mod boot;
mod embedding;
mod invocation;
mod out_of_memory;

pub use invocation::{JNI_CreateJavaVM, JNI_GetCreatedJavaVMs, JNI_GetDefaultJavaVMInitArgs};

/// What a launcher can do for the VM, more cheaply, before it starts the main thread.
pub fn prepare_while_single_threaded() {
    merapi_runtime::threading::barrier::prepare();
    // By default the C heap of each thread but the first grows by one page at a time, with a system call for each.
    // SAFETY: this only tunes the allocator.
    unsafe { libc::mallopt(libc::M_TOP_PAD, 1 << 20) };
    merapi_flags::Host::anticipate();
}
