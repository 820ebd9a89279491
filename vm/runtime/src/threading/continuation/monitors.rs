//! Virtual threads that leave their carrier while they wait for a monitor or a notification.
//!
//! The VM yields for such a thread and tells the library why through `VirtualThread.state`. When the monitor is free,
//! the library's unblocker thread hears of it and schedules the thread. That tries for the monitor before its frames
//! come back, and on failure queues again.

use std::sync::atomic::{AtomicI32, AtomicU8, Ordering};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::Entry;
use super::chunk::{self, Survey, TAIL, Used};
use crate::known::hidden::{CHUNK_MONITOR, CHUNK_WAIT};
use crate::monitor::{self, Waiter};
use crate::{GlobalHandle, Handle, JavaResult, Object, Reference, Thread, exceptions, known};

known! {
    VIRTUAL_THREAD = "java/lang/VirtualThread" {
        CONTINUATION: Reference = "cont",
        STATE: i32 = "state",
        NOTIFIED: u8 = "notified",
        TIMEOUT: i64 = "timeout",
        NEXT: Reference = "next",
        IS_LISTED: u8 = "onWaitingList",
    }
}

/// The values of `VirtualThread.state` that concern monitors. Those in -ING tell the carrier why the thread yielded.
mod state {
    pub const BLOCKING: i32 = 12;
    pub const BLOCKED: i32 = 13;
    pub const WAITING: i32 = 15;
    pub const WAIT: i32 = 16;
    pub const TIMED_WAITING: i32 = 17;
    pub const TIMED_WAIT: i32 = 18;
}

/// The bits of a chunk's `CHUNK_WAIT`. Once the thread has queued, only the holder of the queue's lock changes them.
const QUEUED: u32 = 1;
const IN_OBJECT_WAIT: u32 = 2;

/// What [`wait`] gives when [`finish_wait`] has to follow.
const NOT_NOTIFIED: u64 = 1;

/// How often the unblocker offers its processor to other threads before it sleeps.
const PATIENCE: u32 = 100;

static UNBLOCKED: Mutex<Vec<Unmounted>> = Mutex::new(Vec::new());
static UNBLOCKED_MORE: Condvar = Condvar::new();

/// A virtual thread in a monitor's queue. Only running threads use one.
pub(crate) struct Unmounted(GlobalHandle);

impl Unmounted {
    fn object(&self) -> Object<'_> {
        // SAFETY: the caller is running, and keeps the result across nothing that collects.
        unsafe { Object::new(self.0.raw()) }
    }

    fn chunk(&self) -> Object<'_> {
        let continuation = self.object().reference(&CONTINUATION);
        continuation.and_then(|it| it.reference(&TAIL)).expect("the thread has yielded")
    }

    pub fn is(&self, virtual_thread: Handle) -> bool {
        self.0.raw() == virtual_thread.raw()
    }

    pub fn monitor(&self) -> Option<Object<'_>> {
        self.chunk().reference(CHUNK_MONITOR)
    }

    pub fn notify(&self) {
        let field = |offset: u32| self.0.raw().address() + offset as usize;
        // SAFETY: these are volatile fields of those types, in an object that stays in place meanwhile.
        let (notified, state) = unsafe {
            (
                AtomicU8::from_ptr(field(NOTIFIED.offset()) as *mut u8),
                AtomicI32::from_ptr(field(STATE.offset()) as *mut i32),
            )
        };
        notified.store(1, Ordering::SeqCst);
        // In any other state the library has yet to look at `notified`.
        let block = |old| matches!(old, state::WAIT | state::TIMED_WAIT).then_some(state::BLOCKED);
        let _ = state.try_update(Ordering::SeqCst, Ordering::SeqCst, block);
    }

    /// Has the thread scheduled, now that it has left the queue, which is still locked.
    pub fn wake(self) {
        self.chunk().write(CHUNK_WAIT, self.chunk().read(CHUNK_WAIT) & !QUEUED);
        UNBLOCKED.lock().push(self);
        UNBLOCKED_MORE.notify_one();
    }
}

/// `JVM_TakeVirtualThreadListToUnblock`: waits for woken threads, and gives the first of their list.
pub fn take_unblocked(thread: &mut Thread) -> Handle {
    loop {
        thread.blocked(|| {
            // Sleeping here lets the carriers fall asleep too, and a monitor's next hand-over then has to wake both.
            (0..PATIENCE).take_while(|_| UNBLOCKED.lock().is_empty()).for_each(|_| std::thread::yield_now());
            UNBLOCKED_MORE.wait_while(&mut UNBLOCKED.lock(), |woken| woken.is_empty());
        });
        let woken = std::mem::take(&mut *UNBLOCKED.lock());
        let mut first = None;
        for object in woken.iter().rev().map(Unmounted::object).filter(|object| object.read(&IS_LISTED) == 0) {
            object.write(&IS_LISTED, 1);
            object.field(&NEXT).store(first.replace(object));
        }
        if let Some(first) = first {
            return thread.handle(first);
        }
    }
}

