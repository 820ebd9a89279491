//! Signals on which threads sleep.

use std::sync::atomic::{AtomicI32, AtomicU8, Ordering};
use std::time::{Duration, Instant};

const SET: i32 = 1;
const CLEAR: i32 = 0;
const AWAITED: i32 = -1;
/// About what it costs to sleep and be woken.
const SPIN_TIME: Duration = Duration::from_micros(25);
const LONGEST_BACKOFF: u8 = 127;

/// A one-shot signal that one thread waits for and any thread sets.
pub(crate) struct Event {
    state: AtomicI32,
    /// How many waits go straight to sleep after a spin that was in vain, and how many of those are left.
    backoff: AtomicU8,
    sleeps_left: AtomicU8,
}

impl Event {
    pub(crate) const fn new() -> Self {
        Self { state: AtomicI32::new(CLEAR), backoff: AtomicU8::new(0), sleeps_left: AtomicU8::new(0) }
    }

    #[inline]
    pub(crate) fn set(&self) {
        if self.state.swap(SET, Ordering::SeqCst) == AWAITED {
            futex(&self.state, libc::FUTEX_WAKE, 1, None);
        }
    }

    /// Consumes the signal, and says whether there was one.
    #[inline]
    pub(crate) fn take(&self) -> bool {
        self.state.swap(CLEAR, Ordering::SeqCst) == SET
    }

    /// Consumes the signal, waiting for it if needed. It may return early.
    pub(crate) fn wait(&self, timeout: Option<Duration>) {
        if timeout.is_none_or(|timeout| timeout > SPIN_TIME) {
            self.spin();
        }
        if self.state.fetch_sub(1, Ordering::SeqCst) == CLEAR {
            futex(&self.state, libc::FUTEX_WAIT, AWAITED, timeout);
            self.take();
        }
    }

    /// Threads that hand work back and forth get their signal sooner than they could fall asleep.
    fn spin(&self) {
        let is_set = || self.state.load(Ordering::Relaxed) == SET;
        if is_set()
            || self.sleeps_left.try_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).is_ok()
        {
            return;
        }
        let start = Instant::now();
        while !is_set() && start.elapsed() < SPIN_TIME {
            std::hint::spin_loop();
        }
        let backoff = if is_set() { 0 } else { (2 * self.backoff.load(Ordering::Relaxed) + 1).min(LONGEST_BACKOFF) };
        self.backoff.store(backoff, Ordering::Relaxed);
        self.sleeps_left.store(backoff, Ordering::Relaxed);
    }
}

/// A signal that wakes many threads at once. A condition variable would pass its mutex from each to the next.
pub(crate) struct Broadcast(AtomicI32);

impl Broadcast {
    pub(crate) const fn new() -> Self {
        Self(AtomicI32::new(0))
    }

    /// Call this after changing what a waiter's condition reads.
    pub(crate) fn send(&self) {
        self.0.fetch_add(1, Ordering::SeqCst);
        futex(&self.0, libc::FUTEX_WAKE, i32::MAX, None);
    }

    /// Waits for the next signal if `condition` holds, and says whether it did. It may return early.
    pub(crate) fn wait_if(&self, condition: impl FnOnce() -> bool) -> bool {
        let sent = self.0.load(Ordering::SeqCst);
        condition().then(|| futex(&self.0, libc::FUTEX_WAIT, sent, None)).is_some()
    }

    pub(crate) fn wait_while(&self, condition: impl Fn() -> bool) {
        while self.wait_if(&condition) {}
    }
}

fn futex(word: &AtomicI32, operation: i32, value: i32, timeout: Option<Duration>) {
    let timeout = timeout.map(|time| libc::timespec {
        tv_sec: time.as_secs().min(i32::MAX as u64) as i64,
        tv_nsec: time.subsec_nanos().into(),
    });
    let timeout = timeout.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    // SAFETY: both pointers are valid for the call.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, value, timeout) };
}
