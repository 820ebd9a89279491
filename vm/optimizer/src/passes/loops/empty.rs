//! Replaces a counted loop that only steps its variables by their last values.

use super::Editor;
use super::counted::{Counter, Place};
use crate::ir::*;

impl Editor<'_> {
    /// By how much an integer parameter grows in each iteration, if by an invariant.
    fn increment(&self, parameter: Value, next: Value) -> Option<Value> {
        let Node { op: Op::Binary(Binary::Add), ty: Type::Int | Type::Long, args, .. } = &self.graph[next] else {
            return None;
        };
        let (_, other) = [(args[0], args[1]), (args[1], args[0])].into_iter().find(|sum| sum.0 == parameter)?;
        self.is_invariant(other).then_some(other)
    }

    /// The counter is known not to wrap.
    pub(super) fn skip_if_empty(&mut self, counter: &Counter) -> Option<()> {
        let (header, preheader) = (self.shape.header, self.shape.preheader);
        let Place::Branch(body) = counter.test else { return None };
        let is_idle = |op: Op| op.is_pure() || matches!(op, Op::Poll | Op::Checkpoint);
        (self.shape.blocks == [header, body] && self.ops().all(|(_, op)| is_idle(op))).then_some(())?;
        let exit = self.graph[header].terminator.successors().find(|&next| next != body)?;
        let steps = self.graph[header].parameters.iter().zip(self.graph.jump_arguments(body));
        let increments: Values = steps.map(|(&own, &next)| self.increment(own, next)).collect::<Option<_>>()?;

        let (first, bound) = (self.widen(counter.start), self.bound(counter));
        let trips = self.trips(counter, first, bound);
        let trips = self.long_by(Binary::Max, trips, 0);
        let mut values = Values::from(self.graph.jump_arguments(preheader));
        for (value, increment) in values.iter_mut().zip(increments) {
            let ty = self.graph[*value].ty;
            let trips = if ty == Type::Long { trips } else { self.before(Op::Unary(Unary::Convert), ty, &[trips]) };
            let growth = self.before(Op::Binary(Binary::Mul), ty, &[trips, increment]);
            *value = self.before(Op::Binary(Binary::Add), ty, &[*value, growth]);
        }
        self.poll().into_iter().for_each(|poll| self.graph[poll].op = Op::Checkpoint);
        self.graph[preheader].terminator = Terminator::Jump(header, values);
        self.graph[header].terminator = Terminator::Jump(exit, Values::new());
        (self.graph[header].loop_site, self.graph[header].frequency) = (None, self.graph[preheader].frequency);
        self.has_reshaped = true;
        Some(())
    }
}
