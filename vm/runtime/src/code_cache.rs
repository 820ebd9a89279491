//! The executable memory of generated code, and the map from an address to the code there.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize, Ordering};

use merapi_flags::{flag, log};
use merapi_heap::memory::{self, Mapping};
use merapi_heap::roots::{self, Owner};
use merapi_layout::address_map::CODE_CACHE;
use merapi_layout::object::RootSlot;
use parking_lot::Mutex;

use crate::frames::FrameFormat;
use crate::metadata::metaspace::{self, PREFAULT_STEP};

/// Blobs start and end on this boundary.
const GRANULE: usize = 64;
/// Stubs may always use this much of the region, however large the cache is allowed to grow.
const STUB_RESERVE: usize = 16 << 20;

/// The header of a piece of generated code, which follows it at a multiple of 32.
#[repr(C, align(32))]
pub struct CodeBlob {
    format: &'static dyn FrameFormat,
    /// For whoever generated the code. Writing it often is slow, since it shares a cache line with the code.
    pub data: AtomicUsize,
    code_size: u32,
    /// The address of the [keeper](Self::keeper)'s slot, if any, and the two flags below.
    frozen: AtomicU32,
}

const IS_STUB: u32 = 1;
const IS_INVALID: u32 = 2;

impl CodeBlob {
    #[inline]
    pub fn format(&self) -> &'static dyn FrameFormat {
        self.format
    }

    /// The address of the code.
    #[inline]
    pub fn start(&self) -> usize {
        std::ptr::from_ref(self) as usize + size_of::<Self>()
    }

    pub fn size(&self) -> usize {
        self.code_size as usize
    }

    /// Whether the code is no compiled method, and so is never swept.
    #[inline]
    pub fn is_stub(&self) -> bool {
        self.frozen.load(Ordering::Relaxed) & IS_STUB != 0
    }

    fn keeper_slot(&self) -> Option<RootSlot> {
        // SAFETY: the blob owns the slot.
        unsafe { RootSlot::from_address(self.frozen.load(Ordering::Acquire) & !(IS_STUB | IS_INVALID)) }
    }

    /// A weak slot for an object that every frozen frame of a compiled method refers to, since nothing lists them.
    pub(crate) fn keeper(&self) -> Option<RootSlot> {
        if !self.is_stub() && self.keeper_slot().is_none() {
            let _only_one = CACHE.lock();
            if self.keeper_slot().is_none() {
                self.frozen.fetch_or(roots::add(Owner::Weak, None).address(), Ordering::Release);
            }
        }
        self.keeper_slot()
    }

    pub fn may_have_frozen_frames(&self) -> bool {
        self.keeper_slot().is_some_and(|slot| slot.object().is_some())
    }

    /// Says, while the world is stopped, that frozen frames must not run the code again.
    pub fn invalidate(&self) {
        self.frozen.fetch_or(IS_INVALID, Ordering::Relaxed);
        EPOCH.fetch_add(1, Ordering::Relaxed);
    }

    #[inline]
    pub fn is_invalid(&self) -> bool {
        self.frozen.load(Ordering::Relaxed) & IS_INVALID != 0
    }

    /// Fills the blob, before any thread can run it.
    pub fn write(&self, code: &[u8]) {
        assert!(code.len() <= self.size());
        // SAFETY: the blob owns these bytes, and no Rust reference covers them.
        unsafe { std::ptr::copy_nonoverlapping(code.as_ptr(), self.start() as *mut u8, code.len()) };
    }
}

struct Cache {
    top: usize,
    used: usize,
    max_used: usize,
    blobs: usize,
    free_by_address: BTreeMap<usize, usize>,
    free_by_size: BTreeSet<(usize, usize)>,
}

static CACHE: Mutex<Cache> = Mutex::new(Cache {
    top: CODE_CACHE.start,
    used: 0,
    max_used: 0,
    blobs: 0,
    free_by_address: BTreeMap::new(),
    free_by_size: BTreeSet::new(),
});
/// The address of an array that holds, for each granule, the address of its blob.
static GRANULE_MAP: AtomicUsize = AtomicUsize::new(0);
static EPOCH: AtomicU32 = AtomicU32::new(0);
static IS_PERF_MAP_REQUESTED: AtomicBool = AtomicBool::new(false);
static PERF_MAP: OnceLock<Option<File>> = OnceLock::new();

