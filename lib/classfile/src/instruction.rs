//! Bytecode decoded into one normal form: short and `wide` variants are folded, and branch targets are absolute.

use crate::opcode::{self, *};
use crate::reader::u32_at;
use crate::{ConstantPool, Kind, MethodDescriptor, Reader};

/// A constant that the instruction itself holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Literal {
    Null,
    Int(i32),
    Long(i64),
    Float(f32),
    Double(f64),
}

impl Literal {
    pub fn kind(self) -> Kind {
        match self {
            Literal::Null => Kind::Reference,
            Literal::Int(_) => Kind::Int,
            Literal::Long(_) => Kind::Long,
            Literal::Float(_) => Kind::Float,
            Literal::Double(_) => Kind::Double,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum StackOp {
    Pop,
    Pop2,
    Dup,
    DupX1,
    DupX2,
    Dup2,
    Dup2X1,
    Dup2X2,
    Swap,
}

impl StackOp {
    /// How many slots it pops, and which of them it pushes, in order; 0 is the deepest one popped.
    #[inline]
    pub const fn shuffle(self) -> (usize, &'static [usize]) {
        match self {
            StackOp::Pop => (1, &[]),
            StackOp::Pop2 => (2, &[]),
            StackOp::Dup => (1, &[0, 0]),
            StackOp::DupX1 => (2, &[1, 0, 1]),
            StackOp::DupX2 => (3, &[2, 0, 1, 2]),
            StackOp::Dup2 => (2, &[0, 1, 0, 1]),
            StackOp::Dup2X1 => (3, &[1, 2, 0, 1, 2]),
            StackOp::Dup2X2 => (4, &[2, 3, 0, 1, 2, 3]),
            StackOp::Swap => (2, &[1, 0]),
        }
    }

    /// Performs it on a stack with one element per slot.
    #[inline]
    pub fn apply<Slot: Clone>(self, stack: &mut Vec<Slot>) {
        let (pops, pushes) = self.shuffle();
        let base = stack.len() - pops;
        for &source in pushes {
            stack.push(stack[base + source].clone());
        }
        stack.drain(base..base + pops);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    Shl,
    Shr,
    Ushr,
    And,
    Or,
    Xor,
}

impl BinaryOp {
    /// A shift's right operand is an `int` whatever the left one is.
    pub const fn is_shift(self) -> bool {
        matches!(self, BinaryOp::Shl | BinaryOp::Shr | BinaryOp::Ushr)
    }
}

/// A three-way comparison. `L` gives -1 for NaN, and `G` gives 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Comparison {
    Long,
    FloatL,
    FloatG,
    DoubleL,
    DoubleG,
}

impl Comparison {
    pub const fn kind(self) -> Kind {
        match self {
            Comparison::Long => Kind::Long,
            Comparison::FloatL | Comparison::FloatG => Kind::Float,
            Comparison::DoubleL | Comparison::DoubleG => Kind::Double,
        }
    }

    pub const fn nan_is_greater(self) -> bool {
        matches!(self, Comparison::FloatG | Comparison::DoubleG)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Condition {
    Eq,
    Ne,
    Lt,
    Ge,
    Gt,
    Le,
}

impl Condition {
    const ALL: [Condition; 6] = [Self::Eq, Self::Ne, Self::Lt, Self::Ge, Self::Gt, Self::Le];

    pub const fn negated(self) -> Condition {
        Self::ALL[self as usize ^ 1]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum InvokeKind {
    Virtual,
    Special,
    Static,
    Interface,
    Dynamic,
}

impl InvokeKind {
    pub const fn has_receiver(self) -> bool {
        !matches!(self, InvokeKind::Static | InvokeKind::Dynamic)
    }
}

/// A `tableswitch` or `lookupswitch`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Switch<'a> {
    /// From the default offset to the instruction's end.
    operands: &'a [u8],
    bci: u32,
    is_table: bool,
}

impl<'a> Switch<'a> {
    fn read(reader: &mut Reader<'a>, bci: u32, is_table: bool) -> Option<Self> {
        reader.take(!bci as usize & 3)?;
        let start = *reader;
        let (_default, first) = (reader.u32()?, reader.u32()? as i32);
        let size = if is_table {
            let high = reader.u32()? as i32;
            (high >= first).then(|| 4 * (high.abs_diff(first) as usize + 1))?
        } else {
            8 * usize::try_from(first).ok()?
        };
        reader.take(size)?;
        Some(Self { operands: reader.since(start), bci, is_table })
    }

    fn target_at(self, at: usize) -> u32 {
        self.bci.wrapping_add(u32_at(self.operands, at))
    }

    /// Whether the keys are consecutive, as in a `tableswitch`.
    pub fn is_table(self) -> bool {
        self.is_table
    }

    pub fn default(self) -> u32 {
        self.target_at(0)
    }

    /// Each key with its target, in ascending order of keys.
    pub fn cases(self) -> impl ExactSizeIterator<Item = (i32, u32)> + DoubleEndedIterator + Clone + use<'a> {
        let count = if self.is_table { (self.operands.len() - 12) / 4 } else { (self.operands.len() - 8) / 8 };
        (0..count).map(move |case| match self.is_table {
            true => (u32_at(self.operands, 4) as i32 + case as i32, self.target_at(12 + 4 * case)),
            false => (u32_at(self.operands, 8 + 8 * case) as i32, self.target_at(12 + 8 * case)),
        })
    }
}

/// One instruction. A `u16` is a constant pool index, except in `Load`, `Store`, `Increment` and `Ret`, where it is a
/// local. A `u32` is a target bci.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Instruction<'a> {
    Nop,
    Const(Literal),
    /// `ldc` or `ldc_w`.
    Ldc(u16),
    Ldc2(u16),
    Load(Kind, u16),
    Store(Kind, u16),
    Increment(u16, i16),
    /// `Kind::Byte` serves boolean arrays too.
    ArrayLoad(Kind),
    ArrayStore(Kind),
    Stack(StackOp),
    Binary(BinaryOp, Kind),
    Negate(Kind),
    /// From, to.
    Convert(Kind, Kind),
    Compare(Comparison),
    /// Compares an `int` with zero.
    If(Condition, u32),
    IfInts(Condition, u32),
    /// `Eq` or `Ne`.
    IfReferences(Condition, u32),
    /// `Eq` for `ifnull`, `Ne` for `ifnonnull`.
    IfNull(Condition, u32),
    Goto(u32),
    Jsr(u32),
    Ret(u16),
    Switch(Switch<'a>),
    Return(Kind),
    GetStatic(u16),
    PutStatic(u16),
    GetField(u16),
    PutField(u16),
    Invoke(InvokeKind, u16),
    New(u16),
    NewArray(Kind),
    /// `anewarray`, with the component's class.
    NewReferenceArray(u16),
    /// The array's class, and how many lengths are on the stack.
    NewMultiArray(u16, u8),
    ArrayLength,
    Throw,
    CheckCast(u16),
    InstanceOf(u16),
    MonitorEnter,
    MonitorExit,
}

/// The order in which typed opcodes are numbered.
const KINDS: [Kind; 8] =
    [Kind::Int, Kind::Long, Kind::Float, Kind::Double, Kind::Reference, Kind::Byte, Kind::Char, Kind::Short];

/// Each opcode's instruction, with zero for operands that follow the opcode. Switches and `wide` have `Nop`.
static PROTOTYPES: [Instruction<'static>; 202] = {
    let mut table = [Instruction::Nop; 202];
    let mut opcode = 0;
    while opcode < table.len() {
        table[opcode] = prototype(opcode as u8);
        opcode += 1;
    }
    table
};

const fn prototype(opcode: u8) -> Instruction<'static> {
    use {BinaryOp::*, Instruction::*, StackOp::*};
    macro_rules! from {
        ($first:expr) => {
            (opcode - $first) as usize
        };
    }
    match opcode {
        ACONST_NULL => Const(Literal::Null),
        ICONST_M1..=ICONST_5 => Const(Literal::Int(from!(ICONST_M1) as i32 - 1)),
        LCONST_0..=LCONST_1 => Const(Literal::Long(from!(LCONST_0) as i64)),
        FCONST_0..=FCONST_2 => Const(Literal::Float(from!(FCONST_0) as f32)),
        DCONST_0..=DCONST_1 => Const(Literal::Double(from!(DCONST_0) as f64)),
        BIPUSH | SIPUSH => Const(Literal::Int(0)),
        LDC | LDC_W => Ldc(0),
        LDC2_W => Ldc2(0),
        ILOAD..=ALOAD => Load(KINDS[from!(ILOAD)], 0),
        ILOAD_0..=ALOAD_3 => Load(KINDS[from!(ILOAD_0) / 4], from!(ILOAD_0) as u16 % 4),
        IALOAD..=SALOAD => ArrayLoad(KINDS[from!(IALOAD)]),
        ISTORE..=ASTORE => Store(KINDS[from!(ISTORE)], 0),
        ISTORE_0..=ASTORE_3 => Store(KINDS[from!(ISTORE_0) / 4], from!(ISTORE_0) as u16 % 4),
        IASTORE..=SASTORE => ArrayStore(KINDS[from!(IASTORE)]),
        POP..=SWAP => Stack([Pop, Pop2, Dup, DupX1, DupX2, Dup2, Dup2X1, Dup2X2, Swap][from!(POP)]),
        IADD..=DREM => Binary([Add, Sub, Mul, Div, Rem][from!(IADD) / 4], KINDS[from!(IADD) % 4]),
        INEG..=DNEG => Negate(KINDS[from!(INEG)]),
        ISHL..=LXOR => Binary([Shl, Shr, Ushr, And, Or, Xor][from!(ISHL) / 2], KINDS[from!(ISHL) % 2]),
        IINC => Increment(0, 0),
        I2L..=D2F => {
            let (from, other) = (from!(I2L) / 3, from!(I2L) % 3);
            Convert(KINDS[from], KINDS[if other < from { other } else { other + 1 }])
        }
        I2B..=I2S => Convert(Kind::Int, KINDS[5 + from!(I2B)]),
        LCMP..=DCMPG => {
            use Comparison::*;
            Compare([Long, FloatL, FloatG, DoubleL, DoubleG][from!(LCMP)])
        }
        IFEQ..=IFLE => If(Condition::ALL[from!(IFEQ)], 0),
        IF_ICMPEQ..=IF_ICMPLE => IfInts(Condition::ALL[from!(IF_ICMPEQ)], 0),
        IF_ACMPEQ..=IF_ACMPNE => IfReferences(Condition::ALL[from!(IF_ACMPEQ)], 0),
        IFNULL..=IFNONNULL => IfNull(Condition::ALL[from!(IFNULL)], 0),
        GOTO | GOTO_W => Goto(0),
        JSR | JSR_W => Jsr(0),
        RET => Ret(0),
        IRETURN..=ARETURN => Return(KINDS[from!(IRETURN)]),
        RETURN => Return(Kind::Void),
        GETSTATIC => GetStatic(0),
        PUTSTATIC => PutStatic(0),
        GETFIELD => GetField(0),
        PUTFIELD => PutField(0),
        INVOKEVIRTUAL..=INVOKEDYNAMIC => {
            use InvokeKind::*;
            Invoke([Virtual, Special, Static, Interface, Dynamic][from!(INVOKEVIRTUAL)], 0)
        }
        NEW => New(0),
        NEWARRAY => NewArray(Kind::Int),
        ANEWARRAY => NewReferenceArray(0),
        MULTIANEWARRAY => NewMultiArray(0, 0),
        ARRAYLENGTH => ArrayLength,
        ATHROW => Throw,
        CHECKCAST => CheckCast(0),
        INSTANCEOF => InstanceOf(0),
        MONITORENTER => MonitorEnter,
        MONITOREXIT => MonitorExit,
        _ => Nop,
    }
}

impl<'a> Instruction<'a> {
    /// What `opcode` does, with placeholders for the operands that follow it; for generating an interpreter.
    /// `None` for the switches, `wide` and undefined opcodes.
    pub fn prototype(opcode: u8) -> Option<Instruction<'static>> {
        (opcode::info(opcode)?.length != VARIES).then(|| PROTOTYPES[usize::from(opcode)])
    }

    /// Decodes verified code. Gives the instruction at `bci` and the next one's bci.
    #[inline]
    pub fn decode(code: &'a [u8], bci: u32) -> (Self, u32) {
        Self::try_decode(code, bci).expect("verified bytecode is well-formed")
    }

    /// Like `decode`, but `None` for an undefined or truncated instruction. Targets and indices are not checked.
    #[inline(always)]
    pub fn try_decode(code: &'a [u8], bci: u32) -> Option<(Self, u32)> {
        use Instruction::*;
        let mut reader = Reader::new(code.get(bci as usize..)?);
        let opcode = reader.u8()?;
        let mut instruction: Instruction<'a> = *PROTOTYPES.get(usize::from(opcode))?;
        if TABLE[usize::from(opcode)].length == 1 {
            return Some((instruction, bci + 1));
        }
        match &mut instruction {
            Const(value) if opcode == BIPUSH => *value = Literal::Int((reader.u8()? as i8).into()),
            Const(value) => *value = Literal::Int((reader.u16()? as i16).into()),
            Load(_, local) | Store(_, local) | Ret(local) => *local = reader.u8()?.into(),
            Increment(local, by) => (*local, *by) = (reader.u8()?.into(), (reader.u8()? as i8).into()),
            Ldc(index) if opcode == LDC => *index = reader.u8()?.into(),
            Invoke(InvokeKind::Interface | InvokeKind::Dynamic, index) => *index = (reader.u32()? >> 16) as u16,
            Ldc(index)
            | Ldc2(index)
            | GetStatic(index)
            | PutStatic(index)
            | GetField(index)
            | PutField(index)
            | Invoke(_, index)
            | New(index)
            | NewReferenceArray(index)
            | CheckCast(index)
            | InstanceOf(index) => {
                *index = reader.u16()?;
            }
            Goto(target) | Jsr(target) if opcode >= GOTO_W => *target = bci.wrapping_add(reader.u32()?),
            If(_, target)
            | IfInts(_, target)
            | IfReferences(_, target)
            | IfNull(_, target)
            | Goto(target)
            | Jsr(target) => *target = bci.wrapping_add_signed((reader.u16()? as i16).into()),
            NewArray(kind) => *kind = Kind::from_array_type(reader.u8()?)?,
            NewMultiArray(index, dimensions) => (*index, *dimensions) = (reader.u16()?, reader.u8()?),
            _ if opcode == WIDE => instruction = Self::read_wide(&mut reader)?,
            _ => instruction = Switch(self::Switch::read(&mut reader, bci, opcode == TABLESWITCH)?),
        }
        Some((instruction, (code.len() - reader.rest().len()) as u32))
    }

    fn read_wide(reader: &mut Reader<'a>) -> Option<Self> {
        let (opcode, local) = (reader.u8()?, reader.u16()?);
        Some(match opcode {
            ILOAD..=ALOAD => Self::Load(KINDS[usize::from(opcode - ILOAD)], local),
            ISTORE..=ASTORE => Self::Store(KINDS[usize::from(opcode - ISTORE)], local),
            IINC => Self::Increment(local, reader.u16()? as i16),
            RET => Self::Ret(local),
            _ => return None,
        })
    }

    /// The entry of the constant pool that it names.
    #[inline]
    pub fn pool_index(&self) -> Option<u16> {
        use Instruction::*;
        match *self {
            Ldc(index) | Ldc2(index) | CheckCast(index) | InstanceOf(index) | Invoke(_, index) => Some(index),
            New(index) | NewReferenceArray(index) | NewMultiArray(index, _) => Some(index),
            GetField(index) | PutField(index) | GetStatic(index) | PutStatic(index) => Some(index),
            _ => None,
        }
    }

    /// Whether execution can go on with the next instruction. After a `jsr` it does so only through a `ret`.
    #[inline]
    pub fn falls_through(&self) -> bool {
        !matches!(self, Self::Goto(_) | Self::Jsr(_) | Self::Ret(_) | Self::Switch(_) | Self::Return(_) | Self::Throw)
    }

    /// Calls `visit` with each explicit branch target; a switch gives its cases, then its default.
    #[inline]
    pub fn for_each_target(&self, mut visit: impl FnMut(u32)) {
        use Instruction::*;
        match *self {
            If(_, target)
            | IfInts(_, target)
            | IfReferences(_, target)
            | IfNull(_, target)
            | Goto(target)
            | Jsr(target) => visit(target),
            Switch(switch) => {
                switch.cases().for_each(|(_, target)| visit(target));
                visit(switch.default());
            }
            _ => {}
        }
    }

    /// How many stack slots it pops, and the kind of what it then pushes: `Void` for nothing.
    /// `Stack` counts as popping and pushing nothing; see [`StackOp::shuffle`].
    #[inline]
    pub fn operands_and_result(&self, pool: ConstantPool<'_>) -> (u16, Kind) {
        use Instruction::*;
        let field = |index| Kind::of(pool.descriptor(index));
        let (pops, result) = match *self {
            Nop | Increment(..) | Goto(_) | Ret(_) | Stack(_) => (0, Kind::Void),
            Const(value) => (0, value.kind()),
            Ldc(index) | Ldc2(index) => (0, pool.loadable_kind(index).unwrap_or(Kind::Void)),
            Load(kind, _) => (0, kind),
            Store(kind, _) | Return(kind) => (kind.slots(), Kind::Void),
            ArrayLoad(kind) => (2, kind),
            ArrayStore(kind) => (2 + kind.slots(), Kind::Void),
            Binary(op, kind) => (kind.slots() + if op.is_shift() { 1 } else { kind.slots() }, kind),
            Negate(kind) => (kind.slots(), kind),
            Convert(from, to) => (from.slots(), to),
            Compare(comparison) => (2 * comparison.kind().slots(), Kind::Int),
            If(..) | IfNull(..) | Switch(_) | Throw | MonitorEnter | MonitorExit => (1, Kind::Void),
            IfInts(..) | IfReferences(..) => (2, Kind::Void),
            Jsr(_) => (0, Kind::Int),
            GetStatic(index) => (0, field(index)),
            PutStatic(index) => (field(index).slots(), Kind::Void),
            GetField(index) => (1, field(index)),
            PutField(index) => (1 + field(index).slots(), Kind::Void),
            Invoke(kind, index) => {
                let descriptor = MethodDescriptor::new(pool.descriptor(index));
                (descriptor.parameter_slots() + u16::from(kind.has_receiver()), descriptor.return_kind())
            }
            New(_) => (0, Kind::Reference),
            NewArray(_) | NewReferenceArray(_) | CheckCast(_) => (1, Kind::Reference),
            NewMultiArray(_, dimensions) => (dimensions.into(), Kind::Reference),
            ArrayLength | InstanceOf(_) => (1, Kind::Int),
        };
        (pops, result.widened())
    }

    /// How many stack slots it pops, and how many it then pushes.
    #[inline]
    pub fn stack_effect(&self, pool: ConstantPool<'_>) -> (u16, u16) {
        if let Self::Stack(op) = self {
            let (pops, pushes) = op.shuffle();
            return (pops as u16, pushes.len() as u16);
        }
        let (pops, result) = self.operands_and_result(pool);
        (pops, result.slots())
    }
}

/// The instructions of verified code, each with its bci.
#[derive(Clone, Debug)]
pub struct Instructions<'a> {
    code: &'a [u8],
    bci: u32,
}

impl<'a> Instructions<'a> {
    pub fn new(code: &'a [u8]) -> Self {
        Self { code, bci: 0 }
    }

    /// The instructions that start in `range`.
    pub fn within(code: &'a [u8], range: std::ops::Range<u32>) -> Self {
        Self { code: &code[..range.end as usize], bci: range.start }
    }

    /// The bci of the instruction that comes next.
    pub fn next_bci(&self) -> u32 {
        self.bci
    }
}

impl<'a> Iterator for Instructions<'a> {
    type Item = (u32, Instruction<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (instruction, next) = Instruction::try_decode(self.code, self.bci)?;
        Some((std::mem::replace(&mut self.bci, next), instruction))
    }
}
