//! The way into the VM from C and from native method wrappers.
//!
//! [`entries!`] and [`exports!`] turn a Rust function into a C function that enters the VM, converts its
//! [`Argument`]s and its [`Outcome`], and frees every handle but the result.

use std::ffi::{CStr, c_char};
use std::ptr::NonNull;

use merapi_classfile::Kind;
use merapi_runtime::{
    ClassRef, FieldRef, Handle, JavaResult, JavaThread, Meta, MethodRef, Primitive, Thread, exceptions, mirror,
};

use crate::jni::references::new_local;

/// A `JNIEnv*`, which is the address of its thread.
pub(crate) type Env = *const JavaThread;

/// A `jobject` of any kind: the address of a word that holds the object, with the kind in its lowest bits.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub(crate) struct JniRef(pub usize);

impl JniRef {
    pub const NULL: Self = Self(0);
    pub const LOCAL: usize = 0;
    pub const WEAK: usize = 1;
    pub const GLOBAL: usize = 2;
    const KIND_MASK: usize = 3;

    #[inline]
    pub fn local(handle: Option<Handle>) -> Self {
        Self(handle.map_or(0, |handle| handle.slot().as_ptr() as usize))
    }

    #[inline]
    pub fn kind(self) -> usize {
        self.0 & Self::KIND_MASK
    }

    #[inline]
    pub fn slot(self) -> usize {
        self.0 & !Self::KIND_MASK
    }

    /// # Safety
    /// This is null, or a reference that the current thread may use.
    #[inline]
    pub unsafe fn resolve(self, thread: &Thread) -> Option<Handle> {
        let slot = NonNull::new(self.slot() as *mut u64)?;
        // SAFETY: the caller's contract makes the word a root. A deleted local reference holds zero. The word of
        // another kind may be cleared at any safepoint, so it is copied.
        unsafe {
            match slot.read_volatile() {
                0 => None,
                _ if self.kind() == Self::LOCAL => Some(Handle::from_slot(slot.cast())),
                address => thread.handle_address(address),
            }
        }
    }
}

/// A parameter of an entry.
pub(crate) trait Argument: Sized {
    type Raw;

    /// # Safety
    /// `raw` is valid as JNI or the JDK defines it for this type.
    unsafe fn decode(raw: Self::Raw, thread: &mut Thread) -> JavaResult<Self>;
}

/// The result of an entry. A [`JavaResult`] gives zero or null when it has thrown.
pub(crate) trait Outcome {
    type Raw;
    const ZERO: Self::Raw;

    /// Called once the entry's handles are popped, while their words are still intact.
    fn encode(self, thread: &Thread) -> Self::Raw;
}

/// A reference parameter that the entry does not look at, such as a static method's class.
pub(crate) struct Unused;

macro_rules! passed_unchanged {
    ($($(<$generic:ident>)? [$type:ty] = $zero:expr),* $(,)?) => {$(
        impl $(<$generic>)? Argument for $type {
            type Raw = Self;
            #[inline]
            unsafe fn decode(raw: Self, _: &mut Thread) -> JavaResult<Self> {
                Ok(raw)
            }
        }

        impl $(<$generic>)? Outcome for $type {
            type Raw = Self;
            const ZERO: Self = $zero;
            #[inline]
            fn encode(self, _: &Thread) -> Self {
                self
            }
        }
    )*};
}

passed_unchanged! {
    [()] = (), [u8] = 0, [i8] = 0, [u16] = 0, [i16] = 0, [u32] = 0, [i32] = 0, [u64] = 0, [i64] = 0, [usize] = 0,
    [f32] = 0.0, [f64] = 0.0, [JniRef] = JniRef::NULL,
    <T> [*const T] = std::ptr::null(), <T> [*mut T] = std::ptr::null_mut(),
}

/// One of Java's primitive types. A `boolean` is a `u8`.
pub(crate) trait JniPrimitive: Primitive + Argument<Raw = Self> + Outcome<Raw = Self> {
    const KIND: Kind;
}

