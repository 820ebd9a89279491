//! The beans of memory pools and of their managers, under the names that HotSpot's Parallel collector uses.

use std::ffi::c_char;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use merapi_flags::flag;
use merapi_heap::Usage;
use merapi_heap::roots::{self, Owner};
use merapi_layout::object::RootSlot;
use merapi_runtime::gc::statistics::{self, Collector, MemoryUsage};
use merapi_runtime::metadata::metaspace;
use merapi_runtime::{
    Handle, JavaResult, KnownClass, Loader, Thread, Value, code_cache, invoke, loading, objects, strings,
};

use super::{Nullable, illegal_argument};
use crate::flags;

static FACTORY: KnownClass = KnownClass::new("sun/management/ManagementFactoryHelper");
static MEMORY_USAGE: KnownClass = KnownClass::new("java/lang/management/MemoryUsage");
static POOL_BEAN: KnownClass = KnownClass::new("java/lang/management/MemoryPoolMXBean");
static MANAGER_BEAN: KnownClass = KnownClass::new("java/lang/management/MemoryManagerMXBean");
/// Present only with the module `jdk.management`.
const EXTENDED_COLLECTOR_BEAN: &[u8] = b"com/sun/management/internal/GarbageCollectorExtImpl";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pool {
    Code,
    Metaspace,
    Heap(statistics::Pool),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Manager {
    Code,
    Metaspace,
    Collector(Collector),
}

pub const POOLS: [Pool; 5] = [
    Pool::Code,
    Pool::Metaspace,
    Pool::Heap(statistics::Pool::Eden),
    Pool::Heap(statistics::Pool::Survivor),
    Pool::Heap(statistics::Pool::Old),
];
const MANAGERS: [Manager; 4] =
    [Manager::Code, Manager::Metaspace, Manager::Collector(Collector::Young), Manager::Collector(Collector::Full)];

/// Arrays in the order of [`POOLS`] and [`MANAGERS`].
static POOL_BEANS: OnceLock<RootSlot> = OnceLock::new();
static MANAGER_BEANS: OnceLock<RootSlot> = OnceLock::new();

/// The highest use that has been seen of the code cache and of the metaspace.
static PEAKS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; 2];

impl Pool {
    pub fn index(self) -> usize {
        POOLS.iter().position(|&pool| pool == self).expect("every pool is listed")
    }

    /// Given the heap's usage at some moment.
    pub fn usage_in(self, heap: &Usage) -> MemoryUsage {
        let (used, committed, max) = match self {
            Pool::Heap(pool) => return pool.usage_in(heap),
            Pool::Code => {
                let usage = code_cache::usage();
                (usage.used, usage.committed, code_cache::capacity())
            }
            Pool::Metaspace => {
                let usage = metaspace::usage();
                (usage.used, usage.committed, flags().get(flag::MaxMetaspaceSize) as usize)
            }
        };
        PEAKS[self.index()].fetch_max(used, Relaxed);
        MemoryUsage { initial: 0, used, committed, max }
    }

    pub fn usage(self) -> MemoryUsage {
        self.usage_in(&merapi_runtime::gc::heap().usage())
    }

    fn peak_usage(self) -> MemoryUsage {
        match self {
            Pool::Heap(pool) => pool.peak_usage(),
            _ => {
                let now = self.usage();
                MemoryUsage { used: PEAKS[self.index()].load(Relaxed), ..now }
            }
        }
    }

    pub fn reset_peak(self) {
        match self {
            Pool::Heap(pool) => pool.reset_peak_usage(),
            _ => PEAKS[self.index()].store(0, Relaxed),
        }
    }

    pub fn is_managed_by(self, manager: Manager) -> bool {
        match (self, manager) {
            (Pool::Heap(pool), Manager::Collector(collector)) => pool.is_collected_by(collector),
            pair => matches!(pair, (Pool::Code, Manager::Code) | (Pool::Metaspace, Manager::Metaspace)),
        }
    }

