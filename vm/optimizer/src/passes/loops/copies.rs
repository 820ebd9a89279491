//! Copies a loop, and merges its values with their copies' wherever the code after it needs them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Editor;
use crate::ir::*;

/// A loop's blocks and values, by those of the original. Each block that the loop leaves to has one too, which only
/// jumps there.
#[derive(Default)]
pub(super) struct Version {
    blocks: FxHashMap<BlockId, BlockId>,
    values: FxHashMap<Value, Value>,
}

impl Version {
    pub fn block(&self, original: BlockId) -> BlockId {
        self.blocks[&original]
    }

    pub fn value(&self, original: Value) -> Value {
        self.values.get(&original).copied().unwrap_or(original)
    }

    /// Multiplies the frequency of each block by what `factor` gives for its original.
    pub fn scale(&self, graph: &mut Graph, factor: impl Fn(BlockId) -> f32) {
        self.blocks.iter().for_each(|(&original, &own)| graph[own].frequency *= factor(original));
    }
}

impl Graph {
    /// Replaces the values that a block uses.
    fn map_uses(&mut self, block: BlockId, map: &impl Fn(Value) -> Value) {
        let mut states = FxHashMap::default();
        for index in 0..self[block].nodes.len() {
            let value = self[block].nodes[index];
            self[value].args.iter_mut().for_each(|arg| *arg = map(*arg));
            self[value].state =
                self[value].state.map(|state| *states.entry(state).or_insert_with(|| self.map_state(state, map)));
        }
        self[block].terminator.values_mut().for_each(|value| *value = map(*value));
        if let Terminator::Deoptimize(failure, state) = self[block].terminator {
            self[block].terminator = Terminator::Deoptimize(failure, self.map_state(state, map));
        }
    }

    fn add_like(&mut self, model: Value) -> Value {
        self.nodes.push(self[model].clone());
        self.stamps.push(self.stamps[model.index()]);
        Value(self.nodes.len() as u32 - 1)
    }
}

