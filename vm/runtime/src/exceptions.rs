//! The exceptions that the VM throws, and the search for a handler.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use merapi_heap::roots::{self, Owner};
use merapi_layout::object::RootSlot;

use crate::invoke::{self, Value};
use crate::{BodyRef, ClassRef, Handle, Loader, Thread, backtrace, known, linking, loading, objects, strings};

/// Says that the thread has a pending exception.
#[derive(Debug)]
#[must_use]
pub struct Thrown(());

impl Thrown {
    /// For code that has seen or set the thread's exception.
    #[inline]
    pub fn pending() -> Self {
        Self(())
    }
}

pub type JavaResult<T> = Result<T, Thrown>;

pub const HEAP_SPACE: &str = "Java heap space";
/// How many errors, and of how many frames each, are set aside to show where a full heap was noticed.
const TRACED_ERRORS: usize = 4;
const TRACED_FRAMES: usize = 32;

crate::known! {
    OUT_OF_MEMORY_ERROR = "java/lang/OutOfMemoryError" {}
    STACK_OVERFLOW_ERROR = "java/lang/StackOverflowError" {}
    pub ERROR = "java/lang/Error" {}
    pub INITIALIZER_ERROR = "java/lang/ExceptionInInitializerError" {}
    pub VIRTUAL_MACHINE_ERROR = "java/lang/VirtualMachineError" {}
    pub LINKAGE_ERROR = "java/lang/LinkageError" {}
    pub CLASS_NOT_FOUND = "java/lang/ClassNotFoundException" {}
}

/// Throws a new exception of a boot class, such as `java/lang/IllegalArgumentException`. If making it fails, that
/// failure is thrown instead.
#[cold]
pub fn throw(thread: &mut Thread, class: &str, message: impl AsRef<str>) -> Thrown {
    throw_with(thread, class, Some(message.as_ref()), None)
}

#[cold]
pub fn throw_plain(thread: &mut Thread, class: &str) -> Thrown {
    throw_with(thread, class, None, None)
}

#[cold]
pub fn throw_with(thread: &mut Thread, class: &str, message: Option<&str>, cause: Option<Handle>) -> Thrown {
    thread.take_exception();
    if RESERVE.get().is_none() && !known::THROWABLE.loaded().is_some_and(|throwable| throwable.is_initialized()) {
        crate::fatal(&format!("{class} during boot: {}", message.unwrap_or_default()));
    }
    thread.scope(|thread| {
        let made = loading::load(thread, Loader::boot(), class.as_bytes()).and_then(|class| {
            let message = message.map(|message| strings::from_str(thread, message)).transpose()?;
            create(thread, class, message, cause)
        });
        made.map_or_else(|thrown| thrown, |exception| thread.throw(exception))
    })
}

/// Constructs an exception.
pub fn create(
    thread: &mut Thread,
    class: ClassRef,
    message: Option<Handle>,
    cause: Option<Handle>,
) -> JavaResult<Handle> {
    let exception = match message {
        Some(message) => invoke::construct(thread, class, "(Ljava/lang/String;)V", &[message.into()])?,
        None => invoke::construct(thread, class, "()V", &[])?,
    };
    if cause.is_some() {
        exception.set_reference(&known::THROWABLE_CAUSE, cause);
    }
    Ok(exception)
}

#[cold]
pub fn null_pointer(thread: &mut Thread) -> Thrown {
    throw_plain(thread, "java/lang/NullPointerException")
}

#[cold]
pub fn array_index(thread: &mut Thread, index: i32, length: i32) -> Thrown {
    let message = format!("Index {index} out of bounds for length {length}");
    throw(thread, "java/lang/ArrayIndexOutOfBoundsException", message)
}

#[cold]
pub fn class_cast(thread: &mut Thread, from: ClassRef, to: ClassRef) -> Thrown {
    let places = loading::describe::places(thread, from, to);
    throw(thread, "java/lang/ClassCastException", format!("class {} cannot be cast to class {} ({places})", *from, *to))
}

/// The exception's own message, without running any Java code.
pub fn message_of(thread: &Thread, exception: Handle) -> Option<String> {
    exception.get(thread).reference(&known::THROWABLE_MESSAGE).map(strings::to_string)
}

/// Errors made at boot, for when there is no room to make one.
struct Reserve {
    traced: [RootSlot; TRACED_ERRORS],
    traced_used: AtomicUsize,
    untraced: RootSlot,
}

static RESERVE: OnceLock<Reserve> = OnceLock::new();
static ON_OUT_OF_MEMORY: OnceLock<fn(&mut Thread, &str)> = OnceLock::new();

/// Sets what is done just before each `OutOfMemoryError` about the heap or the metaspace is thrown.
pub fn on_out_of_memory(action: fn(&mut Thread, &str)) {
    assert!(ON_OUT_OF_MEMORY.set(action).is_ok(), "there is one action");
}

/// An error whose constructor has not run, since that takes stack.
fn unconstructed(thread: &mut Thread, class: ClassRef, message: Option<&str>) -> JavaResult<Handle> {
    let error = objects::new_instance(thread, class)?;
    let message = message.map(|message| strings::from_str(thread, message)).transpose()?;
    error.set_reference(&known::THROWABLE_MESSAGE, message);
    Ok(error)
}

