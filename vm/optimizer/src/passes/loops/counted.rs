//! Recognises loops that step an `int` towards a fixed limit, and values that move with it.

use super::Editor;
use crate::ir::*;

/// Keeps all the arithmetic on bounds far inside a `long`.
const LARGEST_FACTOR: i64 = 1 << 16;
const DEEPEST_EXPRESSION: u32 = 6;

/// The loop goes on while `parameter + offset` has not passed `limit`.
pub(super) struct Counter {
    pub parameter: Value,
    pub start: Value,
    pub step: i64,
    pub offset: i64,
    pub limit: Value,
    pub is_inclusive: bool,
    /// The test is `!=`, so the counter must start on the right side of the limit.
    pub is_inequality: bool,
    pub test: Place,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// A branch, by the block at which the loop goes on.
    Branch(BlockId),
    /// A guard, where the profile has never seen the loop end.
    Guard(BlockId, Value),
}

impl Counter {
    /// Whether the counter reaches its limit without wrapping, whatever the two are.
    pub fn is_surely_finite(&self, graph: &Graph) -> bool {
        let limit = graph.stamps[self.limit.index()];
        let overshoot = self.step - if self.is_inclusive { 0 } else { self.step.signum() };
        self.offset == 0
            && !self.is_inequality
            && Stamp::range(limit.low + overshoot, limit.high + overshoot).is_within(Stamp::any(Type::Int))
    }
}

/// `value` as something plus a constant.
pub(super) fn split_sum(graph: &Graph, value: Value) -> (Value, i64) {
    let Node { op, args, .. } = &graph[value];
    let constant = (*op == Op::Binary(Binary::Add)).then(|| graph.integer(args[1])).flatten();
    constant.map_or((value, 0), |constant| (args[0], constant))
}

impl Editor<'_> {
    pub(super) fn counter(&self) -> Option<Counter> {
        self.counter_of_type(Type::Int)
    }

    pub(super) fn counter_of_type(&self, ty: Type) -> Option<Counter> {
        let graph = &*self.graph;
        let blocks = self.shape.blocks.iter().copied().filter(|&block| self.runs_every_iteration(block));
        let branches = blocks.clone().filter_map(|block| match graph[block].terminator {
            Terminator::Branch(condition, [yes, no]) if self.contains(yes) != self.contains(no) => {
                let leaves = self.contains(no);
                Some((condition.negated_if(leaves), Place::Branch(if leaves { no } else { yes })))
            }
            _ => None,
        });
        let guards = blocks.flat_map(|block| graph[block].nodes.iter().map(move |&value| (block, value)));
        let guards = guards.filter_map(|(block, value)| match graph[value].op {
            Op::Guard(test, Failure { reason: Reason::Unreached, .. }) => {
                Some((Condition::of(test, &graph[value].args), Place::Guard(block, value)))
            }
            _ => None,
        });
        branches.chain(guards).find_map(|(condition, place)| self.counter_of(condition, place, ty))
    }

    /// `stays` is the condition under which the loop goes on.
    fn counter_of(&self, stays: Condition, test: Place, ty: Type) -> Option<Counter> {
        let is_on_left = self.is_invariant(stays.right);
        let (moving, limit) = if is_on_left { (stays.left, stays.right) } else { (stays.right, stays.left) };
        if self.graph[moving].ty != ty || !self.is_invariant(limit) {
            return None;
        }
        let (parameter, offset) = split_sum(self.graph, moving);
        let index = self.graph[self.shape.header].parameters.iter().position(|&each| each == parameter)?;
        let mut steps =
            self.shape.latches.iter().map(|&latch| split_sum(self.graph, self.graph.jump_arguments(latch)[index]));
        let (_, step) = steps.next().filter(|&first| first.0 == parameter && steps.all(|other| other == first))?;
        let (is_inclusive, is_inequality) = match stays.test {
            Test { relation: Relation::Less, negated } if (is_on_left != negated) == (step > 0) => (negated, false),
            Test { relation: Relation::Equal, negated: true } if step.abs() == 1 => (false, true),
            _ => return None,
        };
        let start = self.graph.jump_arguments(self.shape.preheader)[index];
        let counter = Counter { parameter, start, step, offset, limit, is_inclusive, is_inequality, test };
        (step != 0 && step.unsigned_abs().max(offset.unsigned_abs()) <= LARGEST_FACTOR as u64).then_some(counter)
    }

    /// A counter that does not wrap stays on one side of its start.
    pub(super) fn bound_counter(&mut self, counter: &Counter) {
        let start = self.graph.stamps[counter.start.index()];
        let stamp = &mut self.graph.stamps[counter.parameter.index()];
        if counter.step > 0 {
            stamp.low = start.low;
        } else {
            stamp.high = start.high;
        }
    }

    /// By how much an `Int` or a `Long` changes when the counter grows by one, if it is linear in the counter. A `Long`
    /// is so only as long as no `Int` that it widens wraps.
    pub(super) fn slope(&self, counter: &Counter, value: Value) -> Option<i64> {
        let is_integer = matches!(self.graph[value].ty, Type::Int | Type::Long);
        self.slope_within(counter, value, DEEPEST_EXPRESSION).filter(|_| is_integer)
    }

    /// As [`Self::slope`], where nothing but the counter is widened, so that nothing wraps unless that does.
    pub(super) fn exact_slope(&self, counter: &Counter, value: Value) -> Option<i64> {
        self.slope(counter, value).filter(|_| self.widens_only_counter(counter, value))
    }

    /// For a linear value, which bounds the recursion.
    fn widens_only_counter(&self, counter: &Counter, value: Value) -> bool {
        self.is_invariant(value)
            || self.widened(value).map_or_else(
                || self.graph[value].args.iter().all(|&arg| self.widens_only_counter(counter, arg)),
                |narrow| narrow == counter.parameter,
            )
    }

    /// The `Int` that `value` is as a `Long`.
    pub(super) fn widened(&self, value: Value) -> Option<Value> {
        let Node { op, ty, args, .. } = &self.graph[value];
        (*op == Op::Unary(Unary::Convert) && *ty == Type::Long && self.graph[args[0]].ty == Type::Int).then(|| args[0])
    }

    fn slope_within(&self, counter: &Counter, value: Value, depth: u32) -> Option<i64> {
        if value == counter.parameter || self.is_invariant(value) {
            return Some((value == counter.parameter).into());
        }
        if let Some(narrow) = self.widened(value) {
            return self.slope_within(counter, narrow, depth);
        }
        let Node { op: Op::Binary(op), args, .. } = &self.graph[value] else { return None };
        let left = self.slope_within(counter, args[0], depth.checked_sub(1)?)?;
        let slope = match op {
            Binary::Add => left + self.slope_within(counter, args[1], depth - 1)?,
            Binary::Sub => left - self.slope_within(counter, args[1], depth - 1)?,
            _ => left.checked_mul(self.factor(value)?)?,
        };
        (slope != 0 && slope.unsigned_abs() <= LARGEST_FACTOR as u64).then_some(slope)
    }

    /// The constant by which a product or shift multiplies.
    pub(super) fn factor(&self, value: Value) -> Option<i64> {
        let Node { op, ty, args, .. } = &self.graph[value];
        match op {
            Op::Binary(Binary::Mul) => self.graph.integer(args[1]),
            Op::Binary(Binary::Shl) => {
                Some(1 << (self.graph.integer(args[1])? & if *ty == Type::Int { 31 } else { 63 }))
            }
            _ => None,
        }
    }
}
