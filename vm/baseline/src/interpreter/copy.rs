//! The execution copy: a body's bytecode as the interpreter runs it.
//!
//! Each instruction takes twice its length, so a place in the copy gives its bci by a subtraction. Its first byte is
//! the number of its handler. A handler for a sequence replaces only the first instruction's number, so a jump into
//! the middle still works. Operands are in native byte order and ready to use: a local is an offset from the frame
//! pointer, and a link or a branch target is an address.

use std::hint::select_unpredictable;
use std::sync::LazyLock;

use merapi_classfile::{ConstantPool, Instruction, InvokeKind, Kind, Literal, MethodDescriptor, Switch, opcode};
use merapi_layout::intrinsic::Intrinsic;
use merapi_layout::link::Link;
use merapi_runtime::BodyRef;

use super::forms::{self, Form, HANDLERS};
use crate::assembler::Size;
use crate::{frame, templates};

pub const COPY_SCALE: u32 = 2;

/// A byte: a call's slots, a field's kind, an increment, or the main operand of an instruction of length 1.
pub const SMALL_OPERAND: i32 = 1;
/// The main operand of longer instructions, and a switch's default target.
pub const OPERAND: i32 = 2;
/// The increment of a wide `iinc`, or how many cases a switch has.
pub const SECOND_OPERAND: i32 = 6;
/// A `tableswitch` has its lowest key here and then the targets; a `lookupswitch` has pairs of key and target.
pub const SWITCH_CASES: i32 = 10;

/// The place and size of the main operand of an instruction of this length.
pub fn main_operand(length: u8) -> (i32, Size) {
    match length {
        1 => (SMALL_OPERAND, Size::I8),
        2 => (OPERAND, Size::I16),
        _ => (OPERAND, Size::I32),
    }
}

fn put(cell: &mut [u8], at: i32, value: u32) {
    cell[at as usize..][..4].copy_from_slice(&value.to_ne_bytes());
}

fn put_switch(cell: &mut [u8], switch: Switch<'_>, address_of: impl Fn(u32) -> u32) -> u32 {
    put(cell, SECOND_OPERAND, switch.cases().len() as u32);
    let mut at = SWITCH_CASES;
    for (key, target) in switch.cases() {
        if !switch.is_table() || at == SWITCH_CASES {
            put(cell, at, key as u32);
            at += 4;
        }
        put(cell, at, address_of(target));
        at += 4;
    }
    address_of(switch.default())
}

fn wide_opcode(instruction: &Instruction<'_>) -> u8 {
    match *instruction {
        Instruction::Load(kind, _) if kind.slots() == 2 => forms::WIDE_LONG_LOAD,
        Instruction::Load(..) => forms::WIDE_LOAD,
        Instruction::Store(kind, _) if kind.slots() == 2 => forms::WIDE_LONG_STORE,
        Instruction::Store(..) => forms::WIDE_STORE,
        _ => forms::WIDE_INCREMENT,
    }
}

/// How to translate a common instruction without a branch, since the processor cannot predict what comes next in
/// code that it sees once. The operand is `base + scale * x`, where `x` is what follows the opcode.
#[derive(Clone, Copy)]
struct Recipe {
    /// Zero for an instruction that has to be decoded.
    length: u8,
    number: u8,
    small_operand: u8,
    /// Takes `x` from the four bytes after the opcode, with its sign.
    shift: u8,
    mask: i32,
    scale: i16,
    base: i16,
    /// Added to the base.
    origin: Origin,
}

#[derive(Clone, Copy)]
enum Origin {
    Zero,
    Links,
    Instruction,
}

static RECIPES: LazyLock<[Recipe; 256]> = LazyLock::new(|| std::array::from_fn(|opcode| Recipe::of(opcode as u8)));

