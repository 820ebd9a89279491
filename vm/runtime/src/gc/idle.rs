//! Gives memory back when the process has nothing to do.

use std::sync::Once;
use std::time::Duration;

use super::logging::CpuTimes;
use super::{Cause, collect, heap};
use crate::Thread;
use crate::threading::lifecycle;

/// A heap can become worth watching without a collection only through allocations of about this size.
pub(super) const LARGE_ALLOCATION: usize = 4 << 20;
/// A smaller heap has too little to give.
const WORTHWHILE_FOOTPRINT: usize = 32 << 20;
const PERIOD: Duration = Duration::from_secs(3);
/// The process is idle while it uses less processor time than this in a period.
const IDLE_TIME: Duration = Duration::from_millis(30);
/// Each period of idleness justifies the pause for collecting this much.
const BYTES_PER_PERIOD: usize = 128 << 20;
/// Work that comes back within this many periods of a collection shows that the process was only in a lull.
const LULL: usize = 20;
const MAX_CAUTION: usize = 64;
const STACK_SIZE: usize = 512 << 10;

/// Starts the watching thread if the heap is worth it, or will be with `coming` more bytes.
pub(super) fn watch(coming: usize) {
    static STARTED: Once = Once::new();
    if heap().footprint() + coming >= WORTHWHILE_FOOTPRINT {
        // A process that can start no more threads keeps its memory.
        STARTED.call_once(|| drop(lifecycle::spawn_internal("Idle Collector", STACK_SIZE, run)));
    }
}

/// When an idle process is due for a collection.
struct Schedule {
    idle_periods: usize,
    patience: usize,
    /// What patience starts at. It grows while collections fall into lulls, where they only delay requests.
    caution: usize,
    idle_since_collection: Option<usize>,
}

impl Schedule {
    const NEW: Self = Self { idle_periods: 0, patience: 1, caution: 1, idle_since_collection: None };

    fn note_work(&mut self) {
        if let Some(periods) = self.idle_since_collection.take() {
            self.caution = if periods < LULL { MAX_CAUTION.min(self.caution * 4) } else { 1 };
        }
        (self.idle_periods, self.patience) = (0, self.caution);
    }

    /// Says whether to collect now, if that is worth `cost` periods.
    fn note_idleness(&mut self, cost: usize) -> bool {
        self.idle_periods += 1;
        self.idle_since_collection = self.idle_since_collection.map(|periods| periods + 1);
        let is_due = self.idle_periods >= self.patience.saturating_mul(cost);
        if is_due {
            // A program that is nearly idle can still drop objects, so look again, but ever more rarely.
            (self.idle_periods, self.patience) = (0, self.patience * 4);
            self.idle_since_collection.get_or_insert(0);
        }
        is_due
    }
}

fn run(thread: &mut Thread) {
    let mut schedule = Schedule::NEW;
    loop {
        let before = CpuTimes::now().total();
        thread.blocked(|| std::thread::sleep(PERIOD));
        let is_worthwhile = heap().footprint() >= WORTHWHILE_FOOTPRINT;
        let cost = if is_worthwhile { heap().usage().old.used.div_ceil(BYTES_PER_PERIOD).max(1) } else { usize::MAX };
        if CpuTimes::now().total() - before >= IDLE_TIME {
            schedule.note_work();
        } else if schedule.note_idleness(cost) {
            collect(thread, Cause::Idle);
            // SAFETY: this only returns free memory.
            unsafe { libc::malloc_trim(0) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The collections in each of the rests, which are in periods.
    fn collections(rests: &[usize]) -> Vec<usize> {
        let mut schedule = Schedule::NEW;
        let rest = |&periods| {
            schedule.note_work();
            (0..periods).filter(|_| schedule.note_idleness(1)).count()
        };
        rests.iter().map(rest).collect()
    }

    #[test]
    fn lulls_stop_causing_collections_until_a_true_rest() {
        assert_eq!(collections(&[2, 2, 2, 4, 4, 40, 2]), [1, 0, 0, 1, 0, 1, 1]);
    }
}
