//! Building and changing a graph, and what may be done to each instruction.

use merapi_classfile::Kind;
use merapi_layout::object::{ARRAY_BASE_OFFSET, ARRAY_LENGTH_OFFSET};

use super::*;
use crate::vm::FieldInfo;

impl Graph {
    /// Adds an instruction that is in no block yet.
    pub(crate) fn add(&mut self, op: Op, ty: Type, args: &[Value], state: Option<StateId>) -> Value {
        self.nodes.push(Node { op, ty, args: Values::from(args), state });
        self.stamps.push(match op {
            Op::Constant(Constant::Int(value)) => Stamp::range(value.into(), value.into()),
            Op::Constant(Constant::Long(value)) => Stamp::range(value, value),
            _ => Stamp::any(ty),
        });
        Value(self.nodes.len() as u32 - 1)
    }

    pub(crate) fn append(&mut self, block: BlockId, op: Op, ty: Type, args: &[Value]) -> Value {
        let value = self.add(op, ty, args, None);
        self[block].nodes.push(value);
        value
    }

    pub(crate) fn add_constant(&mut self, constant: Constant) -> Value {
        self.add(Op::Constant(constant), constant.ty(), &[], None)
    }

    pub(crate) fn add_block(&mut self, frequency: f32) -> BlockId {
        self.blocks.push(Block { frequency, ..Block::default() });
        BlockId(self.blocks.len() as u32 - 1)
    }

    pub(crate) fn add_parameter(&mut self, block: BlockId, ty: Type) -> Value {
        let value = self.add(Op::Parameter, ty, &[], None);
        self[block].parameters.push(value);
        value
    }

    pub(crate) fn add_state(&mut self, state: FrameState) -> StateId {
        self.states.push(state);
        StateId(self.states.len() as u32 - 1)
    }

    /// A copy of `state` in which `map` has replaced each value. Outer states that do not change stay shared.
    pub(crate) fn map_state(&mut self, state: StateId, map: &impl Fn(Value) -> Value) -> StateId {
        let outer = self[state].outer.map(|outer| self.map_state(outer, map));
        if outer == self[state].outer && self[state].values().all(|value| map(value) == value) {
            return state;
        }
        let mut copy = FrameState { outer, ..self[state].clone() };
        copy.values_mut().for_each(|value| *value = map(*value));
        self.add_state(copy)
    }

    /// Visits what the block's terminator and those instructions that `counts` use, in frame states too.
    pub(crate) fn for_each_use(&self, block: BlockId, counts: impl Fn(&Node) -> bool, mut visit: impl FnMut(Value)) {
        let (block, mut last_state) = (&self[block], None);
        let nodes = block.nodes.iter().map(|&value| &self[value]).filter(|node| counts(node));
        nodes.clone().flat_map(|node| node.args.iter().copied()).chain(block.terminator.values()).for_each(&mut visit);
        for state in nodes.filter_map(|node| node.state).chain(block.terminator.state()) {
            if last_state.replace(state) != Some(state) {
                self.frames(state).flat_map(FrameState::values).for_each(&mut visit);
            }
        }
    }

    /// The value of an `Int` or `Long` constant.
    pub(crate) fn integer(&self, value: Value) -> Option<i64> {
        match self[value].op {
            Op::Constant(Constant::Int(value)) => Some(value.into()),
            Op::Constant(Constant::Long(value)) => Some(value),
            _ => None,
        }
    }

    /// The arguments of the jump that ends `block`.
    pub(crate) fn jump_arguments(&self, block: BlockId) -> &[Value] {
        match &self[block].terminator {
            Terminator::Jump(_, args) => args,
            _ => &[],
        }
    }
}

impl Terminator {
    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut Value> {
        let (list, fixed): (&mut [_], _) = match self {
            Self::Jump(_, args) => (args, [None, None]),
            Self::Branch(Condition { left, right, .. }, _) => (&mut [], [Some(left), Some(right)]),
            Self::Switch { key: value, .. } | Self::Return(Some(value)) | Self::Throw(value) => {
                (&mut [], [Some(value), None])
            }
            Self::Try { .. } | Self::Return(None) | Self::Deoptimize(..) | Self::Unreachable => (&mut [], [None, None]),
        };
        list.iter_mut().chain(fixed.into_iter().flatten())
    }

    pub(crate) fn successors_mut(&mut self) -> impl Iterator<Item = &mut BlockId> {
        let (cases, fixed): (&mut [_], _) = match self {
            Self::Jump(target, _) => (&mut [], [Some(target), None]),
            Self::Branch(_, [first, second]) | Self::Try { normal: first, handler: second } => {
                (&mut [], [Some(first), Some(second)])
            }
            Self::Switch { cases, default, .. } => (cases, [Some(default), None]),
            Self::Return(_) | Self::Throw(_) | Self::Deoptimize(..) | Self::Unreachable => (&mut [], [None, None]),
        };
        cases.iter_mut().map(|case| &mut case.1).chain(fixed.into_iter().flatten())
    }

