//! Exceptions.

use std::ffi::CStr;

use jni_sys::{JNI_ERR, JNI_OK};
use merapi_classfile::descriptor;
use merapi_flags::{Stream, log};
use merapi_runtime::{ClassRef, Handle, Thread, exceptions, known, shutdown, strings};

use crate::entry::Env;

pub(super) fn print_stack(thread: &Thread) {
    thread.for_each_activation(|activation| log::say!(Out, "\tat {activation}"));
}

pub(super) fn stop(thread: &Thread, reason: &str) -> ! {
    log::say!(Out, "FATAL ERROR in native method: {reason}");
    print_stack(thread);
    shutdown::announce_abort();
    std::process::abort()
}

entries! {
    pub fn throw(thread, exception: Option<Handle>) -> i32 {
        exception.map(|exception| thread.throw(exception)).map_or(JNI_ERR, |_| JNI_OK)
    }

    pub fn throw_new(thread, class: ClassRef, message: Option<&CStr>) -> i32 {
        thread.take_exception();
        let descriptor = if message.is_some() { "(Ljava/lang/String;)V" } else { "()V" };
        if class.declared_method(b"<init>", descriptor.as_bytes()).is_none() {
            let parameters = descriptor::external_parameters(descriptor.as_bytes());
            let absent = format!("{}: method 'void <init>({parameters})' not found", *class);
            let _thrown = exceptions::throw(thread, "java/lang/NoSuchMethodError", absent);
            return JNI_ERR;
        }
        let message = message.map(|message| strings::from_modified_utf8(thread, message.to_bytes())).transpose();
        let exception = message.and_then(|message| exceptions::create(thread, class, message, None));
        super::status(exception.map(|exception| thread.throw(exception)))
    }

    pub fn occurred(thread) -> Option<Handle> {
        thread.pending_exception()
    }

    pub fn describe(thread) {
        let Some(exception) = thread.take_exception() else { return };
        let name = thread.object().and_then(|object| object.reference(thread, &known::THREAD_NAME));
        let name = name.map(|name| format!("in thread \"{}\" ", strings::to_string(name.get(thread))));
        Stream::Err.write(&format!("Exception {}", name.unwrap_or_default()));
        exceptions::print(thread, exception);
    }

    pub fn clear(thread) {
        thread.take_exception();
    }

    pub fn fatal(thread, message: &CStr) {
        stop(thread, &message.to_string_lossy())
    }
}

/// A collection may move the exception, but never makes the word zero or other than zero.
pub unsafe extern "C" fn check(env: Env) -> bool {
    // SAFETY: the caller passes its own thread.
    unsafe { (*env).head.exception.as_ptr().read_volatile() != 0 }
}
