//! From flags to the heap's configuration.

use merapi_flags::{Flag, Flags, flag};
use merapi_heap::{Config, OverheadLimit, Ratio};

/// Small buffers give `ScavengeALot` a chance to collect every few dozen objects.
const STRESS_BUFFER_SIZE: usize = 2 << 10;
/// Beyond this a ratio leaves the smaller space at its minimum anyway.
const LARGEST_RATIO: usize = 1 << 20;

pub(super) fn from_flags(flags: &Flags) -> Config {
    let number = |flag: Flag<u64>| flags.get(flag) as usize;
    // The defaults of most of these describe HotSpot's appetite, so only what the user states binds the heap.
    let stated = |flag| flags.is_user_set(flag).then(|| number(flag));
    let stated_size = |flag| stated(flag).filter(|&size| size != 0);
    let ratio = |flag| Ratio { value: number(flag).clamp(1, LARGEST_RATIO), fixed: flags.is_user_set(flag) };
    let stated_share = [flag::InitialRAMPercentage.into(), flag::InitialRAMFraction.into()]
        .into_iter()
        .any(|flag: merapi_flags::FlagId| flags.is_user_set(flag));
    let min_young_size = stated_size(flag::NewSize);
    Config {
        max_size: number(flag::MaxHeapSize),
        min_size: stated_size(flag::MinHeapSize)
            .or(stated_size(flag::InitialHeapSize))
            .or(stated_share.then(|| number(flag::InitialHeapSize))),
        min_young_size,
        max_young_size: stated_size(flag::MaxNewSize).map(|size| size.max(min_young_size.unwrap_or(0))),
        new_ratio: ratio(flag::NewRatio),
        survivor_ratio: ratio(flag::SurvivorRatio),
        adaptive: flags.get(flag::UseAdaptiveSizePolicy),
        time_ratio: stated(flag::GCTimeRatio),
        max_tenuring_threshold: number(flag::MaxTenuringThreshold) as u32,
        target_survivor_percent: number(flag::TargetSurvivorRatio),
        pretenure_threshold: stated_size(flag::PretenureSizeThreshold),
        handle_promotion_failure: flags.get(flag::HandlePromotionFailure),
        use_buffers: flags.get(flag::UseTLAB),
        buffer_size: stated_size(flag::TLABSize).or(flags.get(flag::ScavengeALot).then_some(STRESS_BUFFER_SIZE)),
        buffer_waste_percent: number(flag::TLABWasteTargetPercent),
        workers: number(flag::ParallelGCThreads),
        soft_reference_lifetime: flags.get(flag::SoftRefLRUPolicyMSPerMB) as usize,
        overhead_limit: flags.get(flag::UseGCOverheadLimit).then(|| OverheadLimit {
            time_percent: number(flag::GCTimeLimit),
            free_percent: number(flag::GCHeapFreeLimit),
        }),
        huge_pages: flags.get(flag::UseTransparentHugePages),
        pretouch: flags.get(flag::AlwaysPreTouch),
    }
}
