//! What lowering needs to know ahead: loops, which values live where, and which of them deserve a register.

use std::ops::Range;

use merapi_optimizer::ir::{BlockId, Graph, Node, Op, StateId, Terminator, Type, Value};
use smallvec::SmallVec;

/// In a loop that runs no more instructions than this on each turn, stores for frame states stay off the main path.
const TIGHT_LOOP_SIZE: f32 = 80.0;
/// How many registers a loop's parameters and invariants may take from its body.
const LOOP_INTEGER_REGISTERS: usize = 10;
const LOOP_FLOAT_REGISTERS: usize = 12;

/// From a value's definition to the last position at which it is live. Positions count up through the blocks in
/// order. An instruction reads its arguments at its own position and its frame state at the next.
#[derive(Clone, Copy, Default)]
pub(crate) struct Life {
    pub start: u32,
    pub end: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct LiveIn {
    pub value: Value,
    /// Whether it is likely to be an argument of some instruction before the next call.
    pub wants_register: bool,
}

#[derive(Clone, Default)]
pub(crate) struct BlockFlow {
    /// The position of its parameters. Its instructions follow at steps of two.
    pub start: u32,
    /// The position of its terminator.
    pub end: u32,
    /// Without its own parameters.
    pub live_in: Vec<LiveIn>,
    predecessors: SmallVec<BlockId, 2>,
    pub is_loop_header: bool,
    pub loop_depth: u32,
    /// Whether the innermost loop around it is small and makes no frequent call.
    pub in_tight_loop: bool,
    /// For a loop's header, whether any frame state is needed in the loop.
    pub loop_has_state: bool,
}

pub(crate) struct Flow {
    pub blocks: Vec<BlockFlow>,
    pub lives: Vec<Life>,
    /// By state, its part of `state_values`.
    state_ranges: Vec<Option<Range<u32>>>,
    state_values: Vec<Value>,
}

/// Whether no register survives the instruction.
pub(crate) fn is_call(node: &Node) -> bool {
    matches!(node.op, Op::Call(_) | Op::NewMultiArray)
}

/// Whether the value is computed, and so needs a register or a home.
pub(crate) fn is_computed(graph: &Graph, value: Value) -> bool {
    !matches!(graph[value].op, Op::Constant(_) | Op::Virtual)
}

pub(crate) fn exit_state(terminator: &Terminator) -> Option<StateId> {
    match *terminator {
        Terminator::Deoptimize(_, state) => Some(state),
        _ => None,
    }
}

impl Flow {
    pub fn new(graph: &Graph) -> Self {
        let mut flow = Self {
            blocks: vec![BlockFlow::default(); graph.blocks.len()],
            lives: vec![Life::default(); graph.nodes.len()],
            state_ranges: vec![None; graph.states.len()],
            state_values: Vec::new(),
        };
        flow.number(graph);
        flow.find_live_values(graph);
        flow.plan_loops(graph);
        flow.find_wanted_values(graph);
        flow
    }

    /// The computed values that a state and its outer states name, each once.
    pub fn values_of(&self, state: StateId) -> &[Value] {
        self.state_ranges[state.index()]
            .as_ref()
            .map_or(&[], |at| &self.state_values[at.start as usize..at.end as usize])
    }

    fn number(&mut self, graph: &Graph) {
        let mut position = 2;
        let mut listed_in = vec![None; graph.nodes.len()];
        for &id in &graph.order {
            let block = &graph[id];
            self.blocks[id.index()].start = position;
            for parameter in &block.parameters {
                self.lives[parameter.index()] = Life { start: position, end: position };
            }
            for value in &block.nodes {
                position += 2;
                self.lives[value.index()] = Life { start: position, end: position };
            }
            self.blocks[id.index()].end = position + 2;
            position += 4;
            for successor in block.terminator.successors() {
                let successor = &mut self.blocks[successor.index()];
                successor.is_loop_header |= successor.start != 0;
                if successor.predecessors.last() != Some(&id) {
                    successor.predecessors.push(id);
                }
            }
            for state in block.nodes.iter().filter_map(|&value| graph[value].state).chain(exit_state(&block.terminator))
            {
                if self.state_ranges[state.index()].is_some() {
                    continue;
                }
                let start = self.state_values.len() as u32;
                let outer = graph.frames(state).skip(1).flat_map(|frame| frame.slots.iter().chain([&frame.lock]));
                for value in graph[state].values().chain(outer.copied().filter(|&value| value != Value::NONE)) {
                    if listed_in[value.index()].replace(state) != Some(state) && is_computed(graph, value) {
                        self.state_values.push(value);
                    }
                }
                self.state_ranges[state.index()] = Some(start..self.state_values.len() as u32);
            }
        }
    }

    /// Visits each use of a value in the block with its position, in order. Constants are among them.
    pub fn for_each_use(&self, graph: &Graph, id: BlockId, mut visit: impl FnMut(Value, u32)) {
        let block = &graph[id];
        let mut position = self.blocks[id.index()].start;
        for &value in &block.nodes {
            position += 2;
            graph[value].args.iter().for_each(|&argument| visit(argument, position));
            if let Some(state) = graph[value].state {
                self.values_of(state).iter().for_each(|&value| visit(value, position + 1));
            }
        }
        block.terminator.values().for_each(|value| visit(value, position + 2));
        if let Some(state) = exit_state(&block.terminator) {
            self.values_of(state).iter().for_each(|&value| visit(value, position + 3));
        }
    }

