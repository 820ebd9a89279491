//! Loops that run on vectors.

use merapi_classfile::Kind;
use smallvec::SmallVec;

use super::{Binary, Relation, Unary};

/// Does a number of a loop's iterations, as many at a time as a vector has lanes. Each step is done for all of those
/// before the next step is.
#[derive(Clone, Default, Debug)]
pub struct Kernel {
    /// In bytes.
    pub vector_size: u32,
    /// The kind of elements of each array.
    pub streams: Vec<Kind>,
    pub steps: Vec<Step>,
    pub reduction: Option<Reduction>,
}

#[derive(Clone, PartialEq, Debug)]
pub struct Step {
    pub op: Lanes,
    /// What each lane of the result holds. A `Byte` or `Short` lane holds the lowest bits of an `int`.
    pub lane: Kind,
    /// Earlier steps.
    pub args: SmallVec<usize, 4>,
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Lanes {
    /// These bits in every lane.
    Constant(u64),
    /// This scalar argument in every lane.
    Argument(usize),
    /// The number of the iteration, from zero.
    Iteration,
    /// The element so many places after the iteration's own, extended as its kind is.
    Load {
        stream: usize,
        distance: i32,
    },
    Store {
        stream: usize,
        distance: i32,
    },
    /// A shift's counts are less than the lanes' width. The bitwise operations also take floating-point lanes.
    Binary(Binary),
    ShiftBy(Binary, u8),
    /// A conversion to an integer gives the least one for whatever is out of range or NaN.
    Unary(Unary),
    FusedMultiplyAdd,
    /// `left, right, if it holds, if not`
    Select(Relation),
}

/// The kernel's result: one step's values in all iterations, combined in any order.
#[derive(Clone, Copy, Debug)]
pub struct Reduction {
    pub op: Binary,
    pub step: usize,
    /// The bits of the value that `op` ignores.
    pub neutral: u64,
}

/// What the machine's vectors can do.
#[derive(Clone, Copy, Debug)]
pub struct VectorUnit {
    /// In bytes.
    pub size: u32,
    /// The power of two of which a kernel's number of iterations must be a multiple, if the kernel can run at all.
    pub granule: fn(&Kernel) -> Option<u32>,
}
