//! Gives a loop that walks memory with a `long` an `int` counter, so that the passes for counted loops apply to it.

use super::Editor;
use super::counted::Place;
use crate::ir::*;

/// Leaves room in an `int` for a step past the limit.
const LONGEST_DISTANCE: i64 = (1 << 31) - (1 << 18);

impl Editor<'_> {
    /// The new counter is the distance from the old one's start. Frame states keep the old one.
    pub(super) fn narrow_counter(&mut self) -> bool {
        let is_raw = |op| matches!(op, Op::Load(access) | Op::Store(access) if access.location == Location::Raw);
        let walks_memory = self.shape.is_innermost && self.ops().any(|(_, op)| is_raw(op)) && self.counter().is_none();
        let counter = walks_memory.then(|| self.counter_of_type(Type::Long)).flatten();
        let Some(counter) = counter.filter(|counter| !counter.is_inequality && self.entry_state().is_some()) else {
            return false;
        };
        self.require_far_from_wrapping(counter.start, Reason::LoopBounds);
        let distance = self.before(Op::Binary(Binary::Sub), Type::Long, &[counter.limit, counter.start]);
        self.require_within(distance, LONGEST_DISTANCE, Reason::LoopBounds);
        let limit = self.before(Op::Unary(Unary::Convert), Type::Int, &[distance]);

        let (shape, first_new) = (self.shape, self.graph.nodes.len());
        let [zero, offset, step] =
            [0, counter.offset, counter.step].map(|it| self.graph.add_constant(Constant::Int(it as i32)));
        let narrow = self.graph.add_parameter(shape.header, Type::Int);
        let widened = self.graph.add(Op::Unary(Unary::Convert), Type::Long, &[narrow], None);
        let wide = self.graph.add(Op::Binary(Binary::Add), Type::Long, &[widened, counter.start], None);
        let tested = self.graph.add(Op::Binary(Binary::Add), Type::Int, &[narrow, offset], None);

        let is_limit = |value: Value| value == counter.limit;
        let retest = |value: &mut Value| *value = if is_limit(*value) { limit } else { tested };
        let replace = |value: &mut Value| *value = if *value == counter.parameter { wide } else { *value };
        for &block in &shape.blocks {
            for value in self.graph[block].nodes.clone() {
                let is_test = counter.test == Place::Guard(block, value);
                self.graph[value].args.iter_mut().for_each(|arg| if is_test { retest(arg) } else { replace(arg) });
            }
            let terminator = &mut self.graph[block].terminator;
            let is_test =
                matches!(*terminator, Terminator::Branch(_, arms) if arms.map(Place::Branch).contains(&counter.test));
            terminator.values_mut().for_each(|arg| if is_test { retest(arg) } else { replace(arg) });
        }
        // The header's poll stays first.
        self.graph[shape.header].nodes.splice(1..1, [widened, wide, tested]);
        for &block in shape.latches.iter().chain([&shape.preheader]) {
            let is_entry = block == shape.preheader;
            let next = if is_entry {
                zero
            } else {
                self.graph.append(block, Op::Binary(Binary::Add), Type::Int, &[narrow, step])
            };
            if let Terminator::Jump(_, args) = &mut self.graph[block].terminator {
                args.push(next);
            }
        }
        self.is_variant.resize(first_new, false);
        self.is_variant.extend(self.graph.nodes[first_new..].iter().map(|node| !matches!(node.op, Op::Constant(_))));
        true
    }
}
