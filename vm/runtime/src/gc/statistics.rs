//! The pools and collectors, by the names of HotSpot's Parallel collector, for beans and counters.

use std::sync::OnceLock;
use std::time::Duration;

use merapi_flags::log;
pub use merapi_heap::Collector;
use merapi_heap::{Heap, Report, Usage};
use parking_lot::Mutex;

use super::logging::Beginning;
use super::{Cause, heap};

/// What `java.lang.management.MemoryUsage` holds, in bytes.
#[derive(Clone, Copy, Default, Debug)]
pub struct MemoryUsage {
    pub initial: usize,
    pub used: usize,
    pub committed: usize,
    pub max: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Pool {
    Eden,
    Survivor,
    Old,
}

impl Pool {
    pub const ALL: [Self; 3] = [Self::Eden, Self::Survivor, Self::Old];

    pub fn name(self) -> &'static str {
        match self {
            Self::Eden => "PS Eden Space",
            Self::Survivor => "PS Survivor Space",
            Self::Old => "PS Old Gen",
        }
    }

    pub fn is_collected_by(self, collector: Collector) -> bool {
        self != Self::Old || collector == Collector::Full
    }

    /// This pool's part of the heap's usage at some moment.
    pub fn usage_in(self, usage: &Usage) -> MemoryUsage {
        let space = |usage: &Usage| [usage.eden, usage.from, usage.old][self as usize];
        let (now, initial) = (space(usage), INITIAL.get().map_or(0, |initial| space(initial).capacity));
        MemoryUsage { initial, used: now.used, committed: now.capacity, max: now.max }
    }

    pub fn usage(self) -> MemoryUsage {
        self.usage_in(&heap().usage())
    }

    pub fn peak_usage(self) -> MemoryUsage {
        let mut history = HISTORY.lock();
        history.note_peaks(&heap().usage());
        history.peaks[self as usize]
    }

    pub fn reset_peak_usage(self) {
        HISTORY.lock().peaks[self as usize] = self.usage();
    }

    /// The usage after the last collection of this pool, or before any, that of an empty pool.
    pub fn collection_usage(self) -> MemoryUsage {
        let collections = HISTORY.lock().totals.map(|totals| totals.last).into_iter().flatten();
        let last = collections.filter(|last| self.is_collected_by(last.collector)).max_by_key(|last| last.end);
        last.map_or_else(|| MemoryUsage { used: 0, committed: 0, ..self.usage() }, |last| self.usage_in(&last.after))
    }
}

/// The whole heap, as `Runtime` and `MemoryMXBean` report it.
pub fn heap_usage() -> MemoryUsage {
    let (usage, max) = (heap().usage(), heap().config().max_size);
    let committed = usage.capacity().min(max);
    let initial = INITIAL.get().map_or(0, Usage::capacity).min(max);
    MemoryUsage { initial, used: usage.used().min(committed), committed, max }
}

pub fn collector_name(collector: Collector) -> &'static str {
    match collector {
        Collector::Young => "PS Scavenge",
        Collector::Full => "PS MarkSweep",
    }
}

/// One collection. Its times are since the VM started.
#[derive(Clone, Copy, Debug)]
pub struct Collection {
    pub collector: Collector,
    /// Counted from 1, for each collector.
    pub number: u64,
    pub cause: Cause,
    pub start: Duration,
    pub end: Duration,
    pub before: Usage,
    pub after: Usage,
    /// After a young collection, the age at which the next promotes, and the bytes that it aims to keep young.
    pub tenuring: Option<(u32, usize)>,
}

/// What one collector has done.
#[derive(Clone, Copy, Debug)]
pub struct Totals {
    pub count: u64,
    pub time: Duration,
    pub last: Option<Collection>,
}

pub fn totals(collector: Collector) -> Totals {
    HISTORY.lock().totals[collector as usize]
}

pub(super) fn total_count() -> u64 {
    HISTORY.lock().totals.iter().map(|totals| totals.count).sum()
}

/// Has `observer` called after each collection, while the world is still stopped.
pub fn observe(observer: fn(&Collection)) {
    HISTORY.lock().observers.push(observer);
}

struct History {
    totals: [Totals; 2],
    peaks: [MemoryUsage; 3],
    observers: Vec<fn(&Collection)>,
}

static INITIAL: OnceLock<Usage> = OnceLock::new();
static HISTORY: Mutex<History> = Mutex::new(History {
    totals: [Totals { count: 0, time: Duration::ZERO, last: None }; 2],
    peaks: [MemoryUsage { initial: 0, used: 0, committed: 0, max: 0 }; 3],
    observers: Vec::new(),
});

impl History {
    fn note_peaks(&mut self, usage: &Usage) {
        for (pool, peak) in Pool::ALL.into_iter().zip(&mut self.peaks) {
            let now = pool.usage_in(usage);
            *peak = MemoryUsage { used: now.used.max(peak.used), committed: now.committed.max(peak.committed), ..now };
        }
    }
}

pub(super) fn start(heap: &Heap) {
    INITIAL.get_or_init(|| heap.usage());
}

pub(super) fn record(beginning: &Beginning, report: &Report) -> Collection {
    let mut history = HISTORY.lock();
    history.note_peaks(&report.before);
    history.note_peaks(&report.after);
    let totals = &mut history.totals[report.collector as usize];
    let collection = Collection {
        collector: report.collector,
        number: totals.count + 1,
        cause: beginning.cause,
        start: beginning.uptime,
        end: log::uptime(),
        before: report.before,
        after: report.after,
        tenuring: report.tenuring.map(|tenuring| (tenuring.threshold, tenuring.desired_survivor_size)),
    };
    *totals = Totals {
        count: collection.number,
        time: totals.time + (collection.end - collection.start),
        last: Some(collection),
    };
    let observers = history.observers.clone();
    drop(history);
    observers.iter().for_each(|observer| observer(&collection));
    collection
}
