//! The young collection, which copies what is reachable out of eden and one survivor space.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use merapi_layout::class::{ClassHead, Shape};
use merapi_layout::meta::Meta;
use merapi_layout::object::header::{AGE_MASK, AGE_SHIFT, CLASS_MASK, FORWARDED, SELF_FORWARDED};

use crate::barrier::dirty_card;
use crate::cards::{self, CARD_SIZE};
use crate::host::update_roots;
use crate::object::{self, Encoding, Object, Slot, prefetch};
use crate::references::{BATCH, Discovered, Discovery, Processor};
use crate::roots::{self, Owner};
use crate::space::Space;
use crate::trace::{Tracer, Work, WorkList, trace};
use crate::{AgeTable, Heap, Host};

/// The old generation's cards are shared out in stripes of this many bytes.
const STRIPE: usize = 1 << 20;
/// Small objects are copied in blocks of this size, which may overrun them.
const BLOCK: usize = 32;
/// Larger objects are copied exactly.
const SMALL: usize = 256;
const CACHE_LINE: usize = 64;
const LARGEST_BUFFER: usize = 32 << 10;
/// Card scanning lets this many prefetches run before it follows them.
const PREFETCHED: usize = 32;

/// What a young collection is to do.
pub(crate) struct Scavenge<'a> {
    pub heap: &'a Heap,
    pub host: &'a dyn Host,
    pub discovery: Discovery,
    /// Objects of this age are promoted.
    pub threshold: u32,
    /// How far the old generation may grow.
    pub old_limit: usize,
}

#[derive(Default)]
pub(crate) struct Outcome {
    pub ages: AgeTable,
    /// The bytes that had survived an earlier collection too.
    pub survived_again: usize,
    /// Some objects found no room, and stay where they were among the remains of others. Only a full collection can
    /// make the young generation usable again.
    pub failed: bool,
    pub cleared_weak_roots: usize,
}

/// Where a traversal starts.
#[derive(Clone, Copy)]
enum Seeds<'a> {
    Roots { table: &'a [u32], old_top: usize },
    Slots(&'a [Slot]),
}

/// Eden and the survivor space beside it.
#[derive(Clone, Copy)]
struct Condemned {
    start: usize,
    size: usize,
}

impl Condemned {
    #[inline(always)]
    fn contains(self, address: usize) -> bool {
        address.wrapping_sub(self.start) < self.size
    }

    fn survivor(self, object: Object) -> Option<Object> {
        if !self.contains(object.address()) {
            return Some(object);
        }
        let header = object.header().load(Relaxed);
        is_claimed(header).then(|| forwardee(object, header))
    }
}

#[inline(always)]
fn is_claimed(header: u64) -> bool {
    header & u64::from(FORWARDED | SELF_FORWARDED) != 0
}

#[inline(always)]
fn forwardee(object: Object, claimed_header: u64) -> Object {
    if claimed_header & u64::from(FORWARDED) == 0 {
        return object;
    }
    // SAFETY: a forwarded header holds the address of the copy.
    unsafe { Object::at((claimed_header ^ u64::from(FORWARDED)) as usize) }
}

impl Scavenge<'_> {
    pub fn run(&self) -> Outcome {
        let heap = self.heap;
        let (eden, from) = (&heap.eden, heap.occupied_survivor());
        let start = eden.start.min(from.start);
        let condemned = Condemned { start, size: eden.top().max(from.top()) - start };
        let table = roots::take_young();
        let mut outcome = Outcome::default();
        let mut stranded = Vec::new();

        let mut copy_from = |seeds: Seeds, discovery: Discovery| {
            let count = match seeds {
                Seeds::Roots { table, old_top } => {
                    self.host.thread_count() + table.len().div_ceil(BATCH) + (old_top - heap.old.start).div_ceil(STRIPE)
                }
                Seeds::Slots(slots) => slots.len().div_ceil(BATCH),
            };
            let mut discovered = Discovered::default();
            for mut copier in trace(&heap.workers, count, || Copier::new(self, condemned, seeds, discovery)) {
                copier.survivors.retire();
                copier.promotions.retire();
                outcome.ages.iter_mut().zip(copier.ages).for_each(|(total, bytes)| *total += bytes);
                outcome.survived_again += copier.survived_again;
                discovered.append(&mut copier.discovered);
                stranded.append(&mut copier.stranded);
            }
            discovered
        };
        let discovered = copy_from(Seeds::Roots { table: &table, old_top: heap.old.top() }, self.discovery);

        let (weak, strong): (Vec<_>, Vec<_>) =
            table.iter().partition(|&&index| roots::owner(roots::slot_at(index)) == Some(Owner::Weak));
        roots::relist(strong);
        heap.reference_processor(self.discovery.fields, |object| condemned.survivor(object))
            .process(discovered, |referents| drop(copy_from(Seeds::Slots(referents), self.discovery.disabled())));
        for slot in weak.iter().map(|&index| roots::slot_at(index)) {
            let Some(object) = slot.object() else { continue };
            let survivor = condemned.survivor(object.into());
            outcome.cleared_weak_roots += usize::from(survivor.is_none());
            slot.0.store(survivor.map_or(0, Object::address) as u64, Relaxed);
        }
        roots::relist(weak);

        outcome.failed = !stranded.is_empty();
        for object in stranded {
            object.header().fetch_and(!u64::from(SELF_FORWARDED), Relaxed);
        }
        outcome
    }
}

