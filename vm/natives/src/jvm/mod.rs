//! The `JVM_*` functions on classes, reflection, stack walking, modules and management.

mod access_control;
mod callers;
mod classes;
mod loading;
mod modules;
mod nesting;
pub(crate) mod reflection;
mod stack_traces;
mod stack_walker;
mod thread_traces;

use merapi_runtime::{Handle, JavaResult, Thread, Thrown, exceptions, strings};

use crate::entry::Native;

/// Natives that differ between releases, and busy ones that would otherwise be reached through `libjava`.
pub(crate) fn natives_of(class_name: &[u8]) -> &'static [Native] {
    match class_name {
        b"java/lang/StackStreamFactory$AbstractStackWalker" => stack_walker::NATIVES,
        b"java/lang/StackTraceElement" => stack_traces::ELEMENT_NATIVES,
        b"java/lang/Throwable" => stack_traces::THROWABLE_NATIVES,
        b"java/security/AccessController" => access_control::NATIVES,
        b"jdk/internal/reflect/Reflection" => natives!["getCallerClass" => callers::JVM_GetCallerClass],
        _ => &[],
    }
}

const ILLEGAL_ARGUMENT: &str = "java/lang/IllegalArgumentException";

#[cold]
fn illegal_argument(thread: &mut Thread, message: &str) -> Thrown {
    exceptions::throw(thread, ILLEGAL_ARGUMENT, message)
}

/// A class or package name with slashes in place of dots.
fn internal_name(thread: &Thread, dotted: Handle) -> Vec<u8> {
    let mut name = strings::to_modified_utf8(dotted.get(thread));
    name.iter_mut().filter(|byte| **byte == b'.').for_each(|byte| *byte = b'/');
    name
}

fn optional_string(thread: &mut Thread, text: Option<&[u8]>) -> JavaResult<Option<Handle>> {
    text.map(|text| strings::from_modified_utf8(thread, text)).transpose()
}

fn optional_interned(thread: &mut Thread, text: Option<&[u8]>) -> JavaResult<Option<Handle>> {
    text.map(|text| strings::interned(thread, text)).transpose()
}

/// A `String[]` from modified UTF-8.
fn string_array<T: AsRef<[u8]>>(
    thread: &mut Thread,
    texts: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
) -> JavaResult<Handle> {
    let class = merapi_runtime::known::STRING.get();
    merapi_runtime::objects::array_mapped(thread, class, texts, |thread, text| {
        optional_string(thread, Some(text.as_ref()))
    })
}

/// An `Object[]`.
pub(crate) fn object_array(thread: &mut Thread, elements: &[Option<Handle>]) -> JavaResult<Handle> {
    let class = merapi_runtime::known::OBJECT.get();
    merapi_runtime::objects::array_mapped(thread, class, elements, |_, &element| Ok(element))
}
