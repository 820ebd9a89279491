//! Objects: the header, array geometry and narrow references.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};

use crate::address_map::HEAP_START;
use crate::class::ClassHead;
use crate::meta::Meta;

/// The 8-byte header. A new object's header is just its class's address.
pub mod header {
    /// Some thread has the object on its lock stack.
    pub const LOCKED: u32 = 1;
    /// Threads are parked on the lock, so unlocking must wake one.
    pub const CONTENDED: u32 = 1 << 1;
    /// During evacuation: the rest of the header says where the copy is.
    pub const FORWARDED: u32 = 1 << 2;
    pub const AGE_SHIFT: u32 = 3;
    pub const AGE_MASK: u32 = 0xf << AGE_SHIFT;
    /// The 22-bit class id, placed so that the masked word is the class's address.
    pub const CLASS_MASK: u32 = 0x1fff_ff80;
    /// During evacuation: there was no room for a copy, and the rest of the header is intact.
    pub const SELF_FORWARDED: u32 = 1 << 29;
    /// The upper word is the 31-bit identity hash, or zero before one is asked for.
    pub const HASH_OFFSET: u32 = 4;
    pub const SIZE: u32 = 8;
}

pub const ARRAY_LENGTH_OFFSET: u32 = 8;
pub const ARRAY_BASE_OFFSET: u32 = 16;
pub const REFERENCE_SIZE: u32 = 4;

static SHIFT: AtomicU32 = AtomicU32::new(0);

/// Fixes the width of narrow references for a heap that reserves `size` bytes. Called once, before any allocation.
pub fn fix_reference_shift(size: usize) {
    let end = HEAP_START + size;
    let shift = if end <= 1 << 32 { 0 } else { (end.next_power_of_two().ilog2() - 32).max(3) };
    SHIFT.store(shift, Ordering::Relaxed);
}

/// A narrow reference is the address shifted right by this much.
#[inline]
pub fn reference_shift() -> u32 {
    SHIFT.load(Ordering::Relaxed)
}

/// Every object's address and size is a multiple of this.
#[inline]
pub fn object_alignment() -> usize {
    1 << reference_shift().max(3)
}

#[inline]
pub fn align_object_size(size: usize) -> usize {
    let mask = object_alignment() - 1;
    (size + mask) & !mask
}

/// The address of an object, valid until the next safepoint. `Option<ObjectRef>` is the address, or zero for null.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
#[repr(transparent)]
pub struct ObjectRef(NonZeroUsize);

impl ObjectRef {
    /// # Safety
    /// `address` is zero or the address of an object, and the result is not used once the object may have moved.
    #[inline]
    pub unsafe fn from_address(address: usize) -> Option<Self> {
        NonZeroUsize::new(address).map(Self)
    }

    /// # Safety
    /// As for [`Self::from_address`].
    #[inline]
    pub unsafe fn from_narrow(narrow: u32) -> Option<Self> {
        NonZeroUsize::new((narrow as usize) << reference_shift()).map(Self)
    }

    #[inline]
    pub fn address(self) -> usize {
        self.0.get()
    }

    #[inline]
    pub fn narrow(object: Option<Self>) -> u32 {
        (object.map_or(0, Self::address) >> reference_shift()) as u32
    }

    /// The header's lower word: lock bits, age and class.
    #[inline]
    pub fn header_word(&self) -> &AtomicU32 {
        // SAFETY: an object starts with its aligned header.
        unsafe { AtomicU32::from_ptr(self.address() as *mut u32) }
    }

    #[inline]
    pub fn hash_word(&self) -> &AtomicU32 {
        // SAFETY: an object starts with its aligned header.
        unsafe { AtomicU32::from_ptr((self.address() + header::HASH_OFFSET as usize) as *mut u32) }
    }

    #[inline]
    pub fn class(self) -> Meta<ClassHead> {
        let address = self.header_word().load(Ordering::Relaxed) & header::CLASS_MASK;
        // SAFETY: outside evacuation every header names a live class.
        unsafe { Meta::from_address(address).unwrap_unchecked() }
    }
}

/// A word in the root table that holds an object's full address, or zero. Only the heap writes it.
#[repr(transparent)]
pub struct RootCell(pub AtomicU64);

pub type RootSlot = Meta<RootCell>;

impl RootCell {
    /// The object, valid until the next safepoint.
    #[inline]
    pub fn object(&self) -> Option<ObjectRef> {
        // SAFETY: the collector keeps every root slot current.
        unsafe { ObjectRef::from_address(self.0.load(Ordering::Acquire) as usize) }
    }
}
