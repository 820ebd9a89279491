//! The instructions. Each one's comment lists its arguments.

use merapi_classfile::Kind;
use merapi_layout::call::RuntimeCall;

use super::{BoxCache, Helper};
use crate::vm::{ClassId, Dispatch, MethodId, ObjectId, Site};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub enum Type {
    Void,
    /// Also the address of a class.
    Int,
    /// Also a raw address, which never points into the heap.
    Long,
    Float,
    Double,
    /// The full address of an object, or zero.
    Reference,
}

/// Until the next safepoint, stores this far into a new object need no card mark.
pub const UNMARKED_BYTES: u32 = 4096;

impl Type {
    pub fn of(kind: Kind) -> Self {
        match kind {
            Kind::Void => Self::Void,
            Kind::Long => Self::Long,
            Kind::Float => Self::Float,
            Kind::Double => Self::Double,
            Kind::Reference => Self::Reference,
            Kind::Boolean | Kind::Byte | Kind::Char | Kind::Short | Kind::Int => Self::Int,
        }
    }

    pub fn is_floating(self) -> bool {
        matches!(self, Self::Float | Self::Double)
    }

    /// Whether it takes two slots in a frame.
    pub fn is_wide(self) -> bool {
        matches!(self, Self::Long | Self::Double)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, serde::Serialize, serde::Deserialize)]
pub enum Constant {
    Int(i32),
    Long(i64),
    /// As bits.
    Float(u32),
    Double(u64),
    Null,
    Object(ObjectId),
    /// A class's address, as an `Int`.
    Class(ClassId),
}

impl Constant {
    pub fn ty(self) -> Type {
        match self {
            Self::Int(_) | Self::Class(_) => Type::Int,
            Self::Long(_) => Type::Long,
            Self::Float(_) => Type::Float,
            Self::Double(_) => Type::Double,
            Self::Null | Self::Object(_) => Type::Reference,
        }
    }

    /// What a new object's fields hold.
    pub fn zero(ty: Type) -> Self {
        match ty {
            Type::Void | Type::Int => Self::Int(0),
            Type::Long => Self::Long(0),
            Type::Float => Self::Float(0),
            Type::Double => Self::Double(0),
            Type::Reference => Self::Null,
        }
    }
}

/// Both arguments have the result's type, but for the `Int` count of a shift or rotation, of which only the lowest 5
/// or 6 bits matter.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// An integer divisor is never zero, but `MIN / -1` must give `MIN`.
    Div,
    /// Integers only. The divisor is never zero, but `MIN % -1` must give zero.
    Rem,
    /// Integers only; the divisor is never zero.
    UnsignedDiv,
    UnsignedRem,
    Shl,
    Shr,
    Ushr,
    RotateLeft,
    And,
    Or,
    Xor,
    /// The upper half of the signed product of two `Long`s.
    MulHigh,
    /// As `Math.min`, for every numeric type.
    Min,
    Max,
}

/// The result has the argument's type, unless said otherwise.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Unary {
    Neg,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    /// To the nearest integer, and to even on a tie.
    Rint,
    LeadingZeros,
    TrailingZeros,
    BitCount,
    ReverseBytes,
    /// `i2b`
    ExtendByte,
    /// `i2s`
    ExtendShort,
    /// `Int` to `Long`, without its sign.
    ZeroExtend,
    /// Java's conversion from the argument's type to the result's.
    Convert,
    /// Between `Int` and `Float`, or `Long` and `Double`.
    Bitcast,
}

/// A relation between two values of one type.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Relation {
    /// These three are signed on integers, and false when either side is NaN.
    Equal,
    Less,
    LessOrEqual,
    /// Unsigned.
    Below,
    /// Between two classes. The right one is usually a constant.
    Subtype,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Test {
    pub relation: Relation,
    /// The test passes when the relation does not hold.
    pub negated: bool,
}

named! {
    /// Why optimised code gives up. The VM records it with its site and discards the code, and the next compilation
    /// does not speculate in that way there.
    Reason {
        NullCheck = "null_check",
        RangeCheck = "range_check",
        ClassCast = "class_cast",
        ArrayStore = "array_store",
        DivisionByZero = "division_by_zero",
        NegativeLength = "negative_length",
        /// An object was not of the class that the profile or the class hierarchy promised.
        TypeProfile = "type_profile",
        /// A cast or `instanceof` met its first null.
        UnexpectedNull = "unexpected_null",
        /// A branch or case was taken for the first time.
        Unreached = "unreached",
        /// The instruction is not resolved. This one can recur, since only resolving it helps.
        Unresolved = "unresolved",
        /// An intrinsic met arguments that it leaves to the library's code.
        Intrinsic = "intrinsic",
        /// A check that was moved before a loop failed. The site is the loop's header.
        HoistedCheck = "hoisted_check",
        /// A loop's bounds did not cover its range checks, or its counter could overflow.
        LoopBounds = "loop_bounds",
        /// Either of those two, for a check that only some iterations make.
        PartOfLoop = "part_of_loop",
        /// A loop was about to run for too long to do without its safepoint poll.
        LongLoop = "long_loop",
        /// A call without an exception edge threw. The site is that of the call's innermost frame.
        Exception = "exception",
    }
}

