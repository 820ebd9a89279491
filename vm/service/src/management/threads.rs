//! `ThreadMXBean`

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use merapi_classfile::Kind;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{Handle, JavaResult, JavaThread, KnownClass, Thread, Value, gc, invoke, known, objects, strings};

use super::{Nullable, illegal_argument};
use crate::threads::{self, Frame, Snapshot};

static THREAD_INFO: KnownClass = KnownClass::new("java/lang/management/ThreadInfo");
static STACK_TRACE_ELEMENT: KnownClass = KnownClass::new("java/lang/StackTraceElement");

const SUSPENDED: i32 = 0x10_0000;
const IN_NATIVE: i32 = 0x40_0000;

pub fn fill_infos(thread: &mut Thread, ids: Handle, depth: i32, infos: Handle) -> JavaResult<()> {
    let made = dump(thread, Some(ids), false, false, depth)?;
    if made.length() != infos.length() {
        return Err(illegal_argument(thread, "The arrays of ids and of results differ in length"));
    }
    (0..made.length()).for_each(|index| infos.set_element(index, made.element(thread, index)));
    Ok(())
}

/// A `ThreadInfo` for each id, or for every thread. A negative depth means all frames.
pub fn dump(thread: &mut Thread, ids: Nullable, monitors: bool, synchronizers: bool, depth: i32) -> JavaResult<Handle> {
    let class = THREAD_INFO.initialized(thread)?;
    let ids = ids.map(|ids| ids.get(thread).elements::<i64>().to_vec());
    let id_of = |object: Handle| object.read(&known::THREAD_ID);
    let asked_for: Option<HashSet<i64>> = ids.as_ref().map(|ids| ids.iter().copied().collect());
    let is_wanted = |object| asked_for.as_ref().is_none_or(|ids| ids.contains(&id_of(object)));
    let all = threads::snapshot(thread, |object| is_wanted(object).then_some(depth as usize), synchronizers);

    let by_id: HashMap<_, _> = all.iter().map(|one| (id_of(one.object), one)).collect();
    let wanted: Vec<_> =
        ids.map_or_else(|| all.iter().map(Some).collect(), |ids| ids.iter().map(|id| by_id.get(id).copied()).collect());
    objects::array_mapped(thread, class, wanted, |thread, one| {
        one.map(|one| info(thread, &all, one, monitors)).transpose()
    })
}

fn info(thread: &mut Thread, all: &[Snapshot], one: &Snapshot, with_monitors: bool) -> JavaResult<Handle> {
    let element_class = STACK_TRACE_ELEMENT.initialized(thread)?;
    let trace =
        objects::array_mapped(thread, element_class, &one.frames, |thread, frame| element(thread, frame).map(Some))?;
    let is_shown = |frame: Option<usize>| frame.is_none_or(|frame| frame < one.frames.len());
    let held =
        one.monitors.iter().filter(|(monitor, frame)| with_monitors && !one.awaits(*monitor) && is_shown(*frame));
    let (monitors, depths): (Vec<_>, Vec<_>) =
        held.map(|(monitor, frame)| (*monitor, frame.map_or(-1, |frame| frame as i32))).unzip();
    let mut array_of =
        |objects: &[Handle]| objects::array_mapped(thread, known::OBJECT.get(), objects, |_, object| Ok(Some(*object)));
    let (monitors, synchronizers) = (array_of(&monitors)?, array_of(&one.synchronizers)?);

    let state = one.status
        | if one.shared.is_suspended() { SUSPENDED } else { 0 }
        | if one.is_in_native { IN_NATIVE } else { 0 };
    let delays = one.shared.statistics.delays();
    let millis = |time: Option<Duration>| Value::Long(time.map_or(-1, |time| time.as_millis() as i64));
    let arguments = [
        one.object.into(),
        state.into(),
        one.blocker.into(),
        one.blocker_owner.map(|owner| all[owner].object).or(one.mounted.as_ref().map(|mounted| mounted.object)).into(),
        Value::Long(one.shared.statistics.times_blocked.load(Relaxed) as i64),
        millis(delays.map(|delays| delays.blocked)),
        Value::Long(one.shared.statistics.times_waited.load(Relaxed) as i64),
        millis(delays.map(|delays| delays.waited)),
        trace.into(),
        monitors.into(),
        objects::array_from(thread, Kind::Int, &depths)?.into(),
        synchronizers.into(),
    ];
    let descriptor = "(Ljava/lang/Thread;ILjava/lang/Object;Ljava/lang/Thread;JJJJ[Ljava/lang/StackTraceElement;\
                      [Ljava/lang/Object;[I[Ljava/lang/Object;)V";
    invoke::construct(thread, THREAD_INFO.get(), descriptor, &arguments)
}

fn element(thread: &mut Thread, frame: &Frame) -> JavaResult<Handle> {
    let Frame { loader, module, module_version, class, method, file, line } = frame;
    let texts = [loader.as_ref(), module.as_ref(), module_version.as_ref(), Some(class), Some(method), file.as_ref()];
    let mut arguments = Vec::new();
    for text in texts {
        arguments.push(text.map(|text| strings::from_str(thread, text)).transpose()?.into());
    }
    arguments.push(Value::Int(*line));
    let descriptor = format!("({}I)V", "Ljava/lang/String;".repeat(texts.len()));
    invoke::construct(thread, STACK_TRACE_ELEMENT.get(), &descriptor, &arguments)
}

/// The threads that are in a deadlock, if any are.
pub fn deadlocked(thread: &mut Thread, with_synchronizers: bool) -> JavaResult<Nullable> {
    let all = threads::snapshot(thread, |_| Some(0), false);
    let members = threads::deadlocks(&all, with_synchronizers).concat();
    let array = |thread: &mut Thread| {
        objects::array_mapped(thread, known::THREAD.get(), &members, |_, &index| Ok(Some(all[index].object)))
    };
    (!members.is_empty()).then(|| array(thread)).transpose()
}

/// In nanoseconds.
pub fn cpu_times(thread: &Thread, ids: &[i64], with_system: bool) -> Vec<i64> {
    let time_of = if with_system { threads::cpu_time } else { threads::user_time };
    measure(thread, ids, |other| Some(time_of(other)?.as_nanos() as i64))
}

pub fn allocated_bytes(thread: &Thread, ids: &[i64]) -> Vec<i64> {
    measure(thread, ids, |other| Some(gc::allocated_bytes(thread, other) as i64))
}

/// A number for each id, or -1 for a thread that is not alive. The id 0 means the current thread.
fn measure(thread: &Thread, ids: &[i64], number_of: impl Fn(&JavaThread) -> Option<i64>) -> Vec<i64> {
    let others = if ids == [0] { Vec::new() } else { lifecycle::all_objects(thread) };
    let others = others.into_iter().map(|it| (it.read(&known::THREAD_ID), it));
    let others =
        others.filter(|(id, _)| ids.len() > 1 || ids == [*id]).filter_map(|(id, it)| Some((id, lifecycle::of(it)?)));
    let by_id: HashMap<_, _> = others.chain([(0, thread.shared())]).collect();
    ids.iter().map(|id| by_id.get(id).and_then(|other| number_of(other)).unwrap_or(-1)).collect()
}
