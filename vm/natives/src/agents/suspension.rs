//! Suspending, resuming, interrupting and stopping threads.
//!
//! At a safepoint the target cannot end, and so its `JavaThread` cannot pass to another thread.

use merapi_runtime::safepoint::while_stopped;
use merapi_runtime::{Handle, JavaThread, Thread, known};

use super::environment::{Capabilities, Environment};
use super::interface::{Error, Out, Outcome, Parameter, ThreadObject, given, require};
use super::threads::alive;
use crate::entry::JniRef;

type Action = fn(&JavaThread) -> Outcome;

fn suspend(other: &JavaThread) -> Outcome {
    require(!other.is_suspended(), Error::THREAD_SUSPENDED).map(|()| other.suspend())
}

fn resume(other: &JavaThread) -> Outcome {
    require(other.is_suspended(), Error::THREAD_NOT_SUSPENDED).map(|()| other.resume())
}

fn on_each(thread: &mut Thread, subjects: &[Outcome<ThreadObject>], action: Action) -> Vec<Outcome> {
    let act = |subject: &Outcome<ThreadObject>| action(alive(subject.as_ref().map_err(|&error| error)?)?);
    let outcomes = while_stopped(thread, |_, _| subjects.iter().map(act).collect());
    thread.pause_while_suspended();
    outcomes
}

fn on_list(thread: &mut Thread, count: i32, list: *const JniRef, errors: Out<u32>, action: Action) -> Outcome {
    let errors = errors.place()?;
    // SAFETY: the agent passes that many threads, and room for as many errors.
    unsafe {
        let subjects: Vec<_> = given(list, count)?.iter().map(|&it| ThreadObject::decode(it, thread)).collect();
        for (index, outcome) in on_each(thread, &subjects, action).into_iter().enumerate() {
            errors.add(index).write(outcome.err().unwrap_or(Error::NONE).0);
        }
    }
    Ok(())
}

functions! {
    5 SuspendThread => |own, (thread, _), subject: ThreadObject| {
        own.require(Capabilities::SUSPEND).and_then(|()| on_each(thread, &[Ok(subject)], suspend)[0])
    }
    6 ResumeThread => |own, (thread, _), subject: ThreadObject| {
        own.require(Capabilities::SUSPEND).and_then(|()| on_each(thread, &[Ok(subject)], resume)[0])
    }
    92 SuspendThreadList => |own, (thread, _), count: i32, list: *const JniRef, errors: Out<u32>| {
        own.require(Capabilities::SUSPEND).and_then(|()| on_list(thread, count, list, errors, suspend))
    }
    93 ResumeThreadList => |own, (thread, _), count: i32, list: *const JniRef, errors: Out<u32>| {
        own.require(Capabilities::SUSPEND).and_then(|()| on_list(thread, count, list, errors, resume))
    }
    // Virtual threads stop and go with their carriers, which are all that agents see.
    118 SuspendAllVirtualThreads => |own, _| { own.require(Capabilities::SUSPEND | Capabilities::VIRTUAL_THREADS) }
    119 ResumeAllVirtualThreads => |own, _| { own.require(Capabilities::SUSPEND | Capabilities::VIRTUAL_THREADS) }
    7 StopThread => |own, (thread, _), subject: ThreadObject, exception: Handle| {
        own.require(Capabilities::SIGNAL)?;
        require(known::THROWABLE.is_supertype_of(exception.class()), Error::INVALID_OBJECT)?;
        while_stopped(thread, |_, _| alive(&subject).map(|other| other.stop_with(exception)))
    }
    8 InterruptThread => |own, (_, _), subject: ThreadObject| {
        own.require(Capabilities::SIGNAL)?;
        let other = alive(&subject)?;
        subject.0.write(&known::THREAD_INTERRUPTED, 1);
        other.wake_for_interrupt();
        Ok(())
    }
}
