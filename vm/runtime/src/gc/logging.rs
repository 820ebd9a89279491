//! `-Xlog:gc*`, in the format of HotSpot's Parallel collector, which log analysers read.

use std::fmt::Write;
use std::time::Duration;

use merapi_flags::{VmOptions, log};
use merapi_heap::{Collector, Report, SpaceUsage, Tenuring};
use merapi_layout::address_map::{CLASS_SPACE, METASPACE};
use merapi_layout::object::reference_shift;

use super::{Cause, heap, statistics};
use crate::metadata::metaspace;

/// The processor time of the whole process.
#[derive(Clone, Copy)]
pub(super) struct CpuTimes {
    user: Duration,
    system: Duration,
}

impl CpuTimes {
    pub fn now() -> Self {
        // SAFETY: the structure is plain integers, and the call only fills it.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(libc::RUSAGE_SELF, &mut usage);
            usage
        };
        let duration = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
        Self { user: duration(usage.ru_utime), system: duration(usage.ru_stime) }
    }

    pub fn total(self) -> Duration {
        self.user + self.system
    }
}

/// What is known as a collection starts.
#[derive(Clone, Copy)]
pub(super) struct Beginning {
    pub id: u64,
    pub collector: Collector,
    pub cause: Cause,
    pub uptime: Duration,
    cpu: Option<CpuTimes>,
    metaspace: Option<[Fill; 3]>,
}

impl Beginning {
    pub fn log(id: u64, collector: Collector, cause: Cause) -> Self {
        let is_wanted = |tag| log::enabled(&[log::Tag::Gc, tag], log::Level::Info);
        let beginning = Self {
            id,
            collector,
            cause,
            uptime: log::uptime(),
            cpu: is_wanted(log::Tag::Cpu).then(CpuTimes::now),
            metaspace: is_wanted(log::Tag::Metaspace).then(metaspace_fills),
        };
        log::info!([Gc, Start], "{}", beginning.title());
        beginning
    }

    fn title(&self) -> String {
        format!("GC({}) Pause {:?} ({})", self.id, self.collector, self.cause.name())
    }
}

/// Used bytes, and capacity.
type Fill = (usize, usize);

fn change(name: &str, before: Fill, after: Fill) -> String {
    format!("{name}: {}K({}K)->{}K({}K)", before.0 >> 10, before.1 >> 10, after.0 >> 10, after.1 >> 10)
}

/// All metadata, what is not classes, and classes.
fn metaspace_fills() -> [Fill; 3] {
    let (all, classes) = (metaspace::usage(), metaspace::class_space_usage());
    let rest = (all.used.saturating_sub(classes.used), all.committed.saturating_sub(classes.committed));
    [(all.used, all.committed), rest, (classes.used, classes.committed)]
}

fn milliseconds(time: Duration) -> String {
    format!("{:.3}ms", time.as_secs_f64() * 1e3)
}

fn switch(is_on: bool) -> &'static str {
    if is_on { "Enabled" } else { "Disabled" }
}

pub(super) fn log_start(options: &VmOptions) {
    let (config, usage) = (heap().config(), statistics::heap_usage());
    log::info!([Gc], "Using Parallel");
    log::info!([Gc, Init], "Version: {} (release)", options.vm_version());
    log::info!([Gc, Init], "CPUs: {0} total, {0} available", options.processors);
    log::info!([Gc, Init], "Memory: {}M", options.memory >> 20);
    log::info!(
        [Gc, Init],
        "Large Page Support: {}",
        if config.huge_pages { "Enabled (Transparent)" } else { "Disabled" }
    );
    log::info!(
        [Gc, Init],
        "Compressed Oops: Enabled ({})",
        if reference_shift() == 0 { "32-bit" } else { "Zero based" }
    );
    log::info!([Gc, Init], "Heap Min Capacity: {}M", usage.initial >> 20);
    log::info!([Gc, Init], "Heap Initial Capacity: {}M", usage.initial >> 20);
    log::info!([Gc, Init], "Heap Max Capacity: {}M", usage.max >> 20);
    log::info!([Gc, Init], "Pre-touch: {}", switch(config.pretouch));
    log::info!([Gc, Init], "Parallel Workers: {}", config.workers);
}

