//! Which collection runs when, and what follows from it.

use std::time::{Duration, Instant};

use crate::full::{FullCollection, LiveMap};
use crate::policy::{FullSample, Policy, UNIT, YoungSample};
use crate::references::Discovery;
use crate::scavenge::Scavenge;
use crate::{Collector, Config, Heap, Host, Report, Tenuring};

/// An ordinary full collection leaves this share of the dense prefix dead, rather than move all above it.
const DEAD_PERCENT: usize = 3;
/// After this many fruitless full collections in a row, collecting no longer helps.
const FRUITLESS_LIMIT: u32 = 5;

/// What a collection that no allocation asked for is to achieve.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Goal {
    /// Empty eden. That takes a full collection if the promotion guarantee fails.
    Young,
    /// Free everything unreachable.
    Full,
    /// The same, and clear every soft reference.
    LastDitch,
    /// Free everything unreachable, and return all the memory that holds nothing to the system.
    Shrink,
}

/// Why an allocation cannot be satisfied.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Exhausted {
    Space,
    OverheadLimit,
}

/// What collections remember.
pub(crate) struct State {
    pub policy: Policy,
    pub map: LiveMap,
    tenuring_threshold: u32,
    last_end: Instant,
    last_full_end: Instant,
    pub old_after_full: usize,
    used_after_last: usize,
    fruitless: u32,
    /// Whether the last full collection left the dense prefix's dead objects.
    left_dead: bool,
}