impl Heap {
    pub(crate) fn reference_processor<S>(&self, fields: crate::ReferenceFields, survivor: S) -> Processor<'_, S> {
        Processor {
            workers: &self.workers,
            fields,
            encoding: Encoding::current(),
            young_start: self.young_start(),
            pending: self.pending_references(),
            survivor,
        }
    }
}

/// A piece of a space that one thread copies into.
struct CopyBuffer<'a> {
    top: usize,
    end: usize,
    space: &'a Space,
    capacity: usize,
    size: usize,
}

impl<'a> CopyBuffer<'a> {
    fn new(space: &'a Space, capacity: usize, workers: usize) -> Self {
        let size = (capacity / (32 * workers)).clamp(4 * SMALL, LARGEST_BUFFER) & !(SMALL - 1);
        Self { top: 0, end: 0, space, capacity, size }
    }

    /// Takes room for a small object, with enough after it for the overrun of a block.
    #[inline(always)]
    fn bump(&mut self, size: usize) -> Option<usize> {
        let start = self.top;
        (start + size + BLOCK <= self.end).then(|| {
            self.top = start + size;
            start
        })
    }

    /// Takes room for an object of any size, with none for an overrun.
    fn take(&mut self, size: usize) -> Option<usize> {
        if self.top + size > self.end {
            if size > self.size / 4 {
                return self.space.take(size, size, self.capacity).map(|taken| taken.start);
            }
            let taken = self.space.take(size, self.size, self.capacity)?;
            if taken.start != self.end {
                self.retire();
                self.top = taken.start;
            }
            self.end = taken.end;
        }
        self.top += size;
        Some(self.top - size)
    }

    /// Undoes the last `bump` or `take`.
    fn undo(&mut self, taken: Range<usize>) {
        if taken.end == self.top {
            self.top = taken.start;
        } else {
            // SAFETY: the range was taken for a copy that nobody has seen.
            unsafe { self.space.give_back(taken) };
        }
    }

    fn retire(&mut self) {
        // SAFETY: the rest of the buffer is ours and unused.
        unsafe { self.space.give_back(self.top..self.end) };
        (self.top, self.end) = (0, 0);
    }
}

/// One thread's share of a young collection.
struct Copier<'a> {
    encoding: Encoding,
    condemned: Condemned,
    young_start: usize,
    /// The tenuring threshold, placed as an age is in a header. Zero once the survivor space is full.
    promotion_age: u64,
    survivors: CopyBuffer<'a>,
    promotions: CopyBuffer<'a>,
    ages: AgeTable,
    survived_again: usize,
    heap: &'a Heap,
    host: &'a dyn Host,
    seeds: Seeds<'a>,
    discovery: Discovery,
    discovered: Discovered,
    stranded: Vec<Object>,
}

impl<'a> Copier<'a> {
    fn new(scavenge: &Scavenge<'a>, condemned: Condemned, seeds: Seeds<'a>, discovery: Discovery) -> Self {
        let heap = scavenge.heap;
        let (to, workers) = (heap.spare_survivor(), heap.workers.count());
        Self {
            encoding: Encoding::current(),
            condemned,
            young_start: heap.young_start(),
            promotion_age: u64::from(scavenge.threshold) << AGE_SHIFT,
            survivors: CopyBuffer::new(to, to.capacity(), workers),
            promotions: CopyBuffer::new(&heap.old, scavenge.old_limit, workers),
            ages: AgeTable::default(),
            survived_again: 0,
            heap,
            host: scavenge.host,
            seeds,
            discovery,
            discovered: Discovered::default(),
            stranded: Vec::new(),
        }
    }

    #[inline(always)]
    fn push(&self, slot: Slot, list: &mut WorkList) {
        let target = slot.load(self.encoding);
        if self.condemned.contains(target) {
            prefetch(target);
            list.push(slot.address());
        }
    }

