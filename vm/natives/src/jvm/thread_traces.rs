//! The stack traces of other threads, platform and virtual.

use merapi_flags::flag;
use merapi_runtime::frames::Activation;
use merapi_runtime::loading::arrays;
use merapi_runtime::threading::waiting::Status;
use merapi_runtime::threading::{continuation, lifecycle};
use merapi_runtime::{Handle, JavaResult, JavaThread, Reference, Thread, invoke, known, objects};

use super::stack_traces::{ELEMENT, activations_of, elements, while_stopped};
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
    }
}

/// The stopped thread on whose stack a virtual thread's frames are.
fn carrier_of(thread: &Thread, virtual_thread: Handle) -> Option<&'static JavaThread> {
    lifecycle::of(virtual_thread.reference(thread, &CARRIER)?).filter(|carrier| carrier.mounted_frame_count() > 0)
}

fn keep_loaded(thread: &Thread, activations: &mut Vec<Activation>, activation: Activation) {
    if activation.method.class().head.unloadable {
        activation.method.class().mirror(thread);
    }
    activations.push(activation);
}

/// The activations on the stack of a stopped thread. None if it has ended or is not mounted.
fn live_trace(thread: &Thread, object: Handle) -> Option<Vec<Activation>> {
    if VIRTUAL_THREAD.is(object.class()) {
        return Some(activations_of(thread, carrier_of(thread, object)?, usize::MAX));
    }
    let (other, mut trace) = (lifecycle::of(object)?, Vec::new());
    for frame in other.frames().skip(other.mounted_frame_count()) {
        frame.for_each_activation(|activation| keep_loaded(thread, &mut trace, activation));
    }
    Some(trace)
}

fn visible_elements(thread: &mut Thread, mut trace: Vec<Activation>) -> JavaResult<Handle> {
    let flags = &merapi_runtime::options().flags;
    trace.retain(|activation| !activation.method.is_hidden() || flags.get(flag::ShowHiddenFrames));
    trace.truncate((flags.get(flag::MaxJavaStackTraceDepth) as usize).wrapping_sub(1).saturating_add(1));
    elements(thread, &trace)
}

/// A stopped thread's activations, mounted or not, and the monitor that it awaits.
fn trace_and_monitor(thread: &Thread, object: Handle) -> (Vec<Activation>, Option<Handle>) {
    let is_virtual = VIRTUAL_THREAD.is(object.class());
    if let Some(trace) = live_trace(thread, object) {
        let runner = if is_virtual { carrier_of(thread, object) } else { lifecycle::of(object) };
        return (trace, runner.and_then(JavaThread::awaited_monitor).map(|monitor| thread.handle_raw(monitor)));
    }
    let mut trace = Vec::new();
    let Some(yielded) = is_virtual.then(|| object.reference(thread, &CONTINUATION)).flatten() else {
        return (trace, None);
    };
    continuation::for_each_frozen_activation(thread, yielded, |activation| keep_loaded(thread, &mut trace, activation));
    (trace, continuation::awaited_monitor(thread, yielded))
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
        let trace = while_stopped(thread, |thread, _| live_trace(thread, object));
        trace.map(|trace| visible_elements(thread, trace)).transpose()
    }

    /// The trace of each thread, or null for one that is not alive.
    fn JVM_DumpThreads(thread, _thread_class: Unused, threads: Handle) -> JavaResult<Handle> {
        let traces: Vec<_> = while_stopped(thread, |thread, _| {
            (0..threads.length()).map(|index| live_trace(thread, threads.element(thread, index)?)).collect()
        });
        let element = ELEMENT.load(thread)?;
        let trace = arrays::array_of(thread, element)?;
        objects::array_mapped(thread, trace, traces, |thread, it| it.map(|it| elements(thread, &it)).transpose())
    }

    /// What `Thread.dump_to_file` says of a thread, or null if it has ended. It lists no owned monitors.
    fn JVM_CreateThreadSnapshot(thread, object: Handle) -> JavaResult<Option<Handle>> {
        let status = status_of(thread, object)?;
        if status == Status::Terminated {
            return Ok(None);
        }
        let (trace, monitor) = while_stopped(thread, |thread, _| trace_and_monitor(thread, object));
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
        snapshot.write(&BLOCKER_KIND, monitor.map_or(0, |_| if status == Status::Blocked { 1 } else { 2 }));
        snapshot.set_reference(&BLOCKER, monitor.or_else(|| object.reference(thread, &known::THREAD_PARK_BLOCKER)));
        Ok(Some(snapshot))
    }
}
