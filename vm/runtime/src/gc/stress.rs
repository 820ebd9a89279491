//! `ScavengeALot`, `VerifyBeforeGC` and `VerifyAfterGC`, at rates that let real programs finish.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use merapi_flags::{Flag, Flags, flag, log};
use merapi_heap::Host;
use parking_lot::Mutex;

use super::{Cause, heap};
use crate::options;

/// One in this many of `ScavengeALot`'s collections is a full one, so that old objects move too.
const FULL_INTERVAL: u64 = 128;
/// Unless its interval is stated, verification takes this long plus a quarter of the run.
const FREE_VERIFICATION: Duration = Duration::from_millis(200);

/// Zero unless `ScavengeALot` is on.
static INTERVAL: AtomicU64 = AtomicU64::new(0);
static CHANCES: AtomicU64 = AtomicU64::new(0);
static VERIFYING_TIME: Mutex<Duration> = Mutex::new(Duration::ZERO);

pub(super) fn start(flags: &Flags) {
    if flags.get(flag::ScavengeALot) {
        INTERVAL.store(flags.get(flag::ScavengeALotInterval), Relaxed);
    }
}

/// Counts a chance to collect.
#[inline]
pub(super) fn due_collection() -> Option<Cause> {
    let interval = INTERVAL.load(Relaxed);
    if interval == 0 {
        return None;
    }
    let chance = CHANCES.fetch_add(1, Relaxed) + 1;
    let cause = if chance.is_multiple_of(interval * FULL_INTERVAL) { Cause::FullGcALot } else { Cause::ScavengeALot };
    chance.is_multiple_of(interval).then_some(cause)
}

/// Checks the heap around collection number `id` if `flag` asks for that, and ends the process on a fault.
pub(super) fn verify(host: &dyn Host, flag: Flag<bool>, id: u64, moment: &str) {
    let flags = &options().flags;
    if !flags.get(flag) {
        return;
    }
    let mut spent = VERIFYING_TIME.lock();
    let is_due = if flags.is_user_set(flag::VerifyAfterGCInterval) {
        id.is_multiple_of(flags.get(flag::VerifyAfterGCInterval))
    } else {
        *spent < FREE_VERIFICATION + log::uptime() / 4
    };
    if !is_due {
        return;
    }
    let start = Instant::now();
    if let Err(fault) = heap().verify(host) {
        crate::fatal(&format!("the heap is corrupt {moment} GC({id}): {fault}"));
    }
    *spent += start.elapsed();
    log::info!([Gc, Verify], "GC({id}) Verified {moment} GC {:.3}ms", start.elapsed().as_secs_f64() * 1e3);
}