macro_rules! primitives {
    ($($type:ty => $kind:ident),*) => {$(
        impl JniPrimitive for $type {
            const KIND: Kind = Kind::$kind;
        }
    )*};
}

primitives!(u8 => Boolean, i8 => Byte, u16 => Char, i16 => Short, i32 => Int, i64 => Long, f32 => Float, f64 => Double);

macro_rules! decoded {
    ($($type:ty: |$raw:tt: $raw_type:ty, $thread:tt| $value:expr;)*) => {$(
        impl Argument for $type {
            type Raw = $raw_type;
            #[inline]
            unsafe fn decode($raw: $raw_type, $thread: &mut Thread) -> JavaResult<Self> {
                Ok($value)
            }
        }
    )*};
}

decoded! {
    bool: |raw: u8, _| raw != 0;
    // SAFETY: a `jmethodID` is the method's address.
    Option<MethodRef>: |raw: usize, _| unsafe { Meta::from_address(raw as u32) };
    // SAFETY: a `jfieldID` is the field's address.
    Option<FieldRef>: |raw: usize, _| unsafe { Meta::from_address(raw as u32) };
    Unused: |_: JniRef, _| Unused;
    // SAFETY: the contract of `decode`.
    Option<Handle>: |raw: JniRef, thread| unsafe { raw.resolve(thread) };
    // SAFETY: the contract of `decode`.
    Option<ClassRef>: |raw: JniRef, thread| unsafe { raw.resolve(thread) }.map(mirror::class_of);
    // SAFETY: the contract of `decode`.
    Option<&CStr>: |raw: *const c_char, _| (!raw.is_null()).then(|| unsafe { CStr::from_ptr(raw) });
}

/// Types for which null throws `NullPointerException`.
macro_rules! required {
    ($($type:ty: $raw:ty),*) => {$(
        impl Argument for $type {
            type Raw = $raw;
            #[inline]
            unsafe fn decode(raw: $raw, thread: &mut Thread) -> JavaResult<Self> {
                // SAFETY: the contract of `decode`.
                unsafe { Option::<Self>::decode(raw, thread) }?.ok_or_else(|| exceptions::null_pointer(thread))
            }
        }
    )*};
}

required!(Handle: JniRef, ClassRef: JniRef, &CStr: *const c_char, MethodRef: usize, FieldRef: usize);

macro_rules! encoded {
    ($($type:ty => $raw:ty: |$value:ident, $thread:tt| $encoded:expr;)*) => {$(
        impl Outcome for $type {
            type Raw = $raw;
            const ZERO: $raw = <$raw as Outcome>::ZERO;
            #[inline]
            fn encode(self, $thread: &Thread) -> $raw {
                let $value = self;
                $encoded
            }
        }
    )*};
}

encoded! {
    bool => u8: |value, _| value.into();
    MethodRef => usize: |method, _| method.address() as usize;
    FieldRef => usize: |field, _| field.address() as usize;
    Handle => JniRef: |object, thread| new_local(thread, object.raw());
    Option<Handle> => JniRef: |object, thread| object.map_or(JniRef::NULL, |object| object.encode(thread));
    ClassRef => JniRef: |class, thread| new_local(thread, class.mirror_slot().object().expect("a loaded class's mirror lives"));
    Option<ClassRef> => JniRef: |class, thread| class.map_or(JniRef::NULL, |class| class.encode(thread));
}

impl<T: Outcome> Outcome for JavaResult<T> {
    type Raw = T::Raw;
    const ZERO: T::Raw = T::ZERO;

    #[inline]
    fn encode(self, thread: &Thread) -> T::Raw {
        self.map_or(T::ZERO, |value| value.encode(thread))
    }
}

