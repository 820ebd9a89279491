//! The way into the VM from an agent: the function table, its errors, and its conventions for arguments and results.

use std::ffi::{CStr, c_char};
use std::ptr::NonNull;
use std::sync::LazyLock;

use merapi_layout::object::ObjectRef;
use merapi_runtime::{ClassRef, FieldRef, Handle, JavaThread, Meta, MethodRef, Thread, Thrown, known, mirror};
use smallvec::SmallVec;

use super::environment::{Environment, Phase, phase};
use crate::entry::JniRef;
use crate::jni::references::new_local;

macro_rules! errors {
    ($($name:ident = $code:literal,)*) => {
        impl Error {
            $(pub const $name: Self = Self($code);)*

            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($code => Some(stringify!($name)),)*
                    _ => OTHER_ERRORS.iter().find(|(code, _)| *code == self.0).map(|(_, name)| *name),
                }
            }
        }
    };
}

/// A `jvmtiError`.
#[derive(Clone, Copy)]
pub struct Error(pub u32);

errors! {
    NONE = 0, INVALID_THREAD = 10, INVALID_THREAD_GROUP = 11, INVALID_PRIORITY = 12, THREAD_NOT_SUSPENDED = 13,
    THREAD_SUSPENDED = 14, THREAD_NOT_ALIVE = 15, INVALID_LOCATION = 24, OPAQUE_FRAME = 32, TYPE_MISMATCH = 34,
    INVALID_SLOT = 35, DUPLICATE = 40, NOT_FOUND = 41,
    INVALID_OBJECT = 20, INVALID_CLASS = 21,
    CLASS_NOT_PREPARED = 22, INVALID_METHODID = 23, INVALID_FIELDID = 25, NO_MORE_FRAMES = 31, INVALID_MONITOR = 50,
    NOT_MONITOR_OWNER = 51, INVALID_CLASS_FORMAT = 60, FAILS_VERIFICATION = 62,
    UNSUPPORTED_REDEFINITION_METHOD_ADDED = 63, UNSUPPORTED_REDEFINITION_SCHEMA_CHANGED = 64,
    UNSUPPORTED_REDEFINITION_HIERARCHY_CHANGED = 66, UNSUPPORTED_REDEFINITION_METHOD_DELETED = 67,
    UNSUPPORTED_VERSION = 68, NAMES_DONT_MATCH = 69, UNSUPPORTED_REDEFINITION_CLASS_MODIFIERS_CHANGED = 70,
    UNSUPPORTED_REDEFINITION_METHOD_MODIFIERS_CHANGED = 71, UNSUPPORTED_REDEFINITION_CLASS_ATTRIBUTE_CHANGED = 72,
    UNMODIFIABLE_CLASS = 79, NOT_AVAILABLE = 98, MUST_POSSESS_CAPABILITY = 99, NULL_POINTER = 100,
    ABSENT_INFORMATION = 101, INVALID_EVENT_TYPE = 102, ILLEGAL_ARGUMENT = 103, NATIVE_METHOD = 104,
    CLASS_LOADER_UNSUPPORTED = 106, OUT_OF_MEMORY = 110, WRONG_PHASE = 112, INTERNAL = 113, UNATTACHED_THREAD = 115,
    INVALID_ENVIRONMENT = 116,
}

/// Those that Merapi never returns, but that agents may ask it to name.
#[rustfmt::skip]
const OTHER_ERRORS: [(u32, &str); 6] = [
    (26, "INVALID_MODULE"), (52, "INTERRUPT"), (61, "CIRCULAR_CLASS_DEFINITION"), (65, "INVALID_TYPESTATE"),
    (80, "UNMODIFIABLE_MODULE"), (111, "ACCESS_DENIED"),
];

/// The exception is dropped when the function returns.
impl From<Thrown> for Error {
    fn from(_: Thrown) -> Self {
        Self::INTERNAL
    }
}

pub type Outcome<T = ()> = Result<T, Error>;

pub fn require(holds: bool, error: Error) -> Outcome {
    holds.ok_or(error)
}

/// Where an agent wants a result.
#[repr(transparent)]
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn set(&self, value: T) -> Outcome {
        // SAFETY: JVMTI requires such a pointer to be null or valid.
        NonNull::new(self.0).map(|place| unsafe { place.write(value) }).ok_or(Error::NULL_POINTER)
    }

    /// For a result that the agent may leave out.
    pub fn offer(&self, make: impl FnOnce() -> Outcome<T>) -> Outcome {
        if self.0.is_null() { Ok(()) } else { self.set(make()?) }
    }

    pub fn place(&self) -> Outcome<*mut T> {
        require(!self.0.is_null(), Error::NULL_POINTER).map(|()| self.0)
    }
}

/// Memory that the agent frees with `Deallocate`.
pub fn allocate<T>(count: usize) -> Outcome<*mut T> {
    // SAFETY: the call has no preconditions.
    let block = unsafe { libc::calloc(count.max(1), size_of::<T>()) };
    NonNull::new(block.cast()).map(NonNull::as_ptr).ok_or(Error::OUT_OF_MEMORY)
}