/// Readies what exhaustion of the stack or the heap needs.
pub fn prepare_for_exhaustion(thread: &mut Thread) -> JavaResult<()> {
    STACK_OVERFLOW_ERROR.initialized(thread)?;
    let class = OUT_OF_MEMORY_ERROR.initialized(thread)?;
    let mut set_aside = |frames| {
        let error = unconstructed(thread, class, Some(HEAP_SPACE))?;
        backtrace::reserve(thread, error, frames)?;
        Ok(roots::add(Owner::Strong, Some(error.raw())))
    };
    let untraced = set_aside(0)?;
    let mut traced = [untraced; TRACED_ERRORS];
    for slot in &mut traced {
        *slot = set_aside(TRACED_FRAMES)?;
    }
    RESERVE.get_or_init(|| Reserve { traced, traced_used: AtomicUsize::new(0), untraced });
    Ok(())
}

fn throw_unconstructed(thread: &mut Thread, class: ClassRef, message: Option<&str>) -> Thrown {
    thread.take_exception();
    let error = unconstructed(thread, class, message).and_then(|error| backtrace::fill(thread, error).map(|()| error));
    error.map_or_else(|thrown| thrown, |error| thread.throw(error))
}

#[cold]
pub fn stack_overflow(thread: &mut Thread) -> Thrown {
    let Some(class) = STACK_OVERFLOW_ERROR.loaded() else { crate::fatal("the stack overflowed during boot") };
    // `ScopedValue` may lack the stack to drop a binding from its cache.
    thread.current_object().inspect(|current| current.set_reference(known::hidden::THREAD_SCOPED_VALUE_CACHE, None));
    throw_unconstructed(thread, class, None)
}

/// Throws an `OutOfMemoryError`. For [`HEAP_SPACE`] it allocates nothing.
#[cold]
pub fn out_of_memory(thread: &mut Thread, message: &str) -> Thrown {
    let Some(reserve) = RESERVE.get() else {
        crate::shutdown::fail_to_start(&format!("java.lang.OutOfMemoryError: {message}"))
    };
    if let Some(action) = ON_OUT_OF_MEMORY.get() {
        action(thread, message);
    }
    crate::hooks::agents().inspect(|agents| agents.memory_exhausted(thread, message));
    if message != HEAP_SPACE {
        return throw_unconstructed(thread, OUT_OF_MEMORY_ERROR.get(), Some(message));
    }
    let traced = reserve.traced.get(reserve.traced_used.fetch_add(1, Ordering::Relaxed));
    let error = thread.load_root(*traced.unwrap_or(&reserve.untraced)).expect("the root is strong");
    if traced.is_some() {
        backtrace::fill_reserved(thread, error);
    }
    thread.throw(error)
}

/// The start of the handler in `body` that catches the thread's exception, thrown at `bci`. If a catch type cannot be
/// resolved, that error replaces the exception, as if thrown at the start of its handler.
pub fn find_handler(thread: &mut Thread, body: BodyRef, mut bci: u32) -> Option<u32> {
    let handlers = body.code().handlers();
    // A handler that covers its own start would otherwise fail forever.
    'search: for _ in 0..=handlers.len() {
        for handler in handlers.clone().filter(|handler| handler.covers(bci)) {
            if handler.catch_type == 0 {
                return Some(handler.target);
            }
            let exception = thread.take_exception().expect("an exception is pending");
            let Ok(class) = linking::resolve_class(thread, body.version(), handler.catch_type) else {
                bci = handler.target;
                continue 'search;
            };
            let _still_thrown = thread.throw(exception);
            if exception.is_instance_of(class) {
                return Some(handler.target);
            }
        }
        break;
    }
    None
}

/// Prints an exception and its stack trace to `System.err`, or else its class and message to standard error.
pub fn print(thread: &mut Thread, exception: Handle) {
    let arguments = [Value::from(exception)];
    if invoke::call_virtual_named(thread, known::THROWABLE.get(), "printStackTrace", "()V", &arguments).is_err() {
        thread.take_exception();
        merapi_flags::Stream::Err.write(&describe(thread, exception));
    }
}

/// An exception with its frames and causes, without running any Java code.
pub fn describe(thread: &Thread, exception: Handle) -> String {
    const MAX_CAUSES: usize = 8;
    let cause_of = |error: &Handle| error.reference(thread, &known::THROWABLE_CAUSE).filter(|it| !it.is_same(*error));
    let describe_one = |error: Handle| {
        let message = message_of(thread, error).map(|message| format!(": {message}")).unwrap_or_default();
        let frames = backtrace::entries(thread, error).into_iter().map(|entry| format!("\tat {entry}\n"));
        format!("{}{message}\n{}", *error.class(), frames.collect::<String>())
    };
    let chain = std::iter::successors(Some(exception), cause_of).take(MAX_CAUSES);
    chain.map(describe_one).collect::<Vec<_>>().join("Caused by: ")
}
