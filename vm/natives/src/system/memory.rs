//! The natives of `Runtime` and `Reference` that concern the heap.

use merapi_flags::{flag, log};
use merapi_runtime::gc::{self, statistics};
use merapi_runtime::{Handle, known};

exports! {
    fn JVM_GC([thread]) {
        if !merapi_runtime::options().flags.get(flag::DisableExplicitGC) {
            gc::collect(thread, gc::Cause::SystemGc);
        }
    }

    fn JVM_TotalMemory([_]) -> usize {
        statistics::heap_usage().committed
    }

    fn JVM_FreeMemory([_]) -> usize {
        let usage = statistics::heap_usage();
        usage.committed - usage.used
    }

    fn JVM_MaxMemory([_]) -> usize {
        statistics::heap_usage().max
    }

    /// RMI asks, to force a collection when there has been none for long.
    fn JVM_MaxObjectInspectionAge([_]) -> u64 {
        let last = statistics::totals(statistics::Collector::Full).last;
        log::uptime().saturating_sub(last.map(|collection| collection.end).unwrap_or_default()).as_millis() as u64
    }

    fn JVM_GetAndClearReferencePendingList(thread) -> Option<Handle> {
        gc::pending::take(thread)
    }

    fn JVM_HasReferencePendingList(_) -> bool {
        gc::pending::has()
    }

    fn JVM_WaitForReferencePendingList(thread) {
        gc::pending::wait(thread);
    }

    fn JVM_ReferenceRefersTo(thread, reference: Handle, object: Option<Handle>) -> bool {
        refers_to(thread, reference, object)
    }

    fn JVM_PhantomReferenceRefersTo(thread, reference: Handle, object: Option<Handle>) -> bool {
        refers_to(thread, reference, object)
    }

    fn JVM_ReferenceClear(_, reference: Handle) {
        reference.set_reference(&known::REFERENT, None);
    }
}

fn refers_to(thread: &merapi_runtime::Thread, reference: Handle, object: Option<Handle>) -> bool {
    reference.get(thread).reference(&known::REFERENT) == object.map(|object| object.get(thread))
}
