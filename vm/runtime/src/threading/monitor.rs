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

use super::continuation::monitors::{self as unmounting, Unmounted};
use super::waiting::{Deadline, Status};
use crate::{Handle, JavaResult, JavaThread, Object, Thread, Thrown, exceptions, objects};

const ILLEGAL_STATE: &str = "java/lang/IllegalMonitorStateException";
const BUCKETS: usize = 256;
/// Rounds of spinning before a thread sleeps. Each pauses twice as long as the last, to leave the owner its cache line.
const SPIN_ROUNDS: u32 = 8;

pub(super) enum Waiter {
    Thread(&'static JavaThread),
    Unmounted(Unmounted),
}

/// A waiter, with its object's identity hash.
struct Queued(i32, Waiter);

struct Queues {
    /// OS threads come first. Waking a virtual thread instead could leave every carrier asleep here.
    entering: VecDeque<Queued>,
    waiting: VecDeque<Queued>,
}

/// Waiters by their object's identity hash. Only running threads look, so no object moves meanwhile.
static QUEUES: [Mutex<Queues>; BUCKETS] =
    [const { Mutex::new(Queues { entering: VecDeque::new(), waiting: VecDeque::new() }) }; BUCKETS];

fn queues_of(thread: &Thread, object: ObjectRef) -> (i32, MutexGuard<'static, Queues>) {
    let hash = objects::identity_hash_raw(thread, object);
    (hash, QUEUES[hash as usize % BUCKETS].lock())
}

impl Queued {
    fn is_for(&self, hash: i32, object: ObjectRef) -> bool {
        let awaited = || match &self.1 {
            Waiter::Thread(thread) => thread.awaited_monitor(),
            Waiter::Unmounted(thread) => thread.monitor().map(Object::raw),
        };
        self.0 == hash && awaited() == Some(object)
    }
}

impl Queues {
    fn add_entering(&mut self, queued: Queued) {
        let place = match queued.1 {
            Waiter::Thread(_) => self.entering.partition_point(|other| matches!(other.1, Waiter::Thread(_))),
            Waiter::Unmounted(_) => self.entering.len(),
        };
        self.entering.insert(place, queued);
    }