    pub(crate) fn state(&self) -> Option<StateId> {
        match *self {
            Self::Deoptimize(_, state) => Some(state),
            _ => None,
        }
    }
}

impl Constant {
    /// An `Int`, which keeps the lower half, or a `Long`.
    pub(crate) fn integer(ty: Type, value: i64) -> Self {
        if ty == Type::Int { Self::Int(value as i32) } else { Self::Long(value) }
    }
}

impl Condition {
    pub(crate) fn new(relation: Relation, left: Value, right: Value) -> Self {
        Self { test: Test { relation, negated: false }, left, right }
    }

    pub(crate) fn equal(left: Value, right: Value) -> Self {
        Self::new(Relation::Equal, left, right)
    }

    pub(crate) fn less(left: Value, right: Value) -> Self {
        Self::new(Relation::Less, left, right)
    }

    pub(crate) fn below(left: Value, right: Value) -> Self {
        Self::new(Relation::Below, left, right)
    }

    /// The condition of a guard, test or select.
    pub(crate) fn of(test: Test, args: &[Value]) -> Self {
        Self { test, left: args[0], right: args[1] }
    }

    pub(crate) fn negated_if(mut self, negate: bool) -> Self {
        self.test.negated ^= negate;
        self
    }
}

impl std::ops::Not for Condition {
    type Output = Self;

    fn not(self) -> Self {
        self.negated_if(true)
    }
}

impl Access {
    pub(crate) const ARRAY_LENGTH: Self = Self::at(Kind::Int, ARRAY_LENGTH_OFFSET, Location::Immutable);

    pub(crate) const fn at(kind: Kind, offset: u32, location: Location) -> Self {
        Self { kind, offset: offset as i32, indexed: false, shift: 0, is_volatile: false, location }
    }

    pub(crate) fn field(field: &FieldInfo) -> Self {
        let FieldInfo { holder, offset, .. } = *field;
        let location =
            if field.is_constant { Location::Final { holder, offset } } else { Location::Field { holder, offset } };
        Self { is_volatile: field.is_volatile, ..Self::at(field.kind, field.offset, location) }
    }

    pub fn element(kind: Kind) -> Self {
        let location = Location::Element(if kind == Kind::Boolean { Kind::Byte } else { kind });
        Self { indexed: true, shift: kind.size().ilog2() as u8, ..Self::at(kind, ARRAY_BASE_OFFSET, location) }
    }

    /// Whether it can be removed, repeated or moved, as long as no store intervenes.
    pub(crate) fn is_plain(self) -> bool {
        !self.is_volatile && !matches!(self.location, Location::Raw | Location::Any)
    }
}

impl Location {
    /// Whether writing here can change what a plain load reads at `read`.
    pub(crate) fn overlaps(self, read: Self) -> bool {
        match (self, read) {
            (_, Self::Immutable) | (Self::Any, Self::Final { .. }) => false,
            (Self::Any, _) | (Self::Raw, Self::Element(_)) => true,
            _ => self == read,
        }
    }
}

impl Op {
    /// Whether its result depends on its arguments alone. It may still rely on checks that come before it.
    pub(crate) fn is_pure(self) -> bool {
        match self {
            Self::Binary(_) | Self::Unary(_) | Self::Test(_) | Self::Select(_) => true,
            Self::FusedMultiplyAdd | Self::ClassOf | Self::MirrorOf | Self::CurrentThread => true,
            Self::Load(access) => access.location == Location::Immutable,
            Self::Helper(helper) => helper.is_pure(),
            _ => false,
        }
    }

    /// Whether it can go when nothing uses its result.
    pub(crate) fn is_removable(self) -> bool {
        match self {
            Self::Load(access) => access.is_plain(),
            Self::Helper(helper) => helper.writes().is_none(),
            Self::New { .. } | Self::Box(..) | Self::OsrSlot(_) | Self::ReadThread(_) => true,
            _ => self.is_pure(),
        }
    }

    /// What later loads must read afresh.
    pub(crate) fn writes(self) -> Option<Location> {
        match self {
            // A volatile store only releases, so later loads may still move before it.
            Self::Store(access) | Self::StoreWithoutBarrier(access) => Some(access.location),
            Self::Kernel { writes, .. } => writes.then_some(Location::Raw),
            Self::Load(access) => access.is_volatile.then_some(Location::Any),
            Self::Helper(helper) => helper.writes(),
            Self::WriteThread(_) => Some(Location::Raw),
            Self::Atomic(..) | Self::Fence | Self::CompilerFence | Self::MonitorEnter => Some(Location::Any),
            Self::Call(_) | Self::InitializeClass(_) => Some(Location::Any),
            _ => None,
        }
    }

    /// Whether running it twice differs from running it once.
    pub(crate) fn has_side_effect(self) -> bool {
        match self {
            Self::Load(_) | Self::Fence | Self::CompilerFence => false,
            Self::MonitorExit => true,
            _ => self.writes().is_some(),
        }
    }
}
