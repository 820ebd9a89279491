//! The `JavaVM`, and the versions of JNI that it serves.

use std::sync::atomic::{AtomicPtr, Ordering};

use jni_sys::{
    JNI_OK, JNI_VERSION_1_1, JNI_VERSION_1_2, JNI_VERSION_1_4, JNI_VERSION_1_6, JNI_VERSION_1_8, JNI_VERSION_9,
    JNI_VERSION_10, JNI_VERSION_19, JNI_VERSION_20, JNI_VERSION_21, JNI_VERSION_24, JavaVM,
};

use merapi_runtime::release;

use super::report;
use crate::entry::Env;

const VERSIONS: [i32; 11] = [
    JNI_VERSION_1_1,
    JNI_VERSION_1_2,
    JNI_VERSION_1_4,
    JNI_VERSION_1_6,
    JNI_VERSION_1_8,
    JNI_VERSION_9,
    JNI_VERSION_10,
    JNI_VERSION_19,
    JNI_VERSION_20,
    JNI_VERSION_21,
    JNI_VERSION_24,
];

static JAVA_VM: AtomicPtr<JavaVM> = AtomicPtr::new(std::ptr::null_mut());

/// Sets what `GetJavaVM` answers.
pub fn set_java_vm(vm: *mut JavaVM) {
    JAVA_VM.store(vm, Ordering::Release);
}

pub(crate) fn java_vm() -> *mut JavaVM {
    JAVA_VM.load(Ordering::Acquire)
}

#[unsafe(export_name = "JVM_IsSupportedJNIVersion")]
pub extern "C" fn supports_version(version: i32) -> bool {
    // Until the VM is created, its JDK is unknown.
    VERSIONS.contains(&version) && (java_vm().is_null() || version <= release().jni_version)
}

pub(super) extern "C" fn version(_: Env) -> i32 {
    release().jni_version
}

pub(super) extern "C" fn get(_: Env, vm: *mut *mut JavaVM) -> i32 {
    report(vm, java_vm());
    JNI_OK
}
