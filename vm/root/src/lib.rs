//! Boots, wires and shuts down the VM. The only way in is JNI's invocation interface.

mod boot;
mod embedding;
mod invocation;
mod out_of_memory;

pub use invocation::{JNI_CreateJavaVM, JNI_GetCreatedJavaVMs, JNI_GetDefaultJavaVMInitArgs};
pub use merapi_runtime::threading::barrier::prepare as prepare_while_single_threaded;
pub use merapi_runtime::threading::lifecycle::SHADOW_ZONE;
