//! Calling methods and constructors.

use std::ffi::VaList;

use merapi_classfile::Kind;
use merapi_runtime::{ClassRef, Handle, JavaResult, MethodRef, Thread, Value, exceptions, invoke, linking};
use smallvec::SmallVec;

use super::abi::AnyResult;
use super::classes::allocate;
use crate::entry::{Argument, Env, JniRef, Unused};

/// Where a call's arguments are.
trait Source {
    /// The next argument, in the low bits.
    ///
    /// # Safety
    /// The caller passed one more argument, of this kind.
    unsafe fn take(&mut self, kind: Kind) -> u64;
}

/// An array of `jvalue`.
impl Source for *const u64 {
    #[inline]
    unsafe fn take(&mut self, _: Kind) -> u64 {
        // SAFETY: the caller's contract. Volatile, since only some bytes of the union were written.
        let bits = unsafe { self.read_volatile() };
        *self = self.wrapping_add(1);
        bits
    }
}

/// C has promoted each argument to at least an `int` or a `double`.
impl Source for VaList<'_> {
    #[inline]
    unsafe fn take(&mut self, kind: Kind) -> u64 {
        // SAFETY: the caller's contract.
        unsafe {
            match kind {
                Kind::Float => (self.next_arg::<f64>() as f32).to_bits().into(),
                Kind::Double => self.next_arg::<f64>().to_bits(),
                Kind::Long => self.next_arg::<u64>(),
                Kind::Reference => self.next_arg::<*const ()>() as u64,
                Kind::Boolean => (self.next_arg::<i32>() != 0).into(),
                _ => self.next_arg::<i32>() as u64,
            }
        }
    }
}

#[inline]
fn call(
    thread: &mut Thread,
    method: MethodRef,
    receiver: Option<Handle>,
    mut source: impl Source,
) -> JavaResult<Value> {
    let mut arguments = SmallVec::<Value, 8>::new();
    if let Some(receiver) = receiver {
        arguments.push(receiver.into());
    }
    for kind in method.signature().parameter_kinds() {
        // SAFETY: JNI requires arguments that match the method's descriptor.
        let bits = unsafe { source.take(kind) };
        arguments.push(match kind {
            // SAFETY: as above.
            Kind::Reference => unsafe { JniRef(bits as usize).resolve(thread) }.into(),
            Kind::Boolean => (bits as u8 != 0).into(),
            _ => Value::primitive(kind, bits),
        });
    }
    // As on HotSpot, a call discards an exception that native code has ignored.
    thread.take_exception();
    if method.access().is_abstract() {
        return Err(exceptions::throw(thread, "java/lang/AbstractMethodError", method.external_name()));
    }
    linking::link(thread, method.class())?;
    invoke::call(thread, method, &arguments)
}

#[inline]
fn call_virtual(thread: &mut Thread, receiver: Handle, method: MethodRef, source: impl Source) -> JavaResult<Value> {
    let selected =
        if method.is_statically_bound() { method } else { linking::select(thread, receiver.class(), method)? };
    call(thread, selected, Some(receiver), source)
}

fn construct(thread: &mut Thread, class: ClassRef, constructor: MethodRef, source: impl Source) -> JavaResult<Handle> {
    let object = allocate(thread, class)?;
    call(thread, constructor, Some(object), source).map(|_| object)
}

/// As on HotSpot, the caller's list stays as it was, so some native code uses it again.
fn copied(list: *const VaList) -> VaList {
    // SAFETY: JNI requires a valid `va_list`, which is passed by its address.
    unsafe { (*list).clone() }
}

entries! {
    pub fn virtual_array(thread, receiver: Handle, method: MethodRef, values: *const u64) -> JavaResult<Value> {
        call_virtual(thread, receiver, method, values)
    }

    pub fn virtual_list(thread, receiver: Handle, method: MethodRef, list: *const VaList) -> JavaResult<Value> {
        call_virtual(thread, receiver, method, copied(list))
    }

    pub fn special_array(thread, receiver: Handle, _class: Unused, method: MethodRef, values: *const u64) -> JavaResult<Value> {
        call(thread, method, Some(receiver), values)
    }

    pub fn special_list(thread, receiver: Handle, _class: Unused, method: MethodRef, list: *const VaList) -> JavaResult<Value> {
        call(thread, method, Some(receiver), copied(list))
    }

    pub fn static_array(thread, _class: Unused, method: MethodRef, values: *const u64) -> JavaResult<Value> {
        call(thread, method, None, values)
    }

    pub fn static_list(thread, _class: Unused, method: MethodRef, list: *const VaList) -> JavaResult<Value> {
        call(thread, method, None, copied(list))
    }

    pub fn new_array(thread, class: ClassRef, constructor: MethodRef, values: *const u64) -> JavaResult<Handle> {
        construct(thread, class, constructor, values)
    }

    pub fn new_list(thread, class: ClassRef, constructor: MethodRef, list: *const VaList) -> JavaResult<Handle> {
        construct(thread, class, constructor, copied(list))
    }
}

/// Defines the form with `...` of each function that takes a `va_list`.
macro_rules! variadic {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $target:ident;)*) => {$(
        pub unsafe extern "C" fn $name(env: Env, $($argument: <$type as Argument>::Raw,)* list: ...) -> $result {
            // SAFETY: the caller owes both forms the same.
            unsafe { $target(env, $($argument,)* &raw const list) }
        }
    )*};
}

variadic! {
    fn virtual_variadic(receiver: Handle, method: MethodRef) -> AnyResult = virtual_list;
    fn special_variadic(receiver: Handle, class: Unused, method: MethodRef) -> AnyResult = special_list;
    fn static_variadic(class: Unused, method: MethodRef) -> AnyResult = static_list;
    fn new_variadic(class: ClassRef, constructor: MethodRef) -> JniRef = new_list;
}
