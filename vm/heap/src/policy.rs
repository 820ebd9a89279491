//! How large each space should be.
//!
//! Adaptive sizing trades time for memory at a fixed rate. Collecting a space of size `S` takes a share `k / S` of the
//! time, where `k` is measured. Growing it is worth while until one per cent more of the process's memory `M` saves
//! less than [`MEMORY_PRICE`] per cent of the time, which gives `S = sqrt(k * M / MEMORY_PRICE)`.

use std::time::Duration;

use merapi_layout::address_map::{HEAP_START, MAX_HEAP_SIZE};

use crate::{AgeTable, Config};

const MIB: usize = 1 << 20;
/// Every capacity is a multiple of this.
pub(crate) const UNIT: usize = 64 << 10;
const MIN_HEAP_SIZE: usize = 2 * MIB;
const MEMORY_PRICE: f64 = 0.12;
/// What a small program takes outside the heap.
const OTHER_MEMORY: usize = 40 * MIB;
const FIRST_YOUNG_SIZE: usize = 10 * MIB;
const MIN_HEADROOM: usize = 32 * MIB;
/// The young generation that each collector thread can justify, even while nearly all of it survives.
const YOUNG_PER_WORKER: usize = 32 * MIB;
/// The young generation grows to at most this many times its modest size.
const MAX_YOUNG_GROWTH: f64 = 6.0;
/// The most of the young generation that adaptive sizing gives to one survivor space.
const MAX_SURVIVOR_SHARE: f64 = 0.25;
/// It shrinks none below this.
const SMALL_SURVIVOR_SIZE: usize = MIB;
/// About how fast the system supplies pages that have never been touched.
const FRESH_BYTES_PER_SECOND: f64 = 1e9;

fn round_down(size: usize) -> usize {
    size / UNIT * UNIT
}

/// A size for each kind of space.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub eden: usize,
    pub survivor: usize,
    pub old: usize,
}

/// An average that follows recent samples.
#[derive(Clone, Copy, Default)]
struct Average(Option<f64>);

impl Average {
    fn add(&mut self, sample: f64) {
        self.0 = Some(self.0.map_or(sample, |average| average + (sample - average) * 0.25));
    }

    fn get(self) -> f64 {
        self.0.unwrap_or(0.0)
    }
}

/// What a young collection showed.
pub(crate) struct YoungSample {
    pub pause: Duration,
    /// How long the program ran before it.
    pub interval: Duration,
    pub allocated: usize,
    pub promoted: usize,
    pub survived: usize,
    /// What was in the survivor space before, and how much of that is still alive.
    pub earlier_survivors: usize,
    pub survived_again: usize,
    pub old_used: usize,
}

/// What a full collection showed.
pub(crate) struct FullSample {
    pub pause: Duration,
    /// The time since the last full collection, and how much the old generation grew in it.
    pub interval: Duration,
    pub growth: usize,
    pub live: usize,
}

pub(crate) struct Policy {
    config: Config,
    pub max_size: usize,
    /// The most that each space can ever need.
    pub limits: Sizes,
    min_size: usize,
    min_young: usize,
    max_young: usize,
    /// The sizes that cost alone suggests.
    young: usize,
    old: usize,
    survivor_share: f64,
    growth_credit: f64,
    young_pause: Average,
    young_period: Average,
    promoted: Average,
    /// The share of eden that survives.
    survival: Average,
    /// What that was when the young generation last had a modest size.
    modest_survival: f64,
}

impl Policy {
    pub fn new(config: &Config) -> Result<Self, String> {
        if config.max_size < MIN_HEAP_SIZE {
            return Err("Too small maximum heap".into());
        }
        if config.max_size > MAX_HEAP_SIZE {
            return Err(format!("The maximum heap size is above the limit of {}g", MAX_HEAP_SIZE >> 30));
        }
        let max_size = config.max_size.next_multiple_of(UNIT);
        let young_size = |size: usize| round_down(size).clamp(3 * UNIT, max_size - 8 * UNIT);
        let by_ratio = (max_size / (config.new_ratio.value + 1)).max(config.min_young_size.unwrap_or(0));
        let max_young = young_size(config.max_young_size.unwrap_or(by_ratio));
        let min_young =
            young_size(config.min_young_size.unwrap_or((max_young / 4).min(FIRST_YOUNG_SIZE))).min(max_young);
        let min_size = config.min_size.unwrap_or(if config.adaptive { 0 } else { max_size }).min(max_size);

        let mut policy = Self {
            config: config.clone(),
            max_size,
            limits: Sizes { eden: max_young, survivor: max_young, old: max_size - max_young },
            min_size,
            min_young,
            max_young,
            young: FIRST_YOUNG_SIZE,
            old: if config.adaptive { MIN_HEADROOM } else { 0 },
            survivor_share: 0.0,
            growth_credit: 0.0,
            young_pause: Average::default(),
            young_period: Average::default(),
            promoted: Average::default(),
            survival: Average::default(),
            modest_survival: 0.0,
        };
        policy.survivor_share = policy.usual_survivor_share();
        policy.limits = policy.choose_limits();
        Ok(policy)
    }

