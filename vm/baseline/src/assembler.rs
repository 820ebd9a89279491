//! What templates, adapters and wrappers ask of a processor. A port implements [`Assembler`], names its registers
//! and writes the few stubs that depend on the C convention.

use merapi_classfile::{BinaryOp, Comparison, Condition, Kind};

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Reg(pub u8);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct FloatReg(pub u8);

/// `base + (index << shift) + offset`.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Mem {
    pub base: Option<Reg>,
    pub index: Option<Reg>,
    pub shift: u8,
    pub offset: i32,
}

impl Mem {
    pub const fn absolute(address: u32) -> Self {
        Self { base: None, index: None, shift: 0, offset: address as i32 }
    }

    pub const fn indexed(self, index: Reg, shift: u8) -> Self {
        Self { index: Some(index), shift, ..self }
    }

    pub const fn plus(self, offset: i32) -> Self {
        Self { offset: self.offset + offset, ..self }
    }
}

impl Reg {
    pub const fn at(self, offset: i32) -> Mem {
        Mem { base: Some(self), index: None, shift: 0, offset }
    }
}

#[derive(Clone, Copy)]
pub enum Reference {
    /// The address of a place in the code itself.
    Inward,
    /// The distance to other code.
    Outward,
    /// The address of a [`Mem`] that has no base.
    Data,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Operand {
    Reg(Reg),
    Float(FloatReg),
    Mem(Mem),
    Const(i64),
}

impl Operand {
    /// The memory at `offset` from the address that this register or constant holds.
    pub fn at(self, offset: i32) -> Mem {
        match self {
            Self::Reg(reg) => reg.at(offset),
            Self::Const(address) => Mem::absolute(address as u32).plus(offset),
            _ => unreachable!("{self:?} cannot be a base"),
        }
    }

    pub fn reads(self, reg: Reg) -> bool {
        match self {
            Self::Reg(own) => own == reg,
            Self::Mem(mem) => mem.base == Some(reg) || mem.index == Some(reg),
            Self::Float(_) | Self::Const(_) => false,
        }
    }
}

macro_rules! operand_from {
    ($($source:ty => $variant:ident,)*) => {
        $(impl From<$source> for Operand {
            #[inline]
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        })*
    };
}

operand_from! { Reg => Reg, FloatReg => Float, Mem => Mem, i64 => Const, i32 => Const, u32 => Const, u8 => Const, }

/// The size of an integer, and how a load extends it to a whole word.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Size {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    Word,
}

impl Size {
    /// Of a field or an array element.
    pub fn in_heap(kind: Kind) -> Self {
        match kind {
            Kind::Boolean => Self::U8,
            Kind::Byte => Self::I8,
            Kind::Char => Self::U16,
            Kind::Short => Self::I16,
            Kind::Int | Kind::Float | Kind::Reference => Self::U32,
            Kind::Long | Kind::Double | Kind::Void => Self::Word,
        }
    }