    /// For a thread that has got the lock after queueing: the next unlock must wake whoever is left.
    fn pass_on_contention(&self, hash: i32, object: ObjectRef) {
        if self.entering.iter().any(|queued| queued.is_for(hash, object)) {
            object.header_word().fetch_or(CONTENDED, Ordering::Relaxed);
        }
    }
}

fn take_first(queue: &mut VecDeque<Queued>, is_wanted: impl Fn(&Queued) -> bool) -> Option<Queued> {
    queue.remove(queue.iter().position(is_wanted)?)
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

/// Puts on the lock stack an object whose header is already locked for this thread.
pub(super) fn adopt(thread: &Thread, object: ObjectRef) {
    push(thread, object.address() + if position(thread, object).is_some() { RECURSIVE_LOCK } else { 0 });
}

pub fn enter(thread: &mut Thread, object: Handle) {
    enter_unless(thread, object, |_, _| false);
}

/// As [`enter`], but a virtual thread may yield instead, and return from the runtime stub once it has the lock.
pub(crate) fn enter_from_stub(thread: &mut Thread, object: Handle) {
    enter_unless(thread, object, unmounting::enter);
}

fn enter_unless(thread: &mut Thread, object: Handle, takes_over: fn(&mut Thread, Handle) -> bool) {
    if try_enter(thread, object.raw()) {
        return;
    }
    if !spin(object.raw()) {
        if takes_over(thread, object) {
            return;
        }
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

/// Locks the object's header and says so, or else queues a waiter for the next unlock.
pub(super) fn lock_or_queue(thread: &Thread, object: ObjectRef, waiter: impl FnOnce() -> Waiter) -> bool {
    let (hash, mut queues) = queues_of(thread, object);
    let claim = |word| Some(word | if word & LOCKED == 0 { LOCKED } else { CONTENDED });
    let (Ok(before) | Err(before)) = object.header_word().try_update(Ordering::AcqRel, Ordering::Relaxed, claim);
    if before & LOCKED == 0 {
        queues.pass_on_contention(hash, object);
    } else {
        queues.add_entering(Queued(hash, waiter()));
    }
    before & LOCKED == 0
}

/// Locks the header of the thread's awaited monitor, sleeping as needed, and stops awaiting it.
fn lock_queued(thread: &mut Thread, object: Handle) {
    let shared = thread.shared();
    let waiter = || {
        shared.dequeued.store(false, Ordering::Relaxed);
        Waiter::Thread(shared)
    };
    let mut has_slept = false;
    while !lock_or_queue(thread, object.raw(), waiter) {
        if !std::mem::replace(&mut has_slept, true) {
            shared.statistics.times_blocked.fetch_add(1, Ordering::Relaxed);
            thread.set_status(Status::Blocked);
        }
        thread.blocked(|| {
            while !shared.dequeued.load(Ordering::Acquire) {
                shared.wakeup.wait(None);
            }
        });
        stand_aside_while_suspended(thread, object);
        if try_lock(object.raw()) || spin(object.raw()) {
            let (hash, queues) = queues_of(thread, object.raw());
            queues.pass_on_contention(hash, object.raw());
            break;
        }
    }
    thread.set_status(Status::Runnable);
    shared.awaited_monitor.store(0, Ordering::Relaxed);
}

/// For a thread that has left the queues. It may have been woken for the lock, which the next must then get instead.
fn stand_aside_while_suspended(thread: &mut Thread, object: Handle) {
    if thread.is_suspended() {
        wake_successor(thread, object.raw());
        thread.pause_while_suspended();
    }
}

fn unlock(thread: &Thread, object: ObjectRef) {
    if object.header_word().fetch_and(!(LOCKED | CONTENDED), Ordering::AcqRel) & CONTENDED != 0 {
        wake_successor(thread, object);
    }
}

fn wake_successor(thread: &Thread, object: ObjectRef) {
    let (hash, mut queues) = queues_of(thread, object);
    match take_first(&mut queues.entering, |queued| queued.is_for(hash, object)) {
        Some(Queued(_, Waiter::Thread(successor))) => {
            successor.dequeued.store(true, Ordering::Release);
            drop(queues);
            successor.wakeup.set();
        }
        Some(Queued(_, Waiter::Unmounted(successor))) => successor.wake(),
        None => {}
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

/// As [`exit`], for bytecode, whose exception has no message.
pub fn exit_in_bytecode(thread: &mut Thread, object: Handle) -> JavaResult<()> {
    if try_exit(thread, object.raw()) { Ok(()) } else { Err(exceptions::throw_plain(thread, ILLEGAL_STATE)) }
}

/// Unlocks the last `count` monitors, which a frame that is being popped has left locked, and throws for that.
pub fn abandon(thread: &mut Thread, count: usize) -> Thrown {
    let entries: Vec<_> = thread.lock_entries().collect();
    for &object in entries.iter().rev().take(count) {
        try_exit(thread, object);
    }
    exceptions::throw_plain(thread, ILLEGAL_STATE)
}

fn not_owner(thread: &mut Thread) -> Thrown {
    exceptions::throw(thread, ILLEGAL_STATE, "current thread is not owner")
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

/// Unlocks what native code left locked in a thread that is ending.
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
    thread.set_status(if timeout.is_some() { Status::WaitingTimed } else { Status::Waiting });
    release_to_wait(thread, object.raw(), Waiter::Thread(shared));
    thread.wait_until(Deadline::after(timeout), || shared.dequeued.load(Ordering::Acquire));
    let is_own = |waiter: &Waiter| matches!(waiter, Waiter::Thread(it) if it.address() == shared.address());
    let was_notified = shared.dequeued.load(Ordering::Acquire) || leave_queues(thread, object.raw(), is_own);
    stand_aside_while_suspended(thread, object);
    lock_queued(thread, object);
    // A notification is never lost: a thread that was also interrupted returns normally with its flag still set.
    if was_notified { Ok(()) } else { thread.throw_if_interrupted(None) }
}

/// Queues a waiter for a notification, and unlocks the object's header however often it was entered.
pub(super) fn release_to_wait(thread: &Thread, object: ObjectRef, waiter: Waiter) {
    let (hash, mut queues) = queues_of(thread, object);
    queues.waiting.push_back(Queued(hash, waiter));
    drop(queues);
    unlock(thread, object);
}

/// Takes a waiter out of whichever queue it is in, and says whether it had left that for notifications.
pub(super) fn leave_queues(thread: &Thread, object: ObjectRef, is_own: impl Fn(&Waiter) -> bool) -> bool {
    let (hash, mut queues) = queues_of(thread, object);
    let is_own = |queued: &Queued| queued.0 == hash && is_own(&queued.1);
    let was_notified = take_first(&mut queues.waiting, is_own).is_none();
    if was_notified {
        take_first(&mut queues.entering, is_own);
    }
    was_notified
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
    let (hash, mut queues) = queues_of(thread, object);
    let mut passed = 0;
    for _ in 0..count {
        let found = queues.waiting.range(passed..).position(|queued| queued.is_for(hash, object));
        passed += found.unwrap_or(0);
        let Some(queued) = found.and_then(|_| queues.waiting.remove(passed)) else { break };
        match &queued.1 {
            Waiter::Thread(waiter) => waiter.set_status(Status::Blocked),
            Waiter::Unmounted(waiter) => waiter.notify(),
        }
        queues.add_entering(queued);
        object.header_word().fetch_or(CONTENDED, Ordering::Relaxed);
    }
    Ok(())
}