pub(crate) fn start() -> Result<(), String> {
    metaspace::reserve_executable(CODE_CACHE, "code cache")?;
    let map = Mapping::anywhere(CODE_CACHE.size() / GRANULE * size_of::<u32>());
    let map = map.map_err(|error| format!("Could not reserve the code cache's map: {error}"))?;
    GRANULE_MAP.store(map.start(), Ordering::Relaxed);
    std::mem::forget(map);
    memory::populate(CODE_CACHE.start..CODE_CACHE.start + initial_size());
    Ok(())
}

#[inline]
fn granule(address: usize) -> &'static AtomicU32 {
    assert!(CODE_CACHE.contains(address), "{address:#x} is not in the code cache");
    let map = GRANULE_MAP.load(Ordering::Relaxed) as *const AtomicU32;
    // SAFETY: the map covers the region.
    unsafe { &*map.add((address - CODE_CACHE.start) / GRANULE) }
}

fn footprint(code_size: usize) -> usize {
    (size_of::<CodeBlob>() + code_size).next_multiple_of(GRANULE)
}

impl Cache {
    fn take(&mut self, size: usize, limit: usize) -> Option<usize> {
        let start = if let Some(&(found, start)) = self.free_by_size.range((size, 0)..).next() {
            self.remove_free(start, found);
            if found > size {
                self.add_free(start + size, found - size);
            }
            start
        } else if self.top + size <= CODE_CACHE.start + limit {
            let prefaulted = self.top.next_multiple_of(PREFAULT_STEP);
            self.top += size;
            memory::populate(prefaulted..self.top.next_multiple_of(PREFAULT_STEP));
            self.top - size
        } else {
            return None;
        };
        self.used += size;
        self.max_used = self.max_used.max(self.used);
        self.blobs += 1;
        Some(start)
    }

    fn give_back(&mut self, mut start: usize, mut size: usize) {
        self.used -= size;
        self.blobs -= 1;
        if let Some(&next) = self.free_by_address.get(&(start + size)) {
            self.remove_free(start + size, next);
            size += next;
        }
        if let Some((&before, &length)) = self.free_by_address.range(..start).next_back()
            && before + length == start
        {
            self.remove_free(before, length);
            (start, size) = (before, size + length);
        }
        self.add_free(start, size);
    }

    fn add_free(&mut self, start: usize, size: usize) {
        self.free_by_address.insert(start, size);
        self.free_by_size.insert((size, start));
    }

    fn remove_free(&mut self, start: usize, size: usize) {
        self.free_by_address.remove(&start);
        self.free_by_size.remove(&(size, start));
    }
}

fn allocate_within(
    limit: usize,
    flags: u32,
    code_size: usize,
    format: &'static dyn FrameFormat,
) -> Option<&'static CodeBlob> {
    let size = footprint(code_size);
    let start = CACHE.lock().take(size, limit)?;
    let header = start as *mut CodeBlob;
    // SAFETY: the range was free, and is aligned and large enough.
    unsafe {
        header.write(CodeBlob { format, data: AtomicUsize::new(0), code_size: code_size as u32, frozen: flags.into() })
    };
    (start..start + size).step_by(GRANULE).for_each(|address| granule(address).store(start as u32, Ordering::Release));
    // SAFETY: just written.
    Some(unsafe { &*header })
}

/// What is committed from the start. Unless the user asks, that is nothing, since small programs need little.
pub fn initial_size() -> usize {
    let flags = &crate::options().flags;
    let asked = if flags.is_user_set(flag::InitialCodeCacheSize) { flags.get(flag::InitialCodeCacheSize) } else { 0 };
    (asked as usize).min(capacity()) / memory::PAGE_SIZE * memory::PAGE_SIZE
}

/// The most that compiled methods may fill.
pub fn capacity() -> usize {
    (crate::options().flags.get(flag::ReservedCodeCacheSize) as usize).min(CODE_CACHE.size() - STUB_RESERVE)
}

