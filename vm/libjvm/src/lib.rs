//! The VM as `libjvm.so`, for programs that embed it.

pub use merapi_vm::{JNI_CreateJavaVM, JNI_GetCreatedJavaVMs, JNI_GetDefaultJavaVMInitArgs};
