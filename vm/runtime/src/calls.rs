//! The Rust side of each call from generated code.
//!
//! Arguments arrive as bare words. References among them must be put in handles before anything can collect, and a
//! reference result must be the last thing computed.

use merapi_layout::call::{LeafCall, RuntimeCall};
use merapi_layout::meta::Meta;

use crate::{Body, Class, ClassRef, Handle, JavaResult, JavaThread, Method, Thread};
use crate::{debugging, exceptions, frames, linking, monitor, objects, safepoint};

/// What a runtime stub calls.
pub type Function = unsafe extern "C" fn(u64, u64, u64, &'static JavaThread) -> u64;

/// Runs the work of a runtime call in a handle scope. If it throws, makes the thread's `resume` name the handler.
///
/// # Safety
/// `thread` is the current thread, and has just left Java code through a runtime stub.
#[inline]
pub unsafe fn enter(thread: &'static JavaThread, work: impl FnOnce(&mut Thread) -> JavaResult<u64>) -> u64 {
    // SAFETY: Java code runs in the running state, and outer tokens are all borrowed by calls that may collect.
    let thread = &mut unsafe { Thread::from_shared(thread) };
    thread.scope(work).unwrap_or_else(|_| {
        if debugging::is_engaged() {
            thread.scope(debugging::before_unwinding);
        }
        frames::unwind(thread);
        0
    })
}

/// An argument as generated code passes it.
trait Argument {
    /// # Safety
    /// The word is what the call's documentation says.
    unsafe fn from_word(thread: &Thread, word: u64) -> Self;
}

macro_rules! arguments {
    ($($type:ty: |$thread:pat_param, $word:ident| $value:expr;)*) => {$(
        impl Argument for $type {
            #[inline]
            unsafe fn from_word($thread: &Thread, $word: u64) -> Self {
                $value
            }
        }
    )*};
}

arguments! {
    i32: |_, word| word as i32;
    *const u64: |_, word| word as *const u64;
    // SAFETY: the caller's contract.
    Handle: |thread, word| unsafe { thread.handle_address(word) }.expect("generated code checks for null");
    // SAFETY: the caller's contract.
    ClassRef: |_, word| unsafe { Class::at(word as u32) };
    // SAFETY: the caller's contract.
    Meta<Method>: |_, word| unsafe { Method::at(word as u32) };
    // SAFETY: the caller's contract.
    Meta<Body>: |_, word| unsafe { Body::at(word as u32) };
}

macro_rules! runtime_calls {
    ($($call:ident($thread:ident $(, $argument:ident: $type:ty)*) $work:block)*) => {
        /// The function behind a call's stub.
        pub fn function(call: RuntimeCall) -> Function {
            match call {$(
                RuntimeCall::$call => {
                    unsafe extern "C" fn function(a: u64, b: u64, c: u64, thread: &'static JavaThread) -> u64 {
                        let [$($argument,)* ..] = [a, b, c];
                        let work = |$thread: &mut Thread| {
                            // SAFETY: generated code passes what the call's documentation says.
                            $(let $argument = unsafe { <$type>::from_word($thread, $argument) };)*
                            $work
                        };
                        // SAFETY: only a runtime stub calls this.
                        unsafe { enter(thread, work) }
                    }
                    function
                }
            )*}
        }
    };
}

fn address(object: Handle) -> u64 {
    object.raw().address() as u64
}

runtime_calls! {
    Poll(thread) { poll(thread).map(|()| 0) }
    Resolve(thread, body: Meta<Body>, bci: i32) { linking::resolve(thread, body, bci as u32).map(|link| link.0) }
    InitializeClass(thread, class: ClassRef) { linking::initialize(thread, class).map(|()| 0) }
    NewInstance(thread, class: ClassRef) { objects::new_instance(thread, class).map(address) }
    NewArray(thread, class: ClassRef, length: i32) {
        let length = objects::checked_length(thread, length)?;
        objects::new_array(thread, class, length).map(address)
    }
    NewArrayOf(thread, component: ClassRef, length: i32) {
        let length = objects::checked_length(thread, length)?;
        objects::new_array_of(thread, component, length).map(address)
    }
    NewMultiArray(thread, class: ClassRef, dimensions: i32, last: *const u64) {
        // SAFETY: the caller's frame holds that many words there.
        let words = unsafe { std::slice::from_raw_parts(last, dimensions as usize) };
        let lengths: smallvec::SmallVec<i32, 4> = words.iter().rev().map(|&word| word as i32).collect();
        objects::new_multi_array(thread, class, &lengths).map(address)
    }
    RegisterFinalizer(thread, object: Handle) { objects::register_finalizer(thread, object).map(|()| 0) }
    MonitorEnter(thread, object: Handle) {
        monitor::enter_from_stub(thread, object);
        Ok(0)
    }
    MonitorExit(thread, object: Handle) { monitor::exit_in_bytecode(thread, object).map(|()| 0) }
    Throw(thread, exception: Handle) { Err(thread.throw(exception)) }
    ThrowPending(thread) { thread.check_exception().map(|()| unreachable!("an exception is pending")) }
    ThrowNullPointer(thread) { Err(exceptions::null_pointer(thread)) }
    ThrowArrayIndex(thread, index: i32, length: i32) { Err(exceptions::array_index(thread, index, length)) }
    ThrowDivisionByZero(thread) { Err(exceptions::throw(thread, "java/lang/ArithmeticException", "/ by zero")) }
    ThrowClassCast(thread, object: Handle, class: ClassRef) { Err(exceptions::class_cast(thread, object.class(), class)) }
    ThrowArrayStore(thread, value: Handle) {
        Err(exceptions::throw(thread, "java/lang/ArrayStoreException", value.class().external_name()))
    }
    ThrowAbstractMethod(thread, method: Meta<Method>, receiver: Handle) {
        Err(linking::selection::throw_for_abstract(thread, method, receiver.class()))
    }
}

/// A large frame compares an address that it has not reached yet with the limit. So a failed poll that no other
/// thread asked for is an overflow, however much stack Rust finds left.
fn poll(thread: &mut Thread) -> JavaResult<()> {
    if thread.head.poll.load(std::sync::atomic::Ordering::SeqCst) != merapi_layout::thread::POLL_ARMED {
        return Err(exceptions::stack_overflow(thread));
    }
    safepoint::answer_requests(thread)?;
    // Under constant safepoints every poll may be armed, and recursion must still end.
    let frame = thread.head.last_frame.get();
    if frame < thread.stack_limit() { Err(exceptions::stack_overflow(thread)) } else { Ok(()) }
}

/// The address of a leaf call's C function.
pub fn leaf(call: LeafCall) -> usize {
    extern "C" fn yield_to_safepoint(thread: &'static JavaThread) {
        safepoint::yield_now(thread);
        thread.pause_while_suspended();
    }
    extern "C" fn float_remainder(dividend: f32, divisor: f32) -> f32 {
        double_remainder(dividend.into(), divisor.into()) as f32
    }
    /// Scripting languages keep their integers in doubles, and for those one division is enough.
    extern "C" fn double_remainder(dividend: f64, divisor: f64) -> f64 {
        let whole = |number: f64| Some(number as i64).filter(|&whole| whole != i64::MAX && whole as f64 == number);
        match (whole(dividend.abs()), whole(divisor.abs())) {
            (Some(whole), Some(divisor @ 1..)) => ((whole % divisor) as f64).copysign(dividend),
            _ => dividend % divisor,
        }
    }
    let function = match call {
        LeafCall::SelectInterfaceMethod => linking::selection::select_interface_method as *const (),
        LeafCall::YieldToSafepoint => yield_to_safepoint as *const (),
        LeafCall::FloatRemainder => float_remainder as *const (),
        LeafCall::DoubleRemainder => double_remainder as *const (),
    };
    function as usize
}