    fn create_bean(self, thread: &mut Thread) -> JavaResult<Nullable> {
        let (name, is_heap) = match self {
            Pool::Code => ("CodeCache", false),
            Pool::Metaspace => ("Metaspace", false),
            Pool::Heap(pool) => (pool.name(), true),
        };
        // Programs tell the old generation from the young one by its usage threshold.
        let has_usage_threshold = !self.is_managed_by(Manager::Collector(Collector::Young));
        let threshold = |is_supported| Value::Long(if is_supported { 0 } else { -1 });
        let arguments = [
            strings::from_str(thread, name)?.into(),
            is_heap.into(),
            threshold(has_usage_threshold),
            threshold(is_heap),
        ];
        let (factory, descriptor) =
            (FACTORY.load(thread)?, "(Ljava/lang/String;ZJJ)Ljava/lang/management/MemoryPoolMXBean;");
        invoke::call_named(thread, factory, "createMemoryPool", descriptor, &arguments).map(Value::object)
    }
}

impl Manager {
    fn create_bean(self, thread: &mut Thread) -> JavaResult<Nullable> {
        let factory = FACTORY.load(thread)?;
        let Manager::Collector(collector) = self else {
            let name = strings::from_str(
                thread,
                if self == Manager::Code { "CodeCacheManager" } else { "Metaspace Manager" },
            )?;
            let descriptor = "(Ljava/lang/String;)Ljava/lang/management/MemoryManagerMXBean;";
            return invoke::call_named(thread, factory, "createMemoryManager", descriptor, &[name.into()])
                .map(Value::object);
        };
        let factory = loading::try_load(thread, Loader::boot(), EXTENDED_COLLECTOR_BEAN)?.unwrap_or(factory);
        let arguments = [strings::from_str(thread, statistics::collector_name(collector))?.into(), Value::Object(None)];
        let descriptor = "(Ljava/lang/String;Ljava/lang/String;)Ljava/lang/management/GarbageCollectorMXBean;";
        invoke::call_named(thread, factory, "createGarbageCollector", descriptor, &arguments).map(Value::object)
    }
}

/// Each of `subjects` with its bean. The beans are made on first use.
fn beans<T: Copy>(
    thread: &mut Thread,
    root: &OnceLock<RootSlot>,
    subjects: &[T],
    create: fn(T, &mut Thread) -> JavaResult<Nullable>,
) -> JavaResult<Vec<(T, Handle)>> {
    if root.get().is_none() {
        let made = objects::array_mapped(thread, merapi_runtime::known::OBJECT.get(), subjects, |thread, &subject| {
            create(subject, thread)
        })?;
        root.get_or_init(|| roots::add(Owner::Strong, Some(made.raw())));
    }
    let array = thread.load_root(*root.wait()).expect("the root is strong");
    Ok(subjects
        .iter()
        .enumerate()
        .filter_map(|(index, &subject)| Some((subject, array.element(thread, index)?)))
        .collect())
}

fn pool_beans(thread: &mut Thread) -> JavaResult<Vec<(Pool, Handle)>> {
    beans(thread, &POOL_BEANS, &POOLS, Pool::create_bean)
}

pub fn manager_beans(thread: &mut Thread) -> JavaResult<Vec<(Manager, Handle)>> {
    beans(thread, &MANAGER_BEANS, &MANAGERS, Manager::create_bean)
}

fn subject_of<T>(thread: &mut Thread, beans: Vec<(T, Handle)>, bean: Nullable) -> JavaResult<T> {
    let found = beans.into_iter().find(|(_, own)| bean.is_some_and(|bean| bean.is_same(*own)));
    found.map(|(subject, _)| subject).ok_or_else(|| illegal_argument(thread, "The bean is not the VM's"))
}

pub fn pool_of(thread: &mut Thread, bean: Nullable) -> JavaResult<Pool> {
    pool_beans(thread).and_then(|beans| subject_of(thread, beans, bean))
}

fn manager_of(thread: &mut Thread, bean: Nullable) -> JavaResult<Manager> {
    manager_beans(thread).and_then(|beans| subject_of(thread, beans, bean))
}

pub fn collector_of(thread: &mut Thread, bean: Nullable) -> JavaResult<Collector> {
    match manager_of(thread, bean)? {
        Manager::Collector(collector) => Ok(collector),
        _ => Err(illegal_argument(thread, "The bean is not a collector's")),
    }
}

/// The pools of a manager, or all.
pub fn pools_of(thread: &mut Thread, manager: Nullable) -> JavaResult<Handle> {
    let manager = manager.map(|_| manager_of(thread, manager)).transpose()?;
    let (mut beans, class) = (pool_beans(thread)?, POOL_BEAN.load(thread)?);
    beans.retain(|(pool, _)| manager.is_none_or(|manager| pool.is_managed_by(manager)));
    objects::array_mapped(thread, class, beans, |_, (_, bean)| Ok(Some(bean)))
}

