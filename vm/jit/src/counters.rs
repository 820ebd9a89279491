//! What the policy knows about a body. It is plain data in the body's own arena.
//!
//! Threads update the counts without synchronisation, which can only make them a little wrong.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32};

use merapi_layout::meta::{AtomicMeta, Meta};
use merapi_optimizer::ir::Reason;
use merapi_runtime::BodyRef;

#[derive(Clone, Copy, Default, Debug)]
pub(crate) struct Counts {
    pub invocations: u32,
    pub back_edges: u32,
}

/// A total, kept by way of a countdown that generated code decrements.
#[derive(Default)]
struct Counter {
    total: AtomicU32,
    /// The countdown's value when `total` was right.
    granted: AtomicI32,
}

impl Counter {
    fn read(&self, countdown: &AtomicI32) -> u32 {
        let used = self.granted.load(Relaxed).saturating_sub(countdown.load(Relaxed));
        self.total.load(Relaxed).saturating_add(used.max(0) as u32)
    }

    fn set(&self, countdown: &AtomicI32, total: u32, until_next: u32) {
        // The countdown asks again once it is below zero.
        let granted = until_next.saturating_sub(1).min(i32::MAX as u32) as i32;
        self.total.store(total, Relaxed);
        self.granted.store(granted, Relaxed);
        countdown.store(granted, Relaxed);
    }
}

pub(crate) fn increment(count: &AtomicU8) {
    count.store(count.load(Relaxed).saturating_add(1), Relaxed);
}

struct Failure {
    next: Option<Meta<Failure>>,
    bci: u16,
    reason: Reason,
}

#[derive(Default)]
pub(crate) struct History {
    invocations: Counter,
    back_edges: Counter,
    failures: AtomicMeta<Failure>,
    /// How many back edges there had been when a loop was last compiled.
    pub back_edges_at_replacement: AtomicU32,
    /// The size of the method's level 4 code while it has any, or zero.
    pub optimized_size: AtomicU32,
    /// In half-lives since the VM started.
    pub last_decay: AtomicU8,
    /// How often optimised code has been discarded for a failed speculation.
    pub discards: AtomicU8,
    /// How often it has been discarded for a call site's new target.
    pub relinks: AtomicU8,
    /// Whether it has passed the thresholds for baseline code.
    pub is_warm: AtomicBool,
    pub is_not_optimizable: AtomicBool,
    /// Whether a compilation of the whole method is waiting or under way.
    pub is_queued: AtomicBool,
    pub is_loop_queued: AtomicBool,
    /// Whether the policy has looked for saved code, and whether it found any.
    pub was_looked_up: AtomicBool,
    pub awaits_saved_code: AtomicBool,
    pub has_saved_baseline: AtomicBool,
    /// The logarithm of how many calls pass between two attempts to install it, in quarters.
    pub patience: AtomicU8,
    /// Whether the profile and failures include those of earlier runs.
    pub is_restored: AtomicBool,
}

impl History {
    #[inline]
    pub fn existing(body: BodyRef) -> Option<&'static Self> {
        // SAFETY: only `of` sets the word.
        unsafe { Meta::from_address(body.head.tiering_data.load(Acquire)) }.map(Meta::get)
    }

    pub fn of(body: BodyRef) -> &'static Self {
        Self::existing(body).unwrap_or_else(|| {
            let history = body.class().arena().put(Self::default());
            // Of threads that race, the first wins.
            let _ = body.head.tiering_data.compare_exchange(0, history.address(), AcqRel, Acquire);
            Self::of(body)
        })
    }

    pub fn counts(&self, body: BodyRef) -> Counts {
        Counts {
            invocations: self.invocations.read(&body.head.invocation_countdown),
            back_edges: self.back_edges.read(&body.head.back_edge_countdown),
        }
    }

    /// Sets the counts, and has the policy asked again after `until_next` calls or back edges.
    pub fn set_counts(&self, body: BodyRef, counts: Counts, until_next: Counts) {
        self.invocations.set(&body.head.invocation_countdown, counts.invocations, until_next.invocations);
        self.back_edges.set(&body.head.back_edge_countdown, counts.back_edges, until_next.back_edges);
    }

    /// Has the policy asked again no later than after `until_next`.
    pub fn ask_within(&self, body: BodyRef, until_next: Counts) {
        let left = |countdown: &AtomicI32| countdown.load(Relaxed).max(0) as u32 + 1;
        let invocations = until_next.invocations.min(left(&body.head.invocation_countdown));
        let back_edges = until_next.back_edges.min(left(&body.head.back_edge_countdown));
        self.set_counts(body, self.counts(body), Counts { invocations, back_edges });
    }

    /// Counts on from `counts`, and has the policy asked at once.
    pub fn restart(&self, body: BodyRef, counts: Counts) {
        self.back_edges_at_replacement.store(0, Relaxed);
        self.set_counts(body, counts, Counts::default());
    }

    pub fn all_failures(&self) -> impl Iterator<Item = (u16, Reason)> {
        std::iter::successors(self.failures.load(), |failure| failure.next).map(|failure| (failure.bci, failure.reason))
    }

    /// Where speculations of this kind have failed.
    pub fn failures(&self, reason: Reason) -> impl Iterator<Item = u32> {
        self.all_failures().filter(move |&(_, own)| own == reason).map(|(bci, _)| bci.into())
    }

    /// The caller holds the registry's lock.
    pub fn record_failure(&self, body: BodyRef, bci: u16, reason: Reason) {
        if self.failures(reason).all(|known| known != bci.into()) {
            self.failures.store(Some(body.class().arena().put(Failure { next: self.failures.load(), bci, reason })));
        }
    }
}
