//! Tells listeners of collections, and of pools that pass their thresholds. Thresholds are checked at collections.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, SyncSender};

use merapi_classfile::Kind;
use merapi_heap::roots::{self, Owner};
use merapi_layout::object::RootSlot;
use merapi_runtime::gc::statistics::{self, Collection, Collector, MemoryUsage};
use merapi_runtime::threading::lifecycle;
use merapi_runtime::{Handle, JavaResult, KnownClass, Thread, Value, exceptions, invoke, known, objects, strings};
use parking_lot::Mutex;

use super::memory::{self, Manager, POOLS, Pool};
use crate::service;

static GC_INFO: KnownClass = KnownClass::new("com/sun/management/GcInfo");

const USAGE_HIGH: i32 = 901;
const COLLECTION_USAGE_HIGH: i32 = 903;
/// Collections that a slow listener may fall behind by before it misses some.
const BACKLOG: usize = 1024;

#[derive(Clone, Copy)]
struct Alarm {
    sensor: Option<RootSlot>,
    /// 0 turns the alarm off.
    threshold: usize,
    is_raised: bool,
}

/// For each pool, the alarms on its usage and on its usage after a collection.
static ALARMS: Mutex<[[Alarm; 2]; POOLS.len()]> =
    Mutex::new([[Alarm { sensor: None, threshold: 0, is_raised: false }; 2]; POOLS.len()]);
static ANNOUNCED: [AtomicBool; 2] = [const { AtomicBool::new(false) }; 2];
static COLLECTIONS: OnceLock<SyncSender<Collection>> = OnceLock::new();

pub fn enable(thread: &mut Thread, collector: Handle, enabled: bool) -> JavaResult<()> {
    ANNOUNCED[memory::collector_of(thread, Some(collector))? as usize].store(enabled, Relaxed);
    start(thread)
}

pub fn set_sensor(thread: &mut Thread, pool: Handle, kind: i32, sensor: Handle) -> JavaResult<()> {
    let pool = memory::pool_of(thread, Some(pool))?;
    ALARMS.lock()[pool.index()][usize::from(kind >= COLLECTION_USAGE_HIGH)].sensor =
        Some(roots::add(Owner::Strong, Some(sensor.raw())));
    start(thread)
}

/// Returns the previous threshold. The library always sets a low threshold equal to the high one.
pub fn set_threshold(thread: &mut Thread, pool: Handle, kind: i32, bytes: i64) -> JavaResult<i64> {
    let pool = memory::pool_of(thread, Some(pool))?;
    let alarm = &mut ALARMS.lock()[pool.index()][usize::from(kind >= COLLECTION_USAGE_HIGH)];
    let previous = alarm.threshold as i64;
    if kind == USAGE_HIGH || kind == COLLECTION_USAGE_HIGH {
        alarm.threshold = bytes as usize;
    }
    Ok(previous)
}

fn start(thread: &mut Thread) -> JavaResult<()> {
    let (sender, collections) = mpsc::sync_channel(BACKLOG);
    if COLLECTIONS.set(sender).is_err() {
        return Ok(());
    }
    statistics::observe(|collection| _ = COLLECTIONS.wait().try_send(*collection));
    lifecycle::start_service(thread, "Notification Thread", move |thread| {
        while let Ok(collection) = thread.blocked(|| collections.recv()) {
            thread.scope(|thread| {
                if let Err(thrown) = check_alarms(thread, &collection).and_then(|()| announce(thread, &collection)) {
                    exceptions::print(thread, thread.catch(thrown));
                }
            });
        }
    })
}

fn check_alarms(thread: &mut Thread, collection: &Collection) -> JavaResult<()> {
    for pool in POOLS {
        for heap in [&collection.before, &collection.after] {
            check_alarm(thread, pool, false, pool.usage_in(heap))?;
        }
        if pool.is_managed_by(Manager::Collector(collection.collector)) {
            check_alarm(thread, pool, true, pool.usage_in(&collection.after))?;
        }
    }
    Ok(())
}

/// The usage alarm goes off as its threshold is crossed; the other after every collection that ends above it.
fn check_alarm(thread: &mut Thread, pool: Pool, is_after_collection: bool, usage: MemoryUsage) -> JavaResult<()> {
    let (before, is_raised) = {
        let alarm = &mut ALARMS.lock()[pool.index()][usize::from(is_after_collection)];
        let before = *alarm;
        alarm.is_raised = alarm.threshold != 0 && usage.used >= alarm.threshold;
        (before, alarm.is_raised)
    };
    let Some(sensor) = before.sensor.and_then(|sensor| thread.load_root(sensor)) else { return Ok(()) };
    if is_raised && (is_after_collection || !before.is_raised) {
        let arguments = [sensor.into(), Value::Int(1), memory::usage_object(thread, usage)?.into()];
        invoke::call_virtual_named(
            thread,
            sensor.class(),
            "trigger",
            "(ILjava/lang/management/MemoryUsage;)V",
            &arguments,
        )?;
    } else if before.is_raised && !is_raised {
        invoke::call_virtual_named(thread, sensor.class(), "clear", "()V", &[sensor.into()])?;
    }
    Ok(())
}

fn announce(thread: &mut Thread, collection: &Collection) -> JavaResult<()> {
    let collector = collection.collector;
    if !ANNOUNCED[collector as usize].load(Relaxed) {
        return Ok(());
    }
    let beans = memory::manager_beans(thread)?;
    let (_, bean) = *beans
        .iter()
        .find(|(manager, _)| *manager == Manager::Collector(collector))
        .expect("each collector has a bean");
    let end_millis = collection.end.as_millis() as i64;
    let arguments = [
        invoke::call_named(
            thread,
            bean.class(),
            "getGcInfoBuilder",
            "()Lcom/sun/management/internal/GcInfoBuilder;",
            &[bean.into()],
        )?,
        Value::Long(collection.number as i64),
        Value::Long(collection.start.as_millis() as i64),
        Value::Long(end_millis),
        memory::usage_objects(thread, &collection.before)?.into(),
        memory::usage_objects(thread, &collection.after)?.into(),
        objects::array_mapped(thread, known::OBJECT.get(), [memory::collector_threads()], |thread, count| {
            objects::boxed(thread, Kind::Int, count.into())
        })?
        .into(),
    ];
    let descriptor = "(Lcom/sun/management/internal/GcInfoBuilder;JJJ[Ljava/lang/management/MemoryUsage;\
                      [Ljava/lang/management/MemoryUsage;[Ljava/lang/Object;)V";
    let class = GC_INFO.initialized(thread)?;
    let info = invoke::construct(thread, class, descriptor, &arguments)?;

    let action = if collector == Collector::Young { "end of minor GC" } else { "end of major GC" };
    let mut arguments = vec![bean.into(), Value::Long(service().start_time + end_millis)];
    for text in [statistics::collector_name(collector), action, collection.cause.name()] {
        arguments.push(strings::from_str(thread, text)?.into());
    }
    arguments.push(info.into());
    let descriptor = "(JLjava/lang/String;Ljava/lang/String;Ljava/lang/String;Lcom/sun/management/GcInfo;)V";
    invoke::call_virtual_named(thread, bean.class(), "createGCNotification", descriptor, &arguments).map(drop)
}
