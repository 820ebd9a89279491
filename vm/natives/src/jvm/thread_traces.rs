//! The stack traces of other threads, platform and virtual.

use merapi_flags::flag;
use merapi_runtime::frames::Activation;
use merapi_runtime::loading::arrays;
use merapi_runtime::safepoint::while_stopped;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::threading::stack::Stack;
use merapi_runtime::threading::waiting::Status;
use merapi_runtime::{Handle, JavaResult, Reference, Thread, invoke, known, objects};
use rustc_hash::FxHashSet;

use super::stack_traces::{ELEMENT, elements};
use crate::entry::Unused;

known! {
    VIRTUAL_THREAD = "java/lang/VirtualThread" { CARRIER: Reference = "carrierThread", CONTINUATION: Reference = "cont" }
    ENUM = "java/lang/Enum" { ORDINAL: u32 = "ordinal" }
    SNAPSHOT = "jdk/internal/vm/ThreadSnapshot" {
        NAME: Reference = "name",
        STATUS: i32 = "threadStatus",
        SNAPSHOT_CARRIER: Reference = "carrierThread",
        TRACE: Reference = "stackTrace",
        BLOCKER_KIND: i32 = "blockerTypeOrdinal",
        BLOCKER: Reference = "blockerObject",
        LOCKS: Reference = "locks",
    }
    LOCK = "jdk/internal/vm/ThreadSnapshot$ThreadLock" { LOCK_DEPTH: i32 = "depth", LOCK_OBJECT: Reference = "obj" }
}

/// A stopped thread's stack, if it is on that of an OS thread. A virtual thread's is not unless it is mounted.
fn live_stack(thread: &Thread, object: Handle) -> Option<Stack> {
    if !VIRTUAL_THREAD.is(object.class()) {
        return Some(Stack::of_platform_thread(lifecycle::of(object)?, true));
    }
    Stack::of_mounted_thread(lifecycle::of(object.reference(thread, &CARRIER)?)?, true).map(|(_, stack)| stack)
}

/// Keeps the classes loaded for as long as the thread's handles last. There may be more frames than handles.
fn keep_loaded<'a>(thread: &Thread, activations: impl IntoIterator<Item = &'a Activation>) {
    let classes = activations.into_iter().map(|activation| activation.method.class());
    for class in FxHashSet::from_iter(classes.filter(|class| class.head.unloadable)) {
        class.mirror(thread);
    }
}

fn live_trace(thread: &Thread, object: Handle) -> Option<Vec<Activation>> {
    live_stack(thread, object).map(|stack| stack.activations)
}

fn is_visible(activation: &Activation) -> bool {
    !activation.method.is_hidden() || merapi_runtime::options().flags.get(flag::ShowHiddenFrames)
}

fn visible_elements(thread: &mut Thread, mut trace: Vec<Activation>) -> JavaResult<Handle> {
    let deepest = merapi_runtime::options().flags.get(flag::MaxJavaStackTraceDepth) as usize;
    trace.retain(is_visible);
    trace.truncate(deepest.wrapping_sub(1).saturating_add(1));
    elements(thread, &trace)
}

struct Snapshot {
    trace: Vec<Activation>,
    awaited: Option<Handle>,
    /// Each with its place among the visible frames. The innermost frame stands in for one that is unknown.
    monitors: Vec<(Handle, usize)>,
}

impl Snapshot {
    /// Of a stopped thread, mounted or not.
    fn of(thread: &Thread, object: Handle) -> Self {
        let yielded = || VIRTUAL_THREAD.is(object.class()).then(|| object.reference(thread, &CONTINUATION))?;
        let stack = live_stack(thread, object).or_else(|| yielded().map(|it| Stack::of_yielded(thread, it)));
        let stack = stack.unwrap_or_default();
        let depth =
            |index: Option<usize>| stack.activations[..index.unwrap_or(0)].iter().filter(|it| is_visible(it)).count();
        let monitors = stack.monitors().map(|(monitor, index)| (thread.handle_raw(monitor), depth(index))).collect();
        let awaited = stack.awaited.map(|monitor| thread.handle_raw(monitor));
        keep_loaded(thread, &stack.activations);
        Self { trace: stack.activations, awaited, monitors }
    }
}