pub fn copied<T: Copy>(values: &[T]) -> Outcome<*mut T> {
    // SAFETY: the block is new, and has room for the values.
    allocate::<T>(values.len())
        .inspect(|block| unsafe { block.copy_from_nonoverlapping(values.as_ptr(), values.len()) })
}

pub fn c_string(text: &[u8]) -> Outcome<*mut c_char> {
    copied(&[text, &[0]].concat()).map(<*mut u8>::cast)
}

pub fn optional_c_string(text: Option<&[u8]>) -> Outcome<*mut c_char> {
    text.map_or(Ok(std::ptr::null_mut()), c_string)
}

pub fn hand_over<T: Copy>(values: &[T], count: Out<i32>, array: Out<*mut T>) -> Outcome {
    array.place()?;
    count.set(values.len() as i32)?;
    array.set(copied(values)?)
}

/// # Safety
/// `start` is null, or the address of `count` values that outlive their use.
pub unsafe fn given<'a, T>(start: *const T, count: i32) -> Outcome<&'a [T]> {
    let count = usize::try_from(count).map_err(|_| Error::ILLEGAL_ARGUMENT)?;
    require(!start.is_null(), Error::NULL_POINTER)?;
    // SAFETY: the caller's contract.
    Ok(unsafe { std::slice::from_raw_parts(start, count) })
}

/// The references that a function returns. They become local ones once its own handles are freed.
#[derive(Default)]
pub struct Results(SmallVec<(*mut JniRef, Option<Handle>), 4>);

impl Results {
    /// # Safety
    /// `place` is writable when the function returns.
    pub unsafe fn put(&mut self, place: *mut JniRef, object: Option<Handle>) {
        self.0.push((place, object));
    }

    pub fn set(&mut self, place: Out<JniRef>, object: impl Into<Option<Handle>>) -> Outcome {
        // SAFETY: JVMTI requires the pointer to be valid.
        place.place().map(|place| unsafe { self.put(place, object.into()) })
    }

    pub fn hand_over(&mut self, objects: &[Handle], count: Out<i32>, array: Out<*mut JniRef>) -> Outcome {
        array.place()?;
        count.set(objects.len() as i32)?;
        let block = allocate::<JniRef>(objects.len())?;
        // SAFETY: the block has a place for each.
        objects.iter().enumerate().for_each(|(index, &object)| unsafe { self.put(block.add(index), Some(object)) });
        array.set(block)
    }
}

/// A `jthread`, for which null stands for the current thread.
pub struct ThreadObject(pub Handle);

/// A parameter that needs the VM.
pub(crate) trait Parameter: Sized {
    type Raw;

    /// # Safety
    /// `raw` is valid as JVMTI defines it for this type.
    unsafe fn decode(raw: Self::Raw, thread: &Thread) -> Outcome<Self>;
}

macro_rules! parameters {
    ($($(<$generic:ident>)? [$type:ty]: |$raw:ident: $raw_type:ty, $thread:tt| $value:expr;)*) => {$(
        impl $(<$generic>)? Parameter for $type {
            type Raw = $raw_type;
            unsafe fn decode($raw: $raw_type, $thread: &Thread) -> Outcome<Self> {
                $value
            }
        }
    )*};
}

parameters! {
    [i32]: |raw: i32, _| Ok(raw);
    [i64]: |raw: i64, _| Ok(raw);
    [f32]: |raw: f32, _| Ok(raw);
    [f64]: |raw: f64, _| Ok(raw);
    [usize]: |raw: usize, _| Ok(raw);
    <T> [*const T]: |raw: Self, _| Ok(raw);
    <T> [Out<T>]: |raw: Self, _| Ok(raw);
    // SAFETY: the contract of `decode`.
    [&CStr]: |raw: *const c_char, _| unsafe { text(raw) };
    // SAFETY: the contract of `decode`.
    [Option<Handle>]: |raw: JniRef, thread| Ok(unsafe { raw.resolve(thread) });
    // SAFETY: the contract of `decode`.
    [Handle]: |raw: JniRef, thread| unsafe { raw.resolve(thread) }.ok_or(Error::INVALID_OBJECT);
    [ClassRef]: |raw: JniRef, thread| {
        // SAFETY: the contract of `decode`.
        let object = unsafe { raw.resolve(thread) };
        object.filter(|object| known::CLASS.is(object.class())).map(mirror::class_of).ok_or(Error::INVALID_CLASS)
    };
    [ThreadObject]: |raw: JniRef, thread| {
        // SAFETY: the contract of `decode`.
        let object = unsafe { raw.resolve(thread) }.or_else(|| thread.object());
        object.filter(|object| known::THREAD.is_supertype_of(object.class())).map(Self).ok_or(Error::INVALID_THREAD)
    };
    // SAFETY: a `jmethodID` is the method's address.
    [MethodRef]: |raw: usize, _| unsafe { Meta::from_address(raw as u32) }.ok_or(Error::INVALID_METHODID);
    // SAFETY: a `jfieldID` is the field's address.
    [FieldRef]: |raw: usize, _| unsafe { Meta::from_address(raw as u32) }.ok_or(Error::INVALID_FIELDID);
}

