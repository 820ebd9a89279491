//! Moves code and metadata to huge pages once a program has shown that it will run for a while. Large programs miss
//! the TLB all the time otherwise, and doing it from the start would cost every small one time and memory.

use std::time::Duration;

use merapi_flags::{flag, log};
use merapi_layout::address_map::{CLASS_SPACE, CODE_CACHE, METASPACE};
use merapi_runtime::metadata::metaspace;
use merapi_runtime::{code_cache, options};
use parking_lot::Mutex;

const HUGE_PAGE: usize = 2 << 20;
const MIN_UPTIME: Duration = Duration::from_millis(400);

/// Merges each stretch of small pages that is at least half in use.
pub(crate) fn merge_used() {
    static MERGED: Mutex<[usize; 3]> = Mutex::new([0; 3]);
    if log::uptime() < MIN_UPTIME || !options().flags.get(flag::UseTransparentHugePages) {
        return;
    }
    let classes = metaspace::class_space_usage().committed;
    let others = metaspace::usage().committed.saturating_sub(classes);
    let regions = [(CODE_CACHE, code_cache::usage().committed), (CLASS_SPACE, classes), (METASPACE, others)];
    for ((region, used), merged) in regions.into_iter().zip(&mut *MERGED.lock()) {
        let size = (used + HUGE_PAGE / 2) / HUGE_PAGE * HUGE_PAGE;
        if size > *merged {
            // SAFETY: this advice changes no contents. Where the system refuses it, small pages serve.
            unsafe { libc::madvise((region.start + *merged) as *mut _, size - *merged, libc::MADV_COLLAPSE) };
            *merged = size;
        }
    }
}
