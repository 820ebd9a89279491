//! What level 3 code records about a body.
//!
//! Threads update a profile without synchronisation, so counts may be a little low, and one may wrap.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use merapi_classfile::{Instruction, Kind};
use merapi_layout::meta::{AtomicMeta, Meta, MetaSlice};
use merapi_runtime::{BodyRef, Class, ClassRef};
use smallvec::SmallVec;

use crate::assembler::Size::{U32, Word};
use crate::assembler::{Assembler, Label, Reg, Test, offset};
use crate::body_data::BodyData;
use crate::scan;
use crate::target::{ARGUMENTS, Masm, PC, SCRATCH};
use crate::templates::{heap, is_dispatched};

pub struct Profile {
    /// The bci of each counter, in ascending order. A branch has two, a switch one for each case and then one for its
    /// default.
    counter_bcis: MetaSlice<u16>,
    counters: MetaSlice<AtomicU32>,
    types: MetaSlice<TypeRecord>,
    handlers: MetaSlice<HandlerRecord>,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct TypeRow {
    pub class: AtomicMeta<Class>,
    pub count: AtomicU32,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct TypeRecord {
    pub rows: [TypeRow; 2],
    pub other: AtomicU32,
    bci: u16,
    pub null_seen: AtomicBool,
}

pub(crate) struct HandlerRecord {
    bci: u16,
    entered: AtomicBool,
}

/// The classes that a dispatched call, a type test or an `aastore` has seen.
#[derive(Clone, Debug)]
pub struct Types {
    /// The first two classes with their counts, the more frequent first.
    pub classes: SmallVec<(ClassRef, u32), 2>,
    /// How often it saw any other class, or made a call that needs no dispatch.
    pub other: u32,
    /// Whether the second class is so rare that it probably belongs to a phase that is over.
    pub is_second_outdated: bool,
    pub null_seen: bool,
}

/// A record's rows, its count of other classes, and whether it saw null.
type TypeCounts = ([(u32, u32); 2], u32, bool);

/// A profile's counts, with classes as their addresses.
#[derive(serde::Serialize, serde::Deserialize)]
pub struct Snapshot {
    counters: Vec<u32>,
    types: Vec<TypeCounts>,
    handlers: Vec<bool>,
}

/// Counts that are carried from run to run are scaled down to this, so that they neither wrap nor drown out new ones.
const MAX_CARRIED_COUNT: u32 = 1 << 16;

/// How many times commoner one class must be for the other to count as outdated. A rare class is seldom seen first.
const RATIO_TO_EARLIER_CLASS: u32 = 50;
const RATIO_TO_LATER_CLASS: u32 = 400;

impl Profile {
    pub fn snapshot(&self) -> Snapshot {
        let row = |row: &TypeRow| (row.class.load().map_or(0, Meta::address), row.count.load(Relaxed));
        let record =
            |it: &TypeRecord| (it.rows.each_ref().map(row), it.other.load(Relaxed), it.null_seen.load(Relaxed));
        Snapshot {
            counters: self.counters.iter().map(|counter| counter.load(Relaxed)).collect(),
            types: self.types.iter().map(record).collect(),
            handlers: self.handlers.iter().map(|handler| handler.entered.load(Relaxed)).collect(),
        }
    }

    /// Adds a snapshot of the same code to the body's profile. Classes that are not `loaded` are left out.
    pub fn absorb(body: BodyRef, snapshot: &Snapshot, loaded: impl Fn(u32) -> Option<ClassRef>) {
        let profile = Self::ensure(body);
        let of_types = snapshot.types.iter().flat_map(|&([first, second], other, _)| [first.1, second.1, other]);
        let largest = snapshot.counters.iter().copied().chain(of_types).max().unwrap_or(0);
        let scale = largest.div_ceil(MAX_CARRIED_COUNT).max(1);
        let add = |counter: &AtomicU32, count: u32| {
            counter.store(counter.load(Relaxed).saturating_add(count.div_ceil(scale)), Relaxed)
        };
        profile.counters.iter().zip(&snapshot.counters).for_each(|(counter, &count)| add(counter, count));
        for (record, &(rows, other, null_seen)) in profile.types.iter().zip(&snapshot.types) {
            for (class, count) in rows
                .into_iter()
                .filter(|&(class, _)| class != 0)
                .filter_map(|(class, count)| Some((loaded(class)?, count)))
            {
                let row = record.rows.iter().find(|row| row.class.publish(class) == class);
                add(row.map_or(&record.other, |row| &row.count), count);
            }
            add(&record.other, other);
            record.null_seen.fetch_or(null_seen, Relaxed);
        }
        profile
            .handlers
            .iter()
            .zip(&snapshot.handlers)
            .for_each(|(handler, &entered)| _ = handler.entered.fetch_or(entered, Relaxed));
    }

    /// None until the body has been compiled at level 3.
    pub fn of(body: BodyRef) -> Option<Meta<Self>> {
        BodyData::existing(body)?.profile.load()
    }

    #[inline]
    pub(crate) fn ensure(body: BodyRef) -> Meta<Self> {
        Self::of(body).unwrap_or_else(|| Self::create(body))
    }

    /// All that level 3 code writes.
    pub(crate) fn parts(&self) -> (&'static [AtomicU32], &'static [TypeRecord], &'static [HandlerRecord]) {
        (self.counters.get(), self.types.get(), self.handlers.get())
    }

    fn create(body: BodyRef) -> Meta<Self> {
        use Instruction::*;
        let (mut counter_bcis, mut type_bcis) = (SmallVec::<u16, 128>::new(), SmallVec::<u16, 128>::new());
        scan::for_each_notable(body.bytecode(), |bci, instruction, _| match instruction {
            If(..) | IfInts(..) | IfNull(..) | IfReferences(..) => counter_bcis.extend([bci as u16; 2]),
            Switch(switch) => counter_bcis.resize(counter_bcis.len() + switch.cases().len() + 1, bci as u16),
            Invoke(kind, _) if !is_dispatched(kind) => {}
            Invoke(..) | CheckCast(_) | InstanceOf(_) | ArrayStore(Kind::Reference) => type_bcis.push(bci as u16),
            _ => {}
        });
        let arena = body.class().arena();
        let handlers = body.code().handlers().map(|handler| handler.target as u16);
        let profile = Self {
            counter_bcis: arena.copy(&counter_bcis),
            counters: arena.collect(counter_bcis.iter().map(|_| AtomicU32::new(0))),
            types: arena.collect(type_bcis.iter().map(|&bci| TypeRecord { bci, ..TypeRecord::default() })),
            handlers: arena.collect(handlers.map(|bci| HandlerRecord { bci, entered: AtomicBool::new(false) })),
        };
        BodyData::of(body).profile.publish(arena.put(profile))
    }

    pub(crate) fn counters_at(&self, bci: u32) -> &'static [AtomicU32] {
        let start = self.counter_bcis.partition_point(|&other| u32::from(other) < bci);
        let count = self.counter_bcis[start..].iter().take_while(|&&other| u32::from(other) == bci).count();
        &self.counters.get()[start..start + count]
    }

    pub(crate) fn record_at(&self, bci: u32) -> Option<&'static TypeRecord> {
        let types = self.types.get();
        types.binary_search_by_key(&bci, |record| record.bci.into()).ok().map(|index| &types[index])
    }