/// # Safety
/// `start` is null, or a C string that outlives its use.
pub unsafe fn text<'a>(start: *const c_char) -> Outcome<&'a CStr> {
    // SAFETY: the caller's contract.
    (!start.is_null()).then(|| unsafe { CStr::from_ptr(start) }).ok_or(Error::NULL_POINTER)
}

pub fn status(environment: &Environment, work: impl FnOnce() -> Outcome) -> u32 {
    require(!environment.is_disposed(), Error::INVALID_ENVIRONMENT).and_then(|()| work()).err().unwrap_or(Error::NONE).0
}

/// Runs `work` in the VM. The agent's pending exception, if any, waits meanwhile.
pub fn in_vm(work: impl FnOnce(&mut Thread, &mut Results) -> Outcome) -> Outcome {
    require(matches!(phase(), Phase::Start | Phase::Live), Error::WRONG_PHASE)?;
    let enter = |thread: &mut Thread| {
        let mut results = Results::default();
        let (outcome, objects) = thread.scope(|thread| {
            let outcome = super::events::without_exceptions(thread, |thread| work(thread, &mut results));
            (outcome, results.0.iter().map(|(_, object)| object.map(Handle::raw)).collect::<Vec<Option<ObjectRef>>>())
        });
        for ((place, _), object) in results.0.into_iter().zip(objects) {
            // SAFETY: the contract of `Results::put`.
            unsafe { place.write(object.map_or(JniRef::NULL, |object| new_local(thread, object))) };
        }
        outcome
    };
    // SAFETY: the thread is current, and an `Object` cannot outlive a call that leads to an agent.
    unsafe { JavaThread::current().ok_or(Error::UNATTACHED_THREAD)?.enter_vm(enter) }
}

/// Defines `FUNCTIONS`: each has its number in the specification, and is written as a closure. Its parameters are the
/// environment, then `(thread, results)` if it needs the VM, then the agent's arguments.
macro_rules! functions {
    ($($number:literal $name:ident => |$environment:tt, $vm:tt $(, $argument:ident: $type:ty)*| $body:block)*) => {
        pub const FUNCTIONS: &[(usize, *const ())] = &[$(($number, $name as *const ())),*];
        $(functions!(@one $name $environment $vm ($($argument: $type),*) $body);)*
    };
    (@one $name:ident $environment:tt _ ($($argument:ident: $type:ty),*) $body:block) => {
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name(environment: &'static Environment, $($argument: $type),*) -> u32 {
            let $environment = environment;
            $crate::agents::interface::status(environment, || $body)
        }
    };
    (@one $name:ident $environment:tt ($thread:tt, $results:tt) ($($argument:ident: $type:ty),*) $body:block) => {
        #[allow(non_snake_case)]
        unsafe extern "C" fn $name(
            environment: &'static Environment,
            $($argument: <$type as $crate::agents::interface::Parameter>::Raw),*
        ) -> u32 {
            let $environment = environment;
            $crate::agents::interface::status(environment, || $crate::agents::interface::in_vm(|thread, $results| {
                // SAFETY: JVMTI requires arguments that are valid for their types.
                $(let $argument = unsafe { <$type as $crate::agents::interface::Parameter>::decode($argument, thread) }?;)*
                let $thread = thread;
                $body
            }))
        }
    };
}

const TABLE_LENGTH: usize = 156;
/// The functions that Merapi lacks, and that need no capability or only tags. The others need one that it refuses.
const UNAVAILABLE: [usize; 16] = [94, 95, 96, 97, 98, 99, 109, 110, 111, 112, 115, 116, 120, 121, 138, 150];

extern "C" fn refuse<const ERROR: u32>() -> u32 {
    ERROR
}

pub static TABLE: LazyLock<[usize; TABLE_LENGTH]> = LazyLock::new(|| {
    use super::*;
    let mut table = [refuse::<{ Error::MUST_POSSESS_CAPABILITY.0 }> as *const () as usize; TABLE_LENGTH];
    let unavailable = UNAVAILABLE.map(|number| (number, refuse::<{ Error::NOT_AVAILABLE.0 }> as *const ()));
    let parts = [
        &unavailable,
        breakpoints::FUNCTIONS,
        groups::FUNCTIONS,
        locals::FUNCTIONS,
        suspension::FUNCTIONS,
        tags::FUNCTIONS,
        watchpoints::FUNCTIONS,
        classes::FUNCTIONS,
        environment::FUNCTIONS,
        events::FUNCTIONS,
        instrumentation::FUNCTIONS,
        members::FUNCTIONS,
        raw_monitors::FUNCTIONS,
        system::FUNCTIONS,
        threads::FUNCTIONS,
    ];
    parts.into_iter().flatten().for_each(|&(number, function)| table[number - 1] = function as usize);
    table
});