impl Recipe {
    fn of(opcode: u8) -> Self {
        use Instruction::*;
        let decoded = Self {
            length: 0,
            number: 0,
            small_operand: 0,
            shift: 16,
            mask: -1,
            scale: 0,
            base: 0,
            origin: Origin::Zero,
        };
        let Some(instruction) = Instruction::prototype(opcode) else { return decoded };
        let length = opcode::TABLE[usize::from(opcode)].length;
        let plain = Self { length, number: Form { opcode, detail: Kind::Void }.number(), ..decoded };
        let link = Self { mask: 0xffff, scale: size_of::<Link>() as i16, origin: Origin::Links, ..plain };
        match instruction {
            Const(Literal::Int(_)) if length > 1 => Self { shift: 40 - 8 * length, scale: 1, ..plain },
            Const(Literal::Int(value)) => Self { small_operand: value as u8, ..plain },
            Const(Literal::Long(value)) => Self { small_operand: value as u8, ..plain },
            Load(kind, index) | Store(kind, index) => {
                let base = frame::value_of_local(index, kind).offset as i16;
                Self { small_operand: base as u8, shift: 24, mask: 0xff, scale: -8, base, ..plain }
            }
            If(..) | IfInts(..) | IfReferences(..) | IfNull(..) | Goto(_) if length == 3 => {
                Self { scale: COPY_SCALE as i16, origin: Origin::Instruction, ..plain }
            }
            Invoke(InvokeKind::Dynamic, _) => decoded,
            New(_) | NewReferenceArray(_) | CheckCast(_) | InstanceOf(_) => link,
            GetStatic(_) | PutStatic(_) | GetField(_) | PutField(_) | Invoke(..) => link,
            Goto(_) | Increment(..) | Ldc(_) | Ldc2(_) | Return(_) | NewMultiArray(..) => decoded,
            NewArray(_) | ArrayStore(Kind::Byte) => decoded,
            _ => plain,
        }
    }
}

struct Translation {
    body: BodyRef,
    pool: ConstantPool<'static>,
    bytecode: &'static [u8],
    start: u32,
}

impl Translation {
    /// Returns the instruction's length.
    #[inline]
    fn follow(&self, recipe: &Recipe, bci: usize, cell: &mut [u8]) -> usize {
        let byte = |at| self.bytecode.get(bci + at).copied().unwrap_or(0);
        let (opcode, x) = (byte(0), i32::from_be_bytes([byte(1), byte(2), 0, 0]) >> recipe.shift & recipe.mask);
        let origin = [0, self.body.head.links, self.start + COPY_SCALE * bci as u32][recipe.origin as usize];
        put(cell, OPERAND, origin.wrapping_add_signed(i32::from(recipe.base) + i32::from(recipe.scale) * x));
        (cell[0], cell[SMALL_OPERAND as usize]) = (recipe.number, recipe.small_operand);
        if let opcode::GETSTATIC..=opcode::INVOKEINTERFACE = opcode {
            self.describe_member(opcode, x as u16, cell);
        }
        recipe.length.into()
    }

    #[inline]
    fn describe_member(&self, opcode: u8, index: u16, cell: &mut [u8]) {
        let descriptor = self.pool.descriptor(index);
        let (detail, small_operand) = if opcode <= opcode::PUTFIELD {
            (Kind::of(descriptor), Kind::of(descriptor) as u8)
        } else {
            let descriptor = MethodDescriptor::new(descriptor);
            let has_receiver = !matches!(opcode, opcode::INVOKESTATIC | opcode::INVOKEDYNAMIC);
            (descriptor.return_kind(), (descriptor.parameter_slots() as u8).wrapping_add(has_receiver.into()))
        };
        (cell[0], cell[SMALL_OPERAND as usize]) = (Form { opcode, detail }.number(), small_operand);
    }

    fn return_form(&self) -> Form {
        let method = self.body.method();
        let opcode = match method.intrinsic() {
            Some(Intrinsic::ObjectInit) => forms::FINALIZING_RETURN,
            _ if method.access().is_synchronized() => forms::UNLOCKING_RETURN,
            _ => opcode::RETURN,
        };
        Form { opcode, detail: method.result_kind() }
    }

