//! The hsperfdata counters, under the names that `jps` and `jstat` read. A thread samples them, so that nothing
//! else pays for them.

use std::os::unix::ffi::OsStrExt;
use std::thread;
use std::time::Duration;

use merapi_flags::{Source, flag, log};
use merapi_heap::SpaceUsage;
use merapi_perfdata::Variability::{Monotonic, Variable};
use merapi_perfdata::{Counter, PerfFile, PerfWriter, TEMPORARY_FOLDER, Text, Units, Variability};
use merapi_runtime::gc::statistics::{self, Collector};
use merapi_runtime::loading::unloading;
use merapi_runtime::metadata::metaspace;
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{gc, options, safepoint};
use parking_lot::{Condvar, Mutex};

use crate::{attach, flags, service};

const SMALLEST_FILE: usize = 32 << 10;
const TEXTS: [&str; 3] = ["sun.gc.lastCause", "sun.ci.lastMethod", "sun.ci.lastFailedMethod"];
const TEXT_CAPACITY: usize = 160;
const NO_CAUSE: &str = "No GC";
const SAMPLER_STACK_SIZE: usize = 256 << 10;
const COLLECTORS: [(Collector, &str); 2] = [(Collector::Young, "PSScavenge"), (Collector::Full, "PSParallelCompact")];
const PROPERTIES: [&str; 7] = [
    "java.class.path",
    "java.home",
    "java.library.path",
    "java.vm.info",
    "java.vm.name",
    "java.vm.vendor",
    "java.vm.version",
];

enum State {
    Off,
    Starting,
    On(Published),
}

static STATE: Mutex<State> = Mutex::new(State::Off);
static STARTED: Condvar = Condvar::new();

pub fn start() {
    if !flags().get(flag::UsePerfData) || flags().get(flag::PerfDisableSharedMem) {
        return;
    }
    let mut state = STATE.lock();
    let sampler = thread::Builder::new().name("VM Periodic Task".to_owned()).stack_size(SAMPLER_STACK_SIZE);
    if sampler.spawn(sample_until_stopped).is_ok() {
        *state = State::Starting;
    }
}

/// So that a program can be found from its first instruction.
pub fn await_publication() {
    STARTED.wait_while(&mut STATE.lock(), |state| matches!(state, State::Starting));
}

/// Removes the file.
pub fn stop() {
    *STATE.lock() = State::Off;
}

fn sample_until_stopped() {
    let interval = Duration::from_millis(flags().get(flag::PerfDataSamplingInterval).max(10).cast_unsigned());
    loop {
        let mut state = STATE.lock();
        match &mut *state {
            State::Off => return,
            State::On(published) => published.sample(),
            State::Starting => {
                *state = Published::create().map_or(State::Off, State::On);
                STARTED.notify_all();
            }
        }
        drop(state);
        thread::sleep(interval);
    }
}

struct Published {
    writer: PerfWriter<PerfFile>,
    /// In the order of [`visit_samples`].
    counters: Vec<Counter>,
    texts: [Text; TEXTS.len()],
}

impl Published {
    fn create() -> Option<Published> {
        let size = (flags().get(flag::PerfDataMemorySize) as usize).max(SMALLEST_FILE);
        let file = PerfFile::create(TEMPORARY_FOLDER.as_ref(), size);
        let mut writer =
            PerfWriter::new(file.inspect_err(|error| log::debug!([Perf], "No counters are published: {error}")).ok()?);
        write_constants(&mut writer);
        let mut counters = Vec::new();
        visit_samples(|name, units, variability, _| counters.push(writer.counter(&name.concat(), units, variability)));
        let texts = TEXTS.map(|name| writer.text(name, TEXT_CAPACITY, Variable));
        let mut published = Published { writer, counters, texts };
        published.sample();
        published.writer.publish();
        Some(published)
    }

