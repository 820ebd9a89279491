//! The heap's spaces, and their sizes.

use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use merapi_layout::address_map::{CARD_TABLE, HEAP_START, ROOT_TABLE};
use merapi_layout::object::{ObjectRef, RootSlot, fix_reference_shift};
use parking_lot::Mutex;

use crate::cards::ObjectStarts;
use crate::collection::State;
use crate::full::LiveMap;
use crate::memory::{self, HUGE_PAGE_SIZE, Mapping};
use crate::policy::{Policy, Sizes};
use crate::roots::{self, Owner};
use crate::space::Space;
use crate::workers::Workers;
use crate::{Config, Host, Usage, object};

/// In memory the order is old, survivor, eden, survivor. So one comparison tells young from old, and another tells
/// whether an object is in eden or the survivor space that is being emptied.
pub struct Heap {
    pub(crate) config: Config,
    pub(crate) old: Space,
    pub(crate) eden: Space,
    pub(crate) survivors: [Space; 2],
    from_index: AtomicUsize,
    pub(crate) starts: ObjectStarts,
    pub(crate) workers: Workers,
    /// How many threads have taken a buffer since the last collection.
    pub(crate) allocating_threads: AtomicUsize,
    pub(crate) state: Mutex<State>,
    pending: RootSlot,
    _mappings: [Mapping; 3],
}

impl Heap {
    /// Reserves the heap, its card table and the root table, and fixes the width of references.
    pub fn new(config: Config) -> Result<Self, String> {
        #[cfg(target_arch = "x86_64")]
        if !is_x86_feature_detected!("popcnt") {
            return Err("The processor lacks the POPCNT instruction".into());
        }
        let policy = Policy::new(&config)?;
        let kibibytes = policy.max_size >> 10;
        Self::reserve(config, policy)
            .map_err(|error| format!("Could not reserve enough space for {kibibytes}KB object heap: {error}"))
    }

    fn reserve(config: Config, policy: Policy) -> io::Result<Self> {
        let old = Space::new(HEAP_START, policy.limits.old);
        let lower = Space::new(old.reserved_end(), policy.limits.survivor);
        let eden = Space::new(lower.reserved_end(), policy.limits.eden);
        let upper = Space::new(eden.reserved_end(), policy.limits.survivor);
        let size = upper.reserved_end() - HEAP_START;
        let mappings = [
            Mapping::at(HEAP_START, size)?,
            Mapping::at(CARD_TABLE.start, CARD_TABLE.size())?,
            Mapping::at(ROOT_TABLE.start, ROOT_TABLE.size())?,
        ];
        fix_reference_shift(size);
        roots::reset(lower.start);

        let sizes = policy.sizes(0);
        let heap = Self {
            starts: ObjectStarts::new(old.max)?,
            old,
            eden,
            survivors: [lower, upper],
            from_index: 0.into(),
            workers: Workers::new(config.workers),
            allocating_threads: 0.into(),
            state: Mutex::new(State::new(policy, LiveMap::new(size)?, &config)),
            pending: roots::add(Owner::Strong, None),
            config,
            _mappings: mappings,
        };
        if heap.config.huge_pages {
            // A short program stays within the first small pages of each space.
            heap.spaces()
                .iter()
                .for_each(|space| memory::prefer_huge_pages(space.start + HUGE_PAGE_SIZE..space.reserved_end()));
        }
        heap.resize(sizes);
        Ok(heap)
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// In address order.
    pub(crate) fn spaces(&self) -> [&Space; 4] {
        [&self.old, &self.survivors[0], &self.eden, &self.survivors[1]]
    }

    #[inline]
    pub(crate) fn young_start(&self) -> usize {
        self.survivors[0].start
    }

    pub(crate) fn occupied_survivor(&self) -> &Space {
        &self.survivors[self.from_index.load(Relaxed)]
    }

    pub(crate) fn spare_survivor(&self) -> &Space {
        &self.survivors[1 - self.from_index.load(Relaxed)]
    }

    pub(crate) fn set_occupied_survivor(&self, index: usize) {
        self.from_index.store(index, Relaxed);
    }

    pub(crate) fn swap_survivors(&self) {
        self.from_index.fetch_xor(1, Relaxed);
    }

    pub(crate) fn young_capacity(&self) -> usize {
        self.eden.capacity() + self.survivors.iter().map(Space::capacity).sum::<usize>()
    }

    /// Sets the capacities, and returns pages far beyond them to the system. Only with the world stopped.
    pub(crate) fn resize(&self, sizes: Sizes) {
        let is_crowded = sizes.old + sizes.eden + 2 * sizes.survivor > self.config.max_size / 8 * 7;
        for (space, size) in self.spaces().into_iter().zip([sizes.old, sizes.survivor, sizes.eden, sizes.survivor]) {
            let before = space.capacity();
            space.set_capacity(size);
            // Pages are dear to get back, so a capacity that merely wavers keeps them if the limit allows.
            if is_crowded || space.touched() > space.capacity() / 2 * 3 + 4 * HUGE_PAGE_SIZE {
                space.release_beyond(space.capacity());
            }
            if self.config.pretouch {
                memory::populate(
                    space.start + before / HUGE_PAGE_SIZE * HUGE_PAGE_SIZE..space.start + space.capacity(),
                );
            }
        }
    }

    pub fn usage(&self) -> Usage {
        Usage {
            eden: self.eden.usage(),
            from: self.occupied_survivor().usage(),
            to: self.spare_survivor().usage(),
            old: self.old.usage(),
        }
    }

    /// About how much memory the spaces hold, garbage included.
    pub fn footprint(&self) -> usize {
        self.spaces().iter().map(|space| space.touched()).sum()
    }

    /// The head of the list of references that collections have cleared or are to finalise, linked by `discovered`.
    pub fn pending_references(&self) -> RootSlot {
        self.pending
    }

    /// Visits every object, reachable or not, in address order.
    pub fn walk(&self, host: &dyn Host, mut visit: impl FnMut(ObjectRef)) {
        self.retire_buffers(host);
        for space in self.spaces() {
            // SAFETY: the world is stopped, and fillers cover what the buffers left.
            let objects = unsafe { object::walk(space.objects()) };
            objects.filter(|object| object.class().is_some()).for_each(|object| visit(object.reference()));
        }
    }
}
