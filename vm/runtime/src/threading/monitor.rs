//! Monitors. The header says whether an object is locked, and the owner is whichever thread has it on its lock
//! stack. Threads that wait queue in a side table, so an object never changes its kind of lock and nothing is left to
//! clean up.
//!
//! Unlocking a contended object wakes one thread and clears `CONTENDED`. That thread sets the bit again if others
//! still queue, so at most one wake-up is under way and the owner's unlocks stay inline meanwhile.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::Duration;

use merapi_layout::object::ObjectRef;
use merapi_layout::object::header::{CONTENDED, LOCKED};
use merapi_layout::thread::RECURSIVE_LOCK;
use parking_lot::{Mutex, MutexGuard};

use super::waiting::{Deadline, Status};
use crate::{Handle, JavaResult, JavaThread, Thread, Thrown, exceptions, objects};

const BUCKETS: usize = 256;
/// Rounds of spinning before a thread sleeps. Each pauses twice as long as the last, to leave the owner its cache line.
const SPIN_ROUNDS: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Wants {
    Entry,
    Notification,
}

struct Waiter {
    thread: &'static JavaThread,
    wants: Wants,
}

impl Waiter {
    fn is(&self, object: ObjectRef, wants: Wants) -> bool {
        self.wants == wants && self.thread.awaited_monitor() == Some(object)
    }
}

/// Waiters by their object's identity hash. Only running threads look, so no object moves meanwhile.
static QUEUES: [Mutex<VecDeque<Waiter>>; BUCKETS] = [const { Mutex::new(VecDeque::new()) }; BUCKETS];

fn queue_of(thread: &Thread, object: ObjectRef) -> MutexGuard<'static, VecDeque<Waiter>> {
    QUEUES[objects::identity_hash_raw(thread, object) as usize % BUCKETS].lock()
}

#[inline]
fn try_lock(object: ObjectRef) -> bool {
    let word = object.header_word();
    word.load(Ordering::Relaxed) & LOCKED == 0 && word.fetch_or(LOCKED, Ordering::Acquire) & LOCKED == 0
}

#[inline]
fn position(thread: &JavaThread, object: ObjectRef) -> Option<usize> {
    thread.lock_stack().iter().rposition(|entry| entry.get() & !RECURSIVE_LOCK == object.address())
}

/// `Thread.holdsLock`
pub fn holds(thread: &Thread, object: Handle) -> bool {
    position(thread, object.raw()).is_some()
}

#[inline]
fn push(thread: &Thread, entry: usize) {
    let top = thread.head.lock_top.get();
    if top == thread.head.lock_end.get() {
        crate::fatal("a thread holds more than 500,000 monitors");
    }
    // SAFETY: the word is within the lock stack.
    unsafe { (top as *mut usize).write(entry) };
    thread.head.lock_top.set(top + size_of::<usize>());
}

/// Locks `object` if that needs no waiting, as it never does for an object that no other thread can reach.
#[inline]
pub fn try_enter(thread: &Thread, object: ObjectRef) -> bool {
    if try_lock(object) {
        push(thread, object.address());
    } else if position(thread, object).is_some() {
        push(thread, object.address() + RECURSIVE_LOCK);
    } else {
        return false;
    }
    true
}

pub fn enter(thread: &mut Thread, object: Handle) {
    if try_enter(thread, object.raw()) {
        return;
    }
    if !spin(object.raw()) {
        thread.awaited_monitor.store(object.raw().address() as u64, Ordering::Relaxed);
        lock_queued(thread, object);
    }
    push(thread, object.raw().address());
}

fn spin(object: ObjectRef) -> bool {
    (0..SPIN_ROUNDS).any(|round| {
        (0..2 << round).for_each(|_| std::hint::spin_loop());
        try_lock(object)
    })
}

/// Locks the header of the thread's awaited monitor, sleeping as needed, and stops awaiting it.
fn lock_queued(thread: &mut Thread, object: Handle) {
    let shared = thread.shared();
    let mut is_locked = try_lock(object.raw());
    if !is_locked {
        shared.statistics.times_blocked.fetch_add(1, Ordering::Relaxed);
        thread.set_status(Status::Blocked);
    }
    while !is_locked {
        let mut queue = queue_of(thread, object.raw());
        let claim = |word| Some(word | if word & LOCKED == 0 { LOCKED } else { CONTENDED });
        let (Ok(before) | Err(before)) =
            object.raw().header_word().fetch_update(Ordering::AcqRel, Ordering::Relaxed, claim);
        if before & LOCKED == 0 {
            break;
        }
        shared.dequeued.store(false, Ordering::Relaxed);
        queue.push_back(Waiter { thread: shared, wants: Wants::Entry });
        drop(queue);
        thread.blocked(|| {
            while !shared.dequeued.load(Ordering::Acquire) {
                shared.wakeup.wait(None);
            }
        });
        is_locked = try_lock(object.raw()) || spin(object.raw());
    }
    thread.set_status(Status::Runnable);
    shared.awaited_monitor.store(0, Ordering::Relaxed);
    let object = object.raw();
    if queue_of(thread, object).iter().any(|waiter| waiter.is(object, Wants::Entry)) {
        object.header_word().fetch_or(CONTENDED, Ordering::Relaxed);
    }
}

