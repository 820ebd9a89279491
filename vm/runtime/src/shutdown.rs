//! The end of the VM, once the library's shutdown hooks have run or been skipped.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use merapi_flags::log;
use parking_lot::Mutex;

use crate::{Thread, safepoint};

static ACTIONS: Mutex<Vec<fn(&mut Thread)>> = Mutex::new(Vec::new());
static EXIT_HOOK: Mutex<Option<extern "C" fn(i32)>> = Mutex::new(None);
static ABORT_HOOK: OnceLock<extern "C" fn()> = OnceLock::new();
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

/// Adds something to do just before the VM ends. The latest addition runs first.
pub fn at_exit(action: fn(&mut Thread)) {
    ACTIONS.lock().push(action);
}

/// Runs the exit actions and stops all other threads. If another thread is already doing so, never returns.
pub fn end(thread: &mut Thread) {
    while HAS_BEGUN.swap(true, Ordering::SeqCst) {
        thread.blocked(std::thread::park);
    }
    let actions = std::mem::take(&mut *ACTIONS.lock());
    actions.into_iter().rev().for_each(|action| action(thread));
    safepoint::stop_others_for_good(thread);
}

/// Sets the function with which an embedding program hears of [`halt`].
pub fn set_exit_hook(hook: Option<extern "C" fn(i32)>) {
    *EXIT_HOOK.lock() = hook;
}

/// `Runtime.halt`
pub fn halt(thread: &mut Thread, status: i32) -> ! {
    end(thread);
    let hook = *EXIT_HOOK.lock();
    hook.inspect(|hook| hook(status));
    std::process::exit(status)
}

/// Sets the function with which an embedding program hears that the VM has failed.
pub fn set_abort_hook(hook: extern "C" fn()) {
    ABORT_HOOK.get_or_init(|| hook);
}

/// The last step before a failure ends the process. It takes no lock.
pub fn announce_abort() {
    ABORT_HOOK.get().inspect(|hook| hook());
}

pub fn fail_to_start(cause: &str) -> ! {
    log::say!(Out, "Error occurred during initialization of VM\n{cause}");
    announce_abort();
    std::process::exit(1)
}
