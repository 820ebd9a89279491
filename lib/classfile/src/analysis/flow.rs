//! Basic blocks, their order, and the depth of the operand stack.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Code, ConstantPool, Instructions};

/// An index into [`FlowGraph::blocks`].
pub type BlockId = u32;

const NONE: u32 = u32::MAX;

/// Instructions that are entered only at the first and, exceptions aside, left only at the last. The same handlers
/// cover all of them.
#[derive(Clone, Debug, Default)]
pub struct Block {
    pub start: u32,
    pub end: u32,
    /// Branch targets, then the next block if execution falls into it; no block appears twice.
    pub successors: SmallVec<BlockId, 2>,
    /// The blocks where the handlers that cover this one start, each once.
    pub handlers: SmallVec<BlockId, 2>,
    pub is_handler: bool,
    pub is_reachable: bool,
    /// Some edge into it, perhaps an exceptional one, comes from a block no earlier in [`FlowGraph::order`].
    pub is_loop_header: bool,
}

impl Block {
    pub fn range(&self) -> Range<u32> {
        self.start..self.end
    }

    /// Normal successors, then handlers.
    pub fn edges(&self) -> impl Iterator<Item = BlockId> {
        self.successors.iter().chain(&self.handlers).copied()
    }
}

#[derive(Clone, Debug)]
pub struct FlowGraph {
    /// In bytecode order; the first is the method's entry.
    pub blocks: Vec<Block>,
    /// The reachable blocks in reverse postorder.
    pub order: Vec<BlockId>,
}

impl FlowGraph {
    pub fn new(code: Code<'_>) -> Self {
        let length = code.bytecode().len();
        // First a mark where each block starts, and then that block's id.
        let mut ids = vec![NONE; length + 1];
        ids[0] = 0;
        let mut instructions = code.instructions();
        while let Some((_, instruction)) = instructions.next() {
            let mut ends_block = !instruction.falls_through();
            instruction.for_each_target(|target| (ids[target as usize], ends_block) = (0, true));
            if ends_block {
                ids[instructions.next_bci() as usize] = 0;
            }
        }
        for bci in code.handlers().flat_map(|handler| [handler.start, handler.end, handler.target]) {
            ids[bci as usize] = 0;
        }
        ids[length] = 0;
        let mut starts = Vec::new();
        for (bci, id) in ids.iter_mut().enumerate().filter(|(_, id)| **id == 0) {
            *id = starts.len() as BlockId;
            starts.push(bci as u32);
        }
        let blocks = starts.windows(2).map(|pair| Block { start: pair[0], end: pair[1], ..Block::default() });
        let mut graph = Self { blocks: blocks.collect(), order: Vec::new() };
        graph.add_successors(code, &ids);
        graph.add_handlers(code, &ids);
        graph.sort();
        graph
    }

    fn add_successors(&mut self, code: Code<'_>, ids: &[BlockId]) {
        let count = self.blocks.len();
        let mut last_added_to = vec![NONE; count];
        for (id, block) in (0..).zip(&mut self.blocks) {
            let Some((_, last)) = Instructions::within(code.bytecode(), block.range()).last() else { continue };
            let mut add = |successor: BlockId| {
                if std::mem::replace(&mut last_added_to[successor as usize], id) != id {
                    block.successors.push(successor);
                }
            };
            last.for_each_target(|target| add(ids[target as usize]));
            // Unreachable code in old files may run off the end.
            if last.falls_through() && id as usize + 1 < count {
                add(id + 1);
            }
        }
    }

    fn add_handlers(&mut self, code: Code<'_>, ids: &[BlockId]) {
        for handler in code.handlers() {
            let [start, end, target] = [handler.start, handler.end, handler.target].map(|bci| ids[bci as usize]);
            self.blocks[target as usize].is_handler = true;
            self.blocks[start as usize..end as usize].iter_mut().for_each(|block| block.handlers.push(target));
        }
        for block in self.blocks.iter_mut().filter(|block| block.handlers.len() > 1) {
            block.handlers.sort_unstable();
            block.handlers.dedup();
        }
    }

    /// A depth-first search from the entry. It takes handlers first and the next block last, which keeps the order close
    /// to the bytecode's.
    fn sort(&mut self) {
        let mut is_open = vec![false; self.blocks.len()];
        let mut path = vec![(0, 0)];
        (is_open[0], self.blocks[0].is_reachable) = (true, true);
        while let Some((id, edges_taken)) = path.last_mut() {
            let Block { handlers, successors, .. } = &self.blocks[*id];
            let edge = handlers.get(*edges_taken).or_else(|| successors.get(*edges_taken - handlers.len()));
            *edges_taken += 1;
            match edge.map(|&next| next as usize) {
                None => {
                    is_open[*id] = false;
                    self.order.push(*id as BlockId);
                    path.pop();
                }
                Some(next) if self.blocks[next].is_reachable => self.blocks[next].is_loop_header |= is_open[next],
                Some(next) => {
                    (is_open[next], self.blocks[next].is_reachable) = (true, true);
                    path.push((next, 0));
                }
            }
        }
        self.order.reverse();
    }

    #[inline]
    pub fn block(&self, id: BlockId) -> &Block {
        &self.blocks[id as usize]
    }

    /// The block that holds `bci`.
    pub fn block_at(&self, bci: u32) -> BlockId {
        self.blocks.partition_point(|block| block.end <= bci) as BlockId
    }
}

/// The operand stack's depth, in slots, before each instruction.
#[derive(Clone, Debug)]
pub struct StackDepths(Vec<Option<u16>>);

impl StackDepths {
    pub fn new(pool: ConstantPool<'_>, code: Code<'_>, graph: &FlowGraph) -> Self {
        let mut depths = vec![None; code.bytecode().len()];
        for block in graph.order.iter().map(|&id| graph.block(id)) {
            // Only the entry and handlers can come before all their normal predecessors.
            let mut depth = depths[block.start as usize].unwrap_or(u16::from(block.start != 0));
            for (bci, instruction) in Instructions::within(code.bytecode(), block.range()) {
                depths[bci as usize] = Some(depth);
                let (pops, pushes) = instruction.stack_effect(pool);
                depth = depth - pops + pushes;
            }
            for &successor in &block.successors {
                depths[graph.block(successor).start as usize] = Some(depth);
            }
        }
        Self(depths)
    }

    /// `None` if no reachable instruction starts at `bci`.
    #[inline]
    pub fn at(&self, bci: u32) -> Option<u16> {
        self.0[bci as usize]
    }
}
