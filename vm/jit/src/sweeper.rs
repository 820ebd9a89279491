//! Frees code that nothing runs any more and, when the code cache is full, code that may have gone cold.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use merapi_flags::flag;
use merapi_runtime::safepoint::{Stopped, stop_the_world};
use merapi_runtime::{Thread, code_cache};
use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use crate::counters::{Counts, History};
use crate::registry::REGISTRY;
use crate::report;
use crate::settings::is_on;

/// Retired code is freed once there is this much of it, or a part of the cache if that is less.
const SWEEP_BYTES: usize = 512 << 10;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

fn running_code(stopped: &Stopped) -> FxHashSet<usize> {
    stopped.threads().iter().flat_map(|thread| thread.frames()).map(|frame| frame.blob.start()).collect()
}

fn free_unused(running: &FxHashSet<usize>) {
    // SAFETY: callers have stopped the world, and listed the code of every frame.
    unsafe {
        REGISTRY
            .lock()
            .free_retired(|code| !running.contains(&code.blob.start()) && !code.blob.may_have_frozen_frames())
    };
}

/// A perf map cannot say that an address has been reused.
fn is_eager() -> bool {
    !is_on(flag::WritePerfMap)
}

pub(crate) fn sweep_if_due(thread: &mut Thread) {
    if is_eager() && REGISTRY.lock().retired_bytes > SWEEP_BYTES.min(code_cache::capacity() / 16) {
        stop_the_world(thread, |stopped| free_unused(&running_code(stopped)));
    }
}

/// Retired code holds its constants, such as a call site's old target, which nothing else may need any more.
pub(crate) fn sweep_before_collection(stopped: &Stopped) {
    if is_eager() && REGISTRY.lock().has_retired_optimized_code() {
        free_unused(&running_code(stopped));
    }
}

/// Evicts the older half of the code that no frame is running. What is still hot comes back, and what is not stays
/// out. Pauses between evictions grow, so that a cache that is simply too small is not refilled all the time.
pub(crate) fn make_room(thread: &mut Thread) {
    static LAST: Mutex<Option<(Instant, Duration)>> = Mutex::new(None);
    report::code_cache_full();
    {
        let mut last = LAST.lock();
        let pause = match *last {
            Some((time, pause)) if time.elapsed() < pause => return,
            Some((_, pause)) => (2 * pause).min(LONGEST_PAUSE),
            None => FIRST_PAUSE,
        };
        *last = Some((Instant::now(), pause));
    }
    stop_the_world(thread, |stopped| {
        let running = running_code(stopped);
        if is_on(flag::UseCodeCacheFlushing) {
            let mut registry = REGISTRY.lock();
            let idle = registry.all_current().filter(|code| !running.contains(&code.blob.start()));
            let mut idle: Vec<_> = idle.map(|code| code.label).collect();
            idle.sort_unstable_by_key(|label| label.id);
            for &label in &idle[..idle.len() / 2] {
                registry.retire(label);
                let history = History::of(label.body);
                history.is_warm.store(false, Relaxed);
                history.restart(label.body, Counts::default());
            }
        }
        free_unused(&running);
    });
}
