//! The side tables of a full collection. They take memory only while it runs: about one part in forty of the heap.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use merapi_layout::address_map::HEAP_START;
use merapi_layout::object::object_alignment;

use crate::memory::SideTable;

/// Compaction is shared out in chunks of this many bytes, which fit a core's cache.
pub(super) const CHUNK: usize = 128 << 10;
const BITS: usize = u64::BITS as usize;

pub(crate) struct LiveMap {
    /// A granule is the unit of object alignment.
    granule_shift: u32,
    /// A bit for every granule of every live object, so that counting bits measures live bytes.
    bits: SideTable<AtomicU64>,
    /// For each word of bits, the granule at which its first live one would land if the heap were a single space.
    positions: SideTable<AtomicU32>,
    /// For each chunk, the end of the live object that reaches into it from below, or zero.
    overhangs: SideTable<AtomicU64>,
    /// For each chunk, an upper bound on the narrow references in the live objects that start there.
    reaches: SideTable<AtomicU32>,
}

fn chunk_index(address: usize) -> usize {
    (address - HEAP_START) / CHUNK
}

impl LiveMap {
    pub fn new(heap_size: usize) -> io::Result<Self> {
        let (words, chunks) = (heap_size / object_alignment() / BITS + 1, heap_size / CHUNK + 1);
        Ok(Self {
            granule_shift: object_alignment().ilog2(),
            bits: SideTable::new(words)?,
            positions: SideTable::new(words)?,
            overhangs: SideTable::new(chunks)?,
            reaches: SideTable::new(chunks)?,
        })
    }

    #[inline(always)]
    fn granule(&self, address: usize) -> usize {
        (address - HEAP_START) >> self.granule_shift
    }

    #[inline(always)]
    fn address(&self, granule: usize) -> usize {
        HEAP_START + (granule << self.granule_shift)
    }

    fn words(&self, range: Range<usize>) -> Range<usize> {
        self.granule(range.start) / BITS..self.granule(range.end).div_ceil(BITS)
    }

    pub(super) fn prefer_huge_pages(&self, range: Range<usize>) {
        self.bits.prefer_huge_pages(self.words(range.clone()));
        self.positions.prefer_huge_pages(self.words(range));
    }

    pub(crate) fn clear(&mut self, range: Range<usize>) {
        let chunks = chunk_index(range.start)..chunk_index(range.end) + 1;
        let words = self.words(range.start..range.end.next_multiple_of(CHUNK));
        self.bits.clear(words.clone());
        self.positions.clear(words);
        self.overhangs.clear(chunks.clone());
        self.reaches.clear(chunks);
    }

    #[inline(always)]
    pub(crate) fn is_marked(&self, address: usize) -> bool {
        let granule = self.granule(address);
        self.bits[granule / BITS].load(Relaxed) >> (granule % BITS) & 1 != 0
    }

    /// Marks an object, and says whether this call was the first to. `shared` if other threads are marking.
    #[inline(always)]
    pub(crate) fn mark(&self, address: usize, size: usize, shared: bool) -> bool {
        let (first, count) = (self.granule(address), size >> self.granule_shift);
        let (word, bit) = (&self.bits[first / BITS], first % BITS);
        let before = word.load(Relaxed);
        if before >> bit & 1 != 0 {
            return false;
        }
        let mask = u64::MAX >> (BITS - count.min(BITS)) << bit;
        if !shared {
            word.store(before | mask, Relaxed);
        } else if word.fetch_or(mask, Relaxed) & mask != 0 {
            return false;
        }
        if bit + count > BITS {
            self.mark_rest(address, size);
        }
        true
    }

    /// Marks what lies beyond an object's first word of bits.
    #[inline(never)]
    fn mark_rest(&self, address: usize, size: usize) {
        let last = self.granule(address + size) - 1;
        self.bits[self.granule(address) / BITS + 1..last / BITS].iter().for_each(|word| word.store(u64::MAX, Relaxed));
        self.bits[last / BITS].fetch_or(u64::MAX >> (BITS - 1 - last % BITS), Relaxed);
        for overhang in &self.overhangs[chunk_index(address) + 1..chunk_index(address + size - 1) + 1] {
            overhang.store((address + size) as u64, Relaxed);
        }
    }

    #[inline(always)]
    pub(super) fn extend_reach(&self, object: usize, narrow: u32) {
        let reach = &self.reaches[chunk_index(object)];
        if narrow > reach.load(Relaxed) {
            // Rounding up saves an update for each object of a structure that is marked in address order.
            reach.fetch_max(narrow | 0x3fff, Relaxed);
        }
    }

    pub(super) fn reach(&self, chunk: usize) -> u32 {
        self.reaches[chunk_index(chunk)].load(Relaxed)
    }

    /// The first address from a chunk's start on that is not inside an earlier chunk's live object.
    pub(super) fn first_boundary(&self, chunk: usize) -> usize {
        chunk.max(self.overhangs[chunk_index(chunk)].load(Relaxed) as usize)
    }

    /// The first live address in `range`, or its end.
    #[inline(always)]
    pub(super) fn next_live(&self, range: Range<usize>) -> usize {
        self.next(range, 0)
    }

    /// The first dead address in `range`, or its end.
    #[inline(always)]
    pub(super) fn next_dead(&self, range: Range<usize>) -> usize {
        self.next(range, u64::MAX)
    }

    #[inline(always)]
    fn next(&self, range: Range<usize>, skipped: u64) -> usize {
        let (mut granule, end) = (self.granule(range.start), self.granule(range.end));
        while granule < end {
            let rest = (self.bits[granule / BITS].load(Relaxed) ^ skipped) >> (granule % BITS);
            if rest != 0 {
                return self.address(granule + rest.trailing_zeros() as usize).min(range.end);
            }
            granule = (granule / BITS + 1) * BITS;
        }
        range.end
    }

    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "popcnt"))]
    pub(super) fn live_bytes(&self, chunk: usize) -> usize {
        let words = &self.bits[self.words(chunk..chunk + CHUNK)];
        words.iter().map(|word| word.load(Relaxed).count_ones() as usize).sum::<usize>() << self.granule_shift
    }

    /// Packs a chunk's live bytes from `position` on.
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "popcnt"))]
    pub(super) fn assign_positions(&self, chunk: usize, position: usize) {
        let words = self.words(chunk..chunk + CHUNK);
        let mut granule = self.granule(position) as u32;
        for (word, position) in self.bits[words.clone()].iter().zip(&self.positions[words]) {
            position.store(granule, Relaxed);
            granule += word.load(Relaxed).count_ones();
        }
    }

    /// Where a live address would land if the heap were a single space.
    #[inline(always)]
    pub(super) fn position(&self, address: usize) -> usize {
        let granule = self.granule(address);
        let below = self.bits[granule / BITS].load(Relaxed) & ((1 << (granule % BITS)) - 1);
        self.address((self.positions[granule / BITS].load(Relaxed) + below.count_ones()) as usize)
    }
}
