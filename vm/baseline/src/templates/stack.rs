//! The operand stack as the generator sees it. A value stays in a register, in its local or as a constant until it is
//! used, and reaches its home in the frame only when something needs it there.
//!
//! A `long` or `double` takes two slots, and its value is in the upper one. Registers that a template pops or takes
//! stay its own until the instruction ends. Taking one may spill another, so a template takes all that it needs
//! before it branches.

use std::ops::Range;

use merapi_classfile::{Kind, StackOp};
use smallvec::SmallVec;

use super::Generator;
use crate::assembler::{Assembler, FloatReg, Mem, Operand, Reg, Size};
use crate::frame;
use crate::target::{ALLOCATABLE, ALLOCATABLE_FLOATS, FP};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
enum Place {
    Home,
    /// The lower slot of a `long` or `double`.
    Filler,
    /// A copy of the local at this offset from the frame pointer.
    Local(i32),
    Const(i64),
    Reg(Reg),
    Float(FloatReg),
}

#[derive(Clone, Copy)]
struct Entry {
    place: Place,
    is_non_null: bool,
}

impl From<Place> for Entry {
    fn from(place: Place) -> Self {
        Self { place, is_non_null: false }
    }
}

/// Between instructions only this many slots at the top can be away from home, which bounds the work and the code
/// that one instruction needs however deep the stack is.
const WINDOW: usize = 16;
/// The most slots that an instruction adds.
const MAX_GROWTH: usize = 2;

/// A bit for each integer register, and above those one for each floating-point register.
type Registers = u64;

fn register_bit(place: Place) -> Registers {
    match place {
        Place::Reg(reg) => 1 << reg.0,
        Place::Float(reg) => 1 << 32 << reg.0,
        _ => 0,
    }
}

/// A bit for each of the first 64 locals.
pub type Locals = u64;

fn local_bit(offset: i32) -> Locals {
    1u64.checked_shl(frame::local_index(offset)).unwrap_or(0)
}

#[derive(Clone)]
pub struct OperandStack {
    entries: Vec<Entry>,
    /// The home of the deepest slot.
    bottom: Mem,
    on_stack: Registers,
    held: Registers,
    pub non_null_locals: Locals,
}

impl OperandStack {
    pub fn new(bottom: Mem) -> Self {
        Self { entries: Vec::with_capacity(16), bottom, on_stack: 0, held: 0, non_null_locals: 0 }
    }

    /// Starts afresh with `depth` slots, all at home.
    pub fn reset(&mut self, depth: usize, non_null_locals: Locals) {
        self.entries.clear();
        self.entries.resize(depth, Place::Home.into());
        (self.on_stack, self.held, self.non_null_locals) = (0, 0, non_null_locals);
    }

    pub fn depth(&self) -> usize {
        self.entries.len()
    }

    pub fn home(&self, slot: usize) -> Mem {
        self.bottom.plus(-8 * slot as i32)
    }

    /// The word just above the home of the next slot to be pushed.
    pub fn top(&self) -> Mem {
        self.home(self.depth()).plus(8)
    }

    /// The slots that may be away from home.
    fn window(&self) -> Range<usize> {
        self.depth().saturating_sub(WINDOW + MAX_GROWTH)..self.depth()
    }

    /// Whether the top slot has a value that is not at home.
    pub fn top_is_cached(&self) -> bool {
        self.entries.last().is_some_and(|entry| !matches!(entry.place, Place::Home | Place::Filler))
    }

    fn operand(&self, slot: usize) -> Operand {
        match self.entries[slot].place {
            Place::Home | Place::Filler => self.home(slot).into(),
            Place::Local(offset) => FP.at(offset).into(),
            Place::Const(value) => value.into(),
            Place::Reg(reg) => reg.into(),
            Place::Float(reg) => reg.into(),
        }
    }

    fn set_place(&mut self, slot: usize, place: Place) {
        self.entries[slot].is_non_null = self.slot_is_non_null(slot);
        self.on_stack = self.on_stack & !register_bit(self.entries[slot].place) | register_bit(place);
        self.entries[slot].place = place;
    }

    fn push_entry(&mut self, entry: Entry) {
        self.on_stack |= register_bit(entry.place);
        self.entries.push(entry);
    }

