//! Moves computations, loads and guards that are the same in every iteration to before the loop.
//!
//! A load may rely on an earlier check of its base or index without naming it. So it stays in the loop if any check
//! that stays has mentioned them.

use rustc_hash::FxHashSet;

use super::Editor;
use crate::ir::*;

const DEEPEST_EXPRESSION: u32 = 6;

#[derive(Default)]
struct Checks {
    /// The values that remaining checks mention, and the arrays whose length they mention.
    values: FxHashSet<Value>,
    lengths: FxHashSet<Value>,
    /// The arrays and indices whose range check has been moved.
    in_range: Vec<(Value, Value)>,
}

/// Calls `visit` on `value` and on what it is computed from, until one returns true.
fn any_source(graph: &Graph, value: Value, depth: u32, visit: &mut impl FnMut(Value) -> bool) -> bool {
    let node = &graph[value];
    let is_derived = matches!(node.op, Op::Binary(_) | Op::Unary(_) | Op::Test(_) | Op::Select(_) | Op::ClassOf);
    graph.constant(value).is_none()
        && (visit(value)
            || is_derived && depth > 0 && node.args.iter().any(|&arg| any_source(graph, arg, depth - 1, visit)))
}

/// The array whose length `value` is.
fn measured_array(graph: &Graph, value: Value) -> Option<Value> {
    (graph[value].op == Op::Load(Access::ARRAY_LENGTH)).then(|| graph[value].args[0])
}

impl Checks {
    fn mention(&mut self, graph: &Graph, value: Value) {
        any_source(graph, value, DEEPEST_EXPRESSION, &mut |source| {
            self.values.insert(source);
            self.lengths.extend(measured_array(graph, source));
            false
        });
    }

    fn mentions(&self, graph: &Graph, value: Value) -> bool {
        any_source(graph, value, DEEPEST_EXPRESSION, &mut |source| self.values.contains(&source))
    }

    /// Whether the instruction is safe without the checks that remain.
    fn permit(&self, graph: &Graph, node: &Node) -> bool {
        match node.op {
            Op::Load(access) if matches!(access.location, Location::Element(_)) => {
                let (array, index) = (node.args[0], node.args.get(1).copied());
                let position =
                    i64::from(access.offset - Access::element(access.kind).offset) / access.kind.size() as i64;
                let is_index =
                    |checked: Value| index.map_or(graph.integer(checked) == Some(position), |index| index == checked);
                let is_doubtful = self.lengths.contains(&array)
                    || matches!(graph[array].op, Op::NewArray(_))
                    || index.is_some_and(|index| self.mentions(graph, index));
                !self.values.contains(&array)
                    && (!is_doubtful || self.in_range.iter().any(|each| each.0 == array && is_index(each.1)))
            }
            Op::Load(_) | Op::ClassOf | Op::MirrorOf => !self.values.contains(&node.args[0]),
            Op::Binary(Binary::Div | Binary::Rem | Binary::UnsignedDiv | Binary::UnsignedRem) => {
                !self.mentions(graph, node.args[1])
            }
            _ => true,
        }
    }
}

