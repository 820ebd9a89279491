//! How often and how long a thread has been blocked or waiting, for the management beans.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::lifecycle;
use super::waiting::Status;

static IS_TIMING: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Statistics {
    pub times_blocked: AtomicU64,
    pub times_waited: AtomicU64,
    stopwatch: Mutex<Stopwatch>,
}

#[derive(Clone, Copy, Default)]
pub struct Delays {
    pub blocked: Duration,
    pub waited: Duration,
}

#[derive(Clone, Copy, Default)]
struct Stopwatch {
    past: Delays,
    present: Option<(Status, Instant)>,
}

impl Stopwatch {
    fn read(mut self, now: Instant) -> Delays {
        match self.present {
            None | Some((Status::New | Status::Runnable | Status::Terminated, _)) => {}
            Some((Status::Blocked, since)) => self.past.blocked += now - since,
            Some((_, since)) => self.past.waited += now - since,
        }
        self.past
    }
}

pub fn is_timing() -> bool {
    IS_TIMING.load(Relaxed)
}

/// Switching it on starts every thread's times at zero.
pub fn set_timing(is_on: bool) {
    if is_on && !is_timing() {
        lifecycle::all_threads().iter().for_each(|thread| *thread.statistics.stopwatch.lock() = Stopwatch::default());
    }
    IS_TIMING.store(is_on, Relaxed);
}

impl Statistics {
    pub(super) fn reset(&self) {
        [&self.times_blocked, &self.times_waited].iter().for_each(|count| count.store(0, Relaxed));
        *self.stopwatch.lock() = Stopwatch::default();
    }

    #[inline]
    pub(super) fn note(&self, status: Status) {
        if is_timing() {
            let (stopwatch, now) = (&mut *self.stopwatch.lock(), Instant::now());
            *stopwatch = Stopwatch { past: stopwatch.read(now), present: Some((status, now)) };
        }
    }

    /// So far, if they are being timed.
    pub fn delays(&self) -> Option<Delays> {
        is_timing().then(|| self.stopwatch.lock().read(Instant::now()))
    }
}