    /// Returns the instruction's length.
    fn decode(&self, bci: usize, cell: &mut [u8]) -> usize {
        use Instruction::*;
        let (instruction, next) = Instruction::decode(self.bytecode, bci as u32);
        let (length, is_wide) = (next as usize - bci, self.bytecode[bci] == opcode::WIDE);
        let address_of = |bci: u32| self.start + COPY_SCALE * bci;
        let link = |index: u16| self.body.head.links + u32::from(index) * size_of::<Link>() as u32;
        let opcode = if is_wide { wide_opcode(&instruction) } else { self.bytecode[bci] };
        let form = match instruction {
            Return(_) => self.return_form(),
            Ldc(index) => Form { opcode, detail: templates::constant_detail(self.pool, index) },
            _ => Form { opcode, detail: Kind::Void },
        };
        cell[0] = form.number();
        let operand = match instruction {
            Load(kind, index) | Store(kind, index) => frame::value_of_local(index, kind).offset as u32,
            Increment(index, amount) => {
                cell[SMALL_OPERAND as usize] = amount as u8;
                if is_wide {
                    put(cell, SECOND_OPERAND, i32::from(amount) as u32);
                }
                frame::local(index.into()).offset as u32
            }
            Goto(target) => address_of(target),
            Switch(switch) => put_switch(cell, switch, address_of),
            Ldc(index) if length == 2 => index.into(),
            Ldc(index) | Ldc2(index) => link(index),
            NewMultiArray(index, dimensions) => {
                cell[SMALL_OPERAND as usize] = dimensions;
                link(index)
            }
            Invoke(_, index) => {
                self.describe_member(opcode, index, cell);
                self.body.head.call_sites.at(self.body.call_site_index(bci as u32)).address()
            }
            NewArray(element) => element as u32,
            ArrayStore(_) => Kind::Boolean as u32,
            _ => 0,
        };
        put(cell, main_operand(length.min(3) as u8).0, operand);
        length
    }
}

/// The room that a body's copy needs. Each instruction may write past its end, where the next one then starts.
pub fn copy_size(body: BodyRef) -> usize {
    COPY_SCALE as usize * body.bytecode().len() + size_of::<u32>()
}

/// Fills `copy`, which stays where it is.
pub fn translate(body: BodyRef, copy: &mut [u8]) {
    let (bytecode, recipes) = (body.bytecode(), &*RECIPES);
    let translation = Translation { body, pool: body.pool(), bytecode, start: copy.as_ptr() as usize as u32 };
    let (mut bci, mut sequence_start, mut sequence) = (0, 0, 0);
    while let Some(&opcode) = bytecode.get(bci) {
        let (at, recipe) = (COPY_SCALE as usize * bci, &recipes[usize::from(opcode)]);
        let cell = &mut copy[at..];
        bci += if recipe.length == 0 { translation.decode(bci, cell) } else { translation.follow(recipe, bci, cell) };
        let extended = HANDLERS.extend(sequence, cell[0]);
        (sequence_start, sequence) = select_unpredictable(extended == 0, (at, cell[0]), (sequence_start, extended));
        copy[sequence_start] = sequence;
    }
}

/// What a body's copy says of the fields and methods that its instructions name. It is much nearer to hand than the
/// constant pool.
#[derive(Clone, Copy)]
pub struct Members(pub &'static [u8]);

impl Members {
    fn small_operand(self, bci: u32) -> u8 {
        self.0[(COPY_SCALE * bci) as usize + SMALL_OPERAND as usize]
    }

    pub fn field_kind(self, bci: u32) -> Kind {
        Kind::ALL[usize::from(self.small_operand(bci))]
    }

    /// Of a call, or of a `multianewarray`.
    pub fn argument_slots(self, bci: u32) -> usize {
        let opcode = || HANDLERS.first_form(self.0[(COPY_SCALE * bci) as usize]).opcode;
        match self.small_operand(bci) {
            // A call of 255 slots and a receiver verifies, though it never links.
            0 if !matches!(opcode(), opcode::INVOKESTATIC | opcode::INVOKEDYNAMIC) => 256,
            slots => slots.into(),
        }
    }

    /// `Int` stands for any result of one slot in an integer register.
    pub fn call_result(self, bci: u32) -> Kind {
        HANDLERS.first_form(self.0[(COPY_SCALE * bci) as usize]).detail
    }
}