/// Only the library can tell a virtual thread's state.
fn status_of(thread: &mut Thread, object: Handle) -> JavaResult<Status> {
    use Status::*;
    let state = invoke::call_virtual_named(
        thread,
        known::THREAD.get(),
        "threadState",
        "()Ljava/lang/Thread$State;",
        &[object.into()],
    )?;
    let ordinal = state.object().expect("a thread has a state").read(&ORDINAL);
    Ok([New, Runnable, Blocked, Waiting, WaitingTimed, Terminated][ordinal as usize])
}

exports! {
    /// Null for a thread that has ended or is not mounted.
    fn JVM_GetStackTrace(thread, object: Handle) -> JavaResult<Option<Handle>> {
        let trace = while_stopped(thread, |thread, _| live_trace(thread, object).inspect(|it| keep_loaded(thread, it)));
        trace.map(|trace| visible_elements(thread, trace)).transpose()
    }

    /// The trace of each thread, or null for one that is not alive.
    fn JVM_DumpThreads(thread, _thread_class: Unused, threads: Handle) -> JavaResult<Handle> {
        let traces = while_stopped(thread, |thread, _| {
            let traces = Vec::from_iter((0..threads.length()).map(|index| live_trace(thread, threads.element(thread, index)?)));
            keep_loaded(thread, traces.iter().flatten().flatten());
            traces
        });
        let element = ELEMENT.load(thread)?;
        let trace = arrays::array_of(thread, element)?;
        objects::array_mapped(thread, trace, traces, |thread, it| it.map(|it| elements(thread, &it)).transpose())
    }

    /// What `Thread.dump_to_file` says of a thread, or null if it has ended.
    fn JVM_CreateThreadSnapshot(thread, object: Handle) -> JavaResult<Option<Handle>> {
        let status = status_of(thread, object)?;
        if status == Status::Terminated {
            return Ok(None);
        }
        let Snapshot { trace, awaited, monitors } = while_stopped(thread, |thread, _| Snapshot::of(thread, object));
        let class = SNAPSHOT.initialized(thread)?;
        let snapshot = objects::new_instance(thread, class)?;
        let trace = visible_elements(thread, trace)?;
        let format = "([Ljava/lang/StackTraceElement;)[Ljava/lang/StackTraceElement;";
        snapshot.set_reference(&TRACE, invoke::call_named(thread, ELEMENT.get(), "of", format, &[trace.into()])?.object());
        snapshot.set_reference(&NAME, object.reference(thread, &known::THREAD_NAME));
        snapshot.write(&STATUS, status as i32);
        if VIRTUAL_THREAD.is(object.class()) {
            snapshot.set_reference(&SNAPSHOT_CARRIER, object.reference(thread, &CARRIER));
        }
        // The library's kinds are parked, waiting to lock, and waiting on.
        snapshot.write(&BLOCKER_KIND, awaited.map_or(0, |_| if status == Status::Blocked { 1 } else { 2 }));
        snapshot.set_reference(&BLOCKER, awaited.or_else(|| object.reference(thread, &known::THREAD_PARK_BLOCKER)));
        let class = LOCK.initialized(thread)?;
        let locks = objects::array_mapped(thread, class, monitors, |thread, (monitor, depth)| {
            let lock = objects::new_instance(thread, class)?;
            lock.write(&LOCK_DEPTH, depth as i32);
            lock.set_reference(&LOCK_OBJECT, monitor);
            Ok(Some(lock))
        })?;
        snapshot.set_reference(&LOCKS, locks);
        Ok(Some(snapshot))
    }
}