    fn usual_survivor_share(&self) -> f64 {
        1.0 / (self.config.survivor_ratio.value + 2) as f64
    }

    fn keeps_new_ratio(&self) -> bool {
        self.config.new_ratio.fixed || !self.config.adaptive
    }

    fn keeps_survivor_ratio(&self) -> bool {
        self.config.survivor_ratio.fixed || !self.config.adaptive
    }

    /// Spaces whose ratio is free can take what the others leave, unless the addresses for that would widen objects.
    fn choose_limits(&self) -> Sizes {
        let (eden, survivor) = split_young(self.max_young, self.usual_survivor_share());
        let exact = Sizes { eden, survivor, old: self.max_size - self.max_young };
        let mut roomy = exact;
        if !self.keeps_new_ratio() {
            roomy.old = self.max_size - self.min_young;
        }
        if !self.keeps_survivor_ratio() {
            roomy.eden = eden.max(self.max_young.saturating_sub(2 * SMALL_SURVIVOR_SIZE));
            roomy.survivor = survivor.max(split_young(self.max_young, MAX_SURVIVOR_SHARE).1);
        }
        let end = |sizes: Sizes| HEAP_START + sizes.old + sizes.eden + 2 * sizes.survivor + 16 * MIB;
        let reachable = end(exact).next_power_of_two().clamp(32 << 30, MAX_HEAP_SIZE);
        if end(roomy) <= reachable { roomy } else { exact }
    }

    /// The capacities for a heap whose old generation must hold `needed` bytes, if it can.
    pub fn sizes(&self, needed: usize) -> Sizes {
        let ratio = self.config.new_ratio.value;
        let wanted_old = self.old.max(needed);
        let wanted_young = if self.config.adaptive { self.young } else { 0 }.max(self.min_size / (ratio + 1));
        let young = if self.keeps_new_ratio() {
            wanted_young.max(wanted_old.div_ceil(ratio).next_multiple_of(UNIT))
        } else {
            // A crowded heap keeps as much room for promotion as it gives to the young generation.
            wanted_young
                .min((self.max_size.saturating_sub(needed) / 2).max(self.max_size.saturating_sub(self.limits.old)))
        };
        let young = round_down(young).clamp(self.min_young, self.max_young);
        let by_ratio = if self.keeps_new_ratio() && self.min_young < self.max_young { young * ratio } else { 0 };
        let old = wanted_old.max(by_ratio).max(self.min_size.saturating_sub(young)).next_multiple_of(UNIT);
        let survivor = split_young(young, self.survivor_share).1.min(self.limits.survivor);
        let eden = (young - 2 * survivor).min(self.limits.eden);
        Sizes { eden, survivor, old: old.min(self.old_limit(young)) }
    }

    /// How far the old generation can grow beside a young one of this size.
    pub fn old_limit(&self, young: usize) -> usize {
        self.max_size.saturating_sub(young).min(self.limits.old)
    }

    pub fn average_promoted(&self) -> usize {
        self.promoted.get() as usize
    }

    /// Makes the old generation count as full at no less than this.
    pub fn raise_old(&mut self, capacity: usize) {
        self.old = self.old.max(capacity);
    }

    pub fn after_young(&mut self, sample: &YoungSample) {
        self.promoted.add(sample.promoted as f64);
        let first_survivors = (sample.survived + sample.promoted).saturating_sub(sample.survived_again);
        self.survival.add(first_survivors as f64 / sample.allocated.max(1) as f64);
        self.young_pause.add(sample.pause.as_secs_f64());
        self.young_period.add((sample.pause + sample.interval).as_secs_f64());
        let current = self.young.clamp(self.min_young, self.max_young) as f64;
        if current <= self.modest_young(sample.old_used).max(self.min_young) as f64 * 1.1 {
            self.modest_survival = self.survival.get();
        }
        let share = self.young_pause.get() / self.young_period.get();
        let ideal = match self.config.time_ratio {
            Some(ratio) => current * share * (ratio + 1) as f64,
            None => balanced_size(share * current, sample.old_used + current as usize)
                .min(self.young_ceiling(sample.old_used)),
        };
        // Touching new memory takes time too, so growth waits until collecting has taken as long.
        self.growth_credit = current.min(self.growth_credit + sample.pause.as_secs_f64() * FRESH_BYTES_PER_SECOND);
        if ideal > current * 1.1 {
            let growth = self.growth_credit.min(ideal - current);
            self.growth_credit -= growth;
            self.young = (current + growth) as usize;
        } else if ideal < current * 0.7 {
            self.young = ((current * 0.9) as usize).max(FIRST_YOUNG_SIZE);
        }
        if !self.keeps_survivor_ratio() {
            self.survivor_share += (self.wanted_survivor_share(sample, current) - self.survivor_share) * 0.5;
        }
    }

