//! Compaction: updates every reference, and moves the objects.
//!
//! A thread takes a chunk, updates its references in place, and slides it down while it is still in the cache. Only
//! the slide waits for the chunks that it overwrites, so threads work side by side however short the distance is.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use merapi_layout::class::Shape;

use super::FullCollection;
use super::mark::LONG_ARRAY;
use super::plan::{Chunk, Plan};
use crate::barrier::dirty_cards;
use crate::host::update_roots;
use crate::object::{Encoding, Object, Slot, Slots};
use crate::references::BATCH;
use crate::workers::spin_until;
use crate::{Heap, Host, ReferenceFields, cards, roots};

pub(super) struct Compaction<'a> {
    heap: &'a Heap,
    host: &'a dyn Host,
    plan: &'a Plan<'a>,
    fields: ReferenceFields,
    encoding: Encoding,
    /// Whether each chunk's objects have left it, and how many chunks in a row are known to be so.
    vacated: Vec<AtomicBool>,
    vacated_prefix: AtomicUsize,
}

impl<'a> Compaction<'a> {
    pub fn new(collection: &FullCollection<'a>, plan: &'a Plan) -> Self {
        Self {
            heap: collection.heap,
            host: collection.host,
            plan,
            fields: collection.discovery.fields,
            encoding: Encoding::current(),
            vacated: plan.chunks.iter().map(|_| false.into()).collect(),
            vacated_prefix: plan.dense_chunks.into(),
        }
    }

    /// Updates the roots, and clears those in the table whose objects are dead. Returns how many it cleared.
    pub fn update_roots(&self) -> usize {
        let plan = self.plan;
        let forward = |address| if address < plan.dense_end { address } else { plan.destination(address) };
        self.heap.workers.for_each(self.host.thread_count(), 64, |thread| update_roots(self.host, thread, forward));

        let (end, cleared) = (roots::end() as usize, AtomicUsize::new(0));
        self.heap.workers.for_each(end.div_ceil(BATCH), 64, |batch| {
            let mut dead = 0;
            for slot in (batch * BATCH..end).take(BATCH).map(|index| roots::slot_at(index as u32)) {
                let Some(object) = slot.object() else { continue };
                let is_live = plan.map.is_marked(object.address());
                dead += usize::from(!is_live);
                slot.0.store(if is_live { forward(object.address()) as u64 } else { 0 }, Relaxed);
            }
            cleared.fetch_add(dead, Relaxed);
        });
        // Nothing moves up, so no slot that is off the list has become young.
        roots::relist(roots::take_young());
        cleared.into_inner()
    }

    pub fn run(&self, long_arrays: &[Slots]) {
        let (plan, workers) = (self.plan, &self.heap.workers);
        let pieces: Vec<Slots> = long_arrays.iter().flat_map(|elements| elements.pieces(LONG_ARRAY)).collect();
        // SAFETY: `Heap::new` checked that the processor counts bits.
        workers.for_each(pieces.len(), 8, |index| unsafe { self.update_each(pieces[index]) });

        self.heap.starts.forget(plan.dense_end..self.heap.old.top());
        workers.for_each(plan.chunks.len(), 32, |index| {
            let chunk = &plan.chunks[index];
            // SAFETY: `Heap::new` checked that the processor counts bits.
            unsafe { if index < plan.dense_chunks { self.update_dense(chunk) } else { self.evacuate(index, chunk) } };
            self.vacated[index].store(true, Release);
        });
    }

    /// Gives the spaces their new tops, and the old generation its cards.
    pub fn finish(self) {
        let heap = self.heap;
        cards::clean(heap.old.objects());
        heap.spaces().into_iter().zip(self.plan.tops()).for_each(|(space, top)| space.set_top(top));
        heap.set_occupied_survivor(usize::from(heap.survivors[0].used() == 0 && heap.survivors[1].used() != 0));
        if heap.usage().young_used() != 0 {
            dirty_cards(heap.old.start, heap.old.used());
        }
    }

    #[inline(always)]
    fn update(&self, slot: Slot) {
        let address = slot.load(self.encoding);
        if address >= self.plan.dense_end {
            slot.store_without_barrier(self.plan.destination(address), self.encoding);
        }
    }

    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "popcnt"))]
    fn update_each(&self, slots: Slots) {
        for slot in slots.iter() {
            self.update(slot);
        }
    }

    #[inline(always)]
    fn update_object(&self, object: Object) {
        let Some(class) = object.class() else { return };
        object.visit_mapped_fields(
            &class,
            #[inline(always)]
            |slot| self.update(slot),
        );
        match class.shape {
            Shape::Instance | Shape::PrimitiveArray => {}
            Shape::ReferenceArray if object.elements().count > LONG_ARRAY => {}
            _ => {
                for slots in object.unmapped_slots(&class, &self.fields) {
                    for slot in slots.iter() {
                        self.update(slot);
                    }
                }
            }
        }
    }

    /// Updates a chunk whose objects stay, and fills over its dead ones, whose references and classes are now stale.
    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "popcnt"))]
    fn update_dense(&self, chunk: &Chunk) {
        let (map, starts) = (self.plan.map, &self.heap.starts);
        if (map.reach(chunk.range.start) as usize) << self.encoding.shift >= self.plan.dense_end {
            for (object, _) in self.plan.live_objects(chunk) {
                self.update_object(object);
            }
        }
        let Range { start: mut address, end } = chunk.range;
        while address < end {
            let hole = map.next_dead(address..end);
            address = map.next_live(hole..end);
            if hole < address {
                // SAFETY: no live object overlaps the range.
                unsafe { Object::fill(hole..address) };
                starts.record_start(hole);
                starts.cover(hole..address);
                if address < end {
                    starts.record_start(address);
                }
            }
        }
    }

    #[cfg_attr(target_arch = "x86_64", target_feature(enable = "popcnt"))]
    fn evacuate(&self, index: usize, chunk: &Chunk) {
        if chunk.live == 0 {
            return;
        }
        let (plan, young_start) = (self.plan, self.heap.young_start());
        let (mut end, mut destination_end) = (chunk.range.start, 0);
        for (object, size) in plan.live_objects(chunk) {
            self.update_object(object);
            let destination = plan.destination(object.address());
            if destination < young_start {
                self.heap.starts.record(destination, size);
            }
            (end, destination_end) = (object.address() + size, destination + size);
        }
        self.await_vacancy(index, destination_end);

        let mut start = plan.map.next_live(plan.map.first_boundary(chunk.range.start)..end);
        while start < end {
            let size = (plan.map.next_dead(start..end) - start).min(plan.contiguous_from(start));
            // SAFETY: the run is whole live objects, and all that lay at their destination has left it or is the run.
            unsafe { std::ptr::copy(start as *const u8, plan.destination(start) as *mut u8, size) };
            start = plan.map.next_live(start + size..end);
        }
    }

    /// Waits until the chunks before `index` have no objects left below `address`.
    fn await_vacancy(&self, index: usize, address: usize) {
        let mut next = self.vacated_prefix.load(Acquire);
        while next < index && self.plan.chunks[next].range.start < address {
            while !spin_until(|| self.vacated[next].load(Acquire)) {
                std::thread::yield_now();
            }
            next += 1;
        }
        self.vacated_prefix.fetch_max(next, Release);
    }
}
