//! A contiguous part of the heap that fills from the bottom.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::SpaceUsage;
use crate::memory::{self, HUGE_PAGE_SIZE};
use crate::object::Object;

const POPULATION_STEP: usize = 128 << 10;

/// A word that threads contend for, kept apart from those that they only read. Processors fetch cache lines in pairs.
#[repr(align(128))]
struct Contended(AtomicUsize);

pub(crate) struct Space {
    pub start: usize,
    pub max: usize,
    top: Contended,
    capacity: AtomicUsize,
    /// Memory above both this and `top` is zero, and costs nothing.
    touched: AtomicUsize,
}

impl Space {
    pub fn new(start: usize, max: usize) -> Self {
        Self { start, max, top: Contended(start.into()), capacity: 0.into(), touched: start.into() }
    }

    /// Where the next space can start. The gap lets the copying loop and compiled code read past the last object.
    pub fn reserved_end(&self) -> usize {
        (self.start + self.max + 1).next_multiple_of(HUGE_PAGE_SIZE)
    }

    #[inline]
    pub fn top(&self) -> usize {
        self.top.0.load(Relaxed)
    }

    pub fn used(&self) -> usize {
        self.top() - self.start
    }

    pub fn objects(&self) -> Range<usize> {
        self.start..self.top()
    }

    #[inline]
    pub fn capacity(&self) -> usize {
        self.capacity.load(Relaxed)
    }

    /// The capacity never falls below what is used.
    pub fn set_capacity(&self, capacity: usize) {
        self.capacity.store(capacity.clamp(self.used(), self.max), Relaxed);
    }

    pub fn touched(&self) -> usize {
        self.touched.load(Relaxed).max(self.top()) - self.start
    }

    /// Only with the world stopped.
    pub fn set_top(&self, top: usize) {
        self.touched.fetch_max(self.top.0.swap(top, Relaxed), Relaxed);
    }

    /// Takes `wanted` bytes, or what is left of the first `capacity` if that is at least `needed`.
    #[inline]
    pub fn take(&self, needed: usize, wanted: usize, capacity: usize) -> Option<Range<usize>> {
        let end = self.start + capacity;
        let advance = |top: usize| (top + needed <= end).then(|| end.min(top + wanted));
        let start = self.top.0.try_update(Acquire, Relaxed, advance).ok()?;
        let taken = start..end.min(start + wanted);
        if start < self.start + HUGE_PAGE_SIZE && taken.end > self.touched.load(Relaxed) {
            self.populate_small_pages(taken.clone());
        }
        Some(taken)
    }

    /// A space starts with small pages, which are cheaper to fault in several at a time.
    #[cold]
    fn populate_small_pages(&self, taken: Range<usize>) {
        let [start, end] = [taken.start, taken.end].map(|address| address.next_multiple_of(POPULATION_STEP));
        memory::populate(start..end.min(self.start + HUGE_PAGE_SIZE.min(self.max)));
    }

    /// Zeroes what [`Self::take`] has just returned.
    #[inline]
    pub fn zero(&self, taken: Range<usize>) {
        // SAFETY: the caller took the range, so it is mapped and unused.
        unsafe { memory::zero(taken.start..taken.end.min(self.touched.load(Relaxed))) };
    }

    /// Disposes of the unused end of something taken. Only with the world stopped.
    ///
    /// # Safety
    /// The caller took the range, and nothing in it is needed.
    pub unsafe fn give_back(&self, unused: Range<usize>) {
        self.touched.fetch_max(unused.end, Relaxed);
        // SAFETY: the caller's contract.
        unsafe { Object::fill(unused.clone()) };
        // Releasing orders the filler before the writes of whoever takes the range next.
        let _ = self.top.0.compare_exchange(unused.end, unused.start, Release, Relaxed);
    }

    /// Returns the unused pages beyond the first `keep` bytes to the system. Only with the world stopped.
    pub fn release_beyond(&self, keep: usize) {
        let start = self.top().max(self.start + keep).next_multiple_of(HUGE_PAGE_SIZE);
        let touched = self.touched.load(Relaxed);
        if start < touched {
            // SAFETY: the range is reserved for this space, and above its objects.
            unsafe { memory::release(start..touched.next_multiple_of(HUGE_PAGE_SIZE)) };
            self.touched.store(start, Relaxed);
        }
    }

    pub fn usage(&self) -> SpaceUsage {
        let used = self.used();
        SpaceUsage { start: self.start, used, capacity: self.capacity().max(used), max: self.max }
    }
}
