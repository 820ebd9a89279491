//! Monitors for an agent's own data. They never enter the VM, so they work on any thread and in any callback.

use std::ffi::c_char;
use std::time::Duration;

use merapi_layout::thread::state::NATIVE;
use merapi_runtime::JavaThread;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::environment::Environment;
use super::interface::{Error, Out, Outcome, require};

#[derive(Default)]
pub struct RawMonitor {
    state: Mutex<State>,
    released: Condvar,
    notified: Condvar,
}

#[derive(Default)]
struct State {
    owner: libc::pthread_t,
    entries: usize,
}

fn current() -> libc::pthread_t {
    // SAFETY: the call has no preconditions.
    unsafe { libc::pthread_self() }
}

impl RawMonitor {
    /// A thread that is suspended meanwhile waits for its resumption without the monitor.
    fn enter(&self, mut state: MutexGuard<'_, State>, entries: usize) {
        loop {
            self.released.wait_while(&mut state, |state| state.entries != 0 && state.owner != current());
            let suspended = JavaThread::current().filter(|it| it.is_suspended() && it.state() == NATIVE);
            let Some(thread) = suspended.filter(|_| state.entries == 0) else { break };
            self.released.notify_one();
            MutexGuard::unlocked(&mut state, || thread.pause_while_suspended());
        }
        (state.owner, state.entries) = (current(), state.entries + entries);
    }
}

fn owned(monitor: Option<&RawMonitor>) -> Outcome<(&RawMonitor, MutexGuard<'_, State>)> {
    let monitor = monitor.ok_or(Error::INVALID_MONITOR)?;
    let state = monitor.state.lock();
    require(state.entries != 0 && state.owner == current(), Error::NOT_MONITOR_OWNER).map(|()| (monitor, state))
}

functions! {
    31 CreateRawMonitor => |_, _, _name: *const c_char, monitor: Out<Box<RawMonitor>>| { monitor.set(Box::default()) }
    32 DestroyRawMonitor => |_, _, monitor: Option<Box<RawMonitor>>| {
        let monitor = monitor.ok_or(Error::INVALID_MONITOR)?;
        if monitor.state.lock().entries != 0 && owned(Some(&monitor)).is_err() {
            Box::leak(monitor);
            return Err(Error::NOT_MONITOR_OWNER);
        }
        Ok(())
    }
    33 RawMonitorEnter => |_, _, monitor: Option<&RawMonitor>| {
        monitor.map(|monitor| monitor.enter(monitor.state.lock(), 1)).ok_or(Error::INVALID_MONITOR)
    }
    34 RawMonitorExit => |_, _, monitor: Option<&RawMonitor>| {
        let (monitor, mut state) = owned(monitor)?;
        state.entries -= 1;
        monitor.released.notify_one();
        Ok(())
    }
    35 RawMonitorWait => |_, _, monitor: Option<&RawMonitor>, millis: i64| {
        let (monitor, mut state) = owned(monitor)?;
        let entries = std::mem::take(&mut state.entries);
        monitor.released.notify_one();
        monitor.notified.wait_for(&mut state, if millis > 0 { Duration::from_millis(millis as u64) } else { Duration::MAX });
        monitor.enter(state, entries);
        Ok(())
    }
    36 RawMonitorNotify => |_, _, monitor: Option<&RawMonitor>| { owned(monitor).map(|(it, _)| _ = it.notified.notify_one()) }
    37 RawMonitorNotifyAll => |_, _, monitor: Option<&RawMonitor>| { owned(monitor).map(|(it, _)| _ = it.notified.notify_all()) }
}
