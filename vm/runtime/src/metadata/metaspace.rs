//! The memory of class metadata: arenas that draw chunks from three fixed regions, and return them when unloaded.

use std::io;
use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use merapi_heap::memory::{self, Mapping, PAGE_SIZE};
use merapi_layout::address_map::{CLASS_SPACE, ENTRY_STUBS, METASPACE, Region};
use merapi_layout::class::CLASS_ALIGNMENT;
use merapi_layout::meta::{Meta, MetaSlice};
use parking_lot::Mutex;

const SMALLEST_CHUNK: usize = 128;
/// An arena's chunks double up to this size. Only a single larger allocation gets a larger one.
const LARGEST_GROWN_CHUNK: usize = 32 << 10;
/// Fresh memory is faulted in by this much at a time.
pub(crate) const PREFAULT_STEP: usize = 128 << 10;
/// Class definition stops this far from a region's end, leaving room for what loaded classes still need.
const RESERVE: usize = 16 << 20;
/// Addresses that the process already uses are left alone in pieces of this size.
const FOREIGN_GRANULE: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Classes,
    Data,
    Stubs,
}

struct Space {
    region: Region,
    chunks: Mutex<Chunks>,
    committed: AtomicUsize,
    used: AtomicUsize,
}

struct Chunks {
    top: usize,
    prefaulted: usize,
    /// In ascending order. The C heap of an embedding program that is not position-independent lies here.
    foreign: Vec<Range<usize>>,
    /// Zeroed chunks, by the logarithm of their size.
    free: [Vec<u32>; 32],
    /// Whether chunks have come back since neighbours were last joined.
    is_scattered: bool,
}

impl Chunks {
    /// How many bytes can still be had in chunks of `size`.
    fn room(&self, region: Region, size: usize) -> usize {
        let foreign = self.foreign.iter().filter(|taken| taken.end > self.top).count() * FOREIGN_GRANULE;
        let free = self.free.iter().enumerate().skip(size.ilog2() as usize).map(|(order, list)| list.len() << order);
        (region.end - self.top).saturating_sub(foreign) + free.sum::<usize>()
    }

    /// Makes as large chunks as it can of those that are free.
    fn join_neighbours(&mut self) {
        let lists = self.free.iter_mut().enumerate();
        let mut ranges: Vec<_> =
            lists.flat_map(|(order, list)| list.drain(..).map(move |start| start..start + (1 << order))).collect();
        ranges.sort_unstable_by_key(|range| range.start);
        for run in ranges.chunk_by(|below, above| below.end == above.start) {
            let (mut start, end) = (run[0].start, run[run.len() - 1].end);
            while let Some(order) = (end - start).checked_ilog2() {
                self.free[order as usize].push(start);
                start += 1 << order;
            }
        }
    }
}

static SPACES: [Space; 3] = [Space::new(CLASS_SPACE), Space::new(METASPACE), Space::new(ENTRY_STUBS)];

impl Space {
    const fn new(region: Region) -> Self {
        let chunks = Chunks {
            top: region.start,
            prefaulted: region.start,
            foreign: Vec::new(),
            free: [const { Vec::new() }; 32],
            is_scattered: false,
        };
        Self { region, chunks: Mutex::new(chunks), committed: AtomicUsize::new(0), used: AtomicUsize::new(0) }
    }

    /// Reserves what is free of `part`, whose bounds are multiples of the granule.
    fn reserve_free(&self, part: Range<usize>) -> io::Result<()> {
        match Mapping::at(part.start, part.len()) {
            Ok(mapping) => std::mem::forget(mapping),
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            Err(_) if part.len() == FOREIGN_GRANULE => self.chunks.lock().foreign.push(part),
            Err(_) => {
                let middle = part.start + (part.len() / 2).next_multiple_of(FOREIGN_GRANULE);
                self.reserve_free(part.start..middle)?;
                self.reserve_free(middle..part.end)?;
            }
        }
        Ok(())
    }

    fn take(&self, size: usize) -> usize {
        self.committed.fetch_add(size, Ordering::Relaxed);
        let chunks = &mut *self.chunks.lock();
        let order = size.ilog2() as usize;
        if let Some((found, start)) = (order..32).find_map(|found| Some((found, chunks.free[found].pop()?))) {
            (order..found).for_each(|half| chunks.free[half].push(start + (1 << half)));
            return start as usize;
        }
        for taken in &chunks.foreign {
            if chunks.top < taken.end && chunks.top + size > taken.start {
                (chunks.top, chunks.prefaulted) = (taken.end, taken.end);
            }
        }
        let start = chunks.top;
        chunks.top += size;
        if chunks.top > self.region.end {
            crate::fatal("the metaspace's address range is exhausted");
        }
        if chunks.top > chunks.prefaulted {
            let end = chunks.top.next_multiple_of(PREFAULT_STEP);
            if size <= PREFAULT_STEP {
                memory::populate(chunks.prefaulted..end);
            }
            chunks.prefaulted = end;
        }
        start
    }

