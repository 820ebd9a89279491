//! What the heap needs from the VM while the world is stopped.

use std::cell::Cell;

use merapi_layout::class::ClassHead;
use merapi_layout::meta::Meta;
use merapi_layout::thread::AllocationBuffer;

use crate::{Collector, Report};

/// Offsets in `java.lang.ref.Reference`, and in `SoftReference` for the timestamp.
#[derive(Clone, Copy, Default, Debug)]
pub struct ReferenceFields {
    pub referent: u32,
    pub discovered: u32,
    pub next: u32,
    pub timestamp: u32,
}

/// A stopped world. Several collector threads call the visitors at once, each for a different thread.
///
/// # Safety
/// While the heap holds a host, nothing else touches the heap or the root table. The visitors show every reference that
/// is outside both, each once. Objects are laid out as their classes say, and every allocation has its header.
pub unsafe trait Host: Sync {
    fn thread_count(&self) -> usize;

    fn buffer(&self, thread: usize) -> &AllocationBuffer;

    /// Each root holds zero or a full address.
    fn visit_roots(&self, thread: usize, visit: &mut dyn FnMut(&Cell<usize>));

    /// The classes that must stay loaded because the thread is using them.
    fn visit_active_classes(&self, thread: usize, visit: &mut dyn FnMut(Meta<ClassHead>));

    fn reference_fields(&self) -> ReferenceFields;

    /// The time, in milliseconds, that soft references' timestamps are measured against.
    fn soft_reference_clock(&self) -> i64;

    /// The least and the most of the old generation, in per cent, that may be free after a full collection.
    fn free_percent_bounds(&self) -> [Option<usize>; 2] {
        [None; 2]
    }

    /// Called before each collection. One request can take several.
    fn starting(&self, _collector: Collector) {}

    /// Called after each collection, with the world still stopped. After a full one, [`crate::roots::is_dead`]
    /// tells which classes to unload.
    fn collected(&self, report: &Report);
}

/// Replaces each of a thread's non-null roots with what `update` makes of it.
pub(crate) fn update_roots(host: &dyn Host, thread: usize, mut update: impl FnMut(usize) -> usize) {
    host.visit_roots(thread, &mut |root| {
        if root.get() != 0 {
            root.set(update(root.get()));
        }
    });
}
