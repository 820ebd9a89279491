//! Joins the heap to the runtime: allocation's slow path, stopping the world to collect, and what users see of it.

mod config;
mod host;
mod idle;
mod logging;
pub mod pending;
pub mod statistics;
mod stress;
mod turn;

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use merapi_flags::{VmOptions, flag};
use merapi_heap::{Exhausted, Goal, Heap};
use merapi_layout::object::ObjectRef;

use self::host::StoppedWorld;
pub use self::logging::{describe_heap, log_exit};
use self::turn::Turn;
pub use self::turn::{enter_critical, exit_critical, is_in_critical_region};
use crate::safepoint::{self, Stopped};
use crate::{JavaResult, JavaThread, Thread, exceptions, options};

static HEAP: OnceLock<Heap> = OnceLock::new();

#[inline]
pub fn heap() -> &'static Heap {
    HEAP.get().expect("the heap has started")
}

/// Reserves the heap and the root table.
pub fn start(options: &VmOptions) -> Result<(), String> {
    let heap = Heap::new(config::from_flags(&options.flags))?;
    statistics::start(HEAP.get_or_init(|| heap));
    stress::start(&options.flags);
    logging::log_start(options);
    Ok(())
}

/// Why a collection runs.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Cause {
    AllocationFailure,
    /// The old generation has reached the size at which it counts as full, or the root table is full.
    Ergonomics,
    SystemGc,
    MetadataThreshold,
    /// The last resort before `OutOfMemoryError: Metaspace`.
    MetadataClearSoftReferences,
    CodeCacheThreshold,
    DiagnosticCommand,
    HeapInspection,
    HeapDump,
    Agent,
    Idle,
    ScavengeALot,
    FullGcALot,
}

impl Cause {
    /// As logs and notifications spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::AllocationFailure => "Allocation Failure",
            Self::Ergonomics => "Ergonomics",
            Self::SystemGc => "System.gc()",
            Self::MetadataThreshold => "Metadata GC Threshold",
            Self::MetadataClearSoftReferences => "Metadata GC Clear Soft References",
            Self::CodeCacheThreshold => "CodeCache GC Threshold",
            Self::DiagnosticCommand => "Diagnostic Command",
            Self::HeapInspection => "Heap Inspection Initiated GC",
            Self::HeapDump => "Heap Dump Initiated GC",
            Self::Agent => "JvmtiEnv ForceGarbageCollection",
            Self::Idle => "Idle",
            Self::ScavengeALot => "ScavengeAlot",
            Self::FullGcALot => "FullGCAlot",
        }
    }

    fn goal(self) -> Goal {
        match self {
            Self::AllocationFailure | Self::ScavengeALot => Goal::Young,
            Self::MetadataClearSoftReferences => Goal::LastDitch,
            Self::Idle => Goal::Shrink,
            _ => Goal::Full,
        }
    }
}

/// The address of `size` zero bytes, which need their header before the thread's next safepoint.
pub fn allocate_slow(thread: &mut Thread, size: usize) -> JavaResult<usize> {
    if let Some(cause) = stress::due_collection() {
        collect(thread, cause);
    }
    if size >= idle::LARGE_ALLOCATION {
        idle::watch(size);
    }
    heap().allocate(&thread.head.allocation, size).map_or_else(|| collect_and_allocate(thread, size), Ok)
}

#[cold]
fn collect_and_allocate(thread: &mut Thread, size: usize) -> JavaResult<usize> {
    let outcome = loop {
        if turn::is_in_critical_region() {
            break heap().allocate_anywhere(size).ok_or(Exhausted::Space);
        }
        // Of the threads that find eden full, one collects and the others then try again.
        let turn = Turn::take_or_await(thread);
        if let Some(address) = heap().allocate(&thread.head.allocation, size) {
            return Ok(address);
        }
        if turn.is_some() {
            break with_host(thread, Cause::AllocationFailure, |host| heap().collect_and_allocate(host, size));
        }
    };
    if outcome.is_ok() {
        thread.head.allocation.taken.fetch_add(size as u64, Relaxed);
    }
    outcome.map_err(|exhausted| {
        let flags = &options().flags;
        let limit_is_known = || flags.get(flag::UseParallelGC) || flags.is_user_set(flag::UseGCOverheadLimit);
        // HotSpot's default collector never speaks of an overhead limit, and programs match on the message.
        let names_limit = exhausted == Exhausted::OverheadLimit && limit_is_known();
        exceptions::out_of_memory(thread, if names_limit { "GC overhead limit exceeded" } else { "Java heap space" })
    })
}

/// Collects, unless the thread is inside a critical region or `DisableExplicitGC` forbids it.
pub fn collect(thread: &mut Thread, cause: Cause) {
    if turn::is_in_critical_region() || cause == Cause::SystemGc && options().flags.get(flag::DisableExplicitGC) {
        return;
    }
    let _turn = std::iter::repeat_with(|| Turn::take_or_await(thread)).flatten().next();
    with_host(thread, cause, |host| heap().collect(host, cause.goal()));
}

/// Runs `attempt`, which fails if the root table is full, and again after a collection has freed the slots of dead
/// interned strings and classes.
pub fn with_room_for_root<T>(thread: &mut Thread, attempt: impl Fn(&Thread) -> Option<T>) -> Option<T> {
    attempt(thread).or_else(|| {
        collect(thread, Cause::Ergonomics);
        attempt(thread)
    })
}

fn with_host<R>(thread: &mut Thread, cause: Cause, work: impl FnOnce(&StoppedWorld) -> R) -> R {
    let result = safepoint::stop_the_world(thread, |stopped| {
        let host = StoppedWorld::new(stopped, cause);
        stress::verify(&host, flag::VerifyBeforeGC, statistics::total_count(), "before");
        work(&host)
    });
    pending::announce();
    idle::watch(0);
    result
}

/// Visits every object, reachable or not.
pub fn walk(stopped: &Stopped, visit: impl FnMut(ObjectRef)) {
    heap().walk(&StoppedWorld::new(stopped, Cause::HeapInspection), visit);
}

/// Gives up the allocation buffer of a thread that is ending.
pub fn retire_buffer(thread: &JavaThread) {
    heap().retire(&thread.head.allocation);
}

/// The bytes that a thread has allocated. For any but the current one, the unused rest of its buffer is included.
pub fn allocated_bytes(current: &Thread, thread: &JavaThread) -> u64 {
    let buffer = &thread.head.allocation;
    let unused = if thread.address() == current.address() { buffer.end.get() - buffer.top.get() } else { 0 };
    buffer.taken.load(Relaxed) - unused as u64
}
