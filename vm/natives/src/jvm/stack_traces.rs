//! Stack traces of exceptions and threads, as `StackTraceElement`s.

use merapi_classfile::{analysis, mutf8};
use merapi_flags::flag;
use merapi_runtime::frames::Activation;
use merapi_runtime::{Handle, JavaResult, Reference, Thread, backtrace, exceptions, known, objects, strings};

use super::{classes, optional_interned};
use crate::entry::{Native, Unused};

known! {
    pub(super) ELEMENT = "java/lang/StackTraceElement" {
        CLASS: Reference = "declaringClassObject",
        LOADER_NAME: Reference = "classLoaderName",
        MODULE_NAME: Reference = "moduleName",
        MODULE_VERSION: Reference = "moduleVersion",
        CLASS_NAME: Reference = "declaringClass",
        METHOD_NAME: Reference = "methodName",
        FILE_NAME: Reference = "fileName",
        LINE: i32 = "lineNumber",
    }
}

const UNKNOWN_LINE: i32 = -1;
const NATIVE_LINE: i32 = -2;

/// Fills in a `StackTraceElement`.
pub(super) fn describe(thread: &mut Thread, element: Handle, activation: Activation) -> JavaResult<()> {
    let class = activation.method.class();
    let (module, loader) = (class.module(), class.loader().object(thread));
    element.set_reference(&CLASS, class.mirror(thread));
    element.set_reference(&CLASS_NAME, classes::name_of(thread, class)?);
    element.set_reference(&LOADER_NAME, loader.and_then(|loader| loader.reference(thread, &known::LOADER_NAME)));
    element.set_reference(&MODULE_NAME, optional_interned(thread, module.name().map(mutf8::from_str).as_deref())?);
    element
        .set_reference(&MODULE_VERSION, optional_interned(thread, module.version().map(mutf8::from_str).as_deref())?);
    element.set_reference(&METHOD_NAME, strings::interned(thread, activation.method.name())?);
    element.set_reference(&FILE_NAME, optional_interned(thread, class.attributes().source_file(class.pool()))?);
    let line = activation.body.map_or(NATIVE_LINE, |body| body.line_at(activation.bci).map_or(UNKNOWN_LINE, i32::from));
    element.write(&LINE, line);
    Ok(())
}

/// A `StackTraceElement[]`.
pub(super) fn elements(thread: &mut Thread, activations: &[Activation]) -> JavaResult<Handle> {
    let class = ELEMENT.load(thread)?;
    objects::array_mapped(thread, class, activations, |thread, &activation| {
        let element = objects::new_instance(thread, class)?;
        describe(thread, element, activation).map(|()| Some(element))
    })
}

fn describe_all(thread: &mut Thread, elements: Handle, entries: Vec<backtrace::Entry>) -> JavaResult<()> {
    if entries.len() != elements.length() {
        return Err(exceptions::throw_plain(thread, "java/lang/IndexOutOfBoundsException"));
    }
    entries.iter().enumerate().try_for_each(|(index, entry)| {
        thread.scope(|thread| {
            let element = elements.element(thread, index).ok_or_else(|| exceptions::null_pointer(thread))?;
            describe(thread, element, entry.activation)
        })
    })
}

pub(super) const THROWABLE_NATIVES: &[Native] = natives!["fillInStackTrace" => fill_in];
pub(super) const ELEMENT_NATIVES: &[Native] =
    natives!["initStackTraceElements([Ljava/lang/StackTraceElement;Ljava/lang/Object;I)V" => describe_backtrace];

entries! {
    fn fill_in(thread, throwable: Handle) -> JavaResult<Handle> {
        backtrace::fill(thread, throwable).map(|()| throwable)
    }

    fn describe_backtrace(thread, _class: Unused, elements: Handle, trace: Handle, depth: i32) -> JavaResult<()> {
        let entries = backtrace::entries_in(Some(trace.get(thread)), depth as usize);
        describe_all(thread, elements, entries)
    }
}

exports! {
    fn JVM_FillInStackTrace(thread, throwable: Handle) -> JavaResult<()> {
        backtrace::fill(thread, throwable)
    }

    fn JVM_InitStackTraceElementArray(thread, elements: Handle, throwable: Handle) -> JavaResult<()> {
        let entries = backtrace::entries(thread, throwable);
        describe_all(thread, elements, entries)
    }

    fn JVM_GetExtendedNPEMessage(thread, exception: Handle) -> JavaResult<Option<Handle>> {
        let is_wanted = merapi_runtime::options().flags.get(flag::ShowCodeDetailsInExceptionMessages);
        let top = backtrace::entries(thread, exception).into_iter().next().filter(|top| is_wanted && !top.is_below_hidden);
        let message = top.and_then(|top| {
            let Activation { method, body, bci } = top.activation;
            analysis::null_pointer_message(body?.pool(), body?.code(), method.descriptor(), method.is_static(), bci)
        });
        message.map(|message| strings::from_str(thread, &message)).transpose()
    }
}
