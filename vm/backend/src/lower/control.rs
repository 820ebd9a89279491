//! Blocks, branches and guards. Where paths meet, it settles the place of each value and brings every path into line.

use cranelift_codegen::cursor::Cursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self as clif, InstBuilder, JumpTableData, TrapCode};
use merapi_layout::call::RuntimeCall;
use merapi_optimizer::ir::{BlockId, Condition, Failure, Node, StateId, Terminator, Test, Type, Value};
use smallvec::SmallVec;

use super::places::Held;
use super::{Lowering, Mark, machine_type};
use crate::Symbol;
use crate::tables::StopKind;

/// No trap is ever taken: those of guards are redirected, and the others follow calls that do not return.
const UNREACHED: TrapCode = TrapCode::unwrap_user(1);
/// A path that brings less than this share of the flow into a block does not decide where values are.
const MINOR_SHARE: f32 = 0.15;

/// A path into a block. Its last block has no terminator yet.
struct Edge {
    block: clif::Block,
    weight: f32,
    /// For each of the target's live values.
    held: Vec<Held>,
    arguments: SmallVec<(Value, Held), 4>,
}

/// What every path into a block must do for one live value.
#[derive(Clone, Copy)]
struct Duty {
    pass: bool,
    store: bool,
}

#[derive(Default)]
pub(super) struct BlockState {
    edges: SmallVec<Edge, 1>,
    /// For a loop's header, what its back edges will need.
    header: Option<(clif::Block, Vec<Duty>)>,
}

impl Lowering<'_, '_> {
    pub(super) fn enter_block(&mut self, id: BlockId) {
        let (block, flow) = (&self.graph[id], &self.flow.blocks[id.index()]);
        (self.block, self.position) = (id, flow.start);
        self.active.clear();
        self.last_index = None;
        self.constant_bases.clear();
        self.find_last_uses();
        let edges = std::mem::take(&mut self.blocks[id.index()].edges);

        if let [edge] = &edges[..]
            && !flow.is_loop_header
            && block.parameters.is_empty()
            && self.cursor.func.layout.is_cold(edge.block) == block.is_cold
        {
            self.cursor.goto_bottom(edge.block);
            flow.live_in.iter().zip(&edge.held).for_each(|(live, &held)| self.activate(live.value, held));
            return;
        }

        let target = self.new_block();
        if id == self.graph.entry() {
            return self.receive_arguments(target);
        }
        let mut duties = Vec::with_capacity(flow.live_in.len());
        for (index, live) in flow.live_in.iter().enumerate() {
            let first = edges[0].held[index].register;
            let is_shared = first.is_some() && edges.iter().all(|edge| edge.held[index].register == first);
            let share = |lacks: fn(Held) -> bool| {
                let weights = edges.iter().filter(|edge| lacks(edge.held[index])).map(|edge| edge.weight);
                weights.sum::<f32>() / edges.iter().map(|edge| edge.weight).sum::<f32>()
            };
            let all_stored = edges.iter().all(|edge| edge.held[index].is_stored);
            let duty = if flow.is_loop_header {
                Duty { pass: live.wants_register, store: all_stored || flow.loop_has_state || !live.wants_register }
            } else if is_shared {
                Duty { pass: false, store: all_stored || share(|held| !held.is_stored) < MINOR_SHARE }
            } else {
                let (unloaded, unstored) = (share(|held| held.register.is_none()), share(|held| !held.is_stored));
                let store = all_stored || unstored < MINOR_SHARE || unstored < unloaded;
                Duty { pass: !store || live.wants_register && unloaded < MINOR_SHARE, store }
            };
            let register = if duty.pass {
                self.add_parameter(target, machine_type(self.graph[live.value].ty)).into()
            } else if is_shared && !flow.is_loop_header {
                first
            } else {
                None.into()
            };
            self.activate(live.value, Held { register, is_stored: duty.store });
            duties.push(duty);
        }
        for &parameter in &block.parameters {
            let register = self.add_parameter(target, machine_type(self.graph[parameter].ty));
            self.define(parameter, register);
        }
        edges.iter().for_each(|edge| self.finish_edge(edge, id, target, &duties));
        if flow.is_loop_header {
            self.blocks[id.index()].header = Some((target, duties));
        }
        self.cursor.goto_bottom(target);
    }

