//! The root table: words outside the heap, at fixed addresses, that the collector keeps current.
//!
//! Every function here must be called by a thread that a safepoint would wait for, or inside the safepoint.

use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use merapi_layout::address_map::ROOT_TABLE;
use merapi_layout::class::ClassHead;
use merapi_layout::meta::Meta;
use merapi_layout::object::{ObjectRef, RootCell, RootSlot};
use parking_lot::Mutex;

/// What keeps a slot's object alive.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Owner {
    Strong,
    /// Nothing does. The slot is cleared once not even a finaliser can reach the object.
    Weak,
    /// The class does, for as long as its own mirror is reachable.
    Class(Meta<ClassHead>),
}

/// How many slots there can be. Slot `n` is at `ROOT_TABLE.start + 8 * n`, and slot 0 is never used.
pub const CAPACITY: u32 = (ROOT_TABLE.size() / (size_of::<RootCell>() + size_of::<Record>())) as u32;

/// What [`try_add`] leaves for the classes and constants of a program that has taken every other slot.
const RESERVE: u32 = CAPACITY / 16;

const FREE: u32 = 0;
const STRONG: u32 = 2;
const WEAK: u32 = 4;
/// Added to an owner while the slot is in [`Table::young`].
const LISTED: u32 = 1;

struct Record {
    /// `FREE`, `STRONG`, `WEAK` or a class's address.
    owner: AtomicU32,
    /// The next slot of the same class, or the next free one.
    next: AtomicU32,
}

struct Table {
    end: u32,
    used: u32,
    first_free: u32,
    /// The slots that may hold a young object.
    young: Vec<u32>,
}

static TABLE: Mutex<Table> = Mutex::new(Table::EMPTY);
static YOUNG_START: AtomicUsize = AtomicUsize::new(0);

pub fn index_of(slot: RootSlot) -> u32 {
    (slot.address() - ROOT_TABLE.start as u32) / size_of::<RootCell>() as u32
}

pub fn slot_at(index: u32) -> RootSlot {
    assert!(index < CAPACITY);
    // SAFETY: the table is mapped, and each of its words is a valid cell.
    unsafe { Meta::from_address(ROOT_TABLE.start as u32 + index * size_of::<RootCell>() as u32).unwrap_unchecked() }
}

fn record(index: u32) -> &'static Record {
    let records = ROOT_TABLE.start + CAPACITY as usize * size_of::<RootCell>();
    // SAFETY: the records follow the slots, and every index comes from a slot.
    unsafe { &*(records as *const Record).add(index as usize) }
}

/// A new slot, or `None` when the table is all but full.
pub fn try_add(owner: Owner, object: Option<ObjectRef>) -> Option<RootSlot> {
    add_within(CAPACITY - RESERVE, owner, object)
}

fn add_within(limit: u32, owner: Owner, object: Option<ObjectRef>) -> Option<RootSlot> {
    let mut table = TABLE.lock();
    if table.used >= limit {
        return None;
    }
    table.used += 1;
    let mut index = table.first_free;
    if index != 0 {
        table.first_free = record(index).next.load(Ordering::Relaxed);
    } else {
        index = table.end;
        table.end += 1;
    }
    set_owner(
        index,
        match owner {
            Owner::Strong => STRONG,
            Owner::Weak => WEAK,
            Owner::Class(class) => {
                record(index).next.store(class.roots.load(Ordering::Relaxed), Ordering::Relaxed);
                class.roots.store(index, Ordering::Relaxed);
                class.address()
            }
        },
    );
    let slot = slot_at(index);
    if store(slot, object) {
        table.list(index);
    }
    Some(slot)
}

/// A new slot. Where a program decides how many there are, use [`try_add`].
pub fn add(owner: Owner, object: Option<ObjectRef>) -> RootSlot {
    add_within(CAPACITY, owner, object).expect("the root table is full")
}

pub fn set(slot: RootSlot, object: Option<ObjectRef>) {
    if store(slot, object) {
        TABLE.lock().list(index_of(slot));
    }
}

/// Stores `object`, and says whether the slot must now be listed as young.
fn store(slot: RootSlot, object: Option<ObjectRef>) -> bool {
    let address = object.map_or(0, ObjectRef::address);
    slot.0.store(address as u64, Ordering::Release);
    address >= YOUNG_START.load(Ordering::Relaxed) && record(index_of(slot)).owner.load(Ordering::Relaxed) & LISTED == 0
}

