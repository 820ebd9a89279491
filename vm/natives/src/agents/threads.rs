//! What agents ask about threads and their stacks.

use std::ffi::{c_char, c_void};

use merapi_layout::thread::state;
use merapi_runtime::frames::Activation;
use merapi_runtime::safepoint::while_stopped;
use merapi_runtime::threading::fields;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::threading::waiting::Status;
use merapi_runtime::{Handle, JavaThread, Reference, Thread, known, strings};

use super::environment::{Capabilities, Environment};
use super::events;
use super::interface::{Error, Out, Outcome, Parameter, Results, ThreadObject, allocate, c_string, given, require};
use crate::entry::{Env, JniRef};

known! { THREAD = "java/lang/Thread" { CONTEXT_LOADER: Reference = "contextClassLoader" } }

const SUSPENDED: i32 = 0x10_0000;
const INTERRUPTED: i32 = 0x20_0000;
const IN_NATIVE: i32 = 0x40_0000;

#[repr(C)]
pub struct ThreadInfo {
    name: *mut c_char,
    priority: i32,
    is_daemon: bool,
    group: JniRef,
    context_loader: JniRef,
}

#[repr(C)]
pub struct FrameInfo {
    pub method: usize,
    pub location: i64,
}

impl From<&Activation> for FrameInfo {
    fn from(activation: &Activation) -> Self {
        Self {
            method: activation.method.address() as usize,
            location: activation.body.map_or(-1, |_| activation.bci.into()),
        }
    }
}

#[repr(C)]
pub struct StackInfo {
    thread: JniRef,
    state: i32,
    frames: *mut FrameInfo,
    frame_count: i32,
}

/// `Thread.threadStatus` already has JVMTI's bits.
fn state_of(current: &Thread, object: Handle) -> i32 {
    let status = fields::STATUS.read(object);
    let Some(other) = lifecycle::of(object) else { return status };
    let is_in_native =
        status == Status::Runnable as i32 && other.state() == state::NATIVE && other.address() != current.address();
    let extras = [
        (other.is_suspended(), SUSPENDED),
        (object.read(&known::THREAD_INTERRUPTED) != 0, INTERRUPTED),
        (is_in_native, IN_NATIVE),
    ];
    extras.into_iter().filter(|(holds, _)| *holds).fold(status, |state, (_, bit)| state | bit)
}

pub fn alive(ThreadObject(object): &ThreadObject) -> Outcome<&'static JavaThread> {
    lifecycle::of(*object).ok_or(Error::THREAD_NOT_ALIVE)
}

/// The innermost activations of the current thread, or of a stopped one.
fn activations_of(owner: &JavaThread, limit: usize) -> Vec<Activation> {
    let mut activations = Vec::new();
    owner.find_activation(|activation| {
        activations.push(activation);
        (activations.len() >= limit).then_some(())
    });
    activations.truncate(limit);
    activations
}

pub fn stack_of(thread: &mut Thread, owner: &ThreadObject, limit: usize) -> Outcome<Vec<Activation>> {
    if alive(owner)?.address() == thread.address() {
        return Ok(activations_of(thread, limit));
    }
    while_stopped(thread, |_, _| Ok(activations_of(alive(owner)?, limit)))
}

pub fn count_of(count: i32) -> Outcome<usize> {
    usize::try_from(count).map_err(|_| Error::ILLEGAL_ARGUMENT)
}

/// The traces lie in the same block as the list, so that the agent frees them with it.
fn stack_traces(thread: &mut Thread, results: &mut Results, threads: &[Handle], limit: i32) -> Outcome<*mut StackInfo> {
    let limit = count_of(limit)?;
    let traces: Vec<_> = while_stopped(thread, |thread, _| {
        let trace = |object| lifecycle::of(object).map(|other| activations_of(other, limit)).unwrap_or_default();
        threads.iter().map(|&object| (object, state_of(thread, object), trace(object))).collect()
    });
    let frame_count: usize = traces.iter().map(|(.., trace)| trace.len()).sum();
    let list = allocate::<u8>(traces.len() * size_of::<StackInfo>() + frame_count * size_of::<FrameInfo>())?
        .cast::<StackInfo>();
    // SAFETY: the block has room for each thread's entry, and after those for all frames.
    unsafe {
        let mut frames = list.add(traces.len()).cast::<FrameInfo>();
        for (index, (object, state, trace)) in traces.into_iter().enumerate() {
            list.add(index).write(StackInfo { thread: JniRef::NULL, state, frames, frame_count: trace.len() as i32 });
            results.put(&raw mut (*list.add(index)).thread, Some(object));
            trace.iter().enumerate().for_each(|(depth, activation)| frames.add(depth).write(activation.into()));
            frames = frames.add(trace.len());
        }
    }
    Ok(list)
}