impl State {
    pub fn new(policy: Policy, map: LiveMap, config: &Config) -> Self {
        let now = Instant::now();
        Self {
            policy,
            map,
            tenuring_threshold: config.max_tenuring_threshold,
            last_end: now,
            last_full_end: now,
            old_after_full: 0,
            used_after_last: 0,
            fruitless: 0,
            left_dead: false,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Effort {
    Ordinary,
    Thorough,
    ClearSoftReferences,
}

impl Heap {
    pub fn collect(&self, host: &dyn Host, goal: Goal) {
        self.retire_buffers(host);
        match goal {
            Goal::Young if self.collect_young(host) => {}
            Goal::Young => self.collect_full(host, Effort::Ordinary, 0),
            Goal::Full => self.collect_full(host, Effort::Thorough, 0),
            Goal::LastDitch => self.collect_full(host, Effort::ClearSoftReferences, 0),
            Goal::Shrink => {
                self.collect_full(host, Effort::Thorough, 0);
                self.shrink();
            }
        }
    }

    /// Collects as much as it takes to find `size` zero bytes, which need a header before the next collection.
    pub fn collect_and_allocate(&self, host: &dyn Host, size: usize) -> Result<usize, Exhausted> {
        self.retire_buffers(host);
        let is_large = self.belongs_in_old(size);
        if !is_large
            && self.collect_young(host)
            && let Some(address) = self.allocate_anywhere(size)
        {
            return Ok(address);
        }
        let request = if is_large { size } else { 0 };
        self.collect_full(host, Effort::Ordinary, request);
        if self.state.lock().fruitless < FRUITLESS_LIMIT
            && let Some(address) = self.allocate_anywhere(size)
        {
            return Ok(address);
        }
        if self.state.lock().left_dead {
            self.collect_full(host, Effort::Thorough, request);
            if self.state.lock().fruitless < FRUITLESS_LIMIT
                && let Some(address) = self.allocate_anywhere(size)
            {
                return Ok(address);
            }
        }
        self.collect_full(host, Effort::ClearSoftReferences, request);
        // Starting the count afresh lets the program handle the error.
        if std::mem::take(&mut self.state.lock().fruitless) >= FRUITLESS_LIMIT {
            return Err(Exhausted::OverheadLimit);
        }
        self.allocate_anywhere(size).ok_or(Exhausted::Space)
    }

    /// Allocates in whichever generation has room, growing the old one rather than collecting.
    pub fn allocate_anywhere(&self, size: usize) -> Option<usize> {
        let in_old = || {
            let needed = self.old.used() + size;
            let mut state = self.state.lock();
            (needed <= state.policy.old_limit(self.young_capacity())).then(|| self.grow_old(&mut state, needed))?;
            self.allocate_in_old(size)
        };
        if self.belongs_in_old(size) {
            in_old().or_else(|| self.allocate_in_eden(size))
        } else {
            self.allocate_in_eden(size).or_else(in_old)
        }
    }

    fn discovery(&self, host: &dyn Host, state: &State) -> Discovery {
        let free_mebibytes = state.policy.max_size.saturating_sub(state.used_after_last) >> 20;
        let lifetime = free_mebibytes.saturating_mul(self.config.soft_reference_lifetime);
        Discovery {
            fields: host.reference_fields(),
            soft_cutoff: host.soft_reference_clock().saturating_sub_unsigned(lifetime as u64),
            enabled: true,
        }
    }

    /// The promotion guarantee, and whether the old generation has reached the size at which it counts as full.
    fn young_collection_may_run(&self, state: &State) -> bool {
        let usage = self.usage();
        let expected = state.policy.average_promoted().min(usage.young_used());
        let reserved = if self.config.handle_promotion_failure { expected } else { usage.young_used() };
        usage.to.used == 0
            && usage.old.used + reserved <= state.policy.old_limit(self.young_capacity())
            && usage.old.used + expected <= usage.old.capacity
            && usage.old.used < usage.old.capacity
    }

    /// Says whether eden is now empty. If not, a full collection must follow.
    fn collect_young(&self, host: &dyn Host) -> bool {
        let mut state = self.state.lock();
        if !self.young_collection_may_run(&state) {
            return false;
        }
        host.starting(Collector::Young);
        let (start, before) = (Instant::now(), self.usage());
        let outcome = Scavenge {
            heap: self,
            host,
            discovery: self.discovery(host, &state),
            threshold: state.tenuring_threshold,
            old_limit: state.policy.old_limit(self.young_capacity()),
        }
        .run();

        let promoted = self.old.used() - before.old.used;
        let sample = YoungSample {
            pause: start.elapsed(),
            interval: start - state.last_end,
            allocated: before.eden.used,
            promoted: if outcome.failed { before.young_used() } else { promoted },
            survived: self.spare_survivor().used(),
            earlier_survivors: before.from.used,
            survived_again: outcome.survived_again,
            old_used: self.old.used(),
        };
        state.policy.after_young(&sample);
        if !outcome.failed {
            [&self.eden, self.occupied_survivor()].iter().for_each(|space| space.set_top(space.start));
            self.swap_survivors();
            self.resize(state.policy.sizes(self.old.used()));
            state.fruitless = 0;
        }
        let (threshold, desired_survivor_size) =
            state.policy.tenuring_threshold(&outcome.ages, self.spare_survivor().capacity());
        state.tenuring_threshold = threshold;
        state.last_end = Instant::now();
        state.used_after_last = self.usage().used();
        drop(state);

        let tenuring = Tenuring {
            ages: outcome.ages,
            desired_survivor_size,
            threshold,
            promoted,
            promotion_failed: outcome.failed,
        };
        host.collected(&Report {
            collector: Collector::Young,
            start,
            pause: start.elapsed(),
            before,
            after: self.usage(),
            tenuring: Some(tenuring),
            phases: Vec::new(),
            cleared_weak_roots: outcome.cleared_weak_roots,
        });
        !outcome.failed
    }

    /// `request` is what the old generation must find room for afterwards.
    fn collect_full(&self, host: &dyn Host, effort: Effort, request: usize) {
        host.starting(Collector::Full);
        let mut state = self.state.lock();
        let (start, before) = (Instant::now(), self.usage());
        let mut discovery = self.discovery(host, &state);
        if effort == Effort::ClearSoftReferences {
            discovery.soft_cutoff = i64::MAX;
        }
        let is_crowded = state.old_after_full > self.old.max / 8 * 7;
        state.left_dead = effort == Effort::Ordinary && !is_crowded;
        let dead_percent = if state.left_dead { DEAD_PERCENT } else { 0 };
        let outcome = FullCollection { heap: self, host, discovery, dead_percent }.run(&mut state.map);

        let (pause, live) = (start.elapsed(), self.old.used());
        let request = if live + request <= self.old.max { request } else { 0 };
        let sample = FullSample {
            pause,
            interval: start - state.last_full_end,
            growth: before.old.used.saturating_sub(state.old_after_full) + request,
            live: live + request,
        };
        state.policy.after_full(&sample, host.free_percent_bounds());
        self.resize(state.policy.sizes(live + request));
        let is_fruitless = self.is_fruitless(&state, pause, start - state.last_end);
        state.fruitless = if is_fruitless { state.fruitless + 1 } else { 0 };
        state.old_after_full = live;
        state.used_after_last = self.usage().used();
        state.last_end = Instant::now();
        state.last_full_end = state.last_end;
        drop(state);

        host.collected(&Report {
            collector: Collector::Full,
            start,
            pause: start.elapsed(),
            before,
            after: self.usage(),
            tenuring: None,
            phases: outcome.phases,
            cleared_weak_roots: outcome.cleared_weak_roots,
        });
    }

    fn is_fruitless(&self, state: &State, pause: Duration, interval: Duration) -> bool {
        self.config.overhead_limit.is_some_and(|limit| {
            let old_room = state.policy.old_limit(self.young_capacity()).saturating_sub(self.old.used());
            let free = old_room + self.eden.capacity() - self.eden.used();
            free * 100 < state.policy.max_size * limit.free_percent
                && pause.as_secs_f64() * 100.0 > (pause + interval).as_secs_f64() * limit.time_percent as f64
        })
    }

    fn shrink(&self) {
        let mut state = self.state.lock();
        state.policy.relax(self.old.used());
        self.resize(state.policy.sizes(self.old.used()));
        if !self.config.pretouch {
            self.spaces().iter().for_each(|space| space.release_beyond(UNIT));
        }
    }
}
