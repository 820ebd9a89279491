//! Figures for logs, beans and counters.

use std::time::{Duration, Instant};

#[derive(Clone, Copy, Default, Debug)]
pub struct SpaceUsage {
    pub start: usize,
    pub used: usize,
    pub capacity: usize,
    pub max: usize,
}

#[derive(Clone, Copy, Default, Debug)]
pub struct Usage {
    pub eden: SpaceUsage,
    /// The survivor space that holds survivors.
    pub from: SpaceUsage,
    /// The other, which is empty unless the heap is all but full.
    pub to: SpaceUsage,
    pub old: SpaceUsage,
}

impl Usage {
    pub fn young_used(&self) -> usize {
        self.eden.used + self.from.used + self.to.used
    }

    /// Counts one survivor space, since only one can be used at a time.
    pub fn young_capacity(&self) -> usize {
        self.eden.capacity + self.from.capacity + self.to.used
    }

    pub fn used(&self) -> usize {
        self.young_used() + self.old.used
    }

    pub fn capacity(&self) -> usize {
        self.young_capacity() + self.old.capacity
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Collector {
    Young,
    Full,
}

/// The bytes in the survivor space, by how many collections they have survived.
pub type AgeTable = [usize; 16];

/// What a young collection decided about promotion.
#[derive(Clone, Copy, Default, Debug)]
pub struct Tenuring {
    pub ages: AgeTable,
    pub desired_survivor_size: usize,
    /// The next collection promotes objects of this age.
    pub threshold: u32,
    pub promoted: usize,
    pub promotion_failed: bool,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub collector: Collector,
    pub start: Instant,
    pub pause: Duration,
    pub before: Usage,
    pub after: Usage,
    /// For young collections.
    pub tenuring: Option<Tenuring>,
    /// For full collections, each phase's name and time.
    pub phases: Vec<(&'static str, Duration)>,
    pub cleared_weak_roots: usize,
}

impl Report {
    /// False after a failed promotion, which a full collection is about to tidy up.
    pub fn left_heap_walkable(&self) -> bool {
        !self.tenuring.is_some_and(|tenuring| tenuring.promotion_failed)
    }
}
