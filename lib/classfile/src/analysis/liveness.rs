//! Which locals may still be read.

use std::collections::BinaryHeap;

use super::{Bits, Block, BlockId, FlowGraph};
use crate::{Code, Instruction, Instructions};

/// Live locals, by slot; a live long or double has both of its slots live. Any instruction is assumed able to throw,
/// so what a handler reads is live throughout the range that it covers.
#[derive(Clone, Debug)]
pub struct Liveness {
    at_entry: Vec<Bits>,
    locals: usize,
}

/// The slots that an instruction touches, and whether it reads them rather than only writes them.
#[inline]
fn access(instruction: Instruction<'_>) -> Option<(std::ops::Range<usize>, bool)> {
    let (local, width, reads) = match instruction {
        Instruction::Load(kind, local) => (local, kind.slots(), true),
        Instruction::Increment(local, _) => (local, 1, true),
        Instruction::Store(kind, local) => (local, kind.slots(), false),
        _ => return None,
    };
    Some((usize::from(local)..usize::from(local) + usize::from(width), reads))
}

impl Liveness {
    pub fn new(code: Code<'_>, graph: &FlowGraph) -> Self {
        let (count, locals) = (graph.blocks.len(), usize::from(code.max_locals()));
        let mut liveness = Self { at_entry: vec![Bits::new(locals); count], locals };
        let mut written = liveness.at_entry.clone();
        for &id in &graph.order {
            let (read, written) = (&mut liveness.at_entry[id as usize], &mut written[id as usize]);
            let instructions = Instructions::within(code.bytecode(), graph.block(id).range());
            for (slots, reads) in instructions.filter_map(|(_, instruction)| access(instruction)) {
                for slot in slots {
                    if !reads {
                        written.set(slot, true);
                    } else if !written.contains(slot) {
                        read.set(slot, true);
                    }
                }
            }
        }
        let update = |liveness: &mut Self, id: BlockId| {
            let block = graph.block(id);
            let mut live = liveness.union(&block.successors);
            live.subtract(&written[id as usize]);
            live.unite(&liveness.union(&block.handlers));
            liveness.at_entry[id as usize].unite(&live)
        };
        // One backward pass settles code without loops.
        for &id in graph.order.iter().rev() {
            update(&mut liveness, id);
        }
        if graph.blocks.iter().any(|block| block.is_loop_header) {
            settle(graph, |id| update(&mut liveness, id));
        }
        liveness
    }

    fn union(&self, blocks: &[BlockId]) -> Bits {
        let mut live = Bits::new(self.locals);
        for &id in blocks {
            live.unite(self.at_entry(id));
        }
        live
    }

    pub fn at_entry(&self, block: BlockId) -> &Bits {
        &self.at_entry[block as usize]
    }

    /// Calls `visit` with each bci in `block`, last first, and the locals that are live before that instruction.
    pub fn walk_backwards(&self, code: Code<'_>, block: &Block, mut visit: impl FnMut(u32, &Bits)) {
        let in_handlers = self.union(&block.handlers);
        let mut live = self.union(&block.successors);
        live.unite(&in_handlers);
        let instructions = Instructions::within(code.bytecode(), block.range());
        let accesses: smallvec::SmallVec<_, 16> = instructions.map(|(bci, each)| (bci, access(each))).collect();
        for (bci, access) in accesses.into_iter().rev() {
            if let Some((slots, reads)) = access {
                slots.for_each(|slot| live.set(slot, reads || in_handlers.contains(slot)));
            }
            visit(bci, &live);
        }
    }
}

/// Calls `update` on the sources of back edges, and on the predecessors of each block for which it returns true.
fn settle(graph: &FlowGraph, mut update: impl FnMut(BlockId) -> bool) {
    // Blocks are named here by their place in the order, so that the latest pending one goes first.
    let mut predecessors = vec![smallvec::SmallVec::<u32, 4>::new(); graph.blocks.len()];
    let mut is_pending = vec![false; graph.order.len()];
    let mut pending = BinaryHeap::new();
    for (place, &id) in (0..).zip(&graph.order) {
        graph.block(id).edges().for_each(|next| predecessors[next as usize].push(place));
        if graph.block(id).edges().any(|next| graph.block(next).is_loop_header) {
            is_pending[place as usize] = true;
            pending.push(place);
        }
    }
    while let Some(place) = pending.pop() {
        is_pending[place as usize] = false;
        let id = graph.order[place as usize];
        if update(id) {
            let earlier = predecessors[id as usize].iter();
            pending.extend(earlier.filter(|&&place| !std::mem::replace(&mut is_pending[place as usize], true)));
        }
    }
}
