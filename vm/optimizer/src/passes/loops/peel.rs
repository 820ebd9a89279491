//! Runs a loop's first iterations before it, and splits a loop on a test that is the same in every iteration.

use super::Editor;
use super::counted::Counter;
use crate::ir::*;

/// The instructions that the copies may hold.
const PEELED_BUDGET: usize = 150;
/// For unswitching, those that both versions keep, and all.
const UNSWITCHED_BUDGET: usize = 100;
const LARGEST_UNSWITCHED: usize = 1000;
const WHOLE_BUDGET: usize = 256;
const MOST_WHOLE_TRIPS: i64 = 16;
/// A loop with fewer iterations, or that runs less often for each entry into the method, is not worth copying.
const FEWEST_TRIPS: f32 = 3.0;
const LEAST_FREQUENCY: f32 = 1.0;

impl Editor<'_> {
    fn is_worth_copying(&self) -> bool {
        let frequency = self.graph[self.shape.header].frequency;
        frequency >= LEAST_FREQUENCY && frequency >= FEWEST_TRIPS * self.graph[self.shape.preheader].frequency
    }

    fn peel_iterations(&mut self, count: usize) {
        let (header, preheader) = (self.shape.header, self.shape.preheader);
        let entries = self.graph[preheader].frequency;
        let share = (entries / self.graph[header].frequency).min(1.0);
        let (original, copies) = self.duplicate(count);
        let mut next = self.add_funnel(entries, header);
        for copy in copies.iter().rev() {
            self.straighten(copy, next);
            self.poll().into_iter().for_each(|poll| self.graph[copy.value(poll)].op = Op::Checkpoint);
            copy.scale(self.graph, |_| share);
            next = copy.block(header);
        }
        self.redirect(preheader, next);
        original.scale(self.graph, |_| (1.0 - share * count as f32).max(0.5));
    }

    pub(super) fn peel(&mut self) -> bool {
        let peels = self.is_worth_copying() && self.has_room_for(1, PEELED_BUDGET);
        peels.then(|| self.peel_iterations(1)).is_some()
    }

    /// Whether every iteration makes a check that only the first needs, or a choice that only the first makes otherwise.
    pub(super) fn has_first_iteration_work(&self) -> bool {
        let (graph, mut is_tested) = (&*self.graph, false);
        let settles = |value: Value| {
            let index = graph[self.shape.header].parameters.iter().position(|&parameter| parameter == value);
            index.is_some_and(|index| {
                let mut inputs = self.shape.latches.iter().map(|&latch| graph.jump_arguments(latch)[index]);
                inputs.next().is_some_and(|first| self.is_invariant(first) && inputs.all(|other| other == first))
            })
        };
        for &block in self.shape.blocks.iter().filter(|&&block| self.runs_every_iteration(block)) {
            is_tested |= graph[block].nodes.iter().map(|&value| &graph[value]).any(|node| {
                matches!(node.op, Op::Guard(..) | Op::InitializeClass(_))
                    && node.args.iter().all(|&arg| self.is_invariant(arg))
            });
            is_tested |= matches!(graph[block].terminator,
                Terminator::Branch(Condition { left, right, .. }, _) if settles(left) && self.is_invariant(right));
        }
        is_tested
    }

    /// Peels all the iterations of a short loop with constant bounds, and the test that ends it.
    pub(super) fn peel_whole(&mut self, counter: &Counter) -> bool {
        let (Some(start), Some(limit)) = (self.graph.integer(counter.start), self.graph.integer(counter.limit)) else {
            return false;
        };
        let distance = (limit - start - counter.offset) * counter.step.signum() + i64::from(counter.is_inclusive);
        let trips = (distance.max(0) + counter.step.abs() - 1) / counter.step.abs();
        let peels = trips <= MOST_WHOLE_TRIPS
            && self.graph[self.shape.header].frequency >= LEAST_FREQUENCY
            && self.has_room_for(trips as usize, WHOLE_BUDGET);
        peels.then(|| self.peel_iterations(trips as usize + 1)).is_some()
    }

    pub(super) fn unswitch(&mut self) -> bool {
        let branches = self.shape.blocks.iter().filter_map(|&block| match self.graph[block].terminator {
            Terminator::Branch(condition, arms)
                if self.is_usual(block) && self.is_invariant(condition.left) && self.is_invariant(condition.right) =>
            {
                Some((block, condition, arms))
            }
            _ => None,
        });
        let adds_little = |arms: [BlockId; 2]| {
            self.size_of(|block| !arms.iter().any(|&arm| self.cfg.dominates(arm, block))) <= UNSWITCHED_BUDGET
        };
        if !self.is_worth_copying() || !self.can_copy() || self.size() > LARGEST_UNSWITCHED {
            return false;
        }
        let Some((block, condition, arms)) = { branches }.find(|branch| adds_little(branch.2)) else { return false };
        let (header, preheader, cfg) = (self.shape.header, self.shape.preheader, self.cfg);
        let likelihood = (self.graph[arms[0]].frequency / self.graph[block].frequency).clamp(0.001, 0.999);
        let (original, copies) = self.duplicate(1);
        let mut entries = arms;
        for (side, (version, share)) in
            [(&original, likelihood), (&copies[0], 1.0 - likelihood)].into_iter().enumerate()
        {
            // What only this side reaches has its share already.
            version.scale(self.graph, |each| if cfg.dominates(arms[side], each) { 1.0 } else { share });
            entries[side] = self.graph.add_block(self.graph[preheader].frequency * share);
            self.graph[entries[side]].terminator =
                Terminator::Jump(version.block(header), self.graph.jump_arguments(preheader).into());
        }
        self.graph[preheader].terminator = Terminator::Branch(condition, entries);
        true
    }
}
