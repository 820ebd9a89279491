//! Replaces guards on values that are linear in a loop's counter by guards on the counter's first and last values.

use super::Editor;
use super::counted::{Counter, Place};
use crate::ir::*;

/// A guard that compares a linear value with an invariant one.
struct Check {
    block: BlockId,
    guard: Value,
    moving: Value,
    fixed: Value,
    /// Whether the value grows from one iteration to the next.
    rises: bool,
    /// Whether the loop's test comes first in an iteration.
    follows_test: bool,
    reason: Reason,
}

impl Editor<'_> {
    /// Says whether it added guards, which then also show that the loop ends. `must_end` asks for that much anyway.
    pub(super) fn remove_range_checks(&mut self, counter: &Counter, includes_branches: bool, must_end: bool) -> bool {
        let mut checks = self.linear_checks(counter);
        checks.retain(|check| includes_branches || check.reason == Reason::LoopBounds);
        let alignments = self.alignment_checks(counter);
        if checks.is_empty() && alignments.is_empty() && !must_end || self.entry_state().is_none() {
            return false;
        }
        let (first, bound) = (self.widen(counter.start), self.bound(counter));
        let last = if counter.step.abs() == 1 { bound } else { self.last_step(counter, first, bound) };
        let beyond = self.long_by(Binary::Add, last, counter.step);
        let mut extremes = vec![(beyond, counter.step > 0)];
        if counter.offset != 0 {
            extremes.push((self.long_by(Binary::Add, beyond, counter.offset), counter.step > 0));
            extremes.push((self.long_by(Binary::Add, first, counter.offset), counter.offset > 0));
        }
        extremes.into_iter().for_each(|(value, is_high)| self.require_int(value, is_high, Reason::LoopBounds));
        if counter.is_inequality {
            let (low, high) = if counter.step > 0 { (first, beyond) } else { (beyond, first) };
            self.require(!Condition::less(high, low), Reason::LoopBounds);
        }
        for check in checks {
            let farthest = if counter.step > 0 { Binary::Max } else { Binary::Min };
            let last =
                if check.follows_test { last } else { self.before(Op::Binary(farthest), Type::Long, &[first, beyond]) };
            let ends = [first, last].map(|end| self.evaluate(counter, check.moving, end));
            let [low, high] = if check.rises { ends } else { [ends[1], ends[0]] };
            self.cover(&check, low, high);
            self.graph[check.block].nodes.retain(|&value| value != check.guard);
        }
        for (block, guard, address, mask) in alignments {
            let address = self.evaluate(counter, address, first);
            let (misalignment, zero) = (self.long_by(Binary::And, address, mask), self.long(0));
            self.require(Condition::equal(misalignment, zero), Reason::LoopBounds);
            self.graph[block].nodes.retain(|&value| value != guard);
        }
        true
    }

    /// How often the loop runs, or else a number that is not positive.
    pub(super) fn trips(&mut self, counter: &Counter, first: Value, bound: Value) -> Value {
        let distance = self.before(Op::Binary(Binary::Sub), Type::Long, &[bound, first]);
        let distance = self.long_by(Binary::Add, distance, counter.step);
        self.long_by(Binary::Div, distance, counter.step)
    }

    /// The last value within `bound` that the counter takes.
    fn last_step(&mut self, counter: &Counter, first: Value, bound: Value) -> Value {
        let trips = self.trips(counter, first, bound);
        let covered = self.long_by(Binary::Mul, trips, counter.step);
        let beyond = self.before(Op::Binary(Binary::Add), Type::Long, &[first, covered]);
        self.long_by(Binary::Add, beyond, -counter.step)
    }

    fn linear_checks(&self, counter: &Counter) -> Vec<Check> {
        let mut checks = Vec::new();
        for &block in self.shape.blocks.iter().filter(|&&block| self.is_usual(block)) {
            let mut follows_test = match counter.test {
                Place::Branch(stay) => self.cfg.dominates(stay, block),
                Place::Guard(home, _) => home != block && self.cfg.dominates(home, block),
            };
            let reason = if self.runs_every_iteration(block) { Reason::LoopBounds } else { Reason::PartOfLoop };
            for &guard in &self.graph[block].nodes {
                let Node { op: Op::Guard(test, _), args, .. } = &self.graph[guard] else { continue };
                if counter.test == Place::Guard(block, guard) {
                    follows_test = true;
                    continue;
                }
                let (moving, fixed) = match test.relation {
                    Relation::Less if self.is_invariant(args[0]) => (args[1], args[0]),
                    Relation::Less => (args[0], args[1]),
                    Relation::Below if !test.negated => (args[0], args[1]),
                    _ => continue,
                };
                if let Some(slope) = self.slope(counter, moving).filter(|&slope| slope != 0 && self.is_invariant(fixed))
                {
                    let rises = (slope > 0) == (counter.step > 0);
                    checks.push(Check { block, guard, moving, fixed, rises, follows_test, reason });
                }
            }
        }
        checks
    }

    /// The guards that the low bits of a `Long` are zero, where no step changes those bits. Each comes with its block,
    /// the value and the bits.
    fn alignment_checks(&self, counter: &Counter) -> Vec<(BlockId, Value, Value, i64)> {
        const IS_EQUAL: Test = Test { relation: Relation::Equal, negated: false };
        let graph = &*self.graph;
        let check = |block, guard| {
            let Node { op: Op::Guard(IS_EQUAL, _), args: compared, .. } = &graph[guard] else { return None };
            let Node { op: Op::Binary(Binary::And), ty: Type::Long, args, .. } = &graph[compared[0]] else {
                return None;
            };
            let (mask, tested) = (graph.integer(args[1])?, &graph[args[0]]);
            // The library adds the alignment of a heap segment's array, as a higher bit.
            let is_marked = tested.op == Op::Binary(Binary::Or)
                && graph.integer(tested.args[1]).is_some_and(|bits| bits & mask == 0);
            let address = if is_marked { tested.args[0] } else { args[0] };
            let stride = self.slope(counter, address)? * counter.step;
            let is_steady = (0..1 << 16).contains(&mask) && mask & (mask + 1) == 0 && stride & mask == 0;
            (is_steady && graph.integer(compared[1]) == Some(0)).then_some((block, guard, address, mask))
        };
        let blocks = self.shape.blocks.iter().copied().filter(|&block| self.runs_every_iteration(block));
        blocks.flat_map(|block| graph[block].nodes.iter().filter_map(move |&guard| check(block, guard))).collect()
    }

    /// A linear value, without wrapping, when the counter is the `Long` `at`.
    fn evaluate(&mut self, counter: &Counter, value: Value, at: Value) -> Value {
        if value == counter.parameter {
            return at;
        }
        if self.is_invariant(value) {
            return self.as_long(value);
        }
        if let Some(narrow) = self.widened(value) {
            let exact = self.evaluate(counter, narrow, at);
            if narrow != counter.parameter {
                [false, true].into_iter().for_each(|is_high| self.require_int(exact, is_high, Reason::LoopBounds));
            }
            return exact;
        }
        let Node { op, args, .. } = self.graph[value].clone();
        let left = self.evaluate(counter, args[0], at);
        match self.factor(value) {
            Some(factor) => self.long_by(Binary::Mul, left, factor),
            None => {
                let right = self.evaluate(counter, args[1], at);
                self.before(op, Type::Long, &[left, right])
            }
        }
    }

    /// Makes the check for all values in `low..=high`. Each end is bounded on one side only, so that a loop that
    /// does not run at all usually passes.
    fn cover(&mut self, check: &Check, low: Value, high: Value) {
        let Node { op: Op::Guard(test, _), args, .. } = self.graph[check.guard].clone() else { return };
        let (fixed, is_long) = (self.as_long(check.fixed), self.graph[check.fixed].ty == Type::Long);
        if is_long {
            self.require_far_from_wrapping(low, check.reason);
        }
        if test.relation == Relation::Below {
            let zero = self.long(0);
            self.require(!Condition::less(low, zero), check.reason);
            return self.require(Condition::less(high, fixed), check.reason);
        }
        let is_on_left = args[0] == check.moving;
        let is_upper_bound = is_on_left != test.negated;
        let (worst, other) = if is_upper_bound { (high, low) } else { (low, high) };
        let (left, right) = if is_on_left { (worst, fixed) } else { (fixed, worst) };
        self.require(Condition { test, left, right }, check.reason);
        if !is_long {
            self.require_int(other, !is_upper_bound, check.reason);
        }
    }

    fn as_long(&mut self, value: Value) -> Value {
        if self.graph[value].ty == Type::Long { value } else { self.widen(value) }
    }

    /// Guards that a `Long` lies in `-limit..limit`.
    pub(super) fn require_within(&mut self, value: Value, limit: i64, reason: Reason) {
        let (shifted, size) = (self.long_by(Binary::Add, value, limit), self.long(2 * limit));
        self.require(Condition::below(shifted, size), reason);
    }

    /// Guards that no change of the counter can make a linear `Long` wrap.
    pub(super) fn require_far_from_wrapping(&mut self, value: Value, reason: Reason) {
        self.require_within(value, 1 << 61, reason);
    }

    /// Guards that a `Long` is not above, or not below, all `int`s.
    fn require_int(&mut self, value: Value, is_high: bool, reason: Reason) {
        let edge = self.long(if is_high { i32::MAX } else { i32::MIN }.into());
        self.require(!if is_high { Condition::less(edge, value) } else { Condition::less(value, edge) }, reason);
    }

    pub(super) fn require(&mut self, Condition { test, left, right }: Condition, reason: Reason) {
        let guard = self.before(Op::Guard(test, Failure { reason, site: self.site }), Type::Void, &[left, right]);
        self.graph[guard].state = self.entry_state;
    }
}