    /// Walks up from each use to the definition, so the time taken follows the size of the answer.
    fn find_live_values(&mut self, graph: &Graph) {
        let mut lives = std::mem::take(&mut self.lives);
        let mut exposed: Vec<(Value, BlockId)> = Vec::new();
        for &id in &graph.order {
            let start = self.blocks[id.index()].start;
            self.for_each_use(graph, id, |value, position| {
                let life = &mut lives[value.index()];
                if life.start != 0 {
                    if life.end < start {
                        exposed.push((value, id));
                    }
                    life.end = position;
                }
            });
        }
        exposed.sort_unstable();
        let mut pending = Vec::new();
        for (value, user) in exposed {
            let life = &mut lives[value.index()];
            pending.push(user);
            while let Some(id) = pending.pop() {
                let block = &mut self.blocks[id.index()];
                let defines = (block.start..block.end).contains(&life.start);
                if defines || block.live_in.last().is_some_and(|live| live.value == value) {
                    continue;
                }
                block.live_in.push(LiveIn { value, wants_register: false });
                for &predecessor in &self.blocks[id.index()].predecessors {
                    life.end = life.end.max(self.blocks[predecessor.index()].end + 1);
                    pending.push(predecessor);
                }
            }
        }
        self.lives = lives;
    }

    fn loop_body(&self, header: BlockId, found_by: &mut [Option<BlockId>]) -> Vec<BlockId> {
        let start = self.blocks[header.index()].start;
        let mut body = vec![header];
        found_by[header.index()] = Some(header);
        let mut next = 0;
        while let Some(&id) = body.get(next) {
            next += 1;
            for &predecessor in &self.blocks[id.index()].predecessors {
                if self.blocks[predecessor.index()].start > start
                    && found_by[predecessor.index()].replace(header) != Some(header)
                {
                    body.push(predecessor);
                }
            }
        }
        body
    }

    /// Chooses the invariants that each loop keeps in registers. The others are loaded where they are used.
    fn plan_loops(&mut self, graph: &Graph) {
        let mut found_by = vec![None; graph.blocks.len()];
        let mut uses_per_turn = Vec::new();
        for &header in &graph.order {
            if !self.blocks[header.index()].is_loop_header {
                continue;
            }
            uses_per_turn.resize(graph.nodes.len(), 0.0f32);
            for live in &self.blocks[header.index()].live_in {
                uses_per_turn[live.value.index()] = 0.0;
            }
            let body = self.loop_body(header, &mut found_by);
            let (mut size, mut calls, mut has_state) = (0.0, 0.0, false);
            for &id in &body {
                let block = &graph[id];
                let share = if block.is_cold && !graph[header].is_cold {
                    0.0
                } else {
                    (block.frequency / graph[header].frequency).min(1.0)
                };
                size += share * block.nodes.len() as f32;
                for node in block.nodes.iter().map(|&value| &graph[value]) {
                    has_state |= node.state.is_some();
                    calls += if is_call(node) { share } else { 0.0 };
                    node.args.iter().for_each(|argument| uses_per_turn[argument.index()] += share);
                }
                block.terminator.values().for_each(|value| uses_per_turn[value.index()] += share);
            }
            let calls_often = calls > 0.3;
            for id in body {
                let block = &mut self.blocks[id.index()];
                block.loop_depth += 1;
                block.in_tight_loop = !calls_often && size <= TIGHT_LOOP_SIZE;
            }
            let block = &mut self.blocks[header.index()];
            block.loop_has_state = has_state;
            if calls_often {
                continue;
            }
            let class = |ty: Type| usize::from(ty.is_floating());
            let mut room = [LOOP_INTEGER_REGISTERS, LOOP_FLOAT_REGISTERS];
            for &parameter in &graph[header].parameters {
                let room = &mut room[class(graph[parameter].ty)];
                *room = (*room - 1).max(2);
            }
            let uses = |live: &LiveIn| uses_per_turn[live.value.index()];
            block.live_in.sort_by(|a, b| uses(b).total_cmp(&uses(a)));
            for live in &mut block.live_in {
                let room = &mut room[class(graph[live.value].ty)];
                if uses(live) >= 0.4 && *room > 0 {
                    *room -= 1;
                    live.wants_register = true;
                }
            }
        }
    }

    /// The values that likely successors would like to find in registers.
    pub fn wanted_after(&self, graph: &Graph, id: BlockId) -> impl Iterator<Item = Value> {
        let likely = graph[id].terminator.successors().filter(move |&next| graph[id].is_cold || !graph[next].is_cold);
        likely
            .flat_map(|next| &self.blocks[next.index()].live_in)
            .filter(|live| live.wants_register)
            .map(|live| live.value)
    }

    fn find_wanted_values(&mut self, graph: &Graph) {
        let mut wanted_by = vec![None; graph.nodes.len()];
        for &id in graph.order.iter().rev() {
            if self.blocks[id.index()].is_loop_header {
                continue;
            }
            let block = &graph[id];
            let mut want = |value: Value| wanted_by[value.index()] = Some(id);
            let reaches_end = block.nodes.iter().all(|&value| {
                graph[value].args.iter().copied().for_each(&mut want);
                !is_call(&graph[value])
            });
            if reaches_end {
                block.terminator.values().chain(self.wanted_after(graph, id)).for_each(want);
            }
            for live in &mut self.blocks[id.index()].live_in {
                live.wants_register = wanted_by[live.value.index()] == Some(id);
            }
        }
    }
}
