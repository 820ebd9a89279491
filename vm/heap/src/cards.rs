//! Finding what has changed in the old generation: dirty cards, and the objects on them.

use std::io;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use merapi_layout::address_map::{CARD_SHIFT, HEAP_START};

use crate::barrier::{card, card_of};
use crate::memory::{self, SideTable};

pub(crate) const CARD_SIZE: usize = 1 << CARD_SHIFT;
/// Clean cards are skipped this many bytes of heap at a time.
const SKIP: usize = 64 * CARD_SIZE;

#[inline(always)]
pub(crate) fn is_dirty(address: usize) -> bool {
    card(address).load(Relaxed) != 0
}

/// Cleans the cards of `range`, with the world stopped.
pub(crate) fn clean(range: Range<usize>) {
    // SAFETY: the card table covers every address of the heap.
    unsafe { memory::release(card_of(range.start)..card_of(range.end + CARD_SIZE - 1)) };
}

/// Cleans each run of dirty cards in `range`, which starts on a card, and then visits it. A card that reaches past
/// the end of the range stays dirty, since objects that are being promoted share it.
#[inline(always)]
pub(crate) fn take_dirty(range: Range<usize>, mut visit: impl FnMut(Range<usize>)) {
    let mut address = range.start;
    while address < range.end {
        if address.is_multiple_of(SKIP) && all_clean(address) {
            address += SKIP;
            continue;
        }
        let start = address;
        while address < range.end && is_dirty(address) {
            if address + CARD_SIZE <= range.end {
                card(address).store(0, Relaxed);
            }
            address += CARD_SIZE;
        }
        if address == start {
            address += CARD_SIZE;
        } else {
            visit(start..address.min(range.end));
        }
    }
}

#[inline(always)]
fn all_clean(address: usize) -> bool {
    // SAFETY: the card table covers the heap's whole reservation, and `address` is aligned to these cards.
    let words = unsafe { &*(card_of(address) as *const [AtomicU64; SKIP / CARD_SIZE / 8]) };
    words.iter().fold(0, |any, word| any | word.load(Relaxed)) == 0
}

/// The block-offset table, from which a walk of the old generation can start near any address.
///
/// A card's entry is zero if it knows nothing, `1 + n` if an object starts `n` words into the card, and `BACK + n` if
/// the object that covers the card starts at least `2^n` cards earlier. Entries above the last object are zero.
pub(crate) struct ObjectStarts(SideTable<AtomicU8>);

const BACK: u8 = 1 + (CARD_SIZE / 8) as u8;

impl ObjectStarts {
    pub fn new(old_max: usize) -> io::Result<Self> {
        SideTable::new(old_max / CARD_SIZE + 1).map(Self)
    }

    #[inline(always)]
    fn index(address: usize) -> usize {
        (address - HEAP_START) / CARD_SIZE
    }

    /// Records an object in memory whose entries are zero.
    #[inline(always)]
    pub fn record(&self, address: usize, size: usize) {
        self.record_start(address);
        if size > 4 * CARD_SIZE {
            self.cover(address..address + size);
        }
    }

    #[inline(always)]
    pub fn record_start(&self, address: usize) {
        self.0[Self::index(address)].store(1 + (address % CARD_SIZE / 8) as u8, Relaxed);
    }

    /// Points the cards inside an object back at its start.
    #[inline(never)]
    pub fn cover(&self, object: Range<usize>) {
        let first = Self::index(object.start);
        for index in first + 1..Self::index(object.end) {
            self.0[index].store(BACK + (index - first).ilog2() as u8, Relaxed);
        }
    }

    /// Forgets the objects in `range`, and perhaps some just below it.
    pub fn forget(&self, range: Range<usize>) {
        let entries = &self.0[Self::index(range.start)..=Self::index(range.end)];
        entries.iter().for_each(|entry| entry.store(0, Relaxed));
    }

    /// The start of an object shortly before the card of `address`, or of the old generation.
    #[inline]
    pub fn before(&self, address: usize) -> usize {
        let mut index = Self::index(address).saturating_sub(1);
        while index > 0 {
            match self.0[index].load(Relaxed) {
                0 => index -= 1,
                entry @ BACK.. => index -= 1 << (entry - BACK),
                entry => return HEAP_START + index * CARD_SIZE + usize::from(entry - 1) * 8,
            }
        }
        HEAP_START
    }
}