    fn slot_is_non_null(&self, slot: usize) -> bool {
        let entry = self.entries[slot];
        entry.is_non_null || matches!(entry.place, Place::Local(at) if self.non_null_locals & local_bit(at) != 0)
    }

    /// `below` counts slots from the top.
    pub fn peek(&self, below: usize) -> Operand {
        self.operand(self.depth() - 1 - below)
    }

    pub fn is_non_null(&self, below: usize) -> bool {
        self.slot_is_non_null(self.depth() - 1 - below)
    }

    pub fn mark_non_null(&mut self, below: usize) {
        let slot = self.depth() - 1 - below;
        self.entries[slot].is_non_null = true;
        if let Place::Local(offset) = self.entries[slot].place {
            self.non_null_locals |= local_bit(offset);
        }
    }

    /// Pops one slot. Memory that it names is valid until the next push.
    pub fn pop_slot(&mut self) -> Operand {
        let operand = self.operand(self.depth() - 1);
        let bit = self.entries.pop().map_or(0, |entry| register_bit(entry.place));
        self.on_stack &= !bit;
        self.held |= bit;
        operand
    }

    pub fn drop_slots(&mut self, count: usize) {
        for _ in 0..count {
            self.pop_slot();
        }
    }
}

impl<T> Generator<T> {
    pub fn end_instruction(&mut self) {
        self.stack.held = 0;
        (self.stack.window().start..self.stack.depth().saturating_sub(WINDOW)).for_each(|slot| self.send_home(slot));
    }

    pub fn temporary(&mut self) -> Reg {
        let Place::Reg(reg) = self.take(ALLOCATABLE.into_iter().map(Place::Reg)) else { unreachable!() };
        reg
    }

    pub fn float_temporary(&mut self) -> FloatReg {
        let candidates = (0..ALLOCATABLE_FLOATS).map(|number| Place::Float(FloatReg(number)));
        let Place::Float(reg) = self.take(candidates) else { unreachable!() };
        reg
    }

    #[inline]
    fn take(&mut self, candidates: impl Iterator<Item = Place> + Clone) -> Place {
        let busy = self.stack.on_stack | self.stack.held;
        let place = candidates.clone().find(|&place| register_bit(place) & busy == 0).unwrap_or_else(|| {
            let wanted = candidates.map(register_bit).sum::<Registers>() & !self.stack.held;
            let slot = self.stack.window().find(|&slot| register_bit(self.stack.entries[slot].place) & wanted != 0);
            let slot = slot.expect("no template holds every register");
            let place = self.stack.entries[slot].place;
            self.send_home(slot);
            place
        });
        self.stack.held |= register_bit(place);
        place
    }

    /// Pushes a constant, a register that the template holds, or a word of memory.
    pub fn push(&mut self, kind: Kind, value: impl Into<Operand>) {
        let place = match value.into() {
            Operand::Reg(reg) => Place::Reg(reg),
            Operand::Float(reg) => Place::Float(reg),
            Operand::Const(value) => Place::Const(value),
            Operand::Mem(mem) if mem == FP.at(mem.offset) => Place::Local(mem.offset),
            Operand::Mem(mem) => {
                let reg = self.temporary();
                self.asm.copy(reg, mem);
                Place::Reg(reg)
            }
        };
        if kind.slots() == 2 {
            self.stack.push_entry(Place::Filler.into());
        }
        self.stack.push_entry(place.into());
    }

    pub fn push_non_null(&mut self, object: impl Into<Operand>) {
        self.push(Kind::Reference, object);
        self.stack.mark_non_null(0);
    }

    pub fn pop(&mut self, kind: Kind) -> Operand {
        let value = self.stack.pop_slot();
        self.stack.drop_slots(usize::from(kind.slots()) - 1);
        value
    }

    /// A register that the template may change: the operand itself if it is one.
    pub fn in_register(&mut self, size: Size, value: Operand) -> Reg {
        if let Operand::Reg(reg) = value {
            return reg;
        }
        let reg = self.temporary();
        self.asm.load(size, reg, value);
        reg
    }

    pub fn pop_register(&mut self, kind: Kind) -> Reg {
        let value = self.pop(kind);
        self.in_register(Size::in_frame(kind), value)
    }

    /// Pops a value into a register, extended as `size` says.
    pub fn pop_extended(&mut self, kind: Kind, size: Size) -> Reg {
        let value = self.pop(kind);
        let reg = if let Operand::Reg(reg) = value { reg } else { self.temporary() };
        if let Operand::Const(_) = value {
            self.asm.copy(reg, value);
            self.asm.load(size, reg, reg);
        } else {
            self.asm.load(size, reg, value);
        }
        reg
    }