    fn finish_edge(&mut self, edge: &Edge, id: BlockId, target: clif::Block, duties: &[Duty]) {
        self.cursor.goto_bottom(edge.block);
        let mut passed = SmallVec::<clif::Value, 8>::new();
        for ((live, &held), duty) in self.flow.blocks[id.index()].live_in.iter().zip(&edge.held).zip(duties) {
            if duty.store {
                self.store_from(live.value, held);
            }
            if duty.pass {
                passed.push(self.register_from(live.value, held));
            }
        }
        for &(value, held) in &edge.arguments {
            passed.push(match self.graph.constant(value) {
                Some(constant) => self.constant(constant),
                None => self.register_from(value, held),
            });
        }
        self.jump(target, &passed);
    }

    /// Leads `block`, in which values are where they are now, to `target`.
    pub(super) fn add_edge(&mut self, block: clif::Block, target: BlockId, arguments: &[Value]) {
        let source = &self.graph[self.block];
        let held = |value: Value| self.places[value.index()].held;
        let edge = Edge {
            block,
            weight: source.frequency.max(1e-6) * if source.is_cold { 1e-3 } else { 1.0 },
            held: self.flow.blocks[target.index()].live_in.iter().map(|live| held(live.value)).collect(),
            arguments: arguments.iter().map(|&value| (value, held(value))).collect(),
        };
        match self.blocks[target.index()].header.take() {
            Some((header, duties)) => {
                self.finish_edge(&edge, target, header, &duties);
                self.blocks[target.index()].header = Some((header, duties));
            }
            None => self.blocks[target.index()].edges.push(edge),
        }
    }

    /// The block with which a target that has no other predecessor starts.
    fn branch_target(&mut self, target: BlockId) -> clif::Block {
        if let Some(edge) = self.blocks[target.index()].edges.first() {
            return edge.block;
        }
        let block = self.block_with_coldness(self.graph[target].is_cold);
        self.add_edge(block, target, &[]);
        block
    }

    pub(super) fn terminator(&mut self) {
        match self.graph[self.block].terminator {
            Terminator::Jump(target, ref arguments) => {
                let block = self.cursor.current_block().expect("a block is open");
                self.add_edge(block, target, arguments);
            }
            Terminator::Branch(condition, targets) => self.branch(condition, targets),
            Terminator::Switch { key, ref cases, default } => self.switch(key, cases, default),
            // The call has ended the block.
            Terminator::Try { .. } => {}
            Terminator::Return(value) => {
                let result = value.map(|value| self.get(value));
                let instruction = self.ins().return_(result.as_slice());
                self.mark(&[instruction], Mark::Return);
            }
            Terminator::Throw(exception) => {
                let exception = self.get(exception);
                self.call_without_return(Symbol::Runtime(RuntimeCall::Throw), &[exception]);
            }
            Terminator::Deoptimize(failure, state) => self.exit(failure, state),
            Terminator::Unreachable => _ = self.ins().trap(UNREACHED),
        }
    }

    fn call_without_return(&mut self, symbol: Symbol, arguments: &[clif::Value]) -> clif::Inst {
        let function = self.function(symbol, arguments, Type::Void);
        let call = self.ins().call(function, arguments);
        self.ins().trap(UNREACHED);
        call
    }

    /// Cranelift lays the second target out first, and then moves cold blocks away.
    fn branch(&mut self, Condition { mut test, left, right }: Condition, mut targets: [BlockId; 2]) {
        let urgency = |id: BlockId| {
            let block = &self.graph[id];
            let is_dead_end = block.is_cold && block.terminator.successors().next().is_none();
            (is_dead_end, self.flow.blocks[id.index()].loop_depth, block.is_cold, block.frequency)
        };
        if urgency(targets[0]) > urgency(targets[1]) {
            targets.reverse();
            test.negated = !test.negated;
        }
        let passes = self.test(test, left, right);
        let [first, second] = targets.map(|target| self.branch_target(target));
        self.ins().brif(passes, first, &[], second, &[]);
    }

