//! Where each live object is to go.
//!
//! Objects keep their order. An object's *position* is where it would land if the heap were one space. What does not
//! fit the old generation spills into the young spaces, in their order in memory, so nothing ever moves up.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::FullCollection;
use super::live_map::{CHUNK, LiveMap};
use crate::object::{Encoding, Object};

/// Chunks are counted in groups of this many, and helpers are woken for more than this many groups.
const GROUP: usize = 16;

/// A piece of the heap, which owns the objects that start in it.
pub(super) struct Chunk {
    pub range: Range<usize>,
    pub live: usize,
    /// The position of its first live byte.
    position: usize,
}

pub(super) struct Plan<'a> {
    pub map: &'a LiveMap,
    pub chunks: Vec<Chunk>,
    /// How many chunks are dense enough that their objects stay.
    pub dense_chunks: usize,
    /// The end of those objects.
    pub dense_end: usize,
    /// For each space in order, its start and the positions that it receives.
    spaces: [(usize, Range<usize>); 4],
}

impl<'a> Plan<'a> {
    pub fn new(collection: &FullCollection, map: &'a LiveMap) -> Self {
        let heap = collection.heap;
        let mut chunks: Vec<Chunk> = Vec::new();
        for used in heap.spaces().map(|space| space.objects()) {
            let chunk = |start: usize| Chunk { range: start..used.end.min(start + CHUNK), live: 0, position: 0 };
            chunks.extend(used.clone().step_by(CHUNK).map(chunk));
        }
        let for_each = |chunks: &[Chunk], task: &(dyn Fn(usize, &Chunk) + Sync)| {
            heap.workers.for_each(chunks.len().div_ceil(GROUP), GROUP, |group| {
                chunks.iter().enumerate().skip(group * GROUP).take(GROUP).for_each(|(index, chunk)| task(index, chunk));
            });
        };
        let counts: Vec<AtomicUsize> = chunks.iter().map(|_| 0.into()).collect();
        // SAFETY: `Heap::new` checked that the processor counts bits.
        for_each(&chunks, &|index, chunk| counts[index].store(unsafe { map.live_bytes(chunk.range.start) }, Relaxed));
        chunks.iter_mut().zip(counts).for_each(|(chunk, count)| chunk.live = count.into_inner());

        let dense_chunks = dense_prefix(&chunks[..heap.old.used() / CHUNK], collection.dead_percent);
        let mut position = heap.old.start + dense_chunks * CHUNK;
        let dense_end = map.first_boundary(position);
        for chunk in &mut chunks[dense_chunks..] {
            chunk.position = position;
            position += chunk.live;
        }
        for_each(&chunks[dense_chunks..], &|_, chunk| {
            if chunk.live != 0 {
                // SAFETY: `Heap::new` checked that the processor counts bits.
                unsafe { map.assign_positions(chunk.range.start, chunk.position) };
            }
        });

        let mut plan = Self { map, chunks, dense_chunks, dense_end, spaces: Default::default() };
        let mut next = heap.old.start;
        plan.spaces = heap.spaces().map(|space| {
            let room = if space.start == heap.old.start { space.max } else { space.capacity() };
            let first = next;
            next = if position <= first + room { position } else { plan.last_boundary(first + room) };
            (space.start, first..next)
        });
        plan
    }

    /// The position of the last object that starts at or below position `limit`.
    fn last_boundary(&self, limit: usize) -> usize {
        let starts = self.chunks[self.dense_chunks..].iter().rev().filter(|chunk| chunk.position <= limit);
        starts
            .filter_map(|chunk| {
                let positions = self.live_objects(chunk).map(|(object, _)| self.map.position(object.address()));
                positions.take_while(|&position| position <= limit).last()
            })
            .next()
            .unwrap_or(self.dense_end)
    }

    /// The live objects that start in a chunk that has not moved yet, with their sizes.
    #[inline(always)]
    pub fn live_objects(&self, chunk: &Chunk) -> impl Iterator<Item = (Object, usize)> {
        let (map, encoding, end) = (self.map, Encoding::current(), chunk.range.end);
        let mut address = map.first_boundary(chunk.range.start);
        std::iter::from_fn(
            #[inline(always)]
            move || {
                address = map.next_live(address..end);
                // SAFETY: the first live address after an object's end starts an object.
                let object = (address < end).then(|| unsafe { Object::at(address) })?;
                let size = object.extent(encoding);
                address += size;
                Some((object, size))
            },
        )
    }

    /// Where the live object at `address` goes. It must not lie below `dense_end`.
    #[inline(always)]
    pub fn destination(&self, address: usize) -> usize {
        let position = self.map.position(address);
        if position < self.spaces[0].1.end { position } else { self.spilled(position) }
    }

    #[cold]
    fn spilled(&self, position: usize) -> usize {
        let (start, positions) = self.space_of(position);
        start + (position - positions.start)
    }

    fn space_of(&self, position: usize) -> &(usize, Range<usize>) {
        let space = self.spaces.iter().find(|(_, positions)| positions.contains(&position));
        space.expect("the spaces held every live object before")
    }

    /// How many live bytes from `address` on go to the same space as it.
    #[inline(always)]
    pub fn contiguous_from(&self, address: usize) -> usize {
        let position = self.map.position(address);
        self.space_of(position).1.end - position
    }

    /// Each space's top afterwards.
    pub fn tops(&self) -> [usize; 4] {
        self.spaces.clone().map(|(start, positions)| start + positions.len())
    }
}

/// How many of the chunks can stay as they are with at most `dead_percent` of them dead.
fn dense_prefix(chunks: &[Chunk], dead_percent: usize) -> usize {
    let (mut dense, mut dead) = (0, 0);
    for (count, chunk) in (1..).zip(chunks) {
        dead += CHUNK - chunk.live;
        if dead * 100 <= dead_percent * count * CHUNK && chunk.live > CHUNK / 4 * 3 {
            dense = count;
        }
    }
    dense
}
