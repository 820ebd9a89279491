//! The stopped VM, as the heap sees it.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use merapi_flags::{flag, log};
use merapi_heap::{Collector, Host, ReferenceFields, Report, roots};
use merapi_layout::class::ClassHead;
use merapi_layout::meta::Meta;
use merapi_layout::thread::AllocationBuffer;
use parking_lot::Mutex;

use super::logging::{self, Beginning};
use super::{Cause, statistics, stress};
use crate::loading::unloading;
use crate::safepoint::Stopped;
use crate::{Object, hooks, known, strings};

/// Sweeping loaders and interned strings takes time in proportion to the live ones, so it waits for this many dead.
const SWEEP_THRESHOLD: usize = 10_000;

static UNSWEPT: AtomicUsize = AtomicUsize::new(0);

pub(super) struct StoppedWorld<'a> {
    stopped: &'a Stopped,
    cause: Cause,
    /// The collection that is running, or that ran last.
    current: Mutex<Option<Beginning>>,
    is_walkable: AtomicBool,
}

impl<'a> StoppedWorld<'a> {
    pub fn new(stopped: &'a Stopped, cause: Cause) -> Self {
        Self { stopped, cause, current: Mutex::new(None), is_walkable: AtomicBool::new(true) }
    }

    /// The mirror of `SoftReference`, which holds the clock.
    fn clock_holder(&self) -> Option<Object<'_>> {
        let mirror = known::SOFT_REFERENCE.loaded()?.head.mirror.load()?.object()?;
        // SAFETY: this is called between collections, and the result is not kept across one.
        Some(unsafe { Object::new(mirror) })
    }
}

// SAFETY: every thread is stopped, and no critical region is open while objects move. Rust holds objects only through
// handles and root slots.
unsafe impl Host for StoppedWorld<'_> {
    fn thread_count(&self) -> usize {
        self.stopped.threads().len()
    }

    fn buffer(&self, thread: usize) -> &AllocationBuffer {
        &self.stopped.threads()[thread].head.allocation
    }

    fn visit_roots(&self, thread: usize, visit: &mut dyn FnMut(&Cell<usize>)) {
        // SAFETY: each root is a word of a stopped thread, which one collector thread visits.
        self.stopped.threads()[thread].visit_roots(&mut |root| visit(unsafe { &*root.cast::<Cell<usize>>() }));
    }

    fn visit_active_classes(&self, thread: usize, visit: &mut dyn FnMut(Meta<ClassHead>)) {
        // SAFETY: a class starts with its head.
        self.stopped.threads()[thread].visit_active_classes(&mut |class| visit(unsafe { class.cast() }));
    }

    fn reference_fields(&self) -> ReferenceFields {
        known::REFERENCE.loaded().map_or_else(ReferenceFields::default, |_| ReferenceFields {
            referent: known::REFERENT.offset(),
            discovered: known::REFERENCE_DISCOVERED.offset(),
            next: known::REFERENCE_NEXT.offset(),
            timestamp: known::SOFT_REFERENCE.loaded().map_or(0, |_| known::SOFT_REFERENCE_TIMESTAMP.offset()),
        })
    }

    fn soft_reference_clock(&self) -> i64 {
        self.clock_holder().map_or(0, |holder| holder.read(&known::SOFT_REFERENCE_CLOCK))
    }

    /// A tool may set these while the program runs. Their defaults describe HotSpot's appetite, and bind nothing.
    fn free_percent_bounds(&self) -> [Option<usize>; 2] {
        let flags = &crate::options().flags;
        let [least, most] = [flag::MinHeapFreeRatio, flag::MaxHeapFreeRatio]
            .map(|it| flags.is_user_set(it).then(|| flags.get(it) as usize));
        [least, most.filter(|&percent| percent < 100)]
    }

    fn starting(&self, collector: Collector) {
        if collector == Collector::Full && self.is_walkable.load(Relaxed) {
            hooks::listeners().for_each(|listener| listener.full_collection_starting(self.stopped));
        }
        hooks::agents().inspect(|agents| agents.collection_starting());
        let id = statistics::total_count();
        let previous = self.current.lock().take();
        let is_first_full = collector == Collector::Full && previous.is_none_or(|last| last.collector != collector);
        let cause =
            if self.cause == Cause::AllocationFailure && is_first_full { Cause::Ergonomics } else { self.cause };
        *self.current.lock() = Some(Beginning::log(id, collector, cause));
    }

    fn collected(&self, report: &Report) {
        let beginning = self.current.lock().expect("a collection has started");
        let unswept = UNSWEPT.fetch_add(report.cleared_weak_roots, Relaxed) + report.cleared_weak_roots;
        if unswept > SWEEP_THRESHOLD || report.collector == Collector::Full {
            UNSWEPT.store(0, Relaxed);
            // SAFETY: a class starts with its head.
            unloading::unload_dead(self.stopped, |class| roots::is_dead(unsafe { class.cast() }));
            strings::sweep_interned();
        }
        if let Some(holder) = self.clock_holder() {
            holder.write(&known::SOFT_REFERENCE_CLOCK, log::uptime().as_millis() as i64);
        }
        let collection = statistics::record(&beginning, report);
        logging::log_end(&beginning, report, collection.end - collection.start);
        if report.left_heap_walkable() {
            stress::verify(self, flag::VerifyAfterGC, beginning.id, "after");
        }
        self.is_walkable.store(report.left_heap_walkable(), Relaxed);
        if report.collector == Collector::Full {
            hooks::listeners().for_each(|listener| listener.full_collection_ended(self.stopped));
        }
    }
}
