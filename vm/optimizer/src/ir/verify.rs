//! Checks the rules that passes and the back end rely on.

use super::*;
use crate::passes::Cfg;

impl Graph {
    /// Says what is wrong with the graph, if anything.
    pub fn verify(&self) -> Result<(), String> {
        let mut verifier = Verifier { graph: self, cfg: Cfg::new(self), places: vec![None; self.nodes.len()] };
        for &block in &self.order {
            let parameters = self[block].parameters.iter().map(|&value| (value, 0));
            for (value, position) in parameters.chain(self[block].nodes.iter().copied().zip(1..)) {
                if verifier.places[value.index()].replace((block, position)).is_some() {
                    return Err(format!("{:?} is defined twice", self[value]));
                }
            }
        }
        for (number, &block) in self.order.iter().enumerate() {
            verifier.check_block(block).map_err(|fault| format!("in b{number}: {fault}"))?;
        }
        Ok(())
    }
}

struct Verifier<'a> {
    graph: &'a Graph,
    cfg: Cfg,
    places: Vec<Option<(BlockId, usize)>>,
}

fn require(holds: bool, fault: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(fault.into()) }
}

impl Verifier<'_> {
    fn check_block(&self, id: BlockId) -> Result<(), String> {
        let (graph, block) = (self.graph, &self.graph[id]);
        for (&value, position) in block.nodes.iter().zip(1..) {
            let node = &graph[value];
            let checked = self.check_uses(node.args.iter().copied(), node.state, id, position);
            checked.and_then(|()| self.check_node(node)).map_err(|fault| format!("{node:?} {fault}"))?;
        }
        let terminator = &block.terminator;
        self.check_uses(terminator.values(), terminator.state(), id, usize::MAX)
            .map_err(|fault| format!("{terminator:?} {fault}"))?;
        let types = |values: &[Value]| values.iter().map(|&value| graph[value].ty).collect::<Vec<_>>();
        match terminator {
            Terminator::Jump(target, args) => {
                return require(types(args) == types(&graph[*target].parameters), "arguments do not match parameters");
            }
            Terminator::Branch(Condition { left, right, .. }, _) => {
                require(graph[*left].ty == graph[*right].ty, "a branch compares different types")?;
            }
            Terminator::Try { .. } => {
                let last = block.nodes.last().map(|&last| graph[last].op);
                require(matches!(last, Some(Op::Call(_))), "an exception edge has no call")?;
            }
            _ => {}
        }
        let is_private = |next: BlockId| graph[next].parameters.is_empty() && self.cfg.predecessors(next) == [id];
        require(terminator.successors().all(is_private), "a branch leads straight to a merge")
    }

    fn check_node(&self, node: &Node) -> Result<(), String> {
        let ty = |index: usize| self.graph[node.args[index]].ty;
        let is_well_typed = match node.op {
            Op::Binary(Binary::Shl | Binary::Shr | Binary::Ushr | Binary::RotateLeft) => {
                ty(0) == node.ty && ty(1) == Type::Int
            }
            Op::Binary(_) => ty(0) == node.ty && ty(1) == node.ty,
            Op::Test(_) | Op::Guard(..) => ty(0) == ty(1),
            Op::Select(_) => ty(0) == ty(1) && ty(2) == node.ty && ty(3) == node.ty,
            Op::Load(access) => node.args.len() == 1 + usize::from(access.indexed),
            Op::Store(access) | Op::StoreWithoutBarrier(access) => {
                ty(1 + usize::from(access.indexed)) == Type::of(access.kind)
            }
            Op::ClassOf | Op::MonitorEnter | Op::MonitorExit => ty(0) == Type::Reference,
            Op::Constant(_) | Op::Parameter | Op::Virtual => false,
            _ => true,
        };
        require(is_well_typed, "is ill-typed")?;
        let needs_state = matches!(node.op, Op::Guard(..) | Op::Call(_) | Op::Poll | Op::MonitorEnter)
            || matches!(node.op, Op::New { .. } | Op::NewArray(_) | Op::NewMultiArray | Op::InitializeClass(_));
        require(!needs_state || node.state.is_some(), "has no frame state")
    }

    fn check_uses(
        &self,
        mut values: impl Iterator<Item = Value>,
        state: Option<StateId>,
        block: BlockId,
        position: usize,
    ) -> Result<(), String> {
        let is_available = |value: Value| match self.places.get(value.index()) {
            Some(&Some((home, at))) => {
                if home == block {
                    at < position
                } else {
                    self.cfg.dominates(home, block)
                }
            }
            Some(None) => self.graph.constant(value).is_some(),
            None => false,
        };
        require(values.all(is_available), "uses a value that is not available")?;
        let Some(state) = state else { return Ok(()) };
        let is_virtual = |value| self.graph[state].objects.iter().any(|object| object.name == value);
        let mut named = self.graph.frames(state).flat_map(FrameState::values);
        require(named.all(|value| is_available(value) || is_virtual(value)), "has a state with a lost value")
    }
}