/// The managers of a pool, or all.
pub fn managers_of(thread: &mut Thread, pool: Nullable) -> JavaResult<Handle> {
    let pool = pool.map(|_| pool_of(thread, pool)).transpose()?;
    let (mut beans, class) = (manager_beans(thread)?, MANAGER_BEAN.load(thread)?);
    beans.retain(|(manager, _)| pool.is_none_or(|pool| pool.is_managed_by(*manager)));
    objects::array_mapped(thread, class, beans, |_, (_, bean)| Ok(Some(bean)))
}

/// A `MemoryUsage`, whose constructor insists that its numbers be in order. They are read while they change.
pub fn usage_object(thread: &mut Thread, usage: MemoryUsage) -> JavaResult<Handle> {
    let committed = usage.committed.max(usage.used);
    // No limit, `usize::MAX`, becomes -1.
    let numbers = [usage.initial, usage.used, committed, usage.max.max(committed)]
        .map(|bytes| Value::Long((bytes as i64).max(-1)));
    let class = MEMORY_USAGE.initialized(thread)?;
    invoke::construct(thread, class, "(JJJJ)V", &numbers)
}

/// Every pool's usage, given the heap's at some moment.
pub fn usage_objects(thread: &mut Thread, heap: &Usage) -> JavaResult<Handle> {
    let class = MEMORY_USAGE.load(thread)?;
    objects::array_mapped(thread, class, POOLS, |thread, pool| usage_object(thread, pool.usage_in(heap)).map(Some))
}

pub fn usage(thread: &mut Thread, pool: Handle) -> JavaResult<Handle> {
    pool_of(thread, Some(pool)).and_then(|pool| usage_object(thread, pool.usage()))
}

pub fn peak_usage(thread: &mut Thread, pool: Handle) -> JavaResult<Handle> {
    pool_of(thread, Some(pool)).and_then(|pool| usage_object(thread, pool.peak_usage()))
}

pub fn collection_usage(thread: &mut Thread, pool: Handle) -> JavaResult<Nullable> {
    let Pool::Heap(pool) = pool_of(thread, Some(pool))? else { return Ok(None) };
    usage_object(thread, pool.collection_usage()).map(Some)
}

pub fn total_usage(thread: &mut Thread, of_heap: bool) -> JavaResult<Handle> {
    if of_heap {
        return usage_object(thread, statistics::heap_usage());
    }
    let [code, classes] = [Pool::Code, Pool::Metaspace].map(Pool::usage);
    let (used, committed) = (code.used + classes.used, code.committed + classes.committed);
    usage_object(thread, MemoryUsage { initial: 0, used, committed, max: code.max.saturating_add(classes.max) })
}

#[repr(C)]
pub struct ExtraAttribute {
    name: *const c_char,
    descriptor: u8,
    description: *const c_char,
}

/// The one attribute that a `GcInfo` has beyond the standard ones.
pub const THREAD_COUNT: ExtraAttribute =
    ExtraAttribute { name: c"GcThreadCount".as_ptr(), descriptor: b'I', description: c"Number of GC threads".as_ptr() };

pub fn collector_threads() -> i32 {
    flags().get(flag::ParallelGCThreads) as i32
}

/// The library supplies the arrays, and the VM fills in all the rest.
#[repr(C)]
pub struct LastCollection {
    /// 0 if there was none.
    number: i64,
    start_millis: i64,
    end_millis: i64,
    usage_before: Handle,
    usage_after: Handle,
    extra_capacity: i32,
    extra_values: Option<&'static mut i32>,
    extra_count: i32,
}

pub fn fill_last_collection(thread: &mut Thread, collector: Handle, out: &mut LastCollection) -> JavaResult<()> {
    out.number = 0;
    let Some(last) = statistics::totals(collector_of(thread, Some(collector))?).last else { return Ok(()) };
    for (array, heap) in [(out.usage_before, &last.before), (out.usage_after, &last.after)] {
        let usages = usage_objects(thread, heap)?;
        (0..usages.length().min(array.length()))
            .for_each(|index| array.set_element(index, usages.element(thread, index)));
    }
    (out.number, out.start_millis, out.end_millis) =
        (last.number as i64, last.start.as_millis() as i64, last.end.as_millis() as i64);
    if let Some(first) = out.extra_values.as_deref_mut().filter(|_| out.extra_capacity > 0) {
        (*first, out.extra_count) = (collector_threads(), 1);
    }
    Ok(())
}