/// # Safety
/// `env` is the current thread.
#[inline(always)]
pub(crate) unsafe fn enter<R: Outcome>(env: Env, work: impl FnOnce(&mut Thread) -> JavaResult<R>) -> R::Raw {
    // SAFETY: threads are never freed, and an `Object` cannot outlive a call that leads to C or Java.
    unsafe { (*env).enter_vm(|thread| thread.scope(work).encode(thread)) }
}

/// The `JNIEnv*` of a thread that must be attached.
pub(crate) fn current_env() -> Env {
    JavaThread::current().unwrap_or_else(|| merapi_runtime::fatal("a thread that is not attached called into the VM"))
}

/// Defines C functions whose first parameter is the `JNIEnv*`:
///
/// ```text
/// entries! { fn is_instance(thread, class: ClassRef, object: Option<Handle>) -> bool { … } }
/// ```
///
/// `thread` is a `&mut Thread`, and may be `_`. Written `[thread]`, it is the current thread and the C function has no
/// `JNIEnv*` parameter. `fn name<T>` is generic over the [`JniPrimitive`] types.
macro_rules! entries {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis fn $name:ident $(<$generic:ident>)? ($thread:tt $(, $argument:ident: $type:ty)* $(,)?)
        $(-> $result:ty)? $body:block
    )*) => {$(
        entries!(
            @function [$(#[$attribute])* $visibility] [$name $($generic)?] $thread ($($argument: $type),*)
            [$($result)?] $body
        );
    )*};
    (@function $prefix:tt $name:tt $thread:tt $arguments:tt [] $body:block) => {
        entries!(@function $prefix $name $thread $arguments [()] $body);
    };
    (@function $prefix:tt $name:tt [$thread:tt] $arguments:tt $result:tt $body:block) => {
        entries!(@emit $prefix $name [] [$crate::entry::current_env()] $thread $arguments $result $body);
    };
    (@function $prefix:tt $name:tt $thread:tt $arguments:tt $result:tt $body:block) => {
        entries!(@emit $prefix $name [env] [env] $thread $arguments $result $body);
    };
    (
        @emit [$($prefix:tt)*] [$name:ident $($generic:ident)?] [$($parameter:ident)?] [$env:expr] $thread:tt
        ($($argument:ident: $type:ty),*) [$result:ty] $body:block
    ) => {
        #[allow(non_snake_case, clippy::too_many_arguments)]
        $($prefix)* unsafe extern "C" fn $name $(<$generic: $crate::entry::JniPrimitive>)? (
            $($parameter: $crate::entry::Env,)?
            $($argument: <$type as $crate::entry::Argument>::Raw),*
        ) -> <$result as $crate::entry::Outcome>::Raw {
            #[inline(always)]
            fn body $(<$generic: $crate::entry::JniPrimitive>)? (
                $thread: &mut merapi_runtime::Thread, $($argument: $type),*
            ) -> $result $body

            let env = $env;
            // SAFETY: the caller passes its own thread, and arguments that are valid for their types.
            unsafe {
                $crate::entry::enter(env, |thread| {
                    $(let $argument = <$type as $crate::entry::Argument>::decode($argument, thread)?;)*
                    Ok(body $(::<$generic>)? (thread, $($argument),*))
                })
            }
        }
    };
}

/// As [`entries!`], for functions that the JDK's libraries import by name.
macro_rules! exports {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis fn $name:ident $parameters:tt $(-> $result:ty)? $body:block
    )*) => {
        entries! { $($(#[$attribute])* #[unsafe(no_mangle)] $visibility fn $name $parameters $(-> $result)? $body)* }
    };
}

/// A native method that the VM implements. Its function is called with no change of thread state.
pub(crate) struct Native {
    /// The method's name, followed by its descriptor if the name is overloaded.
    pub signature: &'static str,
    pub function: *const (),
}

/// A `&'static [Native]`, from `"name" => function` or `"name(I)V" => function` pairs.
macro_rules! natives {
    ($($signature:expr => $function:expr),* $(,)?) => {
        const { &[$($crate::entry::Native { signature: $signature, function: $function as *const () }),*] }
    };
}