    /// Pushes a slot that will wait its turn, and fetches its object's neighbours too: what it refers to was probably
    /// allocated just before or after it. That hides misses without giving up depth-first order, which programs like.
    #[inline(always)]
    fn push_with_neighbours(&self, slot: Slot, list: &mut WorkList) {
        let target = slot.load(self.encoding);
        if self.condemned.contains(target) {
            [target, target - CACHE_LINE, target + CACHE_LINE, target - 2 * CACHE_LINE].into_iter().for_each(prefetch);
            list.push(slot.address());
        }
    }

    #[inline(never)]
    fn evacuate_root(&mut self, address: usize, list: &mut WorkList) -> usize {
        if !self.condemned.contains(address) {
            return address;
        }
        // SAFETY: a root holds an object's address.
        self.evacuate(unsafe { Object::at(address) }, list).address()
    }

    /// Where a condemned object ends up. Whoever gets to it first copies it and pushes its references.
    #[inline(always)]
    fn evacuate(&mut self, object: Object, list: &mut WorkList) -> Object {
        let header = object.header().load(Acquire);
        if is_claimed(header) {
            return forwardee(object, header);
        }
        // SAFETY: an unclaimed header names the object's class.
        let class = unsafe { Meta::<ClassHead>::from_address(header as u32 & CLASS_MASK).unwrap_unchecked() }.get();
        let size = object.size(class, self.encoding);
        let age = header & u64::from(AGE_MASK);

        let bumped = match () {
            () if size > SMALL => None,
            () if age < self.promotion_age => self.survivors.bump(size),
            () => self.promotions.bump(size),
        };
        let address = if let Some(address) = bumped {
            // SAFETY: `bump` left room for the overrun, and mapped memory follows every space.
            unsafe { copy_blocks(object.address(), address, size) };
            address
        } else if let Some(address) = self.copy_slowly(object, size, age) {
            address
        } else {
            return self.strand(object, header, class, list);
        };

        if !list.shared {
            object.header().store(address as u64 | u64::from(FORWARDED), Relaxed);
        } else if let Err(winner) =
            object.header().compare_exchange(header, address as u64 | u64::from(FORWARDED), AcqRel, Acquire)
        {
            self.undo(address..address + size);
            return forwardee(object, winner);
        }
        // SAFETY: the object was just copied there.
        let copy = unsafe { Object::at(address) };
        if address >= self.young_start {
            let aged = header + (u64::from(age != u64::from(AGE_MASK)) << AGE_SHIFT);
            copy.header().store(aged, Relaxed);
            self.ages[((aged & u64::from(AGE_MASK)) >> AGE_SHIFT) as usize] += size;
        } else {
            self.heap.starts.record(address, size);
        }
        self.survived_again += if age == 0 { 0 } else { size };
        self.scan(copy, class, list);
        copy
    }

    #[inline(never)]
    fn copy_slowly(&mut self, object: Object, size: usize, age: u64) -> Option<usize> {
        let mut address = None;
        if age < self.promotion_age {
            address = self.survivors.take(size);
            if address.is_none() && size <= SMALL {
                self.promotion_age = 0;
            }
        }
        let address = address.or_else(|| self.promotions.take(size)).or_else(|| self.survivors.take(size))?;
        // SAFETY: that many bytes were just taken, in another space than the object's.
        unsafe { std::ptr::copy_nonoverlapping(object.address() as *const u8, address as *mut u8, size) };
        Some(address)
    }

    #[cold]
    fn undo(&mut self, copy: Range<usize>) {
        if copy.start >= self.young_start { &mut self.survivors } else { &mut self.promotions }.undo(copy);
    }

    /// Leaves an object for which there is no room where it is.
    #[cold]
    fn strand(&mut self, object: Object, header: u64, class: &ClassHead, list: &mut WorkList) -> Object {
        if let Err(winner) =
            object.header().compare_exchange(header, header | u64::from(SELF_FORWARDED), AcqRel, Acquire)
        {
            return forwardee(object, winner);
        }
        self.stranded.push(object);
        self.scan(object, class, list);
        object
    }

    #[inline(always)]
    fn scan(&mut self, object: Object, class: &ClassHead, list: &mut WorkList) {
        object.visit_mapped_fields(class, |slot| self.push(slot, list));
        match class.shape {
            Shape::Instance | Shape::PrimitiveArray => {}
            Shape::ReferenceArray => list.push_slots(object.elements()),
            _ => self.scan_special(object, class, list),
        }
    }