    pub(crate) fn handler_flag(&self, bci: u32) -> Option<&'static AtomicBool> {
        self.handlers.get().iter().find(|record| u32::from(record.bci) == bci).map(|record| &record.entered)
    }

    /// How often a conditional branch was taken, and how often not.
    pub fn branch(&self, bci: u32) -> Option<(u32, u32)> {
        let [taken, not_taken] = self.counters_at(bci) else { return None };
        Some((taken.load(Relaxed), not_taken.load(Relaxed)))
    }

    /// How often a switch chose each case, and then its default.
    pub fn switch(&self, bci: u32) -> impl ExactSizeIterator<Item = u32> + use<> {
        self.counters_at(bci).iter().map(|counter| counter.load(Relaxed))
    }

    pub fn types(&self, bci: u32) -> Option<Types> {
        let record = self.record_at(bci)?;
        let mut classes = SmallVec::<(ClassRef, u32), 2>::new();
        for (class, count) in record.rows.iter().filter_map(|row| Some((row.class.load()?, row.count.load(Relaxed)))) {
            // A race, or a row that was forgotten, can put one class in both rows.
            match classes.first_mut() {
                Some(first) if first.0 == class => first.1 = first.1.saturating_add(count),
                _ => classes.push((class, count)),
            }
        }
        let is_second_outdated = matches!(classes[..], [(_, earlier), (_, later)]
            if earlier < later / RATIO_TO_EARLIER_CLASS || later < earlier / RATIO_TO_LATER_CLASS);
        classes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        Some(Types {
            classes,
            is_second_outdated,
            other: record.other.load(Relaxed),
            null_seen: record.null_seen.load(Relaxed),
        })
    }

    /// Whether the handler that starts at `bci` has caught anything.
    pub fn handler_entered(&self, bci: u32) -> bool {
        self.handler_flag(bci).is_some_and(|entered| entered.load(Relaxed))
    }

    /// Must be called on every profile that outlives a class, before the class is freed.
    pub fn forget_classes(&self, is_unloading: impl Fn(ClassRef) -> bool) {
        for row in self.types.iter().flat_map(|record| &record.rows) {
            if row.class.load().is_some_and(&is_unloading) {
                row.class.store(None);
                row.count.store(0, Relaxed);
            }
        }
    }
}

/// Where [`record_class`] takes its record. Baseline code has no other use for the register.
pub(crate) const TYPE_RECORD: Reg = PC;

/// Emits the helper that counts the class of the object in the first argument register, or jumps to `throw_null`.
/// Returns its entry for an object in the first scratch register. Either way the class is left in that register.
pub(crate) fn record_class(asm: &mut Masm, throw_null: u32) -> Label {
    let row = |index: i32| TYPE_RECORD.at(offset!(TypeRecord, rows) + index * size_of::<TypeRow>() as i32);
    let class = |index| row(index).plus(offset!(TypeRow, class));
    let count_and_return = |asm: &mut Masm, counter| {
        asm.add_to_memory(U32, counter, 1);
        asm.return_to_caller();
    };
    let null = asm.near_label();
    asm.branch(Word, ARGUMENTS[0], Test::Equal, 0, null);
    asm.copy(SCRATCH, ARGUMENTS[0]);
    let in_scratch = asm.here();
    heap::load_class(asm, SCRATCH, SCRATCH);
    let found = [0, 1].map(|index| {
        let (found, next) = (asm.label(), asm.near_label());
        asm.branch(U32, SCRATCH, Test::NotEqual, class(index), next);
        asm.bind(found);
        count_and_return(asm, row(index).plus(offset!(TypeRow, count)));
        asm.bind(next);
        found
    });
    let free = [asm.near_label(), asm.near_label()];
    (0..).zip(free).for_each(|(index, free)| asm.branch(U32, class(index), Test::Equal, 0, free));
    count_and_return(asm, TYPE_RECORD.at(offset!(TypeRecord, other)));
    for ((index, free), found) in (0..).zip(free).zip(found) {
        asm.bind(free);
        asm.store(U32, class(index), SCRATCH);
        asm.jump(found);
    }
    asm.bind(null);
    asm.jump_to(throw_null);
    in_scratch
}