    pub fn pop_float(&mut self, kind: Kind) -> FloatReg {
        let value = self.pop(kind);
        let reg = if let Operand::Float(reg) = value { reg } else { self.float_temporary() };
        self.asm.load_float(kind, reg, value);
        reg
    }

    /// Brings a slot into a register and leaves it on the stack, where a collection finds it.
    pub fn peek_register(&mut self, below: usize) -> Reg {
        let slot = self.stack.depth() - 1 - below;
        let reg = self.in_register(Size::Word, self.stack.operand(slot));
        self.stack.set_place(slot, Place::Reg(reg));
        self.stack.held |= register_bit(Place::Reg(reg));
        reg
    }

    /// Must come before a local changes. Its place may be known only at run time.
    pub fn detach_copies_of(&mut self, local: Mem) {
        let is_exact = local.index.is_none();
        for slot in self.stack.window() {
            if matches!(self.stack.entries[slot].place, Place::Local(offset) if !is_exact || offset == local.offset) {
                let held = self.stack.held;
                self.peek_register(self.stack.depth() - 1 - slot);
                self.stack.held = held;
            }
        }
        self.stack.non_null_locals &= if is_exact { !local_bit(local.offset) } else { 0 };
    }

    pub fn pop_into_local(&mut self, kind: Kind, local: Mem) {
        let is_non_null = self.stack.is_non_null(0);
        let value = self.pop(kind);
        self.detach_copies_of(local);
        self.asm.store(Size::Word, local, value);
        if is_non_null && local.index.is_none() {
            self.stack.non_null_locals |= local_bit(local.offset);
        }
    }

    pub fn shuffle(&mut self, op: StackOp) {
        let (pops, pushes) = op.shuffle();
        let base = self.stack.depth() - pops;
        for &source in pushes {
            if self.stack.entries[base + source].place == Place::Home {
                self.peek_register(pops - 1 - source);
            }
            self.stack.held |= register_bit(self.stack.entries[base + source].place);
        }
        let popped: SmallVec<Entry, 4> = self.stack.entries[base..].into();
        self.stack.drop_slots(pops);
        for &source in pushes {
            let mut entry = popped[source];
            // No register is in two slots.
            if register_bit(entry.place) & self.stack.on_stack != 0 {
                if let Place::Float(original) = entry.place {
                    let copy = self.float_temporary();
                    self.asm.load_float(Kind::Double, copy, original);
                    entry.place = Place::Float(copy);
                } else if let Place::Reg(original) = entry.place {
                    let copy = self.temporary();
                    self.asm.copy(copy, original);
                    entry.place = Place::Reg(copy);
                }
            }
            self.stack.push_entry(entry);
        }
    }

    fn copy_home(&mut self, slot: usize) {
        if !matches!(self.stack.entries[slot].place, Place::Home | Place::Filler) {
            self.asm.store(Size::Word, self.stack.home(slot), self.stack.operand(slot));
        }
    }

    fn send_home(&mut self, slot: usize) {
        if !matches!(self.stack.entries[slot].place, Place::Home | Place::Filler) {
            self.copy_home(slot);
            self.stack.set_place(slot, Place::Home);
        }
    }

    /// Sends every slot home.
    pub fn flush(&mut self) {
        self.stack.window().for_each(|slot| self.send_home(slot));
    }

    /// Runs `call` with a copy of every slot at home, and then takes back what a collection may have changed. What is
    /// known about the stack stays as it was, so this suits a path that is not always taken.
    pub fn with_stack_saved(&mut self, call: impl FnOnce(&mut Self)) {
        self.stack.window().for_each(|slot| self.copy_home(slot));
        call(self);
        for slot in self.stack.window() {
            let home = self.stack.home(slot);
            match self.stack.entries[slot].place {
                Place::Reg(reg) => self.asm.copy(reg, home),
                Place::Float(reg) => self.asm.load_float(Kind::Double, reg, home),
                // The collector skips a local that no instruction will load again.
                Place::Local(offset) => self.asm.store(Size::Word, FP.at(offset), home),
                Place::Home | Place::Filler | Place::Const(_) => {}
            }
        }
    }
}
