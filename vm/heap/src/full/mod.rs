//! The full collection: marks what is reachable, then slides it to the bottom of the heap.

mod compact;
mod live_map;
mod mark;
mod plan;

use std::time::{Duration, Instant};

pub(crate) use live_map::LiveMap;

use crate::references::Discovery;
use crate::{Heap, Host};

/// What a full collection is to do.
pub(crate) struct FullCollection<'a> {
    pub heap: &'a Heap,
    pub host: &'a dyn Host,
    pub discovery: Discovery,
    /// The share of the old generation's bottom that may stay dead, to save moving what lies among it.
    pub dead_percent: usize,
}

pub(crate) struct Outcome {
    pub phases: Vec<(&'static str, Duration)>,
    pub cleared_weak_roots: usize,
}

impl FullCollection<'_> {
    /// `map` is empty before and after.
    pub fn run(&self, map: &mut LiveMap) -> Outcome {
        let mut phases = Vec::new();
        let mut phase_start = Instant::now();
        let mut end_phase = |name| {
            let now = Instant::now();
            phases.push((name, now - std::mem::replace(&mut phase_start, now)));
        };
        let used = self.heap.spaces().map(|space| space.objects());
        if self.heap.config.huge_pages {
            used.iter().for_each(|range| map.prefer_huge_pages(range.clone()));
        }

        let long_arrays = mark::mark(self, map);
        end_phase("Marking Phase");
        let plan = plan::Plan::new(self, map);
        end_phase("Summary Phase");
        let compaction = compact::Compaction::new(self, &plan);
        let cleared_weak_roots = compaction.update_roots();
        end_phase("Adjust Roots");
        compaction.run(&long_arrays);
        end_phase("Compaction Phase");
        compaction.finish();
        used.into_iter().for_each(|range| map.clear(range));
        end_phase("Post Compact");
        Outcome { phases, cleared_weak_roots }
    }
}
