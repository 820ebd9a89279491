//! Reference loads and stores, with the card mark that tells a young collection where old objects have changed.

use std::sync::atomic::{AtomicU8, AtomicU32, Ordering};

use merapi_layout::address_map::{CARD_DIRTY, CARD_SHIFT, CARD_TABLE};
use merapi_layout::object::{ObjectRef, REFERENCE_SIZE};

/// A place in the heap that holds a narrow reference: a field or an array element. Valid until the next safepoint.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Field(usize);

impl Field {
    /// # Safety
    /// `object` has a reference at `offset`.
    #[inline]
    pub unsafe fn new(object: ObjectRef, offset: usize) -> Self {
        Self(object.address() + offset)
    }

    #[inline]
    fn word(self) -> &'static AtomicU32 {
        // SAFETY: the constructor's contract.
        unsafe { AtomicU32::from_ptr(self.0 as *mut u32) }
    }

    #[inline]
    fn decode(narrow: u32) -> Option<ObjectRef> {
        // SAFETY: callers pass what a field held.
        unsafe { ObjectRef::from_narrow(narrow) }
    }

    #[inline]
    pub fn load(self, order: Ordering) -> Option<ObjectRef> {
        Self::decode(self.word().load(order))
    }

    #[inline]
    pub fn store(self, value: Option<ObjectRef>, order: Ordering) {
        self.word().store(ObjectRef::narrow(value), order);
        dirty_card(self.0);
    }

    #[inline]
    pub fn swap(self, value: Option<ObjectRef>) -> Option<ObjectRef> {
        let previous = self.word().swap(ObjectRef::narrow(value), Ordering::SeqCst);
        dirty_card(self.0);
        Self::decode(previous)
    }

    /// Stores `value` if the field holds `expected`, and returns what it held.
    #[inline]
    pub fn compare_exchange(self, expected: Option<ObjectRef>, value: Option<ObjectRef>) -> Option<ObjectRef> {
        let (expected, value) = (ObjectRef::narrow(expected), ObjectRef::narrow(value));
        let (Ok(previous) | Err(previous)) =
            self.word().compare_exchange(expected, value, Ordering::SeqCst, Ordering::SeqCst);
        dirty_card(self.0);
        Self::decode(previous)
    }
}

/// Copies `count` references, which may overlap, with no type check.
///
/// # Safety
/// Both fields start `count` adjacent references.
#[inline]
pub unsafe fn copy_references(from: Field, to: Field, count: usize) {
    // SAFETY: the caller's contract.
    unsafe { std::ptr::copy(from.0 as *const u32, to.0 as *mut u32, count) };
    dirty_cards(to.0, count * REFERENCE_SIZE as usize);
}

/// Records that the first `size` bytes of `object` were written without the barrier, as by `clone`.
#[inline]
pub fn dirty_object(object: ObjectRef, size: usize) {
    dirty_cards(object.address(), size);
}

#[inline]
pub(crate) fn card_of(address: usize) -> usize {
    CARD_TABLE.start + (address >> CARD_SHIFT)
}

#[inline(always)]
pub(crate) fn card(address: usize) -> &'static AtomicU8 {
    // SAFETY: the card table covers every address of the heap.
    unsafe { AtomicU8::from_ptr(card_of(address) as *mut u8) }
}

/// Threads share cache lines of cards, so a dirty one is only read.
#[inline]
pub(crate) fn dirty_card(address: usize) {
    if card(address).load(Ordering::Relaxed) != CARD_DIRTY {
        card(address).store(CARD_DIRTY, Ordering::Relaxed);
    }
}

#[inline]
pub(crate) fn dirty_cards(address: usize, size: usize) {
    if size == 0 {
        return;
    }
    let (first, last) = (card_of(address), card_of(address + size - 1));
    if last - first < 2 {
        dirty_card(address);
        dirty_card(address + size - 1);
    } else {
        // SAFETY: the card table covers every address of the heap, and racing writers store the same value.
        unsafe { std::ptr::write_bytes(first as *mut u8, CARD_DIRTY, last - first + 1) };
    }
}