    /// Room for survivors pays only if they die there. Where they last, a crowded space promotes them early.
    fn wanted_survivor_share(&self, sample: &YoungSample, young: f64) -> f64 {
        let usual = self.usual_survivor_share();
        if sample.survived_again * 5 <= sample.earlier_survivors * 4 {
            ((sample.survived + sample.promoted) as f64 * 2.0 / young).min(MAX_SURVIVOR_SHARE).max(usual)
        } else if sample.survived_again > SMALL_SURVIVOR_SIZE / 2 {
            usual.min(SMALL_SURVIVOR_SIZE as f64 / young)
        } else {
            usual
        }
    }

    /// The young generation's size up to which cost alone decides.
    fn modest_young(&self, old_used: usize) -> usize {
        (YOUNG_PER_WORKER * self.config.workers.max(2)).max(old_used / 8)
    }

    /// A young generation whose survivors grow with it saves nothing, so it must earn each step past a modest size by
    /// letting a smaller share survive.
    fn young_ceiling(&self, old_used: usize) -> f64 {
        let (modest, survival) = (self.modest_young(old_used) as f64, self.survival.get());
        let gain = self.modest_survival / survival.max(f64::MIN_POSITIVE);
        let eden_share = 1.0 - 2.0 * self.survivor_share;
        if survival > 0.8 { modest } else { modest * (1.4 * gain / eden_share).clamp(1.0, MAX_YOUNG_GROWTH) }
    }

    /// Lets eden hold objects of this size in future, if it may grow that far.
    pub fn note_large_object(&mut self, size: usize, old_used: usize) {
        if size * 2 <= self.modest_young(old_used) {
            self.young = self.young.max(size * 4);
        }
    }

    pub fn after_full(&mut self, sample: &FullSample, [least_free, most_free]: [Option<usize>; 2]) {
        let live = sample.live;
        let share = sample.pause.as_secs_f64() / (sample.pause + sample.interval).as_secs_f64();
        let balanced = balanced_size(share * sample.growth as f64, live + self.young) as usize;
        let mut headroom = balanced.clamp(MIN_HEADROOM.max(live / 4), (2 * MIN_HEADROOM).max(live / 3 * 2));
        let headroom_for = |percent: usize| live.saturating_mul(percent) / (100 - percent.min(99));
        headroom = headroom.min(most_free.map_or(usize::MAX, headroom_for));
        headroom = headroom.max(least_free.map_or(0, headroom_for));
        self.old = live + headroom;
        // One burst of promotion must not forbid young collections for ever.
        self.promoted.add(0.0);
    }

    /// Forgets what a busy past called for.
    pub fn relax(&mut self, live: usize) {
        self.young = FIRST_YOUNG_SIZE;
        self.old = self.old.min(live + MIN_HEADROOM.max(live / 4));
    }

    /// The age at which the next collection promotes, and the size that the survivors should stay within.
    pub fn tenuring_threshold(&self, ages: &AgeTable, survivor_capacity: usize) -> (u32, usize) {
        let desired = survivor_capacity * self.config.target_survivor_percent / 100;
        let mut total = 0;
        let crowded = ages.iter().position(|bytes| {
            total += bytes;
            total > desired
        });
        (crowded.map_or(u32::MAX, |age| age as u32).min(self.config.max_tenuring_threshold), desired)
    }
}

/// The size for a space whose collections take the share `cost / size` of the time.
fn balanced_size(cost: f64, heap_size: usize) -> f64 {
    (cost * (OTHER_MEMORY + heap_size) as f64 / MEMORY_PRICE).sqrt()
}

/// The sizes of eden and of each survivor space.
fn split_young(young: usize, survivor_share: f64) -> (usize, usize) {
    let survivor = round_down((young as f64 * survivor_share).round() as usize).max(UNIT);
    (young - 2 * survivor, survivor)
}
