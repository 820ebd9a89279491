//! The references that collections have set aside for the JDK's reference handler thread.

use merapi_heap::roots;
use parking_lot::{Condvar, Mutex};

use super::heap;
use crate::{Handle, Thread};

/// Whether the list has gained references since the handler last woke.
static ANNOUNCED: Mutex<bool> = Mutex::new(false);
static ANNOUNCEMENT: Condvar = Condvar::new();

pub fn has() -> bool {
    heap().pending_references().object().is_some()
}

/// Empties the list, and returns its head. The references are linked through `discovered`.
pub fn take(thread: &Thread) -> Option<Handle> {
    let head = thread.load_root(heap().pending_references());
    roots::set(heap().pending_references(), None);
    head
}

/// Waits until the list is not empty.
pub fn wait(thread: &mut Thread) {
    while !has() {
        thread.blocked(|| ANNOUNCEMENT.wait_while(&mut ANNOUNCED.lock(), |announced| !std::mem::take(announced)));
    }
}

pub(super) fn announce() {
    if has() {
        *ANNOUNCED.lock() = true;
        ANNOUNCEMENT.notify_one();
    }
}
