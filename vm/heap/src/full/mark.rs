//! Marking: finds the live objects and classes, and settles references.

use merapi_layout::class::{ClassHead, Shape};
use merapi_layout::meta::Meta;
use merapi_layout::object::RootSlot;

use super::FullCollection;
use super::live_map::{CHUNK, LiveMap};
use crate::Host;
use crate::host::update_roots;
use crate::object::{Encoding, Object, SLOT_SIZE, Slot, Slots, prefetch};
use crate::references::{BATCH, Discovered, Discovery};
use crate::roots::{self, Owner};
use crate::trace::{Tracer, Work, WorkList, trace};

/// Arrays with more elements than this are updated in pieces, apart from the chunk in which they start.
pub(super) const LONG_ARRAY: usize = CHUNK / SLOT_SIZE;
/// How many objects are on their way from memory while one is marked.
const PREFETCH_DEPTH: usize = 8;

/// Marks everything reachable, and returns the elements of the live long arrays.
pub(super) fn mark(collection: &FullCollection, map: &LiveMap) -> Vec<Slots> {
    let FullCollection { heap, host, discovery, .. } = *collection;
    let mut long_arrays = Vec::new();
    let mut mark_from = |seeds: Seeds, discovery: Discovery| {
        let count = match seeds {
            Seeds::Roots { table_end } => host.thread_count() + table_end.div_ceil(BATCH),
            Seeds::Slots(slots) => slots.len().div_ceil(BATCH),
        };
        let new_marker = || Marker {
            encoding: Encoding::current(),
            map,
            host,
            seeds,
            discovery,
            discovered: Discovered::default(),
            long_arrays: Vec::new(),
            last_unloadable: None,
        };
        let mut discovered = Discovered::default();
        for mut marker in trace(&heap.workers, count, new_marker) {
            discovered.append(&mut marker.discovered);
            long_arrays.append(&mut marker.long_arrays);
        }
        discovered
    };
    let discovered = mark_from(Seeds::Roots { table_end: roots::end() as usize }, discovery);
    heap.reference_processor(discovery.fields, |object: Object| map.is_marked(object.address()).then_some(object))
        .process(discovered, |referents| drop(mark_from(Seeds::Slots(referents), discovery.disabled())));
    long_arrays
}

/// Where a traversal starts.
#[derive(Clone, Copy)]
enum Seeds<'a> {
    Roots { table_end: usize },
    Slots(&'a [Slot]),
}

/// One thread's share of the marking. Its work list holds objects that were unmarked when they were pushed.
struct Marker<'a> {
    encoding: Encoding,
    map: &'a LiveMap,
    host: &'a dyn Host,
    seeds: Seeds<'a>,
    discovery: Discovery,
    discovered: Discovered,
    long_arrays: Vec<Slots>,
    last_unloadable: Option<Meta<ClassHead>>,
}

