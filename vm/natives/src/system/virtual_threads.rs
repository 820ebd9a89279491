//! The natives that came with virtual threads and scoped values.

use std::sync::LazyLock;
use std::sync::atomic::AtomicI64;

use merapi_runtime::known::hidden::THREAD_SCOPED_VALUE_CACHE;
use merapi_runtime::threading::continuation;
use merapi_runtime::{Handle, release};

use crate::entry::Unused;

exports! {
    fn JVM_CurrentCarrierThread(thread, _class: Unused) -> Option<Handle> {
        thread.object()
    }

    fn JVM_SetCurrentThread(thread, _carrier: Unused, current: Handle) {
        thread.head.current_object.set(current.raw().address());
    }

    fn JVM_TakeVirtualThreadListToUnblock(thread, _class: Unused) -> Handle {
        continuation::take_unblocked(thread)
    }

    fn JVM_ScopedValueCache(thread, _class: Unused) -> Option<Handle> {
        thread.current_object()?.reference(thread, THREAD_SCOPED_VALUE_CACHE)
    }

    fn JVM_SetScopedValueCache(thread, _class: Unused, cache: Option<Handle>) {
        thread.current_object().inspect(|current| current.set_reference(THREAD_SCOPED_VALUE_CACHE, cache));
    }
}

/// The address of the counter from which the library takes thread ids.
#[unsafe(no_mangle)]
extern "C" fn JVM_GetNextThreadIdOffset() -> *mut i64 {
    static NEXT_ID: LazyLock<AtomicI64> = LazyLock::new(|| release().second_thread_id.into());
    NEXT_ID.as_ptr()
}

macro_rules! ignored {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $name() {}
    )*};
}

// These tell agents and the flight recorder what the library is doing. Agents see only carriers, and nothing records.
ignored! {
    JVM_VirtualThreadStart JVM_VirtualThreadEnd JVM_VirtualThreadMount JVM_VirtualThreadUnmount JVM_VirtualThreadHideFrames
    JVM_VirtualThreadDisableSuspend JVM_VirtualThreadPinnedEvent JVM_ReportFinalizationComplete
}

// A call to any native method keeps its arguments alive, and the VM's own natives need no registering.
ignored!(JVM_EnsureMaterializedForStackWalk_func JVM_RegisterContinuationMethods);