/// What to record when leaving optimised code. The frame state may resume earlier than `site`.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Failure {
    pub reason: Reason,
    pub site: Site,
}

/// Which accesses may touch the same memory. Only the optimiser cares.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Location {
    /// Never written once it can be read: an array's length, a class's metadata.
    Immutable,
    Field {
        holder: ClassId,
        offset: u32,
    },
    /// A field that only its class's constructors or initialiser write.
    Final {
        holder: ClassId,
        offset: u32,
    },
    /// `Kind::Byte` covers booleans.
    Element(Kind),
    /// Native memory or any array's elements, for `Unsafe`. Such an access stays where it is, or joins a kernel.
    Raw,
    /// Anything, for `Unsafe`. Such an access stays where it is.
    Any,
}

/// The address `base + offset + (index << shift)`, in the arguments `base` and, if `indexed`, `index`.
///
/// The base is a `Reference` (null only under `Unsafe`, with an absolute index), a `Long`, or a class. The index is a
/// `Long`, or an `Int` that is not negative.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Access {
    /// Loads extend small kinds as Java does (`Boolean` without a sign), and stores truncate. A `Reference` is narrow
    /// in memory.
    pub kind: Kind,
    pub offset: i32,
    pub indexed: bool,
    pub shift: u8,
    /// Sequentially consistent. Other accesses are still emitted in order, so they have the machine's ordering.
    pub is_volatile: bool,
    pub location: Location,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Atomic {
    /// `address.., expected, new`: gives the value that was there.
    CompareAndExchange,
    /// `address.., value`: gives the old value.
    Exchange,
    Add,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Callee {
    Java(MethodId, Dispatch),
    Runtime(RuntimeCall),
}

/// Instructions marked *safepoint* have a frame state. They may collect, be deoptimised on return, and throw: see
/// [`FrameState::catches`](super::FrameState::catches).
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Op {
    /// In no block: make it afresh at each use.
    Constant(Constant),
    /// A block's parameter.
    Parameter,
    /// In no block, and only in frame states: stands for one of [`FrameState::objects`](super::FrameState::objects).
    Virtual,
    /// `buffer`: a local from the buffer of on-stack replacement. Slot `max_locals` is the method's lock object.
    /// These come before any safepoint.
    OsrSlot(u32),
    /// `left, right`
    Binary(Binary),
    /// `value`
    Unary(Unary),
    /// `left, right, addend`, floating-point, rounded once.
    FusedMultiplyAdd,
    /// `left, right`: 1 if the test passes, else 0.
    Test(Test),
    /// `left, right, if it passes, if not`. The test is not `Subtype`.
    Select(Test),
    /// `left, right`: deoptimises to its frame state unless the test passes. Guards often share a state.
    Guard(Test, Failure),
    /// `address..`
    Load(Access),
    /// `address.., value`. A reference store marks the slot's card.
    Store(Access),
    /// A reference store that needs no card mark: of null, or into a new object (see [`UNMARKED_BYTES`]).
    StoreWithoutBarrier(Access),
    /// On an `Int`, `Long` or `Reference`, whose card it marks.
    Atomic(Atomic, Access),
    /// `iterations, each stream's array and first index.., scalars..`: one of [`Graph::kernels`](super::Graph::kernels).
    /// A `Long` index is an offset in bytes from an object or from null.
    Kernel { index: u32, writes: bool },
    /// Orders earlier stores before later loads.
    Fence,
    /// Emits nothing, but the optimiser moves no access across it.
    CompilerFence,
    /// `object`: emits nothing, but keeps the object reachable until here.
    KeepAlive,
    /// `object`, not null: its class.
    ClassOf,
    /// `class`: its `java.lang.Class`.
    MirrorOf,
    /// The `java.lang.Thread`, in code during which it cannot change.
    CurrentThread,
    /// The field of the thread's head at this offset, which any call may change.
    ReadThread(u16),
    /// `value`
    WriteThread(u16),
    /// *Safepoint.* A zeroed instance of an initialised class (or of one that this thread is initialising).
    New { class: ClassId, size: u32 },
    /// *Safepoint.* `array class, length`: a zeroed array of such elements. The length is not negative.
    NewArray(Kind),
    /// *Safepoint.* `array class, lengths..`
    NewMultiArray,
    /// *Safepoint.* Calls `RuntimeCall::InitializeClass` unless the class is initialised.
    InitializeClass(ClassId),
    /// *Safepoint.* `object`, not null. Its state resumes with the lock held.
    MonitorEnter,
    /// `object`, not null. With a state it is a *safepoint*. Without one the thread is known to hold the lock, and
    /// the slow path must neither collect nor throw.
    MonitorExit,
    /// *Safepoint.* The check of the thread's poll word, first in a loop's header. The back end adds the entry's.
    Poll,
    /// *Safepoint.* `arguments..`. The holder of a static method is initialised, or being initialised.
    Call(Callee),
    /// `arguments..`: a call in the C convention that neither collects nor throws.
    Helper(Helper),
    /// First in a handler block: takes the exception from the thread, and clears it there.
    CaughtException,
    /// Offers later passes a frame state to resume at. None is left in a finished graph.
    Checkpoint,
    /// `value`: the class's `valueOf`, with a state for allocating. None is left in a finished graph.
    Box(ClassId, BoxCache),
}
