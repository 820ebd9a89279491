//! The Java Native Interface.

pub(crate) mod arrays;
pub(crate) mod buffers;
mod calls;
mod checks;
pub(crate) mod classes;
mod errors;
mod fields;
pub(crate) mod java_vm;
pub(crate) mod printing;
pub(crate) mod references;
mod strings;
mod table;
#[cfg(target_arch = "x86_64")]
mod x64;

use jni_sys::{JNI_ERR, JNI_OK};
use merapi_flags::flag;
use merapi_runtime::{JavaResult, Thread, exceptions, options};
#[cfg(target_arch = "x86_64")]
use x64 as abi;

pub(crate) fn table_address() -> usize {
    if options().flags.get(flag::CheckJNICalls) { checks::table_address() } else { table::address() }
}

/// What a function returns that reports success with a number.
fn status<T>(result: JavaResult<T>) -> i32 {
    if result.is_ok() { JNI_OK } else { JNI_ERR }
}

/// Runs `work`, which may call Java, for native code that has ignored an exception. A new exception replaces that one.
fn despite_exception<T>(thread: &mut Thread, work: impl FnOnce(&mut Thread) -> JavaResult<T>) -> JavaResult<T> {
    let ignored = thread.take_exception();
    let result = work(thread)?;
    let _still_thrown = ignored.map(|exception| thread.throw(exception));
    Ok(result)
}

/// A copy of `values` and a terminating zero, which the caller frees with `free`.
fn copy_out<T: Copy + Default>(values: impl ExactSizeIterator<Item = T>) -> Option<*mut T> {
    let length = values.len();
    // SAFETY: the block has room for every value that is written, and for the terminator.
    unsafe {
        let copy = std::ptr::NonNull::new(libc::malloc((length + 1) * size_of::<T>()).cast::<T>())?.as_ptr();
        values.enumerate().for_each(|(index, value)| copy.add(index).write(value));
        copy.add(length).write(T::default());
        Some(copy)
    }
}

/// Hands native code a [copy](copy_out), and says so through its optional `isCopy` parameter.
fn hand_out<T>(thread: &mut Thread, copy: Option<*mut T>, is_copy: *mut u8) -> JavaResult<*mut T> {
    report(is_copy, 1);
    copy.ok_or_else(|| exceptions::throw(thread, "java/lang/OutOfMemoryError", "C heap space"))
}

/// Stores a result for a caller that may not want it.
pub(crate) fn report<T>(place: *mut T, value: T) {
    if !place.is_null() {
        // SAFETY: JNI requires such a pointer to be null or valid.
        unsafe { place.write(value) }
    }
}