    fn switch(&mut self, key: Value, cases: &[(i32, BlockId)], default: BlockId) {
        let key = self.get(key);
        let otherwise = self.branch_target(default);
        let mut blocks: Vec<_> = cases.iter().map(|&(case, target)| (case, self.branch_target(target))).collect();
        // A case that takes most of the flow is tested first.
        let frequency = self.graph[self.block].frequency;
        let is_dominant = |&(_, target): &(i32, BlockId)| {
            self.graph[target].frequency > 0.6 * frequency && cases.iter().filter(|case| case.1 == target).count() == 1
        };
        if let Some(index) = cases.iter().position(is_dominant).filter(|_| cases.len() > 1) {
            let (case, target) = blocks.remove(index);
            let differs = self.compare_with(IntCC::NotEqual, key, case);
            self.continue_if(differs, target);
        }
        self.search(key, &blocks, otherwise);
    }

    fn compare_with(&mut self, relation: IntCC, key: clif::Value, case: i32) -> clif::Value {
        let case = self.int(case as u32);
        self.ins().icmp(relation, key, case)
    }

    /// Halves the cases until they are few enough to test in turn, or dense enough for a table.
    fn search(&mut self, key: clif::Value, cases: &[(i32, clif::Block)], otherwise: clif::Block) {
        if cases.len() <= 4 {
            for &(case, target) in cases {
                let (matches, next) = (self.compare_with(IntCC::Equal, key, case), self.new_block());
                self.ins().brif(matches, target, &[], next, &[]);
                self.cursor.goto_bottom(next);
            }
            return self.jump(otherwise, &[]);
        }
        let low = cases[0].0;
        let span = cases[cases.len() - 1].0.abs_diff(low) as usize + 1;
        if span <= 5 * cases.len() {
            let pool = &mut self.cursor.func.dfg.value_lists;
            let default = clif::BlockCall::new(otherwise, [], pool);
            let mut table = vec![default; span];
            for &(case, target) in cases {
                table[case.abs_diff(low) as usize] = clif::BlockCall::new(target, [], pool);
            }
            let table = self.cursor.func.create_jump_table(JumpTableData::new(default, &table));
            let low = self.int(low as u32);
            let index = self.ins().isub(key, low);
            self.ins().br_table(index, table);
            return;
        }
        let (lower, upper) = cases.split_at(cases.len() / 2);
        let (is_lower, upper_block) = (self.compare_with(IntCC::SignedLessThan, key, upper[0].0), self.new_block());
        self.continue_if(is_lower, upper_block);
        self.search(key, lower, otherwise);
        self.cursor.goto_bottom(upper_block);
        self.search(key, upper, otherwise);
    }

    pub(super) fn guard(&mut self, node: &Node, test: Test, failure: Failure) {
        let (state, left, right) = (Self::state_of(node), node.args[0], node.args[1]);
        // A floating-point trap can take two jumps, and only one could be redirected.
        if self.graph[left].ty.is_floating() || self.in_tight_loop() && !self.is_state_stored(state) {
            let passes = self.test(test, left, right);
            let (exit, next) = (self.new_cold_block(), self.new_block());
            self.ins().brif(passes, next, &[], exit, &[]);
            self.cursor.goto_bottom(exit);
            self.exit(failure, state);
            self.cursor.goto_bottom(next);
            return;
        }
        self.store_state(state);
        let passes = self.test(test, left, right);
        let trap = self.ins().trapz(passes, UNREACHED);
        let kind = exit_kind(failure);
        let stop = *self
            .exits
            .entry((state.0, kind))
            .or_insert_with(|| self.out.recorder.stop(self.graph, self.flow, kind, state, &[]));
        self.mark(&[trap], Mark::Guard(stop));
    }

    fn exit(&mut self, failure: Failure, state: StateId) {
        self.store_state_on_this_path(state);
        let call = self.call_without_return(Symbol::Deoptimize, &[]);
        let stop = self.out.recorder.stop(self.graph, self.flow, exit_kind(failure), state, &[]);
        self.mark(&[call], Mark::Call(stop));
    }
}

fn exit_kind(Failure { reason, site }: Failure) -> StopKind {
    StopKind::Exit { reason, method: site.method, bci: site.bci as u16 }
}