pub(super) fn log_end(beginning: &Beginning, report: &Report, pause: Duration) {
    let (id, Report { before, after, .. }) = (beginning.id, report);
    for (phase, time) in &report.phases {
        log::info!([Gc, Phases], "GC({id}) {phase} {}", milliseconds(*time));
    }
    if let Some(tenuring) = &report.tenuring {
        log_tenuring(id, tenuring);
    }
    let fill = |space: SpaceUsage| (space.used, space.capacity);
    log::info!(
        [Gc, Heap],
        "GC({id}) {} {} {}",
        change(
            "PSYoungGen",
            (before.young_used(), before.young_capacity()),
            (after.young_used(), after.young_capacity())
        ),
        change("Eden", fill(before.eden), fill(after.eden)),
        change("From", fill(before.from), fill(after.from)),
    );
    log::info!([Gc, Heap], "GC({id}) {}", change("ParOldGen", fill(before.old), fill(after.old)));
    if let Some(earlier) = beginning.metaspace {
        let parts = ["Metaspace", "NonClass", "Class"].into_iter().zip(earlier).zip(metaspace_fills());
        let parts: Vec<_> = parts.map(|((name, before), after)| change(name, before, after)).collect();
        log::info!([Gc, Metaspace], "GC({id}) {}", parts.join(" "));
    }
    let [used_before, used_after, capacity] = [before.used(), after.used(), after.capacity()].map(|size| size >> 20);
    log::info!([Gc], "{} {used_before}M->{used_after}M({capacity}M) {}", beginning.title(), milliseconds(pause));
    if let Some(earlier) = beginning.cpu {
        let now = CpuTimes::now();
        let [user, system, real] =
            [now.user - earlier.user, now.system - earlier.system, pause].map(|time| time.as_secs_f64());
        log::info!([Gc, Cpu], "GC({id}) User={user:.2}s Sys={system:.2}s Real={real:.2}s");
    }
}

fn log_tenuring(id: u64, tenuring: &Tenuring) {
    let Tenuring { desired_survivor_size: desired, threshold, .. } = tenuring;
    let max = heap().config().max_tenuring_threshold;
    if tenuring.promotion_failed {
        log::info!([Gc, Promotion], "GC({id}) Promotion failed");
    }
    log::debug!(
        [Gc, Age],
        "GC({id}) Desired survivor size {desired} bytes, new threshold {threshold} (max threshold {max})"
    );
    log::trace!([Gc, Age], "GC({id}) Age table with threshold {threshold} (max threshold {max})");
    let mut total = 0;
    for (age, bytes) in tenuring.ages.iter().enumerate().filter(|(_, bytes)| **bytes != 0) {
        total += bytes;
        log::trace!([Gc, Age], "GC({id}) - age {age:3}: {bytes:10} bytes, {total:10} total");
    }
}

/// Logs the heap as the VM exits.
pub fn log_exit() {
    log::info!([Gc, Heap, Exit], "Heap\n{}", describe_heap().trim_end());
}

/// The spaces' sizes and addresses, as thread dumps and the log at exit show them.
pub fn describe_heap() -> String {
    let usage = heap().usage();
    let mut text = String::new();
    let mut line = |line: std::fmt::Arguments| writeln!(text, "{line}").expect("a string takes any text");
    let young_start = usage.from.start.min(usage.to.start);
    let upper = if usage.from.start == young_start { usage.to } else { usage.from };
    let generations = [
        (
            ("PSYoungGen", usage.young_capacity(), usage.young_used()),
            (young_start, upper),
            &[("eden", usage.eden), ("from", usage.from), ("to  ", usage.to)][..],
        ),
        (("ParOldGen", usage.old.capacity, usage.old.used), (usage.old.start, usage.old), &[("object", usage.old)]),
    ];
    for ((name, capacity, used), (start, last), spaces) in generations {
        let (total, used, end, limit) = (capacity >> 10, used >> 10, last.start + last.capacity, last.start + last.max);
        line(format_args!(" {name:15} total {total}K, used {used}K [{start:#018x}, {end:#018x}, {limit:#018x})"));
        for &(name, SpaceUsage { start, used, capacity, .. }) in spaces {
            let (size, percent, top, end) =
                (capacity >> 10, used * 100 / capacity.max(1), start + used, start + capacity);
            line(format_args!("  {name} space {size}K, {percent}% used [{start:#018x},{top:#018x},{end:#018x})"));
        }
    }
    let [all, _, classes] = metaspace_fills();
    for (name, (used, committed), reserved) in
        [(" Metaspace", all, METASPACE.size() + CLASS_SPACE.size()), ("  class space", classes, CLASS_SPACE.size())]
    {
        line(format_args!(
            "{name:16} used {}K, committed {}K, reserved {}K",
            used >> 10,
            committed >> 10,
            reserved >> 10
        ));
    }
    text
}
