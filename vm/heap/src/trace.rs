//! Sharing out a traversal of the object graph, for both collectors.
//!
//! Each thread has a private stack, so pushing and popping need no atomics. When a thread runs dry, the others notice
//! and hand over half of theirs. A traversal starts on one thread, and recruits once it has proved long.

use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::object::{Slot, Slots};
use crate::workers::{Role, Workers, spin_until, wake};

/// Threads look for hungry ones after this many steps.
const STEPS_BETWEEN_CHECKS: isize = 256;
/// Fewer steps than this are done before a helper could have paid for waking it.
const STEPS_ALONE: isize = 16 << 10;
/// Longer runs of slots are split, so that they can be shared and the stack stays short.
const SHORT_RUN: usize = 128;
const COUNT_SHIFT: u32 = 40;

/// An address, whose meaning is the tracer's, or a run of slots with its length in the upper bits.
#[derive(Clone, Copy)]
struct Task(usize);

pub(crate) enum Work {
    Address(usize),
    Slots(Slots),
}

struct Team<'a> {
    workers: &'a Workers,
    seeds: usize,
    next_seed: AtomicUsize,
    pool: Mutex<Pool>,
    changed: Condvar,
    /// Copies of what the pool says, to be read without its lock.
    hungry: AtomicUsize,
    version: AtomicUsize,
}

#[derive(Default)]
struct Pool {
    packets: Vec<Vec<Task>>,
    busy: usize,
    waiting: usize,
}

/// One thread's part in a traversal.
pub(crate) struct WorkList<'a> {
    stack: Vec<Task>,
    steps_to_check: isize,
    /// Whether other threads may be tracing, so that claiming an object takes an atomic operation.
    pub shared: bool,
    team: &'a Team<'a>,
}

pub(crate) trait Tracer {
    /// Pushes the roots that have this number.
    fn seed(&mut self, index: usize, list: &mut WorkList);

    /// Works until the list is empty.
    fn drain(&mut self, list: &mut WorkList);
}

/// Traces from `seeds` groups of roots, and returns the tracer of each thread that took part.
pub(crate) fn trace<T: Tracer + Send>(workers: &Workers, seeds: usize, new_tracer: impl Fn() -> T + Sync) -> Vec<T> {
    let team = Team {
        workers,
        seeds,
        next_seed: 0.into(),
        pool: Mutex::default(),
        changed: Condvar::new(),
        hungry: 0.into(),
        version: 0.into(),
    };
    let tracers = Mutex::new(Vec::new());
    workers.run(&|role| {
        let shared = role == Role::Helper;
        let steps_to_check = if shared { STEPS_BETWEEN_CHECKS } else { STEPS_ALONE };
        let mut list = WorkList { stack: Vec::with_capacity(1024), steps_to_check, shared, team: &team };
        let mut tracer = new_tracer();
        team.pool.lock().busy += 1;
        loop {
            let seed = team.next_seed.fetch_add(1, Ordering::Relaxed);
            if seed < seeds {
                tracer.seed(seed, &mut list);
            } else if let Some(packet) = team.await_packet() {
                list.stack.extend(packet);
            } else {
                break;
            }
            tracer.drain(&mut list);
        }
        tracers.lock().push(tracer);
    });
    tracers.into_inner()
}

impl Team<'_> {
    /// Waits for another thread's surplus. `None` means that the traversal is over.
    fn await_packet(&self) -> Option<Vec<Task>> {
        let mut pool = self.pool.lock();
        pool.busy -= 1;
        loop {
            if let Some(packet) = pool.packets.pop() {
                pool.busy += 1;
                self.publish_hunger(&pool);
                return Some(packet);
            }
            if pool.busy == 0 {
                let waiting = pool.waiting;
                self.announce(pool, waiting);
                return None;
            }
            pool.waiting += 1;
            self.publish_hunger(&pool);
            let version = self.version.load(Ordering::Relaxed);
            let changed = || self.version.load(Ordering::Relaxed) != version;
            MutexGuard::unlocked(&mut pool, || spin_until(changed));
            if !changed() {
                self.changed.wait(&mut pool);
            }
            pool.waiting -= 1;
        }
    }

    fn publish_hunger(&self, pool: &Pool) {
        self.hungry.store(pool.waiting.saturating_sub(pool.packets.len()), Ordering::Relaxed);
    }

    /// Tells the spinning threads, and this many sleeping ones, that the pool has changed.
    fn announce(&self, pool: MutexGuard<Pool>, sleepers: usize) {
        self.version.fetch_add(1, Ordering::Relaxed);
        drop(pool);
        wake(&self.changed, sleepers);
    }
}

impl WorkList<'_> {
    #[inline(always)]
    pub fn push(&mut self, address: usize) {
        self.stack.push(Task(address));
    }

    #[inline(always)]
    pub fn push_slots(&mut self, slots: Slots) {
        const LONGEST: usize = 1 << (usize::BITS - COUNT_SHIFT - 1);
        if slots.count > LONGEST {
            slots.pieces(LONGEST).for_each(|piece| self.push_run(piece));
        } else if slots.count != 0 {
            self.push_run(slots);
        }
    }

    #[inline(always)]
    fn push_run(&mut self, slots: Slots) {
        self.stack.push(Task(slots.first.address() | slots.count << COUNT_SHIFT));
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.stack.len()
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Work> {
        self.count_steps(1);
        let Task(task) = self.stack.pop()?;
        let count = task >> COUNT_SHIFT;
        if count == 0 {
            return Some(Work::Address(task));
        }
        // SAFETY: `push_run` packed a slot's address.
        let mut slots = Slots { first: unsafe { Slot::at(task & ((1 << COUNT_SHIFT) - 1)) }, count };
        while slots.count > SHORT_RUN {
            let rest;
            (slots, rest) = slots.split(slots.count / 2);
            self.push_run(rest);
        }
        self.steps_to_check -= slots.count as isize / 16;
        Some(Work::Slots(slots))
    }

    /// Accounts for work that takes about as long as `steps` objects.
    #[inline(always)]
    pub fn count_steps(&mut self, steps: usize) {
        self.steps_to_check -= steps as isize;
        if self.steps_to_check < 0 {
            self.share();
        }
    }

    #[cold]
    fn share(&mut self) {
        self.steps_to_check = STEPS_BETWEEN_CHECKS;
        let team = self.team;
        // A linked list never offers a second thread anything.
        let has_surplus = self.stack.len() > 2;
        if !self.shared {
            if team.workers.count() > 1 && (has_surplus || team.next_seed.load(Ordering::Relaxed) < team.seeds) {
                self.shared = true;
                team.workers.recruit(team.workers.count());
            }
        } else if has_surplus && team.hungry.load(Ordering::Relaxed) != 0 {
            // Alternate entries, because the oldest stand for far more work than the rest.
            let mut packet = Vec::with_capacity(self.stack.len() / 2 + 1);
            let mut gives = false;
            self.stack.retain(|&task| {
                gives = !gives;
                if gives {
                    packet.push(task);
                }
                !gives
            });
            let mut pool = team.pool.lock();
            pool.packets.push(packet);
            team.publish_hunger(&pool);
            team.announce(pool, 1);
        }
    }
}
