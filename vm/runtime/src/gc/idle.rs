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
const STACK_SIZE: usize = 512 << 10;

/// Starts the watching thread if the heap is worth it, or will be with `coming` more bytes.
pub(super) fn watch(coming: usize) {
    static STARTED: Once = Once::new();
    if heap().footprint() + coming >= WORTHWHILE_FOOTPRINT {
        // A process that can start no more threads keeps its memory.
        STARTED.call_once(|| drop(lifecycle::spawn_internal("Idle Collector", STACK_SIZE, run)));
    }
}

fn run(thread: &mut Thread) {
    let (mut idle_periods, mut patience) = (0, 1);
    loop {
        let before = CpuTimes::now().total();
        thread.blocked(|| std::thread::sleep(PERIOD));
        if CpuTimes::now().total() - before >= IDLE_TIME {
            (idle_periods, patience) = (0, 1);
            continue;
        }
        idle_periods += 1;
        let needed = patience * heap().usage().old.used.div_ceil(BYTES_PER_PERIOD).max(1);
        if idle_periods >= needed && heap().footprint() >= WORTHWHILE_FOOTPRINT {
            collect(thread, Cause::Idle);
            // SAFETY: this only returns free memory.
            unsafe { libc::malloc_trim(0) };
            // A program that is nearly idle can still drop objects, so look again, but ever more rarely.
            (idle_periods, patience) = (0, patience * 4);
        }
    }
}
