//! Freeing the classes that a collection found unreachable, and collecting when the metaspace has grown.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use merapi_flags::{flag, log};
use merapi_heap::roots;

use super::loader::LOADERS;
use super::{constraints, modules};
use crate::linking::{failures, hierarchy};
use crate::metadata::metaspace;
use crate::safepoint::Stopped;
use crate::{ClassRef, JavaResult, Loader, Thread, exceptions, gc, hooks};

static LOADED: AtomicU64 = AtomicU64::new(0);
static UNLOADED: AtomicU64 = AtomicU64::new(0);
static LOADED_BYTES: AtomicU64 = AtomicU64::new(0);
static UNLOADED_BYTES: AtomicU64 = AtomicU64::new(0);
/// Of the loaded bytes, those of the classes that can ever be unloaded.
static UNLOADABLE_BYTES: AtomicU64 = AtomicU64::new(0);
static DEFINING_NANOS: AtomicU64 = AtomicU64::new(0);
/// The metaspace's size at which a collection runs. Zero stands for `MetaspaceSize`.
static MARK: AtomicUsize = AtomicUsize::new(0);

/// How many classes, arrays aside, have ever been loaded, and how many of those unloaded.
pub fn counts() -> (u64, u64) {
    (LOADED.load(Ordering::Relaxed), UNLOADED.load(Ordering::Relaxed))
}

/// The sizes of the same classes' files.
pub fn byte_counts() -> (u64, u64) {
    (LOADED_BYTES.load(Ordering::Relaxed), UNLOADED_BYTES.load(Ordering::Relaxed))
}

pub(super) fn count_loaded(class: ClassRef) {
    LOADED.fetch_add(1, Ordering::Relaxed);
    LOADED_BYTES.fetch_add(class.bytes().len() as u64, Ordering::Relaxed);
    if class.head.unloadable {
        UNLOADABLE_BYTES.fetch_add(class.bytes().len() as u64, Ordering::Relaxed);
    }
}

/// How long threads have spent defining classes.
pub fn defining_time() -> Duration {
    Duration::from_nanos(DEFINING_NANOS.load(Ordering::Relaxed))
}

/// Adds to [`defining_time`], unless this is part of another definition.
pub(super) fn timed<R>(define: impl FnOnce() -> R) -> R {
    thread_local!(static IS_DEFINING: Cell<bool> = const { Cell::new(false) });
    let start = (!IS_DEFINING.replace(true)).then(Instant::now);
    let result = define();
    if let Some(start) = start {
        IS_DEFINING.set(false);
        DEFINING_NANOS.fetch_add(start.elapsed().as_nanos() as u64, Ordering::Relaxed);
    }
    result
}

/// Collects if a class whose file has `size` bytes takes the metaspace past its mark or limit.
pub(super) fn make_room_for_class(thread: &mut Thread, size: usize) -> JavaResult<()> {
    let flags = &crate::options().flags;
    let wanted = || metaspace::usage().committed + size;
    let fits = || wanted() as u64 <= flags.get(flag::MaxMetaspaceSize) && metaspace::has_room_for_class(size);
    let mark = MARK.load(Ordering::Relaxed);
    let first_mark = flags.get(flag::MetaspaceSize) as usize;
    if wanted() > mark.max(first_mark)
        && MARK.compare_exchange(mark, usize::MAX, Ordering::Relaxed, Ordering::Relaxed).is_ok()
    {
        // Metadata takes a few times the size of its class files.
        let may_free_much = UNLOADABLE_BYTES.load(Ordering::Relaxed) > wanted() as u64 / 16;
        if may_free_much || flags.is_user_set(flag::MetaspaceSize) {
            gc::collect(thread, gc::Cause::MetadataThreshold);
        }
        // Doubling keeps the number of these collections logarithmic in the number of live classes.
        MARK.store(2 * wanted(), Ordering::Relaxed);
    }
    for cause in [gc::Cause::MetadataThreshold, gc::Cause::MetadataClearSoftReferences] {
        if !fits() {
            gc::collect(thread, cause);
        }
    }
    if fits() { Ok(()) } else { Err(exceptions::out_of_memory(thread, "Metaspace")) }
}

fn is_dead(loader: &Loader) -> bool {
    loader.object.is_some_and(|slot| slot.object().is_none())
}

/// Frees every loader whose object, and every hidden class whose mirror, a collection did not reach. A young one finds
/// only loaders that have defined nothing.
pub fn unload_dead(stopped: &Stopped, is_unreachable: impl Fn(ClassRef) -> bool) {
    let (mut classes, mut arenas) = (Vec::<ClassRef>::new(), Vec::new());
    for loader in Loader::all() {
        let defined = &mut *loader.defined.lock();
        if is_dead(loader) || !defined.weak.is_empty() {
            classes.extend(defined.classes.extract_if(.., |class| is_dead(loader) || is_unreachable(*class)));
            arenas.extend(defined.weak.extract_if(.., |(class, _)| is_unreachable(*class)));
        }
    }
    let loaders: Vec<_> = LOADERS.lock().extract_if(.., |loader| is_dead(loader)).collect();
    if !classes.is_empty() {
        classes.iter().for_each(|class| class.unloading.store(true, Ordering::Relaxed));
        hooks::listeners().for_each(|listener| listener.classes_unloading(stopped, &classes));
        hierarchy::forget(&classes);
        failures::forget_unloading();
    }
    for class in classes {
        if !class.is_array() {
            log::info!([Class, Unload], "unloading class {} {:#018x}", *class, class.address());
            UNLOADED.fetch_add(1, Ordering::Relaxed);
            UNLOADED_BYTES.fetch_add(class.bytes().len() as u64, Ordering::Relaxed);
        }
        roots::free_class(class.head_pointer());
    }
    drop(arenas);
    if !loaders.is_empty() {
        constraints::forget(is_dead);
        modules::forget(&loaders);
    }
    for loader in loaders {
        loader.modules.lock().iter().filter_map(|module| module.root()).chain(loader.object).for_each(roots::free);
        // SAFETY: `Loader::register` leaked this box. Its object and classes are dead, and no table names it any more.
        drop(unsafe { Box::from_raw(std::ptr::from_ref(loader).cast_mut()) });
    }
}
