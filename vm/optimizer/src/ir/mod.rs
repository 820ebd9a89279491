//! The SSA form: blocks with parameters, holding instructions in the order in which they run.

mod edit;
mod helper;
mod kernel;
mod op;
mod print;
mod stamp;
mod state;
mod verify;

use std::ops::{Index, IndexMut};

pub use helper::{Effect, Helper, Routine};
pub use kernel::{Kernel, Lanes, Reduction, Step, VectorUnit};
pub use op::{
    Access, Atomic, Binary, Callee, Constant, Failure, Location, Op, Reason, Relation, Test, Type, UNMARKED_BYTES,
    Unary,
};
use smallvec::SmallVec;
pub(crate) use stamp::Stamp;
pub use state::{BoxCache, FrameState, Recipe, Resume, VirtualField, VirtualObject};

macro_rules! id {
    ($(#[$meta:meta])* $id:ident indexes $field:ident: $item:ty) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Debug)]
        pub struct $id(pub u32);

        impl $id {
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$id> for Graph {
            type Output = $item;
            #[inline]
            fn index(&self, id: $id) -> &$item {
                &self.$field[id.index()]
            }
        }

        impl IndexMut<$id> for Graph {
            #[inline]
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$field[id.index()]
            }
        }
    };
}

id!(
    /// An instruction, and its result.
    Value indexes nodes: Node
);
id!(BlockId indexes blocks: Block);
id!(StateId indexes states: FrameState);

impl Value {
    /// No value: a dead slot.
    pub const NONE: Self = Self(u32::MAX);
}

pub type Values = SmallVec<Value, 4>;

/// Index it with a [`Value`], [`BlockId`] or [`StateId`]. The vectors also hold entries that nothing uses any more.
#[derive(Clone, Default, Debug)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub blocks: Vec<Block>,
    pub states: Vec<FrameState>,
    pub kernels: Vec<Kernel>,
    /// The live blocks in reverse postorder. The first is the entry, to which nothing jumps. Its parameters are the
    /// method's, or for on-stack replacement the buffer's address.
    pub order: Vec<BlockId>,
    /// What holds of each value wherever it is used.
    pub(crate) stamps: Vec<Stamp>,
    pub(crate) has_irreducible_loop: bool,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub ty: Type,
    pub args: Values,
    pub state: Option<StateId>,
}

#[derive(Clone, Default, Debug)]
pub struct Block {
    pub parameters: Vec<Value>,
    pub nodes: Vec<Value>,
    pub terminator: Terminator,
    /// How often it runs for each entry into the method, by estimate.
    pub frequency: f32,
    /// Whether it belongs out of line.
    pub is_cold: bool,
    /// For the target of a back edge, the loop's first instruction.
    pub loop_site: Option<crate::vm::Site>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Condition {
    pub test: Test,
    pub left: Value,
    pub right: Value,
}

/// Only `Jump` passes arguments. The target of any other terminator has no parameters and no other predecessor,
/// though several cases of one switch may share it.
#[derive(Clone, Default, Debug)]
pub enum Terminator {
    Jump(BlockId, Values),
    /// To the first block if the condition holds, else to the second.
    Branch(Condition, [BlockId; 2]),
    /// On an `Int`. The cases are in ascending order.
    Switch {
        key: Value,
        cases: Vec<(i32, BlockId)>,
        default: BlockId,
    },
    /// The block's last instruction is a call. Its result exists only in `normal`, and if it throws, `handler` runs.
    Try {
        normal: BlockId,
        handler: BlockId,
    },
    Return(Option<Value>),
    /// Leaves the method with an exception, which is not null. No handler or lock in the method is concerned.
    Throw(Value),
    Deoptimize(Failure, StateId),
    /// After a call that always throws.
    #[default]
    Unreachable,
}

impl Terminator {
    /// A switch's target appears once for each of its cases.
    pub fn successors(&self) -> impl DoubleEndedIterator<Item = BlockId> {
        let (cases, fixed): (&[_], _) = match *self {
            Self::Jump(target, _) => (&[], [Some(target), None]),
            Self::Branch(_, [first, second]) | Self::Try { normal: first, handler: second } => {
                (&[], [Some(first), Some(second)])
            }
            Self::Switch { ref cases, default, .. } => (cases, [Some(default), None]),
            Self::Return(_) | Self::Throw(_) | Self::Deoptimize(..) | Self::Unreachable => (&[], [None, None]),
        };
        cases.iter().map(|case| case.1).chain(fixed.into_iter().flatten())
    }

    /// The values that it uses, without those of a frame state.
    pub fn values(&self) -> impl Iterator<Item = Value> {
        let (list, fixed): (&[_], _) = match *self {
            Self::Jump(_, ref args) => (args, [None, None]),
            Self::Branch(condition, _) => (&[], [Some(condition.left), Some(condition.right)]),
            Self::Switch { key: value, .. } | Self::Return(Some(value)) | Self::Throw(value) => {
                (&[], [Some(value), None])
            }
            Self::Try { .. } | Self::Return(None) | Self::Deoptimize(..) | Self::Unreachable => (&[], [None, None]),
        };
        list.iter().copied().chain(fixed.into_iter().flatten())
    }
}

impl Graph {
    pub fn entry(&self) -> BlockId {
        self.order[0]
    }

    pub fn constant(&self, value: Value) -> Option<Constant> {
        match self[value].op {
            Op::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    /// A state and its outer states, innermost first.
    pub fn frames(&self, state: StateId) -> impl Iterator<Item = &FrameState> {
        std::iter::successors(Some(&self[state]), |frame| frame.outer.map(|outer| &self[outer]))
    }
}
