//! A one-shot signal that one thread waits for and any thread sets.

use std::sync::atomic::{AtomicI32, Ordering};
use std::time::Duration;

const SET: i32 = 1;
const CLEAR: i32 = 0;
const AWAITED: i32 = -1;

pub(crate) struct Event(AtomicI32);

impl Event {
    pub(crate) const fn new() -> Self {
        Self(AtomicI32::new(CLEAR))
    }

    #[inline]
    pub(crate) fn set(&self) {
        if self.0.swap(SET, Ordering::SeqCst) == AWAITED {
            self.futex(libc::FUTEX_WAKE, 1, None);
        }
    }

    /// Consumes the signal, and says whether there was one.
    #[inline]
    pub(crate) fn take(&self) -> bool {
        self.0.swap(CLEAR, Ordering::SeqCst) == SET
    }

    /// Consumes the signal, waiting for it if needed. It may return early.
    pub(crate) fn wait(&self, timeout: Option<Duration>) {
        if self.0.fetch_sub(1, Ordering::SeqCst) == CLEAR {
            self.futex(libc::FUTEX_WAIT, AWAITED, timeout);
            self.take();
        }
    }

    fn futex(&self, operation: i32, value: i32, timeout: Option<Duration>) {
        let timeout = timeout.map(|time| libc::timespec {
            tv_sec: time.as_secs().min(i32::MAX as u64) as i64,
            tv_nsec: time.subsec_nanos().into(),
        });
        let timeout = timeout.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
        // SAFETY: both pointers are valid for the call.
        unsafe {
            libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation | libc::FUTEX_PRIVATE_FLAG, value, timeout)
        };
    }
}