functions! {
    18 GetCurrentThread => |_, (thread, results), current: Out<JniRef>| { results.set(current, thread.object()) }
    4 GetAllThreads => |_, (thread, results), count: Out<i32>, array: Out<*mut JniRef>| {
        results.hand_over(&lifecycle::all_objects(thread), count, array)
    }
    17 GetThreadState => |_, (thread, _), subject: ThreadObject, state: Out<i32>| { state.set(state_of(thread, subject.0)) }
    9 GetThreadInfo => |_, (thread, results), subject: ThreadObject, info: Out<ThreadInfo>| {
        let (object, place) = (subject.0, info.place()?);
        let name = object.get(thread).reference(&known::THREAD_NAME).map(strings::to_modified_utf8).unwrap_or_default();
        // SAFETY: both are fields of the agent's structure.
        unsafe {
            results.put(&raw mut (*place).group, fields::GROUP.reference(thread, object));
            results.put(&raw mut (*place).context_loader, object.reference(thread, &CONTEXT_LOADER));
        }
        let (priority, is_daemon) = (fields::PRIORITY.read(object), fields::DAEMON.read(object) != 0);
        info.set(ThreadInfo { name: c_string(&name)?, priority, is_daemon, group: JniRef::NULL, context_loader: JniRef::NULL })
    }
    10 GetOwnedMonitorInfo => |own, (thread, results), subject: ThreadObject, count: Out<i32>, array: Out<*mut JniRef>| {
        own.require(Capabilities::OWNED_MONITORS)?;
        let owned: Outcome<Vec<_>> = while_stopped(thread, |thread, _| {
            let other = alive(&subject)?;
            Ok(other.locked_objects().filter(|&it| Some(it) != other.awaited_monitor()).map(|it| thread.handle_raw(it)).collect())
        });
        results.hand_over(&owned?, count, array)
    }
    11 GetCurrentContendedMonitor => |own, (thread, results), subject: ThreadObject, monitor: Out<JniRef>| {
        own.require(Capabilities::CONTENDED_MONITOR)?;
        results.set(monitor, alive(&subject)?.awaited_monitor().map(|it| thread.handle_raw(it)))
    }
    12 RunAgentThread => |own, (thread, _), object: ThreadObject, function: usize, argument: usize, priority: i32| {
        type Start = unsafe extern "C" fn(&Environment, Env, *mut c_void);
        require(function != 0, Error::NULL_POINTER)?;
        require((1..=10).contains(&priority), Error::INVALID_PRIORITY)?;
        require(fields::STATUS.read(object.0) == Status::New as i32, Error::INVALID_THREAD)?;
        fields::PRIORITY.write(object.0, priority);
        fields::DAEMON.write(object.0, 1);
        // SAFETY: JVMTI gives the function this signature.
        let run = move |env, _| unsafe { std::mem::transmute::<usize, Start>(function)(own, env, argument as *mut c_void) };
        let start = move |thread: &mut Thread| {
            events::thread_attached(thread);
            events::call_agent(thread, [], run);
        };
        lifecycle::spawn(thread, object.0, start).map_err(|_| Error::OUT_OF_MEMORY)
    }
    102 GetThreadLocalStorage => |own, (_, _), subject: ThreadObject, data: Out<usize>| {
        data.set(own.thread_storage.lock().get(&alive(&subject)?.address()).copied().unwrap_or(0))
    }
    103 SetThreadLocalStorage => |own, (_, _), subject: ThreadObject, data: usize| {
        alive(&subject).map(|subject| _ = own.thread_storage.lock().insert(subject.address(), data))
    }
    16 GetFrameCount => |_, (thread, _), subject: ThreadObject, count: Out<i32>| {
        count.set(stack_of(thread, &subject, usize::MAX)?.len() as i32)
    }
    19 GetFrameLocation => |_, (thread, _), subject: ThreadObject, depth: i32, method: Out<usize>, location: Out<i64>| {
        let depth = count_of(depth)?;
        let frame = FrameInfo::from(stack_of(thread, &subject, depth + 1)?.get(depth).ok_or(Error::NO_MORE_FRAMES)?);
        method.set(frame.method).and(location.set(frame.location))
    }
    104 GetStackTrace => |_, (thread, _), subject: ThreadObject, start: i32, limit: i32, buffer: Out<FrameInfo>, count: Out<i32>| {
        let (limit, buffer) = (count_of(limit)?, buffer.place()?);
        // A negative start counts from the outermost frame.
        let stack = stack_of(thread, &subject, count_of(start).map_or(usize::MAX, |start| start + limit.max(1)))?;
        let first = count_of(start).ok().or(stack.len().checked_add_signed(start as isize));
        let first = first.filter(|&first| first == 0 || first < stack.len()).ok_or(Error::ILLEGAL_ARGUMENT)?;
        let frames = &stack[first..stack.len().min(first + limit)];
        // SAFETY: the agent's buffer has room for `limit` frames.
        frames.iter().enumerate().for_each(|(index, frame)| unsafe { buffer.add(index).write(frame.into()) });
        count.set(frames.len() as i32)
    }
    100 GetAllStackTraces => |_, (thread, results), limit: i32, list: Out<*mut StackInfo>, count: Out<i32>| {
        let threads = lifecycle::all_objects(thread);
        list.place().and(count.set(threads.len() as i32))?;
        list.set(stack_traces(thread, results, &threads, limit)?)
    }
    101 GetThreadListStackTraces => |_, (thread, results), count: i32, threads: *const JniRef, limit: i32, list: Out<*mut StackInfo>| {
        list.place()?;
        // SAFETY: the agent passes that many threads.
        let threads = unsafe { given(threads, count)?.iter().map(|&it| Ok(ThreadObject::decode(it, thread)?.0)).collect::<Outcome<Vec<_>>>()? };
        list.set(stack_traces(thread, results, &threads, limit)?)
    }
}
