//! The addresses behind the back end's symbols. Stubs are made when code first needs them.

use std::mem::offset_of;

use merapi_backend::Symbol;
use merapi_baseline::{StubKind, make_stub, runtime_stub};
use merapi_layout::call::RuntimeCall;
use merapi_layout::method::MethodHead;
use merapi_layout::object::ObjectRef;
use merapi_runtime::calls::{self, Function};
use merapi_runtime::{JavaThread, MethodRef, Thread, monitor};
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::{deoptimization, routines, x64};

/// A stub that keeps every register has none for a result, so it goes in the thread.
macro_rules! into_scratch {
    ($call:expr) => {{
        unsafe extern "C" fn function(a: u64, b: u64, c: u64, thread: &'static JavaThread) -> u64 {
            // SAFETY: this stands where the call's own function would.
            thread.head.scratch[0].set(unsafe { calls::function($call)(a, b, c, thread) });
            0
        }
        function as Function
    }};
}

unsafe extern "C" fn unlock(object: u64, _: u64, _: u64, thread: &'static JavaThread) -> u64 {
    // SAFETY: compiled code runs in the running state, and passes an object's current address.
    let (thread, object) = unsafe { (Thread::from_shared(thread), ObjectRef::from_address(object as usize)) };
    object.is_some_and(|object| monitor::try_exit(&thread, object)).into()
}

/// Where `symbol` is, for code of `method`.
pub(crate) fn address(symbol: Symbol, method: MethodRef) -> usize {
    static MADE: Mutex<FxHashMap<Symbol, usize>> = Mutex::new(FxHashMap::with_hasher(FxBuildHasher));
    let once = |make: &dyn Fn() -> usize| *MADE.lock().entry(symbol).or_insert_with(make);
    let preserving = |function| once(&|| make_stub(function, StubKind::PreserveAll));
    match symbol {
        Symbol::Runtime(call) => runtime_stub(call),
        Symbol::Preserving(RuntimeCall::NewInstance) => preserving(into_scratch!(RuntimeCall::NewInstance)),
        Symbol::Preserving(RuntimeCall::NewArray) => preserving(into_scratch!(RuntimeCall::NewArray)),
        Symbol::Preserving(call) => preserving(calls::function(call)),
        Symbol::Unlock => preserving(unlock),
        Symbol::EntryOf(callee) => callee.0 as usize + offset_of!(MethodHead, entry),
        Symbol::RootSlot(address) => address as usize,
        Symbol::Helper(helper) => routines::address(helper),
        Symbol::Kernel(_) => unreachable!("the back end links kernels"),
        Symbol::FindSupertype => once(&x64::stubs::find_supertype),
        Symbol::InterfaceMiss => once(&x64::stubs::interface_miss),
        Symbol::Deoptimize => once(&|| make_stub(deoptimization::leave_optimized_code, StubKind::Plain)),
        Symbol::Interpreter => method.head.entry_stub.load(std::sync::atomic::Ordering::Relaxed) as usize,
    }
}
