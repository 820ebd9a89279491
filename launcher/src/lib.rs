//! The executables. `java` reaches the VM only through the JNI invocation interface.

pub mod home;
pub mod java;

/// A failure is the complete message for standard error; the process then exits with status 1.
pub type Result<T> = std::result::Result<T, String>;