    /// Of the part of a register or a frame's slot that holds the value.
    pub fn in_frame(kind: Kind) -> Self {
        if matches!(kind, Kind::Long | Kind::Double | Kind::Reference) { Self::Word } else { Self::U32 }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Test {
    Equal,
    NotEqual,
    Less,
    GreaterOrEqual,
    Greater,
    LessOrEqual,
    Below,
    AboveOrEqual,
    Above,
    BelowOrEqual,
    /// The operands have no set bit in common.
    NoBits,
    AnyBits,
}

impl From<Condition> for Test {
    fn from(condition: Condition) -> Self {
        match condition {
            Condition::Eq => Self::Equal,
            Condition::Ne => Self::NotEqual,
            Condition::Lt => Self::Less,
            Condition::Ge => Self::GreaterOrEqual,
            Condition::Gt => Self::Greater,
            Condition::Le => Self::LessOrEqual,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Label(pub u32);

/// Code has a hot part, and after it a cold part for slow paths.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Section {
    Hot,
    Cold,
}

/// Operations may use a register of their own, and `binary` may also change both scratch registers when it divides.
/// A `kind` is `Float` or `Double` unless a method says otherwise.
pub trait Assembler {
    fn label(&mut self) -> Label;
    /// A label that is bound within a few instructions of its uses, in their section.
    fn near_label(&mut self) -> Label;
    fn bind(&mut self, label: Label);
    fn section(&self) -> Section;
    fn switch_to(&mut self, section: Section);
    /// Aligns the hot section for an entry point that nothing falls into.
    fn align_entry(&mut self);
    /// Emits the label's address as four bytes of data.
    fn address_of(&mut self, label: Label);

    fn size(&self) -> usize;
    /// Where a bound label lies in the finished code.
    fn offset_of(&self, label: Label) -> u32;
    /// Writes the finished code, as it must be to run at `address`.
    fn finish(&self, destination: &mut [u8], address: u32);
    /// The offset of each four bytes of the finished code that depend on where something lies. Constants are left out.
    fn references(&self) -> impl Iterator<Item = (u32, Reference)>;

    fn jump(&mut self, target: Label);
    /// Jumps to the address that `target` is, or holds in a whole word.
    fn jump_to(&mut self, target: impl Into<Operand>);
    fn call(&mut self, target: impl Into<Operand>);
    /// Calls one of the [`Helpers`](crate::stubs::Helpers) that can fail.
    fn call_helper(&mut self, helper: u32, failed: Label);
    /// Jumps to the address at `index` in a table of [`Self::address_of`] entries.
    fn jump_through(&mut self, table: Label, index: Reg);
    fn branch(&mut self, size: Size, left: impl Into<Operand>, test: Test, right: impl Into<Operand>, target: Label);
    /// Subtracts one from a 32-bit counter, and jumps if the result is negative.
    fn count_down(&mut self, counter: Mem, negative: Label);
    /// Saves the return address and the frame pointer, and makes room for `size` bytes.
    fn enter_frame(&mut self, size: u32);
    fn leave_frame(&mut self);
    fn return_to_caller(&mut self);

    fn load(&mut self, size: Size, destination: Reg, source: impl Into<Operand>);
    fn store(&mut self, size: Size, destination: Mem, source: impl Into<Operand>);
    fn load_address(&mut self, destination: Reg, source: Mem);
    fn load_label(&mut self, destination: Reg, label: Label);
    fn add_to_memory(&mut self, size: Size, destination: Mem, amount: impl Into<Operand>);
    /// With Java's meaning. A divisor is not zero.
    fn binary(&mut self, op: BinaryOp, size: Size, destination: Reg, source: impl Into<Operand>);
    fn negate(&mut self, size: Size, value: Reg);
    /// Leaves -1, 0 or 1 in `left`.
    fn compare_longs(&mut self, left: Reg, right: Operand);
    /// Sets `destination` to 1 if the test passes, and else to 0.
    fn test_to_boolean(&mut self, size: Size, destination: Reg, left: Reg, test: Test, right: Operand);
    /// Stores `new` atomically if memory holds `expected`, and leaves in `expected` what it held. A full fence.
    fn compare_and_exchange(&mut self, size: Size, place: Mem, expected: Reg, new: Reg);
    /// Orders earlier stores before later loads. Every other order is kept by all loads and stores.
    fn fence(&mut self);

    fn load_float(&mut self, kind: Kind, destination: FloatReg, source: impl Into<Operand>);
    /// `op` is one of the four basic operations.
    fn float_binary(&mut self, op: BinaryOp, kind: Kind, destination: FloatReg, source: FloatReg);
    fn negate_float(&mut self, kind: Kind, value: FloatReg);
    fn square_root(&mut self, value: FloatReg);
    fn compare_floats(&mut self, comparison: Comparison, destination: Reg, left: FloatReg, right: FloatReg);
    fn integer_to_float(&mut self, from: Size, to: Kind, destination: FloatReg, source: Reg);
    /// Saturates, and gives zero for NaN.
    fn float_to_integer(&mut self, from: Kind, to: Size, destination: Reg, source: FloatReg);
    /// Converts to the other floating-point kind.
    fn change_precision(&mut self, from: Kind, value: FloatReg);

    fn here(&mut self) -> Label {
        let label = self.label();
        self.bind(label);
        label
    }

    fn copy(&mut self, destination: Reg, source: impl Into<Operand>) {
        self.load(Size::Word, destination, source);
    }
}

/// `offset_of!` as a displacement.
macro_rules! offset {
    ($type:ty, $($field:tt)+) => {
        std::mem::offset_of!($type, $($field)+) as i32
    };
}

pub(crate) use offset;