    fn give_back(&self, start: usize, size: usize) {
        // SAFETY: the chunk's arena is gone, so nothing refers to it.
        unsafe {
            if size < 4 * PAGE_SIZE {
                std::ptr::write_bytes(start as *mut u8, 0, size);
            } else {
                memory::release(start..start + size);
            }
        }
        self.committed.fetch_sub(size, Ordering::Relaxed);
        let mut chunks = self.chunks.lock();
        chunks.free[size.ilog2() as usize].push(start as u32);
        chunks.is_scattered = true;
    }

    fn usage(&self) -> Usage {
        Usage { used: self.used.load(Ordering::Relaxed), committed: self.committed.load(Ordering::Relaxed) }
    }
}

/// Reserves a region of the fixed address map for code, for good.
pub(crate) fn reserve_executable(region: Region, purpose: &str) -> Result<(), String> {
    let refuse = |error| format!("Could not reserve {}K for the {purpose}: {error}", region.size() >> 10);
    std::mem::forget(Mapping::at(region.start, region.size()).map_err(refuse)?);
    let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
    // SAFETY: the mapping was just made, and is ours.
    if unsafe { libc::mprotect(region.start as _, region.size(), protection) } != 0 {
        return Err(refuse(io::Error::last_os_error()));
    }
    Ok(())
}

pub(crate) fn start() -> Result<(), String> {
    for space in [Use::Classes, Use::Data].map(|purpose| &SPACES[purpose as usize]) {
        let refuse = |error| format!("Could not reserve {}K for the metaspace: {error}", space.region.size() >> 10);
        space.reserve_free(space.region.start..space.region.end).map_err(refuse)?;
    }
    zeroes();
    reserve_executable(ENTRY_STUBS, "method entry stubs")
}

/// The address of a few bytes that stay zero. It is the same in every run in which the metaspace [is whole](is_whole).
pub(crate) fn zeroes() -> u32 {
    static ADDRESS: LazyLock<u32> = LazyLock::new(|| SPACES[Use::Data as usize].take(SMALLEST_CHUNK) as u32);
    *ADDRESS
}

/// Whether nothing else in the process has taken any of the metaspace's addresses.
pub fn is_whole() -> bool {
    SPACES.iter().all(|space| space.chunks.lock().foreign.is_empty())
}

/// Keeps the start of the class space for the blocks that the cache places, if it is ours. No class is loaded yet.
pub fn set_class_space_aside(size: usize) -> bool {
    let chunks = &mut *SPACES[Use::Classes as usize].chunks.lock();
    let end = chunks.top + size.next_multiple_of(PAGE_SIZE);
    let is_ours = chunks.foreign.iter().all(|taken| taken.start >= end);
    if is_ours {
        (chunks.top, chunks.prefaulted) = (end, end);
    }
    is_ours
}

/// Where the next new chunk of metadata other than classes will start.
pub(crate) fn data_end() -> u32 {
    SPACES[Use::Data as usize].chunks.lock().top as u32
}

/// Fills each of `ranges` in turn from `contents`, unless the last one is not the next in line to be allocated.
///
/// # Safety
/// The others are ascending blocks of what was set aside for the cache, and nothing else will use them.
pub unsafe fn restore(ranges: &[Range<u32>], mut contents: &[u8]) -> bool {
    let space = &SPACES[Use::Data as usize];
    let mut chunks = space.chunks.lock();
    let Some((data, blocks)) = ranges.split_last().filter(|(data, _)| data.start as usize >= chunks.top) else {
        return false;
    };
    (chunks.top, chunks.prefaulted) = (data.end as usize, data.end as usize & !(PAGE_SIZE - 1));
    drop(chunks);
    space.used.fetch_add(data.len(), Ordering::Relaxed);
    space.committed.fetch_add(data.len(), Ordering::Relaxed);
    count_set_aside(blocks.iter().map(Range::len).sum());
    for near in ranges.chunk_by(|below, above| ((above.start - below.end) as usize) < 2 * PAGE_SIZE) {
        let start = near[0].start as usize & !(PAGE_SIZE - 1);
        memory::populate(start..near[near.len() - 1].end as usize);
        for range in near {
            let part = contents.split_off(..range.len()).expect("the contents fill the ranges");
            // SAFETY: the range is mapped, and unused.
            unsafe { std::ptr::copy_nonoverlapping(part.as_ptr(), range.start as usize as *mut u8, part.len()) };
        }
    }
    true
}

/// Counts a block of what was set aside as used. It is never given back.
pub(crate) fn count_set_aside(size: usize) {
    let space = &SPACES[Use::Classes as usize];
    space.used.fetch_add(size, Ordering::Relaxed);
    space.committed.fetch_add(size, Ordering::Relaxed);
}

/// Sizes in bytes.
#[derive(Clone, Copy, Default, Debug)]
pub struct Usage {
    pub used: usize,
    pub committed: usize,
}

/// All metadata, the class space included.
pub fn usage() -> Usage {
    SPACES.iter().map(Space::usage).fold(Usage::default(), |sum, part| Usage {
        used: sum.used + part.used,
        committed: sum.committed + part.committed,
    })
}

pub fn class_space_usage() -> Usage {
    SPACES[Use::Classes as usize].usage()
}