fn unlock(thread: &Thread, object: ObjectRef) {
    if object.header_word().fetch_and(!(LOCKED | CONTENDED), Ordering::AcqRel) & CONTENDED == 0 {
        return;
    }
    let mut queue = queue_of(thread, object);
    let successor = queue.iter().position(|waiter| waiter.is(object, Wants::Entry));
    if let Some(Waiter { thread: successor, .. }) = successor.and_then(|index| queue.remove(index)) {
        successor.dequeued.store(true, Ordering::Release);
        drop(queue);
        successor.wakeup.set();
    }
}

/// Unlocks `object` once, and says whether the thread held it.
pub fn try_exit(thread: &Thread, object: ObjectRef) -> bool {
    let Some(index) = position(thread, object) else { return false };
    let stack = thread.lock_stack();
    let entry = stack[index].get();
    stack[index..].windows(2).for_each(|pair| pair[0].set(pair[1].get()));
    thread.head.lock_top.set(thread.head.lock_top.get() - size_of::<usize>());
    if entry & RECURSIVE_LOCK == 0 {
        unlock(thread, object);
    }
    true
}

pub fn exit(thread: &mut Thread, object: Handle) -> JavaResult<()> {
    if try_exit(thread, object.raw()) { Ok(()) } else { Err(not_owner(thread)) }
}

fn not_owner(thread: &mut Thread) -> Thrown {
    exceptions::throw(thread, "java/lang/IllegalMonitorStateException", "current thread is not owner")
}

pub fn synchronized<T>(
    thread: &mut Thread,
    object: Handle,
    work: impl FnOnce(&mut Thread) -> JavaResult<T>,
) -> JavaResult<T> {
    enter(thread, object);
    let result = work(thread);
    exit(thread, object).and(result)
}

/// Unlocks what native code or unbalanced bytecode left locked in a thread that is ending.
pub(super) fn release_all(thread: &Thread) {
    while let Some(object) = thread.locked_objects().next() {
        try_exit(thread, object);
    }
}

/// `Object.wait`. The object stays on the lock stack meanwhile, which keeps its count and its place.
pub fn wait(thread: &mut Thread, object: Handle, timeout: Option<Duration>) -> JavaResult<()> {
    if !holds(thread, object) {
        return Err(not_owner(thread));
    }
    thread.throw_if_interrupted(None)?;
    let shared = thread.shared();
    shared.awaited_monitor.store(object.raw().address() as u64, Ordering::Relaxed);
    shared.dequeued.store(false, Ordering::Relaxed);
    queue_of(thread, object.raw()).push_back(Waiter { thread: shared, wants: Wants::Notification });
    let status = if timeout.is_some() { Status::WaitingTimed } else { Status::Waiting };
    thread.set_status(status);
    unlock(thread, object.raw());
    thread.wait_until(Deadline::after(timeout), || shared.dequeued.load(Ordering::Acquire));

    let mut queue = queue_of(thread, object.raw());
    let own = queue.iter().position(|waiter| waiter.thread.address() == shared.address());
    let was_notified = own.and_then(|index| queue.remove(index)).is_none_or(|waiter| waiter.wants == Wants::Entry);
    drop(queue);
    lock_queued(thread, object);
    // A notification is never lost: a thread that was also interrupted returns normally with its flag still set.
    if was_notified { Ok(()) } else { thread.throw_if_interrupted(None) }
}

pub fn notify(thread: &mut Thread, object: Handle) -> JavaResult<()> {
    notify_at_most(thread, object, 1)
}

pub fn notify_all(thread: &mut Thread, object: Handle) -> JavaResult<()> {
    notify_at_most(thread, object, usize::MAX)
}

fn notify_at_most(thread: &mut Thread, object: Handle, count: usize) -> JavaResult<()> {
    if !holds(thread, object) {
        return Err(not_owner(thread));
    }
    let object = object.raw();
    // Waiting gives an object a hash.
    if object.hash_word().load(Ordering::Relaxed) == 0 {
        return Ok(());
    }
    for waiter in
        queue_of(thread, object).iter_mut().filter(|waiter| waiter.is(object, Wants::Notification)).take(count)
    {
        waiter.wants = Wants::Entry;
        waiter.thread.set_status(Status::Blocked);
        object.header_word().fetch_or(CONTENDED, Ordering::Relaxed);
    }
    Ok(())
}
