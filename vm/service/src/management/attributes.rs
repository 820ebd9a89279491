//! Numbers and switches, which the library asks for by the interface's numbers.

use std::process;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use merapi_flags::log::{self, Level, Tag};
use merapi_runtime::gc::statistics;
use merapi_runtime::loading::unloading;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::threading::statistics::{is_timing, set_timing};
use merapi_runtime::{JavaResult, Thread, safepoint};

use super::{Nullable, memory, reference_in};
use crate::{flags, service};

/// Low-memory detection, compile time, contention times, the CPU time of this and of other threads, monitor and
/// synchronizer usage, each thread's allocations, and diagnostic commands.
pub const SUPPORTED: u32 = 0b1_1111_1111;

const CLASSES_LOADED: i32 = 1;
const CLASSES_UNLOADED: i32 = 2;
const THREADS_STARTED: i32 = 3;
const THREADS_LIVE: i32 = 4;
const THREADS_PEAK: i32 = 5;
const THREADS_DAEMON: i32 = 6;
const START_TIME: i32 = 7;
const COMPILE_TIME: i32 = 8;
const COLLECTION_TIME: i32 = 9;
const COLLECTION_COUNT: i32 = 10;
const UPTIME: i32 = 11;
const FLAG_COUNT: i32 = 104;
const SAFEPOINT_COUNT: i32 = 105;
const SAFEPOINT_TIME: i32 = 107;
const PROCESS_ID: i32 = 201;
const EXTRA_COLLECTION_ATTRIBUTES: i32 = 401;

const VERBOSE_GC: i32 = 21;
const VERBOSE_CLASS: i32 = 22;
const THREAD_CONTENTION: i32 = 23;
const THREAD_CPU_TIME: i32 = 24;
const THREAD_ALLOCATIONS: i32 = 25;

const PEAK_THREAD_COUNT: i32 = 801;
const PEAK_POOL_USAGE: i32 = 805;

/// The last two switches. Both are always measured; the library hides what is switched off.
static MEASURES: [AtomicBool; 2] = [const { AtomicBool::new(true) }; 2];

/// -1 stands for a number that is not measured.
pub fn long(thread: &mut Thread, bean: Nullable, attribute: i32) -> JavaResult<i64> {
    let millis = |time: Duration| time.as_millis() as i64;
    let mut totals = || memory::collector_of(thread, bean).map(statistics::totals);
    Ok(match attribute {
        CLASSES_LOADED => unloading::counts().0 as i64,
        CLASSES_UNLOADED => unloading::counts().1 as i64,
        THREADS_STARTED => lifecycle::counts().started as i64,
        THREADS_LIVE => lifecycle::counts().live as i64,
        THREADS_PEAK => lifecycle::counts().peak as i64,
        THREADS_DAEMON => lifecycle::counts().daemons as i64,
        START_TIME => service().start_time,
        COMPILE_TIME => millis((service().compilers.totals)().1),
        COLLECTION_TIME => millis(totals()?.time),
        COLLECTION_COUNT => totals()?.count as i64,
        UPTIME => millis(log::uptime()),
        FLAG_COUNT => flags().visible().len() as i64,
        SAFEPOINT_COUNT => safepoint::totals().0 as i64,
        SAFEPOINT_TIME => millis(safepoint::totals().1),
        PROCESS_ID => process::id().into(),
        EXTRA_COLLECTION_ATTRIBUTES => 1,
        _ => -1,
    })
}

pub fn boolean(attribute: i32) -> bool {
    match attribute {
        THREAD_CPU_TIME | THREAD_ALLOCATIONS => MEASURES[usize::from(attribute == THREAD_ALLOCATIONS)].load(Relaxed),
        THREAD_CONTENTION => is_timing(),
        _ => verbose_tags(attribute).is_some_and(|tags| log::enabled(tags, Level::Info)),
    }
}

/// Returns the previous value.
pub fn set_boolean(attribute: i32, value: bool) -> bool {
    let previous = boolean(attribute);
    if let Some(tags) = verbose_tags(attribute) {
        let selection = tags.iter().map(Tag::to_string).collect::<Vec<_>>().join("+");
        let option = format!("-Xlog:{selection}={}", if value { "info" } else { "off" });
        log::reconfigure(&option).expect("the option is well formed");
    } else if let THREAD_CPU_TIME | THREAD_ALLOCATIONS = attribute {
        MEASURES[usize::from(attribute == THREAD_ALLOCATIONS)].store(value, Relaxed);
    } else if attribute == THREAD_CONTENTION {
        set_timing(value);
    }
    previous
}

fn verbose_tags(attribute: i32) -> Option<&'static [Tag]> {
    match attribute {
        VERBOSE_GC => Some(&[Tag::Gc]),
        VERBOSE_CLASS => Some(&[Tag::Class, Tag::Load]),
        _ => None,
    }
}

pub fn reset(thread: &mut Thread, subject: u64, statistic: i32) -> JavaResult<bool> {
    match statistic {
        PEAK_THREAD_COUNT => lifecycle::reset_peak(),
        // SAFETY: the subject of this statistic is a pool's bean.
        PEAK_POOL_USAGE => memory::pool_of(thread, unsafe { reference_in(subject) })?.reset_peak(),
        _ => return Ok(false),
    }
    Ok(true)
}
