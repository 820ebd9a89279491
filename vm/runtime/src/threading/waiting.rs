//! Sleeping, parking and interruption.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::safepoint;
use super::thread::request;
use crate::{JavaResult, JavaThread, Thread, exceptions, known};

/// The values of `Thread.threadStatus`, which are JVMTI's thread state bits.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(i32)]
pub enum Status {
    New = 0,
    Terminated = 0x2,
    Runnable = 0x5,
    Sleeping = 0xe1,
    Waiting = 0x191,
    WaitingTimed = 0x1a1,
    Parked = 0x291,
    ParkedTimed = 0x2a1,
    Blocked = 0x401,
}

/// When a wait ends. One too far away to represent is never.
#[derive(Clone, Copy)]
pub(super) struct Deadline(Option<Instant>);

impl Deadline {
    pub(super) fn after(timeout: Option<Duration>) -> Self {
        Self(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
    }

    pub(super) fn remaining(self) -> Option<Duration> {
        self.0.map(|end| end.saturating_duration_since(Instant::now()))
    }
}

impl JavaThread {
    /// The caller is running, so the thread's object stays where it is.
    pub(super) fn set_status(&self, status: Status) {
        self.statistics.note(status);
        if let Some(object) = self.raw_object() {
            // SAFETY: nothing collects during this statement.
            super::fields::STATUS.write_to(unsafe { crate::Object::new(object) }, status as i32);
        }
    }

    /// `Unsafe.unpark`
    pub fn unpark(&self) {
        self.permit.set();
    }

    /// Ends any wait, once `Thread.interrupted` has been set.
    pub fn wake_for_interrupt(&self) {
        self.permit.set();
        self.wakeup.set();
    }
}

impl Thread {
    /// Whether an interrupt or `Thread.stop` must end a wait.
    pub(super) fn is_interrupted(&self) -> bool {
        // SAFETY: nothing collects during this statement.
        let flag =
            self.raw_object().map(|object| unsafe { crate::Object::new(object) }.read(&known::THREAD_INTERRUPTED));
        flag.is_some_and(|flag| flag != 0) || self.requests.load(Ordering::SeqCst) & request::STOP != 0
    }

    pub(super) fn throw_if_interrupted(&mut self, message: Option<&str>) -> JavaResult<()> {
        safepoint::throw_if_stopped(self)?;
        let Some(object) = self.object().filter(|object| object.read(&known::THREAD_INTERRUPTED) != 0) else {
            return Ok(());
        };
        object.write(&known::THREAD_INTERRUPTED, 0);
        Err(exceptions::throw_with(self, "java/lang/InterruptedException", message, None))
    }

    /// Waits until the deadline, an interrupt or `is_done`.
    pub(super) fn wait_until(&mut self, deadline: Deadline, is_done: impl Fn() -> bool) {
        let shared = self.shared();
        shared.statistics.times_waited.fetch_add(1, Ordering::Relaxed);
        while !is_done() && !self.is_interrupted() {
            match deadline.remaining() {
                Some(Duration::ZERO) => break,
                remaining => self.blocked(|| shared.wakeup.wait(remaining)),
            }
        }
    }

    /// `Thread.sleep`
    pub fn sleep(&mut self, duration: Duration) -> JavaResult<()> {
        if duration.is_zero() {
            self.blocked(std::thread::yield_now);
        } else {
            self.set_status(Status::Sleeping);
            self.wait_until(Deadline::after(Some(duration)), || false);
            self.pause_while_suspended();
            self.set_status(Status::Runnable);
        }
        self.throw_if_interrupted(Some("sleep interrupted"))
    }

    /// `Unsafe.park`
    pub fn park(&mut self, timeout: Option<Duration>) {
        let shared = self.shared();
        if shared.permit.take() || self.is_interrupted() || timeout == Some(Duration::ZERO) {
            return;
        }
        shared.statistics.times_waited.fetch_add(1, Ordering::Relaxed);
        self.set_status(if timeout.is_some() { Status::ParkedTimed } else { Status::Parked });
        self.blocked(|| shared.permit.wait(timeout));
        shared.pause_while_suspended();
        self.set_status(Status::Runnable);
    }
}
