//! What native code sees of the VM: JNI, the `JVM_*` functions, and the native methods that the VM implements itself.

#[macro_use]
mod entry;

mod invoke;
mod jvm;
mod system;
