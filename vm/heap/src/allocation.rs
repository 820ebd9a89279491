//! Allocation, when a thread's buffer has no room and no collection is needed.
//!
//! Buffers are small, so that each is zeroed just before it is used and is then still in the core's cache. One that
//! follows the last in memory extends it, so a thread that allocates alone wastes nothing.

use std::sync::atomic::Ordering::Relaxed;

use merapi_layout::class::NOT_ALLOCATABLE;
use merapi_layout::thread::AllocationBuffer;

use crate::barrier::dirty_cards;
use crate::collection::State;
use crate::object::{Encoding, Object};
use crate::policy::UNIT;
use crate::{Heap, Host};

/// A new object may be old, but the cards of this many of its first bytes are then dirty. So stores that initialise
/// them need no barrier until the next safepoint.
pub const PREDIRTIED_BYTES: usize = 4096;
const MIN_BUFFER_SIZE: usize = 1 << 10;
const MAX_BUFFER_SIZE: usize = 32 << 10;

/// Only one thread writes the count at a time.
#[inline]
fn count(buffer: &AllocationBuffer, bytes: usize) {
    buffer.taken.store(buffer.taken.load(Relaxed).wrapping_add(bytes as u64), Relaxed);
}

impl Heap {
    /// The address of `size` zero bytes, or `None` if that takes a collection. The size is aligned, and the caller
    /// writes the header before the next safepoint.
    #[inline]
    pub fn allocate(&self, buffer: &AllocationBuffer, size: usize) -> Option<usize> {
        if self.belongs_in_old(size) {
            return self.allocate_large(size).inspect(|_| count(buffer, size));
        }
        let (top, end) = (buffer.top.get(), buffer.end.get());
        if top + size <= end {
            buffer.top.set(top + size);
            return Some(top);
        }
        let buffer_size = self.buffer_size();
        // A buffer with much room left is worth keeping, and this object goes beside it.
        if !self.config.use_buffers || end - top > buffer_size / 16 && end != self.eden.top() {
            return self.allocate_in_eden(size).inspect(|_| count(buffer, size));
        }
        let taken = self.eden.take(size, size + buffer_size.saturating_sub(end - top), self.eden.capacity())?;
        self.eden.zero(taken.clone());
        count(buffer, taken.len());
        let start = if taken.start == end { top } else { taken.start };
        if end == 0 {
            self.allocating_threads.fetch_add(1, Relaxed);
        } else if start != top {
            self.retire(buffer);
        }
        buffer.top.set(start + size);
        buffer.end.set(taken.end);
        Some(start)
    }

    fn buffer_size(&self) -> usize {
        let size = self.config.buffer_size.unwrap_or_else(|| {
            // At a collection, each thread's buffer is half full on average.
            let waste = self.eden.capacity() * self.config.buffer_waste_percent / 100;
            (2 * waste / self.allocating_threads.load(Relaxed).max(1)).clamp(MIN_BUFFER_SIZE, MAX_BUFFER_SIZE)
        });
        // Generated code allocates whatever fits, so a buffer must fit neither an object that belongs in the old
        // generation nor the size that stands for an uninitialised class.
        size.min(self.largest_young_object().min(NOT_ALLOCATABLE as usize) / 2) & !Encoding::current().alignment_mask
    }

    #[inline]
    fn largest_young_object(&self) -> usize {
        (self.eden.capacity() / 2).min(self.config.pretenure_threshold.unwrap_or(usize::MAX))
    }

    #[inline]
    pub(crate) fn belongs_in_old(&self, size: usize) -> bool {
        size > self.largest_young_object()
    }

    pub(crate) fn allocate_in_eden(&self, size: usize) -> Option<usize> {
        let taken = self.eden.take(size, size, self.eden.capacity())?;
        self.eden.zero(taken.clone());
        Some(taken.start)
    }

    #[cold]
    fn allocate_large(&self, size: usize) -> Option<usize> {
        let mut state = self.state.lock();
        let (used, capacity) = (self.old.used(), self.old.capacity());
        state.policy.note_large_object(size, used);
        // If little has arrived since the last full collection, another would free little.
        let room = capacity - used;
        if size > room && used.saturating_sub(state.old_after_full) < room {
            self.grow_old(&mut state, capacity + size);
        }
        drop(state);
        self.allocate_in_old(size)
    }

    /// Raises the old generation's capacity to `capacity`, or as far as it can go.
    pub(crate) fn grow_old(&self, state: &mut State, capacity: usize) {
        let capacity = capacity.next_multiple_of(UNIT).min(state.policy.old_limit(self.young_capacity()));
        state.policy.raise_old(capacity);
        self.old.set_capacity(capacity.max(self.old.capacity()));
    }

    pub(crate) fn allocate_in_old(&self, size: usize) -> Option<usize> {
        let taken = self.old.take(size, size, self.old.capacity())?;
        self.old.zero(taken.clone());
        self.starts.record(taken.start, size);
        dirty_cards(taken.start, size.min(PREDIRTIED_BYTES));
        Some(taken.start)
    }

    /// Empties a buffer. Its thread calls this before it ends.
    pub fn retire(&self, buffer: &AllocationBuffer) {
        let unused = buffer.top.take()..buffer.end.take();
        count(buffer, unused.len().wrapping_neg());
        // SAFETY: the rest of the buffer is its thread's, and unused.
        unsafe { Object::fill(unused) };
    }

    pub(crate) fn retire_buffers(&self, host: &dyn Host) {
        (0..host.thread_count()).for_each(|thread| self.retire(host.buffer(thread)));
        self.allocating_threads.store(0, Relaxed);
    }
}
