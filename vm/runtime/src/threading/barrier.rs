//! A memory barrier that one thread runs on behalf of all, so that returning from native code needs no fence.

use std::sync::atomic::{AtomicBool, Ordering};

static IS_AVAILABLE: AtomicBool = AtomicBool::new(false);

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: the call touches no memory.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Asks the kernel for the barrier, before any thread attaches. That takes milliseconds once a process has two threads.
pub fn prepare() {
    if !is_available() {
        IS_AVAILABLE.store(membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED), Ordering::Relaxed);
    }
}

/// Some sandboxes lack it. Each thread must then fence for itself.
#[inline]
pub fn is_available() -> bool {
    IS_AVAILABLE.load(Ordering::Relaxed)
}

/// Returns once every other thread has passed a point at which its stores were all visible.
pub(super) fn run() {
    if is_available() && !membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED) {
        crate::fatal("the system has stopped allowing membarrier");
    }
}