    #[inline(never)]
    fn scan_special(&mut self, object: Object, class: &ClassHead, list: &mut WorkList) {
        if class.shape == Shape::Mirror {
            return list.push_slots(object.statics(class));
        }
        self.push(object.slot(self.discovery.fields.discovered), list);
        let referent = object.slot(self.discovery.fields.referent);
        if self.condemned.contains(referent.load(self.encoding))
            && !self.discovery.discover(object, class.shape, &mut self.discovered)
        {
            self.push(referent, list);
        }
    }

    /// Follows the references on dirty cards. An old `Reference` may itself be dead, so its referent counts as strong.
    fn scan_cards(&mut self, stripe: Range<usize>, list: &mut WorkList) {
        list.count_steps(STRIPE / CARD_SIZE / 256);
        let fields = self.discovery.fields;
        // The last object that was looked at, from which the next run's first is found if it is close.
        let mut last = 0..0;
        let mut runs = Vec::new();
        cards::take_dirty(stripe, |dirty| runs.push(dirty));
        for (index, dirty) in runs.iter().enumerate() {
            if let Some(ahead) = runs.get(index + 3) {
                (ahead.start - 2 * CACHE_LINE..ahead.start + CARD_SIZE).step_by(CACHE_LINE).for_each(prefetch);
            }
            let start =
                if dirty.start < last.end + CARD_SIZE { last.start } else { self.heap.starts.before(dirty.start) };
            // SAFETY: `start` is an object's, and this part of the old generation does not change shape meanwhile.
            for object in unsafe { object::walk(start..dirty.end) } {
                last = object.address()..object.address() + object.extent(self.encoding);
                let Some(class) = object.class().filter(|_| last.end > dirty.start) else { continue };
                object.visit_mapped_fields(&class, |slot| {
                    if dirty.contains(&slot.address()) {
                        self.push_with_neighbours(slot, list);
                    }
                });
                if !matches!(class.shape, Shape::Instance | Shape::PrimitiveArray) {
                    for slots in object.unmapped_slots(&class, &fields) {
                        list.push_slots(slots.within(dirty.clone()));
                    }
                }
                if list.len() >= PREFETCHED {
                    self.drain(list);
                }
            }
            list.count_steps(dirty.len() / 128);
        }
    }
}

/// # Safety
/// `size` bytes, rounded up to whole blocks, can be read at `from` and written at `to`.
#[inline(always)]
unsafe fn copy_blocks(from: usize, to: usize, size: usize) {
    let mut offset = 0;
    loop {
        // SAFETY: the caller's contract.
        unsafe { std::ptr::copy_nonoverlapping((from + offset) as *const u8, (to + offset) as *mut u8, BLOCK) };
        // Hiding the offset keeps the compiler from turning the loop into a call.
        offset += BLOCK;
        if offset >= size {
            break;
        }
        offset = std::hint::black_box(offset);
    }
}

impl Tracer for Copier<'_> {
    fn seed(&mut self, index: usize, list: &mut WorkList) {
        let (table, old_top) = match self.seeds {
            Seeds::Roots { table, old_top } => (table, old_top),
            Seeds::Slots(slots) => {
                return slots[index * BATCH..].iter().take(BATCH).for_each(|&slot| self.push(slot, list));
            }
        };
        let Some(batch) = index.checked_sub(self.host.thread_count()) else {
            list.count_steps(64);
            return update_roots(self.host, index, |address| self.evacuate_root(address, list));
        };
        if let Some(stripe) = batch.checked_sub(table.len().div_ceil(BATCH)) {
            let start = self.heap.old.start + stripe * STRIPE;
            return self.scan_cards(start..old_top.min(start + STRIPE), list);
        }
        for slot in table[batch * BATCH..].iter().take(BATCH).map(|&index| roots::slot_at(index)) {
            if roots::owner(slot) != Some(Owner::Weak) {
                slot.0.store(self.evacuate_root(slot.0.load(Relaxed) as usize, list) as u64, Relaxed);
            }
        }
    }

    #[inline(never)]
    fn drain(&mut self, list: &mut WorkList) {
        while let Some(work) = list.pop() {
            match work {
                Work::Address(address) => {
                    // SAFETY: only slots that hold a condemned object are pushed, each once, and they do not move.
                    let (slot, object) =
                        unsafe { (Slot::at(address), Object::at(Slot::at(address).load(self.encoding))) };
                    let target = self.evacuate(object, list).address();
                    slot.store_without_barrier(target, self.encoding);
                    if address < self.young_start && target >= self.young_start {
                        dirty_card(address);
                    }
                }
                Work::Slots(slots) => slots.iter().rev().for_each(|slot| self.push_with_neighbours(slot, list)),
            }
        }
    }
}