/// Room for a compiled method, unless the cache is full.
pub fn allocate(code_size: usize, format: &'static dyn FrameFormat) -> Option<&'static CodeBlob> {
    allocate_within(capacity(), 0, code_size, format)
}

/// Room for code that the program cannot run without. It may exceed `ReservedCodeCacheSize`.
pub fn allocate_stub(code_size: usize, format: &'static dyn FrameFormat) -> &'static CodeBlob {
    let blob = allocate_within(CODE_CACHE.size(), IS_STUB, code_size, format);
    blob.unwrap_or_else(|| crate::fatal("the code cache's address range is exhausted"))
}

/// Room for a stub of which the program decides how many there are.
pub fn try_allocate_stub(code_size: usize, format: &'static dyn FrameFormat) -> Option<&'static CodeBlob> {
    allocate_within(CODE_CACHE.size() - STUB_RESERVE / 2, IS_STUB, code_size, format)
}

/// Changes whenever a return address may have changed its meaning.
#[inline]
pub(crate) fn epoch() -> u32 {
    EPOCH.load(Ordering::Relaxed)
}

/// # Safety
/// No frame or entry leads to the code, and the blob is not used again.
pub unsafe fn free(blob: &'static CodeBlob) {
    let (start, size) = (std::ptr::from_ref(blob) as usize, footprint(blob.size()));
    (start..start + size).step_by(GRANULE).for_each(|address| granule(address).store(0, Ordering::Relaxed));
    // Only code that has had a frozen frame is remembered by its return addresses.
    if let Some(slot) = blob.keeper_slot() {
        roots::free(slot);
        EPOCH.fetch_add(1, Ordering::Relaxed);
    }
    CACHE.lock().give_back(start, size);
}

/// The blob that holds the instruction before `return_address`, if any does.
#[inline]
pub fn find_blob(return_address: usize) -> Option<&'static CodeBlob> {
    let address = Some(return_address.wrapping_sub(1)).filter(|&address| CODE_CACHE.contains(address))?;
    // SAFETY: the map holds only the addresses of live blobs.
    unsafe { (granule(address).load(Ordering::Acquire) as usize as *const CodeBlob).as_ref() }
}

#[inline]
pub fn blob_at(return_address: usize) -> &'static CodeBlob {
    find_blob(return_address).unwrap_or_else(|| panic!("no code returns to {return_address:#x}"))
}

/// Sizes in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Usage {
    pub used: usize,
    pub max_used: usize,
    pub committed: usize,
    pub blobs: usize,
}

/// The first line of HotSpot's reports.
impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [size, used, max_used, free] =
            [capacity(), self.used, self.max_used, capacity().saturating_sub(self.used)].map(|bytes| bytes >> 10);
        write!(f, "CodeCache: size={size}Kb used={used}Kb max_used={max_used}Kb free={free}Kb")
    }
}

pub fn usage() -> Usage {
    let cache = CACHE.lock();
    Usage {
        used: cache.used,
        max_used: cache.max_used,
        committed: (cache.top - CODE_CACHE.start).max(initial_size()),
        blobs: cache.blobs,
    }
}

/// Names a range of code for `perf`, if the user asked for its map.
pub fn name_for_profilers(start: usize, size: usize, name: impl FnOnce() -> String) {
    let wanted = || [flag::WritePerfMap, flag::DumpPerfMapAtExit].into_iter().any(|it| crate::options().flags.get(it));
    let open = || {
        // `perf` looks nowhere else. The folder is shared, so never follow what another user planted there.
        let path = format!("/tmp/perf-{}.map", std::process::id());
        let _ = std::fs::remove_file(&path);
        let file = File::options().append(true).create_new(true).mode(0o600).open(&path);
        file.inspect_err(|error| log::say!(Err, "Could not create {path}: {error}")).ok()
    };
    if (wanted() || IS_PERF_MAP_REQUESTED.load(Ordering::Relaxed))
        && let Some(mut file) = PERF_MAP.get_or_init(open).as_ref()
    {
        // A profile with a name missing is still useful, so a failed write is not worth stopping for.
        let _ = file.write_all(format!("{start:x} {size:x} {}\n", name().replace('\n', " ")).as_bytes());
    }
}

/// Has [`name_for_profilers`] act from now on, whatever the flags say.
pub fn request_perf_map() {
    IS_PERF_MAP_REQUESTED.store(true, Ordering::Relaxed);
}