/// Who owns the slot, unless it is free.
pub fn owner(slot: RootSlot) -> Option<Owner> {
    match record(index_of(slot)).owner.load(Ordering::Relaxed) & !LISTED {
        FREE => None,
        STRONG => Some(Owner::Strong),
        WEAK => Some(Owner::Weak),
        // SAFETY: a class frees its slots before it is unloaded.
        class => unsafe { Meta::from_address(class) }.map(Owner::Class),
    }
}

fn set_owner(index: u32, owner: u32) {
    let word = &record(index).owner;
    word.store(word.load(Ordering::Relaxed) & LISTED | owner, Ordering::Relaxed);
}

/// Frees a slot. Freeing a free one does nothing.
pub fn free(slot: RootSlot) {
    let mut table = TABLE.lock();
    let index = index_of(slot);
    match owner(slot) {
        None => return,
        Some(Owner::Strong | Owner::Weak) => {}
        Some(Owner::Class(class)) => {
            let mut link = &class.get().roots;
            while link.load(Ordering::Relaxed) != index {
                link = &record(link.load(Ordering::Relaxed)).next;
            }
            link.store(record(index).next.load(Ordering::Relaxed), Ordering::Relaxed);
        }
    }
    table.release(index);
}

/// Frees every slot of a class. This must happen before the class's memory is freed.
pub fn free_class(class: Meta<ClassHead>) {
    let mut table = TABLE.lock();
    let mut index = class.roots.swap(0, Ordering::Relaxed);
    while index != 0 {
        let next = record(index).next.load(Ordering::Relaxed);
        table.release(index);
        index = next;
    }
}

/// Whether a full collection has found the class unreachable and cleared its slots. A class without a mirror lives.
pub fn is_dead(class: Meta<ClassHead>) -> bool {
    class.unloadable && class.mirror.load().is_some_and(|mirror| mirror.object().is_none())
}

impl Table {
    const EMPTY: Self = Self { end: 1, used: 1, first_free: 0, young: Vec::new() };

    fn list(&mut self, index: u32) {
        let word = &record(index).owner;
        let owner = word.load(Ordering::Relaxed);
        if owner & LISTED == 0 {
            word.store(owner | LISTED, Ordering::Relaxed);
            self.young.push(index);
        }
    }

    fn release(&mut self, index: u32) {
        slot_at(index).0.store(0, Ordering::Relaxed);
        set_owner(index, FREE);
        record(index).next.store(self.first_free, Ordering::Relaxed);
        self.first_free = index;
        self.used -= 1;
    }
}

/// Empties the table for a new heap.
pub(crate) fn reset(young_start: usize) {
    *TABLE.lock() = Table::EMPTY;
    YOUNG_START.store(young_start, Ordering::Relaxed);
}

/// One more than the highest index in use.
pub fn end() -> u32 {
    TABLE.lock().end
}

/// The slots that a class owns, with the world stopped.
pub(crate) fn of_class(class: Meta<ClassHead>) -> impl Iterator<Item = RootSlot> {
    let first = class.roots.load(Ordering::Relaxed);
    std::iter::successors(Some(first), |&index| Some(record(index).next.load(Ordering::Relaxed)))
        .take_while(|&index| index != 0)
        .map(slot_at)
}

/// Takes the list of slots that may hold a young object. A collection hands it back with [`relist`].
pub(crate) fn take_young() -> Vec<u32> {
    std::mem::take(&mut TABLE.lock().young)
}

/// Lists those of the slots that hold a young object, and no longer the others, which must be off the list.
pub(crate) fn relist(indices: impl IntoIterator<Item = u32>) {
    let mut table = TABLE.lock();
    let young_start = YOUNG_START.load(Ordering::Relaxed);
    for index in indices {
        let owner = &record(index).owner;
        owner.store(owner.load(Ordering::Relaxed) & !LISTED, Ordering::Relaxed);
        if slot_at(index).object().is_some_and(|object| object.address() >= young_start) {
            table.list(index);
        }
    }
}

pub(crate) fn is_listed(slot: RootSlot) -> bool {
    record(index_of(slot)).owner.load(Ordering::Relaxed) & LISTED != 0
}