impl Editor<'_> {
    /// `allows` says whether guards may be moved at the risk of failing for that reason.
    pub(super) fn hoist(&mut self, allows: &impl Fn(Reason) -> bool) -> bool {
        let mut written: Vec<Location> =
            self.ops().filter_map(|(_, op)| op.writes()).collect::<FxHashSet<_>>().into_iter().collect();
        written.sort_by_key(|&location| location != Location::Any);
        // A value that lives across a call is reloaded from the stack, which is no cheaper than most computations.
        let has_calls = self.ops().any(|(block, op)| matches!(op, Op::Call(_)) && self.is_usual(block));
        let has_state = self.poll().is_some();
        let permissions =
            [Reason::HoistedCheck, Reason::PartOfLoop].map(|reason| (has_state && allows(reason)).then_some(reason));
        let (mut checks, mut has_changed) = (Checks::default(), false);
        let (mut written_so_far, mut carried) = (Vec::<Location>::new(), Vec::new());
        for &block in &self.shape.blocks {
            let is_usual = self.is_usual(block);
            let guard_reason = permissions[usize::from(!self.runs_every_iteration(block))];
            // Making the entry state needs the header's poll in place.
            let mut nodes = self.graph[block].nodes.clone();
            nodes.retain(|&value| {
                let node = &self.graph[value];
                let can_move = match node.op {
                    Op::Guard(..) => guard_reason.is_some(),
                    _ if has_calls => false,
                    Op::Load(access) => {
                        access.is_plain() && !written.iter().any(|location| location.overlaps(access.location))
                    }
                    op => op.is_pure(),
                };
                let moves = is_usual
                    && can_move
                    && node.args.iter().all(|&arg| self.is_invariant(arg))
                    && checks.permit(self.graph, node);
                written_so_far.extend(node.op.writes().filter(|location| !written_so_far.contains(location)));
                if let Op::Load(access) = node.op
                    && !can_move
                    && !has_calls
                    && self.shape.is_innermost
                    && access.is_plain()
                    && !written_so_far.iter().any(|location| location.overlaps(access.location))
                    && node.args.iter().all(|&arg| self.is_invariant(arg))
                    && self.is_stored_every_iteration(access, &node.args)
                    && checks.permit(self.graph, node)
                {
                    carried.push(value);
                    return false;
                }
                if let Op::Guard(test, _) = node.op {
                    let (left, right) = (node.args[0], node.args[1]);
                    let Some(reason) = guard_reason.filter(|_| moves) else {
                        [left, right].into_iter().for_each(|operand| checks.mention(self.graph, operand));
                        return true;
                    };
                    if test == (Test { relation: Relation::Below, negated: false }) {
                        checks.in_range.extend(measured_array(self.graph, right).map(|array| (array, left)));
                    }
                    self.graph[value].state = self.entry_state();
                    self.graph[value].op = Op::Guard(test, Failure { reason, site: self.site });
                }
                if moves {
                    self.graph[self.shape.preheader].nodes.push(value);
                    self.is_variant[value.index()] = false;
                    // The stamp may have rested on a check that stays.
                    if matches!(self.graph[value].op, Op::Binary(_) | Op::Unary(_) | Op::Select(_)) {
                        self.graph.stamps[value.index()] = Stamp::any(self.graph[value].ty);
                    }
                    has_changed = true;
                }
                !moves
            });
            self.graph[block].nodes = nodes;
            if !matches!(self.graph[block].terminator, Terminator::Jump(..)) {
                self.graph[block].terminator.values().for_each(|operand| checks.mention(self.graph, operand));
            }
        }
        carried.iter().for_each(|&load| self.carry(load));
        has_changed || !carried.is_empty()
    }

    fn is_stored_every_iteration(&self, access: Access, address: &[Value]) -> bool {
        let blocks = self.shape.blocks.iter().filter(|&&block| self.runs_every_iteration(block));
        let mut nodes = blocks.flat_map(|&block| &self.graph[block].nodes).map(|&value| &self.graph[value]);
        nodes.any(|node| node.op == Op::Store(access) && node.args.starts_with(address))
    }

    /// Turns a load of what the last iteration stored into a parameter. The loads that feed it at the loop's end
    /// then give way to the stored value.
    fn carry(&mut self, load: Value) {
        let (Node { op, ty, args, .. }, stamp) = (self.graph[load].clone(), self.graph.stamps[load.index()]);

        for &block in self.shape.latches.iter().chain([&self.shape.preheader]) {
            let loaded = self.graph.append(block, op, ty, &args);
            self.graph.stamps[loaded.index()] = stamp;
            if let Terminator::Jump(_, args) = &mut self.graph[block].terminator {
                args.push(loaded);
            }
        }
        self.graph[load] = Node { op: Op::Parameter, ty, args: Values::new(), state: None };
        self.graph[self.shape.header].parameters.push(load);
    }
}