impl Marker<'_> {
    #[inline(always)]
    fn push(&self, address: usize, list: &mut WorkList) {
        if address != 0 && !self.map.is_marked(address) {
            list.push(address);
        }
    }

    /// Pushes what a slot holds, and returns that as a narrow reference.
    #[inline(always)]
    fn follow(&self, slot: Slot, list: &mut WorkList) -> u32 {
        let narrow = slot.narrow();
        self.push((narrow as usize) << self.encoding.shift, list);
        narrow
    }

    fn push_root(&self, slot: RootSlot, list: &mut WorkList) {
        self.push(slot.object().map_or(0, |object| object.address()), list);
    }

    fn keep_loaded(&mut self, class: Meta<ClassHead>, list: &mut WorkList) {
        self.last_unloadable = Some(class);
        if let Some(mirror) = class.mirror.load() {
            self.push_root(mirror, list);
        }
    }

    #[inline(always)]
    fn mark(&mut self, object: Object, list: &mut WorkList) {
        // SAFETY: nothing refers to a filler.
        let class = unsafe { object.class().unwrap_unchecked() };
        if !self.map.mark(object.address(), object.size(&class, self.encoding), list.shared) {
            return;
        }
        if class.unloadable && self.last_unloadable != Some(class) {
            self.keep_loaded(class, list);
        }
        let mut reach = 0;
        object.visit_mapped_fields(&class, |slot| reach = reach.max(self.follow(slot, list)));
        match class.shape {
            Shape::Instance | Shape::PrimitiveArray => {}
            _ => reach = self.scan_special(object, &class, list),
        }
        self.map.extend_reach(object.address(), reach);
    }

    /// Follows the references that are not in the class's map, and returns a bound on all of the object's.
    #[inline(never)]
    fn scan_special(&mut self, object: Object, class: &ClassHead, list: &mut WorkList) -> u32 {
        match class.shape {
            Shape::ReferenceArray => {
                let elements = object.elements();
                if elements.count <= 16 {
                    return elements.iter().map(|slot| self.follow(slot, list)).max().unwrap_or(0);
                }
                list.push_slots(elements);
                if elements.count <= LONG_ARRAY {
                    return elements.iter().map(Slot::narrow).max().unwrap_or(0);
                }
                self.long_arrays.push(elements);
                return 0;
            }
            Shape::Mirror => {
                list.push_slots(object.statics(class));
                if let Some(mirrored) = object.mirrored_class().filter(|mirrored| mirrored.unloadable) {
                    roots::of_class(mirrored).for_each(|slot| self.push_root(slot, list));
                }
            }
            shape => {
                self.follow(object.slot(self.discovery.fields.discovered), list);
                let referent = object.slot(self.discovery.fields.referent).load(self.encoding);
                if referent != 0
                    && !self.map.is_marked(referent)
                    && !self.discovery.discover(object, shape, &mut self.discovered)
                {
                    list.push(referent);
                }
            }
        }
        u32::MAX
    }
}

impl Tracer for Marker<'_> {
    fn seed(&mut self, index: usize, list: &mut WorkList) {
        match (self.seeds, index.checked_sub(self.host.thread_count())) {
            (Seeds::Slots(slots), _) => {
                slots[index * BATCH..].iter().take(BATCH).for_each(|slot| self.push(slot.load(self.encoding), list));
            }
            (Seeds::Roots { .. }, None) => {
                list.count_steps(64);
                update_roots(self.host, index, |address| {
                    self.push(address, list);
                    address
                });
                self.host.visit_active_classes(index, &mut |class| self.keep_loaded(class, list));
            }
            (Seeds::Roots { table_end }, Some(batch)) => {
                for slot in (batch * BATCH..table_end).take(BATCH).map(|index| roots::slot_at(index as u32)) {
                    match roots::owner(slot) {
                        None | Some(Owner::Weak) => {}
                        Some(Owner::Class(class)) if class.unloadable && class.mirror.load().is_some() => {}
                        Some(_) => self.push_root(slot, list),
                    }
                }
            }
        }
    }

    #[inline(never)]
    fn drain(&mut self, list: &mut WorkList) {
        let mut ring = [0; PREFETCH_DEPTH];
        let (mut entered, mut left) = (0, 0);
        loop {
            match list.pop() {
                Some(Work::Address(address)) => {
                    prefetch(address);
                    ring[entered % PREFETCH_DEPTH] = address;
                    entered += 1;
                    if entered - left < PREFETCH_DEPTH {
                        continue;
                    }
                }
                Some(Work::Slots(slots)) => {
                    slots.iter().rev().for_each(|slot| self.push(slot.load(self.encoding), list));
                    continue;
                }
                None if entered == left => return,
                None => {}
            }
            // SAFETY: only objects' addresses are pushed, and marking moves none.
            self.mark(unsafe { Object::at(ring[left % PREFETCH_DEPTH]) }, list);
            left += 1;
        }
    }
}
