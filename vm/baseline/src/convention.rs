//! Where arguments and results travel, in the Java convention and in C's, which places them alike.

use merapi_classfile::Kind;
use smallvec::SmallVec;

use crate::assembler::{Assembler, FloatReg, Mem, Operand, Reg, Size};
use crate::target::STACK_ARGUMENTS_OFFSET;
use crate::target::{ARGUMENTS, FLOAT_ARGUMENTS, FLOAT_RESULT, FLOAT_SCRATCH, FP, Masm, RESULT, SCRATCH, SP};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Location {
    Reg(Reg),
    Float(FloatReg),
    /// A byte offset from the caller's stack pointer.
    Stack(i32),
}

impl Location {
    /// The argument as a callee sees it once it has made its frame.
    pub fn incoming(self) -> Operand {
        match self {
            Self::Reg(reg) => reg.into(),
            Self::Float(reg) => reg.into(),
            Self::Stack(offset) => FP.at(STACK_ARGUMENTS_OFFSET + offset).into(),
        }
    }
}

/// Hands out the locations of a call's arguments, in order.
#[derive(Default)]
pub struct Locations {
    integers: usize,
    floats: u8,
    stack: i32,
}

impl Locations {
    pub fn next(&mut self, kind: Kind) -> Location {
        if kind.is_floating() && self.floats < FLOAT_ARGUMENTS {
            self.floats += 1;
            Location::Float(FloatReg(self.floats - 1))
        } else if !kind.is_floating() && self.integers < ARGUMENTS.len() {
            self.integers += 1;
            Location::Reg(ARGUMENTS[self.integers - 1])
        } else {
            self.stack += 8;
            Location::Stack(self.stack - 8)
        }
    }

    /// The room that the arguments so far need on the stack.
    pub fn stack_size(&self) -> u32 {
        (self.stack as u32).next_multiple_of(16)
    }

    pub fn stack_size_for(kinds: impl Iterator<Item = Kind>) -> u32 {
        let mut locations = Self::default();
        kinds.for_each(|kind| _ = locations.next(kind));
        locations.stack_size()
    }
}

/// Each argument's location, and the slot that holds its value when the arguments are laid out as locals.
pub fn arguments_as_slots(kinds: impl Iterator<Item = Kind>) -> impl Iterator<Item = (Kind, Location, u32)> {
    let (mut locations, mut slots) = (Locations::default(), 0);
    kinds.map(move |kind| {
        slots += u32::from(kind.slots());
        (kind, locations.next(kind), slots - 1)
    })
}

pub fn result(kind: Kind) -> Operand {
    if kind.is_floating() { FLOAT_RESULT.into() } else { RESULT.into() }
}

/// Moves values to their locations as if all at once. Room on the stack has been made.
pub fn place_arguments(asm: &mut Masm, arguments: &[(Operand, Location)]) {
    // Most calls can load their arguments in order: all in integer registers, and none overwritten before it is read.
    let can_go_in_order = |(index, argument): (usize, &(Operand, Location))| {
        let Location::Reg(reg) = argument.1 else { return false };
        !arguments[index + 1..].iter().any(|(later, _)| later.reads(reg))
    };
    if arguments.iter().enumerate().all(can_go_in_order) {
        for &(value, location) in arguments {
            if let Location::Reg(reg) = location {
                asm.copy(reg, value);
            }
        }
        return;
    }
    let mut integers = SmallVec::<(Operand, Reg), 6>::new();
    let mut floats = SmallVec::<(Operand, FloatReg), 8>::new();
    for &(value, location) in arguments {
        match location {
            Location::Reg(reg) => integers.push((value, reg)),
            Location::Float(reg) => floats.push((value, reg)),
            Location::Stack(offset) => asm.store(Size::Word, SP.at(offset), value),
        }
    }
    let reads_float = |value, reg| value == Operand::Float(reg);
    shuffle(&mut floats, FLOAT_SCRATCH, reads_float, |reg, value| asm.load_float(Kind::Double, reg, value));
    shuffle(&mut integers, SCRATCH, Operand::reads, |reg, value| asm.copy(reg, value));
}

fn shuffle<R: Copy + Into<Operand>>(
    mut moves: &mut [(Operand, R)],
    spare: R,
    reads: impl Fn(Operand, R) -> bool,
    mut load: impl FnMut(R, Operand),
) {
    while !moves.is_empty() {
        let is_free = |&at: &usize| (0..moves.len()).all(|other| other == at || !reads(moves[other].0, moves[at].1));
        if let Some(free) = (0..moves.len()).find(is_free) {
            load(moves[free].1, moves[free].0);
            moves.swap(0, free);
            moves = &mut moves[1..];
        } else {
            // Only cycles are left, so no move reads the spare register.
            load(spare, moves[0].0);
            moves[0].0 = spare.into();
        }
    }
}

/// Places the integer arguments of a stub or a C function.
pub fn place_integers(asm: &mut Masm, values: &[Operand]) {
    let mut placed = ARGUMENTS.map(|reg| (Operand::Reg(reg), Location::Reg(reg)));
    placed.iter_mut().zip(values).for_each(|(argument, &value)| argument.0 = value);
    place_arguments(asm, &placed[..values.len()]);
}

/// Stores each incoming argument in the word that `slot` gives. The frame has been made.
pub fn store_arguments(asm: &mut Masm, kinds: impl Iterator<Item = Kind>, slot: impl Fn(u32) -> Mem) {
    // Those in registers go first, since a copy within memory may use an argument register.
    let mut on_stack = Vec::new();
    for (_, location, index) in arguments_as_slots(kinds) {
        match location {
            Location::Stack(_) => on_stack.push((index, location)),
            _ => asm.store(Size::Word, slot(index), location.incoming()),
        }
    }
    on_stack.into_iter().for_each(|(index, location)| asm.store(Size::Word, slot(index), location.incoming()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_assignment_of_four_registers_is_done_as_if_at_once() {
        for choice in 0..5u32.pow(4) {
            let source = |destination: u8| (choice / 5u32.pow(destination.into()) % 5) as u8;
            let mut moves: Vec<_> =
                (0..4).map(|destination| (Reg(source(destination)).into(), Reg(destination))).collect();
            let mut values: Vec<u8> = (0..6).collect();
            shuffle(&mut moves, Reg(5), Operand::reads, |destination, source| {
                let Operand::Reg(source) = source else { panic!("only registers were given") };
                values[usize::from(destination.0)] = values[usize::from(source.0)];
            });
            assert_eq!(values[..4], [0, 1, 2, 3].map(source));
        }
    }
}
