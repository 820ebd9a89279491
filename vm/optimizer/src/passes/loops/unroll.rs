//! Puts a second loop, which does several iterations for each test, before a small counted one. The original does
//! the iterations that are left.

use super::Editor;
use super::copies::Version;
use super::counted::{Counter, Place};
use crate::ir::*;

/// The unrolled body has at most this many instructions, and copies.
const BUDGET: usize = 72;
const MOST_COPIES: usize = 4;
const FEWEST_TRIPS: f32 = 12.0;

impl Editor<'_> {
    /// How many copies are worth having. A loop with branches gains only if it is very small.
    fn unrolling_factor(&self, counter: &Counter) -> Option<usize> {
        let (graph, shape) = (&*self.graph, self.shape);
        let is_long = graph[shape.header].frequency >= FEWEST_TRIPS * graph[shape.preheader].frequency.max(0.1);
        let mut nodes = shape.blocks.iter().flat_map(|&block| &graph[block].nodes).map(|&value| &graph[value]);
        // Once the poll between them has gone, the copies' locked regions can be joined.
        let locks = nodes.clone().any(|node| node.op == Op::MonitorEnter && self.is_invariant(node.args[0]));
        let is_simple = nodes.all(|node| match node.op {
            Op::Poll => locks || self.is_tight(),
            Op::MonitorEnter | Op::MonitorExit => locks,
            op => node.state.is_none() || matches!(op, Op::Guard(..)),
        });
        let is_straight = shape.blocks.len() == 1 + usize::from(matches!(counter.test, Place::Branch(_)));
        let copies = [MOST_COPIES, 2].into_iter().find(|&copies| self.has_room_for(copies, BUDGET))?;
        let gains = is_long && is_simple && (is_straight || copies == MOST_COPIES);
        (gains && counter.offset.abs() <= counter.step.abs()).then_some(copies)
    }

    /// The value that the counter must not have reached for `copies` iterations to be left. Both the counter and the
    /// tested value stay clear of wrapping, with the limit clamped to an `int`.
    fn end_of_main_loop(&mut self, counter: &Counter, copies: usize) -> Value {
        let bound = self.bound(counter);
        let end = self.long_by(Binary::Add, bound, counter.step.signum() - counter.step * (copies as i64 - 1));
        let (clamp, edge) = if counter.step > 0 { (Binary::Max, i32::MIN) } else { (Binary::Min, i32::MAX) };
        let end = self.long_by(clamp, end, edge.into());
        self.before(Op::Unary(Unary::Convert), Type::Int, &[end])
    }

    pub(super) fn unroll(&mut self, counter: &Counter) -> bool {
        let Some(count) = self.unrolling_factor(counter) else { return false };
        let (old_header, preheader) = (self.shape.header, self.shape.preheader);
        let (entries, frequency) = (self.graph[preheader].frequency, self.graph[old_header].frequency);
        let end = self.end_of_main_loop(counter, count);
        let (original, copies) = self.duplicate(count);
        let rounds = frequency / count as f32;
        let [entry, rest] = [(); 2].map(|()| self.add_funnel(entries, old_header));
        let latch = self.add_funnel(rounds, old_header);
        let mut next = latch;
        for (number, copy) in copies.iter().enumerate().rev() {
            self.straighten(copy, next);
            self.drop_test(counter, copy);
            if number > 0 && self.poll().is_some() {
                self.graph[copy.block(old_header)].nodes.remove(0);
            }
            self.address_from(counter, &copies[0], copy, number as i64);
            copy.scale(self.graph, |_| 1.0 / count as f32);
            next = copy.block(old_header);
        }
        original.scale(self.graph, |_| entries * count as f32 / 2.0 / frequency);
        self.redirect(preheader, entry);

        let header = self.add_funnel(rounds, next);
        self.graph[header].loop_site = Some(self.site);
        // With the test at its end, a round takes one jump less.
        self.test_for_room(entry, counter, end, [(entries, header), (0.1 * entries, rest)]);
        self.test_for_room(latch, counter, end, [(rounds, header), (entries, rest)]);
        true
    }

    /// Makes a funnel lead to the first target while the counter is short of `end`, and else to the second.
    fn test_for_room(&mut self, funnel: BlockId, counter: &Counter, end: Value, targets: [(f32, BlockId); 2]) {
        let graph = &mut *self.graph;
        let parameters = Values::from(&graph[funnel].parameters[..]);
        let index = graph[self.shape.header].parameters.iter().position(|&each| each == counter.parameter);
        let position = parameters[index.expect("the counter is a parameter")];
        let has_room = if counter.step > 0 { Condition::less(position, end) } else { Condition::less(end, position) };
        let arms = targets.map(|(frequency, target)| {
            let arm = graph.add_block(frequency);
            graph[arm].terminator = Terminator::Jump(target, parameters.clone());
            arm
        });
        graph[funnel].terminator = Terminator::Branch(has_room, arms);
    }

    fn drop_test(&mut self, counter: &Counter, copy: &Version) {
        match counter.test {
            Place::Branch(stay) => {
                let branch = copy.block(self.cfg.predecessors(stay)[0]);
                self.graph[branch].terminator = Terminator::Jump(copy.block(stay), Values::new());
            }
            Place::Guard(block, guard) => self.graph[copy.block(block)].nodes.retain(|&each| each != copy.value(guard)),
        }
    }

    /// Makes a later copy address its elements from the first one's indices.
    fn address_from(&mut self, counter: &Counter, first: &Version, copy: &Version, number: i64) {
        for &block in &self.shape.blocks {
            for value in self.graph[block].nodes.clone() {
                let Node { mut op, ref args, .. } = self.graph[value];
                if let Op::Load(access) | Op::Store(access) = &mut op
                    && access.indexed
                    && self.runs_every_iteration(block)
                    && let Some(slope) =
                        self.exact_slope(counter, args[1]).filter(|slope| (slope * counter.step).abs() < 1 << 16)
                {
                    access.offset += ((number * counter.step * slope) as i32) << access.shift;
                    let index = first.value(args[1]);
                    let node = &mut self.graph[copy.value(value)];
                    (node.op, node.args[1]) = (op, index);
                }
            }
        }
    }
}
