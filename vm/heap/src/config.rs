//! What the flags say about the heap.

/// A ratio between two sizes.
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    pub value: usize,
    /// Whether it holds at all times. Otherwise it is where adaptive sizing starts.
    pub fixed: bool,
}

/// Collecting no longer helps once it takes more than this share of the time, and leaves less than this share free.
#[derive(Clone, Copy, Debug)]
pub struct OverheadLimit {
    pub time_percent: usize,
    pub free_percent: usize,
}

/// Sizes are in bytes. `None` leaves a choice to the heap.
#[derive(Clone, Debug)]
pub struct Config {
    pub max_size: usize,
    /// The heap never shrinks below this.
    pub min_size: Option<usize>,
    pub min_young_size: Option<usize>,
    pub max_young_size: Option<usize>,
    /// The old generation to the young one.
    pub new_ratio: Ratio,
    /// Eden to one survivor space.
    pub survivor_ratio: Ratio,
    pub adaptive: bool,
    /// The program's time to the collector's, which eden grows to reach whatever that costs in memory.
    pub time_ratio: Option<usize>,
    /// Above 15, age alone never promotes.
    pub max_tenuring_threshold: u32,
    pub target_survivor_percent: usize,
    pub pretenure_threshold: Option<usize>,
    pub handle_promotion_failure: bool,
    pub use_buffers: bool,
    pub buffer_size: Option<usize>,
    pub buffer_waste_percent: usize,
    /// How many threads collect, the caller included.
    pub workers: usize,
    /// How long an unused soft reference lasts, in milliseconds for each free mebibyte.
    pub soft_reference_lifetime: usize,
    pub overhead_limit: Option<OverheadLimit>,
    pub huge_pages: bool,
    pub pretouch: bool,
}

impl Config {
    pub fn new(max_size: usize) -> Self {
        Self {
            max_size,
            min_size: None,
            min_young_size: None,
            max_young_size: None,
            new_ratio: Ratio { value: 2, fixed: false },
            survivor_ratio: Ratio { value: 8, fixed: false },
            adaptive: true,
            time_ratio: None,
            max_tenuring_threshold: 15,
            target_survivor_percent: 50,
            pretenure_threshold: None,
            handle_promotion_failure: true,
            use_buffers: true,
            buffer_size: None,
            buffer_waste_percent: 1,
            workers: 1,
            soft_reference_lifetime: 1000,
            overhead_limit: Some(OverheadLimit { time_percent: 98, free_percent: 2 }),
            huge_pages: true,
            pretouch: false,
        }
    }
}
