//! Puts a second loop, which does several iterations for each test, before a small counted one. The original does
//! the iterations that are left.

use rustc_hash::FxHashMap;

use super::Editor;
use super::counted::{Counter, Place};
use crate::ir::*;

/// The unrolled body has at most this many instructions, and copies.
const BUDGET: usize = 64;
const MOST_COPIES: usize = 4;
const FEWEST_TRIPS: f32 = 12.0;

/// The blocks of the new loop.
struct MainLoop {
    header: BlockId,
    body: BlockId,
    /// One for each of the original's.
    parameters: Values,
}

impl Editor<'_> {
    /// The instructions of a loop that has no branch but its test, no safepoint, and enough iterations.
    fn straight_body(&self, counter: &Counter) -> Option<Vec<Value>> {
        let (graph, shape) = (&*self.graph, self.shape);
        let is_straight = match counter.test {
            Place::Branch(stay) => shape.blocks == [shape.header, stay],
            Place::Guard(..) => shape.blocks.len() == 1,
        };
        let is_long = graph[shape.header].frequency >= FEWEST_TRIPS * graph[shape.preheader].frequency.max(0.1);
        let nodes = shape.blocks.iter().flat_map(|&block| &graph[block].nodes).copied();
        let body: Vec<Value> = nodes.filter(|&value| counter.test != Place::Guard(shape.header, value)).collect();
        let is_simple = |&value: &Value| graph[value].state.is_none() || matches!(graph[value].op, Op::Guard(..));
        (is_straight && is_long && counter.offset.abs() <= counter.step.abs() && body.iter().all(is_simple))
            .then_some(body)
    }

    /// Makes an empty loop that goes on while at least `copies` iterations are left, and then enters the original.
    fn add_main_loop(&mut self, counter: &Counter, copies: usize) -> MainLoop {
        // Both the counter and the tested value stay clear of wrapping, with the limit clamped to an `int`.
        let bound = self.bound(counter);
        let rises = counter.step > 0;
        let end = self.long_by(Binary::Add, bound, counter.step.signum() - counter.step * (copies as i64 - 1));
        let end = self.long_by(
            if rises { Binary::Max } else { Binary::Min },
            end,
            if rises { i32::MIN } else { i32::MAX }.into(),
        );
        let end = self.before(Op::Unary(Unary::Convert), Type::Int, &[end]);
        let (original, preheader) = (self.shape.header, self.shape.preheader);
        let (frequency, graph) = (self.graph[original].frequency / copies as f32, &mut *self.graph);
        let entries = graph[preheader].frequency;
        let [header, body, exit] = [frequency, frequency, entries].map(|frequency| graph.add_block(frequency));
        graph[header].loop_site = Some(self.site);
        self.shape.blocks.iter().for_each(|&block| graph[block].frequency = entries * copies as f32 / 2.0);
        let originals = graph[original].parameters.clone();
        let parameters: Values = originals.iter().map(|&each| graph.add_parameter(header, graph[each].ty)).collect();
        let position =
            originals.iter().position(|&each| each == counter.parameter).map_or(Value::NONE, |index| parameters[index]);
        graph[preheader].terminator = Terminator::Jump(header, graph.jump_arguments(preheader).into());
        let has_room = if rises { Condition::less(position, end) } else { Condition::less(end, position) };
        graph[header].terminator = Terminator::Branch(has_room, [body, exit]);
        graph[exit].terminator = Terminator::Jump(original, parameters.clone());
        MainLoop { header, body, parameters }
    }

    pub(super) fn unroll(&mut self, counter: &Counter) -> bool {
        let Some(nodes) = self.straight_body(counter) else { return false };
        let copies = (BUDGET / nodes.len().max(1)).min(MOST_COPIES);
        if copies < 2 {
            return false;
        }
        let copies = 1 << copies.ilog2();
        let main = self.add_main_loop(counter, copies);
        let originals = self.graph[self.shape.header].parameters.clone();
        let next_values = self.graph.jump_arguments(self.shape.latches[0]).to_vec();
        let (mut carried, mut first_copy) = (main.parameters.clone(), FxHashMap::default());
        for copy in 0..copies as i64 {
            let mut values: FxHashMap<Value, Value> = originals.iter().copied().zip(carried).collect();
            let mut states = FxHashMap::default();
            for &value in &nodes {
                let Node { mut op, ty, args: old_args, state } = self.graph[value].clone();
                let map = |value| values.get(&value).copied().unwrap_or(value);
                let mut args: Values = old_args.iter().map(|&arg| map(arg)).collect();
                // Later copies address their elements from the first one's index.
                if let Op::Load(access) | Op::Store(access) = &mut op
                    && access.indexed
                    && let Some(slope) =
                        self.slope(counter, old_args[1]).filter(|slope| (slope * counter.step).abs() < 1 << 16)
                    && let Some(&first_index) = first_copy.get(&old_args[1])
                {
                    access.offset += ((copy * counter.step * slope) as i32) << access.shift;
                    args[1] = first_index;
                }
                let state =
                    state.map(|state| *states.entry(state).or_insert_with(|| self.graph.map_state(state, &map)));
                let new = self.graph.append(main.body, op, ty, &args);
                self.graph[new].state = state;
                self.graph.stamps[new.index()] = self.graph.stamps[value.index()];
                values.insert(value, new);
            }
            carried = next_values.iter().map(|value| values.get(value).copied().unwrap_or(*value)).collect();
            if copy == 0 {
                first_copy = values;
            }
        }
        self.graph[main.body].terminator = Terminator::Jump(main.header, carried);
        true
    }
}