    fn sample(&mut self) {
        let mut counters = self.counters.iter();
        visit_samples(|_, _, _, value| {
            self.writer.set(*counters.next().expect("the samples keep their order"), value as i64)
        });
        let last = COLLECTORS
            .iter()
            .filter_map(|(collector, _)| statistics::totals(*collector).last)
            .max_by_key(|last| last.end);
        let [(compiled, ..), (given_up, ..)] = (service().compilers.latest)();
        let cause = last.map_or(NO_CAUSE, |last| last.cause.name());
        for (text, value) in self.texts.into_iter().zip([cause, &compiled, &given_up]) {
            self.writer.set_text(text, value.as_bytes());
        }
    }
}

fn write_constants(writer: &mut PerfWriter<PerfFile>) {
    let options = options();
    let longest = flags().get(flag::PerfMaxStringConstLength) as usize;
    let mut text = |name: &str, value: &[u8]| writer.constant_text(name, &value[..value.len().min(longest)]);
    let property = |key| options.property(key).map_or(&[][..], |value| value.as_bytes());
    let (from_file, given) = split_input_arguments();

    text("sun.rt.javaCommand", property("sun.java.command"));
    text("java.rt.vmArgs", given.as_bytes());
    text("java.rt.vmFlags", from_file.as_bytes());
    text("sun.rt.jvmCapabilities", format!("{:0<64}", u8::from(attach::is_allowed())).as_bytes());
    text("java.property.java.version", options.jdk.version.as_bytes());
    for key in PROPERTIES {
        text(&format!("java.property.{key}"), property(key));
    }
    // No sample is taken of a collection in progress.
    text("sun.gc.cause", NO_CAUSE.as_bytes());
    for (index, (_, name)) in COLLECTORS.iter().enumerate() {
        text(&format!("sun.gc.collector.{index}.name"), name.as_bytes());
    }
    let config = gc::heap().config();
    let least_young = config.min_young_size.unwrap_or(0);
    for (space, bytes) in [
        ("generation.0", least_young),
        ("generation.1", config.min_size.unwrap_or(0).saturating_sub(least_young)),
        ("metaspace", 0),
        ("compressedclassspace", 0),
    ] {
        writer.constant(&format!("sun.gc.{space}.minCapacity"), Units::Bytes, bytes as i64);
    }
    writer.constant("sun.os.hrt.frequency", Units::Hertz, 1_000_000_000);
    writer.constant("sun.rt.createVmBeginTime", Units::None, service().start_time);
    writer.constant(
        "sun.gc.policy.maxTenuringThreshold",
        Units::None,
        flags().get(flag::MaxTenuringThreshold).cast_signed(),
    );
}

/// The options from the flags file and all others, each joined by spaces.
pub fn split_input_arguments() -> (String, String) {
    let from_file = options().records.iter().filter(|record| matches!(record.source, Source::FlagsFile(_))).count();
    let (from_file, given) = options().input_arguments.split_at(from_file);
    [from_file, given].map(|words| words.join(" ".as_ref()).display().to_string()).into()
}