/// Whether the address map has room for another class, whose file has `size` bytes.
pub(crate) fn has_room_for_class(size: usize) -> bool {
    SPACES.iter().all(|space| {
        let wanted = if space.region.start == METASPACE.start { 2 * size } else { 0 };
        let chunk_size = (wanted / 2).next_power_of_two().max(LARGEST_GROWN_CHUNK);
        let fits = |chunks: &Chunks| chunks.room(space.region, chunk_size) >= wanted + RESERVE;
        let chunks = &mut *space.chunks.lock();
        if !fits(chunks) && std::mem::take(&mut chunks.is_scattered) {
            chunks.join_neighbours();
        }
        fits(chunks)
    })
}

/// Metadata that is freed together. All that it hands out is zeroed, and nothing in it is ever dropped.
#[derive(Default)]
pub struct Arena(Mutex<[Run; 3]>);

#[derive(Default)]
struct Run {
    top: usize,
    end: usize,
    used: usize,
    grown_size: usize,
    chunks: Vec<(u32, u32)>,
}

impl Arena {
    fn allocate(&self, purpose: Use, size: usize, alignment: usize) -> u32 {
        let space = &SPACES[purpose as usize];
        let run = &mut self.0.lock()[purpose as usize];
        run.used += size;
        space.used.fetch_add(size, Ordering::Relaxed);
        let start = run.top.next_multiple_of(alignment);
        if start + size <= run.end && run.end != 0 {
            run.top = start + size;
            return start as u32;
        }
        run.grown_size = (run.grown_size * 2).clamp(SMALLEST_CHUNK, LARGEST_GROWN_CHUNK);
        let chunk_size = size.next_power_of_two().max(run.grown_size);
        let start = space.take(chunk_size);
        run.chunks.push((start as u32, chunk_size as u32));
        if chunk_size - size >= run.end - run.top {
            (run.top, run.end) = (start + size, start + chunk_size);
        }
        start as u32
    }

    pub fn usage(&self) -> Usage {
        let runs = self.0.lock();
        let committed = runs.iter().flat_map(|run| &run.chunks).map(|&(_, size)| size as usize).sum();
        Usage { used: runs.iter().map(|run| run.used).sum(), committed }
    }

    /// The address of `size` zero bytes, aligned to at most 128.
    pub fn bytes(&self, size: usize, alignment: usize) -> u32 {
        self.allocate(Use::Data, size, alignment)
    }

    /// The address of `size` executable bytes for entry stubs.
    pub fn stub_bytes(&self, size: usize) -> u32 {
        self.allocate(Use::Stubs, size, 16)
    }

    pub(crate) fn class_bytes(&self, size: usize) -> u32 {
        self.allocate(Use::Classes, size, CLASS_ALIGNMENT)
    }

    pub fn put<T: 'static>(&self, value: T) -> Meta<T> {
        self.collect([value]).at(0)
    }

    /// The iterator may itself allocate here.
    pub fn collect<T: 'static>(
        &self,
        values: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
    ) -> MetaSlice<T> {
        const { assert!(!std::mem::needs_drop::<T>(), "metadata is plain data") };
        let values = values.into_iter();
        if values.len() == 0 {
            return MetaSlice::EMPTY;
        }
        // SAFETY: the allocation is new, and made for the values.
        unsafe { write_all(self.bytes(values.len() * size_of::<T>(), align_of::<T>()), values) }
    }

    pub fn copy<T: Copy + 'static>(&self, values: &[T]) -> MetaSlice<T> {
        // SAFETY: every value is overwritten before the slice is seen, and the allocation is new.
        unsafe {
            let copy = self.zeroed::<T>(values.len());
            std::ptr::copy_nonoverlapping(values.as_ptr(), copy.address as usize as *mut T, values.len());
            copy
        }
    }

    /// # Safety
    /// All-zero bytes are a valid `T`.
    pub unsafe fn zeroed<T: 'static>(&self, len: usize) -> MetaSlice<T> {
        if len == 0 {
            return MetaSlice::EMPTY;
        }
        // SAFETY: the bytes are zero, which the caller says is a value.
        unsafe { MetaSlice::from_raw_parts(self.bytes(len * size_of::<T>(), align_of::<T>()), len as u32) }
    }
}

/// # Safety
/// `address` is unused metadata memory, aligned and large enough for the values.
pub(crate) unsafe fn write_all<T: 'static>(address: u32, values: impl ExactSizeIterator<Item = T>) -> MetaSlice<T> {
    let (capacity, mut len) = (values.len(), 0);
    for value in values.take(capacity) {
        // SAFETY: the caller's contract.
        unsafe { (address as usize as *mut T).add(len).write(value) };
        len += 1;
    }
    // SAFETY: `len` values were just written there.
    unsafe { MetaSlice::from_raw_parts(address, len as u32) }
}

impl Drop for Arena {
    fn drop(&mut self) {
        for (run, space) in self.0.get_mut().iter().zip(&SPACES) {
            space.used.fetch_sub(run.used, Ordering::Relaxed);
            run.chunks.iter().for_each(|&(start, size)| space.give_back(start as usize, size as usize));
        }
    }
}