impl Editor<'_> {
    pub(super) fn can_copy(&self) -> bool {
        let has_exception_edge = |&block: &BlockId| matches!(self.graph[block].terminator, Terminator::Try { .. });
        self.may_reshape && !self.shape.blocks.iter().any(has_exception_edge)
    }

    /// Whether the loop is innermost and may be copied so often, if the copies may hold `budget` instructions.
    pub(super) fn has_room_for(&self, copies: usize, budget: usize) -> bool {
        self.shape.is_innermost && copies * self.size() <= budget && self.can_copy()
    }

    pub(super) fn size(&self) -> usize {
        self.size_of(|_| true)
    }

    pub(super) fn size_of(&self, counts: impl Fn(BlockId) -> bool) -> usize {
        let size =
            |block: BlockId| self.graph[block].nodes.iter().filter(|&&it| self.graph[it].op != Op::Checkpoint).count();
        self.shape.blocks.iter().filter(|&&block| counts(block)).map(|&block| 1 + size(block)).sum()
    }

    /// Gives the original, and copies that nothing enters yet.
    pub(super) fn duplicate(&mut self, copies: usize) -> (Version, Vec<Version>) {
        let successors = self.shape.blocks.iter().flat_map(|&block| self.graph[block].terminator.successors());
        let mut exits: Vec<BlockId> = successors.filter(|&next| !self.contains(next)).collect();
        exits.sort_unstable();
        exits.dedup();
        let uses = self.later_uses();
        let copies: Vec<Version> = (0..copies).map(|_| self.copy(&exits)).collect();
        let mut original = Version::default();
        original.blocks.extend(self.shape.blocks.iter().map(|&block| (block, block)));
        self.connect(&mut original, &exits);

        let mut replacements = FxHashMap::<BlockId, FxHashMap<Value, Value>>::default();
        let mut inputs = Vec::new();
        for users in uses.chunk_by(|first, second| first.0 == second.0) {
            let value = users[0].0;
            let (region, mut merged) = (self.region(users.iter().map(|user| user.1)), FxHashMap::default());
            for &block in &region {
                let own = match *self.cfg.predecessors(block) {
                    [only] if !exits.contains(&block) => merged[&only],
                    _ => {
                        let parameter = self.graph.add_parameter(block, self.graph[value].ty);
                        self.graph.stamps[parameter.index()] = self.graph.stamps[value.index()];
                        parameter
                    }
                };
                merged.insert(block, own);
            }
            for &block in &region {
                match self.cfg.predecessors(block) {
                    _ if exits.contains(&block) => {
                        let versions = copies.iter().chain([&original]);
                        inputs.extend(versions.map(|version| (version.block(block), version.value(value))));
                    }
                    [_] => {}
                    several => inputs.extend(several.iter().map(|from| (*from, merged[from]))),
                }
            }
            users.iter().for_each(|&(_, user)| _ = replacements.entry(user).or_default().insert(value, merged[&user]));
        }
        for (block, own) in replacements {
            self.graph.map_uses(block, &|value| own.get(&value).copied().unwrap_or(value));
        }
        for (from, input) in inputs {
            if let Terminator::Jump(_, args) = &mut self.graph[from].terminator {
                args.push(input);
            }
        }
        (original, copies)
    }

    fn copy(&mut self, exits: &[BlockId]) -> Version {
        let (graph, mut version) = (&mut *self.graph, Version::default());
        for &block in &self.shape.blocks {
            let mut copy = graph[block].clone();
            for value in copy.parameters.iter_mut().chain(&mut copy.nodes) {
                *value = *version.values.entry(*value).or_insert(graph.add_like(*value));
            }
            let id = graph.add_block(0.0);
            graph[id] = copy;
            version.blocks.insert(block, id);
        }
        for &block in &self.shape.blocks {
            graph.map_uses(version.block(block), &|value| version.value(value));
        }
        self.connect(&mut version, exits);
        version
    }

    /// Points the version's terminators at its own blocks.
    fn connect(&mut self, version: &mut Version, exits: &[BlockId]) {
        for &exit in exits {
            let own = self.graph.add_block(self.graph[exit].frequency);
            self.graph[own].terminator = Terminator::Jump(exit, Values::new());
            version.blocks.insert(exit, own);
        }
        for &block in &self.shape.blocks {
            self.graph[version.block(block)].terminator.successors_mut().for_each(|next| *next = version.block(*next));
        }
    }

    /// The loop's values, in order, each with the blocks outside it that use them.
    fn later_uses(&self) -> Vec<(Value, BlockId)> {
        let mut uses = Vec::new();
        let after = self.graph.order.iter().filter(|&&block| self.cfg.dominates(self.shape.header, block));
        for &block in after.filter(|&&block| !self.contains(block)) {
            self.graph.for_each_use(
                block,
                |_| true,
                |value| {
                    if !self.is_invariant(value) {
                        uses.push((value, block));
                    }
                },
            );
        }
        uses.sort_unstable();
        uses.dedup();
        uses
    }

    /// The blocks on the ways from the loop to `users`, in order.
    fn region(&self, users: impl Iterator<Item = BlockId>) -> Vec<BlockId> {
        let (mut pending, mut found) = (users.collect::<Vec<_>>(), FxHashSet::default());
        while let Some(block) = pending.pop() {
            if !self.contains(block) && found.insert(block) {
                pending.extend(self.cfg.predecessors(block));
            }
        }
        let mut region: Vec<BlockId> = found.into_iter().collect();
        region.sort_unstable_by_key(|&block| self.cfg.rank(block));
        region
    }

    /// Makes a version run one iteration, and then go on at `next`.
    pub(super) fn straighten(&mut self, version: &Version, next: BlockId) {
        self.graph[version.block(self.shape.header)].loop_site = None;
        self.shape.latches.iter().for_each(|&latch| self.redirect(version.block(latch), next));
    }

    pub(super) fn redirect(&mut self, jump: BlockId, target: BlockId) {
        self.graph[jump].terminator.successors_mut().for_each(|next| *next = target);
    }

    /// A block that passes its parameters on to the loop's header, or to a block with the same parameters.
    pub(super) fn add_funnel(&mut self, frequency: f32, target: BlockId) -> BlockId {
        let (funnel, models) = (self.graph.add_block(frequency), self.graph[self.shape.header].parameters.clone());
        self.graph[funnel].parameters = models.iter().map(|&model| self.graph.add_like(model)).collect();
        self.graph[funnel].terminator = Terminator::Jump(target, self.graph[funnel].parameters[..].into());
        funnel
    }
}