/// Visits each changing number with the parts of its name, always in the same order.
fn visit_samples(mut visit: impl FnMut(&[&str], Units, Variability, u64)) {
    let (threads, (loaded, unloaded)) = (lifecycle::counts(), unloading::counts());
    let ((compiled, compile_time), (safepoints, stopped_time)) = ((service().compilers.totals)(), safepoint::totals());
    let (given_up, invalidated) = (service().compilers.setbacks)();
    let (loaded_bytes, unloaded_bytes) = unloading::byte_counts();
    let [(_, last_size, last_kind), (.., last_failed_kind)] = (service().compilers.latest)();
    let tenuring = statistics::totals(Collector::Young).last.and_then(|last| last.tenuring);
    let (promotion_age, survivor_goal) = tenuring.unwrap_or((gc::heap().config().max_tenuring_threshold, 0));
    let ticks = |time: Duration| time.as_nanos() as u64;
    for (name, units, variability, value) in [
        ("sun.os.hrt.ticks", Units::Ticks, Monotonic, ticks(log::uptime())),
        ("java.threads.live", Units::None, Variable, threads.live as u64),
        ("java.threads.daemon", Units::None, Variable, threads.daemons as u64),
        ("java.threads.livePeak", Units::None, Variable, threads.peak as u64),
        ("java.threads.started", Units::Events, Monotonic, threads.started),
        ("java.cls.loadedClasses", Units::Events, Monotonic, loaded),
        ("java.cls.unloadedClasses", Units::Events, Monotonic, unloaded),
        ("sun.cls.loadedBytes", Units::Bytes, Monotonic, loaded_bytes),
        ("sun.cls.unloadedBytes", Units::Bytes, Monotonic, unloaded_bytes),
        ("sun.cls.time", Units::Ticks, Monotonic, ticks(unloading::defining_time())),
        // `jstat` adds these to the counts above.
        ("sun.cls.sharedLoadedBytes", Units::Bytes, Monotonic, 0),
        ("sun.cls.sharedUnloadedBytes", Units::Bytes, Monotonic, 0),
        ("java.cls.sharedLoadedClasses", Units::Events, Monotonic, 0),
        ("java.cls.sharedUnloadedClasses", Units::Events, Monotonic, 0),
        ("sun.ci.totalCompiles", Units::Events, Monotonic, compiled),
        ("sun.ci.totalBailouts", Units::Events, Monotonic, given_up),
        ("sun.ci.totalInvalidates", Units::Events, Monotonic, invalidated),
        ("sun.ci.lastSize", Units::Bytes, Variable, last_size as u64),
        ("sun.ci.lastType", Units::None, Variable, last_kind.into()),
        ("sun.ci.lastFailedType", Units::None, Variable, last_failed_kind.into()),
        ("sun.gc.policy.tenuringThreshold", Units::None, Variable, promotion_age.into()),
        ("sun.gc.policy.desiredSurvivorSize", Units::Bytes, Variable, survivor_goal as u64),
        ("java.ci.totalTime", Units::Ticks, Monotonic, ticks(compile_time)),
        ("sun.rt.safepoints", Units::Events, Monotonic, safepoints),
        ("sun.rt.safepointTime", Units::Ticks, Monotonic, ticks(stopped_time)),
    ] {
        visit(&[name], units, variability, value);
    }
    for (prefix, (collector, _)) in ["sun.gc.collector.0.", "sun.gc.collector.1."].into_iter().zip(COLLECTORS) {
        let totals = statistics::totals(collector);
        visit(&[prefix, "invocations"], Units::Events, Monotonic, totals.count);
        visit(&[prefix, "time"], Units::Ticks, Monotonic, ticks(totals.time));
        visit(&[prefix, "lastEntryTime"], Units::Ticks, Variable, totals.last.map_or(0, |last| ticks(last.start)));
        visit(&[prefix, "lastExitTime"], Units::Ticks, Variable, totals.last.map_or(0, |last| ticks(last.end)));
    }
    for (prefix, space) in spaces() {
        for (name, bytes) in [("used", space.used), ("capacity", space.capacity), ("maxCapacity", space.max)] {
            visit(&[prefix, name], Units::Bytes, Variable, bytes as u64);
        }
    }
}

fn spaces() -> [(&'static str, SpaceUsage); 8] {
    let heap = gc::heap().usage();
    let (s0, s1) = if heap.from.start < heap.to.start { (heap.from, heap.to) } else { (heap.to, heap.from) };
    let young = |part: fn(&SpaceUsage) -> usize| [heap.eden, s0, s1].iter().map(part).sum();
    let young =
        SpaceUsage { start: 0, used: young(|it| it.used), capacity: young(|it| it.capacity), max: young(|it| it.max) };
    let metadata = |usage: metaspace::Usage| SpaceUsage {
        start: 0,
        used: usage.used,
        capacity: usage.committed,
        max: usage.committed,
    };
    [
        ("sun.gc.generation.0.", young),
        ("sun.gc.generation.0.space.0.", heap.eden),
        ("sun.gc.generation.0.space.1.", s0),
        ("sun.gc.generation.0.space.2.", s1),
        ("sun.gc.generation.1.", heap.old),
        ("sun.gc.generation.1.space.0.", heap.old),
        ("sun.gc.metaspace.", metadata(metaspace::usage())),
        ("sun.gc.compressedclassspace.", metadata(metaspace::class_space_usage())),
    ]
}