/// Freezes the current thread for the monitor of `object`, if it is a virtual thread that can leave its carrier.
fn freeze(thread: &mut Thread, object: Handle) -> Option<(Entry, Used)> {
    if !crate::release().unmounts_in_monitors || thread.head.current_object == thread.head.object {
        return None;
    }
    let mut survey = Survey::default();
    let entry = Entry::to_yield_to(thread, &mut survey).ok().filter(Entry::is_virtual_thread)?;
    // Without memory for the frames, the carrier waits.
    let before = chunk::freeze(thread, &entry, &survey).map_err(|thrown| thread.catch(thrown)).ok()?;
    entry.chunk().0.field(CHUNK_MONITOR).store(Some(object.get(thread)));
    Some((entry, before))
}

fn mounted(thread: &Thread) -> Handle {
    thread.current_object().expect("a virtual thread is mounted")
}

/// Locks the header of `object`, or else queues the frozen thread and tells the library that it is blocked.
fn lock_or_queue(thread: &Thread, entry: &Entry, object: Handle) -> bool {
    let chunk = entry.chunk();
    let is_locked = monitor::lock_or_queue(thread, object.raw(), || {
        chunk.0.write(CHUNK_WAIT, chunk.0.read(CHUNK_WAIT) | QUEUED);
        mounted(thread).write(&STATE, state::BLOCKING);
        Waiter::Unmounted(Unmounted(GlobalHandle::new(mounted(thread))))
    });
    if is_locked {
        chunk.0.field(CHUNK_MONITOR).store(None);
    }
    is_locked
}

/// Enters a contended monitor for a runtime stub's caller, by yielding if need be. False if the thread cannot yield.
pub(crate) fn enter(thread: &mut Thread, object: Handle) -> bool {
    let Some((entry, before)) = freeze(thread, object) else { return false };
    entry.chunk().0.write(CHUNK_WAIT, 0);
    if lock_or_queue(thread, &entry, object) {
        entry.chunk().truncate(before);
        monitor::adopt(thread, object.raw());
    } else {
        entry.leave(thread);
    }
    true
}

/// `Object.wait0`, straight from a runtime stub. Unless the stub returns zero, [`finish_wait`] must follow.
pub fn wait(thread: &mut Thread, object: Handle, millis: i64) -> JavaResult<u64> {
    if millis < 0 {
        return Err(exceptions::throw(thread, "java/lang/IllegalArgumentException", "timeout value is negative"));
    }
    let would_wait = monitor::holds(thread, object) && !thread.is_interrupted();
    let Some((entry, _)) = would_wait.then(|| freeze(thread, object)).flatten() else {
        return monitor::wait(thread, object, (millis > 0).then(|| Duration::from_millis(millis as u64))).map(|()| 0);
    };
    let own = mounted(thread);
    entry.chunk().0.write(CHUNK_WAIT, QUEUED | IN_OBJECT_WAIT);
    own.write(&NOTIFIED, 0);
    own.write(&TIMEOUT, millis);
    own.write(&STATE, if millis > 0 { state::TIMED_WAITING } else { state::WAITING });
    monitor::release_to_wait(thread, object.raw(), Waiter::Unmounted(Unmounted(GlobalHandle::new(own))));
    entry.leave(thread);
    Ok(0)
}

/// Reports an interrupt that ended a wait. This is a call of its own so that the exception has the thread's frames.
pub fn finish_wait(thread: &mut Thread) -> JavaResult<()> {
    thread.throw_if_interrupted(None)
}

/// Mounts the thread if it gets the monitor, and gives the result of the runtime call that yielded.
pub(super) fn resume(thread: &Thread, entry: &Entry, object: Handle) -> u64 {
    let chunk = entry.chunk();
    // A timeout or an interrupt schedules a thread that is still queued.
    if chunk.0.read(CHUNK_WAIT) & QUEUED != 0 {
        let own = mounted(thread);
        monitor::leave_queues(thread, object.raw(), |waiter| matches!(waiter, Waiter::Unmounted(it) if it.is(own)));
    }
    if !lock_or_queue(thread, entry, object) {
        return 0;
    }
    chunk.mount(thread, entry);
    if chunk.0.read(CHUNK_WAIT) & IN_OBJECT_WAIT == 0 {
        monitor::adopt(thread, object.raw());
        return 0;
    }
    // The object was among the frozen locks.
    if mounted(thread).read(&NOTIFIED) == 0 { NOT_NOTIFIED } else { 0 }
}
